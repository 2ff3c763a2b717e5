"""Categorical columns: finding their categories, and reading them as codes."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxbiplot.tables.arrow import ArrowStore
from jaxbiplot.tables.codes import is_code
from jaxbiplot.tables.derived import DerivedPiece, DerivedStore
from jaxbiplot.tables.recipes import Recipe, TransformedPiece, apply_recipe
from jaxbiplot.tables.store import Piece, Store

UNSEEN, GAP = -1, -2  # As the kernels know them.
BLOCK_BYTES = 16 << 20
_RUN = 1 << 17


def _columns(piece: Store) -> Iterator[Any]:
    return iter(piece.table.columns) if isinstance(piece, ArrowStore) else (c for _, c in piece.to_pandas().items())


def _factorize(column: Any) -> tuple[np.ndarray, list[Any], bool]:
    """Each cell's place in a list of values, or -1; that list; and whether the column itself gives it its order."""
    if isinstance(column, pa.ChunkedArray):
        own = pa.types.is_dictionary(column.type)
        coded = column if own else column.dictionary_encode()
        coded = coded.chunk(0) if coded.num_chunks == 1 else coded.unify_dictionaries().combine_chunks()
        places = coded.indices.cast(pa.int32()).fill_null(-1) if coded.null_count else coded.indices
        return places.to_numpy(), coded.dictionary.to_pylist(), own and column.type.ordered
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.codes, column.array.categories.tolist(), bool(column.dtype.ordered)
    places, values = pd.factorize(column)
    return places, values.tolist(), False


def _is_blank(value: Any) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())


class Levels(NamedTuple):
    """The values of a column, or those that were met before there were too many."""

    values: dict[Any, int]  # With each one's place, in a column that is ordered; and otherwise 0.
    gaps: bool
    rows: int  # That were looked at.

    def in_order(self) -> tuple[Any, ...]:
        try:
            return tuple(sorted(self.values, key=lambda value: (self.values[value], value)))
        except TypeError:
            return tuple(sorted(self.values, key=str))


def find_levels(store: Store, most: Mapping[Hashable, int]) -> dict[Hashable, Levels]:
    """In one pass, which stops looking at each column once it has more than its `most` values."""
    parts = store.select(list(most)).each(_find, list(most.values()))
    return {name: _joined(*own) for name, own in zip(most, zip(*parts, strict=True), strict=True)}


def _joined(*found: Levels) -> Levels:
    values = {value: place for own in found for value, place in own.values.items()}
    return Levels(values, any(own.gaps for own in found), sum(own.rows for own in found))


def _find(store: Store, most: list[int]) -> list[Levels]:
    found = [Levels({}, False, 0)] * len(most)
    for piece in store.pieces(_RUN):
        if not (wanted := [k for k, own in enumerate(found) if len(own.values) <= most[k]]):
            break
        for k, column in zip(wanted, _columns(piece.select([store.names[k] for k in wanted])), strict=True):
            places, values, ordered = _factorize(column)
            gaps, present = bool(places.min() < 0), range(len(values))
            if not all(value in found[k].values for value in values):
                present = np.flatnonzero(np.bincount(places[places >= 0] if gaps else places)).tolist()  # type: ignore[assignment]
            own = {values[place]: place * ordered for place in present if not _is_blank(values[place])}
            found[k] = _joined(found[k], Levels(own, gaps or len(own) < len(present), piece.n_rows))
    return found


