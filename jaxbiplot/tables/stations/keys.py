"""Which column of a table, and which of an inventory, name the same stations."""

import re
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from jaxbiplot.tables.frames import FrameStore
from jaxbiplot.tables.roles import names_a_label
from jaxbiplot.tables.store import Store
from jaxbiplot.wording import listed

_STATION = re.compile(r"\b(stations?|stationid|staid|stn|site|wmo|wban|usaf)\b")
_IDENTIFIER = re.compile(r"\b(id|identifier|code)\b")
_SAMPLE_ROWS = 2000
_TELLING_DIGITS = 5  # A shorter number may well equal an identifier by chance.


def words(name: Hashable) -> str:
    """'geoBreite_2' as 'geo breite'."""
    return " ".join(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower()))


def spelled(values: Iterable[Any]) -> list[str]:
    """Identifiers as text, so that 42, 42.0 and ' 042' are the same."""
    texts = (str(value).strip().removesuffix(".0") for value in values)
    return [text.lstrip("0") or "0" if text.isdecimal() else text for text in texts]


def distinct(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """For each cell its position among the identifiers, or -1 if it is empty; and the identifiers."""
    codes, values = pd.factorize(column)
    return codes, spelled(values.tolist())


def _claim(name: Hashable) -> int:
    """2 for a name such as `station`, 1 for one such as `id`, and 0 for any other."""
    text = words(name)
    return 0 if "name" in text else 2 if _STATION.search(text) else 1 if _IDENTIFIER.search(text) else 0


def _candidates(store: Store) -> dict[Hashable, bool]:
    """The columns that may hold stations, each with whether it is numbers under a name that doesn't say so."""
    unclaimed = not any(map(_claim, store.names))
    return {
        name: dtype is not None and not _claim(name)
        for name, dtype in zip(store.names, store.types, strict=True)
        if dtype is None or _claim(name) or (unclaimed and not names_a_label(name))
    }


def find_keys(store: Store, inventory: pd.DataFrame, name: str) -> tuple[Hashable, Hashable]:
    """The pair of columns whose values match in a sample. Their names decide among several, or where none does."""
    ours, theirs = _candidates(store), _candidates(FrameStore(inventory))
    known = {column: set(distinct(inventory[column])[1]) for column in theirs}
    sample = store.select(list(ours)).sample().to_pandas() if ours else pd.DataFrame()
    both_named = any(map(_claim, ours)) and any(map(_claim, theirs))
    ranks = {}
    for key, column in sample.iloc[:: len(sample) // _SAMPLE_ROWS + 1].items():
        found = spelled(column.dropna().tolist())
        for own_key in theirs:
            named = bool(_claim(key)) + bool(_claim(own_key))
            shortest = _TELLING_DIGITS if (ours[key] or theirs[own_key]) and words(key) != words(own_key) else 0
            matches = sum(len(value) >= shortest and value in known[own_key] for value in found)
            if named == 2 or (matches and (named or not both_named)):
                most = 2 * matches > len(found)
                ranks[key, own_key] = most, matches > 0, named, matches, _claim(key), _claim(own_key)
    if not ranks:
        raise ValueError(
            f"No column of the data ({listed(store.names)}) matches one of {name} ({listed(inventory.columns)}). "
            "Name the column of stations `station` in both."
        )
    return max(ranks, key=ranks.__getitem__)
