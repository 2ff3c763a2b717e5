"""Passes over units as points: those nearest to some queries, each one's nearest leaf, and samples within groups.

Each takes a mapper whose coordinates are those in which distance is Euclidean.
"""

from collections.abc import Callable
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from jaxbiplot.engine.cluster import gather
from jaxbiplot.engine.devices import quiet_blas
from jaxbiplot.engine.feed import Part
from jaxbiplot.engine.gaps import buckets, gaps_by_row, slots_for
from jaxbiplot.engine.overlap import Overlap, alike, equivalent
from jaxbiplot.engine.rows import Mapper
from jaxbiplot.tables.store import Piece, Store
from jaxbiplot_kernels.blocks import Layout
from jaxbiplot_kernels.gaps import batch_size
from jaxbiplot_kernels.nearest import FEW, QUERIES, Few, Gathered, Sieve, gather_rows, rounding, screen, shared_squares
from jaxbiplot_kernels.projection import Results

_RUN = 1 << 14  # Rows with gaps that are measured before the limits are tightened,
_CELLS = 1 << 19  # and about the most of their cells.
Encode = Callable[[Piece], np.ndarray]


class Queries(NamedTuple):
    """`rows` are their own numbers in the table, or -1. See `screen` for `groups`."""

    points: np.ndarray
    gaps: np.ndarray
    rows: np.ndarray
    groups: np.ndarray


class Ranked(NamedTuple):
    """Entries in order of `owners`, then `scores`, then `rows`."""

    owners: np.ndarray
    scores: np.ndarray
    rows: np.ndarray

    def ranks(self) -> np.ndarray:
        counts = np.bincount(self.owners)
        return np.arange(len(self.owners)) - np.repeat(counts.cumsum() - counts, counts)


NOTHING = Ranked(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))


def lowest(k: int, *lists: Ranked) -> Ranked:
    """Each owner's k entries of lowest score."""
    owners, scores, rows = map(np.concatenate, zip(*lists, strict=True))
    order = np.argsort(scores)
    if ((ordered := scores[order])[1:] > ordered[:-1]).all():  # With no ties, two plain sorts are quicker.
        order = order[np.argsort(owners[order].astype(np.min_scalar_type(owners.max(initial=0))), kind="stable")]
    else:
        order = np.lexsort((rows, scores, owners))
    order = order[Ranked(owners[order], scores, rows).ranks() < k]
    return Ranked(owners[order], scores[order], rows[order])


class _Best:
    """The k lowest entries so far of each owner, and the score that another must not exceed. Lanes share it."""

    def __init__(self, k: int, owners: int):
        self.k, self.found, self.limits, self._lock = k, NOTHING, np.full(owners, np.inf), Lock()

    def add(self, *more: Ranked) -> None:
        with self._lock:
            self.found = found = lowest(self.k, self.found, *more)
            last = found.ranks() == self.k - 1
            self.limits[found.owners[last]] = found.scores[last]


