"""Gaps, and the codes that stand for them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2

import jaxbiplot as jb
from jaxbiplot.engine.conditioning import by_gaps
from jaxbiplot.engine.feed import Feed
from jaxbiplot.engine.passes import take_census
from jaxbiplot.methods.early import sum_up_early
from jaxbiplot.methods.em import precision_of
from jaxbiplot.tables import scratch
from oracle import condition_on_observed, em_step, planted, punched, series, with_outages


@pytest.mark.parametrize(("width", "share"), [(2, 0.2), (6, 0.25), (13, 0.1), (20, 0.1), (48, 0.3)])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_fit_is_a_fixed_point_of_em(width, share, weighted):
    x = punched(planted(900, width, offset=288), share)
    weights = np.linspace(0.5, 2, 900) if weighted else None
    fit = jb.pca(np.asfortranarray(x) if weighted else x, weights=weights)
    used = (~np.isnan(x)).sum(1) >= fit.account.min_observed
    mean, covariance = em_step(x[used], fit.mean, fit.covariance, weights[used] if weighted else None)
    assert fit.n_units == used.sum()
    assert_allclose(fit.mean, mean, rtol=0, atol=1e-10)
    assert_allclose(fit.eigenvalues, np.linalg.eigvalsh(covariance)[::-1], rtol=1e-10)


@pytest.mark.parametrize("width", [6, 48])
def test_rows_with_gaps_use_their_observed_cells(width):
    fit = jb.pca(planted(900, width), standardize=True)
    x = punched(planted(900, width), 0.3)[:100]
    x = x[(~np.isnan(x)).sum(1) >= width / 2]
    filled, _, distances = map(
        np.array, zip(*(condition_on_observed(row, fit.mean, fit.covariance) for row in x), strict=True)
    )
    assert_allclose(fit.coordinates(x), fit.coordinates(filled), atol=1e-10)
    assert_allclose(fit.distances(x), distances)
    off, whole = (np.nansum(((x - other) / fit.std) ** 2, axis=1) for other in (fit.reconstruct(x), fit.mean))
    assert_allclose(fit.unit_predictivity(x), (1 - off / whole).clip(0), atol=1e-10)


def test_many_gaps_a_row_on_every_core(small_blocks):
    x = planted(6000, 120, dtype="float32")
    fit, gappy = jb.pca(x), punched(x, 0.2)
    expected = [condition_on_observed(row, fit.mean, fit.covariance)[2] for row in gappy[::100]]
    assert_allclose(fit.distances(gappy)[::100], expected, rtol=1e-5)


@pytest.mark.parametrize(("width", "order"), [(24, "C"), (25, "F"), (70, "C")])
def test_rows_with_few_and_many_gaps_in_several_blocks(width, order):
    """Each number of slots has its own kernel, and a word of gaps ends at 24 variables."""
    x = punched(planted(120_000, width, offset=288), 1 / width)
    x[::50] = punched(x[::50], 0.2, seed=2)
    fit = jb.pca(x := np.asarray(x, order=order), min_observed=1)
    assert fit.spectrum.passes <= 9
    deviations, precision = np.nan_to_num(x - fit.mean), np.linalg.inv(fit.covariance)
    extra = np.zeros((width, width))
    for row, gaps in zip(deviations, map(np.flatnonzero, np.isnan(x)), strict=True):
        among = np.linalg.inv(precision[gaps][:, gaps])
        row[gaps] = -among @ (precision[gaps] @ row)
        extra[gaps[:, None], gaps] += among
    assert_allclose(deviations.mean(0), 0, atol=1e-10)
    assert_allclose((deviations.T @ deviations + extra) / len(x), fit.covariance, rtol=0, atol=1e-9)
    assert_allclose(fit.distances(), np.sqrt((deviations @ precision * deviations).sum(1)), rtol=1e-9)


def test_gaps_that_depend_on_what_is_observed_do_not_bias_the_fit():
    x = planted(50_000, 4, 1e3, 288, "float32")
    gappy = x.copy()
    gappy[x[:, 0] > 288, 1] = np.nan
    assert_allclose(jb.pca(gappy).eigenvalues, jb.pca(x).eigenvalues, rtol=0.03)
    assert jb.pca(gappy, missing="drop").eigenvalues[0] < 0.9 * jb.pca(x).eigenvalues[0]


def test_sparse_variables_go_first_and_then_sparse_rows():
    frame = pd.DataFrame(planted(200, 6), columns=list("abcdef")).assign(land=np.nan, rare=np.nan, dead=np.nan)
    frame.loc[:2, "rare"] = [1.0, 5.0, 2.0]
    frame.loc[10, list("abcd")] = frame.loc[11, list("abc")] = frame.loc[12] = np.nan
    fit = jb.pca(frame)
    assert fit.account.set_aside == ("land", "rare", "dead")
    assert np.flatnonzero(fit.distances().isna()).tolist() == [10, 12]
    assert "Left out: 2 rows with fewer than 3 of 6 values." in fit.notes
    assert fit.reconstruct().isna().all().tolist() == [False] * 6 + [True] * 3
    assert [jb.pca(frame, **options).n_units for options in ({"min_observed": 1}, {"missing": "drop"})] == [199, 197]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("width", "share"), [(4, 0.05), (16, 0.05), (40, 0.25)])
def test_collinear_and_constant_variables_with_gaps(dtype, width, share):
    x = planted(3000, width, offset=15, dtype=dtype)
    whole = np.column_stack([x, (x[:, 0] + x[:, 1]) / 2, np.full(3000, 3, dtype)])
    fit = jb.pca(gappy := punched(whole, share))
    assert fit.distance_rank == width
    assert_allclose(fit.eigenvalues[:2], jb.pca(whole).eigenvalues[:2], rtol=0.02)
    found = jb.outliers(fit, 3000).sort_index()
    gaps = np.isnan(gappy)
    lost = gaps[:, 2:width].sum(1) + (gaps[:, [0, 1, width]].sum(1) - 1).clip(0)
    assert_array_equal(found["freedom"], (width - lost)[found.index])


def test_outliers_rank_by_tail_probability(small_blocks):
    x = punched(planted(9000, 6), 0.2)
    x[[5, 7000], :] *= [[300], [200]]
    fit = jb.pca(punched(planted(9000, 6), 0.2))
    distances, found = fit.distances(x), jb.outliers(fit, 60, x)
    tails = chi2.sf(distances**2, (~np.isnan(x)).sum(1))
    assert found.index[:2].tolist() == sorted([5, 7000], key=lambda row: -distances[row])
    assert found.index[2:].tolist() == np.argsort(tails)[2:60].tolist()
    assert_allclose(found["probability"], tails[found.index])


@pytest.mark.parametrize("least", [1, 3, 6])
def test_the_census_from_patterns_is_that_of_the_cells(small_blocks, least):
    x = punched(planted(9000, 6, offset=288, dtype="float32"), 0.3)
    x[::17], x[8000, 1:], x[8000, 0] = np.nan, np.nan, 400
    early, _ = sum_up_early(feed := Feed(jb.read(x)))
    for found, expected in zip(early.census(least), take_census(feed, least), strict=True):
        assert_allclose(found, expected, rtol=1e-6)


def test_first_rows_far_from_the_rest_cost_no_accuracy(small_blocks):
    x = punched(planted(60_000, 5, offset=288), 0.1)
    x[:600] += 300
    assert_allclose(jb.pca(x).eigenvalues, jb.pca(x[::-1]).eigenvalues, rtol=1e-10)


@pytest.mark.parametrize("beside", [1.0, np.nan])
def test_a_late_infinity_among_gaps_is_named(small_blocks, beside):
    x = punched(planted(9000, 5), 0.1)
    x[8000] = 1, beside, np.inf, 1, 1
    with pytest.raises(ValueError, match="Column 2 holds an infinite value"):
        jb.pca(x)


@pytest.mark.parametrize("code", [-9999, -999, -99.9, 1e20, 9.96921e36, -3.4028235e38])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_well_known_code_is_missing(small_blocks, code, dtype):
    coded = planted(70_000, 4, dtype=dtype)
    gappy = coded.copy()
    coded[69_990, 1] = coded[33] = np.float32(code)
    gappy[69_990, 1] = gappy[33] = np.nan
    fit, truth = jb.pca(coded), jb.pca(gappy)
    assert list(fit.account.masked.values()) == [5]
    assert_allclose(fit.project(), truth.project(), atol=1e-5)
    assert_allclose(jb.pca(planted(70_000, 4, dtype=dtype)).project(coded[-20:]), truth.project()[-20:], atol=1e-3)


@pytest.mark.parametrize("shift", [0, 3, 10])
def test_each_columns_own_code_at_any_alignment(small_blocks, shift):
    gappy = planted(30_000, 3, dtype="float32") * np.float32([1, 1, 1000])
    gappy[5::40, 2] = -999  # Among that column's values, so no code.
    coded = np.empty(gappy.size + shift, "float32")[shift:].reshape(gappy.shape)
    gappy[::7, 0] = gappy[::11, 1] = np.nan
    coded[:] = np.where(np.isnan(gappy), [-999, 9999, 0], gappy)
    fit, truth = jb.pca(coded), jb.pca(gappy)
    assert_allclose(fit.project(), truth.project(), atol=1e-5)
    assert_allclose(truth.project(coded), truth.project(), atol=1e-5)


def test_codes_are_judged_column_by_column():
    frame = pd.DataFrame(planted(2000, 3), columns=list("abc")).assign(none=-999.0, wide=np.arange(2000.0) - 999)
    frame["rain"] = np.random.default_rng(0).gamma(1, 400, 2000)
    frame.loc[:3, "a"] = [-9999, -999, -999, 9999]
    frame.loc[5, "rain"] = -99.9
    fit = jb.pca(frame)
    assert {name: set(codes) for name, codes in fit.account.codes.items()} == {
        "a": {-9999, -999, 9999},
        "none": {-999},
        "rain": {-99.9},
    }
    assert fit.account.set_aside == ("none",)
    assert "-999 (2,002 cells)" in repr(fit)


def test_na_values_overrides_the_search():
    x = planted(500, 3)
    x[0, 0], x[1, 1], x[2, 2] = -9999, -77, np.inf
    assert jb.pca(x[:2].tolist() + x[3:].tolist(), na_values=[]).account.masked == {}
    fit = jb.pca(x, na_values=[-77, np.inf])
    assert fit.account.masked == {-77: 1, np.inf: 1}
    assert_allclose(fit.project(x[:3]), fit.project()[:3])


def test_a_variable_with_one_value_in_five_hundred():
    """With gaps in one variable alone, the likelihood's maximum has a closed form."""
    x = planted(20_000, 6)
    x[40:, 0] = np.nan
    others = np.column_stack([x[:, 1:], np.ones(20_000)])
    slopes, squares, *_ = np.linalg.lstsq(others[:40], x[:40, 0])
    fit = jb.pca(x)
    assert fit.mean[0] == pytest.approx((others @ slopes).mean(), abs=1e-7)
    assert fit.std[0] ** 2 == pytest.approx((others @ slopes).var() + squares[0] / 40, rel=1e-7)


