"""Canonical variates, their tests, classification, analysis of distance and pairing, against plain answers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist, pdist

import jaxbiplot as jb
from batch_data import NAMES, as_frame, canonical, grouped, network
from jaxbiplot.methods import within_expecting
from oracle import aligned, planted, punched

DECADES = {"groups": "year", "periods": 10}


@pytest.mark.parametrize(("offset", "apart"), [(288, 1), (101325, 1), (288, 300)])
def test_float32_gives_the_float64_answer(small_blocks, offset, apart):
    x, labels = grouped(60_000, apart=apart, offset=offset, dtype="float32")
    fit, (values, scores) = jb.cva(x, labels), canonical(x, labels)
    assert_allclose(fit.eigenvalues, values, rtol=1e-6)
    assert fit.coordinates().dtype == np.float32
    assert_allclose(aligned(fit.coordinates(), scores), scores, atol=1e-5 * abs(scores).max())


def test_groups_far_apart_cost_the_spread_within_them_no_digits():
    x, labels = grouped(apart=1e5)
    residuals = x - pd.DataFrame(x).groupby(labels).transform("mean").to_numpy()
    assert_allclose(jb.cva(x, labels).covariance, residuals.T @ residuals / 596, rtol=1e-9)


def test_an_accelerator_gives_the_same(as_accelerator):
    x, labels = grouped()
    assert_allclose(jb.cva(x, labels).eigenvalues, canonical(x, labels)[0], rtol=1e-10)
    assert_allclose(jb.cva(punched(x, 0.002), labels).eigenvalues, canonical(x, labels)[0], rtol=0.02)


def test_dask_gives_the_same():
    import dask.dataframe as dd

    frame = network()
    parts = jb.batches(dd.from_pandas(frame, npartitions=3), **DECADES)
    assert_allclose(jb.compare(parts).table, jb.compare(jb.batches(frame, **DECADES)).table, rtol=1e-8)


@given(st.integers(0, 1000), st.integers(2, 7))
def test_any_recombination_of_the_variables_leaves_the_scores(seed, groups):
    x, labels = grouped(groups=groups, seed=seed)
    mixed = x @ (3 * np.eye(5) + np.random.default_rng(seed).uniform(-0.5, 0.5, (5, 5))) * np.geomspace(1e-6, 1e6, 5)
    fit, (values, scores) = jb.cva(mixed, labels), canonical(x, labels)
    assert_allclose(fit.eigenvalues, values[: len(fit.eigenvalues)], rtol=1e-8)
    assert_allclose(aligned(fit.scores(), scores[:, : fit.rank]), scores[:, : fit.rank], atol=1e-8)


def test_thousands_of_groups(small_blocks):
    x, labels = grouped(9000, groups=2500)
    fit = jb.cva(x, labels)
    assert_allclose(fit.eigenvalues, canonical(x, labels)[0][:5], rtol=1e-10)
    assert list(jb.classify(fit, x[:5])) == ["group", "posterior"]


def test_weights_act_as_repeats():
    (x, labels), times = grouped(), np.random.default_rng(0).integers(0, 4, 600)
    fit = jb.cva(x, labels, weights=times / 7)
    assert_allclose(fit.eigenvalues, canonical(x.repeat(times, 0), labels.repeat(times))[0], rtol=1e-10)
    assert fit.n_units == (times > 0).sum()


def plain_em(x, labels):
    means, covariance = pd.DataFrame(x).groupby(labels).mean().to_numpy(), np.eye(x.shape[1])
    kinds = [(seen, (np.isnan(x) != seen).all(1)) for seen in np.unique(~np.isnan(x), axis=0)]
    for _ in range(120):
        filled, unknown = x.copy(), np.zeros_like(covariance)
        for seen, rows in kinds:
            slopes = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen])
            filled[rows] = means[labels[rows]] + (x[rows] - means[labels[rows]])[:, seen] @ slopes
            unknown += rows.sum() * (covariance - covariance[:, seen] @ slopes)
        means = np.array([filled[labels == k].mean(0) for k in range(len(means))])
        covariance = ((filled - means[labels]).T @ (filled - means[labels]) + unknown) / len(x)
    return means, covariance


@pytest.fixture(scope="module")
def gappy():
    x, labels = grouped(apart=2)
    x[:, 1:3] = punched(x[:, 1:3], 0.3)
    x[labels == 0, 2] = np.where(x[labels == 0, 0] > np.median(x[labels == 0, 0]), np.nan, x[labels == 0, 2])
    return x, labels


def test_gaps_are_fitted_by_maximum_likelihood(gappy):
    x, labels = gappy
    fit, (means, covariance) = jb.cva(np.nan_to_num(x, nan=-9999), labels), plain_em(x, labels)
    assert_allclose(fit.batches.means, means, atol=1e-8)
    assert_allclose(fit.covariance * 596 / 600, covariance, atol=1e-8)
    own = plain_em(x[labels == 3], labels[labels == 3] * 0)[1]
    assert_allclose(jb.batches(x, labels).covariances[3] * (1 - 1 / (labels == 3).sum()), own, atol=1e-8)
    assert_allclose(jb.manova(fit).tests, jb.manova(jb.cva(x, labels, missing="drop")).tests, rtol=1e-8)


@pytest.mark.parametrize("selective", [False, True])
def test_a_sparse_variable_is_fitted_by_its_regression_within_the_groups(selective):
    x, labels = planted(6000, 5), np.arange(6000) % 3
    seen = x[:, 1] > np.quantile(x[:, 1], 0.9) if selective else np.arange(6000) < 45
    x += labels[:, None]
    x[~seen, 0] = np.nan
    others = np.column_stack([x[:, 1:], np.eye(3)[labels]])
    slopes, squares, *_ = np.linalg.lstsq(others[seen], x[seen, 0])
    fitted = (others @ slopes).reshape(-1, 3)
    found = jb.cva(x, labels).batches
    assert_allclose(found.means[:, 0], fitted.mean(0), atol=1e-7)
    assert found.within.scatter[0, 0] / 6000 == pytest.approx(fitted.var(0).mean() + squares[0] / seen.sum(), rel=1e-7)
    slopes = np.linalg.lstsq(others[seen & (labels == 0), :5], x[seen & (labels == 0), 0])[0]
    assert jb.batches(x, labels).means[0, 0] == pytest.approx((others[::3, :5] @ slopes).mean(), abs=1e-7)


def test_a_row_with_gaps_is_judged_by_its_observed_cells(gappy):
    x, labels = gappy
    fit, row = jb.cva(x, labels), np.isnan(x).sum(1).argmax()
    seen = ~np.isnan(x[row])
    odds = [
        count * stats.multivariate_normal.pdf(x[row, seen], mean[seen], fit.covariance[np.ix_(seen, seen)])
        for count, mean in zip(fit.batches.counts, fit.batches.means, strict=True)
    ]
    assert_allclose(jb.classify(fit).iloc[row, 2:].astype(float), odds / np.sum(odds), atol=1e-10)
    projected = fit.project()
    assert_allclose(projected[:, 3], (projected[:, :2] ** 2).sum(1) / projected[:, 2] ** 2, atol=1e-10)
    assert_allclose(jb.predictivities(fit).units()[:, 1], projected[:, 3], atol=1e-10)
    assert set(jb.outliers(fit, 600)["freedom"]) == {3, 4, 5}
    assert np.isfinite(fit.within_unit_predictivity()).all()


def test_rows_with_gaps_are_judged_alike_on_any_scales(gappy):
    x, labels = gappy
    fit, scaled = jb.cva(x, labels), jb.cva(x * np.logspace(-6, 6, 5), labels)
    assert_allclose(scaled.within_unit_predictivity(), fit.within_unit_predictivity(), atol=1e-8)
    assert_allclose(jb.classify(scaled).iloc[:, 1:], jb.classify(fit).iloc[:, 1:], atol=1e-8)


def test_a_rounded_mean_of_other_variables_does_not_upset_rows_with_gaps():
    x, labels = grouped(apart=1)
    x[:, 4] = x[:, :2].mean(1)
    x = punched(x, 0.1)
    double, single = (jb.classify(jb.cva(x.astype(dtype), labels)).iloc[:, 1:] for dtype in (float, "float32"))
    assert_allclose(single, double, atol=1e-3)


def test_a_row_with_gaps_is_left_out_of_its_observed_cells_moments(gappy):
    x, labels = gappy
    fit, row = jb.cva(x, labels), np.isnan(x).sum(1).argmax()
    seen, counts = ~np.isnan(x[row]), fit.batches.counts
    means, own = fit.batches.means[:, seen], labels[row]
    residual, gain = x[row, seen] - means[own], counts[own] / (counts[own] - 1)
    covariance = (596 * fit.covariance[np.ix_(seen, seen)] - gain * np.outer(residual, residual)) / 595
    means[own] = x[row, seen] - gain * residual
    odds = counts * [stats.multivariate_normal.pdf(x[row, seen], mean, covariance) for mean in means]
    assert_allclose(jb.classify(fit, leave_one_out=True).iloc[row, 2:].astype(float), odds / odds.sum(), atol=1e-10)


def test_odd_groups_are_named():
    frame = as_frame(*grouped())
    frame["kind"] = pd.Categorical(["lone", None, *frame["kind"][2:]], ["s", "r", "nobody", "q", "p", "lone"])
    fit, labeled = jb.cva(frame, "kind"), frame.drop(index=1)
    assert fit.groups == ("s", "r", "q", "p", "lone")
    assert_allclose(fit.eigenvalues, canonical(labeled[NAMES].to_numpy(), labeled["kind"].astype(str).to_numpy())[0])
    for words in ("Empty, and so left out: nobody", "1 row in no kind", "no spread: lone"):
        assert words in str(fit)
    assert fit.coordinates().notna().all(axis=None)
    assert jb.confusion(fit).loc["(none)"].sum() == 1
    assert "unlike lone" in str(jb.manova(fit))


def test_constant_and_duplicated_variables_change_nothing():
    x, labels = grouped()
    fit = jb.cva(np.column_stack([x, x[:, 0] - x[:, 1], np.full(600, 0.1)]), labels)
    assert_allclose(fit.eigenvalues, canonical(x, labels)[0], rtol=1e-9)
    assert "the rank is 5, not 6" in str(fit) and "Constant, so without an arrow: 6" in str(fit)
    assert_allclose(jb.manova(fit).tests, jb.manova(jb.cva(x, labels)).tests, rtol=1e-7)


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda f: f.assign(e=f["kind"].map(ord) * 0.1), {}, "singular: 'e' does not vary within"),
        (lambda f: f.assign(e=(f["kind"].map(ord) * 0.1).mask(f.index % 9 == 0)), {}, "'e' does not vary within"),
        (lambda f: f.assign(e=f["a"] + f["kind"].map(ord)), {}, "some combination of the variables is constant"),
        (lambda f: f.groupby("kind").head(2), {}, "8 rows in 4 groups leave 4 degrees of freedom for 5 variables"),
        (lambda f: f.groupby("kind").head(1), {}, "single row"),
        (lambda f: f.assign(kind="p"), {}, "only 'p' has rows"),
        (lambda f: f, {"rank": 4}, "4 groups in 5 variables have 3 dimensions"),
        (lambda f: f, {"pool": ["p", "z"]}, "no batch 'z'"),
        (lambda f: f, {"periods": 10}, "needs groups= to be numbers"),
        (lambda f: f, {"groups": "kin"}, "Did you mean 'kind'"),
        (lambda f: f, {"groups": None}, "with groups="),
        (lambda f: f, {"groups": "a", "periods": [(0, 2), (1, 3)]}, "overlap"),
        (lambda f: f, {"paired": True}, "no column named like a station"),
    ],
)
def test_errors_name_the_cause(change, options, words):
    with pytest.raises(ValueError, match=words):
        jb.cva(change(as_frame(*grouped())), **{"groups": "kind", **options})


def test_two_groups_give_hotellings_test():
    x, labels = grouped(groups=2, apart=0.05)
    fit = jb.cva(x, labels)
    tests, scores = jb.manova(fit), fit.scores()[:, 0]
    assert fit.rank == 1
    assert tests.pairs["T2"].item() == pytest.approx(stats.ttest_ind(scores[labels == 0], scores[labels == 1])[0] ** 2)
    assert_allclose(tests.tests["p"], tests.pairs["p"].item())
    assert (tests.tests.columns[0], tests.pairs.columns[0], tests.box.index[0]) == ("eta2", "distance", "spread_ratio")
    assert "everything is significant" in str(tests)


def test_a_saved_fit_classifies_new_rows(tmp_path):
    frame = as_frame(*grouped())
    fit = jb.cva(frame, "kind")
    loaded, new = jb.load(jb.save(fit, tmp_path / "fit.npz")), frame.iloc[100:, ::-1]
    assert str(loaded) == str(fit)
    pd.testing.assert_frame_equal(jb.classify(loaded, new), jb.classify(fit).iloc[100:])
    assert jb.confusion(loaded, new[NAMES], new["kind"]).equals(jb.confusion(fit, new))
    assert set(jb.classify(fit, priors={"p": 1, "q": 0, "r": 0, "s": 0})["group"]) == {"p"}
    with pytest.raises(ValueError, match="priors= must be"):
        jb.classify(fit, priors={"p": 1})


@pytest.mark.parametrize("weighting", ["weighted", "unweighted", "centered"])
def test_all_pairs_agree_with_the_moments(weighting):
    (x, labels), weights = grouped(120), np.random.default_rng(0).uniform(0.5, 2, 120)
    quick, paired = (
        jb.aod(x, labels, weighting, distance=d, weights=weights, permutations=19) for d in ("euclidean", cdist)
    )
    for name in ("eigenvalues", "centroids", "arrows", "between", "within", "axis_predictivity", "group_predictivity"):
        assert_allclose(getattr(paired, name), getattr(quick, name), atol=1e-8)
    assert_allclose(paired.project(x[:9] + 1), quick.project(x[:9] + 1), atol=1e-7)
    assert_allclose(paired.reconstruct(), quick.reconstruct(), atol=1e-8)
    assert paired.test[:2] == pytest.approx(quick.test[:2])


def test_analysis_of_distance_takes_more_variables_than_units():
    x, labels = grouped()
    x, labels = x[:4], np.array([0, 0, 1, 1])
    fit = jb.aod(x, labels)
    assert fit.between + fit.within == pytest.approx((pdist(x) ** 2).sum() / 4)
    assert np.ptp(fit.centroids) == pytest.approx(np.linalg.norm(x[:2].mean(0) - x[2:].mean(0)))


def test_the_limit_of_the_permutations_is_theirs(monkeypatch):
    x, labels = grouped(apart=0)
    exact = jb.aod(x, labels, permutations=2000).test
    monkeypatch.setattr("jaxbiplot.methods.aod.MOST_PERMUTED", 10)
    monkeypatch.setattr("jaxbiplot.methods.aod.MOST_FOR_PAIRS", 10)
    limit = jb.aod(x, labels, permutations=2000).test
    assert limit.in_the_limit and 0.02 < exact.p < 0.98
    assert limit[:2] == (pytest.approx(exact.share), pytest.approx(exact.p, abs=0.04))
    with pytest.raises(ValueError, match="needs all pairs of rows"):
        jb.aod(x, labels, distance="sqrt_manhattan")


def test_periods_that_share_stations_are_paired():
    frame = network()
    old = frame[frame["station"].isin(frame["station"][frame["year"] == 1900])]
    means = old.groupby([old["year"] // 10, "station"])[NAMES].mean()
    differences, years = means.loc[191] - means.loc[190], old.groupby("year")[NAMES].mean()
    comparison = jb.compare(jb.batches(frame, "decade"))
    table = comparison.table.iloc[:5]
    assert_allclose(table["difference"], differences.mean())
    assert_allclose(table["error"] ** 2, differences.var() / 30 + years[:10].var() / 10 + years[10:].var() / 10)
    assert set(comparison.stations) == set(old["station"])
    assert "20 years and 30 stations" in str(comparison) and "30 of 90 are used" in str(comparison)
    assert (jb.compare(jb.batches(frame, "decade", paired=False)).table["high"] < -5).all()

    fit = jb.cva(frame, (frame["year"] >= 1910).to_numpy())
    assert_allclose(np.diff(fit.batches.within.means, axis=0)[0], differences.mean())
    assert_allclose(jb.manova(fit).tests, jb.manova(jb.cva(years, years.index >= 1910)).tests)
    assert jb.aod(frame, **DECADES, permutations=9).test[3:5] == (20, "year")
    assert jb.cva(frame.assign(kind=frame["station"].str.len()), "kind").batches.pairing is None


def test_without_years_stations_are_counted():
    frame = network().groupby(["station", network()["year"].rename("period") // 10])[NAMES].mean().reset_index()
    before, after = frame[frame.duplicated("station", keep=False)].groupby("period")["a"]
    found = jb.compare(jb.batches(frame, "period")).table.iloc[0]
    assert found["p"] == pytest.approx(stats.ttest_rel(after[1], before[1]).pvalue)
    assert jb.manova(jb.cva(frame, "period")).tests["df2"].iloc[0] == 30 - 5


def test_a_chain_of_stations_links_periods_that_share_none():
    rows = [(s, y) for s in range(12) for y in range(1900 + 10 * (s % 3), 1920 + 10 * (s % 3))]
    station, year = np.array(rows).T
    noise = np.random.default_rng(0).normal(0, 0.01, (len(year), 5))
    frame = pd.DataFrame((year // 10 - 20.0 * station)[:, None] + noise, columns=NAMES).assign(
        station=station, year=year
    )
    assert_allclose(jb.compare(jb.batches(frame, "decade")).table["difference"][5::6], [1, 2, 3], atol=0.01)


def test_unpaired_differences_are_welchs():
    x, labels = grouped(apart=0.1)
    table = jb.compare(jb.batches(x, labels), against=2).table.loc[0].iloc[:5]
    welch = stats.ttest_ind(x[labels == 0], x[labels == 2], equal_var=False)
    assert_allclose(table[["p", "low", "high"]].T, [welch.pvalue, *welch.confidence_interval()])


def test_spread_against_level_finds_the_power():
    random, levels = np.random.default_rng(0), np.geomspace(20, 2000, 8).repeat(400)
    spreads = 0.1 * levels[:, None] ** np.array([0, 0.5, 1, 1.5, 0]) / [1, 1, 1, 40, 1]
    x = levels[:, None] * [1, 1, 1, 1, -1] + spreads * random.standard_normal((3200, 5))
    assert_allclose(jb.batches(x, levels).powers["power"], [1, 0.5, 0, -0.5, np.nan])


def test_h_plots_are_rotated_without_changing_them():
    batches = jb.batches(*grouped(4000))
    (own, _), (turned, _) = batches.h_arrows(), batches.h_arrows(aligned=True)
    assert_allclose(turned @ turned.transpose(0, 2, 1), own @ own.transpose(0, 2, 1), atol=1e-10)
    products = turned.transpose(0, 2, 1) @ jb.pca(grouped(4000)[0] - batches.means[grouped(4000)[1]]).arrows
    assert_allclose(products, products.transpose(0, 2, 1), atol=1e-8)  # Procrustes' condition.


@pytest.mark.parametrize("options", [{}, {"pool": [0, 1]}, {"weights": np.linspace(0, 2, 3000)}])
def test_gaps_summed_by_pattern_give_what_their_rows_do(small_blocks, monkeypatch, options):
    random = np.random.default_rng(0)
    labels = random.integers(4, size=3000)
    x = punched(planted(3000, 5, offset=288) + 1e3 * random.standard_normal((4, 5))[labels], 0.15)
    x[labels == 3, 2], labels = np.nan, np.where(np.arange(3000) % 40, labels, np.nan)
    by_row = jb.batches(x, labels, **options).within
    monkeypatch.setattr(within_expecting, "_ROWS_A_PATTERN", 1e-9)
    monkeypatch.setattr(within_expecting, "sum_expected", None)
    by_pattern = jb.batches(x, labels, **options).within
    assert by_pattern.counts.tolist() == by_row.counts.tolist() and by_pattern.unobserved == by_row.unobserved == 1
    assert_allclose(by_pattern.weights, by_row.weights, rtol=1e-12)
    assert_allclose(by_pattern.means[:3], by_row.means[:3], atol=1e-8)
    for name in "scatter", "own":
        assert_allclose(getattr(by_pattern, name), getattr(by_row, name), atol=1e-7 * by_row.scatter.max())


@pytest.mark.parametrize("count", [3, 70])
def test_batches_of_held_rows_are_those_of_the_table(small_blocks, count):
    labels, weights = np.where(np.arange(4000) % 41, np.arange(4000) % count, np.nan), np.linspace(0, 2, 4000)
    x = punched(planted(4000, 5, offset=288), 0.1)
    in_place, held = (jb.batches(each, labels, weights=weights) for each in (x, np.asfortranarray(x)))
    assert held.counts.tolist() == in_place.counts.tolist()
    assert_allclose(held.means, in_place.means, atol=1e-9)
    assert_allclose(held.covariances, in_place.covariances, atol=1e-8)
    scatters = held.within.own.sum(0)
    assert_allclose(scatters, held.within.scatter, atol=1e-9 * scatters.max())


def test_batches_far_apart_that_have_no_complete_row():
    labels, x = np.arange(3000) % 4, planted(3000, 5)
    x[np.arange(3000), np.arange(3000) % 5] = np.nan
    apart = 1e7 * np.random.default_rng(0).standard_normal((4, 5))
    near, far = (jb.batches(each, labels) for each in (x, x + apart[labels]))
    assert_allclose(far.means - apart, near.means, atol=1e-6)
    assert_allclose(far.pooled_covariance, near.pooled_covariance, atol=1e-6)


def test_too_few_complete_rows_for_the_tests():
    labels, x = np.arange(600) % 2, planted(600, 5)
    x[np.arange(6, 600), np.arange(6, 600) % 5] = np.nan
    with pytest.raises(ValueError, match="6 complete rows are too few for 5 variables"):
        jb.manova(jb.cva(x, labels))
