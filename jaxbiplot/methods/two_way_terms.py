"""The variables' side of each two-way model, by alternating least squares.

A step needs only `Sums`. For complete rows those follow from the mean and covariance, so the table is not read again.
"""

from collections.abc import Callable, Hashable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from jaxbiplot.methods.fit import Fit
from jaxbiplot.methods.spectrum import signs
from jaxbiplot.methods.storable import storable
from jaxbiplot.tables.roles import month_number
from jaxbiplot.tables.store import Columns
from jaxbiplot_kernels.two_way import Sums, Terms


class Form(NamedTuple):
    formula: str
    effects: tuple[str, ...]  # Each unit's.
    each: int  # The parameters for each variable,
    fixed: int  # less those that the units' effects absorb.


FORMS = {  # The simplest first.
    "additive": Form("z = mean + a(unit) + b(variable)", ("effect",), 1, 1),
    "tukey": Form("z = mean + a(unit) + b(variable) + k a b", ("effect",), 1, 0),
    "harmonic": Form("z = level + amplitude cos(angle - phase)", ("level", "amplitude", "phase"), 0, 0),
    "column_regression": Form("z = c(variable) + d(variable) a(unit)", ("effect",), 2, 2),
    "row_regression": Form("z = level(unit) + slope(unit) b(variable)", ("level", "slope"), 1, 2),
}


@storable
class ColumnTerms(NamedTuple):
    """`pattern` is d, b or the angles, by the model. `free` says that the angles are estimated."""

    kind: str
    offset: np.ndarray
    pattern: np.ndarray
    k: float = 0.0
    free: bool = False

    def terms(self, least: int = 1) -> Terms:
        ones, level = np.ones_like(self.offset), self.offset.mean()
        if self.kind in ("additive", "tukey"):
            return Terms(self.offset, (1 + self.k * (self.offset - level))[None], ones[None], least)
        if self.kind == "column_regression":
            return Terms(self.offset, self.pattern[None], self.pattern[None], least)
        waves = [np.cos(self.pattern), np.sin(self.pattern)] if self.kind == "harmonic" else [self.pattern]
        return Terms(self.offset, basis := np.array([ones, *waves]), basis, least, level)

    def freedom(self, sums: Sums) -> int:
        """Of the residuals."""
        form, (rows, cells), width = FORMS[self.kind], sums.counts, len(self.offset)
        return int(cells - rows * len(form.effects) - (form.each + self.free) * width + form.fixed + self.free)


class Root(NamedTuple):
    """A table's mean, and L with L L' its covariance. `rest` is the variance that a randomized fit leaves out of L."""

    mean: np.ndarray
    root: np.ndarray
    rest: np.ndarray
    count: int  # type: ignore[assignment]

    @classmethod
    def of(cls, fit: Fit) -> "Root":
        share, loadings = 1 - fit.problem.ddof / fit.n_units, fit.spectrum.loadings
        rest = (fit.spectrum.variances - (loadings**2).sum(1)).clip(0) * (fit.solver != "exact")
        return cls(fit.mean, loadings * np.sqrt(share), rest * share, fit.n_units)

    def about(self, offset: Any) -> np.ndarray:
        """R with R R' the mean products of the rows less `offset`."""
        return np.column_stack([self.mean - offset, self.root])

    def sums(self, terms: Terms) -> Sums:
        """As for rows whose weights add to 1."""
        y, width = self.about(terms.offset), len(self.mean)
        effects = np.linalg.lstsq(terms.probes @ terms.basis.T, terms.probes @ y)[0]
        x, r = np.vstack([np.eye(1, y.shape[1]), effects]), y - terms.basis.T @ effects
        gram, counts = np.repeat((x @ x.T)[..., None], width, 2), self.count * np.array([1, width])
        return Sums(gram, x @ r.T, (r * r).sum(1) + self.rest, y[:, 0], (y * y).sum(1) + self.rest, x[:, 0], counts)


def total_squares(columns: ColumnTerms, sums: Sums) -> np.ndarray:
    """Each variable's sum of squares about the grand mean."""
    weights, offset = sums.gram[0, 0], columns.offset - columns.offset.mean()
    offset = offset - (sums.first + weights * offset).sum() / weights.sum()
    return sums.second + 2 * offset * sums.first + weights * offset**2


def choose_angles(fit: Fit, angles: Any, period: Any) -> np.ndarray:
    """Those given; or else by the calendar, if all variables are months; or else in equal steps around one cycle."""
    read: Sequence[Hashable] = fit.account.columns
    months = [month_number(name) for name in read]
    if angles is not None and period is not None and not isinstance(angles, str):
        raise ValueError("Pass angles= or period=, not both.")
    if period is not None and not (isinstance(period, Real) and 2 < float(period) < np.inf):
        raise ValueError(f"period={period!r} is not a number of variables above 2.")
    if angles is None or (isinstance(angles, str) and angles == "fit"):
        dated = period is None and None not in months
        angles = np.array(months) * np.pi / 6 if dated else 2 * np.pi * np.arange(len(read)) / (period or len(read))
    elif hasattr(angles, "items"):
        angles = [angles.get(name, np.nan) for name in read]
    if isinstance(angles, str) or np.shape(angles) != (len(read),) or not np.isfinite(np.array(angles, float)).all():
        raise ValueError(f'angles= must be "fit", or one angle in radians for each of the {len(read):,} variables.')
    return np.array(angles, float)[Columns(tuple(read)).positions(fit.variables)]


