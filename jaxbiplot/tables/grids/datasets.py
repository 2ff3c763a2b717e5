"""NetCDF files and Zarr stores as one lazy xarray Dataset."""

import re
import shutil
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from jaxbiplot.environment import need
from jaxbiplot.tables.finding import Found, format_of
from jaxbiplot.tables.grids.loading import slab_chunks
from jaxbiplot.tables.remote import fetch
from jaxbiplot.tables.scratch import Scratch
from jaxbiplot.tables.sheets.packing import Packed


@contextmanager
def open_grid(source: Any, found: Found | None, client: Any) -> Iterator[tuple[Any, str, Any, Scratch | None]]:
    """The data, its name, the cluster that is to work on it, and the folder of any copies that it is read from.

    Files are joined by their coordinates, whatever their names. They are closed at the end, and xarray opens them
    again if they are read later.
    """
    if found is None:
        if not isinstance(source, xr.DataArray | xr.Dataset):
            raise TypeError(f"A {type(source).__name__} cannot be read. Pass a DataArray or a Dataset.")
        name = getattr(source, "name", None) if isinstance(source, xr.DataArray) else "the dataset"
        lazy = any(v.chunks for v in (source.data_vars.values() if isinstance(source, xr.Dataset) else [source]))
        yield source, str(name or "the array"), client if lazy else None, None
        return
    zarr = format_of(found.files[0]) == "Zarr"
    need("grids", "zarr" if zarr else "netCDF4", "cftime", *["dask"] * (len(found.files) > 1))
    paths, scratch = (found.files, None) if zarr else _unpacked(*fetch(found.files))
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They speak of metadata that is repaired here or is not used.
        datasets = [_with_dates(stack.enter_context(_open(path, zarr))) for path in paths]
        yield (
            datasets[0] if len(datasets) == 1 else _combine(datasets),
            found.name,
            None if scratch else client,
            scratch,
        )


def _unpacked(paths: list[Path], scratch: Scratch | None) -> tuple[list[Path], Scratch | None]:
    for number, path in enumerate(paths):
        if path.stem.lower().endswith(".nc"):
            scratch = scratch or Scratch()
            paths[number] = scratch.path / f"{number}-{path.stem}"
            with Packed(path).open("a compressed NetCDF") as packed, paths[number].open("wb") as plain:
                shutil.copyfileobj(packed, plain, 1 << 22)
    return paths, scratch


def _open(path: Any, zarr: bool) -> xr.Dataset:
    options: dict[str, Any] = {"decode_times": False, "decode_timedelta": False, "decode_coords": "all", "cache": False}
    source = path if isinstance(path, Path) else path.system.get_mapper(path.location)
    try:
        dataset = xr.open_dataset(source, engine="zarr" if zarr else "netcdf4", **options)
    except PermissionError:
        raise
    except (OSError, ValueError, KeyError) as error:
        raise ValueError(f"{path} is truncated, damaged or not {'Zarr' if zarr else 'NetCDF'}: {error}") from None
    if not dataset.variables:
        dataset.close()
        raise ValueError(f"{path} has no variables at its top. Open one of its groups with xarray, and pass that.")
    if not zarr:
        _check_length(path, dataset)
    return dataset


def _check_length(source: Path, dataset: xr.Dataset) -> None:
    """The library reads the lost end of a classic NetCDF file as zeros."""
    with source.open("rb") as file:
        classic = file.read(3) == b"CDF"
    stored = (v.size * np.dtype(v.encoding.get("dtype", "S1")).itemsize for v in dataset.variables.values())
    if classic and source.stat().st_size < sum(stored):
        raise ValueError(f"{source} is truncated: it is shorter than its header says. Download it again.")


def _with_dates(dataset: xr.Dataset) -> xr.Dataset:
    """Times in any calendar. Those that cannot be read as dates stay numbers."""
    for name, variable in dataset.coords.variables.items():
        if " since " not in (units := str(variable.attrs.get("units", ""))):
            continue
        try:
            dates = xr.coders.CFDatetimeCoder(time_unit="s").decode(variable.to_base_variable(), name).load()
        except (ValueError, OverflowError):
            if not (start := re.match(r"months since (\d{1,4})-(\d\d?)", units)):
                continue
            months = np.datetime64(f"{int(start[1]):04}-{int(start[2]):02}") + np.floor(variable.values).astype(int)
            dates = xr.Variable(variable.dims, months.astype("datetime64[s]"))
        dataset = dataset.assign_coords({name: dates})
    return dataset


def _combine(datasets: list[xr.Dataset]) -> xr.Dataset:
    for name, variable in datasets[0].data_vars.items():
        units = {str(other[name].attrs.get("units")) for other in datasets if name in other}
        if len(units) > 1 and variable.ndim > 1:
            raise ValueError(f"The files give {name!r} in different units: {', '.join(sorted(units))}.")
    dated = [each.expand_dims("time") if "time" in each.coords and not each["time"].ndim else each for each in datasets]
    lazy = [each.chunk(_stored_chunks(each)) for each in dated]
    try:
        options: dict[str, Any] = {"data_vars": "minimal", "coords": "minimal", "combine_attrs": "override"}
        joined = xr.combine_by_coords(lazy, compat="override", join="exact", **options)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"The files don't fit together: they must share a grid and a calendar, and not overlap. {error}"
        ) from None
    assert isinstance(joined, xr.Dataset)
    if repeated := [dim for dim, index in joined.indexes.items() if not index.is_unique]:
        raise ValueError(f"The files overlap: they repeat values of {repeated[0]!r}.")
    return joined


def _stored_chunks(dataset: xr.Dataset) -> dict[Any, Any]:
    largest = max(dataset.data_vars.variables.values(), key=lambda variable: variable.size, default=None)
    return {} if largest is None else slab_chunks(largest)
