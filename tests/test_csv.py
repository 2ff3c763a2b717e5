"""CSV files as people save them."""

import bz2
import gzip
import lzma
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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
    "units": CLEAN.replace("p\n", "p\n,,°C,mm\n", 1),
    "no units": CLEAN.replace("p\n", "p\n,,-,-\n", 1),
    "commented": "# Source: a, b, c, d\n#\n# " + CLEAN.replace("p\n", "p\n#\n", 1),
    "details above": "Station,Ames,,\nElevation,,63,\n,,,\n" + CLEAN,
    "footnotes": CLEAN + "\nSource: made up in 2020,,,\nSite closed\n",
    "joined files": CLEAN.replace("\n009", "\nid,name,t,p\n009"),
    "last delimiter": CLEAN.replace("\n", ",\n"),
    "last delimiter in the rows": CLEAN.replace("\n", ",\n").replace("p,", "p", 1),
    "last delimiter in the header": CLEAN.replace("p\n", "p,\n", 1),
    "marks": CLEAN.replace("1.5", "1.5*").replace("-2.25,", "\u22122.25#,*******").replace(",3,", ",<3,"),
    "blanks": 'id name t p\n007 "Ames, IA" 1.5 20\n008 Baie-Comeau -2.25 NA\n009 Cañon 3 1e3\n',
    "aligned": "id   name            t    p\n007  Ames, IA      1.5   20\n008  Baie-Comeau -2.25  ---\n"
    "009  Cañon           3  1e3\n",
    "decimal commas": "id;name;t;p\n007;Ames, IA;1,5;20\n008;Baie-Comeau;-2,25;***\n009;Cañon;3;1000\n",
}
REFUSED = {
    "data row 2 has 'M'": "a,b\n1,2\n3,M\n4,5\n",
    "'1,234' may have a decimal comma": "a;b\n1,234;2\n3,500;1\n",
    "data row 1 has '1,234.5'": 'a,b\n"1,234.5",2\n"2,000.1",3\n',
    "has '1.200' beside numbers with decimal commas": "a;b\n1,5;2\n" + "2,5;3\n" * 300 + "1.200;4\n",
    "has '1.250' beside numbers": "a;b\n1,5;2\n2,5;1.250\n",
    "has 4 cells: 'New York 4 x'": "name a kind\nAmes 2 y\nNew York 4 x\nRome 7 y\n",
    "Expected 2 columns, got 3": "a,b\n1,2\n3,4,5\n6,7\n",
    "data row 3 has 'x'": "a;b\n1,5;2\nNA;3\nx;5\n2,5;1\n",
    "no header": "S1,18000101,-75.5\nS1,18000102,-60\n",
    "called 'Total'": "id,a,b\n1,1,2\n2,3,5\nTotal,4,7\n",
    "named 'a'": "a,a\n1,2\n3,4\n",
    "this line has 2 cells: '4 5'": "a b c\n1 2 3\n4 5\n6 7 8\n",
    "this line has 4 cells: '4 5 6 7'": "a b c\n1 2 3\n4 5 6 7\n6 7 8\n",
    "line has 4 cells: 'New York 4 5'": "name b c\nAmes 2 3\nNew York 4 5\nRome 7 8\n",
    "a name cannot have one": "year mean temp rain\n1990 2.5 3\n1991 4.5 1\n",
    "a second table, under 'year c d'": "year a b\n1990 2.5 3\n1991 4.5 1\n\nyear c d\n1990 1 2\n",
    "Expected 3 columns, got 1": "year,a,b\n1990,2.5,3\n1991;4.5;1\n1992,1,2\n",
    "data row 1 has 'T'": "name,a\nAmes,T\nRome,1\nOslo,2\n",
    "data row 1 has 'M'": "year,a,b\n1990,M,M\n1991,1,2\n1992,3,5\n",
    "data row 2 has '#'": "a,b\n1,2*\n3,#\n4,5\n",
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
        ('"a" "b"\n"1" 1 2\n"2" 3 4\n', ("a", "b"), 2),
        (",0,1\n0,1.5,2\n1,3,4\n", ("0", "1"), 2),
        ("1.5 2\n3 4\n5 6\n", ("V1", "V2"), 3),
        ("NA,NA,NA\n1.5,,\n3,4,9\n5,6,2\n", ("V1", "V2", "V3"), 4),
        ("# a b\n1.5 2\n3 4\n", ("a", "b"), 2),
        ("Rain at Ames\nyear a b\n---- - -\n1990 1,5 2\n1991 3 4,5\n", ("a", "b"), 2),
        ("Station,Ames\nLatitude,42.0\nyear,t\n1990,1\n1991,2\n1992,4\n", ("t",), 3),
        ("mean temp\n1.5\n2\n", ("mean temp",), 2),
        ("name,a,b\nBaie Comeau,,\nAmes,1,2\nRome,3,5\n", ("a", "b"), 3),
        ("sex,size,n\nm,m,\nf,s,3\n", ("n",), 2),
        ("a,b\nx,y\na,b\nz,y\n", (), 3),
        ("place\nNew York\nSan Juan\nRome\n", (), 3),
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


def zipped(path, members):
    with ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("suffix", [".gz", ".GZ", ".bz2", ".zst", ".xz", ".zip"])
def test_compressed(tmp_path, suffix):
    path = tmp_path / f"packed.csv{suffix}"
    if suffix == ".zip":
        zipped(path, {"data/x.csv": CLEAN, "README.txt": "Made up.", "__MACOSX/data/._x.csv": b"\xff"})
    else:
        packers = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress, ".zst": pa.Codec("zstd").compress}
        path.write_bytes(packers[suffix.lower()](CLEAN.encode()))
    pd.testing.assert_frame_equal(jb.read(path).to_pandas(), read(tmp_path, CLEAN).to_pandas())
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match=f"packed.csv{suffix} is truncated"):
        jb.read(path)


