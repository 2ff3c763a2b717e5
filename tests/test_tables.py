"""Every container and file gives the same fit, and gets its own kind back."""

import re
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxbiplot as jb
from jaxbiplot.tables import parquet, scratch
from jaxbiplot.tables.arrow import ArrowStore
from jaxbiplot.tables.codes import WELL_KNOWN
from jaxbiplot.tables.groups import enumerate_rows
from jaxbiplot.tables.roles import LABEL_WORDS, names_a_label
from oracle import planted, punched

X = punched(planted(7001, 4, offset=288, dtype="float32"), 0.03)
FRAME = pd.DataFrame(X, columns=list("abcd"))
FRAME.insert(0, "station", [f"S{row // 50}" for row in range(len(X))])
FRAME.insert(3, "year", 1950 + np.arange(len(X)) % 50)


def memory_map(folder):
    np.save(folder / "x.npy", X)
    return np.load(folder / "x.npy", mmap_mode="r")


def ragged_files(folder):
    edges = [0, 0, 1, 2, 2050, 2050, 2051, 2052, 2053, 2054, 2055, 6000, len(X)]
    for number in range(len(edges) - 1):
        part = pa.Table.from_pandas(FRAME[edges[number] : edges[number + 1]], preserve_index=False)
        pq.write_table(part.select(part.column_names[:: -1 if number == 6 else 1]), folder / f"{number}.parquet", 700)
    (folder / "_SUCCESS").touch()
    return folder


def saved(write, name):
    return lambda folder: (write(folder / name), folder / name)[1]


def chunked():
    table = pa.Table.from_pandas(FRAME)
    return pa.concat_tables([table[:0], table[:1], table[1:3000], table[3000:3000], table[3000:]])


SOURCES = {
    "fortran": (lambda _: np.asfortranarray(X), np.ndarray),
    "strided": (lambda _: np.repeat(X[::-1], 2, axis=1)[::-1, ::2], np.ndarray),
    "big-endian": (lambda _: X.astype(">f4"), np.ndarray),
    "masked": (lambda _: np.ma.array(np.nan_to_num(X), mask=np.isnan(X)), np.ndarray),
    "memory map": (memory_map, np.ndarray),
    "jax": (lambda _: jax.numpy.asarray(X), jax.Array),
    "pandas": (lambda _: FRAME, pd.DataFrame),
    "pandas, nullable": (lambda _: FRAME.convert_dtypes(), pd.DataFrame),
    "pandas on arrow": (lambda _: FRAME.convert_dtypes(dtype_backend="pyarrow"), pd.DataFrame),
    "arrow": (lambda _: chunked(), pa.Table),
    "polars": (lambda _: pl.from_arrow(chunked(), rechunk=False), pl.DataFrame),
    "parquet": (saved(FRAME.to_parquet, "x[1].parquet"), pd.DataFrame),
    "folder": (ragged_files, pd.DataFrame),
    "glob": (lambda folder: f"{ragged_files(folder)}/*.parquet", pd.DataFrame),
    "npy": (saved(lambda path: np.save(path, X), "x.npy"), pd.DataFrame),
    "csv": (saved(FRAME.astype(dict.fromkeys("abcd", float)).to_csv, "x.csv.gz"), pd.DataFrame),
}


@pytest.mark.parametrize("name", SOURCES)
def test_every_source(name, tmp_path, small_blocks, monkeypatch):
    monkeypatch.setattr(parquet, "KEPT_CELLS", 0)
    monkeypatch.setattr(scratch, "KEPT_BYTES", 0)
    make, kind = SOURCES[name]
    fit, truth = jb.pca(make(tmp_path)), jb.pca(X)
    assert isinstance(fit.project(), kind)
    assert np.asarray(fit.project()).dtype == ("float64" if name == "csv" else "float32")
    assert_allclose(fit.eigenvalues, truth.eigenvalues, rtol=1e-6)
    assert_allclose(np.asarray(fit.project()), truth.project(), atol=1e-4)
    assert_allclose(np.asarray(fit.distances()), truth.distances(), rtol=1e-4)
    assert jb.outliers(fit, 5).index.tolist() == jb.outliers(truth, 5).index.tolist()
    jb.export(fit, tmp_path / "out.csv")
    assert_allclose(pd.read_csv(tmp_path / "out.csv").iloc[:, -4:], truth.project(), atol=1e-4)
    assert jb.plot(fit, color="station" if "station" in fit.account.labels else 0 if name != "csv" else None).axes


@pytest.mark.parametrize("kind", [pa.float16(), pa.int16(), pa.decimal128(12, 0)])
def test_many_arrow_columns_of_mixed_types(kind):
    x = punched(planted(400, 40).round(), 0.002)
    columns = [pa.array(column, from_pandas=True) for column in x.T]
    table = pa.table([columns[0].cast(kind), *columns[1:]], names=[f"v{j}" for j in range(40)])
    assert_allclose(jb.read(pa.concat_tables([table[:7], table[7:]])).numbers.to_numpy(), x)


