"""Distances between chosen units, and what sets two of them apart."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.spatial.distance import squareform

from jaxbiplot.analysis.chosen import Chosen, choose, words_for
from jaxbiplot.analysis.metric import all_pairs, metric_words, space, values
from jaxbiplot.engine.overlap import overlap_of
from jaxbiplot.methods.fit import Fit

MOST_PAIRED = 20_000


def unit_distances(fit: Fit, units: Any = None, data: Any = None, *, metric: str = "standardized") -> pd.DataFrame:
    """sqrt((y_i - y_e)' inv(S) (y_i - y_e)) for each pair of the units, as a square frame.

    By default the units are all rows, with NaN for one that is left out. See `neighbors` for the rest.
    Where rows have gaps, this is the root of the expected squared distance, so that all entries are on one scale.
    """
    mapper = space(fit, data, metric)
    if units is None:
        _check_size(mapper.feed.table.n_rows)
    chosen = choose(fit, mapper, units, metric)
    _check_size(len(chosen.rows))
    matrix = squareform(all_pairs(chosen.places))
    matrix[chosen.rows[:, None] == chosen.rows] = 0
    matrix[np.isnan(chosen.places[:, 0])] = np.nan
    index = pd.Index(chosen.names)
    index = index.set_names(chosen.keys) if chosen.keys else index
    frame = pd.DataFrame(matrix, index, index, copy=False)
    frame.attrs["measure"] = metric_words(fit, metric)
    return frame


def _check_size(count: int) -> None:
    if count > MOST_PAIRED:
        raise ValueError(
            f"All pairs of {count:,} units are too many: the limit is {MOST_PAIRED:,} units. Name some as units=, "
            "or use neighbors, group_distances or cluster."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Separation:
    """The combination of variables on which two units differ by the most standard deviations.

    Attributes:
        distance: Between the units, on the cells that both have. The first exceeds the second by this much.
        coefficients: The combination, for variables in their own units. Its standard deviation is 1.
        values: 2 x variables, as the fit sees them.
        mean, std: The fit's.
    """

    figure: ClassVar[str] = "likeness.plot_separation"

    names: tuple[str, str]
    measure: str
    distance: float
    coefficients: pd.Series
    values: np.ndarray
    mean: np.ndarray
    std: np.ndarray

    def to_pandas(self) -> pd.DataFrame:
        """For each variable: both values, their difference in standard deviations, and its coefficient."""
        first, second = self.values
        columns = {"first": first, "second": second}
        columns["standardized difference"] = (first - second) / np.where(self.std > 0, self.std, np.nan)
        columns["coefficient"] = self.coefficients.to_numpy()
        columns["standardized coefficient"] = columns["coefficient"] * self.std
        return pd.DataFrame(columns, self.coefficients.index)

    def __repr__(self) -> str:
        return (
            f"The {self.measure} from {self.names[0]} (first) to {self.names[1]} (second) is {self.distance:.3g}.\n"
            f"They differ by that many standard deviations on the combination below, and on no other by more.\n\n"
            + self.to_pandas().to_string(float_format="{:.4g}".format, max_rows=40)
        )


def separation(fit: Fit, first: Any, second: Any, data: Any = None, *, metric: str = "standardized") -> Separation:
    """|a'(y_i - y_e)| / sqrt(a'Sa) peaks at the standardized distance, for a proportional to inv(S) (y_i - y_e).

    Each unit is one row, named as in `neighbors`.
    """
    mapper = space(fit, data, metric)
    a, b = (_single(choose(fit, mapper, unit, metric)) for unit in (first, second))
    names = ["a new row" if unit.new else words_for(unit.mapper.feed.table, unit.rows)[0] for unit in (a, b)]
    if not (a.new or b.new):
        names = words_for(mapper.feed.table, np.concatenate([a.rows, b.rows]))
    both, gap = np.vstack([values(unit.mapper, unit.rows) for unit in (a, b)]), (a.places - b.places)[:, :-1]
    unused = np.zeros(both.shape[1], bool)
    if overlap := overlap_of(a.mapper, b.mapper):
        gap = overlap.shared(gap, (unused := np.isnan(both).any(0))[None])[0]
    if (distance := float(np.linalg.norm(gap))) < 1e-12:
        raise ValueError(f"Nothing separates {names[0]} from {names[1]}: they are alike in all that both have.")
    weights = gap[0] @ mapper.row_map.axes / distance
    if unused.any():  # A weight remains on a gap only where the other variables determine it, and it goes to them.
        scale = np.where(fit.std > 0, fit.std, 1)[~unused]
        rows = fit.covariance[~unused] / scale[:, None]
        weights[~unused] += (
            np.linalg.lstsq(rows[:, ~unused] / scale, rows[:, unused] @ weights[unused], 1e-10)[0] / scale
        )
    coefficients = pd.Series(np.where(unused, 0, weights), list(fit.variables), name="coefficient")
    measure = metric_words(fit, metric)
    return Separation((names[0], names[1]), measure, distance, coefficients, both, fit.mean, fit.std)


def _single(chosen: Chosen) -> Chosen:
    if len(chosen.rows) > 1:
        raise ValueError(
            f"A separation is between two rows, and one name stands for {len(chosen.rows):,}. "
            f"Name one of them, such as {chosen.names[0]!r}."
        )
    return chosen
