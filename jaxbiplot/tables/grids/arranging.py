"""From a Dataset to a table: which variables are fields, which dimensions are units, and the area of each cell."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from jaxbiplot.tables.grids.geometry import Coordinate, Field, Grid, Side, holds_dates, is_latitude
from jaxbiplot.tables.grids.loading import load
from jaxbiplot.tables.grids.places import PlaceStore, place_labels
from jaxbiplot.tables.partitioned import attach
from jaxbiplot.tables.roles import names_a_label
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import listed, suggestion

MOST_COLUMNS = 1 << 24
AREA = "area weight"
_BOUNDS = re.compile(r"(^|_)(bnds|bounds|nv|nbnds)($|_)")
_TIMES = ("time", "t", "valid_time", "date", "year", "month")
_ATTRIBUTES = ("units", "long_name", "standard_name", "cf_role")


def grid_table(
    source: Any, name: str, fields: Sequence[Hashable] | Grid, units: Sequence[Any], area_weights: bool, client: Any
) -> Table:
    """`fields` are names, none for the default; or the grid of a fit, which then settles the units too."""
    unnamed = isinstance(source, xr.DataArray) and source.name is None
    dataset = source.to_dataset(name=source.name or "field") if isinstance(source, xr.DataArray) else source
    dataset = _unravel_stations(
        dataset.reset_index(
            [dim for dim, index in dataset.indexes.items() if index.nlevels > 1 and dim in dataset.dims]
        )
    )
    if isinstance(fields, Grid):
        dataset, chosen, unit_dims = _as_fitted(dataset, fields, name)
    else:
        candidates = _named_fields(dataset, fields) or _likely_fields(dataset, name)
        unit_dims = _unit_dims(dataset[candidates[0]], units)
        chosen = _with_units(dataset, candidates, unit_dims, strict=bool(fields))
    others = [other for other in dataset.data_vars if other not in chosen]
    unread = [other for other in others if dataset[other].ndim > 1 and not _is_metadata(dataset, other)]
    # What varies along the units alone, or locates a station, is a label.
    dataset = dataset.set_coords([o for o in others if set(dataset[o].dims) <= set(unit_dims) or names_a_label(o)])

    rows = _side(dataset, unit_dims)
    cells = [_side(dataset, [dim for dim in dataset[field].dims if dim not in unit_dims]) for field in chosen]
    width = sum(side.size for side in cells)
    if not rows.size * width:
        raise ValueError(f"{name} is empty: its dimensions are {dict(dataset[chosen[0]].sizes)}.")
    if width > MOST_COLUMNS:
        raise ValueError(
            f"{name} has {width:,} cells for each unit, and the limit is {MOST_COLUMNS:,}. "
            'Make them the units, with units="cells", or select or coarsen them with xarray.'
        )
    pairs = list(zip(chosen, cells, strict=True))
    grid = Grid(tuple(Field(None if unnamed else str(field), _attrs(dataset[field]), side) for field, side in pairs))

    labels, weights, column_weights = place_labels(rows), None, None
    if area_weights:
        if area := _area(dataset, chosen[0], rows):
            labels, weights = PlaceStore(rows, {**labels.columns, AREA: area}), AREA
        if any(areas := [_area(dataset, field, side) for field, side in pairs]):
            flat = (side.flat(area) if area else np.ones(side.size) for side, area in zip(cells, areas, strict=True))
            column_weights = np.concatenate(list(flat))
    described = "" if unnamed else f"{'Field' if len(chosen) == 1 else 'Fields'} {listed(chosen)}: "
    notes = [f"{described}units along {listed(rows.dims)}, variables along {listed(cells[0].dims) or 'the fields'}."]
    if unread and not fields:
        notes.append(f"Not read: {listed(unread, 6)}.")
    if (
        area_weights
        and not weights
        and column_weights is None
        and any(_is_curvilinear(side) for side in (rows, *cells))
    ):
        notes.append("Not weighted by area: latitude is no axis of this grid, and it gives no cell areas.")

    numbers = load([dataset[field].variable for field in chosen], rows, cells, grid.names, client)
    table = Table(attach(numbers, labels), grid.names, name, notes=tuple(notes))
    return replace(table, grid=grid, rows=rows, weights=weights, column_weights=column_weights)


def _unravel_stations(dataset: xr.Dataset) -> xr.Dataset:
    """CF's ragged arrays of station series, with each station's own variables repeated for its observations."""
    for name, variable in dataset.variables.items():
        if observations := variable.attrs.get("sample_dimension"):
            index, stations = np.repeat(np.arange(variable.size), variable.values.astype(int)), variable.dims[0]
        elif stations := variable.attrs.get("instance_dimension"):
            index, observations = variable.values.astype(int), variable.dims[0]
        else:
            continue
        own = [other for other in dataset.data_vars if dataset[other].dims == (stations,)]
        return dataset.set_coords(own).drop_vars([name]).isel({stations: xr.Variable([observations], index)})
    return dataset


def _is_metadata(dataset: xr.Dataset, name: Hashable) -> bool:
    variable = dataset[name]
    bounds = any(_BOUNDS.search(str(word)) for word in (name, *variable.dims))
    return variable.dtype.kind not in "fiu" or not variable.ndim or bounds


def _named_fields(dataset: xr.Dataset, names: Sequence[Hashable]) -> list[Hashable]:
    for name in names:
        if name not in dataset.data_vars:
            known = list(dataset.data_vars)
            raise ValueError(
                f"There is no field {name!r}.{suggestion(name, known)} The fields are {listed(known, 20)}."
            )
        if dataset[name].dtype.kind not in "fiub":
            raise ValueError(f"The field {name!r} holds {dataset[name].dtype}, not numbers.")
    return list(dict.fromkeys(names))


def _likely_fields(dataset: xr.Dataset, source: str) -> list[Hashable]:
    """The data variables that are not bounds, flags, errors of others or labels. Those with most dimensions lead."""
    numeric = [name for name in dataset.data_vars if not _is_metadata(dataset, name)]
    if not numeric:
        raise ValueError(f"{source} has no field of numbers. Its variables are {listed(list(dataset.variables))}.")
    ancillary = {word for name in numeric for word in str(dataset[name].attrs.get("ancillary_variables", "")).split()}
    flags = {name for name in numeric if {"flag_values", "flag_masks"} & set(dataset[name].attrs)}
    likely = [name for name in numeric if name not in ancillary | flags and not names_a_label(name)] or numeric
    return sorted(likely, key=lambda name: (_time_dim(dataset[name]) is None, -min(dataset[name].ndim, 2)))


def _time_dim(field: xr.DataArray) -> Hashable | None:
    along = [coordinate for coordinate in field.coords.values() if coordinate.ndim == 1]
    along.sort(key=lambda coordinate: coordinate.name not in field.dims)
    dated = [c.dims[0] for c in along if c.attrs.get("axis") == "T" or holds_dates(c[:1].values)]
    named = [dim for word in _TIMES for dim in field.dims if str(dim).lower() == word]
    found = [dim for dim in named[:1] if dim in dated or not dated] + dated
    return found[0] if found else None


def _unit_dims(field: xr.DataArray, given: Sequence[Any]) -> list[Any]:
    time = _time_dim(field) or field.dims[0]
    if list(given) == ["cells"] and "cells" not in field.dims:
        given = [dim for dim in field.dims if dim != time]
    given = [time if dim == "time" and dim not in field.dims else dim for dim in given]
    if unknown := [dim for dim in given if dim not in field.dims]:
        raise ValueError(
            f"units= names {unknown[0]!r}, and the dimensions of {field.name!r} are {listed(field.dims)}. "
            'Name some of them, or "cells" for all but time.'
        )
    return [dim for dim in field.dims if dim in (given or [time])]


def _with_units(dataset: xr.Dataset, names: list[Hashable], units: list[Any], *, strict: bool) -> list[Hashable]:
    """The fields that run along the units. By default a lone series is a label, where there are real fields."""
    along = [name for name in names if set(units) <= set(dataset[name].dims)]
    if strict and len(along) < len(names):
        raise ValueError(f"The field {next(n for n in names if n not in along)!r} does not run along {listed(units)}.")
    return along if strict else [name for name in along if dataset[name].ndim > len(units)] or along


def _as_fitted(dataset: xr.Dataset, grid: Grid, source: str) -> tuple[xr.Dataset, list[Hashable], list[Any]]:
    names: list[Hashable] = [field.name for field in grid.fields]
    if len(names) == 1 and names[0] not in dataset and len(likely := _likely_fields(dataset, source)) == 1:
        names = likely
    for field, name in zip(grid.fields, _named_fields(dataset, names), strict=True):
        if (old := field.attrs.get("units")) and (new := dataset[name].attrs.get("units", old)) != old:
            raise ValueError(
                f"The fit has {name!r} in {old}, and the new data in {new}. Convert it, and its units attribute."
            )
    if not (units := [dim for dim in dataset[names[0]].dims if dim not in grid.dims]):  # One time step.
        dataset, units = dataset.expand_dims("time"), ["time"]
    return dataset, _with_units(dataset, names, units, strict=True), units


def _attrs(variable: xr.DataArray) -> dict[str, str]:
    return {key: str(variable.attrs[key]) for key in _ATTRIBUTES if key in variable.attrs}


def _side(dataset: xr.Dataset, dims: Sequence[Any]) -> Side:
    def coordinate(found: Any) -> Coordinate:
        values = np.char.strip(np.char.decode(found.values)) if found.dtype.kind == "S" else found.values
        return Coordinate(found.dims, values, _attrs(found))

    coords = {str(name): coordinate(c) for name, c in dataset.coords.items() if c.dims and set(c.dims) <= set(dims)}
    return Side(tuple(dims), tuple(dataset.sizes[dim] for dim in dims), coords)


def _is_curvilinear(side: Side) -> bool:
    return (latitude := side.find(is_latitude)) is not None and len(latitude.dims) > 1


def _is_axis(name: str, coordinate: Coordinate) -> bool:
    """Or was one, before the grid's cells were stacked into a list."""
    values = coordinate.values
    return coordinate.dims == (name,) or (values.ndim == 1 and 4 * len(np.unique(values)) <= len(values))


def _area(dataset: xr.Dataset, field: Hashable, side: Side) -> Coordinate | None:
    """cos(latitude) where latitude is an axis, or else the cell areas that the field names. Stations have neither."""
    latitude = side.find(lambda name, attrs: is_latitude(name, attrs) and _is_axis(name, side.coords[name]))
    if latitude and latitude.values.dtype.kind in "fiu" and abs(latitude.values).max() <= 90.001:
        degrees = abs(latitude.values.astype(float))
        return Coordinate(latitude.dims, np.where(degrees < 90, np.cos(np.radians(degrees)), 0), {})
    measures = {**dataset[field].encoding, **dataset[field].attrs}.get("cell_measures", "")
    if (name := re.search(r"area: *(\S+)", measures)) and name[1] in dataset.variables:
        area = dataset[name[1]]
        if area.dims and set(area.dims) <= set(side.dims):
            return Coordinate(tuple(map(str, area.dims)), np.nan_to_num(area.values / np.nanmax(area.values)), {})
    return None
