"""Gaps among too many variables for EM."""

import numpy as np
import pandas as pd
import pytest

import jaxbiplot as jb
from fields import field
from oracle import aligned, punched, with_spectrum

WHOLE = with_spectrum(200, 1500, np.r_[40, 25, 15, 10, np.full(150, 0.5)], offset=288)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("order", "CF")
def test_close_to_the_table_without_gaps(dtype, order):
    fit, truth = jb.pca(punched(WHOLE.astype(dtype), 0.3).copy(order), rank=4), jb.pca(WHOLE, rank=4)
    assert fit.eigenvalues == pytest.approx(truth.eigenvalues, rel=5e-3)  # Mean filling would halve them.
    assert fit.explained == pytest.approx(truth.explained, rel=5e-3)
    assert aligned(fit.coordinates(), truth.coordinates()) == pytest.approx(truth.coordinates(), abs=0.03)
    assert fit.scores().var(0, dtype=float) == pytest.approx(fit.eigenvalues, rel=1e-5)


def test_a_table_of_exactly_low_rank_is_recovered():
    whole = with_spectrum(60, 400, [9, 5, 2], offset=10)
    assert jb.pca(punched(whole, 0.2), rank=3, tol=1e-10).reconstruct() == pytest.approx(whole, abs=1e-4)


def test_gaps_that_depend_on_what_is_observed():
    """As under winter ice. The observed cells alone give the wrong mean and variance there."""
    cold = WHOLE[:, -1] < np.quantile(WHOLE[:, -1], 0.4)
    x = WHOLE.copy()
    x[np.ix_(cold, np.arange(500))] = np.nan
    fit = jb.pca(x)
    assert abs(fit.mean - WHOLE.mean(0)).max() < abs(np.nanmean(x, 0) - WHOLE.mean(0)).max() / 10
    assert fit.eigenvalues == pytest.approx(jb.pca(WHOLE).eigenvalues, rel=0.01)


def test_noise_keeps_its_variance():
    x = punched(np.random.default_rng(0).standard_normal((100, 1200)), 0.3)
    assert jb.pca(x).std.mean() == pytest.approx(np.nanstd(x, 0).mean(), rel=0.02)


def test_a_mask_is_told_from_gaps():
    whole = field(times=80, lats=30, lons=40)
    whole[:, :5, :8] = np.nan
    data = whole.copy(data=punched(whole.values, 0.1))
    data[3, 8:] = np.nan
    fit = jb.pca(data, rank=4)
    assert (len(fit.account.set_aside), fit.account.left_out, fit.account.with_gaps) == (40, 1, 79)
    assert fit.maps()[0].isnull().equals(whole[0].isnull().drop_vars("time").assign_coords(mode="PC1"))
    assert np.isnan(fit.project()[3]).all()
    assert float(abs(fit.reconstruct() - whole).where(data.isnull()).mean()) < 0.1  # The noise, which is 0.1.


def test_units_do_not_matter_to_the_fill():
    x, scales = punched(WHOLE, 0.2), np.geomspace(1e-6, 1e6, 1500)
    assert jb.pca(x * scales, standardize=True).eigenvalues == pytest.approx(jb.pca(x, standardize=True).eigenvalues)


@pytest.mark.parametrize("rotation", [None, "varimax"])
def test_new_rows_with_gaps(rotation):
    fit = jb.pca(WHOLE, rank=4, rotation=rotation)
    rows = punched(WHOLE[:9], 0.4)
    rows[8, 700:] = np.nan
    found, fitted = fit.project(rows), fit.reconstruct(rows)
    assert found[:8, :4] == pytest.approx(fit.coordinates()[:8], abs=0.05)
    assert found[:8, -1] == pytest.approx(np.sqrt(np.nansum((rows - fitted) ** 2, 1))[:8])
    assert np.isnan(found[8]).all()


def test_weights_count_as_repeats():
    x, times = punched(WHOLE[:90], 0.2), np.arange(90) % 3
    assert jb.pca(x, weights=times).eigenvalues == pytest.approx(jb.pca(x.repeat(times, 0)).eigenvalues, rel=1e-3)


def test_the_accelerators_path(as_accelerator):
    assert jb.pca(punched(WHOLE, 0.2)).scores().var(0) == pytest.approx(jb.pca(WHOLE).eigenvalues, rel=5e-3)


def test_variables_never_observed_together():
    frame = pd.DataFrame(WHOLE[:, :3], columns=list("abc"))
    frame.loc[:59, ["a", "b"]], frame.loc[60:, "c"] = np.nan, np.nan
    fit = jb.pca(frame)
    assert "Set aside, as never observed along with some fuller variable: c." in fit.notes
    assert fit.eigenvalues == pytest.approx(jb.pca(WHOLE[60:, :2]).eigenvalues)
