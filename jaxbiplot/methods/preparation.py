"""Deciding, once for a whole table, which cells, variables and rows a fit uses."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxbiplot.engine.expecting import Held, moments_and_gaps
from jaxbiplot.engine.feed import Feed, measure_weights, refuse_infinities
from jaxbiplot.engine.passes import NotFiniteError, any_observed, count_pairs, take_census, take_moments
from jaxbiplot.methods.codes import (
    EndsInCodeError,
    check_ends,
    find_codes,
    refuse_fill_values,
    screened,
    spread,
)
from jaxbiplot.methods.early import Early, sum_up_early
from jaxbiplot.tables.codes import Codes
from jaxbiplot.tables.sparse import SparseStore
from jaxbiplot.tables.store import FLOAT32, FLOAT64
from jaxbiplot.wording import counted, listed
from jaxbiplot_kernels.census import Census
from jaxbiplot_kernels.moments import Moments

# Whether to solve exactly, given the number of variables and, if some rows have gaps, of units.
Exact = Callable[[int, int | None], bool]
SMALL = 1 << 18  # A table with fewer cells is worked in float64, which then costs nothing.
_FEW = 16  # So is one with no more variables than this, on a CPU.
_MOST_OFFSET = 5  # Standard deviations from the mean, of an origin that was guessed.
LEAST_ROWS_FOR_FLOAT32 = 25_000  # For an exact fit. In fewer, the rounding errors of the tiles do not average out.


class NothingToFitError(ValueError):
    """No row has weight, or no variable has two values."""


@dataclass(frozen=True)
class Account:
    """What was read, masked, set aside and left out.

    Attributes:
        columns: The variables that were read, with those set aside.
        codes: The missing-value codes found in each variable.
        masked: The number of cells that held each code.
        set_aside: Variables with too few values to estimate.
        min_observed: The observed cells that a row needs.
        left_out: Rows with fewer.
        with_gaps: Rows that were fitted from their observed cells.
        unweighted: Rows of zero weight.
        notes: Those of the table.
        unpaired: Those set aside because they are not observed together with some fuller variable.
    """

    name: str
    n_rows: int
    columns: tuple[Hashable, ...]
    labels: tuple[Hashable, ...]
    missing: str
    na_values: tuple[float, ...] | None
    min_observed: int
    weighted: bool
    codes: Codes = field(default_factory=dict)
    masked: dict[float, int] = field(default_factory=dict)
    set_aside: tuple[Hashable, ...] = ()
    left_out: int = 0
    with_gaps: int = 0
    unweighted: int = 0
    notes: tuple[str, ...] = ()
    unpaired: tuple[Hashable, ...] = ()
    supplementary: tuple[Hashable, ...] = ()


class Prepared(NamedTuple):
    """A table that is ready to solve, and the moments of its complete rows."""

    feed: Feed
    account: Account
    moments: Moments
    dtype: np.dtype  # That the moments' products were formed in.
    low: np.ndarray  # The range of each variable in the rows that are used.
    high: np.ndarray
    census: Census | None  # None where the table has no gap.
    held: Held = None

    @property
    def varies(self) -> np.ndarray:
        return varying(self.low, self.high)

    @property
    def n_units(self) -> int:
        return self.account.n_rows - self.account.left_out - self.account.unweighted

    @property
    def has_gaps(self) -> bool:
        """Whether passes must look out for rows that are not complete."""
        return bool(self.account.left_out or (self.account.with_gaps and self.feed.filler is None))

    def level(self, mean: np.ndarray) -> np.ndarray:
        """How large the values were as they were stored, which anomalies no longer show."""
        recipe = self.feed.table.recipe
        return mean if recipe is None or recipe.means is None else np.fmax.reduce(abs(recipe.means), initial=0)

    def in_float64(self) -> "Prepared":
        """With the moments taken again, about their mean."""
        gaps, diagonal = self.has_gaps, self.moments.scatter.ndim == 1
        moments = take_moments(self.feed, FLOAT64, self.moments.mean, skip_gaps=gaps, diagonal=diagonal)
        return self._replace(moments=moments, dtype=FLOAT64)


def varying(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return high - low > 2 * np.finfo(FLOAT64).eps * abs(high)


def prepare(
    feed: Feed, missing: str, min_observed: int | None, exact: Exact, hopeless: list[Hashable], *, for_em: bool
) -> Prepared:
    """A clean table takes one pass. Its moments have only their diagonal unless they are for the `exact` solver.

    The `hopeless` variables are set aside, however many values they have. `for_em`: plain EM will fit any gaps.
    """
    columns, labels = feed.table.variables, feed.table.labels
    feed = _without_mask(feed) if len(columns) > 1024 and missing != "error" else feed
    table, width = feed.table, len(feed.table.variables)
    least = _least(missing, min_observed, width, width)
    account = Account(
        table.name,
        table.n_rows,
        columns,
        labels,
        missing,
        table.na_values,
        least,
        feed.weights is not None,
        notes=table.notes,
    )
    free = table.n_rows * width < SMALL or (width <= _FEW and feed.layout().narrow)
    free |= table.n_rows < LEAST_ROWS_FOR_FLOAT32 and exact(width, None)
    dtype = FLOAT64 if free or table.dtype == FLOAT64 or not _evenly_weighted(feed) else FLOAT32
    prepared = ends = None
    try:
        if not table.na_values:
            check = partial(check_ends, table.variables) if table.na_values is None else None
            moments = take_moments(feed, dtype, diagonal=not exact(width, None), check=check)
            if check:
                check(moments)
            account = replace(account, unweighted=table.n_rows - int(moments.count))
            prepared = Prepared(feed, account, moments, dtype, moments.low, moments.high, None)
            refuse_fill_values(feed, moments.low, moments.high, 1e12)
    except EndsInCodeError as error:
        (ends,) = error.args
    except NotFiniteError:
        pass
    if prepared is None:
        early = None
        if missing == "fit" and ends is None and dtype == FLOAT64 and exact(width, table.n_rows):
            early, ends = sum_up_early(feed)
        if early is None:
            codes, masked, census = find_codes(feed, least, ends)
            feed, account = screened(feed, codes), replace(account, codes=codes, masked=masked)
        else:
            census = early.census(least)
        prepared = _prepare_by_census(feed, account, census, min_observed, dtype, exact, hopeless, for_em, early)
    if len(kept := prepared.feed.table.variables) < len(columns):
        fitted = set(kept)
        set_aside = tuple(name for name in columns if name not in fitted)
        prepared = prepared._replace(account=replace(prepared.account, set_aside=set_aside))
    _check_rows(prepared)
    low_rank = prepared.account.with_gaps and prepared.moments.scatter.ndim == 1  # It takes its own moments.
    return prepared if low_rank or is_sound(prepared) else prepared.in_float64()


def _evenly_weighted(feed: Feed) -> bool:
    """Whether no few rows hold much of the weight, so that rounding in float32 products averages out."""
    if feed.weights is None:
        return True
    most, total, count = np.transpose(feed.weights.each(measure_weights))
    return bool(1e-6 < most.max() < 1e12 and most.max() * count.sum() <= 4 * total.sum())


def _without_mask(feed: Feed) -> Feed:
    """A wide table without its empty variables. Only those with a gap in the first row need looking into."""
    table = feed.table
    if isinstance(table.numbers, SparseStore):
        return feed
    gaps = np.flatnonzero(np.isnan(table.numbers.take(np.arange(1)).to_numpy()[0]))
    if not 0 < len(gaps) < len(table.variables):
        return feed
    suspects = table.with_variables([table.variables[j] for j in gaps.tolist()])
    empty = gaps[~any_observed(replace(feed, table=suspects))]
    return replace(feed, table=table.without([table.variables[j] for j in empty.tolist()]))


def _prepare_by_census(
    feed: Feed,
    account: Account,
    census: Census,
    min_observed: int | None,
    dtype: np.dtype,
    exact: Exact,
    hopeless: list[Hashable],
    for_em: bool,
    early: Early | None,
) -> Prepared:
    least = account.min_observed
    rows = int(census.rows_with.sum())
    if account.missing == "error" and (census.observed < rows).any():
        first = (census.observed < rows).argmax()
        raise ValueError(
            f"Column {feed.table.variables[first]!r} has {counted(rows - census.observed[first], 'missing value')}. "
            'Gaps are not allowed here; `pca` takes them with missing="fit" or missing="drop".'
        )
    unpaired: list[Hashable] = []
    while rows:
        width = len(feed.table.variables)
        sparse = _too_sparse(census.observed) | (bool(hopeless) and [name in hopeless for name in feed.table.variables])
        wanted = _least(account.missing, min_observed, width, _median_cells(census))
        if wanted == least and not sparse.any():
            sparse = _too_sparse(census.count) & (census.count.max() > 1)  # Its values may be in rows left out.
            units = int(census.rows_with[least:].sum())
            if not sparse.any() and census.rows_with[-1] < 2 and least < width < units and exact(width, units):
                sparse = _unpaired(count_pairs(feed, least), census)
                unpaired += [feed.table.variables[j] for j in np.flatnonzero(sparse)]
            if not sparse.any():
                break
        if sparse.all():
            raise NothingToFitError(f"No variable of {account.name} has two values, so there is nothing to fit.")
        if sparse.any():
            table = feed.table.without([feed.table.variables[j] for j in np.flatnonzero(sparse)])
            feed, width = screened(replace(feed, table=table), account.codes), len(table.variables)
            wanted, early = _least(account.missing, min_observed, width, width), None
        if sparse.any() or census.rows_with[min(least, wanted) : max(least, wanted)].any():
            census = take_census(feed, wanted) if early is None else early.census(wanted)
        least = wanted
    refuse_infinities(feed.table, (census.low == -np.inf) | (census.high == np.inf))
    if census.count.any():
        refuse_fill_values(feed, census.low, census.high, 1e12)
    account = replace(
        account,
        min_observed=least,
        left_out=int(census.rows_with[:least].sum()),
        with_gaps=int(census.rows_with[least:-1].sum()),
        unweighted=account.n_rows - rows,
        unpaired=tuple(unpaired),
    )
    mean, deviation = spread(census)
    matrix = exact(len(mean), rows - account.left_out if account.with_gaps else None)
    few = matrix and census.rows_with[-1] < LEAST_ROWS_FOR_FLOAT32
    dtype = dtype if fits_float32(deviation) and not few else FLOAT64
    if early is not None and matrix and (abs(early.patterns.origin - mean) <= _MOST_OFFSET * deviation).all():
        return Prepared(feed, account, early.complete, dtype, census.low, census.high, census, early.patterns)
    if for_em and matrix and account.with_gaps:
        moments, held = moments_and_gaps(feed, dtype, mean, gap_frame(census, least)[2], account.with_gaps)
        return Prepared(feed, account, moments, dtype, census.low, census.high, census, held)
    moments = take_moments(feed, dtype, mean, skip_gaps=bool(census.rows_with[:-1].any()), diagonal=not matrix)
    return Prepared(feed, account, moments, dtype, census.low, census.high, census)


def gap_frame(census: Census, least: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The origin and scale that gaps are fitted in, and the most gaps in a row that is fitted."""
    origin, scale = spread(census)
    most = len(origin) - least - int((census.rows_with[least:] > 0).argmax())
    return origin, np.where(varying(census.low, census.high), scale, 1), most


