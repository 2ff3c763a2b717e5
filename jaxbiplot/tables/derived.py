"""Tables whose variables are made from their columns: the indicators of categories, or the profiles of counts."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from jaxbiplot.tables.arrays import ArrayStore
from jaxbiplot.tables.store import FLOAT32, FLOAT64, Columns, Piece, Store
from jaxbiplot.tables.table import Table


class Derivation(Protocol):
    @property
    def columns(self) -> tuple[Hashable, ...]:
        """Those that the variables are made from."""

    @property
    def names(self) -> tuple[Hashable, ...]:
        """Of the variables."""

    def store(self, raw: Store) -> Store:
        """The variables of these rows."""


class DerivedStore(Store):
    """The `chosen` ones of a derivation's variables."""

    as_piece: type[DerivedPiece]

    def __init__(self, raw: Any, derivation: Any):
        self.raw, self.derivation, self.n_rows = raw, derivation, raw.n_rows
        self.names, self.chosen = derivation.names, np.arange(len(derivation.names))
        self.types = (FLOAT64,) * len(self.names)

    def of(self, raw: Piece) -> Piece:
        piece = self.as_piece.__new__(self.as_piece)
        vars(piece).update(vars(self), raw=raw, n_rows=raw.n_rows)
        return piece

    def select(self, names: Sequence[Hashable]) -> Store:
        if tuple(names) == self.names:
            return self
        positions, fewer = self.positions(names), copy(self)
        del fewer._position
        fewer.names, fewer.types, fewer.chosen = tuple(names), self.types[: len(names)], self.chosen[positions]
        return fewer

    def pieces(self, rows: int) -> Iterator[Piece]:
        return map(self.of, self.raw.pieces(rows))

    def take(self, rows: np.ndarray) -> Piece:
        return self.of(self.raw.take(rows))

    @cached_property
    def sample_rows(self) -> np.ndarray:
        return self.raw.sample_rows

    def sample(self) -> Piece:
        return self.of(self.raw.sample())

    def stamp(self) -> Hashable:
        return self.raw.stamp()


class DerivedPiece(DerivedStore, Piece):
    def cut(self, start: int, stop: int) -> Piece:
        return self.of(self.raw.cut(start, stop))

    def to_pandas(self) -> Any:
        return ArrayStore(self.to_numpy(), None, self.names).to_pandas()


def _derive(store: Store, derivation: Derivation, variables: tuple[Hashable, ...]) -> Store:
    return derivation.store(store).select(variables)


@dataclass(frozen=True, eq=False, repr=False)
class DerivedTable(Table):
    """Its store is that of the columns as they were read, so labels and results are as they would be without it."""

    derivation: Any = None

    @cached_property
    def labels(self) -> tuple[Hashable, ...]:
        used = {*self.derivation.columns, *self.variables}
        return tuple(name for name in self.store.names if name not in used)

    @cached_property
    def numbers(self) -> Store:
        if isinstance(self.store, DerivedStore):
            return self.store
        return self.store.derive(_derive, self.derivation, self.variables)

    @property
    def stored_type(self) -> np.dtype[Any]:
        if self.numbers is self.store:
            return FLOAT64
        return FLOAT32 if set(self.store.select(self.derivation.columns).types) - {None} == {FLOAT32} else FLOAT64

    def with_variables(self, names: Sequence[Hashable]) -> Table:
        Columns(self.derivation.names).positions(names)
        return self if tuple(names) == self.variables else replace(self, variables=tuple(names))

    def without(self, names: Any) -> Table:
        dropped = set(names)
        return self.with_variables([name for name in self.variables if name not in dropped])


def derived(table: Table, derivation: Derivation, *notes: str) -> DerivedTable:
    """The derivation has dealt with missing-value codes, so none is looked for again."""
    kept = {field.name: getattr(table, field.name) for field in fields(Table)}
    own: dict[str, Any] = {"variables": derivation.names, "na_values": (), "notes": (*table.notes, *notes)}
    own |= dict.fromkeys(("grid", "recipe", "column_weights"))
    return DerivedTable(**kept | own, derivation=derivation)
