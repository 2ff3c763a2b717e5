"""From cells of text to typed columns, with a count of whatever was skipped or read loosely."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxbiplot.tables.parquet import check_same_columns
from jaxbiplot.tables.roles import MARKS, MISSING_WORDS, named_labels
from jaxbiplot.tables.scratch import read_ahead
from jaxbiplot.tables.sheets.header import Header
from jaxbiplot.wording import counted, listed

_TOTAL = re.compile(r"((grand )?totals?|sum|average|mean):?", re.IGNORECASE)
_CALENDAR = ("month", "monat", "mm", "mo", "day", "dd", "dy", "doy", "hour", "hh")  # Where 01 is just a number.
# For each kind of event, what is counted and the sentence about it.
_NOTES = {
    "empty": ("empty file", "Skipped {count}: {examples}."),
    "member": ("zip archive", "Read {examples} from {count}."),
    "sheet": ("workbook", "Read the sheet {examples} of {count}; the other sheets are hidden or hold no numbers."),
    "above": ("line", "Skipped {count} above the header."),
    "text": ("line", "Skipped {count} of units, repeated headers or notes: {examples}."),
    "echo": ("column", "Dropped {count} that only repeated {examples}."),
    "remark": ("row", "Ignored a remark at the end of {count}: {examples}."),
    "aligned": ("row", "Placed the cells of {count} by their alignment, with blanks as missing."),
    "mark": ("value", "Kept {count} marked {examples}, without the mark."),
    "bound": ("value", "Read {count} such as {examples} as the bound itself."),
}


class Tally:
    """What reading has met, as counts and a few examples."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, dict[str, None]] = {kind: {} for kind in _NOTES}

    def add(self, kind: str, *examples: str, count: int = 1) -> None:
        self._counts[kind] += count
        for example in examples[: max(4 - len(self._examples[kind]), 0)]:
            self._examples[kind][" ".join(example.split())[:60]] = None

    def notes(self) -> tuple[str, ...]:
        def sentence(kind: str, noun: str, form: str) -> str:
            examples = list(self._examples[kind])
            shown = listed(examples[:3], quote=True) + (" and others" if examples[3:] else "")
            return form.format(count=counted(self._counts[kind], noun), examples=shown)

        return tuple(sentence(kind, *wording) for kind, wording in _NOTES.items() if self._counts[kind])


class Source(NamedTuple):
    """One file's table."""

    path: Path
    header: Header
    batches: Callable[[Tally], Iterator[pa.Table]]  # Trimmed text, under the header's names.
    dates: Collection[str] = ()


def _of_length(cells: pa.Array, length: int) -> np.ndarray:
    """Which cells have so many bytes. Their offsets tell that sooner than Arrow's functions do."""
    edges = np.frombuffer(cells.buffers()[1], "int32", len(cells) + 1, 4 * cells.offset)
    return edges[1:] == (edges[:-1] + length if length else edges[:-1])


def _rows_equal(columns: Sequence[pa.ChunkedArray], cells: Sequence[str]) -> np.ndarray:
    """The numbers of the rows that hold these cells. One column is usually enough to show that there are none."""
    likely = [_of_length(chunk, len(cells[0].encode())) for chunk in columns[0].chunks]
    rows = np.flatnonzero(np.concatenate(likely)) if likely else np.empty(0, int)
    for column, cell in zip(columns, cells, strict=True):
        if not len(rows):
            break
        rows = rows[pc.equal(column.take(rows), cell).to_numpy()]
    return rows


def _without_text(table: pa.Table, header: Header, tally: Tally) -> pa.Table:
    """The table without empty rows, repeated headers, and notes that a spreadsheet has padded to its width."""
    columns, width = table.columns, table.num_columns
    keep = np.ones(len(table), bool)
    keep[_rows_equal(columns, [""] * width)] = False
    for banner in {tuple(banner) for banner in header.banners if len(banner) == width}:
        rows = _rows_equal(columns, banner)
        keep[rows] = False
        tally.add("text", *[" ".join(banner)][: len(rows)], count=len(rows))
    if width > 1:
        alone = _rows_equal(columns[1:], [""] * (width - 1))
        for row, cell in zip(alone, columns[0].take(alone).to_pylist(), strict=True):
            if keep[row] and header.is_text(cell, fits=True):
                keep[row] = False
                tally.add("text", cell)
    return table if keep.all() else table.filter(keep)


def _refuse_total(path: Path, tail: pa.Table) -> None:
    for column in tail.columns:
        word = column[-1].as_py()
        if _TOTAL.fullmatch(word) and pc.sum(pc.equal(column, word)).as_py() == 1:
            raise ValueError(f"The last row of {path} is called {word!r}, so it sums up the others. Delete it.")


def _with_points(text: pa.ChunkedArray) -> pa.ChunkedArray:
    if len(pointed := text.filter(pc.match_substring_regex(text, r"^[-+]?\d*\.\d+$"))):
        raise ValueError(
            f"The file has {pointed[0].as_py()!r} beside numbers with decimal commas, so the point may be a "
            "decimal mark or a thousands separator. Save it with one decimal mark and no separators."
        )
    return pc.replace_substring(text, ",", ".")


