"""Text files: which delimiter they have, and their cells as Arrow parses them."""

import csv
import io
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxbiplot.tables.sheets import blanks
from jaxbiplot.tables.sheets.cells import Source, Tally
from jaxbiplot.tables.sheets.header import Header, Record, find_header, first_records, is_number, is_word, usual_width
from jaxbiplot.tables.sheets.packing import Packed

_HEAD_BYTES = 1 << 22
_DELIMITERS = "\t;|,"  # On a tie the comma loses: beside another delimiter, it is a decimal mark.


def _records(lines: list[str], delimiter: str) -> list[Record]:
    if delimiter == " ":
        return first_records(Record(number, blanks.split(line)) for number, line in enumerate(lines, 1))
    reader = csv.reader(lines, delimiter=delimiter)
    try:
        return first_records(Record(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    except csv.Error:  # With the wrong delimiter, a wide line is one enormous field.
        return []


def _fit(records: list[Record]) -> tuple[int, bool, int]:
    """How many records make a table, whether it has several columns, and how much of it is numbers."""
    width = usual_width(records) if records else 0
    rows = [cells for _, cells in records if len(cells) == width]
    numbers = [cell for cells in rows for cell in cells[:50] if is_number(cell)]
    length = len(rows) if width > 1 else len(numbers) and len(numbers) + is_word(rows[0][0])
    return length, width > 1, sum(map(len, numbers))


def _sniff(lines: list[str]) -> tuple[str, list[Record]]:
    """The delimiter that makes the longest table. Blanks abound in any file, so they must also show more numbers."""
    text = "".join(lines)
    present = [delimiter for delimiter in _DELIMITERS if delimiter in text]
    if len(present) == 1 and all(present[0] in line for line in lines[:200]) and " " not in text:
        return present[0], _records(lines, present[0])
    readings = {delimiter: _records(lines, delimiter) for delimiter in {"\t", *present, " "}}
    fits = {delimiter: _fit(records) for delimiter, records in readings.items()}
    best = max(["\t", *present], key=lambda delimiter: fits[delimiter][:2])
    rows, several, numbers = fits[" "]
    if (
        several
        and rows > fits[best][0]
        and (numbers > fits[best][2] or (rows, 0) == (len(readings[" "]), fits[best][0]))
    ):
        best = " "
    return best, readings[best]


def _parse(packed: Packed, header: Header, names: list[str], **options: Any) -> Iterator[pa.RecordBatch]:
    block = max(1 << 22, 4096 * len(header.names))
    reading = pyarrow.csv.ReadOptions(skip_rows=header.line, column_names=names, block_size=block)
    as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    with packed.for_arrow() as stream:
        yield from pyarrow.csv.open_csv(stream, reading, pyarrow.csv.ParseOptions(**options), as_text)


def _trimmed(cells: pa.Array) -> pa.Array:
    """Most columns have no padding, and their least byte shows that far sooner. Bytes beyond ASCII are negative."""
    least = np.frombuffer(cells.buffers()[2] or b"", np.int8).min(initial=127)
    return cells if least > ord(" ") else pc.utf8_trim_whitespace(cells)


def _delimited(packed: Packed, header: Header, delimiter: str, tally: Tally) -> Iterator[pa.Table]:
    def judge(row: Any) -> str:
        cells = [cell.strip(' \t"') for cell in row.text.split(delimiter)]
        if any(cells):
            if cells not in header.banners and not header.is_text(row.text, fits=False):
                return "error"
            tally.add("text", row.text)
        return "skip"

    options = {"delimiter": delimiter, "newlines_in_values": True, "invalid_row_handler": judge}
    for batch in _parse(packed, header, header.names, **options):
        yield pa.table(list(map(_trimmed, batch.columns)), names=header.names)


def _blank_separated(packed: Packed, splitter: blanks.Splitter, tally: Tally) -> Iterator[pa.Table]:
    batches = _parse(packed, splitter.header, ["line"], delimiter="\x01", quote_char=False)
    return splitter.batches((batch[0] for batch in batches), tally)


def open_text(packed: Packed) -> Source | None:
    """The table in a text file, or None if the file is blank."""
    with packed.open() as stream, io.TextIOWrapper(stream, "utf-8-sig", newline="") as file:
        lines = file.readlines(_HEAD_BYTES)
    delimiter, records = _sniff(lines)
    if not records:
        return None
    header = find_header(packed.path, records, ragged=delimiter == " ")
    if header.line >= len(lines):
        return None
    if delimiter != " ":
        return Source(packed.path, header, partial(_delimited, packed, header, delimiter))
    splitter = blanks.Splitter(packed.path, header, lines[header.line : records[-1].line])
    return Source(packed.path, header, partial(_blank_separated, packed, splitter))
