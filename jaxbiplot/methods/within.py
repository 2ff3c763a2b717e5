"""The means of batches and the scatter within them, and the pass that finds those of the complete rows."""

from dataclasses import dataclass, replace

import numpy as np

from jaxbiplot.engine.batches import sum_complete
from jaxbiplot.methods.codes import spread
from jaxbiplot.methods.preparation import Prepared
from jaxbiplot.methods.storable import storable
from jaxbiplot.tables.batching import Batching
from jaxbiplot.wording import counted

MOST_TOTALS = 1 << 27  # Numbers kept for all batches together: a gigabyte.
_MOST_CANCELING = 1e3  # Products about the overall mean, over those within batches. Past it the pass is repeated.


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


def take_within(prepared: Prepared, batching: Batching, pooled: np.ndarray | None, own: bool) -> Within:
    """The moments of the complete rows."""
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
    return complete


def outer_products(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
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
    each = totals[:, width + 2 :].reshape(-1, width, width) - outer_products(steps, weights) if own else None
    shifts = (centers - origin) + steps
    return Within(counts, weights, origin, shifts, (scatter + scatter.T) / 2, pooled, each), np.diag(products)
