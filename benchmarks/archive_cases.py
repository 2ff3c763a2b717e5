"""Cases that don't fit in memory: EOFs of 4 GB fields, and a table of over 2^31 cells."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np

from cases import OURS, Case, Job, make_parquet, picture_ours

MODES, _PATTERNS, _MASKED = 10, 100, 0.3


def make_field(name: str, shape: tuple[int, int, int], gaps: float, folder: Path, share: float) -> np.ndarray:
    """Float32 around 288, with 100 patterns whose variances fall as 1/j, noise, and land in 30% of the cells.

    The truth is Nystrom's, in float64 from the stored numbers before any gaps are made, on the span of the series.
    """
    import dask.array as da
    import xarray as xr

    times, lats, lons = max(int(shape[0] * share), 40), *shape[1:]
    random, latitudes = np.random.default_rng(0), np.linspace(-89.5, 89.5, lats)
    series = (random.standard_normal((times, _PATTERNS)) / np.arange(1, _PATTERNS + 1) ** 0.5).astype("float32")
    cells = np.lib.format.open_memmap(folder / "cells.npy", "w+", "float32", (times, lats, lons))
    basis = np.linalg.qr(series - series.mean(0, dtype=float))[0][:, : times - 1]
    products, step = np.zeros(basis.shape), max((1 << 26) // (times * lons), 1)
    for first in range(0, lats, step):
        weights = np.sqrt(np.cos(np.radians(latitudes[first : first + step]))).repeat(lons)
        band = series @ random.standard_normal((_PATTERNS, len(weights)), "float32")
        band += random.standard_normal(band.shape, "float32") + np.float32(288)
        sea = np.sin(np.arange(len(weights)) % lons * 20 / lons + first / lats) > -np.cos(np.pi * _MASKED)
        centered = (band[:, sea] - band[:, sea].mean(0, dtype=float)) * weights[sea]
        products += centered @ (centered.T @ basis)
        band[:, ~sea] = np.nan
        if gaps:
            band[random.random(band.shape, "float32") < gaps] = np.nan
        cells[:, first : first + step] = band.reshape(times, -1, lons)
    coords = {"time": np.arange(times).astype("datetime64[D]"), "lat": latitudes, "lon": np.arange(lons) * 360 / lons}
    lazy = da.from_array(cells, (max((1 << 23) // (lats * lons), 1), lats, lons), name=False)
    field = xr.DataArray(lazy, coords, list(coords), "sst")
    with warnings.catch_warnings(action="ignore"):
        (field.to_zarr if name.endswith(".zarr") else field.to_netcdf)(folder / name)
    (folder / "cells.npy").unlink()
    root = np.linalg.solve(np.linalg.cholesky(basis.T @ products), products.T)
    return np.linalg.svd(root, compute_uv=False)[:MODES] ** 2 / times


def eofs_ours(name: str, folder: Path) -> Job:
    import jaxbiplot as jb

    def job() -> np.ndarray:
        fit = jb.pca(folder / name, rank=MODES, device="cpu")
        fit.maps(), fit.scores()
        return fit.eigenvalues[:MODES]

    return job


def eofs_xeofs(name: str, folder: Path) -> Job:
    import xarray as xr
    import xeofs

    def job() -> np.ndarray:
        field = xr.open_dataset(folder / name, chunks="auto")["sst"]
        model = xeofs.single.EOF(n_modes=MODES, use_coslat=True, random_state=0).fit(field, "time")
        model.components().compute(), model.scores().compute()
        return model.explained_variance().values * (1 - 1 / len(field))

    return job


def _eofs(name: str, shape: tuple[int, int, int], gaps: float = 0) -> Case:
    title = (
        f"10 EOFs of 4 GB of {'Zarr' if name.endswith('.zarr') else 'NetCDF'}, {shape[0]:,} x {shape[1]} x {shape[2]}"
    )
    contenders = {OURS: partial(eofs_ours, name)} | ({} if gaps else {"xeofs with Dask": partial(eofs_xeofs, name)})
    title += f", {gaps:.0%} gaps" if gaps else ""
    return Case(title, "" if gaps else "5x", partial(make_field, name, shape, gaps), contenders, whole_process=True)


def _long(rows: int) -> Case:
    def make(folder: Path, share: float) -> np.ndarray:
        return make_parquet(folder, share * rows / 20_000_000)

    return Case(f"{rows // 10**6}M x 12 Parquet to a PNG", "", make, {OURS: picture_ours}, whole_process=True)


CASES = {
    "eofs": _eofs("x.zarr", (15_432, 180, 360)),
    "eofs-netcdf": _eofs("x.nc", (15_432, 180, 360)),
    "eofs-fine": _eofs("x.zarr", (965, 720, 1440)),
    "eofs-gaps": _eofs("x.zarr", (3858, 360, 720), gaps=0.1),
    "long": _long(18_000_000),
    "longer": _long(180_000_000),
}
