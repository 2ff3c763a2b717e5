"""xarray, NetCDF and Zarr."""

import gzip
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import jaxbiplot as jb
from fields import eigenvalues, field
from jaxbiplot.tables import scratch
from jaxbiplot.tables.grids import loading

SST = field()
SST[:, 2:4, 3:6] = np.nan
REAL = {  # Shape, cells always missing, and the shares of three EOFs without and with weights.
    "ostia_monthly.nc": ((54, 18, 432), 2055, [58.07, 21.76, 6.95], [58.06, 21.76, 6.95]),
    "A1B_north_america.nc": ((240, 37, 49), 0, [88.21, 2.75, 2.19], [87.97, 2.66, 2.28]),
    "sst_ndjfm_anom.nc": ((50, 18, 30), 90, [46.01, 13.17, 7.59], [48.99, 12.92, 7.13]),
    "hgt_djf.nc": ((65, 1, 29, 49), 0, [45.70, 14.49, 10.43], [40.69, 18.02, 10.47]),
    "absolute.nc": ((12, 36, 72), 0, [92.69, 5.69, 1.06], [93.80, 4.15, 1.27]),
}


def write(data, path, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        (data.to_zarr if path.suffix == ".zarr" else data.to_netcdf)(path, **options)
    return path


@pytest.mark.parametrize("name", REAL)
def test_real_files(shared, name):
    shape, masked, plain, weighted = REAL[name]
    fit = jb.pca(shared / "archives" / name, rank=3)
    assert 100 * fit.explained[:3] == pytest.approx(weighted, abs=0.0051)
    assert 100 * jb.pca(shared / "archives" / name, rank=3, area_weights=False).explained[:3] == pytest.approx(
        plain, abs=0.0051
    )
    assert fit.reconstruct().shape == shape
    assert int(fit.maps().isnull().sum()) == 3 * masked  # The pole has no weight, and yet a place in the maps.


def test_real_anomalies(shared):
    fit = jb.pca(shared / "archives/ostia_monthly.nc", rank=3, anomalies="month")
    assert 100 * fit.explained[:3] == pytest.approx([65.88, 13.94, 4.59], abs=0.0051)


def test_results_are_on_the_grid():
    fit = jb.pca(SST, rank=4)
    assert fit.eigenvalues[:4] == pytest.approx(eigenvalues(SST)[:4], rel=1e-6)
    maps, series = fit.maps(), fit.coordinates()
    assert (maps.dims, series.dims, series.dtype, maps.attrs) == (
        ("mode", "lat", "lon"),
        ("time", "mode"),
        "float32",
        {"units": "K"},
    )
    anomalies = SST.astype(float) - SST.astype(float).mean("time")
    xr.testing.assert_allclose(maps, (anomalies * series).mean("time").transpose(*maps.dims), atol=1e-5)
    xr.testing.assert_allclose(fit.reconstruct(), (xr.dot(series, maps) + fit.maps("mean")).astype("float32"))
    assert fit.distances().time.equals(SST.time)
    assert "Masked, with too few values: 6 of 108 cells." in fit.notes


@pytest.mark.parametrize("units", ["time", "cells"])
@given(st.tuples(st.integers(1, 48), st.integers(1, 9), st.integers(1, 12)), st.permutations(SST.dims), st.booleans())
def test_any_chunks_give_the_same_table(units, chunks, order, spilled):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loading, "SLAB_BYTES", 3000)
        patch.setattr(scratch, "KEPT_BYTES", 0 if spilled else 1 << 27)
        data = SST.transpose(*order)
        lazy = jb.read(data.chunk({dim: max(size, 3) for dim, size in zip(SST.dims, chunks, strict=True)}), units=units)
        pd.testing.assert_frame_equal(lazy.to_pandas(), jb.read(data, units=units).to_pandas())


@pytest.mark.parametrize("late", [np.nan, 280])
def test_a_mask_is_not_stored_unless_a_value_turns_up(late, monkeypatch):
    monkeypatch.setattr(loading, "SLAB_BYTES", 3000)
    monkeypatch.setattr(scratch, "KEPT_BYTES", 0)
    data = SST.copy()
    data[40, 2, 3] = late
    table = jb.read(data.chunk({"time": 4}))
    assert table.numbers.shape == (48, 102 if np.isnan(late) else 108)
    pd.testing.assert_frame_equal(table.to_pandas(), jb.read(data).to_pandas())


