"""Principal components, and with them Gabriel's GH' biplot."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxbiplot.engine.feed import Feed
from jaxbiplot.methods.fit import Fit, make_fit
from jaxbiplot.methods.rotation import rotate
from jaxbiplot.methods.solving import solve
from jaxbiplot.methods.spectrum import Problem
from jaxbiplot.methods.transforms import with_recipe
from jaxbiplot.tables.reading import as_list, read
from jaxbiplot.tables.store import Store
from jaxbiplot.tables.table import Table, check_variables
from jaxbiplot.wording import check_choice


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
    transform: Any = None,
    anomalies: Any = None,
    rotation: str | None = None,
    **reading: Any,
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
            where a variable not named has weight 1. On a grid, either kind of weights replaces the cells' areas, and
            may be a DataArray.
        supplementary: Columns to keep out of the fit. They stay as labels, and `supplementary` places them.
        missing: "fit" uses every observed cell: by maximum likelihood, or at low rank where the variables are too
            many. "drop" uses complete rows. "error" refuses gaps.
        min_observed: The observed cells that a row needs. By default, half as many as the median row has.
        solver: "exact" takes one pass and finds every eigenvalue. "randomized" takes several and needs no m x m
            matrix. "auto" is exact up to 1,024 variables, and up to 8,192 where the rank is over an eighth of them.
        tol: The relative error in each eigenvalue at which the randomized solver stops.
        ddof: Variances are divided by n - ddof, where n counts rows even if they are weighted.
        device: "cpu", "gpu", "gpu:1", or JAX devices. By default, where the data is, or else all of JAX's own.
        seed: Of the randomized solver's start.
        transform: Re-express the variables first: "sqrt", "cbrt", "log", "log10", "log1p" or a power; or a mapping
            from variables to those.
        anomalies: Then remove the mean of each group of rows that share a label, or several: "station", or "month",
            which may also be read from dates. The fit keeps the means, for new data.
        rotation: "varimax" turns the dimensions kept, so that each loads on few variables.
        reading: Any other argument of `read`, such as `na_values`, `where`, `stations` or `units`.
    """
    check_choice("rotation", rotation, (None, "varimax"))
    table = read(data, variables, labels=supplementary, **reading)
    if variables is None and isinstance(weights, str | int | np.integer):
        table = table.without([weights])
    by_area = (
        weights is None and table.weights is not None,
        column_weights is None and table.column_weights is not None,
    )
    if any(by_area):
        table = replace(table, notes=(*table.notes, "Cells are weighted by area."))
    feed = with_recipe(Feed(table, device, row_weights(table, weights)), transform, anomalies)
    problem = Problem(rank, True, bool(standardize), column_weights_of(feed.table, column_weights), ddof, tol, seed)
    prepared, spectrum, problem = solve(feed, problem, solver, missing, min_observed)
    prepared = prepared._replace(account=replace(prepared.account, supplementary=tuple(as_list(supplementary))))
    return make_fit(prepared, spectrum if rotation is None else rotate(spectrum), problem)


def row_weights(table: Table, weights: Any) -> Store | None:
    """The column that `weights=` stands for. By default, the areas of a grid's cells, where those are its rows."""
    weights = table.weights if weights is None else weights
    if weights is None or isinstance(weights, Store):
        return weights
    if isinstance(weights, str | int | np.integer):
        return table.store.select(check_variables(table.store, [weights]))
    from jaxbiplot.tables.frames import from_vector

    column = from_vector(weights if table.rows is None else table.rows.flatten(weights), "weights", table.store)
    check_variables(column, column.names)
    return column


def column_weights_of(table: Table, given: Any) -> np.ndarray | None:
    width, grid = len(table.variables), table.grid
    if grid is not None and hasattr(given, "dims"):
        given = np.concatenate([field.cells.flatten(given) for field in grid.fields])[grid.positions(table.variables)]
    if given is None:
        areas = table.column_weights
        return None if grid is None or areas is None else areas[grid.positions(table.variables)]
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
