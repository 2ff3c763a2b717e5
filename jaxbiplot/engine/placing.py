"""One pass that sums up other columns together with each row's coordinates."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxbiplot.engine.batches import height
from jaxbiplot.engine.cluster import add_lists, gather
from jaxbiplot.engine.feed import Merged, Part
from jaxbiplot.engine.rows import Mapper
from jaxbiplot.engine.staging import aligned
from jaxbiplot.tables.store import FLOAT64, Piece, Store
from jaxbiplot_kernels.batches import add_complete
from jaxbiplot_kernels.blocks import Block, Layout
from jaxbiplot_kernels.moments import Moments, block_moments, merge
from jaxbiplot_kernels.projection import Results

_TILE = 1024
Read = Callable[[Piece], tuple[np.ndarray, list[np.ndarray]]]  # To numeric columns, and each categorical one's numbers.


class Placed(NamedTuple):
    """Of the rows that have coordinates, and a value in the column.

    Attributes:
        moments: For each numeric column, of the first few coordinates and then that column.
        totals, products: For each categorical one, those of `add_complete`: for all coordinates, and for the first few.
    """

    moments: list[Moments]
    totals: list[np.ndarray]
    products: list[np.ndarray]


def place(
    mapper: Mapper, beside: Store, weights: Store | None, read: Read, rank: int, pivots: np.ndarray, sizes: list[int]
) -> Placed:
    """`pivots` are typical values of the numeric columns, and `sizes` the numbers of categories. `read` must pickle."""
    feed = replace(mapper.feed, beside=beside, weights=weights)
    return gather(feed, mapper.job(_place, read, rank, pivots, sizes), _join)


def _join(a: Placed, b: Placed) -> Placed:
    return Placed(list(map(merge, a.moments, b.moments)), *map(add_lists, a[1:], b[1:]))


def _as_block(part: Part, values: Any) -> Block:
    """Variables by units, with the part's weights."""
    own, (width, rows) = part.block, values.shape
    short = [(0, 0), (0, max(_TILE - rows, 0))]
    weights = own.weights if own.weights is None or rows >= _TILE else np.pad(own.weights, short[1:])
    layout = Layout(max(rows, _TILE), width, _TILE, by_column=True, at_once=own.layout.at_once)
    return Block(values if rows >= _TILE else np.pad(values, short), 0, part.count, weights, layout)


def _place(mapper: Mapper, read: Read, rank: int, pivots: np.ndarray, sizes: Sequence[int]) -> Placed:
    dimensions, joined = len(mapper.row_map.axes), Merged(_join)

    def use(part: Part, results: Results) -> Placed:
        assert part.beside is not None
        (values, categories), points = read(part.beside), results["coordinates"]
        block, lane, moments, products = _as_block(part, points), part.lane, [], []
        if len(pivots):
            both = aligned((rank + 1) * points.shape[1], FLOAT64).reshape(rank + 1, -1)
            both[:rank] = np.asarray(points)[:rank]
        for column, pivot in zip(values.T, pivots, strict=True):
            both[rank, : part.count] = column
            origin = np.append(np.zeros(rank), pivot)
            found = block_moments(_as_block(part, both), origin, dtype=FLOAT64, skip_gaps=True)
            moments.append(part.fetch(found))
        totals: Any = lane.state or [np.zeros((height(size), dimensions + 2)) for size in sizes]
        for position, numbers in enumerate(categories):
            padded = aligned(block.layout.rows, np.dtype("int32"))
            padded[: part.count], padded[part.count :] = numbers, -1
            given = totals[position], block, padded, np.zeros((1, dimensions)), None
            totals[position], own = add_complete(*given, own=False, skip_gaps=True, crossed=rank)
            products.append(np.asarray(own))
        lane.state = totals
        return Placed(moments, [], products)

    lanes = mapper.run(("coordinates",), use, "Rows", collect=joined.add)
    totals = [np.sum([lane[position] for lane in lanes], 0)[:size] for position, size in enumerate(sizes)]
    return joined.value._replace(totals=totals)