def test_each_stored_chunk_is_read_once(monkeypatch):
    monkeypatch.setattr(loading, "SLAB_BYTES", 1000)
    reads, lazy = [], SST.chunk({"lat": 3, "lon": 5})

    def counting(block, block_id=None):
        reads.append(block_id)
        return block

    jb.pca(SST.copy(data=lazy.data.map_blocks(counting, meta=lazy.data._meta)), solver="randomized").scores()
    assert len(reads) == len(set(reads)) == 9


def compressed(path):
    path.with_suffix(".nc.gz").write_bytes(gzip.compress(path.read_bytes()))
    return path.with_suffix(".nc.gz")


PACKED = {"sst": {"dtype": "int16", "scale_factor": 0.001, "add_offset": 288.0, "_FillValue": -32767}}
STORED = {
    "netcdf": lambda folder: write(SST, folder / "x.nc", encoding={"sst": {"zlib": True, "chunksizes": (48, 2, 5)}}),
    "classic": lambda folder: write(SST, folder / "x.nc", format="NETCDF3_CLASSIC"),
    "packed": lambda folder: write(SST, folder / "x.nc", encoding=PACKED),
    "undeclared code": lambda folder: write(SST.fillna(-999.9), folder / "x.nc"),
    "zarr": lambda folder: write(SST.chunk({"time": 7}), folder / "x.zarr"),
    "compressed": lambda folder: compressed(write(SST, folder / "x.nc")),
    "files out of order": lambda folder: [write(SST[k : k + 12], folder / f"{99 - k}.nc") for k in range(0, 48, 12)],
    "a file for each time": lambda folder: {write(SST[k], folder / f"{k}.nc").parent for k in range(48)}.pop(),
}


@pytest.mark.parametrize("room", [True, False], ids=["scratch", "no room"])
@pytest.mark.parametrize("how", STORED)
def test_files(tmp_path, monkeypatch, how, room):
    monkeypatch.setattr(scratch, "KEPT_BYTES", 0)
    if not room:
        monkeypatch.setattr(scratch, "free_bytes", lambda: 0)
    fit, truth = jb.pca(STORED[how](tmp_path)), jb.pca(SST)
    xr.testing.assert_allclose(fit.maps(), truth.maps(), atol=1e-3 if how == "packed" else 1e-6)
    xr.testing.assert_allclose(fit.coordinates().compute(), truth.coordinates(), atol=1e-3 if how == "packed" else 1e-6)


@pytest.mark.parametrize("calendar", ["360_day", "noleap", "julian"])
def test_calendars(tmp_path, calendar):
    data = SST.assign_coords(
        time=xr.date_range("0850-01-01", periods=48, freq="MS", calendar=calendar, use_cftime=True)
    )
    fit = jb.pca(write(data, tmp_path / "x.nc"), anomalies="month")
    assert fit.eigenvalues[:2] == pytest.approx(jb.pca(SST, anomalies="month").eigenvalues[:2])
    assert fit.scores().time.equals(data.time)
    assert jb.outliers(fit, 1)["year"].item() in range(850, 854)
    assert len(pd.read_csv(jb.export(fit, tmp_path / "x.csv"))) == 48


def test_months_since(tmp_path):
    data = SST.assign_coords(time=("time", np.arange(48) + 0.5, {"units": "months since 1960-01-01"}))
    assert jb.read(write(data, tmp_path / "x.nc")).to_pandas()["month"].tolist() == [*range(1, 13)] * 4


def test_cells_as_units():
    fit = jb.pca(SST, units="cells")
    rows = SST.stack(cell=["lat", "lon"]).dropna("cell")
    truth = np.cov(rows.values.astype(float), ddof=0, aweights=np.cos(np.radians(rows.lat)))
    assert fit.covariance == pytest.approx(truth, rel=1e-9)
    assert fit.variables[:2] == ("2000-01", "2000-02")
    assert fit.distances().isnull().equals(SST[0].isnull().drop_vars("time"))
    assert fit.maps().dims == ("mode", "time")
    assert jb.pca(SST, units=["lon", "lat"]).eigenvalues == pytest.approx(fit.eigenvalues)


def test_monthly_anomalies_with_cells_as_units():
    anomalies = SST.astype(float).groupby("time.month") - SST.astype(float).groupby("time.month").mean()
    fit = jb.pca(SST, units="cells", anomalies="month", rank=36)
    assert fit.eigenvalues[:4] == pytest.approx(jb.pca(anomalies, units="cells").eigenvalues[:4])
    xr.testing.assert_allclose(fit.reconstruct().transpose(*SST.dims), SST)


