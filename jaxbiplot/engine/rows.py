"""Passes that map each row through a fit: to arrays, to a stream, or to pixels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbiplot.engine import sparse
from jaxbiplot.engine.cluster import gather, on_parts
from jaxbiplot.engine.devices import working_on
from jaxbiplot.engine.feed import Feed, Part
from jaxbiplot.engine.gaps import buckets, gaps_by_row
from jaxbiplot.engine.points import Points
from jaxbiplot.tables.arrays import DeviceStore
from jaxbiplot.tables.partitioned import PartitionedStore
from jaxbiplot.tables.store import Piece, Store
from jaxbiplot.tables.table import Table
from jaxbiplot_kernels.batches import all_rows
from jaxbiplot_kernels.gaps import Normal
from jaxbiplot_kernels.lowrank import LowRank, fill_block
from jaxbiplot_kernels.projection import Results, RowMap, join_rows, project, project_gaps


@dataclass(frozen=True, eq=False)
class Mapper:
    """A fit's map of a row, bound to a table.

    Attributes:
        feed: The rows, without weights.
        most_gaps: A row with more gaps than this gives NaN.
        model: What gaps are filled from. With None, they are an error.
    """

    feed: Feed
    row_map: RowMap
    most_gaps: int
    model: Normal | LowRank | None

    def _project(self, part: Part, row_map: RowMap, model: Normal | LowRank | None, wanted: tuple[str, ...]) -> Results:
        if not self.most_gaps or part.plain or not (gaps := gaps_by_row(part)).any():
            return project(part.block, row_map, wanted=wanted)
        if model is None:
            raise ValueError('The new data has missing values, and the fit was made with missing="error".')
        if isinstance(model, LowRank):
            return project(fill_block(part.block, model), row_map, wanted=wanted)
        results = project(part.block, row_map, wanted=wanted)
        for index, count, slots in buckets(part, gaps, self.most_gaps):
            results = project_gaps(results, part.block, index, count, row_map, model, slots=slots)
        return results

    def run(
        self, wanted: tuple[str, ...], use: Callable[[Part, Results], Any], doing: str, **options: Any
    ) -> list[Any]:
        """Call `use(part, results)` for each block. See `Feed.run`."""

        def work(part: Part, row_map: RowMap, model: Any) -> Any:
            return consume(use, part, self._project(part, row_map, model, wanted))

        if sparse.condenses(self.feed, self.row_map, wanted):
            feed, row_map = sparse.condense(
                self.feed, self.row_map if "distance" in wanted else self.row_map._replace(whitener=())
            )
            return replace(self, feed=feed, row_map=row_map, most_gaps=0, model=None).run(wanted, use, doing, **options)
        return self.feed.run(work, self.row_map, self.model, doing=doing, **options)

    def job(self, method: Callable[..., Any], *arguments: Any) -> Callable[[Feed], Any]:
        """A method as a function of the feed, which pickles without this one."""
        return partial(_bound, method, (self.row_map, self.most_gaps, self.model), arguments)

    def along(self, beside: Store | None) -> "Mapper":
        """The same map, reading these columns too."""
        return replace(self, feed=replace(self.feed, beside=beside))

    def _height(self, wanted: tuple[str, ...]) -> int:
        rank, width = self.row_map.axes.shape
        return sum(
            {"coordinates": rank, "predictivities": rank, "fitted": width, "residuals": width}.get(name, 1)
            for name in wanted
        )

    def on(self, piece: Piece) -> "Mapper":
        """The same map, for some rows taken from the table's variables."""
        return replace(self, feed=replace(self.feed, table=Table(piece, piece.names, self.feed.table.name)))

    def array(self, *wanted: str, vector: bool = False) -> Any:
        """The wanted results side by side, a row for each unit. They stay on an accelerator that the data is on."""
        table = self.feed.table
        if isinstance(table.numbers, DeviceStore):
            return self._device_array(wanted, vector, table.numbers.array.addressable_shards[0].device)
        if isinstance(table.numbers, PartitionedStore):
            return self._lazy_array(wanted, vector, np.diff(table.numbers.edges).tolist())
        return self._host_array(wanted, vector, table.stored_type)

    def _host_array(self, wanted: tuple[str, ...], vector: bool, dtype: np.dtype) -> np.ndarray:
        out = np.empty((self._height(wanted), self.feed.table.n_rows), dtype)

        def use(part: Part, results: Results) -> None:
            _copy(results, wanted, own := out[:, part.start : part.start + part.count])
            if wanted == ("fitted",) and hasattr(part.piece, "restore"):
                part.piece.restore(own.T)

        if out.size:
            self.run(wanted, use, "Rows")
        return out[0] if vector else out.T

    def _lazy_array(self, wanted: tuple[str, ...], vector: bool, lengths: list[int]) -> Any:
        import dask.array as da

        dtype, width = self.feed.table.stored_type, () if vector else (self._height(wanted),)
        tasks = on_parts(self.feed, self.job(Mapper._host_array, wanted, vector, dtype))
        return da.concatenate(
            [da.from_delayed(t, (rows, *width), dtype) for t, rows in zip(tasks, lengths, strict=True)]
        )

    def _device_array(self, wanted: tuple[str, ...], vector: bool, device: Any) -> Any:
        def use(part: Part, results: Results) -> Any:
            return jax.device_put([results[name] for name in wanted], device), part.count

        blocks: list[Any] = []
        self.run(wanted, use, "Rows", collect=blocks.append)
        with working_on(device):
            return join_rows(*zip(*blocks, strict=True), vector)

    def stream(self, wanted: tuple[str, ...], beside: Store | None, write: Callable[..., None]) -> None:
        """Call `write(results, the same rows of beside)` for each block, in row order."""

        def use(part: Part, results: Results) -> tuple[np.ndarray, Piece | None]:
            out = np.empty((self._height(wanted), part.count), self.feed.table.dtype)
            _copy(results, wanted, out)
            return out.T, part.beside

        self.along(beside).run(wanted, use, "Writing", collect=lambda pair: write(*pair))

    def raster(
        self,
        shape: tuple[int, int, int],
        frame: np.ndarray,
        beside: Store | None = None,
        encode: Callable[[Piece], tuple[np.ndarray, ...]] | None = None,
        measure: str | None = None,
    ) -> np.ndarray:
        """Totals of `add_points` for the first two coordinates.

        `encode` turns `beside`, or else the result called `measure`, into layers and amounts.
        """
        return gather(self.along(beside).feed, self.job(Mapper._raster, shape, frame, encode, measure), np.add)

    def _raster(self, shape: tuple[int, int, int], frame: np.ndarray, encode: Any, measure: str | None) -> np.ndarray:
        return Points(self, encode, measure).raster(shape, frame)


