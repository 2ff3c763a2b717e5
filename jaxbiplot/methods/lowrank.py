"""Gaps among too many variables for EM: regularized iterative PCA (Josse and Husson), a pass for each step.

The model is of the standardized variables, so that their units don't matter. Each dimension is shrunk by the noise,
taken as the mean of the remaining eigenvalues, so a working rank that is too high does little harm.
"""

from dataclasses import replace

import numpy as np

from jaxbiplot.engine.passes import moments_and_product
from jaxbiplot.methods.codes import spread
from jaxbiplot.methods.preparation import Prepared
from jaxbiplot.methods.spectrum import Problem, block_size
from jaxbiplot.progress import progress
from jaxbiplot_kernels.lowrank import LowRank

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
    # Each row's scores and each variable's loadings are regressions on this many terms, from the values that it has.
    fewest = min(least + int((census.rows_with[least:] > 0).argmax()), int(census.count.min()))
    size = max(min(block_size(rank), fewest // 3), min(rank, fewest - 1), 1)
    mean, scale = spread(census)
    scale = np.where(prepared.varies, scale, 1)
    vectors = np.linalg.qr(np.random.default_rng(problem.seed).standard_normal((width, size)))[0].T
    values, shares = np.zeros(size), np.full(size, 1e-6)

    with progress("Fitting gaps", None, " steps") as advance:
        for _ in range(MOST_STEPS):
            origin, ridge = mean.astype(dtype), (1 / shares - 1).astype(dtype)
            model = LowRank(origin, (vectors / scale).astype(dtype), (vectors * scale).astype(dtype), ridge, least)
            feed = replace(feed, filler=model)
            moments, product = moments_and_product(feed, origin, model.analysis)
            product = (product / moments.weight - np.outer(vectors / scale @ moments.shift, moments.shift)) / scale
            variances = moments.scatter / moments.weight / scale**2
            before, mean = values, moments.mean
            values, vectors = _nystrom(vectors, product)
            shares, noise = shrinkage(values, variances.sum(), min(width, units - 1))
            advance(1)
            allowed = max(problem.tol, 1e-6 if dtype == "float32" else 0) * values + _SETTLED * noise + 1e-9 * values[0]
            if (abs(values - before) <= allowed)[:rank].all():
                break
        else:
            raise ValueError(
                f"The fit of the gaps did not settle in {MOST_STEPS} steps. Lower rank=, or raise min_observed=."
            )

    lost = 1 - census.count / units
    unexplained = (variances - values @ vectors**2).clip(0) / (1 - lost) + (1 - shares**2) * values @ vectors**2
    scatter = moments.scatter + moments.weight * lost * unexplained * scale**2
    return prepared._replace(feed=feed, moments=moments._replace(scatter=scatter))


def _nystrom(vectors: np.ndarray, product: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenpairs of B'(V B')^-1 B, the best guess at a covariance matrix C from one product B = V C."""
    values, mixes = np.linalg.eigh((product @ vectors.T + vectors @ product.T) / 2)
    root = (mixes / np.sqrt(np.maximum(values, 1e-7 * values[-1]))).T @ product
    right, singular, _ = np.linalg.svd(root.T, full_matrices=False)
    return singular**2, right.T
