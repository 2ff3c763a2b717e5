"""Per-row results, streamed to a file."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from jaxbiplot.files import check_destination, whole_file
from jaxbiplot.methods.fit import Fit
from jaxbiplot.tables.arrow import ArrowStore
from jaxbiplot.tables.frames import FrameStore
from jaxbiplot.tables.naming import label_frame
from jaxbiplot.tables.store import Piece

FORMATS = (".parquet", ".csv")


def export(fit: Fit, path: str | os.PathLike[str], data: Any = None) -> Path:
    """Write each row's labels and the columns of `fit.project` to a Parquet or CSV file, block by block.

    The file appears whole or not at all. In CSV, text that a spreadsheet would run as a formula gets a leading `'`.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"Cannot write {path.name}: results are exported as {' or '.join(FORMATS)}.")
    mapper = fit.mapper(data)
    table, names = mapper.feed.table, [*fit.names, *fit.measures]
    check_destination(path, [*table.files, *fit.source.feed.table.files])
    labels = table.store.select(table.labels) if table.labels or isinstance(table.store, FrameStore) else None
    as_csv = path.suffix.lower() == ".csv"

    with whole_file(path) as scratch, ExitStack() as stack:
        writers: list[Any] = []

        def write(values: np.ndarray, beside: Piece | None) -> None:
            columns = {**_labels(beside, names), **dict(zip(names, map(pa.array, values.T), strict=True))}
            block = pa.table({name: _nan_as_null(column) for name, column in columns.items()})
            block = _as_text(block) if as_csv else block
            if not writers:
                open_writer = pyarrow.csv.CSVWriter if as_csv else pq.ParquetWriter
                options = {} if as_csv else {"use_dictionary": block.column_names[: -len(names)]}
                writers.append(stack.enter_context(open_writer(str(scratch), block.schema, **options)))
            writers[0].write_table(block.combine_chunks())  # At an empty chunk, Arrow 18 repeats rows of CSV.

        mapper.stream(("coordinates", *fit.measures), labels, write)
    return path


def _labels(piece: Piece | None, taken: list[str]) -> dict[str, Any]:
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
    return pc.if_else(pc.is_nan(column), None, column) if column.type in (pa.float32(), pa.float64()) else column


def _as_text(block: pa.Table) -> pa.Table:
    def guard(column: Any) -> Any:
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if not (pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)):
            return column
        if pa.types.is_dictionary(column.type):
            column = column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
        return pc.replace_substring_regex(column.cast(pa.large_string()), r"^(\s*[=+\-@]|[\t\r])", r"'\1")

    return pa.table(list(map(guard, block.columns)), names=guard(pa.array(block.column_names)).to_pylist())
