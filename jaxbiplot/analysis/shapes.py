"""J-shaped variables, which make the cloud a wedge with the zero vector at its tip, and what may cure them."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxbiplot.engine.passes import take_census
from jaxbiplot.methods.fit import Fit
from jaxbiplot.tables.codes import mask, mask_beyond
from jaxbiplot.tables.recipes import POWERS
from jaxbiplot.wording import counted

LEAST_SKEWNESS = 1.0
_ENOUGH = 0.25  # A stronger power must take this much more skewness away, to be preferred.


@dataclass(frozen=True, eq=False, repr=False)
class Shapes:
    """What `shapes` finds.

    Attributes:
        variables: For each, its least value, the share of its values that equal that, its skewness, whether it is
            J-shaped, and the suggested power with the skewness that it leaves.
        zero: The coordinates of a unit whose variables are all zero.
        rows: Those that the figures come from. `sampled` says whether the table has more.
    """

    variables: pd.DataFrame
    zero: np.ndarray
    rows: int
    sampled: bool

    @property
    def transform(self) -> dict[Hashable, str]:
        """The suggestions, as `pca` takes them."""
        return self.variables["transform"].dropna().to_dict()

    def __repr__(self) -> str:
        source = f"Approximate, from a sample of {counted(self.rows, 'row')}" if self.sampled else "From all rows"
        advice = f"Try transform={self.transform!r}." if self.transform else "No re-expression is called for."
        zero = ", ".join(f"{value:.3g}" for value in self.zero)
        shown = self.variables.to_string(float_format="{:.3g}".format, max_rows=30, na_rep="")
        return f"{shown}\n\n{source}. The zero vector lies at ({zero}). {advice if len(advice) < 400 else ''}".strip()


def zero_point(fit: Fit) -> np.ndarray:
    """g = -F'mean."""
    return -fit.spectrum.axes[np.array(fit.dims) - 1] @ fit.mean


def _least(fit: Fit, sampled: np.ndarray) -> np.ndarray:
    """Each variable's least value. The fit knows it only to within rounding, which would turn a zero negative."""
    low, high = fit.extent
    slack = 1e-6 * (high - low)
    found = abs(sampled - low) <= slack
    if fit.source is None or not (~found & (abs(low) <= slack)).any():
        return np.where(found, sampled, low)
    return take_census(fit.source.feed, fit.account.min_observed).low


def shapes(fit: Fit, data: Any = None) -> Shapes:
    """Find the variables that are never negative and have a skewness over 1, and the mildest power that evens each.

    The variables are taken as the fit sees them, after any `transform=`. A large table is sampled.
    """
    feed = fit.mapper(data).feed
    values = feed.table.numbers.sample().to_numpy()
    if feed.screen is not None:
        mask(values, feed.screen.codes)
        if feed.screen.fence is not None:
            mask_beyond(values, *feed.screen.fence)
    frame = pd.DataFrame(values, columns=pd.Index(fit.variables, tupleize_cols=False))
    low = frame.min() if data is not None else pd.Series(_least(fit, frame.min().to_numpy()), frame.columns)
    skewness = frame.skew()
    j_shaped = (low >= 0) & (skewness > LEAST_SKEWNESS)
    best, left = pd.Series(None, frame.columns, object), skewness.where(j_shaped)
    for power, allowed in (("sqrt", low >= 0), ("cbrt", low >= 0), ("log", low > 0), ("log1p", low == 0)):
        after = POWERS[power][0](frame.loc[:, j_shaped & allowed]).skew().reindex(frame.columns)
        better = after.abs() < left.abs() - _ENOUGH
        best, left = best.mask(better, power), left.mask(better, after)
    columns = {
        "least": low,
        "share_at_least": (frame == low).sum() / frame.count(),
        "skewness": skewness,
        "j_shaped": j_shaped,
        "transform": best,
        "skewness_after": left.where(best.notna()),
    }
    return Shapes(pd.DataFrame(columns), zero_point(fit), len(frame), len(frame) < feed.table.n_rows)
