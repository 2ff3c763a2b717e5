"""Distances from rows to queries: a float32 screen for those within a limit, and float64 where there are gaps."""

from functools import partial, reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxbiplot_kernels.blocks import Layout, short_sum, smaller
from jaxbiplot_kernels.compiling import kernel
from jaxbiplot_kernels.gaps import locate
from jaxbiplot_kernels.products import contract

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


@partial(kernel, static_argnames="slots")
def shared_squares(
    points: Array, missing: Array, queries: Array, whitener: Array, precision: Array, *, slots: int
) -> tuple[Array, Array]:
    """|d|^2 - (W'd)' C (W'd) for each query and unit, with d their difference; and each unit's degrees of freedom.

    That is the squared distance on the cells that are not `missing`, which is variables x units.
    """
    gaps = locate(missing, precision, slots)
    own = jnp.take_along_axis(contract(whitener, points, 0, 0), gaps.variable, 0, mode="clip")
    pull = own[..., None] - contract(whitener, queries, 0, 1).at[gaps.variable].get(mode="clip")
    unknown = short_sum(pull * short_sum(gaps.covariance[..., None] * pull[None], 1), 0)
    whole = short_sum(points**2, 0)[:, None] - 2 * contract(points, queries, 0, 1) + short_sum(queries**2, 1)
    pairs = contract(whitener, whitener, 0, 0).at[gaps.variable[:, None], gaps.variable[None]].get(mode="clip")
    return (whole - unknown).clip(0), len(points) - jnp.round((pairs * gaps.covariance).sum((0, 1))).astype("int32")
