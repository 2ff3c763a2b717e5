"""Hierarchical clusters of the units."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy

from jaxbiplot.analysis.chosen import words_for
from jaxbiplot.analysis.metric import all_pairs, metric_words, places, space
from jaxbiplot.engine.devices import quiet_blas
from jaxbiplot.engine.leaves import assign
from jaxbiplot.engine.rows import Mapper
from jaxbiplot.methods.fit import Fit
from jaxbiplot.methods.solving import check_count
from jaxbiplot.tables.frames import FrameStore
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import check_choice, counted

MOST_EXACT, LEAVES, MOST_LEAVES = 8_000, 2_000, 20_000
MOST_ROWS = 1 << 32  # Each takes two bytes.
_FARTHEST = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class Clusters:
    """A tree over some rows, its leaves, and a cut of it. Clusters are numbered from 1, largest first.

    Attributes:
        k: The number of clusters.
        merges: The tree, as SciPy's linkage matrix. Its third column holds the heights.
        rows, places: The leaves' row numbers; their coordinates, and lastly the freedom lost to gaps.
        leaf: Each row's leaf, or -1 for one that is left out.
        approximate: Whether each leaf stands for the rows nearest to it, and not only for itself.
        radius: How far any row is from its leaf.
    """

    figure: ClassVar[str] = "linkage.dendrogram"

    fit: Fit
    table: Table
    linkage: str
    metric: str
    k: int
    merges: np.ndarray
    rows: np.ndarray
    places: np.ndarray
    leaf: np.ndarray
    counts: np.ndarray  # Of the rows at each leaf.
    approximate: bool
    radius: float

    @property
    def heights(self) -> np.ndarray:
        """Of the merges, in order."""
        return self.merges[:, 2]

    def cut(self, k: int | None = None, *, height: float | None = None) -> Clusters:
        """The same tree in k clusters, or with the merges up to a height. By default, at the widest gap in heights."""
        _check_cut(k, height)
        if height is not None:
            k = 1 + int((self.heights > height).sum())
        elif k is None:
            k = 2 + int(np.argmax(np.diff(np.append(0, self.heights))[::-1][:9]))
        elif k > len(self.rows):
            raise ValueError(f"k={k} is too large: the tree has {len(self.rows):,} leaves.")
        return replace(self, k=int(k))

    @cached_property
    def of_leaves(self) -> np.ndarray:
        """Each leaf's cluster."""
        steps = self.merges.copy()
        steps[:, 2] = np.arange(1, len(steps) + 1)  # So that tied heights still give k clusters.
        found = pd.factorize(hierarchy.fcluster(steps, len(self.rows) - self.k + 0.5, "distance"))[0]
        return np.argsort(np.argsort(-np.bincount(found, self.counts), kind="stable"))[found] + 1

    def labels(self, data: Any = None) -> pd.Series:
        """Each row's cluster, as categories, to color `plot` or to group by. A new row goes with its nearest leaf."""
        table, leaf = self.table, self.leaf
        if data is not None:
            mapper = space(self.fit, data, self.metric)
            table, leaf = _checked(mapper), assign(mapper, self.places[:, :-1], 1)[0]
        codes = np.append(self.of_leaves - 1, -1).astype("int8" if self.k < 127 else "int16")[leaf]
        index = table.store.frame.index if isinstance(table.store, FrameStore) else None
        return pd.Series(pd.Categorical.from_codes(codes, range(1, self.k + 1), validate=False), index, name="cluster")

    def to_pandas(self) -> pd.DataFrame:
        """For each cluster: its units, the greatest distance between its leaves, and the leaf nearest its centroid."""
        sizes, diameters, typical = [], [], []
        for members in pd.RangeIndex(len(self.rows)).groupby(self.of_leaves).values():
            own, counts = self.places[members], self.counts[members]
            center = np.average(own[:, :-1], 0, counts + 1e-9)
            sizes.append(counts.sum())
            diameters.append(all_pairs(own).max(initial=0))
            typical.append(members[(((own[:, :-1] - center) ** 2).sum(1) + own[:, -1]).argmin()])
        columns = {"units": sizes, "diameter": diameters, "typical": words_for(self.table, self.rows[typical])}
        return pd.DataFrame(columns, pd.Index(self.of_leaves[typical], name="cluster")).sort_index()

    @property
    def measure(self) -> str:
        """The distance that the tree is built on, in words."""
        return metric_words(self.fit, self.metric)

    @property
    def notes(self) -> list[str]:
        """Sentences on what is approximate, and on the rows that were left out."""
        approximate = (
            f"Approximate: the tree joins {len(self.rows):,} of the units, and each other goes with the nearest of "
            f"those, at most {self.radius:.2g} away. Heights and diameters are good to {2 * self.radius:.2g}."
        )
        left_out = self.table.n_rows - int(self.counts.sum())
        blank = f"Left out: {counted(left_out, 'row')} with too few values."
        return [approximate if self.approximate else "Exact: the tree joins all units.", *[blank] * bool(left_out)]

    def __repr__(self) -> str:
        title = f"{counted(self.k, 'cluster')} of {counted(self.counts.sum(), 'unit')}"
        table = self.to_pandas().to_string(float_format="{:.3g}".format, max_rows=30)
        return "\n".join([f"{title}, by {self.linkage} linkage of the {self.measure}", *self.notes, "", table])


