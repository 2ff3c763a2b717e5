"""Supplementary variables, categories and units, and the zero vector, on a biplot."""

from typing import Any

import numpy as np

from jaxbiplot.analysis.extraneous import supplementary
from jaxbiplot.analysis.shapes import zero_point
from jaxbiplot.plots.canvas import INK, MOST_MARKERS
from jaxbiplot.plots.extras import ExtraArrows, ExtraPoints
from jaxbiplot.plots.looks import Layer, Layers, Scene
from jaxbiplot.tables.naming import unit_names
from jaxbiplot.wording import listed


def supplementary_columns(wanted: Any, scene: Scene) -> Layer:
    fit = scene.fit
    found = wanted if hasattr(wanted, "arrows") else supplementary(fit, None if wanted is True else wanted, scene.data)
    if not set(fit.names) <= set(found.arrows.columns):
        raise ValueError(f"The supplementary results lack {listed(fit.names)}. Pass the columns' names in their place.")
    layers: list[Layer] = []
    if len(arrows := found.arrows[fit.names].dropna()):
        summary, longest = found.variables.loc[arrows.index], (fit.std / fit.spectrum.units).max()
        # A column in other units would be lost in the origin, or would dwarf the rest.
        ratios = np.ones(len(arrows)) if fit.standardized else summary["std"].to_numpy() / longest
        foreign = (ratios > 1.5) | (ratios < 0.1)
        note = "Black arrows are supplementary."
        if foreign.any():
            note += f" Scaled to the largest SD of the fit's variables: {listed(arrows.index[foreign], 6)}."
        tips = arrows.to_numpy() / np.where(foreign, ratios, 1)[:, None] / scene.share
        layers.append(ExtraArrows(tips, arrows.index, summary["predictivity"].to_numpy(), note, INK))
    if len(points := found.coordinates[fit.names]):
        columns, categories = (points.index.get_level_values(level) for level in range(2))
        names = [
            value if isinstance(value, str) else f"{name} {value}"
            for name, value in zip(columns, categories, strict=True)
        ]
        note = f"Diamonds are the means of the categories of {listed(columns.unique(), 6)}."
        layers.append(ExtraPoints(points.to_numpy() * scene.share, names, note))
    return Layers(layers)


def supplementary_units(data: Any, scene: Scene) -> Layer:
    mapper = scene.fit.mapper(data, scene.share)
    if (table := mapper.feed.table).n_rows > MOST_MARKERS:
        raise ValueError(f"extra_units= takes up to {MOST_MARKERS:,} rows. To draw more, pass them as data=.")
    points = np.asarray(mapper.array("coordinates"), float)
    placed = np.isfinite(points[:, 0])
    note = "Triangles are supplementary units" + (
        "." if placed.all() else f"; {(~placed).sum():,} have too few values."
    )
    return ExtraPoints(points[placed], np.array(unit_names(table))[placed].tolist(), note, "#d95f02", "^")


def zero_vector(_: Any, scene: Scene) -> Layer:
    note = "The cross is a unit with every variable at zero."
    return ExtraPoints(zero_point(scene.fit)[None] * scene.share, ["zero"], note, INK, "P")
