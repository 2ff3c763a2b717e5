"""The E step of EM: from the table, from its rows with gaps alone, or from their patterns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxbiplot.engine.cluster import by_parts
from jaxbiplot.engine.feed import Feed, Merged, Part
from jaxbiplot.engine.gaps import buckets, gaps_by_row, with_gaps
from jaxbiplot.engine.holding import hold_gaps, worth_holding
from jaxbiplot.engine.passes import finite_moments, take_moments
from jaxbiplot.engine.patterns import MOST_FOR_PATTERNS, Patterns, from_patterns, take_patterns
from jaxbiplot_kernels.gaps import Expected, Normal, expect_rows, observe_rows
from jaxbiplot_kernels.moments import Moments, merge

# From [P, -P mean] to the expected second moments of the rows with gaps; see `jaxbiplot_kernels.gaps`.
Expectation = Callable[[np.ndarray], np.ndarray]
# What spares EM the table: its patterns, or the rows with gaps alone, ready in memory.
Held = Patterns | Feed | None


def expectation(rows: Feed, origin: np.ndarray, scale: np.ndarray, most: int, held: Held) -> Expectation:
    """The E step for the rows with 1 to `most` gaps. It reads the table each time, unless they are `held`."""
    if isinstance(held, Patterns):
        by_pattern = from_patterns(held.within(most).framed(origin, scale))
        return lambda precision: np.add(*by_pattern(precision))
    feed = held or rows
    observed: list[np.ndarray] = []  # The first step finds the part that no step changes.

    def expect(precision: np.ndarray) -> np.ndarray:
        added, *found = _by_row(feed, Normal(origin, scale, precision), most, not observed)
        observed.extend(found)
        return observed[0] + added

    return expect


@by_parts(np.add)
def _by_row(feed: Feed, normal: Normal, most: int, observe: bool) -> np.ndarray:
    width, observed = len(normal.origin), Merged(np.add)

    def work(part: Part, normal: Normal) -> Any:
        lane, gaps = part.lane, gaps_by_row(part)
        lane.state = lane.here(lane.state or Expected.zeros(width))
        for index, count, slots in buckets(part, gaps, most):
            lane.state = expect_rows(lane.state, part.block, index, count, normal, slots=slots)
        return np.asarray(observe_rows(part.block, *with_gaps(part, gaps, most), *normal[:2])) if observe else 0

    added = feed.sum_lanes(work, normal, collect=observed.add, doing="EM step", gram=True).products()
    return np.array([*added, *[observed.value] * observe])


def moments_and_gaps(feed: Feed, dtype: Any, origin: np.ndarray, most: int, count: int) -> tuple[Moments, Held]:
    """The moments of the complete rows, and what can be kept of the `count` rows with 1 to `most` gaps."""
    if len(origin) <= MOST_FOR_PATTERNS:
        return take_patterns(feed, dtype, origin, most)
    if not worth_holding(feed, count):
        return take_moments(feed, dtype, origin, skip_gaps=True), None

    def measure(part: Part, _: np.ndarray) -> Moments:
        return finite_moments(feed, part, origin, None, dtype=dtype, skip_gaps=True, diagonal=False)

    held = hold_gaps(feed, most, count, measure, (complete := Merged(merge)).add)
    return complete.value, held
