"""Files that are written, and the command line."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import jaxbiplot as jb
from jaxbiplot.analysis import export
from jaxbiplot.cli import main
from oracle import planted

FRAME = pd.DataFrame(planted(5000, 3), columns=list("abc")).assign(name="x", lat=np.linspace(0, 60, 5000))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_parquet("in.parquet")
    return tmp_path


def test_export_keeps_the_index_labels_and_order(tmp_path, small_blocks):
    frame = FRAME.set_axis(pd.date_range("2000", periods=5000, name="when")).assign(distance="far")
    frame["name"] = pd.Series([None] * 4000 + ["late"] * 1000, frame.index, object)
    fit = jb.pca(frame)
    written = pd.read_parquet(jb.export(fit, tmp_path / "out.parquet"))
    assert written.columns.tolist() == [
        "when",
        "name",
        "lat",
        "distance_label",
        "PC1",
        "PC2",
        "distance",
        "predictivity",
    ]
    assert (written["when"] == frame.index).all()
    assert_allclose(written.iloc[:, -4:], fit.project())


@pytest.mark.parametrize("kind", ["str", "category"])
def test_text_stays_text_in_a_spreadsheet(tmp_path, kind):
    names = ["=1+1", "@SUM(A1)", " +2", "-x", 'a,"b"\nc']
    fit = jb.pca(FRAME[:5].assign(**{"=id": pd.Series(names, dtype=kind)}))
    assert pd.read_csv(jb.export(fit, tmp_path / "x.csv"))["'=id"].tolist() == [*(f"'{n}" for n in names[:4]), names[4]]
    assert pd.read_parquet(jb.export(fit, tmp_path / "x.parquet"))["=id"].tolist() == names


@pytest.mark.parametrize("name", ["out.csv", "out.png"])
def test_an_interrupted_write_leaves_the_old_file(folder, small_blocks, monkeypatch, name):
    calls, as_text = [], export._as_text

    def second_block_fails(block):
        calls.append(block)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return as_text(block)

    def half_a_figure(figure, path, **options):
        path.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(export, "_as_text", second_block_fails)
    monkeypatch.setattr(Figure, "savefig", half_a_figure)
    (folder / name).write_text("old")
    assert main(["pca", "in.parquet", "--export" if name == "out.csv" else "-o", name]) == 130
    assert (folder / name).read_text() == "old"
    assert {path.name for path in folder.iterdir()} == {"in.parquet", name}


def test_export_does_not_overwrite_its_source(folder):
    with pytest.raises(ValueError, match="the file being read"):
        jb.export(jb.pca("in.parquet"), folder / "in.parquet")


def test_the_command_line_mirrors_python(folder, capsys):
    options = "--variables c,a,b --standardize --weights lat --column-weights 1,2,1 --dims 1 3 --scaling jk --mark 7"
    outputs = "-o b.pdf --scree s.svg --export r.csv --outliers 2 --json"
    assert main(f"pca in.parquet {options} {outputs}".split()) == 0
    printed = json.loads(capsys.readouterr().out)
    fit = jb.pca(FRAME, list("cab"), 3, True, "lat", [1, 2, 1])
    assert_allclose(printed["arrows"], fit.arrows)
    assert [row["row"] for row in printed["outliers"]] == jb.outliers(fit, 2).index.tolist()
    assert {path.name for path in folder.iterdir()} == {"in.parquet", "b.pdf", "s.svg", "r.csv"}


def test_the_demo_is_called_simulated(folder, capsys):
    assert main(["demo", "--rows", "20000"]) == 0
    assert "20,000 rows from simulated station-years" in capsys.readouterr().out
    assert (folder / "demo.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("none.csv", "none.csv does not exist"),
        ("in.parquet --color latt -o x.png", "Did you mean 'lat'"),
        ("in.parquet --color lat", "add -o"),
        ("in.parquet --rank 9", "too large"),
        ("in.parquet -o nowhere/x.png", "does not exist"),
        ("in.parquet -o x.doc", ".png"),
        ("in.parquet --export in.parquet", "the file being read"),
    ],
)
def test_errors_are_one_line(folder, capsys, arguments, message):
    assert main(["pca", *arguments.split()]) == 1
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert message in printed.err
    assert [path.name for path in folder.iterdir()] == ["in.parquet"]
