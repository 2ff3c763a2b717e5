"""From `transform=` and `anomalies=` to a table's recipe. The means of groups take a pass."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from jaxbiplot.engine.feed import Feed, refuse_infinities
from jaxbiplot.engine.passes import sum_groups
from jaxbiplot.methods.codes import describe_masked, fence, find_codes, spread
from jaxbiplot.tables.codes import code_matrix
from jaxbiplot.tables.reading import as_list
from jaxbiplot.tables.recipes import POWERS, Power, Recipe
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import counted, listed

MOST_MEANS = 1 << 26  # Groups times variables.


def with_recipe(feed: Feed, transform: Any, anomalies: Any) -> Feed:
    """The feed of the table as it is once codes are masked, powers taken and means removed, in that order."""
    by, table = as_list(anomalies), feed.table
    if transform is None and not by:
        return feed
    across = _months_across(table) if by == ["month"] and "month" not in table.store.names else None
    keys = []
    if by and across is None:
        from jaxbiplot.tables.groups import find_groups, find_key

        keys = [find_key(table, name) for name in by]
        table = table.without([key.column for key in keys])
    if not table.variables:
        return feed
    feed, powers = replace(feed, table=table), _powers(table, transform)

    codes, masked, census = find_codes(feed, 1)
    refuse_infinities(table, (census.low == -np.inf) | (census.high == np.inf))
    bounds = None if table.na_values is not None else fence(census.low, census.high, spread(census)[1])
    given = codes if table.na_values is None else dict.fromkeys(table.variables, table.na_values)
    recipe = Recipe(code_matrix(table.variables, given), bounds, powers, across=across)
    notes = [*table.notes, *describe_masked(masked, codes), *(_describe(table, *power) for power in powers)]
    table = replace(table, recipe=recipe, na_values=(), fenced=feed.weights is None)

    if across is not None:
        notes.append("Anomalies: each unit's mean for the calendar month is removed.")
    if keys:
        groups = find_groups(table.store, keys, MOST_MEANS // len(table.variables))
        totals = sum_groups(replace(feed, table=table, beside=table.store.select(groups.columns)), groups)
        recipe = replace(recipe, groups=groups, means=totals[:, 0] / np.where(totals[:, 1] > 0, totals[:, 1], np.nan))
        notes.append(f"Anomalies from the mean of each {' and '.join(map(str, by))} ({counted(len(groups), 'group')}).")
        if feed.weights is None and (lone := int((totals[:, 1].max(1) == 1).sum())):
            notes.append(f"Anomalies are zero in {counted(lone, 'group')} of a single row.")
    return replace(feed, table=replace(table, recipe=recipe, notes=tuple(notes)))


def _powers(table: Table, transform: Any) -> tuple[tuple[Power, np.ndarray], ...]:
    """Each power, and the variables that it is for. A grid's fields may be named in place of their cells."""
    if transform is None:
        return ()
    where: dict[Power, np.ndarray] = {}
    for name, given in transform.items() if isinstance(transform, Mapping) else [(None, transform)]:
        if not (given in POWERS if isinstance(given, str) else isinstance(given, Real) and np.isfinite(float(given))):
            raise ValueError(f"transform={given!r} is not a number or one of {listed(POWERS, quote=True)}.")
        power: Power = given if isinstance(given, str) else float(given) or "log"
        chosen = where.setdefault(power, np.zeros(len(table.variables), bool))
        chosen[slice(None) if name is None else table.positions_of(name)] = True
    return tuple(where.items())


def _describe(table: Table, power: Power, where: np.ndarray) -> str:
    names: list[Hashable] = [table.variables[j] for j in np.flatnonzero(where)]
    what = power if isinstance(power, str) else f"power {power:g}"
    return f"Re-expressed by {what}: {'all variables' if where.all() else listed(names, 6)}."


def _months_across(table: Table) -> np.ndarray | None:
    """Where a grid's variables are its times, a number for each one's field and calendar month."""
    months = None if table.grid is None else table.grid.months()
    return None if table.grid is None or months is None else months[table.grid.positions(table.variables)]
