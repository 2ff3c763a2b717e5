"""Workbooks. Calamine decodes a sheet, and its cells are then read as those of a text file are."""

import datetime
import io
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from jaxbiplot.tables.sheets.cells import Source, Tally
from jaxbiplot.tables.sheets.header import Record, find_header, first_records, is_number
from jaxbiplot.tables.sheets.packing import Packed
from jaxbiplot.wording import listed, suggestion

Rows = list[list[Any]]


def _text(cell: Any) -> str:
    """A cell as text that reads back as the same number or date."""
    if isinstance(cell, CellError):
        return cell.value
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def _rows(book: Any, name: str) -> Rows:
    return book.get_sheet_by_name(name, load_merged_cells=False).to_python(preserve_errors=True)


def _only_table(packed: Packed, book: Any, tally: Tally) -> Rows:
    """The one sheet with anything in it, or else the one visible sheet with numbers in more than one row."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    filled = {sheet.name: rows for sheet in sheets if (rows := _rows(book, sheet.name))}
    if len(filled) < 2:
        return next(iter(filled.values()), [])
    tables = [
        sheet.name
        for sheet in sheets
        if sheet.visible == SheetVisibleEnum.Visible
        and sum(any(is_number(_text(cell)) for cell in row) for row in filled.get(sheet.name, [])[:1000]) > 1
    ]
    if len(tables) != 1:
        raise ValueError(f"{packed.path} has the sheets {listed(filled, 20, quote=True)}. Choose one with sheet=.")
    tally.add("sheet", tables[0])
    return filled[tables[0]]


def _chosen(packed: Packed, book: Any, sheet: str | int) -> Rows:
    names = book.sheet_names
    name = str(sheet) if str(sheet) in names else {str(n): name for n, name in enumerate(names)}.get(str(sheet))
    if name is None:
        raise ValueError(
            f"{packed.path} has no sheet {sheet!r}.{suggestion(sheet, names)} It has {listed(names, 20, quote=True)}."
        )
    return _rows(book, name)


def open_workbook(packed: Packed, sheet: str | int | None, tally: Tally) -> Source | None:
    """The table on a sheet, or None if the sheet is blank. A number that is no sheet's name counts them from 0."""
    with packed.open("a workbook") as stream:
        try:
            book = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
            rows = _only_table(packed, book, tally) if sheet is None else _chosen(packed, book, sheet)
        except CalamineError as error:
            raise OSError(error) from None
    records = first_records(Record(number, list(map(_text, row))) for number, row in enumerate(rows, 1))
    if not records:
        return None
    header = find_header(packed.path, records)
    columns = dict(zip(header.names, zip(*rows[header.line :], strict=True), strict=False))
    kinds = {name: set(map(type, cells)) for name, cells in columns.items()}
    # A date among numbers is a spreadsheet's misreading of one, such as 1.5. Left as text, it is reported.
    dates = {name for name, own in kinds.items() if own & {datetime.date, datetime.datetime} and not own & {int, float}}
    table = pa.table({name: pa.array(map(_text, cells), pa.string()) for name, cells in columns.items()})
    return Source(packed.path, header, lambda _: iter([table] if columns else []), dates)
