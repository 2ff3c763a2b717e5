"""Calibrated predictive axes: a perpendicular from a point to a variable's axis reads off its fitted value."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from jaxbiplot.plots.arrows import choose_arrows
from jaxbiplot.plots.canvas import AS_TEXT, INK, RED
from jaxbiplot.plots.labels import Labels
from jaxbiplot.plots.looks import Layer, Scene
from jaxbiplot.tables.recipes import power_and_inverse

MOST_AXES = 6  # Of those drawn by default.
_BACKING = {"boxstyle": "square,pad=0.1", "facecolor": "white", "edgecolor": "none", "alpha": 0.85}
_CLEAR = 0.075  # Of the frame's width. Nearer the origin than this, the numbers of different axes would collide.


class CalibratedAxes(Layer):
    """The tick for a value x is at ((x - mean) / unit) b / b'b, with b the variable's arrow."""

    def __init__(self, wanted: Any, scene: Scene):
        self.scene, self.vectors = scene, scene.fit.arrows / scene.share
        self.chosen = choose_arrows(scene.fit, self.vectors, MOST_AXES if wanted is True else wanted)
        self.chosen = self.chosen[np.hypot(*self.vectors[self.chosen].T) > 0]
        if not len(self.chosen):
            raise ValueError("axes= needs numeric variables that vary, and has none to draw.")
        recipe = scene.fit.recipe
        self.anomalies = recipe is not None and (recipe.groups is not None or recipe.across is not None)
        read = "fitted anomaly" if self.anomalies else "fitted value"
        self.notes = [f"A perpendicular from a point to an axis reads off its {read}."]

    def _scale(self, variable: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """From the variable's own units to the fit's, and back."""
        recipe = self.scene.fit.recipe
        powers = [] if recipe is None or self.anomalies else [power for power, own in recipe.powers if own[variable]]
        return power_and_inverse(powers[0]) if powers else (np.asarray, np.asarray)

    def draw(self, ax: Axes, labels: Labels, frame: np.ndarray, stretch: float) -> None:
        fit, size = self.scene.fit, np.ptp(frame[0])
        for variable in self.chosen:
            length = np.hypot(*self.vectors[variable])
            along = self.vectors[variable] / length
            across = np.array([along[1], -along[0]])
            with np.errstate(divide="ignore", invalid="ignore"):
                crossings = frame / along[:, None]
            ends = np.array([np.nanmax(crossings.min(1)), np.nanmin(crossings.max(1))])
            ax.plot(*np.outer(ends, along).T, color=RED, lw=0.8, alpha=0.75, zorder=4, gid="axis")
            labels.add_arrow(
                0.97 * ends[1] * along, fit.variables[variable], f"{fit.axis_predictivity[variable]:.0%}", 10
            )

            forward, back = self._scale(variable)
            mean, slope = fit.mean[variable], length * fit.spectrum.units[variable]
            with np.errstate(all="ignore"):
                values = _round_values(
                    back(mean + slope * ends), back(mean + slope * np.linspace(ends[0], ends[1], 9)[1:-1])
                )
                places = (forward(values) - mean) / slope
            shown = (places > 0.96 * ends[0]) & (places < 0.88 * ends[1])
            ticks = np.outer(places[shown], along)[:, None] + 0.005 * size * np.outer([-1, 1], across)
            ax.add_collection(LineCollection(list(ticks), colors=RED, lw=0.8, zorder=4, gid="ticks"), autolim=False)
            look: dict[str, Any] = {"ha": "center", "va": "center", "bbox": _BACKING, **AS_TEXT}
            for value, place in zip(values[shown], places[shown], strict=True):
                if abs(place) > _CLEAR * size or len(self.chosen) == 1:
                    where = {"xytext": 9 * across, "textcoords": "offset points"}
                    ax.annotate(
                        f"{value:g}", place * along, color=RED, size=7.5, zorder=5.8, gid="tick", **where, **look
                    )

            for point in self.scene.marks.values():
                foot = (point @ along) * along
                ax.plot(*np.transpose([point, foot]), color=INK, lw=0.7, ls=(0, (3, 2)), zorder=5.4, gid="projection")
                ax.plot(*foot, marker="o", markersize=3, color=INK, zorder=5.4)
                labels.add_unit(foot, f"{float(back(mean + slope * (point @ along))):.3g}")


def _round_values(ends: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Even steps; or where a power has crowded those to one end, numbers of one digit near the even places."""
    steps = np.diff(inside)
    if np.isfinite(ends).all() and np.allclose(steps, steps[0]):
        return np.asarray(MaxNLocator(10, steps=[1, 2, 5, 10]).tick_values(ends.min(), ends.max()))
    digits = 1 if inside.max() > 5 * inside.min() else 3
    return np.unique([float(f"{value:.{digits}g}") for value in inside[np.isfinite(inside)]])
