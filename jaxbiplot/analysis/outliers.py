"""The units that lie farthest from the centroid."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaincc, gammaln

from jaxbiplot.analysis.chosen import find_rows, words_for
from jaxbiplot.engine.extremes import Ranking, first_rows
from jaxbiplot.engine.rows import Mapper
from jaxbiplot.methods.fit import Fit
from jaxbiplot.methods.refitting import check_principal, fit_within
from jaxbiplot.methods.robust import RobustFit, make_robust, untrimmed
from jaxbiplot.methods.solving import check_count
from jaxbiplot.tables.frames import FrameStore
from jaxbiplot.tables.naming import label_frame, unit_names
from jaxbiplot.tables.reading import as_list
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import check_choice, counted, listed

MOST_LISTED = 3000  # A table with no more rows is held, named and drawn unit by unit.


def surprise(distance: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """-log P(chi-squared > distance^2). It keeps rising where the probability itself underflows."""
    a, x = np.maximum(freedom, 1) / 2, distance**2 / 2
    tail = gammaincc(a, x)
    with np.errstate(divide="ignore", invalid="ignore"):
        asymptotic = x - a * np.log(x) + gammaln(a) + np.log(x + 1 - a + (a - 1) / (x + 3 - a))
        return np.where(tail > 1e-290, -np.log(tail), np.where(np.isinf(x), np.inf, asymptotic))


def outliers(
    fit: Fit, k: int = 10, data: Any = None, *, within: Any = None, by: str = "distance", last: int | None = None
) -> pd.DataFrame:
    """The k most unusual units, most unusual first.

    They rank by the chi-squared tail probability of their standardized distance, on as many degrees of freedom as
    they have observed, so that rows with gaps compete fairly. Among complete rows that is the order of the distances.

    Args:
        within: A label, or several. Each unit is then measured from the mean of its own group, such as its station, on
            the pooled within-group covariance.
        by: "t2" ranks by T-squared in the dimensions kept, and "residual" by the distance off them; both add those two
            columns. "last" ranks by T-squared in the last components, where a unit breaks the pattern of correlations.
        last: How many components are the last: by default one. It adds the columns `last_t2` and `last_predictivity`.

    Returns:
        Their labels, the columns of `fit.project`, `freedom` and `probability`. The index is the data frame's own,
        or else the row's number, from 0. Fits of groups, counts or categories have no `probability`.
    """
    check_count("k", k, 1)
    check_choice("by", by, ("distance", "t2", "residual", "last"))
    fit = pooled(fit, within)
    mapper = fit.mapper(data)
    table, measures = mapper.feed.table, list(fit.measures)
    tail = last_view(fit, 1 if last is None else last).mapper(data) if by == "last" or last is not None else None
    if by in ("t2", "residual"):
        check_principal(fit, f"by={by!r}")
        measures += [name for name in ("t2", "residual") if name not in measures]
    if by == "residual" and not len(rest(fit)):
        raise ValueError("The fit keeps every dimension, so there are no residuals to rank by. Use a lower rank.")
    ranked = rank(tail, k, "t2") if tail and by == "last" else rank(mapper, k, by)
    rows = np.sort(ranked)
    results = measured(mapper, rows, ("coordinates", *measures, "freedom"), [*fit.names, *measures, "freedom"])
    results = results.astype({"freedom": int})
    results["probability"] = np.exp(-surprise(results["distance"].to_numpy(float), results["freedom"].to_numpy()))
    if not fit.normal_distances:
        results = results.drop(columns=["probability", *["freedom"] * (fit.method in ("ca", "mca"))])
    if tail is not None:
        results = results.join(measured(tail, rows, ("t2", "predictivity"), ["last_t2", "last_predictivity"]))
    if table.labels:
        labels = table.store.select(table.labels).take(rows).to_pandas().reset_index(drop=True)
        results = pd.concat([label_frame(labels, results.columns, with_index=False), results], axis=1)
    results.index = table.store.frame.index[rows] if isinstance(table.store, FrameStore) else pd.Index(rows, name="row")
    return results.iloc[np.searchsorted(rows, ranked)]


def last_predictivity(fit: Fit, last: int = 1, data: Any = None) -> Any:
    """The share of each unit's squared deviation that lies in the last components, where most units have least."""
    return last_view(fit, last).map_rows(data, ("predictivity",), "last_predictivity")


