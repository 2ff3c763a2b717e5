"""Screens for the rows that may be within a limit of some query: in float32, or in float64 where there are gaps."""

from functools import partial, reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxbiplot_kernels.blocks import Block, Layout, short_sum, smaller
from jaxbiplot_kernels.compiling import kernel
from jaxbiplot_kernels.gaps import Gaps, batch_size, for_slots, locate, pack_gaps
from jaxbiplot_kernels.products import contract, rows_of

QUERIES = 256  # Screened together.
FEW = 16  # Queries that are screened together, where they or the rows have gaps.
_UNROLLED = 8  # Queries that share one reading of a tile.
_ENOUGH = 1024  # Rows that pass before the screen stops, so that its limits can be tightened.
_SLACK = 1e-3  # In a squared cosine, of which collinear variables leave about six digits.


class Sieve(NamedTuple):
    """Row z passes for query q if slope @ z + (1 - rounding) |z|^2 + offset <= 0, and their groups suit."""

    slopes: Any  # QUERIES x dimensions: -2 q.
    offsets: Any  # (1 - rounding) |q|^2 - the limit on the squared distance. inf past the last query.
    groups: Any
    count: Any


def rounding(dimensions: int) -> float:
    """A bound on the error of a float32 squared distance by inner products, as a share of |z|^2 + |q|^2."""
    return (dimensions + 8) * 2.0**-21


