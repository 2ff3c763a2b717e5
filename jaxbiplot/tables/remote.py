"""Files behind a URL, through fsspec."""

import shutil
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from jaxbiplot.tables.scratch import Scratch

_WHOLE_FILES_ONLY = {"http", "https", "ftp"}  # Their servers may not give a part of a file.


@dataclass(frozen=True)
class Remote:
    """It shows as its path alone, since a URL may hold a password or a signature."""

    system: Any
    location: str

    @property
    def path(self) -> PurePosixPath:
        return PurePosixPath(unquote(urlsplit(self.location).path) if "://" in self.location else self.location)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def streams(self) -> bool:
        """Whether parts of it can be read in place."""
        protocols = self.system.protocol
        return not _WHOLE_FILES_ONLY & ({protocols} if isinstance(protocols, str) else set(protocols))

    def __str__(self) -> str:
        return str(self.path)

    def open(self, mode: str) -> Any:
        return self.system.open(self.location, mode, **({} if self.streams else {"block_size": 0}))

    def size(self) -> int:
        return int(self.system.size(self.location) or 0)

    def stamp(self) -> Hashable:
        if not self.streams:  # It is read from a copy, and a signed address soon expires.
            return 0
        self.system.invalidate_cache(self.location)
        found = self.system.info(self.location)
        return tuple(str(found.get(key)) for key in ("size", "ETag", "etag", "mtime", "generation", "created"))


def find_remote(url: str, options: dict[str, Any]) -> tuple[list[Remote], Remote | None]:
    """The files that a URL stands for, and the folder if it is one. A Zarr store counts as a file."""
    from fsspec.core import url_to_fs

    try:
        system, location = url_to_fs(url, **options)
    except ImportError as error:
        raise ModuleNotFoundError(f"{url.partition(':')[0]} addresses need another package. {error}") from None
    given = Remote(system, location)
    if given.path.suffix.lower() == ".zarr":
        return [given], None
    if "*" in str(given.path):
        return [Remote(system, match) for match in system.glob(location)], None
    if given.streams and system.isdir(location):
        return [Remote(system, match) for match in system.find(location)], given
    if not system.exists(location):
        raise FileNotFoundError(f"{given} does not exist on its server, or the server refuses it or cannot be reached.")
    return [given], None


def fetch(files: Sequence[Any]) -> tuple[list[Path], Scratch | None]:
    """Local files as they are, and copies of the others, which last as long as the scratch folder does."""
    if not any(isinstance(file, Remote) for file in files):
        return list(files), None
    scratch, paths = Scratch(), list(files)
    for number, file in enumerate(files):
        if isinstance(file, Remote):
            paths[number] = scratch.path / str(number) / file.name
            paths[number].parent.mkdir()
            try:
                with file.open("rb") as source, paths[number].open("wb") as target:
                    shutil.copyfileobj(source, target, 1 << 22)
            except Exception as error:  # Each protocol has its own kinds, and their text may hold the whole URL.
                raise OSError(f"The download of {file} failed ({type(error).__name__}).") from None
    return paths, scratch
