"""Sums of rows by their pattern of gaps. See `gaps` for y."""

from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbiplot_kernels.blocks import Block, fold_batches
from jaxbiplot_kernels.compiling import kernel
from jaxbiplot_kernels.gaps import add_rows, batch_size, pack_gaps, row_weights, standardize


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
