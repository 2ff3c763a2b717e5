"""The most unusual units of any fit, each with its reasons in words."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbiplot.analysis.explaining import MOST_CELLS, explain
from jaxbiplot.analysis.outliers import chosen_rows, measured, outliers, row_names
from jaxbiplot.engine.rows import cells
from jaxbiplot.methods.ca import CAFit
from jaxbiplot.methods.canonical import GroupFit
from jaxbiplot.methods.factorial import ChiSquareFit, FactorialFit
from jaxbiplot.methods.fit import Fit
from jaxbiplot.methods.two_way import TwoWayFit
from jaxbiplot.tables.frames import FrameStore
from jaxbiplot.wording import counted

MOST_REASONS = 3
Reasons = list[tuple[str, str]]  # The name of a variable, and words on its value.


class Unusual(NamedTuple):
    """`probability` is NaN where the method's distances have no known distribution."""

    name: str
    labels: dict[Any, Any]
    distance: float
    probability: float
    reasons: Reasons


def unusual_units(fit: Fit, wanted: int | pd.DataFrame, data: Any = None) -> tuple[list[Unusual], list[str]]:
    """So many units, in one pass, or those of a result of `outliers`, in none; and sentences on how to read them."""
    found = wanted if isinstance(wanted, pd.DataFrame) else outliers(fit, wanted, data)
    if found.empty:
        return [], []
    mapper = fit.mapper(data)
    table = mapper.feed.table
    # Where a frame's index repeats, it doesn't say which rows were found, and they must be found again.
    known = not isinstance(table.store, FrameStore) or table.store.frame.index.is_unique
    rows = chosen_rows(mapper, len(found), found if known else None)
    distances = _in_order(measured(mapper, np.sort(rows), ("distance",)).to_numpy(), rows)[:, 0]
    if len(rows) != len(found) or not np.allclose(distances, found["distance"], rtol=1e-3):
        raise ValueError("outliers= is a result for another fit or other rows. Pass the number of units in its place.")
    count = max(MOST_CELLS // 4 // len(fit.variables), 1)
    if principal := fit.method in ("pca", "robust_pca"):
        reasons, how = _causes(fit, data, found[:count], known)
    else:
        reasons, how = (_worst_fitted if isinstance(fit, TwoWayFit) else _extremes)(fit, data, rows[:count])
    notes = [_meaning(fit), *how]
    if len(rows) > count:
        notes.append(f"The table is so wide that only the first {counted(count, 'unit')} are given reasons.")
    labels = found.iloc[:, : len(table.labels)].to_dict("records") or [{}] * len(rows)
    probabilities = found["probability"] if principal else [np.nan] * len(rows)
    padded = [*reasons, *[[]] * (len(rows) - len(reasons))]
    return list(map(Unusual, row_names(table, rows), labels, distances, probabilities, padded)), notes


def _in_order(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Results of the sorted rows, in the order of `rows`."""
    return values[np.searchsorted(np.sort(rows), rows)]


def _meaning(fit: Fit) -> str:
    if isinstance(fit, TwoWayFit):
        return "A unit's distance is the length of its residuals, in residual standard deviations."
    if isinstance(fit, ChiSquareFit):
        return "Distances are chi-square ones, from the centroid."
    if isinstance(fit, GroupFit):
        return "Distances are from the center of all the groups, and not from a unit's own group."
    return "Distances are standardized (Mahalanobis) ones, from the centroid."


def _largest(sizes: np.ndarray, most: int = MOST_REASONS) -> np.ndarray:
    sizes = np.nan_to_num(abs(sizes))
    order = np.argsort(-sizes, kind="stable")[:most]
    return order[sizes[order] > 0]


def _beside(value: float, word: str, other: float, z: float) -> str:
    """Two values, to three digits of their difference, so that pressures in pascals don't look alike."""
    gap = abs(value - other)
    form = f".{max(2 - int(np.floor(np.log10(gap))), 0)}f" if 1e-4 < gap < 1e9 else ".6g"
    return f"{value:{form}}, {word} {other:{form}} (z = {z:+.1f})"


def _causes(fit: Fit, data: Any, found: pd.DataFrame, known: bool) -> tuple[list[Reasons], list[str]]:
    why = explain(fit, len(found), data, units=found if known else None)

    def words(unit: pd.DataFrame, place: np.ndarray) -> Reasons:
        causes = unit[unit["cause"]]
        shown = causes.iloc[_largest(causes["z"].to_numpy())].itertuples()
        said = [(str(c.Index), _beside(c.observed, "expected", c.expected, c.z)) for c in shown]
        rest = [("", f"and {len(causes) - len(said):,} more")] * (len(causes) > len(said))
        # A wide fit's distance lies in the dimensions kept, and its causes off them.
        along = _largest(place, 1) if fit.spectrum.whitener is None else ()
        far = [(fit.names[k], f"{place[k]:+.1f} standard deviations") for k in along]
        return far + said + rest or [("", "No variable stands out.")]

    chance = "The probability is that of a unit as far out in a normal batch, where the least among n is about 1/n."
    units = (why.table.loc[name] for name in why.units.index)
    return list(map(words, units, found[fit.names].to_numpy())), [chance, why.notes[0]]


def _worst_fitted(fit: Fit, data: Any, rows: np.ndarray) -> tuple[list[Reasons], list[str]]:
    mapper = fit.mapper(data)
    residuals = mapper.on(mapper.feed.table.numbers.take(np.sort(rows))).array("residuals")
    reasons = [
        [(str(fit.variables[j]), f"{abs(e[j]):.4g} {'above' if e[j] > 0 else 'below'} the model") for j in _largest(e)]
        for e in _in_order(np.asarray(residuals), rows)
    ]
    return reasons, ["The reasons are its largest residuals.", *_as_fitted(fit.recipe)]


def _extremes(fit: Fit, data: Any, rows: np.ndarray) -> tuple[list[Reasons], list[str]]:
    mapper = Fit.mapper(fit, data)  # A method's own may map other columns than the variables.
    values = _in_order(cells(mapper.on(mapper.feed.table.numbers.take(np.sort(rows)))), rows)
    profiles = isinstance(fit, CAFit)
    categories = fit.is_category if isinstance(fit, FactorialFit) and not profiles else np.zeros(values.shape[1], bool)
    mean, scale = fit.mean, fit.spectrum.multipliers if profiles else 1 / np.where(fit.std > 0, fit.std, np.inf)

    def words(row: np.ndarray) -> Iterator[tuple[str, str]]:
        z = np.where(categories & (row <= mean), 0, (row - mean) * scale)
        for j in _largest(z):
            if profiles:
                yield (
                    str(fit.variables[j]),
                    f"{row[j] / row.sum():.1%} of the row, and {mean[j] / mean.sum():.1%} of all",
                )
            elif categories[j]:
                yield str(fit.variables[j]), f"as in {100 * mean[j]:.3g}% of the units"
            else:
                yield str(fit.variables[j]), _beside(row[j], "mean", mean[j], float(z[j]))

    kinds = ["rarest categories"] * bool(categories.any()) + ["most extreme values"] * (not categories.all())
    how = "the columns that add most to it" if profiles else f"a unit's {' and '.join(kinds)}, each taken alone"
    recipe = fit.recipe or getattr(getattr(fit, "derivation", None), "recipe", None)
    return [list(words(row)) for row in values], [f"The reasons are {how}.", *_as_fitted(recipe)]


def _as_fitted(recipe: Any) -> list[str]:
    changed = recipe is not None and (bool(recipe.powers) or recipe.means is not None)
    return ["Values are as they were fitted, after the transform or anomalies."] * changed
