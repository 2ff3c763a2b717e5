"""The kernels that the command line keeps between runs."""

import os
import subprocess
import sys

import numpy as np
import pytest

from jaxbiplot.cli import caching
from oracle import planted

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cache folder is moved as Linux does it")


@pytest.fixture
def environment(tmp_path):
    others = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    return others | {"XDG_CACHE_HOME": str(tmp_path / "cache")}


def test_kernels_are_used_again_and_damage_costs_only_time(tmp_path, environment):
    def run(**more):
        command = [sys.executable, "-m", "jaxbiplot", "pca", tmp_path / "x.npy", "--json"]
        done = subprocess.run(command, env=environment | more, capture_output=True, text=True, check=True)
        return done.stdout, done.stderr

    np.save(tmp_path / "x.npy", planted(200, 3))
    first, folder = run(), tmp_path / "cache/jaxbiplot/kernels"
    assert folder.stat().st_mode & 0o077 == 0
    assert "cache hit" in run(JAX_LOG_COMPILES="1")[1]
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes()[:100])
    assert run() == first == (first[0], "")


@pytest.mark.parametrize(("files", "left"), [(3, 3), (4, 0)])
def test_a_full_cache_is_emptied(tmp_path, environment, monkeypatch, files, left):
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.setattr(caching, "MOST_KEPT", 3)
    (folder := tmp_path / "cache/jaxbiplot/kernels").mkdir(parents=True)
    for number in range(files):
        (folder / str(number)).touch()
    caching.keep_kernels()
    assert len(list(folder.iterdir())) == left


def test_no_room_for_a_cache(tmp_path, environment, monkeypatch):
    monkeypatch.setattr(os, "environ", environment)
    (tmp_path / "cache").touch()
    caching.keep_kernels()
    assert "JAX_COMPILATION_CACHE_DIR" not in environment
