"""Figures of the variables: their regressions, their sheaves, and the arrows of their combinations."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from jaxbiplot.analysis.combinations import Combinations, combinations
from jaxbiplot.analysis.regressions import Regressions
from jaxbiplot.analysis.sheaves import Sheaves
from jaxbiplot.plots.arrows import choose_arrows, draw_arrow, label_size
from jaxbiplot.plots.biplot import plot
from jaxbiplot.plots.canvas import BLUE, GRAY, INK, shorten
from jaxbiplot.plots.extras import ExtraArrows
from jaxbiplot.plots.labels import Labels
from jaxbiplot.plots.looks import Layer, Scene
from jaxbiplot.plots.panels import draw_plane, name_ticks, panel_page, square_around

_GRAYS = LinearSegmentedColormap.from_list("grays", ["white", "#707070"])
_COLORS = ("#1b6ca8", "#d95f02", "#1b9e77", "#7b3294", "#c51b7d", "#8c6d1f", "#4d7c0f", "#b2182b")


def combination_arrows(formulas: Any, scene: Scene) -> Layer:
    """The layer for `plot(combinations=)`, which takes whatever `combinations` does."""
    found = combinations(scene.fit, formulas)
    shares, note = found.predictivity.to_numpy(), "Green arrows are combinations of the variables."
    shown = shares if np.isfinite(shares).all() else None
    return ExtraArrows(found.arrows.to_numpy() / scene.share, list(found.weights.index), shown, note)


def plot_combinations(found: Combinations, **options: Any) -> Figure:
    """The biplot, with their arrows."""
    return plot(found.fit, layers=[lambda scene: combination_arrows(found, scene)], **options)


def _draw_matrix(ax: Axes, values: np.ndarray, names: list[Any], key: tuple[float, ...], **look: Any) -> Any:
    image = ax.imshow(values, interpolation="nearest", **look)
    name_ticks(ax.xaxis, names, rotation=90)
    name_ticks(ax.yaxis, names)
    bar = ax.figure.colorbar(image, cax=ax.inset_axes(key))  # type: ignore[arg-type]
    bar.ax.tick_params(labelsize=8)
    bar.outline.set_visible(False)
    return bar


def plot_regressions(found: Regressions, title: str | None = None) -> Figure:
    """Each variable's standardized coefficients as a row of cells, beside its multiple correlation."""
    values, names = found.standardized.to_numpy(), list(found.standardized.index)
    title = title or f"Regressions in {shorten(found.name, 50)}"
    summary = "Each row is one variable's regression on all the others."
    page, (cells, bars) = panel_page((10, 6.3), [(1.4, 1.2, 5, 5), (7.5, 1.2, 2.2, 5)], title, summary, found.notes)
    most = np.abs(np.nan_to_num(values)).max() or 1
    bar = _draw_matrix(cells, values, names, (1.02, 0.2, 0.03, 0.6), cmap="RdBu_r", vmin=-most, vmax=most)
    bar.set_label("coefficient, in standard deviations", fontsize=9)
    cells.set_facecolor("#dddddd")
    multiple = found.multiple_correlation.to_numpy()
    drawn = bars.barh(np.arange(len(names)), multiple, 0.7 if len(names) <= 100 else 1, color=BLUE)
    bars.set(xlim=(0, 1), ylim=cells.get_ylim(), yticks=[], xlabel="multiple correlation")
    if len(names) <= 14:
        for (row, column), value in np.ndenumerate(values):
            if np.isfinite(value):
                color = "white" if abs(value) > 0.6 * most else INK
                cells.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=8, color=color)
        bars.bar_label(drawn, [f"{r:.3f}" * bool(r > 0.25) for r in multiple], padding=-28, color="white", fontsize=8)
    return page


def plot_sheaves(found: Sheaves, title: str | None = None) -> Figure:
    """The arrows in their sheaves' colors, with each mean arrow in bold; and the methods' consensus on each pair."""
    fit = found.means.fit
    fit = fit.view(*(fit.dims[:2] if fit.rank > 1 else (1, 2)))
    title = title or f"Sheaves in {shorten(fit.account.name, 50)}"
    summary = f"Sheaves: {len(found.members)}. Bold arrows are their means, and gray variables are in none."
    boxes = [(0.9, 0.7, 5.5, 5.5), (7.9, 1.3, 4.4, 4.4)]
    page, (plane, cells) = panel_page((13.3, 6.3), boxes, title, summary, found.notes)
    own = {name: _COLORS[number % len(_COLORS)] for number, name in enumerate(found.members)}
    color_of = {variable: own[name] for name, members in found.members.items() for variable in members}
    colors, tips = [color_of.get(name, "#808080") for name in fit.variables], fit.arrows
    names = [f"{name} ({share:.1%})" for name, share in zip(fit.names, fit.variances / fit.spectrum.trace, strict=True)]
    draw_plane(plane, square_around(np.vstack([tips, (0, 0)]), 0.25), names)
    labels, chosen = Labels(plane, backed=False), choose_arrows(fit, tips, None)
    if len(chosen) < (fit.std > 0).sum():
        plane.scatter(tips[:, 0], tips[:, 1], s=4, c=colors, linewidths=0, gid="tips")
    for j in chosen:
        draw_arrow(plane, tips[j], 0.7, colors[j], "arrow")
        labels.add_arrow(tips[j], fit.variables[j], "", label_size(len(chosen)) - 1, colors[j])
    for name, tip in zip(own, found.means.weights.to_numpy() @ tips, strict=True):
        draw_arrow(plane, tip, 2.4, own[name], "mean arrow")
        plane.plot([], [], color=own[name], lw=2.4, label=name)
    if 0 < len(own) <= len(_COLORS):
        plane.legend(frameon=False, fontsize=9, loc="upper left")

    order = list(found.consensus.index)
    bar = _draw_matrix(cells, found.consensus.to_numpy(), order, (1.03, 0.2, 0.03, 0.6), cmap=_GRAYS, vmin=0, vmax=1)
    bar.set_label("methods that join the pair", fontsize=9)
    bar.ax.yaxis.set_major_formatter(PercentFormatter(1))
    cells.spines[:].set_color(GRAY)
    start = -0.5
    for name, members in found.members.items():
        size = len(set(members) & set(order))
        cells.add_patch(
            Rectangle((start, start), size, size, fill=False, ec=own[name], lw=2.5, clip_on=False, zorder=3)
        )
        start += size
    labels.arrange()
    return page
