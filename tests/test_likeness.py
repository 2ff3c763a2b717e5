"""Distances between units: neighbors, pairs, groups and clusters."""

import json

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import chi2

import jaxbiplot as jb
from jaxbiplot.cli import main
from jaxbiplot.tables.partitioned import PartitionedStore
from oracle import planted, punched, series, with_outages
from test_papers import check, expected

X = planted(5000, 6)
FRAME = pd.DataFrame(X, columns=list("abcdef")).assign(
    station=[f"S{k // 50}" for k in range(5000)], year=1950 + np.arange(5000) % 50
)


def truth(fit, x, rows):
    """Expected distances from some rows to all, by conditioning each row on its own."""
    x, precision, doubt = np.array(x, float) - fit.mean, np.linalg.inv(fit.covariance), np.zeros(len(x))
    for row in np.flatnonzero(np.isnan(x).any(1)):
        gap = np.isnan(x[row])
        x[row, gap] = -np.linalg.solve(precision[gap][:, gap], precision[gap][:, ~gap] @ x[row, ~gap])
        doubt[row] = gap.sum() if gap.sum() <= x.shape[1] - fit.account.min_observed else np.nan
    z = x @ np.linalg.cholesky(precision)
    distances = np.sqrt(cdist(z[rows], z, "sqeuclidean") + doubt[rows, None] + doubt)
    distances[np.arange(len(rows)), rows] = np.nan
    return distances


def assert_nearest(found, distances, k):
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    assert_array_equal(found.index, order.ravel())
    assert_allclose(found["distance"], np.take_along_axis(distances, order, 1).ravel(), rtol=1e-8, atol=1e-12)


@pytest.fixture(scope="module")
def gabriel():
    return jb.pca(jb.gabriel_temperatures())


@pytest.fixture(scope="module")
def fit():
    return jb.pca(FRAME)


def stations(clusters):
    return sorted(
        (rows + 1).tolist() for rows in clusters.labels().groupby(clusters.labels(), observed=True).indices.values()
    )


def test_gabriels_distances(shared, gabriel):
    check(shared, "temperatures", "standardized_distances", jb.unit_distances(gabriel))
    check(shared, "temperatures", "biplot_distances", jb.unit_distances(gabriel, metric="biplot"))
    groups = expected(shared, "temperatures")["inputs"]["groups"]
    found = jb.group_distances(gabriel, [next(k for k, g in enumerate(groups) if s in g) for s in range(1, 21)])
    check(shared, "temperatures", "group_median_distances", found.medians)
    assert_allclose(found.medians.iloc[2, 2:], [3.13974, 4.17321], atol=1e-5)
    assert not found.approximate


def test_gabriels_clusters(shared, gabriel):
    printed = {entry["id"]: entry["values"] for entry in expected(shared, "temperatures")["entries"]}
    single = jb.cluster(gabriel, 4, linkage="single")
    assert stations(single) == stations(single.cut(height=1.03)) == printed["single_linkage_4"]
    check(shared, "temperatures", "single_linkage_merge_height", single.heights[8])
    assert printed["single_linkage_merged_cluster"] in stations(single.cut(20 - 9))
    check(shared, "temperatures", "single_linkage_largest_diameter", single.to_pandas().loc[1, "diameter"])
    assert stations(jb.cluster(gabriel, height=2)) == printed["complete_linkage_4"]


def test_the_combination_that_separates_most(gabriel):
    found, z = jb.separation(gabriel, 2, 3), jb.gabriel_temperatures().to_pandas().iloc[:, 1:].to_numpy(float)
    assert found.distance == pytest.approx(5.3, abs=0.05)
    combined = z @ found.coefficients.to_numpy()
    assert combined.std() == pytest.approx(1)
    assert combined[1] - combined[2] == pytest.approx(found.distance)
    assert_array_equal(found.values, z[1:3])
    assert "from 2 (first) to 3 (second) is 5.3" in str(found)


@pytest.mark.parametrize("offset", [0, 288, 101325])
def test_neighbors_are_exact_in_float32(offset, small_blocks):
    x = (X[np.argsort(X[:, 0])] + offset).astype("float32")
    x[100:130] = x[7]
    fit, rows = jb.pca(x), np.arange(7, 5000, 17)
    assert_nearest(jb.neighbors(fit, rows, 5), truth(fit, x, rows), 5)


