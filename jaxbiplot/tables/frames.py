"""pandas data frames."""

import zlib
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxbiplot.tables.store import FLOAT64, Piece, Store, float_type, labeled, stamp_rows

_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal"}
_FIELDS = "_whole _rows _arrays columns n_rows names types".split()


def _types(frame: pd.DataFrame) -> tuple[np.dtype[Any] | None, ...]:
    def of_column(position: int, dtype: Any) -> np.dtype[Any] | None:
        if dtype.kind in "fiu":
            return float_type(getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)))
        if dtype == np.dtype(object) and pd.api.types.infer_dtype(frame.iloc[:, position]) in _NUMBERS:
            return FLOAT64
        return None

    return tuple(of_column(position, dtype) for position, dtype in enumerate(frame.dtypes))


def _arrays(frame: pd.DataFrame) -> list[Any]:
    """The columns, or all as one matrix if they are alike, and many or short: cutting these costs less than `iloc`."""
    short = len(frame) <= 1024
    kind, *others = set(frame.dtypes) if frame.shape[1] > (2 if short else 32) else [None]
    if not others and isinstance(kind, np.dtype) and kind.kind in "fiub" and (short or _in_one_block(frame)):
        return [frame.to_numpy()]
    return [column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array for _, column in frame.items()]


def _in_one_block(frame: pd.DataFrame) -> bool:
    """Otherwise `to_numpy` would copy it."""
    first, last = (frame.iloc[:, k].to_numpy() for k in (0, -1))
    return first.base is not None and first.base is last.base


class FrameStore(Piece):
    """Columns of a frame, and a run of its rows. They are picked block by block, so that the frame is not copied."""

    def __init__(
        self,
        frame: pd.DataFrame,
        columns: list[int] | None = None,
        names: tuple[Hashable, ...] | None = None,
        types: tuple[np.dtype[Any] | None, ...] | None = None,
    ):
        self._whole, self._rows, self.columns, self.n_rows = frame, range(len(frame)), columns, len(frame)
        self.names = tuple(frame.columns.tolist()) if names is None else names
        self.types = _types(frame) if types is None else types
        self._arrays: list[Any] | None = None  # Of the whole frame. Only the pieces of one pass share them.

    @property
    def frame(self) -> pd.DataFrame:
        """These rows, with all of the frame's columns."""
        return self._whole if self.n_rows == len(self._whole) else self._whole.iloc[self._rows.start : self._rows.stop]

    def _again(self) -> "FrameStore":
        """A copy, without what was cached."""
        again = object.__new__(FrameStore)
        vars(again).update({name: vars(self)[name] for name in _FIELDS})
        return again

    def select(self, names: Sequence[Hashable]) -> Piece:
        if tuple(names) == self.names:
            return self
        chosen, fewer = self.positions(names), self._again()
        fewer.columns = chosen if self.columns is None else [self.columns[position] for position in chosen]
        fewer.names, fewer.types = tuple(self.names[k] for k in chosen), tuple(self.types[k] for k in chosen)
        fewer._arrays = [self._arrays[k] for k in chosen] if self._arrays and self._arrays[0].ndim == 1 else None
        return fewer

    def pieces(self, rows: int) -> Iterator[Piece]:
        ready = self._again()
        if rows < self.n_rows and self.names:
            ready._arrays = _arrays(self._picked(self._whole))
        return Piece.pieces(ready, rows)

    def cut(self, start: int, stop: int) -> Piece:
        piece = self._again()
        piece._rows = self._rows[start:stop]
        piece.n_rows = len(piece._rows)
        return piece

    def take(self, rows: np.ndarray) -> Piece:
        return FrameStore(self.frame.iloc[rows], self.columns, self.names, self.types)

    def _picked(self, frame: pd.DataFrame) -> pd.DataFrame:
        if self.columns is None:
            return frame
        first = self.columns[0] if self.columns else 0
        if self.columns == list(range(first, first + len(self.columns))):
            return frame.iloc[:, first : first + len(self.columns)]
        if frame is not self._whole or len(frame) < 1 << 16:
            return frame.iloc[:, self.columns]
        views = {k: frame.iloc[:, j] for k, j in enumerate(self.columns)}  # A list of positions would copy them.
        return pd.DataFrame(views, frame.index, copy=False).set_axis(frame.columns[self.columns], axis=1)

    def to_pandas(self) -> pd.DataFrame:
        return self._picked(self.frame)

    def column(self, name: Hashable) -> Any:
        if self._arrays is None or self._arrays[0].ndim == 2:
            return super().column(name)
        return self._arrays[self.positions([name])[0]][self._rows.start : self._rows.stop]

    def copy_to(self, out: np.ndarray) -> None:
        rows = slice(None) if self._arrays is None else slice(self._rows.start, self._rows.stop)
        for position, whole in enumerate(self._arrays or _arrays(self.to_pandas())):
            if (values := whole[rows]).dtype.kind not in "fiub":
                values = pd.to_numeric(pd.Series(values.astype(object))).array
            if not isinstance(values, np.ndarray):
                values = values.to_numpy(out.dtype, na_value=np.nan)
            out[:, position if values.ndim == 1 else slice(None)] = values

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
