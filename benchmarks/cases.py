"""What is timed: each case's data, its float64 truth, and the same job done by each contender.

A contender takes the case's input and returns a function that does the job once and returns the eigenvalues.
"""

import contextlib
import io
import json
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Job = Callable[[], Any]
SHOWCASE = Path(os.environ.get("JAXBIPLOT_SHARED", Path(__file__).parents[2] / "shared"))
SHOWCASE /= "archives/northam_tavg_station_years.parquet"
MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
OURS = "jaxbiplot"


@dataclass(frozen=True)
class Case:
    title: str
    target: str
    make: Callable[[Path, float], np.ndarray | None]  # Writes the input, at a share of its size. Returns the truth.
    contenders: dict[str, Callable[[Path], Job]]  # Ours first. The speed-up is over the fastest of the rest,
    shown_only: tuple[str, ...] = ()  # except these.
    whole_process: bool = False
    calls: int = 6
    needs: tuple[str, ...] = ()


def mixing(deviations: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Standard normal rows times this have principal components with these standard deviations."""
    return (deviations[:, None] * np.linalg.qr(random.standard_normal((len(deviations),) * 2))[0]).astype("float32")


def _blocks(rows: int, deviations: np.ndarray) -> Any:
    """Float32 rows around 288."""
    random, width = np.random.default_rng(0), len(deviations)
    mix = mixing(deviations, random)
    step = max((1 << 24) // width, 1)
    for start in range(0, rows, step):
        yield random.standard_normal((min(step, rows - start), width), "float32") @ mix + np.float32(288)


def _truth(blocks: Any, width: int, keep: int | None = None) -> np.ndarray:
    rows, total, products = 0, np.zeros(width), np.zeros((width, width))
    for block in blocks:
        y = block.astype("float64") - 288
        rows, total, products = rows + len(y), total + y.sum(0), products + y.T @ y
    return np.linalg.eigvalsh(products / rows - np.outer(total, total) / rows**2)[::-1][:keep]


def conditioned(width: int) -> np.ndarray:
    return 10 * np.geomspace(1, 1e-3, width) ** 0.5


def make_array(rows: int, deviations: np.ndarray, keep: int | None, folder: Path, share: float) -> np.ndarray:
    rows, width = max(int(rows * share), 2000), len(deviations)
    array = np.lib.format.open_memmap(folder / "x.npy", "w+", "float32", (rows, width))

    def written() -> Any:
        start = 0
        for block in _blocks(rows, deviations):
            array[start : (start := start + len(block))] = block
            yield block

    return _truth(written(), width, keep)


def make_parquet(folder: Path, share: float) -> np.ndarray:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema([(name, pa.float32()) for name in ["lat", *MONTHS]])

    def written() -> Any:
        with pq.ParquetWriter(folder / "x.parquet", schema) as writer:
            for block in _blocks(int(20_000_000 * share), conditioned(12)):
                writer.write_table(pa.table([(block[:, 0] - 243).round(2), *block.T], schema=schema))
                yield block

    return _truth(written(), 12)


def make_showcase(folder: Path, share: float) -> None:
    import pandas as pd

    frame = pd.read_parquet(SHOWCASE)
    frame = frame.iloc[: int(len(frame) * share)]
    frame.to_parquet(folder / "gaps.parquet", index=False)
    frame.dropna(subset=MONTHS).to_parquet(folder / "complete.parquet", index=False)


def _load(folder: Path, kind: str = "numpy") -> Any:
    array = np.load(folder / "x.npy")
    if kind == "pandas":
        import pandas as pd

        return pd.DataFrame(array)
    return array


def _tall_results(xp: Any, whitened: Any, eigenvalues: Any) -> Any:
    """Two coordinates, distances and predictivities, for a peer that has whitened the rows."""
    coordinates = whitened[:, :2] * 1
    whitened *= whitened
    sums = whitened @ xp.stack([xp.ones_like(eigenvalues), eigenvalues], 1)
    return coordinates, xp.sqrt(sums[:, 0]), whitened[:, :2] @ eigenvalues[:2] / sums[:, 1]


def whole_array(xp: Any, x: Any) -> Any:
    """The tall job in any library that looks like NumPy."""
    y = x - x.mean(0)
    eigenvalues, vectors = xp.linalg.eigh(y.T @ y / len(y))
    eigenvalues, vectors = xp.flip(eigenvalues, (0,)), xp.flip(vectors, (1,))
    return eigenvalues, _tall_results(xp, y @ (vectors / xp.sqrt(eigenvalues)), eigenvalues)


def fit_and(x: Any, verb: str, **options: Any) -> Job:
    import jax

    from jaxbiplot import pca

    def job() -> np.ndarray:
        fit = pca(x, **options)
        jax.block_until_ready(getattr(fit, verb)())
        return fit.eigenvalues

    return job


def tall_ours(folder: Path, kind: str = "numpy") -> Job:
    return fit_and(_load(folder, kind), "project", device="cpu")


def tall_numpy(folder: Path, kind: str = "numpy") -> Job:
    x = _load(folder, kind)
    return lambda: whole_array(np, np.asarray(x))[0]


def tall_sklearn(folder: Path, kind: str = "numpy") -> Job:
    from sklearn.decomposition import PCA

    x = _load(folder, kind)

    def job() -> np.ndarray:
        model = PCA(whiten=True)
        _tall_results(np, model.fit_transform(x), model.explained_variance_)
        return model.explained_variance_ * (1 - 1 / len(x))

    return job


def wide_ours(folder: Path) -> Job:
    return fit_and(_load(folder), "scores", rank=10, solver="randomized", tol=1e-5, device="cpu")


def wide_sklearn(solver: str, folder: Path) -> Job:
    from sklearn.decomposition import PCA

    x = _load(folder)

    def job() -> np.ndarray:
        model = PCA(10, svd_solver=solver, random_state=0)
        model.fit_transform(x)
        return model.explained_variance_ * (1 - 1 / len(x))

    return job


def showcase(name: str, in_memory: bool, folder: Path, missing: str = "fit") -> Job:
    import pandas as pd

    from jaxbiplot import pca

    source = folder / f"{name}.parquet"
    source = pd.read_parquet(source) if in_memory else source
    return lambda: pca(source, missing=missing, device="cpu").eigenvalues


def make_daily(folder: Path, share: float) -> None:
    """Station-years of daily values. A few days are missing here and there, and 30% of the rows lack whole months."""
    random, rows, days = np.random.default_rng(0), max(int(20_000 * share), 2000), np.arange(365)
    weather = random.standard_normal((rows, 365)) @ np.linalg.cholesky(0.9 ** abs(days - days[:, None])).T
    x = 4 * weather + random.normal(10, 3, (rows, 1)) * np.cos(days / 58) + random.normal(10, 6, (rows, 1))
    since = days * 12 // 365 - random.integers(12, size=(rows, 1))
    months = random.geometric(0.5, (rows, 1)) * (random.random((rows, 1)) < 0.3)
    x[((since >= 0) & (since < months)) | (random.random(x.shape) < 0.003)] = np.nan
    np.save(folder / "x.npy", x.round(1).astype("float32"))


def daily_ours(folder: Path) -> Job:
    return fit_and(_load(folder), "project", device="cpu")


def picture_ours(folder: Path, again: bool = False) -> Job:
    """`again` keeps the kernels that the run before it compiled."""
    from jaxbiplot.cli import program

    os.environ["JAX_COMPILATION_CACHE_DIR"] = f"{folder}/kernels"
    if not again:
        shutil.rmtree(folder / "kernels", ignore_errors=True)

    def job() -> list[float]:
        sys.argv[1:] = ["pca", f"{folder}/x.parquet", "--color=lat", f"-o{folder}/x.png", "--json", "--device=cpu"]
        with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
            program()
        return json.loads(printed.getvalue())["eigenvalues"]

    return job


def picture_peer(folder: Path) -> Job:
    import datashader as ds
    import pandas as pd
    from matplotlib import colormaps
    from matplotlib.figure import Figure
    from sklearn.decomposition import PCA

    def job() -> np.ndarray:
        frame = pd.read_parquet(folder / "x.parquet")
        model = PCA(2, whiten=True)
        x, y = model.fit_transform(frame[MONTHS]).T
        points = pd.DataFrame({"x": x, "y": y, "lat": frame["lat"]}, copy=False)
        means = ds.Canvas(1224, 1044, (-4, 4), (-4, 4)).points(points, "x", "y", ds.mean("lat"))
        figure = Figure((10.2, 9), 150)
        ax = figure.subplots()
        ax.imshow(ds.tf.shade(means, cmap=colormaps["viridis"], how="linear").to_pil(), extent=(-4, 4, -4, 4))
        for name, tip in zip(MONTHS, model.components_.T * model.explained_variance_**0.5 / 2, strict=True):
            ax.annotate(name, (0, 0), tip, arrowprops={"arrowstyle": "<-"})
        figure.savefig(folder / "x.png")
        return model.explained_variance_ * (1 - 1 / len(frame))

    return job


def _tall(title: str, target: str, rows: int, width: int, contenders: dict[str, Any], **options: Any) -> Case:
    return Case(title, target, partial(make_array, rows, conditioned(width), None), contenders, **options)


def _on_cpu(kind: str = "numpy") -> dict[str, Any]:
    jobs = {OURS: tall_ours, "scikit-learn": tall_sklearn, "NumPy": tall_numpy}
    return {name: partial(job, kind=kind) for name, job in jobs.items()}


def _gaps(title: str, in_memory: bool) -> Case:
    jobs = {OURS: partial(showcase, "gaps", in_memory), "its complete rows": partial(showcase, "complete", in_memory)}
    jobs['missing="drop"'] = partial(showcase, "gaps", in_memory, missing="drop")
    return Case(title, "0.25x", make_showcase, jobs, shown_only=('missing="drop"',), needs=("showcase",))


ONE_OVER_J = 100 / np.arange(1, 4097)

CASES = {
    "tall12": _tall("fit + project, 8M x 12", "4x", 8_000_000, 12, _on_cpu()),
    "tall64": _tall("fit + project, 2M x 64", "2.5x", 2_000_000, 64, _on_cpu()),
    "tall365": _tall("fit + project, 262k x 365", "2x", 262_144, 365, _on_cpu()),
    "frame30": _tall("fit + project, 3M x 30 in pandas", "", 3_000_000, 30, _on_cpu("pandas")),
    "small": _tall("fit + project, 100k x 8", "", 100_000, 8, _on_cpu()),
    "wide": Case(
        "randomized fit + scores, 32,768 x 4,096, rank 10",
        "4x",
        partial(make_array, 32_768, ONE_OVER_J, 10),
        {
            OURS: wide_ours,
            "scikit-learn randomized": partial(wide_sklearn, "randomized"),
            "scikit-learn ARPACK": partial(wide_sklearn, "arpack"),
        },
    ),
    "gaps": _gaps("fit of the showcase file, with its gaps", in_memory=False),
    "gaps-frame": _gaps("the same, already in pandas", in_memory=True),
    "daily": Case("fit + project, 20,000 x 365 with missing months", "", make_daily, {OURS: daily_ours}, calls=3),
    "picture": Case(
        "20M x 12 Parquet to a PNG, whole process",
        "2x",
        make_parquet,
        {
            OURS: picture_ours,
            "the same command again": partial(picture_ours, again=True),
            "pandas + scikit-learn + Datashader": picture_peer,
        },
        ("the same command again",),
        whole_process=True,
    ),
}
