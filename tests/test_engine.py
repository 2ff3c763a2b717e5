"""Blocks, devices, threads, and good manners in the user's process."""

import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbiplot as jb
from jaxbiplot import progress
from jaxbiplot.engine import passes
from jaxbiplot.engine.extremes import Ranking, first_rows
from jaxbiplot.engine.feed import Feed
from jaxbiplot_kernels import compiling
from oracle import exact_pca, planted, punched

X = planted(70_001, 5, offset=288, dtype="float32")


def python(code, **environment):
    options = {"cwd": Path(__file__).parent, "env": {**os.environ, **environment}}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def everything(x, **options):
    fit = jb.pca(x, **options)
    raster = fit.mapper().raster((12, 12, 1), np.array([[-3.0, 3], [-3, 3]]))
    results = (
        fit.eigenvalues[:2],
        fit.project(),
        fit.reconstruct(x[:100]),
        jb.outliers(fit, 5).index,
        raster / fit.n_units,
    )
    return list(map(np.asarray, results))


def assert_same(found, expected):
    for a, b in zip(found, expected, strict=True):
        assert_allclose(a, b, rtol=2e-6, atol=1e-4)


@pytest.mark.parametrize("shift", range(0, 16, 5))
def test_any_block_size_and_alignment(request, shift):
    expected = everything(X)
    request.getfixturevalue("small_blocks")
    moved = np.concatenate([np.full(shift, np.nan, "float32"), X.ravel()])[shift:].reshape(X.shape)
    assert_same(everything(moved), expected)


@pytest.mark.parametrize("container", [np.asfortranarray, jax.numpy.asarray])
@pytest.mark.parametrize("case", ["plain", "randomized", "gaps", "many gaps"])
def test_the_path_that_a_gpu_takes(request, container, case):
    x = {"gaps": punched(X, 0.1), "many gaps": punched(planted(5000, 16, dtype="float32"), 0.1)}.get(case, X)
    options = {"solver": "randomized"} if case == "randomized" else {}
    if case == "gaps":
        x[:, 4], x[9, 0], options = np.nan, -9999, {"weights": np.linspace(0, 1, len(x))}
    expected = everything(x, device="cpu", **options)
    request.getfixturevalue("as_accelerator")
    request.getfixturevalue("small_blocks")
    assert_same(everything(container(x), **options), expected)
    assert isinstance(jb.pca(container(x), **options).distances(), type(container(x)))


def test_every_local_device_works_and_sharded_data_stays_put():
    code = """
import jax, numpy as np, jaxbiplot as jb
from jaxbiplot.engine import feed, staging
from jaxbiplot.tables import arrays, opening
from oracle import planted, punched
x = punched(planted(30_000, 5, dtype="float32"), 0.05)
expected = jb.pca(x, device="cpu:2").project()
staging.BLOCK_BYTES = dict.fromkeys(staging.BLOCK_BYTES, 1 << 16)
feed.is_accelerator, opening.JaxStore = lambda device: True, arrays.DeviceStore
mesh = jax.sharding.Mesh(np.array(jax.devices()), "rows")
sharded = jax.device_put(x, jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("rows")))
for data in (x, sharded, jax.device_put(x, jax.devices()[1])):
    fit, used = jb.pca(data), set()
    fit.source.feed.run(lambda part: part.block.values.device.id, doing="", collect=used.add)
    np.testing.assert_allclose(fit.project(), expected, atol=1e-4)
    assert len(jb.outliers(fit, 3)) == 3 and jb.plot(fit).axes
    print(sorted(used))
print(fit.project().device.id)
"""
    printed = python(code, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="3")
    assert printed.splitlines() == ["[0, 1, 2]", "[0, 1, 2]", "[1]", "1"]


def test_a_fit_is_the_same_to_the_bit_each_time(small_blocks):
    assert_array_equal(jb.pca(punched(X, 0.1)).covariance, jb.pca(punched(X, 0.1)).covariance)