def last_view(fit: Fit, last: int) -> Fit:
    """The fit in its last dimensions above rounding error."""
    check_count("last", last, 1)
    check_principal(fit, "Finding the last components")
    if fit.spectrum.whitener is None or fit.spectrum.rotation is not None:
        raise ValueError(
            "A wide, randomized or rotated fit does not know its last components. Its residual holds all that are not "
            'kept: use by="residual".'
        )
    known = fit.spectrum.vectors.shape[1]
    if last >= known:
        raise ValueError(f"last={last} is too many: the fit has {counted(known, 'dimension')} in all.")
    return fit.view(*range(known - last + 1, known + 1))


def rest(fit: Fit) -> np.ndarray:
    """The eigenvalues that are not kept. Those that the randomized solver did not find are taken as its next one."""
    spectrum, chosen = fit.spectrum, np.array(fit.dims) - 1
    if spectrum.rotation is None:
        known = np.delete(fit.eigenvalues, chosen)
    else:
        known = np.linalg.svd(np.delete(spectrum.loadings.T, chosen, 0) * spectrum.multipliers, compute_uv=False) ** 2
    left = spectrum.trace - fit.variances.sum() - known.sum()
    if fit.solver != "exact" and left > 1e-6 * spectrum.trace:
        count = int(np.clip(left / max(spectrum.following, 1e-300), 1, len(fit.variables)))
        known = np.append(known, np.full(count, left / count))
    return known[known > 0]


def pooled(fit: Fit, within: Any) -> Fit:
    """The fit that `within=` stands for."""
    if not isinstance(fit, Fit):
        raise TypeError(f"This takes a fit, such as pca(data), and not a {type(fit).__name__}.")
    if not (labels := as_list(within)):
        return fit
    if isinstance(fit, RobustFit):
        return make_robust(fit_within(untrimmed(fit), labels), fit.support)
    return fit_within(fit, labels)


def rank(mapper: Mapper, k: int, by: str = "distance", *, fairly: bool = True) -> np.ndarray:
    """Numbers of the k rows with the most of a result, most first. `fairly` ranks distances by their probability."""
    check_count("k", k, 1)
    return first_rows(mapper, int(k), Ranking(by, surprise if fairly and by == "distance" else None))[0]


def measured(mapper: Mapper, rows: np.ndarray, wanted: tuple[str, ...], names: Any = None) -> pd.DataFrame:
    """Results of some rows, which must ascend."""
    names = names or list(wanted)
    values = mapper.on(mapper.feed.table.numbers.take(rows)).array(*wanted) if len(rows) else np.empty((0, len(names)))
    return pd.DataFrame(values, columns=names)


def chosen_rows(mapper: Mapper, k: int, units: Any) -> np.ndarray:
    """The rows of `units`, which are names or rows of a result of `outliers`; or with None, the k most unusual."""
    table = mapper.feed.table
    if units is None:
        return rank(mapper, k)
    if not isinstance(units, pd.DataFrame):
        named = [units] if isinstance(units, tuple | Mapping) else as_list(units)
        rows = find_rows(table, named)[0] if named else np.empty(0, int)
    elif not isinstance(table.store, FrameStore):
        rows = pd.RangeIndex(table.n_rows).get_indexer(units.index)
    elif table.store.frame.index.is_unique:
        rows = table.store.frame.index.get_indexer(units.index)
    else:
        raise ValueError("The table's index repeats, so it does not say which rows these are. Pass k, or reset it.")
    if (rows < 0).any():
        raise ValueError(f"{table.name} has no row {listed(units.index[rows < 0], 4)}.")
    if not len(rows):
        raise ValueError("units= names no unit.")
    return pd.unique(rows)


def row_names(table: Table, rows: np.ndarray) -> list[str]:
    """Words for these rows, in their order, with no two alike."""
    small = table.n_rows <= MOST_LISTED and not pd.Index(every := unit_names(table)).has_duplicates
    names = [every[row] for row in rows] if small and table.labels else words_for(table, rows)
    repeated = pd.Index(names).duplicated(keep=False)
    return [f"{name} (row {row})" if again else name for name, row, again in zip(names, rows, repeated, strict=True)]
