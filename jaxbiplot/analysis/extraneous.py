"""Gabriel's extraneous information: variables and categories that took no part in a fit, placed in its biplot."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jaxbiplot.engine.placing import Placed, place
from jaxbiplot.methods.fit import Fit
from jaxbiplot.methods.pca import row_weights
from jaxbiplot.tables.codes import code_matrix, mask
from jaxbiplot.tables.groups import Groups, Key, find_groups
from jaxbiplot.tables.reading import as_list
from jaxbiplot.tables.store import Store
from jaxbiplot_kernels.moments import Moments

MOST_CATEGORIES = 1 << 20
_MOST_DIMENSIONS = 64  # Up to this many, categories are placed in all of them, which gives their predictivities.


@dataclass(frozen=True, eq=False, repr=False)
class Supplementary:
    """Each table but the two summaries has a column for each dimension.

    Attributes:
        arrows: Each numeric column's regression on the coordinates, on the scale of the fit's own arrows.
        correlations: Its correlations with them.
        variables: Its rows with a value, mean, standard deviation and predictivity (the squared multiple correlation).
        coordinates, scores: The mean of each category's units. The index is (column, category).
        test_values: How many standard errors that mean is from zero, were the category's units drawn at random.
        categories: Each one's size (the sum of its weights), and the length and predictivity of its mean deviation.
        correlation_ratios: For each categorical column, the share of a dimension's variance between its categories.
    """

    arrows: pd.DataFrame
    correlations: pd.DataFrame
    variables: pd.DataFrame
    coordinates: pd.DataFrame
    scores: pd.DataFrame
    test_values: pd.DataFrame
    categories: pd.DataFrame
    correlation_ratios: pd.DataFrame

    def __repr__(self) -> str:
        parts = {
            "Variables, with their correlations": self.variables.join(self.correlations),
            "Categories, with their coordinates": self.categories.join(self.coordinates),
            "Correlation ratios": self.correlation_ratios,
        }
        shown = {title: part.to_string(float_format="{:.4g}".format, max_rows=30) for title, part in parts.items()}
        return "\n\n".join(f"{title}\n{shown[title]}" for title, part in parts.items() if len(part))


def supplementary(
    fit: Fit, columns: Any = None, data: Any = None, *, categorical: Any = None, weights: Any = None
) -> Supplementary:
    """Place other columns in a fit, in one pass. Each uses the rows that have a value in it.

    Args:
        columns: Names. A tuple of names crosses their categories. By default, the fit's own `supplementary=`.
        data: Other rows, in place of the fitted ones.
        categorical: Numeric columns to take as categories, such as a decade.
        weights: Of the rows of `data`. The fitted rows keep their own.
    """
    chosen = as_list(fit.account.supplementary if columns is None else columns)
    chosen = list(
        dict.fromkeys(tuple(name) if isinstance(name, list) else name for name in [*chosen, *as_list(categorical)])
    )
    if not chosen:
        raise ValueError("Name the columns to place: the fit was made without supplementary=.")
    known = fit.spectrum.vectors.shape[1]
    complete = known <= _MOST_DIMENSIONS and np.isclose(fit.eigenvalues[:known].sum(), fit.spectrum.trace)
    wide = fit.view(*fit.dims, *(number for number in range(1, known + 1) if complete and number not in fit.dims))
    mapper = wide.mapper(data)
    table = mapper.feed.table
    own = fit.source.feed.weights if data is None and weights is None and fit.source else row_weights(table, weights)

    parts = {
        name: [name] if name in table.store.names or not isinstance(name, tuple) else list(name) for name in chosen
    }
    store = table.store.select(list(dict.fromkeys(column for each in parts.values() for column in each)))
    is_numeric = {name for name, dtype in zip(store.names, store.types, strict=True) if dtype is not None}
    numeric = [name for name in chosen if name in is_numeric and name not in as_list(categorical)]
    groups = {
        " x ".join(map(str, each)) if len(each) > 1 else name: find_groups(store, list(map(Key, each)), MOST_CATEGORIES)
        for name, each in parts.items()
        if name not in numeric
    }
    codes = code_matrix(numeric, replace(table, na_values=None if table.recipe else table.na_values).codes(numeric))
    pivots = _pivots(store.select(numeric), codes)
    read, sizes = partial(_read, numeric, codes, list(groups.values())), list(map(len, groups.values()))
    placed = place(mapper, store, own, read, fit.rank, pivots, sizes)
    return Supplementary(*_variables(fit, numeric, placed.moments), *_categories(fit, wide, groups, placed, complete))


def _pivots(numbers: Store, codes: np.ndarray) -> np.ndarray:
    """A typical value of each column, so that an offset costs its sums no digits."""
    if not numbers.names:
        return np.empty(0)
    return pd.DataFrame(mask(numbers.sample().to_numpy(), codes)).median().fillna(0).to_numpy()


def _read(
    numeric: Sequence[Hashable], codes: np.ndarray, groups: Sequence[Groups], piece: Any
) -> tuple[np.ndarray, list[np.ndarray]]:
    values = mask(piece.select(numeric).to_numpy(), codes) if numeric else np.empty((piece.n_rows, 0))
    values[np.isinf(values)] = np.nan
    return values, [each.numbers(piece.select(each.columns)) for each in groups]


def _variables(fit: Fit, names: list[Hashable], moments: list[Moments]) -> tuple[pd.DataFrame, ...]:
    counts, size = np.array([each.count for each in moments]), fit.rank + 1
    if (counts <= size).any():
        raise ValueError(f"Column {names[counts.argmin()]!r} has too few values among the fitted rows to be placed.")
    covariances = np.reshape([each.scatter / each.weight for each in moments], (-1, size, size))
    covariances *= (counts / (counts - fit.problem.ddof))[:, None, None]
    deviations, with_points = np.sqrt(np.einsum("kjj->kj", covariances).clip(0)), covariances[:, :-1, -1]
    slopes = np.einsum("kij,kj->ki", np.linalg.pinv(covariances[:, :-1, :-1]), with_points)
    own = np.where(deviations[:, -1:] > 0, deviations[:, -1:], np.nan)
    summary = {
        "rows": counts.astype(int),
        "mean": np.array([each.mean[-1] for each in moments]),
        "std": deviations[:, -1],
        "predictivity": (slopes * with_points).sum(1) / own[:, 0] ** 2,
    }
    index = pd.Index(names, tupleize_cols=False)
    return (
        pd.DataFrame(slopes / own if fit.standardized else slopes, index, fit.names),
        pd.DataFrame(with_points / deviations[:, :-1] / own, index, fit.names),
        pd.DataFrame(summary, index),
    )


def _categories(
    fit: Fit, wide: Fit, groups: dict[Hashable, Groups], placed: Placed, complete: bool
) -> tuple[pd.DataFrame, ...]:
    rank, labels, rows, ratios = fit.rank, [], [], []
    for (name, each), totals, products in zip(groups.items(), placed.totals, placed.products, strict=True):
        keys = pd.MultiIndex.from_arrays(each.values)
        order = [k for k in pd.MultiIndex.from_arrays(list(map(_sortable, each.values))).argsort() if totals[k, -2] > 0]
        labels += [(name, keys[k][0] if keys.nlevels == 1 else " x ".join(map(str, keys[k]))) for k in order]
        firsts, sizes = totals[order, :-2], totals[order, -2:-1]
        whole, means = sizes.sum(), firsts / sizes
        with np.errstate(divide="ignore", invalid="ignore"):
            centered = means[:, :rank] - (overall := firsts[:, :rank].sum(0) / whole)
            variances = np.diag(products)[:rank] / whole - overall**2
            tests = centered / np.sqrt(variances * (whole - sizes) / (sizes * (whole - 1)))
            ratios.append((sizes * centered**2).sum(0) / whole / variances)
            scores = means * wide.score_scale
            lengths = np.linalg.norm(scores, axis=1) if complete else np.full(len(order), np.nan)
            predictivity = (scores[:, :rank] ** 2).sum(1) / lengths**2
        rows.append(
            np.column_stack(
                [means[:, :rank] * fit.category_scale, scores[:, :rank], tests, sizes, lengths, predictivity]
            )
        )
    index = pd.MultiIndex.from_tuples(labels, names=["column", "category"])
    *by_dimension, summary = np.split(np.vstack([np.empty((0, 3 * rank + 3)), *rows]), rank * np.arange(1, 4), axis=1)
    return (
        *(pd.DataFrame(values, index, fit.names) for values in by_dimension),
        pd.DataFrame(summary, index, ["size", "length", "predictivity"]),
        pd.DataFrame(np.reshape(ratios, (-1, rank)), list(groups), fit.names),
    )


def _sortable(values: np.ndarray) -> np.ndarray:
    return values.astype(str) if values.dtype == object else values
