"""Analysis of distance (Gower and Krzanowski): a biplot of the batches' centroids that assumes no common covariance."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from jaxbiplot.engine.batches import each_block
from jaxbiplot.engine.devices import quiet_blas
from jaxbiplot.engine.feed import Feed
from jaxbiplot.engine.rows import Mapper
from jaxbiplot.methods.batches import gather
from jaxbiplot.methods.canonical import WEIGHTINGS, GroupFit, contrasts, fit_means, total_units
from jaxbiplot.methods.pairing import Points
from jaxbiplot.methods.solving import check_count
from jaxbiplot.methods.spectrum import Problem, signs
from jaxbiplot.methods.storable import storable
from jaxbiplot.methods.within import Within
from jaxbiplot.summaries import Summary
from jaxbiplot.tables.batching import Batching
from jaxbiplot.tables.frames import FrameStore
from jaxbiplot.tables.recipes import TransformedPiece
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import check_choice, counted
from jaxbiplot_kernels.projection import RowMap

MOST_FOR_PAIRS = 10_000  # Rows. Their distances then take 800 MB.
MOST_INTERPOLATED = 1_000_000  # New rows, each of which is compared with every fitted one.
MOST_PERMUTED = 10_000  # With more units, the limit of the permutation distribution is used.
CAUTION = (
    "The p-values take each {unit} as independent. Neighbors in time or space are not, and among very many units "
    "everything is significant: judge by the effect size."
)
Distance = str | Callable[[np.ndarray, np.ndarray], np.ndarray]


@storable
class Permutations(NamedTuple):
    """`share` of the squared distances lies between the groups. `p` is how often shuffled labels reach it."""

    share: float
    p: float
    permutations: int
    units: int
    unit: str
    in_the_limit: bool

    def __str__(self) -> str:
        how = "draws from the limit of permuting" if self.in_the_limit else "permutations of"
        test = f"p = {self.p:.3g}, by {self.permutations:,} {how} {counted(self.units, self.unit)}"
        found = f"Between the groups: {self.share:.1%} of the squared distance"
        return f"{found}; {test}.\n{CAUTION.format(unit=self.unit)}" if self.permutations else f"{found}."


@storable
@dataclass(frozen=True, eq=False, repr=False)
class DistanceFit(GroupFit):
    """See `aod`. `between` and `within` are sums of squared distances, and `test` compares them with chance."""

    method: ClassVar[str] = "aod"
    prefix: ClassVar[str] = "AD"

    distance: Distance
    between: float
    within: float
    test: Permutations

    @property
    def treatment(self) -> str:
        return f"{super().treatment}, {getattr(self.distance, '__name__', self.distance)} distance"

    def to_dict(self) -> dict[str, Any]:
        test = self.test._asdict() | {"p": self.test.p if self.test.permutations else None}
        return super().to_dict() | {"between": self.between, "within": self.within, "test": test}

    def summary(self, full: bool = False) -> Summary:
        found = super().summary(full)
        return replace(found, findings=[*found.findings, *str(self.test).splitlines()])


@storable
@dataclass(frozen=True, eq=False, repr=False)
class InterpolatedFit(DistanceFit):
    """With any distance but Euclid's, a unit is placed by its distances to all fitted units.

    With d its mean of -distance^2 / 2 to each group, it lies at [d, 1] @ `interpolation`, whose last column gives its
    squared distance from the center. The arrows are regressions of the groups' means on their `places`.
    """

    places: np.ndarray
    interpolation: np.ndarray

    @property
    def centroids(self) -> np.ndarray:
        return self.places[:, self._chosen]

    @property
    def group_predictivity(self) -> np.ndarray:
        return (self.centroids**2).sum(1) / (self.places**2).sum(1)

    def map_cells(self, data: Any, wanted: str) -> Any:
        table = self.labeled(data).table
        fitted = self.mean + self.mapper(data).array("coordinates") @ self.spectrum.loadings[:, self._chosen].T
        blocks: list[np.ndarray] = []
        if wanted != "fitted":
            each_block(self.labeled(data), lambda _, values, *rest: values, "Rows", blocks.append)
        elif table.recipe is not None:
            cast(TransformedPiece, table.numbers.take(np.arange(table.n_rows))).restore(fitted)
        return table.wrap(np.concatenate(blocks) - fitted if blocks else fitted, self.variables)

    def map_rows(
        self, data: Any, wanted: tuple[str, ...], names: str | Sequence[str], stretch: np.ndarray | None = None
    ) -> Any:
        values, table = (
            self.mapper(data, stretch).array(*wanted, vector=isinstance(names, str)),
            self.labeled(data).table,
        )
        return table.wrap(values.astype(table.stored_type), [names] if isinstance(names, str) else names)

    def mapper(self, data: Any = None, stretch: np.ndarray | None = None) -> Mapper:
        """It maps a table of the rows' labels, their places, and their distances off the span of the centroids."""
        if self.source is None:
            raise ValueError("This distance places units by the fitted rows, which a saved fit lacks. Fit them again.")
        feed = self.labeled(data)
        if feed.table.n_rows > MOST_INTERPOLATED:
            raise ValueError(
                f"This distance places up to {MOST_INTERPOLATED:,} rows at once, not {feed.table.n_rows:,}."
            )
        weighted = replace(self.source.unchanged(), weights=self.source.feed.weights)
        fitted, units = _points(weighted, self.batches.batching), self.spectrum.units
        members, blocks = _members(fitted), list[np.ndarray]()

        def use(_: int, values: np.ndarray, *rest: Any) -> np.ndarray:
            found = np.full((len(values), self.interpolation.shape[1]), np.nan)
            whole = np.flatnonzero(~np.isnan(values).any(1))
            for rows in np.split(whole, range(500, len(whole), 500)) if len(whole) else ():
                means = _halves(self.distance, values[rows] / units, fitted.values / units) @ members
                found[rows] = means @ self.interpolation[:-1] + self.interpolation[-1]
            found[:, -1] = np.sqrt((found[:, -1] - (found[:, :-1] ** 2).sum(1)).clip(0))
            return found

        each_block(feed, use, "Interpolating", blocks.append)
        table, width = feed.table, self.interpolation.shape[1]
        named = table.labels or isinstance(table.store, FrameStore)
        labels = table.store.select(table.labels).to_pandas() if named else pd.DataFrame(index=range(table.n_rows))
        names = tuple(f"({self.prefix}{k})" for k in range(width))
        store = FrameStore(labels.assign(**dict(zip(names, np.concatenate(blocks).T, strict=True))))
        zeros, ones, axes = np.zeros(width), np.ones(width), np.eye(width)[self._chosen]
        stretch = ones[: self.rank] if stretch is None else stretch
        row_map = RowMap(
            zeros, zeros, axes, ones[: self.rank], stretch, axes, ones, (np.diag(ones),), ones, width * 1.0
        )
        return Mapper(Feed(Table(store, names, table.name), feed.device), row_map, 0, None)