def cluster(
    fit: Fit,
    k: int | None = None,
    data: Any = None,
    *,
    height: float | None = None,
    linkage: str = "complete",
    metric: str = "biplot",
    leaves: int | None = None,
) -> Clusters:
    """Merge the two closest clusters again and again, and cut the tree: see `Clusters.cut`.

    It is exact up to 8,000 rows. In a longer table the tree joins 2,000 rows that cover the cloud evenly, and each
    other row goes with the nearest of them. That takes two passes.

    Args:
        linkage: Two clusters are as far apart as their farthest members if "complete", and their nearest if "single".
        metric: "biplot" uses the dimensions kept, as they are drawn. "standardized" uses all variables.
        leaves: The most rows that the tree joins, up to 20,000.
    """
    check_choice("linkage", linkage, ("complete", "single"))
    _check_cut(k, height)
    mapper = space(fit, data, metric)
    table = _checked(mapper)
    leaves = (MOST_EXACT if table.n_rows <= MOST_EXACT else LEAVES) if leaves is None else leaves
    check_count("leaves", leaves, 2)
    if leaves > MOST_LEAVES:
        raise ValueError(f"leaves={leaves:,} is over the limit of {MOST_LEAVES:,}: all their pairs are held at once.")
    approximate = table.n_rows > leaves
    rows, found = _cover(mapper, leaves) if approximate else _placed(mapper, np.arange(table.n_rows))
    if len(rows) < 2:
        raise ValueError("There is nothing to cluster: fewer than two distinct rows have enough observed values.")
    if approximate:
        leaf, farthest = assign(mapper, found[:, :-1], 1)
        runs = (leaf[start : start + (1 << 22)] + 1 for start in range(0, len(leaf), 1 << 22))
        counts, radius = np.sum([np.bincount(run, minlength=len(rows) + 1)[1:] for run in runs], 0), -farthest.scores[0]
    else:
        leaf, counts, radius = np.full(table.n_rows, -1, "int16"), np.ones(len(rows), int), 0
        leaf[rows] = np.arange(len(rows))
    merges = hierarchy.linkage(all_pairs(found), linkage)
    whole = Clusters(fit, table, linkage, metric, 1, merges, rows, found, leaf, counts, approximate, float(radius))
    return whole.cut(k, height=height)


def _check_cut(k: int | None, height: float | None) -> None:
    if k is not None and height is not None:
        raise ValueError("Cut the tree by k or by height, and not by both.")
    if k is not None:
        check_count("k", k, 1)
    if height is not None and not (isinstance(height, Real) and float(height) >= 0):
        raise ValueError(f"height={height!r} is not a number of at least 0.")


def _checked(mapper: Mapper) -> Table:
    if (table := mapper.feed.table).n_rows > MOST_ROWS:
        raise ValueError(f"A label is held for each row, and the limit is {MOST_ROWS:,} rows. Cluster a part of them.")
    return table


def _placed(mapper: Mapper, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found = places(mapper, rows)
    kept = ~np.isnan(found[:, 0])
    return rows[kept], found[kept]


def _cover(mapper: Mapper, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Leaves, from a sample and from the rows farthest from it, so that a small cluster far away is not missed.

    A leaf stands for a place, and so loses no freedom to gaps.
    """
    rows, found = _placed(mapper, mapper.feed.table.numbers.sample_rows)
    coarse = found[_spread(found[:, :-1], max(count // 2, 1)), :-1] if len(rows) else np.zeros((1, found.shape[1] - 1))
    far = assign(mapper, coarse, min(_FARTHEST, len(mapper.feed.table.numbers.sample_rows)))[1].rows
    rows, found = map(np.concatenate, zip((rows, found), _placed(mapper, np.setdiff1d(far, rows)), strict=True))
    chosen = _spread(found[:, :-1], count) if len(rows) else []
    found[:, -1] = 0
    return rows[chosen], found[chosen]


def _spread(points: np.ndarray, count: int) -> list[int]:
    """Up to `count` distinct points, each the farthest from those before it (Gonzalez 1985)."""
    lengths = (points**2).sum(1)
    columns, chosen, squares = (
        np.vstack([-2 * points.T, lengths]),
        [int(lengths.argmin())],
        np.full(len(points), np.inf),
    )
    with quiet_blas(0):
        while len(chosen) < count:
            np.minimum(squares, np.append(points[chosen[-1]], 1) @ columns + lengths[chosen[-1]], out=squares)
            squares[chosen[-1]] = 0
            if squares[far := int(squares.argmax())] <= 1e-12 * (1 + lengths[far]):
                break
            chosen.append(far)
    return chosen
