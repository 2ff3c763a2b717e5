"""Cells that are no measurements: missing-value codes and infinities."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbiplot_kernels.blocks import Block, Tile, larger, reduce_tiles
from jaxbiplot_kernels.compiling import kernel


def _forms(code: Array, dtype: Any) -> list[Array]:
    """A code such as -99.9 is still a code after a trip through float32."""
    return [code.astype(dtype), *[lax.reduce_precision(code, 8, 23)] * (dtype == "float64")]


def _among(values: Array, *forms: Array) -> Array:
    return reduce(jnp.logical_or, (values == form for form in forms))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MaskedBlock(Block):
    """Shows kernels the block that is its `values` with a gap for each code. `codes` has a column for each variable."""

    codes: Any = None

    def _masked(self, values: Array, unit_axis: int) -> Array:
        tile = Tile(values, self.count, None, unit_axis, self.first_tile, self.layout.short_rows and not unit_axis)
        forms = (form for code in self.codes for form in _forms(code, values.dtype))
        return tile.cellwise(lambda x, *forms: jnp.where(_among(x, *forms), jnp.nan, x), *forms)

    def cut(self, start: Any, rows: int) -> Array:
        return self._masked(self.values.cut(start, rows), int(self.layout.by_column))

    def take(self, index: Array) -> Array:
        return self._masked(self.values.take(index), 1)


def mask_block(block: Block, codes: Any) -> Block:
    if not len(codes):
        return block
    return MaskedBlock(block, 0, block.count, block.weights, block.layout, block.first_tile, codes)


@kernel
def count_codes(block: MaskedBlock) -> Array:
    """How many cells each of its codes masks, in the rows that have weight."""

    def measure(tile: Tile) -> tuple[Any, Any, Any]:
        found = (tile.cellwise(_among, *_forms(code, tile.values.dtype)) for code in block.codes)
        return [tile.thin(jnp.add, (tile.per_unit(tile.counted) & each).astype("int32")) for each in found], None, None

    raw = block.values.unturned()
    return jnp.stack([each.sum(raw.unit_axis) for each in reduce_tiles(raw, measure)[0]])


@kernel
def inspect(block: Block, low: Array, high: Array) -> Array:
    """2 if any value is not strictly between its variable's bounds; or else 1 if there is a gap; or else 0."""

    def mark(values: Array, low: Array, high: Array) -> Array:
        return jnp.where((values <= low) | (values >= high), jnp.float32(2), jnp.isnan(values))

    def measure(tile: Tile) -> tuple[Any, Any, Any]:
        marks, valid = tile.cellwise(mark, low, high), tile.per_unit(tile.valid)
        if tile.short_rows:
            marks, valid = marks.ravel(), jnp.arange(marks.size, dtype="int32") < len(low) * valid.sum(dtype="int32")
        return None, None, tile.thin(larger, jnp.where(valid, marks, 0))

    return reduce_tiles(block.unturned(), measure)[2].max()


@kernel
def mask_beyond(block: Block, codes: Array, fence: Array) -> Block:
    """With gaps in place of any of these codes that lies beyond a fence's two rows."""
    width, by_column = block.layout.width, block.layout.by_column
    values = block.values.reshape((width, -1) if by_column else (-1, width))  # All of it, which XLA does fastest.
    low, high = (bound[:, None] if by_column else jnp.roll(bound, block.offset) for bound in fence)
    found = _among(values, *(form for code in codes for form in _forms(code, values.dtype)))
    return replace(block, values=jnp.where(found & ((values < low) | (values > high)), jnp.nan, values).ravel())


@kernel
def any_infinite(block: Block) -> Array:
    """Whether each variable holds an infinity."""
    whole = block.whole()
    return (jnp.isinf(whole.values) & whole.per_unit(whole.valid)).any(whole.unit_axis)
