"""Passes that map each row through a fit: to arrays, to a stream, to the top k, or to pixels."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbiplot.engine.devices import working_on
from jaxbiplot.engine.feed import Feed, Part
from jaxbiplot.engine.gaps import buckets, gaps_by_row
from jaxbiplot.tables.arrays import DeviceStore
from jaxbiplot.tables.store import Piece, Store
from jaxbiplot_kernels.gaps import Normal
from jaxbiplot_kernels.pixels import add_points
from jaxbiplot_kernels.projection import Results, RowMap, project, project_gaps
from jaxbiplot_kernels.ranking import top_k

_PIXELS = 5 << 16  # Rasters are kept in multiples of this, so that another size seldom needs another kernel.


@dataclass(frozen=True, eq=False)
class Mapper:
    """A fit's map of a row, bound to a table.

    Attributes:
        feed: The rows, without weights.
        most_gaps: A row with more gaps than this gives NaN.
        normal: Gives the model that gaps are filled from, or raises an error that says why there is none.
    """

    feed: Feed
    row_map: RowMap
    most_gaps: int
    normal: Callable[[], Normal]

    def _project(self, part: Part, row_map: RowMap, wanted: tuple[str, ...]) -> Results:
        results = project(part.block, row_map, wanted=wanted)
        if self.most_gaps and not part.plain:
            for index, count, slots in buckets(part, gaps_by_row(part), self.most_gaps):
                results = project_gaps(results, part.block, index, count, row_map, self.normal(), slots=slots)
        return results

    def _run(
        self, wanted: tuple[str, ...], use: Callable[[Part, Results], Any], doing: str, **options: Any
    ) -> list[Any]:
        def work(part: Part, row_map: RowMap) -> Any:
            return use(part, self._project(part, row_map, wanted))

        return self.feed.run(work, self.row_map, doing=doing, **options)

    def _height(self, wanted: tuple[str, ...]) -> int:
        rank, width = self.row_map.axes.shape
        return sum({"coordinates": rank, "fitted": width}.get(name, 1) for name in wanted)

    def on(self, piece: Piece) -> "Mapper":
        """The same map, for some rows taken from the table's variables."""
        return replace(self, feed=replace(self.feed, table=replace(self.feed.table, store=piece, files={})))

    def array(self, *wanted: str, vector: bool = False) -> Any:
        """The wanted results side by side, a row for each unit. They stay on an accelerator that the data is on."""
        table = self.feed.table
        if isinstance(table.numbers, DeviceStore):
            return self._device_array(wanted, vector, table.numbers.array.addressable_shards[0].device)
        out = np.empty((self._height(wanted), table.n_rows), table.dtype)
        self._run(wanted, lambda part, results: _copy(results, wanted, out[:, part.start :][:, : part.count]), "Rows")
        return out[0] if vector else out.T

    def _device_array(self, wanted: tuple[str, ...], vector: bool, device: Any) -> Any:
        def use(part: Part, results: Results) -> Any:
            values = jnp.concatenate([results[name] for name in wanted])[:, : part.count]
            return jax.device_put(values[0] if vector else values.T, device)

        blocks: list[Any] = []
        self._run(wanted, use, "Rows", collect=blocks.append)
        with working_on(device):
            return jnp.concatenate(blocks)

    def stream(self, wanted: tuple[str, ...], beside: Store | None, write: Callable[..., None]) -> None:
        """Call `write(results, the same rows of beside)` for each block, in row order."""

        def use(part: Part, results: Results) -> tuple[np.ndarray, Piece | None]:
            out = np.empty((self._height(wanted), part.count), self.feed.table.dtype)
            _copy(results, wanted, out)
            return out.T, part.beside

        self._run(wanted, use, "Writing", beside=beside, collect=lambda pair: write(*pair))

    def farthest(self, k: int, score: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """Numbers of the k rows with the highest `score(distance, freedom)`, highest first.

        The score must rise with the distance, so that only the k farthest for each freedom need leave the device.
        """
        best: tuple[np.ndarray, np.ndarray] = np.empty(0), np.empty(0, np.int64)

        def use(part: Part, results: Results) -> tuple[np.ndarray, ...]:
            size = min(max(1 << (k - 1).bit_length(), 32), part.block.layout.rows)
            complete = part.plain or not self.most_gaps
            freedoms = (
                [self.row_map.freedom] if complete else np.unique(np.asarray(results["freedom"])[0, : part.count])
            )
            found = []
            for freedom in map(float, freedoms):
                distances, rows = jax.device_get(
                    top_k(results["distance"], results["freedom"], freedom, part.count, k=size)
                )
                kept = distances > -np.inf
                scores = score(distances[kept].astype(float), np.full(kept.sum(), freedom))
                found.append((scores, part.start + rows[kept].astype(np.int64)))
            return tuple(map(np.concatenate, zip(*found, strict=True)))

        def collect(found: tuple[np.ndarray, ...]) -> None:
            nonlocal best
            scores, rows = map(np.concatenate, zip(best, found, strict=True))
            order = np.lexsort((rows, -scores))[:k] if len(rows) > 2 * k else slice(None)
            best = scores[order], rows[order]

        self._run(("distance", "freedom"), use, "Outliers", collect=collect)
        return best[1][np.lexsort((best[1], -best[0]))[:k]]

    def raster(
        self,
        shape: tuple[int, int, int],
        frame: np.ndarray,
        beside: Store | None = None,
        encode: Callable[[Piece], tuple[np.ndarray, ...]] | None = None,
    ) -> np.ndarray:
        """Totals of `add_points` for the first two coordinates. `encode` turns `beside` into layers and amounts."""

        room = -(-shape[0] * shape[1] // _PIXELS) * _PIXELS * shape[2]

        def use(part: Part, results: Results) -> None:
            lane = part.lane
            codes = map(lane.stage.pad, encode(part.beside)) if encode and part.beside else ()
            totals = lane.totals((room,), "int64")
            lane.state = add_points(totals, results["coordinates"], part.count, frame, shape, *codes)

        lanes = self._run(("coordinates",), use, "Drawing", beside=beside)
        return np.sum([np.asarray(totals)[: math.prod(shape)] for totals in lanes], axis=0).reshape(shape)


def _copy(results: Results, wanted: tuple[str, ...], out: np.ndarray) -> None:
    first = 0
    for name in wanted:
        values = np.asarray(results[name])
        out[first : first + len(values)] = values[:, : out.shape[1]]
        first += len(values)


def widen(values: Any, present: np.ndarray) -> Any:
    """Per-row results with a column of NaN wherever `present` is false, made where they lie."""
    xp = values.__array_namespace__()
    with working_on(None if xp is np else values.device):
        return xp.where(present, values[:, np.maximum(np.cumsum(present) - 1, 0)], np.nan)
