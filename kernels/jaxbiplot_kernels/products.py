"""Matrix products that state their precision: the default on an NVIDIA GPU is TF32, good to three digits."""

from functools import reduce
from itertools import pairwise

import jax.numpy as jnp
from jax import Array, lax

MOST_UNROLLED = 16  # Terms.


def contract(a: Array, b: Array, a_axis: int, b_axis: int) -> Array:
    """The product over one axis of each. Written with a transpose, it misses XLA's fast CPU kernel."""
    return lax.dot_general(a, b, (((a_axis,), (b_axis,)), ((), ())), precision=lax.Precision.HIGHEST)


def lane_products(a: Array, b: Array) -> Array:
    """a b' for a few long rows, but for its last sum: that over a sixteenth of the columns, which is a third axis.

    In float64 a CPU forms these elementwise products twice as fast as the matrix product.
    """
    pairs = zip(jnp.split(a, 16, 1), jnp.split(b, 16, 1), strict=True)
    return reduce(jnp.add, (left[:, None] * right[None] for left, right in pairs))


def lane_combinations(matrix: Array, rows: Array) -> Array:
    """The matrix times long rows. A few go term by term: XLA fuses that with what follows, and has nothing to pack."""
    if len(rows) > MOST_UNROLLED:
        return contract(matrix, rows, 1, 0)
    return reduce(jnp.add, (matrix[:, j, None] * row for j, row in enumerate(jnp.unstack(rows))))


def panels(width: int, *, lanes: bool = False) -> list[tuple[int, int]]:
    """Column ranges that let a symmetric or triangular product skip most of one triangle."""
    if lanes:
        return list(pairwise(sorted({round(width * i / 3) for i in range(4)})))
    count = 1 if width < 128 else min(round(width**0.5 / 5), 8)
    edges = [16 * round(width * i / count / 16) for i in range(count)]
    return list(pairwise([*edges, width]))
