"""A table in parts that Dask holds or can make. Work goes to the parts, and only its results come back."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import attrgetter, methodcaller
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbiplot.tables.joined import join
from jaxbiplot.tables.store import Piece, Store

if TYPE_CHECKING:
    import pandas as pd


@dataclass(eq=False, repr=False)
class PartitionedStore(Store):
    """Each of `parts` is a Dask Delayed whose value is a store with at least one row.

    Attributes:
        edges: The number of each part's first row, and lastly the number of rows.
        client: The cluster. With None, Dask's own setting decides.
        like: Turns a lazy array of results, and their names, into the kind of container that went in.
        owner: What must last as long as the parts are read.
    """

    parts: Sequence[Any]
    edges: list[int]
    names: tuple[Hashable, ...]
    types: tuple[np.dtype[Any] | None, ...]
    client: Any = None
    like: Callable[[PartitionedStore, Any, Sequence[Hashable]], Any] | None = None
    owner: object = None

    def __post_init__(self) -> None:
        self.n_rows = self.edges[-1]

    def call(self, function: Callable[..., Any], *arguments: Any, along: Sequence[Any] = ()) -> list[Any]:
        """For each part, the delayed `function(part, *the same rows of along, *arguments)`."""
        from dask import delayed

        shared = delayed(_Sealed(function, arguments), traverse=False)  # One copy in the graph, for all parts.
        others = [self._cut_alike(store) for store in along]
        return [delayed(_Sealed.open)(shared, *stores) for stores in zip(self.parts, *others, strict=True)]

    def _cut_alike(self, store: Store | list[Any] | None) -> Sequence[Any]:
        from dask import delayed

        if isinstance(store, list):
            return store
        if isinstance(store, Piece):
            return [delayed(store.cut(*ends), traverse=False) for ends in pairwise(self.edges)]
        if isinstance(store, PartitionedStore) and store.edges == self.edges:
            return store.parts
        if store is not None:
            raise ValueError("The table and a column beside it are not partitioned alike. Rechunk one to match.")
        return [None] * len(self.parts)

    def compute(self, tasks: Sequence[Any]) -> Sequence[Any]:
        import dask

        # A wide fit's vectors make a large graph. Set before `distributed` is imported, this would erase its defaults.
        quiet = {"distributed.admin.large-graph-warning-threshold": "2GB"} if "distributed" in sys.modules else {}
        with dask.config.set(quiet):
            return dask.compute(*tasks, **({} if self.client is None else {"scheduler": self.client}))

    def each(self, function: Callable[..., Any], *arguments: Any) -> Sequence[Any]:
        return self.compute(self.call(function, *arguments))

    def derive(self, function: Callable[..., Store], *arguments: Any, resized: bool = False) -> Store:
        derived = replace(self, parts=self.call(function, *arguments))
        if resized:
            return replace(described(derived.parts, self.client), like=self.like, owner=self.owner)
        first = function(self.take(np.arange(1)), *arguments)
        return replace(derived, names=first.names, types=first.types)

    def select(self, names: Sequence[Hashable]) -> Store:
        if (names := tuple(names)) == self.names:
            return self
        types = tuple(self.types[position] for position in self.positions(names))
        return replace(self, parts=self.call(methodcaller("select", names)), names=names, types=types)

    def pieces(self, rows: int) -> Iterator[Piece]:
        """These do travel, a part at a time."""
        for task in self.call(_whole):
            yield from self.compute([task])[0].pieces(rows)

    def take(self, rows: np.ndarray) -> Piece:
        from dask import delayed

        runs = np.split(rows, np.searchsorted(rows, self.edges[1:-1]))
        wanted = [k for k, run in enumerate(runs) if len(run)] or [0]
        return _stack(self.compute([delayed(_take)(self.parts[k], runs[k] - self.edges[k]) for k in wanted]))

    def to_pandas(self) -> pd.DataFrame:
        return _stack(self.each(_whole)).to_pandas()

    def wrap(self, values: Any, names: Sequence[Hashable], labels: Store) -> Any:
        return values if self.like is None else self.like(self, values, names)


class _Sealed:
    """A call that Dask does not look inside."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]):
        self.function, self.arguments = function, arguments

    def open(self, *stores: Any) -> Any:
        return self.function(*stores, *self.arguments)


def _take(store: Store, rows: np.ndarray) -> Piece:
    return store.take(rows)


def _whole(store: Store) -> Piece:
    """A copy of the rows that holds nothing else, and needs no file."""
    return store.take(np.arange(store.n_rows))


def _stack(pieces: Sequence[Piece]) -> Piece:
    from jaxbiplot.tables.stacking import stack

    return stack(pieces)


def described(parts: Sequence[Any], client: Any) -> PartitionedStore:
    """The store of parts whose lengths and columns are not known until they are made."""
    store = PartitionedStore(parts, [0], (), (), client)
    lengths, names, types = zip(*store.compute(store.call(attrgetter("n_rows", "names", "types"))), strict=True)
    if differing := {name for own in names for name in set(own) ^ set(names[0])}:
        raise ValueError(f"The parts of the table have different columns: only some have {min(map(repr, differing))}.")
    by_name = [dict(zip(*pair, strict=True)) for pair in zip(names, types, strict=True)]
    kinds = ([own[name] for own in by_name] for name in names[0])
    joined = tuple(None if any(kind is None for kind in own) else np.result_type(*own) for own in kinds)
    parts = store.call(methodcaller("select", names[0]))
    return from_parts(parts, lengths, names[0], joined, client)


def from_parts(parts: Sequence[Any], lengths: Sequence[int], *columns_and_client: Any) -> PartitionedStore:
    """Without the parts that are empty."""
    filled = np.flatnonzero(lengths).tolist()
    edges = np.cumsum([0, *(lengths[k] for k in filled)]).tolist()
    return PartitionedStore([parts[k] for k in filled], edges, *columns_and_client)


def attach(store: Store, labels: Piece) -> Store:
    """The store with these columns before its own."""
    if not isinstance(store, PartitionedStore):
        return join(labels, store)
    parts = store.call(_after, along=[labels])
    return replace(store, parts=parts, names=labels.names + store.names, types=labels.types + store.types)


def _after(store: Store, labels: Store) -> Store:
    return join(labels, store)
