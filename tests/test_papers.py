"""Printed results: Gabriel (1981), the thesis on biplot quality, and the JMP slides."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import jaxbiplot as jb
from oracle import aligned


def expected(shared, name):
    return json.loads((shared / f"reference/papers/expected/{name}.json").read_text())


def check(shared, name, key, found):
    entry = next(entry for entry in expected(shared, name)["entries"] if entry["id"] == key)
    printed = np.array(entry["values"], float)
    found = aligned(found, printed) if entry.get("sign_free_columns") else np.asarray(found)
    assert found.shape == printed.shape
    assert_allclose(found[~np.isnan(printed)], printed[~np.isnan(printed)], rtol=0, atol=entry["atol"])


def pairwise(points):
    return cdist(points, points)


ROOT_N = 20**0.5
GABRIEL = {
    "means": lambda fit: fit.mean,
    "std": lambda fit: fit.std,
    "deviations": lambda fit: fit.reconstruct() - fit.mean,
    "covariance": lambda fit: fit.covariance,
    "correlation": lambda fit: fit.correlation,
    "standardized_distances": lambda fit: pairwise(fit.coordinates()),
    "H": lambda fit: fit.arrows[:, :3] * ROOT_N,
    "F": lambda fit: (fit.components / np.sqrt(20 * fit.eigenvalues))[:, :3],
    "G": lambda fit: fit.view(1, 2, 3).coordinates() / ROOT_N,
    "singular_values": lambda fit: np.sqrt(20 * fit.eigenvalues[:3]),
    "squared_singular_values": lambda fit: 20 * fit.eigenvalues[:3],
    "biplot_distances": lambda fit: pairwise(fit.view(1, 2).coordinates()),
    "pc_scores": lambda fit: fit.scores(),
    "pc_loadings": lambda fit: fit.components,
    "goodness_of_fit": lambda fit: [fit.view(1, 2).quality, fit.view(1, 2, 3).quality],
    "extra_point_z": lambda fit: fit.mean + fit.std,
}


@pytest.mark.parametrize("key", GABRIEL)
def test_gabriels_temperatures(shared, key):
    check(shared, "temperatures", key, GABRIEL[key](jb.pca(shared / "reference/papers/temperatures.csv", rank=6)))


def test_gabriels_two_fit_measures_and_extra_point():
    fit = jb.pca(jb.gabriel_temperatures())
    assert fit.quality == pytest.approx(0.967, abs=6e-4)
    assert fit.covariance_quality == pytest.approx(0.9992, abs=6e-5)
    assert_allclose(abs(fit.coordinates((fit.mean + fit.std)[None])) / ROOT_N, [[0.2760, 0.0335]], atol=6e-5)


def test_gabriels_outlier(shared):
    fit = jb.pca(shared / "reference/papers/outlier_example.csv", ["v1", "v2"])
    assert jb.outliers(fit, 1)["unit"].item() == 3
    assert fit.correlation[0, 1] == pytest.approx(0.2, abs=0.006)


def test_universities(shared):
    fits = [jb.pca(shared / "reference/papers/universities.csv", rank=rank, standardize=True) for rank in range(1, 7)]
    rows = expected(shared, "universities")["inputs"]["rows"]
    check(
        shared, "universities", "sample_predictivities", np.transpose([fit.unit_predictivity()[rows] for fit in fits])
    )
    check(shared, "universities", "overall_quality", [100 * fit.quality for fit in fits])


@pytest.mark.parametrize("solver", ["exact", "randomized"])
def test_scents(shared, solver):
    u, s, vt = jb.svd(pd.read_csv(shared / "reference/papers/scents.csv").to_numpy(), 3, solver)
    found = {"U": u, "singular_values": s, "V": vt.T, **{f"rank_{r}": u[:, :r] * s[:r] @ vt[:r] for r in (1, 2)}}
    for key, values in found.items():
        check(shared, "scents", key, values)
