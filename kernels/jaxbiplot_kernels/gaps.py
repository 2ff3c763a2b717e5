"""Rows with gaps under a normal model: their conditional expectations, and the E step of EM.

With P the precision matrix and C the inverse of its missing-by-missing block, a row's gaps have covariance C and
expectation -C (P (y - mean))[missing], where y is zero in the gaps. Here y is standardized and has a 1 appended, so
that one matrix of second moments also holds the sums and the weight. All is in float64.

Gaps are few, so the work goes gap by gap: a row with k gaps costs k m, where a matrix product would cost m^2. Only in
a narrow block is that product the cheaper. Rows are columns here, as `Block.take` gives them.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbiplot_kernels.blocks import Block, Layout, entry, fold_batches, short_sum
from jaxbiplot_kernels.compiling import kernel
from jaxbiplot_kernels.inverses import invert
from jaxbiplot_kernels.products import contract, rows_of


class Normal(NamedTuple):
    """A normal model of `(row - origin) / scale`. `precision` is [P, -P mean], m x (m + 1)."""

    origin: Any
    scale: Any
    precision: Any


class Gaps(NamedTuple):
    """The gaps of some units, listed in a fixed number of slots."""

    variable: Array  # Slots x units; m in a slot that is not used.
    covariance: Array  # Slots x slots x units: C, and zero for slots that are not used.
    most: Any  # No unit uses the slots from here on.


_BITS = 24  # In a word of flags.


def for_slots(slots: int, most: Any, step: Callable[[Any, Any], Any], state: Any, lanes: bool = True) -> Any:
    """Fold `step(slot, state)` over those in use. Two are cheaper unrolled, if the units lie along vector lanes."""
    return (
        reduce(lambda s, i: step(i, s), range(slots), state)
        if slots <= 2 and lanes
        else lax.fori_loop(0, most, step, state)
    )


def pack_gaps(missing: Array, narrow: bool) -> Array:
    """Variables x units, packed into words x units: variable j is bit j % 24 of word j // 24."""
    width, units = missing.shape
    if narrow:
        bits = jnp.where(missing, (1 << np.arange(width, dtype="int32") % _BITS)[:, None], 0)
        words = (reduce(jnp.add, jnp.unstack(bits[j : j + _BITS])) for j in range(0, width, _BITS))
        return lax.optimization_barrier(jnp.stack(list(words)))
    # Eight flags of a byte each are one number, and a product with this constant lines them up in its top byte.
    flags = lax.dynamic_update_slice(
        jnp.zeros((units, width + -width % _BITS), "uint8"), missing.T.astype("uint8"), (0, 0)
    )
    eights = lax.bitcast_convert_type(lax.optimization_barrier(flags).reshape(units, -1, 8), "uint64")
    octets = (eights * jnp.uint64(0x0102040810204080) >> 56).astype("int32")
    low, middle, high = jnp.unstack(lax.optimization_barrier(octets.T.ravel()).reshape(-1, 3, units), axis=1)
    return low | middle << 8 | high << 16


def locate(words: Array, precision: Array, slots: int) -> Gaps:
    """List the gaps in some words of `pack_gaps`. No unit may have more gaps than `slots`."""
    width, units = len(precision), words.shape[1]
    first = _BITS * jnp.arange(len(words), dtype="int32")[:, None]
    most = jnp.minimum(short_sum(lax.population_count(words), 0).max(), slots)

    def find(slot: Any, state: tuple[Array, Array]) -> tuple[Array, Array]:
        words, variable = state
        found = jnp.where(words > 0, first + lax.population_count((words & -words) - 1), width).min(0)
        return jnp.where(found >= first, words & (words - 1), words), variable.at[slot].set(found)

    variable = for_slots(slots, most, find, (words, jnp.full((slots, units), width, "int32")))[1]
    used = (variable < width)[:, None] & (variable < width)[None]

    def look_up(slot: Any, part: Array) -> Array:
        return part.at[slot].set(rows_of(precision.ravel(), variable[slot] * precision.shape[1] + variable))

    part = for_slots(slots, most, look_up, jnp.zeros((slots, slots, units)))
    return Gaps(variable, jnp.where(used, invert(jnp.where(used, part, jnp.eye(slots)[..., None]), most), 0.0), most)


