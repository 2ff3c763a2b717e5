"""A table: a store, and the roles of its columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbiplot.tables.codes import Codes, code_matrix, mask, search
from jaxbiplot.tables.roles import check_text, named_labels, names_a_place, summaries_of_months
from jaxbiplot.tables.store import FLOAT32, FLOAT64, Store
from jaxbiplot.wording import counted, listed

if TYPE_CHECKING:
    import pandas as pd


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def file_stamps(paths: Sequence[Path]) -> dict[Path, tuple[int, int]]:
    return {path: _stamp(path) for path in paths}


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Rows that can be read again and again. Make one with `jaxbiplot.read`.

    Attributes:
        variables: The columns that are analyzed, in order.
        na_values: Numbers that stand for a missing value. None leaves that to the rule for well-known codes.
        name: What the table was read from.
        notes: Sentences on what reading converted, masked and left out.
    """

    store: Store
    variables: tuple[Hashable, ...]
    name: str
    na_values: tuple[float, ...] | None = None
    files: dict[Path, tuple[int, int]] = field(default_factory=dict)  # Size and time of each, when it was opened.
    notes: tuple[str, ...] = ()

    @property
    def n_rows(self) -> int:
        return self.store.n_rows

    @cached_property
    def labels(self) -> tuple[Hashable, ...]:
        """All other columns."""
        variables = set(self.variables)
        return tuple(name for name in self.store.names if name not in variables)

    @cached_property
    def numbers(self) -> Store:
        """The variables alone."""
        return self.store.select(self.variables)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """Float32 if every variable is, and otherwise float64."""
        return FLOAT32 if set(self.numbers.types) == {FLOAT32} else FLOAT64

    def to_pandas(self) -> pd.DataFrame:
        """The whole table in memory, labels and variables, with NaN in place of missing-value codes."""
        self.check_files()
        frame = self.store.to_pandas().copy(deep=False)
        for name, codes in self.codes(self.store.names).items():
            column = self.store.select([name])
            values = next(column.pieces(self.n_rows)).to_numpy(column.types[0])
            frame[name] = mask(values, code_matrix([name], {name: codes}))[:, 0]
        return frame

    def codes(self, names: Sequence[Hashable]) -> Codes:
        """The missing-value codes in those of these columns that are variables or locate a row. It takes a pass."""
        types, variables = dict(zip(self.store.names, self.store.types, strict=True)), set(self.variables)
        measured = [name for name in names if types[name] is not None and (name in variables or names_a_place(name))]
        return search(self.store.select(measured), self.na_values)

    def wrap(self, values: Any, names: Sequence[Hashable]) -> Any:
        """Per-row results in the kind of container that went in. What came from files is indexed by its labels."""
        if self.files:
            return Store.wrap(self.store, values, names, self.store.select(self.labels))
        return self.store.wrap(values, names, self.store)

    def with_variables(self, names: Sequence[Hashable]) -> Table:
        """The same table with exactly these variables."""
        if tuple(names) == self.variables:
            return self
        return replace(self, variables=check_variables(self.store, names))

    def without(self, names: Collection[Hashable]) -> Table:
        """The same table with these columns as labels."""
        self.store.positions(list(names))
        dropped = set(names)
        return self.with_variables([name for name in self.variables if name not in dropped])

    def check_files(self) -> None:
        for path, stamp in self.files.items():
            if not path.exists() or _stamp(path) != stamp:
                raise ValueError(f"{path} has changed or gone since it was read. Fit it again, or pass it as data=.")

    def __repr__(self) -> str:
        labels = f"\nLabels: {listed(self.labels)}" if self.labels else ""
        variables = f"{counted(len(self.variables), 'variable')} ({listed(self.variables)})"
        return "\n".join([f"{self.name}: {counted(self.n_rows, 'row')}, {variables}{labels}", *self.notes])


def check_variables(store: Store, names: Sequence[Hashable]) -> tuple[Hashable, ...]:
    """The names as the store spells them, once each is known to be a column of numbers."""
    positions = store.positions(names)
    if len(set(positions)) < len(positions):
        raise ValueError(f"variables= names {Counter(names).most_common(1)[0][0]!r} more than once.")
    for position in positions:
        if store.types[position] is None:
            check_text(store, store.names[position], required=True)
    return tuple(store.names[position] for position in positions)


def guess_variables(store: Store, labels: Collection[Hashable]) -> tuple[Hashable, ...]:
    """The columns of numbers that are not labels, by their names or by `labels`."""
    store.positions([*labels, *store.names[:1]])  # An unknown or repeated name is an error.
    variables, left_out = [], {*labels, *named_labels(store.names), *summaries_of_months(store.names)}
    for name, dtype in zip(store.names, store.types, strict=True):
        if name in left_out:
            continue
        if dtype is None:
            check_text(store, name, required=False)
        else:
            variables.append(name)
    return tuple(variables)
