"""NOAA's station formats, on made-up files."""

import datetime
import gzip
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbiplot as jb
from jaxbiplot.tables import scratch
from jaxbiplot.tables.stations import files, has_station_name, open_stations, spreading
from station_files import MONTHS, A, B, C, archive, dly, ghcnm, place, text, ushcn, write

YEAR = list(range(-550, 650, 100))
HEADER = "ID,DATE,ELEMENT,DATA_VALUE,M_FLAG,Q_FLAG,S_FLAG,OBS_TIME"
SAMPLES = {
    "x.dat": [ghcnm(A, year, YEAR) for year in range(1990, 1994)],
    "x.tavg": [ushcn(A, year, YEAR) for year in range(1990, 1994)],
    "x.dly": [dly(A, 1990, month, "TMAX", YEAR) for month in range(1, 5)],
    "x.csv": [f"{A},1990010{day},TMAX,-55{day},,,E,0700" for day in range(1, 5)],
    "x.inv": [place(f"USC0000000{number}", 1.5, -2.5, 550, f"{'TOWN':30}") for number in range(4)],
}
RESAVED = {
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "cr": lambda data: data.replace(b"\n", b"\r"),
    "stripped": lambda data: re.sub(rb" +\n", b"\n", data),
    "padded": lambda data: data.replace(b"\n", b"   \n"),
    "no last newline": bytes.rstrip,
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n\n"),
    "byte-order mark": lambda data: b"\xef\xbb\xbf" + data,
}
STATIONS = st.sampled_from([A, B, C])
VALUES = st.integers(-9998, 99_999) | st.sampled_from([-9999, 0, -1, 999, 9999])


def in_small_runs(patch, chunk=300, batch=3):
    patch.setattr(files, "CHUNK_BYTES", chunk)
    patch.setattr(spreading, "BATCH_RECORDS", batch)


