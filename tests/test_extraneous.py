"""Supplementary variables, categories and units, and J-shaped variables."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import jaxbiplot as jb
from oracle import planted
from test_r_packages import results, same

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(planted(5000, 4, offset=101325), columns=list("abcd"))
FRAME = FRAME.assign(kind=np.where(FRAME.a > 101325, "high", "low"), decade=RANDOM.integers(3, size=5000), copy=FRAME.b)
ACTIVE = list("abcd")


def drawn(figure, gid):
    return [artist for artist in figure.axes[0].get_children() if artist.get_gid() == gid]


@pytest.mark.parametrize("name", ["pca_decathlon", "pca_decathlon_unscaled", "pca_decathlon_weighted"])
def test_factominer(shared, name):
    r, frame = results(shared, name), pd.read_csv(shared / "reference/r/decathlon.csv", index_col=0)[:36]
    options = {"weights": r.get("row.w"), "column_weights": r.get("col.w"), "standardize": "unscaled" not in name}
    found = jb.supplementary(jb.pca(frame, rank=5, supplementary=["Rank", "Points", "Competition"], **options))
    same(found.arrows, r["quanti.sup"]["coord"], signs=True)
    same(found.correlations, r["quanti.sup"]["cor"], signs=True)
    same(found.variables["predictivity"], np.sum(r["quanti.sup"]["cos2"]["values"], 1))
    same(found.scores, r["quali.sup"]["coord"], signs=True)
    same(found.test_values, r["quali.sup"]["v.test"], signs=True)
    same(found.categories["length"], r["quali.sup"]["dist"])
    same(found.categories["predictivity"], np.sum(r["quali.sup"]["cos2"]["values"], 1))
    same(found.correlation_ratios, r["quali.sup"]["eta2"])


@pytest.mark.parametrize("weights", [None, np.arange(5000) % 3])
@pytest.mark.parametrize("options", [{}, {"standardize": True, "ddof": 1}, {"rotation": "varimax"}])
def test_a_copy_lands_on_its_original(weights, options, small_blocks):
    fit = jb.pca(FRAME, ACTIVE, weights=weights, **options)
    found = jb.supplementary(fit, "copy")
    assert found.arrows.to_numpy()[0] == pytest.approx(fit.arrows[1])
    assert found.variables["predictivity"].item() == pytest.approx(fit.axis_predictivity[1])
    figure = jb.plot(fit, supplementary="copy", extra_units=FRAME[:3])
    assert drawn(figure, "extra arrow")[0]._posA_posB[1] == pytest.approx(drawn(figure, "arrow")[1]._posA_posB[1])
    assert drawn(figure, "extra points")[0].get_offsets().data == pytest.approx(fit.coordinates()[:3].to_numpy())


@pytest.mark.parametrize("lazy", [False, True])
def test_crossed_categories_and_gaps(lazy):
    frame = FRAME.assign(x=FRAME.a.where(FRAME.a > 101320, -9999), kind=FRAME.kind.mask(FRAME.index % 9 == 0))
    fit = jb.pca(dd.from_pandas(frame, 3) if lazy else frame, ACTIVE)
    found, points = jb.supplementary(fit, ["x", ("kind", "decade")], categorical="decade"), fit.coordinates(frame)
    crossed = points.groupby([frame.kind, frame.decade]).mean()
    assert found.coordinates.loc["kind x decade"].to_numpy() == pytest.approx(crossed.to_numpy())
    assert found.coordinates.index[[0, -1]].tolist() == [("kind x decade", "high x 0"), ("decade", 2)]
    seen = frame.x > 0
    slopes = np.linalg.lstsq(points[seen].assign(one=1), frame.x[seen])[0]
    assert found.arrows.loc["x"].to_numpy() == pytest.approx(slopes[:2])
    assert "high x 0" in repr(found)


def test_j_shapes_and_the_zero_vector():
    z = planted(4000, 3) / 5
    frame = pd.DataFrame(
        {
            "log": np.exp(z[:, 0] / z[:, 0].std()),
            "root": (z[:, 1] / z[:, 1].std() + 2).clip(0) ** 2,
            "even": 50 + z[:, 2],
        }
    )
    fit = jb.pca(frame.assign(root=frame.root.mask(frame.index < 9, -9999)))
    found = jb.shapes(fit)
    assert found.transform == {"log": "log", "root": "sqrt"}
    assert not jb.shapes(jb.pca(frame, transform=found.transform)).transform
    assert found.zero == pytest.approx(fit.coordinates(np.zeros((1, 3)))[0])
    assert drawn(jb.plot(fit, zero=True), "extra points")[0].get_offsets().data[0] == pytest.approx(found.zero)


@pytest.mark.parametrize("setting", ["small_blocks", "as_accelerator"])
def test_columns_are_placed_from_short_blocks_and_on_a_gpus_path(request, setting):
    request.getfixturevalue(setting)
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.standard_normal((700, 3)) @ random.standard_normal((3, 3000)))
    frame = frame.assign(lat=frame[0] + random.standard_normal(700), zone=random.choice(list("abc"), 700))
    weights = random.random(700)
    fit = jb.pca(frame, weights=weights)
    placed, points = jb.supplementary(fit, ["lat", "zone"]), fit.coordinates().to_numpy()
    means = [np.average(points[rows], 0, weights[rows]) for rows in (frame["zone"] == zone for zone in "abc")]
    covariance = np.cov(points.T, frame["lat"], aweights=weights, ddof=0)
    np.testing.assert_allclose(placed.coordinates, means, atol=1e-9)
    np.testing.assert_allclose(placed.arrows.loc["lat"], np.linalg.solve(covariance[:2, :2], covariance[:2, 2]))
