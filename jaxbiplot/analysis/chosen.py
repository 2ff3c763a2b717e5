"""The units that a question is about: named by labels, numbered, or given as new rows."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbiplot.analysis.metric import places, space
from jaxbiplot.analysis.units import short_names
from jaxbiplot.engine.rows import Mapper
from jaxbiplot.methods.fit import Fit
from jaxbiplot.tables.frames import FrameStore, own_index
from jaxbiplot.tables.naming import label_frame, naming_columns
from jaxbiplot.tables.roles import names_a_label
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import listed

MOST_UNITS = 1 << 20


class Chosen(NamedTuple):
    """`rows` of the mapper's table, which is the one searched unless they are `new`. `keys` are what names them."""

    mapper: Mapper
    rows: np.ndarray
    keys: list[Hashable]
    new: bool
    names: list[Hashable]
    places: np.ndarray


def choose(fit: Fit, mapper: Mapper, units: Any, metric: str) -> Chosen:
    """None stands for all rows, and only then may some be left out of the fit."""
    keys: list[Hashable] = []
    if (given := _as_rows(fit, units)) is not None:
        mapper = space(fit, given, metric)
        _check_number(mapper.feed.table.n_rows)
        rows = np.arange(mapper.feed.table.n_rows)
    elif units is None:
        _check_number(mapper.feed.table.n_rows)
        rows = np.arange(mapper.feed.table.n_rows)
        keys = _telling_apart(_naming(labels_of(mapper.feed.table, rows)), [])
    else:
        several = hasattr(units, "__iter__") and not isinstance(units, str | tuple | Mapping)
        units = (units.tolist() if hasattr(units, "tolist") else list(units)) if several else [units]
        _check_number(len(units))
        rows, keys = find_rows(mapper.feed.table, units)
    names, found = names_of(mapper.feed.table, rows, keys), places(mapper, rows)
    if units is not None and (blank := np.isnan(found[:, 0])).any():
        unplaced = listed([names[k] for k in np.flatnonzero(blank)], 5, quote=True)
        raise ValueError(f"The fit cannot place the unit {unplaced}: it has too few observed values.")
    return Chosen(mapper, rows, keys, given is not None, names, found)


def _check_number(count: int) -> None:
    if not 0 < count <= MOST_UNITS:
        raise ValueError(f"units stands for {count:,} rows. Give from 1 to {MOST_UNITS:,}.")


def _as_rows(fit: Fit, units: Any) -> Any:
    """New rows as a table would be given, or None where the units are names."""
    if isinstance(units, Mapping | pd.Series) and all(name in units.keys() for name in fit.variables):  # noqa: SIM118
        named = isinstance(units, Mapping) or units.dtype.kind == "f" or isinstance(fit.variables[0], str)
        return pd.DataFrame([dict(units)]) if named else None
    if isinstance(units, list) and units and all(isinstance(unit, list | np.ndarray | float) for unit in units):
        units = np.array(units, float)
    if len(shape := getattr(units, "shape", ())) == 1:
        return np.asarray(units)[None] if np.asarray(units).dtype.kind == "f" else None
    return units if shape or isinstance(units, Table) or hasattr(units, "data_vars") else None


def labels_of(table: Table, rows: np.ndarray, taken: Sequence[Hashable] = ()) -> pd.DataFrame:
    """The labels of these rows, in their order, with a frame's own index among them."""
    distinct, order = np.unique(rows, return_inverse=True)
    indexed = isinstance(table.store, FrameStore) and own_index(table.store.frame)
    if not table.labels and not indexed:
        return pd.DataFrame(index=rows)
    frame = table.store.select(table.labels).take(distinct).to_pandas()
    return label_frame(frame, taken, with_index=indexed).iloc[order].set_axis(rows)


def _naming(labels: pd.DataFrame) -> pd.DataFrame:
    return labels.select_dtypes(exclude="floating")


def names_of(table: Table, rows: np.ndarray, keys: Sequence[Hashable]) -> list[Hashable]:
    """Values of one key, or tuples of several. Without keys, a frame's index, or else the rows' numbers."""
    if not keys:
        return (table.store.frame.index[rows] if isinstance(table.store, FrameStore) else rows).tolist()
    if not len(rows):
        return []
    frame = labels_of(table, rows)[list(keys)]
    return frame.iloc[:, 0].tolist() if len(keys) == 1 else list(frame.itertuples(index=False, name=None))


def words_for(table: Table, rows: np.ndarray) -> list[str]:
    """Text for a figure or a summary: a name and year where the table has them, or else what tells the rows apart."""
    distinct, order = np.unique(rows, return_inverse=True)
    words = short_names(table, distinct)
    if words is None or len(set(words)) < len(words):
        frame = _naming(labels_of(table, distinct))
        frame = frame[[name for name, dtype in frame.dtypes.items() if dtype.kind not in "iub" or names_a_label(name)]]
        dated = any(dtype.kind == "M" for dtype in frame.dtypes[:1])
        keys = _telling_apart(frame, list(frame.columns[: 1 if dated else 2]))
        rows_of_text = frame[keys].astype(str).fillna("").to_numpy()
        words = list(map(" ".join, rows_of_text)) if keys else [f"row {row}" for row in distinct]
    return [words[position] for position in order]


