"""Tests of whether batches differ: in their means, pair by pair, and in their covariances."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from jaxbiplot.analysis.roy import roy_critical
from jaxbiplot.engine.batches import sum_complete
from jaxbiplot.methods.aod import CAUTION
from jaxbiplot.methods.canonical import CanonicalFit, whiten
from jaxbiplot.methods.fit import Fit
from jaxbiplot.methods.within import MOST_TOTALS, Within
from jaxbiplot.wording import counted, listed

MOST_COMPARED = 1000  # Groups, for the table of pairs.


@dataclass(frozen=True, eq=False, repr=False)
class Manova:
    """It prints as a summary.

    Attributes:
        tests: Wilks, Pillai, Lawley-Hotelling and Roy (as e / (1 + e)), with eta squared first and the F
            approximation after. Roy's p is a lower bound.
        pairs: For each two groups, the Mahalanobis distance, Hotelling's T^2 and its p. `significant` is Roy's
            simultaneous test at level `alpha`, and `disjoint` says whether the comparison circles are.
        box: Box's M, led by the largest ratio of two groups' generalized standard deviations.
        theta, radii: The critical value of Roy's root, and the circles that it gives.
    """

    tests: pd.DataFrame
    pairs: pd.DataFrame | None
    box: pd.Series | None
    alpha: float
    theta: float
    radii: np.ndarray
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """The results as plain values for JSON."""

        def plain(frame: Any) -> Any:
            if frame is None or frame.ndim == 1:
                return frame if frame is None else json.loads(frame.to_json(double_precision=15))
            return json.loads(frame.reset_index().to_json(orient="records", double_precision=15, default_handler=str))

        found = {name: plain(getattr(self, name)) for name in ("tests", "pairs", "box")}
        return found | {"alpha": self.alpha, "theta": self.theta, "notes": list(self.notes)}

    def __repr__(self) -> str:
        number = "{:.4g}".format
        parts = ["Equal means", self.tests.to_string(float_format=number, index_names=False)]
        if self.pairs is not None:
            shown = self.pairs if len(self.pairs) <= 15 else self.pairs.nlargest(15, "distance")
            which = "Pairs" if shown is self.pairs else f"The farthest 15 of {len(self.pairs):,} pairs"
            parts += [f"\n{which}; Roy's {100 * self.alpha:g}% point is {self.theta:.4g}"]
            parts += [shown.to_string(float_format=number, index_names=False)]
        if self.box is not None:
            parts += ["\nEqual covariances", self.box.to_frame().T.to_string(float_format=number)]
        return "\n".join([*parts, "", *self.notes])


def _evidence(fit: Fit) -> tuple[Within, np.ndarray]:
    """The moments of the units that are counted, and their whitener."""
    if not isinstance(fit, CanonicalFit):
        raise ValueError(f"The tests need a fit from `cva`, and this one is from `{fit.method}`.")
    within = fit.batches.evidence.keeping(fit.batches.evidence.counts > 0)
    if len(within.counts) < 2:
        raise ValueError(
            "The tests count complete rows, and need some in two groups. Leave out the sparsest variables."
        )
    if within.freedom < fit.distance_rank and within.unit == "row" and fit.account.with_gaps:
        raise ValueError(
            f"The tests count complete rows, and {counted(within.counts.sum(), 'complete row')} are too few for "
            f"{counted(fit.distance_rank, 'variable')}. Leave out the sparsest variables."
        )
    # Directions that the fit found to be rounding noise stay out.
    whitener, names = fit._whitener[0][0], tuple(f"CV{k + 1}" for k in range(fit.distance_rank))
    turned = replace(within, origin=np.zeros(len(names)), shifts=within.deviations @ whitener.T)
    turned = replace(turned, scatter=whitener @ within.scatter @ whitener.T)
    return within, whiten(turned, np.ones(len(names), bool), 1e-12, names)[0] @ whitener


def circles(fit: Fit, alpha: float, theta: float | None = None) -> tuple[float, np.ndarray]:
    """Roy's critical value, and the radii sqrt(f theta / (1 - theta) / 2n).

    Where the tests count other units than the rows drawn, the radii follow their largest spread in the plane.
    """
    if not 1e-6 <= alpha < 1 or not (theta is None or 0 < theta < 1):
        raise ValueError(f"alpha={alpha!r} must lie from 1e-6 to below 1, and theta={theta!r} between 0 and 1.")
    within, whitener = _evidence(fit)
    theta = theta or roy_critical(len(whitener), len(within.counts) - 1, within.freedom, alpha)
    spread = np.linalg.eigvalsh(fit.components.T @ within.covariance @ fit.components)[-1]
    assert isinstance(fit, CanonicalFit)
    sizes = fit.batches.evidence.sizes
    return theta, np.sqrt(spread * within.freedom * theta / (1 - theta) / np.where(sizes > 0, 2 * sizes, np.nan))


def manova(fit: Fit, alpha: float = 0.05, *, theta: float | None = None) -> Manova:
    """The tests of a `cva` fit. They count complete rows; or where the batches are paired, years or stations.

    Args:
        alpha: The level of the simultaneous comparisons.
        theta: Roy's critical value, as read from a chart. By default it is computed.
    """
    theta, radii = circles(fit, alpha, theta)
    assert isinstance(fit, CanonicalFit)
    within, whitener = _evidence(fit)
    means, width, freedom, sizes = within.deviations @ whitener.T, len(whitener), within.freedom, within.sizes
    roots = np.linalg.eigvalsh((means.T * sizes) @ means / freedom)[::-1][: len(means) - 1].clip(0)
    notes, pairs, tested = [], None, fit.batches.evidence.counts > 0
    if lacking := fit.batches.batching.keeping(~tested).names:
        notes.append(f"Not tested, with no complete row: {listed(lacking, 6)}.")
    if len(means) <= MOST_COMPARED:
        a, b = np.triu_indices(len(means), 1)
        squares, places = (((y[a] - y[b]) ** 2).sum(1) for y in (means, fit.centroids[tested]))
        t2, rest = squares / (1 / sizes[a] + 1 / sizes[b]), freedom - width + 1
        columns = {"distance": np.sqrt(squares), "T2": t2, "p": fdtrc(width, rest, t2 * rest / (freedom * width))}
        columns |= {
            "significant": t2 > freedom * theta / (1 - theta),
            "disjoint": np.sqrt(places) > radii[tested][a] + radii[tested][b],
        }
        names = fit.batches.index[tested]
        pairs = pd.DataFrame(columns, pd.MultiIndex.from_arrays([names[a], names[b]], names=["first", "second"]))
    else:
        notes.append(f"Pairs are listed for up to {MOST_COMPARED:,} groups.")
    try:
        box = _box(fit, within, whitener)
    except ValueError as error:
        box, notes = None, [*notes, f"Box's M is not defined: {error}."]
    unit = "complete row" if within.unit == "row" and fit.account.with_gaps else within.unit
    notes += [f"The tests count {counted(within.counts.sum(), unit)}.", CAUTION.format(unit=within.unit)]
    return Manova(_tests(roots, width, len(means) - 1, freedom), pairs, box, alpha, theta, radii, tuple(notes))


def _tests(roots: np.ndarray, p: int, q: int, f: int) -> pd.DataFrame:
    """For p variables, with q and f degrees of freedom. Each eta squared is also the effect that gives its F."""
    s, r, n = len(roots), max(p, q), (f - p - 1) / 2
    t = np.sqrt((p * p * q * q - 4) / (p * p + q * q - 5)) if p * p + q * q > 5 else 1
    log, pillai, trace = np.log1p(roots).sum(), (roots / (1 + roots)).sum(), roots.sum()
    rows = {  # The statistic, the ratio of explained to unexplained, and the degrees of freedom.
        "Wilks": (np.exp(-log), np.expm1(log / t), p * q, (f - (p - q + 1) / 2) * t - (p * q - 2) / 2),
        "Pillai": (pillai, pillai / (1 / (1 + roots)).sum(), s * r, s * (2 * n + s + 1)),
        "Lawley-Hotelling": (trace, trace / s, s * r, 2 * (s * n + 1)),
        "Roy": (roots[0] / (1 + roots[0]), roots[0], r, f - r + q),
    }
    statistic, ratio, first, second = np.array(list(rows.values())).T
    values = np.where(second > 0, ratio * second / first, np.nan)
    columns = {"eta2": ratio / (1 + ratio), "statistic": statistic, "F": values, "df1": first, "df2": second}
    return pd.DataFrame({**columns, "p": fdtrc(first, second, values)}, pd.Index(list(rows), name="test"))


def _box(fit: CanonicalFit, within: Within, whitener: np.ndarray) -> pd.Series:
    (rank, width), batching = whitener.shape, fit.batches.batching.keeping(fit.batches.evidence.counts > 0)
    if few := batching.keeping(within.counts <= rank).names:
        raise ValueError(f"it needs more than {counted(rank, within.unit)} in each group, unlike {listed(few, 4)}")
    if within.own is None:
        if fit.source is None:
            raise ValueError("it needs the rows, which a saved fit lacks")
        if len(batching) * width * width > MOST_TOTALS:
            raise ValueError(f"the groups' covariances would hold more than {MOST_TOTALS:,} numbers")
        feed = replace(fit.source.unchanged(), weights=fit.source.feed.weights)
        totals, _ = sum_complete(feed, batching, within.means, None, own=True, skip_gaps=True)
        within = replace(within, own=totals[:, width + 2 :].reshape(-1, width, width))
    covariances, freedoms = whitener @ within.covariances @ whitener.T, within.counts - 1
    values = np.linalg.eigvalsh(covariances)
    if flat := batching.keeping(values[:, 0] <= 1e-12 * values[:, -1]).names:
        raise ValueError(f"the covariance of {listed(flat, 4)} is singular")
    logs, pooled = np.log(values).sum(1), np.tensordot(freedoms / freedoms.sum(), covariances, 1)
    statistic = freedoms.sum() * np.linalg.slogdet(pooled)[1] - freedoms @ logs
    bias = (
        ((1 / freedoms).sum() - 1 / freedoms.sum()) * (2 * rank**2 + 3 * rank - 1) / (6 * (rank + 1) * (len(logs) - 1))
    )
    chi2, df = (1 - bias) * statistic, rank * (rank + 1) * (len(logs) - 1) / 2
    found = {"spread_ratio": np.exp(np.ptp(logs) / (2 * rank)), "M": statistic, "chi2": chi2, "df": df}
    return pd.Series({**found, "p": chdtrc(df, max(chi2, 0))}, name="Box")