def _least(missing: str, min_observed: int | None, width: int, median: float) -> int:
    """The observed cells that a row needs."""
    if missing != "fit":
        return width
    return max(int(np.ceil(median / 2)), 1) if min_observed is None else min(min_observed, width)


def _median_cells(census: Census) -> float:
    """Observed cells in the median row, of those that have any."""
    rows = np.cumsum(census.rows_with[1:])
    return 1 + float(np.searchsorted(rows, [(rows[-1] + 1) // 2, rows[-1] // 2 + 1]).mean())


def _too_sparse(counts: np.ndarray) -> np.ndarray:
    """A variable's gaps are filled by its regression on the m - 1 others, which means little without 3m values."""
    return counts < max(min(3 * len(counts), counts.max() / 2), 2)


def _unpaired(pairs: np.ndarray, census: Census) -> np.ndarray:
    """The likelihood says nothing of a covariance that no rows observe, so of each such pair the sparser must go."""
    varies = census.high > census.low
    apart, kept = (pairs < 2) & np.outer(varies, varies), np.zeros(len(pairs), bool)
    for variable in np.argsort(-census.count, kind="stable"):
        kept[variable] = not apart[variable, kept].any()
    return ~kept


def fits_float32(deviation: np.ndarray) -> bool:
    """Whether products of numbers of these sizes stay well inside the range of float32."""
    return bool(((deviation == 0) | ((deviation > 1e-12) & (deviation < 1e12))).all())


def _check_rows(prepared: Prepared) -> None:
    account = prepared.account
    if prepared.moments.count + account.with_gaps > 0:
        return
    if account.unweighted == account.n_rows:
        raise NothingToFitError("All weights are zero, so there is nothing to fit.")
    raise ValueError(
        f"No row of {account.name} has {account.min_observed} of its {len(prepared.low)} variables "
        f'({listed(prepared.feed.table.variables, 6)}) observed. Use missing="fit" with a lower min_observed=.'
    )


def is_sound(prepared: Prepared) -> bool:
    """Whether the products were formed near enough to the mean, and within the range of their type."""
    moments, varies = prepared.moments, prepared.varies & (prepared.moments.high > prepared.moments.low)
    scatter = (moments.scatter if moments.scatter.ndim == 1 else np.diag(moments.scatter))[varies]
    if (moments.summed[varies] > (8 if prepared.dtype == FLOAT32 else 100) * scatter).any():
        return False
    return prepared.dtype == FLOAT64 or (scatter.all() and fits_float32(np.sqrt(scatter / max(moments.weight, 1))))
