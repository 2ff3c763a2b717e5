"""A table of few variables, summed up by its patterns of gaps. That is all that EM needs of it, and a census too."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from jaxbiplot.engine.cluster import by_parts
from jaxbiplot.engine.conditioning import covariances
from jaxbiplot.engine.feed import Feed, Merged, Part
from jaxbiplot.engine.gaps import gaps_by_row, with_gaps
from jaxbiplot.engine.passes import finite_moments
from jaxbiplot.tables.arrays import ArrayStore
from jaxbiplot.tables.store import FLOAT64
from jaxbiplot.tables.table import Table
from jaxbiplot_kernels.census import Census
from jaxbiplot_kernels.moments import Moments, merge
from jaxbiplot_kernels.patterns import add_patterns, triangle

MOST_FOR_PATTERNS = 13  # Up to this many variables, every possible pattern of gaps gets moments of its own.


class Patterns(NamedTuple):
    """The patterns that occur: their gaps, and their `totals` and `ends` from `add_patterns`, about one origin."""

    origin: np.ndarray
    missing: np.ndarray
    totals: np.ndarray
    ends: np.ndarray | None = None

    @classmethod
    def of(cls, origin: np.ndarray, totals: np.ndarray, ends: np.ndarray | None = None) -> "Patterns":
        found = np.flatnonzero(totals[:, -1])
        missing = found[:, None] >> np.arange(len(origin)) & 1 > 0
        return cls(origin, missing, totals[found], None if ends is None else ends[found])

    def within(self, most: int) -> "Patterns":
        """Those with no more gaps than this."""
        kept = self.missing.sum(1) <= most
        return self if kept.all() else Patterns(self.origin, *(a if a is None else a[kept] for a in self[1:]))  # type: ignore[arg-type]

    @property
    def places(self) -> np.ndarray:
        """Where each cell of a matrix of second moments is in a row of `totals`."""
        square = np.zeros((len(self.origin) + 1,) * 2, int)
        square[np.triu_indices(len(square))] = np.arange(self.totals.shape[1])
        return np.maximum(square, square.T)

    def framed(self, origin: np.ndarray, scale: np.ndarray) -> "Patterns":
        """About another origin, and in units of `scale`."""
        (j, k), last = np.triu_indices(len(origin) + 1), self.places[-1]
        totals, scale = self.totals, np.append(scale, 1)
        if (origin != self.origin).any():
            move = np.where(np.pad(self.missing, ((0, 0), (0, 1))), 0, np.append(origin - self.origin, 0))
            halfway = totals[:, last] - move * totals[:, -1:] / 2
            totals = totals - move[:, j] * halfway[:, k] - halfway[:, j] * move[:, k]
        return self._replace(origin=origin, totals=totals / (scale[j] * scale[k]))

    def census(self, complete: Moments, n_rows: int, least: int) -> Census:
        """Of a table without weights, whose other rows are these `complete` ones or else are empty."""
        width, rows, places = len(self.origin), self.totals[:, -1], self.places
        rows_with = np.bincount(width - self.missing.sum(1), rows, width + 1).astype(float)
        rows_with[[0, -1]] = n_rows - rows.sum() - complete.count, complete.count
        own = self.within(width - least)
        assert own.ends is not None
        count, sums = complete.count + own.totals[:, -1] @ ~own.missing, own.totals.sum(0)
        first, second = (
            complete.count * complete.shift + sums[places[-1, :-1]],
            complete.summed + sums[places.diagonal()[:-1]],
        )
        low, high = own.ends.max(0, initial=-np.inf).astype(float).reshape(2, width)
        moments = first + count * self.origin, second + (2 * first + count * self.origin) * self.origin
        ends = np.minimum(-low, complete.low), np.maximum(high, complete.high)
        return Census(rows_with, complete.count + rows @ ~self.missing, count, *moments, *ends)


def _join(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    return merge(a[0], b[0]), a[1] + b[1], np.maximum(a[2], b[2])


@by_parts(_join)
def _sum_up(feed: Feed, dtype: Any, origin: np.ndarray, most: int) -> tuple[Moments, np.ndarray, np.ndarray]:
    width, complete = len(origin), Merged(merge)

    def work(part: Part, origin: Any) -> Moments:
        index, count = with_gaps(part, gaps_by_row(part), most)
        sums = part.lane.state or (
            np.zeros((1 << width, triangle(width))),
            np.full((1 << width, 2 * width), -np.inf, feed.table.dtype),
        )
        part.lane.state = add_patterns(part.lane.here(sums), part.block, index, count, origin)
        return finite_moments(feed, part, origin, None, dtype=dtype, skip_gaps=True, diagonal=False)

    lanes = feed.run(work, origin, collect=complete.add, doing="Moments and patterns of gaps", gram=True)
    totals, ends = (list(map(np.asarray, each)) for each in zip(*lanes, strict=True))
    return complete.value, reduce(np.add, totals), reduce(np.maximum, ends)


def take_patterns(feed: Feed, dtype: Any, origin: np.ndarray, most: int) -> tuple[Moments, Patterns]:
    """The moments of the complete rows, and the patterns of those with 1 to `most` gaps."""
    with np.errstate(invalid="ignore"):
        complete, *sums = _sum_up(feed, dtype, origin, most)
    return complete, Patterns.of(origin, *sums)


def stand_ins(feed: Feed, origin: np.ndarray, most: int) -> Feed:
    """A few weighted rows that have the table's first and second moments in each pattern of up to `most` gaps.

    They are each pattern's mean, plus and minus sqrt(m) times each column of a Cholesky factor of its covariance.
    """
    complete, patterns = take_patterns(feed, FLOAT64, origin, most)
    second, width = patterns.totals[:, patterns.places], len(origin)
    weights, means = second[:, -1, -1], second[:, -1, :-1] / second[:, -1, -1:]
    scatters = second[:, :-1, :-1] - second[:, -1, :-1, None] * means[:, None]
    parts = weights, np.where(patterns.missing, np.nan, means), scatters
    if complete.weight:
        own = complete.weight, complete.shift, complete.scatter
        parts = tuple(np.append(a, [b], 0) for a, b in zip(parts, own, strict=True))  # type: ignore[assignment]
    weights, means, rest = parts
    floors, columns = 1e-12 * np.einsum("pjj->jp", rest), []
    for j, floor in enumerate(floors):
        columns.append(
            column := rest[:, j] / np.sqrt(np.where(rest[:, j, j] > abs(floor), rest[:, j, j], np.inf))[:, None]
        )
        rest = rest - column[:, :, None] * column[:, None]
    steps = np.array(columns) * np.sqrt(width / weights)[:, None]
    rows, names = (origin + means + np.concatenate([steps, -steps])).reshape(-1, width), feed.table.variables
    shares = ArrayStore(np.tile(weights / (2 * width), 2 * width)[:, None])
    return Feed(Table(ArrayStore(rows, None, names), names, feed.table.name), feed.device, shares)


def from_patterns(patterns: Patterns) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """An `Expectation` in two parts: the second moments of the filled rows, and their gaps' conditional covariances.

    Filling is linear in y, so each pattern's second moments serve for its rows. Compiling this would take longer than
    hundreds of steps do on the host.
    """
    size, places, counts = len(patterns.origin) + 1, patterns.places, patterns.missing.sum(1)
    observed, groups = patterns.totals.sum(0)[places], []
    for count in np.unique(counts):
        gaps = np.nonzero(patterns.missing[own := counts == count])[1].reshape(-1, count)
        pairs, chosen = gaps[:, :, None] * size + gaps[:, None], np.eye(size).take(gaps.ravel(), 1)
        groups.append((gaps, pairs, chosen, patterns.totals[own].take(places, 1)))

    def summed(pairs: np.ndarray, among_gaps: np.ndarray) -> np.ndarray:
        return np.bincount(pairs.ravel(), among_gaps.ravel(), size * size).reshape(size, size)

    def expect(precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        added, unknown = np.zeros((2, size, size))
        for gaps, pairs, chosen, second in groups:
            covariance = covariances(precision.take(pairs))
            filling = covariance @ (-precision).take(gaps, 0)
            with_seen = filling @ second
            added += chosen @ with_seen.reshape(-1, size) + summed(pairs, with_seen @ filling.mT) / 2
            unknown += summed(pairs, covariance * second[:, -1:, -1:]) / 2
        return observed + added + added.T, unknown + unknown.T

    return expect
