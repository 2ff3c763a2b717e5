"""Real files from NOAA, against the true values that come with them."""

import numpy as np
import pandas as pd
import pytest

import jaxbiplot as jb
from jaxbiplot.tables.stations import open_stations
from station_files import MONTHS


@pytest.fixture
def archives(shared):
    return shared / "archives"


def check_months(table, rows, missing, complete, means, shares):
    frame = table.to_pandas()[MONTHS].astype(float)
    assert table.variables == tuple(MONTHS)
    assert (len(frame), frame.isna().sum().sum(), len(frame.dropna())) == (rows, missing, complete)
    assert frame[["Jan", "Apr", "Jul"]].mean().tolist() == pytest.approx(means, abs=5e-5)
    assert 100 * jb.pca(table, missing="drop").explained[:2] == pytest.approx(shares, abs=5e-3)


def test_northam(archives):
    folder = archives / "northam_raw"
    table = jb.read(folder)
    check_months(table, 1836, 13_606, 556, [-6.5915, 5.2638, 19.4001], [92.71, 3.88])
    assert table.notes == (
        "Units: TAVG in °C.",
        "Masked 13,124 values estimated from neighbors (keep_estimated=True keeps them).",
        "Skipped 1 empty file.",
    )
    check_months(jb.read(folder, keep_estimated=True), 1836, 482, 1722, [-2.2420, 7.7829, 19.7924], [90.97, 5.50])


def test_northam_with_the_inventory_of_another_data_set(archives):
    table = jb.read(archives / "northam_raw", stations=archives / "station-metadata.csv")
    frame, inventory = table.to_pandas(), pd.read_csv(archives / "station-metadata.csv", index_col="ID")
    np.testing.assert_allclose(frame["lat"], inventory["LATITUDE"].reindex(frame["station"]), rtol=1e-15)
    absent = set(frame["station"]) - set(inventory.index)
    assert any(f"lacks {len(absent)} of the 17 stations" in note for note in table.notes)


def test_ghcn_monthly_and_its_inventory(archives):
    data, inventory = archives / "ghcnm_v3_texas_a.dat", archives / "ghcnm_v3_texas_a.inv"
    places = jb.read(inventory).to_pandas()
    assert list(places) == ["station", "name", "lat", "lon", "elev"]
    assert (len(places), places["name"][0]) == (67, "PIEDRAS NEGRA")
    assert places[["lat", "elev"]].mean(skipna=False).tolist() == pytest.approx([31.2752, 392.0373], abs=5e-5)
    for table in jb.read(data), jb.read([data, inventory]), jb.read(data, stations=inventory):
        check_months(table, 4801, 5153, 3683, [8.0532, 18.7578, 28.4205], [71.04, 6.12])
    pd.testing.assert_frame_equal(table.to_pandas()[list(places)].drop_duplicates(ignore_index=True), places)


def test_ghcn_daily(archives):
    table = jb.read(archives / "USW00003870.dly")
    frame = table.to_pandas()
    assert frame.shape == (2900, 2 + 35)
    assert table.variables == ("TMAX", "TMIN", "PRCP", "SNOW", "SNWD", "AWND", "TSUN", "WESD", "WSF2", "WSF5")
    core = frame[["TMAX", "TMIN", "PRCP"]].astype(float)
    assert core.count().tolist() == [2899] * 3
    assert core.mean().tolist() == pytest.approx([22.7333, 10.7835, 2.9686], abs=5e-5)
    assert "Masked 33 values that failed" in table.notes[1]


@pytest.mark.parametrize(
    ("keep", "counts", "means"),
    [(True, [730, 730, 365], [14.4981, 9.0848, 1.6016]), (False, [724, 725, 365], [14.6061, 9.1262, 1.6016])],
)
def test_ghcn_daily_by_year(archives, keep, counts, means):
    frame = jb.read(archives / "1800.csv", keep_flagged=keep).to_pandas().set_index(["station", "date"]).astype(float)
    assert (list(frame), len(frame), frame.count().tolist()) == (["TMAX", "TMIN", "PRCP"], 3 * 365, counts)
    assert frame.mean().tolist() == pytest.approx(means, abs=5e-5)


def test_ordinary_csv_with_an_inventory(archives):
    table = jb.read(archives / "1901-1910.csv", stations=archives / "station-metadata.csv")
    assert table.labels == ("ID", "Year", "lat", "lon", "elev", "name")
    frame = table.to_pandas()
    assert frame["VALUE1"].mean() == pytest.approx(94.86, abs=5e-3)
    expected = frame[["ID"]].merge(pd.read_csv(archives / "station-metadata.csv"), "left")["STNELEV"]
    np.testing.assert_allclose(frame["elev"], expected.where(expected != 9999), rtol=1e-15)


def test_no_other_file_is_taken_for_station_data(archives):
    taken = {path.name for path in archives.iterdir() if path.is_file() and open_stations([path])}
    assert taken == {"1800.csv", "USW00003870.dly", "ghcnm_v3_texas_a.dat", "ghcnm_v3_texas_a.inv"}
