"""Tables to try things on."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxbiplot.tables.reading import read
from jaxbiplot.tables.roles import MONTHS
from jaxbiplot.tables.table import Table

_YEARS = 50


def gabriel_temperatures() -> Table:
    """Mean temperatures of six months at 20 stations, in tenths of a degree Celsius.

    From Table 1 of K. R. Gabriel (1981), with station 3's July corrected from 160 to 166, as his other tables require.
    """
    return replace(read(Path(__file__).with_name("data") / "gabriel_temperatures.csv"), name="Gabriel's temperatures")


def simulate_stations(rows: int = 5_000_000, seed: int = 0) -> Table:
    """Simulated monthly mean temperatures, in degrees Celsius and float32, for 50 years at each of many stations.

    A station's annual cycle follows from its latitude, elevation and distance from the sea. Its weather is noise that
    carries over from month to month and is wilder in winter. The labels are station, lat, elev and year.
    """
    import pandas as pd

    if rows < 1:
        raise ValueError(f"rows={rows} is not a whole number of at least 1.")
    random, stations = np.random.default_rng(seed), -(-rows // _YEARS)
    latitude = 18 + 56 * random.beta(2.4, 3.2, stations)
    inland = np.where(random.random(stations) < 0.22, random.beta(2, 9, stations), random.beta(7, 2.5, stations))
    elevation = random.gamma(1.1, 520, stations) * inland
    level = 27.5 - 0.68 * (latitude - 18) - 0.0052 * elevation + 0.16 * (1 - inland) * (latitude - 30)
    swing = 1.5 + (latitude - 12) * (0.08 + 0.36 * inland)
    lag = 0.75 * (1 - inland)

    def by_row(values: np.ndarray) -> np.ndarray:
        return np.repeat(values.astype("float32"), _YEARS)[:rows]

    months, weather = np.empty((12, rows), "float32"), random.standard_normal(rows, "float32")
    for month, out in enumerate(months):
        winter = np.cos((month - 0.1 - lag) * np.pi / 6)
        weather = 0.3 * weather + random.standard_normal(rows, "float32")
        np.add(by_row(level - swing * winter), weather * by_row(0.4 + swing * (0.095 + 0.045 * winter)), out=out)
    frame = pd.DataFrame(months.T, columns=list(MONTHS), copy=False)
    station, year = np.divmod(np.arange(rows, dtype="int32" if rows < 2**31 else "int64"), _YEARS)
    labels = {"station": station, "lat": by_row(latitude), "elev": by_row(elevation), "year": 1971 + year}
    for position, (name, values) in enumerate(labels.items()):
        frame.insert(position, name, values)
    return replace(read(frame), name="simulated station-years")
