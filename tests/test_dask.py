"""Dask collections, and a real cluster of processes on loopback."""

import os
import signal
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import jaxbiplot as jb
from fields import field
from jaxbiplot.cli import main
from jaxbiplot.tables.partitioned import PartitionedStore
from oracle import planted, punched

X = planted(6000, 5, offset=288)
FRAME = pd.DataFrame(punched(X, 0.05), columns=list("abcde")).assign(
    station=np.arange(6000) // 700, w=np.arange(6000) % 3
)
FRAME.index += 10


@pytest.fixture
def no_rows_travel(monkeypatch):
    monkeypatch.setattr(PartitionedStore, "pieces", lambda *_: pytest.fail("Rows were brought to the client."))


@pytest.mark.parametrize("chunks", [(1000, 5), (2500, 2), ((1, 0, 5999), (5,))])
@pytest.mark.parametrize("solver", ["exact", "randomized"])
def test_arrays(chunks, solver, no_rows_travel):
    fit, truth = jb.pca(da.from_array(X, chunks), solver=solver), jb.pca(X, solver=solver)
    lazy = fit.project()
    assert isinstance(lazy, da.Array)
    assert lazy.compute() == pytest.approx(truth.project())
    assert fit.reconstruct().compute() == pytest.approx(truth.reconstruct())
    pd.testing.assert_frame_equal(jb.outliers(fit, 5), jb.outliers(truth, 5))


def test_an_array_of_unknown_length_with_weights():
    lazy, kept = da.from_array(X, (1000, 5)), X[X[:, 0] > 288]
    fit = jb.pca(lazy[lazy[:, 0] > 288], weights=kept[:, 1])
    assert fit.eigenvalues == pytest.approx(jb.pca(kept, weights=kept[:, 1]).eigenvalues)


@pytest.mark.parametrize(
    "options",
    [{"weights": "w"}, {"anomalies": "station", "transform": {"a": "log"}}, {"where": "station > 2 and a > 280"}],
)
def test_frames(options, no_rows_travel):
    fit, truth = jb.pca(dd.from_pandas(FRAME, 4), **options), jb.pca(FRAME, **options)
    lazy = fit.project()
    assert isinstance(lazy, dd.DataFrame)
    pd.testing.assert_frame_equal(lazy.compute(), truth.project())
    pd.testing.assert_series_equal(fit.distances().compute(), truth.distances())


def test_export_and_north(tmp_path):
    fit = jb.pca(dd.from_pandas(FRAME, 4))
    written = pd.read_parquet(jb.export(fit, tmp_path / "x.parquet"))
    assert written["distance"].to_numpy() == pytest.approx(jb.pca(FRAME).distances().to_numpy(), nan_ok=True)
    assert written["station"].tolist() == FRAME.station.tolist()
    pd.testing.assert_frame_equal(jb.north(fit), jb.north(jb.pca(FRAME)))


def test_a_frames_own_index_names_its_outliers():
    frame = FRAME.set_axis(pd.date_range("2000", periods=6000, name="when"))
    assert jb.outliers(jb.pca(dd.from_pandas(frame, 4)), 1)["when"].item() == jb.outliers(jb.pca(frame), 1).index[0]


def test_an_error_gives_the_row_in_the_whole_table():
    with pytest.raises(ValueError, match="data row 5,001 is -1"):
        jb.pca(dd.from_pandas(FRAME.assign(w=np.where(np.arange(6000) == 5000, -1, 1)), 4), weights="w")


def die_once(block, marker, block_id=None):
    if block_id[0] == 3 and not Path(marker).exists():
        Path(marker).write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGKILL)
    return block


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_cluster(tmp_path, no_rows_travel, capsys):
    """One test, since each worker takes seconds to start and to compile."""
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(local_directory=tmp_path, **options) as cluster, Client(cluster) as client:
        frame, marker = FRAME.reset_index(drop=True), tmp_path / "killed"
        truth = jb.pca(frame)
        for kind in ("parquet", "csv"):
            (tmp_path / kind).mkdir()
            for k in range(6):
                getattr(frame[1000 * k : 1000 * k + 1000], f"to_{kind}")(tmp_path / kind / f"{k}.{kind}", index=False)
        fits = [jb.pca(tmp_path / kind) for kind in ("parquet", "csv")]
        assert not isinstance(jb.read(tmp_path / "csv", client=False).store, PartitionedStore)

        workers = set(client.run(os.getpid).values())
        lazy = da.from_array(X, (750, 5)).map_blocks(die_once, str(marker), dtype=float)
        assert jb.pca(lazy).eigenvalues == pytest.approx(jb.pca(X).eigenvalues, rel=1e-12)
        assert int(marker.read_text()) in workers

        for fit in fits:  # The dead worker held some of their files.
            assert isinstance(fit.source.feed.table.store, PartitionedStore)
            assert fit.eigenvalues == pytest.approx(truth.eigenvalues)
            pd.testing.assert_frame_equal(
                jb.outliers(fit, 4), jb.outliers(truth, 4).rename_axis("row"), check_dtype=False
            )
        for categorical in (False, True):
            drawn = [
                jb.plot(fit, "station", categorical=categorical).axes[0].images[0].get_array()
                for fit in (fits[0], truth)
            ]
            np.testing.assert_array_equal(*drawn)

        grid = field(lats=30, lons=40)
        grid[:, :2] = np.nan
        fit = jb.pca(grid.chunk({"time": 12}), anomalies="month")
        assert isinstance(fit.reconstruct().data, da.Array)
        xr.testing.assert_allclose(fit.reconstruct().compute(), jb.pca(grid, anomalies="month").reconstruct())

        assert main(["pca", str(tmp_path / "parquet"), "--scheduler", cluster.scheduler_address]) == 0
        assert f"{truth.eigenvalues[0]:.5g}" in capsys.readouterr().out
