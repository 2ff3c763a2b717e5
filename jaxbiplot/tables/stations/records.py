"""What every layout is parsed into, and the rule for flagged values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from jaxbiplot.wording import counted

MISSING = -9999


class Records(NamedTuple):
    """Readings in long form: each is one element at one station and time."""

    station: pa.Array
    time: pa.Array
    element: pa.DictionaryArray
    values: np.ndarray  # Float32, 12 months or 1 day by records.
    lines: np.ndarray


class Screen:
    """Masks the values that one kind of flag marks, unless they are to be kept, and counts them."""

    def __init__(self, reason: str, option: str, keep: bool):
        self.reason, self.option, self.keep, self.count = reason, option, keep, 0

    def dropped(self, marked: np.ndarray) -> np.ndarray:
        self.count += int(np.count_nonzero(marked))
        return np.zeros_like(marked) if self.keep else marked

    def notes(self) -> list[str]:
        values = f"{counted(self.count, 'value')} {self.reason}"
        note = f"Kept {values}." if self.keep else f"Masked {values} ({self.option}=True keeps them)."
        return [note] if self.count else []


class Screens(NamedTuple):
    estimated: Screen
    flagged: Screen


def screens(keep_estimated: bool, keep_flagged: bool) -> Screens:
    return Screens(
        Screen("estimated from neighbors", "keep_estimated", keep_estimated),
        Screen("that failed quality control", "keep_flagged", keep_flagged),
    )


def each(function: Callable[[str], Any], words: pa.DictionaryArray, dtype: str) -> np.ndarray:
    """A function of each word, called once for each different one."""
    return np.array(list(map(function, words.dictionary.to_pylist())), dtype)[words.indices.to_numpy()]


def scaled(values: np.ndarray, divisors: np.ndarray, absent: np.ndarray) -> np.ndarray:
    result = np.divide(values, divisors, dtype="float32")
    np.putmask(result, absent, np.nan)
    return result
