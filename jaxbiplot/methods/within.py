"""The means of batches and the scatter within them: one pass, or with gaps, maximum likelihood by EM."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jaxbiplot.engine.batches import Sums, sum_complete, sum_gaps, sum_patterns
from jaxbiplot.engine.patterns import MOST_FOR_PATTERNS, Patterns, from_patterns
from jaxbiplot.methods.codes import spread
from jaxbiplot.methods.em import MOST_ITERATIONS, precision_of
from jaxbiplot.methods.preparation import Prepared, gap_frame
from jaxbiplot.methods.storable import storable
from jaxbiplot.tables.batching import Batching
from jaxbiplot.tables.store import FLOAT32
from jaxbiplot.wording import counted
from jaxbiplot_kernels.gaps import Normal

MOST_TOTALS = 1 << 27  # Numbers kept for all batches together: a gigabyte.
MOST_PATTERNS = 1 << 17  # In all batches together. Their moments then take up to 110 MB in each thread.
_ROWS_A_PATTERN = 2  # With gaps. With fewer, reading them in each step is cheaper.
MOST_OWN_MODELS = 64  # With more batches, gaps are filled from the pooled covariance even for a batch's own.
_MOST_CANCELING = 1e3  # Products about the overall mean, over those within batches. Past it the pass is repeated.
_VANISHED = 1e-20  # Of a variable's whole variance. EM would shrink so small a part within batches without end.
_DAMPING = 1e-7  # Keeps a mean that no row observes where the regression on the batch's other means puts it.


@storable
@dataclass(frozen=True, eq=False)
class Within:
    """Moments of K batches.

    Attributes:
        counts, weights: Of the units in each.
        origin, shifts: The K x m means, in two parts.
        scatter, pooled: W, the sums of squares and products within the batches that `pooled` marks.
        own: K x m x m, the same for each batch, if they were asked for.
        unit: What is counted.
        spent: Degrees of freedom of W that went to something else than the means.
        unobserved: Batches in which some variable has no value.
    """

    counts: np.ndarray
    weights: np.ndarray
    origin: np.ndarray
    shifts: np.ndarray
    scatter: np.ndarray
    pooled: np.ndarray
    own: np.ndarray | None = None
    unit: str = "row"
    spent: int = 0
    unobserved: int = 0

    @property
    def means(self) -> np.ndarray:
        return self.origin + self.shifts

    @property
    def unit_weight(self) -> float:
        return float(self.weights.sum() / max(self.counts.sum(), 1))

    @property
    def sizes(self) -> np.ndarray:
        """The weights, on a scale where the average unit has 1."""
        return self.weights / self.unit_weight

    @property
    def center(self) -> np.ndarray:
        """The mean of all units, less the origin."""
        return self.weights @ self.shifts / self.weights.sum()

    @property
    def deviations(self) -> np.ndarray:
        """Of the batches' means from that of all units."""
        return self.shifts - self.center

    @property
    def freedom(self) -> int:
        return int(np.maximum(self.counts - 1, 0)[self.pooled].sum()) - self.spent

    @property
    def covariance(self) -> np.ndarray:
        """Pooled within the batches."""
        return self.scatter / self.unit_weight / max(self.freedom, 1)

    @property
    def between(self) -> np.ndarray:
        """B, the sums of squares and products between the batches."""
        return (self.deviations.T * self.sizes) @ self.deviations

    @property
    def total(self) -> np.ndarray:
        """The covariance of all units, with divisor n, where every batch has the pooled one."""
        return (self.covariance * np.maximum(self.counts - 1, 0).sum() + self.between) / self.counts.sum()

    @property
    def covariances(self) -> np.ndarray:
        """Of each batch, with divisor n - 1. NaN for a batch of one."""
        assert self.own is not None
        divisors = np.where(self.counts > 1, self.weights * (1 - 1 / np.maximum(self.counts, 1)), np.nan)
        return self.own / divisors[:, None, None]

    def keeping(self, kept: np.ndarray) -> "Within":
        arrays = {name: getattr(self, name) for name in ("counts", "weights", "shifts", "pooled", "own")}
        return replace(self, **{name: each[kept] for name, each in arrays.items() if each is not None})


def within_points(points: np.ndarray, numbers: np.ndarray, pooled: np.ndarray, unit: str, spent: int = 0) -> Within:
    """The moments of a few points that are in memory, such as yearly means."""
    counts, sums = np.bincount(numbers, minlength=len(pooled)), np.zeros((len(pooled), points.shape[1]))
    np.add.at(sums, numbers, points)
    means = sums / np.maximum(counts, 1)[:, None]
    own = np.stack([y.T @ y for y in (points[numbers == k] - mean for k, mean in enumerate(means))])
    return Within(counts, counts * 1.0, 0 * means[0], means, own[pooled].sum(0), pooled, own, unit, spent)


