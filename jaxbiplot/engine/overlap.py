"""Distances between rows with gaps, on the cells that both have."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammainc, gammaincc, gammainccinv, gammaincinv

from jaxbiplot.engine.conditioning import by_gaps
from jaxbiplot.engine.rows import Mapper
from jaxbiplot_kernels.gaps import Normal


class Overlap(NamedTuple):
    """With W the whitener and P the precision matrix of standardized variables, and C = inv(P[gaps, gaps]), the
    difference of two whitened rows is known but for its part in W[:, gaps] C W[:, gaps]', an orthogonal projector.
    """

    whitener: np.ndarray
    products: np.ndarray  # W'W.
    precision: np.ndarray
    most_gaps: int  # That two rows may have between them.

    def basis(self, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The columns of W for these gaps, made orthonormal in P; and their inner products in P with all columns."""
        inverse = np.linalg.inv(np.linalg.cholesky(self.precision[np.ix_(gaps, gaps)]))
        return inverse @ self.whitener.T[gaps], inverse @ self.precision[gaps]

    def shared(self, differences: np.ndarray, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What is known of each difference, given its gaps; and its degrees of freedom."""
        known, freedom = differences.copy(), np.full(len(gaps), len(self.whitener))
        for gappy in by_gaps(gaps, self.precision, gaps.shape[1]):
            unknown = np.zeros(gaps[gappy.rows].shape)
            np.put_along_axis(unknown, gappy.gaps, gappy.spread(gappy.pick(differences[gappy.rows] @ self.whitener)), 1)
            known[gappy.rows] -= unknown @ self.whitener.T
            among_gaps = self.products[gappy.gaps[:, :, None], gappy.gaps[:, None]]
            freedom[gappy.rows] -= (gappy.covariance * among_gaps).sum((1, 2)).round().astype(int)
        return known, freedom


def overlap_of(*mappers: Mapper) -> Overlap | None:
    """None where these have no gaps, or measure in a few dimensions, where a row is simply where it is drawn."""
    for mapper in mappers:
        if isinstance(normal := mapper.model, Normal) and mapper.row_map.whitener:
            whitener = mapper.row_map.axes * normal.scale
            products, constant = whitener.T @ whitener, ~whitener.any(0)
            # The metric need not be that of the model that fills gaps. That only says which variables are collinear.
            precision = products + np.diag(constant)
            if collinear := np.count_nonzero(~constant) - len(whitener):
                values, vectors = (each[..., -collinear:] for each in np.linalg.eigh(normal.precision[:, :-1]))
                precision += (vectors * values) @ vectors.T
            return Overlap(whitener, products, precision, mapper.most_gaps)
    return None


def chance(squares: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """That two random units are closer than this: half their squared distance is chi-squared."""
    return gammainc(np.maximum(freedom, 1) / 2, squares / 4)


def equivalent(squares: np.ndarray, freedom: np.ndarray | int, other: np.ndarray | int) -> np.ndarray:
    """Squared distances with the same chance on other degrees of freedom. Beyond 1e-100, they are in proportion."""
    a, b = np.maximum(freedom, 1) / 2, np.maximum(other, 1) / 2
    if np.all(a == b):
        return squares + 0 * (a - b)
    below, above = gammainc(a, squares / 4).clip(1e-100), gammaincc(a, squares / 4).clip(1e-100)
    before, after = (np.where(below < above, gammaincinv(c, below), gammainccinv(c, above)) for c in (a, b))
    return squares * (after / before)
