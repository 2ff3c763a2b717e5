"""Diagnosing two-way models, and fitting them."""

import dask.array as da
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

import jaxbiplot as jb
from test_papers import check, expected

ANGLES = np.arange(6) * np.pi / 3
B = np.array([-7.0, 4, -2, 9, -5, 1])
MODELS = ["additive", "tukey", "harmonic", "column_regression", "row_regression"]


def planted(model, rows=60, noise=0.05, seed=0, angles=ANGLES):
    random = np.random.default_rng(seed)
    a, other, phase = random.normal(0, 6, (rows, 1)), random.normal(1, 0.6, (rows, 1)), random.uniform(0, 6, (rows, 1))
    cells = {
        "additive": a + B,
        "tukey": a + B + 0.08 * a * B,
        "harmonic": a + 9 * other * np.cos(angles - phase),
        "column_regression": B + a * [1, 0.2, 2, 1.5, -0.5, 0.4],
        "row_regression": a + other * B,
    }
    return 288 + cells[model] + noise * random.standard_normal((rows, 6))


def with_gaps(x):
    x = x.copy()
    x[::3, 1], x[::4, 4], x[5, 1:] = np.nan, np.nan, np.nan
    return x


def cycles(x):
    """Level, amplitude and phase, row by row."""
    waves, found = np.column_stack([np.ones(6), np.cos(ANGLES), np.sin(ANGLES)]), np.full((len(x), 3), np.nan)
    for row, out in zip(x.astype(float), found, strict=True):
        if (seen := ~np.isnan(row)).sum() >= 3:
            level, c, s = np.linalg.lstsq(waves[seen], row[seen])[0]
            out[:] = level, np.hypot(c, s), np.arctan2(s, c) % (2 * np.pi)
    return found


def test_gabriels_air_pollution(shared):
    path = shared / "reference/papers/air_pollution.csv"
    found = jb.diagnose(path)
    assert (found.model, *found.off_units) == ("additive", expected(shared, "air_pollution")["entries"][0]["values"])
    check(shared, "air_pollution", "line_angle", found.angle)
    assert found.angle == pytest.approx(89.7, abs=0.06)
    z = pd.read_csv(path, index_col=0).drop("F")
    for fit in (found.fit(), jb.fit_model(path, "additive", where="station != 'F'")):
        assert_allclose(fit.terms["b"], z.mean() - z.mean(axis=None))
        assert_allclose(fit.scores()["effect"][z.index], z.mean(axis=1) - z.mean(axis=None), atol=1e-12)
    assert sum(line.get_gid() == "line" for line in jb.plot(found).axes[0].lines) == 2


def test_gabriels_temperatures_are_a_cycle():
    found = jb.diagnose(jb.gabriel_temperatures())
    assert found.model == "harmonic"
    assert_allclose(found.fit().scores(), cycles(jb.gabriel_temperatures().to_pandas().iloc[:, -6:].to_numpy(float)))


@given(st.sampled_from(MODELS), st.integers(0, 99), st.sampled_from([0, 0.05, 0.3]))
def test_the_planted_model_is_diagnosed(model, seed, noise):
    found = jb.diagnose(planted(model, noise=noise, seed=seed))
    assert (found.model, found.off_units, found.off_variables) == (model, (), ())


def test_noise_has_no_model_and_equal_columns_are_additive():
    x = np.random.default_rng(0).standard_normal((60, 6))
    assert jb.diagnose(x).model is None
    assert jb.diagnose(x + 9 * np.arange(60)[:, None]).model == "additive"
    with pytest.raises(ValueError, match="suggest no model"):
        jb.diagnose(x).fit()


def test_sub_tables_are_found():
    x = planted("additive")
    x[[3, 40]] -= 2 * B
    found = jb.diagnose(x)
    assert (found.model, found.off_units) == ("additive", ("3", "40"))
    x = planted("additive")
    x[:, 2] = 2 * 288 - x[:, 2]
    found = jb.diagnose(x)
    assert (found.model, found.off_variables) == ("additive", (2,))
    assert found.fit().quality > 0.999


def test_tukeys_test():
    z = planted("tukey", noise=3)
    a, b = z.mean(1) - z.mean(), z.mean(0) - z.mean()
    k = a @ z @ b / (a @ a) / (b @ b)
    fitted = z.mean() + a[:, None] + b + k * np.outer(a, b)
    fit, freedom = jb.fit_model(z, "tukey"), 59 * 5 - 1
    assert_allclose([fit.k, fit.freedom], [k, freedom])
    assert fit.f_statistic == pytest.approx(k**2 * (a @ a) * (b @ b) / ((z - fitted) ** 2).sum() * freedom)
    assert_allclose(fit.reconstruct(), fitted)
    assert fit.quality == pytest.approx(1 - ((z - fitted) ** 2).sum() / ((z - z.mean()) ** 2).sum())
    assert jb.fit_model(with_gaps(planted("tukey", noise=0)), "tukey").residual_std < 1e-6


