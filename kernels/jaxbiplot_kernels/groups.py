"""Sums within groups of rows."""

from functools import partial

import jax.numpy as jnp
from jax import Array

from jaxbiplot_kernels.blocks import Block, fold_batches, kernel
from jaxbiplot_kernels.gaps import batch_size, row_weights


@partial(kernel, donate_argnames="totals")
def add_groups(totals: Array, block: Block, groups: Array) -> Array:
    """Add each row's observed cells, and their weights, to `totals`: groups x 2 x variables. Group -1 is none."""

    def step(totals: Array, rows: Array, valid: Array) -> Array:
        values = block.take(rows).T.astype("float64")
        weights = jnp.where(jnp.isnan(values), 0, row_weights(block, rows, valid & (groups[rows] >= 0))[:, None])
        return totals.at[groups[rows]].add(jnp.stack([jnp.where(weights > 0, weights * values, 0), weights], 1))

    rows = jnp.arange(block.layout.rows, dtype="int32")
    return fold_batches(rows, block.count, batch_size(block.layout, 1), step, totals)
