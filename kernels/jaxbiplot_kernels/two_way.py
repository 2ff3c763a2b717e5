"""Each row's least squares on a few patterns over the variables, from its observed cells, in float64."""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxbiplot_kernels.blocks import Block, Tile, map_tiles, reduce_tiles, short_sum
from jaxbiplot_kernels.compiling import kernel
from jaxbiplot_kernels.products import LANE_TILE, contract, lane_combinations, lane_products


class Terms(NamedTuple):
    """z = offset + e @ basis + r, where a row's effects e make probes @ r zero over its observed cells."""

    offset: Any
    basis: Any  # Effects x variables.
    probes: Any  # The basis itself, except in Tukey's model.
    least: Any  # The observed cells that a row needs.
    level: Any = 0.0  # Added to the first effect when it is reported.
    spread: Any = 1.0  # The residuals' standard deviation, which distances are measured in.


class Sums(NamedTuple):
    """Weighted sums over the observed cells of each variable, which runs along the last axis. x is (1, effects)."""

    gram: Any  # x x'
    gradient: Any  # x r
    squares: Any  # r^2
    first: Any  # z - offset
    second: Any  # (z - offset)^2
    totals: Any  # x, over the rows.
    counts: Any  # Of rows and of cells, without weights.


class _Rows(NamedTuple):
    effects: Array
    deviations: Array
    residuals: Array
    seen: Array
    fitted: Array  # Whether the row's cells determine its effects.


def _regress(tile: Tile, terms: Terms) -> _Rows:
    """Gaussian elimination, unrolled, with the units along the last axis."""
    values = (tile.values if tile.unit_axis else tile.values.T).astype("float64")
    seen, size = ~jnp.isnan(values), len(terms.basis)
    y = jnp.where(seen, values - terms.offset[:, None], 0)
    pairs = (terms.probes[:, None] * terms.basis[None]).reshape(size * size, -1)
    y, flags = lax.optimization_barrier((y, seen.astype("float64")))
    gram = lane_combinations(jnp.pad(pairs, ((0, 1), (0, 0)), constant_values=1), flags)
    gram, right = lax.optimization_barrier((gram, lane_combinations(terms.probes, y)))
    rows = [[*(gram[size * j + k] for k in range(size)), right[j]] for j in range(size)]
    fitted = gram[-1] >= terms.least
    for k in range(size):
        fitted &= abs(rows[k][k]) > 1e-12 * abs(pairs[size * k + k]).sum()
        pivot = [entry / jnp.where(fitted, rows[k][k], 1) for entry in rows[k]]
        rows = [[a - row[k] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[k] = pivot
    effects, fitted = lax.optimization_barrier((jnp.stack([row[-1] for row in rows]), fitted))
    return _Rows(effects, y, jnp.where(seen, y - lane_combinations(terms.basis.T, effects), 0), seen, fitted)


@kernel
def sum_rows(block: Block, terms: Terms) -> Sums:
    lanes = not block.layout.at_once and block.layout.width <= 1024

    def products(a: Array, b: Array) -> Array:
        return lane_products(*lax.optimization_barrier((a, b))) if lanes else contract(a, b, 1, 1)[..., None]

    def measure(tile: Tile) -> tuple[Sums, None, None]:
        rows = _regress(tile, terms)
        used = lax.optimization_barrier((tile.counted & rows.fitted).astype("float64")) > 0
        effects, y, r, seen = (jnp.where(used, each, 0.0).astype("float64") for each in rows[:4])
        x = jnp.concatenate([used[None].astype("float64"), effects])
        weighted = x if tile.weights is None else x * jnp.where(used, tile.weights, 0)
        y, r = lax.optimization_barrier((y, r))
        gram = products((weighted[:, None] * x[None]).reshape(len(x) ** 2, -1), seen)
        squares = (products(weighted[:1], each)[0] for each in (r * r, y, y * y))
        counts = jnp.stack([products(x[:1], x[:1])[0, 0], products(x[:1], seen)[0].sum(0)])
        gram, totals = gram.reshape(len(x), len(x), *gram.shape[1:]), products(x[:1], weighted)[0]
        return Sums._make([gram, products(weighted, r), *squares, totals, counts]), None, None

    sums = reduce_tiles(block.in_tiles_of(LANE_TILE) if lanes else block, measure)[0]
    return Sums._make(each.sum(-1) for each in sums)


@partial(kernel, static_argnames=("wanted", "polar"))
def map_rows(block: Block, terms: Terms, *, wanted: tuple[str, ...], polar: bool) -> dict[str, Array]:
    """The wanted results, as `project` gives them. `polar` reports the last two effects as a length and an angle."""

    def transform(tile: Tile) -> dict[str, Array]:
        effects, y, r, seen, fitted = _regress(tile, terms)
        observed, squares = short_sum(seen.astype("float64"), 0), short_sum(r * r, 0)
        z = jnp.where(seen, y + (terms.offset - terms.offset.mean())[:, None], 0)
        shown = [effects[0] + terms.level, *effects[1:]]
        if polar:
            angle = jnp.arctan2(*(each.astype(tile.values.dtype) for each in (effects[2], effects[1])))
            shown[1:] = jnp.sqrt(effects[1] ** 2 + effects[2] ** 2), jnp.where(angle < 0, angle + 2 * jnp.pi, angle)
        results = {
            "coordinates": jnp.stack(shown),
            "fitted": lane_combinations(terms.basis.T, effects) + terms.offset[:, None],
            "residuals": jnp.where(seen, r, jnp.nan),
            "residual": jnp.sqrt(squares / observed)[None],
            "distance": jnp.sqrt(squares)[None] / terms.spread,
            "predictivity": jnp.clip(1 - squares / short_sum(lax.optimization_barrier(z * z), 0), 0, 1)[None],
            "observed": observed[None],
            "freedom": observed[None] - len(effects),
        }
        return {name: jnp.where(fitted, results[name], jnp.nan).astype(tile.values.dtype) for name in wanted}

    return map_tiles(block.in_tiles_of(256) if block.layout.narrow else block, transform)
