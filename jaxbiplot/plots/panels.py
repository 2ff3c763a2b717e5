"""A page of panels under one title, and a panel that holds arrows alone."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxbiplot.plots.canvas import AS_TEXT, FAINT, Page, shorten, style

_LETTERS = 16  # Of a caption, in an inch.


def panel_page(
    size: tuple[float, float], boxes: Sequence[tuple[float, ...]], title: str, summary: str, notes: Sequence[str]
) -> tuple[Page, list[Axes]]:
    """`boxes` are (left, bottom, width, height) in inches, in an area of this size between title and caption."""
    lines = textwrap.wrap(" ".join(notes), int(_LETTERS * (size[0] - 0.8)))
    below = 0.15 + 0.15 * len(lines)
    page = Page(*(whole := (size[0], size[1] + below + 0.85)))
    look: dict[str, Any] = {"transform": page.dpi_scale_trans, "va": "top", **AS_TEXT}
    page.text(0.4, whole[1] - 0.18, title, fontsize=13, fontweight="bold", **look)
    page.text(0.4, whole[1] - 0.48, summary, fontsize=10, **look)
    page.text(0.4, below - 0.03, "\n".join(lines), fontsize=8, color=FAINT, gid="caption", **look)
    axes = [page.add_axes(tuple(np.add(box, [0, below, 0, 0]) / np.tile(whole, 2))) for box in boxes]
    for ax in axes:
        style(ax)
    return page, axes


def draw_plane(ax: Axes, frame: np.ndarray, names: Sequence[str]) -> None:
    """Axes with one scale, crossed at the origin."""
    ax.set(xlim=frame[0], ylim=frame[1], aspect="equal", autoscale_on=False, xlabel=names[0], ylabel=names[1])
    ax.axhline(0, color="#d6d6d6", lw=0.6, zorder=0.5)
    ax.axvline(0, color="#d6d6d6", lw=0.6, zorder=0.5)


def square_around(points: np.ndarray, margin: float) -> np.ndarray:
    low, high = points.min(0), points.max(0)
    return (low + high)[:, None] / 2 + (0.5 + margin) * ((high - low).max() or 1) * np.array([-1, 1])


def name_ticks(axis: Any, names: Sequence[Any], most: int = 32, **look: Any) -> None:
    """Name all of a few positions, or an even spread of many."""
    places = range(0, len(names), -(-len(names) // most))
    axis.set_ticks(places, [shorten(names[j], 16) for j in places], fontsize=8, **look, **AS_TEXT)
