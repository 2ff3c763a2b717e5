"""Workbooks."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

import jaxbiplot as jb
from test_csv import zipped

TABLE = [["id", "t", "p"], ["007", 1.5, 20], ["008", -2.25, "***"], ["009", "3*", 0.1]]
CLEAN = pd.DataFrame({"id": ["007", "008", "009"], "t": [1.5, -2.25, 3], "p": [20, np.nan, 0.1]})


def save(folder, **sheets):
    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "x.xlsx")
    return folder / "x.xlsx"


@pytest.mark.parametrize(
    "rows",
    [
        TABLE,
        [["Monthly means"], [], TABLE[0], [None, "°C", "mm"], TABLE[1], [], *TABLE[2:], [], ["Source: made up"]],
        [[], *([None, *row] for row in TABLE)],
        [["Title"], *([None, *row] for row in TABLE)],
    ],
    ids=["clean", "dressed", "moved", "moved under a title"],
)
def test_the_same_table(tmp_path, rows):
    pd.testing.assert_frame_equal(jb.read(save(tmp_path, data=rows)).to_pandas(), CLEAN)


def test_in_a_zip(tmp_path):
    path = zipped(tmp_path / "x.zip", {"x.xlsx": save(tmp_path, data=TABLE).read_bytes()})
    pd.testing.assert_frame_equal(jb.read(path).to_pandas(), CLEAN)


def test_dates_stay_dates(tmp_path):
    days = [date(2020, 1, 31), datetime(2020, 2, 1, 6, 30), None]
    table = jb.read(save(tmp_path, data=[["when", "year", 1990], *([day, 2020, 1.5] for day in days)]))
    assert table.variables == ("1990",)
    assert table.to_pandas()["when"].tolist() == [pd.Timestamp(day) for day in days]
    assert table.to_pandas()["year"].dtype == "int64"


def test_a_date_among_numbers_is_named(tmp_path):
    with pytest.raises(ValueError, match="data row 2 has '2020-05-01"):
        jb.read(save(tmp_path, data=[["a", "b"], [1, 2.5], [2, date(2020, 5, 1)], [3, 4.5]]))


def test_a_failed_formula_is_named(tmp_path):
    with pytest.raises(ValueError, match="data row 3 has '#DIV/0!'"):
        jb.read(save(tmp_path, data=[["a", "b"], [1, 2.5], [2, "#N/A"], [3, "#DIV/0!"], [4, 1.5]]))


def test_choosing_a_sheet(tmp_path):
    table = jb.read(save(tmp_path, notes=[["Made up in"], [2020]], data=TABLE))
    assert (table.n_rows, "sheet 'data'" in table.notes[0]) == (3, True)
    path = save(tmp_path, first=TABLE, second=TABLE[:3])
    assert [jb.read(path, sheet=sheet).n_rows for sheet in ("first", "second", 1, 2)] == [3, 2, 3, 2]
    with pytest.raises(ValueError, match=r"'first', 'second'\. Choose one with sheet="):
        jb.read(path)
    with pytest.raises(ValueError, match="Did you mean 'second'"):
        jb.read(path, sheet="secnd")


def test_what_is_no_workbook(tmp_path):
    for name in ("x.csv", "y.xlsx"):
        (tmp_path / name).write_text("a,b\n1,2\n")
        with pytest.raises(ValueError, match=f"{name} is .*not a workbook"):
            jb.read(tmp_path / name, sheet=0)
    with pytest.raises(ValueError, match="has no rows"):
        jb.read(save(tmp_path))


@given(st.lists(st.floats(-1e18, 1e18).map(lambda value: float(f"{value:.15g}")), min_size=1, max_size=9))
def test_numbers_keep_their_digits(tmp_path_factory, values):
    path = save(tmp_path_factory.mktemp("book"), data=[["a", "b"], *([value, 1] for value in values)])
    assert jb.read(path, na_values=[]).to_pandas()["a"].tolist() == values