def test_the_table_in_a_zip(tmp_path):
    members = {"Metadaten_Geographie_1.txt": "Höhe".encode("latin1"), "Stationen.txt": "a", "produkt_tu_1.txt": CLEAN}
    table = jb.read(zipped(tmp_path / "dwd.zip", members))
    assert (table.n_rows, table.notes) == (3, ("Read 'produkt_tu_1.txt' from 1 zip archive.",))
    with pytest.raises(ValueError, match=r"holds a\.csv, b\.csv"):
        jb.read(zipped(tmp_path / "two.zip", {"a.csv": CLEAN, "b.csv": CLEAN}))


def test_empty_files_are_skipped_with_a_note(tmp_path):
    for name, text in {"a.csv": CLEAN, "b.csv": "", "c.csv": "\n \n", "d.csv": "id,name,t,p\n\n"}.items():
        (tmp_path / name).write_bytes(text.encode())
    (tmp_path / "e.csv.gz").write_bytes(gzip.compress(b""))
    table = jb.read(tmp_path)
    assert (table.n_rows, table.notes) == (3, ("Skipped 4 empty files: 'b.csv', 'c.csv', 'e.csv.gz' and others.",))


@pytest.mark.parametrize("delimiter", [",", " "])
def test_counts_hold_over_many_blocks_and_a_second_parse(tmp_path, delimiter):
    rows = [f"{row},{row % 7}.5{'*' * (row % 100_000 == 99_999)},{row % 5}" for row in range(400_000)]
    text = "\n".join(["id,a,b", *rows[:300_000], "id,a,b", *rows[300_000:], "X1,1,2"]).replace(",", delimiter)
    table = read(tmp_path, text)
    np.testing.assert_array_equal(table.to_pandas()["a"], [*(np.arange(400_000) % 7 + 0.5), 1])
    assert [note.split()[:3] for note in table.notes] == [["Skipped", "1", "line"], ["Kept", "4", "values"]]


@settings(max_examples=150)
@given(
    seed=st.integers(0, 999),
    shape=st.tuples(st.integers(2, 30), st.integers(1, 8)),
    delimiter=st.sampled_from([",", ";", "\t", "|", " "]),
    key=st.sampled_from(["year", "name"]),
    gap=st.sampled_from(["NA", "---", "*****"]),
    quirks=st.sets(st.sampled_from(["title", "units", "pad", "empty", "marks", "comma", "footer", "again", "crlf"])),
)
def test_any_mix_of_quirks_gives_the_clean_table(tmp_path_factory, seed, shape, delimiter, key, gap, quirks):
    random = np.random.default_rng(seed)
    values = random.normal(5, 10, shape).round(2)
    values[:-1][random.random(shape)[:-1] < 0.2] = np.nan
    clean = pd.DataFrame(values, columns=[f"v{column}" for column in range(shape[1])])
    clean.insert(0, key, [1900 + row if key == "year" else f"S{row}" for row in range(shape[0])])

    def cell(value):
        text = f"{value:.2f}" + "*" * ("marks" in quirks and random.random() < 0.3)
        return gap if np.isnan(value) else text.replace(".", ",") if "comma" in quirks and delimiter != "," else text

    rows = [list(clean), *([str(name), *map(cell, row)] for name, row in zip(clean[key], values, strict=True))]
    if "again" in quirks:
        rows.insert(2, rows[0])
    if "units" in quirks:
        rows.insert(1, ["", *["degC"] * shape[1]])
    lines = [delimiter.join(text.rjust(8 * ("pad" in quirks)) for text in row) for row in rows]
    if "empty" in quirks:
        lines.insert(random.integers(len(lines)), delimiter * shape[1])
    title = ["Monthly means at Ames", "Opened in 1890, at 63 metres; see the notes", ""] * ("title" in quirks)
    lines = [*title, *lines, *["", "Source: made up, 2020 (and later)"] * ("footer" in quirks and delimiter != ",")]
    table = read(tmp_path_factory.mktemp("quirks"), ("\r\n" if "crlf" in quirks else "\n").join(lines))
    pd.testing.assert_frame_equal(table.to_pandas(), clean)
