"""Principal components of the minimum covariance determinant estimate, which outliers cannot mask themselves from."""

from dataclasses import dataclass, replace
from inspect import signature
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import qr

from jaxbiplot.engine.devices import quiet_blas
from jaxbiplot.engine.rows import cells
from jaxbiplot.methods.concentration import correction, least_determinant, standardized, subset_size
from jaxbiplot.methods.exact import Batch, solve_batch
from jaxbiplot.methods.fit import Fit
from jaxbiplot.methods.pca import pca
from jaxbiplot.methods.refitting import Trimmed, fit_again, flag, inflated, own_feed, recast
from jaxbiplot.methods.storable import storable
from jaxbiplot.methods.summary import summarize
from jaxbiplot.summaries import Summary
from jaxbiplot.tables.reading import read
from jaxbiplot.wording import counted, listed

ALPHA = 0.025  # The tail probability past which a unit is left out of the reweighted estimate.
MOST_SEARCHED = 50_000  # Units.
MOST_VARIABLES = 256
_ROUNDS = 6  # Of reweighting, at most, after a search among filled rows.


@storable
@dataclass(frozen=True, eq=False, repr=False)
class RobustFit(Trimmed):
    """The result of `robust_pca`.

    Attributes:
        support: As it was given.
        n_searched: The units that the raw estimate was sought among.
        approximate: Whether those were a sample, or had their gaps filled.
        raw_mean, raw_covariance: The estimate before reweighting, with its corrections.
    """

    method: ClassVar[str] = "robust_pca"
    look: ClassVar[str] = "trimmed.RobustLook"

    support: float
    n_searched: int
    approximate: bool
    raw_mean: np.ndarray
    raw_covariance: np.ndarray

    @property
    def treatment(self) -> str:
        return f"{super().treatment}, minimum covariance determinant"

    def summary(self, full: bool = False) -> Summary:
        return summarize(self, full, "Robust PCA")


def robust_pca(
    data: Any, variables: Any = None, rank: int | None = None, *, support: float = 0.5, **options: Any
) -> RobustFit:
    """PCA of the reweighted minimum covariance determinant (MCD) estimate of the mean and covariance.

    The raw estimate is that of the h units whose covariance matrix has the least determinant. It is sought among at
    most 50,000. Then all units within its 97.5% distance are fitted. Every row is mapped, so `outliers` lists the rest.

    Args:
        support: The share of the units that are trusted to be no outliers, from 0.5 to below 1.
        options: Any other argument of `pca`. `seed` sets the sample and the random starts.
    """
    if not isinstance(support, Real) or not 0.5 <= support < 1:
        raise ValueError(f"support={support!r} is not a share from 0.5 to below 1.")
    if options.pop("solver", "exact") not in ("auto", "exact"):
        raise ValueError("The robust fit needs the whole covariance matrix, so it has no randomized solver.")
    reading = {name: options.pop(name) for name in list(options) if name not in signature(pca).parameters}
    table = read(data, variables, labels=options.pop("supplementary", None), **reading)
    if table.grid is None:  # A grid may have few cells once its mask is known.
        _check_width(len(table.variables))
    return make_robust(pca(table, None, rank, **options), float(support))


def _check_width(width: int) -> None:
    if width > MOST_VARIABLES:
        raise ValueError(
            f"The robust fit takes up to {MOST_VARIABLES} variables, not {width:,}. Fit it to the scores of a `pca`."
        )


