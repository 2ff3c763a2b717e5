"""Rows with gaps under a low-rank model, for tables with too many variables to have a covariance matrix.

A row's scores z solve (A_o S_o' + diag(ridge)) z = A_o (row - mean)_o over its observed cells o, and its gaps are
mean + S'z. That is their conditional expectation under probabilistic PCA (Tipping and Bishop).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbiplot_kernels.blocks import Block, Tile, short_sum
from jaxbiplot_kernels.compiling import kernel
from jaxbiplot_kernels.products import contract

# On a CPU, long rows are worked on in panels of so many variables and units, which stay in cache with their model.
_PANEL, _TALL = 1024, 64


class LowRank(NamedTuple):
    """A and S are rank x variables, with A S' = I. A row needs `least` observed cells to be filled."""

    mean: Any
    analysis: Any
    synthesis: Any
    ridge: Any
    least: Any


class _Panel(NamedTuple):
    """Some variables of a tile. The last panel overlaps the one before it, and only its new variables are `fresh`."""

    tile: Tile
    first: Any
    fresh: Array

    def of(self, by_variable: Array) -> Array:
        return lax.dynamic_slice_in_dim(by_variable, self.first, len(self.fresh), -1)

    def synthesize(self, model: LowRank, z: Array) -> Array:
        synthesis = self.of(model.synthesis)
        return contract(synthesis, z, 0, 0) if self.tile.unit_axis else contract(z, synthesis, 0, 0)


Sweep = Callable[[Callable[[Any, _Panel], Any], Any], Any]  # Folds a step over the panels of a tile, from a start.


def _whole(tile: Tile) -> _Panel:
    return _Panel(tile, 0, jnp.ones(tile.values.shape[tile.variable_axis], bool))


