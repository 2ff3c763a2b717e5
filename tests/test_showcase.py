"""683,905 real station-years."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose

import jaxbiplot as jb
from jaxbiplot.cli import main
from jaxbiplot.tables.examples import MONTHS
from oracle import condition_on_observed

MEAN = [-2.780233, -1.008615, 3.534334, 9.072873, 14.393816, 19.031351]
MEAN += [21.788258, 20.945896, 16.942493, 10.902398, 4.178111, -1.058145]
EIGENVALUES = [443.331227, 39.071936, 10.497591, 7.218909, 5.546829, 4.931166]
EIGENVALUES += [3.928276, 3.117395, 2.272266, 1.884738, 1.738789, 1.103193]


def test_the_main_job(showcase, tmp_path, capsys):
    assert main(["pca", str(showcase), "--color", "lat", "-o", str(tmp_path / "biplot.png"), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["variables"] == list(MONTHS)
    assert (summary["n_units"], summary["account"]["left_out"]) == (637_773, 46_132)
    assert_allclose(summary["mean"], MEAN, atol=2e-6)
    assert_allclose(summary["eigenvalues"], EIGENVALUES, rtol=2e-6)
    assert (imread(tmp_path / "biplot.png")[..., :3].min(-1) < 0.9).mean() > 0.2


def test_every_row_can_be_kept(showcase):
    fit = jb.pca(showcase, min_observed=1)
    assert fit.n_units == 683_905
    assert_allclose(fit.eigenvalues[[0, 1, 11]], [449.713281, 39.158411, 1.103908], rtol=1e-6)
    assert_allclose(fit.mean[[0, 6]], [-2.707963, 21.802726], atol=2e-6)


def test_complete_rows(showcase):
    fit = jb.pca(showcase, missing="drop")
    assert fit.n_units == 485_128
    assert_allclose(fit.explained[:2], [0.8400, 0.0766], atol=5e-5)
    farthest = jb.outliers(fit, 3)
    assert set(farthest["station"]) == {"CA002401200"}
    assert farthest["year"].tolist() == [1978, 1985, 1966]
    assert_allclose(farthest["distance"] ** 2, [145.2, 127.4, 113.9], atol=0.05)


def test_rows_with_gaps_are_placed(showcase):
    fit, x = jb.pca(showcase), pd.read_parquet(showcase)[list(MONTHS)].to_numpy(float)
    distances, observed = fit.distances().to_numpy(), (~np.isnan(x)).sum(1)
    assert (np.isnan(distances) == (observed < 6)).all()
    for row in np.flatnonzero((observed >= 6) & (observed < 12))[::3000]:
        assert distances[row] == pytest.approx(condition_on_observed(x[row], fit.mean, fit.covariance)[2], rel=1e-5)
