"""Turning the dimensions kept: by varimax, so that each loads on few variables, or to a given view."""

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
    return _turned(spectrum, turn, "varimax")


def turn_to(spectrum: Spectrum, axes: np.ndarray) -> Spectrum:
    """With these combinations of the first dimensions as its first dimensions."""
    if axes.ndim != 2 or not axes.size or not np.isfinite(axes).all() or not axes.any(0).all():
        raise ValueError("The matrix must have a row for each dimension, and a column that is not zero for each axis.")
    axes = axes / np.linalg.norm(axes, axis=0)
    if abs(axes.T @ axes - np.eye(axes.shape[1])).max() > 1e-3:
        raise ValueError("The matrix's columns must be orthogonal, or the view would distort distances.")
    if len(axes) > spectrum.rank and spectrum.whitener is None:
        raise ValueError(f"A wide fit turns only the dimensions that it kept. Fit again with rank={len(axes)}.")
    turn, triangle = np.linalg.qr(np.pad(axes, ((0, max(spectrum.rank - len(axes), 0)), (0, 0))), "complete")
    turn[:, : axes.shape[1]] *= np.sign(np.diag(triangle))
    return _turned(spectrum, turn, "turned")


def _turned(spectrum: Spectrum, turn: np.ndarray, how: str) -> Spectrum:
    rank = len(turn)
    loadings = spectrum.loadings[:, :rank] @ turn
    variances = spectrum.multipliers**2 @ loadings**2
    return replace(
        spectrum,
        rank=rank,
        rotation=turn if spectrum.rotation is None else spectrum.rotation @ turn,
        rotated_by=how,
        eigenvalues=variances,
        vectors=loadings * spectrum.multipliers[:, None] / np.sqrt(variances),
        axes=turn.T @ spectrum.axes[:rank],
        loadings=np.hstack([loadings, spectrum.loadings[:, rank:]]),
    )
