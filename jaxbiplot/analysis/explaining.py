"""Which variables make a unit unusual."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from jaxbiplot.analysis.outliers import chosen_rows, measured, pooled, rest, row_names
from jaxbiplot.engine.rows import cells
from jaxbiplot.methods.fit import Fit
from jaxbiplot.methods.refitting import check_alpha, check_principal
from jaxbiplot.tables.recipes import TransformedPiece, apply_recipe
from jaxbiplot.tables.store import Piece
from jaxbiplot.wording import counted

MOST_CELLS = 1 << 24  # Units times variables.
_SHOWN_UNITS, _SHOWN_VARIABLES = 20, 6


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """The result of `explain`. `plot` draws it.

    Attributes:
        units: Each unit's `row`, `distance`, `t2` and `residual`.
        table: For each unit and variable: `observed`, `expected`, and the `low` and `high` ends of two standard errors
            around that, in the variable's own units; `z`, their difference in standard errors; `cause`, whether it
            makes the unit unusual; `contribution`, whose squares add up to T-squared; and `residual`, whose squares add
            up to the squared residual.
    """

    figure: ClassVar[str] = "outliers.plot_explanation"

    name: str
    dimensions: tuple[str, ...]
    units: pd.DataFrame
    table: pd.DataFrame
    has_residuals: bool
    notes: tuple[str, ...]

    @property
    def causes(self) -> pd.DataFrame:
        """The rows of `table` that are causes."""
        return self.table[self.table["cause"]]

    def __repr__(self) -> str:
        lines = [f"Observed and expected values of {counted(len(self.units), 'unit')} of {self.name}", *self.notes]
        for name, distance in self.units["distance"].head(_SHOWN_UNITS).items():
            own = self.table.loc[name].query("cause").sort_values("z", key=abs, ascending=False)
            lines += ["", f"{name}: distance {distance:.3g}{', and no variable stands out' * own.empty}"]
            lines += [
                f"  {cell.Index}: {cell.observed:.6g}, expected {cell.expected:.6g} (z = {cell.z:+.1f})"
                for cell in own.head(_SHOWN_VARIABLES).itertuples()
            ]
            lines += [f"  and {len(own) - _SHOWN_VARIABLES:,} more"] * (len(own) > _SHOWN_VARIABLES)
        return "\n".join(
            lines + ["", f"and {len(self.units) - _SHOWN_UNITS:,} more"] * (len(self.units) > _SHOWN_UNITS)
        )


def explain(
    fit: Fit, k: int = 5, data: Any = None, *, units: Any = None, within: Any = None, alpha: float = 0.01
) -> Explanation:
    """Observed beside expected values for the k most unusual units, and each variable's contribution to T-squared.

    The variable that adds most to a unit's distance is set aside as a cause, again and again, until the rest of the
    unit has a tail probability above `alpha`. Each value is then expected from the other variables that are no causes,
    so that one wild value does not cast blame on its neighbors.

    Args:
        units: Explain these instead: rows of a result of `outliers`, or units named as for `neighbors`.
        within: As in `outliers`. Expected values then include the group's mean.
    """
    check_alpha(alpha)
    check_principal(fit := pooled(fit, within), "explain")
    mapper = fit.mapper(data)
    table, ranked = mapper.feed.table, chosen_rows(mapper, k, units)
    if len(ranked) * len(fit.variables) > MOST_CELLS:
        raise ValueError(f"{len(ranked):,} units have over {MOST_CELLS:,} values to explain. Choose fewer.")
    rows = np.sort(ranked)
    order, names = np.searchsorted(rows, ranked), pd.Index(row_names(table, ranked), name="unit")
    found = measured(
        mapper, rows, ("coordinates", "distance", "t2", "residual"), [*fit.names, "distance", "t2", "residual"]
    )
    if (unplaced := found["distance"].isna().to_numpy()[order]).all():
        raise ValueError("None of the units has enough observed values to be explained.")
    raw = table.store.select([*table.variables, *(g.columns if table.recipe and (g := table.recipe.groups) else ())])
    raw = raw.take(rows)
    piece = apply_recipe(raw, table.variables, table.recipe) if table.recipe else raw
    assert isinstance(piece, Piece)
    y, coordinates = cells(mapper.on(piece)) - fit.mean, found[fit.names].to_numpy(float)
    fitted = coordinates @ (fit.arrows * fit.spectrum.units[:, None]).T
    wide = fit.spectrum.whitener is None
    expected, error, cause = _from_the_plane(fit, y, fitted, alpha) if wide else _from_the_others(fit, y, alpha)

    def restored(deviations: np.ndarray) -> np.ndarray:
        values = deviations + fit.mean
        if isinstance(piece, TransformedPiece):
            piece.restore(values)
        return values

    ends = restored(expected - 2 * error), restored(expected + 2 * error)
    left, _, right = np.linalg.svd(fit.components, full_matrices=False)  # Rotated components are not orthogonal.
    columns = {
        "observed": np.where(np.isnan(y), np.nan, getattr(piece, "raw", piece).to_numpy()),
        "expected": restored(expected),
        "low": np.fmin(*ends),
        "high": np.fmax(*ends),
        "z": (y - expected) / np.where(error > 0, error, np.nan),
        "cause": cause,
        "contribution": coordinates @ (left @ right).T,
        "residual": (y - fitted) * fit.spectrum.multipliers,
    }
    order, names = order[~unplaced], names[~unplaced]
    variables = pd.Index(fit.variables, name="variable", tupleize_cols=False)
    codes = np.indices((len(names), len(variables))).reshape(2, -1)
    index = pd.MultiIndex([names, variables], codes, names=["unit", "variable"])
    long = pd.DataFrame({name: values[order].ravel() for name, values in columns.items()}, index)
    notes = [f"Expected from {'the dimensions kept' if wide else 'the other variables that are not causes'}."]
    if unplaced.any():
        notes.append(f"Not explained: {counted(unplaced.sum(), 'unit')} with too few values.")
    summary = found.assign(row=rows)[["row", "distance", "t2", "residual"]].iloc[order].set_axis(names)
    return Explanation(table.name, tuple(fit.names), summary, long, bool(len(rest(fit))), (*notes, *fit.notes))


def _from_the_plane(fit: Fit, y: np.ndarray, fitted: np.ndarray, alpha: float) -> tuple[np.ndarray, ...]:
    """A cause is a residual beyond Bonferroni's limit."""
    error = np.broadcast_to(fit.std * np.sqrt(np.nan_to_num(1 - fit.axis_predictivity).clip(1e-12)), y.shape)
    return fitted, error, abs(y - fitted) > -ndtri(alpha / 2 / y.shape[1]) * np.where(error > 0, error, np.inf)