def freedom_lost(gaps: Gaps, products: Array) -> Array:
    """A gap costs a degree of freedom, unless the observed cells determine it: the loss is trace(C W'W)."""
    width = len(products)
    pairs = rows_of(products.ravel(), gaps.variable[:, None] * width + gaps.variable[None])
    lost = jnp.round(short_sum(short_sum(pairs * gaps.covariance, 0), 0)).astype("int32")
    return jnp.minimum(lost, short_sum((gaps.variable < width).astype("int32"), 0))


def add_rows(array: Array, numbers: Array, rows: Array) -> Array:
    return array.at[numbers].add(rows, mode="promise_in_bounds", wrap_negative_indices=False)


def _row_products(matrix: Array, numbers: Array, y: Array, layout: Layout) -> Array:
    """Each row of y times the start of the row of the matrix that it has the number of."""
    (units, width), lanes = y.shape, 16
    if layout.at_once or not 2 * lanes < width <= 1024:
        return contract(rows_of(matrix[:, :width], numbers) * y, jnp.ones(width), 1, 0)

    def step(unit: Array, found: Array) -> Array:
        row = lax.dynamic_slice(matrix, (entry(numbers, unit), jnp.int32(0)), (1, width), allow_negative_indices=False)
        *runs, rest = jnp.split(row[0] * entry(y, unit), np.arange(lanes, width, lanes))
        total = reduce(jnp.add, runs).sum() + rest.sum()
        return lax.dynamic_update_index_in_dim(found, total, unit, 0, allow_negative_indices=False)

    return lax.fori_loop(jnp.int32(0), jnp.int32(units), step, jnp.zeros(units))


def standardize(rows: Array, origin: Array, scale: Any) -> Array:
    """y, for units x variables, without its 1."""
    return jnp.where(jnp.isnan(rows), 0.0, (rows.astype("float64") - origin) * (1 / scale))


def _expect(values: Array, normal: Normal, slots: int, layout: Layout, batch: Any = 0) -> tuple[Array, Gaps, Array]:
    """y without its 1, as units x variables; the gaps; and their expectations, as slots x units."""
    y = standardize(values.T, normal.origin, normal.scale)
    gaps = locate(pack_gaps(jnp.isnan(values), layout.narrow), normal.precision, slots)
    if layout.narrow:
        y = lax.optimization_barrier(y.T.ravel()).reshape(values.shape).T
        pulls = contract(normal.precision[:, : len(values)], y.T, 1, 0).ravel()

    def step(slot: Any, expected: Array) -> Array:
        variable = gaps.variable[slot]
        if layout.narrow:
            pull = rows_of(pulls, variable * len(y) + jnp.arange(len(y), dtype="int32"))
        else:
            pull = _row_products(normal.precision, variable, y, layout)
        pull += rows_of(normal.precision.ravel(), variable * normal.precision.shape[1] + len(values) + batch)
        return expected - gaps.covariance[slot] * pull

    return (
        y,
        gaps,
        lax.optimization_barrier(for_slots(slots, gaps.most, step, jnp.zeros(gaps.variable.shape), layout.narrow)),
    )


def fill(values: Array, normal: Normal, slots: int, layout: Layout) -> tuple[Array, Gaps]:
    """Variables x units, less the origin, with each gap at its conditional expectation."""
    (width, units), (y, gaps, expected) = values.shape, _expect(values, normal, slots, layout)

    def choose(slot: Any, y: Array) -> Array:
        return jnp.where(gaps.variable[slot] == jnp.arange(width, dtype="int32")[:, None], expected[slot], y)

    def add(slot: Any, y: Array) -> Array:  # A slot that is not used adds zero.
        places = width * jnp.arange(units, dtype="int32") + jnp.minimum(gaps.variable[slot], width - 1)
        return add_rows(y, places, expected[slot])

    if layout.narrow:
        return for_slots(slots, gaps.most, choose, y.T) * normal.scale[:, None], gaps
    return (for_slots(slots, gaps.most, add, y.ravel()).reshape(y.shape) * normal.scale).T, gaps


