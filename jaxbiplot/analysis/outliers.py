"""The units that lie farthest from the centroid."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaincc, gammaln

from jaxbiplot.methods.fit import Fit
from jaxbiplot.methods.solving import check_count
from jaxbiplot.tables.frames import FrameStore
from jaxbiplot.tables.naming import label_frame


def surprise(distance: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """-log P(chi-squared > distance^2). It keeps rising where the probability itself underflows."""
    a, x = np.maximum(freedom, 1) / 2, distance**2 / 2
    tail = gammaincc(a, x)
    with np.errstate(divide="ignore", invalid="ignore"):
        asymptotic = x - a * np.log(x) + gammaln(a) + np.log(x + 1 - a + (a - 1) / (x + 3 - a))
        return np.where(tail > 1e-290, -np.log(tail), np.where(np.isinf(x), np.inf, asymptotic))


def outliers(fit: Fit, k: int = 10, data: Any = None) -> pd.DataFrame:
    """The k most unusual units, most unusual first.

    They rank by the chi-squared tail probability of their standardized distance, on as many degrees of freedom as
    they have observed, so that rows with gaps compete fairly. Among complete rows that is the order of the distances.

    Returns:
        Their labels, the columns of `fit.project`, `freedom` and `probability`. The index is the data frame's own,
        or else the row's number, from 0.
    """
    check_count("k", k, 1)
    mapper = fit.mapper(data)
    table = mapper.feed.table
    ranked = mapper.farthest(int(k), surprise)
    rows = np.sort(ranked)
    names = [*fit.names, *fit.measures, "freedom"]
    results = pd.DataFrame(np.empty((0, len(names))), columns=names)
    if len(rows):
        values = mapper.on(table.numbers.take(rows)).array("coordinates", *fit.measures, "freedom")
        results = pd.DataFrame(values, columns=names)
    results = results.astype({"freedom": int})
    results["probability"] = np.exp(-surprise(results["distance"].to_numpy(float), results["freedom"].to_numpy()))
    results = results if fit.normal_distances else results.drop(columns=["freedom", "probability"])
    if table.labels:
        labels = table.store.select(table.labels).take(rows).to_pandas().reset_index(drop=True)
        results = pd.concat([label_frame(labels, results.columns, with_index=False), results], axis=1)
    results.index = table.store.frame.index[rows] if isinstance(table.store, FrameStore) else pd.Index(rows, name="row")
    return results.iloc[np.searchsorted(rows, ranked)]
