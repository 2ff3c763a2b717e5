"""Gaps among too many variables for EM: regularized iterative PCA (Josse and Husson), a pass for each step.

The model is of the standardized variables, so that their units don't matter. Each dimension is shrunk by the noise,
taken as the mean of the remaining eigenvalues, so a working rank that is too high does little harm.
"""

from dataclasses import replace

import numpy as np

from jaxbiplot.engine.passes import sum_filled
from jaxbiplot.methods.preparation import Prepared, gap_frame
from jaxbiplot.methods.spectrum import Problem, block_size
from jaxbiplot.progress import progress
from jaxbiplot_kernels.lowrank import LowRank
from jaxbiplot_kernels.moments import Moments

MOST_STEPS = 500
_SETTLED = 1e-3  # Of the noise. An eigenvalue that moves by less in a step no longer matters to the fill.


def shrinkage(eigenvalues: np.ndarray, trace: float, dimensions: int) -> tuple[np.ndarray, float]:
    """The share of each leading eigenvalue that is not noise, and the noise, for a table of so many dimensions."""
    noise = max(trace - eigenvalues.sum(), 0) / max(dimensions - len(eigenvalues), 1)
    return np.clip(1 - noise / np.maximum(eigenvalues, 1e-12 * eigenvalues.max()), 1e-6, 1), noise


def fit_gaps(prepared: Prepared, problem: Problem) -> Prepared:
    """The table with its gaps at their expectation. Its variances include what the gaps are expected to add."""
    feed, census, least, dtype = prepared.feed, prepared.census, prepared.account.min_observed, prepared.dtype
    assert census is not None
    width, units, rank = len(census.count), prepared.n_units, problem.rank or 2
    mean, scale, most_gaps = gap_frame(census, least)
    # Each row's scores and each variable's loadings are regressions on this many terms, from the values that it has.
    fewest = min(width - most_gaps, int(census.count.min()))
    size = max(min(block_size(rank), fewest // 3), min(rank, fewest - 1), 1)
    carried = min(2 * size, width)  # The spare vectors make the others settle in half the steps.
    vectors = np.linalg.qr(np.random.default_rng(problem.seed).standard_normal((width, carried)))[0].T
    values, shares, accuracy = np.zeros(size), np.full(size, 1e-6), 0.0

    def as_model(analyzed: int) -> LowRank:
        parts = mean, vectors[:analyzed] / scale, vectors[:size] * scale, 1 / shares - 1
        return LowRank._make([*(np.asarray(part, dtype, order="C") for part in parts), least])

    with progress("Fitting gaps", None, " steps") as advance:
        for _ in range(MOST_STEPS):
            model = as_model(carried)
            totals, weight = sum_filled(feed, model, accuracy)
            shift = totals[-2] / weight
            product = (totals[:-2] / weight - np.outer(vectors @ (shift / scale), shift)) / scale
            variances = (totals[-1] / weight - shift**2) / scale**2
            before, mean = values, model.mean + shift
            values, vectors = _nystrom(vectors, product)
            values = values[:size]
            shares, noise = shrinkage(values, variances.sum(), min(width, units - 1))
            advance(1)
            allowed = max(problem.tol, 1e-6 if dtype == "float32" else 0) * values + _SETTLED * noise + 1e-9 * values[0]
            if (abs(values - before) <= allowed)[:rank].all():
                break
            # The next step's scores need be no better than its model.
            accuracy = min((abs(values - before) / (values + allowed))[:rank].max() / 100, 0.01)
        else:
            raise ValueError(
                f"The fit of the gaps did not settle in {MOST_STEPS} steps. Lower rank=, or raise min_observed=."
            )

    lost, vectors = 1 - census.count / units, vectors[:size]
    unexplained = (variances - values @ vectors**2).clip(0) / (1 - lost) + (1 - shares**2) * values @ vectors**2
    scatter = weight * (variances + lost * unexplained) * scale**2
    moments = Moments(units, weight, model.mean.astype(float), shift, scatter, prepared.low, prepared.high, scatter)
    return prepared._replace(feed=replace(feed, filler=as_model(size)), moments=moments)


def _nystrom(vectors: np.ndarray, product: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenpairs of B'(V B')^-1 B, the best guess at a covariance matrix C from one product B = V C."""
    values, mixes = np.linalg.eigh((product @ vectors.T + vectors @ product.T) / 2)
    root = (mixes / np.sqrt(np.maximum(values, 1e-7 * values[-1]))).T @ product
    squares, mixes = np.linalg.eigh(root @ root.T)
    if squares[0] > 1e-6 * squares[-1]:  # Squaring then loses little, and is quicker than the SVD.
        return squares[::-1], (mixes / np.sqrt(squares)).T[::-1].copy() @ root
    right, singular, _ = np.linalg.svd(root.T, full_matrices=False)
    return singular**2, right.T