def _sweep(block: Block, number: Array, step: Callable[[Any, _Panel], Any], start: Any) -> Any:
    width = block.layout.width
    if block.layout.at_once or width < 2 * _PANEL:
        return step(start, _whole(block.whole() if block.layout.at_once else block.tile(number)))

    def advance(index: Array, state: Any) -> Any:
        # XLA cuts only the panel from the tile, unless it sees that the tile is always the same, and copies it whole.
        first, tile = jnp.minimum(index * _PANEL, width - _PANEL), block.tile(number + index // width)
        values = lax.dynamic_slice_in_dim(tile.values, first, _PANEL, tile.variable_axis)
        return step(state, _Panel(replace(tile, values=values), first, first + jnp.arange(_PANEL) >= index * _PANEL))

    return lax.fori_loop(0, -(-width // _PANEL), advance, start)


def _fold_tiles(block: Block, step: Callable[[Any, Sweep, Array, int], Any], start: Any) -> Any:
    """Fold `step(state, sweep, first row, rows)` over a block."""
    layout = block.layout
    size = layout.rows if layout.at_once else min(_TALL, layout.rows) if layout.width >= 2 * _PANEL else layout.tile
    block = replace(block, layout=layout._replace(tile=size))

    def advance(number: Array, state: Any) -> Any:
        return step(state, partial(_sweep, block, number), number * size, size)

    return lax.fori_loop(0, -(-block.count // size), advance, start)


def _solve(sweep: Sweep, units: int, model: LowRank, accuracy: Any = 0) -> tuple[Array, Array, Array]:
    """The scores; A times each filled row; and which rows have enough cells. A may have more rows than S.

    By conjugate gradients, to this relative `accuracy` or that of the type: scattered gaps leave the system nearly I.
    """
    dtype, rank, height = model.mean.dtype, len(model.ridge), len(model.analysis)

    def seen(panel: _Panel) -> Array:
        tile = panel.tile
        return tile.per_unit(tile.valid) & tile.per_variable(panel.fresh) & ~jnp.isnan(tile.values)

    def analyze(panel: _Panel, deviations: Array) -> Array:
        return contract(panel.of(model.analysis), jnp.where(seen(panel), deviations, 0), 1, panel.tile.variable_axis)

    def observe(sums: tuple[Array, Array], panel: _Panel) -> tuple[Array, Array]:
        y = panel.tile.values.astype(dtype) - panel.tile.per_variable(panel.of(model.mean))
        return sums[0] + analyze(panel, y), sums[1] + panel.tile.across(seen(panel).astype("int32"))

    right, cells = sweep(observe, (nothing := jnp.zeros((height, units), dtype), jnp.zeros(units, "int32")))
    right = jnp.where(enough := cells >= model.least, right, 0)
    diagonal = cells.astype(dtype)[None] / len(model.mean) + model.ridge[:, None] + 1e-6

    def size(residual: Array) -> Array:
        return (residual[:rank] ** 2 / diagonal).sum(0)

    def step(state: Any) -> Any:
        number, z, residual, direction = state
        image = sweep(lambda total, panel: total + analyze(panel, panel.synthesize(model, direction)), nothing)
        image, before = image.at[:rank].add(model.ridge[:, None] * direction), size(residual)
        length = jnp.where(before > goal, before / (direction * image[:rank]).sum(0), 0)
        residual -= length * image
        turn = jnp.where(before > goal, size(residual) / before, 0)
        return number + 1, z + length * direction, residual, residual[:rank] / diagonal + turn * direction

    goal = size(right) * jnp.maximum(accuracy**2, 1e-11 if dtype == "float32" else 1e-22).astype(dtype)
    start = jnp.int32(0), nothing[:rank], right, right[:rank] / diagonal
    _, z, residual, _ = lax.while_loop(lambda s: (s[0] < 3 * rank) & (size(s[2]) > goal).any(), step, start)
    return z, residual.at[:rank].add((1 + model.ridge[:, None]) * z), enough


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FilledBlock(Block):
    """Shows kernels the block that is its `values` with the gaps filled, a tile at a time, from `block_scores`."""

    model: Any = None
    scores: Any = None
    enough: Any = None

    def _fill(self, values: Array, unit_axis: int, z: Array, enough: Array) -> Array:
        tile = Tile(values, enough, None, unit_axis, self.first_tile)
        expected = (_whole(tile).synthesize(self.model, z) + tile.per_variable(self.model.mean)).astype(values.dtype)
        return jnp.where(jnp.isnan(values) & tile.per_unit(enough), expected, values)

    def cut(self, start: Any, rows: int) -> Array:
        own = (lax.dynamic_slice_in_dim(each, start, rows, -1) for each in (self.scores, self.enough))
        return self._fill(self.values.cut(start, rows), int(self.layout.by_column), *own)

    def take(self, index: Array) -> Array:
        return self._fill(self.values.take(index), 1, self.scores[:, index], self.enough[index])


@kernel
def block_scores(block: Block, model: LowRank) -> tuple[Array, Array]:
    """Each row's scores, and whether it has enough cells to be filled."""

    def step(found: Any, sweep: Sweep, first: Array, units: int) -> Any:
        z, _, enough = _solve(sweep, units, model)
        return jax.tree.map(lambda a, b: lax.dynamic_update_slice_in_dim(a, b, first, -1), found, (z, enough))

    rows = block.layout.rows
    return _fold_tiles(block, step, (jnp.zeros((len(model.ridge), rows), model.mean.dtype), jnp.zeros(rows, bool)))


def fill_block(block: Block, model: LowRank) -> FilledBlock:
    found = block_scores(block, model)
    return FilledBlock(block, 0, block.count, block.weights, block.layout, block.first_tile, model, *found)


@partial(kernel, donate_argnames="totals")
def add_filled(totals: Array, block: Block, model: LowRank, accuracy: Array) -> tuple[Array, Array]:
    """Add the sums of w (A y) y', w y and w y^2 to `totals`, where y is a filled row less the mean. Also sum w."""
    dtype = model.mean.dtype

    def step(sums: tuple[Array, Array], sweep: Sweep, first: Array, units: int) -> tuple[Array, Array]:
        z, analyzed, enough = _solve(sweep, units, model, accuracy)
        given = 1 if block.weights is None else lax.dynamic_slice_in_dim(block.weights, first, units)
        weights = jnp.where(enough & (given > 0), given, jnp.zeros((), "float64"))
        terms = jnp.concatenate([jnp.where(weights > 0, analyzed * weights, 0), weights[None]]).astype(dtype)

        def add(totals: Array, panel: _Panel) -> Array:
            tile = panel.tile
            y = tile.values.astype(dtype) - tile.per_variable(panel.of(model.mean))
            y = jnp.where(jnp.isnan(tile.values), panel.synthesize(model, z), y)
            y = jnp.where(tile.per_unit(weights > 0) & tile.per_variable(panel.fresh), y, 0)
            squares = short_sum(tile.thin(jnp.add, tile.per_unit(terms[-1]) * y * y), tile.unit_axis)
            added = jnp.concatenate([contract(terms, y, 1, tile.unit_axis), squares[None]])
            return lax.dynamic_update_slice_in_dim(
                totals, lax.optimization_barrier(panel.of(totals) + added), panel.first, 1
            )

        return sweep(add, sums[0]), sums[1] + weights.sum()

    return _fold_tiles(block, step, (totals, jnp.zeros(())))
