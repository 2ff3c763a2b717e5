"""Concentration ellipses, convex hulls and alpha-bags of the groups in a plane, in one pass over the rows."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from jaxbiplot.engine.batches import each_cloud
from jaxbiplot.engine.rows import Mapper
from jaxbiplot.tables.store import Piece

ONE_DEVIATION = 1 - np.exp(-0.5)  # The share of a normal batch inside Gabriel's ellipse.
COVERAGE = {"ellipse": ONE_DEVIATION, "hull": 1.0, "bag": 0.5}
MOST_BAGGED = 20_000  # A larger group's bag is that of a random sample of this size.


def _directions(count: int) -> np.ndarray:
    angles = np.arange(count) * 2 * np.pi / count
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _moments(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted products of (x, y, 1)."""
    ones = np.vstack([points.T, np.ones(len(points))])
    return (ones * weights) @ ones.T


def _shape(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the semi-axes of one standard deviation, as rows."""
    mean = moments[2, :2] / moments[2, 2]
    values, vectors = np.linalg.eigh(moments[:2, :2] / moments[2, 2] - np.outer(mean, mean))
    return mean, (vectors * np.sqrt(values.clip(0))).T


def ellipse(moments: np.ndarray, coverage: float) -> np.ndarray:
    mean, axes = _shape(moments)
    return mean + np.sqrt(-2 * np.log1p(-coverage)) * _directions(180) @ axes


def hull(points: np.ndarray) -> np.ndarray:
    """Its vertices in order. Points on a line give its two ends."""
    if len(points) > 2000:  # Those within the largest circle inside the hull of a few cannot be vertices.
        mean, axes = _shape(_moments(points[:: len(points) // 1000], np.ones(1)))
        with suppress(QhullError, np.linalg.LinAlgError):
            x, y = np.linalg.inv(axes).T @ (points - mean).T
            step = len(points) // 1000
            inner = -ConvexHull(np.column_stack([x[::step], y[::step]])).equations[:, 2].max()
            points = points[x * x + y * y >= 0.999 * inner**2]
    with suppress(QhullError):
        return points[ConvexHull(points).vertices]
    return points[np.lexsort(points.T)[[0, -1]]]


def bag(points: np.ndarray, weights: np.ndarray, coverage: float) -> np.ndarray:
    """The deepest share of the points by Tukey's depth, between the two depth regions whose counts bracket it."""
    # Points that coincide count toward each other's depth.
    places, same = np.unique(points[:, 0] + 1j * points[:, 1], return_inverse=True)
    points, weights = np.column_stack([places.real, places.imag]), np.bincount(same, weights)
    mean, axes = _shape(_moments(points, weights))
    if len(points) < 4 or np.linalg.cond(axes) > 1e7:
        return hull(points)
    # Depth is affine invariant, so the directions are spread evenly around the whitened cloud.
    z, half = (points - mean) @ np.linalg.inv(axes), 720 if len(points) <= 500 else 120 if len(points) < 5000 else 45
    directions = _directions(2 * half)
    along = directions[:half] @ z.T
    order = np.argsort(along, axis=1)
    order = np.vstack([order[:, ::-1], order])
    beyond = weights[order].cumsum(1)  # The weight at or beyond each point, in each direction.
    depth = np.full(len(z), np.inf)
    np.minimum.at(depth, order.ravel(), beyond.ravel())
    levels, numbers = np.unique(depth, return_inverse=True)
    held = np.bincount(numbers, weights)[::-1].cumsum()[::-1] / weights.sum()  # At each level or deeper.
    center, outer = z[depth == levels[-1]].mean(0), max(int((held >= coverage).sum()) - 1, 0)
    rays = _directions(360)

    def radii(level: int) -> np.ndarray:
        if level == len(levels):
            return np.zeros(len(rays))
        edge = z[order[np.arange(len(order)), (beyond >= levels[level]).argmax(1)]]
        room, toward = ((edge - center) * directions).sum(1).clip(0), rays @ directions.T
        return np.where(toward > 1e-9, room / np.maximum(toward, 1e-9), np.inf).min(1)

    fewer = np.append(held, 0)[outer + 1]
    share = (coverage - fewer) / (held[outer] - fewer)
    return mean + (center + (share * radii(outer) + (1 - share) * radii(outer + 1))[:, None] * rays) @ axes


def outlines(
    mapper: Mapper, numbers: Callable[[Piece], np.ndarray] | None, count: int, kind: str, coverage: float
) -> dict[int, np.ndarray]:
    """A polygon for each of the first `count` groups that has a point. `numbers` reads groups from `feed.beside`."""
    found: dict[int, np.ndarray] = {}
    bounds = np.ones(count)  # A point whose random key is above its group's bound is not in the sample.

    def reduce(group: int, *parts: np.ndarray) -> np.ndarray:
        if kind == "ellipse":
            return np.sum(parts, 0)
        joined = np.concatenate(parts)
        if kind == "hull":
            return hull(joined)
        if len(joined) > MOST_BAGGED:
            joined = joined[np.argpartition(joined[:, 3], MOST_BAGGED)[:MOST_BAGGED]]
            bounds[group] = joined[:, 3].max()
        return joined

    def use(start: int, points: np.ndarray, weights: np.ndarray, labels: Any) -> dict[int, np.ndarray]:
        own = np.zeros(len(points), "int8") if numbers is None else numbers(labels)
        drawn = ~np.isnan(points[:, 0]) & (weights > 0) & (own >= 0) & (own < count)
        keys = np.random.default_rng(start).random(len(points) * (kind == "bag"))
        if kind == "bag":
            drawn &= keys <= bounds.take(own, mode="clip")
        parts = {}
        for group in range(count):
            if not len(rows := np.flatnonzero(drawn & (own == group))):
                continue
            mine = points.T.take(rows, 1).T
            if kind == "bag":
                parts[group] = np.column_stack([mine, weights[rows], keys[rows]])
            else:
                parts[group] = hull(mine) if kind == "hull" else _moments(mine, weights[rows])
        return parts

    def collect(parts: dict[int, np.ndarray]) -> None:
        for group, part in parts.items():
            found[group] = reduce(group, found[group], part) if group in found else reduce(group, part)

    each_cloud(mapper, use, "Outlines", collect)
    if kind == "bag":
        return {group: bag(kept[:, :2], kept[:, 2], coverage) for group, kept in sorted(found.items())}
    return {group: ellipse(kept, coverage) if kind == "ellipse" else kept for group, kept in sorted(found.items())}
