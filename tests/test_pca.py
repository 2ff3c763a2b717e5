"""What a fit says, and the arguments that shape it."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import jaxbiplot as jb
from oracle import exact_pca, planted, punched

X = planted(500, 5, offset=20)
FRAME = pd.DataFrame(X, columns=list("abcde"), index=pd.date_range("2000", periods=500))


def test_against_the_plain_svd():
    fit, truth = jb.pca(X, rank=3), exact_pca(X, 3)
    for name in ("coordinates", "scores", "distances"):
        assert_allclose(getattr(fit, name)(), getattr(truth, name), atol=1e-10)
    assert_allclose(fit.components, truth.components, atol=1e-12)
    assert_allclose(fit.reconstruct(), X.mean(0) + truth.scores @ truth.components.T)
    assert_allclose(fit.covariance, np.cov(X.T, ddof=0))
    assert_allclose(fit.correlation, np.corrcoef(X.T))
    assert_allclose(
        fit.project(), np.column_stack([truth.coordinates, truth.distances, truth.predictivity])[:, :], atol=1e-10
    )


@given(st.integers(1, 5), st.booleans(), st.integers(0, 99))
def test_identities_of_the_biplot(rank, standardize, seed):
    x = planted(60, 5, seed=seed)
    fit, full = (jb.pca(x, rank=r, standardize=standardize) for r in (rank, 5))
    y = (x - fit.mean) / (fit.std if standardize else 1)
    assert_allclose(fit.explained, full.explained)
    assert_allclose(full.coordinates() @ full.arrows.T, y, atol=1e-10)
    assert_allclose(np.linalg.norm(full.arrows, axis=1), y.std(0))
    assert np.average(fit.unit_predictivity(), weights=(y**2).sum(1)) == pytest.approx(fit.quality)
    assert np.average(fit.axis_predictivity, weights=y.var(0)) == pytest.approx(fit.quality)
    assert (fit.adequacy <= fit.axis_predictivity + 1e-12).all()


@given(
    st.lists(st.integers(0, 4), min_size=40, max_size=40).filter(lambda w: np.count_nonzero(w) > 9),
    st.floats(1e-30, 1e30),
)
def test_weights_are_relative_and_act_as_repeats(counts, factor):
    weighted, repeated = jb.pca(X[:40], weights=factor * np.array(counts)), jb.pca(np.repeat(X[:40], counts, axis=0))
    assert_allclose(weighted.eigenvalues, repeated.eigenvalues)
    assert_allclose(weighted.project(), repeated.project(X[:40]), atol=1e-9)
    assert weighted.n_units == np.count_nonzero(counts)


def test_rows_of_no_weight_may_hold_anything():
    x, weights = X.copy(), np.arange(500) % 3 == 0
    x[~weights] += 1e9
    x[1] = np.nan
    assert_allclose(jb.pca(x, weights=weights).eigenvalues, jb.pca(X[weights]).eigenvalues, rtol=1e-10)


def test_weights_by_name_or_series_and_ddof():
    weights = pd.Series(np.linspace(1, 3, 500), FRAME.index)
    fit = jb.pca(FRAME.assign(w=weights), weights="w", ddof=1)
    assert fit.variables == tuple("abcde")
    assert_allclose(fit.covariance, np.cov(X.T, aweights=weights, ddof=0) * 500 / 499)
    assert_allclose(jb.pca(FRAME, weights=weights[::-1], ddof=1).covariance, fit.covariance)


@pytest.mark.parametrize("solver", ["exact", "randomized"])
def test_a_column_of_no_weight_gets_the_arrow_of_its_copy(solver):
    fit = jb.pca(FRAME.assign(f=FRAME["a"]), column_weights={"f": 0, "b": 4}, solver=solver)
    assert_allclose(fit.eigenvalues[:2], exact_pca(X * [1, 2, 1, 1, 1]).eigenvalues[:2])
    assert_allclose(fit.arrows[5], fit.arrows[0])


@pytest.mark.parametrize(
    "options", [{}, {"standardize": True}, {"solver": "randomized"}, {"weights": np.linspace(1, 2, 500)}]
)
def test_a_constant_is_named_and_has_no_arrow(options):
    fit, without = jb.pca(FRAME.assign(k=0.1), **options), jb.pca(FRAME, **options)
    assert "Constant, so without an arrow: k." in fit.notes
    assert_array_equal(fit.arrows[5], 0)
    assert_allclose(fit.project(), without.project(), atol=1e-9)
    assert_allclose(fit.reconstruct()["k"], 0.1)


def test_a_near_tie_in_sign_goes_to_the_first_variable():
    x = np.column_stack([X[:, 0], -X[:, 0] * (1 + 1e-7), X[:, 1] / 100])
    assert all(jb.pca(x, solver=solver).components[0, 0] > 0 for solver in ("exact", "randomized"))


def test_one_dimension_where_there_is_only_one():
    assert jb.pca(X[:, :1]).rank == jb.pca(X[:2]).rank == jb.pca(X[:, [0, 0]], solver="randomized").rank == 1


def test_new_data_is_matched_by_name_and_keeps_its_labels():
    fit, new = jb.pca(FRAME), FRAME.iloc[[3, 3, 1], ::-1].assign(other=1.0)
    pd.testing.assert_frame_equal(fit.project(new), fit.project().iloc[[3, 3, 1]], check_freq=False)
    assert_allclose(fit.project(X[:1]), fit.project().iloc[:1])
    with pytest.raises(ValueError, match="no column 'c'"):
        fit.scores(FRAME.drop(columns="c"))
    with pytest.raises(ValueError, match="has 4 columns, and the fit needs 5"):
        fit.scores(X[:, :4])


def test_new_arrays_may_have_all_columns_or_only_the_variables():
    fit = jb.pca(X, variables=[4, 1, 2])
    assert_allclose(fit.scores(X), fit.scores())
    assert_allclose(fit.scores(X[:, [4, 1, 2]]), fit.scores())


def test_nothing_changes_the_fit_or_the_data():
    x = punched(X, 0.05)
    fit = jb.pca(x)
    for name in ("project", "scores", "reconstruct", "distances"):
        first = getattr(fit, name)()
        kept = first.copy()
        first[:] = 0
        assert_array_equal(getattr(fit, name)(), kept)
    assert_array_equal(x, punched(X, 0.05))
    with pytest.raises(ValueError, match="read-only"):
        fit.eigenvalues[0] = 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.n_units = 0


def test_a_changed_source_is_an_error(tmp_path):
    x, frame = X.copy(), FRAME.copy()
    FRAME.to_parquet(path := tmp_path / "x.parquet")
    fits = jb.pca(x), jb.pca(frame), jb.pca(path)
    frame["result"] = fits[1].distances()
    assert len(fits[1].scores()) == 500
    x[7, 2] = frame.iloc[7, 2] = 0
    FRAME.iloc[1:].to_parquet(path)
    for fit in fits:
        with pytest.raises(ValueError, match="has changed"):
            fit.scores()
        assert fit.scores(X).shape == (500, 2)


def test_the_summary_names_a_variable_whose_units_rule():
    fit = jb.pca(FRAME.assign(c=FRAME["c"] * 1000))
    assert "c alone holds 100.0% of the variance" in repr(fit)
    assert json.loads(json.dumps(fit.to_dict(), allow_nan=False))["eigenvalues"] == fit.eigenvalues.tolist()
