"""The rows at both ends of a map's distances."""

from functools import partial

import numpy as np

from jaxbiplot.engine.cluster import gather
from jaxbiplot.engine.rows import Mapper

Ranked = tuple[np.ndarray, np.ndarray]  # Distances and row numbers.


def both_ends(mapper: Mapper, k: int) -> np.ndarray:
    """Numbers of the k farthest rows and the k nearest, farthest first."""
    return gather(mapper.feed, mapper.job(_search, k), partial(_ends, k))[1]


def _ends(k: int, *found: Ranked) -> Ranked:
    distances, rows = map(np.concatenate, zip(*found, strict=True))
    kept = np.isfinite(distances)
    if kept.sum() > 2 * k:
        low, high = np.partition(distances[kept], [k - 1, -k])[[k - 1, -k]]
        kept = (distances <= low) | (distances >= high)
    order = np.flatnonzero(kept)[np.lexsort((rows[kept], -distances[kept]))]
    order = np.delete(order, np.s_[k:-k])
    return distances[order], rows[order]


def _search(mapper: Mapper, k: int) -> Ranked:
    best, first = (np.empty(0), np.empty(0, np.int64)), mapper.feed.first

    def add(values: np.ndarray, _: object) -> None:
        nonlocal best, first
        best = _ends(k, best, (values[:, 0], np.arange(first, first := first + len(values))))

    mapper.stream(("distance",), None, add)
    return best
