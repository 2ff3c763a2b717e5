"""Passes that stand a few points for many: each row's nearest leaf, and samples within groups."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from jaxbiplot.engine.cluster import gather
from jaxbiplot.engine.devices import quiet_blas
from jaxbiplot.engine.feed import Part
from jaxbiplot.engine.nearest import Encode
from jaxbiplot.engine.ranked import Best, Ranked, lowest
from jaxbiplot.engine.rows import Mapper
from jaxbiplot.tables.store import Store
from jaxbiplot_kernels.projection import Results


def _closest(leaves: np.ndarray) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """From points to the distance and number of each one's nearest leaf. A tree pays only in few dimensions."""
    if leaves.shape[1] <= 4:
        return KDTree(leaves).query
    slopes = np.vstack([-2 * leaves.T, (leaves**2).sum(1)])

    def query(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        runs = np.array_split(np.column_stack([points, np.ones(len(points))]), len(points) * len(leaves) // 50_000 + 1)
        numbers = np.concatenate([(run @ slopes).argmin(1) for run in runs])
        return np.linalg.norm(points - leaves[numbers], axis=1), numbers

    return query


def assign(mapper: Mapper, leaves: np.ndarray, k: int) -> tuple[np.ndarray, Ranked]:
    """Each row's nearest leaf, or -1; and the k rows farthest from theirs, scored by minus that distance."""
    parts, farthest = gather(mapper.feed, mapper.job(_assign, leaves, k), partial(_join_assigned, k))
    return parts[0] if len(parts) == 1 else np.concatenate(parts), farthest


def _assign(mapper: Mapper, leaves: np.ndarray, k: int) -> tuple[list[np.ndarray], Ranked]:
    numbers, closest, best = np.full(mapper.feed.table.n_rows, -1, "int16"), _closest(leaves), Best(k, 1)

    def use(part: Part, results: Results) -> None:
        points = np.asarray(results["coordinates"])[:, : part.count]
        rows = np.flatnonzero(~np.isnan(points[0]))
        distances, numbers[part.start + rows] = closest(points.T[rows])
        floor = np.partition(distances, -k)[-k] if len(rows) > k else 0
        far = distances >= max(floor, -best.limits[0])
        best.add(Ranked(np.zeros(far.sum(), np.int64), -distances[far], mapper.feed.first + part.start + rows[far]))

    with quiet_blas(0):
        mapper.run(("coordinates",), use, "Clusters")
    return [numbers], best.found


def _join_assigned(k: int, a: Any, b: Any) -> tuple[list[np.ndarray], Ranked]:
    return a[0] + b[0], lowest(k, a[1], b[1])


def sample_groups(mapper: Mapper, beside: Store, encode: Encode, count: int, k: int) -> tuple[np.ndarray, Ranked]:
    """The units in each of `count` groups; and k of each at random, the same however the table is cut."""
    return gather(mapper.along(beside).feed, mapper.job(_sample, encode, count, k), partial(_join_samples, k))


def _sample(mapper: Mapper, encode: Encode, count: int, k: int) -> tuple[np.ndarray, Ranked]:
    best, sizes = Best(k, count), np.zeros(count, np.int64)

    waiting: list[Ranked] = []

    def use(part: Part, results: Results) -> tuple[np.ndarray, Ranked]:
        assert part.beside is not None
        groups = encode(part.beside)
        own = np.flatnonzero((groups >= 0) & ~np.isnan(np.asarray(results["coordinates"])[0, : part.count]))
        rows, groups = mapper.feed.first + part.start + own, groups[own]
        chosen = (lots := _lots(rows)) <= best.limits[groups]
        return np.bincount(groups, minlength=count), Ranked(groups[chosen], lots[chosen], rows[chosen])

    def collect(found: tuple[np.ndarray, Ranked]) -> None:
        sizes[:] += found[0]
        waiting.append(found[1])
        if sum(len(each.rows) for each in waiting) > 2 * k * count:  # Each addition sorts them all.
            best.add(*waiting)
            waiting.clear()

    mapper.run(("coordinates",), use, "Groups", collect=collect)
    best.add(*waiting)
    return sizes, best.found


def _lots(rows: np.ndarray) -> np.ndarray:
    """A number from 0 to 1 for each row, as good as random: the SplitMix64 hash of its number."""
    mixed = (rows.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return mixed / 2.0**64


def _join_samples(k: int, a: Any, b: Any) -> tuple[np.ndarray, Ranked]:
    return a[0] + b[0], lowest(k, a[1], b[1])
