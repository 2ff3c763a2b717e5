"""`read`: from whatever the user has to a Table."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

from jaxbiplot.tables.clusters import choose_client
from jaxbiplot.tables.finding import Found, find_files
from jaxbiplot.tables.grids.geometry import Grid
from jaxbiplot.tables.opening import libraries_of, one_format, open_container, open_files
from jaxbiplot.tables.partitioned import PartitionedStore
from jaxbiplot.tables.store import Opened
from jaxbiplot.tables.table import Table, check_variables, file_stamps, guess_variables


def read(
    source: Any,
    variables: Any = None,
    *,
    labels: Any = None,
    na_values: Any = None,
    where: Any = None,
    stations: Any = None,
    keep_estimated: bool = False,
    keep_flagged: bool = False,
    sheet: str | int | None = None,
    units: Any = None,
    area_weights: bool = True,
    client: Any = None,
    storage_options: dict[str, Any] | None = None,
) -> Table:
    """Open a table without loading more of it than is needed.

    Args:
        source: A NumPy, JAX, SciPy sparse or Dask array; a pandas, Polars, Arrow or Dask table; an xarray object; a
            file of Parquet, text, a workbook, a station format, NetCDF, Zarr or `.npy`; a glob, a folder, a URL or a
            list of such files; or a Table.
        variables: The columns to analyze. By default, the numeric ones whose names don't mark them as labels. For a
            grid, the fields.
        labels: Columns to keep out of the variables, besides.
        na_values: Numbers that mean "missing", and in a text file words too. Giving any list, even an empty one,
            turns off the search for well-known codes such as -9999.
        where: The rows to keep: text such as "year >= 1950 and lat > 30", a mapping, or a function of a data frame.
        stations: An inventory, as any source. Its columns are joined to each row's station, as labels.
        keep_estimated, keep_flagged: In a station format, keep the values that are estimated from neighbors, or that
            failed quality control.
        sheet: Of a workbook.
        units: The dimensions of a grid that run over the units: by default time, or "cells" for all others.
        area_weights: Whether a fit weights a grid's cells by their areas.
        client: The `dask.distributed` cluster that works on Dask data, grids and lists of files. By default the
            active one, if any. False works on files in this process.
        storage_options: For fsspec, such as {"anon": True}.
    """
    labels, (codes, words) = as_list(labels), _split_codes(na_values)
    if isinstance(source, Table):
        settled = {"sheet": sheet, "units": units, "keep_estimated": keep_estimated, "keep_flagged": keep_flagged}
        _refuse("a Table that is already read", **settled, area_weights=not area_weights)
        table = source if variables is None else source.with_variables(as_list(variables))
    else:
        found, client = find_files(source, storage_options), choose_client(client)
        stamps = file_stamps(found.files if found else [])
        if "xarray" in libraries_of(source) or (found and one_format(found.files) in ("NetCDF", "Zarr")):
            from jaxbiplot.tables.grids.arranging import grid_table
            from jaxbiplot.tables.grids.datasets import open_grid

            _refuse("a grid", sheet=sheet)
            fields = variables if isinstance(variables, Grid) else as_list(variables)
            with open_grid(source, found, client) as (dataset, name, cluster, scratch):
                table = grid_table(dataset, name, fields, as_list(units), area_weights, cluster)
            if isinstance(table.store, PartitionedStore):  # It reads the files again in each pass.
                table.store.owner = scratch
        else:
            _refuse("data that is not a grid", units=units)
            text, quality = (
                {"missing_words": words, "sheet": sheet},
                {"keep_estimated": keep_estimated, "keep_flagged": keep_flagged},
            )
            opened = open_files(found, client, text, quality) if found else open_container(source, client)
            table = _with_roles(opened, _name(source, found), () if isinstance(variables, Grid) else variables, labels)
        table = replace(table, files=stamps)
    table = table if codes is None else replace(table, na_values=codes)
    if stations is not None:
        from jaxbiplot.tables.stations.inventory import join_inventory

        inventory = read(stations, (), client=False, storage_options=storage_options)
        joined = join_inventory(Opened(table.store, notes=table.notes), inventory)
        keyed = [name for name in joined.labels if variables is None and name in table.variables]
        table = replace(table, store=joined.store, notes=joined.notes).without(keyed)
    if where is not None:
        from jaxbiplot.tables.reshaping.filtering import keep_rows

        table = keep_rows(table, where)
    return table.without(labels) if labels else table


def _with_roles(opened: Opened, name: str, variables: Any, labels: list[Hashable]) -> Table:
    store = opened.store
    if store.n_rows == 0:
        raise ValueError(f"{name} has no rows.")
    if variables is None:
        chosen = guess_variables(store, [*labels, *opened.labels])
    else:
        chosen = check_variables(store, as_list(variables))
    return Table(store, chosen, name, opened.na_values, notes=opened.notes)


def _name(source: Any, found: Found | None) -> str:
    if found:
        return found.name
    return "the array" if hasattr(source, "ndim") and not hasattr(source, "columns") else "the table"


def _refuse(what: str, **options: Any) -> None:
    if given := [name for name, value in options.items() if value is not None and value is not False]:
        raise ValueError(f"{given[0]}= has no meaning for {what}.")


def as_list(names: Any) -> list[Hashable]:
    """None, one name or several, as a list."""
    if names is None:
        return []
    if hasattr(names, "tolist"):
        names = names.tolist()
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def _split_codes(na_values: Any) -> tuple[tuple[float, ...] | None, list[str]]:
    if na_values is None:
        return None, []
    codes, words = [], []
    for value in as_list(na_values):
        try:
            codes.append(float(str(value)))
        except ValueError:
            words.append(str(value))
    # Naming only a word says nothing about numeric codes, so the search for those stays on.
    return (None if words and not codes else tuple(codes)), words
