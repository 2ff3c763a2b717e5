"""Arrow tables, and Polars frames through them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from jaxbiplot.tables.store import FLOAT32, FLOAT64, Piece, Store

if TYPE_CHECKING:
    import pandas as pd

# For each byte of a validity bitmap, what to add to its eight cells.
_SPOILERS = np.where(np.arange(256)[:, None] >> np.arange(8) & 1, -0.0, np.nan).astype(FLOAT32)


@contextmanager
def naming(path: object, kind: str) -> Iterator[None]:
    """Turn a failure to decode a file of this kind into an error that names it."""
    try:
        yield
    except (FileNotFoundError, PermissionError):
        raise
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8 CSV, or as Parquet.") from None
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} is truncated, damaged or not {kind} file: {error}") from None


def arrow_types(schema: pa.Schema) -> tuple[np.dtype[Any] | None, ...]:
    def of(kind: pa.DataType) -> np.dtype[Any] | None:
        if pa.types.is_floating(kind):
            return FLOAT32 if kind.bit_width <= 32 else FLOAT64
        return FLOAT64 if pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind) else None

    return tuple(map(of, schema.types))


def _copy_floats(cells: pa.Array, out: np.ndarray) -> None:
    """With NaN for null. Arrow's own conversion takes four times as long."""
    if not cells.null_count:
        out[:] = cells.to_numpy()
        return
    (valid, values), first, stop = cells.buffers(), cells.offset, cells.offset + len(cells)
    stored = np.frombuffer(values, f"f{cells.type.byte_width}", stop)[first:]
    spoilers = _SPOILERS.take(np.frombuffer(valid, "uint8")[first // 8 : stop // 8 + 1], 0, mode="wrap").ravel()
    with np.errstate(all="ignore"):  # Under a null may lie anything.
        np.add(stored, spoilers[first % 8 :][: len(cells)], out)


class ArrowStore(Piece):
    def __init__(self, table: pa.Table, like: Store | None = None):
        """`like` is a store with the same columns, which saves listing them again."""
        self.table, self.n_rows = table, table.num_rows
        self.names = tuple(table.column_names) if like is None else like.names
        self.types = arrow_types(table.schema) if like is None else like.types

    def select(self, names: Sequence[Hashable]) -> Piece:
        return self if tuple(names) == self.names else ArrowStore(self.table.select(self.positions(names)))

    def cut(self, start: int, stop: int) -> Piece:
        return self if stop - start == self.n_rows else ArrowStore(self.table.slice(start, stop - start), self)

    def take(self, rows: np.ndarray) -> Piece:
        # Batch by batch, because `Table.take` first joins the chunks of each column into a copy.
        taken, start = [], 0
        for batch in self.table.to_batches():
            first, last = np.searchsorted(rows, [start, start + batch.num_rows])
            if last > first:
                taken.append(batch.take(rows[first:last] - start))
            start += batch.num_rows
        return ArrowStore(pa.Table.from_batches(taken, self.table.schema))

    def copy_to(self, out: np.ndarray) -> None:
        if len(self.names) > 32 and self.n_rows <= 8192:  # One call for all columns is then worth its extra copy.
            with suppress(pa.ArrowTypeError, pa.ArrowNotImplementedError):  # It takes only integers and floats.
                tensors = (batch.to_tensor(null_to_nan=True, row_major=False) for batch in self.table.to_batches())
                np.concatenate([tensor.to_numpy() for tensor in tensors if tensor.size], out=out, casting="unsafe")
                return
        for position, column in enumerate(self.table.columns):
            start = 0
            for chunk in column.chunks:
                if not pa.types.is_floating(chunk.type):
                    chunk = chunk.cast(pa.float64(), safe=False)
                _copy_floats(chunk, out[start : start + len(chunk), position])
                start += len(chunk)

    def to_pandas(self) -> pd.DataFrame:
        return self.table.replace_schema_metadata().to_pandas(date_as_object=False)

    def column(self, name: Hashable) -> Any:
        cells = self.table.column(self.positions([name])[0])
        return cells.to_numpy() if pa.types.is_integer(cells.type) else super().column(name)

    def wrap(self, values: Any, names: Sequence[Hashable], labels: Store) -> Any:
        if values.ndim == 1:
            return pa.array(values)
        return pa.table(list(values.T), names=list(map(str, names)))


class PolarsStore(ArrowStore):
    def wrap(self, values: Any, names: Sequence[Hashable], labels: Store) -> Any:
        import polars as pl

        if values.ndim == 1:
            return pl.Series(str(names[0]), values)
        return pl.from_arrow(super().wrap(values, names, labels))
