"""An inventory's columns as labels of any table that has a column of stations."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbiplot.tables.frames import FrameStore, own_index
from jaxbiplot.tables.joined import JoinedStore
from jaxbiplot.tables.stations.keys import distinct, find_keys, spelled, words
from jaxbiplot.tables.store import Opened, Piece, Store
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import counted, listed

_USUAL_NAMES = {
    "lat": r"\b(lat|latitude|breite)\b",
    "lon": r"\b(lon|lng|long|longitude|laenge)\b",
    "elev": r"\b(elev|elevation|stnelev|alt|altitude|stationshoehe)\b|^(station )?height( m)?$",
    "name": r"^(station |stn |site |stations)?name$",
}


class Lookup(NamedTuple):
    """All that is needed to join an inventory to a store, or to any run of its rows. It can be pickled."""

    key: Hashable  # The store's column of stations.
    stations: pd.Index
    labels: pd.DataFrame  # A row for each station, and a last, empty one for all others.

    def rows(self, keys: Piece) -> np.ndarray:
        codes, stations = distinct(keys.to_pandas().iloc[:, 0])
        return np.append(self.stations.get_indexer(stations), -1)[codes]


class _LookedUp(Store):
    def __init__(self, keys: Store, lookup: Lookup):
        self.keys, self.lookup, self.n_rows = keys, lookup, keys.n_rows
        labels = FrameStore(lookup.labels)
        self.names, self.types = labels.names, labels.types

    def select(self, names: Sequence[Hashable]) -> Store:
        return _LookedUp(self.keys, self.lookup._replace(labels=self.lookup.labels.iloc[:, self.positions(names)]))

    def _of(self, keys: Piece) -> Piece:
        labels = self.lookup.labels.take(self.lookup.rows(keys)).reset_index(drop=True)
        return FrameStore(labels, None, self.names, self.types)

    def pieces(self, rows: int) -> Iterator[Piece]:
        return map(self._of, self.keys.pieces(rows))

    def take(self, rows: np.ndarray) -> Piece:
        return self._of(self.keys.take(rows))


class _Labeled(JoinedStore):
    """A source with labels beside it. Results come back as the source's own would."""

    def wrap(self, values: Any, names: Sequence[Hashable], labels: Store) -> Any:
        return self.stores[0].wrap(values, names, labels)


def with_labels(store: Store, lookup: Lookup) -> Store:
    """The store's columns and then the inventory's, which are looked up as they are read."""
    labels = _LookedUp(store.select([lookup.key]), lookup)
    if isinstance(store, FrameStore):  # It stays a frame, so that all results carry its index.
        frame, added = store.to_pandas(), labels.take(np.arange(store.n_rows)).to_pandas()
        return FrameStore(pd.concat([frame, added.set_axis(frame.index)], axis=1))
    return _Labeled([store, labels], (*store.names, *labels.names), (*store.types, *labels.types))


def _names(labels: pd.DataFrame, taken: Sequence[Hashable]) -> list[Hashable]:
    """The usual names for coordinates, and others where the data has the same."""
    names = list(labels.columns)
    for usual, pattern in _USUAL_NAMES.items():
        fitting = [position for position, name in enumerate(names) if re.search(pattern, words(name))]
        if fitting and usual not in names:
            # Degrees as a number are preferred to the same in minutes and seconds, as text.
            names[min(fitting, key=lambda position: labels.dtypes.iloc[position].kind != "f")] = usual
    for position, name in enumerate(names):
        while name in taken or name in names[:position]:
            names[position] = name = f"{name}_inventory"
    return names


def make_lookup(store: Store, inventory: Table) -> tuple[Lookup, str]:
    """The lookup for a store, which is only sampled, and a sentence on what it joins."""
    frame = inventory.to_pandas()
    frame = frame.reset_index(drop=not own_index(frame) or frame.index.name in frame.columns)
    key, own_key = find_keys(store, frame, inventory.name)
    frame = frame[frame[own_key].notna()].copy()
    frame[own_key] = spelled(frame[own_key])
    frame = frame.drop_duplicates()
    if len(repeated := frame[own_key][frame[own_key].duplicated()].unique()):
        raise ValueError(
            f"{inventory.name} has rows that disagree for {counted(len(repeated), 'station')} in {own_key!r}: "
            f"{listed(repeated, 3)}. Keep one row for each."
        )
    stations, labels = pd.Index(frame[own_key], object), frame.drop(columns=[own_key]).reset_index(drop=True)
    if labels.columns.empty:
        raise ValueError(f"{inventory.name} has no column besides {own_key!r}, so there is nothing to join.")
    names = _names(labels, store.names)
    shown = [new if new == old else f"{old} as {new}" for old, new in zip(labels.columns, names, strict=True)]
    # Whole numbers and booleans would otherwise change their type for the sake of the empty row.
    labels = labels.astype({name: c.convert_dtypes().dtype for name, c in labels.items() if c.dtype.kind in "iub"})
    lookup = Lookup(key, stations, labels.set_axis(names, axis=1).reindex(range(len(labels) + 1)))
    return lookup, f"Joined {inventory.name} by its {own_key!r} to {key!r}: {listed(shown)}."


def _stations_in(keys: Store) -> set[str]:
    return {station for piece in keys.pieces(1 << 20) for station in distinct(piece.to_pandas().iloc[:, 0])[1]}


def join_inventory(opened: Opened, inventory: Table) -> Opened:
    """The same rows with the inventory's columns as labels. It takes a pass over the column of stations."""
    if not opened.store.n_rows:
        return opened
    lookup, joined = make_lookup(opened.store, inventory)
    seen = set().union(*opened.store.select([lookup.key]).each(_stations_in))
    absent = sorted(seen.difference(lookup.stations))
    if len(absent) == len(seen):
        raise ValueError(
            f"No station in column {lookup.key!r} ({listed(absent, 3) or 'all empty'}) is in {inventory.name}, "
            f"which has {listed(lookup.stations, 3)}. Pass the inventory that belongs to this data."
        )
    notes = [*opened.notes, joined, *inventory.notes]
    if absent:
        notes.append(f"{inventory.name} lacks {len(absent):,} of the {len(seen):,} stations: {listed(absent, 3)}.")
    if codes := inventory.codes(inventory.store.names):
        masked = [f"{code:g} in {name}" for name, own in codes.items() for code in own]
        notes.append(f"Taken as missing in {inventory.name}: {listed(masked)}.")
    labels = [*opened.labels, lookup.key, *lookup.labels.columns]
    return opened._replace(store=opened.store.derive(with_labels, lookup), labels=labels, notes=tuple(notes))
