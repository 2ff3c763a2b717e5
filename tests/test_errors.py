"""Bad input gets an error that names the cause."""

import jax
import numpy as np
import pandas as pd
import pytest

import jaxbiplot as jb
from oracle import planted, punched

X = planted(300, 4)
FRAME = pd.DataFrame(X, columns=["tmax", "tmin", "rain", "wind"])


def with_cells(cells, value, x=X):
    x = x.copy()
    x[cells] = value
    return x


LONG = planted(100_000, 4, dtype="float32")
WORDY = FRAME.astype({"rain": object})
WORDY.loc[41, "rain"] = "trace"
CASES = [
    (with_cells((7, 2), np.inf), {}, "Column 2 holds an infinite value"),
    (with_cells((99_999, 1), -np.inf, LONG), {"solver": "randomized"}, "Column 1 holds an infinite value"),
    (with_cells(7, 1e37, LONG), {}, r"fill value: pass na_values=\[1e\+37\]"),
    (with_cells(7, -1e37, LONG), {"solver": "randomized"}, "fill value"),
    (with_cells(7, 1e37, punched(LONG, 0.1)), {}, "fill value"),
    (with_cells(7, 5e10), {}, "fill value"),
    (with_cells(7, 1e300), {}, "fill value"),
    (with_cells((7, 1), 1e300), {}, "Column 1 holds numbers too large"),
    (X * [1, 1e-200, 1, 1], {}, "Column 1 spans"),
    (WORDY, {}, "Column 'rain' should hold numbers, but data row 42 has 'trace'"),
    (FRAME.assign(place="here"), {"variables": ["tmax", "place"]}, "Column 'place' should hold numbers"),
    (FRAME.assign(when=pd.Timestamp(0)), {"variables": ["tmax", "when"]}, "Column 'when' holds datetime"),
    (X[:0], {}, "has no rows"),
    (FRAME[:0], {}, "has no rows"),
    (X[:1], {}, "only 1 row"),
    (with_cells(np.s_[1:], np.nan), {}, "nothing to fit"),
    (X * np.nan, {}, "nothing to fit"),
    (np.ones((9, 3)), {}, "No variable varies"),
    (np.ones((9, 3)), {"solver": "randomized"}, "No variable varies"),
    (X[:, 0], {}, "two dimensions"),
    (X + 1j, {}, "real numbers"),
    (X, {"rank": 5}, "rank=5 is too large"),
    (X[:3], {"rank": 3}, "rank=3 is too large"),
    (X[:, [0, 1, 1]], {"rank": 3}, "only 2 dimensions"),
    (X[:, [0, 1, 1]], {"rank": 3, "solver": "randomized"}, "only 2 dimensions"),
    (X, {"rank": 0}, "rank=0"),
    (X, {"rank": 0.9}, "rank=0.9"),
    (X, {"ddof": 300}, "at least 301"),
    (X, {"tol": 0}, "tol=0"),
    (X, {"solver": "arpack"}, "'auto', 'exact', 'randomized'"),
    (X, {"min_observed": 5}, "more than the table's 4 variables"),
    (FRAME, {"variables": ["tmax", "Rian"]}, "no column 'Rian'. Did you mean 'rain'"),
    (FRAME, {"variables": ["tmax", "tmax"]}, "'tmax' more than once"),
    (FRAME, {"weights": "area"}, "no column 'area'"),
    (FRAME.set_axis(list("aabc"), axis=1), {}, "More than one column is named 'a'"),
    (FRAME.set_axis(["lat", "lon", "year", "id"], axis=1), {}, "no variables.*variables="),
    (X, {"weights": with_cells(4, -1, np.ones(300))}, "data row 5 is -1"),
    (X, {"weights": with_cells(4, np.nan, np.ones(300))}, "data row 5 is nan"),
    (X, {"weights": np.zeros(300)}, "All weights are zero"),
    (X, {"weights": np.ones(5)}, "300 rows"),
    (X, {"column_weights": [1, 1]}, "4 variables"),
    (X, {"column_weights": [1, 1, -1, 1]}, "not negative"),
    (with_cells((3, 1), np.nan), {"missing": "error"}, "Column 1 has 1 missing value"),
    (with_cells((np.arange(300), np.arange(300) % 4), np.nan), {"missing": "drop"}, "No row"),
    (punched(planted(20, 30), 0.05), {"solver": "exact"}, "30 variables and only 20 units"),
    (np.zeros((3, 9000)), {"solver": "exact"}, "up to 8,192 variables"),
    (X, {"device": "abacus"}, "'cpu', 'gpu'"),
    (X, {"device": "cpu:99"}, "finds only"),
]


@pytest.mark.parametrize(("data", "options", "message"), CASES, ids=[case[2] for case in CASES])
def test_pca(data, options, message):
    with pytest.raises(ValueError, match=message):
        jb.pca(data, **options)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="there is a GPU")
def test_an_absent_gpu():
    with pytest.raises(ValueError, match="finds no GPU"):
        jb.pca(X, device="gpu")


def test_new_data():
    with pytest.raises(ValueError, match="Column 2 holds an infinite value"):
        jb.pca(X).project(with_cells((7, 2), np.inf))
    with pytest.raises(ValueError, match='missing="error"'):
        jb.pca(X, missing="error").project(punched(X, 0.1))


def test_svd_of_a_matrix_with_gaps():
    with pytest.raises(ValueError, match="missing value"):
        jb.svd(punched(X, 0.1), 2)


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".csv.gz", ".npy"])
def test_a_truncated_file(tmp_path, suffix):
    path = tmp_path / f"cut{suffix}"
    {".parquet": FRAME.to_parquet, ".npy": lambda path: np.save(path, X)}.get(suffix, FRAME.to_csv)(path)
    path.write_bytes(path.read_bytes()[:-45])
    with pytest.raises(ValueError, match=f"cut{suffix} is truncated"):
        jb.pca(path)


def test_a_file_that_is_not_there(tmp_path):
    for source in (tmp_path / "none.csv", tmp_path / "*.parquet", tmp_path):
        with pytest.raises(FileNotFoundError, match=tmp_path.name):
            jb.pca(source)
