"""A pivot is pandas' pivot, however the rows are ordered, cut and dated."""

import re
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import jaxbiplot as jb
from jaxbiplot.tables import scratch
from jaxbiplot.tables.dates import MONTHS
from jaxbiplot.tables.reshaping import combining, keys, reshaped, sorting


def long_table(dates, seed=0, share=1.0, columns=("TMAX",), dtype="float32"):
    """Shuffled rows for three stations, of which `share` are kept."""
    random = np.random.default_rng(seed)
    frame = pd.MultiIndex.from_product([list("BAC"), dates], names=["station", "date"]).to_frame(index=False)
    frame = frame.assign(**{name: random.normal(15, 5, len(frame)).astype(dtype) for name in columns})
    return frame.sample(frac=share, random_state=seed).reset_index(drop=True)


DAYS = pd.date_range("1967-11-20", "1969-03-10")
MONTHLY = long_table(pd.date_range("1899-01-01", periods=36, freq="MS"))
SEEDS = st.integers(0, 1000)


@contextmanager
def in_pieces(spill=True):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reshaped, "PIECE_CELLS", 400)
        patch.setattr(sorting, "BAND", 300)
        patch.setattr(scratch, "KEPT_BYTES", 0 if spill else 1 << 27)
        yield


def wide(table, *index):
    return table.to_pandas().set_index(list(index))[list(table.variables)]


def check(table, expected, rtol=0):
    found = wide(table, *expected.index.names)
    assert found.index.tolist() == expected.index.tolist()
    assert found.columns.tolist() == expected.columns.tolist()
    assert_allclose(found, expected, rtol=rtol)


def by_month(frame, name, way):
    cells = frame.groupby(["station", frame.date.dt.year.rename("year"), frame.date.dt.month])[name].agg(way)
    return cells.unstack().reindex(columns=range(1, 13)).set_axis(MONTHS, axis=1)


@given(SEEDS, st.sampled_from([0.8, 0.97, 1]), st.booleans())
def test_days_become_means_and_totals_of_months_with_enough_days(seed, share, spill):
    frame = long_table(DAYS, seed, share, ["TMAX", "PRCP"])
    coded = frame.copy()
    coded.loc[:20, "TMAX"], frame.loc[:20, "TMAX"] = -9999, np.nan
    with in_pieces(spill):
        table = jb.pivot(pd.concat([coded, coded[:50]]))
    frame = frame.astype({"TMAX": float, "PRCP": float}).assign(length=frame.date.dt.days_in_month)
    length = by_month(frame, "length", "max")
    means = by_month(frame, "TMAX", "mean").where(by_month(frame, "TMAX", "count") / length >= 0.8)
    totals = by_month(frame, "PRCP", "sum").where(by_month(frame, "PRCP", "count") == length)
    check(table, pd.concat([means.add_prefix("TMAX "), totals.add_prefix("PRCP ")], axis=1), rtol=1e-7)
    assert table.dtype == "float32"
    for words in ("-9999, in TMAX", "80% of its days have a value: TMAX", "Totals", "Counted once: 100 values"):
        assert words in str(table)


@given(SEEDS, st.sampled_from(["mean", "sum", "min", "max"]))
def test_combine_takes_every_row(seed, way):
    hours = pd.date_range("1969-12-20", "1970-02-03", freq="7h")
    frame = pd.concat([long_table(hours, seed + extra, 0.7, dtype="float64") for extra in (0, 1)], ignore_index=True)
    with in_pieces():
        check(jb.pivot(frame, combine=way, coverage=0), by_month(frame, "TMAX", way), rtol=1e-12)
        expected = frame.pivot_table("TMAX", "date", "station", way)
        check(jb.pivot(frame, "stations", combine={"TMAX": way}), expected, rtol=1e-12)
        days = jb.pivot(frame, "days", combine=way)
    expected = frame.groupby(["station", frame.date.dt.floor("D")]).TMAX.agg(way)
    values = wide(days, "year").to_numpy()
    assert_allclose(values[~np.isnan(values)], expected, rtol=1e-12)


@given(SEEDS, st.sampled_from([0.01, 0.5, 1]))
def test_days_and_stations_lose_no_value(seed, share):
    frame = long_table(DAYS, seed, share)
    with in_pieces():
        days, stations = jb.pivot(frame, "days"), jb.pivot(pa.Table.from_pandas(frame), "stations")
    check(stations, frame.pivot(index="date", columns="station", values="TMAX"))
    frame = frame.assign(year=frame.date.dt.year, day=frame.date.dt.strftime("%b %d"))
    calendar = pd.date_range("2000-01-01", "2000-12-31").strftime("%b %d")
    check(days, frame.pivot(index=["station", "year"], columns="day", values="TMAX").reindex(columns=calendar))


