"""Row filters keep the rows that pandas keeps, from every kind of source."""

import datetime
import pickle

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import jaxbiplot as jb
from jaxbiplot.tables import parquet, scratch
from jaxbiplot.tables.reshaping import filtered, reshaped
from jaxbiplot.tables.reshaping.filtering import row_filter
from oracle import planted

X = planted(600, 3, dtype="float32")
FRAME = pd.DataFrame(X, columns=list("abc")).assign(
    station=[f"S{row % 7}" for row in range(600)],
    year=1900 + np.arange(600) // 6,
    date=pd.date_range("1990-01-01", periods=600, freq="12h"),
)
ARROW = pa.Table.from_pandas(FRAME.assign(a=FRAME.a.where(FRAME.index % 5 > 0)))


@pytest.fixture(autouse=True, scope="module")
def small_pieces():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reshaped, "PIECE_CELLS", 150)
        patch.setattr(filtered, "_STRIDE", 100)
        patch.setattr(parquet, "KEPT_CELLS", 0)
        yield


def kept(source, where):
    return jb.read(source, where=where).to_pandas().reset_index(drop=True)


COMPARISONS = st.one_of(
    st.builds("{} {} {}".format, st.sampled_from("abc"), st.sampled_from(["<", ">="]), st.sampled_from([-1, 0.5, "b"])),
    st.builds("{} < year <= {}".format, st.integers(1890, 1950), st.integers(1950, 2010)),
    st.builds("station {} ('S1', 'S4')".format, st.sampled_from(["in", "not in"])),
    st.builds("'S3' {} station".format, st.sampled_from(["==", "!=", "<"])),
)
CONDITIONS = st.recursive(
    COMPARISONS,
    lambda inner: (
        st.builds("({}) {} ({})".format, inner, st.sampled_from(["and", "or", "&", "|"]), inner)
        | st.builds("not ({})".format, inner)
    ),
    max_leaves=4,
)


@given(CONDITIONS, st.integers(1, 700))
def test_text_agrees_with_pandas_and_pieces_are_whole(where, rows):
    expected = FRAME.query(where, engine="python").reset_index(drop=True)
    table = jb.read(pa.Table.from_pandas(FRAME))
    store = pickle.loads(pickle.dumps(row_filter(table, where)))(table.store)
    pd.testing.assert_frame_equal(store.to_pandas(), expected)
    sizes = [min(rows, len(expected) - start) for start in range(0, len(expected), rows)]
    for names in (["a"], ["station", "c", "year"]):
        assert [piece.n_rows for piece in store.select(names).pieces(rows)] == sizes
    some = np.arange(0, len(expected), 7)
    pd.testing.assert_frame_equal(store.take(some).to_pandas(), expected.iloc[some].reset_index(drop=True))


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("date >= '1990-03-01'", "date >= '1990-03-01'"),
        ("date <= '1990-02'", "date < '1990-03-01'"),
        ("date = '1990-01-02'", "'1990-01-02' <= date < '1990-01-03'"),
        ("date in ('1990-01', '1990-02-01 12:00')", "date < '1990-02-01' or '1990-02-01' < date < '1990-02-02'"),
        ("`year` == 1950 or station == 'a = `b` #'", "year == 1950"),
        ({"station": ["S1", "S2"], "year": slice(1950, 1960)}, "station in ('S1', 'S2') and 1950 <= year <= 1960"),
        ({"year": range(1950, 1960), "station": "S1"}, "1950 <= year < 1960 and station == 'S1'"),
        ({"date": slice(None, datetime.date(1990, 1, 9))}, "date < '1990-01-10'"),
        (lambda piece: piece.a + piece.b > 0, "a + b > 0"),
    ],
)
def test_forms_of_condition(where, query):
    pd.testing.assert_frame_equal(kept(FRAME, where), FRAME.query(query).reset_index(drop=True))


@pytest.mark.parametrize("dates", [["1989-12", "1990-01"], [19891231, 19900101], ["1989/12/31", "1990/1/1"]])
def test_dates_as_text_and_numbers_compare_as_dates(dates):
    assert kept({"DATE": dates, "x": [1.0, 2.0]}, "DATE >= '1990-01-01'").x.tolist() == [2]


