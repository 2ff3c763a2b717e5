"""Regressions, combinations and sheaves of variables."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxbiplot as jb
from jaxbiplot.plots.variables import combination_arrows
from test_papers import check

SEASONS = "MAY + JUL + SEP - (JAN + MAR + NOV)"


@pytest.fixture(scope="module")
def temperatures():
    return jb.pca(jb.gabriel_temperatures())


def noise(seed=0, rows=400):
    random = np.random.default_rng(seed)
    return random.standard_normal((rows, 6)) @ random.standard_normal((6, 6))


def planted(sizes, loose, rows=300):
    random = np.random.default_rng(0)
    common = np.repeat(random.standard_normal((rows, len(sizes))), sizes, axis=1)
    return np.hstack([common + 0.4 * random.standard_normal(common.shape), random.standard_normal((rows, loose))])


def test_gabriels_regressions(shared, temperatures):
    found = jb.regressions(temperatures)
    check(shared, "temperatures", "inverse_covariance", found.inverse_covariance)
    check(shared, "temperatures", "regression_coefficients", found.coefficients)
    check(shared, "temperatures", "multiple_correlation", found.multiple_correlation)


def test_gabriels_contrast(shared, temperatures):
    found = jb.combinations(temperatures, SEASONS)
    check(shared, "temperatures", "season_contrast_station_20", np.asarray(found.deviations())[19, 0])
    arrow, point = found.arrows.to_numpy()[0], np.asarray(temperatures.coordinates())[19]
    assert_allclose([20**0.5 * np.hypot(*arrow), point @ arrow], [724.856, 457.261], atol=6e-4)  # As recomputed.


@given(st.integers(0, 99), st.integers(0, 5), st.booleans())
def test_regressions_are_weighted_least_squares(seed, v, standardize):
    x, weights = noise(seed) * [1, 1e3, 1, 1e-3, 1, 1] + 5, 1.0 + np.arange(400) % 3
    found, root = jb.regressions(jb.pca(x, weights=weights, standardize=standardize)), np.sqrt(weights)
    others = np.column_stack([np.delete(x, v, 1), np.ones(400)])
    solution, (squares,), *_ = np.linalg.lstsq(others * root[:, None], x[:, v] * root)
    assert_allclose([*found.coefficients.loc[v].drop(v), found.intercepts[v]], solution, rtol=1e-6)
    assert found.residual_std[v] == pytest.approx(np.sqrt(squares / weights.sum()))


def test_regressions_with_a_collinear_and_a_constant_variable():
    x = noise()
    x[:, 2], x[:, 5] = (x[:, 0] + x[:, 1]) / 2, 7
    found = jb.regressions(jb.pca(x))
    assert_allclose(found.coefficients.loc[2], [0.5, 0.5, np.nan, 0, 0, 0], atol=1e-9)
    assert_allclose(found.multiple_correlation[[0, 1, 2, 5]], [1, 1, 1, np.nan])
    residuals = x[:, 3] - x @ found.coefficients.loc[3].fillna(0) - found.intercepts[3]
    assert_allclose(residuals @ x[:, [0, 1, 4, 5]], 0, atol=1e-8)
    assert found.residual_std[3] == pytest.approx(residuals.std())
    assert "exactly by the others: 0, 1, 2" in repr(found)
    with pytest.raises(ValueError, match="2 more units"):
        jb.regressions(jb.pca(noise(rows=5)))


def test_formulas():
    frame = pd.DataFrame(noise(), columns=["a", "a-b", "b", "Life Exp", "$x$", "class"])
    fit = jb.pca(frame, standardize=True)
    found = jb.combinations(fit, {"u": "(a - b) / 2 + 3*a-b", "v": "-Life Exp + $x$ * 1e-1 + class", "w": {"b": 2}})
    assert_allclose(found.weights, [[0.5, 3, -0.5, 0, 0, 0], [0, 0, 0, -1, 0.1, 1], [0, 0, 2, 0, 0, 0]])
    values = ((frame - frame.mean()) / frame.std(ddof=0)) @ found.weights.T
    pd.testing.assert_frame_equal(found.deviations(), values)
    assert_allclose(found.std, values.std(ddof=0))
    assert_allclose(found.arrows, values.T @ fit.coordinates() / 400)
    for bad, words in {"a * b": "not a sum", "a + 1": "not a sum", "print(a)": "not a sum", "a - a": "all zero",
                       "a + clas": "Did you mean 'class'"}.items():  # fmt: skip
        with pytest.raises(ValueError, match=words):
            jb.combinations(fit, bad)


def test_a_combination_of_one_variable_lands_on_its_arrow(temperatures):
    layer = [lambda scene: combination_arrows({"same": "JUL"}, scene)]
    ax = jb.plot(temperatures, dims=(1, 3), scaling="jk", arrows="JUL", layers=layer).axes[0]
    own, extra = (next(p for p in ax.patches if p.get_gid() == gid)._posA_posB for gid in ("arrow", "extra arrow"))
    assert_allclose(extra, own)


def test_gabriels_sheaves(temperatures):
    found = jb.sheaves(temperatures)
    assert list(found.members.values()) == [("JAN", "MAR", "NOV"), ("MAY", "JUL", "SEP")]
    assert found.table["typical"].tolist() == ["MAR", "SEP"]
    assert_allclose(found.means.arrows.iloc[0], temperatures.arrows[[0, 1, 5]].mean(0))
    assert_allclose(jb.combinations(temperatures, found).weights, found.means.weights)
    assert sum(patch.get_gid() == "mean arrow" for patch in jb.plot(found).axes[0].patches) == 2


@pytest.mark.parametrize(("sizes", "loose"), [((2, 2), 2), ((3,), 3), ((6,), 0), ((), 6)])
def test_sheaves_are_those_planted_and_no_others(sizes, loose):
    found = jb.sheaves(jb.pca(planted(np.array(sizes, int), loose)))
    assert found.table["size"].tolist() == list(sizes)
    assert found.loose == tuple(range(6 - loose, 6))


def test_a_sheaf_needs_agreement():
    """Along a chain, single linkage cuts at the widest step and the others nearer the middle."""
    angles = np.cumsum([0, 0.1, 0.11, 0.12, 0.13, 0.15])
    basis = np.linalg.qr(noise() - noise().mean(0))[0][:, :2]
    fit = jb.pca(basis @ [np.cos(angles), np.sin(angles)])
    strict = jb.sheaves(fit, 2, agreement=1)
    assert strict.loose and (strict.table["agreement"] == 1).all()
    assert not jb.sheaves(fit, 2).loose


def test_sheaves_of_a_wide_table_are_approximate():
    found = jb.sheaves(jb.pca(planted([700, 400, 200], 0, 100), rank=3))
    assert found.table["size"].tolist() == [700, 400, 200]
    assert found.approximate and "Approximate" in repr(found)


def test_the_figure_of_the_regressions(temperatures):
    found = jb.regressions(temperatures)
    cells, bars = jb.plot(found).axes[:2]
    assert_allclose(cells.images[0].get_array().filled(np.nan), found.standardized)
    assert_allclose([bar.get_width() for bar in bars.patches], found.multiple_correlation)
