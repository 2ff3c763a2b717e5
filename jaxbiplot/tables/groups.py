"""Rows that share the values of some labels, such as a station or a calendar month."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbiplot.tables.dates import CLOCK_WORDS, DATE_WORDS, to_dates
from jaxbiplot.tables.frames import FrameStore
from jaxbiplot.tables.roles import words
from jaxbiplot.tables.store import Piece, Store
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import listed

_RUN = 1 << 20
_MOST_LISTED = 1 << 22


class Key(NamedTuple):
    """A column; or with `part`, the month, day or hour of its dates."""

    column: Hashable
    part: str | None = None


def _values(keys: Sequence[Key], piece: Piece) -> list[pd.Series]:
    frame = piece.to_pandas()
    return [frame[key.column] if key.part is None else _part(frame[key.column], key.part) for key in keys]


def _part(dates: pd.Series, part: str) -> pd.Series:
    if dates.dtype.kind == "M":
        return getattr(dates.dt, part)
    numbers, distinct = pd.factorize(dates)
    if len(distinct) and not hasattr(distinct[0], part):
        distinct = pd.DatetimeIndex(to_dates(distinct, dates.name))
    return pd.Series(np.append([getattr(date, part) for date in distinct], np.nan)[numbers])


def find_key(table: Table, name: Hashable) -> Key:
    """The column of this name, or of one that means the same; or failing that, a part of the first dates."""
    if name in table.labels or name not in CLOCK_WORDS:
        table.store.positions([name])
        return Key(name)
    if spelled := [label for label in table.labels if str(label).strip().lower() in CLOCK_WORDS[str(name)].split()]:
        return Key(spelled[0])
    first = table.store.select(table.labels).take(np.arange(1)).to_pandas()
    dated = [label for label, column in first.items() if hasattr(column.iloc[0], "month")]
    if dated := dated or [label for word in DATE_WORDS for label in table.labels if word in words(label)]:
        return Key(dated[0], str(name))
    raise ValueError(f"{table.name} has no column {name!r}, and no dates to read it from.")


@dataclass(frozen=True, eq=False)
class Groups:
    """`values` has an array for each key, with an entry for each group."""

    keys: tuple[Key, ...]
    values: tuple[np.ndarray, ...]

    def __len__(self) -> int:
        return len(self.values[0])

    @property
    def columns(self) -> list[Hashable]:
        return list(dict.fromkeys(key.column for key in self.keys))

    @cached_property
    def _index(self) -> pd.Index:
        index = _index(self.values)
        index.get_indexer(index[:1])  # pandas builds its hash table on first use, and not safely for threads.
        return index

    @cached_property
    def _by_value(self) -> np.ndarray | None:
        """The group of each small whole number, from -1 on. Hashing such labels would take as long as the moments."""
        values = self.values[0]
        if values.dtype.kind not in "iu" or not len(values) or values.min() < 0 or values.max() >= _MOST_LISTED:
            return None
        table = np.full(int(values.max()) + 3, -1)
        table[values.astype(int) + 1] = np.arange(len(values))
        return table

    def numbers(self, piece: Piece, then: np.ndarray | None = None) -> np.ndarray:
        """Each row's group, or -1 where a key is missing or is none of these. Or else those entries of `then`."""
        places, groups = self._places(piece)
        if then is not None and len(groups) > len(places):
            return then.take(groups.take(places, mode="clip"), mode="wrap")
        return (groups if then is None else then[groups]).take(places, mode="clip")

    def _places(self, piece: Piece) -> tuple[np.ndarray, np.ndarray]:
        """Each row's place in a list of groups, and that list. A place beyond it stands for its end."""
        if len(self.keys) == 1 and self.keys[0].part is None:
            column = piece.column(self.keys[0].column)
            if isinstance(column, np.ndarray) and column.dtype.kind in "iu" and self._by_value is not None:
                return np.add(column, 1, dtype=np.intp, casting="unsafe"), self._by_value
            if isinstance(column, pd.Categorical) and 8 * len(column.categories) <= len(column):
                groups = np.append(-1, self._index.get_indexer(column.categories))
                return np.add(column.codes, 1, dtype=np.intp), groups
        own, distinct = _distinct(self.keys, piece)
        return own + 1, np.append(-1, self._index.get_indexer(_index(distinct)))


def _index(values: Sequence[np.ndarray]) -> pd.Index:
    return pd.MultiIndex.from_arrays(values) if len(values) > 1 else pd.Index(values[0])


