"""A made-up gridded field, and its EOFs by plain float64 algebra."""

import numpy as np
import pandas as pd
import xarray as xr


def field(times=48, lats=9, lons=12, seed=0, dtype="float32", name="sst", noise=0.1):
    random = np.random.default_rng(seed)
    patterns = random.standard_normal((4, lats, lons)) * np.array([4, 2.5, 1.5, 1])[:, None, None]
    values = np.tensordot(random.standard_normal((times, 4)), patterns, 1) + noise * random.standard_normal(
        (times, lats, lons)
    )
    coords = {
        "time": pd.date_range("2000-01-01", periods=times, freq="MS"),
        "lat": np.linspace(-80, 80, lats),
        "lon": np.arange(lons) * 360 / lons,
    }
    return xr.DataArray((288 + values).astype(dtype), coords, list(coords), name, {"units": "K"})


def eigenvalues(data, weighted=True):
    y = data.astype(float) - data.astype(float).mean("time")
    y = (y * np.sqrt(np.cos(np.radians(data.lat))) if weighted else y).transpose("time", ...).values
    y = y.reshape(len(y), -1)
    return np.linalg.svd(y[:, ~np.isnan(y[0])], compute_uv=False) ** 2 / len(y)
