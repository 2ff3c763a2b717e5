"""The E step for batches with gaps: from their patterns of gaps, or row by row."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxbiplot.engine.batches import Numbered, hold_batches, sum_expected, sum_observed, sum_patterns
from jaxbiplot.engine.feed import Feed
from jaxbiplot.engine.patterns import MOST_FOR_PATTERNS, Patterns, from_patterns
from jaxbiplot.methods.preparation import Prepared, gap_frame
from jaxbiplot.methods.within import Within
from jaxbiplot.tables.batching import Batching
from jaxbiplot_kernels.gaps import Normal

MOST_PATTERNS = 1 << 17  # In all batches together. Their moments then take up to 110 MB in each thread.
_ROWS_A_PATTERN = 0.5  # With gaps, for each possible pattern. With fewer, reading them in each step is cheaper.
_MOST_DRIFT = 30  # Of a center from its origin, in standard deviations. Its square is what cancels.


class Filled(NamedTuple):
    """The `totals` and `products` of `jaxbiplot_kernels.batches` for the rows with gaps, once those are filled; and for
    each batch, the sum of the gaps' conditional covariances.
    """

    totals: np.ndarray
    products: np.ndarray
    unknown: np.ndarray


Step = Callable[[np.ndarray, Sequence[Normal], np.ndarray], Filled]  # From shifts, models and each batch's model.


class Expectation:
    """The sums about each batch's mean. What no step changes is summed once, about origins that stay near them."""

    def __init__(self, prepared: Prepared, batching: Batching, complete: Within):
        assert prepared.census is not None
        self._feed, self._batching, self._pooled = prepared.feed, batching, complete.pooled
        self._own, self._count, width = complete.own is not None, prepared.account.with_gaps, len(prepared.low)
        _, self._scale, self._most = gap_frame(prepared.census, prepared.account.min_observed)
        cost = len(batching) << max(width, 11)  # A batch costs each step as much as 2,048 patterns do.
        self._few = width <= MOST_FOR_PATTERNS and cost <= min(self._count / _ROWS_A_PATTERN, MOST_PATTERNS)
        self._sum_about(np.where(complete.counts[:, None] > 0, complete.means, complete.origin))

    def _sum_about(self, origins: np.ndarray) -> None:
        self._origins = origins
        self._step = self._by_pattern() if self._few else self._by_row()

    def __call__(self, means: np.ndarray, models: Sequence[Normal], model_of: np.ndarray) -> Filled:
        if (abs(means - self._origins) > _MOST_DRIFT * models[0].scale).any():
            self._sum_about(means)
        shifts, width = means - self._origins, means.shape[1]
        totals, products, unknown = self._step(shifts, models, model_of)
        moved = totals[:, width, None] * shifts
        halfway = totals[:, :width] - moved / 2
        totals[:, :width] -= moved
        if self._own:
            each = halfway[:, :, None] * shifts[:, None]
            totals[:, width + 2 :] -= (each + each.mT).reshape(len(each), -1)
        half = (halfway.T * self._pooled) @ shifts
        return Filled(totals, products - (half + half.T), unknown)

    def _by_pattern(self) -> Step:
        """The table is read only once."""
        scale, pooled, own = self._scale, self._pooled, self._own
        patterns, counts = sum_patterns(self._feed, self._batching, self._origins, self._most)
        expectations = [
            from_patterns(Patterns.of(origin, totals).framed(origin, scale))
            for origin, totals in zip(self._origins, patterns, strict=True)
        ]

        def of_batch(number: int, shift: np.ndarray, model: Normal) -> np.ndarray:
            precision = model.precision[:, :-1] * np.outer(ratio := scale / model.scale, ratio)
            found = expectations[number](np.column_stack([precision, -precision @ (shift / scale)]))
            return np.array(found) * np.outer(units := np.append(scale, 1), units)

        def step(shifts: np.ndarray, models: Sequence[Normal], model_of: np.ndarray) -> Filled:
            second, unknown = np.stack([of_batch(k, shifts[k], models[j]) for k, j in enumerate(model_of)], 1)
            products = second[:, :-1, :-1]
            totals = np.column_stack([second[:, -1], counts, *[products.reshape(len(counts), -1)] * own])
            return Filled(totals, products[pooled].sum(0), unknown[:, :-1, :-1])

        return step

    @cached_property
    def _held(self) -> tuple[Feed, Batching | Numbered]:
        return hold_batches(self._feed, self._batching, self._most, self._count)

    def _by_row(self) -> Step:
        (feed, batching), origins, pooled, own = self._held, self._origins, self._pooled, self._own
        observed = sum_observed(feed, batching, origins, pooled, most=self._most, own=own)
        pools, width, most = np.arange(len(pooled)) if own else ~pooled, origins.shape[1], self._most

        def step(shifts: np.ndarray, models: Sequence[Normal], model_of: np.ndarray) -> Filled:
            shifted = [
                Normal(origins, scale, np.hstack([precision[:, :-1], -precision[:, :-1] @ (shifts / scale).T]))
                for _, scale, precision in models
            ]
            added, apart = sum_expected(feed, batching, shifted, model_of, pools, most)
            scales = np.array([model.scale for model in models])[model_of if len(models) > 1 else [0]]
            units, totals = scales[:, :, None] * scales[:, None], observed[0].copy()
            products = added[:, :-1, :-1] * units
            totals[:, :width] += apart[:, :-1, -1] * scales
            if own:
                totals[:, width + 2 :] += products.reshape(len(totals), -1)
            return Filled(totals, observed[1] + products[pooled if own else [0]].sum(0), apart[:, :-1, :-1] * units)

        return step
