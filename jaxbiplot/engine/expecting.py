"""The E step of EM: from the table, from its rows with gaps alone, or from their patterns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxbiplot.engine.cluster import by_parts
from jaxbiplot.engine.feed import Feed, Merged, Part
from jaxbiplot.engine.gaps import buckets, gaps_by_row, with_gaps
from jaxbiplot.engine.passes import finite_moments, take_moments
from jaxbiplot.engine.patterns import MOST_FOR_PATTERNS, Patterns, from_patterns, take_patterns
from jaxbiplot.engine.staging import in_place
from jaxbiplot.tables import scratch
from jaxbiplot.tables.arrays import ArrayStore, DeviceStore
from jaxbiplot.tables.partitioned import PartitionedStore
from jaxbiplot.tables.table import Table
from jaxbiplot_kernels.gaps import Normal, batch_size, expect_rows, observe_rows, take_rows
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
    def work(part: Part, normal: Normal) -> np.ndarray:
        sums = np.zeros((1 + observe, *[len(normal.origin) + 1] * 2))
        for index, count, slots in buckets(part, gaps_by_row(part), most):
            sums[0] += np.asarray(expect_rows(part.block, index, count, normal, slots=slots))
            if observe:
                sums[1] += np.asarray(observe_rows(part.block, index, count, normal.origin, normal.scale))
        return sums

    return feed.total(work, normal, doing="EM step", gram=True)


def moments_and_gaps(feed: Feed, dtype: Any, origin: np.ndarray, most: int, count: int) -> tuple[Moments, Held]:
    """The moments of the complete rows, and what can be kept of the `count` rows with 1 to `most` gaps."""
    table = feed.table
    if len(origin) <= MOST_FOR_PATTERNS:
        return take_patterns(feed, dtype, origin, most)
    at_hand = isinstance(table.numbers, DeviceStore | PartitionedStore) or in_place(table.numbers, table.dtype)
    if at_hand or table.n_rows <= feed.layout().rows or count * len(origin) * table.dtype.itemsize > scratch.KEPT_BYTES:
        return take_moments(feed, dtype, origin, skip_gaps=True), None
    return _with_rows(feed, dtype, origin, most, count)


def _with_rows(feed: Feed, dtype: Any, origin: np.ndarray, most: int, count: int) -> tuple[Moments, Feed]:
    table, first = feed.table, 0
    rows, weights = np.empty((count, len(origin)), table.dtype), np.empty((count, 1))
    complete = Merged(merge)

    def work(part: Part, origin: Any) -> tuple[Moments, list[np.ndarray], Any]:
        index, found = with_gaps(part, gaps_by_row(part), most)
        index, size = index[:found], 8 * batch_size(part.block.layout, 1)  # Larger results would take fresh memory.
        runs = (index[start : start + size] for start in range(0, found, size))
        taken = [np.asarray(take_rows(part.block, np.resize(run, size)))[: len(run)] for run in runs]
        own = np.ones(found) if part.block.weights is None else np.asarray(part.block.weights)[index]
        return finite_moments(feed, part, origin, None, dtype=dtype, skip_gaps=True, diagonal=False), taken, own

    def collect(found: tuple[Moments, list[np.ndarray], Any]) -> None:
        nonlocal first
        complete.add(found[0])
        run = slice(first, first := first + len(found[2]))
        weights[run, 0] = found[2]
        np.concatenate([rows[:0], *found[1]], out=rows[run])

    feed.run(work, origin, collect=collect, doing="Moments and rows with gaps", gram=True)
    held = Table(ArrayStore(rows[:first], None, table.variables), table.variables, table.name)
    return complete.value, Feed(held, feed.device, feed.weights and ArrayStore(weights[:first]))
