"""Dates from what tables hold: date types, text that begins with the year, whole numbers, or a column for each part."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxbiplot.tables.roles import MONTH_NAMES, MONTHS

MONTH_NUMBERS = {name.lower(): number for names in (MONTHS, MONTH_NAMES) for number, name in enumerate(names, 1)}
DATE_WORDS = "date datum datetime timestamp yyyymmdd yyyymm time".split()  # The likeliest first.
CLOCK_WORDS = {
    "year": "year yr yyyy jahr",
    "month": "month mon mo mm monat",
    "day": "day dy dd tag",
    "hour": "hour hr hh stunde",
}
TIME = np.dtype("datetime64[us]")

_SPACED = (
    r"^(?P<Y>\d{4})(?:[-/](?P<M>\d\d?)(?:[-/](?P<D>\d\d?)"
    r"(?:[T ](?P<h>\d\d?)(?::(?P<m>\d\d)(?::(?P<s>\d\d(?:\.\d+)?))?)? ?(?:Z|UTC|[-+]\d\d:?\d\d)?)?)?)?$"
)
_PACKED = r"^(?P<Y>\d{4})(?P<M>\d\d)(?P<D>\d\d)?(?P<h>\d\d)?(?P<m>\d\d)?(?P<s>\d\d)?$"


def _text(values: pd.Index) -> pd.Index:
    return values.astype(str).str.strip().str.removesuffix(".0")  # Whole numbers are floats where a column has gaps.


def are_years(values: pd.Index) -> bool:
    plain = not isinstance(values, pd.MultiIndex | pd.DatetimeIndex)
    return plain and bool(_text(values).str.fullmatch(r"\d{4}").all())


def _parse(text: pd.Index) -> np.ndarray:
    """NaT where the text is no date, or none in the calendar."""
    cells = pa.array(text, pa.string())
    parts = pc.coalesce(pc.extract_regex(cells, _SPACED), pc.extract_regex(cells, _PACKED)).flatten()
    year, month, day, hour, minute, second = (
        pc.if_else(pc.equal(part, ""), default, part).fill_null("0").cast(pa.float64()).to_numpy()
        for part, default in zip(parts, "011000", strict=True)
    )
    months = (12 * (year - 1970) + month - 1).astype(int).astype("datetime64[M]")
    days = months + (day - 1).astype(int).astype("timedelta64[D]")
    valid = (month >= 1) & (month <= 12) & (days.astype(months.dtype) == months)
    valid &= (hour < 24) & (minute < 60) & (second < 60)
    clock = np.rint(1e6 * (3600 * hour + 60 * minute + second)).astype(int).astype("timedelta64[us]")
    return np.where(valid, days + clock, np.datetime64("NaT", "us"))


def to_dates(values: pd.Index, column: Hashable, date_format: str | None = None) -> np.ndarray:
    """Dates by the local clock, from values without gaps. A MultiIndex holds years, months and perhaps days."""
    if isinstance(values, pd.DatetimeIndex):
        return values.tz_localize(None).to_numpy(TIME)
    if isinstance(values, pd.MultiIndex):
        year, month, *day = (_text(values.get_level_values(level)) for level in range(values.nlevels))
        month = month.map(lambda name: str(MONTH_NUMBERS.get(name.lower(), name)))
        text = year.str.zfill(4).str.cat([month, *day], sep="-")
    else:
        text = _text(values)
    if date_format is None:
        dates = _parse(text)
    else:
        dates = pd.to_datetime(text, format=date_format, errors="coerce").tz_localize(None).to_numpy(TIME)
    if len(bad := text[np.isnat(dates)]):
        problem = f"does not fit date_format={date_format!r}" if date_format else "is not a date such as 1990-01-31"
        if date_format is None and bad[:1].str.match(r"\d\d?[-/.]\d\d?[-/.]\d\d").all():
            problem = "could have the day or the month first. `pivot` takes a date_format=, such as '%d/%m/%Y'"
        raise ValueError(f"In {column!r}, {bad[0]!r} {problem}.")
    return dates