def take_within(
    prepared: Prepared, batching: Batching, pooled: np.ndarray | None = None, own: bool = False
) -> tuple[Within, Within]:
    """The moments of all rows that are fitted, and those of the complete ones."""
    width, gaps = len(prepared.low), prepared.account.with_gaps > 0
    if len(batching) * (width + (own + gaps) * width * width) > MOST_TOTALS:
        advice = ', or pass missing="drop"' if gaps and not own else ""
        raise ValueError(
            f"{counted(len(batching), 'group')} of {counted(width, 'variable')} need more than {MOST_TOTALS:,} "
            f"moments, which is the limit. Group by a coarser label, or analyze fewer variables{advice}."
        )
    origin = prepared.moments.mean if prepared.census is None else spread(prepared.census)[0]
    origin = np.where(prepared.varies, origin, prepared.low)
    complete, summed = _complete(prepared, batching, origin, origin[None], pooled, own)
    if (summed > _MOST_CANCELING * np.diag(complete.scatter)).any():
        complete, _ = _complete(prepared, batching, origin, complete.means, pooled, own)
    return _fit_gaps(prepared, batching, complete) if gaps else complete, complete


def _outer(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights[:, None, None] * vectors[:, :, None] * vectors[:, None]


def _complete(
    prepared: Prepared,
    batching: Batching,
    origin: np.ndarray,
    centers: np.ndarray,
    pooled: np.ndarray | None,
    own: bool,
) -> tuple[Within, np.ndarray]:
    """Also the diagonal of the products as they were summed."""
    totals, products = sum_complete(prepared.feed, batching, centers, pooled, own=own, skip_gaps=prepared.has_gaps)
    width, pooled = len(origin), np.ones(len(batching), bool) if pooled is None else pooled
    weights, counts = totals[:, width], totals[:, width + 1].astype("int64")
    steps = totals[:, :width] / np.where(weights > 0, weights, 1)[:, None]
    scatter = products - (steps.T * (weights * pooled)) @ steps
    each = totals[:, width + 2 :].reshape(-1, width, width) - _outer(steps, weights) if own else None
    shifts = (centers - origin) + steps
    return Within(counts, weights, origin, shifts, (scatter + scatter.T) / 2, pooled, each), np.diag(products)


def _model(covariance: np.ndarray) -> Normal:
    scale = np.sqrt(np.where(np.diag(covariance) > 0, np.diag(covariance), 1))
    return Normal(0 * scale, scale, precision_of(0 * scale, covariance / scale / scale[:, None]))


def _expectation(prepared: Prepared, batching: Batching, complete: Within) -> Callable[..., Sums]:
    """`sum_gaps` as a function of the centers, the models and each batch's model.

    Where the rows with gaps far outnumber the patterns of gaps in all batches, the table is read only once.
    """
    assert prepared.census is not None
    feed, width, own, pooled = prepared.feed, len(prepared.low), complete.own is not None, complete.pooled
    _, scale, most = gap_frame(prepared.census, prepared.account.min_observed)
    cost = len(batching) << max(width, 11)  # A batch costs each step as much as 2,048 patterns do.
    if width > MOST_FOR_PATTERNS or cost > min(prepared.account.with_gaps / _ROWS_A_PATTERN, MOST_PATTERNS):
        chosen, most = None if pooled.all() else pooled, width - prepared.account.min_observed
        return lambda centers, *models: sum_gaps(feed, batching, centers, chosen, *models, most=most, own=own)
    origins = np.where(complete.counts[:, None] > 0, complete.means, complete.origin)
    patterns, counts = sum_patterns(feed, batching, origins, most)
    expectations = [
        from_patterns(Patterns.of(origin, totals).framed(origin, scale))
        for origin, totals in zip(origins, patterns, strict=True)
    ]

    def of_batch(number: int, center: np.ndarray, model: Normal) -> tuple[np.ndarray, np.ndarray]:
        mean, ratio = (center - origins[number]) / scale, scale / model.scale
        precision = model.precision[:, :-1] * np.outer(ratio, ratio)
        second, unknown = expectations[number](np.column_stack([precision, -precision @ mean]))
        to_center = np.column_stack([np.eye(width), -mean]) * scale[:, None]
        products, unknown = to_center @ second @ to_center.T, unknown[:-1, :-1] * np.outer(scale, scale)
        firsts = [*to_center @ second[-1], second[-1, -1], counts[number]]
        return np.concatenate([firsts, *[products.ravel()] * own, unknown.ravel()]), products

    def expect(centers: np.ndarray, models: Sequence[Normal], model_of: np.ndarray) -> Sums:
        totals, products = zip(*(of_batch(k, centers[k], models[j]) for k, j in enumerate(model_of)), strict=True)
        return np.array(totals), np.array(products)[pooled].sum(0)

    return expect


def _fit_gaps(prepared: Prepared, batching: Batching, complete: Within) -> Within:
    """EM for the covariance, and at each step the generalized least squares estimate of each mean.

    EM alone would move a mean only as far as the share of its batch's rows that observe it.
    """
    assert prepared.census is not None
    width, pooled, moments = len(prepared.low), complete.pooled, prepared.moments
    mask, share = np.outer(prepared.varies, prepared.varies), min(width / max(moments.count, 1), 1) ** 2
    start = share * np.diag(spread(prepared.census)[1] ** 2) + (1 - share) * moments.scatter / (moments.weight or 1)
    covariances, model_of, shifts = (start * mask)[None], np.zeros(len(batching), int), 0 * complete.shifts
    expect = _expectation(prepared, batching, complete)
    tolerance, changes = 1e-7 if prepared.feed.table.dtype == FLOAT32 else 1e-11, [np.inf]
    for _ in range(MOST_ITERATIONS):
        models, centers = list(map(_model, covariances)), complete.origin + shifts
        totals, products = expect(centers, models, model_of)
        shifts = centers - complete.origin
        weights, counts = complete.weights + totals[:, width], complete.counts + totals[:, width + 1].astype("int64")
        away, divisors = complete.shifts - shifts, np.where(weights > 0, weights, 1)
        steps = (totals[:, :width] + complete.weights[:, None] * away) / divisors[:, None]
        unknown = totals[:, -width * width :].reshape(-1, width, width)
        scatter = complete.scatter + products + np.tensordot(pooled * 1.0, unknown, 1)
        scatter += (away.T * (complete.weights * pooled)) @ away - (steps.T * (weights * pooled)) @ steps
        moves = np.diag(scatter) > _VANISHED * np.diag(start) * weights.sum()
        mask &= np.outer(moves, moves)
        scatter, each = (scatter + scatter.T) / 2 * mask, None
        if (counts - 1).clip(0)[pooled].sum() < prepared.varies.sum():
            raise ValueError(
                f"{counted(counts.sum(), 'unit')} in {counted((counts > 0).sum(), 'group')} are too few to fit the "
                f'gaps of {counted(width, "variable")}. Analyze fewer variables, or pass missing="drop".'
            )
        stepped, enough = (scatter / weights[pooled].sum())[None], np.zeros(len(counts), bool)
        if complete.own is not None:
            each = complete.own + totals[:, width + 2 : -width * width].reshape(unknown.shape) + unknown
            each = (each + _outer(away, complete.weights) - _outer(steps, weights)) * mask
            enough = (complete.counts > width) & (counts >= 3 * width) & (len(counts) <= MOST_OWN_MODELS)
            stepped = np.concatenate([stepped, each[enough] / weights[enough, None, None]])

        unobserved = 0
        for number, model in enumerate(models):
            rows = np.flatnonzero((model_of == number) & (totals[:, width] > 0))
            scales = np.outer(model.scale, model.scale)
            lost = unknown[rows] / (scales * divisors[rows, None, None]) @ model.precision[:, :-1]
            known = (1 + _DAMPING) * np.eye(width) - lost
            steps[rows] = np.linalg.solve(known, (steps[rows] / model.scale)[..., None])[..., 0] * model.scale
            unobserved += int((np.einsum("kjj->kj", lost) > 1 - 1e-6).any(1).sum())
        shifts = shifts + steps * prepared.varies
        scale = _model(stepped[0]).scale
        change = abs((stepped - covariances) / np.outer(scale, scale)).max() if len(changes) > 1 else 1.0
        if change <= tolerance or 1e-6 > change >= changes[-1]:
            return Within(counts, weights, complete.origin, shifts, scatter, pooled, each, unobserved=unobserved)
        covariances, model_of = stepped, np.cumsum(enough) * enough
        changes.append(change)
    raise ValueError(
        f"The fit of the gaps did not settle in {MOST_ITERATIONS:,} steps: too few rows within the groups observe the "
        'variables together. Leave out the sparsest variables, or pass missing="drop".'
    )
