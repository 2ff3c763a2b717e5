"""Passes over rows that are in batches. The batches' labels are the feed's `beside`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbiplot.engine.cluster import add_lists, by_parts, with_sums
from jaxbiplot.engine.feed import Feed, Merged, Part
from jaxbiplot.engine.gaps import buckets, gaps_by_row, with_gaps
from jaxbiplot.engine.holding import hold_gaps, worth_holding
from jaxbiplot.engine.rows import Mapper
from jaxbiplot.tables.arrays import ArrayStore
from jaxbiplot.tables.store import Piece
from jaxbiplot_kernels.batches import add_complete, add_observed, add_runs, all_rows
from jaxbiplot_kernels.gaps import Expected, Normal, expect_rows
from jaxbiplot_kernels.patterns import add_patterns, triangle
from jaxbiplot_kernels.projection import Results

if TYPE_CHECKING:
    from jaxbiplot.tables.batching import Batching, Crossed

MOST_OWN_MODELS = 64  # With more batches, gaps are filled from the pooled covariance even for a batch's own.
Sums = tuple[np.ndarray, np.ndarray]
Use = Callable[[int, np.ndarray, np.ndarray, Piece | None], Any]  # The first row's number, values, weights, labels.


def height(count: int) -> int:
    """Rows of totals, so that another number of batches seldom needs another kernel."""
    return max(1 << (count - 1).bit_length(), 8) if count <= 1024 else -(-count // 1024) * 1024


def _padded(values: np.ndarray | None, count: int) -> Any:
    if values is None or len(values) < count:
        return values
    return np.pad(values.astype(float), [(0, height(count) - count)] + [(0, 0)] * (values.ndim - 1))


def _runs(numbers: np.ndarray, count: int, size: int, rows: int, room: int) -> tuple[np.ndarray, np.ndarray, int]:
    """`order`, `runs` and `count` for `add_runs`, in shapes that depend on the block's and the totals' alone."""
    order, runs = np.zeros(rows + size, "int32"), np.zeros((rows // size + room, 3), "int32")
    keys = (numbers + 1).astype(np.min_scalar_type(count))  # NumPy sorts small integers by radix.
    order[: len(keys)] = np.argsort(keys, kind="stable")
    edges = np.searchsorted(keys, np.arange(count + 1, dtype=keys.dtype), "right", order[: len(keys)])
    each = -(-np.diff(edges) // size)
    batch = np.repeat(np.arange(count), each)
    starts = edges[batch] + size * (np.arange(len(batch)) - (np.cumsum(each) - each)[batch])
    runs[: len(batch)] = np.column_stack([batch, starts, edges[batch + 1] - starts])
    return order, runs, len(batch)


@by_parts(partial(with_sums, np.add))
def sum_complete(
    feed: Feed,
    batching: "Batching | Crossed",
    centers: np.ndarray,
    pooled: np.ndarray | None,
    *,
    own: bool,
    skip_gaps: bool,
) -> Sums:
    """See `add_complete`."""
    count, width = len(batching), len(feed.table.variables)
    shape = height(count), width + 2 + own * width * width

    def work(part: Part, centers: Any, pooled: Any) -> Any:
        assert part.beside is not None
        lane, block, numbers = part.lane, part.block, batching.numbers(part.beside)
        totals, rows = lane.totals(shape, "float64"), block.layout.rows
        if own and 4 * count <= rows:
            size = min(1 << max(rows // shape[0], 8).bit_length() - 1, 1 << 16 if block.layout.at_once else 512)
            runs = _runs(numbers, count, size, rows, shape[0])
            lane.state, products = add_runs(totals, block, *runs, centers, pooled, size=size, skip_gaps=skip_gaps)
        else:
            numbers = lane.stage.pad(numbers)
            lane.state, products = add_complete(totals, block, numbers, centers, pooled, own=own, skip_gaps=skip_gaps)
        return np.asarray(products)

    products, constants = Merged(np.add), (_padded(centers, count), _padded(pooled, count))
    return feed.sum_lanes(work, *constants, collect=products.add, doing="Moments of batches")[:count], products.value


@dataclass(frozen=True)
class Numbered:
    """Batches whose labels are their numbers."""

    count: int

    def __len__(self) -> int:
        return self.count

    def numbers(self, piece: Any) -> np.ndarray:
        return piece.array[:, 0]


def hold_batches(feed: Feed, batching: "Batching", most: int, count: int) -> tuple[Feed, "Batching | Numbered"]:
    """See `hold_gaps`. Where that is not worth it, they are returned as they are."""
    if not worth_holding(feed, count):
        return feed, batching

    def numbered(part: Part, index: np.ndarray) -> np.ndarray:
        assert part.beside is not None
        return batching.numbers(part.beside)[index]

    numbers: list[np.ndarray] = []
    held = hold_gaps(feed, most, count, numbered, numbers.append)
    return replace(held, beside=ArrayStore(np.concatenate(numbers)[:, None])), Numbered(len(batching))


@by_parts(partial(with_sums, np.add))
def sum_observed(
    feed: Feed, batching: "Batching | Numbered", centers: np.ndarray, pooled: np.ndarray, *, most: int, own: bool
) -> Sums:
    """See `add_observed`: for the rows with 1 to `most` gaps.

    A few batches that need their `own` products go one at a time, since a matrix product then forms those.
    """
    count, width = len(batching), len(feed.table.variables)
    apart = own and count <= MOST_OWN_MODELS
    shape, products = (height(count), width + 2 + (own and not apart) * width * width), Merged(np.add)

    def work(part: Part, centers: Any, pooled: Any) -> np.ndarray:
        assert part.beside is not None
        lane, gaps, numbers = part.lane, gaps_by_row(part), batching.numbers(part.beside)
        lane.state, padded, sums = lane.totals(shape, "float64"), lane.stage.pad(numbers), []
        for chosen in (numbers == k for k in range(count)) if apart else [numbers >= 0]:
            given = *with_gaps(part, gaps * chosen, most), padded, centers, pooled
            lane.state, found = add_observed(lane.state, part.block, *given, own=own and not apart)
            sums.append(np.asarray(found))
        return np.array(sums)

    constants = _padded(centers, count), None if apart or pooled.all() else _padded(pooled, count)
    totals = feed.sum_lanes(work, *constants, collect=products.add, doing="Rows with gaps")[:count]
    if not apart:
        return totals, products.value[0]
    return np.hstack([totals, products.value.reshape(count, -1)]), products.value[pooled].sum(0)


@by_parts(add_lists)
def sum_expected(
    feed: Feed,
    batching: "Batching | Numbered",
    models: Sequence[Normal],
    model_of: np.ndarray,
    pools: np.ndarray,
    most: int,
) -> list[np.ndarray]:
    """See `expect_rows`: the products of each pool, and what is apart for each batch, under the model of each."""
    count, width = len(batching), len(feed.table.variables)
    room = height(count) if width <= 64 else count  # Spare matrices would cost more than compiling.
    pooling, serving, used = 2 if pools.max() < 2 else room, np.append(model_of, -1), np.unique(model_of)

    def work(part: Part, models: Sequence[Normal], pools: Any) -> None:
        assert part.beside is not None
        lane, gaps, numbers = part.lane, gaps_by_row(part), batching.numbers(part.beside)
        lane.state, padded = lane.here(lane.state or Expected.zeros(width, pooling, room)), lane.stage.pad(numbers)
        served = serving.take(numbers, mode="wrap")
        for number in used:
            for index, rows, slots in buckets(part, gaps * (served == number), most):
                given = index, rows, models[number], padded, pools
                lane.state = expect_rows(lane.state, part.block, *given, slots=slots)

    spare = (0, room - count), (0, 0)
    models = [Normal(np.pad(origins, spare), scale, np.pad(rest, spare[::-1])) for origins, scale, rest in models]
    sums = feed.sum_lanes(work, models, np.pad(pools.astype("int32"), spare[0]), doing="EM step")
    return [sums.products()[:count], sums.apart.reshape(room, width + 1, -1)[:count]]


@by_parts(partial(with_sums, np.add))
def sum_patterns(feed: Feed, batching: "Batching", centers: np.ndarray, most: int) -> Sums:
    """For each batch, the totals of `add_patterns` about its center; and the number of its rows that are in them."""
    count, width = centers.shape
    shape, sizes = (count << width, triangle(width)), Merged(np.add)

    def work(part: Part, centers: Any) -> np.ndarray:
        assert part.beside is not None
        lane, numbers = part.lane, batching.numbers(part.beside)
        index, rows = with_gaps(part, gaps_by_row(part) * (numbers >= 0), most)
        given = index, rows, centers, lane.stage.pad(numbers)
        lane.state, _ = add_patterns((lane.totals(shape, "float64"), None), part.block, *given)
        return np.bincount(numbers.take(index[:rows]), minlength=count)

    totals = feed.sum_lanes(work, centers, collect=sizes.add, doing="Patterns of gaps")
    return totals.reshape(count, 1 << width, -1), sizes.value


def _call(use: Use, part: Part, values: np.ndarray) -> Any:
    weights = np.ones(part.count) if part.block.weights is None else np.asarray(part.block.weights)[: part.count]
    return use(part.start, values[: part.count], weights, part.beside)


def each_block(
    feed: Feed, use: Use, doing: str, collect: Callable[[Any], None] | None = None, *, as_stored: bool = False
) -> None:
    """Call `use` with each block's screened rows on the host, in the lanes, and `collect` with its results in order.

    The rows are in float64, unless `use` takes them `as_stored`: in the table's type, and only to read.
    """

    def work(part: Part) -> Any:
        values = np.asarray(all_rows(part.block)).T
        return _call(use, part, values if as_stored else values[: part.count].astype(float))

    feed.run(work, doing=doing, collect=collect)


def each_cloud(mapper: Mapper, use: Use, doing: str, collect: Callable[..., Any]) -> None:
    """The same, with each block's coordinates."""

    def work(part: Part, results: Results) -> Any:
        return _call(use, part, np.asarray(results["coordinates"]).T[: part.count].astype(float))

    mapper.run(("coordinates",), work, doing, collect=collect)
