"""The units of a biplot: a raster of all rows, or a marker for each of a few."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxbiplot.analysis.units import find_units, short_names
from jaxbiplot.engine.rows import Mapper
from jaxbiplot.plots.canvas import INK, MOST_MARKERS
from jaxbiplot.plots.colors import Density
from jaxbiplot.plots.labels import Labels
from jaxbiplot.plots.raster import show
from jaxbiplot.tables.naming import unit_names
from jaxbiplot.tables.reading import as_list

MOST_LABELED = 60
_MOST_MARKED_CELLS = 1 << 24


def sample_points(mapper: Mapper) -> np.ndarray:
    """Coordinates of all rows of a small table, NaN included, or of a sample of a large one."""
    numbers = mapper.feed.table.numbers
    small = numbers.n_rows <= MOST_MARKERS
    points = np.asarray((mapper if small else mapper.on(numbers.sample())).array("coordinates"), float)
    if not small and np.isfinite(points[:, 0]).sum() < 100:  # Nearly all rows are left out, so the sample won't do.
        found: list[np.ndarray] = []
        mapper.stream(("coordinates",), None, lambda values, _: found.append(values[np.isfinite(values[:, 0])]))
        points = np.concatenate(found).astype(float)
    if not np.isfinite(points).any():
        raise ValueError("No row has enough observed values to be drawn.")
    return points


def marked_points(mapper: Mapper, mark: Any) -> dict[Hashable, np.ndarray]:
    """Where each named unit lies, by the text to show. One that names many rows, as a station does, is their mean."""
    texts = dict(mark) if isinstance(mark, Mapping) else {unit: unit for unit in as_list(mark)}
    table, points = mapper.feed.table, {}
    for (unit, text), rows in zip(texts.items(), find_units(table, list(texts)) if texts else (), strict=True):
        runs = np.array_split(rows, -(-len(rows) * len(table.variables) // _MOST_MARKED_CELLS))
        found = np.concatenate([mapper.on(table.numbers.take(run)).array("coordinates") for run in runs if len(run)])
        if np.isnan(found).all():
            raise ValueError(f"The unit {unit!r} cannot be marked: it has too few observed values.")
        points[text] = np.nanmean(found, axis=0, dtype=float)
    return points


def landmarks(mapper: Mapper, points: np.ndarray, frame: np.ndarray) -> dict[Hashable, np.ndarray]:
    """A few named units around the rim of a large cloud, to read it by. `points` are those of `sample_points`."""
    table = mapper.feed.table
    inside = np.flatnonzero(np.isfinite(points[:, 0]) & ~outside(frame, points))
    if table.n_rows <= MOST_MARKERS or len(points) != len(table.numbers.sample_rows) or not len(inside):
        return {}
    angles = np.radians([60, 120, 180, 240, 300])
    order = np.argsort(points[inside] @ [np.cos(angles), np.sin(angles)], axis=0)
    chosen: list[int] = []
    for row in inside[order[-1 - len(inside) // 1000]]:  # Not the very farthest, which are seldom typical.
        if all(np.hypot(*(points[row] - points[other])) > 0.15 * np.ptp(frame[0]) for other in chosen):
            chosen.append(row)
    chosen.sort()
    return dict(zip(short_names(table, table.numbers.sample_rows[chosen]) or [], points[chosen], strict=False))


def dots_per_pixel(units: int) -> int:
    """The side of a raster pixel, in the figure's dots: the fewer the units, the larger, so that they show."""
    return 2 if units > 200_000 else 3 if units > 30_000 else 4


def draw_raster(ax: Axes, frame: np.ndarray, totals: np.ndarray, coloring: Density) -> list[str]:
    """Returns sentences for the caption."""
    image = coloring.shade(totals[1:-1, 1:-1])
    show(ax, image, frame)
    return draw_stacks(ax, frame, coloring.counts(totals[1:-1, 1:-1]), image)


def draw_stacks(ax: Axes, frame: np.ndarray, counts: np.ndarray, image: np.ndarray) -> list[str]:
    """Units that share a few places, as categories make them do, get circles."""
    if not 0 < np.count_nonzero(counts) <= min(MOST_MARKERS, counts.sum() / 10):
        return []
    places = np.argwhere(counts)
    up, across = places[np.argsort(-counts[counts > 0])].T
    x, y = (
        frame[:, :1]
        + (np.array([across, up]) + 0.5) / np.array(counts.shape)[::-1, None] * np.ptp(frame, axis=1)[:, None]
    )
    areas, colors = 6 + 400 * counts[up, across] / counts.max(), image[up, across, :3] / 255
    ax.scatter(x, y, areas, colors, alpha=0.75, edgecolors="white", linewidths=0.3, zorder=1.2, gid="stacks")
    return ["Many units coincide; a circle's area grows with their number."]


def clipped_pixels(frame: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, int]:
    """Points on the frame's edge for the units in the raster's outer ring, and how many those units are."""
    ring = counts.copy()
    ring[1:-1, 1:-1] = 0
    places = np.argwhere(ring)
    places = places[np.unique(places // 8, axis=0, return_index=True)[1]]  # Closer marks would merge into a bar.
    shares = (places[:, ::-1] - 0.5) / (np.array(ring.shape[::-1]) - 2)
    return frame[:, 0] + shares.clip(0, 1) * np.ptp(frame, axis=1), int(ring.sum())


def outside(frame: np.ndarray, points: np.ndarray) -> np.ndarray:
    return ((points < frame[:, 0]) | (points > frame[:, 1])).sum(1) > 0


def draw_markers(
    ax: Axes, labels: Labels, frame: np.ndarray, points: np.ndarray, mapper: Mapper, coloring: Density, named: bool
) -> None:
    """`named` labels them all, if they are few enough."""
    drawn = np.isfinite(points[:, 0])
    shown = drawn & ~outside(frame, points)
    colors = np.broadcast_to(coloring.marker_colors(*coloring.all_codes()), (len(points), 4))
    draw_units(ax, points[shown], colors[shown])
    if named and drawn.sum() <= MOST_LABELED:
        for point, name in zip(points[drawn], np.array(unit_names(mapper.feed.table))[drawn], strict=True):
            labels.add_unit(point.clip(*frame.T), name)


def draw_units(ax: Axes, points: np.ndarray, colors: np.ndarray) -> None:
    area = np.clip(420 / np.sqrt(max(len(points), 1)), 9, 30)
    ax.scatter(points[:, 0], points[:, 1], area, colors, edgecolors="white", linewidths=0.4, zorder=5.2, gid="units")


def draw_clipped(ax: Axes, edge: np.ndarray) -> None:
    ax.scatter(
        edge[:, 0],
        edge[:, 1],
        s=11,
        marker="x",
        color="#444444",
        linewidths=0.6,
        clip_on=False,
        zorder=3,
        gid="clipped",
    )


def draw_marks(ax: Axes, labels: Labels, frame: np.ndarray, marks: dict[Hashable, np.ndarray]) -> None:
    for text, point in marks.items():
        at = point.clip(*frame.T)
        ax.scatter(
            at[0], at[1], s=26, color="white", edgecolors=INK, linewidths=1.1, clip_on=False, zorder=5.5, gid="mark"
        )
        labels.add_unit(at, text, apart=True)
