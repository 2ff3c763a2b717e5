"""The randomized solver: block Krylov iteration with thick restarts, run until it meets its tolerance.

Each step is one pass over the table. Nothing here is m x m: the basis holds a bounded number of vectors, as rows.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from jaxbiplot.engine.sparse import stays_sparse
from jaxbiplot.methods.preparation import Prepared, fits_float32
from jaxbiplot.methods.spaces import Units, Variables
from jaxbiplot.methods.spectrum import Problem, Spectrum, block_size, rounding_noise, signs, stored_epsilon
from jaxbiplot.tables.store import FLOAT32, FLOAT64, Piece

MOST_PASSES = 300
_WARM_UP = 3, 8  # Steps that find a start, and one block in how many they read.


class _Ritz(NamedTuple):
    """The best approximations in the basis so far, a block of them, largest first."""

    values: np.ndarray
    vectors: np.ndarray
    residuals: np.ndarray  # Norms.
    noise: np.ndarray  # How far rounding in the products may have moved each value.
    complete: bool  # The basis spans everything.


def solve_randomized(prepared: Prepared, problem: Problem) -> Spectrum:
    feed, moments = prepared.feed, prepared.moments
    width, rank = len(moments.mean), problem.rank or 2
    inflation = moments.count / (moments.count - problem.ddof)
    variances = np.where(prepared.varies, np.maximum(moments.scatter, 0) / moments.weight * inflation, 0)
    variances += 0 if problem.center else moments.mean**2
    multipliers = problem.multipliers(variances)
    problem.kept(int(multipliers.any()) * width)
    epsilon = stored_epsilon(feed.table)
    floor = (rounding_noise(epsilon, prepared.level(moments.mean), variances) * multipliers**2).max()
    floor *= (1 + np.sqrt(width / moments.count)) ** 2  # The largest eigenvalue that noise of that variance has.
    space = (Units if Units.suit(prepared, problem) else Variables)(prepared, problem, multipliers)

    def iterate(start: np.ndarray, dtype: np.dtype, every: int = 1) -> Iterator[_Ritz]:
        return _block_krylov(partial(space.multiply, dtype, every), start)

    single = prepared.dtype == FLOAT32 and problem.tol >= 1e-6 and fits_float32(np.sqrt(variances))
    dtype = FLOAT32 if single else FLOAT64
    table, size = space.feed(dtype).table, len(space.feed(dtype).table.variables)
    start = np.random.default_rng(problem.seed).standard_normal((min(block_size(rank), size), size))
    steps, every = _WARM_UP
    if feed.filler is not None:  # Its dimensions are nearly the ones that are sought.
        known = feed.filler.synthesis[: len(start)] * multipliers
        start[: len(known)] = known + 1e-4 * known.std(1, keepdims=True) * start[: len(known)]
    elif (
        isinstance(table.numbers, Piece)
        and not stays_sparse(feed)
        and table.n_rows >= 2 * every * space.feed(dtype).layout().rows
    ):
        *_, ritz = islice(iterate(start, dtype, every), steps)
        # A little of the random start stays in, for directions that the sampled rows lack altogether.
        start = ritz.vectors + 1e-3 / np.sqrt(size) * start

    iteration = iterate(start, dtype)
    for passes in range(1, MOST_PASSES + 1):
        ritz = next(iteration)
        least = max(floor, 1e-14 * ritz.values[0])
        values = np.maximum(ritz.values[:rank], least)
        errors = _errors(ritz, least)[:rank]
        noisy = dtype == FLOAT32 and (ritz.noise[:rank] > problem.tol / 4 * values).any()
        converged = ritz.complete or (errors <= problem.tol * values).all()
        if noisy and (converged or (errors <= 100 * ritz.noise[:rank].max()).all()):
            dtype = FLOAT64
            iteration = iterate(ritz.vectors, dtype)
        elif converged and (passes > 1 or ritz.complete):
            break
    else:
        raise ValueError(
            f"The randomized solver reached {(errors / values).max():.1e}, not tol={problem.tol:g}, in {MOST_PASSES} "
            'passes. Raise tol, or pass solver="exact".'
        )

    kept = problem.kept(int((ritz.values[:rank] > least).sum()))
    eigenvalues, roots = ritz.values[:kept], np.sqrt(ritz.values[:kept, None])
    vectors, loadings = space.results(ritz.vectors[:kept], roots, dtype)
    flip = signs(vectors.T)[:, None]
    vectors *= flip
    loadings *= flip
    return Spectrum(
        solver="randomized",
        rank=kept,
        origin=moments.origin * problem.center,
        shift=moments.shift * problem.center,
        variances=variances,
        units=problem.units(variances),
        multipliers=multipliers,
        eigenvalues=eigenvalues,
        vectors=vectors.T,
        axes=vectors * (multipliers / roots),
        loadings=loadings.T,
        single=dtype == FLOAT32 and eigenvalues[-1] > 1e-5 * eigenvalues[0] and fits_float32(multipliers),
        residuals=ritz.residuals[:kept] / eigenvalues,
        passes=passes,
        weight=float(moments.weight),
        epsilon=epsilon,
        following=float(ritz.values[kept:].max(initial=0)),
        filler=feed.filler,
    )


def _errors(ritz: _Ritz, least: float) -> np.ndarray:
    """How far each value may lie from its eigenvalue: the residual r, or r^2 / gap once it stands clear of the block.

    A value whose residual cannot lift it above `least` is rounding noise, and needs no more work.
    """
    gap = np.maximum(ritz.values - ritz.values[-1], ritz.residuals).clip(np.finfo(FLOAT64).tiny)
    return np.where(ritz.values + ritz.residuals <= least, 0, ritz.residuals * (ritz.residuals / gap))


def _block_krylov(multiply: Callable[[np.ndarray], np.ndarray], start: np.ndarray) -> Iterator[_Ritz]:
    """Ritz pairs of a symmetric operator after each product. `multiply` always gets a block of the same shape."""
    size, width = start.shape
    most = size * int(np.clip((1 << 25) // (size * width), 4, 16))
    basis = images = np.empty((0, width))
    block = start
    while True:
        block = block[: width - len(basis)]
        for _ in range(2):  # Twice, because residuals that are nearly zero point anywhere.
            block = np.linalg.qr((block - (block @ basis.T) @ basis).T)[0].T
        image = multiply(np.pad(block, ((0, size - len(block)), (0, 0))))[: len(block)]
        basis, images = np.vstack([basis, block]), np.vstack([images, image])
        projected = basis @ images.T
        values, mixes = np.linalg.eigh((projected + projected.T) / 2)
        values, mixes = values[::-1], mixes.T[::-1].copy()
        vectors = mixes[:size] @ basis
        block = mixes[:size] @ images - values[:size, None] * vectors
        # Exact products would make the projection symmetric, so its asymmetry measures their rounding.
        noise = np.sqrt(((mixes[:size] ** 2 @ (projected - projected.T) ** 2) * mixes[:size] ** 2).sum(1))
        yield _Ritz(values[:size], vectors, np.linalg.norm(block, axis=1), noise, len(basis) == width)
        if len(basis) == width:
            return
        if len(basis) >= most:
            basis, images = mixes[: most // 2] @ basis, mixes[: most // 2] @ images
