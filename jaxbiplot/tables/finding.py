"""From paths, globs, folders and URLs to a list of files, and the format that a file's name gives it."""

import glob
import os
import re
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from jaxbiplot.tables.remote import Remote, find_remote
from jaxbiplot.tables.stations import has_station_name

File = Path | Remote
_SUFFIXES = {
    "Parquet": ".parquet .parq .pq",
    "NetCDF": ".nc .nc3 .nc4 .cdf .netcdf",
    "Zarr": ".zarr",
    ".npy": ".npy",
    "unknown": ".npz .json .h5 .hdf5 .feather .grib .grib2 .grb",
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


class Found(NamedTuple):
    files: list[File]
    root: File | None  # The folder, where that is all that was given.

    @property
    def name(self) -> str:
        if self.root is not None:
            return f"{self.root.name} ({len(self.files):,} files)"
        return self.files[0].name if len(self.files) == 1 else f"{len(self.files):,} files"


def pure(file: File) -> PurePath:
    return file.path if isinstance(file, Remote) else file


def format_of(file: File) -> str:
    """A key of `_SUFFIXES`, or "text" for all that is told apart by its content."""
    by_name = _FORMATS.get(_suffix(pure(file)), "text")
    return "Zarr" if by_name == "text" and isinstance(file, Path) and _is_zarr(file) else by_name


def _suffix(path: PurePath) -> str:
    """NetCDF is often shipped compressed."""
    packed = path.suffix.lower() in (".gz", ".bz2", ".xz", ".zst") and path.stem.lower().endswith(".nc")
    return ".nc" if packed else path.suffix.lower()


def _is_zarr(path: Path) -> bool:
    return path.is_dir() and any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zmetadata"))


def find_files(source: Any, storage_options: dict[str, Any] | None = None) -> Found | None:
    """None where the source is not a path or a list of them. A Zarr store counts as a file."""
    patterns = source if isinstance(source, list | tuple) else [source]
    if not patterns or not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        return None
    files: list[File] = []
    for pattern in patterns:
        remote = isinstance(pattern, str) and re.match(r"[\w+:]+://", pattern)
        found, folder = find_remote(pattern, storage_options or {}) if remote else _find_local(pattern)
        if not (chosen := found if folder is None else _data_files(found, folder)):
            problem = "does not exist or matches no file" if folder is None else "holds no files of data"
            raise FileNotFoundError(f"{pattern.partition('?')[0].rpartition('@')[2] if remote else pattern} {problem}.")
        files += sorted(chosen, key=_natural_order)
    return Found(files, folder if len(patterns) == 1 else None)


def _find_local(pattern: Any) -> tuple[list[Any], Any]:
    path = Path(pattern).expanduser().absolute()
    if path.is_dir() and not _is_zarr(path):
        return [file for file in path.rglob("*") if file.is_file()], path
    if path.exists():
        return [path], None
    matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    return [match for match in matches if match.is_file() or _is_zarr(match)], None


def _data_files(files: list[Any], folder: File) -> list[Any]:
    """A folder's Parquet files; or else those of its commonest kind, so that a readme or a list of stations is not."""
    depth = len(pure(folder).parts)
    kinds: dict[str, list[Any]] = {"Parquet": [], "CSV": [], "stations": [], "NetCDF": [], "other": []}
    for file in files:
        path = pure(file)
        suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
        if any(part.startswith((".", "_", "~$")) for part in path.parts[depth:]):
            continue
        if (named := _FORMATS.get(_suffix(path))) in kinds:
            kinds[named].append(file)
        elif suffixes & {".csv", ".tsv"}:
            kinds["CSV"].append(file)
        elif has_station_name(Path(path.name)):
            kinds["stations"].append(file)
        elif suffixes & {".txt", ".xlsx", ".xls", ".ods", ".zip"} and not path.name.lower().startswith(
            ("readme", "metadaten")
        ):
            kinds["other"].append(file)
    other = kinds.pop("other")
    return kinds["Parquet"] or max(kinds.values(), key=len) or other


def _natural_order(file: File) -> list[Any]:
    """So that part-2 comes before part-10."""
    return [int(run) if position % 2 else run for position, run in enumerate(re.split(r"(\d+)", str(file)))]
