"""Distances from rows to queries: a float32 screen for those within a limit, and float64 where there are gaps."""

from functools import partial, reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxbiplot_kernels.blocks import Block, Layout, short_sum, smaller
from jaxbiplot_kernels.compiling import kernel
from jaxbiplot_kernels.gaps import batch_size, freedom_lost, locate, pack_gaps
from jaxbiplot_kernels.products import contract, rows_of

QUERIES = 256  # Screened together.
FEW = 16  # Queries that are measured together against rows with gaps.
_UNROLLED = 8  # Queries that share one reading of a tile.
_ENOUGH = 1024  # Rows that pass before the screen stops, so that its limits can be tightened.


class Sieve(NamedTuple):
    """Row z passes for query q if slope @ z + (1 - rounding) |z|^2 + offset <= 0, and their groups suit."""

    slopes: Any  # QUERIES x dimensions: -2 q.
    offsets: Any  # (1 - rounding) |q|^2 - the limit on the squared distance. inf past the last query.
    groups: Any
    count: Any
    unknown: Any  # If not None, the directions that the queries lack and |z|^2 leaves out: orthonormal rows, or zeros.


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
        along = None if sieve.unknown is None else contract(sieve.unknown, z.astype("float64"), 1, 0)
        z, lacked = z.astype("float32"), 0 if along is None else short_sum(along * along, 0).astype("float32")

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
        passes = wanted & (least + short_sum(z * z, 0) * (1 - rounding(rank)) <= lacked)
        return lax.dynamic_update_slice_in_dim(passed, passes, first, 0), first + size, found + passes.sum()

    state = jnp.zeros(layout.rows, bool), start, jnp.zeros((), "int64")
    return lax.while_loop(lambda state: (state[1] < count) & (state[2] < _ENOUGH), step, state)[:2]


class Few(NamedTuple):
    """Up to FEW queries with the same `gaps`. Row j of `limits` is for pairs that lose j degrees of freedom."""

    points: Any
    count: Any
    gaps: Any
    limits: Any


class Gathered(NamedTuple):
    """What all queries need of some rows with gaps."""

    words: Any  # See `pack_gaps`.
    points: Any  # z: dimensions x rows.
    lengths: Any  # |z|^2.
    pulls: Any  # W'z: rows x variables.


@kernel
def gather_rows(block: Block, points: Array, index: Array, whitener: Array) -> Gathered:
    """The rows in `index`, whose whitened `points` are the block's."""
    whitened = Block(points.ravel(), 0, block.count, None, block.layout._replace(width=len(points), by_column=True))
    words, z = pack_gaps(jnp.isnan(block.take(index)), block.layout.narrow), whitened.take(index).astype("float64")
    return Gathered(words, z, short_sum(z * z, 0), contract(z, whitener, 0, 0))


@partial(kernel, static_argnames=("layout", "slots"))
def shared_squares(
    rows: Gathered, count: Array, few: Few, overlap: tuple[Any, ...], *, layout: Layout, slots: int
) -> tuple[Array, Array, Array]:
    """|d|^2 - (W'd)' C (W'd), with d a row less a query: the squared distance on the cells that both have.

    It is for the first `count` rows. `overlap` is W, W'W, the precision matrix, and the most gaps that a pair may have.

    Returns:
        Queries x rows; the degrees of freedom that each row loses; and whether it is within some query's limit.
    """
    (whitener, products, precision, most), (units, width) = overlap, rows.pulls.shape
    theirs, lengths = contract(few.points, whitener, 1, 0), (few.points**2).sum(1)
    words, size = rows.words | pack_gaps(few.gaps[:, None], narrow=False), min(batch_size(layout, slots), units)

    def step(number: Array, results: tuple[Array, ...]) -> tuple[Array, ...]:
        cut = partial(lax.dynamic_slice_in_dim, start_index=number * size, slice_size=size, axis=-1)
        places = number * size + jnp.arange(size, dtype="int32")
        valid = (places < count) & (short_sum(lax.population_count(cut(words)), 0) <= most)
        gaps = locate(cut(words), precision, slots)
        own, lost = rows_of(rows.pulls.ravel(), places * width + gaps.variable), freedom_lost(gaps, products)

        def measure(query: Array, found: tuple[Array, Array]) -> tuple[Array, Array]:
            pull = lax.optimization_barrier(own - rows_of(theirs[query], gaps.variable))
            unknown = short_sum(pull * lax.optimization_barrier(short_sum(gaps.covariance * pull[None], 1)), 0)
            squares = (found[0][query] + lengths[query] - unknown).clip(0)
            return found[0].at[query].set(squares), found[1] | (squares <= rows_of(few.limits[:, query], lost))

        squares, near = lax.fori_loop(0, few.count, measure, (cut(results[0]), jnp.zeros_like(valid)))
        put = partial(lax.dynamic_update_slice_in_dim, start_index=number * size, axis=-1)
        return tuple(map(put, results, (squares, lost, near & valid)))

    whole = rows.lengths - 2 * contract(few.points, rows.points, 1, 0)
    start = whole, jnp.zeros(units, "int32"), jnp.zeros(units, bool)
    return lax.fori_loop(jnp.int32(0), jnp.int32(-(-count // size)), step, start)