def test_neighbors_in_a_tight_knot_far_from_the_centroid(small_blocks):
    x = X.astype("float32")
    x[:300] = X[:300] * 1e-3 + 40 * X.std(0)
    fit, rows = jb.pca(x), np.arange(0, 300, 10)
    assert_nearest(jb.neighbors(fit, rows, 5), truth(fit, x, rows), 5)


@settings(max_examples=10)
@given(st.lists(st.integers(0, 4999), min_size=1, max_size=9), st.integers(1, 60))
def test_any_units_and_k(fit, rows, k):
    assert_nearest(jb.neighbors(fit, rows, k), truth(fit, X, rows), k)


@pytest.mark.parametrize("same", [True, False])
def test_within_and_across(fit, same):
    rows = np.array([3, 777, 4999])
    distances = truth(fit, X, rows)
    distances[(rows[:, None] // 50 == np.arange(5000) // 50) != same] = np.nan
    assert_nearest(jb.neighbors(fit, rows, 6, **{"within" if same else "across": "station"}), distances, 6)
    assert len(jb.neighbors(fit, 3, 80, within="station")) == 49
    assert jb.neighbors(fit, 3, within=["station", "year"]).empty


def test_ties_among_very_many_twins_go_to_the_earliest():
    x = np.where(np.arange(len(X))[:, None] % 3, 0, X)
    assert jb.neighbors(jb.pca(x), [2, 4999], 4).index.tolist() == [1, 4, 5, 7, 1, 2, 4, 5]
    frame = FRAME.assign(**dict(zip("abcdef", x.T, strict=True)))
    assert jb.neighbors(jb.pca(frame), {"row": 1}, 3, across="station").index.tolist() == [50, 52, 53]


def on_shared_cells(fit, x, row):
    """Distances from a row, and their degrees of freedom, straight from the covariances of the cells in common."""
    differences, (distances, freedom) = x - x[row], np.full((2, len(x)), np.nan)
    for seen in np.unique(np.isfinite(differences), axis=0):
        if seen.sum() >= fit.account.min_observed:
            own, part = (np.isfinite(differences) == seen).all(1), fit.covariance[seen][:, seen]
            inverse, d = np.linalg.pinv(part, 1e-7, hermitian=True), differences[own][:, seen]
            distances[own], freedom[own] = np.sqrt((d @ inverse * d).sum(1)), round(np.trace(inverse @ part))
    distances[row] = np.nan
    return distances, freedom


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("collinear", [False, True])
def test_gaps_and_codes(collinear, grouped, small_blocks):
    groups = np.arange(len(X)) % 3
    x = X + grouped * groups[:, None] * X.std(0) * np.cos(np.arange(X.shape[1]))
    x = punched(np.column_stack([x[:, :5], x[:, :2].mean(1)]) if collinear else x, 0.1)
    coded, rows = np.nan_to_num(x, nan=-9999), np.flatnonzero(np.isnan(x).sum(1) < 3)[:40]
    fit = jb.cva(coded, groups) if grouped else jb.pca(coded)
    found = jb.neighbors(fit, rows, 8)
    for row, own in found.groupby("unit"):
        distances, freedom = on_shared_cells(fit, x, row)
        assert_array_equal(own.index, order := np.argsort(chi2.cdf(distances**2 / 2, freedom))[:8])
        assert_allclose(own["distance"], distances[order], rtol=1e-4 if collinear else 1e-8)
        assert_array_equal(own["freedom"], freedom[order])
    for row, other in found[np.isnan(x[found.index]).any(1)].iloc[:12, :2].to_numpy().tolist():
        apart = jb.separation(fit, row, other)
        a = apart.coefficients.to_numpy()
        assert apart.distance == pytest.approx(on_shared_cells(fit, x, row)[0][other], rel=1e-4)
        assert (np.nansum(a * (x[row] - x[other])), a @ fit.covariance @ a) == pytest.approx((apart.distance, 1), 1e-4)


@pytest.mark.parametrize(("width", "queries"), [(8, 1), (36, 18)])
def test_neighbors_among_long_runs_of_gaps(width, queries):
    """Here two rows' gaps hide much the same directions, which is where a bound on what they hide could fail."""
    fit = jb.pca(x := with_outages(series(1200, width), 0.9))
    rows = np.flatnonzero(np.isin(np.isnan(x).sum(1), range(3, width - fit.account.min_observed)))[:queries]
    found = jb.neighbors(fit, rows, 5)
    assert len(found) == 5 * queries
    for row, own in found.groupby("unit"):
        distances, freedom = on_shared_cells(fit, x, row)
        assert_array_equal(own.index, np.argsort(chi2.cdf(distances**2 / 2, freedom))[:5])


def test_a_separation_with_a_gap_that_other_variables_determine_is_alike_on_any_scales():
    x, scales = np.column_stack([X[:500, :5], X[:500, :2].mean(1)]), np.logspace(-6, 6, 6)
    x[0, 1] = np.nan
    plain, scaled = (jb.separation(jb.pca(values, standardize=True), 0, 1) for values in (x, x * scales))
    assert_allclose(scaled.coefficients * scales, plain.coefficients, atol=1e-6)


def test_rows_with_gaps_compete_fairly(small_blocks):
    x = punched(X, 0.05)
    fit, gappy = jb.pca(x), np.isnan(x).any(1)
    found = jb.neighbors(fit, np.flatnonzero(~gappy)[:250], 10)
    # The chance is exact over random pairs. An unusual unit leans a little to rows that lack what is odd about it.
    assert 0.75 < gappy[found.index].mean() / gappy.mean() < 1 / 0.75
    twin = np.flatnonzero(gappy)[0]
    assert jb.neighbors(fit, X[twin], 1).index == jb.neighbors(fit, x[twin], 1, X).index == [twin]
    expected = jb.unit_distances(fit, data=x[:900]).to_numpy()
    assert_allclose(expected[:20], np.nan_to_num(truth(fit, x[:900], np.arange(20))))
    assert (expected**2).mean() == pytest.approx((jb.unit_distances(fit, data=X[:900]) ** 2).mean(axis=None), rel=0.01)


def test_ways_to_name_a_unit(fit, gabriel):
    rows = jb.neighbors(fit, 153, 3).index
    for unit in (("S3", 1953), (1953, "S3"), {"station": "S3", "year": "1953"}, {"row": 153}, np.array([153])):
        assert_array_equal(jb.neighbors(fit, unit, 3).index, rows)
    found = jb.neighbors(fit, ("S3", 1953), 3)
    assert list(found.columns) == ["unit", "neighbor", "distance", "station", "year"]
    assert found["neighbor"].tolist() == list(zip(found["station"], found["year"], strict=True))
    for new in (FRAME.iloc[[153]], X[153], FRAME.iloc[153], X[153:154].tolist()):
        assert_array_equal(jb.neighbors(fit, new, 4).index, [153, *rows])
    assert jb.neighbors(fit, "S3", 1)["unit"].tolist() == [("S3", year) for year in range(1950, 2000)]
    assert set(jb.neighbors(gabriel, 8, 2)["neighbor"]) == {9, 13}
    assert jb.separation(fit, 0, 1).names == ("S0 1950", "S0 1951")
    assert jb.separation(fit, 0, 1, FRAME[list("abcdef")].assign(w=FRAME["year"])).names == ("row 0", "row 1")
    indexed = jb.pca(FRAME.set_index(["station", "year"]))
    assert_array_equal(jb.neighbors(indexed, ("S3", 1953), 3).index, rows)
    assert {name[0] for name in jb.neighbors(indexed, 153, 3, within="station")["neighbor"]} == {"S3"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: jb.neighbors(fit, "S999"), "not a value of station, year"),
        (lambda fit: jb.neighbors(fit, {"station": "S1", "year": 1800}), "No row has station 'S1', year 1800"),
        (lambda fit: jb.neighbors(fit, 5000), "not the number of a row"),
        (lambda fit: jb.neighbors(fit, []), "0 rows"),
        (lambda fit: jb.neighbors(fit, 1, 0), "k=0"),
        (lambda fit: jb.neighbors(fit, 1, within="year", across="year"), "not both"),
        (lambda fit: jb.neighbors(fit, 1, within="staton"), "Did you mean 'station'"),
        (lambda fit: jb.neighbors(fit, np.full(6, np.nan)), "too few observed"),
        (lambda fit: jb.separation(fit, "S1", 3), "stands for 50"),
        (lambda fit: jb.separation(fit, 3, 3), "Nothing separates"),
        (lambda fit: jb.unit_distances(fit, data=np.zeros((20_001, 6))), "limit is 20,000"),
        (lambda fit: jb.group_distances(fit, ["station", "year"]), "more than 500 groups"),
        (lambda fit: jb.cluster(fit, 3, height=1), "not by both"),
        (lambda fit: jb.cluster(fit, leaves=30_000), "over the limit"),
        (lambda fit: jb.cluster(fit, linkage="ward"), "'complete', 'single'"),
    ],
)
def test_errors(fit, call, message):
    with pytest.raises(ValueError, match=message):
        call(fit)


