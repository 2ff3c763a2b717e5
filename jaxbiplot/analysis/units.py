"""Units by name: words for a few rows, and the rows that a name stands for."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from jaxbiplot.tables.frames import FrameStore, own_index
from jaxbiplot.tables.naming import label_frame, naming_columns
from jaxbiplot.tables.roles import names_a_label
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import listed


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
    for frame in naming_columns(table, 1 << 20):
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
