"""Which devices do the work, and the JAX settings that hold while they do."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import jax


def choose_devices(device: Any) -> tuple[Any, ...]:
    """The devices for `device=`: None, "cpu", "gpu", "gpu:1", a JAX device, or several of them."""
    if device is None:
        preferred = jax.default_device.value
        return tuple(jax.local_devices()) if preferred is None else choose_devices(preferred)
    if isinstance(device, jax.Device):
        return (device,)
    if isinstance(device, Sequence) and not isinstance(device, str) and device:
        return tuple(one for each in device for one in choose_devices(each))
    platform, _, number = str(device).partition(":")
    if platform not in ("cpu", "gpu", "cuda") or (number and not number.isdecimal()):
        raise ValueError(f"device={device!r} is not 'cpu', 'gpu', 'gpu:N' or a JAX device.")
    try:
        found = jax.local_devices(backend=platform)
    except RuntimeError:
        raise ValueError(
            f"device={device!r}, but JAX finds no {platform.upper()} here. Leave device out to use what there is. "
            'For an NVIDIA GPU, install the CUDA extra from a clone: pip install ".[cuda13]".'
        ) from None
    if number and int(number) >= len(found):
        raise ValueError(f"device={device!r}, but JAX finds only {len(found)} of that kind, numbered from 0.")
    return (found[int(number)],) if number else tuple(found)


def is_accelerator(device: Any) -> bool:
    return bool(device.platform != "cpu")


@contextmanager
def working_on(device: Any) -> Iterator[None]:
    """The settings that the kernels need, whatever the user's are. They hold for this thread and this block only."""
    with (
        jax.enable_x64(True),
        jax.default_device(device),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.transfer_guard("allow"),
    ):
        yield


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def quiet_blas(width: int) -> AbstractContextManager[Any]:
    """Keep BLAS to one thread for matrices of this size, since its idle threads spin on the kernels' cores."""
    return _thread_pools().limit(limits=1 if width <= 1024 else None, user_api="blas")
