"""Which columns are variables, and which only name, date or locate a row."""

import re
from collections.abc import Hashable

import numpy as np

from jaxbiplot.tables.store import Store

# docs/data.md shows this list, and a test keeps the two equal.
_PLACE_WORDS = "lat latitude lon lng longitude elev elevation stnelev altitude"
LABEL_WORDS = (
    "id ids identifier index unnamed unit name code station stn site wmo wban usaf "
    "date datetime time timestamp year yr yyyy yyyymm yyyymmdd month day doy hour decade datum jahr monat "
    f"{_PLACE_WORDS} flag flags qc"
).split()

MISSING_WORDS = ("", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "<na>", "-", "--", "---", "***", ".", "?")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Wide enough to know a number by sight even where it cannot be read: 1,234.5 or $12 or 12.3* or (7) or 4 %.
_NUMBER_BY_SIGHT = (
    r"[-+\u2212(<>'$€£ ]*(\d+|\d{1,3}([.,'\u2019\u00a0\u202f ]\d{3})+)?[.,]?\d+([eE][-+]?\d+)?[-%*#)$€£\u00a0 ]*"
)


def names_a_label(name: Hashable) -> bool:
    """Whether a column's name is empty or has one of the label words in it."""
    if not isinstance(name, str):
        return False
    return not name.strip() or any(word.lower() in LABEL_WORDS for word in _WORD.findall(name))


def names_a_place(name: Hashable) -> bool:
    """Whether a column is a latitude, longitude or elevation. Unlike an identifier, it may hold a code such as 9999."""
    return isinstance(name, str) and any(word.lower() in _PLACE_WORDS.split() for word in _WORD.findall(name))


def check_text(store: Store, name: Hashable, *, required: bool) -> None:
    """Raise an error that names the first bad cell, if a text column is mostly numbers or is required to be."""
    import pandas as pd

    def words(column: pd.Series) -> pd.Series:
        text = column.dropna().astype(str).str.strip()
        return text[~text.str.lower().isin(MISSING_WORDS)]

    column = store.select([name])
    head = column.take(np.arange(min(store.n_rows, 1000))).to_pandas().iloc[:, 0]
    is_text = head.dtype == object or isinstance(head.dtype, pd.StringDtype)
    seen = words(head) if is_text else head.iloc[:0]
    by_sight = sum(re.fullmatch(_NUMBER_BY_SIGHT, word) is not None for word in seen)
    if not required and (by_sight == 0 or by_sight < len(seen) / 2):
        return
    start, culprit = 0, None
    for piece in column.pieces(1 << 16) if is_text else ():
        text = piece.to_pandas().iloc[:, 0].reset_index(drop=True).dropna().astype(str)
        bad = text[pd.to_numeric(text, errors="coerce").isna()]
        # A CSV column may have "NA" or "1,5", so another bad cell is more likely to be why it was left as text.
        worse = (worse := words(bad))[~worse.str.fullmatch(r"[-+]?\d*,\d+")]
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
