"""Gabriel's storms and Illinois rainfall, and the results of biplotEZ, MASS, stats and rstatix."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path
from numpy.testing import assert_allclose
from scipy.spatial import ConvexHull, HalfspaceIntersection

import jaxbiplot as jb
from jaxbiplot.analysis.outlines import bag
from jaxbiplot.analysis.roy import roy_critical
from test_papers import check, expected
from test_r_packages import results, same


def check_all(shared, name, found):
    assert set(found) == {entry["id"] for entry in expected(shared, name)["entries"]} - {"disjoint_circles"}
    for key, values in found.items():
        check(shared, name, key, values)


def test_storms(shared):
    raw = pd.read_csv(shared / "reference/papers/storms.csv")
    table = raw.assign(R=60 * np.log(raw.R), T=1000 * raw["T"] ** 0.5, S=10 * raw.S, P=15 * raw.P**0.5)
    batches = jb.batches(table, "batch", list("RDTSP"))
    found = {"batch_sizes": batches.counts}
    for k, name in enumerate(batches.names):
        found[f"{name}_means"], found[f"{name}_std"] = batches.means[k], batches.std[k] * (12 / 13) ** 0.5
        found[f"{name}_covariance"] = batches.covariances[k] * 12 / 13
        found[f"{name}_correlation"] = batches.correlations[k]
    check_all(shared, "storms", found)


def test_illinois_rainfall(shared):
    path = shared / "reference/papers/illinois_rainfall.csv"
    pooled, batches, fit = jb.pca(path, ddof=1), jb.batches(path, "period"), jb.cva(path, "period", pool=["I", "III"])
    exact, chart = jb.manova(fit), jb.manova(fit, theta=expected(shared, "illinois_rainfall")["inputs"]["theta"])
    found = {
        **{f"all_{name}": getattr(pooled, name) for name in ("std", "covariance", "correlation")},
        **{f"error_{name}": getattr(fit, name) for name in ("std", "covariance", "correlation")},
        "all_means": pooled.mean,
        "G": pooled.coordinates() / 7,
        "H": pooled.arrows * 7,
        "singular_values": np.sqrt(49 * pooled.variances),
        "total_sum_of_squares": 49 * pooled.eigenvalues.sum(),
        "goodness_of_fit": pooled.quality,
        "period_sizes": batches.counts,
        "period_means": batches.means,
        "error_inverse": np.linalg.inv(fit.covariance),
        "between_times_inverse": fit.batches.within.between @ np.linalg.inv(fit.covariance),
        "K": fit.arrows,
        "J": fit.centroids,
        "roy_theta": exact.theta,
        "critical_constant": 2 * 26 * chart.radii[0] ** 2,
        "circle_radii": chart.radii,
    }
    for k, (name, arrows, share) in enumerate(zip(batches.names, *batches.h_arrows(), strict=True)):
        found[f"period_{name}_std"], found[f"period_{name}_covariance"] = batches.std[k], batches.covariances[k]
        found[f"period_{name}_correlation"] = batches.correlations[k]
        found[f"hplot_{name}_H"] = h = arrows * np.sqrt(batches.counts[k] - 1)
        found[f"hplot_{name}_singular_values"], found[f"hplot_{name}_fit"] = np.linalg.norm(h, axis=0), share
    check_all(shared, "illinois_rainfall", found)
    assert exact.theta == pytest.approx(0.42241, abs=6e-6)
    assert_allclose(exact.radii, [0.681, 1.418, 1.158, 1.158], atol=6e-4)
    printed = expected(shared, "illinois_rainfall")["entries"][-1]["values"]
    for tests in (exact, chart):
        assert list(map(list, tests.pairs.index[tests.pairs["disjoint"]])) == printed


def one_unit(fit):
    return fit.arrows / (fit.arrows**2).sum(1, keepdims=True)


def reference(shared, name):
    file, groups = {"iris": ("iris_unbalanced", "Species"), "state": ("state", "Region")}[name]
    return pd.read_csv(shared / f"reference/r/{file}.csv", index_col=0), groups


@pytest.mark.parametrize("name", ["iris", "state"])
@pytest.mark.parametrize(
    ("weighting", "key"), [("weighted", "weighted"), ("unweighted", "unweightedI"), ("centered", "unweightedCent")]
)
def test_biplotez_cva(shared, name, weighting, key):
    r = results(shared, f"biplot_cva_{name}")[key]
    fit = jb.cva(*reference(shared, name), weighting, standardize=name == "state", ddof=1)
    root = np.sqrt(fit.n_units - len(fit.groups))
    same(fit.eigenvalues, r["eigenvalues"][: len(fit.groups) - 1])
    same(fit.scores() / root, r["Z"], signs=True)
    same(fit.centroids / root, r["Zmeans"], signs=True)
    same(fit.components * fit.spectrum.units[:, None] / root, np.array(r["Lmat"]["values"])[:, :2], signs=True)
    same(one_unit(fit) / root, r["ax.one.unit"], signs=True)
    same([fit.quality, fit.original_quality], list(r["quality"].values()))
    same(fit.adequacy, r["adequacy"])
    same(fit.axis_predictivity, r["axis.predictivity"])
    same(fit.within_axis_predictivity, r["within.class.axis.predictivity"])
    same(fit.within_unit_predictivity(), r["within.class.sample.predictivity"])
    same(jb.predictivities(fit).axes[2], r["axis.predictivity"])
    good_to = 1e-7 if weighting == "centered" else 1e-9  # The package takes a singular square root numerically.
    assert_allclose(fit.group_predictivity, r["class.predictivity"]["values"], atol=good_to, rtol=0)


@pytest.mark.parametrize("distance", ["euclidean", "sqrt_manhattan"])
def test_biplotez_aod(shared, distance):
    r = results(shared, "biplot_aod_state")[distance.replace("_", ".")]
    fit = jb.aod(*reference(shared, "state"), standardize=True, ddof=1, distance=distance, permutations=99)
    same(fit.eigenvalues, r["eigenvalues"][:3])
    same(fit.coordinates(), r["Z"], signs=True)
    same(fit.centroids, r["Zmeans"], signs=True)
    same(one_unit(fit), r["ax.one.unit"], signs=True)
    assert fit.test.p == 0.01


def area(polygon):
    x, y = np.transpose(polygon)
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


def depth_regions(points, count):
    """The areas of the two exact depth regions whose counts bracket `count`, from every line through two points."""
    x, y = (points[:, None] - points).reshape(-1, 2).T
    angles = np.add.outer(np.arctan2(x, -y), [-1e-9, 1e-9]).ravel()
    normals = np.column_stack([np.cos(angles), np.sin(angles)])
    along = normals @ points.T
    depth = (along[:, None] >= along[:, :, None]).sum(2).min(0)
    outer, ordered = np.sort(depth)[-count], np.sort(along, axis=1)
    inside = points[depth == depth.max()].mean(0)
    sides = (np.column_stack([normals, -ordered[:, -k]]) for k in (depth[depth > outer].min(), outer))
    return [ConvexHull(HalfspaceIntersection(each, inside).intersections).volume for each in sides]


@pytest.mark.parametrize("alpha", [0.5, 0.75, 0.9, 0.95])
def test_biplotez_bags(shared, alpha):
    """The package's depths are approximate. They are wrong for three points, which moves its 0.5 bag."""
    r = results(shared, "biplot_bags_iris")
    points, theirs = np.array(r["points"]["values"]), r["bags"][str(alpha)]["values"]
    ours, (inner, outer) = bag(points, np.ones(50), alpha), depth_regions(points, int(np.ceil(50 * alpha)))
    assert inner <= area(ours) <= 1.002 * outer  # Its directions are a quarter of a degree apart.
    assert inner <= area(theirs) <= 1.002 * outer
    assert alpha == 0.5 or area(ours) == pytest.approx(area(theirs), rel=0.05)
    assert abs(Path(ours).contains_points(points).sum() - Path(theirs).contains_points(points).sum()) <= 2