@given(SEEDS)
def test_elements_are_kept_apart(seed):
    frame = long_table(DAYS, seed, 1, ["PRCP", "TMAX"])
    melted = frame.melt(["station", "date"], var_name="element")
    with in_pieces():
        check(jb.pivot(melted), wide(jb.pivot(frame), "station", "year"))
        check(jb.pivot(melted, "element"), frame.set_index(["station", "date"]).sort_index())


def test_codes_are_judged_for_each_element():
    frame = MONTHLY.assign(PRES=MONTHLY.TMAX + 1000)
    frame.loc[0, "TMAX"] = -99.9
    table = jb.pivot(frame.melt(["station", "date"], var_name="element"))
    assert wide(table, "year").isna().sum().sum() == 1


def test_values_are_not_taken_for_keys_by_their_names():
    frame = pd.DataFrame({"mm": [70.0, 3.0], "parameter1": [1.5, 2.5], "year": 2000, "month": [1, 2]})
    assert wide(jb.pivot(frame), "year").loc[2000, ["mm Jan", "parameter1 Feb"]].tolist() == [70, 2.5]


def test_coverage_counts_days_and_not_readings():
    frame = long_table(pd.date_range("2001-01-01", "2001-02-10", freq="3h"))
    table = jb.pivot(frame, combine="mean")
    assert wide(table, "station").notna().sum().tolist()[:2] == [3, 0]
    assert "too few days: 3 monthly values" in str(table)


TIMES = {
    "month text": lambda date: {"DATE": date.dt.strftime("%Y-%m")},
    "day text": lambda date: {"Date/Time": date.dt.strftime("%Y/%m/15 06:00")},
    "day number": lambda date: {"MESS_DATUM": date.dt.strftime("%Y%m%d").astype(int)},
    "month number": lambda date: {"month": date.dt.strftime("%Y%m").astype(float)},
    "date": lambda date: {"date": date.dt.date},
    "typed": lambda date: {"observed": date},
    "zoned": lambda date: {"time": date.dt.tz_localize("Etc/GMT-9")},
    "period": lambda date: {"date": date.dt.to_period("M")},
    "category": lambda date: {"date": date.dt.strftime("%Y-%m").astype("category")},
    "Met Office": lambda date: {"yyyy": date.dt.year, "mm": date.dt.month},
    "German": lambda date: {"Jahr": date.dt.year, "Monat": date.dt.month, "Tag": 2},
    "month names": lambda date: {"Year": date.dt.year, "Month": date.dt.month_name()},
}


@pytest.mark.parametrize("form", TIMES)
def test_forms_of_time(form):
    frame = MONTHLY.drop(columns="date").assign(**TIMES[form](MONTHLY.date))
    check(jb.pivot(frame), by_month(MONTHLY, "TMAX", "first"))


def test_sources_and_arguments(tmp_path):
    expected = by_month(MONTHLY, "TMAX", "first")
    MONTHLY.to_parquet(tmp_path / "long.parquet")
    polars = pl.from_pandas(MONTHLY).with_columns(pl.col("date").cast(pl.Date), pl.col("station").cast(pl.Categorical))
    for source in (tmp_path / "long.parquet", polars, MONTHLY.set_index(["station", "date"])):
        table = jb.pivot(source)
        check(table, expected)
        assert jb.pca(table).scores().index.tolist() == expected.index.tolist()
    assert list(jb.pivot(tmp_path / "long.parquet").files) == [tmp_path / "long.parquet"]
    series = MONTHLY.query("station == 'A'").set_index("date").TMAX.rename_axis(None)
    check(jb.pivot(series), expected.loc["A"])
    odd = pd.DataFrame({"town": MONTHLY.station, "when": MONTHLY.date.dt.strftime("%d/%m/%Y"), "t": MONTHLY.TMAX})
    table = jb.pivot(odd, station="town", time="when", date_format="%d/%m/%Y")
    check(table, expected.rename_axis(["town", "year"]))
    array = np.column_stack([MONTHLY.station.map(ord), MONTHLY.date.dt.year, MONTHLY.date.dt.month, MONTHLY.TMAX])
    assert_array_equal(wide(jb.pivot(array, station=0, time=[1, 2]), "year"), expected)


def test_any_column_can_be_spread():
    frame = pd.DataFrame({"country": list("bbaa"), "year": [2, 1, 1, 1], "topic": list("xxxy"), "n": [1, 2, 3, 4]})
    check(jb.pivot(frame, "topic"), frame.pivot(index=["country", "year"], columns="topic", values="n"))
    check(
        jb.pivot(frame, "year"), frame.pivot(index=["country", "topic"], columns="year", values="n").rename(columns=str)
    )


def test_station_years_become_times_by_stations():
    years = jb.pivot(MONTHLY.assign(TMIN=-MONTHLY.TMAX)).to_pandas().assign(annual=1.0)
    expected = MONTHLY.pivot(index="date", columns="station", values="TMAX")
    with in_pieces():
        table = jb.pivot(years, "stations")
        check(jb.read(table, where="date >= '1900'"), wide(table, "date")[12:])
    check(table, pd.concat([expected.add_prefix("TMAX "), -expected.add_prefix("TMIN ")], axis=1))
    assert "annual" in table.notes[-1]