@given(
    st.dictionaries(
        st.tuples(STATIONS, st.integers(1990, 1993), st.sampled_from(["TMAX", "PRCP"])),
        st.lists(st.tuples(VALUES, st.sampled_from(["", "a U", "E", "EX", " O", " AG", " E"])), max_size=12),
        min_size=1,
    ),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
def test_monthly_values_come_back(tmp_path_factory, records, by_station, keep_estimated, keep_flagged):
    folder, expected = tmp_path_factory.mktemp("monthly"), {}
    several = len({element for _, _, element in records}) > 1
    for (station, year, element), cells in records.items():
        values, flags = [value for value, _ in cells], dict(enumerate(flag for _, flag in cells))
        line = ushcn(station, year, values, flags) if by_station else ghcnm(station, year, values, flags, element)
        with (folder / (f"{station}.{element.lower()}" if by_station else "all")).open("a") as file:
            print(line, file=file)
        for month, (value, flag) in zip(MONTHS, cells, strict=False):
            kept = {"E": keep_estimated, "EX": keep_estimated, " O": keep_flagged, " E": keep_flagged}.get(flag, True)
            if kept and value != -9999:
                name = f"{element}_{month}" if several else month
                expected[station, year, name] = np.float32(value / (10 if element == "PRCP" else 100))
    with pytest.MonkeyPatch.context() as patch:
        in_small_runs(patch)
        table = jb.read(list(folder.iterdir()), keep_estimated=keep_estimated, keep_flagged=keep_flagged)
    frame = table.to_pandas().set_index(["station", "year"])
    assert sorted(frame.index) == sorted({key[:2] for key in records})
    assert (table.dtype, len(table.variables)) == ("float32", 24 if several else 12)
    assert frame.stack(future_stack=True).dropna().to_dict() == expected


@given(
    st.dictionaries(
        st.tuples(
            STATIONS,
            st.dates(datetime.date(1800, 2, 27), datetime.date(1800, 3, 2)) | st.just(datetime.date(2000, 2, 29)),
            st.sampled_from(["TMIN", "SNOW", "SX32", "WT01"]),
        ),
        st.tuples(VALUES.filter(lambda value: value != -9999), st.sampled_from(["", "", "I"])),
        min_size=1,
    ),
    st.sampled_from(["dly", "csv", "cloud"]),
    st.integers(1, 6),
)
def test_daily_values_come_back(tmp_path_factory, records, form, batch):
    lines = [HEADER] if form == "cloud" else []
    expected = {}
    for (station, date, element), (value, flag) in records.items():
        values, flags = [-9999] * (date.day - 1) + [value], {date.day - 1: f"T{flag:1}E"}
        line = f"{station},{date:%Y%m%d},{element},{value},T,{flag},E,"
        lines.append(dly(station, date.year, date.month, element, values, flags) if form == "dly" else line)
        if not flag:
            divisor = 10 if element in ("TMIN", "SX32") else 1
            expected[station, pd.Timestamp(date), element] = np.float32(value / divisor)
    with pytest.MonkeyPatch.context() as patch:
        in_small_runs(patch, batch=batch)
        table = jb.read(write(tmp_path_factory.mktemp("daily") / "renamed", lines))
    frame = table.to_pandas().set_index(["station", "date"])
    assert list(frame.index) == sorted({(station, pd.Timestamp(date)) for station, date, _ in records})
    assert frame.stack(future_stack=True).dropna().to_dict() == expected
    assert "WT01" not in table.variables


@given(st.text(" -0123456789x", min_size=5, max_size=5))
def test_a_field_is_a_number_aligned_to_the_right_or_an_error(tmp_path_factory, field):
    line = SAMPLES["x.dat"][1]
    path = write(tmp_path_factory.mktemp("field") / "x.dat", [SAMPLES["x.dat"][0], line[:27] + field + line[32:]])
    if re.fullmatch(r" *-?\d+", field):
        expected = np.nan if field == "-9999" else int(field) / 100
        np.testing.assert_equal(jb.read(path).to_pandas()["Feb"][1], np.float32(expected))
    else:
        with pytest.raises(ValueError, match=r"x\.dat, line 2,"):
            jb.read(path)


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("change", [*RESAVED, "gzip"])
def test_resaved_files_read_alike(tmp_path, name, change):
    other = tmp_path / (f"{name}.gz" if change == "gzip" else f"{name}.txt")
    other.write_bytes(RESAVED.get(change, gzip.compress)(text(SAMPLES[name])))
    pd.testing.assert_frame_equal(
        jb.read(other).to_pandas(), jb.read(write(tmp_path / name, SAMPLES[name])).to_pandas()
    )


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("number", [1, 4])
@pytest.mark.parametrize("damage", [lambda s: s[:26], lambda s: s.replace("55", "5?"), lambda s: s[:5] + s[6:]])
def test_a_damaged_line_is_named(tmp_path, monkeypatch, name, number, damage):
    in_small_runs(monkeypatch)
    lines = [line.replace("199", "188").replace("USC", "USW") for line in SAMPLES[name]]
    lines[number - 1] = damage(lines[number - 1])
    paths = write(tmp_path / name, SAMPLES[name]), write(tmp_path / f"second-{name}", ["", *lines])
    with pytest.raises(ValueError, match=f"second-{name}, line {number + 1}, is cut short or damaged"):
        jb.read(paths)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_long_run_of_blank_lines_is_skipped(tmp_path, monkeypatch, name):
    in_small_runs(monkeypatch)
    assert jb.read(write(tmp_path / name, [*SAMPLES[name], *[" "] * 1000])).n_rows == (48 if name == "x.dly" else 4)


def test_lines_that_ran_together_are_an_error(tmp_path):
    first, second, third, _ = SAMPLES["x.dat"]
    with pytest.raises(ValueError, match="line 2,"):
        jb.read(write(tmp_path / "x.dat", [first, second + third]))


def test_a_title_above_noaas_header_is_an_error(tmp_path):
    with pytest.raises(ValueError, match=r"line 1, .*My data"):
        jb.read(write(tmp_path / "x.csv", ["My data", HEADER, *SAMPLES["x.csv"]]))


def test_an_unknown_monthly_element_is_an_error(tmp_path):
    with pytest.raises(ValueError, match=r"line 2, .*TAVX"):
        jb.read(write(tmp_path / "x.dat", [ghcnm(A, 1990, YEAR), ghcnm(A, 1991, YEAR, element="TAVX")]))


@pytest.mark.parametrize(
    ("line", "date"), [(dly(A, 1900, 2, "TMAX", [1] * 29), "19000229"), (f"{A},19001301,TMAX,1,,,E,", "19001301")]
)
def test_a_day_that_never_was_is_an_error(tmp_path, line, date):
    with pytest.raises(ValueError, match=f"line 1, has a value for {date}, which is no date"):
        jb.read(write(tmp_path / "x", [line]))


@pytest.mark.parametrize("name", ["x.tavg", "x.dly"])
def test_two_versions_of_a_station_are_not_pooled(tmp_path, name):
    paths = write(tmp_path / f"raw.{name}", SAMPLES[name]), write(tmp_path / f"adjusted.{name}", SAMPLES[name][2:])
    with pytest.raises(ValueError, match=rf"{A} has T... for 199.* twice: .*raw.{name}, line 3, .*adjusted.*line 1"):
        jb.read(paths)


def test_files_that_do_not_belong_together(tmp_path):
    monthly, daily = (write(tmp_path / name, SAMPLES[name]) for name in ("x.dat", "x.dly"))
    with pytest.raises(ValueError, match="Daily and monthly files cannot be read together"):
        jb.read([monthly, daily])
    with pytest.raises(ValueError, match=r"notes\.txt, line 1, is damaged or in no station format"):
        jb.read([write(tmp_path / "notes.txt", ["Hello"]), monthly])


def test_a_file_that_names_no_element_says_what_was_assumed(tmp_path):
    (folder := tmp_path / "prcp").mkdir()
    table = jb.read(write(folder / "station.txt", SAMPLES["x.tavg"]))
    assert table.to_pandas()["Jan"][0] == -5.5
    assert "was taken for a temperature" in table.notes[1]


def test_daily_units_and_roles(tmp_path):
    elements = ["WDF2", "ASLP", "XYZW", "PRCP", "PGTM", "AWND", "TMAX", "FRTH", "DAPR", "SN32"]
    table = jb.read(write(tmp_path / "x.dly", [dly(A, 2001, 1, element, [120]) for element in elements]))
    assert table.variables == ("TMAX", "PRCP", "ASLP", "AWND", "FRTH", "SN32")
    assert table.to_pandas().iloc[0, 2:].tolist() == [12, 12, 12, 12, 120, 12, 120, 120, 120, 120]
    assert table.notes == (
        "Units: TMAX, SN32 in °C; PRCP in mm; ASLP in hPa; AWND in m/s; FRTH in cm.",
        "Kept as labels and as written, since their units are not known: XYZW.",
    )


@pytest.mark.parametrize("line", [dly(A, 2001, 1, "TMAX", []), HEADER])
def test_a_daily_file_without_values_has_no_rows(tmp_path, line):
    with pytest.raises(ValueError, match="x has no rows"):
        jb.read(write(tmp_path / "x", [line]), stations=write(tmp_path / "x.inv", SAMPLES["x.inv"]))


def test_an_archive_is_joined_to_its_inventory(tmp_path):
    members = {
        "./v4/readme.txt": ["Hello"],
        "./v4/._x.dat": ["\0\5"],
        "./v4/x.dat": [ghcnm(A, 1990, YEAR), ghcnm(B, 1990, YEAR)],
        "../x.inv": [place(B, -1, 2, 9999, "SOUTH"), place(A, 3, 4, 5, "NORTH")],
    }
    table = jb.read(archive(tmp_path / "ghcnm.tavg.latest.qcu.tar.gz", members))
    frame = table.to_pandas()
    assert (table.labels, table.variables) == (("station", "year", "name", "lat", "lon", "elev"), tuple(MONTHS))
    assert (frame["name"].tolist(), frame["elev"].isna().tolist()) == (["NORTH", "SOUTH"], [False, True])
    assert "Skipped what is in no station format: readme.txt." in table.notes
    assert [path.name for path in tmp_path.iterdir()] == ["ghcnm.tavg.latest.qcu.tar.gz"]


@pytest.mark.parametrize(("name", "keep"), [("x.tar.gz", -4), ("x.tgz", -400), ("x.tar", 20 * 1024), ("x.tar", 20_600)])
def test_a_truncated_archive_is_an_error(tmp_path, name, keep):
    random = np.random.default_rng(0)
    members = {f"{n}.prcp": [ushcn(f"USH{n:08}", 1990, random.integers(0, 9999, 12))] for n in range(400)}
    path = archive(tmp_path / name, members)
    assert jb.read(path).n_rows == 400
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(ValueError, match=f"{name} is truncated"):
        jb.read(path)


@pytest.mark.parametrize(
    ("rests", "expected"),
    [
        (["   ST JOHNS                       GSN     78862", "TX EL PASO"], {"name": ["ST JOHNS", "EL PASO"]}),
        ([f"AL {'BREWTON':30} ------ ------ ------ +6", "QC MONTRÉAL"], {"state": ["AL", "QC"]}),
        ([f"{'EL_PASO':30} *", "LA PAZ"], {"name": ["EL_PASO", "LA PAZ"]}),
        (
            [f"{name:30}  227S   21FLxxno-9A 1WARM GRASS/SHRUBC" for name in ("EL RIO", "LA PAZ")],
            {"name": ["EL RIO", "LA PAZ"]},
        ),
    ],
)
def test_inventories(tmp_path, rests, expected):
    lines = [place(A, -17.1167, -161.7833, -999.9, rests[0]), place(C, 5, 6, -12.5, rests[1])]
    frame = jb.read(write(tmp_path / "stations.txt", lines)).to_pandas()
    assert frame[list(expected)].to_dict("list") == expected
    np.testing.assert_equal(frame[["lat", "lon", "elev"]].to_numpy(), [[-17.1167, -161.7833, np.nan], [5, 6, -12.5]])


def test_a_table_too_large_for_memory_is_spooled(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    lines = [dly(A, 1990, m, e, random.integers(0, 99, 28)) for m in range(1, 13) for e in ("TMAX", "TMIN", "PRCP")]
    kept = jb.read(path := write(tmp_path / "x.dly", lines))
    monkeypatch.setattr(scratch, "KEPT_BYTES", 100)
    in_small_runs(monkeypatch, batch=100)
    pd.testing.assert_frame_equal(jb.read(path).to_pandas(), kept.to_pandas())
    pd.testing.assert_frame_equal(jb.pca(jb.read(path)).scores(), jb.pca(kept).scores())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.csv", b"a,b\n1,2\n"),
        ("x.csv", text(["id,day,kind,inches,a,b,c,d", *SAMPLES["x.csv"]])),
        ("x.dat", b""),
        ("x.xlsx", b"PK\3\4\xff\xfe"),
        ("x.csv.gz", b"no gzip"),
        ("x.tar.gz", b"no tar"),
    ],
)
def test_other_files_are_left_to_other_readers(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert open_stations([tmp_path / name]) is None


def test_names():
    ours = "a.FLs.52j.tavg a.raw.PRCP a.dly a.dly.gz a.dat a.inv ghcnd-stations.txt ushcn.tmax.latest.raw.tar.gz"
    assert all(has_station_name(Path(name)) for name in ours.split())
    assert not any(has_station_name(Path(name)) for name in "readme.txt a.csv a.data backup.tar.gz tavg".split())


def test_importing_is_light():
    code = "import sys, jaxbiplot.tables.stations; print({'pandas', 'duckdb', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_renamed_file_that_may_be_rain_is_refused(tmp_path):
    warm, wet = range(2000, 2600, 50), [900, 120, 640, 0, 1500, 300, 20, 700, 1100, 50, 400, 980]
    assert jb.read(write(tmp_path / "warm.txt", [ushcn(A, 1990, warm)])).to_pandas()["Jan"].item() == 20
    with pytest.raises(ValueError, match="may hold precipitation"):
        jb.read(write(tmp_path / "wet.txt", [ushcn(A, 1990, wet)]))
