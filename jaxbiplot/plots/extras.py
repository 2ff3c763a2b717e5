"""Named points and arrows that are not the fit's own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxbiplot.plots.arrows import draw_arrow
from jaxbiplot.plots.labels import Labels
from jaxbiplot.plots.looks import Layer

TEAL, PURPLE = "#01665e", "#6a3d9a"
MOST_NAMED = 60


class ExtraArrows(Layer):
    """`arrows` are in the scene's scaling, and not yet stretched. `shares` are shown after the names."""

    def __init__(self, arrows: np.ndarray, names: Sequence[Any], shares: Any = None, note: str = "", color: str = TEAL):
        self.arrows, self.names, self.shares, self.color = np.asarray(arrows, float), names, shares, color
        self.notes = [note] if note else []

    def draw(self, ax: Axes, labels: Labels, frame: np.ndarray, stretch: float) -> None:
        for number, (tip, name) in enumerate(zip(stretch * self.arrows, self.names, strict=True)):
            draw_arrow(ax, tip, 1.3, self.color, "extra arrow")
            labels.add_arrow(tip, name, "" if self.shares is None else f"{self.shares[number]:.0%}", 10, self.color)


class ExtraPoints(Layer):
    """`points` are in the scene's scaling. The first 60 are named."""

    def __init__(
        self, points: np.ndarray, names: Sequence[Any], note: str = "", color: Any = PURPLE, marker: str = "D"
    ):
        self.points, self.names, self.color, self.marker = np.asarray(points, float), names, color, marker
        self.notes = [note] if note else []

    def draw(self, ax: Axes, labels: Labels, frame: np.ndarray, stretch: float) -> None:
        look: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.7, "zorder": 5.6, "gid": "extra points"}
        ax.scatter(
            self.points[:, 0],
            self.points[:, 1],
            s=36 if len(self.points) <= MOST_NAMED else 14,
            c=self.color,
            marker=self.marker,
            **look,
        )
        for point, name in zip(self.points[:MOST_NAMED], self.names, strict=False):
            labels.add_unit(point, name, color=self.color if isinstance(self.color, str) else None)
