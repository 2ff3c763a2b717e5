"""Biplots of the means of batches: the principal components of those means, in some metric."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from jaxbiplot.engine.batches import each_block
from jaxbiplot.engine.conditioning import Gappy, by_gaps
from jaxbiplot.engine.devices import quiet_blas
from jaxbiplot.engine.feed import Feed
from jaxbiplot.engine.rows import Mapper
from jaxbiplot.methods.acceleration import NOISE
from jaxbiplot.methods.batches import Batches, Gathered, gather
from jaxbiplot.methods.em import normal_model
from jaxbiplot.methods.exact import MOST_CONDITION_FOR_FLOAT32
from jaxbiplot.methods.fit import Fit, make_fit
from jaxbiplot.methods.preparation import fits_float32
from jaxbiplot.methods.row_maps import Whitening
from jaxbiplot.methods.spectrum import Problem, Spectrum, rounding_noise, signs, stored_epsilon
from jaxbiplot.methods.storable import storable
from jaxbiplot.methods.summary import (
    MOST_DIMENSIONS,
    describe,
    dimension_listing,
    heading,
    plain,
    quality_columns,
    variable_listing,
)
from jaxbiplot.methods.within import Within
from jaxbiplot.summaries import Summary
from jaxbiplot.wording import check_choice, counted, listed
from jaxbiplot_kernels.gaps import Normal
from jaxbiplot_kernels.projection import RowMap

WEIGHTINGS = ("weighted", "unweighted", "centered")
_EPSILON = np.finfo(float).eps


def contrasts(within: Within, weighting: str) -> tuple[np.ndarray, np.ndarray]:
    """The batches' means about the center that the weighting implies, and their weights."""
    deviations = within.deviations
    weights = within.sizes if weighting == "weighted" else np.ones(len(deviations))
    return deviations - deviations.mean(0) * (weighting == "centered"), weights


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.nan)


