"""Units as points, in coordinates where the distance between two is Euclidean."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from jaxbiplot.engine.rows import Mapper, cells
from jaxbiplot.methods.fit import Fit
from jaxbiplot.tables.arrays import ArrayStore
from jaxbiplot.wording import check_choice, listed

METRICS = ("standardized", "biplot")
MOST_CELLS = 1 << 28  # Of the coordinates that are held at once.
_RUN = 1 << 24


def space(fit: Fit, data: Any, metric: str) -> Mapper:
    """The fit's mapper, with float64 axes that span all of `fit.distance_rank`, or only the dimensions kept."""
    check_choice("metric", metric, METRICS)
    mapper, spectrum = fit.mapper(data), fit.spectrum
    if type(mapper) is not Mapper:
        raise ValueError(f"A fit from `{fit.method}` has no distances between units. Use one from `pca`.")
    full = spectrum.axes[: spectrum.rank] if spectrum.whitener is None else spectrum.whitener
    axes = np.ascontiguousarray(spectrum.axes[np.array(fit.dims) - 1] if metric == "biplot" else full, float)
    row_map = mapper.row_map._replace(
        mean=fit.mean,
        remainder=(spectrum.origin - fit.mean) + spectrum.shift,
        axes=axes,
        variances=None,
        stretch=np.ones(len(axes)),
        arrows=axes,  # Not used, but of the right shape.
        metric=np.ones(axes.shape[1]),
        whitener=() if metric == "biplot" else (axes,),
        spread=None,
        in_metric=None,
    )
    return replace(mapper, row_map=row_map)


def metric_words(fit: Fit, metric: str) -> str:
    return f"distance in {listed(fit.names, 4)}" if metric == "biplot" else "standardized distance"


def _taken(mapper: Mapper, rows: np.ndarray, measure: Any) -> np.ndarray:
    """`measure(mapper)` on float64 copies of these rows, which may come in any order and more than once."""
    numbers = mapper.feed.table.numbers
    distinct, order = np.unique(rows, return_inverse=True)
    step = max(_RUN // len(numbers.names), 1)
    runs = (numbers.take(distinct[start : start + step]) for start in range(0, len(distinct), step))
    return np.vstack([measure(mapper.on(ArrayStore(run.to_numpy(), None, numbers.names))) for run in runs])[order]


def places(mapper: Mapper, rows: np.ndarray) -> np.ndarray:
    """For each row its coordinates, and lastly the degrees of freedom that its gaps cost. NaN if it is left out."""
    width = len(mapper.row_map.axes) + 1
    if len(rows) * width > MOST_CELLS:
        raise ValueError(
            f"That needs {len(rows):,} units in {width - 1:,} dimensions at once, and the limit is {MOST_CELLS:,} "
            'numbers. Ask for fewer, or use metric="biplot".'
        )
    return _taken(mapper, rows, _places) if len(rows) else np.empty((0, width))


def _places(mapper: Mapper) -> np.ndarray:
    if not mapper.row_map.whitener:
        return np.pad(mapper.array("coordinates"), ((0, 0), (0, 1)))
    found = mapper.array("coordinates", "freedom")
    found[:, -1] = mapper.row_map.freedom - found[:, -1]
    return found


def values(mapper: Mapper, rows: np.ndarray) -> np.ndarray:
    """These rows as the fit sees them: after any transform, with NaN for gaps and codes."""
    return _taken(mapper, rows, cells)


def expected_squares(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """|a - b|^2, and 1 for each lost degree of freedom: the expected squared distance of places in pairs."""
    apart = (a - b)[:, :-1]
    return np.einsum("ij,ij->i", apart, apart) + (a[:, -1] + b[:, -1])


def all_pairs(found: np.ndarray) -> np.ndarray:
    """Roots of the same for all pairs, in SciPy's condensed order."""
    squares, lost, start = pdist(found[:, :-1], "sqeuclidean"), found[:, -1], 0
    for row in range(len(found) - 1) if lost.any() else ():
        squares[start : (start := start + len(found) - row - 1)] += lost[row] + lost[row + 1 :]
    return np.sqrt(squares, out=squares)
