"""Categories: a block that holds their codes and shows kernels their indicators, a tile at a time."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbiplot_kernels.blocks import Block, Tile, kernel, reduce_tiles
from jaxbiplot_kernels.products import contract

UNSEEN, GAP = -1, -2  # Codes whose indicators are all 0, and all NaN.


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
        codes = self.codes.at[:, index].get(mode="clip")
        values = self.values.at[:, index].get(mode="clip") if len(self.values) else codes[:0].astype(self.values.dtype)
        return self._expand(values, codes)

    def holding(self, values: Array) -> Block:
        return Block(
            values.ravel(), jnp.zeros_like(self.offset), self.count, self.weights, self.layout, self.first_tile
        )


def _counted(block: CodedBlock) -> Array:
    """The weight of each row: 0 past the end, and where it has a gap."""
    counted = (jnp.arange(block.layout.rows) < block.count) & (block.codes != GAP).all(0)
    return jnp.where(counted, 1.0 if block.weights is None else block.weights, 0.0)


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

    layout = block.layout._replace(tile=1024) if not block.layout.at_once else block.layout
    cleaned = CodedBlock(
        block.values.astype(dtype), 0, block.count, block.weights, layout, 0, codes, block.source, block.level
    )
    return reduce_tiles(cleaned, measure)[0], (weights > 0).sum(), (given & (weights == 0)).sum()


@partial(kernel, donate_argnames="totals")
def add_cells(totals: Array, block: CodedBlock) -> Array:
    """Add each row's weight to its cell in the table of the first two categorical columns."""
    return totals.at[block.codes[0], block.codes[1]].add(_counted(block), mode="drop", wrap_negative_indices=False)