@dataclass(frozen=True, eq=False, repr=False)
class GroupFit(Fit):
    """A fit of batches. `scores` are the `coordinates`; a unit's predictivity is a share of its squared distance."""

    look: ClassVar[str] = "canonical.GroupLook"
    prefix: ClassVar[str]

    batches: Batches
    weighting: str

    @property
    def groups(self) -> tuple[Any, ...]:
        """Their names, in the order of `centroids`."""
        return self.batches.names

    @property
    def names(self) -> list[str]:
        return [f"{self.prefix}{number}" for number in self.dims]

    @property
    def centroids(self) -> np.ndarray:
        """Groups x rank: where their means are drawn. In CVA, Gabriel's J."""
        return self.offsets @ self.components

    @property
    def explained(self) -> np.ndarray:
        return self.eigenvalues / self.eigenvalues.sum()

    @property
    def quality(self) -> float:
        """The share of the variation between the groups in the dimensions kept."""
        return float(self.variances.sum() / self.eigenvalues.sum())

    @property
    def covariance_quality(self) -> float:
        return np.nan

    @property
    def original_quality(self) -> float:
        """The same share in the original variables, which depends on their units."""
        fitted, whole = self._between / self.spectrum.units**2
        return float(fitted.sum() / whole.sum())

    @property
    def axis_predictivity(self) -> np.ndarray:
        """The share of each variable's variation between the groups in the dimensions kept."""
        return _share(*self._between)

    @property
    def group_predictivity(self) -> np.ndarray:
        """The share of each group's squared distance from the center in the dimensions kept."""
        means = contrasts(self.batches.within, self.weighting)[0]
        return _share(((means @ self.components) ** 2).sum(1), ((means @ self._whitener[0][0].T) ** 2).sum(1))

    @property
    def adequacy(self) -> np.ndarray:
        return _share((self.components**2).sum(1), (self._whitener[0][0] ** 2).sum(0))

    @property
    def notes(self) -> list[str]:
        found, varies = self.batches.notes, self.spectrum.variances > 0
        if self.account.with_gaps:
            found.append("Rows with gaps are fitted from their observed values, by EM.")
        if not varies.all():
            found.append(
                f"Constant, so without an arrow: {listed([self.variables[j] for j in np.flatnonzero(~varies)])}."
            )
        if self.distance_rank < varies.sum():
            found.append(f"The variables are collinear: the rank is {self.distance_rank}, not {varies.sum()}.")
        return found

    @property
    def treatment(self) -> str:
        steps = [f"{len(self.groups):,} batches by {self.batches.batching.title}", f"{self.weighting} means"]
        return ", ".join(steps + ["standardized"] * self.standardized + ["rows weighted"] * self.account.weighted)

    @property
    def normal_distances(self) -> bool:
        """They are from the centroid of all groups, so they hold the differences between those."""
        return False

    def turn(self, *_: Any, **__: Any) -> Fit:
        raise ValueError(f"A fit from `{self.method}` cannot be turned. See its other dimensions with `view`.")

    def to_dict(self) -> dict[str, Any]:
        own = "groups weighting centroids original_quality group_predictivity"
        counts = {"counts": plain(self.batches.counts), "means": plain(self.batches.means)}
        return describe(self) | {name: plain(getattr(self, name)) for name in own.split()} | counts

    def summary(self, full: bool = False) -> Summary:
        def by_dimension(values: np.ndarray) -> dict[str, Any]:
            return {name: (each, ".4g") for name, each in zip(self.names[:MOST_DIMENSIONS], values.T, strict=False)}

        groups = by_dimension(self.centroids) | ({"Predictivity": (self.group_predictivity, ".1%")} if full else {})
        listings = [
            dimension_listing(self.prefix, "Eigenvalue", self.eigenvalues, {"Explained": self.explained}, full),
            self.batches.listing("Groups", groups, full),
            variable_listing(self, by_dimension(self.arrows) | quality_columns(self, full), full),
        ]
        finding = f"Fit of {listed(self.names, 4)}: {self.quality:.2%} of the variation between the groups"
        return Summary(*heading(self), listings, [finding])

    # What follows serves the verbs and the plots.

    @property
    def score_scale(self) -> np.ndarray:
        return np.ones(self.rank)

    @property
    def offsets(self) -> np.ndarray:
        """The groups' means less the fit's."""
        return self.batches.within.shifts - self.spectrum.shift

    def mapper(self, data: Any = None, stretch: np.ndarray | None = None) -> Mapper:
        return super().mapper(data, stretch).along(None)

    def labeled(self, data: Any = None, groups: Any = None) -> Feed:
        """The rows, with their labels beside them if they have any. `groups` says where those are."""
        feed, batching = GroupFit.mapper(self, data).feed, self.batches.batching
        if groups is not None:
            return replace(feed, beside=batching.given(feed.table, groups))
        own = data is None and self.source is not None
        return replace(feed, beside=self.source.feed.beside if own and self.source else batching.column(feed.table))

    @property
    def _between(self) -> np.ndarray:
        """Each variable's sum of squares between the groups: as it is fitted, and in all."""
        means, weights = contrasts(self.batches.within, self.weighting)
        center = self.centroids.mean(0) * (self.weighting == "centered")
        fitted = (self.centroids - center) @ self.spectrum.loadings[:, self._chosen].T
        return np.array([weights @ fitted**2, weights @ means**2 * (self.spectrum.variances > 0)])

    @cached_property
    def _whitener(self) -> Whitening:
        assert self.spectrum.whitener is not None
        return (self.spectrum.whitener,), np.ones(len(self.spectrum.whitener))

    def _row_map(self, dtype: np.dtype, stretch: np.ndarray | None) -> RowMap:
        return super()._row_map(dtype, stretch)._replace(variances=np.ones(self.rank, dtype), of_distance=True)

    @cached_property
    def _normal(self) -> Normal:
        """A row's group may be unknown, so its gaps are filled from the covariance of all units."""
        within, varies = self.batches.within, self.std > 0
        return normal_model(self.mean, within.total * np.outer(varies, varies), within.center - self.spectrum.shift)


