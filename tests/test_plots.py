"""Figures tell the truth and can be read."""

import io
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from numpy.testing import assert_allclose

import jaxbiplot as jb
from oracle import planted

X = planted(20_000, 5, offset=288)


def parts(figure, gid):
    return [artist for artist in figure.axes[0].get_children() if artist.get_gid() == gid]


def caption(figure):
    return " ".join(parts(figure, "caption")[0].get_text().split())


def tips(figure):
    return np.array([arrow._posA_posB[1] for arrow in parts(figure, "arrow")])


def rendered(figure):
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[::-1, :, :3] / 255


def pixel(figure, point):
    """The raster's color and opacity at a point."""
    (image,) = parts(figure, "raster")
    left, right, bottom, top = image.get_extent()
    rgba = np.asarray(image.get_array())
    return (
        rgba[
            int((point[1] - bottom) / (top - bottom) * len(rgba)),
            int((point[0] - left) / (right - left) * rgba.shape[1]),
        ]
        / 255
    )


def assert_readable(figure, count):
    rendered(figure)
    ax = figure.axes[0]
    texts = [text for text in (*parts(figure, "variable"), *parts(figure, "unit")) if text.get_visible()]
    boxes = [text.get_window_extent() for text in texts]
    assert len(boxes) == count
    assert all(ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max) for box in boxes)
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


@pytest.mark.parametrize("scaling", ["gh", "jk", "symmetric"])
@pytest.mark.parametrize("dims", [(1, 2), (3, 1)])
def test_points_times_arrows_give_the_fitted_values(scaling, dims):
    fit = jb.pca(X[:40])
    figure = jb.plot(fit, scaling=scaling, dims=dims, frame=[[-50, 50], [-50, 50]])
    stretch = float(caption(figure).split("stretched × ")[1].split()[0])
    points, view = np.asarray(parts(figure, "units")[0].get_offsets()), fit.view(*dims)
    assert_allclose(points @ tips(figure).T / stretch, view.reconstruct() - fit.mean, atol=1e-9)
    assert_allclose(points.var(0), view.variances ** {"gh": 0, "jk": 1, "symmetric": 0.5}[scaling])
    assert figure.axes[0].get_xlabel().startswith(f"PC{dims[0]} ({fit.explained[dims[0] - 1]:.1%})")
    rendered(figure)
    across, up = np.diff(figure.axes[0].transData.transform([(0, 0), (1, 1)]), axis=0)[0]
    assert across == pytest.approx(up)


def test_the_scale_bar_is_as_long_as_it_says():
    fit = jb.pca(X)
    figure = jb.plot(fit)
    words = next(text.get_text() for text in figure.axes[0].texts if text.get_text().startswith("arrow length"))
    per_deviation = np.ptp(parts(figure, "scale")[0].get_xdata()) / float(words.split()[-1])
    assert_allclose(tips(figure), per_deviation * fit.arrows)


@pytest.mark.parametrize(("rows", "scaling"), [(60, "gh"), (20_000, "gh"), (20_000, "jk")])
def test_a_far_outlier_is_counted_and_does_not_squash_the_cloud(rows, scaling):
    x = X[:rows].copy()
    x[0] += 3e4
    fit = jb.pca(x)
    figure = jb.plot(fit, scaling=scaling)
    frame = np.array([figure.axes[0].get_xlim(), figure.axes[0].get_ylim()])
    scores = fit.scores() if scaling == "jk" else fit.coordinates()
    outside = ((scores < frame[:, 0]) | (scores > frame[:, 1])).any(1)
    assert outside[0]
    assert outside.sum() < 1 + rows / 1000
    assert f" {outside.sum()} unit" in caption(figure)
    assert np.ptp(scores[1:], axis=0).max() > 0.3 * np.ptp(frame, axis=1).min()


def test_a_lone_point_is_visible_within_a_pixel_of_its_place():
    fit, spot = jb.pca(X), np.array([-5.0, -4.0])
    data = np.vstack([X, fit.mean + spot @ fit.arrows.T])
    figure = jb.plot(fit, color=np.append(X[:, 0], 0), data=data, frame=[[-6, 6], [-5, 5]])
    picture, (x, y) = rendered(figure), figure.axes[0].transData.transform(spot)
    around = picture[int(y) - 20 : int(y) + 20, int(x) - 20 : int(x) + 20].min(-1)
    assert around.min() < 0.65
    assert abs(np.argwhere(around < 0.9).mean(0) + 0.5 - 20).max() <= 3  # A pixel is four dots.


def clumps(fit, sizes):
    spots = np.array([[-2.0, 1.0], [1.0, -1.0], [0.5, 2.0]]) + 0.0123
    return spots, np.repeat(fit.mean + spots @ fit.arrows.T, sizes, axis=0)


def test_the_color_bar_is_true():
    fit = jb.pca(X)
    spots, data = clumps(fit, [3000, 2000, 40])
    values = np.concatenate([np.resize([10.0, 30.0], 3000), np.resize([35, -9999, np.nan], 2000), np.full(40, np.nan)])
    for color, expected in ((None, [3000, 2000, 40]), (values, [20, 35])):
        figure = jb.plot(fit, color, data=data, frame=[[-3, 3], [-3, 3]])
        bar = figure.axes[0].child_axes[0]._colorbar
        for spot, value in zip(spots, expected, strict=False):
            assert_allclose(pixel(figure, spot)[:3], bar.cmap(bar.norm(value))[:3], atol=0.02)
    assert "1,373 units have no color (or -9999)" in caption(figure)
    assert np.ptp(pixel(figure, spots[2])[:3]) == 0


