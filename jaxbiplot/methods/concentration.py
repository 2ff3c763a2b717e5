"""The search for the h rows whose covariance matrix has the least determinant (Rousseeuw and Van Driessen's FAST-MCD).

A concentration step takes the h rows nearest to a subset's mean, in its own metric. It never raises the determinant.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtr, chdtri

_STARTS, _GROUPS = 500, 5
_CELLS = 1 << 19  # Of the arrays in a step, so that they stay in cache.
_MOST_STEPS = 200

# Pison, Van Aelst and Willems (2002), for the raw and the reweighted estimates, at supports of 0.5 and 0.875.
# The determinant's root falls short by exp(a) / n^b for 1 and 2 variables; for m, by a / m^b at n = 2 m^2 and 3 m^2.
_SHORTFALLS = {
    (False, 1): [(0.262024211897096, 0.604756680630497), (-0.351584646688712, 1.01646567502486)],
    (False, 2): [(0.673292623522027, 0.691365864961895), (0.446537815635445, 1.06690782995919)],
    (False, 3): [
        (1.42764571687802, 1.26263336932151, 1.06141115981725, 1.28907991440387),
        (0.455179464070565, 1.11192541278794, 0.294241208320834, 1.09649329149811),
    ],
    (True, 1): [(1.11098143415027, 1.5182890270453), (-0.66046776772861, 0.88939595831888)],
    (True, 2): [(3.11101712909049, 1.91401056721863), (0.79473550581058, 1.10081930350091)],
    (True, 3): [
        (1.02842572724793, 1.67659883081926, 0.26800273450853, 1.35968562893582),
        (0.544482443573914, 1.25994483222292, 0.343791072183285, 1.25159004257133),
    ],
}


def correction(units: int, width: int, share: float, support: float, *, reweighted: bool) -> float:
    """What makes the covariance of the nearest `share` of a normal batch unbiased, in large batches and in small."""

    def shortfall(a: float, b: float, *second: float) -> float:
        if not second:
            return np.exp(a) / units**b
        near, far = a / width**b, second[0] / width ** second[1]
        return near * (far / near) ** (np.log(units / (2 * width**2)) / np.log(1.5))

    known = [shortfall(*row) for row in np.array(_SHORTFALLS[reweighted, min(width, 3)])]
    small = 1 - min(np.interp(support, [0.5, 0.875, 1], [*known, 0]), 0.75)
    return float(share / chdtr(width + 2, chdtri(width, 1 - share)) / small)


def subset_size(units: int, width: int, support: float) -> int:
    """h: from (n + m + 1) / 2 at a support of one half, to n at one."""
    least = (units + width + 1) // 2
    return int(2 * least - units + 2 * (units - least) * support)


class _Trials(NamedTuple):
    """The means, whiteners and log determinants of some subsets."""

    mean: np.ndarray
    whitener: np.ndarray
    size: np.ndarray

    def best(self, count: int) -> "_Trials":
        order = np.argsort(self.size, kind="stable")[:count]
        return _Trials(*(each[order] for each in self))


def _joined(many: list[_Trials]) -> _Trials:
    return _Trials(*map(np.concatenate, zip(*many, strict=True)))


def _measure(subsets: np.ndarray) -> _Trials:
    """`subsets` is trials x rows x variables. A ridge lets a singular one go on."""
    mean = np.ones((1, subsets.shape[1])) @ subsets / subsets.shape[1]
    centered = subsets - mean
    covariance = centered.swapaxes(1, 2) @ centered / subsets.shape[1]
    root = np.linalg.cholesky(covariance + np.eye(subsets.shape[2]) * (1e-12 * covariance + 1e-20))
    return _Trials(mean, np.linalg.inv(root).swapaxes(1, 2), 2 * np.log(root.diagonal(0, 1, 2)).sum(1))


def _nearest(z: np.ndarray, mean: np.ndarray, whitener: np.ndarray, h: int) -> np.ndarray:
    whitened = (z - mean) @ whitener
    return np.argpartition(np.einsum("tij,tij->ti", whitened, whitened), h - 1)[:, :h]


def _concentrate(z: np.ndarray, trials: _Trials, h: int, steps: int, tolerance: float = 1e-12) -> _Trials:
    batch, found = max(_CELLS // z.size, 1), []
    for first in range(0, len(trials.size), batch):
        own = _Trials(*(each[first : first + batch] for each in trials))
        for step in range(steps):
            before, own = own.size, _measure(z.take(_nearest(z, own.mean, own.whitener, h), 0))
            if step and (before - own.size).max() <= tolerance:
                break
        found.append(own)
    return _joined(found)


def _sure_starts(z: np.ndarray, h: int) -> _Trials:
    """Starts that need no luck, since among many variables few random ones are free of outliers.

    They are all rows; those nearest the medians; and those nearest in the axes of the spatial signs and of tanh(z),
    scaled by median deviations (after Hubert, Rousseeuw and Verdonck); and those at either end of `_odd_directions`.
    """
    lengths = np.linalg.norm(z, axis=1, keepdims=True)
    subsets = [np.argsort(lengths[:, 0])[:h]]
    for bounded in (z / np.maximum(lengths, 1e-100), np.tanh(z)):
        turned = standardized(z @ np.linalg.eigh(bounded.T @ bounded)[1])
        subsets.append(np.argsort((turned**2).sum(1))[:h])
    whole = _measure(z[None])
    for order in np.argsort(_odd_directions(((z - whole.mean) @ whole.whitener)[0])):
        subsets += [order[:h], order[-h:]]
    return _joined([whole, _measure(z[np.array(subsets)])])


def _odd_directions(white: np.ndarray) -> np.ndarray:
    """Whitened rows along the directions of most skewness and least kurtosis, where a second batch stands apart."""
    found = []
    for power in (2, 3):
        axes = np.linalg.eigh((white.T * (white * white).sum(1)) @ white)[1]
        for _ in range(12):  # A direction where the moment is extreme is a fixed point of this.
            along = white @ axes
            raised = along * along if power == 2 else along * (along * along - 3)
            axes = white.T @ raised
            axes /= np.maximum(np.linalg.norm(axes, axis=0), 1e-100)
        moments = (raised * along).mean(0)
        found.append(along.T[np.argsort(-abs(moments) if power == 2 else moments)[:2]])
    return np.concatenate(found)


def standardized(rows: np.ndarray) -> np.ndarray:
    """Less the medians, over the median absolute deviations; or where those are zero, the mean ones."""
    deviations = rows - np.median(rows[:: len(rows) // 4096 + 1], axis=0)
    sizes = abs(deviations[:: len(rows) // 4096 + 1])
    scale = np.where((middle := np.median(sizes, axis=0)) > 0, middle, sizes.mean(0))
    return np.ascontiguousarray(deviations / np.where(scale > 0, scale, 1))


def least_determinant(z: np.ndarray, h: int, seed: int, tolerance: float) -> np.ndarray:
    """The numbers of the h rows, in order. Many starts are tried on a few rows, and the best of them on more."""
    random, (units, width) = np.random.default_rng(seed), z.shape

    def some(count: int) -> tuple[np.ndarray, int]:
        if 2 * count > units:
            return z, h
        return z[random.choice(units, count, replace=False)], max(
            -(-h * count // units), subset_size(count, width, 0.5)
        )

    few, found = max(300, 10 * width), []
    starts = max(min(_STARTS, (1 << 29) // (few * width**2)) // _GROUPS, 1)
    for _ in range(_GROUPS):
        rows, size = some(few)
        chosen = random.random((starts, len(rows))).argpartition(width)[:, : width + 1]
        found.append(_concentrate(rows, _measure(rows[chosen]), size, 2).best(10))
    rows, size = some(_GROUPS * few)
    trials = _concentrate(rows, _joined([*found, _sure_starts(rows, size)]), size, 3).best(10)
    trials = _concentrate(rows, trials, size, _MOST_STEPS, tolerance)
    trials = _concentrate(z, trials.best(max(min(20_000 // units, 10), 1)), h, _MOST_STEPS, tolerance).best(1)
    return np.sort(_nearest(z, trials.mean, trials.whitener, h)[0])
