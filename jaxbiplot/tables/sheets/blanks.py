"""Tables whose cells are separated by blanks. Arrow splits the regular lines, and the others are read one by one."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxbiplot.tables.sheets.cells import Tally
from jaxbiplot.tables.sheets.header import Header, is_number, is_word

# A comment sign with its first word, a quoted cell, the stars that Fortran runs into the cell before, or any other.
_CELL = re.compile(r'^\s*[#%]+\s+\S+|"[^"]*"(?!\S)|\*{3,}|\S+?(?=\*{3})|\S+')


def split(line: str) -> list[str]:
    if "***" not in line and '"' not in line and not line.lstrip().startswith(("#", "%")):
        return line.split()
    return [cell.strip().strip('"') for cell in _CELL.findall(line)]


def _spans(lines: Sequence[str], width: int) -> np.ndarray | None:
    """Where each column begins and ends, if the whole lines among these are padded so that their cells line up."""
    whole = [line for line in lines if len(split(line)) == width and not all(map(is_word, split(line)))]
    if not any("  " in line for line in whole):
        return None
    cells = np.array([[match.span() for match in _CELL.finditer(line.expandtabs())] for line in whole])
    spans = np.stack([cells[..., 0].min(0), cells[..., 1].max(0)], axis=1)
    return spans if all(left[1] <= right[0] for left, right in pairwise(spans)) else None


class Splitter:
    """The cells of a file's lines. `head` is the first of those below the header."""

    def __init__(self, path: Path, header: Header, head: Sequence[str]):
        self.path, self.header, self.width = path, header, len(header.names)
        self.spans = _spans([line for line in head if not header.is_text(line, fits=True)], self.width)

    def _by_alignment(self, line: str) -> list[str] | None:
        """Each cell under the one column that it overlaps. Words may share a column, and stars may cover several."""
        if self.spans is None:
            return None
        cells, last = [""] * self.width, 0
        for match in _CELL.finditer(line.expandtabs()):
            cell = match[0].strip('"')
            under = np.flatnonzero((self.spans[:, 0] < match.end()) & (match.start() < self.spans[:, 1]))
            if len(under) == 1 and not cells[under[0]]:
                cells[last := under[0]] = cell
            elif is_word(cell) and is_word(cells[last]) and set(under) <= {last}:
                cells[last] += f" {cell}"
            elif cell.strip("*"):
                return None
        return cells

    def _row(self, line: str, tally: Tally) -> list[str]:
        cells, width = split(line), self.width
        if len(cells) == width:
            return cells
        remarked = len(cells) > width and (is_word(cells[width]) or cells[width] in "*#$")
        if remarked and not any(map(is_word, cells[1:width])):
            tally.add("remark", " ".join(cells[width:]))
            return cells[:width]
        if (aligned := self._by_alignment(line)) and (aligned[0] or any(map(is_number, aligned))):
            tally.add("aligned")
            return aligned
        raise ValueError(
            f"{self.path} has {width} columns, but this line has {len(cells)} cells: {line.strip()[:80]!r}. "
            "Where blanks separate the columns, write NA in each gap, and quote a cell that has a blank in it."
        )

    def batches(self, batches: Iterable[pa.Array], tally: Tally) -> Iterator[pa.Table]:
        header, width = self.header, self.width
        heading = None  # A line of words that is wide enough to head another table.
        for lines in batches:
            cells = pc.ascii_split_whitespace(trimmed := pc.ascii_trim_whitespace(lines))
            start = r"^[-+.]?\d[^a-zA-SU-Y\s]*\s" if header.keyed else r"^[^#%*©:\s]+\s"
            regular = pc.and_(pc.equal(pc.list_value_length(cells), width), pc.match_substring_regex(trimmed, start))
            regular = pc.and_not(regular, pc.match_substring(trimmed, '"')).to_numpy(zero_copy_only=False)
            whole, others = np.flatnonzero(regular), np.flatnonzero(~regular)
            mended, headings = {}, {-1: heading} if heading else {}
            for number, line in zip(others.tolist(), lines.take(others).to_pylist(), strict=True):
                if not (words := split(line)):
                    continue
                if words in header.banners or header.is_text(line, fits=len(words) == width):
                    tally.add("text", line)
                    if words not in header.banners and len(words) == width and not words[0].startswith("#"):
                        headings[number] = line
                else:
                    mended[number] = self._row(line, tally)
            numbers = np.concatenate([whole, np.array(list(mended), int)])
            for number, heading in headings.items():
                if (numbers > number).any():
                    raise ValueError(f"{self.path} seems to hold a second table, under {heading.strip()[:80]!r}.")
            flat = cells.values
            starts = cells.offsets.to_numpy()[whole]
            if mended:
                starts = np.concatenate([starts, len(flat) + width * np.arange(len(mended))])[np.argsort(numbers)]
                flat = pa.concat_arrays([flat, pa.array([cell for row in mended.values() for cell in row])])
            yield pa.table([flat.take(starts + column) for column in range(width)], names=header.names)
