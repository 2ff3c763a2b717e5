"""The figures of a multiple factor analysis: the consensus map, and how its blocks compare."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from jaxbiplot.analysis.consensus import as_mfa
from jaxbiplot.analysis.units import find_units, short_names
from jaxbiplot.engine.extremes import both_ends
from jaxbiplot.methods.fit import Fit
from jaxbiplot.methods.solving import check_count
from jaxbiplot.plots.canvas import AS_TEXT, HALO, INK, MOST_MARKERS, Page, shorten, style
from jaxbiplot.plots.category_maps import MARKERS, MixedLook, draw_blocks_key, ink
from jaxbiplot.plots.cloud import MOST_LABELED
from jaxbiplot.plots.labels import Labels
from jaxbiplot.plots.loadings import draw_circle, in_plane
from jaxbiplot.plots.looks import Layer, Scene
from jaxbiplot.tables.naming import unit_names
from jaxbiplot.tables.reading import as_list
from jaxbiplot.wording import counted

_MOST_STARS = 60


class Stars(Layer):
    """Lines from some units to their partial points."""

    def __init__(self, scene: Scene, wanted: Any):
        fit = as_mfa(scene.fit)
        mapper, self.blocks = fit.partial_mapper(scene.data, scene.share), fit.block_names
        table, note = mapper.feed.table, "Lines lead from a unit to where each block alone would put it"
        cropped = wanted is None and table.n_rows > MOST_MARKERS  # The farthest of so many would dwarf the cloud.
        wanted = (1 if cropped else 2) if wanted is None else wanted
        if isinstance(wanted, int):
            check_count("partial", wanted, 1)
            rows = np.sort(both_ends(mapper, wanted))
            note += (
                f", for the {counted(wanted, 'unit').removeprefix('1 ')} that the blocks disagree on most, and least"
            )
        else:
            rows = np.unique(np.concatenate(find_units(table, as_list(wanted))))
        if len(rows) > _MOST_STARS:
            raise ValueError(f"partial= stands for {len(rows):,} rows, and a map has room for {_MOST_STARS}.")
        stars = np.asarray(mapper.on(table.numbers.take(rows)).array("coordinates"), float)
        self.stars, self.notes = stars.reshape(len(rows), -1, 2), [f"{note}{'; they may leave the frame' * cropped}."]
        self.points = self.stars.mean(1) if cropped else self.stars.reshape(-1, 2)
        if table.n_rows <= MOST_MARKERS:
            self.names = [] if table.n_rows <= MOST_LABELED else np.array(unit_names(table))[rows].tolist()
        else:
            self.names = short_names(table, rows) or [f"row {row}" for row in rows]

    def draw(self, ax: Axes, labels: Labels, frame: np.ndarray, stretch: float) -> None:
        centers = self.stars.mean(1)
        for block, ends in enumerate(self.stars.transpose(1, 0, 2)):
            look: dict[str, Any] = {"color": ink(block), "marker": MARKERS[block % 4], "ms": 5, "markevery": [1]}
            for line in np.stack([centers, ends], 2):
                ax.plot(*line, **look, lw=1.1, path_effects=HALO, zorder=5.3, gid="partial")
        ax.scatter(centers[:, 0], centers[:, 1], s=24, color="white", edgecolors=INK, zorder=5.5, gid="consensus")
        for center, name in zip(centers, self.names, strict=False):
            labels.add_unit(center, name, apart=True)
        draw_blocks_key(ax, self.blocks)


class ConsensusLook(MixedLook):
    """`partial` gives the units to join to their partial points: so many at each end of disagreement, or a list."""

    def __init__(self, fit: Any, data: Any, dims: Sequence[int] | None, scaling: str | None, partial: Any = None):
        super().__init__(fit, data, dims, scaling)
        self.arrows = None if fit.has_arrow.sum() <= 12 else 12
        if partial is None or (partial if isinstance(partial, int) else len(as_list(partial))):
            self.layers = [*self.layers, lambda scene: Stars(scene, partial)]


def block_plot(fit: Fit, dims: Sequence[int] | None = None) -> Figure:
    """Draw the RV coefficients of an MFA's blocks, their contributions, and their partial axes."""
    plane = as_mfa(in_plane(as_mfa(fit), dims))
    page = Page(13.5, 5)
    page.suptitle(f"Blocks of {shorten(fit.account.name, 60)}", x=0.02, ha="left", fontweight="bold", **AS_TEXT)
    boxes = (0.08, 0.2, 0.235, 0.635), (0.385, 0.2, 0.235, 0.635), (0.695, 0.11, 0.29, 0.725)
    left, middle, right = (page.add_axes(box) for box in boxes)
    for ax, title in ((left, "RV coefficients"), (middle, "Contributions"), (right, "Partial axes")):
        ax.set_title(title, loc="left", fontsize=11)

    rv, active = plane.rv.to_numpy(), plane.blocks.active
    names = [
        f"({shorten(name, 12)})" if active <= k < len(rv) - 1 else shorten(name, 14) for k, name in enumerate(plane.rv)
    ]
    left.imshow(rv, cmap="Blues", vmin=0, vmax=1, gid="rv")
    left.set_xticks(range(len(rv)), names, rotation=40, ha="right", fontsize=9, **AS_TEXT)
    left.set_yticks(range(len(rv)), names, fontsize=9, **AS_TEXT)
    for (row, column), value in np.ndenumerate(rv if len(rv) <= 9 else rv[:0]):
        left.text(column, row, f"{value:.2f}", ha="center", va="center", size=8, color="white" if value > 0.6 else INK)

    shares = (fit if fit.rank > 2 else plane).block_contributions.iloc[:, :6]  # type: ignore[attr-defined]
    for block, (own, below) in enumerate(zip(shares.values, shares.values.cumsum(0) - shares.values, strict=True)):
        bars = middle.bar(list(shares), own, 0.7, below, color=ink(block), edgecolor="white")
        middle.bar_label(bars, [f"{v:.0%}" * bool(v > 0.05) for v in own], label_type="center", color="white", size=8)
    style(middle)
    middle.set_ylim(0, 1)
    middle.yaxis.set_major_formatter(PercentFormatter(1))
    draw_blocks_key(middle, names[:-1], loc="upper center", bbox_to_anchor=(0.5, -0.09), ncols=3)

    axes = plane.partial_axes.query("component <= 2")
    number = {name: k for k, name in enumerate(plane.blocks.names)}
    words = [f"{shorten(block, 14)} {component}" for block, component in axes.index]
    draw_circle(right, plane, axes.to_numpy(), words, [ink(number[block]) for block, _ in axes.index], size=8)
    return page
