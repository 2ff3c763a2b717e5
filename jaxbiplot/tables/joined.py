"""Stores with the same rows, side by side."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbiplot.tables.store import Piece, Store

if TYPE_CHECKING:
    import pandas as pd


def join(*stores: Store) -> Store:
    """The columns of all the stores. A selection from one of them alone is that store's own, and as quick."""
    filled = [store for store in stores if store.names] or list(stores[:1])
    if len(filled) == 1:
        return filled[0]
    kind = JoinedPiece if all(isinstance(store, Piece) for store in filled) else JoinedStore
    names = tuple(chain.from_iterable(store.names for store in filled))
    return kind(filled, names, tuple(chain.from_iterable(store.types for store in filled)))


class JoinedStore(Store):
    def __init__(self, stores: Sequence[Any], names: tuple[Hashable, ...], types: tuple[np.dtype[Any] | None, ...]):
        self.stores, self.names, self.types, self.n_rows = stores, names, types, stores[0].n_rows

    def select(self, names: Sequence[Hashable]) -> Store:
        names = tuple(names)
        if whole := [store for store in (self, *self.stores) if store.names == names]:
            return whole[0]
        if whole := [store for store in self.stores if names and all(map(store._position.__contains__, names))]:
            return whole[0].select(names)
        types = tuple(self.types[position] for position in self.positions(names))
        shares = [(store, [name for name in names if name in store._position]) for store in self.stores]
        stores = [store.select(own) for store, own in shares if own] or [self.stores[0].select(())]
        return stores[0] if len(stores) == 1 else type(self)(stores, names, types)

    def _of(self, pieces: Sequence[Piece]) -> Piece:
        return JoinedPiece(pieces, self.names, self.types)

    def pieces(self, rows: int) -> Iterator[Piece]:
        return map(self._of, zip(*(store.pieces(rows) for store in self.stores), strict=True))

    def take(self, rows: np.ndarray) -> Piece:
        return self._of([store.take(rows) for store in self.stores])

    def stamp(self) -> Hashable:
        return tuple(store.stamp() for store in self.stores)


class JoinedPiece(JoinedStore, Piece):
    def cut(self, start: int, stop: int) -> Piece:
        return self._of([store.cut(start, stop) for store in self.stores])

    def copy_to(self, out: np.ndarray) -> None:
        for store in self.stores:
            out[:, self.positions(store.names)] = store.to_numpy(out.dtype)

    def to_pandas(self) -> pd.DataFrame:
        import pandas as pd

        frames = [store.to_pandas().reset_index(drop=True) for store in self.stores]
        return pd.concat(frames, axis=1)[list(self.names)]
