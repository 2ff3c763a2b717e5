"""What tells the rows of a table apart: a frame's own index, and the label columns."""

from collections.abc import Collection, Hashable, Iterator

import pandas as pd

from jaxbiplot.tables.frames import FrameStore, own_index
from jaxbiplot.tables.grids.geometry import date_spellings, holds_dates
from jaxbiplot.tables.joined import join
from jaxbiplot.tables.store import Store
from jaxbiplot.tables.table import Table


def with_index(store: Store) -> Store:
    """A frame with the named levels of its index as columns too. Dates without a name are `date`."""
    if not isinstance(store, FrameStore):
        return store
    index, levels = store.frame.index, {}
    for number, name in enumerate(index.names):
        level = index.get_level_values(number)
        name = "date" if name is None and isinstance(level, pd.DatetimeIndex | pd.PeriodIndex) else name
        if name is not None and name not in store.names:
            levels[name] = level
    return join(FrameStore(pd.DataFrame(levels, copy=False)), store) if levels else store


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


def naming_columns(table: Table, rows: int) -> Iterator[pd.DataFrame]:
    """The columns that could name a row, a run of rows at a time. Measurements such as latitude are not among them."""
    is_frame = isinstance(table.store, FrameStore)
    for piece in table.store.select(table.labels).pieces(rows) if table.labels or is_frame else ():
        frame = label_frame(piece.to_pandas(), (), with_index=is_frame)
        yield frame.loc[:, [dtype.kind != "f" for dtype in frame.dtypes]]


def _as_text(column: pd.Series) -> pd.Series:
    """Dates are only as long as they must be to differ."""
    if len(column) and column.notna().all() and holds_dates(dates := column.to_numpy()):
        ways = (pd.Series(way, column.index) for way in date_spellings(dates))
        column = next((way for way in ways if way.nunique() == column.nunique()), column)
    return column.astype(str).fillna("")


def unit_names(table: Table) -> list[str]:
    """A name for each row: the first label that tells them all apart, or else the first two that do, or more."""
    frame = next(naming_columns(table, table.n_rows), pd.DataFrame())
    frame = pd.DataFrame({name: _as_text(column) for name, column in frame.items()})
    columns = list(frame.columns[:8])
    choices = [[*columns[:count], name] for count in range(len(columns)) for name in columns[count:]]
    for chosen in choices:
        if not frame.duplicated(chosen).any():
            return [" ".join(row) for row in frame[chosen].to_numpy()]
    return frame[columns[0]].tolist() if columns else list(map(str, range(table.n_rows)))