def test_more_than_two_to_the_31_rows():
    """A sliding window over a short vector stands for a table that no memory would hold."""
    from jaxbiplot.tables.arrays import ArrayStore

    rows, period = 2**31 + 5, 1 << 18
    pattern = np.tile(np.array([[1], [-1]], "float32"), (period // 2, 1))

    class Endless(ArrayStore):
        def cut(self, start, stop):
            values = pattern[: stop - start]
            return ArrayStore(np.vstack([values[:-1], [[9]]]) if stop == rows else values)

    store = Endless(np.broadcast_to(np.float32(1), (rows, 1)))
    feed = Feed(jb.Table(store, (0,), "endless"))
    moments = passes.take_moments(feed, np.dtype("float32"))
    assert (moments.count, moments.high[0]) == (rows, pytest.approx(9))
    mapper = jb.pca(pattern).mapper()
    far = first_rows(type(mapper)(feed, mapper.row_map, 0, None), 1, Ranking())[0]
    assert far.tolist() == [rows - 1]


@pytest.fixture
def compiled():
    names = []
    compiling.make_room(compiling.MOST_KEPT - 50)

    def listen(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            names.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_loop_over_many_widths_does_not_use_up_the_memory_maps():
    code = """
import gc, jaxbiplot as jb
from jaxbiplot_kernels import compiling
from oracle import planted
compiling.MOST_KEPT = 1
for width in range(2, 10):
    jb.pca(planted(50, width))
    gc.collect()
    print(open("/proc/self/maps").read().count("r-xp 00000000 00:00 0"))
"""
    counts = list(map(int, python(code, JAX_PLATFORMS="cpu").split()))
    assert 0 < max(counts) < 4 * counts[0]


def test_no_compilation_for_another_length_or_a_zoom(compiled):
    def job(rows, frame):
        for x in (planted(rows, 7, dtype="float32"), punched(planted(rows, 7, dtype="float32"), 0.2)):
            fit = jb.pca(x, device="cpu")
            fit.project(), jb.outliers(fit, 32 - rows % 3), jb.plot(fit, frame=frame)

    job(100_000, [[-3, 3], [-2, 2]])
    assert compiled
    compiled.clear()
    job(323_457, [[0, 1.5], [0, 1]])
    assert compiled == []


def test_every_product_states_its_precision_and_pixels_are_integers(tmp_path):
    code = """
import numpy as np, jaxbiplot as jb
from oracle import planted, punched
x = planted(20_000, 20, dtype="float32")
for fit in jb.pca(x), jb.pca(x, solver="randomized"), jb.pca(punched(x, 0.4)), jb.pca(punched(x[:, :5], 0.1)):
    fit.reconstruct(), jb.outliers(fit, 1)
jb.plot(fit, color=0), jb.pca(planted(500, 5, 1e9))
"""
    python(code, JAX_DUMP_IR_TO=str(tmp_path))
    programs = {path.name: path.read_text() for path in tmp_path.iterdir()}
    products = [line for text in programs.values() for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert len(products) > 20
    assert all("precision = [HIGHEST, HIGHEST]" in line for line in products)
    binning = "".join(text for name, text in programs.items() if "add_points" in name)
    assert set(re.findall(r"stablehlo.scatter.*?\^bb0\(%\w+: tensor<(\w+)>", binning, re.S)) == {"i64"}


@pytest.mark.parametrize("x64", [False, True])
def test_the_users_jax_settings_neither_matter_nor_change(x64):
    x = punched(planted(3000, 4, offset=1e6), 0.05)
    expected = jb.pca(x).project()
    strict = jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"), jax.debug_nans(True)
    with jax.enable_x64(x64), strict[0], strict[1], strict[2]:
        before = dict(jax.config.values), dict(os.environ)
        assert_array_equal(jb.pca(x).project(), expected)
        assert (dict(jax.config.values), dict(os.environ)) == before
        assert jax.numpy.ones(1).dtype == ("float64" if x64 else "float32")


def test_a_float64_jax_array_stays_float64():
    with jax.enable_x64(True):
        x = jax.numpy.asarray(planted(300, 4, offset=1e6))
    distances = jb.pca(x).distances()
    assert_allclose(np.asarray(distances), exact_pca(np.asarray(x)).distances, rtol=1e-10)


def test_imports_are_lazy():
    code = """
import sys, jaxbiplot as jb, jaxbiplot.cli
assert not {"jax", "numpy"} & set(sys.modules)
jb.pca
from jax._src import xla_bridge
assert not xla_bridge.backends_are_initialized()
jb.pca([[1, 2], [3, 5], [4, 4.5]]).project()
print({"datashader", "matplotlib", "pandas", "pyarrow"} & set(sys.modules))
"""
    assert python(code) == "set()\n"


def test_ctrl_c_stops_a_pass_and_leaves_no_thread(small_blocks):
    done = []

    def work(part):
        done.append(part.start)
        if len(done) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        Feed(jb.read(np.zeros((2_000_000, 5)))).run(work, doing="")
    assert len(done) < 200
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("jaxbiplot")]


def test_progress_shows_on_long_work_at_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    jb.pca(X)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    jb.pca(X)
    assert "Moments" in capsys.readouterr().err
