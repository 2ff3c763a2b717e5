"""Per-row results, streamed to a file."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from jaxbiplot.environment import need
from jaxbiplot.files import check_destination, whole_file
from jaxbiplot.methods.fit import Fit
from jaxbiplot.methods.source import read_for
from jaxbiplot.tables.arrow import ArrowStore
from jaxbiplot.tables.codes import masked_frame
from jaxbiplot.tables.frames import FrameStore
from jaxbiplot.tables.naming import label_frame
from jaxbiplot.tables.store import Piece
from jaxbiplot.tables.table import Table

FORMATS = (".parquet", ".csv", ".nc")


def export(fit: Fit, path: str | os.PathLike[str], data: Any = None) -> Path:
    """Write each row's labels and the columns of `fit.project` to a Parquet or CSV file, block by block.

    A fit of a grid can also go to NetCDF, with `fit.maps()` beside those results. The file appears whole or not at
    all. In CSV, text that a spreadsheet would run as a formula gets a leading `'`.
    """
    path = Path(path).expanduser()
    if (suffix := path.suffix.lower()) not in FORMATS:
        raise ValueError(f"Cannot write {path.name}: results are exported as .parquet or .csv, and grids also as .nc.")
    table = None if data is None else read_for(data, fit.grid)
    check_destination(path, [*(table.local_files if table else ()), *fit.files])
    with whole_file(path) as scratch:
        if suffix == ".nc":
            _write_grid(fit, table, scratch)
        else:
            write_results(fit, table, str(scratch), as_csv=suffix == ".csv")
    return path


def write_results(fit: Fit, data: Any, sink: Any, *, as_csv: bool) -> None:
    mapper = fit.mapper(data)
    table, names = mapper.feed.table, [*fit.names, *fit.measures]
    labels = table.store.select(table.labels) if table.labels or isinstance(table.store, FrameStore) else None
    with block_writer(sink, as_csv) as write:

        def add(values: np.ndarray, beside: Piece | None) -> None:
            write({**arrow_labels(beside, names), **dict(zip(names, map(pa.array, values.T), strict=True))})

        mapper.stream(("coordinates", *fit.measures), labels, add)


def write_table(table: Table, path: Path) -> None:
    """The table as it was read, with its missing-value codes masked."""
    codes = table.codes(table.store.names)
    with whole_file(path) as scratch, block_writer(str(scratch), path.suffix.lower() == ".csv") as write:
        for piece in table.store.pieces(max((1 << 22) // len(table.store.names), 1)):
            columns = arrow_labels(piece, [])
            for name, column in masked_frame(piece.select(list(codes)), codes).items() if codes else ():
                columns[str(name)] = pa.array(column)
            write(columns)


@contextmanager
def block_writer(sink: Any, as_csv: bool) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yields a function to call with each block's Arrow columns."""
    with ExitStack() as stack:
        writers: list[tuple[Any, pa.Schema]] = []

        def write(columns: dict[str, Any]) -> None:
            block = pa.table({name: _nan_as_null(column) for name, column in columns.items()})
            block = _as_text(block) if as_csv else block
            if not writers:
                repeating = [field.name for field in block.schema if not pa.types.is_floating(field.type)]
                open_writer = pyarrow.csv.CSVWriter if as_csv else partial(pq.ParquetWriter, use_dictionary=repeating)
                writers.append((stack.enter_context(open_writer(sink, block.schema)), block.schema))
            writer, schema = writers[0]
            writer.write_table(block.cast(schema))

        yield write


def _write_grid(fit: Fit, data: Any, path: Path) -> None:
    import xarray as xr

    need("grids", "netCDF4")
    maps, rows = fit.maps(), fit.project(data).compute()
    maps = maps.to_dataset(name=maps.name or "arrows") if isinstance(maps, xr.DataArray) else maps
    found = {name: rows.sel(result=name, drop=True) for name in fit.measures}
    found["points"] = rows.sel(result=fit.names).rename(result="mode")
    found["explained"] = xr.DataArray(fit.explained[np.array(fit.dims) - 1], dims="mode")
    maps.rename({name: f"{name}_map" for name in maps.data_vars}).assign(found).to_netcdf(path)


def arrow_labels(piece: Piece | None, taken: list[str]) -> dict[str, Any]:
    """Label columns in Arrow types that don't depend on which rows the block has."""
    if piece is None:
        return {}
    if isinstance(piece, ArrowStore):
        names = label_frame(pd.DataFrame(columns=list(piece.names)), taken, with_index=False).columns
        return dict(zip(names, piece.table.columns, strict=True))
    frame = label_frame(piece.to_pandas(), taken, with_index=isinstance(piece, FrameStore))
    return {
        str(name): pa.array(column.astype("string") if column.dtype == object else column)
        for name, column in frame.items()
    }


def _nan_as_null(column: Any) -> Any:
    if column.type in (pa.float32(), pa.float64()) and pc.any(absent := pc.is_nan(column)).as_py():
        return pc.if_else(absent, None, column)
    return column


def _as_text(block: pa.Table) -> pa.Table:
    def guard(column: Any) -> Any:
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if not (pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)):
            return column
        if pa.types.is_dictionary(column.type):
            column = column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
        return pc.replace_substring_regex(column.cast(pa.large_string()), r"^(\s*[=+\-@]|[\t\r])", r"'\1")

    return pa.table(list(map(guard, block.columns)), names=guard(pa.array(block.column_names)).to_pylist())
