"""A fit made again from its own source: without some rows, or within groups."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import compress
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy.special import chdtri

from jaxbiplot.engine.feed import Feed
from jaxbiplot.engine.tallies import tally
from jaxbiplot.methods.fit import Fit, make_fit
from jaxbiplot.methods.rotation import rotate
from jaxbiplot.methods.solving import solve
from jaxbiplot.methods.spectrum import Spectrum
from jaxbiplot.methods.storable import storable
from jaxbiplot.methods.summary import notes
from jaxbiplot.methods.transforms import with_recipe
from jaxbiplot.tables.dropped import Dropped, Run, pack
from jaxbiplot.wording import counted, listed


@dataclass(frozen=True, eq=False, repr=False)
class Trimmed(Fit):
    """A fit that `n_dropped` units had no part in. They keep their rows in every result, as supplementary units."""

    n_dropped: int

    @property
    def notes(self) -> list[str]:
        return notes(replace(self, account=replace(self.account, unweighted=self.account.unweighted - self.n_dropped)))

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"n_dropped": self.n_dropped}


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Refit(Trimmed):
    """`dropped` has the numbers of the rows that were dropped, from 0."""

    look: ClassVar[str] = "trimmed.RefitLook"

    dropped: np.ndarray


def recast[F: Fit](fit: Fit, kind: type[F], said: Sequence[str], **own: Any) -> F:
    """The fit as another class, with more notes."""
    account = replace(fit.account, notes=(*fit.account.notes, *said))
    common: dict[str, Any] = {field.name: getattr(fit, field.name) for field in fields(Fit)} | {"account": account}
    return kind(**common, **own)


def check_alpha(alpha: Any) -> None:
    if not isinstance(alpha, Real) or not 0 < float(alpha) < 1:
        raise ValueError(f"alpha={alpha!r} is not a probability between 0 and 1, such as 0.01.")


def cutoffs(fit: Fit, alpha: Any) -> np.ndarray:
    """The distance whose chi-squared tail probability is `alpha`, for 0, 1, 2, ... degrees of freedom."""
    return np.sqrt(chdtri(np.arange(fit.distance_rank + 1).clip(1), alpha))


def beyond(limits: np.ndarray, distance: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Whether each distance is over the limit for its freedom."""
    alike = freedom.min(initial=np.inf) == freedom.max(initial=0)
    return distance > limits.take((freedom[:1] if alike else freedom).astype(int), -1, mode="clip")


def _flag(limits: np.ndarray, first: int, distance: np.ndarray, freedom: np.ndarray) -> list[Run]:
    return [pack(first, beyond(limits, distance, freedom))]


def flag(fit: Fit, alpha: float) -> Dropped:
    """The rows whose distance has a tail probability below `alpha`."""
    mapper = fit.mapper()
    (runs,) = tally(mapper, ("distance", "freedom"), partial(_flag, cutoffs(fit, alpha)))
    return Dropped.of_runs(runs, mapper.feed.table.n_rows)


def inflated(spectrum: Spectrum, factor: float, standardize: bool) -> Spectrum:
    """The spectrum of `factor` times the covariance matrix."""
    root = factor**0.5
    unit = np.where((spectrum.variances > 0) & standardize, root, 1)
    gain = 1 if standardize else factor
    return replace(
        spectrum,
        variances=spectrum.variances * factor,
        units=spectrum.units * unit,
        multipliers=spectrum.multipliers / unit,
        eigenvalues=spectrum.eigenvalues * gain,
        following=spectrum.following * gain,
        axes=spectrum.axes / root,
        loadings=spectrum.loadings * root,
        covariance=None if spectrum.covariance is None else spectrum.covariance * factor,
        whitener=None if spectrum.whitener is None else spectrum.whitener / root,
    )


def count_means(fit: Fit) -> int:
    """How many means each variable of the fitted rows was centered on."""
    if fit.recipe is None or fit.recipe.means is None:
        return 1
    return int((np.isfinite(fit.recipe.means).sum(1) >= fit.account.min_observed).sum())


def check_principal(fit: Fit, what: str) -> None:
    if fit.method not in ("pca", "robust_pca"):
        raise ValueError(f"{what} needs a fit from `pca` or `robust_pca`, and this one is from `{fit.method}`.")


