import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbiplot as jb
from fields import field
from oracle import exact_pca, planted, punched

X = planted(900, 5, offset=288) + np.arange(900)[:, None] / 100
FRAME = pd.DataFrame(X, columns=list("abcde"))


def assert_same(fit, truth, data):
    assert (fit.n_units, fit.dims, fit.distance_rank) == (truth.n_units, truth.dims, truth.distance_rank)
    for name in ("mean", "eigenvalues", "arrows", "covariance"):
        assert getattr(fit, name) == pytest.approx(getattr(truth, name), rel=1e-9, abs=1e-10)
    assert np.asarray(fit.project(data)) == pytest.approx(np.asarray(truth.project()), abs=1e-8, nan_ok=True)


@given(st.lists(st.integers(1, 299), min_size=1, max_size=4, unique=True), st.booleans(), st.integers(0, 1))
def test_merging_is_fitting_the_whole(cuts, standardize, ddof):
    options = {"standardize": standardize, "ddof": ddof}
    fits = [jb.pca(part, **options) for part in np.split(X, 3 * np.sort(cuts))]
    assert_same(jb.merge(*fits), jb.pca(X, **options), X)


@pytest.mark.parametrize("rows", [1, 3, 400])
@pytest.mark.parametrize(
    "options", [{}, {"transform": "log"}, {"rotation": "varimax", "rank": 3}, {"column_weights": [1, 2, 0, 1, 3]}]
)
def test_updating_a_saved_fit(rows, options, tmp_path):
    old = jb.load(jb.save(jb.pca(FRAME[:-rows], **options), tmp_path / "fit.npz"))
    assert_same(jb.update(old, FRAME.iloc[-rows:, ::-1]), jb.pca(FRAME, **options), FRAME)


def test_weights_columns_in_another_order_and_a_constant_part():
    frame = FRAME.assign(w=np.arange(900) % 4, e=np.where(FRAME.index < 300, 1.0, FRAME.e))
    truth = jb.pca(frame, weights="w")
    first = jb.pca(frame[:300], weights="w")
    assert_same(jb.merge(first, jb.pca(frame.iloc[300:, ::-1], weights="w")), truth, frame)
    assert_same(jb.update(first, frame[300:], weights="w"), truth, frame)


def test_small_eigenvalues_keep_their_accuracy():
    x = planted(2000, 6, condition=1e11)
    for fit in (jb.merge(jb.pca(x[:700]), jb.pca(x[700:])), jb.update(jb.pca(x[:700]), x[700:])):
        assert fit.eigenvalues == pytest.approx(exact_pca(x).eigenvalues, rel=1e-9, abs=0)


def test_collinear_variables_keep_their_rank():
    x = X.astype("float32")
    x = np.column_stack([x, (x[:, 0] + x[:, 1]) / 2])
    assert (
        jb.merge(jb.pca(x[:400]), jb.pca(x[400:])).distance_rank
        == jb.update(jb.pca(x[:400]), x[400:]).distance_rank
        == 5
    )


def test_rows_with_gaps_are_left_out_on_request():
    x = np.vstack([X[:500], np.nan_to_num(punched(X[500:], 0.1), nan=-9999)])
    with pytest.raises(ValueError, match=r'rows with gaps.*missing="drop"'):
        jb.update(jb.pca(x[:500]), x[500:])
    fit, truth = jb.update(jb.pca(x[:500], missing="drop"), x[500:]), jb.pca(x, missing="drop")
    assert_same(fit, truth, x)
    assert fit.account.left_out == truth.account.left_out


def test_a_grid():
    data = field(times=200, dtype="float64")
    data[:, 0, :3] = np.nan
    fit = jb.update(jb.pca(data[:188]), data[188:])
    assert fit.maps().values == pytest.approx(jb.pca(data).maps().values, nan_ok=True)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: jb.pca(FRAME, solver="randomized"), "the randomized solver keeps too little"),
        (lambda: jb.pca(FRAME.mask(np.isnan(punched(X, 0.1)))), "its gaps were fitted"),
        (lambda: jb.pca(FRAME.assign(id=FRAME.index % 2), anomalies="id"), "its anomalies"),
        (lambda: jb.pca(FRAME, standardize=True, transform="log"), "different standardize, transform"),
        (lambda: jb.pca(FRAME.drop(columns="c")), "only one has c"),
    ],
)
def test_refused(other, message):
    with pytest.raises(ValueError, match=message):
        jb.merge(jb.pca(FRAME), other())
