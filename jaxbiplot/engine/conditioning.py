"""Gaps given the observed cells of their rows, for the analyses that work on the host.

The formulas are those of `jaxbiplot_kernels.gaps`, but the variables may be in any units.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_CELLS = 1 << 18


class Gappy(NamedTuple):
    """Rows with k gaps each: their numbers, the variables that they lack, and those cells' k x k covariance."""

    rows: np.ndarray
    gaps: np.ndarray
    covariance: np.ndarray
    precision: np.ndarray  # Of all variables.

    def pick(self, values: np.ndarray) -> np.ndarray:
        """The cells at the gaps, of rows x variables."""
        return np.take_along_axis(values, self.gaps, 1)

    def spread(self, pulls: np.ndarray) -> np.ndarray:
        """The covariance times each row's k numbers."""
        return np.einsum("nij,nj->ni", self.covariance, pulls)

    def filled(self, deviations: np.ndarray) -> np.ndarray:
        """These rows' deviations from their means, with each gap set to its expectation in place."""
        np.put_along_axis(deviations, self.gaps, 0, 1)
        np.put_along_axis(deviations, self.gaps, -self.spread(self.pick(deviations @ self.precision)), 1)
        return deviations


def covariances(precisions: np.ndarray) -> np.ndarray:
    """Inverses that are fit to multiply a vector on their right.

    LAPACK solves for each column of an inverse, so only its columns cancel the 1e10 that collinear variables put into a
    precision matrix. Its rows can fill a gap with a value that is off by a hundred standard deviations.
    """
    scales = np.sqrt(np.linalg.diagonal(precisions))
    units = scales[:, None] * scales[..., None]
    return np.linalg.inv(precisions / units).mT / units


def by_gaps(missing: np.ndarray, precision: np.ndarray, most: int, beside: int = 0) -> Iterator[Gappy]:
    """The rows with 1 to `most` gaps, in runs short enough to have `beside` more numbers for each gap."""
    counts, width = missing.sum(1, np.min_scalar_type(len(precision))), len(precision)
    for count in (np.flatnonzero(np.bincount(counts)[1 : most + 1]) + 1).tolist():
        rows = np.flatnonzero(counts == count)
        gaps = np.flatnonzero(missing[rows]).reshape(-1, count) % width
        order = np.lexsort(gaps.T.astype(counts.dtype))  # Rows with the same gaps then share one inverse.
        step = max(_CELLS // (width + count * (count + beside)), 16)
        for run in (order[start : start + step] for start in range(0, len(order), step)):
            own = gaps[run]
            new = np.append(True, (own[1:] != own[:-1]).any(1))
            inverses = covariances(precision[own[new, :, None], own[new, None]])
            yield Gappy(rows[run], own, inverses[new.cumsum() - 1], precision)