def _spelled(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


@dataclass(frozen=True, eq=False)
class Factor:
    """A categorical variable.

    Attributes:
        levels: Its values; or if it is `cut`, the edges between its classes. A class includes its upper edge.
        gap: The code of a missing value: that of a last category, UNSEEN or GAP.
        codes: Numbers that stand for a missing value.
    """

    column: Hashable
    levels: tuple[Any, ...]
    gap: int
    cut: bool = False
    codes: tuple[float, ...] = ()

    @cached_property
    def categories(self) -> tuple[str, ...]:
        names = list(map(_spelled, self.levels))
        if self.cut:
            names = [f"≤{names[0]}", *(f"({low}, {high}]" for low, high in pairwise(names)), f">{names[-1]}"]
        return (*names, *["(missing)"] * (self.gap >= 0))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{self.column}{'' if self.cut and name[0] in '≤>' else '='}{name}" for name in self.categories)

    @cached_property
    def _lookup(self) -> dict[Any, int]:
        spelled = {_spelled(value): code for code, value in enumerate(self.levels)}  # A file may have "1" for 1.
        return spelled | dict.fromkeys(self.codes, self.gap) | {value: code for code, value in enumerate(self.levels)}

    def _code(self, value: Any) -> int:
        if _is_blank(value):
            return self.gap
        return self._lookup.get(value if value in self._lookup else _spelled(value), UNSEEN)

    def encode(self, column: Any, out: np.ndarray) -> None:
        if not self.cut:
            places, values, _ = _factorize(column)
            codes = [*map(self._code, values), self.gap]
            if codes[:-1] == list(range(len(values))) and (self.gap == UNSEEN or places.min(initial=0) >= 0):
                out[:] = places
            else:
                np.take(np.array(codes, out.dtype), places, out=out, mode="wrap")
            return
        numbers = pd.to_numeric(column.to_pandas() if isinstance(column, pa.ChunkedArray) else column)
        cells = numbers.to_numpy("float32" if numbers.dtype == "float32" else float, na_value=np.nan)
        out[:] = 0
        for edge in np.array(self.levels, cells.dtype):
            out += cells > edge
        out[np.isnan(cells)] = self.gap
        low, high = float(np.fmin.reduce(cells, initial=np.inf)), float(np.fmax.reduce(cells, initial=-np.inf))
        for code in self.codes:
            if low - 1e-6 * abs(low) <= code <= high + 1e-6 * abs(high):
                out[is_code(cells, code)] = self.gap


@dataclass(frozen=True, eq=False)
class Coding:
    """Numeric `columns` stay as they are, or as `recipe` makes them. The `factors` become indicators, in place."""

    columns: tuple[Hashable, ...]
    factors: tuple[Factor, ...]
    recipe: Recipe | None = None

    @cached_property
    def numeric(self) -> tuple[Hashable, ...]:
        categorical = {factor.column for factor in self.factors}
        return tuple(name for name in self.columns if name not in categorical)

    @cached_property
    def _variables(self) -> list[tuple[Hashable, Hashable, int, int]]:
        own: dict[Hashable, list[Any]] = {name: [(name, name, k, -1)] for k, name in enumerate(self.numeric)}
        for k, factor in enumerate(self.factors, len(self.numeric)):
            own[factor.column] = [(name, factor.column, k, level) for level, name in enumerate(factor.names)]
        return [variable for column in self.columns for variable in own[column]]

    @cached_property
    def names(self) -> tuple[Hashable, ...]:
        return tuple(variable[0] for variable in self._variables)

    @cached_property
    def owners(self) -> dict[Hashable, Hashable]:
        """The column of each variable."""
        return {variable[0]: variable[1] for variable in self._variables}

    @cached_property
    def places(self) -> np.ndarray:
        """`source` and `level`, as a `CodedBlock` has them."""
        return np.array([variable[2:] for variable in self._variables], "int32").T

    def store(self, raw: Store) -> Store:
        keys = self.recipe.groups.columns if self.recipe and self.recipe.groups else []
        raw = raw.select(list(dict.fromkeys([*self.columns, *keys])))
        coded = (CodedPiece if isinstance(raw, Piece) else CodedStore)(raw, self)
        coded.as_piece = CodedPiece
        # A block holds codes, and not their many indicators.
        coded.block_bytes = BLOCK_BYTES * len(self.names) // max(len(self.columns), 4)
        return coded


class CodedStore(DerivedStore):
    derivation: Coding


class CodedPiece(CodedStore, DerivedPiece):
    def _numbers(self) -> Any:
        numeric, recipe = self.derivation.numeric, self.derivation.recipe
        return self.raw.select(numeric) if recipe is None else apply_recipe(self.raw, numeric, recipe)

    @property
    def counts(self) -> tuple[int, int]:
        """Of numeric columns, and of categorical ones."""
        return len(self.derivation.numeric), len(self.derivation.factors)

    def coded(self, values: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, ...]:
        """Fill the `values` and `codes` of a `CodedBlock`, and return its `source` and `level`."""
        coding = self.derivation
        codes[:, self.n_rows :] = UNSEEN
        if coding.numeric:
            self._numbers().copy_to(values.T[: self.n_rows])
        columns = _columns(self.raw.select([factor.column for factor in coding.factors]))
        for factor, column, out in zip(coding.factors, columns, codes, strict=True):
            factor.encode(column, out[: self.n_rows])
        return tuple(coding.places[:, self.chosen])

    def copy_to(self, out: np.ndarray) -> None:
        values, codes = (
            np.empty((count, self.n_rows), dtype) for count, dtype in zip(self.counts, (float, "int32"), strict=True)
        )
        sources, levels = self.coded(values, codes)
        for own, source, level in zip(out.T, sources, levels, strict=True):
            cells = values[source] if level < 0 else codes[source - len(values)]
            own[:] = cells if level < 0 else np.where(cells == GAP, np.nan, cells == level)

    def restore(self, fitted: np.ndarray) -> None:
        """See `TransformedPiece.restore`."""
        numeric = np.flatnonzero(self.derivation.places[1, self.chosen] < 0)
        if len(numeric) and isinstance(
            piece := self._numbers().select([self.names[j] for j in numeric]), TransformedPiece
        ):
            piece.restore(own := fitted[:, numeric])
            fitted[:, numeric] = own
