"""MCA and MFA beside prince, and from Parquet at 50 million rows. Each job is a fit and its rows' coordinates."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cases import OURS, Case, Job

BLOCKS = {f"block{b}": [f"v{j}" for j in range(12 * b, 12 * b + 12)] for b in range(4)}
_STEP = 250_000


def _numbers(rows: int, width: int) -> Iterator[np.ndarray]:
    """Three common factors and noise, a run of rows at a time, as variables by rows."""
    random = np.random.default_rng(0)
    mix = (random.standard_normal((width, 3)) * [1, 0.6, 0.3]).astype("float32")
    for start in range(0, rows, _STEP):
        count = min(_STEP, rows - start)
        yield mix @ random.standard_normal((3, count), "float32") + random.standard_normal((width, count), "float32")


def _write(path: Path, runs: Iterator[list[Any]]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (pa.table(columns, [f"v{j}" for j in range(len(columns))]) for columns in runs)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema, use_dictionary=not pa.types.is_floating(first.schema.types[0])) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def make_categories(rows: int, folder: Path, share: float) -> np.ndarray:
    import pyarrow as pa

    rows, burt = int(rows * share), np.zeros((100, 100))

    def runs() -> Iterator[list[Any]]:
        for numbers in _numbers(rows, 20):
            codes = sum((numbers > edge).astype("int8") for edge in (-1.2, -0.4, 0.4, 1.2))
            z = (codes[:, None] == np.arange(5)[:, None]).reshape(100, -1).astype("float32")
            burt[:] += z @ z.T
            yield [pa.DictionaryArray.from_arrays(own, list("abcde")) for own in codes]

    _write(folder / "x.parquet", runs())
    roots = np.sqrt(np.diag(burt))
    return np.linalg.eigvalsh(burt / np.outer(roots, roots) / 20)[::-1][1:3]


def make_blocks(rows: int, folder: Path, share: float) -> np.ndarray:
    rows, products = int(rows * share), np.zeros((49, 49))

    def runs() -> Iterator[list[Any]]:
        for numbers in _numbers(rows, 48):
            numbers += 288
            y = np.vstack([numbers.astype(float) - 288, np.ones(numbers.shape[1])])
            products[:] += y @ y.T
            yield list(numbers)

    _write(folder / "x.parquet", runs())
    scatter = products[:48, :48] - np.outer(products[48, :48], products[48, :48]) / rows
    correlation = scatter / np.sqrt(np.outer(np.diag(scatter), np.diag(scatter)))
    firsts = np.repeat([np.linalg.eigvalsh(correlation[k : k + 12, k : k + 12])[-1] for k in range(0, 48, 12)], 12)
    return np.linalg.eigvalsh(correlation / np.sqrt(np.outer(firsts, firsts)))[::-1][:2]


def _frame(folder: Path) -> Any:
    """Column by column, so that reading it does not set the peak of memory."""
    import pandas as pd
    import pyarrow.parquet as pq

    names = pq.read_schema(folder / "x.parquet").names
    return pd.concat([pd.read_parquet(folder / "x.parquet", columns=[name]) for name in names], axis=1)


def ours(method: str, source: Callable[[Path], Any], folder: Path) -> Job:
    import jaxbiplot as jb

    data = source(folder)

    def job() -> Any:
        fit = jb.mca(data) if method == "mca" else jb.mfa(data, BLOCKS)
        fit.scores()
        return fit.eigenvalues[:2]

    return job


def prince(method: str, folder: Path) -> Job:
    import pandas as pd
    import prince

    frame = _frame(folder)
    if method == "mfa":
        frame.columns = pd.MultiIndex.from_tuples((block, name) for block, names in BLOCKS.items() for name in names)

    def job() -> Any:
        model = (prince.MCA if method == "mca" else prince.MFA)(n_components=2, random_state=0).fit(frame)
        model.row_coordinates(frame)
        return model.eigenvalues_

    return job


def _path(folder: Path) -> Path:
    return folder / "x.parquet"


CASES = {}
for _method, _make, _shape in (
    ("mca", make_categories, "20 x 5 categories"),
    ("mfa", make_blocks, "48 in four blocks"),
):
    CASES[_method] = Case(
        f"{_method.upper()}, 1M x {_shape}",
        "20x, a quarter of the memory",
        partial(_make, 1_000_000),
        {OURS: partial(ours, _method, _frame), "prince": partial(prince, _method)},
        calls=3,
    )
    CASES[f"{_method}-parquet"] = Case(
        f"{_method.upper()}, 50M x {_shape}, Parquet",
        "under 1.5 GB",
        partial(_make, 50_000_000),
        {OURS: partial(ours, _method, _path)},
        whole_process=True,
    )
