"""The distribution of the standardized distances, beside that of a normal batch."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from jaxbiplot.analysis.outliers import MOST_LISTED, measured, pooled, rank
from jaxbiplot.engine.tallies import Panel, tally
from jaxbiplot.methods.fit import Fit
from jaxbiplot.methods.refitting import beyond, cutoffs
from jaxbiplot.wording import counted

PROBABILITIES = np.array([0.5, 0.1, 0.025, 0.01, 1e-3, 1e-4, 1e-6])
_BINS = 960
_REACH = 4  # A few units may lie past the bins, at so many times the distance of one normal unit in a million.


@dataclass(frozen=True, eq=False, repr=False)
class Distribution:
    """The result of `distance_distribution`. `plot` draws it.

    Attributes:
        edges, counts: A fine histogram. `n_units` less its total lie past its end, the farthest at `largest`.
        freedoms: How many units have 0, 1, 2, ... degrees of freedom.
        tails: For some tail probabilities, a complete row's distance there, and the units expected and found beyond.
        distances: All of them in order, if the table has up to 3,000 rows.
    """

    figure: ClassVar[str] = "outliers.plot_distribution"

    name: str
    n_units: int
    largest: float
    edges: np.ndarray
    counts: np.ndarray
    freedoms: np.ndarray
    tails: pd.DataFrame
    distances: np.ndarray | None
    notes: tuple[str, ...]

    def expected_beyond(self, distances: np.ndarray) -> np.ndarray:
        """How many units of a normal batch with the same gaps would lie beyond each distance."""
        present = np.flatnonzero(self.freedoms)
        return chdtrc(present.clip(1), np.asarray(distances)[..., None] ** 2) @ self.freedoms[present]

    def __repr__(self) -> str:
        title = f"Distances of {counted(self.n_units, 'unit')} of {self.name}; the largest is {self.largest:.4g}"
        formats = {"distance": "{:.2f}".format, "expected": "{:,.1f}".format, "found": "{:,}".format}
        tails = self.tails.rename("{:g}".format).to_string(formatters=formats)
        return "\n".join([title, *self.notes, "", tails])


def _count(limits: np.ndarray, first: int, distance: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Units beyond each row of limits, and then the units of each freedom."""
    known, usual = distance == distance, limits.shape[1] - 1
    others = np.flatnonzero(known & (freedom != usual))  # Most rows are complete.
    freedoms = np.bincount(freedom[others].astype(int).clip(0), minlength=usual + 1)
    freedoms[usual] = np.count_nonzero(known) - len(others)
    far = np.array([np.count_nonzero(distance > limit) for limit in limits[:, usual]])
    far += beyond(limits, distance[others], freedom[others]).sum(1) - (distance[others] > limits[:, usual:]).sum(1)
    return np.append(far, freedoms)


def distance_distribution(fit: Fit, data: Any = None, *, within: Any = None) -> Distribution:
    """A histogram of the standardized distances, and exact counts in its tail. `within` is as in `outliers`."""
    if not (fit := pooled(fit, within)).normal_distances:
        raise ValueError(f"The distances of `{fit.method}` have no known distribution. Rank them with `outliers`.")
    mapper, limits = fit.mapper(data), cutoffs(fit, PROBABILITIES[:, None])
    table = mapper.feed.table
    if not len(top := rank(mapper, 4, fairly=False)):
        raise ValueError("No row has enough observed values to have a distance.")
    farthest = measured(mapper, np.sort(top), ("distance",))["distance"].astype(float)
    largest = float(farthest.max())
    end = min(1.02 * largest or 1, max(_REACH * limits.max(), 3 * farthest.min()))
    panel = Panel("distance", "distance", np.array([[0, end], [-1, 2 * largest + 1]]), _BINS, 1)
    found, raster = tally(mapper, ("distance", "freedom"), partial(_count, limits), [panel])
    far, freedoms = np.split(found, [len(limits)])
    units, distances = int(freedoms.sum()), None
    columns = {"distance": limits[:, -1], "expected": units * PROBABILITIES, "found": far}
    tails = pd.DataFrame(columns, pd.Index(PROBABILITIES, name="probability"))
    if table.n_rows <= MOST_LISTED:
        distances = np.sort(measured(mapper, np.arange(table.n_rows), ("distance",))["distance"].dropna().astype(float))
    histogram = np.linspace(0, end, _BINS + 1), raster.sum(0)[1:-1]
    return Distribution(table.name, units, largest, *histogram, freedoms, tails, distances, tuple(fit.notes))
