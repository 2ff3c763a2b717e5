"""Missing-value codes: finding the well-known ones, and refusing fill values that are not among them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from jaxbiplot.engine.feed import Feed, Screen
from jaxbiplot.engine.passes import census_and_codes, take_census
from jaxbiplot.tables.codes import WELL_KNOWN, Codes, by_column, code_matrix, judge
from jaxbiplot.wording import counted, listed
from jaxbiplot_kernels.census import Census
from jaxbiplot_kernels.moments import Moments


class EndsInCodeError(Exception):
    """Its argument is `codes_at_ends` of some rows."""


def screened(feed: Feed, codes: Codes) -> Feed:
    """The feed with gaps in place of these codes."""
    return replace(feed, screen=Screen(code_matrix(feed.table.variables, codes)) if codes else None)


def screened_as_new(feed: Feed, codes: Codes, center: np.ndarray, fence: np.ndarray | None) -> Feed:
    """The same for rows that no fit has seen. The bounds are the nearest codes beyond each side of the fence."""
    nearest, dtype = np.empty((0, len(center))), feed.table.dtype
    if fence is not None:
        known = np.array([np.nan, *np.sort(WELL_KNOWN), np.nan])
        below, above = np.searchsorted(known[1:-1], fence[0]), np.searchsorted(known[1:-1], fence[1], "right")
        nearest = np.vstack([known[below], known[above + 1]])
    with np.errstate(invalid="ignore", over="ignore"):
        margin = 1e-6 * abs(nearest)  # A code may have been rounded to float32.
        low = np.where(nearest <= center, nearest + margin, -np.inf).max(0, initial=-np.inf).astype(dtype)
        high = np.where(nearest > center, nearest - margin, np.inf).min(0, initial=np.inf).astype(dtype)
    return replace(feed, screen=Screen(code_matrix(feed.table.variables, codes), (low, high), fence))


def _near_ends(low: np.ndarray, high: np.ndarray, *, rounded: bool) -> np.ndarray:
    """Well-known codes by variables: whether it may be the least or greatest value. Either may be `rounded` by both."""
    ends, near = np.where(np.isfinite([low, high]), [low, high], 0), np.zeros((len(WELL_KNOWN), len(low)), bool)
    if len(large := np.flatnonzero(abs(ends).max(0) > abs(WELL_KNOWN).min() - 1)):
        ends = ends[:, large]
        slack = 1e-6 * (abs(ends).max(0) if rounded else abs(ends))
        near[:, large] = [(abs(ends - code) <= slack).any(0) for code in WELL_KNOWN]
    return near


def codes_at_ends(names: Sequence[Hashable], low: np.ndarray, high: np.ndarray) -> Codes:
    """The well-known codes that are a variable's least or greatest value, as one must be if it holds any."""
    return by_column(names, WELL_KNOWN, _near_ends(low, high, rounded=False))


def check_ends(names: Sequence[Hashable], moments: Moments) -> None:
    if _near_ends(moments.low, moments.high, rounded=True).any():
        raise EndsInCodeError(codes_at_ends(names, moments.low, moments.high))


def spread(census: Census) -> tuple[np.ndarray, np.ndarray]:
    """Rough means and standard deviations of the observed cells."""
    count = np.maximum(census.count, 1)
    with np.errstate(invalid="ignore", over="ignore"):
        mean = np.where(census.count > 0, np.clip(census.total / count, census.low, census.high), 0)
        extent = np.where(census.count > 0, census.high - census.low, 0)
        # The sums are about zero, so an offset can swamp the variance. The range bounds it on both sides.
        deviation = np.sqrt(np.maximum(np.nan_to_num(census.squares / count - mean**2), 0))
        return mean, np.clip(deviation, extent / np.sqrt(2 * count), extent / 2)


def find_codes(feed: Feed, least: int, ends: Codes | None = None) -> tuple[Codes, dict[float, int], Census]:
    """The codes in each variable; how many cells hold each; and the census without them.

    Only `na_values` count, where the table has them. Otherwise well-known codes are peeled from the ends of each
    variable, starting with any `codes_at_ends` that are known, and then judged. `least` is as in `take_census`.
    """
    names, given, level = feed.table.variables, feed.table.na_values, least
    suspects: Codes = dict.fromkeys(names, given) if given else ends or {}
    if not suspects:
        census = take_census(feed, least)
        if given is not None:
            return {}, {}, census
        every = census if census.count.all() or not census.rows_with[1:least].any() else take_census(feed, 1)
        if not (suspects := codes_at_ends(names, every.low, every.high)):
            return {}, {}, census
    if given is None:
        level, suspects, census, counts = 1, *_peel(feed, suspects)
    else:
        census, counts = census_and_codes(screened(feed, suspects), least)
    matrix = code_matrix(names, suspects)
    judged = counts * (given is not None or judge(matrix, census.low, census.high, spread(census)[1]))
    candidates = WELL_KNOWN[np.isin(WELL_KNOWN, matrix)] if given is None else np.array(list(dict.fromkeys(given)))
    cells = np.array([(judged * (matrix == code)).max(0) for code in candidates])
    codes = by_column(names, candidates, cells > 0)
    if (judged != counts).any() or census.rows_with[level:least].any():
        census = take_census(screened(feed, codes), least)
    return codes, {float(code): int(n) for code, n in zip(candidates, cells.sum(1), strict=True) if n}, census


def _peel(feed: Feed, suspects: Codes) -> tuple[Codes, Census, np.ndarray]:
    """These codes and any that they hide at the ends, with their `census_and_codes`."""
    census, counts = census_and_codes(screened(feed, suspects), 1)
    found = codes_at_ends(feed.table.variables, census.low, census.high)
    more = {**suspects, **{name: tuple({*suspects.get(name, ()), *own}) for name, own in found.items()}}
    if sum(map(len, more.values())) > sum(map(len, suspects.values())):
        return _peel(feed, more)
    return suspects, census, counts


def fence(low: np.ndarray, high: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Bounds so far outside the fitted range that no new row could mean a well-known code beyond them."""
    reach = np.where(deviation > 0, 10 * deviation, np.inf)
    return np.stack([np.where(low <= high, low, 0) - reach, np.where(low <= high, high, 0) + reach])


def describe_masked(cells: dict[float, int], codes: Codes) -> list[str]:
    each = [f"{code:.7g} ({counted(count, 'cell')})" for code, count in cells.items()]
    return [f"Read as missing: {listed(each)}, in {listed(codes, 6)}."] if cells else []


def refuse_fill_values(feed: Feed, low: np.ndarray, high: np.ndarray, factor: float) -> None:
    """Raise an error if two or more variables hold a value that lies `factor` times their other values' range away.

    Such rows make the variables collinear to within rounding, and no precision recovers the rest of the table.
    """
    if (np.maximum(abs(low), abs(high)) >= factor).sum() < 2:
        return
    census = take_census(feed, least=1)
    extreme = np.where(abs(census.low) > abs(census.high), census.low, census.high)
    known: Sequence[np.ndarray] = [] if feed.screen is None else list(feed.screen.codes)
    rest = take_census(replace(feed, screen=Screen(np.vstack([*known, extreme]))), least=1)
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