def test_results_from_a_file_are_indexed_by_its_labels(tmp_path):
    table = jb.read(ragged_files(tmp_path))
    assert (table.variables, table.labels) == (tuple("abcd"), ("station", "year"))
    pd.testing.assert_frame_equal(table.to_pandas(), FRAME)
    assert_allclose(jb.pca(table).scores().loc["S2", 1953], jb.pca(X).scores()[103], rtol=1e-5)


def test_folder_names_of_a_partitioned_table_are_labels(tmp_path):
    FRAME.rename(columns={"year": "batch"}).to_parquet(tmp_path, partition_cols=["batch"])
    table = jb.read(tmp_path)
    assert table.variables == tuple("abcd")
    assert table.to_pandas()["batch"].value_counts()[1950] == 141


def test_files_with_other_columns_are_refused(tmp_path):
    FRAME.to_parquet(tmp_path / "1.parquet")
    FRAME.drop(columns="c").to_parquet(tmp_path / "2.parquet")
    with pytest.raises(ValueError, match="only one has 'c'"):
        jb.read(tmp_path)


def test_a_pass_decodes_each_stored_row_once(tmp_path, small_blocks, monkeypatch):
    FRAME.dropna().to_parquet(tmp_path / "x.parquet", row_group_size=3000, index=False)
    monkeypatch.setattr(parquet, "KEPT_CELLS", 0)
    table, decoded, iterate = jb.read(tmp_path), [], pq.ParquetFile.iter_batches

    def counting(*arguments):
        for batch in iterate(*arguments):
            decoded.append(len(batch))
            yield batch

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", counting)
    assert jb.pca(table).n_units == sum(decoded)


@pytest.mark.parametrize(
    "name", ["STATION_ID", "stationId", "Longitude (x)", "Max Temp Flag", "Unnamed: 0", "elev_m", ""]
)
def test_labels(name):
    assert names_a_label(name)


@pytest.mark.parametrize("name", ["x", "y", "Long.jump", "humidity", "latent_heat", "monthly_rain", "Jan", 1990])
def test_variables(name):
    assert not names_a_label(name)


def test_the_docs_list_the_label_words_and_codes():
    page = (Path(__file__).parents[1] / "docs/data.md").read_text()
    words, codes = (re.search(rf"<!-- {key} -->\n```\n(.*?)```", page, re.S)[1].split() for key in ("words", "codes"))
    assert words == LABEL_WORDS
    listed = {float(sign + code.lstrip("±")) for code in codes for sign in (("", "-") if "±" in code else ("",))}
    assert set(np.float32(list(listed))) == set(np.float32(WELL_KNOWN))


@given(cells=st.lists(st.none() | st.integers(-99, 99), min_size=1, max_size=40), start=st.integers(0, 39))
def test_nulls_in_any_slice_of_an_arrow_column(cells, start):
    start = min(start, len(cells) - 1)
    table = pa.table({str(kind): pa.array(cells, kind) for kind in (pa.float32(), pa.float64(), pa.int16())})
    expected = np.array(cells[start:], float)
    np.testing.assert_array_equal(ArrowStore(table.slice(start)).to_numpy().T, [expected] * 3)


@given(st.lists(st.tuples(st.integers(-128, -125) | st.just(127), st.integers(0, 2)), min_size=1, max_size=60))
def test_rows_of_whole_numbers_are_enumerated(rows):
    frame = pd.DataFrame(rows * 20).astype({0: "int8", 1: "uint16"})
    numbers, distinct = enumerate_rows(frame)
    assert len(distinct) == len(set(rows))
    assert distinct[numbers].tolist() == rows * 20


@pytest.mark.parametrize("shape", [(60, 5), (60, 40), (1500, 40)])
def test_a_frame_of_numbers_held_as_objects(shape):
    x = planted(*shape)
    assert jb.pca(pd.DataFrame(x.astype(object))).eigenvalues == pytest.approx(jb.pca(x).eigenvalues)


def test_selections_of_a_parquet_file_share_what_is_decoded(tmp_path, monkeypatch):
    frame = pd.DataFrame(np.arange(400.0).reshape(100, 4), columns=list("abcd"))
    frame.to_parquet(tmp_path / "x.parquet")
    store, decode, decoded = jb.read(tmp_path / "x.parquet").store, parquet.ParquetStore._decode, []
    monkeypatch.setattr(parquet, "KEPT_CELLS", 300)
    monkeypatch.setattr(parquet.ParquetStore, "_decode", lambda s, rows: decoded.extend(s.names) or decode(s, rows))
    for names in map(list, ("ab", "cb", "ca", "dc", "cd", "a")):  # With d there are too many cells to keep.
        pd.testing.assert_frame_equal(store.select(names).to_pandas(), frame[names])
        assert store.select(names).take(np.array([7])).to_numpy().tolist() == [frame.loc[7, names].tolist()]
    assert decoded == list("abcda")
