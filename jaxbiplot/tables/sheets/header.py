"""Finding a table among the first lines of a text file or a sheet: its width, its header, and what is not a row."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice, pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

from jaxbiplot.tables.roles import MARKS, MISSING_WORDS, names_a_label

_NUMBER = re.compile(r"[-+\u2212]?(\d+([.,]\d+|\.)?|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_KEY = re.compile(r"[-+.]?\d[\d\WTZ]*")  # A number, a date or a time.
_COMMENT = re.compile(r"[#%]+(\s|$)|(sources?|notes?|quelle|bron)\s*:|©|\*+\s*[^\W\d]", re.IGNORECASE)
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[°%].*|[\w.]+/[a-z]{1,3}[\d²³]?|([\d.]+ ?)?("
    r"[dD]eg(rees?)?[ _.]?\w*|[CFK]|[mckµn]?m[23²³]?|[hk]?Pa|mb(ar)?|in(ch(es)?)?|ft|[mk]?g|pp[mb]v?|[kM]?[WJ]|"
    r"s|sec|min|h|hrs?|hours|days|years|kn|kts?|knots|mph|percent|UTC|oktas?)"
)
_HEAD_RECORDS = 200
_ENOUGH_ROWS = 20  # So many rows of numbers show where the header is.


class Record(NamedTuple):
    line: int  # That it ends on, from 1.
    cells: list[str]


class Header(NamedTuple):
    line: int  # The rows begin after this one.
    names: list[str]  # One for each cell of a row.
    spare: set[str]  # Columns without a name, which are dropped if they are empty.
    echo: str | None  # A last column that repeats the first, as the year does in a printed table.
    banners: list[list[str]]  # The header, its units and the lines above it. They may come again among the rows.
    above: int  # How many lines of text lie above it.
    keyed: bool  # Whether each row begins with a number or a date.
    decimal_comma: bool

    def is_text(self, line: str, *, fits: bool) -> bool:
        """Whether a line is a comment or a footnote. `fits` says that it has as many cells as a row."""
        words = re.findall(r"[^\s,;|\"]+", line)
        if not words or _COMMENT.match(line.lstrip(' \t"')):
            return True
        numbers = sum(map(is_number, words))
        if 2 * numbers >= len(words) or (numbers and not re.search(r"[^\W\d]{3}", line)):
            return False
        if self.keyed:
            return is_word(words[0]) and not _KEY.fullmatch(words[0])
        return not fits and len(words) > 1 and not re.search(r"[\d,;|\t]", line)


@lru_cache(1 << 12)
def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _NUMBER.fullmatch(re.sub(MARKS, "", cell)))


def is_word(cell: str) -> bool:
    """Whether a cell is neither a number nor missing."""
    return not is_number(cell) and cell.lower().rstrip("#$") not in MISSING_WORDS


def first_records(records: Iterable[Record]) -> list[Record]:
    """Enough records to judge a table by, without the blank ones."""
    head, wanted = [], _HEAD_RECORDS
    for record in records:
        if any(record.cells):
            head.append(record)
            wanted -= not record.cells[0].startswith("#")
        if not wanted:
            break
    return head


def usual_width(records: Sequence[Record]) -> int:
    """How many cells a row has. Records count by the numbers in them, so that a long preamble does not."""
    weights: dict[int, float] = defaultdict(float)
    for _, cells in records:
        if not _COMMENT.match(cells[0]):
            weights[len(cells)] += sum(map(is_number, cells[:50])) ** 2 / len(cells[:50]) + 0.05 * (len(cells) > 1)
    return max(weights, key=lambda width: (weights[width], width), default=len(records[-1].cells))


def _is_units(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell.strip("-#")]
    if not filled:
        return any("----" in cell for cell in cells) or (
            not cells[0] and set(cells) == {"", "-"}
        )  # A rule, or no units.
    return not any(map(_KEY.fullmatch, filled)) and 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in filled) >= len(
        filled
    )


class _Head:
    """The first records, and what those of the usual width show about the columns."""

    def __init__(self, records: list[Record]):
        self.records, self.width = records, usual_width(records)
        wide = [record for record in records if len(record.cells) == self.width]
        dense = (line for line, cells in wide if 2 * sum(map(is_number, cells)) > self.width and cells[0][:1] != "#")
        last = next(islice(dense, _ENOUGH_ROWS, None), wide[-1].line)
        wide = [record for record in wide if record.line <= last]
        # A title is followed by empty cells where a spreadsheet saved it. The header is about as full as the data.
        fullest = max(sum(map(bool, cells)) for _, cells in wide)
        self.full = [record for record in wide if 2 * sum(map(bool, record.cells)) > fullest]
        counted = [cells for _, cells in wide if any(map(is_number, cells)) and not _COMMENT.match(cells[0])]
        self.numeric = [
            position
            for position, column in enumerate(zip(*counted, strict=True))
            if sum(map(is_number, column)) >= max(sum(map(is_word, column)), 1)
        ]
        self.rows = [record for record in wide if self.is_row(record.cells)]
        keys = [cells[0] for _, cells in self.rows[len(self.rows) // 4 :] if cells[0]]
        self.keyed = bool(keys) and all(map(_KEY.fullmatch, keys))

    def count(self, cells: list[str]) -> tuple[int, int]:
        """The numbers and the words that a record has in the columns of numbers."""
        own = [cells[position] for position in self.numeric if position < len(cells)]
        return sum(map(is_number, own)), sum(map(is_word, own))

    def is_row(self, cells: list[str]) -> bool:
        numbers, words = self.count(cells)
        return numbers > words and not _COMMENT.match(cells[0])

    def is_filler(self, cells: list[str]) -> bool:
        """Whether a record that lies between the header and the rows is units, or a rule."""
        if len(cells) != self.width or not any(map(is_word, cells)):
            return _is_units(cells)
        numbers, words = self.count(cells)
        return words > 0 and (_is_units(cells) or (self.keyed and not cells[0] and not numbers))

    def worded_header(self) -> Record | None:
        """The record with words above the columns of numbers, if it comes before the first well-filled row."""
        if not self.rows:
            return None
        most = max(self.count(cells)[0] for _, cells in self.rows)
        solid = next(line for line, cells in self.rows if 2 * self.count(cells)[0] > most)
        run: list[Record] = []
        for record in takewhile(lambda record: record.line <= solid, self.records):
            cells = record.cells
            keyed = self.keyed and _KEY.fullmatch(cells[0])
            if run and (self.is_filler(cells) or cells == ["#"]):
                continue
            if len(cells) == self.width and 2 * self.count(cells)[1] > len(self.numeric) and not keyed:
                run.append(record)
            elif run and (keyed or self.is_row(cells) or not self.count(cells)[1]):
                break
            else:
                run = []
        # Of several, one that begins as a row would may be a row with words for its numbers, so the first is safer.
        distinct = [record for record in run if len(set(record.cells)) == self.width]
        labeled = [record for record in distinct if record.cells[0] and names_a_label(record.cells[0])]
        plain = [record for record in run if not _COMMENT.match(record.cells[0])]
        named = [record for record in labeled if record.cells[0].isalpha()]
        choices = ((labeled[-1:] or distinct[-1:]) if self.keyed else named[-1:]) or plain or run[-1:]
        return choices[0] if choices else None


def _is_data(first: list[str], numeric: list[int]) -> bool:
    """Whether the first record is a row of data, because it has numbers wherever the rows below have."""
    numbers = [first[position] for position in numeric if first[position].lower() not in MISSING_WORDS]
    if not numbers:
        return bool(numeric) and not any(map(is_word, first))
    if not all(map(is_number, numbers)) or first in (["", "0"], ["", "0", "1"]):
        return False
    # Years, wavelengths or 0, 1, 2 as names: whole numbers in even, rising steps.
    if len(numbers) > 2 and all(map(str.isdecimal, numbers)):
        steps = {int(b) - int(a) for a, b in pairwise(numbers)}
        if len(steps) == 1 and steps.pop() > 0:
            return False
    return not any(names_a_label(cell) and cell.isalpha() for cell in first)


def _uneven_header(path: Path, head: _Head, cells: list[str], ragged: bool) -> list[str]:
    """The names in a header that is not as wide as the rows."""
    rows = [row for _, row in head.rows]
    beyond = [cell for row in rows for cell in row[len(cells) :]] + cells[head.width :]
    if not any(beyond):  # One of the two ends in a delimiter.
        return (cells + [""] * head.width)[: head.width]
    if ragged and len(cells) < head.width and all(map(is_word, beyond)) and len({row[0] for row in rows}) < len(rows):
        return cells  # Most rows end in a remark.
    if len(cells) == head.width - 1:  # R writes no name above its row names.
        return ["", *cells]
    advice = " Where blanks separate the columns, a name cannot have one." if ragged else ""
    raise ValueError(f"The header of {path} has {len(cells)} fields, and its rows have {head.width}.{advice}")


def _locate(path: Path, head: _Head, ragged: bool) -> tuple[int, list[str] | None]:
    """The line that the rows come after, and the header if there is one."""
    if worded := head.worded_header():
        return worded
    first = head.full[0]
    if ragged and head.rows and not names_a_label(first.cells[0]) and not any(map(is_number, first.cells)):
        # A sentence may have as many words as a row has cells, while the true header further down does not.
        between = [cells for line, cells in head.records if first.line < line < head.rows[0].line]
        first = head.rows[0] if any(names_a_label(cells[0]) for cells in between) else first
    earlier = [record for record in head.records if record.line < first.line and record.cells != ["#"]]
    before = next((record for record in reversed(earlier) if not _is_units(record.cells)), None)
    if not _is_data(first.cells, head.numeric if len(head.records) > 1 else []):
        return first
    if before and any(map(is_word, before.cells)) and head.width / 2 < len(before.cells) != head.width:
        return before.line, _uneven_header(path, head, before.cells, ragged)
    # Without a header, a row with few cells may come first.
    start = next((record for record in earlier if not any(map(is_word, record.cells))), first)
    if any(map(is_word, first.cells)):
        raise ValueError(f"{path} seems to have no header, so its labels cannot be told from its variables. Add one.")
    return start.line - 1, None


def _names(cells: list[str], above: list[str], ragged: bool) -> list[str]:
    """The names without a comment sign. Ranges that are broken over two lines, 24N above -90N, are put together."""
    names = [re.sub(r"^[#%]+\s*" if ragged else r"^#+(?!\s*of )\s*", "", cells[0]), *cells[1:]]
    if above and sum(name.startswith("-") for name in names) == len(above) and len(set(names)) < len(names):
        starts = iter(above)
        return [next(starts) + name if name.startswith("-") else name for name in names]
    return names


def _has_decimal_commas(path: Path, rows: list[list[str]]) -> bool:
    commas = [cell for cells in rows for cell in cells if "," in cell and is_number(cell)]
    points = (cell for cells in rows for cell in cells if "." in cell and is_number(cell))
    if not commas or not all(map(_GROUPED.fullmatch, points)):
        return False
    if all(map(_GROUPED.fullmatch, commas)):
        raise ValueError(
            f"In {path}, {commas[0]!r} may have a decimal comma or a thousands separator. Save it with neither."
        )
    return True


def find_header(path: Path, records: list[Record], *, ragged: bool = False) -> Header:
    """Where the table begins among these records. `ragged` says that blanks separate the cells."""
    head = _Head(records)
    line, cells = _locate(path, head, ragged)
    above = [record.cells for record in records if record.line <= line][: None if cells is None else -1]
    below = [record.cells for record in records if record.line > line]
    rows = [row for row in below if len(row) == head.width]
    names = _names(cells, above[-1] if above else [], ragged) if cells else [f"V{n + 1}" for n in range(head.width)]
    echoes = (
        len(names) > 1
        and names_a_label(names[0])
        and names[0] == names[-1] != ""
        and all(row[0] == row[-1] for row in rows if head.is_row(row))
    )
    spare = {n: f"Unnamed: {n}" for n, name in enumerate(names) if not name or (echoes and n == len(names) - 1)}
    names = [spare.get(position, name) for position, name in enumerate(names)]
    if len(set(names)) < len(names):
        raise ValueError(f"More than one column of {path} is named {Counter(names).most_common(1)[0][0]!r}.")
    banners = [banner for banner in (*above, cells or []) if any(map(is_word, banner))]
    banners = [*banners, *takewhile(head.is_filler, below)] if head.numeric else []
    echo = names[-1] if echoes else None
    return Header(
        line, names, set(spare.values()), echo, banners, len(above), head.keyed, _has_decimal_commas(path, rows)
    )
