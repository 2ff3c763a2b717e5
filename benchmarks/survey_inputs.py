"""The main job through every kind of input: plain, and with gaps, weights or groups.

The peer decodes the input into an array with its own library, and does the job in NumPy. It fills gaps with means,
which is a cheaper job and a wrong one. The cost of a kind is our time over 1.5 times that for an array, plus
the decoding. The floor is the decoding, two passes, and writing the result.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import dask.dataframe as dd
import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import xarray as xr

import jaxbiplot as jb
import survey_data as data
from machine import floor

HEADINGS = (
    "Job",
    "Rows",
    "jaxbiplot, ms",
    "Peer, ms",
    "Of it, decoding",
    "Speed-up",
    "Cost of the kind",
    "Over the floor",
    "Error",
)


def _arrow(x: np.ndarray) -> pa.Table:
    return pa.Table.from_pandas(data.frame(x), preserve_index=False)


def _from_arrow(table: pa.Table) -> np.ndarray:
    return table.to_pandas().to_numpy()


def _written(write: Callable[..., None], name: str, x: np.ndarray, folder: Path) -> Path:
    write(_arrow(x), folder / name)
    return folder / name


# For each kind: how to make it from the array and a folder, how to decode it, and the array that it is compared with.
KINDS: dict[str, tuple[Callable[..., Any], Callable[[Any], np.ndarray], str]] = {
    "NumPy": (lambda x, _: x, np.asarray, "NumPy"),
    "NumPy float64": (lambda x, _: x.astype(float), np.asarray, "NumPy float64"),
    "NumPy, by column": (lambda x, _: np.asfortranarray(x), np.asarray, "NumPy"),
    "NumPy float64, by column": (lambda x, _: x.astype(float, "F"), np.asarray, "NumPy float64"),
    "NumPy int16": (lambda x, _: np.nan_to_num(10 * x, nan=-9999).astype("int16"), data.floats, "NumPy float64"),
    "JAX": (lambda x, _: jax.numpy.asarray(x), np.asarray, "NumPy"),
    "pandas": (lambda x, _: data.frame(x), pd.DataFrame.to_numpy, "NumPy"),
    "pandas, nullable": (
        lambda x, _: data.frame(x).astype("Float32"),
        lambda frame: frame.to_numpy("float32", na_value=np.nan),
        "NumPy",
    ),
    "Polars": (lambda x, _: pl.from_arrow(_arrow(x)), pl.DataFrame.to_numpy, "NumPy"),
    "Arrow": (lambda x, _: _arrow(x), _from_arrow, "NumPy"),
    "Parquet": (partial(_written, pq.write_table, "x.parquet"), lambda path: _from_arrow(pq.read_table(path)), "NumPy"),
    "CSV": (
        partial(_written, pyarrow.csv.write_csv, "x.csv"),
        lambda path: _from_arrow(pyarrow.csv.read_csv(path)),
        "NumPy float64",
    ),
    "xarray": (lambda x, _: xr.DataArray(x, dims=("time", "level")), np.asarray, "NumPy"),
    "Dask array": (lambda x, _: da.from_array(x, (1 << 20, -1)), np.asarray, "NumPy"),
    "Dask frame": (
        lambda x, _: dd.from_pandas(data.frame(x), chunksize=1 << 20),
        lambda frame: frame.compute().to_numpy(),
        "NumPy",
    ),
}


def _done(result: Any) -> Any:
    return result.compute() if hasattr(result, "compute") else jax.block_until_ready(result)


def _jobs(rows: int) -> dict[str, tuple[Callable[..., Any], Callable[..., Any]]]:
    weights, groups = np.random.default_rng(2).random(rows), data.groups(rows)
    return {
        "pca": (lambda x: _done(jb.pca(x).project()), data.numpy_pca),
        "pca, 2% gaps": (lambda x: _done(jb.pca(x).project()), lambda x: data.numpy_pca(data.mean_filled(x))),
        "pca, weights": (
            lambda x: _done(jb.pca(x, weights=weights).project()),
            partial(data.numpy_pca, weights=weights),
        ),
        "cva": (lambda x: _done(jb.cva(x, groups).coordinates()), partial(data.numpy_cva, codes=groups)),
    }


def survey(options: Any, folder: Path, seconds: Callable[..., float]) -> Iterator[tuple[float, list[str]]]:
    for rows in options.rows:
        for job, (ours, peer) in _jobs(rows).items():
            chosen, times = [kind for kind in KINDS if options.only.search(f"{job}: {kind}")], {}
            x = data.numbers(rows, options.width, 0.02 * ("gaps" in job)) if chosen else None
            for kind in chosen:
                make, decode, like = KINDS[kind]
                given = make(x, folder)
                times[kind], decoding = seconds(partial(ours, given)), seconds(partial(decode, given), 0.2)
                other = decoding + seconds(partial(peer, decode(given)))
                cost = f"{times[kind] / (1.5 * times[like] + decoding):.2f}" if like != kind and like in times else ""
                found, array = data.columns(ours(given)), decode(given)
                least = decoding + floor(array, 2, sum(column.nbytes for column in found))
                over = f"{times[kind] / least:,.1f}x" if rows >= 10**6 else ""
                error = data.error(found, data.columns(ours(array.astype(float))))
                cells = [f"{job}: {kind}", f"{rows:,}", *map(data.ms, (times[kind], other, decoding))]
                print(*cells, file=sys.stderr)
                yield (-rows, other / times[kind]), [*cells, f"{other / times[kind]:.2f}x", cost, over, error]
