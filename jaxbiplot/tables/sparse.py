"""SciPy sparse matrices. An absent cell is a zero, and only a block at a time is ever made dense."""

from __future__ import annotations

import zlib
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbiplot.tables.arrays import ArrayStore, from_array
from jaxbiplot.tables.store import Piece, Store, float_type, stamp_rows

if TYPE_CHECKING:
    import pandas as pd


class SparseStore(Piece):
    """Rows of a CSR matrix without repeated entries."""

    by_column = False

    def __init__(self, matrix: Any, names: tuple[Hashable, ...], rows: range | None = None):
        self._whole, self._rows = matrix, range(matrix.shape[0]) if rows is None else rows
        self.names, self.n_rows = names, len(self._rows)

    @cached_property
    def types(self) -> tuple[np.dtype[Any] | None, ...]:  # type: ignore[override]
        return (float_type(self._whole.dtype),) * len(self.names)

    @property
    def matrix(self) -> Any:
        return self._whole if self.n_rows == self._whole.shape[0] else self._whole[self._rows.start : self._rows.stop]

    @cached_property
    def finite(self) -> bool:
        return bool(np.isfinite(self.matrix.data).all())

    def select(self, names: Sequence[Hashable]) -> Piece:
        if tuple(names) == self.names:
            return self
        return SparseStore(self.matrix[:, np.array(self.positions(names), int)], tuple(names))

    def cut(self, start: int, stop: int) -> SparseStore:
        return SparseStore(self._whole, self.names, self._rows[start:stop])

    def take(self, rows: np.ndarray) -> Piece:
        return SparseStore(self._whole[self._rows.start + rows], self.names)

    def copy_to(self, out: np.ndarray) -> None:
        cells = self.matrix.tocoo()
        out[...] = 0
        out[cells.row, cells.col] = cells.data

    def to_pandas(self) -> pd.DataFrame:
        return ArrayStore(self.matrix.toarray(), None, self.names).to_pandas()

    def stamp(self) -> Hashable:
        data = self._whole.data
        return len(data), zlib.crc32(data[stamp_rows(len(data), 1)].tobytes())

    def wrap(self, values: Any, names: Sequence[Hashable], labels: Store) -> Any:
        return values


def from_sparse(matrix: Any) -> SparseStore:
    names = from_array(np.empty((0, *matrix.shape[1:]), matrix.dtype)).names
    rows = matrix.tocsr()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return SparseStore(rows, names)
