"""Nearest neighbors in standardized distance. Every contender starts from the raw table.

The error is the largest relative one in any neighbor's distance.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cases import OURS, Case, Job, conditioned, make_array

QUERIES, K = 256, 10


def _queries(rows: int) -> np.ndarray:
    return np.arange(QUERIES) * (rows // QUERIES)


def _whitened(x: np.ndarray) -> np.ndarray:
    y = x - x.mean(0, dtype="float64").astype(x.dtype)
    return y @ np.linalg.inv(np.linalg.cholesky((y.T @ y).astype("float64") / len(y))).T.astype(x.dtype)


def make(folder: Path, share: float) -> np.ndarray:
    from scipy.spatial import KDTree

    make_array(4_000_000, conditioned(12), None, folder, share)
    z = _whitened(np.load(folder / "x.npy").astype("float64"))
    return KDTree(z, balanced_tree=False).query(z[_queries(len(z))], K + 1)[0][:, 1:].ravel()


def ours(folder: Path) -> Job:
    import jaxbiplot as jb

    x = np.load(folder / "x.npy")
    return lambda: jb.neighbors(jb.pca(x), _queries(len(x)), K)["distance"]


def scikit_learn(folder: Path) -> Job:
    """Brute force, since its trees take several times as long to build as that takes in all."""
    from sklearn.neighbors import NearestNeighbors

    x = np.load(folder / "x.npy")

    def job() -> np.ndarray:
        z = _whitened(x)
        index = NearestNeighbors(n_neighbors=K + 1, algorithm="brute").fit(z)
        return index.kneighbors(z[_queries(len(z))])[0][:, 1:].ravel()

    return job


def scipy_tree(folder: Path, **options: Any) -> Job:
    from scipy.spatial import KDTree

    x = np.load(folder / "x.npy")

    def job() -> np.ndarray:
        z = _whitened(x)
        tree = KDTree(z, balanced_tree=False, compact_nodes=False, **options)
        return tree.query(z[_queries(len(z))], K + 1, workers=-1)[0][:, 1:].ravel()

    return job


CASES = {
    "neighbors": Case(
        "10 neighbors of 256 units among 4M x 12, fit and index included",
        "2x",
        make,
        {OURS: ours, "scikit-learn, brute": scikit_learn, "SciPy KDTree": partial(scipy_tree, leafsize=64)},
        calls=4,
    )
}