@storable
@dataclass(frozen=True, eq=False, repr=False)
class CanonicalFit(GroupFit):
    """See `cva`. `std` and `covariance` are pooled within the groups, and `components` are the canonical weights."""

    method: ClassVar[str] = "cva"
    prefix: ClassVar[str] = "CV"

    @property
    def within_axis_predictivity(self) -> np.ndarray:
        """The share of each variable's variance within the groups in the dimensions kept."""
        return _share((self.spectrum.loadings[:, self._chosen] ** 2).sum(1), self.spectrum.variances)

    def within_unit_predictivity(self, data: Any = None, groups: Any = None) -> Any:
        """The share of each unit's squared distance from its own group's mean in the dimensions kept."""
        feed, batching = self.labeled(data, groups), self.batches.batching
        if feed.beside is None:
            raise ValueError("The new data has no labels of the fit's groups. Pass them as groups=.")
        means, whitener = np.vstack([self.offsets, np.nan * self.mean]), self._whitener[0][0]
        found = np.empty(feed.table.n_rows, feed.table.stored_type)

        def use(start: int, values: np.ndarray, _: Any, labels: Any) -> None:
            residuals = values - self.mean - means[batching.numbers(labels)]
            for gappy in self._by_gaps(np.isnan(residuals)):
                residuals[gappy.rows] = gappy.filled(residuals[gappy.rows])
            squares = (residuals @ whitener.T) ** 2
            found[start : start + len(values)] = _share(squares[:, self._chosen].sum(1), squares.sum(1))

        each_block(feed, use, "Rows")
        return feed.table.wrap(found, ["predictivity"])

    @cached_property
    def _precision(self) -> np.ndarray:
        _, scale, precision = normal_model(self.mean, self.covariance)
        return precision[:, :-1] / np.outer(scale, scale)

    def _by_gaps(self, missing: np.ndarray, beside: int = 0) -> Iterable[Gappy]:
        """The rows with gaps that have enough values, under the covariance within the groups."""
        most = len(self.variables) - self.account.min_observed
        return by_gaps(missing, self._precision, most, beside) if missing.any() else ()


