"""Moments within batches of rows, in float64.

With y a row less its batch's center and w its weight, a batch's `totals` sum w y, w and 1, and if `own`, w y y'.
Each kernel also returns the sum of w y y' over the batches that are `pooled`. Batch -1 is none.
"""

from dataclasses import replace
from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from jaxbiplot_kernels.blocks import Block, fold_batches
from jaxbiplot_kernels.compiling import kernel
from jaxbiplot_kernels.gaps import add_rows, batch_size, row_weights, standardize
from jaxbiplot_kernels.products import LANE_TILE, LANES, contract, from_ring, lane_products, ring_products, rows_of

Sums = tuple[Array, Array]


def _terms(y: Array, weights: Array) -> tuple[Array, Array]:
    """`y`, which is variables by units, with zeros in those that don't count; and w y, w and 1 for the others."""
    y = jnp.where(weights > 0, y, 0)
    return y, jnp.concatenate([y * weights, weights[None], (weights > 0)[None].astype("float64")])


def _add(sums: Sums, y: Array, weights: Array, batch: Array, pooled: Array | None, own: bool) -> Sums:
    y, terms = _terms(y, weights)
    y, terms = lax.optimization_barrier((y, terms))
    weighted, added = terms[:-2], terms.T
    if own:
        added = jnp.concatenate([added, (weighted.T[:, :, None] * y.T[:, None]).reshape(len(batch), -1)], 1)
    if sums[0].ndim == 3:
        members = (batch == jnp.arange(len(sums[0]), dtype=batch.dtype)[:, None]).astype("float64")
        totals = sums[0] + lane_products(lax.optimization_barrier(members), terms)
    else:
        totals = add_rows(sums[0], batch, added)
    weighted, y = (each[: len(sums[1])] for each in (weighted if pooled is None else weighted * pooled[batch], y))
    return totals, sums[1] + (ring_products(weighted, y) if sums[1].ndim == 3 else contract(weighted, y, 1, 1))


def _weights(values: Array, counted: Array, given: Array | None, skip_gaps: bool) -> Array:
    counted &= ~jnp.isnan(values).any(0) if skip_gaps else True
    return lax.optimization_barrier(jnp.where(counted, 1.0 if given is None else given, jnp.zeros((), "float64")))


@partial(kernel, static_argnames=("own", "skip_gaps", "crossed"), donate_argnames="totals")
def add_complete(
    totals: Array,
    block: Block,
    batches: Array,
    centers: Array,
    pooled: Array | None,
    *,
    own: bool,
    skip_gaps: bool,
    crossed: int | None = None,
) -> Sums:
    """Add the rows without gaps. A single center serves all batches.

    `crossed` limits the pooled products to so many variables.
    """
    layout = block.layout
    lanes = layout.narrow and layout.width <= 16
    size = LANE_TILE if lanes else batch_size(layout, layout.width if own else 1)
    block = replace(block, layout=layout._replace(tile=size))

    def step(number: Array, sums: Sums) -> Sums:
        tile, batch = block.tile(number), lax.dynamic_slice_in_dim(batches, number * size, size)
        values = (tile.values if tile.unit_axis else tile.values.T).astype("float64")
        weights, batch = _weights(values, tile.valid & (batch >= 0), tile.weights, skip_gaps), jnp.maximum(batch, 0)
        return _add(sums, values - (centers if len(centers) == 1 else centers[batch]).T, weights, batch, pooled, own)

    few = lanes and not own and len(totals) <= 16  # Multiplying by their indicators then beats adding row by row.
    start = jnp.zeros((*totals.shape, LANES)) if few else totals
    side = crossed or layout.width
    start_products = jnp.zeros((side, side // 2 + 1, LANES) if lanes else (side, side))
    found, products = lax.fori_loop(0, -(-block.count // size), step, (start, start_products))
    return totals + found.sum(2) if few else found, from_ring(products) if lanes else products


@partial(kernel, static_argnames=("size", "skip_gaps"), donate_argnames="totals")
def add_runs(
    totals: Array,
    block: Block,
    order: Array,
    runs: Array,
    count: Array,
    centers: Array,
    pooled: Array | None,
    *,
    size: int,
    skip_gaps: bool,
) -> Sums:
    """`add_complete` with `own`, for rows that are sorted by batch: one product then serves many of them.

    Each of the first `count` rows of `runs` is a batch, a place in `order`, and how many rows, up to `size`, are there.
    """

    def step(number: Array, sums: Sums) -> Sums:
        batch, start, length = runs[number]
        rows = lax.dynamic_slice_in_dim(order, start, size)
        values, given = block.take(rows).astype("float64"), None if block.weights is None else block.weights[rows]
        weights = _weights(values, jnp.arange(size, dtype="int32") < length, given, skip_gaps)
        y, terms = _terms(values - centers[0 if len(centers) == 1 else batch, :, None], weights)
        products = contract(terms, jnp.pad(y, ((0, 1), (0, 0)), constant_values=1), 1, 1)
        own = products[:-2, :-1]
        totals = sums[0].at[batch].add(jnp.concatenate([products[:, -1], own.ravel()]))
        return totals, sums[1] + (own if pooled is None else own * pooled[batch])

    return lax.fori_loop(0, count, step, (totals, jnp.zeros((block.layout.width,) * 2)))


@partial(kernel, static_argnames="own", donate_argnames="totals")
def add_observed(
    totals: Array,
    block: Block,
    index: Array,
    count: Array,
    batches: Array,
    centers: Array,
    pooled: Array | None,
    *,
    own: bool,
) -> Sums:
    """Add the first `count` rows in `index`, with each gap at its batch's center."""
    width = block.layout.width

    def step(sums: Sums, rows: Array, valid: Array) -> Sums:
        y = standardize(block.take(rows).T, rows_of(centers, batch := batches[rows]), 1)
        y = lax.optimization_barrier(lax.optimization_barrier(y).T)  # Fused, the turn would go cell by cell.
        return _add(sums, y, row_weights(block, rows, valid), batch, pooled, own)

    size = batch_size(block.layout, width if own else 1)
    return fold_batches(index, count, size, step, (totals, jnp.zeros((width, width))))


@kernel
def all_rows(block: Block) -> Array:
    """A block as variables by units."""
    values = block.cut(0, block.layout.rows)
    return values if block.layout.by_column else values.T
