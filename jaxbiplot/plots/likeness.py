"""Figures of how units differ: a table of distances, a unit beside its neighbors, and what separates two."""

import textwrap
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbiplot.analysis.chosen import choose, words_for
from jaxbiplot.analysis.medians import GroupDistances
from jaxbiplot.analysis.metric import metric_words, space, values
from jaxbiplot.analysis.neighbors import search
from jaxbiplot.analysis.pairs import Separation
from jaxbiplot.methods.fit import Fit
from jaxbiplot.plots.canvas import AS_TEXT, BLUE, FAINT, GRAY, INK, RED, Page, root_figure, shorten, style
from jaxbiplot.tables.reading import as_list
from jaxbiplot.wording import listed

_MOST_TICKS, _MOST_NAMED, _MOST_PANELS = 40, 10, 8


def framed(
    title: str, notes: Sequence[str], size: tuple[float, float], left: float, right: float, below: float = 0.6
) -> Axes:
    """Axes of this size in inches on a page of their own, with margins, a title and a caption."""
    width = max(left + size[0] + right, 0.4 + 0.11 * len(title))
    lines = textwrap.wrap(" ".join(notes), int(15.5 * (width - 0.4)))
    below += 0.16 * len(lines) + 0.1
    page = Page(width, height := below + size[1] + 0.65)
    page.text(0.2 / width, 1 - 0.35 / height, title, fontsize=12, fontweight="bold", **AS_TEXT)
    page.text(
        0.2 / width, 0.1 / height, "\n".join(lines), fontsize=8, color=FAINT, va="bottom", gid="caption", **AS_TEXT
    )
    return page.add_axes((left / width, below / height, size[0] / width, size[1] / height))


def _stacked(ax: Axes, count: int) -> list[Axes]:
    """Axes one above the other, in the place of these."""
    figure, box = root_figure(ax), ax.get_position()
    ax.remove()
    grid = figure.add_gridspec(count, 1, left=box.x0, right=box.x1, bottom=box.y0, top=box.y1 - 0.01, hspace=0.28)
    return [figure.add_subplot(grid[row]) for row in range(count)]