def whiten(within: Within, varies: np.ndarray, noise: Any, variables: tuple[Any, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Z with Z S Z' = I for the pooled covariance S, and S Z'. `noise` is the variance that rounding may have added.

    Directions in which nothing varies are dropped. One in which only the means do is an error.
    """
    covariance, total, units = within.covariance, within.total, counted(within.counts.sum(), within.unit)
    if within.freedom < 1:
        raise ValueError(f"Each pooled group has a single {within.unit}, so there is no variance within the groups.")
    noise = (noise + 1e3 * _EPSILON**2 * within.origin**2 + 8 * len(varies) * _EPSILON * np.diag(covariance))[varies]
    scale = np.sqrt(np.maximum(noise, np.finfo(float).tiny))
    covariance, total = (each[np.ix_(varies, varies)] / scale / scale[:, None] for each in (covariance, total))
    deviation = np.sqrt(np.diag(covariance).clip(1))
    values, vectors = np.linalg.eigh(covariance / deviation / deviation[:, None])
    vectors = vectors / deviation[:, None]
    real = values > (vectors**2).sum(0)
    null = vectors[:, ~real]
    if (((total @ null) * null).sum(0) > 100 * ((null**2).sum(0) + _EPSILON * np.diag(total) @ null**2)).any():
        names = [name for name, kept in zip(variables, varies, strict=True) if kept]
        cause = "some combination of the variables is constant within each group and differs between them"
        if within.freedom < varies.sum():
            cause = f"{units} in {len(within.counts):,} groups leave {counted(within.freedom, 'degree')} of freedom "
            cause += f"for {counted(varies.sum(), 'variable')}"
        elif (flat := np.flatnonzero(np.diag(covariance) <= 1)).size:
            cause = f"{listed([names[j] for j in flat], 4, quote=True)} does not vary within them"
        raise ValueError(
            f"The covariance within the groups is singular: {cause}. Analyze fewer variables or their leading "
            "principal components, or use `aod`, which inverts nothing."
        )
    whitener, root = np.zeros((real.sum(), len(varies))), np.zeros((len(varies), real.sum()))
    whitener[:, varies] = (vectors[:, real] / np.sqrt(values[real])).T / scale
    root[varies] = vectors[:, real] * np.sqrt(values[real]) * (deviation**2 * scale)[:, None]
    return whitener, root


def total_units(gathered: Gathered, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Which variables vary, and what each is divided by."""
    within = gathered.batches.within
    variances = np.diag(within.total) * within.counts.sum() / (within.counts.sum() - problem.ddof)
    varies = gathered.prepared.varies & (variances > (4 * _EPSILON * within.means[0]) ** 2)
    return varies, problem.units(variances * varies)


def fit_means(
    gathered: Gathered, problem: Problem, weighting: str, whitener: np.ndarray, root: np.ndarray, divisor: float
) -> dict[str, Any]:
    """The fields of a `GroupFit`, from the SVD of the whitened means. `root` undoes `whitener`."""
    within, (varies, units) = gathered.batches.within, total_units(gathered, problem)
    means, weights = contrasts(within, weighting)
    whitened = np.sqrt(weights / divisor)[:, None] * (means @ whitener.T)
    _, values, turn = np.linalg.svd(np.linalg.qr(whitened, "r"))
    values = values[: len(means) - 1]
    if not len(values) or values[0] <= 1e-14:
        raise ValueError("The groups have the same means, so there is no direction that separates them.")
    if (problem.rank or 1) > len(values):
        raise ValueError(
            f"rank={problem.rank} is too large: {len(means):,} groups in {counted(len(whitener), 'variable')} "
            f"have {counted(len(values), 'dimension')}."
        )
    turn *= signs(root @ turn.T / units[:, None])[:, None]
    whitener, root, variances = turn @ whitener, root @ turn.T, np.diag(within.covariance) * varies
    variances = np.where(variances > 0, variances, np.diag(within.total) * varies)
    # Float32 will do where a coordinate's terms don't cancel much, and the means are not far off in its units.
    canceling = (whitener**2 @ np.diag(within.total)).max()
    spectrum = Spectrum(
        solver="exact",
        rank=problem.kept(len(values)),
        origin=within.origin,
        shift=within.center,
        variances=variances,
        units=units,
        multipliers=varies / units,
        eigenvalues=values**2,
        vectors=whitener[: len(values)].T,
        axes=whitener[: len(values)],
        loadings=root,
        single=canceling <= MOST_CONDITION_FOR_FLOAT32 and fits_float32(np.sqrt(variances)),
        weight=float(within.weights.sum()),
        epsilon=stored_epsilon(gathered.prepared.feed.table),
        covariance=within.covariance,
        whitener=whitener,
    )
    own = {"n_units": int(within.counts.sum()), "account": gathered.batches.account, "batches": gathered.batches}
    return vars(make_fit(gathered.prepared, spectrum, problem)) | own | {"weighting": weighting}


def cva(
    data: Any,
    groups: Any = None,
    weighting: str = "weighted",
    *,
    variables: Any = None,
    rank: int | None = None,
    standardize: bool = False,
    ddof: int = 0,
    **options: Any,
) -> CanonicalFit:
    """Canonical variate analysis: X'CX M = W M diag(e), with X the groups' means and W the scatter within them.

    Coordinates are in pooled within-group standard deviations. The weighted form is Gabriel's MANOVA JK' biplot.

    Args:
        groups: A column, several to cross, or one label a row.
        weighting: "weighted" has the groups' sizes in C. "unweighted" has C = I, about the mean of all units.
            "centered" has C = I - 11'/K, about the mean of the means.
        rank: Dimensions to keep. By default two, or one for two groups.
        standardize, ddof: Give the arrows in each variable's overall standard deviations. No point moves.
        options: Those of `batches`, such as `pool`, `periods`, `paired`, `weights` and `missing`.
    """
    check_choice("weighting", weighting, WEIGHTINGS)
    problem = Problem(rank, True, bool(standardize), ddof=ddof)
    prepared, batches, _ = gathered = gather(data, groups, variables, problem, **options)
    within, variances = batches.within, np.diag(batches.within.covariance)
    varies = total_units(gathered, problem)[0]
    problem.kept(int(varies.any()) * len(varies))
    noise = rounding_noise(stored_epsilon(prepared.feed.table), prepared.level(abs(within.means).max(0)), variances)
    with quiet_blas(len(varies)):
        found = whiten(within, varies, noise + NOISE * variances * bool(prepared.account.with_gaps), batches.variables)
        return CanonicalFit(**fit_means(gathered, problem, weighting, *found, within.freedom))
