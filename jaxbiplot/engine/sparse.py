"""Passes over a sparse table, in time that follows its stored cells. They run in SciPy, in float64.

Centering would fill the matrix, so the mean's share is taken off afterwards, which float64 can afford.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from jaxbiplot.engine.feed import Feed, checked_weights
from jaxbiplot.environment import cores
from jaxbiplot.tables.arrays import ArrayStore
from jaxbiplot.tables.sparse import SparseStore
from jaxbiplot.tables.table import Table
from jaxbiplot_kernels import moments
from jaxbiplot_kernels.moments import Moments
from jaxbiplot_kernels.projection import RowMap

_CELLS = 1 << 21


def stays_sparse(feed: Feed) -> bool:
    """Gaps and codes need the dense blocks."""
    numbers = feed.table.numbers
    masking = feed.screen is not None and (len(feed.screen.codes) or feed.screen.fence is not None)
    return isinstance(numbers, SparseStore) and numbers.finite and not masking


def _on_runs(feed: Feed, work: Callable[[Any, np.ndarray], Any]) -> Iterator[Any]:
    """`work(matrix, weights)` for runs of rows with about equally many cells."""
    store = feed.table.numbers
    assert isinstance(store, SparseStore)
    weights = np.ones(store.n_rows)
    if feed.weights is not None:
        weights = checked_weights(next(feed.weights.pieces(store.n_rows)), 0)
    cost = store.matrix.indptr + 8 * np.arange(store.n_rows + 1)
    edges = np.unique(
        [0, *np.searchsorted(cost, np.arange(0, cost[-1], max(_CELLS, 16 * len(store.names)))), store.n_rows]
    )

    def run(start: int, stop: int) -> Any:
        return work(store.cut(start, stop).matrix.astype(float, copy=False), weights[start:stop])

    threads = min(cores(), 16)
    with ThreadPoolExecutor(threads, "jaxbiplot") as pool:
        for first in range(0, len(edges) - 1, threads):
            yield from pool.map(run, edges[first : first + threads], edges[first + 1 :])


def take_moments(feed: Feed, diagonal: bool) -> Moments:
    def work(matrix: Any, weights: np.ndarray) -> Moments:
        if not weights.all():
            matrix, weights = matrix[weights > 0], weights[weights > 0]
        (count, width), weight, columns = matrix.shape, weights.sum(), matrix.indices
        each = np.repeat(weights, np.diff(matrix.indptr))
        mean = np.bincount(columns, each * matrix.data, width) / (weight or 1)
        zeros = np.bincount(columns, minlength=width) < count
        scatter = np.bincount(columns, each * (matrix.data - mean[columns]) ** 2, width)
        scatter = scatter + zeros * (weight - np.bincount(columns, each, width)) * mean**2
        low, high = np.where(zeros, 0, np.inf), np.where(zeros, 0, -np.inf)
        np.minimum.at(low, columns, matrix.data)
        np.maximum.at(high, columns, matrix.data)
        summed = scatter
        if not diagonal:
            products = (matrix.T @ matrix.multiply(weights[:, None])).toarray()
            scatter, summed = products - weight * np.outer(mean, mean), np.diag(products)
        return Moments(count, weight, mean, np.zeros(width), scatter, low, high, summed)

    return reduce(moments.merge, _on_runs(feed, work))


def scatter_times(feed: Feed, origin: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    columns = np.ascontiguousarray(vectors.T, float)
    at_origin = origin @ columns

    def work(matrix: Any, weights: np.ndarray) -> np.ndarray:
        scores = (matrix @ columns - at_origin) * weights[:, None]
        return matrix.T @ scores - np.outer(origin, scores.sum(0))

    return reduce(np.add, _on_runs(feed, work)).T


def condenses(feed: Feed, row_map: RowMap, wanted: tuple[str, ...]) -> bool:
    """Whether the results need only a few numbers from each row."""
    rank, width = row_map.axes.shape
    few = "distance" not in wanted or 8 * sum(map(len, row_map.whitener)) <= width
    return stays_sparse(feed) and not {"fitted", "residuals"} & set(wanted) and few and 8 * rank <= width


def condense(feed: Feed, row_map: RowMap) -> tuple[Feed, RowMap]:
    """A dense table of each row's coordinates and the length of its rest, with the map that gives the same results."""
    mean, metric = row_map.mean + row_map.remainder.astype(float), row_map.metric.astype(float)
    panels = [np.pad(panel, ((0, 0), (len(mean) - panel.shape[1], 0))) for panel in row_map.whitener]
    columns = np.ascontiguousarray(np.vstack([row_map.axes, *panels]).T, float)
    rank = len(row_map.axes)
    # With A the arrows, in the metric, and A A' = T'T, the fitted row has the coordinates T c in an orthonormal basis.
    weighted = row_map.arrows * metric
    triangle = np.linalg.cholesky(weighted @ row_map.arrows.T).T
    columns = np.hstack([columns, np.linalg.solve(triangle.T, weighted).T])

    def work(matrix: Any, weights: np.ndarray) -> np.ndarray:
        coordinates = matrix @ columns - mean @ columns
        squares = matrix.copy()
        squares.data *= matrix.data - 2 * mean[matrix.indices]
        rest = squares @ metric + mean**2 @ metric - (coordinates[:, -rank:] ** 2).sum(1)
        return np.column_stack([coordinates, np.sqrt(rest.clip(0))])

    store = ArrayStore(np.concatenate(list(_on_runs(feed, work))))
    width = len(store.names)
    identity, zeros = np.eye(width), np.zeros(width)
    narrow = RowMap(
        mean=zeros,
        remainder=zeros,
        axes=identity[:rank],
        variances=None,
        stretch=row_map.stretch.astype(float),
        arrows=triangle.T @ identity[-1 - rank : -1],
        metric=identity[-1 - rank :].sum(0),
        whitener=(identity[rank : -1 - rank],) if row_map.whitener else (),
        spread=None,
        freedom=row_map.freedom,
    )
    return replace(feed, table=Table(store, store.names, feed.table.name), screen=None), narrow
