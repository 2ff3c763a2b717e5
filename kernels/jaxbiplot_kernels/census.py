"""What a block holds cell by cell: its gaps, and the range and sums of the rest."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxbiplot_kernels.blocks import Block, Tile, larger, map_tiles, reduce_tiles, smaller
from jaxbiplot_kernels.compiling import kernel
from jaxbiplot_kernels.products import contract


class Census(NamedTuple):
    """Observed cells of the rows of positive weight. From `count` on, only rows with enough cells are included."""

    rows_with: Any  # Entry k is the number of rows with k observed cells.
    observed: Any  # For each variable, like all that follow.
    count: Any
    total: Any
    squares: Any
    low: Any
    high: Any


def merge(a: Census, b: Census) -> Census:
    xp = a.low.__array_namespace__()
    sums = (x + y for x, y in zip(a[:-2], b[:-2], strict=True))
    return Census._make([*sums, xp.minimum(a.low, b.low), xp.maximum(a.high, b.high)])


def _gaps_by_row(block: Block) -> Array:
    return map_tiles(block.unturned(), lambda tile: tile.count(jnp.isnan(tile.values)))


@kernel
def block_census(block: Block, least: Array) -> Census:
    """The census of a block, where a row needs `least` observed cells to be included."""
    axis, width = block.unit_axis, block.layout.width

    # Rows are counted first, in a loop of their own. In one loop, XLA would count them again for every sum.
    cells = width - _gaps_by_row(block)
    counted = jnp.arange(block.layout.rows) < block.count
    counted &= True if block.weights is None else block.weights > 0
    rows_with = jnp.zeros(width + 1, "int32").at[cells].add(counted.astype("int32"), mode="promise_in_bounds")

    def measure(tile: Tile) -> tuple[Any, Any, Any]:
        assert tile.weights is not None
        marks = tile.per_unit(tile.weights)
        kept = lax.optimization_barrier(jnp.where(marks > 1, tile.values, jnp.nan))
        x = jnp.where(jnp.isnan(kept), 0, kept).astype("float64")
        both = tile.thin(jnp.add, jnp.where(jnp.isnan(tile.values), 0, marks))
        sums = [both & 255, both >> 8, tile.thin(jnp.add, x), tile.thin(jnp.add, x * x)]
        return sums, tile.thin(smaller, kept, jnp.inf), tile.thin(larger, kept, -jnp.inf)

    # One sum makes two counts: its low byte is of the rows that count, and the next of those that are included.
    marks = jnp.where(counted, jnp.where(cells >= least, 257, 1), 0).astype("int32")
    sums, lows, highs = reduce_tiles(replace(block, weights=marks), measure)
    ends = lows.min(axis).astype("float64"), highs.max(axis).astype("float64")
    return Census._make([rows_with.astype("float64"), *(a.sum(axis) for a in sums), *ends])


@kernel
def count_gaps(block: Block) -> Array:
    """The number of gaps in each row."""
    return _gaps_by_row(block).astype("uint8" if block.layout.width < 256 else "int32")


@kernel
def any_observed(block: Block) -> Array:
    """Whether each variable has a value."""
    whole = block.whole()
    return (whole.per_unit(whole.valid) & ~jnp.isnan(whole.values)).any(whole.unit_axis)


@kernel
def count_pairs(block: Block, least: Array) -> Array:
    """For each pair of variables, the rows that observe both and have at least `least` observed cells."""

    def measure(tile: Tile) -> tuple[Any, Any, Any]:
        seen = (~jnp.isnan(tile.values)).astype("float32")
        seen *= tile.per_unit(tile.counted & (tile.across(seen) >= least))
        return contract(seen, seen, tile.unit_axis, tile.unit_axis), None, None

    return reduce_tiles(block, measure)[0]
