"""What the ways of reshaping share: the size of a piece, the limit on columns, and the table that they return."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from jaxbiplot.tables.codes import Codes
from jaxbiplot.tables.joined import JoinedStore
from jaxbiplot.tables.store import Store
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import listed

MOST_COLUMNS = 5_000_000  # Their names are held in memory.
PIECE_CELLS = 1 << 20


def piece_rows(width: int) -> int:
    return max(PIECE_CELLS // max(width, 1), 1)


def check_width(width: int, advice: str) -> None:
    if width > MOST_COLUMNS:
        raise ValueError(f"The new table would have {width:,} columns, and the limit is {MOST_COLUMNS:,}. {advice}")


def numeric_names(store: Store) -> list[Hashable]:
    return [name for name, dtype in zip(store.names, store.types, strict=True) if dtype is not None]


def codes_note(codes: Codes) -> list[str]:
    found = [f"{code:.7g}" for code in np.unique([code for own in codes.values() for code in own])]
    return [f"Read as missing: {listed(found)}, in {listed(codes, 6)}."] if codes else []


class ReshapedStore(JoinedStore):
    """Labels beside numbers. The rows are new, so results are indexed by those labels, whatever the source was."""

    def wrap(self, values: Any, names: Sequence[Hashable], labels: Store) -> Any:
        return super().wrap(values, names, labels.select(self.stores[0].names))


def reshaped(source: Table, labels: Store, numbers: Store, how: str, notes: Sequence[str]) -> Table:
    """The codes of the source must have been masked: no number of the new table is taken for one."""
    store = ReshapedStore([labels, numbers], labels.names + numbers.names, labels.types + numbers.types)
    store.positions(labels.names)  # A repeated name is an error.
    return Table(store, numbers.names, f"{source.name}, {how}", (), source.files, (*source.notes, *notes))
