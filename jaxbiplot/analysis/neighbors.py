"""The units most like some chosen ones."""

from typing import Any

import numpy as np
import pandas as pd

from jaxbiplot.analysis.chosen import Chosen, choose, labels_of, names_of
from jaxbiplot.analysis.metric import places, space, values
from jaxbiplot.engine.nearest import Queries, Question, nearest
from jaxbiplot.engine.overlap import chance, equivalent, overlap_of
from jaxbiplot.engine.ranked import Ranked
from jaxbiplot.engine.rows import Mapper
from jaxbiplot.methods.fit import Fit
from jaxbiplot.methods.solving import check_count
from jaxbiplot.tables.groups import Groups, Key, find_groups, find_key
from jaxbiplot.tables.naming import with_index
from jaxbiplot.tables.reading import as_list
from jaxbiplot.tables.store import Store
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import listed

MOST_FOUND = 1 << 24
_SPARE = 4  # The pass ranks coordinates that are rounded to the table's type, so a few more are measured again.


def neighbors(
    fit: Fit,
    units: Any,
    k: int = 10,
    data: Any = None,
    *,
    within: Any = None,
    across: Any = None,
    metric: str = "standardized",
) -> pd.DataFrame:
    """The k rows with the least (y - unit)' inv(S) (y - unit) for each unit: exactly, in one pass and with no index.

    Two rows with gaps are compared on the cells that both have, and must share as many as the fit asks of a row.
    Neighbors rank by the chance that two random units are as close on that many degrees of freedom, so that rows with
    gaps compete fairly. A row is not its own neighbor. Ties go to the earlier row.

    Args:
        units: One unit or a list. A unit is a label's value; a tuple or a mapping of several, such as
            `{"station": "USW00094728", "year": 1936}`; or a row's number. A name that many rows share stands for
            each of them. Whole numbers are row numbers, unless a label that numbers the rows has them all;
            `{"row": 7}` is always one. A frame, an array or a Table holds new rows.
        data: Other rows to search, and to find named units in.
        within, across: A label, or several. Look only among rows that share the unit's value of it, or only among
            those that don't.
        metric: "standardized" uses all variables. "biplot" uses the dimensions kept, as they are drawn.

    Returns:
        `unit`, `neighbor` and `distance`, nearest first; where there are gaps, `freedom` and that `probability`; and
        the neighbor's labels. Neighbors are named as the units were. The index is the neighbor's row number.
    """
    mapper = space(fit, data, metric)
    chosen = choose(fit, mapper, units, metric)
    found, freedom = search(mapper, chosen, k, within, across)
    table = mapper.feed.table
    columns: dict[str, Any] = {
        "unit": [chosen.names[owner] for owner in found.owners],
        "neighbor": names_of(table, found.rows, chosen.keys),
        "distance": np.sqrt(found.scores),
    }
    if overlap_of(mapper, chosen.mapper) and (fit.account.with_gaps or (freedom < fit.distance_rank).any()):
        columns |= {"freedom": freedom, "probability": chance(found.scores, freedom)}
    labels = labels_of(table, found.rows, list(columns)).reset_index(drop=True)
    return pd.concat([pd.DataFrame(columns), labels], axis=1).set_axis(pd.Index(found.rows, name="row"))


def search(mapper: Mapper, chosen: Chosen, k: int, within: Any = None, across: Any = None) -> tuple[Ranked, np.ndarray]:
    """The neighbors with their squared distances in float64, and their degrees of freedom."""
    check_count("k", k, 1)
    if np.isnan(chosen.places).any():
        raise ValueError("Some rows have too few observed values to have neighbors. Name the units.")
    table, count = mapper.feed.table, len(chosen.rows)
    if count * (k := min(int(k), table.n_rows)) > MOST_FOUND:
        raise ValueError(f"{k:,} neighbors of {count:,} units are more than the limit of {MOST_FOUND:,} in all.")
    if within is not None and across is not None:
        raise ValueError("Give within= or across=, and not both.")
    own, same, beside, encode = np.zeros(count, "int32"), None, None, None
    if (label := across if within is None else within) is not None:
        distinct, order = np.unique(chosen.rows, return_inverse=True)
        keys, columns = key_columns(chosen.mapper.feed.table, label)
        groups = find_groups(piece := columns.take(distinct), keys, count)
        if ((own := groups.numbers(piece)[order].astype("int32")) < 0).any():
            raise ValueError(f"The unit {chosen.names[own.argmin()]!r} has no value of {listed(as_list(label))}.")
        keys, beside = key_columns(table, label)
        same, encode = within is not None, Groups(keys, groups.values).numbers
    overlap, points = overlap_of(mapper, chosen.mapper), chosen.places[:, :-1]
    gaps = np.isnan(values(chosen.mapper, chosen.rows)) if overlap else np.zeros((count, 0), bool)
    queries = Queries(points, gaps, np.full(count, -1) if chosen.new else chosen.rows, own)
    owners, _, rows = nearest(mapper, Question(queries, k + _SPARE, overlap, same, encode), beside)
    differences, freedom = points[owners] - places(mapper, rows)[:, :-1], np.full(len(rows), points.shape[1])
    if overlap and len(rows):
        differences, freedom = overlap.shared(differences, gaps[owners] | np.isnan(values(mapper, rows)))
    squares = (differences**2).sum(1)
    order = np.lexsort((rows, equivalent(squares, freedom, points.shape[1]), owners))
    order = order[Ranked(owners, squares, rows).ranks() < k]
    return Ranked(owners[order], squares[order], rows[order]), freedom[order]


def key_columns(table: Table, labels: Any) -> tuple[tuple[Key, ...], Store]:
    """The keys that some labels stand for, and their columns. A level of a frame's index will do."""
    indexed = Table(with_index(table.store), table.variables, table.name)
    keys = tuple(find_key(indexed, name) for name in as_list(labels))
    if not keys:
        raise ValueError("The list of labels is empty.")
    return keys, indexed.store.select(list(dict.fromkeys(key.column for key in keys)))