def _parts(unit: Any) -> list[Any]:
    return list(unit.values() if isinstance(unit, Mapping) else unit if isinstance(unit, tuple) else [unit])


def _like(values: Sequence[Any], column: pd.Series) -> Iterator[Any]:
    """Those of the values that could stand in the column, as they would. A command line gives only text."""
    kind = (column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column).dtype.kind
    for value in values:
        if kind in "iu":
            yield from [int(value)] if isinstance(value, Integral) or str(value).isdecimal() else ()
        elif kind == "M" and not isinstance(value, Integral):
            if (date := pd.to_datetime(value, errors="coerce")) is not pd.NaT:
                yield date.tz_localize(column.dt.tz) if date.tz is None and hasattr(column, "dt") else date
        elif kind != "M" and (kind == "b") == isinstance(value, bool) and (kind == "b" or not isinstance(value, int)):
            yield value


def _identifiers(table: Table) -> list[Hashable]:
    """The labels that hold whole numbers, and repeat none in the first rows."""
    frame = next(naming_columns(table, 1 << 16), pd.DataFrame())
    return [name for name, column in frame.items() if column.dtype.kind in "iu" and column.is_unique]


def _mentioned(table: Table, values: Sequence[Any]) -> pd.DataFrame:
    """The naming columns of the rows that hold any of the values, indexed by row number."""
    found, start = [], 0
    for frame in naming_columns(table, 1 << 20):
        held = np.zeros(len(frame), bool)
        for _, column in frame.items():
            if wanted := list(_like(values, column)):
                held |= column.isin(wanted).to_numpy(bool)
        found.append(frame[held].set_axis(start + np.flatnonzero(held)))
        start += len(frame)
    return pd.concat(found) if found else pd.DataFrame()


def find_rows(table: Table, units: list[Any]) -> tuple[np.ndarray, list[Hashable]]:
    """The rows that the units stand for, and the labels that tell those apart."""
    if all(isinstance(unit, Mapping) and list(unit) == ["row"] for unit in units) and "row" not in table.labels:
        return _numbered(table, [row for unit in units for row in np.ravel(unit["row"]).tolist()]), []
    whole = all(isinstance(unit, Integral) and not isinstance(unit, bool) for unit in units)
    if whole and not (identifiers := _identifiers(table)):
        return _numbered(table, units), []
    frame = _mentioned(table, list(dict.fromkeys(part for unit in units for part in _parts(unit))))
    holders = {name: column.groupby(column, observed=True, sort=False).indices for name, column in frame.items()}

    def holding(name: Hashable, value: Any) -> np.ndarray:
        if name not in holders:
            raise ValueError(f"Units cannot be named by {name!r}. The labels that can: {listed(frame.columns)}.")
        return next((holders[name][v] for v in _like([value], frame[name]) if v in holders[name]), np.empty(0, int))

    if whole:
        for name in identifiers:
            if all(len(holding(name, unit)) == 1 for unit in units):
                return frame.index[[holding(name, unit)[0] for unit in units]].to_numpy(), [name]
        return _numbered(table, units), []
    keys: dict[Hashable, None] = {}
    matches = []
    for unit in units:
        match, used = None, []
        for name, value in unit.items() if isinstance(unit, Mapping) else ((None, part) for part in _parts(unit)):
            options = (other for other in holders if other not in used and len(holding(other, value)))
            if name is None and (name := next(options, None)) is None:
                searched = f"a value of {listed(frame.columns)}" if holders else "a row's number: there are no labels"
                raise ValueError(f"{value!r} is not {searched}. A tuple names one unit, and a list names several.")
            match = holding(name, value) if match is None else np.intersect1d(match, holding(name, value))
            used.append(name)
        if match is None or not len(match):
            raise ValueError(f"No row has {listed([f'{n} {v!r}' for n, v in zip(used, _parts(unit), strict=True)])}.")
        keys |= dict.fromkeys(used)
        matches.append(match)
    _check_number(len(found := np.concatenate(matches)))
    return frame.index[found].to_numpy(), _telling_apart(frame.iloc[np.unique(found)], list(keys))


def _telling_apart(frame: pd.DataFrame, keys: list[Hashable]) -> list[Hashable]:
    """The keys, and further columns until no rows are alike, as a station's need the year. Or else none."""

    def alike(names: list[Hashable]) -> int:
        return int(frame.duplicated(names).sum()) if names else len(frame)

    for name in frame.columns:
        keys = [*keys, name] if name not in keys and alike([*keys, name]) < alike(keys) else keys
    return [] if alike(keys) else keys


def _numbered(table: Table, rows: list[Any]) -> np.ndarray:
    if bad := [row for row in rows if not isinstance(row, Integral) or not 0 <= int(row) < table.n_rows]:
        raise ValueError(
            f"The unit {bad[0]!r} is not the number of a row, from 0 to {table.n_rows - 1:,}, nor are all the units "
            "values of a label that numbers the rows. Name the label, as in {'station': 7}."
        )
    _check_number(len(rows))
    return np.array(rows, np.int64)
