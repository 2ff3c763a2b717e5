"""Tables with a planted structure, and plain float64 answers that share no code with the package."""

from types import SimpleNamespace

import numpy as np


def planted(rows, width, condition=100.0, offset=0.0, dtype="float64", seed=0):
    random = np.random.default_rng(seed)
    basis = np.linalg.qr(random.standard_normal((width, width)))[0]
    deviations = 10 * np.geomspace(1, 1 / condition, width) ** 0.5
    return (offset + random.standard_normal((rows, width)) * deviations @ basis).astype(dtype)


def with_spectrum(rows, width, deviations, offset=0.0, dtype="float64", seed=0):
    random = np.random.default_rng(seed)
    basis = np.linalg.qr(random.standard_normal((width, len(deviations))))[0].T
    return (offset + random.standard_normal((rows, len(deviations))) * deviations @ basis).astype(dtype)


def punched(x, share, seed=1):
    return np.where(np.random.default_rng(seed).random(x.shape) < share, np.nan, x).astype(x.dtype)


def series(rows, width, seed=0):
    """Variables that follow one another in time, each correlated 0.9 with the last."""
    lags = abs(np.subtract.outer(np.arange(width), np.arange(width)))
    return np.random.default_rng(seed).standard_normal((rows, width)) @ np.linalg.cholesky(0.9**lags).T


def with_outages(x, share, seed=1):
    """This share of the rows lacks a run of up to half of the variables."""
    (rows, width), random = x.shape, np.random.default_rng(seed)
    since = np.arange(width) - random.integers(-2, width, (rows, 1))
    lengths = random.integers(1, width // 2 + 1, (rows, 1)) * (random.random((rows, 1)) < share)
    return np.where((since >= 0) & (since < lengths), np.nan, x)


def exact_pca(x, rank=2):
    """By the SVD of the whole table, centered in extended precision."""
    extended = np.asarray(x, np.longdouble)
    y = extended - extended[0]
    y = (y - y.mean(0)).astype(float)
    u, s, vt = np.linalg.svd(y, full_matrices=False)
    flip = np.sign(vt[np.arange(len(vt)), abs(vt).argmax(1)])
    u, vt, n = u * flip, vt * flip[:, None], len(y)
    whitened = np.linalg.qr(y / np.linalg.norm(y, axis=0))[0]
    return SimpleNamespace(
        eigenvalues=s**2 / n,
        components=vt[:rank].T,
        coordinates=u[:, :rank] * n**0.5,
        scores=u[:, :rank] * s[:rank],
        distances=np.linalg.norm(whitened, axis=1) * n**0.5,
        predictivity=((u * s)[:, :rank] ** 2).sum(1) / (y**2).sum(1),
    )


def condition_on_observed(row, mean, covariance):
    """A row with its gaps at their expectation, their covariance, and the observed cells' distance."""
    seen = ~np.isnan(row)
    deviation, among_seen = (row - mean)[seen], covariance[np.ix_(seen, seen)]
    slopes = np.linalg.solve(among_seen, covariance[seen]).T
    distance = np.sqrt(deviation @ np.linalg.solve(among_seen, deviation))
    return mean + slopes @ deviation, covariance - slopes @ covariance[seen], distance


def em_step(x, mean, covariance, weights=None):
    filled, extra, _ = map(np.array, zip(*(condition_on_observed(row, mean, covariance) for row in x), strict=True))
    scatter = np.cov(filled.T, ddof=0, aweights=weights) + np.average(extra, 0, weights)
    return np.average(filled, 0, weights), scatter


def aligned(found, expected):
    """`found`, with each column's sign turned to agree with `expected`."""
    found = np.asarray(found, float)
    return found * np.sign(np.nansum(found * expected, axis=0))