def _from_the_others(fit: Fit, y: np.ndarray, alpha: float) -> tuple[np.ndarray, ...]:
    """Expected deviations, their standard errors, and the causes."""
    scale, correlation = np.where(fit.std > 0, fit.std, 1), np.nan_to_num(fit.correlation)
    root = fit.spectrum.loadings / scale[:, None]
    least = np.linalg.svd(root, compute_uv=False)[fit.distance_rank - 1]

    @lru_cache(4)
    def invert(pattern: bytes) -> tuple[np.ndarray, int]:
        """The precision matrix of the observed variables, with zeros for the others; and its rank."""
        seen = np.frombuffer(pattern, bool)[:, None]
        left, values, _ = np.linalg.svd(root * seen, full_matrices=False)
        whitener = (left * seen)[:, values > 1e-3 * least] / values[values > 1e-3 * least]
        return whitener @ whitener.T, whitener.shape[1]

    found = [_blame(np.where(fit.std > 0, row / scale, np.nan), correlation, invert, alpha) for row in y]
    expected, error, cause = map(np.array, zip(*found, strict=True))
    return expected * scale, error * scale, cause


def _blame(y: np.ndarray, correlation: np.ndarray, invert: Callable[..., Any], alpha: float) -> tuple[np.ndarray, ...]:
    """With P the precision matrix, setting variable v aside takes (P y)_v^2 / P_vv off the squared distance."""
    seen = y == y
    (precision, freedom), y, cause = invert(seen.tobytes()), np.nan_to_num(y), np.zeros(len(y), bool)
    floor = 1e-12 * np.diag(precision)
    while True:
        free = seen & ~cause & (np.diag(precision) > floor)
        pull, diagonal = precision @ (y := y * ~cause), np.where(free, np.diag(precision), np.inf)
        if not free.any() or freedom == 0 or chdtrc(freedom, max(y @ pull, 0)) >= alpha:
            break
        cause[worst := np.argmax(pull**2 / diagonal)] = True
        precision, freedom = precision - np.outer(precision[worst], precision[worst] / diagonal[worst]), freedom - 1
    variance = np.diag(correlation) - ((correlation @ precision) * correlation).sum(1)
    expected = np.where(free, y - pull / diagonal, correlation @ pull)
    return expected, np.sqrt(np.where(free, 1 / diagonal, variance.clip(0))), cause