def test_constant_labels_are_kept_and_the_rest_is_noted():
    frame = MONTHLY.assign(name=MONTHLY.station * 2, elev=MONTHLY.station.map({"A": 5, "B": 9999, "C": 7}), other=1.0)
    frame = frame.assign(flag=np.where(frame.index == 100, "E", None))
    frame.loc[:1, "date"] = pd.NaT
    with in_pieces(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(reshaped, "PIECE_CELLS", 10)
        table = jb.pivot(frame, values="TMAX")
    assert table.labels == ("station", "name", "elev", "year")
    labels = table.to_pandas()[::3]
    assert labels.name.tolist() == ["AA", "BB", "CC"]
    assert_array_equal(labels.elev, [5, np.nan, 7])
    assert "Left out: 2 rows with a gap" in str(table)
    assert table.notes[-1].endswith(": flag.")
    assert "other" in jb.pivot(jb.read(frame, labels="other"), values="TMAX").labels
    assert "other" not in jb.pivot(jb.read(frame.assign(other=-999), "TMAX")).labels


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (MONTHLY.assign(date="01/02/2024"), {}, "day or the month first"),
        (MONTHLY.assign(date=20230229), {}, "'20230229' is not a date"),
        (MONTHLY.assign(date="2023-13"), {}, "'2023-13' is not a date"),
        (MONTHLY.assign(date="x"), {"date_format": "%Y"}, "does not fit"),
        (MONTHLY.assign(date=None), {}, "No row has a value in 'date'"),
        (MONTHLY.assign(date=1990), {}, "have no months"),
        (MONTHLY.assign(station=[1, "A"] * 54), {}, "mixes text with numbers"),
        (MONTHLY.assign(station="A"), {}, "station A, year 1899, Jan disagree"),
        (long_table(DAYS).assign(station="A"), {}, "station A, year 1967, Nov 20 disagree"),
        (MONTHLY.drop(columns="date"), {}, "time="),
        (MONTHLY.drop(columns="station"), {"into": "stations"}, "station="),
        (MONTHLY.drop(columns="TMAX"), {}, "no values"),
        (MONTHLY, {"into": "days"}, "have no days"),
        (MONTHLY, {"into": "month"}, "Did you mean 'months'"),
        (MONTHLY, {"station": "stn"}, "no column 'stn'"),
        (MONTHLY, {"station": "date", "time": "date"}, "only one of"),
        (MONTHLY, {"combine": "median"}, "not one of"),
        (MONTHLY, {"combine": {"tmax": "sum"}}, "Did you mean 'TMAX'"),
        (MONTHLY, {"coverage": 80}, "between 0 and 1"),
        (long_table(DAYS[::7]), {}, "lower coverage="),
        (long_table(pd.date_range("2001", periods=9, freq="h")), {}, "several times in one day"),
    ],
)
def test_bad_input_is_named(frame, options, message):
    with pytest.raises(ValueError, match=message):
        jb.pivot(frame, **options)


def test_limits(monkeypatch):
    monkeypatch.setattr(reshaped, "MOST_COLUMNS", 11)
    with pytest.raises(ValueError, match="12 columns, and the limit is 11"):
        jb.pivot(MONTHLY)
    monkeypatch.setattr(keys, "MOST_LEVELS", 30)
    with pytest.raises(ValueError, match="date has more than 30 distinct values"):
        jb.pivot(MONTHLY, "stations")


def test_the_docs_list_the_words_for_precipitation():
    text = (Path(__file__).parents[1] / "docs/reshaping.md").read_text()
    lists = re.search(r"<!-- amounts -->\n```\n(.*)\nbut not: (.*)\n```", text)
    assert (lists[1].split(), lists[2].split()) == (combining.AMOUNTS, combining.NOT_AMOUNTS)


@pytest.mark.parametrize(
    ("pattern", "column", "count", "mean"),
    [
        ("AnnArbor.csv", "TAVG", 1444, 9.4852),
        ("en_climate_monthly_*.csv", "Total Precip (mm)", 1960, 68.3799),
        ("produkt_klima_tag_*.txt", "FX", 217, 9.2359),
    ],
)
def test_archives_keep_every_value(shared, pattern, column, count, mean):
    table = jb.pivot(shared / "archives" / pattern, "days" if column == "FX" else "months", column)
    values = wide(table, "year").to_numpy()
    assert (np.isfinite(values).sum(), round(np.nanmean(values), 4)) == (count, mean)


def test_the_showcase_by_stations(showcase):
    table = jb.pivot(showcase, "stations")
    assert (table.n_rows, len(table.variables), table.dtype) == (183 * 12, 15_886, "float32")
    values = next(table.numbers.pieces(table.n_rows)).to_numpy("float32")
    assert np.isfinite(values).sum() == 683_905 * 12 - 771_857
    assert round(np.nanmean(values[6::12], dtype=float), 4) == 21.7878
