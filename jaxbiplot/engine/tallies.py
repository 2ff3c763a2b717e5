"""One pass that judges each row's results, and bins pairs of them into pixels."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbiplot.engine.cluster import add_lists, gather
from jaxbiplot.engine.feed import Part
from jaxbiplot.engine.rows import Mapper
from jaxbiplot_kernels.pairing import as_points
from jaxbiplot_kernels.pixels import add_points
from jaxbiplot_kernels.projection import Results


class Panel(NamedTuple):
    """A raster of two results. `x` may be "row". `frame` is [[left, right], [bottom, top]]."""

    x: str
    y: str
    frame: np.ndarray
    width: int
    height: int

    @property
    def shape(self) -> tuple[int, int, int]:
        """With a ring of pixels for what lies outside the frame."""
        return self.height + 2, self.width + 2, 1


def tally(mapper: Mapper, wanted: tuple[str, ...], judge: Callable[..., Any], panels: Sequence[Panel] = ()) -> Any:
    """The sum over the blocks of `judge(number of the first row, *wanted results)`, and then each panel's counts.

    `judge` returns an array or a list, and must pickle.
    """
    return gather(mapper.feed, mapper.job(_tally, wanted, judge, tuple(panels)), add_lists)


def _tally(mapper: Mapper, wanted: tuple[str, ...], judge: Callable[..., Any], panels: Sequence[Panel]) -> list[Any]:
    room = 1 << max((math.prod(panel.shape) for panel in panels), default=0).bit_length()
    total: list[Any] = []

    def use(part: Part, results: Results) -> list[Any]:
        first = mapper.feed.first + part.start
        lane: Any = part.lane
        rasters = lane.state or [np.zeros(room, "int64") for _ in panels]
        lane.state = [
            add_points(totals, as_points(results.get(p.x), results[p.y], first), part.count, p.frame, p.shape)
            for totals, p in zip(rasters, panels, strict=True)
        ]
        return [judge(first, *(np.asarray(results[name])[0, : part.count] for name in wanted))]

    def collect(found: list[Any]) -> None:
        total[:] = add_lists(total, found) if total else found

    lanes = mapper.run(wanted, use, "Judging rows", collect=collect)
    for number, panel in enumerate(panels):
        counts = np.sum([np.asarray(lane[number])[: math.prod(panel.shape)] for lane in lanes], axis=0)
        total.append(counts.reshape(panel.shape[:2]))
    return total
