"""Which reader a container or a list of files goes to."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from jaxbiplot.tables.arrays import DeviceStore, JaxStore, from_array
from jaxbiplot.tables.clusters import from_dask_array, from_dask_frame, on_cluster
from jaxbiplot.tables.finding import File, Found, format_of, pure
from jaxbiplot.tables.remote import Remote, fetch
from jaxbiplot.tables.stations import open_stations
from jaxbiplot.tables.store import Opened, Piece, Store
from jaxbiplot.tables.stored import open_npy
from jaxbiplot.wording import listed


def libraries_of(source: Any) -> set[str]:
    """Libraries are told apart by name, so that none is imported for data that isn't theirs."""
    return {kind.__module__.partition(".")[0] for kind in type(source).__mro__}


def one_format(files: Sequence[File]) -> str:
    formats = set(map(format_of, files))
    if "unknown" in formats:
        suffix = next(pure(file).suffix for file in files if format_of(file) == "unknown")
        advice = (
            "Open a saved fit with `load`." if suffix == ".npz" else "Open them with pandas or xarray, and pass that."
        )
        raise ValueError(f"{suffix} files cannot be read. {advice}")
    if len(formats) > 1:
        raise ValueError(
            f"Files that are read together must be of one format, and these are {listed(sorted(formats))}."
        )
    return formats.pop()


def open_files(found: Found, client: Any, text: dict[str, Any], quality: dict[str, bool]) -> Opened:
    """`text` are the arguments of `open_delimited`, and `quality` those of `open_stations`."""
    files, kind = found.files, one_format(found.files)
    in_place = kind == "Parquet" and all(isinstance(file, Path) or file.streams for file in files)
    paths, scratch = (cast(list[Path], files), None) if in_place else fetch(files)
    if kind == ".npy":
        if len(files) > 1:
            raise ValueError("Only one .npy file can be read at a time. Join them, or save them as Parquet.")
        return Opened(open_npy(paths[0], scratch))
    if kind == "Parquet":
        from jaxbiplot.tables.parquet import open_parquet

        opener = partial(open_parquet, root=found.root if in_place else None, scratch=scratch)
    elif opened := open_stations(paths, **quality):
        return opened
    else:
        from jaxbiplot.tables.sheets.delimited import open_delimited

        opener = partial(open_delimited, **text)
    if client is None or len(paths) == 1 or scratch is not None:
        return opener(paths)
    sizes = [file.size() if isinstance(file, Remote) else file.stat().st_size for file in files]
    filled = [(path, size) for path, size in zip(paths, sizes, strict=True) if size or kind == "Parquet"]
    return on_cluster(filled, opener if kind == "Parquet" else partial(_in_memory, opener), client)


def _in_memory(opener: Any, paths: Sequence[Path]) -> Opened:
    """Dask spills and moves what its workers hold, and a scratch file would not move with it."""
    opened = opener(paths)
    store = opened.store
    return opened._replace(store=store if isinstance(store, Piece) else next(store.pieces(store.n_rows)))


def open_container(source: Any, client: Any) -> Opened:
    libraries = libraries_of(source)
    if "scipy" in libraries and hasattr(source, "tocsr"):
        from jaxbiplot.tables.sparse import from_sparse

        return Opened(from_sparse(source), na_values=())  # A column's only stored value could pass for a code.
    if libraries & {"dask", "dask_expr"} and hasattr(source, "ndim"):
        return Opened((from_dask_array if hasattr(source, "chunks") else from_dask_frame)(source, client))
    return Opened(_in_this_process(source, libraries))


def _in_this_process(source: Any, libraries: set[str]) -> Store:
    if libraries & {"jax", "jaxlib"}:
        on_host = all(device.platform == "cpu" for device in source.devices())
        return from_array(source, JaxStore if on_host else DeviceStore)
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
