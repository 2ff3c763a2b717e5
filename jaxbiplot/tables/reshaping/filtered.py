"""Some of a store's rows, read from it in each pass. All that is kept is one bit a row."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from jaxbiplot.tables.arrays import ArrayStore
from jaxbiplot.tables.joined import JoinedPiece
from jaxbiplot.tables.reshaping.reshaped import piece_rows
from jaxbiplot.tables.stacking import stack
from jaxbiplot.tables.store import Piece, Store, float_type
from jaxbiplot.tables.stored import FileStore, Sheet

_STRIDE = 1 << 16  # The kept rows are counted up to each multiple of this.


class Marks:
    """Which rows are kept, from runs of booleans that cover them all in order."""

    def __init__(self, n_rows: int, runs: Iterable[np.ndarray]):
        sheet, start, spare = Sheet((-(-n_rows // 8), 1), np.dtype("uint8")), 0, np.empty(0, bool)
        for run in runs:
            bits = np.concatenate([spare, run])
            sheet.write(start, 0, np.packbits(bits)[:, None])
            start, spare = start + len(bits) // 8, bits[len(bits) // 8 * 8 :]
        self._bytes, self._n_rows = sheet.store([0]), n_rows
        self._before = np.cumsum([0, *(len(self.within(row, row + _STRIDE)) for row in range(0, n_rows, _STRIDE))])
        self.count = int(self._before[-1])

    def within(self, start: int, stop: int) -> np.ndarray:
        """The kept rows of a run, counted from its start."""
        stop = min(stop, self._n_rows)
        packed = self._bytes.cut(start // 8, -(-stop // 8)).to_numpy(np.uint8)
        return np.flatnonzero(np.unpackbits(packed).view(bool)[start % 8 :][: stop - start])

    def origins(self, rows: np.ndarray) -> np.ndarray:
        """The numbers that these kept rows, which must ascend, have among all rows."""
        found = np.empty(len(rows), np.int64)
        for number, (first, last) in enumerate(pairwise(np.searchsorted(rows, self._before).tolist())):
            if last > first:
                start = number * _STRIDE
                found[first:last] = start + self.within(start, start + _STRIDE)[rows[first:last] - self._before[number]]
        return found


class FilteredStore(Store):
    def __init__(self, whole: Store, marks: Marks):
        self.whole, self.marks, self.n_rows = whole, marks, marks.count
        self.names, self.types, self.by_column = whole.names, whole.types, whole.by_column

    def select(self, names: Sequence[Hashable]) -> Store:
        return self if tuple(names) == self.names else FilteredStore(self.whole.select(names), self.marks)

    def pieces(self, rows: int) -> Iterator[Piece]:
        waiting: list[Piece] = []
        start, held = 0, 0
        for piece in self.whole.pieces(piece_rows(len(self.names))):
            kept, start = self.marks.within(start, start + piece.n_rows), start + piece.n_rows
            if not len(kept):
                continue
            piece, used = _loaded(piece).take(kept), 0
            while used < piece.n_rows:
                more = min(rows - held, piece.n_rows - used)
                waiting.append(piece.cut(used, used + more))
                used, held = used + more, held + more
                if held == rows:
                    yield stack(waiting)
                    waiting, held = [], 0
        if waiting:
            yield stack(waiting)

    def take(self, rows: np.ndarray) -> Piece:
        return self.whole.take(self.marks.origins(rows))

    def to_pandas(self) -> pd.DataFrame:
        return super().to_pandas() if self.n_rows else self.take(np.arange(0)).to_pandas()

    def stamp(self) -> Hashable:
        return self.whole.stamp()

    def wrap(self, values: Any, names: Sequence[Hashable], labels: Store) -> Any:
        return self.whole.wrap(values, names, labels)


def _loaded(piece: Piece) -> Piece:
    """One read of a file is far quicker than a read for each row that is taken."""
    if isinstance(piece, JoinedPiece):
        return JoinedPiece(list(map(_loaded, piece.stores)), piece.names, piece.types)
    if isinstance(piece, FileStore):
        return ArrayStore(piece.to_numpy(float_type(piece.dtype)), None, piece.names)
    return piece