def _ticks(axis: Any, names: Sequence[Hashable], **look: Any) -> None:
    shown = range(0, len(names), -(-len(names) // _MOST_TICKS))
    axis.set_ticks(shown, [_words(names[k]) for k in shown], fontsize=8, **look, **AS_TEXT)


def _words(name: Hashable) -> str:
    return shorten(" ".join(map(str, name)) if isinstance(name, tuple) else name, 30)


def _length(names: Sequence[Hashable]) -> float:
    """Of the longest name, in inches."""
    return 0.072 * max(len(_words(name)) for name in names[:: -(-len(names) // _MOST_TICKS)])


def _turned(names: Sequence[Hashable], room: float) -> float:
    """The inches that names need under an axis this long if they must be turned, and otherwise 0."""
    return _length(names) * (_length(names) * min(len(names), _MOST_TICKS) > 0.9 * room)


def plot_distances(distances: pd.DataFrame | GroupDistances, ax: Axes | None = None) -> Figure:
    """Draw the result of `unit_distances` or `group_distances` as a shaded table, with its numbers where they fit."""
    if isinstance(distances, GroupDistances):
        frame, measure, notes = distances.medians, f"median {distances.measure}", distances.notes
        title = f"Distances within and between groups of {shorten(distances.name)}"
    elif isinstance(distances, pd.DataFrame) and distances.index.equals(distances.columns):
        frame, measure, notes, title = (
            distances,
            distances.attrs.get("measure", "distance"),
            [],
            "Distances between units",
        )
    else:
        raise TypeError("plot_distances takes the result of unit_distances or of group_distances.")
    names, matrix, side = frame.index.tolist(), frame.to_numpy(float), float(np.clip(0.5 * len(frame), 3, 6.5))
    turned = _turned(names, side)
    if ax is None:
        ax = framed(title, notes, (side, side), 0.35 + _length(names), 1.2, 0.35 + turned)
    image = ax.imshow(matrix, cmap="YlGnBu", vmin=0, interpolation="auto" if len(names) > 500 else "nearest")
    _ticks(ax.xaxis, names, rotation=90 * bool(turned))
    _ticks(ax.yaxis, names)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    for row, column in np.argwhere(~np.isnan(matrix)) if len(names) <= 24 else ():
        value = matrix[row, column]
        look: dict[str, Any] = {
            "color": "white" if value > 0.55 * np.nanmax(matrix) else INK,
            "ha": "center",
            "va": "center",
        }
        ax.text(column, row, f"{value:.{1 if len(names) > 12 else 2}f}", fontsize=7 if len(names) > 12 else 9, **look)
    bar = root_figure(ax).colorbar(image, cax=ax.inset_axes((1.04, 0.1, 0.035, 0.8)))
    bar.set_label(measure, **AS_TEXT)
    bar.outline.set_visible(False)
    return root_figure(ax)


def _profile(ax: Axes, row: np.ndarray, label: str | None, **look: Any) -> None:
    ax.plot(row, marker="o" if len(row) <= _MOST_TICKS else "", markersize=3, label=label, **look)


def _finish(ax: Axes, variables: Sequence[Hashable], words: str, *, last: bool) -> None:
    style(ax)
    ax.set_xlim(-0.6, len(variables) - 0.4)
    _ticks(ax.xaxis, variables, rotation=90 * (turned := bool(_turned(variables, 5.6))))
    ax.tick_params(labelbottom=last or not turned)
    ax.set_ylabel(words, fontsize=9)
    if ax.get_legend_handles_labels()[0]:
        legend = ax.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1.01, 1.03))
        for text in legend.get_texts():
            text.set(**AS_TEXT)


def plot_neighbors(
    fit: Fit, units: Any, k: int = 10, data: Any = None, *, metric: str = "standardized", **among: Any
) -> Figure:
    """Draw the values of up to eight units, each beside those of its neighbors. `among` is `within` or `across`."""
    mapper = space(fit, data, metric)
    chosen = choose(fit, mapper, units, metric)
    if (count := len(chosen.rows)) > _MOST_PANELS:
        raise ValueError(f"units stands for {count:,} rows, and a figure holds {_MOST_PANELS}. Name fewer.")
    found, freedom = search(mapper, chosen, k, **among)
    if not len(found.rows):
        raise ValueError("No other row can be a neighbor, so there is nothing to draw.")
    center, scale = (fit.mean, np.where(fit.std > 0, fit.std, 1)) if fit.standardized else (0, 1)
    own, theirs = (
        (values(m, rows) - center) / scale for m, rows in ((chosen.mapper, chosen.rows), (mapper, found.rows))
    )
    names = words_for(mapper.feed.table, found.rows if chosen.new else np.append(found.rows, chosen.rows))
    units = [f"new row {name}" for name in chosen.names] if chosen.new else names[len(found.rows) :]
    notes = [f"Before each neighbor is its {metric_words(fit, metric)}. A break in a line is a gap."]
    notes += ["Rows with gaps rank by the chance of being as close on the cells they share."] * bool(
        (freedom < mapper.row_map.axes.shape[0]).any()
    )
    notes += [f"Neighbors are sought {word} {listed(as_list(label))}." for word, label in among.items() if label]
    title = f"Nearest neighbors in {shorten(fit.account.name, 44)}"
    whole = framed(title, notes, (5.6, 2.7 * count), 0.8, 3.4, 0.35 + _turned(fit.variables, 5.6))
    for owner, ax in enumerate(_stacked(whole, count)):
        _profile(ax, own[owner], f" {shorten(units[owner], 38)}", color=RED, lw=2, zorder=3)
        for rank, entry in enumerate(np.flatnonzero(found.owners == owner)):
            label = f"{np.sqrt(found.scores[entry]):.2f}  {shorten(names[entry], 38)}" if rank < _MOST_NAMED else None
            _profile(ax, theirs[entry], label, color=BLUE, lw=0.9, alpha=max(0.85**rank, 0.2))
        _finish(ax, fit.variables, "standardized value" if fit.standardized else "value", last=owner == count - 1)
    return root_figure(ax)


def plot_separation(separation: Separation) -> Figure:
    """Draw two units' standardized values, and under them the combination of variables that separates them most."""
    variables, scale = separation.coefficients.index.tolist(), np.where(separation.std > 0, separation.std, np.nan)
    first, second = (shorten(name, 38) for name in separation.names)
    notes = [
        f"The {separation.measure} is {separation.distance:.3g}. The bars weight the standardized variables, in a sum "
        f"on which {first} exceeds {second} by {separation.distance:.3g} of its standard deviations."
    ]
    right = 0.8 + 0.075 * max(len(first), len(second))
    whole = framed("What separates two units", notes, (5.6, 4.8), 0.8, right, 0.35 + _turned(variables, 5.6))
    above, below = _stacked(whole, 2)
    for row, name, color in zip(
        (separation.values - separation.mean) / scale, (first, second), (RED, BLUE), strict=True
    ):
        _profile(above, row, f" {name}", color=color)
    weights = separation.coefficients.to_numpy() * separation.std
    if len(weights) <= 400:
        below.bar(range(len(weights)), weights, 0.75, color=[RED if weight > 0 else BLUE for weight in weights])
    else:
        below.plot(weights, color=INK, lw=0.6)
    for ax, words in ((above, "standardized value"), (below, "standardized coefficient")):
        ax.axhline(0, color=GRAY, lw=0.8, zorder=0)
        _finish(ax, variables, words, last=ax is below)
    return root_figure(below)
