"""Fixed-width lines, parsed a character position at a time for all lines at once."""

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from jaxbiplot.tables.stations.files import NEWLINE, Chunk, Files

BLANK = ord(" ")
_FLAGS = 3


def _within(characters: np.ndarray, low: str, high: str) -> np.ndarray:
    return characters - np.uint8(ord(low)) <= ord(high) - ord(low)  # What lies below wraps around.


class Lines:
    """The lines of a chunk that are not blank. Each field that is read adds to `good`, which `check` acts on."""

    def __init__(self, files: Files, chunk: Chunk, width: int):
        self.files, self.chunk = files, chunk
        text = np.frombuffer(chunk.text + bytes(width), "uint8")
        ends = np.flatnonzero(text == NEWLINE)
        starts = np.append(0, ends[:-1] + 1)

        def filled_from(offset: int, doubtful: np.ndarray) -> list[bool]:
            return [bool(chunk.text[starts[line] + offset : ends[line]].strip()) for line in np.flatnonzero(doubtful)]

        kept = text[starts] > BLANK
        kept[~kept] = filled_from(0, ~kept)
        self.numbers, starts, ends = chunk.start + np.flatnonzero(kept), starts[kept], ends[kept]
        lengths = ends - starts
        self.good = lengths <= width
        self.good[~self.good] = np.logical_not(filled_from(width, ~self.good))
        self.rows = sliding_window_view(text, width)[starts]
        self.columns = np.ascontiguousarray(self.rows.T)
        for position in range(lengths.min(initial=width), width):  # Trailing blanks may have been stripped.
            np.putmask(self.columns[position], lengths <= position, BLANK)

    def word(self, start: int, stop: int) -> pa.Array:
        """Letters, digits, `_` and `-`."""
        field = self.columns[start:stop]
        letter = _within(field | np.uint8(32), "a", "z")
        self.good &= (letter | _within(field, "0", "9") | (field == ord("_")) | (field == ord("-"))).all(0)
        offsets = np.arange(len(self.rows) + 1, dtype="int32") * np.int32(stop - start)
        text = np.ascontiguousarray(self.rows[:, start:stop]).reshape(-1)
        return pa.StringArray.from_buffers(len(self.rows), pa.py_buffer(offsets), pa.py_buffer(text))

    def _integers(self, field: np.ndarray) -> np.ndarray:
        """Numbers aligned to the right, from an array of fields by characters by lines."""
        digits = field - np.uint8(ord("0"))
        is_digit, blank, minus = digits <= 9, field == BLANK, field == ord("-")
        followed = blank[:, :-1] | ((is_digit | minus)[:, :-1] & is_digit[:, 1:])
        self.good &= followed.all((0, 1)) & is_digit[:, -1].all(0)
        digits *= is_digit
        values = digits[:, 0].astype("int32")
        for position in range(1, field.shape[1]):
            values *= 10
            values += digits[:, position]
        values *= 1 - 2 * minus.any(1).view("int8")
        return values

    def natural(self, start: int, stop: int) -> np.ndarray:
        """A number that fills its field with digits."""
        self.good &= _within(self.columns[start], "0", "9")
        return self._integers(self.columns[None, start:stop])[0]

    def cells(self, start: int, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values that end the line, with their measurement and quality flags: each `count` by lines."""
        cells = self.columns[start:].reshape(count, (len(self.columns) - start) // count, len(self.rows))
        self.good &= _within(cells[:, -_FLAGS:], " ", "~").all((0, 1))
        return self._integers(cells[:, :-_FLAGS]), cells[:, -_FLAGS], cells[:, 1 - _FLAGS]

    def check(self) -> None:
        if not self.good.all():
            raise self.files.damaged(self.chunk, self.numbers[self.good.argmin()])
