"""Principal components, and with them Gabriel's GH' biplot."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from jaxbiplot.engine.feed import Feed
from jaxbiplot.methods.fit import Fit, make_fit
from jaxbiplot.methods.solving import solve
from jaxbiplot.methods.spectrum import Problem
from jaxbiplot.tables.reading import as_list, read
from jaxbiplot.tables.table import Table, check_variables


def pca(
    data: Any,
    variables: Any = None,
    rank: int | None = None,
    standardize: bool = False,
    weights: Any = None,
    column_weights: Any = None,
    supplementary: Any = None,
    missing: str = "fit",
    min_observed: int | None = None,
    solver: str = "auto",
    tol: float = 1e-6,
    ddof: int = 0,
    device: Any = None,
    seed: int = 0,
    *,
    na_values: Any = None,
) -> Fit:
    """Y = P L Q', the SVD of the centered table, without ever holding Y.

    Float32 input gives the float64 answer for the same numbers. Where float32 products would not do, the moments
    are taken again in float64.

    Args:
        data: Anything that `read` takes.
        variables: The columns to analyze. By default, the numeric ones whose names don't mark them as labels.
        rank: Dimensions to keep. By default two, or one where there is only one.
        standardize: Divide each variable by its standard deviation, as variables in different units need.
        weights: Relative weights of the rows: a column's name, or one number a row. A row of weight 0 is mapped
            but not fitted.
        column_weights: Each multiplies its variable's variance. One number a variable, or a mapping from names,
            where a variable not named has weight 1.
        supplementary: Columns to keep out of the fit. They stay as labels, to color by or to export.
        missing: "fit" uses every observed cell, by maximum likelihood. "drop" uses complete rows. "error" refuses gaps.
        min_observed: The observed cells that a row needs. By default, half as many as the median row has.
        solver: "exact" takes one pass and finds every eigenvalue. "randomized" takes several and needs no m x m
            matrix. "auto" is exact up to 1,024 variables, and up to 8,192 where the rank is over an eighth of them.
        tol: The relative error in each eigenvalue at which the randomized solver stops.
        ddof: Variances are divided by n - ddof, where n counts rows even if they are weighted.
        device: "cpu", "gpu", "gpu:1", or JAX devices. By default, where the data is, or else all of JAX's own.
        seed: Of the randomized solver's start.
        na_values: See `read`.
    """
    by_name = isinstance(weights, str | int | np.integer)
    table = read(data, variables, labels=supplementary, na_values=na_values)
    if variables is None and by_name:
        table = table.without([weights])
    column = None
    if by_name:
        column = table.store.select(check_variables(table.store, [weights]))
    elif weights is not None:
        from jaxbiplot.tables.frames import from_vector

        column = from_vector(weights, "weights", table.store)
        check_variables(column, column.names)
    problem = Problem(rank, True, bool(standardize), _column_weights(table, column_weights), ddof, tol, seed)
    return make_fit(*solve(Feed(table, device, column), problem, solver, missing, min_observed), problem)


def _column_weights(table: Table, given: Any) -> np.ndarray | None:
    if given is None:
        return None
    width = len(table.variables)
    named = hasattr(given, "index") and hasattr(given, "items") and given.index.dtype.kind not in "iu"
    if isinstance(given, Mapping) or named:
        by_name: dict[Hashable, float] = dict(given.items())
        weights = np.ones(width)
        weights[table.numbers.positions(as_list(by_name))] = list(by_name.values())
    else:
        weights = np.array(given, float)
    if weights.shape != (width,):
        raise ValueError(f"column_weights has shape {weights.shape}, and the table has {width:,} variables.")
    if not (np.isfinite(weights).all() and weights.min(initial=0) >= 0 and weights.any()):
        raise ValueError("column_weights must be finite, not negative, and not all zero.")
    return weights
