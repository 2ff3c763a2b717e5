"""Results of FactoMineR and biplotEZ."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxbiplot as jb
from oracle import aligned


def results(shared, name):
    return json.loads((shared / f"reference/r/{name}.json").read_text())["results"]


def same(found, entry, signs=False):
    values = np.array(entry["values"] if isinstance(entry, dict) else entry)
    assert_allclose(aligned(found, values) if signs else found, values, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("solver", ["exact", "randomized"])
@pytest.mark.parametrize("name", ["pca_decathlon", "pca_decathlon_unscaled", "pca_decathlon_weighted"])
def test_factominer(shared, name, solver):
    r, frame = results(shared, name), pd.read_csv(shared / "reference/r/decathlon.csv", index_col=0)
    active, extra = frame.iloc[:36], frame.iloc[36:]
    options = {"weights": r.get("row.w"), "column_weights": r.get("col.w"), "standardize": "unscaled" not in name}
    fit = jb.pca(active, rank=5, supplementary=["Rank", "Points"], solver=solver, **options)

    table = np.column_stack([fit.eigenvalues, 100 * fit.explained, 100 * fit.explained.cumsum()])
    same(table, r["eig"]["values"][: 10 if solver == "exact" else 5])
    same(fit.mean, r["centre"])
    same(fit.std if fit.standardized else np.ones(10), r["ecart.type"])
    same(fit.components / np.sqrt(r.get("col.w", np.ones(10)))[:, None], r["svd"]["V"], signs=True)
    same(fit.arrows, r["var"]["coord"], signs=True)
    same(100 * fit.components**2, r["var"]["contrib"])
    same(np.transpose([fit.view(k).axis_predictivity for k in fit.dims]), r["var"]["cos2"])
    for rows, prefix in ((active, "ind"), (extra, "ind.sup")):
        same(fit.scores(rows), r[prefix]["coord"], signs=True)
        same(np.transpose([fit.view(k).unit_predictivity(rows) for k in fit.dims]), r[prefix]["cos2"])
        same(np.sqrt((fit.scores(rows) ** 2).sum(axis=1) / fit.unit_predictivity(rows)), r[prefix]["dist"])


@pytest.fixture
def states(shared):
    return jb.pca(shared / "reference/r/state.csv", standardize=True, ddof=1), results(shared, "biplot_pca_state")


@pytest.mark.parametrize(("key", "dims"), [("dim1", [1]), ("dim2", [1, 2]), ("dim3", [1, 2, 3]), ("axes13", [1, 3])])
def test_biplotez_fit_measures(states, key, dims):
    fit, r = states[0].view(*dims), states[1][key]
    same(fit.quality, r["quality"])
    same(fit.adequacy, r["adequacy"])
    same(fit.axis_predictivity, r["axis.predictivity"])
    same(fit.unit_predictivity(), r["sample.predictivity"])


def test_biplotez_markers(states):
    fit, r = states
    same(fit.mean, r["means"])
    same(fit.std, r["sd"])
    same(49 * fit.eigenvalues, r["dim2"]["eigenvalues"])
    same(fit.view(*range(1, 9)).components, r["dim2"]["Lmat"], signs=True)
    for key, points, arrows in (("dim2", fit.scores(), fit.components), ("correlation", fit.coordinates(), fit.arrows)):
        same(points, r[key]["Z"], signs=True)
        same(arrows / (arrows**2).sum(1, keepdims=True), r[key]["ax.one.unit"], signs=True)


def test_biplotez_axis_ticks(states):
    fit, r = states
    directions = aligned(fit.components / fit.adequacy[:, None], np.array(r["dim2"]["ax.one.unit"]["values"]))
    for j, name in enumerate(fit.variables):
        ticks = np.array(r["ticks"][name]["values"])
        same(np.outer((ticks[:, 2] - fit.mean[j]) / fit.std[j], directions[j]), ticks[:, :2])
