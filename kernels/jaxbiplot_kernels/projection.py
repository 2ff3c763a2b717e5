"""A fit's map of a row: its coordinates, standardized distance, predictivity and fitted values."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbiplot_kernels.blocks import MOST_NARROW, Block, Tile, fold_batches, map_tiles, short_sum
from jaxbiplot_kernels.compiling import kernel
from jaxbiplot_kernels.gaps import Normal, batch_size, fill, freedom_lost
from jaxbiplot_kernels.lowrank import FilledBlock
from jaxbiplot_kernels.products import LANE_TILE, MOST_UNROLLED, contract, lane_combinations

Results = dict[str, Array]


class RowMap(NamedTuple):
    """The numbers that map a row, all in the type that the work is to be done in.

    With y = (row - mean) - remainder and c = axes @ y, the results are:

    - coordinates: stretch * c
    - distance: the length of the whitened row
    - predictivity: sum(variances * c^2) / sum(metric * y^2), or 1 - residual^2 / sum(metric * y^2) over observed cells
    - predictivities: the same, for the first dimension, the first two, and so on
    - residuals: row - fitted
    - fitted: mean + c @ arrows
    - residual: the root of sum(metric * (row - fitted)^2)
    - t2: sum(c^2)
    - freedom: the degrees of freedom of the squared distance
    """

    mean: Any
    remainder: Any  # What rounding took from the mean. At an offset of 101325 it moves distances by 0.5%.
    axes: Any
    variances: Any  # None for rotated dimensions, which are not orthogonal among the variables.
    stretch: Any
    arrows: Any
    metric: Any
    whitener: tuple[Any, ...]  # Panels of its rows, each without its leading zero columns. Empty: whiten by `axes`.
    spread: Any  # If not None, sum(metric * y^2) = sum(spread * whitened^2), which is quicker.
    freedom: Any
    of_distance: Any = None  # If not None, predictivity is a share of the squared distance, even with gaps.
    in_metric: Any = None  # If not None, the squared distance is sum(metric * y^2), and needs no whitening.


def _measure(y: Array, axis: int, row_map: RowMap, wanted: tuple[str, ...], seen: Array | None = None) -> Results:
    """Results for the deviations `y`, whose variables run along `axis`. XLA drops the work that is not wanted."""
    rank, width = row_map.axes.shape
    whitener = row_map.whitener if {"distance", "predictivity", "predictivities"} & set(wanted) else ()
    if ("distance" not in wanted and row_map.spread is None) or row_map.in_metric is not None:
        whitener = ()
    panels = [jnp.concatenate([row_map.axes, *whitener[:1]]), *whitener[1:]]
    if not axis and width <= MOST_UNROLLED:
        y = lax.optimization_barrier(y)
        first, *rest = (lax.optimization_barrier(lane_combinations(p, y[width - p.shape[1] :])) for p in panels)
    else:
        first, *rest = (contract(p, lax.slice_in_dim(y, width - p.shape[1], None, axis=axis), 1, axis) for p in panels)
    c = first[:rank]
    whitened = [first[rank:], *rest] if whitener else [c]

    def length_squared(deviations: Array) -> Array:
        squares = deviations * deviations * jnp.expand_dims(row_map.metric, 1 - axis)
        # Fused into each of up to 15 terms, so long a formula would not be vectorized.
        return short_sum(lax.optimization_barrier(squares if seen is None else jnp.where(seen, squares, 0)), axis)

    if rank <= 4 and not axis and width <= MOST_NARROW:  # XLA then fuses it with what follows.
        fitted = lane_combinations(row_map.arrows.T, c)
    else:
        fitted = contract(row_map.arrows, c, 0, 0)
    unexplained = length_squared(y - (fitted.T if axis else fitted))
    if (seen is not None and row_map.of_distance is None) or row_map.variances is None:
        predictivity = 1 - unexplained / length_squared(y)
    else:
        quick = whitener and row_map.spread is not None
        total = short_sum(row_map.spread[:, None] * whitened[0] ** 2, 0) if quick else length_squared(y)
        predictivity = short_sum(row_map.variances[:, None] * c * c, 0) / total

    def add_dimension(rest: Array, dimension: tuple[Array, Array]) -> tuple[Array, Array]:
        rest -= jnp.expand_dims(dimension[0], axis) * jnp.expand_dims(dimension[1], 1 - axis)
        return rest, jnp.clip(1 - length_squared(rest) / length_squared(y), 0, 1)

    residuals = jnp.where(True if seen is None else seen, y - (fitted.T if axis else fitted), jnp.nan)
    running = lax.scan(add_dimension, y, (c, row_map.arrows))[1] if "predictivities" in wanted else c
    squared = sum(short_sum(z * z, 0) for z in whitened)
    results = {
        "predictivities": running if row_map.of_distance is None else (c * c).cumsum(0) / (whitened[0] ** 2).sum(0),
        "residuals": residuals.T if axis else residuals,
        "coordinates": c * row_map.stretch[:, None],
        "distance": jnp.sqrt(squared if row_map.in_metric is None else length_squared(y))[None],
        "predictivity": jnp.clip(predictivity, 0, 1)[None],
        "fitted": (fitted + row_map.remainder[:, None]) + row_map.mean[:, None],
        "residual": jnp.sqrt(unexplained)[None],
        "t2": short_sum(c * c, 0)[None],
        "freedom": jnp.full_like(c[:1], row_map.freedom),
    }
    return {name: results[name] for name in wanted}


def _by_products(row_map: RowMap, wanted: tuple[str, ...]) -> bool:
    """Whether `_measure` uses the deviations in matrix products alone."""
    whitens = row_map.in_metric is None
    quick = whitens and bool(row_map.whitener) and row_map.spread is not None and row_map.variances is not None
    return set(wanted) <= {"coordinates", "fitted", "t2", "freedom", *["distance"] * whitens, *["predictivity"] * quick}


@partial(kernel, static_argnames="wanted")
def project(block: Block, row_map: RowMap, *, wanted: tuple[str, ...]) -> Results:
    """The wanted results, each with a column for every row of the block. A gap gives NaN, unless it is filled."""

    def transform(tile: Tile, *unfilled: Tile) -> Results:
        # A row that is left out keeps its NaN.
        seen = jnp.isnan(tile.values) == jnp.isnan(unfilled[0].values) if unfilled else None
        y = tile.cellwise(lambda x, mean, rest: (x.astype(mean.dtype) - mean) - rest, row_map.mean, row_map.remainder)
        results = _measure(y, tile.variable_axis, row_map, wanted, seen)
        return jax.tree.map(lambda a: a.astype(tile.values.dtype), results)

    if isinstance(block, FilledBlock):
        return map_tiles(block, transform, block.values)
    if block.layout.narrow and block.layout.width <= MOST_UNROLLED:
        return map_tiles(block.in_tiles_of(LANE_TILE), transform)
    return map_tiles(block.unturned() if _by_products(row_map, wanted) else block, transform)


@partial(kernel, static_argnames="slots", donate_argnames="results")
def project_gaps(
    results: Results, block: Block, index: Array, count: Array, row_map: RowMap, normal: Normal, *, slots: int
) -> Results:
    """`results`, completed for the first `count` rows in `index`. `normal` must have its origin at the mean.

    A filled row is exactly as far from the centroid as its observed cells are, in their own marginal distribution.
    """

    def step(results: Results, rows: Array, valid: Array) -> Results:
        values, narrow = block.take(rows), block.layout.narrow
        y, gaps = fill(values, normal, slots, block.layout)
        y, seen = y.astype(row_map.mean.dtype), ~jnp.isnan(values)
        y, seen = (lax.optimization_barrier(y), seen) if narrow else (y.T, seen.T)
        found = _measure(y, 1 - narrow, row_map, tuple(results), seen)
        if "freedom" in found:
            panels = [jnp.pad(p, ((0, 0), (len(values) - p.shape[1], 0))) for p in row_map.whitener]
            whitener = jnp.concatenate(panels) * normal.scale[None]
            found["freedom"] -= freedom_lost(gaps, contract(whitener, whitener, 0, 0))[None]
        places = jnp.where(valid, rows, block.layout.rows)
        return jax.tree.map(
            lambda a, b: a.at[:, places].set(b.astype(a.dtype), mode="drop", wrap_negative_indices=False),
            results,
            found,
        )

    return fold_batches(index, count, batch_size(block.layout, slots), step, results)


@partial(kernel, static_argnames=("counts", "vector"))
def join_rows(blocks: Sequence[Sequence[Array]], counts: tuple[int, ...], vector: bool) -> Array:
    """The results of all blocks side by side, a row for each of their first `counts` units."""
    parts = [jnp.concatenate(results)[:, :count] for results, count in zip(blocks, counts, strict=True)]
    return jnp.concatenate([part[0] if vector else part.T for part in parts])
