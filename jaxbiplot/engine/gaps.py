"""Passes over the rows that have gaps."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxbiplot.engine.cluster import by_parts
from jaxbiplot.engine.devices import choose_devices, working_on
from jaxbiplot.engine.feed import Feed, Part
from jaxbiplot.tables.partitioned import PartitionedStore
from jaxbiplot_kernels.census import count_gaps
from jaxbiplot_kernels.gaps import Normal, add_patterns, expect_patterns, expect_rows

MOST_FOR_PATTERNS = 13  # Up to this many variables, every possible pattern of gaps gets moments of its own.
_BATCH = 128

# From [P, -P mean] to the expected second moments of the rows with gaps; see `jaxbiplot_kernels.gaps`.
Expectation = Callable[[np.ndarray], np.ndarray]


def gaps_by_row(part: Part) -> np.ndarray:
    """The number of gaps in each row of a block; 0 where the row has no weight."""
    gaps = np.asarray(count_gaps(part.block))[: part.count]
    return gaps if part.block.weights is None else np.where(np.asarray(part.block.weights)[: part.count] > 0, gaps, 0)


def _index(part: Part, chosen: np.ndarray) -> tuple[np.ndarray, int]:
    """Numbers of the chosen rows, repeated to the block's length; and how many there are."""
    rows = np.flatnonzero(chosen)
    index = np.full(part.block.layout.rows, rows[0] if len(rows) else 0, np.int32)
    index[: len(rows)] = rows
    return index, len(rows)


def buckets(part: Part, gaps: np.ndarray, most: int) -> Iterator[tuple[np.ndarray, int, int]]:
    """Rows with 1 to `most` gaps, in groups of about as many gaps: their index, their count and the slots needed."""
    fewest, slots = 1, 2
    while fewest <= min(most, gaps.max()):
        index, count = _index(part, (gaps >= fewest) & (gaps <= min(slots, most)))
        if count:
            yield index, count, min(slots, most)
        fewest, slots = slots + 1, max(2 * slots, 8)


def expectation(feed: Feed, origin: np.ndarray, scale: np.ndarray, most: int) -> Expectation:
    """The E step for the rows with 1 to `most` gaps. With few variables it reads the table once, and not each time."""
    if len(origin) <= MOST_FOR_PATTERNS:
        return _by_pattern(feed, origin, scale, most)
    return lambda precision: _by_row(feed, Normal(origin, scale, precision), most)


@by_parts(np.add)
def _by_row(feed: Feed, normal: Normal, most: int) -> np.ndarray:
    size = len(normal.origin) + 1

    def work(part: Part, normal: Normal) -> np.ndarray:
        groups = buckets(part, gaps_by_row(part), most)
        found = (
            np.asarray(expect_rows(part.block, index, count, normal, slots=slots)) for index, count, slots in groups
        )
        return sum(found, np.zeros((size, size)))

    return feed.total(work, normal, doing="EM step", gram=True)


@by_parts(np.add)
def _pattern_moments(feed: Feed, origin: np.ndarray, scale: np.ndarray, most: int) -> np.ndarray:
    width = len(origin)
    shape = max(1 << width, _BATCH), (width + 1) * (width + 2) // 2

    def work(part: Part, origin: Any, scale: Any) -> None:
        gaps = gaps_by_row(part)
        index, count = _index(part, (gaps > 0) & (gaps <= most))
        part.lane.state = add_patterns(part.lane.totals(shape, "float64"), part.block, index, count, origin, scale)

    return feed.sum_lanes(work, origin, scale, doing="Patterns of gaps")


def _by_pattern(feed: Feed, origin: np.ndarray, scale: np.ndarray, most: int) -> Expectation:
    width, upper = len(origin), np.triu_indices(len(origin) + 1)
    totals = _pattern_moments(feed, origin, scale, most)
    order = np.argsort(totals[:, -1] == 0, kind="stable")  # The patterns that occur come first.
    batches = -(-np.count_nonzero(totals[:, -1]) // _BATCH)
    observed = np.zeros((width + 1, width + 1))
    observed[upper] = observed.T[upper] = totals.sum(0)
    device = choose_devices("cpu")[0] if isinstance(feed.table.numbers, PartitionedStore) else feed.homes()[0]
    with working_on(device):
        patterns = totals[order], (order[:, None] >> np.arange(width) & 1).astype(bool)
        batched = jax.device_put([each.reshape(-1, _BATCH, each.shape[1]) for each in patterns])

    def expect(precision: np.ndarray) -> np.ndarray:
        with working_on(device):
            return observed + np.asarray(expect_patterns(*batched, batches, precision, slots=most))

    return expect
