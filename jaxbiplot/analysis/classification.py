"""Assigning units to the group that minimizes (z - mean)' inv(S) (z - mean) - 2 ln(prior)."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxbiplot.analysis.export import arrow_labels, block_writer
from jaxbiplot.engine.batches import each_block
from jaxbiplot.engine.conditioning import Gappy
from jaxbiplot.engine.devices import quiet_blas
from jaxbiplot.methods.canonical import CanonicalFit
from jaxbiplot.methods.fit import Fit
from jaxbiplot.tables.frames import FrameStore
from jaxbiplot.wording import listed

MOST_POSTERIORS = 100  # With more groups, only the chosen one's posterior is given.
MOST_CONFUSED = 5000  # Groups.
_CELLS = 1 << 16  # Units times groups, at a time.
_FEW = 32  # Groups.
Scorer = Callable[[np.ndarray, np.ndarray | None], Iterator[tuple[Any, np.ndarray]]]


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
    mean, means, freedom = fit.mean, fit.offsets @ whitener.T, within.freedom
    slopes, lengths = means @ whitener, (means**2).sum(1)
    pulls, step = slopes.T.copy(), max(_CELLS // len(logs), 16)

    def without_itself(y: np.ndarray, inner: np.ndarray, lengths: Any, with_own: Any, own: np.ndarray) -> np.ndarray:
        """The squared distances with the row taken out of its group's mean and of W, by Sherman and Morrison.

        Whitened, the means have these products with the rows, with themselves, and with each row's own mean.
        """
        count, fitted, each = within.counts[own], own >= 0, np.arange(len(y))
        gain, whole = np.where(fitted, count / np.maximum(count - 1, 1), 1), ((y @ whitener.T) ** 2).sum(1)[:, None]
        squares, along = whole - 2 * inner + lengths, (whole - inner[each, own, None]) - (inner - with_own)
        share = gain * (pooled := fitted & within.pooled[own])
        squares += along**2 * (share / np.maximum(freedom - share * squares[each, own], 1e-12))[:, None]
        squares[each, own] *= gain**2
        squares[np.flatnonzero(fitted & (count == 1)), own[fitted & (count == 1)]] = np.inf
        return squares * (1 - (pooled & (count > 1)) / freedom)[:, None]

    def judge(y: np.ndarray, own: np.ndarray | None, gappy: Gappy | None = None) -> np.ndarray:
        """A row is judged by its observed cells: it is filled, and the means lose what lies along its gaps."""
        # With few groups, each one's scores lie together, so that NumPy's loops are long.
        inner, seen = (slopes @ y.T).T if len(logs) <= _FEW else y @ slopes.T, lengths
        if gappy is not None:
            spread = gappy.covariance @ (at_gaps := pulls[gappy.gaps])
            seen = lengths - np.einsum("nkg,nkg->ng", at_gaps, spread)
        if own is None:
            return np.add(inner, logs - seen / 2, out=inner)
        lost = 0 if gappy is None else np.einsum("nk,nkg->ng", pulls[gappy.gaps, own[:, None]], spread)
        return logs - without_itself(y, inner, seen, means[own] @ means.T - lost, own) / 2

    def score(values: np.ndarray, groups: np.ndarray | None) -> Iterator[tuple[Any, np.ndarray]]:
        def own(rows: Any) -> np.ndarray | None:
            return groups[rows] if leave_one_out and groups is not None else None

        missing = np.isnan(values)
        whole = np.flatnonzero(~missing.any(1)) if (gaps := missing.any()) else range(len(values))
        for start in range(0, len(whole), step):
            rows = whole[start : start + step] if gaps else slice(start, start + step)
            yield rows, judge(values[rows] - mean, own(rows))
        for gappy in fit._by_gaps(missing, len(logs)):
            yield gappy.rows, judge(gappy.filled(values[gappy.rows] - mean), own(gappy.rows), gappy)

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
    best, found = np.empty(table.n_rows, "int32"), np.empty((len(names), table.n_rows), table.stored_type).T

    def use(start: int, values: np.ndarray, _: Any, labels: Any) -> None:
        rows, own = slice(start, start + len(values)), batching.numbers(labels) if leave_one_out else None
        best[rows] = _assign(score, values, own, found[rows])

    with quiet_blas(0):
        each_block(feed, use, "Classifying", as_stored=True)
    labeled = table.rows is None and (table.files or isinstance(table.store, FrameStore))
    frame = table.wrap(found, names) if labeled else pd.DataFrame(found, columns=names, copy=False)
    frame.insert(0, "group", pd.Categorical.from_codes(best, fit.batches.index))
    return frame


def _names(fit: CanonicalFit) -> list[str]:
    return ["posterior", *(f"P({name})" for name in fit.groups if len(fit.groups) <= MOST_POSTERIORS)]


def _assign(score: Scorer, values: np.ndarray, own: np.ndarray | None, found: np.ndarray | None = None) -> np.ndarray:
    """Each row's group, or -1. The columns of `found` get the posteriors, the chosen group's first."""
    best = np.full(len(values), -1, "int32")
    for rows, logs in score(values, own):
        top, count = logs.max(1, keepdims=True), logs.shape[1]
        # `argmax` is slow over short rows. A NaN gives the first group, as it does there.
        from_end = ((logs == top) * np.arange(count, 0, -1, dtype=np.min_scalar_type(count))).max(1)
        best[rows] = np.where(from_end, count - from_end, 0)
        if found is not None:
            odds = np.subtract(logs, top, out=np.empty_like(logs, found.dtype))
            np.exp(odds, out=odds)
            found[rows, 0] = posterior = 1 / odds.sum(1)
            found[rows, 1:] = odds[:, : found.shape[1] - 1] * posterior[:, None]
    if found is not None:
        found[np.flatnonzero(best < 0)] = np.nan
    return best


def write_classes(fit: Fit, data: Any, priors: Any, sink: Any, *, as_csv: bool) -> None:
    """Each row's labels and the columns of `classify`, block by block."""
    score = _scorer(fit, priors, data, False)
    assert isinstance(fit, CanonicalFit)
    feed, names, groups = fit.labeled(data), _names(fit), pa.array(list(map(str, fit.groups)))

    def use(_: int, values: np.ndarray, weights: Any, labels: Any) -> dict[str, Any]:
        best = _assign(score, values, None, found := np.empty((len(names), len(values))).T)
        columns = {
            "group": groups.take(pa.array(best, mask=best < 0)),
            **dict(zip(names, map(pa.array, found.T), strict=True)),
        }
        return arrow_labels(labels, list(columns)) | columns

    beside = feed.table.store.select(feed.table.labels) if feed.table.labels else None
    with block_writer(sink, as_csv) as write, quiet_blas(0):
        each_block(replace(feed, beside=beside), use, "Classifying", write, as_stored=True)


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

    def use(start: int, values: np.ndarray, _: Any, labels: Any) -> np.ndarray:
        own, size = batching.numbers(labels).astype(int), count + 1
        return np.where(own < 0, count, own) * size + np.where((best := _assign(score, values, own)) < 0, count, best)

    with quiet_blas(0):
        each_block(feed, use, "Classifying", lambda cells: np.add.at(counts.ravel(), cells, 1), as_stored=True)
    names = pd.Index([*fit.groups, "(none)"], tupleize_cols=False)
    frame = pd.DataFrame(counts, names.rename("actual"), names.rename("assigned"))
    return frame.iloc[: count + counts[-1].any(), : count + counts[:, -1].any()]
