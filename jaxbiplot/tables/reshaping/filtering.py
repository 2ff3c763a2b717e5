"""`read(where=)`: the rows that meet a condition."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxbiplot.tables.codes import Codes, masked_frame
from jaxbiplot.tables.frames import FrameStore
from jaxbiplot.tables.naming import with_index
from jaxbiplot.tables.reshaping.conditions import from_mapping, from_text
from jaxbiplot.tables.reshaping.filtered import FilteredStore, Marks
from jaxbiplot.tables.reshaping.reshaped import piece_rows
from jaxbiplot.tables.store import Store
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import counted


@dataclass(frozen=True)
class RowFilter:
    """A function from a store to its rows that pass, which may be none. It can be pickled if `test` can.

    Attributes:
        test: Gives a boolean for each row of a data frame. One that is missing counts as false.
        columns: Those that the test reads, a frame's index among them. None gives it the store as it is.
        codes: What the test sees as NaN.
    """

    test: Callable[[pd.DataFrame], Any]
    columns: tuple[Hashable, ...] | None
    codes: Codes

    def __call__(self, store: Store) -> Store:
        marks = Marks(store.n_rows, self._answers(_tested(store, self.columns)))
        if marks.count == store.n_rows:
            return store
        if isinstance(store, FrameStore):  # It stays a frame, so that all results carry its index.
            return store.take(marks.within(0, store.n_rows))
        return FilteredStore(store, marks)

    def _answers(self, store: Store) -> Iterator[np.ndarray]:
        start = 0
        for piece in store.pieces(piece_rows(len(store.names))):
            frame = masked_frame(piece, self.codes)
            if not isinstance(piece, FrameStore):
                frame.index += start
            start += piece.n_rows
            yield _booleans(self.test(frame), frame.index)


def _tested(store: Store, columns: tuple[Hashable, ...] | None) -> Store:
    return store if columns is None else with_index(store).select(columns)


def _booleans(answer: Any, index: pd.Index) -> np.ndarray:
    if np.shape(answer) != index.shape or (isinstance(answer, pd.Series) and not answer.index.equals(index)):
        raise ValueError("The function in where= must give one boolean for each row that it is given, in their order.")
    answer = pd.array(answer)
    if answer.dtype.kind != "b":
        raise ValueError(f"The function in where= must give booleans, and it gave {answer.dtype}.")
    return answer.to_numpy(bool, na_value=False)


def row_filter(table: Table, where: Any) -> RowFilter:
    """The filter for a table or any part of it. Codes are found in the whole table, which takes a pass."""
    test, columns = where, None
    if isinstance(where, str | Mapping):
        test = from_text(where, table.store.names) if isinstance(where, str) else from_mapping(where)
        if not (columns := tuple(test.columns())):
            raise ValueError(f"where={where!r} has no condition on any column.")
    elif not callable(where):
        raise TypeError(f"where= takes text, a mapping or a function, and not a {type(where).__name__}.")
    return RowFilter(test, columns, table.codes_in(_tested(table.store, columns)))


def keep_rows(table: Table, where: Any) -> Table:
    """The table without the rows that fail a condition: text, a mapping, or a function of a data frame."""
    table.check_files()
    store = table.store.derive(row_filter(table, where), resized=True)
    condition = where if isinstance(where, str) else repr(where) if isinstance(where, Mapping) else "the function"
    condition = condition if len(condition) <= 100 else f"{condition[:97]}..."
    if not store.n_rows:
        raise ValueError(f"None of the {counted(table.n_rows, 'row')} of {table.name} passes where=: {condition}.")
    note = f"Left out by where=: {table.n_rows - store.n_rows:,} of {counted(table.n_rows, 'row')} ({condition})."
    rows = table.rows and table.rows.listing(store)
    return replace(table, store=store, rows=rows, notes=(*table.notes, note))
