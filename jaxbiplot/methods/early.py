"""Summing up a narrow table with gaps before anything is known of it."""

from typing import NamedTuple

import numpy as np

from jaxbiplot.engine.feed import Feed
from jaxbiplot.engine.passes import NotFiniteError
from jaxbiplot.engine.patterns import MOST_FOR_PATTERNS, Patterns, take_patterns
from jaxbiplot.methods.codes import codes_at_ends
from jaxbiplot.tables.codes import Codes
from jaxbiplot.tables.store import FLOAT64
from jaxbiplot_kernels.census import Census
from jaxbiplot_kernels.moments import Moments


class Early(NamedTuple):
    """One pass that serves as the census, and as the moments too if the census holds no surprise."""

    complete: Moments
    patterns: Patterns
    n_rows: int

    def census(self, least: int) -> Census:
        with np.errstate(invalid="ignore", over="ignore"):
            return self.patterns.census(self.complete, self.n_rows, least)


def sum_up_early(feed: Feed) -> tuple[Early | None, Codes | None]:
    """That pass, about the median of the first rows, where it can be had; or else any `codes_at_ends` that were met."""
    table, width = feed.table, len(feed.table.variables)
    if width > MOST_FOR_PATTERNS or feed.weights is not None or table.na_values:
        return None, None
    first = np.sort(table.numbers.take(np.arange(min(table.n_rows, 1024))).to_numpy(), axis=0)
    counts = (first == first).sum(0)
    low, origin, high = np.take_along_axis(first, np.array([0 * counts, counts // 2, counts - 1]), 0)
    ends = table.na_values is None and codes_at_ends(table.variables, low, high)
    if ends or not np.isfinite([low, high]).all():
        return None, ends or None
    try:
        early = Early(*take_patterns(feed, FLOAT64, origin, width - 1), table.n_rows)
    except NotFiniteError:
        return None, None
    census = early.census(1)
    ends = table.na_values is None and codes_at_ends(table.variables, census.low, census.high)
    return None if ends or not np.isfinite(census.squares).all() else early, ends or None
