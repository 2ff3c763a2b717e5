"""The cells of some fields as a matrix. Each stored chunk is decoded once, whatever its shape."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np
import xarray as xr

from jaxbiplot.environment import cores, need
from jaxbiplot.progress import progress
from jaxbiplot.tables import scratch
from jaxbiplot.tables.arrays import ArrayStore
from jaxbiplot.tables.clusters import from_dask_array
from jaxbiplot.tables.grids.geometry import Side
from jaxbiplot.tables.store import Store, float_type
from jaxbiplot.tables.stored import Sheet

SLAB_BYTES = 32 << 20


def slab_chunks(variable: xr.Variable) -> dict[Hashable, tuple[int, ...]]:
    """Lengths along each dimension that join whole stored chunks, the last dimensions first, up to `SLAB_BYTES`."""
    stored = variable.encoding.get("preferred_chunks", {})
    chunks = {}
    for dim, size in variable.sizes.items():
        step = min(stored.get(dim, 1), size)
        chunks[dim] = variable.chunksizes.get(dim) or (step,) * (size // step) + (size % step,) * bool(size % step)
    for dim in reversed(variable.dims):
        room = (
            SLAB_BYTES // variable.dtype.itemsize // math.prod(max(chunks[other]) for other in chunks if other != dim)
        )
        joined = [0]
        for length in chunks[dim]:
            if joined[-1] and joined[-1] + length > room:
                joined.append(0)
            joined[-1] += length
        chunks[dim] = tuple(joined)
    return chunks


def load(
    fields: Sequence[xr.Variable], rows: Side, cells: Sequence[Side], names: tuple[str, ...], client: Any
) -> Store:
    dtype = np.result_type(*(float_type(field.dtype) for field in fields))
    first, shape = fields[0], (rows.size, len(names))
    if len(fields) == 1 and isinstance(first._data, np.ndarray):  # In place, if the unit dimensions lie together.
        return ArrayStore(first.transpose(*rows.dims, *cells[0].dims).values.reshape(shape), None, names)
    if client is not None or math.prod(shape) * dtype.itemsize > max(scratch.free_bytes() // 2, scratch.KEPT_BYTES):
        return _by_dask(fields, rows, cells, names, dtype, client)

    # Millions of cells by a few times are kept a time after another, as files have them.
    if first.dims[0] not in rows.dims and len(names) <= min(rows.size, 4096):
        sheet = Sheet(shape[::-1], dtype)
        _copy(fields, rows, cells, lambda row, column, values: sheet.write(column, row, values.T))
        return sheet.store(names, transposed=True)
    if (
        math.prod(shape) * dtype.itemsize > scratch.KEPT_BYTES
        and 0 < (kept := _first_seen(fields, rows, cells)).mean() < 1
    ):
        with suppress(_UnmaskedError):
            sheet = Sheet((rows.size, int(kept.sum())), dtype, spill=True)
            places = np.cumsum(kept) - kept
            _copy(fields, rows, cells, partial(_write_kept, sheet, kept, places))
            return sheet.store(names, np.where(kept, places, -1))
    sheet = Sheet(shape, dtype)
    _copy(fields, rows, cells, sheet.write)
    return sheet.store(names)


class _UnmaskedError(Exception):
    """A cell that began empty has a value later."""


def _first_seen(fields: Sequence[xr.Variable], rows: Side, cells: Sequence[Side]) -> np.ndarray:
    """Which cells have a value in the first slab, if that spans them all. The rest are likely a mask."""
    seen = []
    for field, side in zip(fields, cells, strict=True):
        slab = next(_slabs(field))
        spans = all(slab[dim].stop == field.sizes[dim] for dim in side.dims)
        seen.append(~np.isnan(_matrix(field, slab, rows, side)).all(0) if spans else np.ones(side.size, bool))
    return np.concatenate(seen)


def _write_kept(sheet: Sheet, kept: np.ndarray, places: np.ndarray, row: int, column: int, values: np.ndarray) -> None:
    own = kept[column : column + values.shape[1]]
    if not np.isnan(np.fmax.reduce(values)[~own]).all():
        raise _UnmaskedError
    sheet.write(row, int(places[column]), values.take(np.flatnonzero(own), 1))


def _matrix(field: xr.Variable, slab: dict[Any, slice], rows: Side, cells: Side) -> np.ndarray:
    try:
        values = field.isel(slab).compute(scheduler="synchronous").transpose(*rows.dims, *cells.dims).values
    except RuntimeError as error:  # Which is what HDF5 and the codecs raise.
        raise ValueError(f"The field cannot be decoded, so its file is truncated or damaged: {error}") from None
    return values.reshape(math.prod(values.shape[: len(rows.dims)]), -1)


def _copy(fields: Sequence[xr.Variable], rows: Side, cells: Sequence[Side], write: Callable[..., None]) -> None:
    """Call `write(row, column, values)` for rectangles that cover the table."""
    starts = np.cumsum([0, *(side.size for side in cells)]).tolist()

    def copy(number: int, slab: dict[Any, slice]) -> int:
        matrix = _matrix(fields[number], slab, rows, cells[number])
        for (row, down), (column, across) in product(_runs(rows, slab), _runs(cells[number], slab)):
            write(row, starts[number] + column, matrix[down, across])
        return matrix.size

    slabs = [(number, slab) for number, field in enumerate(fields) for slab in _slabs(field)]
    pool = ThreadPoolExecutor(min(cores(), 8), "jaxbiplot")
    try:
        with progress("Reading", rows.size * starts[-1], " cells") as advance:
            for size in pool.map(copy, *zip(*slabs, strict=True)):
                advance(size)
    finally:
        pool.shutdown(cancel_futures=True)


def _slabs(variable: xr.Variable) -> Iterator[dict[Any, slice]]:
    chunks = slab_chunks(variable)
    cuts = ([slice(*ends) for ends in pairwise(np.cumsum([0, *lengths]).tolist())] for lengths in chunks.values())
    return (dict(zip(chunks, slab, strict=True)) for slab in product(*cuts))


def _runs(side: Side, slab: dict[Any, slice]) -> list[tuple[int, slice]]:
    """The slab's runs of consecutive cells of a side: where each begins in the side, and where it lies in the slab."""
    cells = np.zeros(1, int)
    for dim, size in zip(side.dims, side.shape, strict=True):
        cells = (cells[:, None] * size + np.arange(size)[slab[dim]]).ravel()
    edges = [0, *(np.flatnonzero(np.diff(cells) > 1) + 1).tolist(), len(cells)]
    return [(int(cells[start]), slice(start, stop)) for start, stop in pairwise(edges)]


def _by_dask(
    fields: Sequence[xr.Variable], rows: Side, cells: Sequence[Side], names: tuple[str, ...], dtype: Any, client: Any
) -> Store:
    """On a cluster, or where scratch has no room: every pass reads the stored chunks again."""
    need("dask", "dask")
    import dask.array

    matrices = []
    for field, side in zip(fields, cells, strict=True):
        lazy = field.chunk(slab_chunks(field)).transpose(*rows.dims, *side.dims).data
        whole = (
            lazy.rechunk({0: "auto", **dict.fromkeys(range(1, lazy.ndim), -1)})
            if max(lazy.numblocks[1:], default=1) > 1
            else lazy
        )
        matrices.append(whole.reshape(rows.size, side.size).astype(dtype))
    return from_dask_array(dask.array.concatenate(matrices, 1), client, names)