def _distinct(keys: Sequence[Key], piece: Piece) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each row's number among the piece's own groups, or -1; and each key's value in those groups."""
    own, index = factorize(pd.DataFrame(dict(enumerate(column.array for column in _values(keys, piece))), copy=False))
    return own, [index.get_level_values(level).to_numpy() for level in range(len(keys))]


def factorize(frame: pd.DataFrame) -> tuple[np.ndarray, pd.Index]:
    """The distinct rows, and the number of each row among them: -1 where it has a gap."""
    codes, distinct = pd.factorize(frame.iloc[:, 0])
    if isinstance(distinct, pd.CategoricalIndex):
        distinct = distinct.astype(distinct.categories.dtype)
    if frame.shape[1] == 1:
        return codes, distinct
    later, rest = factorize(frame.iloc[:, 1:])
    whole = (codes >= 0) & (later >= 0)
    numbers = np.full(len(frame), -1)
    numbers[whole], pairs = pd.factorize((codes * len(rest) + later)[whole])
    first, second = np.divmod(pairs, max(len(rest), 1))
    others = [rest.get_level_values(level)[second] for level in range(rest.nlevels)]
    return numbers, pd.MultiIndex.from_arrays([distinct[first], *others])


def enumerate_rows(frame: pd.DataFrame) -> tuple[np.ndarray, pd.Index]:
    """`factorize`, in any order. Whole numbers that lie close together then need no hashing."""
    columns = [column.to_numpy() for _, column in frame.items() if _is_whole(column.dtype)]
    if len(columns) < frame.shape[1] or not len(frame):
        return factorize(frame)
    lows = [int(column.min()) for column in columns]
    spans = [int(column.max()) - low + 1 for column, low in zip(columns, lows, strict=True)]
    if math.prod(spans) > len(frame):
        return factorize(frame)
    places = np.subtract(columns[0], lows[0], dtype=np.intp)
    for column, low, span in zip(columns[1:], lows[1:], spans[1:], strict=True):
        places *= span
        places += np.subtract(column, low, dtype=np.intp)
    (present := np.zeros(math.prod(spans), bool))[places] = True
    digits = np.unravel_index(np.flatnonzero(present), spans)
    values = [(own + low).astype(column.dtype) for own, low, column in zip(digits, lows, columns, strict=True)]
    return places if present.all() else (present.cumsum() - 1).take(places), _index(values)


def _is_whole(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iu" and dtype != "uint64"


def find_groups(store: Store, keys: Sequence[Key], most: int) -> Groups:
    """The groups in order of first appearance. It stops with an error as soon as there are more than `most`."""
    columns = store.select(list(dict.fromkeys(key.column for key in keys)))
    found = _union(columns.each(_find, keys, most), keys, most)
    return Groups(tuple(keys), tuple(found))


def _find(store: Store, keys: Sequence[Key], most: int) -> list[np.ndarray]:
    found: list[list[np.ndarray]] = []
    for piece in store.pieces(_RUN):
        if len(keys) == 1 and keys[0].part is None:  # Only the rows that bring a new value need numbering.
            piece = FrameStore(pd.Series(_unique(piece.column(keys[0].column))).to_frame(keys[0].column))
        found = [_union([*found, _distinct(keys, piece)[1]], keys, most)]
    return found[0]


def _unique(column: Any) -> Any:
    """`pd.unique`, without hashing the rows that cannot bring a new value."""
    if isinstance(column, pd.Categorical) and (head := column[:4096].unique()).notna().sum() == len(column.categories):
        return head
    if isinstance(column, np.ndarray) and column.dtype.kind in "iu" and len(column):
        changes = np.append(True, column[1:] != column[:-1])
        column = column[changes] if 4 * np.count_nonzero(changes) < len(column) else column
    return pd.unique(column)


def _union(lists: Sequence[list[np.ndarray]], keys: Sequence[Key], most: int) -> list[np.ndarray]:
    index = _index([np.concatenate(values) for values in zip(*lists, strict=True)]).unique()
    if len(index) > most:
        raise ValueError(
            f"{listed([key.column for key in keys], quote=True)} has more than {most:,} groups, which is the limit "
            "for this many variables. Group by a coarser label, or analyze fewer variables at once."
        )
    return [index.get_level_values(level).to_numpy() for level in range(len(keys))]
