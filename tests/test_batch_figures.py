"""Outlines, the figures of batches, and their commands."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path
from numpy.testing import assert_allclose
from scipy.spatial import ConvexHull

import jaxbiplot as jb
from batch_data import as_frame, grouped, network
from jaxbiplot.analysis.outlines import bag, hull
from jaxbiplot.cli import main


def drawn(figure, gid):
    return figure.findobj(lambda artist: artist.get_gid() == gid)


def caption(figure):
    return " ".join(drawn(figure, "caption")[0].get_text().split())


@pytest.fixture(scope="module")
def large():
    x, labels = grouped(70_000, groups=2)
    fit = jb.pca(x)
    return fit, labels, [fit.coordinates()[labels == k] for k in range(2)]


def test_ellipses_have_each_groups_covariance(large):
    fit, labels, clouds = large
    for patch, points in zip(drawn(jb.plot(fit, labels, outline="ellipse"), "outline"), clouds, strict=True):
        y = patch.get_xy() - points.mean(0)
        assert_allclose((y @ np.linalg.inv(np.cov(points.T, ddof=0)) * y).sum(1), 1, rtol=1e-8)


def test_hulls_are_exact(large):
    fit, labels, clouds = large
    for patch, points in zip(drawn(jb.plot(fit, labels, outline="hull"), "outline"), clouds, strict=True):
        assert_allclose(np.sort(patch.get_xy()[:-1], 0), np.sort(points[ConvexHull(points).vertices], 0), atol=1e-12)


def test_bags_hold_their_share(large):
    fit, labels, clouds = large
    figure = jb.plot(fit, labels, outline="bag", coverage=0.8)
    for patch, points in zip(drawn(figure, "outline"), clouds, strict=True):
        assert Path(patch.get_xy()).contains_points(points).mean() == pytest.approx(0.8, abs=0.01)
    assert "deepest 80% of each group" in caption(figure)


def test_weights_and_degenerate_groups():
    points = np.random.default_rng(0).standard_normal((40, 2))
    times = np.arange(40) % 3 + 1
    assert_allclose(bag(points, times * 1.0, 0.6), bag(points.repeat(times, 0), np.ones(times.sum()), 0.6), atol=1e-9)
    assert hull(np.outer(np.arange(5000.0), [1, 2])).tolist() == [[0, 0], [4999, 9998]]
    assert bag(points[:1], np.ones(1), 0.5).tolist() == [points[0].tolist()] * 2


@pytest.mark.parametrize("options", [{"outline": "box"}, {"outline": "bag", "coverage": 95}, {"coverage": 0.5}])
def test_bad_outlines_are_refused(large, options):
    with pytest.raises(ValueError, match=r"outline=|coverage="):
        jb.plot(large[0], **options)


def test_the_canonical_biplot_has_circles_and_regions():
    frame = as_frame(*grouped(groups=3))
    fit, priors = jb.cva(frame, "kind"), [0.7, 0.2, 0.1]
    figure = jb.plot(fit, regions=True, priors=priors, axes=True)
    assert_allclose([circle.radius for circle in drawn(figure, "circle")], jb.manova(fit).radii)
    assert_allclose([circle.center for circle in drawn(figure, "circle")], fit.centroids)
    inside = [Path(region.get_xy()).contains_points(fit.coordinates()) for region in drawn(figure, "region")]
    shown = np.any(inside, 0)
    assert shown.mean() > 0.99
    assert (np.argmax(inside, 0) == jb.classify(fit, priors=priors)["group"].cat.codes)[shown].all()
    assert not drawn(jb.plot(fit, circles=False), "circle")


def test_two_groups_are_drawn_as_histograms():
    x, labels = grouped(groups=2)
    fit = jb.cva(x, np.array(["$x_1$", "<b>"])[labels])
    figure = jb.plot(fit)
    for patch, center in zip(drawn(figure, "histogram"), fit.centroids[:, 0], strict=True):
        density, edges, _ = patch.get_data()
        assert (density * np.diff(edges)) @ (edges[1:] + edges[:-1]) / 2 == pytest.approx(center, abs=0.05)
    assert_allclose([bar.get_width() for bar in drawn(figure, "arrow")], fit.arrows[:, 0])
    assert not next(text for text in figure.axes[0].texts if text.get_text() == "$x_1$").get_parse_math()


def test_h_plots_share_one_scale():
    batches = jb.batches(as_frame(*grouped(groups=3)), "kind")
    figure = jb.h_plots(batches)
    assert len({(ax.get_xlim(), ax.get_ylim(), ax.get_aspect()) for ax in figure.axes}) == 1
    assert len(drawn(figure, "arrow")) == 15
    assert len(drawn(jb.h_plots(batches, overlay=True, groups=["p", "r"], variables="a"), "arrow")) == 2


def test_commands(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = as_frame(*grouped())
    frame.to_csv("kinds.csv", index=False)
    network().to_csv("network.csv", index=False)
    fit = jb.cva(frame, "kind")

    def run(line):
        assert main(line.split()) == 0
        return capsys.readouterr().out

    found = json.loads(
        run("cva kinds.csv --groups kind --tests --confusion --json --save fit.npz -o a.svg --outline bag --inside 0.9")
    )
    assert_allclose(found["eigenvalues"], fit.eigenvalues)
    assert found["manova"]["theta"] == pytest.approx(jb.manova(fit).theta)
    assert found["confusion"] == jb.confusion(fit).to_dict()
    run("classify fit.npz kinds.csv --priors equal --export classes.csv")
    assert pd.read_csv("classes.csv")["group"].tolist() == jb.classify(fit, priors="equal")["group"].tolist()
    assert "by 19 permutations of 600 rows" in run("aod kinds.csv --groups kind --permutations 19")
    periods = "compare network.csv --groups year --periods 1900-1909,1910-1919"
    assert "Paired by station" in run(f"{periods} -o b.svg --h-plots c.svg --spread-level d.svg")
    assert json.loads(run(f"{periods} --unpaired --json"))["differences"][-1]["difference"] < -5
    assert sorted(path.stem for path in tmp_path.glob("*.svg")) == list("abcd")
