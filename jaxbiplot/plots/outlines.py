"""Ellipses, hulls or bags around the groups of any biplot."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Polygon

from jaxbiplot.analysis.outlines import COVERAGE, MOST_BAGGED, ONE_DEVIATION, outlines
from jaxbiplot.engine.devices import quiet_blas
from jaxbiplot.plots.canvas import HALO, INK
from jaxbiplot.plots.colors import Categories
from jaxbiplot.plots.labels import Labels
from jaxbiplot.plots.looks import Layer, Scene
from jaxbiplot.wording import check_choice


def darker(color: Any) -> tuple[float, ...]:
    """For a line over points of that color."""
    return tuple(0.75 * part for part in to_rgb(color))


class Outlines(Layer):
    """One for each category that has a color; or without categories, one for all units. Weights count."""

    def __init__(self, scene: Scene, kind: str, coverage: float | None = None):
        check_choice("outline", kind, COVERAGE)
        if coverage is not None and (kind == "hull" or not isinstance(coverage, Real) or not 0 < coverage < 1):
            raise ValueError(f"coverage={coverage!r} must be a share between 0 and 1, for an ellipse or a bag.")
        coverage, coloring, source = coverage or COVERAGE[kind], scene.coloring, scene.fit.source
        grouped = isinstance(coloring, Categories)
        weights = source.feed.weights if source is not None and scene.data is None else None
        feed = replace(scene.mapper.feed, beside=coloring.column if grouped else None, weights=weights)
        self.colors = list(map(darker, coloring.colors[:-1])) if isinstance(coloring, Categories) else [INK]
        numbers = (lambda piece: coloring.encode(piece)[0]) if grouped else None
        with quiet_blas(2):
            self.polygons = outlines(replace(scene.mapper, feed=feed), numbers, len(self.colors), kind, coverage)
        if kind != "hull":  # A hull follows the far outliers, which the frame leaves out.
            self.points = np.vstack([self.points, *self.polygons.values()])
        each = "each group" if grouped else "the units"
        reach = "reach one standard deviation, and " if coverage == ONE_DEVIATION else ""
        sampled = f", from up to {MOST_BAGGED:,} drawn at random" if feed.table.n_rows > MOST_BAGGED else ""
        words = {
            "ellipse": f"Ellipses {reach}would hold {100 * coverage:.3g}% of {each} under a normal distribution.",
            "hull": f"Outlines are the convex hulls of {each}.",
            "bag": f"Bags hold the deepest {100 * coverage:.3g}% of {each}{sampled}.",
        }
        self.notes = [words[kind]]

    def draw(self, ax: Axes, labels: Labels, frame: np.ndarray, stretch: float) -> None:
        for group, vertices in self.polygons.items():
            look: dict[str, Any] = {"lw": 1.4, "path_effects": HALO, "zorder": 3.5, "gid": "outline"}
            ax.add_artist(Polygon(vertices, fill=False, edgecolor=self.colors[group], **look))