def test_many_variables_and_an_accelerator(as_accelerator):
    fit = jb.pca(x := planted(1000, 20))
    assert_nearest(jb.neighbors(fit, [5, 999], 4), truth(fit, x, [5, 999]), 4)


def test_gaps_on_an_accelerator(as_accelerator):
    fit = jb.pca(x := punched(X[:900], 0.03))
    row = int(np.isnan(x).any(1).argmax())
    distances, freedom = on_shared_cells(fit, x, row)
    assert_array_equal(jb.neighbors(fit, row, 5).index, np.argsort(chi2.cdf(distances**2 / 2, freedom))[:5])


def test_parts(fit, monkeypatch):
    monkeypatch.setattr(PartitionedStore, "pieces", lambda *_: pytest.fail("Rows were brought to the client."))
    lazy, groups = da.from_array(np.asfortranarray(X), (1700, 6)), np.arange(5000) % 100
    assert_nearest(jb.neighbors(fit, [5, 4000], 4, lazy), truth(fit, X, [5, 4000]), 4)
    assert_array_equal(jb.cluster(fit, 3, lazy, leaves=50).labels(), jb.cluster(fit, 3, leaves=50).labels())
    assert_allclose(jb.group_distances(fit, groups, lazy).medians, jb.group_distances(fit, groups).medians)


