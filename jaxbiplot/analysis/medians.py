"""Median distances within and between groups of units."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from jaxbiplot.analysis.metric import MOST_CELLS, all_pairs, expected_squares, metric_words, places, space
from jaxbiplot.analysis.neighbors import key_columns
from jaxbiplot.engine.leaves import sample_groups
from jaxbiplot.methods.fit import Fit
from jaxbiplot.tables.frames import from_vector
from jaxbiplot.tables.groups import Key, find_groups
from jaxbiplot.tables.store import Store
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import counted, listed

MOST_GROUPS = 500
MOST_EXACT = 8_000  # Units, of which all pairs are measured.
_SAMPLED_UNITS, _SAMPLED_PAIRS = 200_000, 4_000_000  # In all.


@dataclass(frozen=True, eq=False, repr=False)
class GroupDistances:
    """Groups x groups.

    Attributes:
        medians: Over pairs of distinct units. NaN where there is no pair.
        errors: Standard errors of the medians that come from a sample of the pairs, and 0 for the exact ones.
        sizes: The units in each group.
        left_out: Rows with no group, or with too few observed values.
    """

    figure: ClassVar[str] = "likeness.plot_distances"

    name: str
    measure: str
    medians: pd.DataFrame
    errors: pd.DataFrame
    sizes: pd.Series
    left_out: int
    approximate: bool

    @property
    def notes(self) -> list[str]:
        """Sentences on whether the medians are exact, and on the rows that were left out."""
        error = np.nanmax(self.errors.to_numpy(), initial=0)
        sampled = f"Approximate: from random pairs, with standard errors up to {error:.1g}."
        left_out = f"Left out: {counted(self.left_out, 'row')} with no group or too few values."
        return [sampled if self.approximate else "Exact: all pairs are used.", *[left_out] * bool(self.left_out)]

    def __repr__(self) -> str:
        table = self.medians.to_string(float_format="{:.2f}".format, max_rows=30, max_cols=14)
        return "\n".join([f"Median {self.measure} within and between groups of {self.name}", *self.notes, "", table])


def group_distances(fit: Fit, groups: Any, data: Any = None, *, metric: str = "standardized") -> GroupDistances:
    """The median of the distances over pairs of distinct units, within each group and between each two.

    It is exact up to 8,000 units. Beyond that, a median over many pairs comes from a random sample of them.

    Args:
        groups: A label, a list of labels to cross, or one value a row.
        metric: See `neighbors`; and for gaps, `unit_distances`.
    """
    mapper = space(fit, data, metric)
    table, width = mapper.feed.table, len(mapper.row_map.axes) + 1
    keys, columns = _grouping(table, groups)
    name = listed([key.part or key.column for key in keys])
    try:
        found = find_groups(columns, keys, MOST_GROUPS)
    except ValueError as error:
        if "groups, which is the limit" not in str(error):
            raise
        raise ValueError(
            f"{name} has more than {MOST_GROUPS} groups, which is the limit. Use a coarser label."
        ) from None
    count, room = max(len(found), 1), min(_SAMPLED_UNITS, MOST_CELLS // 8 // width)
    sizes, sample = sample_groups(mapper, columns, found.numbers, count, max(room // count, 2))
    if (exact := sizes.sum() <= MOST_EXACT) and len(sample.rows) < sizes.sum():
        sample = sample_groups(mapper, columns, found.numbers, count, MOST_EXACT)[1]
    if not sizes.any():
        raise ValueError(f"No row has both a value of {name} and enough observed values.")
    members = np.split(places(mapper, sample.rows), np.searchsorted(sample.owners, np.arange(1, count)))
    most = np.inf if exact else int(np.clip(2 * _SAMPLED_PAIRS / (count * (count + 1)), 400, 400_000))
    medians, errors = np.full((2, count, count), np.nan)
    random = np.random.default_rng(0)
    for i, j in combinations_with_replacement(range(count), 2):
        whole = len(members[i]) == sizes[i] and len(members[j]) == sizes[j]
        medians[i, j], errors[i, j] = medians[j, i], errors[j, i] = _median(members[i], members[j], whole, most, random)
    index = pd.MultiIndex.from_arrays(found.values, names=[key.part or key.column for key in keys])
    order = _in_order(index, columns)
    labels = (index if len(keys) > 1 else index.get_level_values(0))[order]
    return GroupDistances(
        name=name,
        measure=metric_words(fit, metric),
        medians=pd.DataFrame(medians[np.ix_(order, order)], labels, labels),
        errors=pd.DataFrame(errors[np.ix_(order, order)], labels, labels),
        sizes=pd.Series(sizes[order], labels, name="units"),
        left_out=table.n_rows - int(sizes.sum()),
        approximate=bool((errors > 0).any() or len(sample.rows) < sizes.sum()),
    )


def _grouping(table: Table, groups: Any) -> tuple[tuple[Key, ...], Store]:
    if np.ndim(groups) == 0 or (isinstance(groups, list | tuple) and len(groups) < min(table.n_rows, 9)):
        return key_columns(table, groups)
    column = from_vector(groups, "group", table.store)
    return (Key(column.names[0]),), column


def _in_order(index: pd.MultiIndex, columns: Store) -> np.ndarray:
    """Positions that sort the groups: categories by their own order, and mixed types as text."""
    types: dict[Hashable, Any] = columns.take(np.arange(1)).to_pandas().dtypes.to_dict()
    ranks = []
    for name in reversed(index.names):
        level = index.get_level_values(name)
        if isinstance(kind := types.get(name), pd.CategoricalDtype) and level.isin(kind.categories).all():
            ranks.append(kind.categories.get_indexer(level))
        else:
            ranks.append(pd.factorize(level.astype(str) if level.dtype == object else level, sort=True)[0])
    return np.lexsort(ranks)


def _median(a: np.ndarray, b: np.ndarray, whole: bool, most: float, random: np.random.Generator) -> tuple[float, float]:
    """The median distance between two sets of places, or within one; and its standard error.

    Sampled pairs are independent, but for sharing the sampled units. So the share of them under the true median has
    a variance of about (1/pairs + 2/units) / 4 or less, where the last term is for units that are a sample.
    """
    pairs = len(a) * (len(a) - 1) // 2 if a is b else len(a) * len(b)
    if not pairs:
        return np.nan, np.nan
    if pairs > most:
        left, right = random.integers(len(a), size=int(most)), random.integers(len(b) - (a is b), size=int(most))
        right += (a is b) & (right >= left)
        runs = (slice(start, start + 4096) for start in range(0, len(left), 4096))
        a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)
        squares = [expected_squares(a.take(left[run], 0), b.take(right[run], 0)) for run in runs]
        distances = np.sqrt(np.concatenate(squares))
    elif a is b:
        distances = all_pairs(a)
    else:
        distances = np.sqrt(cdist(a[:, :-1], b[:, :-1], "sqeuclidean") + a[:, -1:] + b[:, -1])
    variance = ((pairs > most) / most + (not whole) * 2 / max(len(a), len(b))) / 4
    if not variance:
        return float(np.median(distances, overwrite_input=True)), 0
    low, middle, high = np.quantile(distances, [0.4, 0.5, 0.6], overwrite_input=True)
    return middle, np.sqrt(variance) * (high - low) / 0.2
