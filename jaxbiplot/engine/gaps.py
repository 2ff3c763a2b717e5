"""Finding the rows of a block that have gaps."""

from collections.abc import Iterator

import numpy as np

from jaxbiplot.engine.feed import Part
from jaxbiplot.engine.staging import aligned
from jaxbiplot_kernels.census import count_gaps
from jaxbiplot_kernels.gaps import batch_size


def gaps_by_row(part: Part) -> np.ndarray:
    """The number of gaps in each row of a block; 0 where the row has no weight."""
    gaps = np.asarray(count_gaps(part.block))[: part.count]
    return gaps if part.block.weights is None else np.where(np.asarray(part.block.weights)[: part.count] > 0, gaps, 0)


def _index(part: Part, rows: np.ndarray) -> tuple[np.ndarray, int]:
    """The numbers of some rows, with the first repeated to the end of a batch; and how many there are."""
    index = aligned(part.block.layout.rows, np.dtype("int32"))
    stop = len(rows) + batch_size(part.block.layout, 1)
    index[: len(rows)], index[len(rows) : stop] = rows, rows[0] if len(rows) else 0
    return index, len(rows)


def _with_gaps(gaps: np.ndarray, most: int) -> np.ndarray:
    return np.flatnonzero((gaps > 0) & (gaps <= most))


def with_gaps(part: Part, gaps: np.ndarray, most: int) -> tuple[np.ndarray, int]:
    """The index and count of the rows with 1 to `most` gaps."""
    return _index(part, _with_gaps(gaps, most))


def slots_for(gaps: int) -> int:
    """Kernels are compiled for 2, 8, 16, 32 and so on."""
    return 2 if gaps <= 2 else max(1 << (gaps - 1).bit_length(), 8)


def buckets(part: Part, gaps: np.ndarray, most: int) -> Iterator[tuple[np.ndarray, int, int]]:
    """Rows with 1 to `most` gaps, in groups of about as many gaps: their index, their count and the slots needed.

    Each is in the order of its gaps' number, since a kernel spends on some rows what the neediest of them needs. A
    small group joins the next, since each number of slots takes half a second to compile.
    """
    rows = _with_gaps(gaps, most)
    counts, slots, start = gaps.take(rows).astype("uint8" if most < 256 else "uint16"), 2, 0
    order = np.argsort(counts, kind="stable")
    rows, ends = rows.take(order), np.searchsorted(counts, np.arange(most + 1, dtype=counts.dtype), "right", order)
    while start < len(rows):
        stop, next_slots = ends[min(slots, len(ends) - 1)], slots_for(slots + 1)
        if stop == len(rows) or (stop - start > (len(rows) - start) / 3 and (stop - start) * next_slots**2 > 1 << 17):
            yield *_index(part, rows[start:stop]), min(slots, most)
            start = stop
        slots = next_slots
