"""Figures of two-way models: the markers that diagnose one, and the effects of one that is fitted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbiplot.analysis.diagnosis import Diagnosis
from jaxbiplot.engine.rows import Mapper
from jaxbiplot.methods.two_way import TwoWayFit
from jaxbiplot.plots import cloud
from jaxbiplot.plots.canvas import BLUE, DPI, FAINT, GRAY, INK, MOST_MARKERS, RED, shorten
from jaxbiplot.plots.colors import Density, choose_coloring
from jaxbiplot.plots.frame import frame_of_cloud, stretch_for
from jaxbiplot.plots.labels import Labels
from jaxbiplot.plots.looks import Look
from jaxbiplot.plots.panels import draw_plane, name_ticks, panel_page, square_around
from jaxbiplot.wording import counted

_SIDE = 4.6  # Of a panel, in inches.
_MOST_NAMED = 24


def _draw_units(
    ax: Axes, labels: Labels, mapper: Mapper, points: np.ndarray, frame: np.ndarray, shift: Any, coloring: Density
) -> tuple[np.ndarray | None, list[str]]:
    """All units, moved by `shift` as the sample `points` already is. Returns the raster, if any, and a note."""
    rows, totals = mapper.feed.table.n_rows, None
    if rows <= MOST_MARKERS:
        cloud.draw_markers(ax, labels, frame, points, mapper, coloring, named=rows <= _MOST_NAMED)
        clipped = len(edge := points[cloud.outside(frame, points)].clip(*frame.T))
    else:
        side = int(_SIDE * DPI / cloud.dots_per_pixel(rows)) + 2
        moved = frame - np.reshape(shift, (-1, 1))
        totals = mapper.raster((side, side, coloring.depth), moved, coloring.beside, coloring.encode, coloring.measure)
        edge, clipped = cloud.clipped_pixels(frame, coloring.counts(totals))
        aspect = ax.get_aspect()
        cloud.draw_raster(ax, frame, totals, coloring)
        ax.set_aspect(aspect)
        totals = totals[1:-1, 1:-1]
    cloud.draw_clipped(ax, edge)
    return totals, [f"{counted(clipped, 'unit')} outside the frame, marked × on its edge."] * bool(clipped)


def _draw_columns(ax: Axes, labels: Labels, tips: np.ndarray, names: Sequence[Any]) -> None:
    area = 30 if len(tips) <= 60 else 6
    ax.scatter(tips[:, 0], tips[:, 1], s=area, c=RED, marker="^", linewidths=0, zorder=5.4, gid="columns")
    for j in range(0, len(tips), -(-len(tips) // _MOST_NAMED)):
        labels.add_unit(tips[j], names[j], color=RED)


def _add_notes(page: Figure, notes: Sequence[str]) -> None:
    """What only drawing has shown."""
    caption = next(text for text in page.texts if text.get_gid() == "caption")
    caption.set_text(" ".join([caption.get_text(), *notes]))


def plot_diagnosis(found: Diagnosis, color: Any = None, title: str | None = None, data: Any = None) -> Figure:
    """The markers with their two lines; and the column markers of the bimodel, in the plane of their ellipse."""
    fit, (mapper, shift) = found.table, found.mapper(data)
    points = cloud.sample_points(mapper) + shift
    sample = points[np.isfinite(points[:, 0])]
    stretch = stretch_for(found.arrows[:, :2], frame_of_cloud(sample))
    tips = stretch * found.arrows[:, :2]
    frame = square_around(frame_of_cloud(sample, tips).T, 0.06)
    notes = [f"GH′ biplot of the table less its grand mean; column markers are stretched × {stretch:g}.", *found.notes]
    title = title or f"Diagnosis of {shorten(fit.account.name, 50)}"
    boxes = [(0.9, 0.6, _SIDE, _SIDE), (7.5, 0.6, _SIDE, _SIDE)]
    page, (plane, side) = panel_page((12.5, 5.5), boxes, title, found.verdict, notes)

    draw_plane(plane, frame, [f"dimension {k + 1} ({found.explained[k]:.1%})" for k in range(2)])
    labels, coloring = Labels(plane, backed=len(points) > MOST_MARKERS), choose_coloring(mapper, color, False, None)
    _draw_columns(plane, labels, tips, fit.variables)
    totals, clipped = _draw_units(plane, labels, mapper, points, frame, shift, coloring)
    coloring.draw_key(plane, totals)
    shown = found.models["markers"]
    for line, scale, hue, kind in ((found.row_line, 1, BLUE, "column"), (found.column_line, stretch, RED, "row")):
        if shown[f"{kind}_regression"]:
            plane.axline(scale * line.center, scale * line.center + line.direction, color=hue, lw=0.8, gid="line")
    scatters = f"Scatter about a line: rows {found.row_line.scatter:.2f}, columns {found.column_line.scatter:.2f}"
    both = shown["column_regression"] and shown["row_regression"]
    plane.set_title(scatters + f"; angle {found.angle:.1f}°" * bool(both), loc="left", fontsize=10)

    center, view = found.ellipse[0], np.linalg.svd(found.ellipse[1:])[2][:2].T
    turns = np.linspace(0, 2 * np.pi, 200)
    curve, tips = (
        np.column_stack([np.cos(turns), np.sin(turns)]) @ found.ellipse[1:] @ view,
        (found.arrows - center) @ view,
    )
    draw_plane(side, square_around(np.vstack([curve, tips]), 0.12), ["along the ellipse", "across the ellipse"])
    on_it = bool(shown["harmonic"])
    side.plot(
        *curve.T,
        visible=np.isfinite(found.ellipse_scatter).item(),
        color=RED if on_it else GRAY,
        lw=0.8,
        ls="-" if on_it else "--",
        gid="ellipse",
    )
    _draw_columns(side, Labels(side, backed=False), tips, fit.variables)
    words = "too few to judge" if np.isnan(found.ellipse_scatter) else f"scatter {found.ellipse_scatter:.2f}"
    side.set_title(f"Columns in three dimensions, about an ellipse: {words}", loc="left", fontsize=10)
    _add_notes(page, clipped)
    return page


class TwoWayLook(Look):
    """A few units beside their fitted values, and the effects of all."""

    def __init__(self, fit: TwoWayFit, data: Any, dims: Sequence[int] | None, scaling: str | None):
        if dims is not None or scaling is not None:
            raise ValueError("dims= and scaling= are for biplots, and a two-way model is drawn by its effects.")
        self._model, self._data = fit, data

    def instead(self, color: Any, ax: Axes | None, title: str | None) -> Figure:
        if ax is not None:
            raise ValueError("A two-way model has several panels, so it cannot be drawn in ax=.")
        fit, mapper = self._model, self._model.mapper(self._data)
        pairs = [(0, 1), (2, 1)] if mapper.polar else [(0, 1)]
        names = [*fit.names, "residual (root mean square)"]
        names[2:3] = ["phase (radians)"] if mapper.polar else names[2:3]
        title = title or f"{fit.model.replace('_', ' ').capitalize()} model of {shorten(fit.account.name, 50)}"
        summary = f"{fit.treatment}. It explains {fit.quality:.1%} of the squares about the grand mean."
        boxes = [(0.9 + 5.5 * number, 0.9, _SIDE, _SIDE) for number in range(len(pairs) + 1)]
        notes = [f"{counted(fit.n_units, 'unit')} fitted.", *fit.notes]
        page, (first, *others) = panel_page((5.5 * len(boxes) + 1.3, 5.8), boxes, title, summary, notes)
        _draw_examples(first, fit, mapper)
        coloring = choose_coloring(mapper, color, False, None)
        for panel, pair in zip(others, pairs, strict=True):
            points = cloud.sample_points(own := replace(mapper, pair=pair))
            ends = np.nanquantile(points, [0, 1] if len(points) <= MOST_MARKERS else [1e-4, 1 - 1e-4], axis=0).T
            frame = ends + 0.08 * np.maximum(np.ptp(ends, axis=1), 1e-6 * abs(ends).max() or 1)[:, None] * [-1, 1]
            panel.set(xlim=frame[0], ylim=frame[1], autoscale_on=False, xlabel=names[pair[0]], ylabel=names[pair[1]])
            totals, clipped = _draw_units(panel, Labels(panel, backed=False), own, points, frame, 0, coloring)
            panel.set_title(" ".join(["Every unit.", *clipped]), loc="left", fontsize=9, color=FAINT)
        if color is not None or len(others) == 1:  # Each panel has its own scale of densities.
            coloring.draw_key(others[-1], totals)
        return page


def _draw_examples(ax: Axes, fit: TwoWayFit, mapper: Mapper) -> None:
    own = mapper.on(mapper.feed.table.numbers.sample())
    found = np.asarray(own.array("coordinates", "fitted", "residuals"), float)
    found = found[np.isfinite(found[:, 0])]
    chosen = np.unique(np.round(np.linspace(0.02, 0.98, 5) * (len(found) - 1)).astype(int))
    width = len(fit.variables)
    for row, hue in zip(found[np.argsort(found[:, 0])[chosen]], (BLUE, "#1b9e77", INK, "#d95f02", RED), strict=False):
        fitted, residuals = row[fit.rank :].reshape(2, width)
        ax.plot(fitted, color=hue, lw=1.2, gid="fitted")
        ax.plot(fitted + residuals, "o", color=hue, ms=4 if width <= 60 else 1, gid="observed")
    name_ticks(ax.xaxis, fit.variables, 12, rotation=0 if max(len(str(name)) for name in fit.variables) < 6 else 45)
    ax.set_title("Units from low to high: observed (dots) and fitted (lines).", loc="left", fontsize=9, color=FAINT)