class _Search(_Best):
    """For a few queries with the same gaps. Scores are squared distances, on the queries' own degrees of freedom."""

    def __init__(self, queries: Queries, numbers: np.ndarray, k: int, same: bool | None, overlap: Overlap | None):
        super().__init__(k, len(numbers))
        self.numbers, self.same, self.overlap = numbers, same, overlap
        self.points, (self.gaps, *_), self.rows, self.groups = (each[numbers] for each in queries)
        self.unknown = overlap.unknown(self.gaps) if overlap and self.gaps.any() else self.points[:0]
        self.points, self.freedom = self._known(self.points), self.points.shape[1] - len(self.unknown)
        self.keep = 1 - rounding(self.points.shape[1])
        self.lengths = self.keep * (self.points**2).sum(1)

    def _known(self, points: np.ndarray) -> np.ndarray:
        return points - points @ self.unknown.T @ self.unknown if len(self.unknown) else points

    def sieve(self) -> Sieve:
        spare = 0, QUERIES - len(self.limits)
        offsets = np.pad(self.lengths - self.limits / self.keep, spare, constant_values=np.inf).astype("float32")
        slopes = np.pad(-2 * self.points, (spare, (0, 0))).astype("float32")
        unknown = np.pad(self.unknown, ((0, slots_for(lost) - lost), (0, 0))) if (lost := len(self.unknown)) else None
        return Sieve(slopes, offsets, np.pad(self.groups, spare), len(self.limits), unknown)

    def _suit(self, owners: np.ndarray, rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
        others = self.rows[owners] != rows
        return others if self.same is None else others & ((self.groups[owners] == groups) == self.same)

    def consider(self, points: np.ndarray, rows: np.ndarray, groups: np.ndarray) -> None:
        """Complete rows. Inner products give lower bounds, and the pairs that those leave are measured in full."""
        points = self._known(points)
        left = np.column_stack([-2 * self.points, self.lengths, np.ones(len(self.points))])
        bounds = left @ np.vstack([points.T, np.ones(len(rows)), self.keep * (points**2).sum(1)])
        if self.same is not None:
            bounds[(self.groups[:, None] == groups) != self.same] = np.nan

        def measure(owners: np.ndarray, which: np.ndarray) -> None:
            bounds[owners, which] = np.nan
            wanted = self._suit(owners, rows[which], groups[which])
            owners, which = owners[wanted], which[wanted]
            self.add(Ranked(owners, ((self.points[owners] - points[which]) ** 2).sum(1), rows[which]))

        near = bounds <= self.limits[:, None]
        if len(rows) > self.k + 1 and np.count_nonzero(near) > 4 * self.k * len(near):  # The limits are still loose.
            firsts = np.argpartition(bounds, self.k, axis=1)[:, : self.k + 1]
            measure(np.arange(len(near)).repeat(self.k + 1), firsts.ravel())
            near = bounds <= self.limits[:, None]
        measure(*np.divmod(np.flatnonzero(near), len(rows)))

    def consider_gaps(self, rows: Gathered, numbers: np.ndarray, groups: np.ndarray, most: int, layout: Layout) -> None:
        """Rows with up to `most` gaps."""
        assert self.overlap is not None
        slots = min(slots_for(most + int(self.gaps.sum())), self.overlap.most_gaps)
        freedoms = self.points.shape[1] - np.arange(slots + 1)
        for owner in range(0, len(self.points), FEW):
            few = self._few(owner, freedoms)
            found = shared_squares(rows, len(numbers), few, self.overlap, layout=layout, slots=slots)
            squares, lost, near = map(np.asarray, found)
            near = np.flatnonzero(near)
            squares, lost, own = squares[: few.count, near], lost[near], numbers[near]
            owners, which = np.nonzero(squares <= few.limits[lost, : few.count].T)
            if (wanted := self._suit(owner + owners, own[which], groups[near[which]])).any():
                which, owners = which[wanted], owners[wanted]
                best = lowest(self.k, Ranked(lost[which] * FEW + owners, squares[owners, which], own[which]))
                scores = equivalent(best.scores, freedoms[best.owners // FEW], self.freedom)
                self.add(Ranked(owner + best.owners % FEW, scores, best.rows))

    def _few(self, first: int, freedoms: np.ndarray) -> Few:
        count = len(own := self.points[first : first + FEW])
        points, limits = np.zeros((FEW, own.shape[1])), np.zeros((len(freedoms), FEW))
        points[:count] = own
        limits[:, :count] = equivalent(self.limits[first : first + FEW], self.freedom, freedoms[:, None]) * (1 + 1e-9)
        return Few(points, count, self.gaps, limits)


class Question(NamedTuple):
    """The k nearest rows to each query. `encode` gives their groups from the columns beside; see `screen`."""

    queries: Queries
    k: int
    overlap: Overlap | None
    same: bool | None = None
    encode: Encode | None = None


def nearest(mapper: Mapper, question: Question, beside: Store | None) -> Ranked:
    """The nearest rows to each query, by the chance of a distance as short on the cells that they share."""
    return gather(mapper.along(beside).feed, mapper.job(_nearest, question), partial(lowest, question.k))


def _nearest(mapper: Mapper, question: Question) -> Ranked:
    queries, k, overlap, same, encode = question
    batches = (own[start : start + QUERIES] for own in alike(queries.gaps) for start in range(0, len(own), QUERIES))
    searches = [_Search(queries, numbers, k, same, overlap) for numbers in batches]

    def use(part: Part, results: Results) -> None:
        layout, points, first = part.block.layout, results["coordinates"], mapper.feed.first + part.start
        groups, usable = np.zeros(layout.rows, "int32"), np.arange(layout.rows) < part.count
        if encode and part.beside:
            groups[: part.count] = encode(part.beside)
        if gappy := overlap is not None and mapper.most_gaps > 0 and not part.plain:
            usable[: part.count] = (gaps := gaps_by_row(part)) == 0
        for search in searches if usable.any() else ():
            start = 0
            while start < part.count:
                passed, stop = screen(
                    points, usable, groups, start, part.count, search.sieve(), layout=layout, same=same
                )
                if len(rows := np.flatnonzero(np.asarray(passed))):
                    search.consider(np.asarray(points)[:, rows].T.astype(float), first + rows, groups[rows])
                start = int(stop)
        if overlap is None or not gappy:
            return
        size = max(batch_size(layout, 1), min(_RUN, 1 << (_CELLS // layout.width).bit_length()))
        for index, count, _ in buckets(part, gaps, overlap.most_gaps):
            for run in np.split(index[:count], np.arange(size, count, size)):
                gathered = gather_rows(part.block, points, np.resize(run, size), overlap.whitener)
                for search in searches:
                    search.consider_gaps(
                        gathered, first + run.astype(np.int64), groups[run], int(gaps[run[-1]]), layout
                    )

    with quiet_blas(0):
        mapper.run(("coordinates",), use, "Neighbors")
    return lowest(k, *(search.found._replace(owners=search.numbers[search.found.owners]) for search in searches))


def _values(part: Part) -> np.ndarray:
    values = np.asarray(part.block.whole().values)
    return (values.T if part.block.layout.by_column else values)[: part.count]


def _closest(leaves: np.ndarray) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """From points to the distance and number of each one's nearest leaf. A tree pays only in few dimensions."""
    if leaves.shape[1] <= 4:
        return KDTree(leaves).query
    slopes = np.vstack([-2 * leaves.T, (leaves**2).sum(1)])

    def query(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        runs = np.array_split(np.column_stack([points, np.ones(len(points))]), len(points) * len(leaves) // 50_000 + 1)
        numbers = np.concatenate([(run @ slopes).argmin(1) for run in runs])
        return np.linalg.norm(points - leaves[numbers], axis=1), numbers

    return query


def assign(mapper: Mapper, leaves: np.ndarray, k: int) -> tuple[np.ndarray, Ranked]:
    """Each row's nearest leaf, or -1; and the k rows farthest from theirs, scored by minus that distance."""
    parts, farthest = gather(mapper.feed, mapper.job(_assign, leaves, k), partial(_join_assigned, k))
    return parts[0] if len(parts) == 1 else np.concatenate(parts), farthest


def _assign(mapper: Mapper, leaves: np.ndarray, k: int) -> tuple[list[np.ndarray], Ranked]:
    numbers, closest, best = np.full(mapper.feed.table.n_rows, -1, "int16"), _closest(leaves), _Best(k, 1)

    def use(part: Part, results: Results) -> None:
        points = np.asarray(results["coordinates"])[:, : part.count]
        rows = np.flatnonzero(~np.isnan(points[0]))
        distances, numbers[part.start + rows] = closest(points.T[rows])
        floor = np.partition(distances, -k)[-k] if len(rows) > k else 0
        far = distances >= max(floor, -best.limits[0])
        best.add(Ranked(np.zeros(far.sum(), np.int64), -distances[far], mapper.feed.first + part.start + rows[far]))

    with quiet_blas(0):
        mapper.run(("coordinates",), use, "Clusters")
    return [numbers], best.found


def _join_assigned(k: int, a: Any, b: Any) -> tuple[list[np.ndarray], Ranked]:
    return a[0] + b[0], lowest(k, a[1], b[1])


def sample_groups(mapper: Mapper, beside: Store, encode: Encode, count: int, k: int) -> tuple[np.ndarray, Ranked]:
    """The units in each of `count` groups; and k of each at random, the same however the table is cut."""
    return gather(mapper.along(beside).feed, mapper.job(_sample, encode, count, k), partial(_join_samples, k))


def _sample(mapper: Mapper, encode: Encode, count: int, k: int) -> tuple[np.ndarray, Ranked]:
    best, sizes = _Best(k, count), np.zeros(count, np.int64)

    waiting: list[Ranked] = []

    def use(part: Part, results: Results) -> tuple[np.ndarray, Ranked]:
        assert part.beside is not None
        groups = encode(part.beside)
        own = np.flatnonzero((groups >= 0) & ~np.isnan(np.asarray(results["coordinates"])[0, : part.count]))
        rows, groups = mapper.feed.first + part.start + own, groups[own]
        chosen = (lots := _lots(rows)) <= best.limits[groups]
        return np.bincount(groups, minlength=count), Ranked(groups[chosen], lots[chosen], rows[chosen])

    def collect(found: tuple[np.ndarray, Ranked]) -> None:
        sizes[:] += found[0]
        waiting.append(found[1])
        if sum(len(each.rows) for each in waiting) > 2 * k * count:  # Each addition sorts them all.
            best.add(*waiting)
            waiting.clear()

    mapper.run(("coordinates",), use, "Groups", collect=collect)
    best.add(*waiting)
    return sizes, best.found


def _lots(rows: np.ndarray) -> np.ndarray:
    """A number from 0 to 1 for each row, as good as random: the SplitMix64 hash of its number."""
    mixed = (rows.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return mixed / 2.0**64


def _join_samples(k: int, a: Any, b: Any) -> tuple[np.ndarray, Ranked]:
    return a[0] + b[0], lowest(k, a[1], b[1])


def cells(mapper: Mapper) -> np.ndarray:
    """The rows of a short table as a fit sees them, with NaN for codes."""

    return mapper.feed.total(
        lambda part: _values(part).astype(float), merge=lambda *runs: np.vstack(runs), doing="Rows"
    )
