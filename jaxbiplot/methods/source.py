"""The rows that a fit maps: those it was made from, or new ones matched to it by name."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxbiplot.engine.feed import Feed
from jaxbiplot.methods.preparation import Account
from jaxbiplot.tables.grids.geometry import Grid
from jaxbiplot.tables.reading import read
from jaxbiplot.tables.recipes import Recipe
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import counted, listed


class Source(NamedTuple):
    """The table that a fit was made from, and its fingerprint at the time."""

    feed: Feed
    stamp: Hashable

    def unchanged(self) -> Feed:
        table = self.feed.table
        table.check_files()
        if table.numbers.stamp() != self.stamp:
            raise ValueError(
                "The data has changed since the fit. Fit it again, or pass it as data= to map it as it is."
            )
        return replace(self.feed, weights=None)


def read_for(data: Any, grid: Grid | None) -> Table:
    """New data for a fit, which settles what the variables are."""
    return data if isinstance(data, Table) else read(data, variables=grid or ())


def match(data: Any, variables: Sequence[Hashable], account: Account, grid: Grid | None) -> Table:
    """New data with a fit's variables: by name, or by position where either side is an array."""
    table = read_for(data, grid)
    names = table.store.names
    unnamed = all(isinstance(name, int) for name in (*account.columns, *account.labels))
    if names == tuple(range(len(names))):
        if unnamed and len(names) == len(account.columns) + len(account.labels) and set(variables) <= set(names):
            return table.with_variables(variables)
        for columns in (account.columns, variables):
            if len(columns) == len(names):
                position = dict(zip(columns, names, strict=True))
                return table.with_variables([position[name] for name in variables])
        raise ValueError(
            f"The array has {counted(len(names), 'column')}, and the fit needs {len(account.columns):,}: "
            f"{listed(account.columns)}."
        )
    present = set(names)
    if absent := [name for name in variables if name not in present]:
        advice = " The fit was made from an array, so pass an array." if unnamed else ""
        raise ValueError(f"The new data has no column {listed(absent, quote=True)}, which the fit needs.{advice}")
    return table.with_variables(variables)


def with_fitted_recipe(table: Table, recipe: Recipe) -> Table:
    """New data, to be masked, re-expressed and centered as the fitted rows were. Its own `na_values` come first."""
    if recipe.groups is not None and (absent := [c for c in recipe.groups.columns if c not in table.store.names]):
        raise ValueError(f"The new data has no column {listed(absent, quote=True)}, which the fit's anomalies need.")
    if table.na_values is not None:
        recipe = replace(recipe, codes=np.tile(np.array(table.na_values)[:, None], len(table.variables)), fence=None)
    return replace(table, recipe=recipe, na_values=(), fenced=False)