def test_sampled_medians_are_within_their_errors(fit, monkeypatch):
    groups = np.digitize(X[:, 0], np.quantile(X[:, 0], [0.002, 0.4]))
    exact = jb.group_distances(fit, groups)
    assert exact.medians.iloc[0, 1] == pytest.approx(
        np.median(truth(fit, X, np.flatnonzero(groups == 0))[:, groups == 1])
    )
    monkeypatch.setattr("jaxbiplot.analysis.medians.MOST_EXACT", 100)
    monkeypatch.setattr("jaxbiplot.analysis.medians._SAMPLED_UNITS", 1500)
    found = jb.group_distances(fit, groups)
    assert found.approximate and "Approximate" in str(found) and not exact.approximate
    assert found.errors.iloc[0, 0] == 0 and found.errors.to_numpy().max() < 0.1
    assert (abs(found.medians - exact.medians) <= 3 * found.errors + 1e-12).all(axis=None)
    assert found.sizes.tolist() == np.bincount(groups).tolist()


@pytest.mark.parametrize("linkage", ["single", "complete"])
def test_small_tables_are_clustered_exactly(fit, linkage):
    found = jb.cluster(fit, 5, X[:400], linkage=linkage, metric="standardized")
    merges = hierarchy.linkage(pdist(X[:400], "mahalanobis", VI=np.linalg.inv(fit.covariance)), linkage)
    assert_allclose(found.merges, merges)
    assert len(set(zip(found.labels(), hierarchy.fcluster(merges, 5, "maxclust"), strict=True))) == 5
    assert not found.approximate