def test_a_variable_that_em_cannot_settle_is_set_aside(monkeypatch):
    monkeypatch.setattr("jaxbiplot.methods.em.MOST_ITERATIONS", 4)
    x = planted(2000, 4)
    x[40:, 2] = np.nan
    assert jb.pca(x).account.set_aside == (2,)


@pytest.mark.parametrize("weights", [None, np.arange(5000) % 4])
def test_rows_with_gaps_that_are_held_give_what_the_table_does(small_blocks, monkeypatch, weights):
    x = punched(planted(5000, 15, offset=288), 0.05)
    x[::37, 2], x[::41, 3:] = -9999, np.nan
    held = jb.pca(np.asfortranarray(x), weights=weights)
    monkeypatch.setattr(scratch, "KEPT_BYTES", 0)
    monkeypatch.setattr("jaxbiplot.engine.holding.take_rows", None)
    read = jb.pca(np.asfortranarray(x), weights=weights)
    assert held.n_units == read.n_units
    assert_allclose(held.covariance, read.covariance, atol=1e-11 * read.eigenvalues[0])


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("first", [0, 9000])
def test_codes_that_hide_one_another_in_the_first_block_or_a_later_one(small_blocks, order, first):
    x = planted(12_000, 11, offset=288, dtype="float32")
    x[:, 3] += 999 - x[:, 3].min()  # Its least value is no code, since the others lie just above it.
    coded, clean = x.copy(order), x.copy()
    for column, step, code in (0, 50, -9999), (0, 61, -999), (0, 73, -99.9), (5, 97, 1e20):
        coded[first + step % 7 :: step, column], clean[first + step % 7 :: step, column] = code, np.nan
    fit, expected = jb.pca(coded), jb.pca(clean, na_values=())
    counts = {code: int((coded == np.float32(code)).sum()) for code in (-9999, -999, -99.9, 1e20)}
    assert fit.account.masked == counts and set(fit.account.codes) == {0, 5}
    assert_allclose(fit.eigenvalues, expected.eigenvalues, rtol=1e-9)
    for found in fit.project(), fit.project(coded):
        assert_allclose(found, expected.project(), atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_runs_of_gaps_across_a_difference_of_two_variables(seed):
    full = series(2500, 8, seed)
    full[:, 3] = full[:, 1] - full[:, 6]
    fit = jb.pca(with_outages(full, 0.95))
    assert fit.distance_rank == 7
    assert_allclose(fit.covariance, np.cov(full.T), atol=0.06)


@pytest.mark.parametrize("trace", [1e-10, 1e-9, 1e-8, 1e-7])
def test_filling_where_a_variable_has_a_trace_of_a_part_in_a_collinearity(trace):
    full = series(500, 8)
    full[:, 3] = full[:, 1] - full[:, 6] + trace * full[:, 0]
    x, covariance = with_outages(full, 1), full.T @ full / 500
    precision, filled = precision_of(np.zeros(8), covariance)[:, :-1], x.copy()
    for gappy in by_gaps(np.isnan(x), precision, 8):
        filled[gappy.rows] = gappy.filled(x[gappy.rows])
    for row, found in zip(x, filled, strict=True):
        seen = np.isfinite(row)
        expected = covariance[:, seen] @ np.linalg.pinv(covariance[seen][:, seen], 1e-10) @ row[seen]
        assert_allclose(found, expected, atol=1e-4)
