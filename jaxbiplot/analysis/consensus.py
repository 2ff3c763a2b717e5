"""The units that the blocks of a multiple factor analysis agree and disagree on most."""

from typing import Any

import numpy as np
import pandas as pd

from jaxbiplot.engine.extremes import both_ends
from jaxbiplot.methods.fit import Fit
from jaxbiplot.methods.mfa import MFAFit
from jaxbiplot.methods.solving import check_count
from jaxbiplot.tables.frames import FrameStore
from jaxbiplot.tables.naming import label_frame


def as_mfa(fit: Fit) -> MFAFit:
    if not isinstance(fit, MFAFit):
        raise ValueError(f"Only a fit from `mfa` has blocks, and this one is from `{fit.method}`.")
    return fit


def consensus(fit: Fit, k: int = 5, data: Any = None) -> pd.DataFrame:
    """The k units of the greatest `fit.disagreement`, and then the k of the least, in one pass.

    Returns:
        Their labels, `disagreement`, scores and partial scores, from the greatest disagreement down. The index is the
        data frame's own, or else the row's number, from 0.
    """
    check_count("k", k, 1)
    fit = as_mfa(fit)
    mapper = fit.partial_mapper(data, fit.score_scale)
    table, ranked = mapper.feed.table, both_ends(mapper, int(k))
    if not len(rows := np.sort(ranked)):
        raise ValueError("No row has enough observed values to be placed.")
    found = np.asarray(mapper.on(table.numbers.take(rows)).array("distance", "coordinates"), float)
    scores = found[:, 1:].reshape(len(rows), -1, fit.rank).mean(1)
    names = ["disagreement", *fit.names, *fit.partial_names]
    results = pd.DataFrame(np.hstack([found[:, :1] ** 2, scores, found[:, 1:]]), columns=names)
    labels = table.store.select(table.labels).take(rows).to_pandas() if table.labels else pd.DataFrame()
    results = label_frame(labels.reset_index(drop=True), results.columns, with_index=False).join(results, how="right")
    index = table.store.frame.index[rows] if isinstance(table.store, FrameStore) else pd.Index(rows, name="row")
    return results.set_axis(index).iloc[np.searchsorted(rows, ranked)]
