"""The loading plot, and the scree with the rules for the number of dimensions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from jaxbiplot.analysis.dimensionality import Dimensions
from jaxbiplot.analysis.extraneous import supplementary as place
from jaxbiplot.methods.fit import Fit
from jaxbiplot.plots.arrows import choose_arrows, draw_arrow, label_size
from jaxbiplot.plots.canvas import AS_TEXT, BLUE, FAINT, GRAY, INK, RED, Page, root_figure, shorten, style
from jaxbiplot.plots.category_maps import draw_blocks_key, ink
from jaxbiplot.plots.extras import TEAL
from jaxbiplot.plots.labels import Labels
from jaxbiplot.wording import listed


def in_plane(fit: Fit, dims: Sequence[int] | None) -> Fit:
    if dims is not None and len(dims) != 2:
        raise ValueError(f"dims={dims!r} is not a pair of dimensions, such as (1, 3).")
    return fit.view(*(dims or (fit.dims[:2] if fit.rank > 1 else (1, 2))))


def draw_circle(ax: Axes, fit: Fit, tips: np.ndarray, names: Sequence[Any], inks: Sequence[str], size: float) -> None:
    """Named arrows in the circle of correlations."""
    style(ax)
    ax.set(xlim=(-1.45, 1.45), ylim=(-1.2, 1.2), aspect="equal", autoscale_on=False)
    ax.add_artist(Circle((0, 0), 1, fill=False, color=GRAY, lw=0.9, gid="circle"))
    for k, (line, axis) in enumerate(((ax.axhline, ax.xaxis), (ax.axvline, ax.yaxis))):
        line(0, color="#000000", alpha=0.16, lw=0.6)
        axis.set_ticks([-1, -0.5, 0, 0.5, 1])
        axis.set_label_text(f"Correlation with {fit.names[k]} ({fit.explained[fit.dims[k] - 1]:.1%})", fontsize=10)
    labels = Labels(ax, backed=False)
    for tip, name, color in zip(tips, names, inks, strict=True):
        draw_arrow(ax, tip, 1.2 if len(tips) <= 16 else 0.9, color, "arrow")
        labels.add_arrow(tip, name, "", size, color)
    labels.arrange()


def loading_plot(
    fit: Fit,
    ax: Axes | None = None,
    *,
    dims: Sequence[int] | None = None,
    arrows: Any = None,
    supplementary: Any = None,
) -> Figure:
    """Draw each variable's correlations with two dimensions. One that reaches the circle lies wholly in their plane.

    A category's correlations are those of its indicator. MFA's variables have a color for each block.

    Args:
        dims, arrows: As in `plot`.
        supplementary: Numeric columns to add, or True for the fit's own.
    """
    plane: Any = in_plane(fit, dims)
    deviations = np.where(plane.std > 0, plane.std, np.nan)
    tips = plane.spectrum.loadings[:, np.array(plane.dims) - 1] / deviations[:, None]
    chosen = choose_arrows(plane, tips, arrows, plane.std > 0)
    names, inks, notes = [plane.variables[j] for j in chosen], [RED] * len(chosen), []
    if len(chosen) < (varying := int((plane.std > 0).sum())):
        notes.append(f"{len(chosen)} of {varying:,} arrows are drawn; dots show the tips of the others.")
    drawn = [tips[chosen]]
    if blocks := getattr(plane, "blocks", None):
        extra = np.arange(len(tips), len(blocks.variables))[:12]
        inks = [ink(number) for number in blocks.member[[*chosen, *extra]]]
        names += [f"({blocks.variables[j]})" for j in extra]
        drawn.append(plane.all_correlations[extra])
        notes += ["Names in brackets are of supplementary blocks."] * bool(len(extra))
    if supplementary is not None:
        found = place(plane, None if supplementary is True else supplementary).correlations.dropna()
        names, inks, drawn = [*names, *found.index], inks + [TEAL] * len(found), [*drawn, found.to_numpy()]
        notes += [f"Supplementary: {listed(found.index, 6)}."] * bool(len(found))
    if ax is None:
        ax = Page(9, 8).add_axes((0.09, 0.11, 0.88, 0.82))
        title = f"Loadings of {shorten(fit.account.name, 50)}"
        ax.set_title(title, loc="left", fontsize=12, fontweight="bold", pad=20, **AS_TEXT)
    ax.annotate(" ".join(notes), (0, 0), (0, -48), "axes fraction", "offset points", size=8, color=FAINT, **AS_TEXT)
    if blocks:
        draw_blocks_key(ax, blocks.names)
    others = np.delete(tips, chosen, 0)[:: max(len(tips) // 20_000, 1)]
    ax.scatter(others[:, 0], others[:, 1], s=5, color=RED, alpha=0.45, linewidths=0, gid="tips")
    draw_circle(ax, plane, np.vstack(drawn), names, inks, label_size(len(names)))
    return root_figure(ax)


def plot_dimensions(found: Dimensions, ax: Axes | None = None, title: str | None = None, most: int = 20) -> Figure:
    if ax is None:
        ax = Page(7.5, 4.5).add_axes((0.1, 0.125, 0.87, 0.765))
    title = f"Dimensions of {shorten(found.name, 50)}" if title is None else title
    ax.set_title(title, loc="left", fontsize=12, fontweight="bold", pad=12, **AS_TEXT)
    table = found.table.head(most)
    style(ax)
    ax.plot(table.index, table["explained"], color=BLUE, marker="o", markersize=4, lw=1.4, label="the fit")
    if "broken stick" in found.rules:
        ax.plot(table.index, table["broken_stick"], color=RED, lw=1, ls="--", label="broken stick")
    if "above average" in found.rules:
        ax.axhline(found.average, color=FAINT, lw=1, ls=":", label="average")
    for count in {count for count in found.rules if count is not None and count <= len(table)}:
        words = ", ".join(rule for rule, own in found.rules.items() if own == count)
        ax.axvline(count + 0.5, color=GRAY, lw=0.8, zorder=0)
        place_at = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points", "xytext": (2, 0)}
        ax.annotate(words, (count + 0.5, 0.02), rotation=90, va="bottom", size=8, color=INK, **place_at)  # type: ignore[arg-type]
    ax.set(xlim=(0.4, len(table) + 0.9), ylim=(0, None), xlabel="Dimension", ylabel="Share of the variance")
    ax.xaxis.set_major_locator(MaxNLocator(20, integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="center right", frameon=False, fontsize=9)
    return root_figure(ax)