def own_feed(fit: Fit) -> Feed:
    """The feed that the fit was made from, with its weights."""
    check_principal(fit, "Fitting again, within groups or without some units,")
    if fit.source is None:
        raise ValueError("A loaded or merged fit has no rows of its own to fit again. Fit the table itself.")
    return replace(fit.source.unchanged(), weights=fit.source.feed.weights)


def fit_again(fit: Fit, dropped: Dropped | None = None, within: Sequence[Hashable] = ()) -> Fit:
    """The fit with the same arguments, and all means found anew. `within` adds to the labels of its anomalies."""
    feed, old = replace(own_feed(fit), screen=None), fit.account
    if dropped is not None:
        feed = replace(feed, weights=dropped.times(feed.weights))
    if within or (fit.recipe is not None and fit.recipe.groups is not None):
        feed = _centered_again(feed, within)
    if within and (recipe := feed.table.recipe) and len(recipe.groups or ()) == feed.table.n_rows:
        raise _too_few(fit, feed.table.n_rows, within)
    problem = fit.problem._replace(rank=fit.problem.rank and fit.spectrum.rank)
    solver = "auto" if fit.spectrum.filler is not None else fit.solver
    least = old.min_observed if old.missing == "fit" else None
    prepared, spectrum, problem = solve(feed, problem, solver, old.missing, least)
    turned = fit.spectrum.rotated_by == "turned"
    new = make_fit(prepared, spectrum if fit.spectrum.rotation is None or turned else rotate(spectrum), problem)
    new = new.turn(fit.spectrum.rotation) if turned else new
    recentered = feed.table.recipe is not None and fit.recipe is None
    account = replace(
        new.account,
        columns=old.columns,
        labels=old.labels,
        weighted=old.weighted,
        set_aside=old.set_aside + new.account.set_aside,
        unpaired=old.unpaired + new.account.unpaired,
        notes=tuple(dict.fromkeys(new.account.notes if recentered else old.notes + new.account.notes * bool(within))),
    )
    new = replace(new, account=account)
    return new.view(*fit.dims) if max(fit.dims) <= spectrum.vectors.shape[1] else new


def _centered_again(feed: Feed, within: Sequence[Hashable]) -> Feed:
    table, recipe = feed.table, feed.table.recipe
    if taken := [name for name in within if name in table.variables]:
        raise ValueError(f"within={taken[0]!r} is one of the fit's variables. Fit with it as supplementary=.")
    if recipe is None:
        return with_recipe(feed, None, within)
    if recipe.across is not None:
        raise ValueError("within= needs groups of rows, and this fit's anomalies are across its variables.")
    given = None if recipe.fence is not None else tuple(np.unique(recipe.codes[~np.isnan(recipe.codes)]).tolist())
    powers = {name: power for power, where in recipe.powers for name in compress(table.variables, where)}
    labels = [key.part or key.column for key in (recipe.groups.keys if recipe.groups else ())]
    raw = replace(feed, table=replace(table, recipe=None, na_values=given))
    return with_recipe(raw, powers or None, list(dict.fromkeys([*labels, *within])))


def _too_few(fit: Fit, groups: int, within: Sequence[Hashable]) -> ValueError:
    return ValueError(
        f"{counted(fit.n_units, 'unit')} in {counted(groups, 'group')} of {listed(within, quote=True)} are too few to "
        f"estimate the covariances of {counted(len(fit.variables), 'variable')} within them. Use a coarser label."
    )


def fit_within(fit: Fit, within: Sequence[Hashable]) -> Fit:
    """The fit of each unit less its group's mean. The covariance is pooled: its divisor is n - K for K groups."""
    new = fit_again(replace(fit, problem=fit.problem._replace(ddof=0)), within=within)
    units, groups = new.n_units, count_means(new)
    if units - groups <= (new.distance_rank if new.spectrum.whitener is not None else 0):
        raise _too_few(new, groups, within)
    spectrum = inflated(new.spectrum, units / (units - groups), new.standardized)
    new = replace(new, spectrum=spectrum, problem=new.problem._replace(ddof=groups))
    return recast(new, Fit, [f"Covariances are pooled within groups, on {units - groups:,} degrees of freedom."])
