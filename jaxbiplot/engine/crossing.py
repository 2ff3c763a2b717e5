"""Passes that cross categorical columns."""

from typing import Any

import numpy as np

from jaxbiplot.engine.cluster import by_parts
from jaxbiplot.engine.feed import Feed, Part
from jaxbiplot_kernels.indicators import add_cells, block_burt


def _add(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(np.add, a, b))


@by_parts(_add)
def take_burt(feed: Feed) -> tuple[np.ndarray, int, int]:
    """See `block_burt`."""
    return feed.total(lambda part: block_burt(part.block), merge=_add, doing="Burt table", gram=True)


@by_parts(np.add)
def count_cells(feed: Feed, shape: tuple[int, int]) -> np.ndarray:
    """See `add_cells`."""

    def work(part: Part) -> None:
        part.lane.state = add_cells(part.lane.totals(shape, "float64"), part.block)

    return feed.sum_lanes(work, doing="Counts")