def _nulled(text: pa.ChunkedArray, missing: pa.Array | None = None) -> pa.ChunkedArray:
    """With null for these words, or else for empty cells, which are found ten times as fast."""

    def nulled(cells: pa.Array) -> pa.Array:
        absent = _of_length(cells, 0) if missing is None else pc.is_in(cells, missing).to_numpy(zero_copy_only=False)
        if not absent.any():
            return cells
        if cells.offset or cells.null_count:
            return pc.if_else(absent, None, cells)
        valid = pa.py_buffer(np.packbits(~absent, bitorder="little"))
        return pa.Array.from_buffers(cells.type, len(cells), [valid, *cells.buffers()[1:]])

    return pa.chunked_array(map(nulled, text.chunks), text.type)


def _plain_floats(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """None unless each cell is empty or a finite number."""
    try:
        numbers = _nulled(text).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    stored = (np.frombuffer(chunk.buffers()[1], float, len(chunk)) for chunk in numbers.chunks if len(chunk))
    return numbers if all(np.isfinite(values).all() for values in stored) else None  # A cast puts 0 under a null.


class _Column:
    """A column's reader. It takes the first of `types` that fits every cell that it has seen."""

    def __init__(self, name: str, types: list[pa.DataType], missing: pa.Array):
        self.types, self.missing = types, missing
        self.keeps_zeros = name.lower() not in _CALENDAR
        self.marked = self.filled = False
        self.plain = True  # No word has been met, so none is looked for.

    def _numbers(self, text: pa.ChunkedArray, tally: Tally) -> pa.ChunkedArray:
        """Raises ArrowInvalid where the cells don't fit the type."""
        if self.plain and self.types[0] == pa.float64():
            if (numbers := _plain_floats(text)) is not None:
                return numbers
            self.plain = False
        kind, text = self.types[0], _nulled(text, self.missing)
        if kind == pa.int64() and self.keeps_zeros and pc.any(pc.match_substring_regex(text, r"^0[0-9xX]")).as_py():
            raise pa.ArrowInvalid("An identifier keeps its leading zeros.")
        if not self.marked:
            return text.cast(kind)
        # The second pattern is for a gap with a mark. A mark alone is a word, not a gap.
        bare = _nulled(pc.replace_substring_regex(text, MARKS, ""), self.missing.filter(pc.not_equal(self.missing, "")))
        numbers = pc.replace_substring(bare, "\u2212", "-").cast(kind)
        marked = text.filter(pc.not_equal(text, bare))
        is_bound = pc.starts_with(marked, "<")
        marks = pc.replace_substring_regex(marked.filter(pc.invert(is_bound)), r"^.*[\d.]\s*", "")
        for event, cells in ("bound", marked.filter(is_bound)), ("mark", marks):
            tally.add(event, *cells.unique()[:4].to_pylist(), count=len(cells))
        return numbers

    def read(self, text: pa.ChunkedArray, decimal_comma: bool, tally: Tally) -> pa.ChunkedArray:
        self.filled = self.filled or pc.any(pc.not_equal(text, "")).as_py()
        while self.types[0] != pa.string():
            try:
                return self._numbers(_with_points(text) if decimal_comma else text, tally)
            except pa.ArrowInvalid:
                self.marked = not self.marked  # Each type is tried as the cells stand, and then without their marks.
                if not self.marked:
                    whole = self.types.pop(0) == pa.int64() and pc.all(pc.match_substring_regex(text, r"^\d*$")).as_py()
                    del self.types[: int(bool(whole))]  # Digits that are no int64 are an identifier, not a float.
        return _nulled(text)


class Converter:
    """Typed batches of some files. `settled` is false after a run in which a late cell changed a column's type."""

    def __init__(self, sources: Sequence[Source], missing_words: Sequence[str]):
        first, *names = ([name for name in source.header.names if name != source.header.echo] for source in sources)
        for source, own in zip(sources[1:], names, strict=True):
            check_same_columns(sources[0].path, first, source.path, own)
        spellings = {spell(word) for word in MISSING_WORDS for spell in (str.lower, str.upper, str.title)}
        missing, labels = pa.array(sorted({*spellings, "NaN", *missing_words})), named_labels(first)

        def types(name: str) -> list[pa.DataType]:
            if any(name in source.dates for source in sources):
                return [pa.timestamp("us"), pa.string()]
            return [pa.int64()] * (name in labels) + [pa.float64(), pa.string()]

        self.sources, self.settled = sources, False
        self.columns = {name: _Column(name, types(name), missing) for name in first}

    def _rows(self, source: Source, tally: Tally) -> Iterator[pa.Table]:
        header, last = source.header, None
        for batch in source.batches(tally):
            if len(table := _without_text(batch, header, tally)):
                yield (last := table)
        if last is None:
            tally.add("empty", source.path.name)
            return
        _refuse_total(source.path, last)
        tally.add("above", count=header.above)
        if header.echo:
            tally.add("echo", header.names[0])

    def batches(self, tally: Tally) -> Iterator[pa.Table]:
        schema = None
        self.settled = True
        for source in self.sources:
            comma = source.header.decimal_comma
            for text in read_ahead(self._rows(source, tally)):
                table = pa.table({name: column.read(text[name], comma, tally) for name, column in self.columns.items()})
                schema = table.schema if schema is None else schema
                self.settled &= table.schema.equals(schema)
                if self.settled:
                    yield table

    def used_names(self) -> list[str]:
        """The columns but for those with neither a name nor a cell, such as a delimiter at each line's end makes."""
        return [
            name for name, column in self.columns.items() if column.filled or name not in self.sources[0].header.spare
        ]
