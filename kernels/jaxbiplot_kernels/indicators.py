"""Categories: a block that holds their codes and shows kernels their indicators, a tile at a time."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbiplot_kernels.blocks import Block, Tile, reduce_tiles
from jaxbiplot_kernels.compiling import kernel
from jaxbiplot_kernels.products import contract

UNSEEN, GAP = -1, -2  # Codes whose indicators are all 0, and all NaN.
_MANY = 8  # Categories a column. With more, counting beats multiplying on a CPU.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CodedBlock(Block):
    """`values` are the numeric columns and `codes` the categorical ones, both as columns by rows.

    Variable j is column `source[j]` of the two together: as it is if `level[j]` is negative, or else whether it equals
    `level[j]`.
    """

    codes: Any = None
    source: Any = None
    level: Any = None

    def _expand(self, values: Array, codes: Array) -> Array:
        numeric, level = len(values), self.level[:, None]
        own = codes.at[self.source - numeric].get(mode="clip", wrap_negative_indices=False)
        found = jnp.where(own == GAP, jnp.nan, (own == level).astype(values.dtype))
        return jnp.where(level < 0, values.at[self.source].get(mode="clip"), found) if numeric else found

    def cut(self, start: Any, rows: int) -> Array:
        return self._expand(*(lax.dynamic_slice_in_dim(each, start, rows, 1) for each in (self.values, self.codes)))

    def take(self, index: Array) -> Array:
        def taken(columns: Array) -> Array:
            layout = self.layout._replace(width=len(columns), by_column=True, may_turn=True)
            return Block(columns, 0, self.count, None, layout).take(index)

        codes = taken(self.codes)
        return self._expand(taken(self.values) if len(self.values) else codes[:0].astype(self.values.dtype), codes)


def _counted(block: CodedBlock) -> Array:
    """The weight of each row: 0 past the end, and where it has a gap."""
    counted = (jnp.arange(block.layout.rows) < block.count) & (block.codes != GAP).all(0)
    return jnp.where(counted, 1.0 if block.weights is None else block.weights, 0.0)


def _burt_by_pairs(block: CodedBlock, codes: Array, weights: Array) -> Array:
    """A row adds to one cell for each pair of columns, however many categories they have."""
    (columns, _), width = codes.shape, block.layout.width
    variable = jnp.full((columns, width + 1), width, "int32")  # Of each level; the last takes what is in none.
    variable = variable.at[block.source - len(block.values), block.level].set(jnp.arange(width, dtype="int32"))
    left, right = np.triu_indices(columns, 1)
    size = 256 if columns <= 64 else 16 if columns <= 256 else 1

    def step(number: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        own, amounts = (lax.dynamic_slice_in_dim(each, size * number, size, -1) for each in (codes, weights))
        places = jnp.take_along_axis(variable, jnp.where(own < 0, width, own), 1, mode="clip")
        cells = places, places[left] * (width + 1) + places[right]
        singles, pairs = (a.at[b].add(amounts, mode="promise_in_bounds") for a, b in zip(sums, cells, strict=True))
        return singles, pairs

    singles, pairs = lax.fori_loop(
        0, -(-block.count // size), step, (jnp.zeros(width + 1), jnp.zeros((width + 1) ** 2))
    )
    half = pairs.reshape(width + 1, -1)[:-1, :-1]
    return half + half.T + jnp.diag(singles[:-1])


@kernel
def block_burt(block: CodedBlock) -> tuple[Array, Array, Array]:
    """Z'WZ of the indicators; and the numbers of rows that count, and that have weight but a gap.

    Without weights, float32 holds a tile's counts exactly.
    """
    weights, dtype = _counted(block), "float32" if block.weights is None else "float64"
    given = jnp.arange(block.layout.rows) < block.count
    given &= True if block.weights is None else block.weights > 0
    codes = jnp.where(weights > 0, block.codes, UNSEEN)

    def measure(tile: Tile) -> tuple[Any, Any, Any]:
        z = (tile.values == 1).astype(dtype)
        return contract(z if tile.weights is None else z * tile.per_unit(tile.weights), z, 1, 1), (), ()

    counts = (weights > 0).sum(), (given & (weights == 0)).sum()
    if block.layout.width > _MANY * len(codes) and not block.layout.at_once:
        return _burt_by_pairs(block, codes, weights), *counts
    layout = block.layout._replace(tile=1024) if not block.layout.at_once else block.layout
    cleaned = CodedBlock(
        block.values.astype(dtype), 0, block.count, block.weights, layout, 0, codes, block.source, block.level
    )
    return reduce_tiles(cleaned, measure)[0], *counts


@partial(kernel, donate_argnames="totals")
def add_cells(totals: Array, block: CodedBlock) -> Array:
    """Add each row's weight to its cell in the table of the first two categorical columns."""
    return totals.at[block.codes[0], block.codes[1]].add(_counted(block), mode="drop", wrap_negative_indices=False)