@pytest.mark.parametrize("name", ["iris", "state"])
def test_manova_and_lda(shared, name):
    r, (frame, groups) = results(shared, f"manova_lda_{name}"), reference(shared, name)
    fit = jb.cva(frame, groups, variables=r["manova"]["W"]["columns"], rank=len(r["lda"]["svd"]))
    found, freedom = jb.manova(fit), fit.n_units - len(fit.groups)
    for (test, row), key in zip(found.tests.iterrows(), ["Wilks", "Pillai", "Hotelling-Lawley", "Roy"], strict=True):
        statistic = row.statistic / (1 - row.statistic) if test == "Roy" else row.statistic
        theirs = [r["manova"][key][word] for word in ("statistic", "approx.F", "num.df", "den.df", "p.value")]
        assert_allclose([statistic, row.F, row.df1, row.df2, row.p], theirs, rtol=1e-9)
    assert_allclose(found.box[["chi2", "df", "p"]], list(r["box.m"].values()), rtol=1e-9)
    same(fit.eigenvalues, r["manova"]["eigenvalues"][: fit.rank])
    same(fit.batches.within.between, r["manova"]["B"])
    same(fit.covariance * freedom, r["manova"]["W"])
    same(
        found.pairs["distance"] ** 2, np.array(r["mahalanobis"]["d2.means"]["values"])[np.triu_indices(fit.rank + 1, 1)]
    )
    same(jb.pca(frame, fit.variables, ddof=1).distances() ** 2, r["mahalanobis"]["d2.total"])

    lda = r["lda"]
    same(fit.batches.counts / fit.n_units, lda["prior"])
    same(fit.batches.means, lda["means"])
    same(fit.components, lda["scaling"], signs=True)
    same(fit.scores(), lda["x"], signs=True)
    same(np.sqrt(fit.eigenvalues * freedom / fit.rank), lda["svd"])
    for priors, suffix in ((None, ""), ("equal", ".equal.priors")):
        classes = jb.classify(fit, priors=priors)
        assert classes["group"].tolist() == lda[f"class{suffix}"]
        same(classes.iloc[:, 2:], lda[f"posterior{suffix}"])
    assert jb.classify(fit, leave_one_out=True)["group"].tolist() == lda["class.leave.one.out"]
    crossed = pd.crosstab(frame[groups].to_numpy(), np.array(lda["class.leave.one.out"]))
    assert (jb.confusion(fit, leave_one_out=True).to_numpy() == crossed.to_numpy()).all()


