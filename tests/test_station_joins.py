"""Inventories joined to tables of any kind."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbiplot as jb
from jaxbiplot.tables.stations.inventory import make_lookup, with_labels

INVENTORY = pd.DataFrame({"ID": list("abc"), "Latitude (y)": [10.0, 20, 30], "NAME": list("ABC"), "people": [1, 2, 3]})


def joined(data, inventory):
    return jb.read(data, stations=inventory)


def readings(stations, key="station"):
    values = np.random.default_rng(0).standard_normal((len(stations), 3))
    return pd.DataFrame(values, columns=list("xyz")).assign(**{key: stations})


@given(st.lists(st.sampled_from(["a", "b", "c", "other", None])), st.integers(1, 7))
def test_every_way_of_reading_gives_the_left_join(stations, rows):
    stations = [*stations, "b"]
    store = joined(readings(stations), INVENTORY).store
    expected = np.array([{"a": 10, "b": 20, "c": 30}.get(station, np.nan) for station in stations])
    pieces = [piece.to_numpy()[:, 1] for piece in store.select(["x", "lat", "people"]).pieces(rows)]
    np.testing.assert_equal(np.concatenate(pieces), expected)
    np.testing.assert_equal(
        store.take(np.arange(0, len(stations), rows)).to_pandas()["lat"].to_numpy(), expected[::rows]
    )


def test_columns_become_labels_and_absent_stations_are_counted():
    table = joined(readings(list("aabdde")), INVENTORY)
    assert (table.variables, table.labels) == (tuple("xyz"), ("station", "lat", "name", "people"))
    assert table.notes[0].endswith("by its 'ID' to 'station': Latitude (y) as lat, NAME as name, people.")
    assert table.notes[1].endswith("lacks 2 of the 4 stations: d, e.")


def test_results_come_in_the_kind_of_the_source():
    frame = readings(list("abcabc")).set_axis(list("uvwwyz"))
    table = joined(frame, INVENTORY)
    pd.testing.assert_frame_equal(jb.pca(table).scores(), jb.pca(frame).scores())
    assert table.to_pandas().index.equals(frame.index)
    assert isinstance(jb.pca(joined(pa.table(frame.reset_index(drop=True)), INVENTORY)).scores(), pa.Table)


def test_labels_reach_plots_outliers_and_exports(tmp_path, small_blocks):
    readings(["a"] * 9000 + ["other", "c"] * 500).to_parquet(tmp_path / "x.parquet")
    fit = jb.pca(joined(tmp_path / "x.parquet", INVENTORY))
    assert fit.scores().index.names == ["station", "lat", "name", "people"]
    assert set(jb.outliers(fit, 50).dropna()["name"]) <= {"A", "C"}
    exported = pd.read_parquet(jb.export(fit, tmp_path / "out.parquet"))
    assert exported["people"].value_counts().to_dict() == {1: 9000, 3: 500}
    assert jb.plot(fit, color="lat").findobj(lambda artist: "'lat, mean in a pixel'" in str(artist))


@pytest.mark.parametrize(
    ("data", "ids"),
    [
        (readings(list("cab"), "place"), list("abc")),
        (readings([30, 10, 20]), ["010", "020", "030"]),
        (readings([3.0, 1.0, 2.0]).assign(id=[1, 2, 3]), [1, 2, 3]),
        (readings([72_003, 72_001, 72_002], "gauge").assign(count=[1, 2, 3]), [72_001, 72_002, 72_003]),
        (readings(pd.Categorical(["c ", "a", "b"])), list("abc")),
    ],
)
def test_the_key_is_found(data, ids):
    inventory = INVENTORY.assign(ID=ids)
    for form in inventory, inventory.set_index("ID"), inventory.rename(columns={"ID": "WMO number"}):
        table = joined(data, form)
        assert table.to_pandas()["lat"].tolist() == [30, 10, 20]
        assert "gauge" not in table.variables


def test_a_row_number_called_id_is_not_taken_for_the_key():
    table = joined(readings(list("CCBBAAAA")).assign(id=range(8)), INVENTORY.assign(ID=[1, 2, 3]))
    assert table.to_pandas()["lat"].tolist() == [30, 30, 20, 20, 10, 10, 10, 10]


def test_clashing_names_leave_the_data_alone():
    table = joined(readings(list("ab")).assign(lat=[1.0, 2.0]), INVENTORY.assign(x=7.5))
    frame = table.to_pandas()
    assert frame[["lat", "lat_inventory", "x_inventory"]].to_numpy().tolist() == [[1, 10, 7.5], [2, 20, 7.5]]
    assert table.variables == tuple("xyz")


def test_a_code_for_an_unknown_elevation_is_missing():
    table = joined(readings(list("abc")), INVENTORY.assign(STNELEV=[12.0, 9999, 40]))
    np.testing.assert_equal(table.to_pandas()["elev"].to_numpy(), [12, np.nan, 40])
    assert table.notes[-1].endswith("9999 in STNELEV.")


def test_repeated_stations_must_agree():
    twice = pd.concat([INVENTORY, INVENTORY], ignore_index=True)
    assert joined(readings(list("ba")), twice).to_pandas()["lat"].tolist() == [20, 10]
    with pytest.raises(ValueError, match="rows that disagree for 1 station in 'ID': c"):
        joined(readings(list("ba")), twice.assign(people=[1, 2, 3, 1, 2, 4]))


def test_no_match_is_an_error():
    with pytest.raises(ValueError, match=r"No station in column 'station' \(p, q\) is in"):
        joined(readings(list("pq")).assign(state="TX"), INVENTORY.assign(state=["TX", "NM", "OK"]))
    with pytest.raises(ValueError, match="No column of the data"):
        joined(readings([1, 2], "count").assign(year=3), INVENTORY.assign(ID=[1, 2, 3]))


def test_the_join_can_be_sent_to_another_process():
    lookup, _ = make_lookup(jb.read(readings(list("ab"))).store, jb.read(INVENTORY))
    join, sent = pickle.loads(pickle.dumps((with_labels, lookup)))
    assert join(jb.read(readings(list("cc"))).store, sent).to_pandas()["name"].tolist() == ["C", "C"]
