"""CA, MCA, FAMD and MFA on every kind of table, with gaps, weights and new data."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxbiplot as jb
from jaxbiplot.cli import main
from jaxbiplot.tables import derived, factors
from jaxbiplot.tables.partitioned import PartitionedStore
from oracle import aligned


def survey(rows, seed=0):
    random = np.random.default_rng(seed)
    z = random.standard_normal((rows, 1)) + random.standard_normal((rows, 7))
    words = {name: np.array(["low", "mid", "top"])[np.digitize(z[:, k], [-0.5, 0.7])] for k, name in enumerate("abc")}
    return pd.DataFrame(words | {name: 288 + z[:, k] for k, name in enumerate("stuv", 3)})


FRAME = survey(400)
COUNTS = pd.DataFrame(np.random.default_rng(1).poisson(9, (400, 4)), columns=list("stuv"))
BLOCKS = {"words": list("abc"), "first": ["s", "t"], "second": ["u", "v"]}
METHODS = {
    "ca": (COUNTS, jb.ca),
    "mca": (FRAME[list("abc")], jb.mca),
    "famd": (FRAME, jb.famd),
    "mfa": (FRAME, lambda data, **options: jb.mfa(data, BLOCKS, **options)),
}
every_method = pytest.mark.parametrize(("frame", "method"), METHODS.values(), ids=METHODS)


def dense_mca(frame):
    """Inertias, scores and chi-square distances, from the indicator matrix itself."""
    z = pd.get_dummies(frame.astype(object).fillna("~")).to_numpy(float) / frame.shape[1]
    y = (z - z.mean(0)) / np.sqrt(z.mean(0))
    u, s, _ = np.linalg.svd(y, full_matrices=False)
    return s**2 / len(y), (u * s)[:, :2], np.linalg.norm(y, axis=1)


def check_mca(fit, frame):
    inertias, scores, distances = dense_mca(frame)
    assert_allclose(fit.eigenvalues, inertias[: len(fit.eigenvalues)], atol=1e-12)
    assert_allclose(aligned(fit.coordinates(), scores), scores, atol=1e-9)
    assert_allclose(fit.distances(), distances)


@given(st.integers(0, 1000), st.sampled_from([str, "category", object]))
def test_mca_is_the_ca_of_the_indicators(seed, dtype):
    frame = survey(60, seed)[list("abc")].astype(dtype)
    check_mca(jb.mca(frame), frame)


@pytest.mark.parametrize("kind", ["arrow", "polars", "parquet", "csv", "array"])
def test_containers_with_missing_values(kind, tmp_path):
    frame = FRAME[list("abc")].copy()
    frame.loc[::7, "b"] = None
    frame.astype("category").to_parquet(tmp_path / "parquet.parquet", row_group_size=90)
    frame.to_csv(tmp_path / "csv.csv", index=False)
    codes = np.column_stack([pd.factorize(frame[name], sort=True)[0] for name in frame])
    sources = {"arrow": pa.table(frame), "polars": pl.from_pandas(frame), "array": np.where(codes < 0, -9999, codes)}
    fit = jb.mca(sources.get(kind, tmp_path / f"{kind}.{kind}"))
    check_mca(fit, frame)
    assert fit.variables[6].endswith("=(missing)")
    assert "category of their own" in repr(fit)


def test_dropping_and_refusing_missing_values():
    frame = FRAME[list("abc")].copy()
    frame.loc[:9, "b"] = None
    fit = jb.mca(frame, missing="drop")
    assert fit.account.left_out == 10
    assert fit.coordinates()[:10].isna().all(axis=None)
    assert_allclose(fit.coordinates()[10:], jb.mca(frame[10:]).coordinates())
    with pytest.raises(ValueError, match="'b' has missing values"):
        jb.mca(frame, missing="error")


@pytest.mark.parametrize("path", ["small_blocks", "as_accelerator"])
def test_a_category_first_met_in_the_last_block(path, request, monkeypatch):
    request.getfixturevalue(path)
    monkeypatch.setattr(factors, "_RUN", 1000)
    monkeypatch.setattr(factors, "BLOCK_BYTES", 0)
    monkeypatch.setattr(derived.DerivedPiece, "to_numpy", lambda *_: pytest.fail("Indicators were built."))
    frame = survey(5000)[list("abc")]
    frame.loc[4999, "b"] = "new"
    check_mca(jb.mca(frame), frame)


@every_method
def test_weights_count_as_repeats_and_new_rows_land_on_their_copies(frame, method):
    weights = np.arange(400) % 3
    fit, repeated = method(frame, weights=weights), method(frame.loc[frame.index.repeat(weights)])
    assert_allclose(fit.eigenvalues, repeated.eigenvalues, atol=1e-12)
    assert_allclose(fit.project(), repeated.project(frame), atol=1e-9)
    assert_allclose(fit.project(frame.iloc[5:6, ::-1]), fit.project()[5:6])
    assert_allclose(fit.unit_contributions().sum(), 1)
    assert_allclose(method(frame.assign(w=weights), weights="w", rank=3).explained, fit.explained, atol=1e-12)


@pytest.mark.parametrize("weights", [None, 1 + np.arange(400) % 3])
def test_supplementary_copies_of_columns_land_on_them(weights):
    fit = jb.ca(COUNTS.assign(copy=3 * COUNTS["t"]), supplementary="copy", weights=weights)
    assert_allclose(fit.supplementary_columns.loc["copy", fit.names], fit.arrows[1])
    fit = jb.mca(FRAME.assign(copy=FRAME["a"]), list("abc"), weights=weights)
    assert_allclose(jb.supplementary(fit, "copy").coordinates, fit.arrows[:3])
    copies = FRAME.assign(s2=FRAME["s"], t2=FRAME["t"])
    fit = jb.famd(copies, list(FRAME), weights=weights)
    extra = jb.supplementary(fit, ["a", "s2", ("a", "b")])
    assert_allclose(extra.arrows, fit.arrows[9:10])
    assert_allclose(extra.scores.loc["a"], fit.centroids[:3])
    assert len(extra.scores.loc["a x b"]) == 9
    fit = jb.mfa(copies, BLOCKS | {"copy": ["s2", "t2"]}, supplementary="copy", weights=weights)
    assert_allclose(fit.block_coordinates.loc["copy"], fit.block_coordinates.loc["first"])
    assert fit.rv.loc["copy", "first"] == pytest.approx(1)


def test_an_unseen_category_pulls_nowhere():
    fit, rows = (
        jb.mca(FRAME[list("abc")]),
        pd.DataFrame({"a": ["low", "mid", "top", "new", None], "b": "mid", "c": "top"}),
    )
    found = fit.coordinates(rows).to_numpy()
    assert_allclose(found[3:], [fit.mean[:3] @ found[:3]] * 2)
    with pytest.raises(ValueError, match="no column 'c'"):
        fit.coordinates(rows[["a", "b"]])


def test_identifiers():
    frame = FRAME.assign(who=[f"p{k}" for k in range(400)])
    assert "identifiers: who" in repr(jb.famd(frame))
    with pytest.raises(ValueError, match=r"'who' has 400 categories.*identifier"):
        jb.mca(frame, ["a", "who"])
    with pytest.raises(ValueError, match=r"'key' has .* identifier"):
        jb.mca(pd.DataFrame({"key": np.arange(20_000) // 2, "b": 1}), categorical="key")


def test_classes():
    frame = FRAME[list("ast")].assign(s=FRAME["s"].mask(FRAME.index < 5, -9999))
    fit = jb.mca(frame, classes={"s": [287.5, 289], "t": 2})
    assert fit.variables[3:7] == ("s≤287.5", "s=(287.5, 289]", "s>289", "s=(missing)")
    assert_allclose(fit.mean[7:], 0.5, atol=0.006)
    cut = pd.cut(frame["s"], [0, 287.5, 289, 999]), frame["t"] > fit.derivation.factors[2].levels[0]
    check_mca(fit, frame.assign(s=cut[0], t=cut[1]))
    assert_allclose(fit.coordinates(frame[:1].assign(s=-999.0)), fit.coordinates()[:1])


def test_a_long_table():
    counts = FRAME.groupby(["a", "b"]).size().reset_index(name="n")
    wide = jb.ca(pd.crosstab(FRAME["a"], FRAME["b"]))
    for fit in (jb.ca(FRAME, rows="a", columns="b"), jb.ca(counts, rows="a", columns="b", weights="n")):
        pd.testing.assert_frame_equal(fit.project(), wide.project(), check_index_type=False)
        assert_allclose(fit.chi_square, wide.chi_square)


def test_numbers_with_gaps_codes_and_a_transform():
    gaps = FRAME.assign(s=FRAME["s"].mask(FRAME.index % 10 == 0))
    fit = jb.famd(gaps.fillna({"s": -9999}), transform={"t": "log"})
    plain = jb.famd(gaps.assign(t=np.log(gaps["t"])))
    assert fit.account.with_gaps == 40
    assert_allclose(fit.project(), plain.project(), atol=1e-6)
    assert_allclose(fit.reconstruct()["t"], np.exp(plain.reconstruct()["t"]))
    assert_allclose(fit.eigenvalues[:2], jb.famd(FRAME).eigenvalues[:2], rtol=0.03)
    fit = jb.mfa(gaps, BLOCKS)
    assert_allclose(fit.partial_scores().to_numpy().reshape(400, 3, 2).mean(1), fit.scores(), atol=1e-9)


def test_float32_blocks_at_an_offset():
    single = (survey(70_000)[list("stuv")].to_numpy() + 101_037).astype("float32")
    fit, truth = (jb.mfa(x, {"p": [0, 1], "q": [2, 3]}) for x in (single, single.astype(float)))
    assert_allclose(fit.eigenvalues, truth.eigenvalues, rtol=1e-6)
    assert fit.partial_scores().dtype == "float32"
    assert_allclose(fit.partial_scores(), truth.partial_scores(), atol=1e-4)


def test_consensus():
    fit = jb.mfa(FRAME, BLOCKS)
    partial = fit.partial_scores().to_numpy().reshape(400, 3, 2)
    within = ((partial - partial.mean(1, keepdims=True)) ** 2).sum(2).mean(1)
    found, order = jb.consensus(fit, 3), np.argsort(-within)
    assert found.index.tolist() == [*order[:3], *order[-3:]]
    assert_allclose(found["disagreement"], within[found.index])
    assert_allclose(found[fit.names], fit.scores().loc[found.index])
    assert 1 <= fit.eigenvalues[0] <= 3


@every_method
def test_saving_outliers_export_and_dask(frame, method, tmp_path, monkeypatch):
    fit = method(frame)
    rows = fit.project()
    loaded = jb.load(jb.save(fit, tmp_path / "fit.npz"))
    assert (repr(loaded), loaded.to_dict()) == (repr(fit), json.loads(json.dumps(fit.to_dict())))
    assert_allclose(pd.read_parquet(jb.export(loaded, tmp_path / "rows.parquet", frame)), rows)
    assert_allclose(jb.outliers(fit, 5)["distance"], rows["distance"].nlargest(5))
    monkeypatch.setattr(PartitionedStore, "pieces", lambda *_: pytest.fail("Rows were brought to the client."))
    lazy = method(dd.from_pandas(frame, 3))
    assert_allclose(lazy.project().compute(), rows, atol=1e-9)
    assert_allclose(jb.outliers(lazy, 5)["distance"], rows["distance"].nlargest(5))
    if fit.method == "mfa":
        assert_allclose(jb.consensus(lazy), jb.consensus(fit), atol=1e-9)


def drawn(figure, gid):
    return [artist for artist in figure.axes[0].get_children() if artist.get_gid() == gid]


def test_maps():
    fit = jb.mca(FRAME[list("abc")])
    figure = jb.plot(fit, color="a")
    assert_allclose(drawn(figure, "categories")[0].get_offsets(), fit.arrows)
    assert_allclose(drawn(figure, "units")[0].get_offsets(), fit.coordinates())
    assert not drawn(figure, "arrow")
    fit = jb.mfa(FRAME, BLOCKS)
    figure, ends = jb.plot(fit, scaling="jk", partial=1), jb.consensus(fit, 1).sort_index()
    tips = np.array([line.get_xydata()[1] for line in drawn(figure, "partial")])
    assert_allclose(tips.reshape(3, 2, 2).transpose(1, 0, 2).reshape(2, 6), ends[fit.partial_names])
    assert_allclose(drawn(figure, "categories")[0].get_offsets(), fit.centroids[:9])
    assert len(drawn(figure, "arrow")) == 4
    assert_allclose(drawn(jb.block_plot(fit), "rv")[0].get_array(), fit.rv)


def test_the_loading_plot_shows_correlations():
    numbers = FRAME[list("stuv")] * [1, 2, 3, 4]
    fit = jb.pca(numbers)
    tips = [arrow._posA_posB[1] for arrow in drawn(jb.loading_plot(fit), "arrow")]
    assert_allclose(tips, np.corrcoef(numbers.T, fit.scores().T)[:4, 4:])


def test_rules_for_the_number_of_dimensions():
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((400, 4)) @ np.eye(4))[0]
    basis = np.linalg.qr(basis - basis.mean(0))[0]
    found = jb.dimensions(jb.pca(basis * np.sqrt([55, 26, 10, 9])))
    assert found.rules.to_dict() == {"elbow": 2, "80% of the variance": 2, "above average": 2, "broken stick": 1}
    assert_allclose(found.table["broken_stick"], np.array([25, 13, 7, 3]) / 48)
    assert_allclose(jb.plot(found).axes[0].lines[0].get_ydata(), [0.55, 0.26, 0.1, 0.09])
    fit = jb.mca(FRAME[list("abc")])
    assert jb.dimensions(fit).rules["above average"] == (fit.eigenvalues > 1 / 3).sum()
    assert "above average" not in jb.dimensions(jb.mfa(FRAME, BLOCKS)).rules


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jb.ca(COUNTS - 5), "'.' has the value -"),
        (lambda: jb.ca(COUNTS.mask(COUNTS == 3)), "an empty cell"),
        (lambda: jb.ca(FRAME[["a", "b"]]), "rows= and columns="),
        (lambda: jb.ca(FRAME, rows="a"), "two different labels"),
        (lambda: jb.mca(FRAME[["a", "b"]][:1]), "1 row"),
        (lambda: jb.mca(pd.DataFrame({"a": ["x"] * 5})), "two categories"),
        (lambda: jb.mca(FRAME, classes={"a": 3}), "does not hold numbers"),
        (lambda: jb.mca(FRAME, classes={"s": [2, 1]}), "that rise"),
        (lambda: jb.mca(FRAME[list("abc")], rank=7), "only 6 dimensions"),
        (lambda: jb.mfa(FRAME, {"x": ["s"], "y": ["s", "t"]}), "'s' is in more than one block"),
        (lambda: jb.mfa(FRAME, {"x": ["s", "t"]}), "at least 2"),
        (lambda: jb.mfa(FRAME, {"x": ["s"], "y": ["tt"]}), "no column 'tt'"),
        (lambda: jb.consensus(jb.famd(FRAME)), "from `famd`"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_commands(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_parquet("t.parquet")

    def run(line):
        assert main([*line.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    found = run("mca t.parquet --variables a,b,c --dimensions --save fit.npz")
    assert_allclose(found["eigenvalues"], jb.mca(FRAME[list("abc")]).eigenvalues)
    assert found["dimensions"][0]["rule"] == "elbow"
    assert main(["project", "fit.npz", "t.parquet", "-o", "rows.csv"]) == 0
    assert_allclose(pd.read_csv("rows.csv")[["Dim1", "Dim2"]], jb.load("fit.npz").coordinates(FRAME))
    assert run("mca t.parquet --variables a,s --classes s=287:289")["variables"][-1] == "s>289"
    assert run("ca t.parquet --rows a --columns b")["chi_square"][1] == 4
    assert_allclose(run("famd t.parquet")["eigenvalues"], jb.famd(FRAME).eigenvalues)
    found = run("mfa t.parquet --block words=a,b,c --block first=s,t --block second=u,v --consensus 2")
    assert_allclose(found["rv"]["values"], jb.mfa(FRAME, BLOCKS).rv)
    assert len(found["consensus"]) == 4


@pytest.mark.parametrize("missing", ["fit", "drop"])
def test_mca_of_many_categories_a_variable(missing):
    random = np.random.default_rng(0)
    codes = (random.integers(25, size=(3000, 1)) + random.integers([4, 9, 15], size=(3000, 3))).astype(str)
    frame = "c" + pd.DataFrame(codes, columns=list("abc"))
    frame.loc[::9, "b"] = None
    repeats = random.integers(0, 3, 3000)
    kept = frame if missing == "fit" else frame.dropna()
    inertias, _, distances = dense_mca(kept)
    fit = jb.mca(frame, missing=missing)
    assert_allclose(fit.eigenvalues[:20], inertias[:20])
    assert_allclose(fit.distances().dropna(), distances)
    repeated = dense_mca(kept.loc[kept.index.repeat(repeats[kept.index])])[0]
    assert_allclose(jb.mca(frame, missing=missing, weights=repeats).eigenvalues[:20], repeated[:20])


@pytest.mark.parametrize("rows", [0, 1])
def test_ca_of_too_few_rows_with_counts(rows):
    with pytest.raises(ValueError, match="fewer than 2 rows with any count"):
        jb.ca(COUNTS.mul(np.arange(400) < rows, axis=0))


def test_mixed_data_with_numbers_as_large_as_fill_values_can_be():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": random.normal(size=300), "b": random.normal(size=300), "c": random.choice(list("xyz"), 300)}
    )
    pascals = frame.assign(a=101325 + 500 * frame["a"], b=85000 + 300 * frame["b"])
    assert_allclose(jb.famd(pascals).eigenvalues, jb.famd(frame).eigenvalues, atol=1e-9)
