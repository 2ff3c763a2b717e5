"""Which columns are variables, and which only name, date or locate a row."""

import re
from collections.abc import Hashable, Sequence

import numpy as np

from jaxbiplot.tables.store import Store

# docs/data.md shows this list, and a test keeps the two equal.
_PLACE_WORDS = "lat latitude lon lng longitude elev elevation stnelev altitude"
_QUALITY_WORDS = "flag flags qc qn eor attributes"
LABEL_WORDS = (
    "id ids identifier index unnamed unit name code station stn site wmo wban usaf "
    "date datetime time timestamp year yr yyyy yyyymm yyyymmdd month day doy hour decade datum jahr monat "
    f"{_PLACE_WORDS} {_QUALITY_WORDS} dir direction"
).split()

# Dates, hours, directions and codes, whose short names say so only beside the column that marks their agency's layout.
_LABELS_BESIDE = {
    "yyyy": "mm dd hh",
    "yy": "yy mm dd hh",
    "year": "mo dy",
    "yyyymmdd": "hh dd ddvec ww ix fhxh fhnh fxxh tnh txh t10nh rhxh pxh pnh vvnh vvxh uxh unh",  # KNMI
    "mess_datum": "d dd dd_10 dx_10 ww rskf rsf wrtr rs_ind",  # DWD
    "date": "wdf1 wdf2 wdf5 wdfg wdfi wdfm pgtm fmtm",  # Climate Data Online
}
MONTH_NAMES = "January February March April May June July August September October November December".split()
MONTHS = [name[:3] for name in MONTH_NAMES]
_MONTHS = [name.lower() for name in MONTH_NAMES]
_SUMMARIES_OF_MONTHS = (
    "jd dn djf mam jja son win spr sum aut winter spring summer autumn fall "
    "ann annual annmean metann annualmean annualtotal yearly total mean avg average"
).split()

MISSING_WORDS = frozenset(
    ["", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "<na>", ".", "?"]
    + [sign * length for sign in "-*" for length in range(1, 13)]
)
MARKS = r"^<\s*|\s*([*#$†‡]+|\|\|)$"  # What may stand around a number: 12.3* is an estimate, and <31 a bound.

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_MEASURED_IN = re.compile(r"[(\[](°[CF]|deg ?[CF]|mm|cm|[hk]Pa|km/h|m/s|%)[)\]]$")
# Wide enough to know a number by sight even where it cannot be read: 1,234.5 or $12 or 12.3* or (7) or 4 %.
_NUMBER_BY_SIGHT = (
    r"[-+\u2212(<>'$€£ ]*(\d+|\d{1,3}([.,'\u2019\u00a0\u202f ]\d{3})+)?[.,]?\d+([eE][-+]?\d+)?[-%*#)$€£\u00a0 ]*"
)


def words(name: Hashable) -> list[str]:
    """The words of a column's name, in lower case."""
    return [word.lower() for word in _WORD.findall(name)] if isinstance(name, str) else []


def _has_word(name: str, among: Sequence[str]) -> bool:
    return any(word in among for word in words(name))


def names_a_label(name: Hashable) -> bool:
    """Whether a column's name is empty or has one of the label words in it. 'Stn Press (kPa)' is a measurement."""
    if not isinstance(name, str):
        return False
    among = f"{_PLACE_WORDS} {_QUALITY_WORDS}".split() if _MEASURED_IN.search(name) else LABEL_WORDS
    return not name.strip() or _has_word(name, among)


def names_a_place(name: Hashable) -> bool:
    """Whether a column is a latitude, longitude or elevation. Unlike an identifier, it may hold a code such as 9999."""
    return isinstance(name, str) and _has_word(name, _PLACE_WORDS.split())


def named_labels(names: Sequence[Hashable]) -> set[Hashable]:
    """The columns that name, date or locate a row, or hold codes, by their own names or by those beside them."""
    lower = {name: name.strip().lower() for name in names if isinstance(name, str)}
    beside = {word for key in _LABELS_BESIDE.keys() & lower.values() for word in _LABELS_BESIDE[key].split()}
    return {name for name in lower if lower[name] in beside or names_a_label(name)}


def month_number(name: Hashable) -> int | None:
    """From 0, if this is the name of a month."""
    return next((k for k, month in enumerate(_MONTHS) if str(name).lower() in (month[:3], month[:4], month)), None)


def summaries_of_months(names: Sequence[Hashable]) -> set[Hashable]:
    """The seasons and annual values of a table that has all twelve months."""
    bare = {name: re.sub(r"[\W_]", "", name.lower()) for name in names if isinstance(name, str)}
    present = set(bare.values())
    if not all(present & {month[:3], month[:4], month} for month in _MONTHS):
        return set()
    return {name for name in bare if bare[name] in _SUMMARIES_OF_MONTHS}


def check_text(store: Store, name: Hashable, *, required: bool) -> None:
    """Raise an error that names the first bad cell, if a text column is mostly numbers or is required to be."""
    import pandas as pd

    def cells(column: pd.Series) -> pd.Series:
        text = column.dropna().astype(str).str.strip()
        return text[~text.str.lower().isin(MISSING_WORDS)]

    column = store.select([name])
    head = column.take(np.arange(min(store.n_rows, 1000))).to_pandas().iloc[:, 0]
    is_text = head.dtype == object or isinstance(head.dtype, pd.StringDtype)
    seen = cells(head) if is_text else head.iloc[:0]
    by_sight = sum(re.fullmatch(_NUMBER_BY_SIGHT, word) is not None for word in seen)
    if not required and (by_sight == 0 or by_sight < len(seen) / 2):
        return
    start, culprit = 0, None
    for piece in column.pieces(1 << 16) if is_text else ():
        text = piece.to_pandas().iloc[:, 0].reset_index(drop=True).dropna().astype(str)
        bad = text[pd.to_numeric(text, errors="coerce").isna()]
        # A CSV column may have "NA", "1,5" or "2*", so another bad cell is more likely to be why it was left as text.
        bare = (worse := cells(bad)).str.replace(MARKS, "", regex=True)
        worse = worse[~bare.str.fullmatch(r"[-+]?\d*[.,]?\d+")]
        if len(worse) or (len(bad) and culprit is None):
            row = (worse if len(worse) else bad).index[0]
            culprit = f"data row {start + row + 1:,} has {text[row]!r}"
        if len(worse):
            break
        start += piece.n_rows
    if culprit:
        raise ValueError(
            f"Column {name!r} should hold numbers, but {culprit}. "
            "Correct the cell, or list the columns to use in variables=. In a CSV file, na_values= can name it."
        )
    if required and not is_text and head.dtype.kind != "b":
        raise ValueError(f"Column {name!r} holds {head.dtype}, not numbers. Leave it out of variables=.")