def test_several_fields():
    levels = xr.concat([field(seed=1), field(seed=2)], pd.Index([850, 500], name="level")).assign_attrs(units="m")
    data = xr.Dataset(
        {"sst": SST, "z": levels, "nino": SST[:, 0, 0].drop_vars(["lat", "lon"]), "land": SST[0].isnull() * 1}
    )
    data["time_bnds"] = ("time", "nv"), np.ones((48, 2))
    fit = jb.pca(data)
    assert len(fit.variables) == 102 + 216
    assert "nino" in fit.account.labels
    assert {"Not read: land.", "The fields are in different units (K, m). Standardize them, or choose one."} < set(
        fit.notes
    )
    assert (fit.maps()["sst"].shape, fit.maps()["z"].shape) == ((2, 9, 12), (2, 2, 9, 12))
    assert fit.maps("mean")["z"].values == pytest.approx(levels.mean("time").values)
    assert jb.pca(data, "sst").eigenvalues == pytest.approx(jb.pca(SST).eigenvalues)
    assert jb.pca(data, transform={"z": "log"}).maps("mean")["z"].values == pytest.approx(
        np.log(levels).mean("time").values
    )


STATIONS = xr.Dataset(
    {
        "tas": (("station", "time"), SST.values[:, 0].T),
        "lat": ("station", np.linspace(0, 80, 12)),
        "lon": ("station", np.linspace(5, 50, 12)),
        "station_name": ("station", np.array([f"S{k}" for k in range(12)], "S")),
    },
    {"time": SST.time},
)


def test_station_netcdf(tmp_path):
    path = write(STATIONS, tmp_path / "x.nc")
    fit = jb.pca(path)
    assert fit.variables[:2] == ("S0", "S1")
    assert fit.eigenvalues == pytest.approx(jb.pca(SST.values[:, 0]).eigenvalues)  # Stations have no areas.
    assert fit.maps().lat.values == pytest.approx(STATIONS.lat.values)
    assert {"station_name", "lat"} < set(jb.read(path, units="station").labels)


@pytest.mark.parametrize(
    "index",
    [("station", [2, 3], {"sample_dimension": "obs"}), ("obs", [0, 0, 1, 1, 1], {"instance_dimension": "station"})],
)
def test_ragged_station_netcdf(index):
    data = xr.Dataset(
        {"t": ("obs", np.arange(5.0)), "p": ("obs", np.ones(5)), "lat": ("station", [10, 20]), "n": index}
    )
    table = jb.read(data.assign_coords(time=("obs", SST.time.values[:5])))
    assert (table.variables, table.to_pandas()["lat"].tolist()) == (("t", "p"), [10, 10, 20, 20, 20])


def test_new_data_is_matched_by_its_coordinates():
    fit = jb.pca(SST)
    turned = SST[5:9, ::-1].assign_coords(lon=((SST.lon + 180) % 360 - 180).astype("float32")).sortby("lon")
    turned = turned.transpose("lon", "time", "lat").assign_coords(time=[SST.time.values[0]] * 4).rename("other")
    assert fit.scores(turned).values == pytest.approx(fit.scores()[5:9].values)
    assert fit.scores(turned).time.equals(turned.time)
    assert fit.scores(SST[7]).values[0] == pytest.approx(fit.scores()[7].values)
    with pytest.raises(ValueError, match="no column '80°N 0°E'"):
        fit.scores(SST[:, :-1])
    with pytest.raises(ValueError, match="in K, and the new data in degC"):
        fit.scores((SST - 273.15).assign_attrs(units="degC"))


def test_weights():
    plain = jb.pca(SST, area_weights=False).eigenvalues[:4]
    assert plain == pytest.approx(eigenvalues(SST, weighted=False)[:4], rel=1e-6)
    own = np.cos(np.radians(SST.lat))[::-1] * 2
    assert jb.pca(SST, column_weights=own).eigenvalues[:4] == pytest.approx(2 * eigenvalues(SST)[:4], rel=1e-6)
    curved = (
        SST.rename(lat="y", lon="x")
        .drop_vars(["y", "x"])
        .assign_coords(lat=(("y", "x"), SST.lat.broadcast_like(SST[0]).values))
    )
    assert any(note.startswith("Not weighted by area") for note in jb.pca(curved).notes)
    curved = curved.assign_coords(areacella=7 * np.cos(np.radians(curved.lat))).assign_attrs(
        cell_measures="area: areacella"
    )
    assert jb.pca(curved).eigenvalues[:4] == pytest.approx(eigenvalues(SST)[:4], rel=1e-6)


def test_stacked_cells_keep_their_names_and_areas():
    fit = jb.pca(SST.stack(cell=["lat", "lon"]).dropna("cell"))
    assert fit.variables == jb.pca(SST).variables
    assert fit.eigenvalues[:4] == pytest.approx(eigenvalues(SST)[:4], rel=1e-6)