@partial(kernel, static_argnames=("layout", "same"))
def screen(
    points: Array, usable: Array, groups: Array, start: Array, count: Array, sieve: Sieve, *, layout: Layout, same: Any
) -> tuple[Array, Array]:
    """Which `usable` rows from `start` on pass, and where it stopped. `points` are dimensions x rows.

    With `same` True or False, a row passes only for queries of its own group, or only for the others.
    """
    rank, size = len(points), min(layout.rows & -layout.rows, 1 << 14 if layout.at_once else 1024)
    unrolled = rank <= 16 and not layout.at_once
    batch = _UNROLLED if unrolled else QUERIES if layout.at_once else 64

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        passed, first, found = state
        z, wanted, own = (lax.dynamic_slice_in_dim(a, first, size, -1) for a in (points, usable, groups))
        z = z.astype("float32")

        def lower(number: Array, least: Array) -> Array:
            slopes, offsets, theirs = (lax.dynamic_slice_in_dim(a, number * batch, batch) for a in sieve[:3])

            def suited(values: Array, group: Array) -> Array:
                return values if same is None else jnp.where((own == group) == same, values, jnp.inf)

            if not unrolled:
                return smaller(least, suited(contract(slopes, z, 1, 0) + offsets[:, None], theirs[:, None]).min(0))
            # One elementwise loop over the rows, whose products never leave the registers.
            sums = (reduce(jnp.add, (slopes[q, j] * z[j] for j in range(rank)), offsets[q]) for q in range(batch))
            return reduce(smaller, (suited(values, theirs[q]) for q, values in enumerate(sums)), least)

        least = lax.fori_loop(0, -(-sieve.count // batch), lower, jnp.full(size, jnp.inf, "float32"))
        passes = wanted & (least + short_sum(z * z, 0) * (1 - rounding(rank)) <= 0)
        return lax.dynamic_update_slice_in_dim(passed, passes, first, 0), first + size, found + passes.sum()

    state = jnp.zeros(layout.rows, bool), start, jnp.zeros((), "int64")
    return lax.while_loop(lambda state: (state[1] < count) & (state[2] < _ENOUGH), step, state)[:2]


class Few(NamedTuple):
    """One query or FEW, along the last axis. W and P are as in `jaxbiplot.engine.overlap`."""

    directions: Any  # Levels x dimensions: the query's point, and then a basis of what its gaps hide; or zeros.
    pulls: Any  # Levels x variables: their inner products with the columns of W.
    gaps: Any
    groups: Any
    limits: Any  # Row j is for rows with j gaps that the query does not share. Negative where none qualifies.


class Gathered(NamedTuple):
    """What all queries need of some rows. Complete ones lack the last three."""

    groups: Any
    points: Any  # z: rows x dimensions.
    lengths: Any  # |z|^2.
    missing: Any = None  # Rows x variables.
    words: Any = None  # See `pack_gaps`.
    pulls: Any = None  # W'z: rows x variables.


@kernel
def gather_rows(block: Block, points: Array, groups: Array, index: Array, whitener: Array | None) -> Gathered:
    """The rows in `index`, whose whitened `points` are the block's. Without the whitener, they are complete."""
    z = rows_of(points.ravel(), jnp.arange(len(points), dtype="int32")[:, None] * points.shape[1] + index)
    z = lax.optimization_barrier(z.astype("float64"))
    rows = Gathered(rows_of(groups, index), z.T, short_sum(z * z, 0))
    if whitener is None:
        return rows
    missing = jnp.isnan(block.take(index))
    return Gathered(*rows[:3], missing.T, pack_gaps(missing, block.layout.narrow), contract(z, whitener, 0, 0))


def _hidden(gaps: Gaps, pulls: Array) -> Array:
    """pulls' C pulls, for slots x rows x queries."""
    pulls = lax.optimization_barrier(pulls)
    if len(pulls) > 16:  # A matrix product for each row then pays.
        return (pulls * jnp.einsum("ijn,jnq->inq", gaps.covariance, pulls, precision="highest")).sum(0)

    def add(slot: Any, total: Array) -> Array:
        return total + pulls[slot] * short_sum(gaps.covariance[slot][..., None] * pulls, 0)

    return for_slots(len(pulls), gaps.most, add, jnp.zeros(pulls.shape[1:]))


@partial(kernel, static_argnames=("layout", "slots", "same"))
def screen_gaps(
    rows: Gathered, count: Array, few: Few, precision: Array, *, layout: Layout, slots: int, same: Any
) -> Array:
    """Rows x queries: about the squared distance on the cells that both have, or inf where it is surely past the limit.

    Of their difference d, the row's gaps hide a part of length a, and the query's a part of length b. If no cosine
    between those two spaces exceeds c, together they hide at most (a^2 + b^2 + 2abc) / (1 - c^2) of |d|^2. For c^2
    stands the sum of all squared cosines, less the 1 that each common gap adds. So no pair needs an inverse of its own.
    """
    units, own_words = len(rows.lengths), pack_gaps(few.gaps, narrow=False)
    size, offsets = min(batch_size(layout, max(slots, 1)), units), (few.directions * few.directions[0]).sum(1)
    zeros = jnp.zeros((size, lanes := len(few.groups)))

    def step(number: Array, estimates: Array) -> Array:
        cut = partial(lax.dynamic_slice_in_dim, start_index=number * size, slice_size=size, axis=-1)
        z, gaps = cut(rows.points, axis=0), locate(words := cut(rows.words), precision, slots) if slots else None

        def add_level(level: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            along = contract(z, few.directions[level], 1, 0) - offsets[level]
            cosines = 0 if gaps is None else _hidden(gaps, rows_of(few.pulls[level], gaps.variable))
            return sums[0] + along * along, sums[1] + cosines

        bb, cosines = lax.fori_loop(1, 1 + few.gaps.sum(0).max(), add_level, (zeros, zeros))
        lengths = (cut(rows.lengths)[:, None] + offsets[0]) * (1 - 1e-12)
        squares, limits = lengths - 2 * contract(z, few.directions[0], 1, 0), few.limits[0]
        aa, cc = zeros, zeros + _SLACK
        if gaps is not None:
            places = (number * size + jnp.arange(size, dtype="int32")) * layout.width
            own = lax.optimization_barrier(rows_of(rows.pulls.ravel(), places + gaps.variable))
            aa = _hidden(gaps, own[..., None] - rows_of(few.pulls[0], gaps.variable)).clip(0)
            common = short_sum(lax.population_count(words[..., None] & own_words[:, None]), 0)
            others = short_sum(lax.population_count(words), 0)[:, None] - common
            limits = rows_of(few.limits.ravel(), others * lanes + jnp.arange(lanes, dtype="int32"))
            limits, cc = lax.optimization_barrier((limits, (cosines - common).clip(0) + _SLACK))
        near = (cc >= 1) | ((squares - limits) * (1 - cc) <= aa + bb + (2 * jnp.sqrt(aa * bb * cc) if slots else 0))
        near &= (limits >= 0) & (same is None or (cut(rows.groups)[:, None] == few.groups) == same)
        found = jnp.where(near, smaller(jnp.float32(3e38), (squares - aa - bb).astype("float32")), jnp.inf)
        return lax.dynamic_update_slice_in_dim(estimates, lax.optimization_barrier(found), number * size, 0)

    return lax.fori_loop(jnp.int32(0), jnp.int32(-(-count // size)), step, jnp.zeros((units, lanes), "float32"))
