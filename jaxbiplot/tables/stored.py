"""A matrix in a file, as `.npy` or as scratch. It is read and not mapped, since mapped pages count as memory."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbiplot.tables import scratch
from jaxbiplot.tables.arrays import ArrayStore, from_array
from jaxbiplot.tables.store import Piece, float_type

if TYPE_CHECKING:
    import pandas as pd


class FileStore(Piece):
    """Rows of a matrix of this `shape` whose cells begin at `offset`. A piece is read when it is copied."""

    first = 0
    columns: np.ndarray | None = None  # -1 stands for one that is wholly missing, and is not stored.
    owner: scratch.Scratch | None = None

    def __init__(self, path: Path, offset: int, shape: tuple[int, int], dtype: np.dtype[Any], by_column: bool):
        self.path, self.offset, self.shape, self.dtype, self.by_column = path, offset, shape, dtype, by_column
        self.n_rows, self.names = shape[0], tuple(range(shape[1]))
        self.types = (float_type(dtype),) * shape[1]

    def _with(self, **changes: Any) -> FileStore:
        changed = copy(self)
        vars(changed).update(changes)
        for cached in ("_position",) * ("names" in changes) + ("sample_rows",):
            vars(changed).pop(cached, None)
        return changed

    def select(self, names: Sequence[Hashable]) -> Piece:
        if tuple(names) == self.names:
            return self
        chosen = np.array(self.positions(names), int)
        columns = chosen if self.columns is None else self.columns[chosen]
        whole = np.array_equal(columns, np.arange(self.shape[1]))
        return self._with(columns=None if whole else columns, names=tuple(names), types=self.types[:1] * len(chosen))

    def cut(self, start: int, stop: int) -> Piece:
        return self._with(first=self.first + start, n_rows=stop - start)

    def take(self, rows: np.ndarray) -> Piece:
        out = np.empty((len(rows), len(self.names)), float_type(self.dtype))
        reach = max((1 << 22) // self.shape[1], 1) if self.by_column else 1  # Rows that one read may as well span.
        for run in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(rows // reach)) + 1) if len(rows) else ():
            first, last = rows[run[[0, -1]]].tolist()
            out[run] = self.cut(first, last + 1).to_numpy(out.dtype)[rows[run] - first]
        return ArrayStore(out, None, self.names)

    def _read(self, file: Any, cell: int, out: np.ndarray) -> None:
        direct = out.dtype == self.dtype and out.flags.c_contiguous
        cells = out if direct else np.empty(out.shape, self.dtype)
        file.seek(self.offset + cell * self.dtype.itemsize)
        rest = cells.reshape(-1).view(np.uint8)
        while len(rest):
            if not (count := file.readinto(rest)):
                raise ValueError(f"{self.path} has been cut short since it was opened.")
            rest = rest[count:]
        if not direct:
            out[...] = cells

    def copy_to(self, out: np.ndarray) -> None:
        height, width = self.shape
        with self.path.open("rb", buffering=0) as file:
            if self.by_column:
                for position, column in enumerate(range(width) if self.columns is None else self.columns.tolist()):
                    self._read(file, column * height + self.first, out[:, position])
            elif self.columns is None:
                self._read(file, self.first * width, out)
            else:
                if (last := self.columns.max(initial=-1)) >= 0:
                    self._pick(file, np.where(self.columns < 0, last, self.columns), out)
                if (absent := self.columns < 0).any():
                    np.copyto(out, np.nan, where=absent)

    def _pick(self, file: Any, columns: np.ndarray, out: np.ndarray) -> None:
        """Some columns of a file that has rows together. A narrow band of long rows is read alone."""
        width, left, right = self.shape[1], int(columns.min()), int(columns.max()) + 1
        band = right - left < width - 4096
        left, right = (left, right) if band else (0, width)
        if band and np.array_equal(columns, np.arange(left, right)):
            for number, row in enumerate(out, self.first):
                self._read(file, number * width + left, row)
            return
        step = max((1 << 18) // (right - left), 1)  # So that the rows are still in cache when columns are picked.
        buffer, picked = np.empty((step, right - left), self.dtype), columns - left
        for start in range(0, self.n_rows, step):
            rows = buffer[: self.n_rows - start]
            for number, run in enumerate(rows if band else [rows], self.first + start):
                self._read(file, number * width + left, run)
            ArrayStore(rows, picked, self.names, self.types).copy_to(out[start : start + step])

    def to_pandas(self) -> pd.DataFrame:
        return ArrayStore(self.to_numpy(float_type(self.dtype)), None, self.names).to_pandas()


def open_npy(path: Path, owner: scratch.Scratch | None) -> FileStore:
    try:
        array = from_array(np.load(path, mmap_mode="r")).array
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is truncated, damaged or not a table of numbers: {error}") from None
    return FileStore(path, array.offset, array.shape, array.dtype, not array.flags.c_contiguous)._with(owner=owner)


class Sheet:
    """A matrix that is written once, in rectangles and from any thread: in memory, or if it is large in scratch."""

    def __init__(self, shape: tuple[int, int], dtype: np.dtype[Any], *, spill: bool = False):
        self.shape, self.dtype = shape, np.dtype(dtype)
        size = shape[0] * shape[1] * self.dtype.itemsize
        self._array = np.empty(shape, dtype) if size <= scratch.KEPT_BYTES and not spill else None
        if self._array is None:
            if size > scratch.free_bytes():
                raise ValueError(f"This needs {size / 1e9:,.1f} GB of scratch space. Set TMPDIR to a larger disk.")
            self._scratch = scratch.Scratch()
            self._path = self._scratch.path / "cells"
            self._path.touch()

    def write(self, row: int, column: int, values: np.ndarray) -> None:
        """Put a matrix with its first cell here."""
        if self._array is not None:
            self._array[row : row + len(values), column : column + values.shape[1]] = values
            return
        values = np.ascontiguousarray(values, self.dtype)
        with self._path.open("r+b") as file:
            for number, run in enumerate([values] if values.shape[1] == self.shape[1] else values):
                file.seek(((row + number) * self.shape[1] + column) * self.dtype.itemsize)
                file.write(run.data)

    def store(self, names: Sequence[Hashable], columns: np.ndarray | None = None, *, transposed: bool = False) -> Piece:
        """The matrix or its transpose, once every cell is written. Only a spilled one takes `columns`."""
        if self._array is not None:
            return ArrayStore(self._array.T if transposed else self._array, None, tuple(names))
        shape = (self.shape[1], self.shape[0]) if transposed else self.shape
        store = FileStore(self._path, 0, shape, self.dtype, transposed)
        return store._with(names=tuple(names), types=store.types[:1] * len(names), columns=columns, owner=self._scratch)
