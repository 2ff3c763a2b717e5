"""Missing-value codes: finding the well-known ones, and refusing fill values that are not among them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from jaxbiplot.engine.feed import Feed, Screen
from jaxbiplot.engine.passes import count_codes, take_census
from jaxbiplot.tables.codes import WELL_KNOWN, Codes, by_column, code_matrix, far_outside, judge
from jaxbiplot.wording import listed
from jaxbiplot_kernels.census import Census


def make_screen(
    variables: Sequence[Hashable], codes: Codes, dtype: np.dtype, center: np.ndarray | float = 0.0
) -> Screen:
    """A screen for these codes. Its bounds are the nearest codes on either side of `center`."""
    matrix = code_matrix(variables, codes)
    with np.errstate(invalid="ignore", over="ignore"):
        margin = np.nan_to_num(1e-6 * abs(matrix), posinf=0)  # A code may have been rounded to float32.
        low = np.where(matrix <= center, matrix + margin, -np.inf).max(0, initial=-np.inf)
        high = np.where(matrix > center, matrix - margin, np.inf).min(0, initial=np.inf)
        return Screen(matrix, low.astype(dtype), high.astype(dtype))


def screened(feed: Feed, codes: Codes, center: np.ndarray | float = 0.0) -> Feed:
    return replace(feed, screen=make_screen(feed.table.variables, codes, feed.table.dtype, center))


def ends_in_a_code(low: np.ndarray, high: np.ndarray) -> bool:
    """Whether some variable's least or greatest value may be a well-known code, as it must be if it holds one."""
    with np.errstate(invalid="ignore", over="ignore"):
        ends, slack = np.stack([low, high]), 1e-6 * np.maximum(abs(low), abs(high))
        return any(((abs(ends - code) <= slack) & np.isfinite(ends)).any() for code in WELL_KNOWN)


def spread(census: Census) -> tuple[np.ndarray, np.ndarray]:
    """Rough means and standard deviations of the observed cells."""
    count = np.maximum(census.count, 1)
    with np.errstate(invalid="ignore", over="ignore"):
        mean = np.where(census.count > 0, np.clip(census.total / count, census.low, census.high), 0)
        extent = np.where(census.count > 0, census.high - census.low, 0)
        # The sums are about zero, so an offset can swamp the variance. The range bounds it on both sides.
        deviation = np.sqrt(np.maximum(np.nan_to_num(census.squares / count - mean**2), 0))
        return mean, np.clip(deviation, extent / np.sqrt(2 * count), extent / 2)


def find_codes(feed: Feed, census: Census) -> tuple[Codes, dict[float, int]]:
    """The codes in each variable, and how many cells hold each. Only `na_values` count, where the table has them."""
    table = feed.table
    if table.na_values is not None:
        candidates = np.array(table.na_values)
    elif ends_in_a_code(census.low, census.high):
        near = 1e-6 * abs(WELL_KNOWN)
        candidates = WELL_KNOWN[(census.low.min() <= WELL_KNOWN + near) & (census.high.max() >= WELL_KNOWN - near)]
    else:
        return {}, {}
    if not len(candidates):
        return {}, {}
    counts = count_codes(feed, np.pad(candidates, (0, -len(candidates) % 8), constant_values=np.nan))[: len(candidates)]
    if table.na_values is None:
        rest = take_census(screened(feed, by_column(table.variables, candidates, counts > 0)), least=1)
        counts = counts * judge(candidates, rest.low, rest.high, spread(rest)[1])
    cells = {float(code): int(count) for code, count in zip(candidates, counts.sum(1), strict=True) if count}
    return by_column(table.variables, candidates, counts > 0), cells


def codes_for_new_data(
    variables: Sequence[Hashable], found: Codes, low: np.ndarray, high: np.ndarray, deviation: np.ndarray
) -> Codes:
    """The codes that a fit found, and the well-known ones that lie so far out that no new row could mean them."""
    applies = far_outside(WELL_KNOWN, low, high, np.where(deviation > 0, 10 * deviation, np.inf))
    far = by_column(variables, WELL_KNOWN, applies)
    return {name: tuple(dict.fromkeys((*found.get(name, ()), *far.get(name, ())))) for name in (*found, *far)}


def refuse_fill_values(feed: Feed, low: np.ndarray, high: np.ndarray, factor: float) -> None:
    """Raise an error if two or more variables hold a value that lies `factor` times their other values' range away.

    Such rows make the variables collinear to within rounding, and no precision recovers the rest of the table.
    """
    if (np.maximum(abs(low), abs(high)) >= factor).sum() < 2:
        return
    census = take_census(feed, least=1)
    extreme = np.where(abs(census.low) > abs(census.high), census.low, census.high)
    screen = make_screen(feed.table.variables, {}, feed.table.dtype)
    known: Sequence[np.ndarray] = [] if feed.screen is None else list(feed.screen.codes)
    rest = take_census(replace(feed, screen=Screen(np.vstack([*known, extreme]), screen.high, screen.low)), least=1)
    extent = rest.high - rest.low
    with np.errstate(over="ignore"):
        filled = np.flatnonzero(
            (extent > 0) & (abs(extreme - spread(rest)[0]) > factor * np.where(extent > 0, extent, 1))
        )
    if len(filled) >= 2:
        names, value = [feed.table.variables[j] for j in filled], float(str(feed.table.dtype.type(extreme[filled[0]])))
        raise ValueError(
            f"Columns {listed(names, 4, quote=True)} hold a huge value such as {value:g}, far beyond all their others. "
            f"It looks like a fill value: pass na_values=[{value!r}] to treat it as missing."
        )
