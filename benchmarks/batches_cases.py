"""Canonical variates: against scikit-learn, and with many groups against few."""

from functools import partial
from pathlib import Path

import numpy as np

from cases import OURS, Case, Job, _blocks, conditioned


def make_groups(counts: tuple[int, ...], folder: Path, share: float) -> np.ndarray | None:
    """Rows in random order. With one count of groups, it returns each eigenvalue's share of their sum."""
    import scipy.linalg

    random, rows = np.random.default_rng(1), max(int(8_000_000 * share), 100_000)
    noise = np.concatenate(list(_blocks(rows, conditioned(12))))
    for count in counts:
        labels = random.integers(0, count, rows)
        x = noise + random.standard_normal((count, 12), "float32")[labels]
        np.save(folder / f"x{count}.npy", x)
        np.save(folder / f"labels{count}.npy", labels)
    if len(counts) > 1:
        return None
    y = x - x.mean(0, dtype=float)
    sums = np.column_stack([np.bincount(labels, column) for column in y.T])
    between = (sums.T / np.bincount(labels)) @ sums
    values = scipy.linalg.eigvalsh(between, y.T @ y - between)[::-1]
    return values / values.sum()


def _load(count: int, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    return np.load(folder / f"x{count}.npy"), np.load(folder / f"labels{count}.npy")


def ours(count: int, folder: Path) -> Job:
    from jaxbiplot import cva

    x, labels = _load(count, folder)

    def job() -> np.ndarray:
        fit = cva(x, labels)
        fit.coordinates()
        return fit.explained[:2]

    return job


def peer(solver: str, folder: Path) -> Job:
    """Its third solver, "lsqr", gives no coordinates."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    x, labels = _load(20, folder)

    def job() -> np.ndarray:
        model = LinearDiscriminantAnalysis(solver, n_components=2)
        model.fit_transform(x, labels)
        return model.explained_variance_ratio_

    return job


CASES = {
    "cva": Case(
        "CVA fit + coordinates, 8M x 12, 20 groups",
        "5x",
        partial(make_groups, (20,)),
        {OURS: partial(ours, 20), **{f"scikit-learn {solver}": partial(peer, solver) for solver in ("eigen", "svd")}},
        calls=4,
    ),
    "cva-groups": Case(
        "the same with 20,000 groups",
        "0.5x",
        partial(make_groups, (20, 20_000)),
        {OURS: partial(ours, 20_000), "with 20 groups": partial(ours, 20)},
    ),
}
