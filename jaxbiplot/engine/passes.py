"""Passes that sum a table up."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbiplot.engine import sparse
from jaxbiplot.engine.cluster import add_lists, by_parts, with_sums
from jaxbiplot.engine.feed import Feed, Merged, Part
from jaxbiplot.tables.table import Table
from jaxbiplot.tables.turned import in_bands
from jaxbiplot_kernels import census, krylov, moments
from jaxbiplot_kernels.blocks import Block
from jaxbiplot_kernels.census import Census
from jaxbiplot_kernels.groups import add_groups
from jaxbiplot_kernels.lowrank import LowRank, add_filled
from jaxbiplot_kernels.moments import Moments
from jaxbiplot_kernels.screening import count_codes

if TYPE_CHECKING:
    from jaxbiplot.tables.groups import Groups

_BAND = 8192


class NotFiniteError(ValueError):
    """A block's moments are not finite, because of a gap, an infinity or an overflow."""


def _begins_with_gaps(block: Block) -> bool:
    """A look at a few rows, where that is cheap, saves compiling a kernel whose result would be NaN."""
    if type(block) is not Block or not isinstance(block.values, np.ndarray) or block.weights is not None:
        return False
    width = block.layout.width
    rows = min(block.count, 4096 // width + 1)
    if block.layout.by_column:
        return bool(np.isnan(block.values.reshape(width, -1)[:, :rows]).any())
    return bool(np.isnan(block.values[block.offset :][: rows * width]).any())


def finite_moments(feed: Feed, part: Part, *arguments: Any, **options: Any) -> Moments:
    """`block_moments`, on the host."""
    found = part.fetch(moments.block_moments(part.block, *arguments, **options))
    if not np.isfinite(found.summed).all():
        name = feed.table.variables[np.isfinite(found.summed).argmin()]
        raise NotFiniteError(f"Column {name!r} holds numbers too large to square. Rescale it, or set na_values=.")
    return found


@by_parts(moments.merge)
def take_moments(
    feed: Feed,
    dtype: Any,
    origin: np.ndarray | None = None,
    whitener: np.ndarray | None = None,
    *,
    skip_gaps: bool = False,
    diagonal: bool = False,
    check: Callable[[Moments], None] | None = None,
) -> Moments:
    """See `block_moments`. Stops at the first block that gives no finite result. `check` sees the first block's."""
    if (diagonal or origin is None) and sparse.stays_sparse(feed):
        return sparse.take_moments(feed, diagonal)
    table = feed.table
    if diagonal and origin is None and len(table.variables) > 8 * _BAND and in_bands(table.numbers):
        # Few such rows fit in a block, whose results would then cost more than its cells.
        names = (table.variables[first : first + _BAND] for first in range(0, len(table.variables), _BAND))
        tables = (Table(table.numbers.select(band), band, table.name) for band in names)
        bands = [take_moments(replace(feed, table=band), dtype, diagonal=True) for band in tables]
        return Moments._make([*bands[0][:2], *map(np.concatenate, list(zip(*bands, strict=True))[2:])])

    def work(part: Part, origin: Any, whitener: Any) -> Moments:
        if origin is None and _begins_with_gaps(part.block):
            raise NotFiniteError("The table has gaps.")
        found = finite_moments(feed, part, origin, whitener, dtype=dtype, skip_gaps=skip_gaps, diagonal=diagonal)
        if check is not None and not part.start:
            check(found)
        return found

    return feed.total(work, origin, whitener, merge=moments.merge, doing="Moments", gram=not diagonal)


@by_parts(census.merge)
def take_census(feed: Feed, least: int) -> Census:
    """See `block_census`."""
    with np.errstate(invalid="ignore", over="ignore"):  # Finding infinities is one purpose of a census.
        return feed.total(lambda part: census.block_census(part.block, least), merge=census.merge, doing="Gaps")


@by_parts(partial(with_sums, census.merge))
def census_and_codes(feed: Feed, least: int) -> tuple[Census, np.ndarray]:
    """The census of a screened feed, and how many cells each of the screen's codes masks."""

    def work(part: Part) -> Any:
        return census.block_census(part.block, least), count_codes(part.block)

    with np.errstate(invalid="ignore", over="ignore"):
        return feed.total(work, merge=partial(with_sums, census.merge), doing="Missing-value codes")


@by_parts(np.logical_or)
def any_observed(feed: Feed) -> np.ndarray:
    """Whether each variable has a value."""
    return feed.total(lambda part: census.any_observed(part.block), merge=np.logical_or, doing="Mask")


@by_parts(np.add)
def count_pairs(feed: Feed, least: int) -> np.ndarray:
    """See `census.count_pairs`."""
    return feed.total(lambda part: census.count_pairs(part.block, least), doing="Gaps", gram=True)


@by_parts(np.add)
def scatter_times(
    feed: Feed, origin: np.ndarray, vectors: np.ndarray, *, skip_gaps: bool, every: int = 1
) -> np.ndarray:
    """See `krylov.scatter_times`. The products are formed in the origin's type."""
    if sparse.stays_sparse(feed):
        return sparse.scatter_times(feed, origin, vectors)

    def work(part: Part, origin: Any, vectors: Any) -> Any:
        return krylov.scatter_times(part.block, origin, vectors, dtype=origin.dtype, skip_gaps=skip_gaps)

    return feed.total(work, origin, vectors.astype(origin.dtype), doing="Krylov pass", every=every)


@by_parts(add_lists)
def sum_filled(feed: Feed, model: LowRank, accuracy: float) -> list[Any]:
    """See `add_filled`."""
    shape = len(model.analysis) + 2, len(model.mean)
    weight = Merged(np.add)

    def work(part: Part, model: LowRank) -> Any:
        part.lane.state, own = add_filled(part.lane.totals(shape, "float64"), part.block, model, float(accuracy))
        return float(own)

    totals = feed.sum_lanes(work, model, collect=weight.add, doing="Fitting gaps")
    return [totals, float(weight.value)]


@by_parts(np.add)
def sum_groups(feed: Feed, groups: "Groups") -> np.ndarray:
    """See `add_groups`. The groups' columns are the feed's `beside`."""
    shape = len(groups), 2, len(feed.table.variables)

    def work(part: Part) -> None:
        assert part.beside is not None
        numbers = part.lane.stage.pad(groups.numbers(part.beside).astype("int32"))
        part.lane.state = add_groups(part.lane.totals(shape, "float64"), part.block, numbers)

    return feed.sum_lanes(work, doing="Means of groups")
