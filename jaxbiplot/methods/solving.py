"""From a table to its spectrum: the checks and the choice of solver that every method shares."""

from collections.abc import Callable, Hashable
from numbers import Integral, Real
from typing import Any

import numpy as np

from jaxbiplot.engine.devices import quiet_blas
from jaxbiplot.engine.feed import Feed
from jaxbiplot.methods.em import TooSparseError
from jaxbiplot.methods.exact import solve_exact
from jaxbiplot.methods.lowrank import fit_gaps
from jaxbiplot.methods.preparation import Prepared, prepare
from jaxbiplot.methods.randomized import solve_randomized
from jaxbiplot.methods.spectrum import Problem, Spectrum
from jaxbiplot.tables.store import Columns
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import check_choice, counted, listed

MOST_AUTO_EXACT = 1024  # Variables. Past this, solver="auto" is randomized.
ALWAYS_EM = 32  # Variables. Past this, gaps are fitted at low rank unless there are three units for each.
MOST_EXACT = 8192  # One m x m matrix is then half a gigabyte.


def check_count(argument: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{argument}={value!r} is not a whole number of at least {least}.")


def solve(
    feed: Feed,
    problem: Problem,
    solver: str,
    missing: str,
    min_observed: int | None = None,
    weigh: Callable[[Prepared], np.ndarray] | None = None,
) -> tuple[Prepared, Spectrum, Problem]:
    """The problem's column weights are for all of the table's variables. It comes back with those of the fitted.

    `weigh` gives column weights that depend on the moments.
    """
    table, width = feed.table, len(feed.table.variables)
    check_table(table, problem, solver, missing, min_observed)
    if solver == "exact" and width > MOST_EXACT:
        raise ValueError(f'The exact solver takes up to {MOST_EXACT:,} variables, not {width:,}. Use "randomized".')
    high_rank = 8 * (problem.rank or 2) > width and width <= MOST_EXACT
    most_exact = {"exact": MOST_EXACT, "randomized": 0, "auto": MOST_EXACT if high_rank else MOST_AUTO_EXACT}[solver]

    def exact(width: int, units: int | None) -> bool:
        """With gaps, EM needs a few units for each variable: near one, the likelihood has no maximum."""
        enough = width + 2 if solver == "exact" or width <= ALWAYS_EM else 3 * width
        return width <= most_exact and (units is None or units >= enough)

    table.check_files()
    hopeless: list[Hashable] = []
    while True:
        try:
            prepared = prepare(feed, missing, min_observed, exact, hopeless, for_em=True)
            weights = problem.column_weights if weigh is None else weigh(prepared)
            return _solve_prepared(prepared, problem._replace(column_weights=weights), solver)
        except TooSparseError as error:
            hopeless += error.args


def check_table(table: Table, problem: Problem, solver: str, missing: str, min_observed: int | None) -> None:
    width = len(table.variables)
    _check_arguments(problem, solver, missing, min_observed, width)
    if width == 0:
        raise ValueError(
            f"{table.name} has no variables: its columns ({listed(table.labels) or 'none'}) are text, or are named "
            "like labels. Name the ones to analyze in variables=."
        )
    _check_shape(table.n_rows, width, problem)


def _solve_prepared(prepared: Prepared, problem: Problem, solver: str) -> tuple[Prepared, Spectrum, Problem]:
    account, variables, units = prepared.account, prepared.feed.table.variables, prepared.n_units
    _check_shape(units, len(variables), problem)
    matrix = prepared.moments.scatter.ndim == 2
    if solver == "exact" and not matrix:
        raise ValueError(
            f"{counted(account.with_gaps, 'row')} of {account.name} have gaps, which the exact solver cannot fit with "
            f'{len(variables):,} variables and only {units:,} units. Leave solver= out, or pass missing="drop".'
        )
    if problem.column_weights is not None:
        problem = problem._replace(column_weights=problem.column_weights[Columns(account.columns).positions(variables)])
    _check_range(prepared)
    with quiet_blas(len(variables) if matrix else len(variables) // 64):
        if matrix:
            return prepared, solve_exact(prepared, problem), problem
        if account.with_gaps and prepared.varies.any():
            prepared = fit_gaps(prepared, problem)
        return prepared, solve_randomized(prepared, problem), problem


def _check_arguments(problem: Problem, solver: str, missing: str, min_observed: int | None, width: int) -> None:
    check_choice("solver", solver, ("auto", "exact", "randomized"))
    check_choice("missing", missing, ("fit", "drop", "error"))
    check_count("ddof", problem.ddof, 0)
    check_count("seed", problem.seed, 0)
    if problem.rank is not None:
        check_count("rank", problem.rank, 1)
    if not isinstance(problem.tol, Real) or not 1e-12 <= problem.tol < 1:
        raise ValueError(f"tol={problem.tol!r} is not a number from 1e-12 to below 1.")
    if min_observed is not None:
        check_count("min_observed", min_observed, 1)
        if min_observed > width:
            raise ValueError(f"min_observed={min_observed} is more than the table's {counted(width, 'variable')}.")


def _check_shape(units: int, width: int, problem: Problem) -> None:
    needed = max(problem.center, problem.ddof) + 1
    if units < needed:
        raise ValueError(f"There is only {counted(units, 'row')} to fit, and a variance needs at least {needed}.")
    if (problem.rank or 1) > (most := min(width, units - problem.center)):
        raise ValueError(
            f"rank={problem.rank} is too large: {counted(units, 'unit')} of {counted(width, 'variable')} "
            f"have at most {counted(most, 'dimension')}."
        )


def _check_range(prepared: Prepared) -> None:
    extent = prepared.high - prepared.low
    if (bad := prepared.varies & ((extent < 1e-140) | (extent > 1e140))).any():
        name = prepared.feed.table.variables[np.argmax(bad)]
        raise ValueError(f"Column {name!r} spans {extent[bad][0]:.0e}, which float64 cannot square. Rescale it.")
