"""Moments within batches of rows, in float64.

With y a row less its batch's center and w its weight, a batch's `totals` sum w y, w and 1, and if `own`, w y y'.
Each kernel also returns the sum of w y y' over the batches that are `pooled`. Batch -1 is none.
"""

from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from jaxbiplot_kernels.blocks import Block, fold_batches, kernel
from jaxbiplot_kernels.gaps import Normal, batch_size, fill, row_weights
from jaxbiplot_kernels.products import contract

Sums = tuple[Array, Array]


def _add(sums: Sums, y: Array, weights: Array, batch: Array, pooled: Array | None, own: bool) -> Sums:
    """`y` is units by variables."""
    counted = (weights > 0)[:, None]
    y = jnp.where(counted, y, 0)
    weighted = y * weights[:, None]
    columns = [weighted, weights[:, None], counted.astype("float64")]
    if own:
        columns.append((weighted[:, :, None] * y[:, None]).reshape(len(y), -1))
    added = jnp.concatenate(columns, 1)
    totals = sums[0].at[batch, : added.shape[1]].add(added, mode="promise_in_bounds")
    return totals, sums[1] + contract(weighted if pooled is None else weighted * pooled[batch][:, None], y, 0, 0)


@partial(kernel, static_argnames=("own", "skip_gaps"), donate_argnames="totals")
def add_complete(
    totals: Array, block: Block, batches: Array, centers: Array, pooled: Array | None, *, own: bool, skip_gaps: bool
) -> Sums:
    """Add the rows without gaps. A single center serves all batches."""
    layout = block.layout
    size = batch_size(layout, layout.width if own else 1)

    def step(number: Array, sums: Sums) -> Sums:
        rows = partial(lax.dynamic_slice_in_dim, start_index=number * size, slice_size=size)
        values, batch = block.cut(number * size, size).astype("float64"), rows(batches)
        values = values.T if layout.by_column else values
        counted = (number * size + jnp.arange(size) < block.count) & (batch >= 0)
        if skip_gaps:
            counted &= ~jnp.isnan(values).any(1)
        weights = jnp.where(counted, 1.0 if block.weights is None else rows(block.weights), jnp.zeros((), "float64"))
        batch = jnp.maximum(batch, 0)
        return _add(sums, values - (centers if len(centers) == 1 else centers[batch]), weights, batch, pooled, own)

    return lax.fori_loop(0, -(-block.count // size), step, (totals, jnp.zeros((layout.width,) * 2)))


@partial(kernel, static_argnames=("own", "slots"), donate_argnames="totals")
def add_gaps(
    totals: Array,
    block: Block,
    index: Array,
    count: Array,
    batches: Array,
    centers: Array,
    pooled: Array | None,
    normal: Normal,
    *,
    own: bool,
    slots: int,
) -> Sums:
    """Add the first `count` rows in `index`, with each gap at its conditional expectation under `normal`.

    The last m^2 columns of `totals` sum the gaps' conditional covariances, times w.
    """
    width = block.layout.width
    scale = jnp.append(normal.scale, 0)

    def step(sums: Sums, rows: Array, valid: Array) -> Sums:
        batch, weights = batches[rows], row_weights(block, rows, valid)
        y, gaps = fill(block.take(rows).astype("float64") - centers[batch].T, normal, slots)
        totals, products = _add(sums, y[:-1].T * normal.scale, weights, batch, pooled, own)
        place, size = jnp.minimum(gaps.variable, width - 1), scale[gaps.variable]
        columns = totals.shape[1] - width * width + place[:, None] * width + place[None]
        return totals.at[batch, columns].add(gaps.covariance * size[:, None] * (size * weights)[None]), products

    size = batch_size(block.layout, width if own else slots)
    return fold_batches(index, count, size, step, (totals, jnp.zeros((width, width))))


@kernel
def all_rows(block: Block) -> Array:
    """A block as units by variables."""
    values = block.cut(0, block.layout.rows)
    return values.T if block.layout.by_column else values
