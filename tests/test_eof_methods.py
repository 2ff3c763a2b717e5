"""Varimax and North's rule."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import jaxbiplot as jb
from jaxbiplot.methods.rotation import varimax
from oracle import planted


def test_varimax_is_rs(shared):
    reference = json.loads((shared / "reference/r/varimax_state.json").read_text())["results"]
    loadings = np.array(reference["input"]["values"])
    assert loadings @ varimax(loadings) == pytest.approx(
        np.array(reference["converged"]["loadings"]["values"]), abs=1e-6
    )


@pytest.mark.parametrize("solver", ["exact", "randomized"])
def test_varimax_finds_separate_regions_and_keeps_the_fit(solver):
    random = np.random.default_rng(0)
    x = np.repeat(random.standard_normal((2000, 3)), 10, 1) + 0.05 * random.standard_normal((2000, 30))
    plain, fit = jb.pca(x, rank=3, solver=solver), jb.pca(x, rank=3, solver=solver, rotation="varimax")
    assert np.sort(fit.arrows, 1) == pytest.approx(np.tile([0, 0, 1], (30, 1)), abs=0.05)
    assert fit.names == ["RC1", "RC2", "RC3"]
    assert fit.quality == pytest.approx(plain.quality)
    assert np.cov(fit.coordinates().T, ddof=0) == pytest.approx(np.eye(3), abs=1e-6)
    assert fit.reconstruct() == pytest.approx(plain.reconstruct())
    assert fit.project()[:, 3:] == pytest.approx(plain.project()[:, 3:])
    with pytest.raises(ValueError, match="rotated"):
        jb.north(fit)


@pytest.mark.parametrize("solver", ["exact", "randomized"])
def test_north_tells_close_eigenvalues(solver):
    white = np.linalg.qr(planted(400, 6) - planted(400, 6).mean(0))[0] * 20
    fit = jb.pca(white * np.sqrt([9, 4, 3.9, 2, 1.95, 1]), rank=4, solver=solver)
    found = jb.north(fit, effective_size=400)
    assert found["error"].to_numpy() == pytest.approx(np.array([9, 4, 3.9, 2]) * np.sqrt(2 / 400))
    assert found["separated"].tolist() == [True, False, False, False]


def test_the_effective_size_predicts_the_real_scatter(small_blocks):
    random = np.random.default_rng(0)
    series = lfilter([1], [1, -0.8], random.standard_normal((5000, 400)), axis=0)
    x = pd.DataFrame({"a": series[:, 0], "b": 0.1 * random.standard_normal(5000)})
    found = jb.north(jb.pca(x))
    assert found["autocorrelation"].to_numpy() == pytest.approx([x[name].autocorr() for name in x], abs=2e-3)
    assert found["error"].iloc[0] == pytest.approx(series.var(0).std(), rel=0.15)
    assert jb.scree(jb.pca(x), errors=True).axes[0].get_legend().get_texts()[-1].get_text() == "standard error"
