"""Missing-value codes: the well-known ones, the rule that says where they are codes, and masking them on the host."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbiplot.tables.store import Store

if TYPE_CHECKING:
    import pandas as pd

_FLOAT32_MAX = float(np.finfo("float32").max)
_NINES = (999.0, 999.9, 999.99, 9999.0, 9999.9, 9999.99, 99999.0, 99999.9, 999999.0, 32767.0, 9.99e33, 1e20, 1e30)
_LARGE = (*_NINES, 1e35, 1e36, 9.969209968386869e36, _FLOAT32_MAX)  # The long one is NetCDF's default.
# docs/data.md shows this list.
WELL_KNOWN = np.array([-99.0, -99.9, -99.99, -32768.0, -2147483647.0, -2147483648.0, *_LARGE, *np.negative(_LARGE)])

Codes = Mapping[Hashable, tuple[float, ...]]  # For each column that has any.


def judge(codes: np.ndarray, low: np.ndarray, high: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """For each cell of a `code_matrix`: whether it is a code there, given the rest of the variable's values.

    It is if it lies three standard deviations beyond them, if it alone is negative, or if there is no rest.
    """
    reach = 3 * deviation
    return (codes < low - reach) | (codes > high + reach) | ((codes < 0) & (low >= 0))


def by_column(names: Sequence[Hashable], codes: np.ndarray, applies: np.ndarray) -> Codes:
    """`applies` is codes by columns."""
    return {names[j]: tuple(codes[applies[:, j]].tolist()) for j in np.flatnonzero(applies.any(0)).tolist()}


def is_code(values: np.ndarray, codes: Any) -> np.ndarray:
    """A code such as -99.9 is still a code after a trip through float32. `codes` broadcasts against the values."""
    with np.errstate(over="ignore"):
        codes = np.asarray(codes, float)
        return (values == codes.astype(values.dtype)) | (values == codes.astype("float32"))


def code_matrix(names: Sequence[Hashable], codes: Codes) -> np.ndarray:
    """A column of codes for each name, with NaN where it has no more."""
    matrix = np.full((max(map(len, codes.values()), default=0), len(names)), np.nan)
    for position, name in enumerate(names if codes else ()):
        own = codes.get(name, ())
        matrix[: len(own), position] = own
    return matrix


def mask(values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Put NaN in place of the codes of a `code_matrix`, in a float array of rows by columns."""
    for codes in matrix:
        values[is_code(values, codes)] = np.nan
    return values


def mask_beyond(values: np.ndarray, floor: np.ndarray, ceiling: np.ndarray) -> None:
    """Put NaN in place of any well-known code that lies outside its column's bounds."""
    if len(values) > 1000 and not ((np.fmin.reduce(values) < floor) | (np.fmax.reduce(values) > ceiling)).any():
        return
    if (beyond := (values < floor) | (values > ceiling)).any():
        far = values[beyond]
        values[beyond] = np.where(np.isin(far, [*WELL_KNOWN, *WELL_KNOWN.astype("float32")]), np.nan, far)


def search(numbers: Store, na_values: Sequence[float] | None) -> Codes:
    """The codes that these columns hold, found on the host. A fit gets the same from its own passes."""
    known = WELL_KNOWN if na_values is None else np.array(na_values, float)
    if not numbers.names or not len(known) or not numbers.n_rows:
        return {}
    lows, highs = zip(*numbers.each(_ends), strict=True)
    ends, slack = np.array([np.fmin.reduce(lows), np.fmax.reduce(highs)]), np.nan_to_num(1e-6 * abs(known), posinf=0)
    suspect = np.zeros(len(numbers.names), bool)
    for least, most in zip(known - slack, known + slack, strict=True):  # A well-known code lies beyond all values.
        suspect |= (
            ((ends >= least) & (ends <= most)).any(0) if na_values is None else (ends[0] <= most) & (ends[1] >= least)
        )
    if not suspect.any():
        return {}
    numbers = numbers.select([numbers.names[j] for j in np.flatnonzero(suspect)])
    found, lows, highs, sums = zip(*numbers.each(_tally, known), strict=True)
    present, low, high, (count, total, squares) = np.any(found, 0), np.min(lows, 0), np.max(highs, 0), np.sum(sums, 0)
    with np.errstate(all="ignore"):
        deviation = np.sqrt(np.fmax(squares / count - (total / count) ** 2, 0))
        if na_values is None:
            present &= judge(known[:, None], low, high, np.fmin(deviation, np.fmax(high - low, 0) / 2))
    return by_column(numbers.names, known, present)


def _ends(numbers: Store) -> tuple[np.ndarray, np.ndarray]:
    low = high = np.full(len(numbers.names), np.nan)
    alike = {kind: [j for j, own in enumerate(numbers.types) if own == kind] for kind in set(numbers.types)}
    for piece in numbers.pieces(max((1 << 20) // len(low), 1)):
        ends = np.empty((2, len(low)))
        for kind, columns in alike.items():  # Each in its own type, since converting takes longer than the search.
            own: Any = piece.select([piece.names[j] for j in columns]) if len(alike) > 1 else piece
            values = own.to_numpy(kind)
            ends[:, columns] = np.fmin.reduce(values), np.fmax.reduce(values)
        low, high = np.fmin(low, ends[0]), np.fmax(high, ends[1])
    return low, high


def _tally(numbers: Store, known: np.ndarray) -> tuple[np.ndarray, ...]:
    """Which columns hold each code; and the range, count, sum and sum of squares of their other values."""
    width, slack = len(numbers.names), np.nan_to_num(1e-6 * abs(known), posinf=0)
    present, sums = np.zeros((len(known), width), bool), np.zeros((3, width))
    low, high = np.full(width, np.inf), np.full(width, -np.inf)
    with np.errstate(all="ignore"):
        for piece in numbers.pieces(max((1 << 20) // width, 1)):
            values = piece.to_numpy()
            least, most = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
            for number in np.flatnonzero((least <= known + slack) & (most >= known - slack)):
                found = is_code(values, known[number])
                present[number] |= found.any(0)
                values[found] = np.nan
            low, high = np.fmin(low, np.fmin.reduce(values)), np.fmax(high, np.fmax.reduce(values))
            sums += (values == values).sum(0), np.nansum(values, 0), np.nansum(values * values, 0)
    return present, low, high, sums


def masked_frame(rows: Store, codes: Codes) -> "pd.DataFrame":
    """The rows with NaN in place of codes, in a frame that may be changed."""
    frame = rows.to_pandas().copy(deep=False)
    for name in codes.keys() & set(rows.names):
        column = frame[name]
        values = column.to_numpy(column.dtype if column.dtype == "float32" else float, copy=True, na_value=np.nan)
        frame[name] = mask(values[:, None], code_matrix([name], {name: codes[name]}))[:, 0]
    return frame
