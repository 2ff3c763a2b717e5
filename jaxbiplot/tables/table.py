"""A table: a store, and the roles of its columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbiplot.summaries import Summarized, Summary
from jaxbiplot.tables.codes import Codes, masked_frame, search
from jaxbiplot.tables.recipes import Recipe, apply_recipe
from jaxbiplot.tables.roles import check_text, named_labels, names_a_label, names_a_place, summaries_of_months
from jaxbiplot.tables.store import FLOAT32, FLOAT64, Columns, Store
from jaxbiplot.wording import counted, listed

if TYPE_CHECKING:
    import pandas as pd

    from jaxbiplot.tables.grids.geometry import Grid, Side


def _stamp(path: Any) -> Hashable:
    try:
        if not isinstance(path, Path):
            return path.stamp()
        # A Zarr store is a folder, whose own time says nothing of its chunks.
        files = (file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
        return frozenset((status.st_size, status.st_mtime_ns) for status in map(Path.stat, files))
    except FileNotFoundError:
        return None


def file_stamps(paths: Sequence[Any]) -> dict[Any, Hashable]:
    return {path: _stamp(path) for path in paths}


@dataclass(frozen=True, eq=False, repr=False)
class Table(Summarized):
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
    files: dict[Any, Hashable] = field(default_factory=dict)  # Size and time of each, when it was opened.
    notes: tuple[str, ...] = ()
    grid: Grid | None = None  # Where the columns of gridded data lie,
    rows: Side | None = None  # and its rows.
    weights: Hashable = None  # The label that holds the rows' areas.
    column_weights: np.ndarray | None = None  # The area of each of the grid's columns.
    recipe: Recipe | None = None
    fenced: bool = False  # The recipe's fence was drawn around these very rows, so none lies beyond it.

    @property
    def n_rows(self) -> int:
        """All rows, with those that a fit may leave out."""
        return self.store.n_rows

    @cached_property
    def labels(self) -> tuple[Hashable, ...]:
        """The columns that are not variables."""
        variables = set(self.variables)
        return tuple(name for name in self.store.names if name not in variables)

    @cached_property
    def numbers(self) -> Store:
        """The variables alone, as a fit sees them."""
        if self.recipe is None:
            return self.store.select(self.variables)
        recipe = replace(self.recipe, fence=None) if self.fenced else self.recipe
        return self.store.derive(apply_recipe, self.variables, recipe)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """Float32 if every variable is, and otherwise float64."""
        return FLOAT32 if set(self.numbers.types) == {FLOAT32} else FLOAT64

    @property
    def stored_type(self) -> np.dtype[Any]:
        """The same, before any recipe. Per-row results come back in it."""
        return self.dtype if self.recipe is None else replace(self, recipe=None).dtype

    def to_pandas(self) -> pd.DataFrame:
        """The whole table in memory, labels and variables, with NaN in place of missing-value codes."""
        self.check_files()
        rows = next(self.store.pieces(self.n_rows)) if self.files and self.n_rows else self.store  # Decoded once.
        rows = rows if rows.n_rows == self.n_rows else self.store
        return masked_frame(rows, self.codes_in(rows))

    def head(self, rows: int = 5) -> pd.DataFrame:
        """The first rows, as they were read."""
        return self.store.take(np.arange(min(rows, self.n_rows))).to_pandas()

    # What follows serves the methods.

    def codes(self, names: Sequence[Hashable]) -> Codes:
        """The missing-value codes in these columns, whether they are variables or labels. It takes a pass."""
        return self.codes_in(self.store.select(names))

    def codes_in(self, store: Store) -> Codes:
        """The same, for a store of such columns."""
        numeric = [name for name, dtype in zip(store.names, store.types, strict=True) if dtype is not None]
        codes, variables = {}, set(self.variables)
        for name, found in search(store.select(numeric), self.na_values).items():
            measured = name in variables or names_a_place(name) or not names_a_label(name)
            if found := tuple(code for code in found if measured or code < 0):  # 9999 may well be a station.
                codes[name] = found
        return codes

    def wrap(self, values: Any, names: Sequence[Hashable]) -> Any:
        """Per-row results in the kind of container that went in. What came from files is indexed by its labels."""
        if self.rows is not None:
            return self.rows.results(values, names)
        if self.files:
            return Store.wrap(self.store, np.asarray(values), names, self.store.select(self.labels))
        return self.store.wrap(values, names, self.store)

    def positions_of(self, name: Hashable) -> Any:
        """Where a variable is among the variables; or on a grid, all cells of a field."""
        fields = [field.name for field in self.grid.fields] if self.grid else []
        if self.grid is None or name not in fields:
            return Columns(self.variables).positions([name])
        ends = np.cumsum([field.cells.size for field in self.grid.fields])
        return np.searchsorted(ends, self.grid.positions(self.variables), "right") == fields.index(name)

    def with_variables(self, names: Sequence[Hashable]) -> Table:
        """The same table with exactly these variables."""
        if tuple(names) == self.variables:
            return self
        recipe = self.recipe and self.recipe.select(Columns(self.variables).positions(names))
        return replace(self, variables=check_variables(self.store, names), recipe=recipe)

    def without(self, names: Collection[Hashable]) -> Table:
        """The same table with these columns as labels."""
        self.store.select(list(dict.fromkeys(names)))  # An unknown name is an error.
        dropped = set(names)
        return self.with_variables([name for name in self.variables if name not in dropped])

    @property
    def local_files(self) -> list[Path]:
        """The files on this machine that it reads."""
        return [path for path in self.files if isinstance(path, Path)]

    def check_files(self) -> None:
        """Raise an error if a file has changed or gone since it was opened."""
        for path, stamp in self.files.items():
            if _stamp(path) != stamp:
                raise ValueError(f"{path} has changed or gone since it was read. Fit it again, or pass it as data=.")

    def summary(self, full: bool = False) -> Summary:
        labels = [f"Labels: {listed(self.labels)}"] if self.labels else []
        variables = f"{counted(len(self.variables), 'variable')} ({listed(self.variables)})"
        return Summary(f"{self.name}: {counted(self.n_rows, 'row')}, {variables}", [*labels, *self.notes])


def check_variables(store: Store, names: Sequence[Hashable]) -> tuple[Hashable, ...]:
    """The names as the store spells them, once each is known to be a column of numbers."""
    if len(set(names)) < len(names):
        raise ValueError(f"variables= names {Counter(names).most_common(1)[0][0]!r} more than once.")
    chosen = store.select(names)
    for name, dtype in zip(chosen.names, chosen.types, strict=True):
        if dtype is None:
            check_text(store, name, required=True)
    return chosen.names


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
