"""CA, MCA, FAMD and MFA against FactoMineR and ca, and the formulas that the scent study checks."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxbiplot as jb
from jaxbiplot.methods.mca import adjust_inertias
from test_r_packages import results, same


def table(shared, name):
    return pd.read_csv(shared / f"reference/r/{name}.csv", index_col=0)


def eig(fit, count):
    return np.column_stack([fit.eigenvalues, 100 * fit.explained, 100 * fit.explained.cumsum()])[:count]


def cosines(fit, rows):
    """From one pass: a squared score over the squared distance, which is their sum over the predictivity."""
    squares = np.asarray(fit.scores(rows)) ** 2
    return squares * (np.asarray(fit.unit_predictivity(rows)) / squares.sum(1))[:, None]


def check_units(fit, rows, r):
    same(fit.scores(rows), r["coord"], signs=True)
    same(cosines(fit, rows), r["cos2"])
    if "contrib" in r:
        same(100 * fit.unit_contributions(), r["contrib"])


@pytest.mark.parametrize("solver", ["exact", "randomized"])
def test_ca(shared, solver):
    r, frame = results(shared, "ca_children"), table(shared, "children")
    fit = jb.ca(frame[:14], rank=4, supplementary=frame.columns[5:], solver=solver)
    f, g = r["FactoMineR"], r["ca"]
    same(eig(fit, 4), f["eig"])
    check_units(fit, frame[:14], f["row"])
    check_units(fit, frame[14:], f["row.sup"])
    same(fit.arrows, f["col"]["coord"], signs=True)
    same(100 * fit.contributions, f["col"]["contrib"])
    same(fit.squared_cosines, f["col"]["cos2"])
    extra = fit.supplementary_columns
    same(extra[fit.names], f["col.sup"]["coord"], signs=True)
    same(extra[fit.names].div(extra["distance"], axis=0) ** 2, f["col.sup"]["cos2"])
    same(fit.masses, g["colmass"])
    same(fit.distances(), g["rowdist"])
    same(fit.standard_coordinates, g["colcoord"], signs=True)
    same(fit.chi_square, list(r["chisq"].values()))


@pytest.mark.parametrize("name", ["mca_tea", "mca_tea_all_rows", "mca_tea_burt"])
def test_mca(shared, name):
    r, frame, burt = results(shared, name), table(shared, "tea"), "burt" in name
    active = frame[: 290 if name == "mca_tea" else 300]
    fit = jb.mca(active, rank=5, supplementary=frame.columns[18:], form="burt" if burt else "indicator")
    same(eig(fit, 27), r["eig"])
    same(fit.coordinates(), r["ind"]["coord"], signs=True)
    same(fit.arrows, r["var"]["coord"], signs=True)
    same(100 * fit.contributions, r["var"]["contrib"])
    same(fit.squared_cosines, r["var"]["cos2"])
    same(fit.correlation_ratios, r["var"]["eta2"])
    extra = jb.supplementary(fit)
    same(extra.coordinates, r["quali.sup"]["coord"], signs=True)
    same(extra.correlation_ratios, r["quali.sup"]["eta2"])
    same(extra.correlations, r["quanti.sup"]["coord"], signs=True)
    if not burt:
        same(fit.v_tests, r["var"]["v.test"], signs=True)
        same(extra.test_values, r["quali.sup"]["v.test"], signs=True)
    if name == "mca_tea":
        check_units(fit, active, r["ind"])
        check_units(fit, frame[290:], r["ind.sup"])


def test_adjusted_inertias(shared):
    r = results(shared, "mjca_tea")
    fit = jb.mca(shared / "reference/r/tea.csv", table(shared, "tea").columns[:18], 5)
    inertias = fit.inertias
    for column, key in (("raw", "indicator"), ("burt", "Burt"), ("adjusted", "adjusted")):
        same(np.sqrt(inertias[column][: len(r[key]["sv"])]), r[key]["sv"])
        same(fit.standard_coordinates * np.sqrt(inertias[column].values[:5]), r[key]["colpcoord"], signs=True)
    same(inertias["greenacre"][:11], r["adjusted"]["inertia.e"])
    same(inertias["benzecri"][:11], r["benzecri.share"])
    same(fit.masses, r["indicator"]["colmass"])


def test_famd(shared):
    r, frame = results(shared, "famd_wine"), table(shared, "wine").iloc[:, [0, 1, 15, 21, 27, 28, 29, 30]]
    fit = jb.famd(frame, rank=5)
    category = fit.is_category
    same(eig(fit, 5), r["eig"])
    check_units(fit, frame, r["ind"])
    same(fit.correlation_ratios.loc[r["var"]["coord"]["rows"]], r["var"]["coord"])
    for key, own, places in (("quanti.var", ~category, fit.arrows), ("quali.var", category, fit.centroids)):
        same(places[own], r[key]["coord"], signs=True)
        same(fit.squared_cosines[own], r[key]["cos2"])
        same(100 * fit.contributions[own], r[key]["contrib"])
    same(fit.v_tests[category], r["quali.var"]["v.test"], signs=True)


@pytest.mark.parametrize("name", ["mfa_wine", "mfa_wine_mixed"])
def test_mfa(shared, name):
    r, frame, mixed = results(shared, name), table(shared, "wine"), "mixed" in name
    names = list(r["separate.eigenvalues"])
    blocks = dict(zip(names, np.split(frame.columns.to_numpy(), np.cumsum([2, 5, 3, 10, 9])), strict=True))
    passive, scaled = (["overall"], ["odor", "odor.after", "overall"]) if mixed else (["origin", "overall"], True)
    fit = jb.mfa(frame, blocks, 5, supplementary=passive, standardize=scaled)
    group, category, active = r["group"], fit.is_category, list(fit.block_names)
    same(eig(fit, 20), r["eig"])
    check_units(fit, frame, r["ind"])
    for block, values in fit.block_eigenvalues.items():
        same(values, r["separate.eigenvalues"][block])
    order = [*names, "consensus"]
    same(fit.lg.loc[order, order], group["Lg"])
    same(fit.rv.loc[order, order], group["RV"])
    same(fit.block_coordinates.loc[active], group["coord"])
    same(fit.block_coordinates.loc[passive], group["coord.sup"])
    same(100 * fit.block_contributions, group["contrib"])
    same(fit.block_correlations, group["correlation"])
    partial = fit.partial_scores().to_numpy().reshape(21, -1, 5)
    same(partial.reshape(-1, 5), r["ind"]["coord.partiel"], signs=True)
    within = np.transpose([fit.view(k).disagreement() for k in fit.dims])
    same(100 * within / within.sum(0), r["ind"]["within.inertia"])
    same(abs(fit.partial_axes.loc[names]), np.abs(r["partial.axes"]["cor"]["values"]))
    same(fit.arrows[~category], r["quanti.var"]["cor"], signs=True)
    same(100 * fit.contributions[~category], r["quanti.var"]["contrib"])
    same(fit.all_correlations[-2:], r["quanti.var.sup"]["cor"], signs=True)
    if mixed:
        same(fit.centroids[category], r["quali.var"]["coord"], signs=True)
        same(fit.squared_cosines[category], r["quali.var"]["cos2"])
        same(fit.v_tests[category], r["quali.var"]["v.test"], signs=True)
    else:
        extra = jb.supplementary(fit, ["Label", "Soil"])
        same(extra.scores, r["quali.var.sup"]["coord"], signs=True)
        same(extra.test_values, r["quali.var.sup"]["v.test"], signs=True)


def test_the_scent_study(shared):
    study = json.loads((shared / "reference/papers/expected/scent_categories.json").read_text())
    inputs, entries = study["inputs"], {entry["id"]: entry for entry in study["entries"]}

    def check(name, found):
        assert_allclose(found, entries[name]["values"], rtol=0, atol=entries[name]["atol"] + 1e-12)

    frame = pd.read_csv(shared / "reference/papers/scent_categories.csv")
    fit = jb.mca(frame[:6], ["Woody", "Fresh", "Citrus"])
    check("indicator", fit.source.feed.table.numbers.to_numpy())
    check("burt", 6 * (fit.covariance + np.outer(fit.mean, fit.mean)))
    inertias = adjust_inertias(np.array(inputs["inertias"]), 6, 17)
    check("adjusted_inertias", inertias["adjusted"])
    check("benzecri_percent", 100 * inertias["benzecri"])
    check("benzecri_cumulative", 100 * inertias["benzecri"].cumsum())
    check("greenacre_percent", 100 * inertias["adjusted"] / inputs["greenacre_total_inferred"])

    def transition(columns, inertias):
        rows = [np.mean([columns[name, level] for name, level in row.items()], 0) for _, row in frame.iterrows()]
        return np.array(rows)[:, :2] / np.sqrt(inertias[:2])

    printed = {tuple(name.split()[::-1]): place for name, place in inputs["column_coordinates"].items()}
    check("row_coordinates", transition(printed, inputs["inertias"]))
    fit = jb.mca(frame)
    own = {tuple(name.split("=")): place for name, place in zip(fit.variables, fit.arrows, strict=True)}
    assert_allclose(fit.coordinates(), transition(own, fit.eigenvalues), atol=1e-12)
