"""CSV and TSV files. Arrow parses them; finding the header and each column's type is done here."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxbiplot.tables.arrow import ArrowStore, naming
from jaxbiplot.tables.parquet import check_same_columns
from jaxbiplot.tables.roles import MISSING_WORDS, names_a_label
from jaxbiplot.tables.scratch import gather
from jaxbiplot.tables.store import Opened, Store

_FORMAT = "a regular UTF-8 CSV"
_HEAD_BYTES = 1 << 22
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_TOTAL = re.compile(r"((grand )?totals?|sum|average|mean):?", re.IGNORECASE)
_TYPES = (pa.int64(), pa.float64(), pa.string())  # A column takes the first that fits all of its cells.


class _Dialect(NamedTuple):
    delimiter: str
    skip: int  # Lines before the data.
    names: list[str]
    decimal_comma: bool


def _records(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """The first records that are not blank, each with the number of the line that it ends on."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    records = ((reader.line_num, [cell.strip() for cell in record]) for record in reader)
    try:
        return list(islice(((line, cells) for line, cells in records if any(cells)), 200))
    except csv.Error:  # With the wrong delimiter, a wide line is one enormous field.
        return []


def _usual_width(records: list[tuple[int, list[str]]]) -> tuple[int, int]:
    """How many records have the commonest number of fields above one, and that number."""
    widths = Counter(len(cells) for _, cells in records if len(cells) > 1)
    return max(((times, width) for width, times in widths.items()), default=(0, 1))


def _dialect(path: Path) -> _Dialect:
    with pa.input_stream(path) as stream, io.TextIOWrapper(stream, "utf-8-sig", newline="") as file:
        text = "".join(file.readlines(_HEAD_BYTES))
    # On a tie the comma loses: beside another delimiter, it is a decimal mark.
    readings = {delimiter: _records(text, delimiter) for delimiter in "\t;|,"}
    delimiter = max(readings, key=lambda delimiter: _usual_width(readings[delimiter])[0])
    width = _usual_width(readings[delimiter])[1]
    records = [(line, cells) for line, cells in readings[delimiter] if len(cells) == width]
    if not records:
        raise ValueError(f"{path} has no rows.")
    # A title is followed by empty cells where a spreadsheet saved it. The header is about as full as the data.
    fullest = max(sum(map(bool, cells)) for _, cells in records)
    line, header = next((line, cells) for line, cells in records if 2 * sum(map(bool, cells)) > fullest)
    body = [cells for number, cells in records if number > line]
    numbers = [cell for cells in body for cell in cells if _NUMBER.fullmatch(cell)]
    if width == 1 and any(len(cells[0].split()) > 1 for cells in body):
        raise ValueError(f"{path} has no commas, semicolons or tabs between its columns. Save it as CSV.")
    names = [name or f"Unnamed: {position}" for position, name in enumerate(header)]
    if _is_data(header, body):
        line, names = line - 1, [f"V{position + 1}" for position in range(width)]
    # A first record that is one field short is R's header, above row names. Any other is not a header at all.
    before = [cells for number, cells in readings[delimiter] if number <= line and cells != header]
    if before and len(before[-1]) > width / 2 and len(before[-1]) != width and names[0] == "V1":
        if len(before[-1]) != width - 1:
            raise ValueError(f"The header of {path} has {len(before[-1])} fields, and its rows have {width}.")
        names = ["Unnamed: 0", *before[-1]]
    elif names[0] == "V1" != header[0] and not all(
        _NUMBER.fullmatch(cell) or cell.lower() in MISSING_WORDS for cell in header
    ):
        raise ValueError(f"{path} seems to have no header, so its labels cannot be told from its variables. Add one.")
    return _Dialect(delimiter, line, names, _has_decimal_commas(path, numbers))


def _is_data(first: list[str], body: list[list[str]]) -> bool:
    """Whether the first record is a row of data, because it has numbers wherever the rows below have."""
    numeric = [
        cell
        for cell, column in zip(first, zip(*body, strict=True), strict=False)
        if any(map(_NUMBER.fullmatch, column)) and cell.lower() not in MISSING_WORDS
    ]
    if not numeric or not all(map(_NUMBER.fullmatch, numeric)):
        return False
    # Years, wavelengths or 0, 1, 2 as names: whole numbers in even, rising steps.
    if len(numeric) > 2 and all(map(str.isdecimal, numeric)):
        steps = {int(b) - int(a) for a, b in zip(numeric, numeric[1:], strict=False)}  # noqa: RUF007
        if len(steps) == 1 and steps.pop() > 0:
            return False
    return not any(names_a_label(cell) and cell.isalpha() for cell in first)


