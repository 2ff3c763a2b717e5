"""Weighted means and scatter matrices that merge."""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxbiplot_kernels.blocks import Block, Tile, larger, reduce_tiles, smaller
from jaxbiplot_kernels.compiling import kernel
from jaxbiplot_kernels.products import LANE_TILE, contract, from_ring, panels, ring_products


class Moments(NamedTuple):
    """Float64 moments of some rows. Fields are JAX or NumPy arrays."""

    count: Any  # Rows of positive weight.
    weight: Any
    origin: Any  # A point near the rows. The mean is kept relative to it, so that an offset costs it no digits.
    shift: Any
    scatter: Any  # Weighted cross products about the mean; or only their diagonal, as a vector.
    low: Any  # The range of each variable, to within a rounding error of its length.
    high: Any
    summed: Any  # Diagonal of the products as they were summed. Its excess over the scatter's is lost accuracy.

    @property
    def mean(self) -> Any:
        return self.origin + self.shift


def merge(a: Moments, b: Moments) -> Moments:
    """Moments of the union of two disjoint sets of rows (Chan, Golub and LeVeque)."""
    xp = a.origin.__array_namespace__()
    weight = a.weight + b.weight
    gap = (b.origin - a.origin) + (b.shift - a.shift)
    share = b.weight / xp.where(weight > 0, weight, 1)  # Both sides may be empty blocks.
    between = a.weight * share * gap
    scatter = a.scatter + b.scatter + (between * gap if a.scatter.ndim == 1 else xp.outer(between, gap))
    low, high = xp.minimum(a.low, b.low), xp.maximum(a.high, b.high)
    return Moments(a.count + b.count, weight, a.origin, a.shift + share * gap, scatter, low, high, a.summed + b.summed)


def typical_row(block: Block) -> Array:
    """A row near the middle of a block that one outlier cannot move: the mean of five medians of three."""
    a, b, c = jnp.split(block.take(jnp.arange(1, 30, 2) * block.count // 30), 3, axis=1)
    medians = jnp.maximum(jnp.minimum(a, b), jnp.minimum(jnp.maximum(a, b), c))
    return medians[:, 0] + (medians - medians[:, :1]).mean(1)  # Exact in a constant column.


def deviations(tile: Tile, origin: Array, skip_gaps: bool) -> tuple[Array, Array, Array]:
    """A tile less `origin`, in the origin's type and zero in rows that don't count; which rows count; their weights."""
    counted = tile.counted
    if skip_gaps:
        counted &= ~jnp.isnan(tile.values).any(tile.variable_axis)
    weights = jnp.where(counted, 1 if tile.weights is None else tile.weights, 0)
    weights = weights.astype(origin.dtype) if tile.weights is None else weights
    if skip_gaps or tile.weights is not None:  # Once a row: flags of a byte would be widened again for every cell.
        counted = (weights := lax.optimization_barrier(weights)) > 0
    y = jnp.where(tile.per_unit(counted), tile.values.astype(origin.dtype) - tile.per_variable(origin), 0)
    return y, counted, weights.astype(origin.dtype)


def _dither(tile: Tile, dtype: Any) -> Array:
    """A factor from 1 to 2 that differs from tile to tile, for float32 products.

    Numbers on a grid, such as tenths of a degree or anything float32 near 101325, round the same way in every tile,
    so their errors don't average out: the least eigenvalue was off by 1e-4. Scaled by this factor, they do.
    """
    return (1 + tile.number * 0.6180339887498949 % 1).astype(dtype) if dtype == "float32" else jnp.ones((), dtype)


@partial(kernel, static_argnames=("dtype", "skip_gaps", "diagonal"))
def block_moments(
    block: Block,
    origin: Array | None = None,
    whitener: Array | None = None,
    *,
    dtype: Any,
    skip_gaps: bool = False,
    diagonal: bool = False,
) -> Moments:
    """Moments of a block's rows, or of `whitener @ (row - origin)`.

    Products are formed in `dtype` within a tile and added up in float64. The origin defaults to a typical row.
    A gap makes the result NaN, unless `skip_gaps` leaves its row out, which needs an origin.
    """
    width, axis = block.layout.width, block.unit_axis
    lanes = block.layout.narrow and (diagonal or dtype == "float64")
    if lanes or (diagonal and not axis):  # With no matrix product to feed, short tiles stay in a nearer cache.
        block = block.in_tiles_of(LANE_TILE if lanes else 16 if width >= 256 else 128)
    center = (typical_row(block) if origin is None else origin).astype(dtype)
    # A narrow product wastes vector lanes, so rows are laid side by side in pairs and the halves added afterwards.
    pack = 2 if width <= 16 and axis == 0 else 1

    def once(values: Array) -> Array:
        """XLA would work them out again within each sum along the lanes."""
        return lax.optimization_barrier(values) if lanes else values

    def measure(tile: Tile) -> tuple[Any, Any, Any]:
        y, counted, weights = deviations(tile, center, skip_gaps)
        gain = _dither(tile, y.dtype)
        y *= gain
        if whitener is not None:
            y = contract(whitener, y, 1, 0) if axis else contract(y, whitener, 1, 1)
        y = once(y)
        weighted = y if tile.weights is None else once(y * tile.per_unit(weights))
        if diagonal:
            products = [tile.thin(jnp.add, weighted * y)]
        elif lanes:
            products = [ring_products(weighted, y)]
        else:
            left, right = (weighted, y) if axis else (a.reshape(-1, pack * width) for a in (weighted, y))
            part = partial(lax.slice_in_dim, axis=tile.variable_axis)
            products = [contract(part(left, a, b), part(right, a, None), axis, axis) for a, b in panels(pack * width)]
        # A typical row lies within the block's range. Another origin may not, so its zeros must stay out of the range.
        ranged, totals = y, None
        if origin is not None or tile.weights is not None:
            ranged = once(jnp.where(tile.per_unit(counted), y, jnp.nan))
            totals = tile.thin_units(once(counted.astype(dtype))), tile.thin_units(weights)
        undo = 1 / gain.astype("float64")
        sums = totals, tile.thin(jnp.add, weighted) * undo, [product * (undo * undo) for product in products]
        return sums, tile.thin(smaller, ranged, jnp.inf) * (1 / gain), tile.thin(larger, ranged, -jnp.inf) * (1 / gain)

    (totals, sums, products), lows, highs = reduce_tiles(block, measure)
    count, weight = (each.sum() for each in totals or (jnp.float64(block.count),) * 2)
    total = sums.sum(axis)
    shift = total / jnp.where(weight > 0, weight, 1)
    if diagonal:
        summed = products[0].sum(axis)
        scatter = summed - total * shift
    else:
        products = [from_ring(*products)] if lanes else products
        upper = jnp.concatenate([jnp.pad(panel, ((0, 0), (pack * width - panel.shape[1], 0))) for panel in products])
        upper = upper[:width, :width] + upper[width:, width:] if pack == 2 else upper
        summed = jnp.diag(upper)
        scatter = jnp.triu(upper) + jnp.triu(upper, 1).T - jnp.outer(total, shift)
    reference = center.astype("float64") if whitener is None else jnp.zeros(width)
    low, high = (reference + bound.astype("float64") for bound in (lows.min(axis), highs.max(axis)))
    return Moments(count, weight, reference, shift, scatter, low, high, summed)