def test_the_legend_is_true():
    fit = jb.pca(X)
    spots, data = clumps(fit, [3000, 2000, 40])
    figure = jb.plot(fit, np.repeat(["west", "_east", None], [3000, 2000, 40]), data=data, frame=[[-3, 3], [-3, 3]])
    legend = figure.axes[0].get_legend()
    key = {
        text.get_text(): to_rgb(handle.get_color())
        for text, handle in zip(legend.texts, legend.legend_handles, strict=True)
    }
    for spot, name in zip(spots, ["west", "_east", "missing"], strict=True):
        assert_allclose(pixel(figure, spot)[:3], key[name], atol=0.01)


def test_many_categories_and_dates():
    frame = pd.DataFrame(X).assign(station=np.arange(len(X)) % 500, date=pd.date_range("1950", periods=len(X)))
    fit = jb.pca(frame)
    assert jb.plot(fit, "station", categorical=True).axes[0].get_legend().texts[-1].get_text() == "other or missing"
    assert jb.plot(fit, "date").axes[0].child_axes[0]._colorbar.norm.vmin == pytest.approx(1950.5, abs=0.1)


@pytest.mark.parametrize(("width", "drawn"), [(30, 30), (365, 20)])
def test_nearly_parallel_arrows(width, drawn):
    random = np.random.default_rng(0)
    x = random.standard_normal((500, 2)) @ [np.linspace(3, 4, width), np.linspace(-0.2, 0.2, width)]
    figure = jb.plot(jb.pca(pd.DataFrame(x + 0.05 * random.standard_normal(x.shape)).add_prefix("sensor ")))
    assert_readable(figure, drawn)
    assert (f"{drawn} of 365 arrows" in caption(figure)) == (width == 365)


@pytest.mark.parametrize("seed", range(6))
def test_small_tables_are_labeled(seed):
    assert_readable(jb.plot(jb.pca(planted(40, 3 + 6 * seed, seed=seed))), 43 + 6 * seed)


def test_the_users_axes_and_a_later_resize():
    figure = Figure((9, 7))
    assert jb.plot(jb.pca(jb.gabriel_temperatures()), ax=figure.subplots()) is figure
    assert {text.get_text() for text in parts(figure, "unit")} == set(map(str, range(1, 21)))
    figure.set_size_inches(6, 5)
    assert_readable(figure, 26)


def test_marks():
    frame = pd.DataFrame(X).assign(name=np.repeat(["Fargo", "Nome"], 10_000))
    fit = jb.pca(frame)
    figure = jb.plot(fit, mark={"Nome": "Nome, AK", 17: "row 17"})
    assert [text.get_text() for text in parts(figure, "unit")] == ["Nome, AK", "row 17"]
    expected = [fit.coordinates()[10_000:].mean(), fit.coordinates().iloc[17]]
    assert_allclose([mark.get_offsets()[0] for mark in parts(figure, "mark")], expected)
    assert parts(jb.plot(fit), "mark")
    assert not parts(jb.plot(fit, mark=[]), "mark")


def test_names_stay_text(tmp_path):
    names = ["$x_1$", r"$\broken{$", "<b>", "=1+1", "a&b"]
    frame = pd.DataFrame(X[:5, :4], names, names[:4]).assign(**{r"$\kind$": names, r"$\lat$ lat": range(5)})
    for color in frame.columns[-2:]:
        figure = jb.plot(jb.pca(frame), color, title=r"$\oops$")
        figure.savefig(tmp_path / "x.svg")
        assert [text.get_text() for text in parts(figure, "variable")] == names[:4]
        assert "<b>" not in (tmp_path / "x.svg").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": (1, 6)}, "no dimension 6"),
        ({"dims": (0, 1)}, "at least 1"),
        ({"dims": (2, 2)}, "each dimension once"),
        ({"scaling": "pca"}, "'gh', 'jk'"),
        ({"color": "lat"}, "no column 'lat'"),
        ({"color": [1, 2]}, "20,000 rows"),
        ({"mark": "Atlantis"}, "'Atlantis'"),
        ({"cmap": "virids"}, "Did you mean 'viridis'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        jb.plot(jb.pca(X), **options)


def test_scree():
    fit = jb.pca(X)
    figure = jb.scree(fit)
    assert_allclose([bar.get_height() for bar in figure.axes[0].patches], fit.explained)
    assert_allclose(figure.axes[0].lines[0].get_ydata(), fit.explained.cumsum())
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_units_that_coincide_get_circles():
    x = np.random.default_rng(0).choice([0.0, 1], (5000, 2), p=[0.8, 0.2])
    fit = jb.pca(x * [2, 1])
    (circles,) = (each for each in jb.plot(fit).axes[0].collections if each.get_gid() == "stacks")
    assert len(circles.get_offsets()) == 4
    assert circles.get_offsets().data[0] == pytest.approx(fit.coordinates(np.zeros((1, 2)))[0], abs=0.02)


@pytest.mark.parametrize(("zoom", "dpi"), [(1, 150), (1, 300), (1, 110), (0.5, 150)])
def test_the_raster_is_drawn_where_matplotlib_would_draw_it(zoom, dpi):
    figure = jb.plot(jb.pca(X), X[:, 0])
    (raster,), ax = parts(figure, "raster"), figure.axes[0]
    ax.set(xlim=zoom * np.array(ax.get_xlim()), ylim=zoom * np.array(ax.get_ylim()), aspect="equal")

    def drawn():
        figure.savefig(buffer := io.BytesIO(), format="raw", dpi=dpi)
        return np.frombuffer(buffer.getvalue(), "uint8").astype(int)

    ours, raster.__class__ = drawn(), AxesImage
    assert abs(ours - drawn()).max() <= 2
