"""The biplots of fits that some units had no part in."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from scipy.special import chdtri

from jaxbiplot.analysis.outliers import measured, row_names
from jaxbiplot.methods.refitting import Refit
from jaxbiplot.methods.robust import ALPHA
from jaxbiplot.plots.canvas import INK
from jaxbiplot.plots.cloud import MOST_LABELED
from jaxbiplot.plots.extras import PURPLE
from jaxbiplot.plots.labels import Labels
from jaxbiplot.plots.looks import Layer, Look, MakeLayer, Scene

_MOST_RINGED, _MOST_NAMED = 500, 10


class _Rings(Layer):
    def __init__(self, scene: Scene):
        assert isinstance(scene.fit, Refit)
        rows, table = scene.fit.dropped, scene.mapper.feed.table
        self.places, self.names = np.empty((0, 2)), []
        if scene.data is None and 0 < len(rows) <= _MOST_RINGED:
            self.places = measured(scene.mapper, rows, ("coordinates",), scene.fit.names).to_numpy(float)
            self.names = row_names(table, rows) if len(rows) <= _MOST_NAMED and table.n_rows > MOST_LABELED else []
            self.notes = ["Dropped units are ringed where this fit puts them, or else on the frame's edge."]

    def draw(self, ax: Axes, labels: Labels, frame: np.ndarray, stretch: float) -> None:
        x, y = (places := self.places.clip(*frame.T)).T
        ax.scatter(x, y, 90, facecolors="none", edgecolors=PURPLE, lw=1.3, clip_on=False, zorder=5.6, gid="dropped")
        for place, name in zip(places, self.names, strict=False):
            if np.isfinite(place).all():
                labels.add_unit(place, name, apart=True, color=PURPLE)


class _Tolerance(Layer):
    def __init__(self, scene: Scene):
        self.radii = np.sqrt(chdtri(2, ALPHA)) * scene.share
        self.points = np.array([self.radii, -self.radii])
        self.notes = [f"The dashed line holds {1 - ALPHA:.1%} of a normal batch in this plane."]

    def draw(self, ax: Axes, labels: Labels, frame: np.ndarray, stretch: float) -> None:
        width, height = 2 * self.radii
        ax.add_patch(Ellipse((0, 0), width, height, fill=False, color=INK, ls="--", lw=0.8, zorder=4, gid="tolerance"))


class RefitLook(Look):
    layers: Sequence[MakeLayer] = (_Rings,)


class RobustLook(Look):
    layers: Sequence[MakeLayer] = (_Tolerance,)
