"""Assigning units to the group that minimizes (z - mean)' inv(S) (z - mean) - 2 ln(prior)."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxbiplot.analysis.export import arrow_labels, block_writer
from jaxbiplot.engine.batches import each_block
from jaxbiplot.engine.devices import quiet_blas
from jaxbiplot.methods.canonical import CanonicalFit, patterns
from jaxbiplot.methods.fit import Fit
from jaxbiplot.tables.frames import FrameStore
from jaxbiplot.wording import listed

MOST_POSTERIORS = 100  # With more groups, only the chosen one's posterior is given.
MOST_CONFUSED = 5000  # Groups.
_CELLS = 1 << 17  # Units times groups, at a time.
Scorer = Callable[[np.ndarray, np.ndarray | None], Iterator[tuple[np.ndarray, np.ndarray]]]


def log_priors(fit: CanonicalFit, priors: Any) -> np.ndarray:
    """None stands for the groups' shares of the units."""
    if priors is None or (isinstance(priors, str) and priors == "equal"):
        values = fit.batches.within.weights if priors is None else np.ones(len(fit.groups))
    elif isinstance(priors, Mapping | pd.Series):
        values, given = np.full(len(fit.groups), np.nan), dict(priors)
        values[fit.batches.batching.positions(list(given))] = list(given.values())
    else:
        values = np.array(np.nan if isinstance(priors, str) else priors, float)
    if values.shape != (len(fit.groups),) or not (np.isfinite(values).all() and values.min() >= 0 and values.any()):
        raise ValueError(f'priors= must be "equal", or a number that is not negative for each of {listed(fit.groups)}.')
    return np.log(values / values.sum(), out=np.full(len(values), -np.inf), where=values > 0)


