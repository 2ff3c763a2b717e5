"""The commands, as people run them on archives."""

import io
import json

import pandas as pd
import pytest

import jaxbiplot as jb
from jaxbiplot.cli import main
from oracle import planted

FRAME = pd.DataFrame(planted(300, 3, offset=20), columns=list("abc")).assign(station=list("xyz") * 100, year=range(300))
INVENTORIES = {"station-metadata.csv", "ghcnm_v3_texas_a.inv"}


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def test_every_real_file_needs_no_options(shared, run):
    files = sorted(path for path in (shared / "archives").iterdir() if path.name != "README.md")
    assert len(files) >= 20
    for path in files:
        assert path.name in run("read", path)
        if path.name not in INVENTORIES and path.suffix not in (".nc", ".parquet"):  # Those have tests of their own.
            assert json.loads(run("pca", path, "--json"))["quality"] > 0.7


def test_save_project_update_and_merge(run):
    FRAME[:200].to_csv("old.csv", index=False), FRAME[200:].to_csv("new.csv", index=False)
    for name in ("old", "new"):
        run("pca", f"{name}.csv", "--transform", "a=log,b=0.5", "--save", f"{name}.npz")
    truth = jb.pca(FRAME, transform={"a": "log", "b": 0.5})
    for arguments in (["update", "old.npz", "new.csv"], ["merge", "old.npz", "new.npz"]):
        assert json.loads(run(*arguments, "--json", "--save", "all.npz"))["eigenvalues"] == pytest.approx(
            truth.eigenvalues
        )
    printed = pd.read_csv(io.StringIO(run("project", "all.npz", "new.csv")))
    assert printed.iloc[:, 2:].to_numpy() == pytest.approx(truth.project()[200:].to_numpy())
    assert run("project", "all.npz", "new.csv", "-o", "rows.parquet") == ""
    pd.testing.assert_frame_equal(pd.read_parquet("rows.parquet"), printed)
    assert "probability" in run("project", "all.npz", "new.csv", "-o", "x.png", "--color", "station", "--outliers", 2)
    assert "not a saved fit" in run("project", "new.csv", "all.npz", status=1)


def test_a_grid(shared, run, tmp_path):
    path = shared / "archives/sst_ndjfm_anom.nc"
    found = json.loads(
        run("pca", path, "--maps=m.png", "--export=e.nc", "--north", "--outliers=1", "--save=f.npz", "--json")
    )
    assert (found["north"][0]["separated"], len(found["outliers"])) == (True, 1)
    assert len(run("project", "f.npz", path).splitlines()) == 51
    assert {file.name for file in tmp_path.iterdir()} == {"m.png", "e.nc", "f.npz"}


def test_reading_reshapes_and_converts(shared, run):
    path = shared / "archives/USW00003870.dly"
    run("read", path, "--where", "date >= '2006'", "--pivot", "months", "--values", "TMAX", "-o", "x.parquet")
    table = jb.pivot(jb.read(path, where="date >= '2006'"), values="TMAX")
    pd.testing.assert_frame_equal(pd.read_parquet("x.parquet"), table.to_pandas())
    run("read", shared / "archives/station-metadata.csv", "-o", "places.csv")
    assert pd.read_csv("places.csv")["STNELEV"].isna().sum() == 292


def test_a_missing_extra_gives_its_install_command(run, monkeypatch, tmp_path):
    monkeypatch.setattr("jaxbiplot.environment.find_spec", lambda name: None)
    (tmp_path / "x.nc").touch()
    assert 'pip install ".[grids]"' in run("pca", "x.nc", status=1)
