"""Outliers: their ranks, limits, causes and distribution, and fits without them."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxbiplot as jb
from jaxbiplot.cli import main
from jaxbiplot.engine.devices import quiet_blas
from jaxbiplot.methods import robust
from jaxbiplot.methods.concentration import least_determinant, standardized, subset_size
from jaxbiplot.methods.refitting import inflated
from jaxbiplot.tables.dropped import Dropped, pack
from jaxbiplot.tables.partitioned import PartitionedStore
from oracle import condition_on_observed, exact_pca, planted, punched, with_spectrum
from test_papers import check, expected
from test_r_packages import results, same

X = planted(6000, 5, offset=288)
STATION = np.arange(6000) // 150
FRAME = pd.DataFrame(X + 3 * planted(40, 5, seed=2)[STATION], columns=list("abcde")).assign(station=STATION)
VALUES = FRAME[list("abcde")]


@pytest.fixture(autouse=True)
def one_blas_thread():
    with quiet_blas(1):
        yield


def masked(x, share=0.2, size=12):
    """The first rows moved together along the last component."""
    values, vectors = np.linalg.eigh(np.cov(x.T))
    moved = np.arange(len(x)) < share * len(x)
    return x + moved[:, None] * size * values[0] ** 0.5 * vectors[:, 0], moved


def drawn(figure, gid):
    return figure.findobj(lambda artist: artist.get_gid() == gid)


def test_gabriels_outlier_example(shared):
    fit = jb.pca(shared / "reference/papers/outlier_example.csv", ["v1", "v2"])
    fits = fit, (again := jb.refit(fit, 1))
    entries = {entry["id"]: entry["values"] for entry in expected(shared, "outlier_example")["entries"]}
    assert jb.outliers(fit, 1)["unit"].item() == entries["outlier_unit"]
    check(shared, "outlier_example", "correlations", [each.correlation[0, 1] for each in fits])
    check(shared, "outlier_example", "angles", [np.degrees(np.ptp(np.arctan2(*each.arrows.T[::-1]))) for each in fits])
    deviations = np.delete(again.reconstruct() - again.mean, again.dropped, 0)
    check(shared, "outlier_example", "deviations_without_outlier", deviations)
    assert (
        "Dropped 1 row: 3." in again.notes
        and f"from {fit.correlation[0, 1]:.3f} to {again.correlation[0, 1]:.3f}" in str(again)
    )
    assert len(drawn(jb.plot(again), "dropped")[0].get_offsets()) == 1


def test_gabriels_temperatures(shared):
    fit = jb.pca(shared / "reference/papers/temperatures.csv", rank=6)
    assert (jb.distance_distribution(fit).distances ** 2).sum() == pytest.approx(120)
    entry = next(entry for entry in expected(shared, "temperatures")["entries"] if entry["id"] == "G")
    assert_allclose(jb.t_squared(fit.view(1, 2))["t2"], 20 * (np.array(entry["values"])[:, :2] ** 2).sum(1), atol=3e-3)
    assert len(drawn(jb.plot(jb.control_chart(fit)), "limit")) == 1


def test_last_components_of_the_universities(shared):
    fit = jb.pca(shared / "reference/papers/universities.csv", standardize=True)
    rows = expected(shared, "universities")["inputs"]["rows"]
    firsts = [1 - jb.last_predictivity(fit, 6 - rank)[rows] for rank in range(1, 6)]
    check(shared, "universities", "sample_predictivities", np.transpose([*firsts, np.ones(4)]))


def test_robustbase(shared):
    r, frame = results(shared, "mcd_hbk"), pd.read_csv(shared / "reference/r/hbk.csv", index_col=0).iloc[:, :3]
    fit, plain = jb.robust_pca(frame, ddof=1), jb.pca(frame, ddof=1)
    same(fit.mean, r["fast"]["center"])
    same(fit.covariance, r["fast"]["cov"])
    for found, key in ((fit, "fast"), (fit, "deterministic"), (plain, "classical")):
        same(squares := found.distances() ** 2, r[key]["d2"])
        assert list(map(str, frame.index[squares > r["cutoff"]])) == r[key]["flagged"]
    assert np.linalg.slogdet(fit.raw_covariance / np.prod(r["fast"]["raw.cnp2"]))[1] < r["fast"]["crit"] + 1e-9
    assert (fit.n_dropped, fit.approximate) == (14, False)


def test_the_northern_plains_in_1936(showcase):
    fit = jb.pca(showcase, missing="drop")
    found = jb.outliers(fit, 200, within="station")
    plains = found.query("year == 1936 and 43 < lat < 56 and -119 < lon < -95")
    assert len(plains) > 80
    causes = jb.explain(fit, units=plains, within="station").causes.groupby("variable")["z"]
    assert set(causes.size().nlargest(2).index) == {"Feb", "Jul"}
    assert causes.max()["Feb"] < 0 < causes.min()["Jul"]


@pytest.mark.parametrize("by", ["t2", "residual", "last"])
def test_other_rankings(by, small_blocks):
    truth, fit = exact_pca(X, 5), jb.pca(X)
    t2, last = (truth.coordinates[:, :2] ** 2).sum(1), (truth.coordinates[:, 3:] ** 2).sum(1)
    residual = np.linalg.norm(truth.scores[:, 2:], axis=1)
    assert_allclose(jb.t_squared(fit), np.column_stack([t2, residual]))
    found = jb.outliers(fit, 7, by=by, last=2)
    assert_array_equal(found.index, np.argsort(-{"t2": t2, "residual": residual, "last": last}[by])[:7])
    shares = (truth.scores[:, 3:] ** 2).sum(1) / (truth.scores**2).sum(1)
    assert_allclose(found["last_predictivity"], shares[found.index])


@pytest.mark.parametrize("ddof", [0, 1])
def test_limits_of_t2(ddof):
    fit, n = jb.pca(X[:30], ddof=ddof), 30
    scale = (n - ddof) / (n - 1)
    assert jb.control_chart(fit).t2_limit == pytest.approx(scale * (n - 1) ** 2 / n * stats.beta.isf(0.01, 1, 13.5))
    new = 2 * (n + 1) * (n - 1) / (n * (n - 2)) * stats.f.isf(0.05, 2, n - 2)
    assert jb.control_chart(fit, X[30:60], alpha=0.05).t2_limit == pytest.approx(scale * new)


@pytest.mark.parametrize("options", [{}, {"rotation": "varimax", "standardize": True}])
def test_a_normal_batch_passes_the_limits_as_often_as_stated(options, small_blocks):
    fit = jb.pca(planted(60_000, 5), **options)
    chart, (t2, residual) = jb.control_chart(fit, alpha=0.02), jb.t_squared(fit).T
    over = t2 > chart.t2_limit, residual > chart.residual_limit
    assert chart.beyond == {"t2": over[0].sum(), "residual": over[1].sum(), "both": (over[0] & over[1]).sum()}
    assert_allclose(np.mean(over, 1), 0.02, rtol=0.1)
    panel, counts = chart.clouds[0][:2]
    truth = np.histogram2d(t2, np.arange(60_000), (panel.height, panel.width), panel.frame[::-1])[0]
    assert_array_equal(counts[1:-1, 1:-1], truth)


def test_the_distribution_counts_rows_with_gaps_on_their_own_freedom(small_blocks):
    fit = jb.pca(x := punched(X, 0.1))
    found, distances = jb.distance_distribution(fit), fit.distances()
    tails = stats.chi2.sf(distances**2, (x == x).sum(1))
    assert_array_equal(found.tails["found"], [(tails < alpha).sum() for alpha in found.tails.index])
    assert_array_equal(found.counts, np.histogram(distances[distances == distances], found.edges)[0])
    assert found.n_units == fit.n_units and found.expected_beyond(3) == pytest.approx((distances > 3).sum(), rel=0.1)


@pytest.mark.parametrize("options", [{}, {"standardize": True, "ddof": 1}, {"transform": "log"}])
def test_within_uses_the_pooled_covariance(options):
    values = np.log(VALUES) if "transform" in options else VALUES
    y = (values - values.groupby(STATION).transform("mean")).to_numpy()
    distances = np.sqrt((y @ np.linalg.inv(y.T @ y / (6000 - 40)) * y).sum(1))
    found = jb.outliers(fit := jb.pca(FRAME, **options), 6, within="station")
    assert_array_equal(found.index, np.argsort(-distances)[:6])
    assert_allclose(found["distance"], distances[found.index])
    assert_allclose(
        jb.outliers(fit, 1, FRAME.loc[found.index[1:]], within="station")["distance"], found["distance"].iloc[1]
    )


def test_one_wild_value_is_blamed_alone():
    x = X[:6].copy()
    x[0, 1] += 60
    x[1, [0, 3]] -= 80
    x[1, 4], x[2] = -9999, np.nan
    fit = jb.pca(X)
    found = jb.explain(fit, data=x, units=[1, 0, 2, 3])
    assert found.causes.index.tolist() == [("row 1", 0), ("row 1", 3), ("row 0", 1)]
    assert "Not explained: 1 unit" in str(found)
    for name, row, hidden in (("row 0", 0, [1]), ("row 1", 1, [0, 3, 4])):
        own = found.table.loc[name]
        for variable in range(5):
            rest = np.where(np.isin(np.arange(5), [*hidden, variable]), np.nan, x[row])
            mean, covariance, _ = condition_on_observed(rest, fit.mean, fit.covariance)
            assert own["expected"][variable] == pytest.approx(mean[variable])
            assert own["high"][variable] - mean[variable] == pytest.approx(2 * covariance[variable, variable] ** 0.5)
    assert np.isnan(found.table.loc[("row 1", 4), "observed"])
    squares = (found.table[["contribution", "residual"]] ** 2).groupby("unit", sort=False).sum()
    assert_allclose(squares, np.column_stack([found.units["t2"], found.units["residual"] ** 2]))
    assert_allclose(found.table.loc["row 0", "contribution"], fit.components @ fit.coordinates(x)[0])


def test_expected_values_are_in_the_variables_own_units():
    frame = FRAME.copy()
    frame.loc[700, "c"] += 70
    found = jb.explain(jb.pca(frame, transform="log"), 1, within="station")
    assert found.causes.index.tolist() == [("4", "c")]
    assert_array_equal(found.table["observed"], frame.iloc[700, :5])
    assert found.causes["expected"].item() == pytest.approx(FRAME.loc[700, "c"], abs=8)


def test_a_wide_table_is_judged_off_its_plane():
    x = with_spectrum(40, 60, [50, 30]) + np.random.default_rng(1).standard_normal((40, 60))
    fit, new = jb.pca(x), x[:3].copy()
    new[1, 17] += 30
    assert jb.explain(fit, data=new, units=jb.outliers(fit, 1, new, by="residual")).causes.index[0] == ("row 1", 17)
    assert jb.control_chart(fit, new).beyond["residual"] == 1
    assert_allclose(jb.refit(fit, units=[0]).eigenvalues, exact_pca(x[1:]).eigenvalues[:-1])


@pytest.mark.parametrize("options", [{"standardize": True}, {"weights": "w"}, {"anomalies": "station"}])
def test_a_refit_is_the_fit_of_the_other_rows(options, tmp_path):
    frame = FRAME.assign(w=1 + STATION % 3)
    fit = jb.pca(frame, list("abcde"), **options)
    first = jb.refit(fit, alpha=0.01)
    assert_array_equal(first.dropped, np.sort(jb.outliers(fit, 200).query("probability < 0.01").index))
    again = jb.refit(first, 3)
    truth = jb.pca(frame.drop(again.dropped), list("abcde"), **options)
    assert again.n_units == truth.n_units == first.n_units - 3 == 6000 - again.n_dropped
    assert_allclose(again.covariance, truth.covariance, rtol=1e-8)
    assert again.treatment == truth.treatment and "weight 0" not in str(again)
    loaded = jb.load(jb.save(again, tmp_path / "fit.npz"))
    assert str(loaded) == str(again) and loaded.dropped.tolist() == again.dropped.tolist()


@given(st.lists(st.booleans(), min_size=2, max_size=60), st.data())
def test_dropped_rows_survive_any_cut(flags, data):
    flags, cut = np.array(flags), data.draw(st.integers(1, len(flags) - 1))
    dropped = Dropped.of_runs([pack(0, flags[:cut]), pack(cut, flags[cut:])], len(flags))
    assert_array_equal(dropped.rows(), np.flatnonzero(flags))
    rest = Dropped.of_rows(dropped.rows(), len(flags)).cut(cut, len(flags))
    assert_array_equal(rest.to_numpy()[:, 0], ~flags[cut:])
    assert_array_equal(rest.take(np.arange(rest.n_rows)).to_numpy(), rest.to_numpy())


@pytest.mark.parametrize("standardize", [False, True])
def test_an_inflated_spectrum_is_that_of_another_divisor(standardize):
    found = inflated(jb.pca(X, standardize=standardize).spectrum, 1.5, standardize)
    for name, truth in vars(jb.pca(X, standardize=standardize, ddof=2000).spectrum).items():
        if isinstance(truth, np.ndarray):
            assert_allclose(getattr(found, name), truth, atol=1e-10)


@pytest.mark.parametrize("case", ["plain", "sampled", "gaps", "few complete", "float32", "collinear", "weights"])
def test_the_robust_fit_is_not_fooled_by_masking(case, monkeypatch, small_blocks):
    x, moved = masked(X[:, :4] if case == "collinear" else X, 0.3, 14)
    data, options = x, {}
    if case == "sampled":
        monkeypatch.setattr(robust, "MOST_SEARCHED", 1000)
    elif case == "gaps":
        data = np.nan_to_num(punched(x, 0.05), nan=-9999)
    elif case == "few complete":
        data = np.where(
            (np.arange(6000)[:, None] % 5 == np.arange(5)) & (np.arange(6000)[:, None] % 150 > 0), np.nan, x
        )
        data[moved] += 100
    elif case == "float32":
        data = (x + 101_037).astype("float32")
    elif case == "collinear":
        data = np.column_stack([x, x[:, :2].mean(1)])
    elif case == "weights":
        options = {"weights": np.arange(6000) % 3}
    fit, whole = jb.robust_pca(data, **options), (data > 0).all(1) | (case == "few complete")
    limit = stats.chi.isf(1e-8, fit.distance_rank)
    assert not (jb.pca(data).distances()[moved] > limit).any() or case == "few complete"
    assert_array_equal((fit.distances() > limit)[whole], moved[whole])
    if case == "gaps":  # A gap can hide all that is wrong with a row, so each of the two steps is checked alone.
        assert_allclose(fit.raw_mean, x[~moved].mean(0), atol=0.4)
        rows = np.where(data > 0, data, np.nan)
        raw = np.array([condition_on_observed(row, fit.raw_mean, fit.raw_covariance)[2] for row in rows])
        kept = jb.pca(data, weights=1.0 * (raw <= stats.chi.isf(0.025, (data > 0).sum(1))))
        assert_allclose(
            fit.covariance, kept.covariance * 0.975 / stats.chi2.cdf(stats.chi2.ppf(0.975, 5), 7), rtol=1e-3
        )
    else:
        assert_allclose(fit.std[:4], x[~moved].std(0)[:4], rtol=0.04)
    assert fit.approximate == (case in ("sampled", "few complete")) == ("approximate" in str(fit))


@pytest.mark.parametrize(("width", "share"), [(12, 0.45), (30, 0.2)])
def test_the_search_finds_the_batch_where_no_random_start_is_clean(width, share):
    x, moved = masked(planted(3000, width), share, 25)
    assert not moved[least_determinant(standardized(x), subset_size(3000, width, 0.5), 0, 1e-4)].any()


def test_a_robust_fit_saves_and_works_within_groups(tmp_path):
    frame = FRAME.copy()
    frame.loc[::25, "b"] += 60
    fit = jb.robust_pca(frame, support=0.75, weights=np.ones(6000))
    assert set(jb.outliers(fit, 240, within="station").index) == set(range(0, 6000, 25))
    loaded = jb.load(jb.save(fit, tmp_path / "fit.npz"))
    assert str(loaded) == str(fit) and str(fit).startswith("Robust PCA")
    assert_array_equal(loaded.distances(frame), fit.distances())
    assert drawn(jb.plot(fit, data=frame[:50]), "tolerance")


def answers(data, **options):
    fit = jb.pca(data, list("abcde"), **options)
    return [
        jb.robust_pca(data, list("abcde"), **options).eigenvalues,
        jb.refit(fit, alpha=0.05, within="station").eigenvalues,
        jb.control_chart(fit).clouds[1].counts,
        jb.distance_distribution(fit).tails,
        jb.explain(fit, 2, within="station").table.astype(float),
    ]


@pytest.mark.parametrize("where", ["dask", "parquet", "accelerator"])
def test_the_same_answers_everywhere(where, request, monkeypatch, tmp_path):
    frame = FRAME.assign(w=1 + STATION % 3)
    truth, data = answers(frame, weights="w"), frame
    if where == "dask":
        data = dd.from_pandas(frame, 7)
        monkeypatch.setattr(PartitionedStore, "pieces", lambda *_: pytest.fail("Rows were brought to the client."))
    elif where == "parquet":
        request.getfixturevalue("small_blocks")
        frame.to_parquet(data := tmp_path / "x.parquet", row_group_size=1111)
    else:
        request.getfixturevalue("as_accelerator")
    for found, wanted in zip(answers(data, weights="w"), truth, strict=True):
        assert_allclose(found, wanted, rtol=1e-8, atol=1e-9)


def test_figures_keep_names_as_text_and_count_what_they_clip():
    frame = VALUES[:200].rename(columns={"a": r"$\x$"}).assign(name=[rf"$\u{row}$" for row in range(200)])
    fit, new = jb.pca(frame), frame.assign(b=frame["b"] + 1e4 * (frame.index == 3))
    figures = [jb.plot(verb(fit, data=new)) for verb in (jb.control_chart, jb.explain, jb.distance_distribution)]
    for figure in figures:
        figure.draw_without_rendering()
    assert [len(marks.get_offsets()) for marks in drawn(figures[0], "clipped")] == [1, 1, 1]
    assert figures[1].axes[0].get_title("left").startswith(r"$\u3$")
    assert "Past the end of the histogram: 1 unit." in drawn(figures[2], "caption")[0].get_text()


def test_commands(tmp_path, capsys):
    FRAME.to_parquet(path := tmp_path / "x.parquet")

    def run(words):
        assert main([words.split()[0], str(path), *words.split()[1:], "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    fit, rows = jb.pca(FRAME), run("outliers -k 3 --within station")["outliers"]
    assert [row["row"] for row in rows] == jb.outliers(fit, 3, within="station").index.tolist()
    assert run("control --last 2")["beyond"] == jb.control_chart(fit).beyond
    assert run("control --distances")["largest"] == pytest.approx(fit.distances().max())
    assert run("robust-pca --support 0.8")["n_dropped"] == jb.robust_pca(FRAME, support=0.8).n_dropped


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: jb.outliers(fit, within="staton"), "Did you mean 'station'"),
        (lambda fit: jb.outliers(fit, within="a"), "one of the fit's variables"),
        (lambda fit: jb.outliers(jb.pca(FRAME.assign(id=range(6000))), within="id"), "too few to estimate"),
        (lambda fit: jb.outliers(jb.merge(fit, fit), data=FRAME, within="station"), "no rows of its own"),
        (lambda fit: jb.outliers(fit, last=5), "too many"),
        (lambda fit: jb.outliers(fit.view(1, 2, 3, 4, 5), by="residual"), "no residuals"),
        (lambda fit: jb.last_predictivity(jb.pca(FRAME, rotation="varimax")), "last components"),
        (lambda fit: jb.control_chart(fit, alpha=5), "not a probability"),
        (lambda fit: jb.control_chart(jb.factor_analysis(FRAME, rank=1)), "needs a fit from `pca`"),
        (lambda fit: jb.refit(fit), "one of k=, units= and alpha="),
        (lambda fit: jb.refit(fit, 6000), "too few to fit"),
        (lambda fit: jb.robust_pca(X, support=0.3), "support=0.3"),
        (lambda fit: jb.robust_pca(np.zeros((9, 300))), "up to 256 variables"),
        (lambda fit: jb.robust_pca(X[:11]), "at least 12 units"),
        (lambda fit: jb.robust_pca(FRAME.assign(c=FRAME["c"] * (STATION < 10))), "one value of 'c'"),
        (lambda fit: jb.robust_pca(FRAME.assign(c=FRAME["a"] + FRAME["c"] * (STATION < 10))), "among 'a', 'c'"),
    ],
)
def test_errors(call, words):
    with pytest.raises(ValueError, match=words):
        call(jb.pca(FRAME))
