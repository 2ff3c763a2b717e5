"""The control chart, the contribution plot, and the distribution of the distances."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from jaxbiplot.analysis.control import Cloud, ControlChart
from jaxbiplot.analysis.distribution import Distribution
from jaxbiplot.analysis.explaining import Explanation
from jaxbiplot.plots.canvas import AS_TEXT, BLUE, FAINT, GRAY, INK, RED, Page, shorten, style
from jaxbiplot.plots.cloud import clipped_pixels, draw_clipped, draw_marks, draw_raster
from jaxbiplot.plots.colors import Density
from jaxbiplot.plots.labels import Labels
from jaxbiplot.wording import counted, listed

_WIDTH = 10.0  # Inches, like the two margins.
_LEFT, _RIGHT = 0.9, 0.7
_MOST_UNITS, _MOST_VARIABLES = 8, 24


def _page(
    title: str, summary: str, notes: Sequence[str], rows: Sequence[tuple[float, int]], gap: float = 0.65
) -> tuple[Page, list[Axes]]:
    """A figure with its words, and rows of axes. Each row is given as its height in inches, and its number of axes."""
    lines = textwrap.wrap(" ".join(notes), 150)
    height = 0.95 + sum(row[0] + gap for row in rows) + 0.16 * len(lines) + 0.15
    page, axes, top = Page(_WIDTH, height), [], height - 0.95
    left = _LEFT / _WIDTH
    page.text(left, 1 - 0.35 / height, title, fontsize=13, fontweight="bold", **AS_TEXT)
    page.text(left, 1 - 0.6 / height, summary, fontsize=9.5, color=INK, **AS_TEXT)
    page.text(
        left, 0.12 / height, "\n".join(lines), fontsize=8, color=FAINT, linespacing=1.35, gid="caption", **AS_TEXT
    )
    for tall, count in rows:
        step = (_WIDTH - _LEFT - _RIGHT + 0.8) / count
        for x in _LEFT + step * np.arange(count):
            axes.append(page.add_axes((x / _WIDTH, (top - tall) / height, (step - 0.8) / _WIDTH, tall / height)))
            style(axes[-1])
        top -= tall + gap
    return page, axes


def plot_control_chart(chart: ControlChart, title: str | None = None) -> Figure:
    title = title or f"Control chart of {shorten(chart.name, 60)}"
    words = {
        "row": "Row",
        "t2": f"T² in {listed(chart.dimensions, 2)}",
        "residual": "Residual",
        "distance": "Standardized distance",
        "predictivity": f"Share in the last {counted(chart.last or 1, 'component').removeprefix('1 ')}",
    }
    limits = {"t2": chart.t2_limit, "residual": chart.residual_limit}
    series = sum(cloud.panel.x == "row" for cloud in chart.clouds)
    rows = [(2.0, 1)] * series + [(2.7, 2)] * (len(chart.clouds) > series)
    notes = [f"{counted(chart.n_units, 'unit')}. Dashed lines are the limits.", *chart.notes]
    if chart.clouds[0].points is None:
        notes.insert(1, "Darker pixels hold more units, on a log scale.")
    if any(clipped_pixels(cloud.panel.frame, cloud.counts)[1] for cloud in chart.clouds):
        notes.insert(1, "Units outside a frame are marked × on its edge.")
    page, axes = _page(title, "  ".join(chart.summary()), notes, rows)
    for ax, cloud in zip(axes, chart.clouds, strict=False):
        panel = cloud.panel
        _draw_cloud(ax, cloud, np.array([limits.get(name, np.inf) for name in (panel.x, panel.y)]))
        ax.set_xlabel(words[panel.x], **AS_TEXT)
        ax.set_ylabel(words[panel.y], **AS_TEXT)
        if panel.x == "row":
            ax.xaxis.set_major_locator(MaxNLocator(8, integer=True))
            ax.xaxis.set_major_formatter("{x:,.0f}")
        if panel.y == "predictivity":
            ax.yaxis.set_major_formatter(PercentFormatter(1))
    for ax in axes[len(chart.clouds) :]:
        ax.remove()
    return page


def _draw_cloud(ax: Axes, cloud: Cloud, limits: np.ndarray) -> None:
    frame, points = cloud.panel.frame, cloud.points
    if points is None:
        draw_raster(ax, frame, cloud.counts[..., None], Density())
    else:
        colors = np.where((points > limits).any(1), RED, BLUE)
        area = np.clip(250 / np.sqrt(len(points)), 5, 22)
        ax.scatter(points[:, 0], points[:, 1], area, colors, lw=0, zorder=3, gid="units")
    ax.set(xlim=frame[0], ylim=frame[1], aspect="auto", autoscale_on=False)
    for line, limit in zip((ax.axvline, ax.axhline), limits, strict=True):
        if np.isfinite(limit):
            line(limit, color=RED, ls="--", lw=1, zorder=4, gid="limit")
    draw_clipped(ax, clipped_pixels(frame, cloud.counts)[0])
    labels = Labels(ax, backed=points is None)
    if points is None:
        draw_marks(ax, labels, frame, dict(cloud.named.items()))
    else:
        for name, point in cloud.named.items():
            labels.add_unit(point.clip(*frame.T), name)


def plot_explanation(found: Explanation, title: str | None = None) -> Figure:
    title = title or f"What makes these units of {shorten(found.name, 45)} unusual"
    units, notes = found.units.head(_MOST_UNITS), list(found.notes)
    width = len(found.table) // len(found.units)
    if len(units) < len(found.units):
        notes.insert(0, f"The first {len(units)} of {len(found.units):,} units are drawn.")
    if width > _MOST_VARIABLES:
        notes.insert(0, f"Of {width:,} variables, the {_MOST_VARIABLES} that stand out most in each unit are drawn.")
    longest = max(len(shorten(name, 16)) for name in found.table.index.levels[1])
    upright = longest * min(width, _MOST_VARIABLES) > 50
    summary = (
        "Left: observed values, causes in red, and expected ones ± 2 standard errors. Right: signed contributions."
    )
    page, axes = _page(title, summary, notes, [(1.6, 2)] * len(units), 0.7 + 0.065 * longest * upright)
    for number, unit in enumerate(units.itertuples()):
        own = found.table.iloc[number * width : (number + 1) * width].droplevel(0)
        size = np.fmax(own["z"].abs(), own["contribution"].abs()).to_numpy()
        own = own.iloc[np.sort(np.argsort(-size, kind="stable")[:_MOST_VARIABLES])]
        values, bars = axes[2 * number : 2 * number + 2]
        _draw_values(values, own)
        _draw_bars(bars, own, found.has_residuals)
        heads = (
            f"{shorten(unit.Index, 36)}: distance {unit.distance:.3g}",
            f"T² in {listed(found.dimensions, 2)}: {unit.t2:.3g}; residual: {unit.residual:.3g}",
        )
        for ax, head in zip((values, bars), heads, strict=True):
            ax.set_title(head, loc="left", fontsize=9.5, fontweight="bold" if ax is values else None, **AS_TEXT)
            names = [shorten(name, 16) for name in own.index]
            ax.set_xticks(range(len(own)), names, rotation=90 * upright, fontsize=8, **AS_TEXT)
            ax.set_xlim(-0.6, len(own) - 0.4)
    return page


def _draw_values(ax: Axes, own: pd.DataFrame) -> None:
    """In the variables' own units where those are alike, and otherwise in standard errors, with the values in words."""
    x, spans = np.arange(len(own)), (own["high"] - own["low"]).to_numpy()
    spans = spans[spans > 0] if (spans > 0).any() else np.ones(1)
    alike = spans.max() < 8 * spans.min() and np.ptp(own["expected"]) < 40 * np.median(spans)
    shown = own if alike else own.assign(observed=own["z"], expected=0.0, low=-2.0, high=2.0)
    ax.bar(x, shown["high"] - shown["low"], 0.55, shown["low"], color=GRAY, alpha=0.55, gid="expected")
    ax.hlines(shown["expected"], x - 0.275, x + 0.275, color=FAINT, lw=1)
    colors = np.where(own["cause"], RED, INK)
    ax.vlines(x, shown["expected"], shown["observed"], color=list(colors), lw=0.7)
    ax.scatter(x, shown["observed"], 18, colors, zorder=3, gid="observed")
    ax.use_sticky_edges = False
    ax.margins(y=0.1 if alike else 0.3)
    ax.set_ylabel("Value" if alike else "Standard errors", fontsize=9)
    for place in () if alike else np.flatnonzero(own["cause"])[:6]:
        cell = own.iloc[place]
        look: dict[str, Any] = {"ha": "center", "va": "bottom" if cell["z"] > 0 else "top", "fontsize": 7, "color": RED}
        text = "\nnot ".join(f"{v:,.0f}" if 1e3 <= abs(v) < 1e9 else f"{v:.4g}" for v in cell[["observed", "expected"]])
        ax.annotate(text, (place, cell["z"]), (0, 4 * np.sign(cell["z"])), textcoords="offset points", **look)


