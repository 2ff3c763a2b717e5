"""The cells of some fields as a matrix. Each stored chunk is decoded once, whatever its shape."""

import math
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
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
    transposed = first.dims[0] not in rows.dims and len(names) <= min(rows.size, 4096)
    sheet = Sheet(shape[::-1] if transposed else shape, dtype)
    starts = np.cumsum([0, *(side.size for side in cells)]).tolist()

    def copy(number: int, slab: dict[Any, slice]) -> int:
        outer, inner = (cells[number], rows) if transposed else (rows, cells[number])
        values = fields[number].isel(slab).compute(scheduler="synchronous").transpose(*outer.dims, *inner.dims).values
        matrix = values.reshape(math.prod(values.shape[: len(outer.dims)]), -1)
        top, left = (starts[number], 0) if transposed else (0, starts[number])
        for (row, down), (column, across) in product(_runs(outer, slab), _runs(inner, slab)):
            sheet.write(top + row, left + column, matrix[down, across])
        return values.size

    slabs = [(number, slab) for number, field in enumerate(fields) for slab in _slabs(field)]
    pool = ThreadPoolExecutor(min(cores(), 8), "jaxbiplot")
    try:
        with progress("Reading", math.prod(shape), " cells") as advance:
            for size in pool.map(copy, *zip(*slabs, strict=True)):
                advance(size)
    except RuntimeError as error:  # Which is what HDF5 and the codecs raise.
        raise ValueError(f"The field cannot be decoded, so its file is truncated or damaged: {error}") from None
    finally:
        pool.shutdown(cancel_futures=True)
    return sheet.store(names, transposed=transposed)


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
