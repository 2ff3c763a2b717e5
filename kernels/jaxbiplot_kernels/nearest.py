"""Distances from rows to queries: a float32 screen for those within a limit, and float64 where there are gaps."""

from functools import partial, reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxbiplot_kernels.blocks import Block, Layout, fold_batches, short_sum, smaller
from jaxbiplot_kernels.compiling import kernel
from jaxbiplot_kernels.gaps import batch_size, freedom_lost, locate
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
    projector: Any  # If not None, it is applied to each row first.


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
        z = (z if sieve.projector is None else contract(sieve.projector, z.astype("float64"), 1, 0)).astype("float32")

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
    """Up to FEW queries with the same `gaps`. Row j of `limits` is for pairs that lose j degrees of freedom."""

    points: Any
    count: Any
    gaps: Any
    limits: Any


@partial(kernel, static_argnames="slots")
def shared_squares(
    block: Block, points: Array, index: Array, count: Array, few: Few, overlap: tuple[Any, Any, Any], *, slots: int
) -> tuple[Array, Array, Array]:
    """|d|^2 - (W'd)' C (W'd), with d a row less a query: the squared distance on the cells that both have.

    It is for the first `count` rows in `index`, whose whitened `points` are the block's. `overlap` is W, the
    precision matrix, and the most gaps that a pair may have.

    Returns:
        Queries x rows; the degrees of freedom that each row loses; and whether it is within some query's limit.
    """
    (whitener, precision, most), layout = overlap, block.layout
    whitened = Block(points.ravel(), 0, count, None, layout._replace(width=len(points), by_column=True))
    products, theirs = contract(whitener, whitener, 0, 0), contract(few.points, whitener, 1, 0)

    def step(state: tuple[Any, Any], rows: Array, valid: Array) -> tuple[Any, Any]:
        missing, z = jnp.isnan(block.take(rows)) | few.gaps[:, None], whitened.take(rows).astype("float64")
        valid &= short_sum(missing.astype("int32"), 0) <= most
        gaps = locate(missing, precision, slots, layout.narrow)
        own = jnp.take_along_axis(contract(whitener, z, 0, 0), gaps.variable, 0, mode="clip")
        lost, whole = freedom_lost(gaps, products), short_sum(z * z, 0) - 2 * contract(few.points, z, 1, 0)

        def measure(query: Array, found: tuple[Array, Array]) -> tuple[Array, Array]:
            pull = lax.optimization_barrier(own - rows_of(theirs[query], gaps.variable))
            unknown = short_sum(pull * lax.optimization_barrier(short_sum(gaps.covariance * pull[None], 1)), 0)
            squares = (found[0][query] + (few.points[query] ** 2).sum() - unknown).clip(0)
            return found[0].at[query].set(squares), found[1] | (squares <= rows_of(few.limits[:, query], lost))

        squares, near = lax.fori_loop(0, few.count, measure, (whole, jnp.zeros_like(valid)))
        put = partial(lax.dynamic_update_slice_in_dim, start_index=state[0], axis=-1)
        return state[0] + len(rows), tuple(map(put, state[1], (squares, lost, near & valid)))

    start = jnp.zeros((FEW, len(index))), jnp.zeros(len(index), "int32"), jnp.zeros(len(index), bool)
    return fold_batches(index, count, batch_size(layout, slots), step, (jnp.zeros((), int), start))[1]