def test_a_missing_value_passes_no_comparison():
    gaps = ARROW["a"].null_count
    for where in ("a < 0 or a >= 0", "not a == 1e300", "a not in (1e9,)", "a is not None"):
        assert jb.read(ARROW, where=where).n_rows == 600 - gaps
    assert jb.read(ARROW, where="a is None").n_rows == jb.read(ARROW, where={"a": None}).n_rows == gaps == 120
    assert jb.read(ARROW, where="a > 0 or year > 0").n_rows == 600


def test_codes_are_missing_but_not_in_identifiers():
    frame = pd.DataFrame({"station": [1, 2, 3, 9999], "x": np.float32([-9999, -0.1, 0.1, 2]), "y": [1.0, 2, 3, 4]})
    for where in ("x < 0", "x == -0.1", {"x": -0.1}, lambda piece: piece.x < 0):
        assert jb.read(frame, ["y"], where=where).to_pandas().station.tolist() == [2]
    assert jb.read(frame, where="x < 0", na_values=[]).n_rows == 2
    assert kept(frame, "station == 9999").y.tolist() == [4]


def test_results_come_back_in_the_kind_that_went_in(tmp_path, monkeypatch, small_blocks):
    monkeypatch.setattr(scratch, "KEPT_BYTES", 0)
    keep = X[:, 0] > 0
    expected = jb.pca(X[keep]).scores()
    np.save(tmp_path / "x.npy", X)
    FRAME.to_parquet(tmp_path / "x.parquet", row_group_size=77)
    sources = [
        (X, "`0` > 0", np.ndarray),
        (jnp.asarray(X), {0: slice(0, None)}, type(jnp.zeros(1))),
        (tmp_path / "x.npy", "`0` > 0", pd.DataFrame),
        (pl.from_pandas(FRAME), "a > 0", pl.DataFrame),
        (tmp_path / "x.parquet", "a > 0", pd.DataFrame),
    ]
    for source, where, kind in sources:
        scores = jb.pca(jb.read(source, where=where)).scores()
        assert isinstance(scores, kind)
        assert_allclose(np.asarray(scores), expected, atol=1e-4)
    assert_array_equal(scores.index.get_level_values("year"), FRAME.year[keep])


def test_a_frame_keeps_its_index_and_can_be_filtered_by_it(tmp_path):
    frame = FRAME.set_index(["station", "date"])
    fit = jb.pca(jb.read(frame, where="station == 'S2' and year > 1910"))
    expected = frame.query("station == 'S2' and year > 1910")
    assert fit.scores().index.equals(expected.index)
    assert jb.outliers(fit, 3).index.equals(jb.outliers(jb.pca(expected), 3).index)
    assert f"Left out by where=: {600 - len(expected)} of 600 rows" in str(fit)


def test_filters_stack_and_export(tmp_path, small_blocks):
    table = jb.read(jb.read(ARROW, where="year >= 1950"), where="station != 'S0'")
    written = pd.read_parquet(jb.export(jb.pca(table), tmp_path / "out.parquet"))
    assert_array_equal(written.date, FRAME.query("year >= 1950 and station != 'S0'").date)


def test_an_empty_partition_gives_an_empty_store():
    table = jb.read(ARROW)
    store = row_filter(table, "a > 0")(table.store.cut(0, 0))
    assert (store.n_rows, list(store.pieces(5))) == (0, [])


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("year > 3000", "None of the 600 rows"),
        ("yeer > 1", "no column 'yeer'. Did you mean 'year'"),
        ("year > '1950'", "holds numbers"),
        ("station == 3", "holds text"),
        ("date > 1990", "holds dates"),
        ("station < year", "different kinds"),
        ("date > 1990-10-10", "Cannot read"),
        ("a + b > 0", "Cannot read"),
        ("a > 0 # and b > 0", "Cannot read"),
        ("1 < 2", "Cannot read"),
        ("", "Cannot read"),
        ({}, "no condition"),
        ({"year": (1950, 1960)}, r"slice\(1950, 1960\)"),
        (lambda piece: piece.a, "must give booleans"),
        (lambda piece: True, "one boolean for each row"),
        (lambda piece: piece.a.sort_values() > 0, "in their order"),
    ],
)
def test_bad_conditions_are_named(where, message):
    with pytest.raises(ValueError, match=message):
        jb.read(FRAME, where=where)


def test_text_is_not_run(tmp_path):
    path = tmp_path / "made"
    with pytest.raises(ValueError, match="Cannot read"):
        jb.read(FRAME, where=f"a > open({str(path)!r}, 'w').write('')")
    assert not path.exists()
