"""The saved format. The files in saved/ were written by earlier releases, and are never written again."""

import datetime
import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxbiplot as jb
from fields import field
from jaxbiplot.methods import saving
from jaxbiplot.methods.storable import CLASSES
from oracle import planted, punched


def waves(rows, width):
    """Numbers that no library's random stream can change."""
    row, column = np.indices((rows, width))
    return 20 + np.sin(row * 0.7 + column) * 3 + np.cos(row * column * 0.37) + (row * 7 + column * 3) % 5


def examples():
    frame = pd.DataFrame(waves(60, 4), columns=list("abcd")).assign(station=list("xyz") * 20, w=np.arange(60) % 4 + 1)
    frame.loc[::7, "b"] = -9999
    time = xr.date_range("2000-01-01", periods=24, freq="MS", calendar="360_day")
    grid = xr.DataArray(
        waves(24, 40).reshape(24, 5, 8), {"time": time, "lat": np.arange(5) * 20.0, "lon": np.arange(8)}, name="t"
    )
    grid[:, 0, 0], grid[3, 2, 2] = np.nan, np.nan
    mixed = frame.assign(b=waves(60, 2)[:, 1], kind=list("ppqqr") * 12, year=1990 + np.arange(60) // 3).drop(
        columns="w"
    )
    counts = mixed[list("abcd")].round()
    return {
        "plain": (jb.gabriel_temperatures(), jb.pca),
        "recipe": (frame, partial(jb.pca, weights="w", transform={"a": "log"}, anomalies="station", standardize=True)),
        "grid": (grid, partial(jb.pca, rotation="varimax", anomalies="month")),
        "cells": (grid, partial(jb.pca, units="cells", missing="drop")),
        "refit": (mixed, lambda data: jb.refit(jb.pca(data), 2)),
        "robust": (mixed, jb.robust_pca),
        "factors": (mixed, partial(jb.factor_analysis, rank=1)),
        "model": (mixed, partial(jb.fit_model, model="tukey")),
        "cva": (mixed, partial(jb.cva, groups="year", periods=5)),
        "aod": (mixed, partial(jb.aod, groups="kind")),
        "manhattan": (mixed, partial(jb.aod, groups="kind", distance="sqrt_manhattan")),
        "ca": (counts, jb.ca),
        "mca": (mixed, partial(jb.mca, classes=2)),
        "famd": (mixed, jb.famd),
        "mfa": (mixed, partial(jb.mfa, blocks={"u": ["a", "b"], "v": ["c", "kind"], "w": ["d"]}, supplementary="w")),
    }


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("saved/*.npz")), ids=lambda path: path.stem)
def test_a_file_of_every_version_opens_whole(path):
    fit, then = jb.load(path), json.loads(path.with_suffix(".json").read_text())
    data = examples()[path.stem.partition("-")[2]][0]
    assert (list(fit.variables), fit.n_units) == (then["variables"], then["n_units"])
    assert fit.account.name in str(fit)
    for name in then.keys() - {"variables", "n_units"}:
        values = fit.mean if name == "mean" else getattr(fit, name)(data)
        assert np.asarray(values).ravel()[:40] == pytest.approx(np.array(then[name], float), rel=1e-9, nan_ok=True)


def test_the_files_hold_every_class_that_can_be_saved():
    for name in jb.__all__:
        getattr(jb, name)
    headers = b"".join(path.read_bytes() for path in Path(__file__).parent.glob(f"saved/v{saving.VERSION}-*.npz"))
    assert [name for name in CLASSES if f'{{"{name}":'.encode() not in headers] == []


@pytest.mark.parametrize("name", ["plain", "recipe", "grid", "cells"])
def test_a_round_trip_changes_nothing(name, tmp_path):
    data, method = examples()[name]
    fit = method(data)
    back = jb.load(jb.save(fit, tmp_path / "fit"))
    assert (str(back), back.to_dict()) == (str(fit), fit.to_dict())
    np.testing.assert_array_equal(back.project(data), fit.project(data))
    if fit.grid:
        xr.testing.assert_identical(back.maps(), fit.maps())
    jb.plot(back, data=data, arrows=back.variables[:2])
    with pytest.raises(ValueError, match="Pass them as data="):
        back.scores()


@pytest.mark.parametrize(
    "names",
    [
        [1, 2.5, "3"],
        [("t", 1), ("t", 2), ("p", 1)],
        pd.date_range("2000", periods=3, tz="UTC"),
        pd.period_range("2000", periods=3, freq="M"),
        [datetime.date(2000, 1, day) for day in (1, 2, 3)],
    ],
)
def test_names_keep_their_types(names, tmp_path):
    frame = pd.DataFrame(planted(30, 3), columns=names)
    back = jb.load(jb.save(jb.pca(frame), tmp_path / "fit.npz"))
    assert back.variables == tuple(names)
    assert back.scores(frame).shape == (30, 2)


def test_no_rows_and_no_path_are_kept(tmp_path):
    pd.DataFrame(punched(planted(50_000, 4), 0.1), columns=list("abcd")).to_parquet(tmp_path / "x.parquet")
    saved = jb.save(jb.pca(tmp_path / "x.parquet"), tmp_path / "fit.npz").read_bytes()
    assert len(saved) < 12_000
    assert str(tmp_path).encode() not in saved


def test_whole_or_not_at_all(tmp_path, monkeypatch):
    path = jb.save(jb.pca(field()), tmp_path / "fit.npz")
    before = path.read_bytes()

    def fail(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="No space"):
        jb.save(jb.pca(planted(30, 3)), path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_bad_files_are_named(tmp_path):
    path = jb.save(jb.pca(planted(300, 30)), tmp_path / "fit.npz")
    good = path.read_bytes()
    for bad in (b"", b"a,b\n1,2\n", good[:-100], good[:9000] + bytes([good[9000] ^ 1]) + good[9001:]):
        path.write_bytes(bad)
        with pytest.raises(ValueError, match="truncated, damaged or not a saved fit"):
            jb.load(path)
    np.savez(path, version=1, header=np.array([{}], object))
    with pytest.raises(ValueError, match="allow_pickle"):
        jb.load(path)
    np.savez(path, version=saving.VERSION + 1)
    with pytest.raises(ValueError, match="Upgrade jaxbiplot"):
        jb.load(path)