def make_robust(plain: Fit, support: float) -> RobustFit:
    """The robust fit of the rows of an ordinary one, which has settled the codes, gaps and rank."""
    _check_width(len(plain.variables))
    width = int((plain.std > 0).sum()) if plain.spectrum.whitener is None else plain.distance_rank
    if plain.spectrum.whitener is None or plain.n_units < 2 * width + 2:
        raise ValueError(
            f"The robust fit of {counted(width, 'variable')} needs at least {2 * width + 2} units"
            f"{', or more with gaps' * bool(plain.account.with_gaps)}, and there are {plain.n_units:,}."
        )
    complete = plain.n_units - plain.account.with_gaps
    filled = complete < min(max(10 * width, plain.n_units / 4), 100 * width, plain.n_units)
    rows = _sample(plain, plain.n_units if filled else complete, filled)
    sampled = len(rows) < (plain.n_units if filled else complete)
    with quiet_blas(16 * width):  # The search multiplies thousands of rows, and runs no kernel.
        raw = _raw_fit(plain, rows, support, 1e-4 if sampled else 1e-12)
    factor, fit = correction(plain.n_units, width, 1 - ALPHA, support, reweighted=True), raw
    for _ in range(_ROUNDS if filled else 1):
        before, fit = fit.n_units, fit_again(plain, flag(fit, ALPHA))
        fit = replace(fit, spectrum=inflated(fit.spectrum, factor, fit.standardized))
        if abs(fit.n_units - before) <= before // 1000:
            break
    dropped = plain.n_units - fit.n_units
    kind = "unit" if filled or not plain.account.with_gaps else "complete unit"
    said = [
        f"The least determinant was sought among {'a sample of' if sampled else 'all'} {counted(len(rows), kind)}"
        f"{', with medians in their gaps' * filled}{', so it is approximate' * (sampled or filled)}.",
        f"Not fitted: {counted(dropped, 'unit')} ({dropped / plain.n_units:.1%}) beyond its {1 - ALPHA:.1%} distance, "
        f"where a normal batch has about {ALPHA:.1%}.",
    ]
    own = {"n_searched": len(rows), "approximate": sampled or filled, "raw_covariance": raw.covariance}
    return recast(fit, RobustFit, said, n_dropped=dropped, support=support, raw_mean=raw.mean, **own)


def untrimmed(fit: RobustFit) -> Fit:
    """The fit with the weights and notes that its rows had before any was dropped, to be made again."""
    feed = own_feed(fit)
    assert fit.source is not None and feed.weights is not None
    weights = feed.weights.select(feed.weights.names[1:]) if fit.account.weighted else None
    source = fit.source._replace(feed=replace(feed, weights=weights))
    return replace(fit, source=source, account=replace(fit.account, notes=fit.account.notes[:-2]))


def _sample(fit: Fit, usable: int, filled: bool) -> np.ndarray:
    """All of the `usable` rows, or about MOST_SEARCHED of them, spread over the table."""
    feed, found = own_feed(fit), []
    n_rows, random = feed.table.n_rows, np.random.default_rng(fit.problem.seed)
    size = min(n_rows * MOST_SEARCHED // usable, n_rows)
    for first in range(0, size, 4 * MOST_SEARCHED):
        edges = (np.arange(first, min(first + 4 * MOST_SEARCHED, size) + 1) * (n_rows / size)).round().astype(int)
        rows = random.integers(edges[:-1], edges[1:])
        values = cells(fit.mapper().on(feed.table.numbers.take(rows)))
        used = (values == values).sum(1) >= (fit.account.min_observed if filled else len(fit.variables))
        if feed.weights is not None:
            used &= feed.weights.take(rows).to_numpy().all(1)
        found.append(values[used])
    values = np.concatenate(found)
    return np.where(np.isnan(values), np.nanmedian(values, axis=0), values) if filled else values


def _raw_fit(plain: Fit, rows: np.ndarray, support: float, tolerance: float) -> Fit:
    """The fit of the h rows, bound to the whole table."""
    width, spectrum = plain.distance_rank, plain.spectrum
    unit_loadings = spectrum.loadings.T / np.where(plain.std > 0, plain.std, np.inf)
    independent = np.sort(qr(unit_loadings, mode="r", pivoting=True)[1][:width])
    z, h = standardized(rows[:, independent]), subset_size(len(rows), width, support)
    chosen = least_determinant(z, h, plain.problem.seed, tolerance)
    subset = rows[chosen]
    shift = (subset - subset[0]).mean(0)
    root = (subset - subset[0] - shift) * np.sqrt(
        correction(len(rows), width, h / len(rows), support, reweighted=False) / (h - 1)
    )
    batch = Batch(h, h, subset[0], shift, root, spectrum.epsilon, subset.min(0), subset.max(0))
    problem = plain.problem._replace(rank=1, ddof=0, column_weights=None)
    if np.ptp(z[chosen], axis=0).all():
        raw = replace(plain, spectrum=solve_batch(batch, problem), dims=(1,))
        if raw.distance_rank >= width:
            return raw
    normal = abs(np.linalg.eigh(np.atleast_2d(np.cov(z[chosen].T)))[1][:, 0])
    names = [plain.variables[j] for j in independent[normal > 0.05 * normal.max()]]
    what = "have one value of" if len(names) == 1 else "obey an exact linear relation among"
    raise ValueError(
        f"At least {h / len(rows):.0%} of the units {what} {listed(names, 6, quote=True)}, so the least determinant is "
        "zero and all others would be infinitely far. Raise support=, or leave out that variable."
    )
