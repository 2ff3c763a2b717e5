"""How kernels are compiled, and how many are kept."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax

# On a GPU, autotuning makes the first call of a float32 product take seconds, and gains nothing at these shapes.
# On a CPU, XLA uses half of a 512-bit register unless told otherwise; one without such registers ignores the wish.
_OPTIONS = {"xla_gpu_autotune_level": 0, "xla_cpu_prefer_vector_width": 512}
# Each takes about a hundred of the 65,530 memory maps that Linux allows a process, and XLA crashes when they run out.
MOST_KEPT = 256

_kernels: list[Any] = []
_compiled: list[str] = []


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit`, with a count of the shapes that it is compiled for."""

    @wraps(function)
    def counted(*arguments: Any, **named: Any) -> Any:
        _compiled.append(function.__name__)
        return function(*arguments, **named)

    _kernels.append(jitted := jax.jit(counted, compiler_options=_OPTIONS, **options))
    return jitted


def make_room(most: int | None = None) -> None:
    """Forget all compiled kernels if there are over so many. The program's own functions stay compiled."""
    if len(_compiled) > (MOST_KEPT if most is None else most):
        _compiled.clear()
        for each in _kernels:
            each.clear_cache()