def _scorer(fit: Fit, priors: Any, data: Any, leave_one_out: bool) -> Scorer:
    """From rows and their own groups to runs of row numbers, with their log posteriors up to a constant."""
    if not isinstance(fit, CanonicalFit):
        raise ValueError(f"Classifying needs a fit from `cva`, and this one is from `{fit.method}`.")
    within, logs, whitener = fit.batches.within, log_priors(fit, priors), fit._whitener[0][0]
    if leave_one_out and (data is not None or fit.account.weighted or within.freedom < 2):
        raise ValueError(
            "leave_one_out is for the rows of an unweighted fit, with some to spare, and not for new data."
        )
    root, mean, offsets, freedom = fit.spectrum.loadings, fit.mean, fit.offsets, within.freedom
    units = np.where(fit.std > 0, fit.std, 1)

    def without_itself(z: np.ndarray, means: np.ndarray, own: np.ndarray) -> np.ndarray:
        """The squared distances with the row taken out of its group's mean and of W, by Sherman and Morrison."""
        residuals, count, fitted = z - means[own], within.counts[own], own >= 0
        gain = np.where(fitted, count / np.maximum(count - 1, 1), 1)
        squares = (z * z).sum(1)[:, None] - 2 * z @ means.T + (means**2).sum(1)
        share = gain * (pooled := fitted & within.pooled[own])
        along = (z * residuals).sum(1)[:, None] - residuals @ means.T
        squares += along**2 * (share / np.maximum(freedom - share * (residuals**2).sum(1), 1e-12))[:, None]
        squares[np.arange(len(z)), own] *= gain**2
        squares[np.flatnonzero(fitted & (count == 1)), own[fitted & (count == 1)]] = np.inf
        return squares * (1 - (pooled & (count > 1)) / freedom)[:, None]

    def score(values: np.ndarray, own: np.ndarray | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for chosen, seen in patterns(values, fit.account.min_observed):
            turn = whitener.T  # A row with gaps is judged by the distribution of its observed cells.
            if not seen.all():
                turn = np.linalg.pinv(root[seen] / units[seen, None], 1e-9).T / units[seen, None]
            means, step = offsets[:, seen] @ turn, max(_CELLS // len(logs), 16)
            constant = logs - (means**2).sum(1) / 2
            for rows in np.split(chosen, range(step, len(chosen), step)):
                z = (values[rows] - mean)[:, seen] @ turn
                if leave_one_out and own is not None:
                    yield rows, logs - without_itself(z, means, own[rows]) / 2
                else:
                    yield rows, z @ means.T + constant

    return score


def classify(fit: Fit, data: Any = None, priors: Any = None, *, leave_one_out: bool = False) -> pd.DataFrame:
    """Each unit's most probable group, from all canonical dimensions.

    Args:
        priors: "equal", a mapping from groups, or one number a group. By default, the groups' shares of the units.
        leave_one_out: Judge each fitted row as if it had not been in the fit.

    Returns:
        The columns `group` and `posterior`; and for up to 100 groups, the posterior of each, as `P(name)`.
    """
    score = _scorer(fit, priors, data, leave_one_out)
    assert isinstance(fit, CanonicalFit)
    feed, batching, names = fit.labeled(data), fit.batches.batching, _names(fit)
    table = feed.table
    best, found = np.empty(table.n_rows, "int32"), np.empty((table.n_rows, len(names)), table.stored_type)

    def use(start: int, values: np.ndarray, _: Any, labels: Any) -> None:
        rows, own = slice(start, start + len(values)), batching.numbers(labels) if leave_one_out else None
        best[rows], found[rows] = _assign(score, values, own, len(names))

    with quiet_blas(0):
        each_block(feed, use, "Classifying")
    labeled = table.rows is None and (table.files or isinstance(table.store, FrameStore))
    frame = table.wrap(found, names) if labeled else pd.DataFrame(found, columns=names, copy=False)
    frame.insert(0, "group", pd.Categorical.from_codes(best, fit.batches.index))
    return frame


def _names(fit: CanonicalFit) -> list[str]:
    return ["posterior", *(f"P({name})" for name in fit.groups if len(fit.groups) <= MOST_POSTERIORS)]


def _assign(score: Scorer, values: np.ndarray, own: np.ndarray | None, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group, or -1; and so many columns of posteriors, the chosen group's first."""
    best, found = np.full(len(values), -1), np.full((len(values), columns), np.nan)
    for rows, logs in score(values, own):
        best[rows] = chosen = logs.argmax(1)
        if columns:
            odds = np.exp(logs - logs[np.arange(len(rows)), chosen, None])
            found[rows, 0] = posterior = 1 / odds.sum(1)
            found[rows, 1:] = odds[:, : columns - 1] * posterior[:, None]
    return best, found


def write_classes(fit: Fit, data: Any, priors: Any, sink: Any, *, as_csv: bool) -> None:
    """Each row's labels and the columns of `classify`, block by block."""
    score = _scorer(fit, priors, data, False)
    assert isinstance(fit, CanonicalFit)
    feed, names, groups = fit.labeled(data), _names(fit), pa.array(list(map(str, fit.groups)))

    def use(_: int, values: np.ndarray, weights: Any, labels: Any) -> dict[str, Any]:
        best, found = _assign(score, values, None, len(names))
        columns = {
            "group": groups.take(pa.array(best, mask=best < 0)),
            **dict(zip(names, map(pa.array, found.T), strict=True)),
        }
        return arrow_labels(labels, list(columns)) | columns

    beside = feed.table.store.select(feed.table.labels) if feed.table.labels else None
    with block_writer(sink, as_csv) as write, quiet_blas(0):
        each_block(replace(feed, beside=beside), use, "Classifying", write)


def confusion(
    fit: Fit, data: Any = None, groups: Any = None, priors: Any = None, *, leave_one_out: bool = False
) -> pd.DataFrame:
    """Counts of the units by their own group, in rows, and the one that `classify` gives them.

    `groups` gives the labels of new data that lacks the fit's column. Units in none of the fit's groups, and those
    with too few values, are counted in a last row or column, "(none)", if there are any.
    """
    score = _scorer(fit, priors, data, leave_one_out)
    assert isinstance(fit, CanonicalFit)
    feed, batching, count = fit.labeled(data, groups), fit.batches.batching, len(fit.groups)
    if feed.beside is None:
        raise ValueError("The new data has no labels of the fit's groups. Pass them as groups=.")
    if count > MOST_CONFUSED:
        raise ValueError(f"A confusion table takes up to {MOST_CONFUSED:,} groups, not {count:,}. Use `classify`.")
    counts = np.zeros((count + 1, count + 1), "int64")

    def use(start: int, values: np.ndarray, _: Any, labels: Any) -> tuple[np.ndarray, np.ndarray]:
        return (own := batching.numbers(labels)), _assign(score, values, own, 0)[0]

    with quiet_blas(0):
        each_block(feed, use, "Classifying", lambda pair: np.add.at(counts, pair, 1))
    names = pd.Index([*fit.groups, "(none)"], tupleize_cols=False)
    frame = pd.DataFrame(counts, names.rename("actual"), names.rename("assigned"))
    return frame.iloc[: count + counts[-1].any(), : count + counts[:, -1].any()]
