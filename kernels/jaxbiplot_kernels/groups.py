"""Sums within groups of rows."""

from dataclasses import replace
from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from jaxbiplot_kernels.blocks import Block
from jaxbiplot_kernels.compiling import kernel
from jaxbiplot_kernels.gaps import batch_size
from jaxbiplot_kernels.products import LANE_TILE


@partial(kernel, donate_argnames="totals")
def add_groups(totals: Array, block: Block, groups: Array) -> Array:
    """Add each row's observed cells, and their weights, to `totals`: groups x 2 x variables. Group -1 is none."""

    size = LANE_TILE if block.layout.narrow else batch_size(block.layout, 1)
    block = replace(block, layout=block.layout._replace(tile=size))

    def step(number: Array, totals: Array) -> Array:
        tile, own = block.tile(number), lax.dynamic_slice_in_dim(groups, number * size, size)
        weights = jnp.where(tile.valid & (own >= 0), 1.0 if tile.weights is None else tile.weights, jnp.float64(0))
        weights = jnp.where(jnp.isnan(tile.values), 0, tile.per_unit(lax.optimization_barrier(weights)))
        added = jnp.concatenate([jnp.where(weights > 0, weights * tile.values, 0), weights], tile.variable_axis)
        added = (lax.optimization_barrier(added).T if tile.unit_axis else added).reshape(size, 2, -1)
        return totals.at[jnp.maximum(own, 0)].add(added, mode="promise_in_bounds", wrap_negative_indices=False)

    return lax.fori_loop(0, -(-block.count // size), step, totals)