def _has_decimal_commas(path: Path, numbers: list[str]) -> bool:
    commas = [number for number in numbers if "," in number]
    if not commas or any("." in number for number in numbers):
        return False
    if all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", number) for number in commas):
        raise ValueError(
            f"In {path}, {commas[0]!r} may have a decimal comma or a thousands separator. Save it with neither."
        )
    return True


def _text_batches(path: Path, dialect: _Dialect) -> Iterator[pa.Table]:
    """Cells as trimmed text, without the rows that are wholly empty."""
    block = max(1 << 22, 4096 * len(dialect.names))
    options = (
        pyarrow.csv.ReadOptions(skip_rows=dialect.skip, column_names=dialect.names, block_size=block),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.delimiter,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip(f" \t{dialect.delimiter}") else "skip",
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(dialect.names, pa.string())),
    )
    last = None
    with naming(path, _FORMAT), pyarrow.csv.open_csv(path, *options) as reader:
        for batch in reader:
            table = pa.table([pc.utf8_trim_whitespace(column) for column in batch.columns], names=dialect.names)
            filled = pc.not_equal(table[0], "")
            if not pc.all(filled).as_py():
                table = table.filter(reduce(pc.or_, (pc.not_equal(column, "") for column in table.columns)))
            last = table if len(table) else last
            yield table
    if last is not None:
        _refuse_total(path, last)


def _refuse_total(path: Path, tail: pa.Table) -> None:
    for column in tail.columns:
        word = column[-1].as_py()
        if _TOTAL.fullmatch(word) and pc.sum(pc.equal(column, word)).as_py() == 1:
            raise ValueError(f"The last row of {path} is called {word!r}, so it sums up the others. Delete it.")


def _convert(text: pa.ChunkedArray, kind: pa.DataType, missing: pa.Array, decimal_comma: bool) -> pa.ChunkedArray:
    """Raises ArrowInvalid where the cells don't fit the type."""
    if kind == pa.string():
        return pc.if_else(pc.equal(text, ""), None, text)
    if kind == pa.int64() and pc.any(pc.match_substring_regex(text, r"^0[0-9xX]")).as_py():
        raise pa.ArrowInvalid("An identifier keeps its leading zeros.")
    if decimal_comma:
        if len(pointed := text.filter(pc.match_substring_regex(text, r"^[-+]?\d*\.\d+$"))):
            raise ValueError(
                f"The file has {pointed[0].as_py()!r} beside numbers with decimal commas, so the point may be a "
                "decimal mark or a thousands separator. Save it with one decimal mark and no separators."
            )
        text = pc.replace_substring(text, ",", ".")
    return pc.if_else(pc.is_in(text, missing), None, text).cast(kind)


class _Converter:
    """Typed batches of some files. `settled` is false after a run in which a late cell changed a column's type."""

    def __init__(self, paths: Sequence[Path], missing_words: Sequence[str]):
        self.dialects: dict[Path, _Dialect] = {}
        for path in paths:
            with naming(path, _FORMAT):
                self.dialects[path] = _dialect(path)
            check_same_columns(paths[0], self.dialects[paths[0]].names, path, self.dialects[path].names)
        self.paths, self.names = paths, self.dialects[paths[0]].names
        if len(set(self.names)) < len(self.names):
            raise ValueError(
                f"More than one column of {paths[0]} is named {Counter(self.names).most_common(1)[0][0]!r}."
            )
        self.types = {name: list(_TYPES if names_a_label(name) else _TYPES[1:]) for name in self.names}
        spellings = {spell(word) for word in MISSING_WORDS for spell in (str.lower, str.upper, str.title)}
        self.missing = pa.array(sorted({*spellings, "NaN", *missing_words}))
        self.settled = False

    def _column(self, name: str, text: pa.ChunkedArray, decimal_comma: bool) -> pa.ChunkedArray:
        types = self.types[name]
        while True:
            try:
                return _convert(text, types[0], self.missing, decimal_comma)
            except pa.ArrowInvalid:
                whole = types.pop(0) == pa.int64() and pc.all(pc.match_substring_regex(text, r"^\d*$")).as_py()
                del types[: int(bool(whole))]  # Digits that are no int64 are an identifier, which a float would mangle.

    def batches(self) -> Iterator[pa.Table]:
        schema = None
        self.settled = True
        for path in self.paths:
            dialect = self.dialects[path]
            for text in _text_batches(path, dialect):
                table = pa.table({name: self._column(name, text[name], dialect.decimal_comma) for name in self.names})
                schema = table.schema if schema is None else schema
                self.settled &= table.schema.equals(schema)
                if self.settled:
                    yield table


def open_delimited(paths: Sequence[Path], missing_words: Sequence[str]) -> Opened:
    """The files as one table, matched by column name. They are parsed twice if a late cell changes a column's type."""
    converter = _Converter(paths, missing_words)
    store: Store = ArrowStore(pa.table({}))
    while not converter.settled:
        store = gather(converter.batches())
    return Opened(store)
