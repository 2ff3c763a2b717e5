"""What this machine can do at best, on all of its cores."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from jaxbiplot.environment import cores


def seconds(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


@cache
def operations_a_second() -> float:
    """In a large float32 product."""
    square = np.ones((4096, 4096), "float32")
    return 2 * 4096**3 / min(seconds(lambda: square @ square) for _ in range(5))


@cache
def bytes_a_second() -> float:
    """Read from memory."""
    parts = np.array_split(np.ones(96_000_000, "float32"), 8 * cores())
    with ThreadPoolExecutor(cores()) as pool:
        return 384e6 / min(seconds(lambda: list(pool.map(np.max, parts))) for _ in range(9))


def floor(table: np.ndarray, passes: int, written: int) -> float:
    """Seconds to read a table so many times and write so many bytes; or to form a triangle of products in each pass."""
    moving = (passes * table.nbytes + written) / bytes_a_second()
    return max(moving, passes * table.size * table.shape[1] / operations_a_second())
