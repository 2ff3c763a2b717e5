"""Where a grid's rows and columns lie: their names, and the way back from a matrix to the grid."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from jaxbiplot.wording import listed

_LATITUDES = ("lat", "lats", "latitude", "nav_lat", "grid_latitude", "rlat")
_LONGITUDES = ("lon", "lons", "longitude", "nav_lon")
_DATE_FORMATS = ("%Y", "%Y-%m", "%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S")


class Coordinate(NamedTuple):
    dims: tuple[str, ...]
    values: np.ndarray
    attrs: dict[str, str]


def is_latitude(name: str, attrs: dict[str, Any]) -> bool:
    """Of the earth, or of a grid with a rotated pole."""
    units = str(attrs.get("units", "")).lower().replace("degrees", "degree")
    return (
        name.lower() in _LATITUDES or units in ("degree_north", "degree_n") or attrs.get("standard_name") in _LATITUDES
    )


def is_longitude(name: str, attrs: dict[str, Any]) -> bool:
    units = str(attrs.get("units", "")).lower().replace("degrees", "degree")
    return name.lower() in _LONGITUDES or units in ("degree_east", "degree_e")


def holds_dates(values: np.ndarray) -> bool:
    return values.dtype.kind == "M" or (values.size > 0 and hasattr(values.flat[0], "calendar"))


def date_part(values: np.ndarray, part: str) -> np.ndarray:
    """The year or month of dates in any calendar."""
    import xarray as xr

    return getattr(xr.DataArray(values).dt, part).values


def date_spellings(values: np.ndarray) -> Iterator[list[str]]:
    """Ever longer ways to write some dates."""
    import xarray as xr

    return (xr.DataArray(values).dt.strftime(form).values.tolist() for form in _DATE_FORMATS)


@dataclass(frozen=True, eq=False)
class Side:
    """Some dimensions, flattened in C order, and the coordinates that lie along them."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    coords: dict[str, Coordinate]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def flat(self, coordinate: Coordinate, cells: np.ndarray | None = None) -> np.ndarray:
        """A coordinate's value at each cell, or at these."""
        cells = np.arange(self.size) if cells is None else cells
        index = dict(zip(self.dims, np.unravel_index(cells, self.shape) if self.dims else (), strict=True))
        return np.broadcast_to(coordinate.values[tuple(index[dim] for dim in coordinate.dims)], cells.shape)

    def flatten(self, values: Any) -> Any:
        """One value a cell from a DataArray, matched by its coordinates. Anything else comes back as it is."""
        if not hasattr(values, "dims"):
            return values
        import xarray as xr

        if extra := set(values.dims) - set(self.dims):
            raise ValueError(f"The DataArray runs along {min(extra)!r}, and may only run along {listed(self.dims)}.")
        grid = self.labeled(np.zeros(self.size), None)
        return xr.align(grid, values, join="left")[1].broadcast_like(grid).transpose(*self.dims).values.ravel()

    def find(self, test: Any) -> Coordinate | None:
        """The first coordinate whose name and attributes pass, with those of dimensions before others."""
        names = sorted(self.coords, key=lambda name: name not in self.dims)
        return next((self.coords[name] for name in names if test(name, self.coords[name].attrs)), None)

    def cell_names(self, prefix: str) -> list[str]:
        """Such as '5°N 120°W'. They come from the coordinates, so the same place has the same name in any order."""
        parts = [self._along(dim, size) for dim, size in zip(self.dims, self.shape, strict=True) if size > 1]
        order = np.argsort([dim for dim, size in zip(self.dims, self.shape, strict=True) if size > 1])
        spread = [np.expand_dims(parts[k], tuple(axis for axis in range(len(parts)) if axis != k)) for k in order]
        words = [np.array(prefix, object)] * bool(prefix or not parts) + spread
        return np.ravel(reduce(lambda left, right: left + (" " + right), words)).tolist()

    def _along(self, dim: str, size: int) -> np.ndarray:
        """The first way to name the places along a dimension that tells them all apart."""
        own = [(name, found) for name, found in self.coords.items() if found.dims == (dim,)]
        own.sort(key=lambda pair: (pair[0] != dim, "cf_role" not in pair[1].attrs))
        named = (
            pair for pair in own if pair[0] == dim or "cf_role" in pair[1].attrs or pair[1].values.dtype.kind in "OU"
        )
        ways = (way for name, coordinate in named for way in _spellings(name, coordinate))
        places = _places([pair for pair in own if pair[0] != dim])
        names = next((way for way in chain(ways, places) if len(set(way)) == size), None) or [
            f"{dim}[{k}]" for k in range(size)
        ]
        return np.array(names, object)

    def labeled(
        self, values: Any, name: Hashable, attrs: dict[str, str] | None = None, after: Side | None = None
    ) -> Any:
        """A DataArray of values whose first axis runs over this side, and whose second, if any, over `after`."""
        import xarray as xr

        after = after or Side((), (), {})
        coords = {key: tuple(coordinate) for key, coordinate in {**after.coords, **self.coords}.items()}
        return xr.DataArray(values.reshape(self.shape + after.shape), coords, self.dims + after.dims, name, attrs)

    def listing(self, store: Any) -> Side:
        """One dimension for the cells that a filter has left in a store, which has their coordinates as labels."""
        dims = self.dims if len(self.dims) == 1 else ("cell",)
        frame = store.select(list(self.coords)).to_pandas() if self.coords else {}
        coords = {name: Coordinate(dims, frame[name].to_numpy(), old.attrs) for name, old in self.coords.items()}
        return Side(dims, (store.n_rows,), coords)

    def results(self, values: Any, names: Sequence[Hashable]) -> Any:
        """Per-row results. A vector takes the one name."""
        if values.ndim == 1:
            return self.labeled(values, names[0])
        return self.labeled(values, None, after=list_side("result" if "distance" in names else "mode", names))


