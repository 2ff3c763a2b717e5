"""Output files, written whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


def check_destination(path: Path, sources: Iterable[Path] = ()) -> None:
    """Refuse a path that cannot be written, or that is one of the inputs, before any work is spent on it."""
    if path.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if path.exists() and any(path.samefile(source) for source in sources):
        raise ValueError(f"Cannot write {path}: it is the file being read. Choose another name.")


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A scratch path beside `path`, which takes its place once the block ends without an error."""
    check_destination(path)
    path = Path(os.path.realpath(path))  # Write through a link, as `open` would.
    scratch = path.with_name(f".{secrets.token_hex(6)}.part{path.suffix}")
    try:
        yield scratch
        if path.exists():
            scratch.chmod(path.stat().st_mode)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