def _draw_bars(ax: Axes, own: pd.DataFrame, with_residual: bool) -> None:
    """The residual is in other units than T, so it has a scale of its own, with the same zero."""
    x, width = np.arange(len(own)), 0.38 if with_residual else 0.6
    ax.axhline(0, color=FAINT, lw=0.6)
    parts = [(ax, "contribution", BLUE, "To T²")]
    if with_residual:
        parts.append((other := ax.twinx(), "residual", "#d98c21", "To the residual"))
        other.spines[["top", "left", "bottom"]].set_visible(False)
    for number, (own_ax, column, color, words) in enumerate(parts):
        own_ax.bar(x + (number - 0.5) * width * with_residual, own[column], width, color=color, gid=column)
        own_ax.set_ylim(np.array([-1.1, 1.1]) * (own[column].abs().max() or 1))
        own_ax.set_ylabel(words, color=color, fontsize=9)
        own_ax.tick_params(axis="y", labelsize=8, labelcolor=color)


def plot_distribution(found: Distribution, title: str | None = None) -> Figure:
    title = title or f"Standardized distances of {shorten(found.name, 55)}"
    units, notes = found.n_units, list(found.notes)
    if past := units - int(found.counts.sum()):
        notes.insert(0, f"Past the end of the histogram: {counted(past, 'unit')}.")
    tail = found.tails.loc[1e-3 if units > 5000 else 0.025]
    summary = (
        f"{counted(units, 'unit')}; the largest distance is {found.largest:.3g}. Beyond the {1 - tail.name:.1%} point "
        f"lie {int(tail['found']):,}, where a normal batch has {tail['expected']:,.1f}."
    )
    page, (left, right) = _page(title, summary, notes, [(3.2, 2)])
    bins = 120 if units > 20_000 else 48 if units > 500 else 20
    edges, counts = found.edges[:: len(found.counts) // bins], found.counts.reshape(bins, -1).sum(1)
    left.stairs(counts, edges, fill=True, color=BLUE, alpha=0.75, label="found", gid="histogram")
    x = np.linspace(0, edges[-1], 400)
    normal = found.expected_beyond((x - edges[1] / 2).clip(0)) - found.expected_beyond(x + edges[1] / 2)
    left.plot(x, normal, color=RED, lw=1.2, label="normal batch")
    left.set(xlabel="Standardized distance", ylabel="Units", xlim=(0, edges[-1]))
    if units > 500:
        left.set(yscale="log", ylim=(0.5, 3 * max(counts.max(), normal.max())))
    left.legend(frameon=False, fontsize=9)

    if found.distances is None:
        filled = np.flatnonzero(found.counts)
        observed = (found.edges[filled] + found.edges[filled + 1]) / 2
        farther = (units - found.counts.cumsum() + found.counts / 2)[filled]
    else:
        observed, farther = found.distances, units - np.arange(units) - 0.5
    grid = np.linspace(0, 1.5 * found.tails["distance"].max(), 2000)
    quantiles = np.interp(-np.log(farther), -np.log(found.expected_beyond(grid).clip(1e-300)), grid)
    right.scatter(quantiles, observed, 14 if units <= 500 else 5, BLUE, lw=0, gid="quantiles")
    right.axline((1, 1), slope=1, color=RED, lw=1.2)
    right.set(xlabel="Quantile in a normal batch", ylabel="Standardized distance", xlim=(0, None), ylim=(0, None))
    return page
