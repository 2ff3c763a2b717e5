"""From a spectrum to the numbers that the kernels map rows with."""

from typing import Any

import numpy as np

from jaxbiplot.engine.devices import quiet_blas
from jaxbiplot.methods.lowrank import shrinkage
from jaxbiplot.methods.spectrum import Spectrum
from jaxbiplot_kernels.lowrank import LowRank
from jaxbiplot_kernels.products import panels
from jaxbiplot_kernels.projection import RowMap

Whitening = tuple[tuple[np.ndarray, ...], np.ndarray | None]  # `RowMap.whitener` and `RowMap.spread`.


def whitening(spectrum: Spectrum, dims: tuple[int, ...]) -> Whitening:
    if spectrum.whitener is None:
        kept = spectrum.axes[: spectrum.rank]
        return () if dims == tuple(range(1, len(kept) + 1)) else (kept,), None
    rank, width = spectrum.whitener.shape
    if len(panels(width)) > 1:
        with quiet_blas(width):
            triangle = np.asarray(np.linalg.qr(spectrum.whitener, "r"))
        return tuple(triangle[a:b, a:] for a, b in panels(width) if a < rank), None
    return (spectrum.whitener,), spectrum.eigenvalues if rank == width and spectrum.rotation is None else None


def rounded(row_map: RowMap, spectrum: Spectrum, dtype: np.dtype) -> RowMap:
    """In the type of the work, with what that takes from the mean as its remainder."""

    def cast(values: Any) -> Any:
        if isinstance(values, tuple):
            return tuple(map(cast, values))
        return None if values is None else np.asarray(values, dtype, order="C")

    remainder = (spectrum.origin - cast(row_map.mean)) + spectrum.shift
    return RowMap._make(map(cast, row_map._replace(remainder=remainder)))


def low_rank_model(spectrum: Spectrum, units: int, least: int, dtype: np.dtype) -> LowRank:
    """The one that a wide fit of complete rows has in its own dimensions. A row needs `least` cells."""
    rank, mean = spectrum.rank, spectrum.origin + spectrum.shift
    back = np.eye(rank) if spectrum.rotation is None else spectrum.rotation
    axes, loadings = back @ spectrum.axes[:rank], back @ spectrum.loadings[:, :rank].T
    eigenvalues = loadings**2 @ spectrum.multipliers**2
    shares, _ = shrinkage(eigenvalues, spectrum.trace, min(len(mean), units - 1))
    lengths = np.sqrt(eigenvalues / eigenvalues[0])[:, None]
    parts = mean, axes * lengths, loadings / lengths, 1 / shares - 1
    return LowRank._make([*(np.asarray(part, dtype, order="C") for part in parts), least])
