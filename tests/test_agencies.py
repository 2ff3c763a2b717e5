"""The text files of weather agencies: real ones, and made-up ones with the quirks of their kind."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import jaxbiplot as jb
from test_csv import read

NAN = np.nan
MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
# Rows and columns, the number of variables, and some means with their counts of missing cells.
REAL = {
    "1901-1910.csv": ((41_463, 14), 12, {"VALUE1": (94.86, 9310), "VALUE7": (2114.52, 8470)}),
    "station-metadata.csv": ((27_585, 5), 0, {"LATITUDE": (34.8939, 0), "STNELEV": (523.2162, 292)}),
    "AnnArbor.csv": ((1454, 17), 14, {"TAVG": (9.4852, 10), "SNOW": (104.4786, 215)}),
    "SH.Ts+dSST.csv": ((142, 19), 12, {"Jan": (0.0351, 0), "Jul": (0.0284, 1)}),
    "oxforddata.txt": ((2078, 7), 5, {"tmin": (6.2645, 1), "af": (3.6784, 1), "sun": (128.9927, 912)}),
    "en_climate_monthly_ON_6158350_1840-2006_P1M.csv": ((2004, 29), 10, {"Mean Temp (°C)": (7.9763, 44)}),
    "etmgeg_249.txt": ((1826, 41), 25, {"TG": (106.572, 0), "RH": (23.537, 0)}),
    "produkt_klima_tag_20200227_20200930_00011.txt": ((217, 19), 13, {"FX": (9.2359, 0), "FM": (2.6899, 0)}),
    "regional_averages_tm_01.txt": ((146, 19), 17, {"Bayern": (-1.7046, 0), "Deutschland": (-0.2534, 0)}),
}


@pytest.mark.parametrize("name", REAL)
def test_real_files(shared, name):
    table = jb.read(shared / "archives" / name)
    frame, (shape, variables, means) = table.to_pandas(), REAL[name]
    assert (frame.shape, len(table.variables)) == (shape, variables)
    for column, (mean, missing) in means.items():
        assert (round(frame[column].mean(), len(str(mean).split(".")[1])), frame[column].isna().sum()) == (
            mean,
            missing,
        )


@pytest.mark.parametrize(
    ("name", "rows", "explained"),
    [("1901-1910.csv", 24_584, [0.8002, 0.1517]), ("SH.Ts+dSST.csv", 141, [0.9024, 0.0334])],
)
def test_real_fits(shared, name, rows, explained):
    fit = jb.pca(shared / "archives" / name, missing="drop")
    assert (len(fit.variables), fit.n_units) == (12, rows)
    assert fit.explained[:2] == pytest.approx(explained, abs=5e-5)


def test_real_marks_and_remarks_are_counted(shared):
    notes = " ".join(jb.read(shared / "archives/oxforddata.txt").notes)
    assert "104 values marked '*'" in notes
    assert "14 rows: 'Provisional'" in notes


STATION = """Seaview
Location 1 up to 1950 4000E 3000N, Lat 50.1 Lon -1.5, 20m amsl
& from 1951 at 25 metres amsl
A star marks estimates.
This line has just five words.
   yyyy  mm   tmax      af     sun
              degC    days   hours
"""


def test_a_met_office_station(tmp_path):
    rows = """   1950   1    8.5       4     ---
   1950   2    3.5*     19    50.5$
   1950   3    7.5       2
   1950   4   11.5||     0   120.5#  all data from the pier
   1950   5   14.5       0     ---$
   1950   6   17.5       0   200.5 $
   1950   7   19.5*      0*  210.5#  Provisional
