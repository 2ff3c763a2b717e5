"""Passes that sum a table up."""

from typing import Any

import numpy as np

from jaxbiplot.engine.feed import Feed, Part
from jaxbiplot_kernels import census, krylov, moments
from jaxbiplot_kernels.census import Census
from jaxbiplot_kernels.moments import Moments


class NotFiniteError(ValueError):
    """A block's moments are not finite, because of a gap, an infinity or an overflow."""


def take_moments(
    feed: Feed,
    dtype: Any,
    origin: np.ndarray | None = None,
    whitener: np.ndarray | None = None,
    *,
    skip_gaps: bool = False,
    diagonal: bool = False,
) -> Moments:
    """See `block_moments`. Stops at the first block that gives no finite result."""

    def work(part: Part, origin: Any, whitener: Any) -> Moments:
        found = moments.block_moments(part.block, origin, whitener, dtype=dtype, skip_gaps=skip_gaps, diagonal=diagonal)
        if not np.isfinite(summed := np.asarray(found.summed)).all():
            name = feed.table.variables[np.isfinite(summed).argmin()]
            raise NotFiniteError(f"Column {name!r} holds numbers too large to square. Rescale it, or set na_values=.")
        return found

    return feed.total(work, origin, whitener, merge=moments.merge, doing="Moments", gram=not diagonal)


def take_census(feed: Feed, least: int) -> Census:
    """See `block_census`."""
    with np.errstate(invalid="ignore", over="ignore"):  # Finding infinities is one purpose of a census.
        return feed.total(lambda part: census.block_census(part.block, least), merge=census.merge, doing="Gaps")


def count_pairs(feed: Feed, least: int) -> np.ndarray:
    """See `census.count_pairs`."""
    return feed.total(lambda part: census.count_pairs(part.block, least), doing="Gaps", gram=True)


def count_codes(feed: Feed, codes: np.ndarray) -> np.ndarray:
    """How often each code occurs in each variable."""
    return feed.total(lambda part: census.count_codes(part.block, codes), doing="Missing-value codes")


def scatter_times(
    feed: Feed, origin: np.ndarray, vectors: np.ndarray, *, skip_gaps: bool, every: int = 1
) -> np.ndarray:
    """See `krylov.scatter_times`. The products are formed in the origin's type."""

    def work(part: Part, origin: Any, vectors: Any) -> Any:
        return krylov.scatter_times(part.block, origin, vectors, dtype=origin.dtype, skip_gaps=skip_gaps)

    return feed.total(work, origin, vectors.astype(origin.dtype), doing="Krylov pass", every=every)
