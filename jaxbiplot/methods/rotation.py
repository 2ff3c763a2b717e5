"""Varimax: the dimensions kept, turned so that each loads on few variables."""

from dataclasses import replace

import numpy as np

from jaxbiplot.methods.spectrum import Spectrum, signs

MOST_STEPS = 10_000


def varimax(loadings: np.ndarray) -> np.ndarray:
    """The orthogonal T that maximizes the variances of (A T)^2, with A the loadings in rows of unit length (Kaiser)."""
    lengths = np.linalg.norm(loadings, axis=1)
    rows = loadings[lengths > 0] / lengths[lengths > 0, None]
    turn = np.eye(rows.shape[1])
    for _ in range(MOST_STEPS):
        turned = rows @ turn
        squares = turned * turned
        left, _, right = np.linalg.svd(rows.T @ (turned * (squares - squares.mean(0))) + 1e-3 * len(rows) * turn)
        before, turn = turn, left @ right
        if abs(turn - before).max() < 1e-10:
            return turn
    raise ValueError("The varimax rotation did not settle: the loadings have no simple structure. Try another rank.")


def rotate(spectrum: Spectrum) -> Spectrum:
    """The coordinates stay uncorrelated, of variance 1. The dimensions are sorted by the variance that each holds."""
    rank = spectrum.rank
    weighted = spectrum.loadings[:, :rank] * spectrum.multipliers[:, None]
    turn = varimax(weighted)
    turn = turn[:, np.argsort(-((weighted @ turn) ** 2).sum(0), kind="stable")]
    turn *= signs(weighted @ turn)
    variances = ((weighted @ turn) ** 2).sum(0)
    return replace(
        spectrum,
        rotation=turn,
        eigenvalues=variances,
        vectors=weighted @ turn / np.sqrt(variances),
        axes=turn.T @ spectrum.axes[:rank],
        loadings=np.hstack([spectrum.loadings[:, :rank] @ turn, spectrum.loadings[:, rank:]]),
    )
