"""Dask arrays and frames, and lists of files on a cluster, as partitioned stores."""

import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from jaxbiplot.tables.arrays import ArrayStore, from_array
from jaxbiplot.tables.partitioned import PartitionedStore, described, from_parts
from jaxbiplot.tables.store import Opened, Store, labeled

PART_BYTES = 1 << 28  # Small files are grouped into parts of about this size.


def choose_client(client: Any) -> Any:
    """The cluster for `client=`: the one given, or by default the one that Dask itself would use."""
    if client is None and "distributed" in sys.modules:
        try:
            return sys.modules["distributed"].default_client()
        except ValueError:
            return None
    if client and not hasattr(client, "scheduler_info"):
        raise TypeError(f"client={client!r} is not a dask.distributed Client, or False.")
    return client or None


def from_dask_array(array: Any, client: Any, names: tuple[Hashable, ...] | None = None) -> PartitionedStore:
    from dask import delayed

    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    empty = from_array(np.empty((0, *array.shape[1:]), array.dtype) if array.ndim == 2 else array)
    if array.numblocks[1] > 1:
        array = array.rechunk({0: "auto", 1: -1})
    columns = delayed(partial(_from_block, names or empty.names), traverse=False)
    parts = [columns(block) for block in array.to_delayed().ravel()]
    return from_parts(parts, array.chunks[0], names or empty.names, empty.types, client)


def _from_block(names: tuple[Hashable, ...], block: Any) -> Store:
    return ArrayStore(block if isinstance(block, np.ma.MaskedArray) else np.asarray(block), None, names)


def from_dask_frame(frame: Any, client: Any) -> PartitionedStore:
    from dask import delayed

    frame = frame.to_frame() if frame.ndim == 1 else frame
    store = described([delayed(_from_frame)(part) for part in frame.to_delayed()], client)
    return replace(store, like=partial(_with_index, frame))


def _from_frame(frame: Any) -> Store:
    """An index of names or dates is a label too, since rows that are taken from several parts lose theirs."""
    from jaxbiplot.tables.frames import FrameStore

    name = "index" if frame.index.name is None else frame.index.name
    plain = frame.index.dtype.kind in "iuf" or frame.index.nlevels > 1 or name in frame
    return FrameStore(frame if plain else frame.assign(**{str(name): frame.index}))


def _with_index(frame: Any, store: PartitionedStore, values: Any, names: Sequence[Hashable]) -> Any:
    import dask.dataframe as dd

    parts = store.call(_wrapped, names, along=[values.to_delayed().ravel().tolist()])
    meta = labeled(np.empty((0, *values.shape[1:]), values.dtype), names, frame._meta.index)
    divisions = frame.divisions if frame.known_divisions and frame.npartitions == len(parts) else None
    return dd.from_delayed(parts, meta, divisions, verify_meta=False)


def _wrapped(part: Store, values: np.ndarray, names: Sequence[Hashable]) -> Any:
    return part.wrap(values, names, part)


def on_cluster(files: Sequence[tuple[Any, int]], opener: Callable[..., Opened], client: Any) -> Opened:
    """Files, given with their sizes, in groups that workers open and keep. A lost worker's groups are opened again."""
    from dask import delayed

    paths, sizes = zip(*files, strict=True)
    size = min(PART_BYTES, sum(sizes) / (2 * max(sum(client.nthreads().values()), 1))) or 1
    numbers = np.cumsum([0, *sizes[:-1]]) // size
    groups = [[paths[k] for k in np.flatnonzero(numbers == number)] for number in np.unique(numbers)]
    opened = client.persist([delayed(partial(opener, group))() for group in groups])
    try:
        store = described([each.store for each in opened], client)
    except FileNotFoundError as error:
        raise FileNotFoundError(
            f"The cluster's workers cannot see the files ({error}). Pass client=False to read them here."
        ) from None
    labels, notes = zip(*store.compute([delayed(attrgetter("labels", "notes"))(each) for each in opened]), strict=True)
    return Opened(store, labels[0], tuple(dict.fromkeys(note for own in notes for note in own)))
