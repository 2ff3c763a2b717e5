"""pandas data frames."""

import zlib
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxbiplot.tables.store import FLOAT64, Piece, Store, float_type, labeled, stamp_rows

_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal"}


def _types(frame: pd.DataFrame) -> tuple[np.dtype[Any] | None, ...]:
    def of_column(position: int, dtype: Any) -> np.dtype[Any] | None:
        if dtype.kind in "fiu":
            return float_type(getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)))
        if dtype == np.dtype(object) and pd.api.types.infer_dtype(frame.iloc[:, position]) in _NUMBERS:
            return FLOAT64
        return None

    return tuple(of_column(position, dtype) for position, dtype in enumerate(frame.dtypes))


class FrameStore(Piece):
    """Columns of a frame. They are picked block by block, since picking them once would copy the frame."""

    def __init__(
        self,
        frame: pd.DataFrame,
        columns: list[int] | None = None,
        names: tuple[Hashable, ...] | None = None,
        types: tuple[np.dtype[Any] | None, ...] | None = None,
    ):
        self.frame, self.columns, self.n_rows = frame, columns, len(frame)
        self.names = tuple(frame.columns.tolist()) if names is None else names
        self.types = _types(frame) if types is None else types

    def select(self, names: Sequence[Hashable]) -> Piece:
        if tuple(names) == self.names:
            return self
        chosen = self.positions(names)
        columns = chosen if self.columns is None else [self.columns[position] for position in chosen]
        names, types = tuple(self.names[k] for k in chosen), tuple(self.types[k] for k in chosen)
        return FrameStore(self.frame, columns, names, types)

    def pieces(self, rows: int) -> Iterator[Piece]:
        first = self.columns[0] if self.columns else 0
        if self.columns == list(range(first, first + len(self.names))):  # A view, with fewer columns to cut.
            return FrameStore(self.frame.iloc[:, first : first + len(self.names)], None, self.names, self.types).pieces(
                rows
            )
        return super().pieces(rows)

    def cut(self, start: int, stop: int) -> Piece:
        return FrameStore(self.frame.iloc[start:stop], self.columns, self.names, self.types)

    def take(self, rows: np.ndarray) -> Piece:
        return FrameStore(self.frame.iloc[rows], self.columns, self.names, self.types)

    def to_pandas(self) -> pd.DataFrame:
        return self.frame if self.columns is None else self.frame.iloc[:, self.columns]

    def copy_to(self, out: np.ndarray) -> None:
        frame = self.to_pandas()
        if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in set(frame.dtypes)):
            out[...] = frame.to_numpy()
            return
        for position in range(frame.shape[1]):
            out[:, position] = pd.to_numeric(frame.iloc[:, position]).to_numpy(out.dtype, na_value=np.nan)

    def stamp(self) -> Hashable:
        # A column added at the end is no change: people store a fit's results beside the data.
        columns = self.columns or list(range(len(self.names)))
        if max(columns) >= self.frame.shape[1] or tuple(self.frame.columns[columns]) != self.names:
            return "columns have moved"
        rows = self.frame.iloc[stamp_rows(len(self.frame), len(columns))]
        own, text = FrameStore(rows, columns, self.names, self.types), any(kind is None for kind in self.types)
        cells = pd.util.hash_pandas_object(own.to_pandas(), index=False) if text else own
        return len(self.frame), zlib.crc32(cells.to_numpy().tobytes("A"))

    def wrap(self, values: Any, names: Sequence[Hashable], labels: Store) -> Any:
        return labeled(values, names, self.frame.index)


def own_index(frame: pd.DataFrame) -> bool:
    """Whether a frame's index says more than the row's number."""
    return not isinstance(frame.index, pd.RangeIndex) or frame.index.name is not None


def from_vector(values: Any, name: str, rows: Store) -> FrameStore:
    """One value for each row of a store, as a column. A Series is matched to a frame by its index."""
    if isinstance(values, pd.Series):
        name = name if values.name is None else str(values.name)
        if isinstance(rows, FrameStore) and not values.index.equals(rows.frame.index):
            if not (values.index.is_unique and rows.frame.index.isin(values.index).all()):
                raise ValueError(f"The index of the Series {name!r} does not match the table's. Pass its values.")
            values = values.reindex(rows.frame.index)
        values = values.array
    elif not isinstance(values, pd.api.extensions.ExtensionArray):
        values = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    if values.shape != (rows.n_rows,):
        raise ValueError(f"{name} has shape {values.shape}, and the table has {rows.n_rows:,} rows: give one a row.")
    return FrameStore(pd.DataFrame({name: values}, copy=False))
