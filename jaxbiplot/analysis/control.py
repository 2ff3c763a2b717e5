"""Hotelling's T-squared in the dimensions kept and the residual off them, with their control limits."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betainccinv, chdtri

from jaxbiplot.analysis.outliers import MOST_LISTED, last_view, measured, pooled, rest, row_names
from jaxbiplot.engine.extremes import Ranking, first_rows
from jaxbiplot.engine.rows import Mapper
from jaxbiplot.engine.tallies import Panel, tally
from jaxbiplot.methods.fit import Fit
from jaxbiplot.methods.refitting import check_alpha, check_principal, count_means
from jaxbiplot.methods.robust import RobustFit
from jaxbiplot.wording import counted, listed

_NAMED = 4  # Units, for each result.
_REACH = 12  # In limits. A unit past this may be left outside a frame, so that it does not flatten the rest.


class Cloud(NamedTuple):
    """What one panel shows: a raster of `counts`, or the `points` of a small table; and a few units by name."""

    panel: Panel
    counts: np.ndarray
    points: np.ndarray | None
    named: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class ControlChart:
    """The result of `control_chart`. `plot` draws it.

    Attributes:
        n_units: The rows that were judged.
        t2_limit, residual_limit: A normal unit passes each with probability `alpha`. The second is NaN at full rank.
        beyond: How many units pass the limit of "t2", of "residual", and "both".
        farthest: The few units with the most of each.
    """

    figure: ClassVar[str] = "outliers.plot_control_chart"

    name: str
    dimensions: tuple[str, ...]
    alpha: float
    last: int | None
    n_units: int
    t2_limit: float
    residual_limit: float
    beyond: dict[str, int]
    farthest: pd.DataFrame
    notes: tuple[str, ...]
    clouds: tuple[Cloud, ...]

    def summary(self) -> list[str]:
        """For each limit, a sentence on how many units pass it."""
        limits = {"t2": ("T²", self.t2_limit), "residual": ("Residual", self.residual_limit)}
        return [
            f"{words} over {limit:.4g}: {counted(self.beyond[key], 'unit')} ({self.beyond[key] / self.n_units:.2%})."
            for key, (words, limit) in limits.items()
            if limit == limit
        ] + [f"A normal batch has {100 * self.alpha:.3g}% over a limit."]

    def __repr__(self) -> str:
        title = f"Control chart of {counted(self.n_units, 'unit')} of {self.name}, in {listed(self.dimensions, 4)}"
        return "\n".join([title, *self.summary(), *self.notes, "", self.farthest.to_string(float_format="%.4g")])


def t_squared(fit: Fit, data: Any = None) -> Any:
    """Each row's `t2`, the sum of its squared scores over their eigenvalues, and its `residual` distance off them."""
    check_principal(fit, "t_squared")
    return fit.map_rows(data, ("t2", "residual"), ["t2", "residual"])


def t2_limit(fit: Fit, alpha: float, *, fitted: bool) -> float:
    """(n - 1)^2 / n times a quantile of Beta(r / 2, (n - r - 1) / 2), at ddof=1. New rows have a multiple of F."""
    units, dimensions = fit.n_units, fit.rank
    freedom, divisor = units - count_means(fit), units - fit.problem.ddof
    if freedom <= dimensions:
        raise ValueError(f"{counted(units, 'unit')} are too few for a limit in {counted(dimensions, 'dimension')}.")
    quantile = betainccinv(dimensions / 2, (freedom - dimensions + (not fitted)) / 2, alpha)
    return float(
        divisor * (freedom / units * quantile if fitted else (2 - freedom / units) * quantile / (1 - quantile))
    )


def residual_limit(fit: Fit, alpha: float) -> float:
    """The squared residual is a sum of eigenvalues times chi-squares. This matches its first three moments."""
    if not len(eigenvalues := rest(fit)):
        return np.nan
    first, second, third = (((eigenvalues / eigenvalues.max()) ** power).sum() for power in (1, 2, 3))
    freedom = second**3 / third**2
    return float(np.sqrt(eigenvalues.max() * (first + (chdtri(freedom, alpha) - freedom) * third / second)))


def _count(limits: tuple[float, ...], first: int, t2: np.ndarray, residual: np.ndarray) -> np.ndarray:
    inside, off = t2 > np.float64(limits[0]), residual > np.float64(limits[1])
    return np.array([np.count_nonzero(each) for each in (t2 == t2, inside, off, inside & off)])


