"""The survey's table, and the plain NumPy that stands in where a job has no library of its own."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from cases import _tall_results
from jaxbiplot.methods.fit import Fit

GROUPS = 7


def numbers(rows: int, width: int, gaps: float = 0) -> np.ndarray:
    """Skewed, correlated float32 values to two decimals, around a pressure in hPa, in groups with their own means."""
    random = np.random.default_rng(1)
    mix = (random.standard_normal((width, width)) / width**0.5 + np.eye(width) * 2 + 1 / width**0.5).astype("float32")
    means, x = random.standard_normal((GROUPS, width), "float32"), np.empty((rows, width), "float32")
    for start in range(0, rows, step := (1 << 22) // width):
        own = x[start : start + step]
        own[:] = random.standard_gamma(4, own.shape, "float32") @ mix + means[groups(start + len(own), start)] + 1013
        own[:] = np.where(random.random(own.shape, "float32") < gaps, np.nan, own.round(2))
    return x


def groups(stop: int, start: int = 0, count: int = GROUPS) -> np.ndarray:
    return (np.arange(start, stop) * 2654435761 >> 11) % count


def names(width: int) -> list[str]:
    return [f"v{j}" for j in range(width)]


def frame(x: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(np.asfortranarray(x), columns=names(x.shape[1]), copy=False)


def ms(seconds: float) -> str:
    return f"{1e3 * seconds:,.{int(seconds < 0.01)}f}"


def columns(result: Any) -> list[np.ndarray]:
    """The real numbers in a result. A fit's are its eigenvalues, one to a column; a figure or a file has none."""
    if isinstance(result, Fit):
        return list(result.eigenvalues[:, None])
    if isinstance(result, pa.Table | pl.DataFrame):
        result = result.to_pandas()
    if isinstance(result, pd.DataFrame):
        return [column.to_numpy() for _, column in result.select_dtypes("floating").items()]
    if hasattr(result, "__array__") and not isinstance(result, pd.Index) and np.asarray(result).dtype.kind == "f":
        return list(np.reshape(result, (*np.shape(result)[:1], -1)).T) if np.size(result) else []
    parts = [getattr(result, field.name) for field in fields(result)] if is_dataclass(result) else result
    return [column for part in parts for column in columns(part)] if isinstance(parts, list | tuple) else []


def error(found: list[np.ndarray], truth: list[np.ndarray]) -> str:
    pairs = [(np.nan_to_num(a), np.nan_to_num(b)) for a, b in zip(found, truth, strict=True)]
    errors = [abs(a - b).max() / abs(b).max() for a, b in pairs if b.any()]
    return f"{max(errors):.0e}" if errors else ""


def floats(x: np.ndarray) -> np.ndarray:
    return x if x.dtype.kind == "f" else x.astype(float)


def numpy_pca(x: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
    """Fit and project."""
    if weights is None:
        y = x - x.mean(0)
        covariance = y.T @ y / len(y)
    else:
        shares = (weights / weights.sum()).astype(x.dtype)
        y = x - shares @ x
        covariance = y.T @ (y * shares[:, None])
    values, vectors = np.linalg.eigh(covariance)
    return _tall_results(np, y @ (vectors / np.sqrt(values))[:, ::-1].copy(), values[::-1])


def mean_filled(x: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(x), np.nanmean(x, 0), x)


def group_means(x: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    counts = np.bincount(codes)
    return counts, (np.array([np.bincount(codes, column) for column in x.T]) / counts).T.astype(x.dtype)


def numpy_cva(x: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Fit and coordinates. scikit-learn's LinearDiscriminantAnalysis takes several times as long."""
    from scipy.linalg import eigh

    y = x - x.mean(0)
    counts, means = group_means(y, codes)
    between = (means.T * counts) @ means
    return y @ eigh(between, y.T @ y - between)[1][:, :-3:-1].astype(x.dtype)
