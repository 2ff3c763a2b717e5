"""Powers and anomalies."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbiplot as jb
from jaxbiplot.methods import transforms
from oracle import planted, punched

NAMES = list("abcd")


def stations(rows=600, groups=7, seed=0, dtype="float64", offset=288):
    random = np.random.default_rng(seed)
    station = random.integers(groups, size=rows)
    frame = pd.DataFrame((planted(rows, 4, seed=seed) + offset + 10 * station[:, None]).astype(dtype), columns=NAMES)
    return frame.assign(station=[f"S{k}" for k in station], date=pd.date_range("1990-01-01", periods=rows, freq="D"))


def anomalies(frame, *keys):
    values = frame[NAMES].astype(float)
    return values - values.groupby(list(keys)).transform("mean")


@given(st.integers(1, 30), st.integers(0, 9), st.sampled_from([0, 0.1]))
def test_anomalies_are_pandas(groups, seed, share):
    frame = stations(groups=groups, seed=seed)
    frame[NAMES] = punched(frame[NAMES].to_numpy(), share)
    fit, truth = jb.pca(frame, anomalies="station"), jb.pca(anomalies(frame, frame.station))
    pd.testing.assert_frame_equal(fit.project(), truth.project(), atol=1e-8)


@pytest.mark.parametrize("form", [None, "%Y-%m", "%Y%m%d"])
def test_station_and_calendar_month(form, tmp_path):
    frame = stations(3000)
    truth = jb.pca(anomalies(frame, frame.station, frame.date.dt.month))
    frame.assign(date=frame.date.dt.strftime(form) if form else frame.date).to_csv(tmp_path / "x.csv", index=False)
    for source in (frame, tmp_path / "x.csv"):
        assert jb.pca(source, anomalies=["station", "month"]).eigenvalues == pytest.approx(truth.eigenvalues)


def test_float32_at_a_large_offset(small_blocks):
    frame = stations(100_000, dtype="float32", offset=101325)
    fit, truth = jb.pca(frame, anomalies="station"), jb.pca(anomalies(frame, frame.station))
    assert fit.eigenvalues == pytest.approx(truth.eigenvalues, rel=1e-6)
    assert abs(fit.distances() / truth.distances() - 1).max() < 1e-4
    logs = jb.pca(frame, transform="log")
    assert logs.eigenvalues == pytest.approx(jb.pca(np.log(frame[NAMES].astype(float))).eigenvalues, rel=1e-9)
    assert logs.distances().dtype == "float32"


def test_the_rank_of_anomalies_allows_for_how_they_were_stored():
    frame = stations(dtype="float32")
    assert jb.pca(frame.assign(e=(frame.a + frame.b) / 2), anomalies="station").distance_rank == 4


def test_codes_are_masked_first():
    frame = stations()
    holes = frame.assign(a=frame.a.mask(frame.index % 50 == 0))
    options = {"transform": "sqrt", "anomalies": "station"}
    fit = jb.pca(holes.fillna(-9999), **options)
    assert fit.eigenvalues == pytest.approx(jb.pca(holes, **options).eigenvalues)
    assert "Read as missing: -9999 (12 cells), in a." in fit.notes
    pd.testing.assert_frame_equal(fit.project(holes.fillna(1e20)), fit.project())


def test_new_rows_use_the_kept_means():
    frame = stations()
    fit = jb.pca(frame, rank=4, transform={"a": "log", "b": 0.5, "c": -1}, anomalies="station")
    new = frame.iloc[:5, ::-1].copy()
    new.loc[4, "station"] = "unheard of"
    assert fit.scores(new)[:4].to_numpy() == pytest.approx(fit.scores()[:4].to_numpy())
    assert fit.scores(new).loc[4].isna().all()
    pd.testing.assert_frame_equal(fit.reconstruct(), frame[NAMES])
    assert jb.outliers(fit, 1)["distance"].item() == pytest.approx(fit.distances().max())
    with pytest.raises(ValueError, match="no column 'station', which the fit's anomalies need"):
        fit.scores(frame[NAMES])


@pytest.mark.parametrize("power", ["sqrt", "cbrt", "log", "log10", "log1p"])
def test_powers(power):
    x = np.exp(planted(300, 3) / 5)
    fit = jb.pca(x, transform=power, rank=3)
    assert fit.eigenvalues == pytest.approx(jb.pca(getattr(np, power)(x)).eigenvalues)
    assert fit.reconstruct(x[:4]) == pytest.approx(x[:4])


def test_weighted_means():
    frame, times = stations(), np.arange(600) % 3
    truth = jb.pca(frame.loc[frame.index.repeat(times)], anomalies="station")
    assert jb.pca(frame, weights=times, anomalies="station").eigenvalues == pytest.approx(truth.eigenvalues)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transform": "log"}, "Column 'a' holds 0, which transform='log' cannot take"),
        ({"transform": "exp"}, "not a number or one of"),
        ({"transform": {"aa": "log"}}, "no column 'aa'"),
        ({"anomalies": "staton"}, "Did you mean 'station'"),
        ({"anomalies": "date"}, "more than 100 groups"),
    ],
)
def test_refused(options, message, monkeypatch):
    monkeypatch.setattr(transforms, "MOST_MEANS", 400)
    with pytest.raises(ValueError, match=message):
        jb.pca(stations().assign(a=np.arange(600.0)), **options)


@pytest.mark.parametrize("zeros", [1, 30_000])
def test_a_least_value_of_zero_is_exact_after_float32_products(zeros):
    x = np.random.default_rng(0).gamma(0.7, 9, (120_000, 40)).astype("float32") + 0.01
    x[5000 : 5000 + zeros] = 0
    fit = jb.pca(x)
    found = jb.shapes(fit).variables
    assert fit.extent[0].any()  # The fit's own bound is rounded.
    assert not found["least"].any() and found["j_shaped"].all()
    np.testing.assert_allclose(found["share_at_least"], zeros / len(x), atol=0.01)
