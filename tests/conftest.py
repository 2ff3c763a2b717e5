import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# A shell's background job ignores Ctrl-C, and so would the programs that the tests start and then stop with it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Compiling is most of a run's time, so its workers, and the programs that they start, share what they compile."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        config.add_cleanup((folder := tempfile.TemporaryDirectory()).cleanup)
        os.environ.update(JAX_COMPILATION_CACHE_DIR=folder.name, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data, which may not be redistributed."""
    folder = Path(os.environ.get("JAXBIPLOT_SHARED", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the reference data is not in ../shared")
    return folder


@pytest.fixture(scope="session")
def showcase(shared):
    return shared / "archives/northam_tavg_station_years.parquet"


@pytest.fixture
def small_blocks(monkeypatch):
    """Blocks of 2,048 rows or so, so that a small table has many."""
    from jaxbiplot.engine import staging

    monkeypatch.setattr(staging, "BLOCK_BYTES", dict.fromkeys(staging.BLOCK_BYTES, 1 << 16))


@pytest.fixture
def as_accelerator(monkeypatch):
    """The CPU takes a GPU's path: all tiles at once, uploaded blocks, and JAX arrays cut where they lie."""
    from jaxbiplot.engine import feed
    from jaxbiplot.tables import arrays, opening

    monkeypatch.setattr(feed, "is_accelerator", lambda device: True)
    monkeypatch.setattr(opening, "JaxStore", arrays.DeviceStore)