@pytest.mark.parametrize("linkage", ["single", "complete"])
def test_a_long_table_keeps_its_rare_cluster(linkage):
    random = np.random.default_rng(0)
    planted_in = random.integers(3, size=120_000)
    planted_in[[777, 90_001]] = 3
    x = random.standard_normal((120_000, 6))
    x[:, :2] += np.array([[0, 0], [60, 0], [0, 50], [45, 45]])[planted_in]
    found = jb.cluster(jb.pca(x), 4, linkage=linkage, leaves=300)
    assert found.approximate and "Approximate" in str(found)
    assert len(set(zip(found.labels(), planted_in, strict=True))) == 4
    assert found.to_pandas()["units"].tolist() == sorted(np.bincount(planted_in), reverse=True)
    assert_array_equal(found.labels(x[:1000]), found.labels()[:1000])


@pytest.mark.parametrize("metric", ["biplot", "standardized"])
def test_approximate_heights_keep_their_bound(fit, metric):
    rough, exact = (jb.cluster(fit, 2, X[:1500], linkage="single", metric=metric, leaves=n) for n in (200, 1500))
    true = squareform(hierarchy.cophenet(exact.merges))[np.ix_(rough.rows, rough.rows)]
    excess = squareform(hierarchy.cophenet(rough.merges)) - true
    assert excess.min() >= -1e-9 and excess.max() <= 2 * rough.radius
    assert cdist(exact.places, rough.places).min(1).max() == pytest.approx(rough.radius)


def test_figures():
    frame = FRAME[:12].assign(station=["$x_1$", "_a", *"bcdefghijk"]).drop(columns="year")
    fit = jb.pca(frame)
    clusters = jb.cluster(fit, 3)
    tree = jb.dendrogram(clusters)
    drawn = np.array(tree.axes[0].collections[0].get_segments())[:, 1, 0]
    assert_allclose(drawn, clusters.heights.repeat(2))
    table = jb.plot_distances(matrix := jb.unit_distances(fit))
    assert_allclose(table.axes[0].images[0].get_array(), matrix)
    beside = jb.plot_neighbors(fit, "$x_1$", 3)
    assert_allclose([line.get_ydata() for line in beside.axes[0].lines], X[[0, *jb.neighbors(fit, 0, 3).index]])
    apart = jb.plot(found := jb.separation(fit, "$x_1$", "_a"))
    assert_allclose([bar.get_height() for bar in apart.axes[1].patches], found.coefficients * fit.std)
    for figure in (tree, table, beside, apart):
        named = [text for text in figure.findobj(Text) if "$x_1$" in text.get_text()]
        assert named and not any(text.get_parse_math() for text in named)
    key = jb.plot(fit, color=clusters.labels()).axes[0].get_legend()
    assert [h.get_color() for h in key.legend_handles] == [
        h.get_color() for h in tree.axes[0].get_legend().legend_handles
    ]


def test_commands(tmp_path, capsys):
    FRAME[:200].to_csv(path := tmp_path / "x.csv", index=False)
    fit = jb.pca(path)

    def run(*arguments):
        assert main([arguments[0], str(path), *arguments[1:], "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    found = run("neighbors", "--unit", "S1,1953", "-k", "3", "--across", "station")
    assert found["index"] == jb.neighbors(fit, 53, 3, across="station").index.tolist()
    assert run("distances", "--unit", "3", "--unit", "5")["distance"] == jb.separation(fit, 3, 5).distance
    assert_allclose(run("distances", "--groups", "station")["data"], jb.group_distances(fit, "station").medians)
    assert run("cluster", "-k", "3", "-o", str(tmp_path / "tree.png"))["index"] == [1, 2, 3]
    assert (tmp_path / "tree.png").stat().st_size > 10_000


@pytest.mark.parametrize("method", ["mca", "famd"])
def test_neighbors_among_categories(method):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.choice(list("xyz"), (60, 4)), columns=list("abcd")).assign(e=random.random(60))
    fit = getattr(jb, method)(frame)
    scores = fit.view(*range(1, fit.distance_rank + 1)).coordinates().to_numpy()
    nearest = np.sort(np.linalg.norm(scores - scores[3], axis=1))[1:4]
    assert_allclose(jb.neighbors(fit, {"row": 3}, 3)["distance"], nearest, atol=1e-9)
