"""What a solver is asked, and what it finds."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from jaxbiplot.tables.store import FLOAT32
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import counted
from jaxbiplot_kernels.lowrank import LowRank

NEAR_TIE = 1e-4  # Well above what rounding, the block size or the device can move a loading by.


class Problem(NamedTuple):
    """Find the leading eigenvectors of D S D, with S the covariance matrix and D = sqrt(column weights) / units."""

    rank: int | None
    center: bool = True  # If not, S holds the mean products about zero.
    standardize: bool = False
    column_weights: np.ndarray | None = None
    ddof: int = 0
    tol: float = 1e-6
    seed: int = 0

    def units(self, variances: np.ndarray) -> np.ndarray:
        return np.sqrt(np.where((variances > 0) & self.standardize, variances, 1))

    def multipliers(self, variances: np.ndarray) -> np.ndarray:
        """D, with zero for a constant."""
        weights = 1 if self.column_weights is None else self.column_weights
        return np.where(variances > 0, np.sqrt(weights) / self.units(variances), 0)

    def kept(self, available: int) -> int:
        """The number of dimensions to keep, where the table has so many."""
        if available == 0:
            raise ValueError("No variable varies by more than its rounding error, so there is nothing to fit.")
        if self.rank is not None and self.rank > available:
            raise ValueError(
                f"rank={self.rank} is too large: the table has only {counted(available, 'dimension')} above its "
                "rounding error. Some variables are constant or are combinations of others."
            )
        return min(2, available) if self.rank is None else self.rank


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A solver's answer, as read-only float64 arrays. There are m variables and r known dimensions.

    Attributes:
        origin, shift: The mean, in two parts.
        variances, covariance: In the variables' own units. The randomized solver has no covariance matrix.
        units, multipliers: See `Problem`.
        vectors: m x r, orthonormal.
        axes: r x m. They map a centered row to coordinates of variance 1.
        loadings: The variables' covariances with those coordinates. The exact solver's are a whole square root of
            the covariance matrix, so with column weights of zero there may be more than r.
        whitener: Maps a centered row to a vector as long as its standardized distance; None where only the kept
            dimensions give distances. Its rows begin with the axes where it is square.
        single: Whether float32 is enough to map rows.
        residuals: |C v - eigenvalue v| / eigenvalue for each vector of the randomized solver.
        weight, epsilon: The sum of the rows' weights, and each variable's relative rounding error as it was stored.
        following: The randomized solver's estimate of the eigenvalue after its last.
        filler: The low-rank model that gaps were filled from.
        rotation, rotated_by: If the dimensions kept were rotated, by what, and how. `eigenvalues` are then
            their variances.
    """

    solver: str
    rank: int
    origin: np.ndarray
    shift: np.ndarray
    variances: np.ndarray
    units: np.ndarray
    multipliers: np.ndarray
    eigenvalues: np.ndarray
    vectors: np.ndarray
    axes: np.ndarray
    loadings: np.ndarray
    single: bool
    weight: float
    epsilon: np.ndarray
    covariance: np.ndarray | None = None
    whitener: np.ndarray | None = None
    residuals: np.ndarray | None = None
    passes: int = 0
    following: float = 0.0
    filler: LowRank | None = None
    rotation: np.ndarray | None = None
    rotated_by: str = ""

    def __post_init__(self) -> None:
        for field in fields(self):
            if isinstance(value := getattr(self, field.name), np.ndarray):
                value.setflags(write=False)

    @property
    def trace(self) -> float:
        return float(self.variances @ self.multipliers**2)


def signs(vectors: np.ndarray) -> np.ndarray:
    """For each column, the sign that makes its largest entry positive. A near tie goes to the first variable."""
    size = abs(vectors)
    first = (size >= (1 - NEAR_TIE) * size.max(0)).argmax(0)
    return np.where(vectors[first, np.arange(vectors.shape[1])] < 0, -1.0, 1.0)


def block_size(rank: int) -> int:
    """The vectors that an iteration carries, to find so many."""
    return -(-(rank + 6) // 16) * 16


def stored_epsilon(table: Table) -> np.ndarray:
    types = table.numbers.types
    return np.where(np.fromiter((kind == FLOAT32 for kind in types), bool), 2.0**-23, 2.0**-52)


def rounding_noise(epsilon: np.ndarray, level: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """A bound on the variance that storage in its float type adds to each variable, whose values lie about `level`."""
    return (epsilon * level) ** 2 + epsilon**2 * variances
