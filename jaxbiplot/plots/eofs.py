"""EOF maps beside their time series."""

import textwrap
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbiplot.methods.fit import Fit
from jaxbiplot.plots.canvas import AS_TEXT, BLUE, FAINT, RED, Page, shorten, style
from jaxbiplot.tables.grids.geometry import holds_dates, is_latitude, is_longitude
from jaxbiplot.wording import counted, listed

MOST_MODES, MOST_FIELDS = 6, 3
_MOST_PIXELS = 1500  # Along a side of a map. A finer grid is thinned.
_MASKED = "#d4d4d4"


def eof_maps(
    fit: Fit, data: Any = None, *, dims: Any = None, select: Mapping[str, Any] | None = None, cmap: Any = "RdBu_r"
) -> Figure:
    """Draw each dimension of a gridded fit as a map and a series, whose product is its part of the field.

    The map is `fit.maps()`, and the series is `fit.coordinates()`. Where the cells are the units, they change places.

    Args:
        data: Other rows to draw, in place of the fitted ones.
        dims: The dimensions, numbered from 1. By default those kept, up to six.
        select: Where to cut a field with more than two dimensions, such as {"level": 500}. By default, at the first.
        cmap: A Matplotlib color map, which is centered on zero.
    """
    fit = fit.view(*(fit.dims[:MOST_MODES] if dims is None else np.atleast_1d(dims).tolist()))
    arrows, points = fit.maps(), fit.coordinates(data)
    if not isinstance(points, xr.DataArray):
        raise ValueError("The data is not a grid, so it has no coordinates to draw its series along.")
    fields = [arrows] if isinstance(arrows, xr.DataArray) else list(arrows.data_vars.values())[:MOST_FIELDS]
    maps, series = (fields, [points.compute()])
    if _find(points, is_latitude) is not None and _find(fields[0], is_latitude) is None:
        maps, series = series, maps
    select = dict(select or {})
    if unknown := set(select).difference(*(each.dims for each in (*maps, *series))):
        raise ValueError(f"select= names {min(unknown)!r}, which is not a dimension of the grid.")
    maps, series = [_cut(each, select, 2) for each in maps], [_cut(each, select, 1) for each in series]

    height = float(np.clip(4.4 * _proportions(maps[0]), 1.1, 2.8)) + 0.55
    page = Page(5.8 * len(maps) + 5, height * fit.rank + 1.3)
    page.set_layout_engine("constrained")
    axes = page.subplots(fit.rank, len(maps) + 1, squeeze=False, width_ratios=[1] * len(maps) + [0.95])
    for number, row in enumerate(axes):
        share = f"{fit.names[number]}, {fit.explained[fit.dims[number] - 1]:.1%}"
        for ax, field in zip(row, maps, strict=False):
            _draw_map(ax, field.isel(mode=number), cmap)
            name = "" if field.name is None or len(maps) == 1 else f": {shorten(field.name)}"
            ax.set_title(share + name, loc="left", fontsize=10, fontweight="bold", **AS_TEXT)
        _draw_series(row[-1], [each.isel(mode=number) for each in series])

    cuts = {name: c.item() for each in (*maps, *series) for name, c in each.coords.items() if not c.ndim}
    sentences = [
        f"{counted(fit.n_units, 'unit')} × {counted(len(fit.variables), 'variable')}; {fit.treatment}.",
        *([f"Drawn at {listed([f'{name} = {value}' for name, value in cuts.items()])}."] if cuts else []),
        *fit.notes,
    ]
    caption = textwrap.fill(" ".join(sentences), int(16 * page.get_figwidth()))
    title = f"EOFs of {shorten(fit.account.name, 60)}"
    page.suptitle(title, x=0.01, ha="left", fontsize=13, fontweight="bold", **AS_TEXT)
    page.supxlabel(caption, x=0.01, ha="left", fontsize=8, color=FAINT, **AS_TEXT)
    return page


def _find(array: xr.DataArray, test: Any) -> xr.DataArray | None:
    """The first coordinate along one dimension that passes."""
    return next((c for name, c in array.coords.items() if c.ndim == 1 and test(name, c.attrs)), None)


