"""Where each value of a long table goes in the wide one.

A value's place is one whole number, whose digits are, from the largest: the row, the series, the column within the
series, and the day and the moment within the cell. Each key and each value column adds its share of that number.
"""

import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from jaxbiplot.tables.dates import MONTH_NUMBERS, MONTHS
from jaxbiplot.tables.reshaping.keys import Key
from jaxbiplot.tables.reshaping.sorting import first_of_each
from jaxbiplot.wording import listed

_DAYS = np.arange("2000-01-01", "2001-01-01", dtype="datetime64[D]")  # Of a leap year.
_FIRST_DAYS = first_of_each(_DAYS.astype("datetime64[M]").astype(int))

Places = dict[Key, tuple[Any, Any, Any]]


@dataclass
class Layout:
    """The rows and columns of a wide table. A series is one value column, for one element.

    Attributes:
        rows: For each digit of a row's number, the labels that its values stand for.
        columns: The names of the columns of one series.
        places: For each key, the row, column and place within the cell that each of its levels adds.
        quantities: The names of what the value columns hold.
        sources: For each value column, the number of its quantity and the rows that it adds.
        days: 31 where a cell is a month of days.
        moments: The most times that one day has.
    """

    rows: list[pd.DataFrame]
    columns: list[str]
    places: Places
    quantities: list[Hashable]
    sources: list[tuple[int, int]] = field(default_factory=list)
    days: int = 1
    moments: int = 1

    def __post_init__(self) -> None:
        self.sources = self.sources or [(number, 0) for number in range(len(self.quantities))]

    @property
    def height(self) -> int:
        """The most rows there can be."""
        return math.prod(map(len, self.rows))

    def digits(self, rows: Any) -> tuple[np.ndarray, ...]:
        return np.unravel_index(rows, [len(labels) for labels in self.rows])

    def days_in_month(self, rows: np.ndarray, months: np.ndarray) -> np.ndarray:
        years = self.rows[-1]["year"].to_numpy()
        starts = (12 * (years[:, None] - 1970) + np.arange(13)).astype("datetime64[M]").astype("datetime64[D]")
        return np.diff(starts).astype(int)[rows % len(years), months]


def _numbers(key: Key) -> np.ndarray:
    return np.arange(len(key.levels))


def by_calendar(station: Key, time: Key, values: list[Hashable], into: str) -> Layout:
    """Station-years by "months" or "days"."""
    days, months, years = (time.levels.to_numpy().astype(f"datetime64[{unit}]") for unit in "DMY")
    monthly = len(first_of_each(months.view(int) - months.view(int)[0])) == len(months)
    if time.yearly or (into == "days" and monthly and (days == months).all()):
        raise ValueError(
            f"The times in {listed(time.columns, quote=True)} have no {into}. Name the columns that do in time=. "
            "Station-years by months can be pivoted into 'stations'."
        )
    distinct, year = np.unique(years.astype(int) + 1970, return_inverse=True)
    month, day = months.astype(int) % 12, (days - months).astype(int)
    moment = np.arange(len(days)) - np.searchsorted(days, days)
    moments, by_day = int(moment.max()) + 1, into == "months" and not monthly
    if into == "months":
        columns, place = MONTHS, (year, month, day * moments + moment if by_day else 0)
    else:
        columns, place = (
            [f"{MONTHS[d.month - 1]} {d.day:02}" for d in _DAYS.tolist()],
            (year, _FIRST_DAYS[month] + day, moment),
        )
    rows = [station.frame(), pd.DataFrame({"year": distinct})]
    places = {station: (_numbers(station) * len(distinct), 0, 0), time: place}
    return Layout(rows, columns, places, values, days=31 if by_day else 1, moments=moments)


def monthly_columns(names: Sequence[Hashable]) -> dict[Hashable, tuple[str, int]]:
    """The columns that are a month, with what else their names say and the month from 0: TMAX Jan, or VALUE1 to 12."""
    parts = {name: re.fullmatch(r"(?:(.*)[ _])?([A-Za-z]+)|(\D*)(\d+)", str(name)) for name in names}
    found = {name: part for name, part in parts.items() if part}
    named = {name: (part[1] or "", MONTH_NUMBERS.get((part[2] or "").lower(), 0) - 1) for name, part in found.items()}
    numbered = {name: (part[3], int(part[4]) - 1) for name, part in found.items() if part[4]}
    twelve = len(numbered) == 12 and list(numbered.values()) == [
        (next(iter(numbered.values()))[0], n) for n in range(12)
    ]
    return {name: place for name, place in named.items() if place[1] >= 0} or (numbered if twelve else {})


def by_stations(station: Key, time: Key, values: list[Hashable]) -> Layout:
    """Times by stations. Where the times are years, value columns that are months become rows."""
    places: Places = {time: (_numbers(time), 0, 0), station: (0, _numbers(station), 0)}
    if not time.yearly:
        name = time.columns[0] if len(time.columns) == 1 else "date"
        return Layout([pd.DataFrame({name: time.levels})], station.names(), places, values)
    if len(months := monthly_columns(values)) < len(values):
        return Layout([pd.DataFrame({"year": time.levels.year.astype("int64")})], station.names(), places, values)
    dates = (time.levels.to_numpy().astype("datetime64[M]")[:, None] + np.arange(12)).ravel().astype("datetime64[s]")
    quantities: list[Hashable] = list(dict.fromkeys(quantity or "value" for quantity, _ in months.values()))
    sources = [(quantities.index(months[name][0] or "value"), months[name][1]) for name in values]
    places[time] = (12 * _numbers(time), 0, 0)
    return Layout([pd.DataFrame({"date": dates})], station.names(), places, quantities, sources)


def by_column(station: Key, time: Key, values: list[Hashable], into: Key) -> Layout:
    """Stations and times by the values of a column."""
    places: Places = {
        station: (_numbers(station) * len(time.levels), 0, 0),
        time: (_numbers(time), 0, 0),
        into: (0, _numbers(into), 0),
    }
    return Layout([station.frame(), time.frame()], into.names(), places, values)
