"""Station files, from their text to each month's mean in °C without estimated or flagged values."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cases import MONTHS, OURS, Case, Job

YEARS = 100
_FLAGS = np.array([b"   ", b"  G", b"a U", b"E  ", b" O "])


def _stations(count: int, middle: bytes, width: int) -> Any:
    """Each station's name, its text and its true values. `middle` is the format of what follows the name."""
    random = np.random.default_rng(0)
    spelled = np.array([b"%*d" % (width, value) for value in range(-9999, 9999)])
    for number in range(count):
        name = b"USC%08d" % number
        values = random.normal(1500, 1000, (YEARS, 12)).astype(int)
        values[random.random(values.shape) < 0.1] = -9999
        flags = random.choice(len(_FLAGS), values.shape, p=[0.5, 0.3, 0.1, 0.09, 0.01])
        cells = np.strings.add(spelled[values + 9999], _FLAGS[flags])
        text = b"".join(name + middle % year + row.tobytes() + b"\n" for year, row in enumerate(cells, 1920))
        yield name.decode(), text, np.where((values == -9999) | (flags > 2), np.nan, values / 100)


def make_file(folder: Path, share: float) -> np.ndarray:
    truth = []
    with (folder / "x.dat").open("wb") as file:
        for _, text, values in _stations(max(int(20_000 * share), 1), b"%dTAVG", 5):
            file.write(text)
            truth.append(values)
    return np.nanmean(truth, (0, 1))


def make_folder(folder: Path, share: float) -> np.ndarray:
    truth = []
    for name, text, values in _stations(max(int(22_000 * share), 1), b" %d", 6):
        empty = name.endswith("499")
        (folder / f"{name}.FLs.52j.tavg").write_bytes(b"" if empty else text)
        truth += [] if empty else [values]
    return np.nanmean(truth, (0, 1))


def ours(name: str, folder: Path) -> Job:
    from jaxbiplot import read

    def job() -> np.ndarray:
        sums = np.zeros((2, 12))
        for piece in read(folder / name).numbers.pieces(1 << 15):
            values = piece.to_numpy("float32")
            sums += np.nansum(values, 0, "float64"), np.count_nonzero(values == values, 0)
        return sums[0] / sums[1]

    return job


def read_fwf(year: int, start: int, width: int, folder: Path) -> Job:
    """The columns of the year and of January, counted from 0, and the width of a value."""
    import pandas as pd

    spans = {"station": (0, 11), "year": (year, year + 4)}
    for number, month in enumerate(MONTHS):
        end = start + number * (width + 3) + width
        spans |= {month: (end - width, end), f"{month}_m": (end, end + 1), f"{month}_q": (end + 1, end + 2)}

    def job() -> list[float]:
        paths = [path for path in sorted(folder.iterdir()) if path.stat().st_size]
        frame = pd.concat([pd.read_fwf(path, colspecs=list(spans.values()), names=list(spans)) for path in paths])
        means = []
        for month in MONTHS:
            good = (frame[month] != -9999) & (frame[f"{month}_m"] != "E") & frame[f"{month}_q"].isna()
            means.append((frame[month].where(good) / 100).mean())
        return means

    return job


CASES = {
    "stations": Case(
        "2M station-years of GHCN-Monthly text",
        "10x",
        make_file,
        {OURS: partial(ours, "x.dat"), "pandas.read_fwf": partial(read_fwf, 11, 19, 5)},
        calls=2,
    ),
    "station-folder": Case(
        "a folder of 22,000 Northam files",
        "10x",
        make_folder,
        {OURS: partial(ours, ""), "pandas.read_fwf": partial(read_fwf, 12, 16, 6)},
        calls=2,
    ),
}
