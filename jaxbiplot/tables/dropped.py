"""Weights that drop some rows, held as one bit a row."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from jaxbiplot.tables.arrays import ArrayStore
from jaxbiplot.tables.partitioned import attach
from jaxbiplot.tables.store import FLOAT64, Piece, Store

Run = tuple[int, np.ndarray]  # The place of some bytes, and the bytes.


def pack(first: int, dropped: np.ndarray) -> Run:
    """The bits of a run of rows that begins at row `first`."""
    return first // 8, np.packbits(np.pad(dropped, (first % 8, 0)))


class Dropped(Piece):
    """One column: 0 for a row whose bit is set, and otherwise 1."""

    types = (FLOAT64,)

    def __init__(self, bits: np.ndarray, n_rows: int, offset: int = 0, name: Hashable = "kept"):
        self.bits, self.n_rows, self.offset, self.names = bits, n_rows, offset, (name,)

    @classmethod
    def of_runs(cls, runs: Iterable[Run], n_rows: int) -> Dropped:
        bits = np.zeros(-(-n_rows // 8), np.uint8)
        for place, run in runs:
            bits[place : place + len(run)] |= run
        return cls(bits, n_rows)

    @classmethod
    def of_rows(cls, rows: np.ndarray, n_rows: int) -> Dropped:
        dropped = cls.of_runs((), n_rows)
        np.bitwise_or.at(dropped.bits, rows // 8, (128 >> rows % 8).astype(np.uint8))
        return dropped

    def rows(self) -> np.ndarray:
        """The numbers of the dropped rows."""
        places = np.flatnonzero(self.bits)
        set_bits = np.flatnonzero(np.unpackbits(self.bits[places]))
        return 8 * places[set_bits // 8] + set_bits % 8

    def times(self, weights: Store | None) -> Store:
        """Columns whose product is these weights, and zero in the dropped rows."""
        if weights is None:
            return self
        return attach(weights, Dropped(self.bits, self.n_rows, name=("kept", len(weights.names))))

    def select(self, names: Sequence[Hashable]) -> Store:
        return self

    def cut(self, start: int, stop: int) -> Piece:
        first, last = self.offset + start, self.offset + stop
        return Dropped(self.bits[first // 8 : -(-last // 8)], stop - start, first % 8, self.names[0])

    def take(self, rows: np.ndarray) -> Piece:
        places = rows + self.offset
        return ArrayStore(1.0 - (self.bits[places // 8] >> 7 - places % 8 & 1)[:, None], None, self.names)

    def copy_to(self, out: np.ndarray) -> None:
        out[:, 0] = np.unpackbits(~self.bits)[self.offset : self.offset + self.n_rows]

    def to_pandas(self) -> Any:
        return ArrayStore(self.to_numpy(), None, self.names).to_pandas()