def batch_size(layout: Layout, slots: int) -> int:
    """How many rows with gaps to work on together: a power of two that divides the block."""
    cells = (1 << 24 if layout.at_once else 1 << 17) // max(slots * slots, layout.width * min(slots, 4))
    return min(1 << max(cells.bit_length() - 1, 0), layout.rows & -layout.rows, 1 << 16 if layout.at_once else 512)


def row_weights(block: Block, rows: Array, valid: Array) -> Array:
    return jnp.where(valid, 1.0 if block.weights is None else block.weights[rows], jnp.zeros((), "float64"))


@kernel
def take_rows(block: Block, index: Array) -> Array:
    """Units x variables."""
    return block.unturned().take(index).T


@kernel
def observe_rows(block: Block, index: Array, count: Array, origin: Array, scale: Array) -> Array:
    """The second moments of y, summed over the first `count` rows in `index`."""

    def step(total: Array, rows: Array, valid: Array) -> Array:
        y = jnp.pad(standardize(block.take(rows).T, origin, scale).T, ((0, 1), (0, 0)), constant_values=1)
        return total + contract(y * row_weights(block, rows, valid), y, 1, 1)

    return fold_batches(index, count, batch_size(block.layout, 1), step, jnp.zeros((block.layout.width + 1,) * 2))


class Expected(NamedTuple):
    """What gaps are expected to add to second moments, in flat stacks of (m + 1) x (m + 1) matrices.

    The first two, with their transposes, add up to it. Where rows are in batches, there is one of them for each pool;
    and `apart`, for each batch, takes the part of the conditional covariances and of the 1.
    """

    with_seen: Any  # Its last column is left out, and so its rows are not flat.
    rest: Any
    apart: Any = None

    @classmethod
    def zeros(cls, width: int, pools: int = 1, batches: int = 0) -> "Expected":
        size = width + 1
        apart = np.zeros(batches * size * size) if batches else None
        return cls(np.zeros((pools * size, width)), np.zeros(pools * size * size), apart)

    def products(self) -> np.ndarray:
        """On the host, for each pool."""
        size = self.with_seen.shape[1] + 1
        half = (np.pad(self.with_seen, ((0, 0), (0, 1))).ravel() + self.rest).reshape(-1, size, size)
        return half + half.mT


@partial(kernel, static_argnames="slots", donate_argnames="sums")
def expect_rows(
    sums: Expected,
    block: Block,
    index: Array,
    count: Array,
    normal: Normal,
    batches: Array | None = None,
    pools: Array | None = None,
    *,
    slots: int,
) -> Expected:
    """Add the first `count` rows in `index`.

    With each row's batch and each batch's pool, `normal` has an origin and a last column -P mean for each batch.
    """
    block, size = block.unturned(), block.layout.width + 1

    def step(sums: Expected, rows: Array, valid: Array) -> Expected:
        batch = 0 if batches is None else batches[rows]
        own = normal if batches is None else normal._replace(origin=rows_of(normal.origin, batch))
        y, gaps, expected = _expect(block.take(rows), own, slots, block.layout, batch)
        weights, pool = row_weights(block, rows, valid), 0 if pools is None else rows_of(pools, batch)

        def add(slot: Any, sums: Expected) -> Expected:
            (with_seen, rest, apart), variable, filled = sums, gaps.variable[slot], expected[slot] * weights
            row, unknown = pool * size + variable, weights * gaps.covariance[slot]
            if block.layout.at_once and len(with_seen) <= 2 * size:  # So many additions would wait for one another.
                with_seen += contract(jnp.where(row == jnp.arange(len(with_seen))[:, None], filled, 0), y, 1, 0)
            else:
                with_seen = add_rows(with_seen, row, filled[:, None] * y)
            among_gaps = filled * expected + (unknown if apart is None else 0)
            rest = add_rows(rest, row * size + gaps.variable, among_gaps / 2)
            if apart is None:
                return Expected(with_seen, add_rows(rest, row * size + (size - 1), filled))
            first = (batch * size + variable) * size
            apart = add_rows(add_rows(apart, first + gaps.variable, unknown), first + (size - 1), filled)
            return Expected(with_seen, rest, apart)

        return for_slots(slots, gaps.most, add, sums, lanes=False)

    return fold_batches(index, count, batch_size(block.layout, slots), step, sums)