def _spellings(name: str, coordinate: Coordinate) -> Iterator[list[str]]:
    values = coordinate.values
    if holds_dates(values):
        yield from date_spellings(values)
    elif values.dtype.kind in "fiu":
        single = values.astype("float32").tolist()  # So that a float32 copy of a coordinate has the same names.
        if is_latitude(name, coordinate.attrs):
            yield [f"{abs(value):.6g}°{'S' if value < 0 else 'N'}" for value in single]
        if is_longitude(name, coordinate.attrs):
            east = (180 - (180 - np.array(single)) % 360).round(4).tolist()
            yield [f"{abs(value):.6g}°{'W' if value < 0 else 'E'}" for value in east]
        if values.dtype.kind == "f":
            yield [f"{name}={value:.6g}" for value in single]
        yield [f"{name}={value}" for value in values.tolist()]
    else:
        yield list(map(str, values.tolist()))


def _places(coordinates: list[tuple[str, Coordinate]]) -> Iterator[list[str]]:
    """Latitude and longitude together, if these have both."""
    pairs = [pair for test in (is_latitude, is_longitude) for pair in coordinates if test(pair[0], pair[1].attrs)]
    if len(pairs) == 2:
        yield list(map(" ".join, zip(*(next(_spellings(*pair)) for pair in pairs), strict=True)))


def list_side(dim: str, names: Sequence[Hashable]) -> Side:
    return Side((dim,), (len(names),), {dim: Coordinate((dim,), np.array(names), {})})


class Field(NamedTuple):
    """One data variable, whose cells are a run of the table's columns."""

    name: str | None
    attrs: dict[str, str]
    cells: Side


@dataclass(frozen=True, eq=False)
class Grid:
    """The columns of a gridded table: the cells of each field in turn."""

    fields: tuple[Field, ...]

    @cached_property
    def names(self) -> tuple[str, ...]:
        alone = len(self.fields) == 1 and self.fields[0].cells.size > 1
        return tuple(name for field in self.fields for name in field.cells.cell_names("" if alone else str(field.name)))

    @property
    def dims(self) -> set[str]:
        return {dim for field in self.fields for dim in field.cells.dims}

    def positions(self, names: Sequence[Hashable]) -> np.ndarray:
        if len(names) == len(self.names) and tuple(names) == self.names:
            return np.arange(len(names))
        import pandas as pd

        return pd.Index(self.names, object).get_indexer(pd.Index(names, object))

    def months(self) -> np.ndarray | None:
        """For each column, a number that the same field, calendar month and place share; None if they have no dates."""
        numbers: list[np.ndarray] = []
        for cells in (field.cells for field in self.fields):
            dates = next((found for found in cells.coords.values() if holds_dates(found.values)), None)
            if dates is None or len(dates.dims) > 1:
                return None
            index = list(np.indices(cells.shape).reshape(len(cells.shape), -1))
            axis, shape = cells.dims.index(dates.dims[0]), np.maximum(cells.shape, 13)
            index[axis] = date_part(dates.values, "month")[index[axis]]
            numbers.append(np.ravel_multi_index(tuple(index), shape) * len(self.fields) + len(numbers))
        return np.concatenate(numbers)

    def restore(self, values: Any, names: Sequence[Hashable], rows: Side, *, in_units: bool = True) -> Any:
        """A matrix whose columns are the named cells, on the grid, with NaN in all others.

        One field gives a DataArray, and several a Dataset.
        """
        import xarray as xr

        column = np.full(len(self.names), -1)
        column[self.positions(names)] = np.arange(len(names))
        ends = np.cumsum([field.cells.size for field in self.fields])
        arrays = [
            rows.labeled(
                np.where(own >= 0, values[:, own.clip(0)], np.nan),
                field.name,
                field.attrs if in_units else None,
                field.cells,
            )
            for field, own in zip(self.fields, np.split(column, ends[:-1]), strict=True)
        ]
        return arrays[0] if len(arrays) == 1 else xr.Dataset({array.name: array for array in arrays})
