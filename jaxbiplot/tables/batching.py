"""Which batch each row is in: the values of some labels, in order, or periods of a numeric one."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from jaxbiplot.tables.codes import WELL_KNOWN
from jaxbiplot.tables.frames import FrameStore, from_vector
from jaxbiplot.tables.groups import Groups, Key, find_groups, find_key
from jaxbiplot.tables.partitioned import attach
from jaxbiplot.tables.store import Piece, Store
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import listed

GIVEN = Key("(groups)")  # Stands for labels that were passed as a vector, and are no column of the table.
MOST_GROUPS = 1 << 22


@dataclass(frozen=True, eq=False)
class Batching:
    """`batch` has the batch of each of `groups`, or -1. `title` says what the batches are batches of."""

    title: str
    names: tuple[Hashable, ...]
    groups: Groups
    batch: np.ndarray

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _lookup(self) -> np.ndarray:
        return np.append(self.batch, -1).astype("int32")

    def numbers(self, piece: Piece) -> np.ndarray:
        """Each row's batch, or -1."""
        return self.groups.numbers(piece, self._lookup)

    def keeping(self, kept: np.ndarray) -> Batching:
        numbers = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
        names = tuple(name for name, keep in zip(self.names, kept.tolist(), strict=True) if keep)
        return replace(self, names=names, batch=numbers[self.batch])

    def positions(self, names: Sequence[Hashable]) -> np.ndarray:
        """Of batches, by their names or by those as text."""
        known: dict[Hashable, int] = {str(name): k for k, name in enumerate(self.names)}
        known |= {name: k for k, name in enumerate(self.names)}
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f"There is no batch {unknown[0]!r}. The batches are {listed(self.names)}.")
        return np.array([known[name] for name in names], int)

    def column(self, table: Table) -> Store | None:
        """The labels in another table, if it has them."""
        present = set(self.groups.columns) <= set(table.store.names)
        return table.store.select(self.groups.columns) if present else None

    def given(self, table: Table, groups: Any) -> Store:
        """Another table's labels, as a column's name or a vector, under the name that the batches know."""
        if len(self.groups.keys) > 1:
            raise ValueError(f"The batches cross several columns, so the data needs {listed(self.groups.columns)}.")
        values = table.store.select([groups]).to_pandas().iloc[:, 0].array if np.ndim(groups) == 0 else groups
        return _vector(values, table, self.groups.columns[0])


def _vector(values: Any, table: Table, name: Hashable) -> FrameStore:
    return FrameStore(from_vector(values, "groups", table.store).frame.set_axis([name], axis=1))


def batch_keys(table: Table, groups: Any, periods: Any) -> tuple[list[Key], Store, Any]:
    """The keys that `groups=` stands for, their columns, and the periods, which "decade" implies."""
    if groups is None:
        raise ValueError(
            f"Say which batch each row is in, with groups=. The labels are {listed(table.labels) or 'none'}."
        )
    several = isinstance(groups, list | tuple) and len(groups) != table.n_rows
    if np.ndim(groups) and not (several and all(isinstance(name, str) for name in groups) and len(groups) < 9):
        return [GIVEN], _vector(groups, table, GIVEN.column), periods
    if not several and groups == "decade" and groups not in table.store.names:
        groups, periods = "year", periods or 10
    keys = [
        Key(name) if name in table.store.names else find_key(table, name) for name in (groups if several else [groups])
    ]
    return keys, table.store.select(list(dict.fromkeys(key.column for key in keys))), periods


def find_batches(table: Table, column: Store, keys: Sequence[Key], periods: Any) -> tuple[Batching, list[Hashable]]:
    """The batches in sorted order, or in that of a pandas category; and the names of those without a row."""
    groups = find_groups(column, keys, MOST_GROUPS)
    title = " and ".join("group" if key == GIVEN else str(key.part or key.column) for key in keys)
    values = pd.MultiIndex.from_arrays(groups.values) if len(keys) > 1 else pd.Index(groups.values[0])
    numeric = values.dtype.kind in "fiu"
    codes = WELL_KNOWN[WELL_KNOWN < 0] if table.na_values is None else table.na_values
    known = ~np.isin(values, codes) if numeric else np.asarray(values != "") if len(keys) == 1 else True
    kind = column.take(np.arange(1)).to_pandas().dtypes.iloc[0]
    if periods is not None:
        if not numeric:
            raise ValueError(f"periods= needs groups= to be numbers, such as years, and {title} is not.")
        names, batch = _periods(values.to_numpy(), known, periods)
        title = "period"
    elif isinstance(kind, pd.CategoricalDtype) and len(keys) == 1 and values.isin(kind.categories).all():
        names, batch = kind.categories.tolist(), kind.categories.get_indexer(values)
    else:
        batch, ordered = pd.factorize(values, sort=True)
        whole = values.dtype.kind == "f" and (values % 1 == 0).all()
        names = (ordered.astype("int64") if whole else ordered).tolist()
    batching = Batching(title, tuple(names), groups, np.where(known, batch, -1))
    present = np.bincount(batching.batch + 1, minlength=len(names) + 1)[1:] > 0
    expected = periods is not None or isinstance(kind, pd.CategoricalDtype)
    return batching.keeping(present), [names[k] for k in np.flatnonzero(~present) if expected]


def _periods(values: np.ndarray, known: Any, periods: Any) -> tuple[list[Hashable], np.ndarray]:
    advice = f"periods={periods!r} is not a length, such as 10, or ranges, such as [(1900, 1909), (1990, 1999)]."
    if isinstance(periods, Real):
        if not (length := float(periods)) > 0:
            raise ValueError(advice)
        batch, starts = pd.factorize(np.where(known, values // length * length, np.nan), sort=True)
        last = length - 1 if (values % 1 == 0).all() and length % 1 == 0 else length
        return [f"{start:g}-{start + last:g}" if last else f"{start:g}" for start in starts], batch
    try:
        ends = np.array(list(periods.values() if isinstance(periods, Mapping) else periods), float)
    except (TypeError, ValueError):
        raise ValueError(advice) from None
    if ends.ndim != 2 or ends.shape[1] != 2 or not (ends[:, 0] <= ends[:, 1]).all():
        raise ValueError(advice)
    inside = (values >= ends[:, :1]) & (values <= ends[:, 1:])
    if (twice := inside.sum(0) > 1).any():
        raise ValueError(f"The periods overlap: {values[twice][0]:g} lies in more than one.")
    names: list[Hashable] = list(periods) if isinstance(periods, Mapping) else [f"{a:g}-{b:g}" for a, b in ends]
    return names, np.where(inside.any(0), inside.argmax(0), -1)


@dataclass(frozen=True, eq=False)
class Crossed:
    """A cell for each of some groups, such as stations, in each batch."""

    groups: Groups
    batching: Batching

    def __len__(self) -> int:
        return len(self.groups) * len(self.batching)

    def numbers(self, piece: Piece) -> np.ndarray:
        outer, inner = self.groups.numbers(piece), self.batching.numbers(piece)
        return np.where((outer >= 0) & (inner >= 0), outer * len(self.batching) + inner, -1).astype("int32")


def with_labels(table: Table, column: Store, names: Sequence[Hashable]) -> Store:
    """The batches' labels, and these of the table beside them."""
    if column.names == (GIVEN.column,) and isinstance(column, Piece):
        return attach(table.store.select(names), column)
    return table.store.select(list(dict.fromkeys([*column.names, *names])))
