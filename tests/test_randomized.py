"""The randomized solver, wide tables, and `svd`."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbiplot as jb
from oracle import exact_pca, planted, with_spectrum

J = np.arange(1, 401)
SPECTRA = {"1/j": 100 / J, "1/sqrt(j)": 100 / J**0.5, "flat": 1 + 0 * J, "steep": 100 / 2.0 ** J.clip(max=14)}


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize(("dtype", "tol"), [("float32", 1e-3), ("float32", 1e-6), ("float64", 1e-10)])
def test_it_meets_its_tolerance(spectrum, dtype, tol):
    x = with_spectrum(3000, 400, SPECTRA[spectrum], 288, dtype)
    fit, truth = jb.pca(x, rank=10, solver="randomized", tol=tol), exact_pca(x, 10)
    assert_allclose(fit.eigenvalues, truth.eigenvalues[:10], rtol=tol)
    assert_allclose(fit.explained, truth.eigenvalues[:10] / truth.eigenvalues.sum(), rtol=max(tol, 2e-6))
    covariance = np.cov(x.T.astype(float), ddof=0)
    residuals = np.linalg.norm(covariance @ fit.components / fit.eigenvalues - fit.components, axis=0)
    assert_allclose(fit.residuals, residuals, rtol=0.05, atol=1e-4 if dtype == "float32" else 1e-8)


@pytest.mark.parametrize("order", ["C", "F"])
def test_solvers_agree_with_signs_from_a_warm_start(small_blocks, order):
    x = with_spectrum(20_000, 100, 100 / J[:100], 101_325, "float32")
    x = np.asarray(x[np.argsort(x[:, 0])], order=order)
    options = {"rank": 4, "standardize": True, "ddof": 1}
    exact, randomized = jb.pca(x, **options), jb.pca(x, solver="randomized", **options)
    assert_allclose(randomized.eigenvalues, exact.eigenvalues[:4], rtol=1e-6)
    assert_allclose(randomized.arrows, exact.arrows, atol=1e-3)
    assert_allclose(randomized.coordinates(), exact.coordinates(), atol=1e-3)


def test_the_warm_start_does_not_hide_a_direction_that_few_rows_have(small_blocks):
    x = with_spectrum(20_000, 100, 100 / J[:100], dtype="float32")
    x[:, 50] = 0
    x[1500:1600, 50] = 2000 * (-1) ** np.arange(100)
    assert_allclose(jb.pca(x, solver="randomized").eigenvalues, exact_pca(x).eigenvalues[:2], rtol=1e-6)


@pytest.mark.parametrize("shape", [(20, 40), (30, 3000)])
def test_more_variables_than_units(shape):
    x = with_spectrum(*shape, 10 / J[:25], 288)
    fit, truth = jb.pca(x, rank=3, tol=1e-12), exact_pca(x, 3)
    assert fit.distance_rank == 3
    assert "only the 3 dimensions kept" in repr(fit)
    residual = np.linalg.norm(x - x.mean(0) - truth.scores @ truth.components.T, axis=1)
    expected = [truth.coordinates, np.linalg.norm(truth.coordinates, axis=1), truth.predictivity, residual]
    assert_allclose(fit.project(), np.column_stack(expected), atol=1e-6)
    assert_allclose(fit.view(2).distances(), fit.distances())


def test_a_grid_with_a_mask_needs_no_square_matrix():
    x = with_spectrum(120, 55_000, 300 / J[:30], 288, "float32")
    x[:, 1000:9000] = np.nan
    tracemalloc.start()
    fit = jb.pca(x, rank=5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5e9  # One square matrix would be 18e9.
    assert (fit.solver, len(fit.account.set_aside)) == ("randomized", 8000)
    assert_allclose(fit.eigenvalues, exact_pca(x[:, ~np.isnan(x[0])]).eigenvalues[:5], rtol=1e-6)
    assert (np.isnan(fit.reconstruct()) == np.isnan(x)).all()


@pytest.mark.parametrize("solver", ["exact", "randomized"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-9)])
@pytest.mark.parametrize("shape", [(20_000, 20), (6, 20)])
def test_svd_takes_the_matrix_as_it_is(solver, dtype, tolerance, shape):
    x = planted(*shape, offset=288, dtype=dtype)
    x[:, 3], x[2, 5] = 7, -999
    u, s, vt = jb.svd(x, 6, solver, tol=tolerance / 1000)
    left, values, right = np.linalg.svd(x.astype(float), full_matrices=False)
    assert u.dtype == dtype
    assert_allclose(s, values[:6], rtol=tolerance)
    assert_allclose(u.T @ u.astype(float), np.eye(6), atol=10 * tolerance)
    assert_allclose(u * s @ vt, left[:, :6] * values[:6] @ right[:6], atol=1e4 * tolerance)