Site closed
"""
    table = read(tmp_path, STATION + rows)
    assert (table.labels, table.variables) == (("yyyy", "mm"), ("tmax", "af", "sun"))
    assert_array_equal(table.to_pandas()["tmax"], [8.5, 3.5, 7.5, 11.5, 14.5, 17.5, 19.5])
    assert_array_equal(table.to_pandas()["sun"], [NAN, 50.5, NAN, 120.5, NAN, 200.5, 210.5])
    assert "'Site closed'" in " ".join(table.notes)


def test_every_row_may_be_provisional(tmp_path):
    rows = "".join(f"   2020   {month}    8.5       4    50.5  Provisional\n" for month in (1, 2, 3))
    assert read(tmp_path, STATION + rows).to_pandas().iloc[2].to_dict() == {
        "yyyy": 2020, "mm": 3, "tmax": 8.5, "af": 4, "sun": 50.5
    }  # fmt: skip


def printed(cells):
    return "".join(f"{cell:>5}" for cell in cells)[1:] + "\n"


def test_a_part_year_does_not_slide_its_seasons_into_the_months(tmp_path):
    rows = [
        ["year", *MONTHS, "win", "ann"],
        [2000, *range(10, 24)],
        [2001, *range(30, 44)],
        [2002, 5, 6, *[""] * 10, 7],
    ]
    table = read(tmp_path, "Areal values\n" + "".join(map(printed, rows)))
    assert table.labels == ("year", "win", "ann")
    assert_array_equal(table.to_pandas().iloc[2], [2002, 5, 6, *[NAN] * 10, 7, NAN])


def test_a_gistemp_table(tmp_path):
    header = "\n" + " " * 65 + "AnnMean\n" + printed(["Year", *MONTHS, "J-D", "DJF", "Year"])
    rows = [[1880, *range(-6, 7), "****", 1880], [1881, *range(14), 1881], [1882, 3, *["*****"] * 13, 1882]]
    first, second, third = map(printed, rows)
    footer = "\nDivide by 100 for degrees.\n\nExample  --  Value :  40\n   change :  0.40 deg-C  or  0.72 deg-F\n"
    title = "  Index in 0.01 degrees, 1951-1980\n\n  Notes: 1950 DJF = Dec 1949 - Feb 1950 ;  ***** = missing\n"
    table = read(tmp_path, title + header + first + header + second + third + header + footer)
    assert (table.variables, table.labels) == (tuple(MONTHS), ("Year", "J-D", "DJF"))
    expected = [[1880, *range(-6, 7), NAN], [1881, *range(14)], [1882, 3, *[NAN] * 13]]
    assert_array_equal(table.to_pandas(), expected)


def test_a_zonal_table_has_its_names_on_two_lines(tmp_path):
    header = "\n             24N   90S   64N\nYear  Glob  -90N  -24S  -90N Year\n"
    footer = "Year  Glob   24N   90S   64N Year\n            -90N  -24S  -90N\n"
    rows = "1880   -20   -35    -1   -80 1880\n", "1881   -10   -30     2 ***** 1881\n"
    frame = read(tmp_path, "Annual means\n" + header + header.join(rows) + footer).to_pandas()
    assert list(frame) == ["Year", "Glob", "24N-90N", "90S-24S", "64N-90N"]
    assert_array_equal(frame, [[1880, -20, -35, -1, -80], [1881, -10, -30, 2, NAN]])


def test_knmi_with_a_commented_preamble(tmp_path):
    stations = "".join(f"# {number}:   4.5   52.5   1.0  PLACE\n" for number in range(300))
    text = (
        f"# BRON: a, b, c, d, e\n{stations}# \n# STN,YYYYMMDD,   HH,   DD,    T\n# \n  900,20200101,    1,  200,   35\n"
    )
    table = read(tmp_path, text)
    assert (table.variables, table.to_pandas().to_numpy().tolist()) == (("T",), [[900, 20200101, 1, 200, 35]])


def test_canadian_days(tmp_path):
    text = """"Station Name","SEAVIEW"
"Latitude","43.50"
"Elevation","112.50"

"Legend"
"M","Missing"

"Date/Time","Month","Data Quality","Stn Press (kPa)","Dir of Max Gust (10s deg)","Spd of Max Gust (km/h)","Flag"
"2000-01-01","01","†","100.5","","<31",""
"2000-01-02","01","†","","27","44","M"
"""
    table = read(tmp_path, text)
    assert table.variables == ("Stn Press (kPa)", "Spd of Max Gust (km/h)")
    assert_array_equal(table.to_pandas()[["Month", *table.variables]], [[1, 100.5, 31], [1, NAN, 44]])
    assert "Read 1 value such as '<31' as the bound itself." in table.notes


def test_dwd_hours(tmp_path):
    rows = "".join(f"   7;20200101{hour:02};   3;  {hour}.5; 200;eor\n" for hour in range(3))
    table = read(tmp_path, "Ein Titel, mit Komma\nSTATIONS_ID;MESS_DATUM;QN_3;   F;   D;eor\n" + rows)
    assert (table.variables, table.to_pandas()["MESS_DATUM"][2]) == (("F",), 2020010102)


def test_climate_data_online_attributes(tmp_path):
    text = 'STATION,DATE,PRCP,PRCP_ATTRIBUTES,TAVG,TAVG_ATTRIBUTES,TMAX,TMIN\nS1,2020,"  5",",,7,0700",2,7,3,1\n'
    assert read(tmp_path, text).variables == ("PRCP", "TAVG", "TMAX", "TMIN")


@pytest.mark.parametrize("summary", ["J-D", "DJF", "Annual", "ANN", "win", "metANN"])
def test_a_summary_is_a_label_beside_all_twelve_months_of_any_source(summary):
    frame = pd.DataFrame(np.eye(13), columns=[*MONTHS, summary])
    assert jb.read(frame).labels == (summary,)
    assert jb.read(frame.drop(columns="May")).labels == ()
    assert jb.read(frame, ["Jan", summary]).variables == ("Jan", summary)


def test_mm_is_a_month_only_beside_yyyy():
    assert jb.read({"yyyy": [1], "mm": [2], "t": [3]}).variables == ("t",)
    assert jb.read({"year": [1], "mm": [2], "t": [3]}).variables == ("mm", "t")
