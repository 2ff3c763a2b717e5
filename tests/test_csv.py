"""CSV files as people save them."""

import numpy as np
import pandas as pd
import pytest

import jaxbiplot as jb

CLEAN = 'id,name,t,p\n007,"Ames, IA",1.5,20\n008,Baie-Comeau,-2.25,\n009,Cañon,3,1e3\n'
SAME = {
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "no last newline": CLEAN[:-1],
    "title": "Monthly means\n\n" + CLEAN,
    "title from a spreadsheet": "Monthly means,,,\n,,,\n" + CLEAN + ",,,\n",
    "empty rows": CLEAN.replace("20\n", "20\n\n   \n,,,\n"),
    "padded": 'id , name , t , p\n007,"Ames, IA",  1.5 , 20\n008,Baie-Comeau, -2.25, NA\n009,Cañon , +3, 1e3\n',
    "tabs": "id\tname\tt\tp\n007\tAmes, IA\t1.5\t20\n008\tBaie-Comeau\t-2.25\t---\n009\tCañon\t3\t1000\n",
    "decimal commas": "id;name;t;p\n007;Ames, IA;1,5;20\n008;Baie-Comeau;-2,25;***\n009;Cañon;3;1000\n",
}
REFUSED = {
    "data row 2 has 'M'": "a,b\n1,2\n3,M\n4,5\n",
    "'1,234' may have a decimal comma": "a;b\n1,234;2\n3,500;1\n",
    "data row 1 has '1,234.5'": 'a,b\n"1,234.5",2\n"2,000.1",3\n',
    "has '1.200' beside numbers with decimal commas": "a;b\n1,5;2\n" + "2,5;3\n" * 300 + "1.200;4\n",
    "Expected 2 columns, got 3": "a,b\n1,2\n3,4,5\n6,7\n",
    "data row 3 has 'x'": "a;b\n1,5;2\nNA;3\nx;5\n2,5;1\n",
    "no header": "S1,18000101,-75.5\nS1,18000102,-60\n",
    "called 'Total'": "id,a,b\n1,1,2\n2,3,5\nTotal,4,7\n",
    "named 'a'": "a,a\n1,2\n3,4\n",
    "no commas": "a b\n1 2\n3 4\n",
    "no rows": "a,b\n",
    "has no rows": "",
}


def read(folder, text, **options):
    (folder / "x.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return jb.read(folder / "x.csv", **options)


@pytest.mark.parametrize("text", [CLEAN, *SAME.values()], ids=["clean", *SAME])
def test_the_same_table(tmp_path, text):
    table = read(tmp_path, text)
    assert table.variables == ("t", "p")
    names = {"id": ["007", "008", "009"], "name": ["Ames, IA", "Baie-Comeau", "Cañon"]}
    pd.testing.assert_frame_equal(
        table.to_pandas(), pd.DataFrame({**names, "t": [1.5, -2.25, 3], "p": [20, np.nan, 1e3]})
    )


@pytest.mark.parametrize("message", REFUSED)
def test_refused(tmp_path, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, REFUSED[message])


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(ValueError, match="not UTF-8"):
        read(tmp_path, CLEAN.encode("cp1252"))


def test_a_word_can_be_named_as_missing(tmp_path):
    assert read(tmp_path, "a,b\n1,2\n3,M\n4,5\n", na_values="M").to_pandas()["b"].isna().tolist() == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("text", "variables", "rows"),
    [
        ("1.5,2\n3,4\n5,6\n", ("V1", "V2"), 3),
        ("place,1960,1965,1970\nA,1,2,3\nB,4,5,7\n", ("1960", "1965", "1970"), 2),
        ("0,1,2\n1.5,2.5,3\n4,5,6\n", ("0", "1", "2"), 2),
        ("a,b\nx,1,2\ny,3,4\n", ("a", "b"), 2),
    ],
)
def test_finding_the_header(tmp_path, text, variables, rows):
    table = read(tmp_path, text)
    assert (table.variables, table.n_rows) == (variables, rows)


def test_a_late_cell_decides_a_columns_type(tmp_path):
    rows = "".join(f"{row},{row % 7}.5,{row % 5}\n" for row in range(500_000))
    assert read(tmp_path, f"id,a,b\n{rows}X1,1,2\n").to_pandas()["id"].iloc[[0, -1]].tolist() == ["0", "X1"]
    with pytest.raises(ValueError, match="data row 500,001 has 'oops'"):
        read(tmp_path, f"id,a,b\n{rows}1,oops,2\n")


def test_a_real_archive(shared):
    fit = jb.pca(shared / "archives/1901-1910.csv", missing="drop")
    assert (len(fit.variables), fit.n_units) == (12, 24_584)
    assert fit.explained[:2] == pytest.approx([0.8002, 0.1517], abs=5e-5)
