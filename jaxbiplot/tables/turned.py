"""A short, very wide table seen from the side: a row for each of its variables, less that variable's mean."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from jaxbiplot.tables.arrays import ArrayStore, DeviceStore
from jaxbiplot.tables.recipes import TransformedPiece
from jaxbiplot.tables.store import Piece, Store
from jaxbiplot.tables.stored import FileStore


def in_bands(store: Store) -> bool:
    """Whether a band of the store's columns can be read at no more than its share of the cost."""
    if isinstance(store, TransformedPiece):
        return store.recipe.across is None and in_bands(store.raw)
    return isinstance(store, ArrayStore | FileStore) and not isinstance(store, DeviceStore)


class TurnedStore(Piece):
    """The cells come in the type of `means`."""

    block_bytes = 32 << 20  # A block takes a read for each row of the source.

    def __init__(self, source: Any, means: np.ndarray, variables: Sequence[Hashable] | None = None):
        self.source, self.means, self.variables = source, means, source.names if variables is None else variables
        self.n_rows, self.names, self.types = len(means), tuple(range(source.n_rows)), (means.dtype,) * source.n_rows
        self.by_column = not source.by_column

    def _loaded(self) -> Piece:
        return ArrayStore(self.to_numpy(self.means.dtype))

    def select(self, names: Sequence[Hashable]) -> Any:
        return self if tuple(names) == self.names else self._loaded().select(names)

    def cut(self, start: int, stop: int) -> Piece:
        return TurnedStore(self.source, self.means[start:stop], self.variables[start:stop])

    def take(self, rows: np.ndarray) -> Piece:
        return TurnedStore(self.source, self.means[rows], [self.variables[row] for row in rows])

    def copy_to(self, out: np.ndarray) -> None:
        self.source.select(self.variables).copy_to(out.T)
        out -= self.means[:, None]

    def to_pandas(self) -> Any:
        return self._loaded().to_pandas()
