"""What tells the rows of a table apart: a frame's own index, and the label columns."""

from collections.abc import Collection, Hashable, Iterator, Sequence

import numpy as np
import pandas as pd

from jaxbiplot.tables.frames import FrameStore, own_index
from jaxbiplot.tables.roles import names_a_label
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import listed


def label_frame(labels: pd.DataFrame, taken: Collection[Hashable], *, with_index: bool) -> pd.DataFrame:
    """Labels, renamed where they clash with the `taken` names of results. `with_index` makes columns of the index."""
    if with_index and own_index(labels):
        labels = labels.reset_index(allow_duplicates=True)
    names: list[object] = []
    for name in labels.columns:
        while name in taken or name in names:
            name = f"{name}_label"
        names.append(name)
    return labels.set_axis(names, axis=1)


def _names(table: Table, rows: int) -> Iterator[pd.DataFrame]:
    """The columns that could name a row, a run of rows at a time. Measurements such as latitude are not among them."""
    is_frame = isinstance(table.store, FrameStore)
    for piece in table.store.select(table.labels).pieces(rows) if table.labels or is_frame else ():
        frame = label_frame(piece.to_pandas(), (), with_index=is_frame)
        yield frame.loc[:, [dtype.kind != "f" for dtype in frame.dtypes]]


def unit_names(table: Table) -> list[str]:
    """A name for each row of a small table: the first label that tells them all apart, or the first two that do."""
    frame = next(_names(table, table.n_rows), pd.DataFrame()).astype(str).fillna("")
    columns = list(frame.columns[:8])
    for chosen in [[name] for name in columns] + [[columns[0], name] for name in columns[1:]]:
        if not frame.duplicated(chosen).any():
            return [" ".join(row) for row in frame[chosen].to_numpy()]
    return frame[columns[0]].tolist() if columns else list(map(str, range(table.n_rows)))


def short_names(table: Table, rows: np.ndarray) -> list[str] | None:
    """Words for these rows, which must ascend: a name or other text, and the year. None if the table has no text."""
    is_frame = isinstance(table.store, FrameStore)
    labels = table.store.select(table.labels)
    if not is_frame and all(dtype is not None for dtype in labels.types):
        return None
    frame = label_frame(labels.take(rows).to_pandas(), (), with_index=False)
    if is_frame and own_index(table.store.to_pandas()):
        frame = label_frame(frame, (), with_index=True)
    texts = [name for name, dtype in frame.dtypes.items() if dtype.kind == "O" and names_a_label(name)]
    if not texts:
        return None
    name = next((name for name in texts if "name" in name.lower()), texts[0])
    years = [column for column in frame.columns if str(column).lower() == "year" and column != name]
    return [" ".join(row) for row in frame[[name, *years]].astype(str).fillna("").to_numpy()]


def find_units(table: Table, units: Sequence[Hashable]) -> list[np.ndarray]:
    """For each unit, the rows that have it in the first label where any has. Failing that, it is a row's number."""
    found: dict[tuple[Hashable, int], list[np.ndarray]] = {}
    start, columns = 0, []
    for frame in _names(table, 1 << 20):
        columns = list(frame.columns)
        for position, (_, column) in enumerate(frame.items()):
            for unit in units:
                wanted = unit if column.dtype.kind == "M" or not isinstance(unit, str) else _as_value(unit, column)
                if len(rows := np.flatnonzero((column == wanted).to_numpy(bool, na_value=False))):
                    found.setdefault((unit, position), []).append(start + rows)
        start += len(frame)

    def rows_of(unit: Hashable) -> np.ndarray:
        for position in range(len(columns)):
            if (unit, position) in found:
                return np.concatenate(found[unit, position])
        if str(unit).isdecimal() and int(str(unit)) < table.n_rows:
            return np.array([int(str(unit))])
        searched = f"is not a value of {listed(columns)}, nor" if columns else "is not"
        raise ValueError(f"The unit {unit!r} {searched} the number of a row.")

    return list(map(rows_of, units))


def _as_value(text: str, column: pd.Series) -> Hashable:
    """Text from a command line, as it would stand in the column."""
    return int(text) if column.dtype.kind in "iu" and text.isdecimal() else text