def consume(use: Callable[[Part, Results], Any], part: Part, results: Results) -> Any:
    """Call `use`, and wait for the results: it may only have kept them, and they read a buffer that is used again."""
    found = use(part, results)
    jax.block_until_ready(results)
    return found


def linear_map(feed: Feed, vectors: np.ndarray, origin: np.ndarray | None = None, dtype: Any = None) -> Mapper:
    """The map whose coordinates are (row - origin) times these vectors, which are rows, worked out in `dtype`."""
    axes = np.asarray(vectors, dtype or feed.table.dtype, order="C")
    origin, ones = np.zeros(axes.shape[1]) if origin is None else origin, np.ones_like(axes[:, 0])
    mean, rest = origin.astype(axes.dtype), (origin - origin.astype(axes.dtype)).astype(axes.dtype)
    return Mapper(feed, RowMap(mean, rest, axes, None, ones, axes, np.ones_like(mean), (), None, ones[0]), 0, None)


def _bound(method: Callable[..., Any], fields: tuple[Any, ...], arguments: tuple[Any, ...], feed: Feed) -> Any:
    return method(Mapper(feed, *fields), *arguments)


def _copy(results: Results, wanted: tuple[str, ...], out: np.ndarray) -> None:
    first = 0
    for name in wanted:
        values = np.asarray(results[name])
        out[first : first + len(values)] = values[:, : out.shape[1]]
        first += len(values)


def widen(values: Any, present: np.ndarray) -> Any:
    """Per-row results with a column of NaN wherever `present` is false, made where they lie."""
    xp = jnp if isinstance(values, jax.Array) else np
    with working_on(None if xp is np else values.device):
        return xp.where(present, values[:, np.maximum(np.cumsum(present) - 1, 0)], np.nan)


def cells(mapper: Mapper) -> np.ndarray:
    """The rows of a short table as a fit sees them, with NaN for codes."""

    def work(part: Part) -> np.ndarray:
        return np.asarray(all_rows(part.block)).T[: part.count].astype(float)

    return mapper.feed.total(work, merge=lambda *runs: np.vstack(runs), doing="Rows")
