"""Factor analysis."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import jaxbiplot as jb
from jaxbiplot.cli import main
from oracle import aligned
from test_r_packages import results

LOADINGS = np.array([[0.9, 0], [0.8, 0], [0.7, 0], [0, 0.8], [0, 0.7], [0, 0.6]])


def implied(loadings):
    return np.where(np.eye(len(loadings)), 1, loadings @ loadings.T)


def rows(count=4000):
    return np.random.default_rng(0).standard_normal((count, 6)) @ np.linalg.cholesky(implied(LOADINGS)).T


@pytest.mark.parametrize("rotation", [None, "varimax"])
@pytest.mark.parametrize("name", ["fa_harman74", "fa_bfi300"])
def test_psych(shared, name, rotation):
    """psych stops about 1e-5 from the optimum, and its varimax about 1e-3."""
    r, near = results(shared, name)[rotation or "none"], 2e-3 if rotation else 2e-5
    if name == "fa_harman74":
        fit = jb.factor_analysis(
            None, rank=4, correlation=shared / "reference/r/harman74_cor.csv", n_units=145, rotation=rotation
        )
    else:
        fit = jb.factor_analysis(shared / "reference/r/bfi300.csv", rank=5, ddof=1, rotation=rotation)
    assert list(fit.variables) == r["loadings"]["rows"]
    for key, found in {"loadings": fit.loadings, "weights": fit.score_weights}.items():
        assert_allclose(aligned(found, np.array(r[key]["values"])), r[key]["values"], atol=near)
    assert_allclose(fit.communalities, r["communality"]["values"], atol=2e-5)
    assert_allclose(fit.uniquenesses, r["uniquenesses"]["values"], atol=2e-5)
    assert_allclose([fit.eigenvalues, fit.explained], r["Vaccounted"]["values"][:2], rtol=near)
    apart = (fit.correlation - implied(np.array(r["loadings"]["values"])))[~np.eye(len(fit.variables), dtype=bool)]
    assert fit.residual_rms == pytest.approx(np.sqrt((apart**2).mean()))
    assert fit.residual_rms == pytest.approx(r["rms"] * (2**0.5 if name == "fa_harman74" else 1))  # As psych has it.
    assert (fit.freedom, fit.chi_square) == (r["dof"], pytest.approx(r["STATISTIC"], rel=1e-5))
    assert fit.probability == pytest.approx(r["PVAL"], rel=1e-3)
    if "scores" in r:
        scores = np.array(r["scores"]["values"])
        assert_allclose(aligned(np.asarray(fit.scores()), scores), scores, atol=near * abs(scores).max())


@given(st.integers(0, 999), st.integers(1, 3))
def test_exact_correlations_give_back_their_loadings(seed, rank):
    loadings = np.random.default_rng(seed).uniform(-0.55, 0.55, (12, rank))
    fit = jb.factor_analysis(implied(loadings), rank=rank, correlation=True, rotation="varimax")
    assert_allclose(fit.loadings @ fit.loadings.T, loadings @ loadings.T, atol=1e-7)


def test_a_heywood_case_is_the_best_within_the_bound():
    matrix = np.array([[1, 0.8, 0.8], [0.8, 1, 0.4], [0.8, 0.4, 1]])  # Unbounded, the first communality is 1.6.
    fit = jb.factor_analysis(correlation=matrix)
    best = minimize(lambda a: ((implied(a[:, None]) - matrix) ** 2).sum(), [0.5] * 3, bounds=[(-1, 1)] * 3, tol=1e-14)
    assert_allclose(fit.loadings[:, 0], best.x, atol=1e-6)
    assert "Heywood" in repr(fit)


def test_scores_with_gaps_codes_and_an_offset(tmp_path):
    x = rows() * [1, 2, 3, 4, 5, 6] + 288
    x[::7, 1] = -9999
    fit = jb.factor_analysis(x, rotation="varimax")
    assert_allclose(fit.loadings, LOADINGS, atol=0.04)
    z, seen = (x - fit.mean) / fit.std, [0, 2, 3, 4, 5]
    z[::7, 1] = z[::7, seen] @ np.linalg.solve(fit.correlation[np.ix_(seen, seen)], fit.correlation[seen, 1])
    assert_allclose(fit.scores(), z @ np.linalg.solve(fit.correlation, fit.loadings), atol=1e-6)
    assert_allclose(fit.coordinates(), fit.scores())
    assert_allclose(fit.distances(), jb.pca(x).distances())
    loaded = jb.load(jb.save(fit, tmp_path / "fit.npz"))
    assert repr(loaded) == repr(fit)
    assert_allclose(loaded.scores(x), fit.scores())


def test_a_matrix_alone_has_no_scores_but_has_with_rows():
    frame = pd.DataFrame(rows(), columns=list("abcdef"))
    matrix = frame.corr().iloc[::-1, ::-1]
    alone = jb.factor_analysis(correlation=matrix.where(np.tri(6, dtype=bool)))
    assert np.isnan(alone.chi_square)
    assert sum(patch.get_gid() == "arrow" for patch in jb.plot(alone).axes[0].patches) == 6
    with pytest.raises(ValueError, match="no means"):
        alone.scores(frame)
    assert_allclose(
        jb.factor_analysis(frame, correlation=matrix).scores(), jb.factor_analysis(frame).scores(), atol=1e-6
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Pass a table"),
        ({"correlation": implied(LOADINGS), "rank": 4}, "at most 3 factors"),
        ({"correlation": 2 * implied(LOADINGS)}, "1 on its diagonal"),
        ({"correlation": np.ones((3, 5))}, "square"),
        ({"correlation": 1.9 * np.eye(3) - 0.9}, "No table has"),
        ({"correlation": np.eye(6)}, "do not determine"),
        ({"data": implied(LOADINGS)}, "correlation=True"),
        ({"data": rows(), "standardize": False}, "no meaning"),
    ],
)
def test_errors(options, words):
    with pytest.raises(ValueError, match=words):
        jb.factor_analysis(**options)


def test_the_command(tmp_path, capsys):
    frame = pd.DataFrame(rows(500), columns=["a", "b", "c", "d", "e", "f"])
    frame.to_csv(table := tmp_path / "x.csv", index=False)
    frame.corr().rename_axis("id").to_csv(matrix := tmp_path / "r.csv")
    outputs = ["-o", str(tmp_path / "x.png"), "--export", str(tmp_path / "scores.csv")]
    assert main(["factor-analysis", str(table), "--rotation", "varimax", "--json", *outputs]) == 0
    fit = jb.factor_analysis(frame, rotation="varimax")
    assert_allclose(json.loads(capsys.readouterr().out)["loadings"], fit.loadings, atol=1e-6)
    assert_allclose(pd.read_csv(tmp_path / "scores.csv")[fit.names], fit.scores(), atol=1e-6)
    assert main(["factor-analysis", str(matrix), "--correlation", "--n-units", "500", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["chi_square"] == pytest.approx(fit.chi_square)
