"""The maximum likelihood mean and covariance of a table with gaps, by EM."""

import numpy as np

from jaxbiplot.engine.expecting import expectation
from jaxbiplot.methods.acceleration import RIDGE, Accelerator, exceeds
from jaxbiplot.methods.preparation import Prepared, gap_frame
from jaxbiplot.progress import progress
from jaxbiplot.tables.store import FLOAT32, FLOAT64
from jaxbiplot_kernels.gaps import Normal
from jaxbiplot_kernels.moments import Moments

# EM stops when a step moves no whitened moment by more than this. What then remains is less than is promised.
TOLERANCE = {FLOAT32: 1e-7, FLOAT64: 1e-11}
MOST_ITERATIONS = 1000


class TooSparseError(Exception):
    """EM did not settle, and the variable that is its argument has too few values for that."""


def precision_of(mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """[P, -P mean] for variables of about unit variance. A constant is given variance 1, unrelated to the others."""
    covariance = covariance + np.diag(np.diag(covariance) == 0)
    if exceeds(covariance, 1e-3):  # Nothing needs clipping, so no eigenvalues are needed.
        precision = np.linalg.inv(covariance)
        precision = (precision + precision.T) / 2
    else:
        values, vectors = np.linalg.eigh(covariance)
        precision = (vectors / np.maximum(values, RIDGE)) @ vectors.T
    return np.column_stack([precision, -precision @ mean])


def normal_model(origin: np.ndarray, covariance: np.ndarray, shift: np.ndarray | None = None) -> Normal:
    """Of rows whose mean is the origin, or `shift` beyond it."""
    scale = np.sqrt(np.where(np.diag(covariance) > 0, np.diag(covariance), 1))
    mean = 0 * scale if shift is None else shift / scale
    return Normal(origin, scale, precision_of(mean, covariance / scale / scale[:, None]))


def maximize_likelihood(prepared: Prepared) -> tuple[Moments, int]:
    """The moments that the table is expected to have with its gaps observed, and the iterations taken.

    The state is the covariance matrix with the mean as a last column, for variables scaled to about unit variance.
    """
    account, census, complete, varies = prepared.account, prepared.census, prepared.moments, prepared.varies
    assert census is not None
    if not varies.any():
        return complete, 0
    width = len(varies)
    origin, scale, most_gaps = gap_frame(census, account.min_observed)
    expect = expectation(prepared.feed, origin, scale, most_gaps, prepared.held)

    center = np.append(((complete.origin - origin) + complete.shift) / scale, 1)
    fixed = np.pad(complete.scatter / scale / scale[:, None], (0, 1)) + complete.weight * np.outer(center, center)
    mask = np.outer(varies, np.append(varies, True))

    def maximize(second: np.ndarray) -> np.ndarray:
        mean = second[:-1, -1] / second[-1, -1]
        covariance = (second + second.T)[:-1, :-1] / (2 * second[-1, -1]) - np.outer(mean, mean)
        return np.column_stack([covariance, mean]) * mask

    state = np.eye(width, width + 1) * mask
    if complete.count > 2 * width:
        share = width / complete.count  # Shrunk a little, since a variable may be constant in the complete rows.
        state = share * state + (1 - share) * maximize(fixed)
    accelerator = Accelerator(varies, census.count[varies] / prepared.n_units, TOLERANCE[prepared.feed.table.dtype])
    with progress("Fitting gaps", None, " steps") as advance:
        for iteration in range(1, MOST_ITERATIONS + 1):
            second = fixed + expect(precision_of(state[:, -1], state[:, :-1]))
            state, weight = accelerator.advance(state, maximize(second)), second[-1, -1]
            advance(1)
            if accelerator.settled:
                scatter = weight * state[:, :-1] * np.outer(scale, scale)
                count = complete.count + account.with_gaps
                found = count, weight, origin, state[:, -1] * scale, scatter, prepared.low, prepared.high
                return Moments._make([*found, np.diag(scatter)]), iteration
    if census.count.min() < census.count.max() / 2:
        raise TooSparseError(prepared.feed.table.variables[census.count.argmin()])
    raise ValueError(
        f"The fit of the gaps did not settle in {MOST_ITERATIONS:,} steps: too few rows observe the variables "
        'together to estimate their covariances. Leave out the sparsest variables, or pass missing="drop".'
    )