def _cut(array: xr.DataArray, select: dict[str, Any], keep: int) -> xr.DataArray:
    """The array along the modes and at most `keep` other dimensions: those of latitude and longitude, or the last."""
    array = array.sel({dim: value for dim, value in select.items() if dim in array.dims}).transpose("mode", ...)
    places = [c.dims[0] for test in (is_latitude, is_longitude) if (c := _find(array, test)) is not None]
    others = [dim for dim in array.dims[1:] if dim not in places and array.sizes[dim] > 1]
    kept = list(dict.fromkeys(places if len(places) == 2 else [*places, *others]))[-keep:]
    return array.isel({dim: 0 for dim in array.dims[1:] if dim not in kept}).transpose("mode", *kept)


def _axis(array: xr.DataArray, dim: Any) -> np.ndarray:
    """Numbers to draw a dimension at. Dates of any calendar are years."""
    along = array[dim]
    if holds_dates(along.values):
        return along.dt.decimal_year.values
    if along.dtype.kind not in "fiu":
        return np.arange(along.size)
    return np.unwrap(along.values, period=360) if is_longitude(str(dim), along.attrs) else along.values


def _proportions(field: xr.DataArray) -> float:
    """Height over width."""
    if field.ndim < 3 or _find(field, is_longitude) is None:
        return 0.55
    return float(np.ptp(_axis(field, field.dims[1])) / (np.ptp(_axis(field, field.dims[2])) or 1))


def _draw_map(ax: Axes, field: xr.DataArray, cmap: Any) -> None:
    latitude, longitude = _find(field, is_latitude), _find(field, is_longitude)
    sizes = abs(field.values[np.isfinite(field.values)])
    reach = (np.quantile(sizes, 0.999) or sizes.max() or 1) if len(sizes) else 1
    look: dict[str, Any] = {"cmap": cmap, "vmin": -reach, "vmax": reach, "rasterized": True, "gid": "map"}
    ax.tick_params(labelsize=8, color=FAINT)
    if field.ndim == 2:
        field = field[tuple(slice(None, None, -(-size // _MOST_PIXELS)) for size in field.shape)]
        up, across = (_axis(field, dim) for dim in field.dims)
        rows, columns = np.argsort(up), np.argsort(across)
        drawn: Any = ax.pcolormesh(across[columns], up[rows], field.values[rows][:, columns], shading="nearest", **look)
        ax.set_facecolor(_MASKED)
    elif latitude is not None and longitude is not None:
        drawn = ax.scatter(longitude, latitude, np.clip(4000 / field.size, 2, 40), field.values, lw=0, **look)
        ax.set_facecolor("#eeeeee")
    else:
        _draw_series(ax, [field])
        return
    for axis, coordinate, sides in ((ax.xaxis, longitude, "EW"), (ax.yaxis, latitude, "NS")):
        if coordinate is not None:
            axis.set_major_formatter(partial(_degrees, sides))
        else:
            axis.set_label_text(shorten(field.dims[axis is ax.xaxis]), fontsize=8, **AS_TEXT)
    bar = ax.figure.colorbar(
        drawn, ax=ax, pad=0.015, aspect=14, extend="both" if sizes.max(initial=0) > reach else "neither"
    )
    bar.set_label(shorten(field.attrs.get("units", "")), fontsize=9, **AS_TEXT)
    bar.ax.tick_params(labelsize=8)


def _degrees(sides: str, value: float, _: Any) -> str:
    value = 180 - (180 - value) % 360
    return f"{abs(value):g}°{'' if abs(value) in (0, 180) else sides[int(value < 0)]}"


def _draw_series(ax: Axes, series: list[xr.DataArray]) -> None:
    style(ax)
    ax.tick_params(labelsize=8)
    ax.axhline(0, color=FAINT, lw=0.6)
    for each in series:
        each = each if each.ndim else each.expand_dims("cell")
        along, values = _axis(each, each.dims[0]), each.values
        ax.plot(along, values, lw=0.9 if each.size < 1500 else 0.4, label=shorten(each.name), gid="series")
    if len(series) > 1:
        for text in ax.legend(frameon=False, fontsize=8).get_texts():
            text.set(**AS_TEXT)
    else:
        ax.lines[-1].set_color("#333333")
        for side, color in ((values > 0, RED), (values < 0, BLUE)) if len(values) < 20_000 else ():
            ax.fill_between(along, values, where=side.tolist(), interpolate=True, color=color, alpha=0.25, lw=0)
    unit = series[0].attrs.get("units", "") if series[0].name is not None else "standard deviations"
    ax.set_ylabel(shorten(unit), fontsize=8, **AS_TEXT)
    ax.margins(x=0.01)
