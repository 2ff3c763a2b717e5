"""`read`: from whatever the user has to a Table."""

import glob
import os
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxbiplot.tables.arrays import DeviceStore, JaxStore, from_array
from jaxbiplot.tables.store import Opened, Store
from jaxbiplot.tables.stored import open_npy
from jaxbiplot.tables.table import Table, check_variables, file_stamps, guess_variables

_PARQUET = {".parquet", ".parq", ".pq"}
_TEXT = {".csv", ".tsv"}
_NOT_YET = {".xlsx", ".xls", ".nc", ".zarr", ".npz", ".json", ".zip", ".h5", ".feather"}


def read(source: Any, variables: Any = None, *, labels: Any = None, na_values: Any = None) -> Table:
    """Open a table without loading more of it than is needed.

    Args:
        source: A NumPy or JAX array; a pandas, Polars or Arrow table; a Parquet, CSV or `.npy` file; a glob, a folder
            or a list of such files; or a Table.
        variables: The columns to analyze. By default, the numeric ones whose names don't mark them as labels.
        labels: Columns to keep out of the variables, besides.
        na_values: Numbers that mean "missing", and in a CSV file words too. Giving any list, even an empty one,
            turns off the search for well-known codes such as -9999.
    """
    labels = as_list(labels)
    codes, words = _split_codes(na_values)
    if isinstance(source, Table):
        table = source if codes is None else replace(source, na_values=codes)
        table = table if variables is None else table.with_variables(as_list(variables))
    else:
        paths, root = find_files(source)
        stamps = file_stamps(paths)
        store, indexes, notes, own = _open_files(paths, root, words) if paths else Opened(_open_container(source))
        name = _describe(source, paths, root)
        if store.n_rows == 0:
            raise ValueError(f"{name} has no rows.")
        if variables is None:
            chosen = guess_variables(store, [*labels, *indexes])
        else:
            chosen = check_variables(store, as_list(variables))
        table = Table(store, chosen, name, own if codes is None else codes, stamps, notes)
    return table.without(labels) if labels else table


def as_list(names: Any) -> list[Hashable]:
    """None, one name or several, as a list."""
    if names is None:
        return []
    if hasattr(names, "tolist"):
        names = names.tolist()
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def _split_codes(na_values: Any) -> tuple[tuple[float, ...] | None, list[str]]:
    if na_values is None:
        return None, []
    codes, words = [], []
    for value in as_list(na_values):
        try:
            codes.append(float(str(value)))
        except ValueError:
            words.append(str(value))
    # Naming only a word says nothing about numeric codes, so the search for those stays on.
    return (None if words and not codes else tuple(codes)), words


def _describe(source: Any, paths: Sequence[Path], root: Path | None) -> str:
    if len(paths) == 1 and root is None:
        return paths[0].name
    if paths:
        return f"{root.name} ({len(paths):,} files)" if root else f"{len(paths):,} files"
    return "the array" if hasattr(source, "ndim") and not hasattr(source, "columns") else "the table"


def find_files(source: Any) -> tuple[list[Path], Path | None]:
    """The files that a path, glob, folder or list of them stands for; and the folder, where it is a single one."""
    patterns = source if isinstance(source, list | tuple) else [source]
    if not patterns or not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        return [], None
    paths: list[Path] = []
    for pattern in patterns:
        path = Path(pattern).expanduser().absolute()
        if path.is_dir():
            found = _files_within(path)
        elif path.exists():
            found = [path]
        else:
            found = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
            found = [match for match in found if match.is_file()]
        if not found:
            problem = "holds no Parquet or CSV files" if path.is_dir() else "does not exist or matches no file"
            raise FileNotFoundError(f"{pattern} {problem}.")
        paths += sorted(found, key=_natural_order)
    return paths, path if len(patterns) == 1 and path.is_dir() else None


def _files_within(folder: Path) -> list[Path]:
    visible = [
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    ]
    parquet = [path for path in visible if path.suffix.lower() in _PARQUET]
    return parquet or [path for path in visible if _TEXT & {suffix.lower() for suffix in path.suffixes[-2:]}]


def _natural_order(path: Path) -> list[Any]:
    """So that part-2 comes before part-10."""
    return [int(run) if position % 2 else run for position, run in enumerate(re.split(r"(\d+)", str(path)))]


def _open_files(paths: list[Path], root: Path | None, missing_words: list[str], **station_options: Any) -> Opened:
    suffixes = {path.suffix.lower() for path in paths}
    if unsupported := suffixes & _NOT_YET:
        raise ValueError(f"{min(unsupported)} files cannot be read. Use Parquet, CSV or .npy, or pass a data frame.")
    if suffixes <= _PARQUET:
        from jaxbiplot.tables.parquet import open_parquet

        return open_parquet(paths, root)
    if suffixes == {".npy"} and len(paths) == 1:
        return Opened(open_npy(paths[0]))
    if suffixes & {*_PARQUET, ".npy"}:
        raise ValueError("Files that are read together must be all Parquet or all CSV.")
    from jaxbiplot.tables.delimited import open_delimited

    return open_delimited(paths, missing_words)


def _open_container(source: Any) -> Store:
    # Libraries are told apart by name, so that none is imported for data that isn't theirs.
    libraries = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    if libraries & {"jax", "jaxlib"}:
        on_host = all(device.platform == "cpu" for device in source.devices())
        return from_array(source, JaxStore if on_host else DeviceStore)
    if unsupported := libraries & {"xarray", "dask", "scipy"}:
        raise TypeError(f"{min(unsupported)} objects cannot be read. Pass a NumPy array, a data frame or a file.")
    if "polars" in libraries or "pyarrow" in libraries:
        import pyarrow as pa

        from jaxbiplot.tables.arrow import ArrowStore, PolarsStore

        if "polars" in libraries and hasattr(source, "columns") and hasattr(source, "to_arrow"):
            return PolarsStore(source.to_arrow())
        if "pyarrow" in libraries and hasattr(source, "__arrow_c_stream__"):
            return ArrowStore(pa.table(source))
        raise TypeError(f"A {type(source).__name__} cannot be read. Collect it into a table, or pass its files.")
    if "pandas" not in libraries and not isinstance(source, Mapping):
        if not hasattr(source, "__array__") and not isinstance(source, list | tuple):
            raise TypeError(f"A {type(source).__name__} cannot be read. Pass an array, a data frame or a path.")
        source = source if isinstance(source, np.ma.MaskedArray) else np.asarray(source)
        if source.dtype.kind not in "OU" and source.dtype.names is None:
            return from_array(source)
    import pandas as pd

    from jaxbiplot.tables.frames import FrameStore

    frame = source if isinstance(source, pd.DataFrame) else pd.DataFrame(source)
    return FrameStore(frame, list(range(frame.shape[1])))
