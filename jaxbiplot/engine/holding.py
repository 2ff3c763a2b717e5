"""A copy of a table's rows with gaps, which spares each step of EM the others and the decoding."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxbiplot.engine.feed import Feed, Part
from jaxbiplot.engine.gaps import gaps_by_row, with_gaps
from jaxbiplot.engine.staging import in_place
from jaxbiplot.tables import scratch
from jaxbiplot.tables.arrays import ArrayStore, DeviceStore
from jaxbiplot.tables.partitioned import PartitionedStore
from jaxbiplot.tables.table import Table
from jaxbiplot_kernels.gaps import batch_size, take_rows


def worth_holding(feed: Feed, count: int) -> bool:
    """So many of its rows."""
    table = feed.table
    at_hand = isinstance(table.numbers, DeviceStore | PartitionedStore) or in_place(table.numbers, table.dtype)
    size = count * len(table.variables) * table.dtype.itemsize
    return not at_hand and table.n_rows > feed.layout().rows and size <= scratch.KEPT_BYTES


def hold_gaps(
    feed: Feed, most: int, count: int, also: Callable[[Part, np.ndarray], Any], collect: Callable[[Any], None]
) -> Feed:
    """The `count` rows with 1 to `most` gaps. `collect` gets `also(part, the numbers of those in it)`, in row order."""
    table, first = feed.table, 0
    rows, weights = np.empty((count, len(table.variables)), table.dtype), np.empty((count, 1))

    def work(part: Part) -> tuple[Any, list[np.ndarray], Any]:
        index, found = with_gaps(part, gaps_by_row(part), most)
        index, size = index[:found], 8 * batch_size(part.block.layout, 1)  # Larger results would take fresh memory.
        runs = (index[start : start + size] for start in range(0, found, size))
        taken = [np.asarray(take_rows(part.block, np.resize(run, size)))[: len(run)] for run in runs]
        own = np.ones(found) if part.block.weights is None else np.asarray(part.block.weights)[index]
        return also(part, index), taken, own

    def put(found: tuple[Any, list[np.ndarray], Any]) -> None:
        nonlocal first
        collect(found[0])
        run = slice(first, first := first + len(found[2]))
        weights[run, 0] = found[2]
        np.concatenate([rows[:0], *found[1]], out=rows[run])

    feed.run(work, collect=put, doing="Rows with gaps", gram=True)
    held = Table(ArrayStore(rows[:first], None, table.variables), table.variables, table.name)
    return Feed(held, feed.device, feed.weights and ArrayStore(weights[:first]))