@pytest.mark.parametrize("model", ["additive", "column_regression", "row_regression"])
def test_with_gaps_and_weights_no_parameters_fit_better(model):
    x, weights = with_gaps(planted(model, 24, noise=1)), 1.0 + np.arange(24) % 3
    fit = jb.fit_model(np.nan_to_num(x, nan=-9999), model, weights=weights)
    x[5] = np.nan
    seen, root = ~np.isnan(x), np.sqrt(weights)[:, None]

    def residuals(p):
        a, slope, c, d = p[:24, None], p[24:48, None], p[48:54], p[54:]
        fitted = {"additive": a + c, "column_regression": c + d * a, "row_regression": a + slope * d}[model]
        return ((x - 288 - fitted) * root)[seen]

    start = np.r_[np.nan_to_num(x[:, 0] - 281), np.ones(24), B, B if model == "row_regression" else np.ones(6)]
    best = least_squares(residuals, start, xtol=1e-14, ftol=1e-14)
    assert_allclose((jb.residuals(fit) * root)[seen], best.fun, atol=1e-5)
    assert fit.freedom == seen.sum() - np.linalg.matrix_rank(best.jac, 1e-4)
    assert np.isnan(fit.scores()[5]).all()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("weights", [None, 1.0 + np.arange(3000) % 3])
def test_stand_ins_for_a_long_table_give_its_model(model, weights, monkeypatch):
    x = with_gaps(planted(model, 3000, noise=1))
    direct = jb.fit_model(x, model, weights=weights)
    monkeypatch.setattr("jaxbiplot.methods.two_way.LONG", 0)
    quick = jb.fit_model(x, model, weights=weights)
    assert (quick.n_units, quick.freedom) == (direct.n_units, direct.freedom)
    assert_allclose(jb.residuals(quick), jb.residuals(direct), atol=1e-6)


def test_unknown_angles_are_found_in_any_order():
    angles = np.array([0.2, 3.9, 1.1, 5.4, 2.0, 2.9])
    for x in (planted("harmonic", noise=0, angles=angles), with_gaps(planted("harmonic", noise=0, angles=angles))):
        found = jb.fit_model(x, "harmonic", angles="fit").terms["angle"].to_numpy()
        assert_allclose(np.cos(found - found[:, None]), np.cos(angles - angles[:, None]), atol=1e-5)


def test_months_lie_by_the_calendar():
    frame = pd.DataFrame(planted("harmonic"), columns=["Jul", "Jan", "Feb", "March", "Sept", "Dec"])
    assert_allclose(jb.fit_model(frame, "harmonic").terms["angle"] * 6 / np.pi, [6, 0, 1, 2, 8, 11])


def test_cycles_stream_in_float32(small_blocks, tmp_path):
    x = with_gaps(planted("harmonic", 7000, 0.5) + 101325).astype("float32")
    x[77, 3] += 30
    fit, truth = jb.fit_model(x, "harmonic"), cycles(x)
    assert fit.scores().dtype == "float32"
    assert_allclose(fit.scores(), truth, rtol=2e-7, atol=1e-6)
    assert_allclose(fit.scores(da.from_array(x, (3000, 6))).compute(), fit.scores())
    assert jb.outliers(fit, 1).index[0] == 77
    loaded = jb.load(jb.save(fit, tmp_path / "fit.npz"))
    assert_allclose(pd.read_parquet(jb.export(loaded, tmp_path / "x.parquet", x))[fit.names], fit.scores())
    assert [len(ax.images) for ax in jb.plot(fit, color="residual").axes[:3]] == [0, 1, 1]


def test_cycles_on_an_accelerator(as_accelerator):
    x = planted("harmonic").astype("float32")
    assert_allclose(jb.fit_model(jnp.asarray(x), "harmonic").scores(), cycles(x), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": "cubic"}, "not one of"),
        ({"model": "additive", "period": 12}, "are for"),
        ({"model": "harmonic", "angles": [0, 1]}, "one angle"),
        ({"model": "harmonic", "angles": [0, 1] * 3}, "three or more"),
        ({"model": "additive", "standardize": True}, "no meaning"),
    ],
)
def test_errors(options, words):
    with pytest.raises(ValueError, match=words):
        jb.fit_model(planted("additive"), **options)
