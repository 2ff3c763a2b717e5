"""The bytes of a file that may be compressed, or be one member of a zip archive."""

import lzma
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from jaxbiplot.tables.arrow import naming
from jaxbiplot.tables.scratch import Scratch
from jaxbiplot.wording import listed

_TEXT = "a regular UTF-8 text"
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_NOT_A_TABLE = re.compile(r"(read_?me|licen[cs]e|metadat).*|.*\.(html?|pdf|xml|json|md|docx?|png)", re.IGNORECASE)


@contextmanager
def _unpacking(path: Path, kind: str) -> Iterator[None]:
    with naming(path, kind):
        try:
            yield
        except (BadZipFile, lzma.LZMAError, zlib.error, EOFError, NotImplementedError) as error:
            raise OSError(error) from None


class Packed(NamedTuple):
    path: Path
    member: str | None = None

    @property
    def suffix(self) -> str:
        """That of the unpacked file, in lower case."""
        name = PurePath((self.member or self.path.name).lower())
        return PurePath(name.stem).suffix if name.suffix in {*_CODECS, ".xz"} else name.suffix

    @contextmanager
    def open(self, kind: str = _TEXT) -> Iterator[Any]:
        """A binary stream. A failure to unpack or parse it is an error that says it is not of this kind."""
        with _unpacking(self.path, kind), ExitStack() as stack:
            if self.member:
                yield stack.enter_context(stack.enter_context(ZipFile(self.path)).open(self.member))
            elif native := self._native():
                yield stack.enter_context(native)
            else:
                yield stack.enter_context(lzma.open(self.path))

    def _native(self) -> pa.NativeFile | None:
        suffix = self.path.suffix.lower()
        return None if suffix in (".zip", ".xz") else pa.input_stream(self.path, compression=_CODECS.get(suffix))

    @contextmanager
    def for_arrow(self) -> Iterator[Any]:
        """What Arrow can read ahead in. After an error, its threads would abort the process over a Python stream."""
        with naming(self.path, _TEXT):
            if native := self._native():
                yield native  # It closes when the last of those threads lets go of it.
                return
            scratch = Scratch()
            with self.open() as stream, (scratch.path / "text").open("wb") as copy:
                shutil.copyfileobj(stream, copy)
            yield scratch.path / "text"


def find_table(path: Path) -> Packed:
    """The file itself, or the one table in a zip archive."""
    if path.suffix.lower() != ".zip":
        return Packed(path)
    with _unpacking(path, "a zip"), ZipFile(path) as archive:
        if any(member.flag_bits & 1 for member in archive.infolist()):
            raise ValueError(f"{path} needs a password. Unzip it first.")
        names = {member: PurePath(member).name for member in archive.namelist() if not member.endswith("/")}
    names = {member: name for member, name in names.items() if not name.startswith(".")}
    tables = [member for member, name in names.items() if name.startswith("produkt_")]
    tables = tables or [member for member, name in names.items() if not _NOT_A_TABLE.fullmatch(name)] or list(names)
    if len(tables) != 1:
        raise ValueError(
            f"{path} should hold one table, but holds {listed(names, 20) or 'nothing'}. "
            "Unzip it, and pass the files to read."
        )
    return Packed(path, tables[0])
