import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import jaxbiplot as jb
from jaxbiplot.engine import sparse as passes
from jaxbiplot.tables.sparse import SparseStore


def matrix(rows, width, cells, seed=0):
    random = np.random.default_rng(seed)
    columns = (width * random.random(cells) ** 4).astype(int)
    return sparse.coo_array((1 + random.random(cells), (random.integers(rows, size=cells), columns)), (rows, width))


@pytest.mark.parametrize("width", [40, 1500])
@pytest.mark.parametrize("options", [{}, {"weights": np.arange(700) % 3}, {"rotation": "varimax", "rank": 3}])
def test_the_dense_answer(width, options, monkeypatch):
    monkeypatch.setattr(passes, "_CELLS", 1)
    x = sparse.hstack([matrix(700, width, 20_000), 101325 + np.random.default_rng(1).random((700, 1))])
    fit, truth = jb.pca(x, tol=1e-12, **options), jb.pca(x.toarray(), tol=1e-12, **options)
    assert fit.eigenvalues == pytest.approx(truth.eigenvalues, rel=1e-9)
    assert fit.project() == pytest.approx(truth.project(), rel=1e-5, abs=1e-6)
    assert fit.view(2).project(x.tocsc()[:9]) == pytest.approx(truth.view(2).project()[:9], rel=1e-5, abs=1e-6)
    assert fit.reconstruct() == pytest.approx(truth.reconstruct(), abs=1e-6)
    assert jb.outliers(fit, 3).index.tolist() == jb.outliers(truth, 3).index.tolist()


def test_it_stays_sparse(monkeypatch):
    x = matrix(200_000, 50_000, 400_000)
    monkeypatch.setattr(SparseStore, "copy_to", lambda *_: pytest.fail("A block was made dense."))
    tracemalloc.start()
    fit = jb.pca(x)
    scores = fit.project()[:, :2] * np.sqrt(fit.eigenvalues)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500e6  # Of 80 GB.
    assert scores.var(0) == pytest.approx(fit.eigenvalues)
    assert jb.svd(x, 2)[1] == pytest.approx(sparse.linalg.svds(x, 2, random_state=0)[1][::-1])


def test_stored_gaps():
    x = matrix(500, 6, 2000).tocsr().astype("float32")
    x.data[::40] = np.nan
    assert jb.pca(x).distances() == pytest.approx(jb.pca(x.toarray()).distances(), nan_ok=True)