def _halves(distance: Distance, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """-distance^2 / 2 for each pair of rows."""
    squares = cdist(a, b, "cityblock") if isinstance(distance, str) else np.asarray(distance(a, b), float) ** 2
    if squares.shape != (len(a), len(b)) or not np.isfinite(squares).all():
        raise ValueError("distance= must take two arrays of rows, and return a finite distance for each pair.")
    squares *= -0.5
    return squares


def _points(feed: Feed, batching: Batching) -> Points:
    """The complete rows that are fitted, in memory."""

    def use(_: int, values: np.ndarray, weights: np.ndarray, labels: Any) -> tuple[np.ndarray, ...]:
        kept = ((numbers := batching.numbers(labels)) >= 0) & (weights > 0) & ~np.isnan(values).any(1)
        return values[kept], numbers[kept], weights[kept]

    blocks: list[tuple[np.ndarray, ...]] = []
    each_block(feed, use, "Rows", blocks.append)
    values, numbers, weights = map(np.concatenate, zip(*blocks, strict=True))
    return Points(values, numbers, weights / weights.mean() if len(weights) else weights, "row")


def _members(points: Points) -> Any:
    """Units x groups, sparse: its product with values of the units gives the groups' means."""
    from scipy.sparse import csr_array

    shares = points.weights / np.bincount(points.numbers, points.weights)[points.numbers]
    return csr_array((shares, (np.arange(len(shares)), points.numbers)))


def _sums(points: Points, distance: Distance, labelings: Iterator[np.ndarray]) -> tuple[float, np.ndarray]:
    """The total sum of squares, and its part between the groups under each labeling."""
    weights, found = points.weights, []
    if distance == "euclidean":
        y = points.values - weights @ points.values / weights.sum()
        for numbers in labelings:
            means = _members(points._replace(numbers=numbers)).T @ y
            found.append(np.bincount(numbers, weights) @ (means**2).sum(1))
        return float(weights @ (y * y).sum(1)), np.array(found)
    halves = _halves(distance, points.values, points.values)
    total = float(-weights @ halves @ weights / weights.sum())
    for numbers in labelings:
        means = _members(points._replace(numbers=numbers)).T @ halves
        found.append(total + weights @ means[numbers, np.arange(len(numbers))])
    return total, np.array(found)


def _permute(points: Points, distance: Distance, times: int, random: np.random.Generator) -> Permutations:
    count = len(points.numbers)

    def labelings() -> Iterator[np.ndarray]:
        yield points.numbers
        for _ in range(times):
            yield points.numbers[np.argsort(random.random(count) + (0 if points.strata is None else points.strata))]

    total, between = _sums(points, distance, labelings())
    p = float((between >= between[0] - 1e-12 * total).mean())
    return Permutations(float(between[0] / total), p if times else np.nan, times, count, points.unit, False)


def _limit(within: Within, scale: np.ndarray, times: int, random: np.random.Generator) -> Permutations:
    """Under shuffled labels, the sum of squares between groups tends to sum(eigenvalue x chi-squared on K - 1 df)."""
    values = np.linalg.eigvalsh(within.total * scale * scale[:, None]).clip(0)
    between, count = np.diag(within.between) @ scale**2, int(within.counts.sum())
    draws = random.chisquare(max(int((within.counts > 0).sum()) - 1, 1), (times, len(values))) @ values
    p = (1 + int((draws >= between).sum())) / (1 + times) if times else np.nan
    return Permutations(float(between / (count * values.sum())), p, times, count, "row", True)


def _interpolation(points: Points, distance: Distance, within: Within, weighting: str) -> tuple[np.ndarray, ...]:
    """The principal coordinates of the centroids: their eigenvalues, their places and the interpolation."""
    members = _members(points)
    products = members.T @ _halves(distance, points.values, points.values) @ members
    center = (
        np.full(len(products), 1 / len(products)) if weighting == "centered" else within.weights / within.weights.sum()
    )
    centering = (np.eye(len(center)) - center).T * np.sqrt(contrasts(within, weighting)[1])
    values, vectors = np.linalg.eigh(centering.T @ products @ centering)
    if values[0] < -1e-8 * values[-1]:
        raise ValueError("No Euclidean space holds the centroids at this distance. Try its square root.")
    real = np.flatnonzero(values > 1e-12 * values[-1])[::-1]
    linear = centering @ vectors[:, real] / np.sqrt(values[real])
    interpolation = np.block(
        [[linear, -2 * center[:, None]], [-center @ products @ linear, center @ products @ center]]
    )
    return values[real], (products - center @ products) @ linear, interpolation


def aod(
    data: Any,
    groups: Any = None,
    weighting: str = "centered",
    *,
    variables: Any = None,
    rank: int | None = None,
    standardize: bool = False,
    ddof: int = 0,
    distance: Distance = "euclidean",
    permutations: int = 999,
    seed: int = 0,
    **options: Any,
) -> DistanceFit:
    """Principal coordinates of the groups' centroids, with every unit placed among them.

    Args:
        weighting: As in `cva`. By default each group counts alike, and the origin is the mean of the centroids.
        distance: "euclidean" takes any number of rows. "sqrt_manhattan", or a function that gives the distances between
            two arrays of rows, needs all pairs: it takes up to 10,000 rows, and leaves out those with gaps.
        permutations: Of the labels, for `fit.test`.
        options: Those of `batches`.
    """
    check_choice("weighting", weighting, WEIGHTINGS)
    if not callable(distance):
        check_choice("distance", distance, ("euclidean", "sqrt_manhattan"))
    check_count("permutations", permutations, 0)
    if (pairs := distance != "euclidean") and options.get("missing", "fit") == "fit":
        options["missing"] = "drop"
    if "pool" in options:
        raise ValueError("pool= has no meaning for `aod`, which pools no covariance.")
    problem, random = Problem(rank, True, bool(standardize), ddof=ddof, seed=seed), np.random.default_rng(seed)
    prepared, batches, points = gathered = gather(data, groups, variables, problem, **options)
    within, (varies, units) = batches.within, total_units(gathered, problem)
    problem.kept(int(varies.any()) * len(varies))
    if pairs and (count := within.counts.sum()) > MOST_FOR_PAIRS:
        raise ValueError(
            f"This distance needs all pairs of rows, so it takes up to {MOST_FOR_PAIRS:,} of them, not {count:,}. "
            'Use distance="euclidean", which has no limit, or a sample.'
        )
    with quiet_blas(len(varies)):
        fields = fit_means(gathered, problem, weighting, np.diag(1 / units)[varies], np.diag(units)[:, varies], 1)
    means, weights = contrasts(within, weighting)
    spectrum = replace(fields["spectrum"], shift=within.shifts[0] - means[0])
    between, total = (
        np.diag(each) @ (varies / units**2) for each in (within.between, within.total * within.counts.sum())
    )

    if points is None and within.counts.sum() > MOST_PERMUTED and batches.evidence.counts.any():
        test = _limit(batches.evidence, varies / units, permutations, random)
    else:
        points = points or _points(prepared.feed, batches.batching)
        if len(present := np.unique(points.numbers)) < 2:
            raise ValueError(
                "The permutation test needs complete rows in two groups. Leave out the sparsest variables."
            )
        points = points._replace(values=points.values / units, numbers=np.searchsorted(present, points.numbers))
        test = _permute(points, distance, permutations, random)
    fields |= {"spectrum": spectrum, "distance": distance, "test": test}
    if not pairs:
        return DistanceFit(**fields, between=float(between), within=float(total - between))

    rows = _points(prepared.feed, batches.batching)
    rows = rows._replace(values=rows.values / units)
    total, (between,) = _sums(rows, distance, iter([rows.numbers]))
    eigenvalues, places, interpolation = _interpolation(rows, distance, within, weighting)
    loadings = (means.T * weights) @ places / eigenvalues
    flip, kept = signs(loadings / units[:, None]), problem.kept(len(eigenvalues))
    unknown = np.full_like(loadings, np.nan)  # No weights of the variables give a unit's place.
    spectrum = replace(
        spectrum, rank=kept, eigenvalues=eigenvalues, loadings=loadings * flip, vectors=unknown, axes=unknown.T
    )
    fields |= {
        "spectrum": spectrum,
        "dims": tuple(range(1, kept + 1)),
        "between": float(between),
        "within": float(total - between),
    }
    return InterpolatedFit(**fields, places=places * flip, interpolation=interpolation * np.append(flip, 1))
