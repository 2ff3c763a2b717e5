"""Sums of rows by their pattern of gaps, and the E step of EM from those sums. See `gaps` for y."""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbiplot_kernels.blocks import Block, fold_batches
from jaxbiplot_kernels.compiling import kernel
from jaxbiplot_kernels.gaps import add_rows, batch_size, locate, pack_gaps, row_weights, standardize
from jaxbiplot_kernels.products import contract

_times = partial(jnp.matmul, precision=lax.Precision.HIGHEST)


def triangle(width: int) -> int:
    """How many second moments y has."""
    return (width + 1) * (width + 2) // 2


@partial(kernel, donate_argnames="sums")
def add_patterns(
    sums: tuple[Array, Array | None],
    block: Block,
    index: Array,
    count: Array,
    origin: Array,
    batches: Array | None = None,
) -> tuple[Array, Array | None]:
    """Add the first `count` rows in `index` to the sums of their patterns of gaps: `totals`, and any `ends`.

    Pattern p has a gap in variable j where bit j of p is set. Its row of `totals` holds the upper triangle of the
    second moments of y, unscaled. Its `ends` are the largest of -row, and then of row. Rows in `batches` have an
    origin for each batch, and a run of all patterns.
    """
    block = block.unturned()

    def step(sums: tuple[Array, Any], rows: Array, valid: Array) -> tuple[Array, Any]:
        (totals, ends), values, batch = sums, block.take(rows).T, 0 if batches is None else batches[rows]
        y = jnp.pad(standardize(values, jnp.atleast_2d(origin)[batch], 1), ((0, 0), (0, 1)), constant_values=1)
        weighted = y * row_weights(block, rows, valid)[:, None]
        products = jnp.concatenate([weighted[:, j, None] * y[:, j:] for j in range(y.shape[1])], 1)
        pattern = (batch << block.layout.width) + pack_gaps(jnp.isnan(values).T, block.layout.narrow)[0]
        if ends is not None:
            both = jnp.concatenate([jnp.where(jnp.isnan(each), -jnp.inf, each) for each in (-values, values)], 1)
            ends = ends.at[pattern].max(both, mode="promise_in_bounds", wrap_negative_indices=False)
        return add_rows(totals, pattern, products), ends

    return fold_batches(index, count, batch_size(block.layout, 16), step, sums)


@partial(kernel, static_argnames="slots")
def expect_patterns(triangles: Array, missing: Array, batches: Array, precision: Array, *, slots: int) -> Array:
    """What the gaps add to the second moments, from each pattern's own: filling is linear in y, so rows aren't needed.

    The first matrix is what their expectations add, and the second the sum of their conditional covariances.
    `triangles` and `missing` are batches x patterns x whatever a pattern has. The first `batches` are used.
    """
    size = precision.shape[1]
    square = np.zeros((size, size), int)
    square[np.triu_indices(size)] = np.arange(triangles.shape[-1])

    def step(number: Array, added: Array) -> Array:
        second = triangles[number][:, np.maximum(square, square.T)]
        gaps = locate(missing[number].T, precision, slots)
        covariance = jnp.moveaxis(gaps.covariance, -1, 0)
        chosen = (gaps.variable.T[..., None] == jnp.arange(size, dtype="int32")).astype("float64")
        filling = -_times(covariance, precision.at[gaps.variable.T].get(mode="clip"))
        with_seen = _times(filling, second)
        among_gaps = jnp.concatenate([_times(with_seen, filling.mT), second[:, -1:, -1:] * covariance], 1)
        expected, unknown = jnp.split(0.5 * _times(among_gaps, chosen), 2, 1)
        halves = jnp.concatenate([with_seen + expected, unknown], 2)
        return added + contract(halves.reshape(-1, 2 * size), chosen.reshape(-1, size), 0, 0)

    added = lax.fori_loop(0, batches, step, jnp.zeros((2 * size, size))).reshape(2, size, size)
    return added + added.mT
