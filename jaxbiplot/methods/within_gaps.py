"""The maximum likelihood means of batches with gaps, and the scatter within them, by EM."""

from typing import NamedTuple

import numpy as np

from jaxbiplot.engine.batches import MOST_OWN_MODELS
from jaxbiplot.methods.acceleration import Accelerator
from jaxbiplot.methods.codes import spread
from jaxbiplot.methods.em import MOST_ITERATIONS, TOLERANCE, normal_model
from jaxbiplot.methods.preparation import Prepared
from jaxbiplot.methods.within import Within, outer_products
from jaxbiplot.methods.within_expecting import Expectation
from jaxbiplot.tables.batching import Batching
from jaxbiplot.wording import counted

_VANISHED = 1e-20  # Of a variable's whole variance. EM would shrink so small a part within batches without end.
_DAMPING = 1e-7  # Keeps a mean that no row observes where the regression on the batch's other means puts it.


class _Served(NamedTuple):
    """The batches whose gaps a matrix fills, their shares of its weight, and the share that each variable lacks."""

    batches: np.ndarray
    shares: np.ndarray
    lacking: np.ndarray


class _Estimates:
    """The batches' means, and the pooled matrix and then their own. Each matrix that fills gaps has an accelerator."""

    def __init__(self, shifts: np.ndarray, covariance: np.ndarray, tolerance: float):
        self.shifts, self.covariances, self._tolerance = shifts, covariance[None], tolerance
        self._scale = np.zeros(len(covariance))
        self._accelerators: dict[int, Accelerator] = {}

    def advance(self, shifts: np.ndarray, covariances: np.ndarray, served: dict[int, _Served]) -> bool:
        """Step to these and, unless all have settled, beyond them in place. The result says whether they have."""
        before, (self.shifts, self.covariances) = (self.shifts, self.covariances), (shifts, covariances)
        scale = np.sqrt(np.diag(covariances[0]).clip(0))
        if len(before[1]) != len(covariances) or not scale.any():
            return not scale.any()
        if not (abs(scale - self._scale) <= scale / 2).all():  # So a variance that is vanishing never seems settled.
            self._scale, varies = scale, scale > 0
            seen = {number: (1 - each.lacking[varies]).clip(1e-6) for number, each in served.items()}
            self._accelerators = {number: Accelerator(varies, seen[number], self._tolerance) for number in served}
        scale = np.where(self._scale > 0, self._scale, 1)
        for number, (rows, shares, _) in served.items():
            units = scale[:, None] * np.concatenate([scale, [1], shares**-0.5])
            # The means take their own steps, so the state's mean is zero, and they are only carried beside it.
            old, new = (np.column_stack([b[number], 0 * scale, a[rows].T]) for a, b in (before, (shifts, covariances)))
            state = self._accelerators[number].advance(old / units, new / units) * units
            covariances[number], shifts[rows] = state[:, : len(scale)], state[:, len(scale) + 1 :].T
        return all(each.settled for each in self._accelerators.values())


def fit_within(prepared: Prepared, batching: Batching, complete: Within) -> Within:
    """EM for the covariance, and at each step the generalized least squares estimate of each mean.

    EM alone would move a mean only as far as the share of its batch's rows that observe it.
    """
    assert prepared.census is not None
    width, pooled, moments = len(prepared.low), complete.pooled, prepared.moments
    mask, share = np.outer(prepared.varies, prepared.varies), min(width / max(moments.count, 1), 1) ** 2
    start = share * np.diag(spread(prepared.census)[1] ** 2) + (1 - share) * moments.scatter / (moments.weight or 1)
    estimates = _Estimates(0 * complete.shifts, start * mask, TOLERANCE[prepared.feed.table.dtype])
    model_of, expect = np.zeros(len(batching), int), Expectation(prepared, batching, complete)
    for _ in range(MOST_ITERATIONS):
        models = [normal_model(np.zeros(width), covariance) for covariance in estimates.covariances]
        centers = complete.origin + estimates.shifts
        totals, products, unknown = expect(centers, models, model_of)
        shifts = centers - complete.origin
        weights, counts = complete.weights + totals[:, width], complete.counts + totals[:, width + 1].astype("int64")
        away, divisors = complete.shifts - shifts, np.where(weights > 0, weights, 1)
        steps = (totals[:, :width] + complete.weights[:, None] * away) / divisors[:, None]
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
            each = complete.own + totals[:, width + 2 :].reshape(unknown.shape) + unknown
            each = (each + outer_products(away, complete.weights) - outer_products(steps, weights)) * mask
            enough = (complete.counts > width) & (counts >= 3 * width) & (len(counts) <= MOST_OWN_MODELS)
            stepped = np.concatenate([stepped, each[enough] / weights[enough, None, None]])

        unobserved, served = 0, {}
        for number, model in enumerate(models):
            if not len(rows := np.flatnonzero((model_of == number) & (totals[:, width] > 0))):
                continue
            scales = np.outer(model.scale, model.scale)
            lost = unknown[rows] / (scales * divisors[rows, None, None]) @ model.precision[:, :-1]
            known = (1 + _DAMPING) * np.eye(width) - lost
            steps[rows] = np.linalg.solve(known, (steps[rows] / model.scale)[..., None])[..., 0] * model.scale
            lacking = np.einsum("kjj->kj", lost)  # The share of each batch that lacks each variable.
            unobserved += int((lacking > 1 - 1e-6).any(1).sum())
            shares = weights[rows] / weights[rows if number else pooled].sum()
            served[number] = _Served(rows, shares, (shares * (pooled[rows] | bool(number))) @ lacking)
        shifts = shifts + steps * prepared.varies
        if estimates.advance(shifts, stepped, served):
            return Within(counts, weights, complete.origin, shifts, scatter, pooled, each, unobserved=unobserved)
        model_of = np.cumsum(enough) * enough
    raise ValueError(
        f"The fit of the gaps did not settle in {MOST_ITERATIONS:,} steps: too few rows within the groups observe the "
        'variables together. Leave out the sparsest variables, or pass missing="drop".'
    )
