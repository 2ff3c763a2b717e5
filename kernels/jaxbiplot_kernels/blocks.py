"""A block of rows in a fixed shape, and the loops over its tiles that every kernel is built from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbiplot_kernels.compiling import kernel
from jaxbiplot_kernels.products import LANE_TILE, LANES

MOST_NARROW = 32  # Variables.


class Layout(NamedTuple):
    """The shape of a block. Kernels compile once for each, whatever the number of rows in the table."""

    rows: int
    width: int
    tile: int  # Rows that are worked on together: a power of two that divides `rows`.
    by_column: bool  # The values lie in column-major order.
    at_once: bool  # A GPU takes all tiles together. A CPU takes them in turn, so that each stays in cache.
    may_turn: bool = True  # See `narrow`.

    @property
    def short_rows(self) -> bool:
        """Rows lie together, and each is too short to fill a CPU's vector registers."""
        return self.width <= MOST_NARROW and not self.at_once and not self.by_column

    @property
    def narrow(self) -> bool:
        """A few variables fill a CPU's vector registers badly, so there the units run along the last axis of a tile."""
        return self.width <= MOST_NARROW and not self.at_once and self.may_turn


@dataclass(frozen=True)
class Tile:
    """Some rows of a block: in its own order, unless it is narrow, since a transpose costs as much as most kernels.

    Rows that are not `valid` lie past the end of the block and may hold anything.
    """

    values: Array
    valid: Array
    weights: Array | None
    unit_axis: int
    number: Array  # In the whole table.
    short_rows: bool = False  # As in `Layout`, and the tile is not turned.

    @property
    def variable_axis(self) -> int:
        return 1 - self.unit_axis

    @property
    def counted(self) -> Array:
        """The units that are valid and have weight."""
        return self.valid if self.weights is None else self.valid & (self.weights > 0)

    def per_unit(self, vector: Array) -> Array:
        """One number a unit, shaped to broadcast against the values."""
        return jnp.expand_dims(vector, self.variable_axis)

    def per_variable(self, vector: Array) -> Array:
        """One number a variable, shaped to broadcast against the values."""
        return jnp.expand_dims(vector, self.unit_axis)

    def cellwise(self, function: Callable[..., Array], *vectors: Array) -> Array:
        """`function(values, *vectors)`, where each vector has one number a variable. Short rows are laid end to end."""
        if not self.short_rows or len(self.values) % 16:
            return function(self.values, *map(self.per_variable, vectors))
        repeated = lax.optimization_barrier([jnp.tile(vector, 16) for vector in vectors])
        found = function(self.values.reshape(len(self.values) // 16, -1), *repeated)
        return lax.optimization_barrier(found).reshape(self.values.shape)

    def count(self, flags: Array) -> Array:
        """How many of each unit's cells are flagged. Short rows are turned as bytes, which takes a quarter as long."""
        if not self.short_rows:
            return self.across(flags.astype("int32"))
        cells = lax.optimization_barrier(flags.astype("uint8").ravel()).reshape(flags.shape)
        return reduce(jnp.add, jnp.unstack(cells, axis=1)).astype("int32")

    def across(self, values: Array) -> Array:
        """Each unit's sum over the variables."""
        return short_sum(values, self.variable_axis)

    def thin_units(self, vector: Array) -> Array:
        """`thin`, for a sum of one number a unit."""
        return self.thin(jnp.add, self.per_unit(vector))

    def thin(self, operation: Callable[[Array, Array], Array], values: Array, *start: Any) -> Array:
        """Combine up to sixteen units at a time, leaving the rest of the reduction to the end of the block.

        XLA vectorizes this elementwise form on a CPU, and does not vectorize a reduction down a few columns.
        """
        units = values.shape[self.unit_axis]
        terms = units // LANES if self.unit_axis and units == LANE_TILE else min(16, units)
        return reduce(operation, jnp.split(values, terms, self.unit_axis), *start)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Block:
    """`count` rows that begin at `offset` in the flat array `values`, and their weights, if any.

    The offset lets a kernel read the user's memory in place, from an address that XLA finds aligned. There may be
    whole rows to spare.
    """

    values: Any
    offset: Any
    count: Any
    weights: Any
    layout: Layout = field(metadata={"static": True})
    first_tile: Any = 0

    @property
    def unit_axis(self) -> int:
        """Of its tiles."""
        return int(self.layout.by_column or self.layout.narrow)

    def in_tiles_of(self, rows: int) -> "Block":
        """With tiles no longer than this, on a CPU."""
        tile = self.layout.tile if self.layout.at_once else min(self.layout.tile, rows)
        return replace(
            self, layout=self.layout._replace(tile=tile), first_tile=self.first_tile * (self.layout.tile // tile)
        )

    def unturned(self) -> "Block":
        """With tiles in its own order. Past eight variables, XLA transposes one cell by cell."""
        inner = self.values.unturned() if isinstance(self.values, Block) else self.values
        return replace(self, values=inner, layout=self.layout._replace(may_turn=self.layout.width <= 8))

    def cut(self, start: Any, rows: int) -> Array:
        """Rows from `start` on, as a matrix in the block's own order."""
        width = self.layout.width
        if self.layout.by_column:
            return lax.dynamic_slice_in_dim(self.values.reshape(width, -1), start, rows, axis=1)
        return lax.dynamic_slice_in_dim(self.values, self.offset + start * width, rows * width).reshape(rows, width)

    def take(self, index: Array) -> Array:
        """The rows with these numbers, as variables by units. Only if it is narrow do they also lie that way."""
        width, axis = self.layout.width, int(self.layout.narrow)

        def row(number: Array) -> Array:
            if self.layout.by_column:
                return entry(self.values.reshape(width, -1), number, 1)
            return lax.dynamic_slice_in_dim(
                self.values, self.offset + number * width, width, allow_negative_indices=False
            )

        if self.layout.at_once or len(index) < 16:
            return jax.vmap(row, out_axes=1)(index)

        def copy(place: Array, rows: Array) -> Array:  # On a CPU, a gather works out an address for every cell.
            return lax.dynamic_update_index_in_dim(
                rows, row(entry(index, place)), place, axis, allow_negative_indices=False
            )

        # Variables a power of two apart would evict one another from the cache.
        room = jnp.zeros((width, len(index) + 16) if axis else (len(index), width), self.values.dtype)
        rows = lax.fori_loop(jnp.int32(0), jnp.int32(len(index)), copy, room)
        return rows[:, : len(index)] if axis else rows.T

    def tile(self, number: Array) -> Tile:
        size = self.layout.tile
        start = number * size
        weights = None if self.weights is None else lax.dynamic_slice_in_dim(self.weights, start, size)
        valid = jnp.arange(size, dtype="int32") < jnp.int32(self.count - start)
        values = self.cut(start, size)
        if self.layout.narrow and not self.layout.by_column:
            # Left to itself, XLA would transpose within every later step, and slowly, from the uncut block. Both
            # copies are flat, since a loop over short rows goes cell by cell.
            values = lax.optimization_barrier(values.ravel()).reshape(values.shape)
            values = lax.optimization_barrier(values.T.ravel()).reshape(-1, size)
        short_rows = self.layout.short_rows and not self.unit_axis
        return Tile(values, valid, weights, self.unit_axis, self.first_tile + number, short_rows)

    def whole(self) -> Tile:
        """All rows as one tile, in the block's own order."""
        rows, axis = self.layout.rows, int(self.layout.by_column)
        return Tile(self.cut(0, rows), jnp.arange(rows) < self.count, self.weights, axis, self.first_tile)

    def on_all_tiles(self, function: Callable[..., Any], out_axis: int, *others: "Block") -> Any:
        """The results for every tile, computed together and stacked. See `map_tiles` for `others`."""
        rows, size, axis = self.layout.rows, self.layout.tile, self.unit_axis
        cuts = (block.cut(0, rows) for block in (self, *others))
        values = [each.reshape(*each.shape[:axis], -1, size, *each.shape[axis + 1 :]) for each in cuts]
        valid, weights = jax.tree.map(lambda a: a.reshape(-1, size), (jnp.arange(rows) < self.count, self.weights))

        def on_one(values: list[Array], valid: Array, weights: Array | None, number: Array) -> Any:
            return function(*(Tile(each, valid, weights, axis, number) for each in values))

        numbers = self.first_tile + jnp.arange(rows // size)
        return jax.vmap(on_one, (axis, 0, 0, 0), out_axis)(values, valid, weights, numbers)


def reduce_tiles(block: Block, measure: Callable[[Tile], tuple[Any, Any, Any]]) -> tuple[Any, Any, Any]:
    """Combine `measure(tile)` over a block. It returns three pytrees: to add in float64, to minimize, to maximize."""
    if block.layout.at_once:
        sums, lows, highs = block.on_all_tiles(measure, 0)
        return (
            jax.tree.map(lambda a: a.sum(0, dtype="float64"), sums),
            jax.tree.map(lambda a: a.min(0), lows),
            jax.tree.map(lambda a: a.max(0), highs),
        )

    def step(number: Array, state: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        sums, lows, highs = one(number)
        combine = jax.tree.map
        return combine(jnp.add, state[0], sums), combine(smaller, state[1], lows), combine(larger, state[2], highs)

    one = jax.jit(lambda number: measure(block.tile(number)))  # Jitted so that it is traced only once.
    sums, lows, highs = jax.eval_shape(one, block.count)
    start = (
        jax.tree.map(lambda a: jnp.zeros(a.shape, "float64"), sums),
        jax.tree.map(lambda a: jnp.full(a.shape, jnp.inf, a.dtype), lows),
        jax.tree.map(lambda a: jnp.full(a.shape, -jnp.inf, a.dtype), highs),
    )
    return lax.fori_loop(0, -(-block.count // block.layout.tile), step, start)


def map_tiles(block: Block, transform: Callable[..., Any], *others: Block) -> Any:
    """Join `transform(tile)` over a block. It returns a pytree of arrays whose last axis runs over the rows.

    `others` have the same layout, and their tiles are further arguments.
    """
    rows, size = block.layout.rows, block.layout.tile
    if block.layout.at_once:
        stacked = block.on_all_tiles(transform, -2, *others)
        return jax.tree.map(lambda a: a.reshape(*a.shape[:-2], rows), stacked)

    def step(number: Array, joined: Any) -> Any:
        return jax.tree.map(lambda a, b: lax.dynamic_update_slice_in_dim(a, b, number * size, -1), joined, one(number))

    one = jax.jit(lambda number: transform(*(each.tile(number) for each in (block, *others))))
    start = jax.tree.map(lambda a: jnp.zeros((*a.shape[:-1], rows), a.dtype), jax.eval_shape(one, block.count))
    return lax.fori_loop(0, -(-block.count // size), step, start)


def fold_batches(index: Array, count: Array, size: int, step: Callable[[Any, Array, Array], Any], start: Any) -> Any:
    """Fold `step(state, numbers, valid)` over the first `count` entries of `index`, `size` at a time."""

    def advance(number: Array, state: Any) -> Any:
        first = number * size
        return step(state, lax.dynamic_slice_in_dim(index, first, size), first + jnp.arange(size) < count)

    return lax.fori_loop(0, -(-count // size), advance, start)


def entry(array: Array, number: Any, axis: int = 0) -> Array:
    """Indexing, without the arithmetic that a negative number would need."""
    return lax.dynamic_index_in_dim(array, number, axis, keepdims=False, allow_negative_indices=False)


def short_sum(values: Array, axis: int) -> Array:
    """A sum along an axis, unrolled where that is short, so that XLA fuses it and vectorizes over the other axes."""
    if values.shape[axis] > 16:
        return values.sum(axis, dtype=values.dtype)
    return reduce(jnp.add, (lax.index_in_dim(values, i, axis, keepdims=False) for i in range(values.shape[axis])))


def smaller(a: Array, b: Array) -> Array:
    """The minimum, in one instruction: `jnp.minimum` spends several on passing NaN along. A NaN in `b` is ignored."""
    return jnp.where(b < a, b, a)


def larger(a: Array, b: Array) -> Array:
    """The maximum; see `smaller`."""
    return jnp.where(b > a, b, a)


@partial(kernel, static_argnames=("rows", "dtype"))
def window(array: Array, start: Array, columns: Array | None, *, rows: int, dtype: Any) -> Array:
    """The flat values of a block cut from an array that is already on a device."""
    values = array.at[start + jnp.arange(rows)].get(mode="clip", indices_are_sorted=True)
    return (values if columns is None else values[:, columns]).astype(dtype).ravel()
