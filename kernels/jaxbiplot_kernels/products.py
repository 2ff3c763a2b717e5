"""Matrix products that state their precision: the default on an NVIDIA GPU is TF32, good to three digits."""

from itertools import pairwise

from jax import Array, lax


def contract(a: Array, b: Array, a_axis: int, b_axis: int) -> Array:
    """The product over one axis of each. Written with a transpose, it misses XLA's fast CPU kernel."""
    return lax.dot_general(a, b, (((a_axis,), (b_axis,)), ((), ())), precision=lax.Precision.HIGHEST)


def panels(width: int) -> list[tuple[int, int]]:
    """Column ranges that let a symmetric or triangular product skip most of one triangle."""
    count = min(max(round(width / 128), 1), 8)
    edges = [16 * round(width * i / count / 16) for i in range(count)]
    return list(pairwise([*edges, width]))