def estimate(kind: str, root: Root, angles: np.ndarray, *, free: bool = False) -> ColumnTerms:
    """The least-squares terms of a complete table. Only free angles need an iteration."""
    mean, level = root.mean, np.full_like(root.mean, root.mean.mean())
    if kind == "additive":
        return ColumnTerms(kind, mean, 0 * mean)
    if kind == "tukey":
        b, a = mean - level, root.root.mean(0)
        size = np.linalg.norm(root.about(level))
        slight = min(np.linalg.norm(a), np.linalg.norm(b)) < 1e-9 * size
        return ColumnTerms(kind, mean, 0 * mean, 0.0 if slight else float(b @ root.root @ a / (a @ a) / (b @ b)))
    if kind == "column_regression":
        return ColumnTerms(kind, mean, _leading(root.root, 1)[:, 0])
    if kind == "harmonic" and not free:
        return ColumnTerms(kind, level, angles)
    swings = root.about(level) - root.about(level).mean(0)
    if kind == "row_regression":
        b = _leading(swings, 1)[:, 0]
        return ColumnTerms(kind, level, b if b @ swings[:, 0] >= 0 else -b)
    starts = angles, np.arctan2(*_leading(swings, 2).T)
    found = [settle(ColumnTerms(kind, level, start, free=True), root.sums, 2000) for start in starts]
    if not (settled := [each for each in found if each is not None]):
        raise ValueError("The angles do not settle: the arrowheads lie on no ellipse. Give angles=, or leave it out.")
    best = min(settled, key=lambda each: each[1].squares.sum())[0]
    # Least squares leaves the direction and the origin open. They are taken as near to the usual ones as can be.
    fits = [(np.exp(1j * (angles - way * best.pattern)).sum(), way) for way in (1, -1)]
    turn, way = max(fits, key=lambda each: abs(each[0]))
    return best._replace(pattern=angles + np.angle(np.exp(1j * (way * best.pattern + np.angle(turn) - angles))))


def _leading(matrix: np.ndarray, count: int) -> np.ndarray:
    """The first left singular vectors, with a mean square of 1."""
    vectors = np.linalg.svd(matrix, full_matrices=False)[0][:, :count]
    return vectors * signs(vectors) * np.sqrt(len(matrix))


def settle(columns: ColumnTerms, measure: Callable[[Terms], Sums], most: int) -> tuple[ColumnTerms, Sums] | None:
    """Alternate until no variable's fitted values move by 1e-8 of the table's spread. None if `most` steps fail to."""
    if columns.free:
        return _find_angles(columns, measure, most)
    for _ in range(most):
        sums = measure(before := columns.terms())
        after = (stepped := _step(columns, sums)).terms()
        move, weight = np.vstack([after.offset - before.offset, after.basis - before.basis]), sums.gram[0, 0].sum()
        spread = total_squares(columns, sums).sum() / weight
        slack = 1e-16 * spread + (1e-15 * abs(columns.offset).max()) ** 2
        if (np.einsum("jv,jk,kv->v", move, sums.gram.sum(2) / weight, move) <= slack).all():
            return columns, sums
        columns = stepped
    return None


def _find_angles(columns: ColumnTerms, measure: Callable[[Terms], Sums], most: int) -> tuple[ColumnTerms, Sums] | None:
    """By quasi-Newton steps: on a thin ellipse, as a year's is, alternating would take thousands."""
    total = total_squares(columns, measure(columns.terms())).sum()

    def loss(angles: np.ndarray) -> tuple[float, np.ndarray]:
        sums = measure(columns._replace(pattern=angles).terms())
        pull = np.sin(angles) * sums.gradient[2] - np.cos(angles) * sums.gradient[3]
        return sums.squares.sum() / total, 2 * pull / total

    limits = {"ftol": 0, "gtol": 1e-11, "maxfun": most, "maxcor": 30}
    best = minimize(loss, columns.pattern, jac=True, method="L-BFGS-B", options=limits)
    found = columns._replace(pattern=best.x)
    # Where a parabola would fit better than any ellipse, the angles shrink toward one point.
    if abs(best.jac).max() > 1e-7 or np.linalg.cond(found.terms().basis) > 100:
        return None
    return found, measure(found.terms())


def _step(columns: ColumnTerms, sums: Sums) -> ColumnTerms:
    """Regress each variable's residuals on what its terms multiply, and move the units' mean effect into the offset."""
    kind, offset, pattern, k, _ = columns
    shift = sums.totals[1] / sums.totals[0]

    def slope(along: Any, axis: int | None = None) -> Any:
        """Of the residuals on `along @ x`, for each variable; or with axis=0, for all together."""
        along = np.array(np.broadcast_arrays(*along, offset)[:-1])
        rise, run = (along * sums.gradient).sum(0), np.einsum("jv,jkv,kv->v", along, sums.gram, along)
        rise, run = (rise, run) if axis is None else (rise.sum(), run.sum())
        return rise / np.where(run > 0, run, np.inf)

    if kind in ("additive", "tukey"):
        b = offset - offset.mean()
        moved = offset + slope([1, 0]) + shift * (1 + k * b)
        return columns._replace(offset=moved, k=float(k + slope([0, b], 0)) if k else 0.0)
    if kind == "column_regression":
        rise, more = (np.linalg.pinv(sums.gram.T, 1e-30) @ sums.gradient.T[..., None])[..., 0].T
        d = pattern + more
        return columns._replace(offset=offset + rise + shift * d, pattern=d / np.sqrt((d * d).mean()))
    if kind == "row_regression":
        b = pattern + slope([0, 0, 1])
        return columns._replace(pattern=(b - b.mean()) / b.std())
    return columns
