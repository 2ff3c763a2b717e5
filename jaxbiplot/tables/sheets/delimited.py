"""Tables that people save: text files and workbooks, which may be compressed."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import pyarrow as pa

from jaxbiplot.tables.arrow import ArrowStore
from jaxbiplot.tables.scratch import gather
from jaxbiplot.tables.sheets.cells import Converter, Source, Tally
from jaxbiplot.tables.sheets.packing import find_table
from jaxbiplot.tables.sheets.text import open_text
from jaxbiplot.tables.sheets.workbook import open_workbook
from jaxbiplot.tables.store import Opened

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}


def _open(path: Path, sheet: str | int | None, tally: Tally) -> Source | None:
    if not path.stat().st_size:
        return None
    packed = find_table(path)
    if packed.member:
        tally.add("member", packed.member)
    if packed.suffix in WORKBOOKS:
        return open_workbook(packed, sheet, tally)
    if sheet is not None:
        raise ValueError(f"{path} is not a workbook, so it has no sheets. Leave out sheet=.")
    return open_text(packed)


def open_delimited(paths: Sequence[Path], missing_words: Sequence[str], sheet: str | int | None = None) -> Opened:
    """The files as one table, matched by column name. They are parsed twice if a late cell changes a column's type."""
    sources, opening = [], Tally()
    for path in paths:
        if source := _open(path, sheet, opening):
            sources.append(source)
        else:
            opening.add("empty", path.name)
    if not sources:
        return Opened(ArrowStore(pa.table({})))
    converter = Converter(sources, missing_words)
    while not converter.settled:
        tally = deepcopy(opening)
        store = gather(converter.batches(tally))
    return Opened(store.select(converter.used_names()) if store.n_rows else store, notes=tally.notes())
