"""Files and the members of archives as runs of whole lines, each of which can be traced to its place."""

import codecs
import io
import re
import tarfile
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from jaxbiplot.tables.arrow import naming
from jaxbiplot.tables.stations import has_station_name
from jaxbiplot.tables.stations.layouts import HEAD_BYTES, Layout, recognize
from jaxbiplot.wording import counted, listed

CHUNK_BYTES = 1 << 21
NEWLINE = ord("\n")
_PADDING_BYTES = 1 << 22
_ARCHIVE = re.compile(r"\.(tar|tgz)\b", re.IGNORECASE)


class Block(NamedTuple):
    """Whole lines of one file."""

    file: str
    text: bytes
    layout: Layout | None  # None for a member of an archive that is something else, such as a readme.
    begins_file: bool


class Chunk(NamedTuple):
    """Whole lines in one layout, from one file or many. Lines are numbered from 0 through all the files."""

    layout: Layout
    text: bytes
    start: int
    files: list[str]
    counts: list[int]  # Of the lines from each file.


@contextmanager
def _archive(path: Path) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(path) as archive:
            yield archive
            # A cut or damaged header ends the listing in silence. Reading on also verifies the checksum.
            rest = archive.fileobj.read(_PADDING_BYTES)
            if not rest or any(rest):
                raise EOFError("its end is missing")
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise OSError(error) from None


def _read(file: str, stream: IO[bytes], size: int) -> Iterator[Block]:
    text = stream.read(size).removeprefix(codecs.BOM_UTF8)
    layout = None
    while True:
        text += stream.readline(CHUNK_BYTES)
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        begins_file, layout = layout is None, layout or recognize(text)
        yield Block(file, text if text.endswith(b"\n") else text + b"\n", layout, begins_file)
        if layout is None or not (text := stream.read(size)):
            return


def _blocks(path: Path, size: int) -> Iterator[Block]:
    with naming(path, "a station"):
        if not _ARCHIVE.search(path.name):
            with io.BufferedReader(pa.input_stream(path)) as stream:
                yield from _read(str(path), stream, size)
            return
        with _archive(path) as archive:
            for member in archive:
                if member.isfile() and not Path(member.name).name.startswith("."):
                    yield from _read(f"{path}/{member.name}", archive.extractfile(member), size)  # type: ignore[arg-type]


def first_layout(paths: Sequence[Path]) -> Layout | None:
    """The first layout to be found in the first few files that are not empty."""
    heads = (block for path in paths for block in _blocks(path, HEAD_BYTES) if not block.text.isspace())
    with suppress(ValueError, OSError):  # The reader that is tried next says what is wrong.
        return next((head.layout for head in islice(heads, 8) if head.layout), None)
    return None


class Files:
    """One reading of some station files. What it has seen beside their data is in its attributes."""

    def __init__(self, paths: Sequence[Path]):
        self.paths = paths
        self.inventories: list[Chunk] = []
        self._empty: list[str] = []
        self._skipped: list[str] = []
        self._starts: list[int] = []
        self._names: list[str] = []

    def _recognized(self) -> Iterator[Block]:
        for path in self.paths:
            for block in _blocks(path, CHUNK_BYTES):
                if block.layout is not None:
                    yield block
                elif block.text.isspace():
                    self._empty.append(block.file)
                elif block.file == str(path) or has_station_name(Path(block.file)):
                    raise ValueError(
                        f"{block.file}, line 1, is damaged or in no station format, unlike the files read with it."
                    )
                else:
                    self._skipped.append(Path(block.file).name)

    def _all_chunks(self) -> Iterator[Chunk]:
        waiting: list[tuple[Block, int]] = []
        size = start = line = 0

        def joined() -> Chunk:
            blocks, counts = zip(*waiting, strict=True)
            text = b"".join(block.text for block in blocks)
            return Chunk(blocks[0].layout, text, start, [block.file for block in blocks], list(counts))

        for block in self._recognized():
            if waiting and (size >= CHUNK_BYTES or block.layout != waiting[0][0].layout):
                yield joined()
                waiting, size, start = [], 0, line
            if block.begins_file:
                self._starts.append(line)
                self._names.append(block.file)
            count = int(np.count_nonzero(np.frombuffer(block.text, "uint8") == NEWLINE))
            waiting.append((block, count))
            size, line = size + len(block.text), line + count
        if waiting:
            yield joined()

    def chunks(self) -> Iterator[Chunk]:
        """The lines of data. Small files are joined, and large ones cut."""
        for chunk in self._all_chunks():
            if chunk.layout is Layout.INVENTORY:
                self.inventories.append(chunk)
            else:
                yield chunk

    def place(self, line: int) -> str:
        file = bisect_right(self._starts, line) - 1
        return f"{self._names[file]}, line {line - self._starts[file] + 1:,}"

    def damaged(self, chunk: Chunk, line: int) -> ValueError:
        text = chunk.text.split(b"\n")[line - chunk.start].decode(errors="replace")
        return ValueError(
            f"{self.place(line)}, is cut short or damaged, or is no {chunk.layout.value} line: {text[:280]!r}. "
            "Download the file again, or delete the line."
        )

    def notes(self) -> list[str]:
        empty = f"Skipped {counted(len(self._empty), 'empty file')}."
        skipped = f"Skipped what is in no station format: {listed(self._skipped, 3)}."
        return [note for note, files in ((empty, self._empty), (skipped, self._skipped)) if files]
