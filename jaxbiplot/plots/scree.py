"""The scree plot."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from jaxbiplot.analysis.north import north
from jaxbiplot.methods.fit import Fit
from jaxbiplot.methods.solving import check_count
from jaxbiplot.plots.canvas import AS_TEXT, BLUE, FAINT, GRAY, HALO, INK, RED, Page, root_figure, shorten, style


def scree(fit: Fit, ax: Axes | None = None, *, most: int = 20, errors: bool = False) -> Figure:
    """Draw the share of the variance in each of the first `most` dimensions, and its running total.

    `errors` adds North's standard errors to the dimensions kept; see `north`.
    """
    check_count("most", most, 1)
    if ax is None:
        ax = Page(7.5, 4.5).add_axes((0.1, 0.125, 0.87, 0.765))
        title = f"Scree plot of {shorten(fit.account.name, 50)}"
        ax.set_title(title, loc="left", fontsize=12, fontweight="bold", pad=12, **AS_TEXT)
    shares = fit.explained[:most]
    numbers = np.arange(1, len(shares) + 1)
    kept = np.isin(numbers, fit.dims)
    style(ax)
    for chosen, color, label in ((kept, BLUE, "kept"), (~kept, GRAY, "not kept")):
        if chosen.any():
            bars = ax.bar(numbers[chosen], shares[chosen], color=color, width=0.75, label=label)
            if len(shares) <= 14 and not errors:
                ax.bar_label(bars, fmt="{:.1%}", fontsize=8, color=FAINT, padding=4, path_effects=HALO, **AS_TEXT)
    if errors:
        found = north(fit)
        spans = found["explained"] * found["error"] / found["eigenvalue"]
        ax.errorbar(fit.dims, found["explained"], spans, fmt="none", color=INK, lw=1, capsize=3, label="standard error")
    ax.plot(numbers, shares.cumsum(), color=RED, marker="o", markersize=3.5, lw=1.2, label="cumulative")
    ax.set(xlim=(0.4, len(shares) + 0.6), ylim=(0, 1.08 * shares.sum()))
    ax.xaxis.set_major_locator(MaxNLocator(20, integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("Dimension" + (f" (the first {most} of {len(fit.explained):,})" if len(fit.explained) > most else ""))
    ax.set_ylabel("Share of the variance")
    ax.legend(loc="center right", frameon=False, fontsize=9)
    return root_figure(ax)