@pytest.mark.parametrize(("p", "q", "f"), [(1, 3, 20), (5, 1, 8), (12, 1, 8_000_000), (4, 1, 4)])
def test_a_single_root_is_a_beta(p, q, f):
    from scipy.stats import beta

    assert roy_critical(p, q, f) == pytest.approx(beta.isf(0.05, max(p, q) / 2, (f - p + 1) / 2), rel=1e-5)


@pytest.mark.parametrize(("p", "q", "f"), [(2, 2, 10), (12, 19, 1_000_000), (12, 20_000, 60_000), (7, 9, 8)])
def test_roys_root_exceeds_its_critical_value_as_often_as_stated(p, q, f):
    from scipy.stats import wishart

    between, within = (wishart.rvs(df, np.eye(p), 8000, random_state=k) for k, df in enumerate((q, f)))
    largest = np.linalg.eigvals(np.linalg.solve(between + within, between)).real.max(1)
    assert (largest > roy_critical(p, q, f)).mean() == pytest.approx(0.05, abs=3 * (0.05 * 0.95 / 8000) ** 0.5)


def test_the_limit_takes_over_smoothly(monkeypatch):
    exact = roy_critical(100, 150, 2000)
    monkeypatch.setattr("jaxbiplot.analysis.roy._MOST_EXACT", 0)
    assert roy_critical(100, 150, 2000) == pytest.approx(exact, rel=1e-3)


def test_the_showcase_warms_only_when_it_is_paired(showcase):
    def warming(**options):
        batches = jb.batches(showcase, "year", periods=[(1900, 1909), (1990, 1999)], missing="drop", **options)
        return jb.compare(batches).table["difference"].iloc[-1]

    assert round(warming(paired=False), 2) == -1.02
    assert round(warming(min_rows=5), 2) == 0.73
