"""The dendrogram."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.cluster import hierarchy

from jaxbiplot.analysis.chosen import words_for
from jaxbiplot.analysis.linkage import Clusters
from jaxbiplot.methods.solving import check_count
from jaxbiplot.plots.canvas import AS_TEXT, FAINT, INK, root_figure, shorten, style
from jaxbiplot.plots.colors import Categories
from jaxbiplot.plots.likeness import framed
from jaxbiplot.tables.frames import FrameStore
from jaxbiplot.wording import counted


def dendrogram(clusters: Clusters, ax: Axes | None = None, *, most: int = 40) -> Figure:
    """Draw the top of the tree, down to `most` branches, in the colors that the clusters have in a biplot."""
    check_count("most", most, 2)
    leaves, merges = len(clusters.rows), clusters.merges
    sizes, owners = (
        np.append(clusters.counts, np.zeros(leaves - 1, int)),
        np.append(clusters.of_leaves, np.zeros(leaves - 1, int)),
    )
    for node, (left, right) in enumerate(merges[:, :2].astype(int), leaves):
        sizes[node], owners[node] = sizes[left] + sizes[right], owners[left] * (owners[left] == owners[right])
    key = Categories(FrameStore(pd.DataFrame({"cluster": np.arange(1, clusters.k + 1)})))
    colors = {0: FAINT, **dict(zip(key.values, key.colors, strict=False))}
    tips = hierarchy.dendrogram(merges, min(most, leaves), "lastp", no_plot=True)["leaves"]

    places = {tip: (0.0, float(position)) for position, tip in enumerate(tips)}
    lines, shades = [], []
    for node in range(2 * leaves - len(tips), 2 * leaves - 1):
        children, height = merges[node - leaves, :2].astype(int), merges[node - leaves, 2]
        places[node] = height, (places[children[0]][1] + places[children[1]][1]) / 2
        lines += [[places[child], (height, places[child][1]), places[node]] for child in children]
        shades += [colors.get(owners[child], key.colors[-1]) for child in children]

    single = [tip for tip in tips if tip < leaves and sizes[tip] == 1]
    names = dict(zip(single, words_for(clusters.table, clusters.rows[single]) if single else (), strict=True))
    words = [shorten(names[tip], 34) if tip in names else counted(sizes[tip], "unit") for tip in tips]
    if ax is None:
        title = f"{clusters.linkage.capitalize()} linkage of {shorten(clusters.fit.account.name, 44)}"
        notes = [*clusters.notes, *[f"The last {len(tips) - 1} merges are drawn."] * (len(tips) < leaves)]
        ax = framed(title, notes, (5.6, max(0.17 * len(tips), 2.4)), left=0.3 + 0.068 * max(map(len, words)), right=2)
    style(ax)
    ax.add_collection(LineCollection(lines, colors=shades, linewidths=1.3, gid="tree"))
    if 1 < clusters.k < leaves:
        ax.axvline(clusters.heights[-clusters.k :][:2].mean(), color=INK, lw=0.8, ls=(0, (4, 3)), gid="cut")
    ax.set(xlim=(0, 1.04 * merges[-1, 2] or 1), ylim=(len(tips) - 0.4, -0.6))
    ax.set_yticks(range(len(tips)), words, fontsize=8, **AS_TEXT)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set_xlabel(f"Height: {clusters.measure}", **AS_TEXT)
    totals = np.bincount(clusters.of_leaves, clusters.counts)
    handles = [Line2D([], [], color=colors[n], lw=3, label=f"{n}: {counted(totals[n], 'unit')}") for n in key.values]
    ax.legend(handles=handles, title="cluster", frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1.01, 1))
    return root_figure(ax)