def control_chart(
    fit: Fit, data: Any = None, *, alpha: float = 0.01, within: Any = None, last: int | None = None
) -> ControlChart:
    """Every unit's T-squared and residual, in the order of the rows, against their limits.

    Args:
        data: New rows to judge. Their limit is wider than that of the fitted rows, which drew the fit toward them.
        alpha: The share of a normal batch that passes each limit.
        within: As in `outliers`.
        last: Also chart each unit's predictivity in so many last components against its distance.
    """
    check_alpha(alpha)
    check_principal(fit := pooled(fit, within), "control_chart")
    tail = None if last is None else last_view(fit, last).mapper(data)
    mapper, fitted = fit.mapper(data), data is None and not isinstance(fit, RobustFit)
    limits = {"t2": t2_limit(fit, alpha, fitted=fitted), "residual": residual_limit(fit, alpha)}
    charted = [name for name, limit in limits.items() if limit == limit]
    tops = dict(zip(charted, first_rows(mapper, _NAMED, *map(Ranking, charted)), strict=True))
    farthest = _named(mapper, np.concatenate(list(tops.values())), ("t2", "residual"))
    ends = {name: (0.0, _end(farthest[name], limits[name])) for name in charted}
    ends["row"] = (-0.5, mapper.feed.table.n_rows - 0.5)
    panels = [Panel("row", name, np.array([ends["row"], ends[name]], float), 640, 150) for name in charted]
    if len(charted) == 2:
        panels.append(Panel("t2", "residual", np.array([ends["t2"], ends["residual"]], float), 290, 200))
    counts, *rasters = tally(mapper, ("t2", "residual"), partial(_count, tuple(limits.values())), panels)
    clouds = [
        _cloud(mapper, panel, raster, farthest[farthest["row"].isin(tops[panel.y])] if panel.x == "row" else farthest)
        for panel, raster in zip(panels, rasters, strict=True)
    ]
    if tail is not None:
        clouds.append(_last_cloud(tail))
    notes = [f"The limit of T² is for {'the fitted rows' if fitted else 'rows that had no part in the fit'}."]
    if fit.solver != "exact":
        notes.append("The residual's limit is approximate: the randomized solver has not found the other eigenvalues.")
    if fit.account.with_gaps or (data is not None and mapper.model is not None):
        notes.append("A row with gaps is judged at its expectation, so it passes the limits less often.")
    beyond = dict(zip(("t2", "residual", "both"), counts[1:].tolist(), strict=True))
    found = int(counts[0]), limits["t2"], limits["residual"], beyond, farthest, (*notes, *fit.notes), tuple(clouds)
    return ControlChart(mapper.feed.table.name, tuple(fit.names), alpha, last, *found)


def _end(largest: pd.Series, limit: float) -> float:
    """Where a frame ends: it holds the limit, and the largest values unless those are both few and wild."""
    reach = max(_REACH * limit, 3 * largest.nlargest(_NAMED).min() * (len(largest) >= _NAMED))
    return 1.08 * float(np.clip(largest.max(), limit, reach))


def _named(mapper: Mapper, rows: np.ndarray, wanted: tuple[str, ...]) -> pd.DataFrame:
    if not len(rows := np.unique(rows)):
        raise ValueError("No row has enough observed values to be judged.")
    found = measured(mapper, rows, wanted).set_axis(pd.Index(row_names(mapper.feed.table, rows), name="unit"))
    return found.assign(row=rows)[["row", *wanted]]


def _cloud(mapper: Mapper, panel: Panel, counts: np.ndarray, named: pd.DataFrame) -> Cloud:
    points, pair = None, [panel.x, panel.y]
    if (n_rows := mapper.feed.table.n_rows) <= MOST_LISTED:
        every = measured(mapper, rows := np.arange(n_rows), tuple(named.columns[1:]))
        points = every.assign(row=rows)[pair].dropna().to_numpy(float)
    return Cloud(panel, counts, points, dict(zip(named.index, named[pair].to_numpy(float), strict=True)))


def _nothing(*results: Any) -> int:
    return 0


def _last_cloud(tail: Mapper) -> Cloud:
    wanted = ("distance", "predictivity")
    most, farthest, clearest = first_rows(tail, _NAMED, *map(Ranking, ("t2", *wanted)))
    named = _named(tail, np.append(most, farthest[:1]), wanted)
    right = _end(named["distance"], np.sqrt(chdtri(float(tail.row_map.freedom), 0.01)))
    highest = _named(tail, clearest[:1], wanted)["predictivity"].item()
    panel = Panel(*wanted, np.array([[0, right], [0, 1.08 * highest or 1]], float), 290, 200)
    return _cloud(tail, panel, tally(tail, wanted, _nothing, [panel])[1], named)