def test_a_filter_keeps_the_coordinates():
    fit = jb.pca(SST, where="month in (12, 1, 2)")
    winter = SST[SST.time.dt.month.isin([12, 1, 2])]
    xr.testing.assert_allclose(fit.reconstruct(), jb.pca(winter).reconstruct())


@pytest.mark.parametrize("options", [{}, {"anomalies": "month", "standardize": True, "ddof": 1}])
def test_a_fine_grid_is_solved_among_its_times(options, monkeypatch):
    monkeypatch.setattr(scratch, "KEPT_BYTES", 0)
    data = (field(times=40, lats=181, lons=400) + 101_000).assign_coords(lat=np.linspace(-90, 90, 181))
    data[:, 50:60, :70], data[:, 70, 5] = np.nan, 1
    fit = jb.pca(data.chunk({"time": 8}), rank=3, **options)
    monkeypatch.setattr("jaxbiplot.methods.spaces.LEAST_TO_TURN", np.inf)
    truth = jb.pca(data.astype(float), rank=3, tol=1e-12, **options)
    assert fit.eigenvalues == pytest.approx(truth.eigenvalues, rel=1e-6)
    xr.testing.assert_allclose(fit.maps(), truth.maps(), atol=1e-4)
    xr.testing.assert_allclose(fit.project().astype(float), truth.project(), atol=1e-4, rtol=1e-4)


def test_no_matrix_of_cells_by_cells():
    data = field(times=40, lats=150, lons=300)
    tracemalloc.start()
    fit = jb.pca(data, rank=4)
    fit.maps(), fit.project(data[:3])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 45_000**2 * 4 / 20
    assert fit.eigenvalues == pytest.approx(eigenvalues(data)[:4], rel=1e-6)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-9000])
    return path


REFUSED = {
    "x.nc is truncated": lambda folder: cut_short(write(SST, folder / "x.nc", format="NETCDF3_CLASSIC")),
    "y.nc is truncated": lambda folder: cut_short(write(SST, folder / "y.nc")),
    "share a grid": lambda folder: [write(SST[:9], folder / "a.nc"), write(SST[9:, 1:], folder / "b.nc")],
    "overlap": lambda folder: [write(SST[:10], folder / "a.nc"), write(SST[9:], folder / "b.nc")],
    "not overlap": lambda folder: [write(SST, folder / "a.nc"), write(SST + 1, folder / "b.nc")],
    "different units": lambda f: [write(SST[:9], f / "a.nc"), write(SST[9:].assign_attrs(units="C"), f / "b.nc")],
    "no field of numbers": lambda folder: xr.Dataset({"name": ("x", ["a"])}),
    "one of its groups": lambda folder: write(SST, folder / "x.nc", group="observed"),
    "is empty": lambda folder: SST[:0],
}


@pytest.mark.parametrize("message", REFUSED)
def test_refused(tmp_path, message):
    with pytest.raises(ValueError, match=message):
        jb.read(REFUSED[message](tmp_path))


def test_a_changed_zarr_store_is_an_error(tmp_path):
    fit = jb.pca(write(SST, tmp_path / "x.zarr"))
    write(SST[:9], tmp_path / "x.zarr", mode="w")
    with pytest.raises(ValueError, match="has changed"):
        fit.scores()


@pytest.mark.parametrize(
    ("data", "units"),
    [(SST, None), (SST, "cells"), (STATIONS, None), (SST[:, 0], None)],
    ids=["field", "cells", "stations", "line"],
)
def test_the_figure_shows_the_fits_numbers(data, units, tmp_path):
    fit = jb.pca(data, units=units, rank=3)
    figure = jb.eof_maps(fit, dims=[1, 3])
    figure.savefig(tmp_path / "x.png")
    spatial, temporal = (fit.coordinates(), fit.maps()) if units else (fit.maps(), fit.coordinates())
    rows = [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]
    drawn = (
        rows[2].lines[-1].get_ydata()
        if data is not STATIONS and spatial.ndim == 2
        else rows[2].collections[0].get_array()
    )
    assert np.ma.filled(drawn, np.nan) == pytest.approx(spatial.sel(mode="PC3").values, nan_ok=True)
    assert rows[3].lines[-1].get_ydata() == pytest.approx(temporal.sel(mode="PC3").values)


def test_export_to_netcdf(tmp_path):
    fit = jb.pca(SST)
    with xr.open_dataset(jb.export(fit, tmp_path / "x.nc")) as found:
        assert found["sst_map"].values == pytest.approx(fit.maps().values, nan_ok=True)
        assert found["points"].values == pytest.approx(fit.coordinates().values)
