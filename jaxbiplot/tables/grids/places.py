"""The labels of a grid's rows, worked out from its coordinates a run at a time."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from jaxbiplot.tables.frames import FrameStore
from jaxbiplot.tables.grids.geometry import Coordinate, Side, date_part, holds_dates
from jaxbiplot.tables.store import Piece, float_type


class PlaceStore(Piece):
    def __init__(self, side: Side, columns: dict[Hashable, Coordinate], rows: range | None = None):
        self.side, self.columns, self.rows = side, columns, range(side.size) if rows is None else rows
        self.n_rows, self.names = len(self.rows), tuple(columns)
        kinds = (column.values.dtype for column in columns.values())
        self.types = tuple(float_type(kind) if kind.kind in "fiu" else None for kind in kinds)

    def select(self, names: Sequence[Hashable]) -> Piece:
        self.positions(names)
        return PlaceStore(self.side, {name: self.columns[name] for name in names}, self.rows)

    def cut(self, start: int, stop: int) -> Piece:
        return PlaceStore(self.side, self.columns, self.rows[start:stop])

    def take(self, rows: np.ndarray) -> Piece:
        cells = self.rows.start + rows
        columns = {name: self.side.flat(column, cells) for name, column in self.columns.items()}
        return FrameStore(pd.DataFrame(columns, pd.RangeIndex(len(cells))))

    def to_pandas(self) -> pd.DataFrame:
        return self.take(np.arange(self.n_rows)).to_pandas()

    def copy_to(self, out: np.ndarray) -> None:
        for position, column in enumerate(self.columns.values()):
            out[:, position] = self.side.flat(column, np.arange(self.rows.start, self.rows.stop))


def place_labels(side: Side) -> PlaceStore:
    """Each coordinate; the position along a dimension that has none; and the year and month of the first dates."""
    columns: dict[Hashable, Coordinate] = {
        dim: side.coords.get(dim) or Coordinate((dim,), np.arange(size), {})
        for dim, size in zip(side.dims, side.shape, strict=True)
    }
    columns.update({name: coordinate for name, coordinate in side.coords.items() if coordinate.dims})
    if dates := next((column for column in columns.values() if holds_dates(column.values)), None):
        for part in ("year", "month"):
            columns.setdefault(part, Coordinate(dates.dims, date_part(dates.values, part), {}))
    return PlaceStore(side, columns)
