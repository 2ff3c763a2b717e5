"""Each variable's predictivity as the dimensions grow."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from jaxbiplot.analysis.predictivities import Predictivities
from jaxbiplot.plots.canvas import AS_TEXT, Page, root_figure, shorten, style

MOST_BARS = 40
_COLORS = ("#08306b", "#2b7bba", "#89bedc", "#f6b26b", "#fde0b8")


def plot_predictivities(found: Predictivities, ax: Axes | None = None) -> Figure:
    """A bar for each variable, with a part for each of the first five dimensions. Of many, an even spread is drawn."""
    axes = found.axes.iloc[:, : len(_COLORS)].dropna()
    if thinned := len(axes) > MOST_BARS:
        axes = axes.iloc[np.linspace(0, len(axes) - 1, MOST_BARS).astype(int)]
    shares = np.vstack([axes, found.quality.iloc[: len(_COLORS)]])
    if ax is None:
        page = Page(7.5, 1.5 + 0.24 * len(shares))
        page.set_layout_engine("constrained")
        ax = page.add_subplot()
        title = f"Predictivities of {shorten(found.fit.account.name, 44)}"
        ax.set_title(title, loc="left", fontsize=12, fontweight="bold", **AS_TEXT)
    style(ax)
    places = np.append(np.arange(len(axes)), len(axes) + 0.5)
    gains = np.diff(shares, axis=1, prepend=0)
    for name, gain, end, color in zip(found.fit.names, gains.T, shares.T, _COLORS, strict=False):
        ax.barh(places, gain, 0.75, end - gain, color=color, label=name)
    ax.set_yticks(places, [*map(shorten, axes.index), "All variables"], **AS_TEXT)
    ax.set(xlim=(0, 1), ylim=(places[-1] + 0.7, -0.7))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("Share of the variance" + (f" ({MOST_BARS} of {len(found.axes):,} variables)" if thinned else ""))
    ax.legend(loc="center left", bbox_to_anchor=(1.01, 0.5), frameon=False, fontsize=9)
    return root_figure(ax)
