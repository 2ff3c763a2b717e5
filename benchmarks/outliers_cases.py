"""The robust fit. A contender returns the share of the planted outliers that it flags, and of the rest it keeps."""

from pathlib import Path

import numpy as np

from cases import OURS, Case, Job, _blocks, conditioned

WIDTH, PLANTED = 12, 10  # One row in so many is an outlier.
LIMIT = 67.35  # A chi-squared of 12 degrees of freedom passes it once in a billion.


def make(folder: Path, share: float) -> np.ndarray:
    """The outliers are a second batch, 14 standard deviations off along the last component: they mask each other."""
    x = np.concatenate(list(_blocks(max(int(200_000 * share), 2000), conditioned(WIDTH))))
    values, vectors = np.linalg.eigh(np.cov(x.T))
    x[::PLANTED] += (14 * values[0] ** 0.5 * vectors[:, 0]).astype("float32")
    np.save(folder / "x.npy", x)
    return np.ones(2)


def _shares(squares: np.ndarray) -> list[float]:
    flagged, planted = squares > LIMIT, np.arange(len(squares)) % PLANTED == 0
    return [flagged[planted].mean(), 1 - flagged[~planted].mean()]


def ours(folder: Path) -> Job:
    from jaxbiplot import robust_pca

    x = np.load(folder / "x.npy")
    return lambda: _shares(robust_pca(x).distances() ** 2)


def min_cov_det(folder: Path) -> Job:
    from sklearn.covariance import MinCovDet

    x = np.load(folder / "x.npy")
    return lambda: _shares(MinCovDet(random_state=0).fit(x).dist_)


CASES = {
    "robust": Case("Robust fit of 200,000 x 12", "20x", make, {OURS: ours, "MinCovDet": min_cov_det}, calls=2),
}
