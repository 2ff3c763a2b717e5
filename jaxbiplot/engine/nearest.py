"""The rows nearest to some queries, in the coordinates of a mapper where distance is Euclidean.

A kernel screens out the rows that are surely too far, and those that are left are measured here, in float64.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxbiplot.engine.cluster import gather
from jaxbiplot.engine.devices import quiet_blas
from jaxbiplot.engine.feed import Part
from jaxbiplot.engine.gaps import buckets, gaps_by_row, slots_for
from jaxbiplot.engine.overlap import Overlap, equivalent
from jaxbiplot.engine.ranked import Best, Ranked, lowest
from jaxbiplot.engine.rows import Mapper
from jaxbiplot.tables.store import Piece, Store
from jaxbiplot_kernels.blocks import Layout
from jaxbiplot_kernels.gaps import batch_size
from jaxbiplot_kernels.nearest import FEW, QUERIES, Few, Gathered, Sieve, gather_rows, rounding, screen, screen_gaps
from jaxbiplot_kernels.projection import Results

_RUN = 1 << 14  # Rows that are gathered together,
_CELLS = 1 << 18  # and about the most of their cells.
Encode = Callable[[Piece], np.ndarray]


class Queries(NamedTuple):
    """`rows` are their own numbers in the table, or -1. See `screen` for `groups`."""

    points: np.ndarray
    gaps: np.ndarray
    rows: np.ndarray
    groups: np.ndarray


class Question(NamedTuple):
    """The k nearest rows to each query. `encode` gives their groups from the columns beside; see `screen`."""

    queries: Queries
    k: int
    overlap: Overlap | None
    same: bool | None = None
    encode: Encode | None = None


class _Search(Best):
    """For the queries with some `numbers`. Scores are squared distances, on each query's own degrees of freedom.

    A query may be in two searches, over different rows. `reach` holds the tighter of their limits.
    """

    def __init__(self, question: Question, numbers: np.ndarray, reach: np.ndarray):
        super().__init__(question.k, len(numbers))
        self.numbers, self.same, self._reach = numbers, question.same, reach
        self.points, self.gaps, self.rows, self.groups = (each[numbers] for each in question.queries)

    @property
    def reach(self) -> np.ndarray:
        return self._reach[self.numbers]

    def add(self, *more: Ranked) -> None:
        super().add(*more)
        self._reach[self.numbers] = np.minimum(self.reach, self.limits)

    def _loose(self, near: np.ndarray) -> bool:
        """Whether so many pairs are `near` that the likeliest should be measured first, to tighten the limits."""
        return near.shape[1] > self.k + 1 and int(np.count_nonzero(near)) > 4 * self.k * len(near)

    def _likeliest(self, estimates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        firsts = np.argpartition(estimates, self.k, axis=1)[:, : self.k + 1]
        return np.arange(len(estimates)).repeat(self.k + 1), firsts.ravel()

    def _suited(self, owners: np.ndarray, which: np.ndarray, rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
        wanted = self.rows[owners] != rows[which]
        if self.same is not None:
            wanted &= (self.groups[owners] == groups[which]) == self.same
        return np.array([owners[wanted], which[wanted]])


class _Plain(_Search):
    """For up to QUERIES complete queries, among complete rows."""

    def __init__(self, question: Question, numbers: np.ndarray, reach: np.ndarray):
        super().__init__(question, numbers, reach)
        self.keep = 1 - rounding(self.points.shape[1])
        self.lengths = self.keep * (self.points**2).sum(1)

    def sieve(self) -> Sieve:
        spare = 0, QUERIES - len(self.numbers)
        offsets = np.pad(self.lengths - self.reach / self.keep, spare, constant_values=np.inf).astype("float32")
        slopes = np.pad(-2 * self.points, (spare, (0, 0))).astype("float32")
        return Sieve(slopes, offsets, np.pad(self.groups, spare), len(self.numbers))

    def consider(self, points: np.ndarray, rows: np.ndarray, groups: np.ndarray) -> None:
        """Inner products give lower bounds, and the pairs that those leave are measured in full."""
        kept = _first_twins(points, groups, self.k + 1)  # One of them may be the query itself.
        points, rows, groups = points[kept], rows[kept], groups[kept]
        left = np.column_stack([-2 * self.points, self.lengths, np.ones(len(self.points))])
        bounds = left @ np.vstack([points.T, np.ones(len(rows)), self.keep * (points**2).sum(1)])
        if self.same is not None:
            bounds[(self.groups[:, None] == groups) != self.same] = np.nan

        def measure(owners: np.ndarray, which: np.ndarray) -> None:
            bounds[owners, which] = np.nan
            owners, which = self._suited(owners, which, rows, groups)
            self.add(Ranked(owners, ((self.points[owners] - points[which]) ** 2).sum(1), rows[which]))

        if self._loose(near := bounds <= self.reach[:, None]):
            measure(*self._likeliest(bounds))
            near = bounds <= self.reach[:, None]
        measure(*np.divmod(np.flatnonzero(near), len(rows)))


class _WithGaps(_Search):
    """For up to FEW queries, where they or the rows have gaps."""

    def __init__(self, question: Question, numbers: np.ndarray, reach: np.ndarray):
        super().__init__(question, numbers, reach)
        assert question.overlap is not None
        self.overlap, self.counts = (overlap := question.overlap), self.gaps.sum(1)
        self.freedom, (rank, width) = overlap.shared(self.points, self.gaps)[1], overlap.whitener.shape
        levels, lanes = 1 + slots_for(max(int(self.counts.max()), 3)), FEW if len(reach) > 1 else 1
        directions, pulls = np.zeros((levels, rank, lanes)), np.zeros((levels, width, lanes))
        for owner, (point, gaps) in enumerate(zip(self.points, self.gaps, strict=True)):
            own, with_variables = overlap.basis(gaps)
            directions[: 1 + len(own), :, owner] = np.vstack([point, own])
            pulls[: 1 + len(own), :, owner] = np.vstack([point @ overlap.whitener, with_variables])
        spare = 0, lanes - len(numbers)
        self.few = Few(directions, pulls, np.pad(self.gaps.T, ((0, 0), spare)), np.pad(self.groups, spare), None)

    def _limits(self, most: int, slots: int) -> np.ndarray:
        """See `Few`. A pair has no more degrees of freedom than cells in common."""
        lacking, limits = self.counts + np.arange(most + 1)[:, None], np.full((slots + 1, len(self.few.groups)), -1.0)
        found = equivalent(self.reach, self.freedom, np.minimum(self.gaps.shape[1] - lacking, self.freedom))
        limits[: most + 1, : len(self.counts)] = np.where(lacking <= self.overlap.most_gaps, found * (1 + 1e-9), -1)
        return limits

    def consider(self, run: Gathered, rows: np.ndarray, most: int, slots: int, layout: Layout) -> None:
        """`rows` are the numbers of those in the run, which have up to `most` gaps."""
        points, groups = np.asarray(run.points), np.asarray(run.groups)

        def screened() -> tuple[np.ndarray, np.ndarray]:
            few = self.few._replace(limits=self._limits(most, slots))
            found = screen_gaps(run, len(rows), few, self.overlap.precision, slots=slots, layout=layout, same=self.same)
            return np.asarray(found)[: len(rows), : len(self.counts)].T, few.limits

        def measure(owners: np.ndarray, which: np.ndarray) -> None:
            owners, which = self._suited(owners, which, rows, groups)
            gaps = self.gaps[owners] | (slots > 0 and np.asarray(run.missing)[which])
            known, freedom = self.overlap.shared(self.points[owners] - points[which], gaps)
            near = (squares := (known**2).sum(1)) <= limits[gaps.sum(1) - self.counts[owners], owners]
            scores = equivalent(squares[near], freedom[near], self.freedom[owners[near]])
            self.add(Ranked(owners[near], scores, rows[which[near]]))

        estimates, limits = screened()
        if self._loose(near := estimates < np.inf):
            measure(*(done := self._likeliest(estimates)))
            estimates, limits = screened()
            (near := estimates < np.inf)[done] = False
        which, owners = np.divmod(np.flatnonzero(near.T), len(near))
        for start in range(0, len(which), step := _CELLS // layout.width + 1):
            measure(owners[start : start + step], which[start : start + step])


def nearest(mapper: Mapper, question: Question, beside: Store | None) -> Ranked:
    """The nearest rows to each query, by the chance of a distance as short on the cells that they share."""
    return gather(mapper.along(beside).feed, mapper.job(_nearest, question), partial(lowest, question.k))


def _nearest(mapper: Mapper, question: Question) -> Ranked:
    queries, k, overlap, same, encode = question
    reach, counts = np.full(len(queries.rows), np.inf), queries.gaps.sum(1)
    whole, rest = np.split(np.argsort(counts, kind="stable"), [np.count_nonzero(counts == 0)])
    plain = [_Plain(question, own, reach) for own in _runs(whole, QUERIES)]
    complete = [_WithGaps(question, own, reach) for own in _runs(whole, FEW)] if overlap and mapper.most_gaps else []
    gappy = [_WithGaps(question, own, reach) for own in _runs(rest, FEW)]

    def use(part: Part, results: Results) -> None:
        layout, points, first = part.block.layout, results["coordinates"], mapper.feed.first + part.start
        groups, usable = np.zeros(layout.rows, "int32"), np.arange(layout.rows) < part.count
        if encode and part.beside:
            groups[: part.count] = encode(part.beside)
        if has_gaps := overlap and mapper.most_gaps and not part.plain:
            usable[: part.count] = (gaps := gaps_by_row(part)) == 0
        for search in plain if usable.any() else ():
            start = 0
            while start < part.count:
                passed, stop = screen(
                    points, usable, groups, start, part.count, search.sieve(), layout=layout, same=same
                )
                if len(rows := np.flatnonzero(np.asarray(passed))):
                    search.consider(np.asarray(points)[:, rows].T.astype(float), first + rows, groups[rows])
                start = int(stop)
        if overlap is None:
            return
        size = max(batch_size(layout, 1), min(_RUN, 1 << (_CELLS // layout.width).bit_length()))

        def offer(index: np.ndarray, searches: list[_WithGaps], slots: int) -> None:
            for own in _runs(index, size):
                padded = np.pad(own.astype("int32"), (0, size - len(own)), "edge")
                run = gather_rows(part.block, points, groups, padded, overlap.whitener if slots else None)
                for each in searches:
                    each.consider(run, first + own.astype(np.int64), slots and int(gaps[own[-1]]), slots, layout)

        if gappy:
            offer(np.flatnonzero(usable), gappy, 0)
        for index, count, slots in buckets(part, gaps, overlap.most_gaps) if has_gaps else ():
            offer(index[:count], complete + gappy, slots)

    with quiet_blas(0):
        mapper.run(("coordinates",), use, "Neighbors")
    searches = *plain, *complete, *gappy
    return lowest(k, *(each.found._replace(owners=each.numbers[each.found.owners]) for each in searches))


def _first_twins(points: np.ndarray, groups: np.ndarray, most: int) -> np.ndarray:
    """Which rows do not follow so many that are just like them, as dry months are. Ties go to the earlier row."""
    order, places = np.lexsort((points[:, 0], groups)), np.arange(len(points))
    new = np.append(True, np.diff(points[order], axis=0).any(1) | (np.diff(groups[order]) != 0))
    return order[places - np.maximum.accumulate(places * new) < most]


def _runs(numbers: np.ndarray, size: int) -> list[np.ndarray]:
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]
