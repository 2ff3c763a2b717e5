"""The kernels by themselves."""

import datashader as ds
import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jaxbiplot.methods.em import precision_of
from jaxbiplot_kernels.batches import all_rows
from jaxbiplot_kernels.blocks import Block, Layout
from jaxbiplot_kernels.inverses import invert
from jaxbiplot_kernels.lowrank import LowRank, add_filled, fill_block
from jaxbiplot_kernels.moments import block_moments, merge
from jaxbiplot_kernels.pixels import add_points
from jaxbiplot_kernels.ranking import top_k
from oracle import planted, series


def block_of(x, weights, by_column, at_once):
    """What lies past the rows is NaN, which no kernel may let through."""
    padded = np.full((128, x.shape[1]), np.nan)
    padded[: len(x)] = x
    weights = np.pad(weights, (0, 128 - len(x)), constant_values=np.nan)
    return Block(
        padded.ravel("F" if by_column else "C"), 0, len(x), weights, Layout(128, x.shape[1], 32, by_column, at_once)
    )


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize("at_once", [False, True])
@given(cuts=st.lists(st.integers(0, 120), max_size=5))
def test_moments_merge_however_the_rows_are_cut(by_column, at_once, cuts):
    x, weights = planted(120, 3, offset=288), np.linspace(0, 2, 120)
    merged = None
    with jax.enable_x64(True):
        for rows in np.split(np.arange(120), sorted(cuts)):
            found = block_moments(block_of(x[rows], weights[rows], by_column, at_once), x[0], dtype="float64")
            merged = found if merged is None else merge(merged, found)
        merged = jax.device_get(merged)
    assert merged.count == 119
    assert_allclose(merged.mean, np.average(x, 0, weights))
    assert_allclose(merged.scatter / merged.weight, np.cov(x.T, aweights=weights, ddof=0))
    assert_allclose([merged.low, merged.high], [x[1:].min(0), x[1:].max(0)])


def test_top_k_skips_other_groups_gaps_and_padding():
    values, groups = np.array([5, np.nan, 9, 1, 7, 99], "float32"), np.array([1, 1, 2, 1, 1, 1])
    largest, positions = top_k(values, groups, 1, 5, k=4)
    assert largest.tolist() == [7, 5, 1, -np.inf]
    assert positions[:3].tolist() == [4, 0, 3]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_binning_equals_datashaders_pixel_for_pixel(dtype):
    random, frame = np.random.default_rng(0), np.array([[-2.0, 1.5], [-1.0, 3.0]])
    points = random.standard_normal((2, 200_000)).astype(dtype)
    points[:, :4] = [[-2, 1.5, np.nan, 0], [-1, 3, np.nan, 0]]
    amounts = random.integers(-1000, 1000, 200_000, dtype="int32")
    with jax.enable_x64(True):
        totals = add_points(np.zeros(92 * 122 * 2, "int64"), points, 199_000, frame, (92, 122, 2), None, amounts)
    totals = np.asarray(totals).reshape(92, 122, 2)
    rows = pd.DataFrame({"x": points[0], "y": points[1], "amount": amounts})[:199_000]
    theirs = ds.Canvas(120, 90, *map(tuple, frame)).points(rows, "x", "y", ds.summary(n=ds.count(), s=ds.sum("amount")))
    assert_array_equal(totals[1:-1, 1:-1, 0], theirs["n"])
    assert_array_equal(totals[1:-1, 1:-1, 1], theirs["s"].fillna(0))
    assert totals[..., 0].sum() == 199_000 - 1


def test_a_pixel_counts_past_two_to_the_31():
    with jax.enable_x64(True):
        totals = add_points(np.full(9, 2**31 - 1), np.zeros((2, 8)), 8, np.array([[-1.0, 1], [-1, 1]]), (3, 3, 1))
        assert totals[4] == 2**31 + 7


@pytest.mark.parametrize("sign", [1, -1])
@given(seed=st.integers(0, 1000), levels=st.sampled_from([3, 5000, 10**6]))
def test_top_k_of_a_long_block_takes_the_first_of_tied_rows(sign, seed, levels):
    values = np.random.default_rng(seed).integers(levels, size=4096).astype("float32")
    _, positions = top_k(values, np.ones(4096), 1, 4000, k=8, sign=sign)
    assert_array_equal(positions, np.argsort(-sign * values[:4000], kind="stable")[:8])


@pytest.mark.parametrize(("by_column", "at_once"), [(False, False), (True, False), (False, True)])
def test_long_rows_are_filled_and_summed_in_panels(by_column, at_once):
    random, width = np.random.default_rng(0), 2500
    x, weights = random.standard_normal((100, width)), np.linspace(0, 2, 100)
    x[random.random(x.shape) < 0.3], x[7, 5:] = np.nan, np.nan
    vectors, ridge = np.linalg.qr(random.standard_normal((width, 5)))[0].T, np.array([0.1, 0.5, 2])
    model, y = LowRank(np.full(width, 0.2), vectors, vectors[:3], ridge, 10), x - 0.2
    for row in y:
        seen = vectors[:3, ~(gaps := np.isnan(row))]
        row[gaps] = np.linalg.solve(seen @ seen.T + np.diag(ridge), seen @ row[~gaps]) @ vectors[:3, gaps]
    block, counted = block_of(x, weights, by_column, at_once), weights * (np.arange(100) != 7)
    with jax.enable_x64(True):
        totals, weight = jax.device_get(add_filled(np.zeros((7, width)), block, model, 0.0))
        filled = np.asarray(all_rows(fill_block(block, model._replace(analysis=vectors[:3])))).T[:100]
    assert weight == pytest.approx(counted.sum())
    assert_allclose(totals, [*(vectors @ y.T * counted) @ y, counted @ y, counted @ y**2], atol=1e-9)
    assert_allclose(filled, np.where(np.arange(100)[:, None] == 7, x, y + 0.2), atol=1e-10)


@pytest.mark.parametrize(("size", "most"), [(8, 8), (33, 33), (70, 45)])
def test_inverses_fill_gaps_among_collinear_variables(size, most):
    x = series(2000, 100)
    x[:, 3], x[:, 40] = x[:, 1] - x[:, 6] + 1e-8 * x[:, 0], x[:, 20:30].mean(1)
    precision, matrices = precision_of(np.zeros(100), x.T @ x / 2000)[:, :-1], np.tile(np.eye(size), (3, 1, 1))
    runs = [np.arange(first, first + most) for first in (0, 2, 25)]
    matrices[:, :most, :most] = [precision[np.ix_(run, run)] for run in runs]
    with jax.enable_x64(True):
        inverses = np.moveaxis(np.asarray(jax.jit(invert)(np.moveaxis(matrices, 0, 2), most)), 2, 0)
    for run, matrix, inverse in zip(runs, matrices[:, :most, :most], inverses[:, :most, :most], strict=True):
        pulls = np.delete(precision[run], run, 1) @ np.delete(x[:20], run, 1).T
        assert_allclose(inverse @ pulls, np.linalg.solve(matrix, pulls), atol=1e-4)
