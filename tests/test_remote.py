"""URLs: an in-memory file system, and a web server of the test's own on loopback."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pandas as pd
import pytest

import jaxbiplot as jb
from fields import field
from oracle import planted
from test_grids import write

FRAME = pd.DataFrame(planted(200, 3), columns=list("abc"))


@pytest.fixture
def folder(tmp_path):
    FRAME.to_csv(tmp_path / "x.csv.gz", index=False)
    for year in (1990, 1991):
        (tmp_path / f"parts/year={year}").mkdir(parents=True)
        FRAME[year % 2 :: 2].to_parquet(tmp_path / f"parts/year={year}/x.parquet", index=False)
    write(field(), tmp_path / "x.nc"), write(field(), tmp_path / "x.zarr")
    return tmp_path


def test_an_object_store(folder):
    system = fsspec.filesystem("memory")
    system.put(f"{folder}/", "/bucket", recursive=True)
    try:
        for name in ("x.csv.gz", "parts", "parts/*/*.parquet", "x.nc", "x.zarr"):
            fit, truth = jb.pca(f"memory://bucket/{name}"), jb.pca(f"{folder}/{name}")
            assert fit.scores().equals(truth.scores())
        fit = jb.pca("memory://bucket/parts")
        system.pipe("/bucket/parts/year=1990/x.parquet", b"other")
        with pytest.raises(ValueError, match="has changed"):
            fit.scores()
    finally:
        system.rm("/bucket", recursive=True)


def test_a_web_server_and_no_signature_is_repeated(folder):
    handler = type("Quiet", (SimpleHTTPRequestHandler,), {"log_message": lambda *_: None})
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        try:
            for name in ("x.csv.gz", "parts/year=1990/x.parquet", "x.nc"):
                fit = jb.pca(f"{site}/{name}?signature=hush")
                assert fit.scores().equals(jb.pca(folder / name).scores())
                assert b"hush" not in jb.save(fit, folder / "fit.npz").read_bytes()
            with pytest.raises(FileNotFoundError, match=r"^/absent\.csv does not exist"):
                jb.read(f"{site}/absent.csv?signature=hush")
        finally:
            server.shutdown()
