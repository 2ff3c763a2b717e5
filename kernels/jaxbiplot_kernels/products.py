"""Matrix products that state their precision: the default on an NVIDIA GPU is TF32, good to three digits."""

from collections.abc import Iterator
from functools import reduce
from itertools import pairwise
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

MOST_UNROLLED = 16  # Terms.
LANES = 16  # Units side by side. LLVM unrolls a shorter loop, and then does not vectorize it.
LANE_TILE = 8 * LANES  # Rows whose float64 values and lane products stay in a CPU's first cache.


def contract(a: Array, b: Array, a_axis: int, b_axis: int) -> Array:
    """The product over one axis of each. Written with a transpose, it misses XLA's fast CPU kernel."""
    return lax.dot_general(a, b, (((a_axis,), (b_axis,)), ((), ())), precision=lax.Precision.HIGHEST)


def lane_products(a: Array, b: Array) -> Array:
    """a b' for a few long rows, but for its last sum: that over the `LANES`, which are a third axis.

    In float64 a CPU forms these elementwise products twice as fast as the matrix product.
    """
    return reduce(jnp.add, (left[:, None] * right[None] for left, right in _runs(a, b)))


def _runs(*arrays: Array) -> Iterator[tuple[Array, ...]]:
    return zip(*(jnp.split(each, each.shape[1] // LANES, 1) for each in arrays), strict=True)


def ring_products(a: Array, b: Array) -> Array:
    """The half of `lane_products` that a symmetric result needs: row j of a by rows j to j + m/2 of b, in a ring."""
    ahead = (np.arange(len(b))[:, None] + np.arange(len(b) // 2 + 1)) % len(b)
    return reduce(jnp.add, (left[:, None] * rows_of(right, ahead) for left, right in _runs(a, b)))


def from_ring(products: Array) -> Array:
    """The symmetric matrix, from a sum of `ring_products`."""
    width, reach = products.shape[:2]
    first, second = np.sort(np.indices((width, width)), 0)
    apart = second - first
    places = np.where(apart < reach, first * reach + apart, second * reach + width - apart)
    return rows_of(products.sum(2).ravel(), places)


def rows_of(array: Array, numbers: Any) -> Array:
    return array.at[numbers].get(mode="clip", wrap_negative_indices=False)


def lane_combinations(matrix: Array, rows: Array) -> Array:
    """The matrix times long rows. A few go term by term: XLA fuses that with what follows, and has nothing to pack."""
    if len(rows) > MOST_UNROLLED:
        return contract(matrix, rows, 1, 0)
    return reduce(jnp.add, (matrix[:, j, None] * row for j, row in enumerate(jnp.unstack(rows))))


def panels(width: int) -> list[tuple[int, int]]:
    """Column ranges that let a symmetric or triangular product skip most of one triangle."""
    count = 1 if width < 128 else min(round(width**0.5 / 5), 8)
    edges = [16 * round(width * i / count / 16) for i in range(count)]
    return list(pairwise([*edges, width]))
