"""The exact solver: the SVD of a square root of the covariance matrix, taken in the precision that the table needs.

A plain eigendecomposition loses the small eigenvalues of variables on mixed scales, even in float64. So everything
here starts from the correlation matrix, whose condition number K also says what rounding in the moments has cost.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbiplot.engine.passes import take_moments
from jaxbiplot.methods.acceleration import NOISE
from jaxbiplot.methods.codes import refuse_fill_values
from jaxbiplot.methods.em import maximize_likelihood
from jaxbiplot.methods.preparation import LEAST_ROWS_FOR_FLOAT32, Prepared, fits_float32, varying
from jaxbiplot.methods.spectrum import Problem, Spectrum, rounding_noise, signs, stored_epsilon
from jaxbiplot.tables.store import FLOAT32, FLOAT64
from jaxbiplot_kernels.moments import Moments

# Float32 products put errors of up to about 4e-8 into the correlations. These bounds keep that within the promise.
MOST_CONDITION_FOR_FLOAT32 = 1e4
LEAST_EIGENVALUE_FOR_FLOAT32 = 2e-3  # Of the correlation matrix.
MOST_CANCELING_FOR_FLOAT32 = 20  # A kept component's variance, were its variables unrelated, over its real variance.
MOST_SHARE_FOR_FLOAT32 = 1e-2  # Of a variable's scatter, in one row.
# Float64 moments err by about 2e-17 K. Past these, the promised accuracy needs a second pass over whitened rows.
MOST_CONDITION_UNREFINED = {FLOAT32: 1e10, FLOAT64: 1e5}
_EPSILON = np.finfo(FLOAT64).eps


class _Correlation(NamedTuple):
    """Of the variables that vary."""

    varies: np.ndarray
    deviation: np.ndarray
    matrix: np.ndarray
    eigenvalues: np.ndarray  # Smallest first.


class _Root(NamedTuple):
    """B with B'B = the correlation matrix, less the directions that are rounding noise; and W with W B' = I."""

    factor: np.ndarray
    inverse: np.ndarray | None  # None where B is square.
    condition: float


class Batch(NamedTuple):
    """All that an exact fit needs to know of some rows. `root` is B, with B'B their covariance matrix.

    Square roots are joined, and not their products, so that the least eigenvalues keep their accuracy.
    """

    count: int  # type: ignore[assignment]
    weight: float
    origin: np.ndarray
    shift: np.ndarray
    root: np.ndarray
    epsilon: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def select(self, order: np.ndarray) -> "Batch":
        return Batch(self.count, self.weight, *(each[..., order] for each in self[2:]))


def solve_exact(prepared: Prepared, problem: Problem) -> Spectrum:
    correlation = _correlation(prepared, prepared.moments, problem) if prepared.moments.count > 1 else None
    if prepared.dtype == FLOAT32 and not _float32_sufficed(prepared.moments, correlation):
        prepared, correlation = prepared.in_float64(), None
    moments, iterations, table = prepared.moments, 0, prepared.feed.table
    if prepared.account.with_gaps:
        (moments, iterations), correlation = maximize_likelihood(prepared), None
    correlation = correlation or _correlation(prepared, moments, problem)
    varies, deviation = correlation.varies, correlation.deviation
    problem.kept(int(varies.any()) * len(varies))
    scaled, epsilon = np.zeros(len(varies)), stored_epsilon(table)
    scaled[varies] = deviation
    with np.errstate(over="ignore"):
        noise = rounding_noise(epsilon, prepared.level(moments.mean) * problem.center, scaled**2)[varies] / deviation**2
    noise += 8 * _EPSILON * correlation.eigenvalues[-1] + (NOISE if iterations else 0)
    root = _root(correlation, noise)
    if root.condition > MOST_CONDITION_UNREFINED[table.dtype] and not iterations:
        root = _drop_noise(_refined_factor(prepared, correlation, problem), noise)
    if root.inverse is not None:
        refuse_fill_values(prepared.feed, prepared.low, prepared.high, 1e4)

    spectrum = _principal_axes(problem, moments, root, scaled, correlation.matrix, epsilon, iterations)
    canceling = (spectrum.axes[: spectrum.rank] ** 2 @ spectrum.variances).max()
    if prepared.dtype == FLOAT32 and canceling > MOST_CANCELING_FOR_FLOAT32:
        return solve_exact(prepared.in_float64(), problem)
    return spectrum


def measure_batch(prepared: Prepared, problem: Problem) -> Batch:
    moments = prepared.moments
    correlation = _correlation(prepared, moments, problem)
    root = np.zeros((len(correlation.deviation), len(correlation.varies)))
    if len(root):
        least, most = correlation.eigenvalues[[0, -1]]
        plain = least * MOST_CONDITION_UNREFINED[FLOAT64] > most
        factor = _square_root(correlation.matrix) if plain else _refined_factor(prepared, correlation, problem)
        root[:, correlation.varies] = factor * correlation.deviation
    found = moments.origin, moments.shift, root, stored_epsilon(prepared.feed.table), prepared.low, prepared.high
    return Batch(int(moments.count), float(moments.weight), *found)


def join_batches(batches: Sequence[Batch]) -> Batch:
    counts, weights, origins, shifts, roots, epsilons, lows, highs = zip(*batches, strict=True)
    shares = np.array(weights) / sum(weights)
    means = (np.array(origins) - origins[0]) + shifts
    shift = shares @ means
    rows = [
        np.sqrt(share) * np.vstack([root, mean - shift]) for share, root, mean in zip(shares, roots, means, strict=True)
    ]
    ends = np.max(epsilons, 0), np.min(lows, 0), np.max(highs, 0)
    return Batch(sum(counts), sum(weights), origins[0], shift, np.vstack(rows), *ends)


def solve_batch(batch: Batch, problem: Problem) -> Spectrum:
    varies = varying(batch.low, batch.high)
    deviation = np.linalg.norm(batch.root, axis=0) * varies
    factor = np.asarray(np.linalg.qr(batch.root[:, varies] / deviation[varies], "r"))
    factor = np.pad(factor, ((0, varies.sum() - len(factor)), (0, 0)))
    noise = rounding_noise(batch.epsilon, batch.origin + batch.shift, deviation**2)[varies] / deviation[varies] ** 2
    root = _drop_noise(factor, noise + 8 * _EPSILON * np.linalg.norm(factor, 2) ** 2)
    return _principal_axes(problem, batch, root, deviation, factor.T @ factor, batch.epsilon, 0)


def _mean_products(moments: Moments, center: bool) -> np.ndarray:
    covariance = moments.scatter / moments.weight
    return covariance if center else covariance + np.outer(moments.mean, moments.mean)


def _correlation(prepared: Prepared, moments: Moments, problem: Problem) -> _Correlation:
    products = _mean_products(moments, problem.center)
    varies = prepared.varies if problem.center else (prepared.low != 0) | (prepared.high != 0)
    varies = varies & (np.diag(products) > 0)
    deviation = np.sqrt(np.diag(products)[varies])
    matrix = (products if varies.all() else products[np.ix_(varies, varies)]) / deviation / deviation[:, None]
    return _Correlation(varies, deviation, matrix, np.linalg.eigvalsh(matrix))


def _float32_sufficed(moments: Moments, correlation: _Correlation | None) -> bool:
    """Rounding errors average out over the tiles, unless a few rows hold much of a variable's scatter."""
    if correlation is None or not correlation.varies.any():
        return False
    reach = np.maximum(moments.high - moments.mean, moments.mean - moments.low)[correlation.varies]
    dominated = (
        moments.count < LEAST_ROWS_FOR_FLOAT32
        or (reach**2 > MOST_SHARE_FOR_FLOAT32 * moments.count * correlation.deviation**2).any()
    )
    least, most = correlation.eigenvalues[[0, -1]]
    return not dominated and least > max(most / MOST_CONDITION_FOR_FLOAT32, LEAST_EIGENVALUE_FOR_FLOAT32)


def _square_root(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.sqrt(np.maximum(values, 0))).T


def _root(correlation: _Correlation, noise: np.ndarray) -> _Root:
    least, most = correlation.eigenvalues[[0, -1]]
    if least > 4 * noise.max():
        return _Root(np.linalg.cholesky(correlation.matrix).T, None, most / least)
    return _drop_noise(_square_root(correlation.matrix), noise)


def _drop_noise(factor: np.ndarray, noise: np.ndarray) -> _Root:
    """No fixed cutoff finds the rank: a null eigenvalue may be 1e-17 or 1e-6 of the largest, by the offset."""
    left, values, right = np.linalg.svd(factor / np.sqrt(noise))
    real = values > 1
    kept = left[:, real].T @ factor
    sizes = np.linalg.svd(kept, compute_uv=False)
    condition = (sizes[0] / sizes[-1]) ** 2 if real.any() else 1.0
    if real.all():
        return _Root(factor, None, condition)
    return _Root(kept, right[real] / values[real, None] / np.sqrt(noise), condition)


def _refined_factor(prepared: Prepared, correlation: _Correlation, problem: Problem) -> np.ndarray:
    """Whitened rows are well conditioned, so their moments correct the first factor almost without loss."""
    values, vectors = np.linalg.eigh(correlation.matrix)
    roots = np.sqrt(np.maximum(values, 1e-13))
    whitener = np.zeros((len(correlation.varies),) * 2)
    whitener[: len(roots), correlation.varies] = (vectors / roots).T / correlation.deviation
    origin = prepared.moments.mean * problem.center
    whitened = take_moments(prepared.feed, FLOAT64, origin, whitener, skip_gaps=prepared.has_gaps)
    return _square_root(_mean_products(whitened, problem.center)[: len(roots), : len(roots)]) @ (vectors * roots).T


def _graded_svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """U, s and V of a matrix that is no taller than wide, with even the least singular value accurate."""
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    if values[-1] > 1e-4 * values[0]:
        return left, values, right.T
    from scipy.linalg.lapack import dgejsv

    values, right, left, scaling, _, failed = dgejsv(matrix.T, joba=2, jobr=0, jobp=0)
    if failed:
        raise np.linalg.LinAlgError("The SVD did not converge.")
    return left, values * (scaling[0] / scaling[1]), right


def _principal_axes(
    problem: Problem,
    moments: Moments | Batch,
    root: _Root,
    deviation: np.ndarray,
    correlation: np.ndarray,
    epsilon: np.ndarray,
    iterations: int,
) -> Spectrum:
    deviation = deviation * np.sqrt(moments.count / (moments.count - problem.ddof))
    width, varies, variances = len(deviation), deviation > 0, deviation**2
    covariance = np.zeros((width, width))
    covariance[np.ix_(varies, varies)] = correlation * np.outer(deviation[varies], deviation[varies])
    multipliers = problem.multipliers(variances)
    weighted = multipliers[varies] > 0
    rank = len(root.factor)
    known = rank if weighted.all() or not rank else int(np.linalg.matrix_rank(root.factor[:, weighted]))
    kept = problem.kept(known)

    def widen(columns: np.ndarray) -> np.ndarray:
        full = np.zeros((len(columns), width))
        full[:, varies] = columns
        return full

    scales, most = (deviation * multipliers)[varies], 1e7 if epsilon.min() > _EPSILON else 1e4
    if root.inverse is None and rank > 64 and np.sqrt(root.condition / most) * scales.max() < scales.min():
        # It is so well conditioned that its square loses nothing, and no solve is needed.
        squares, right = np.linalg.eigh(correlation * np.outer(scales, scales))
        values, right = np.sqrt(squares[::-1]), right[:, ::-1] * signs(right)[::-1]
        inverse, loadings = right.T / values[:, None] * scales, right.T * values[:, None] / scales
    else:
        left, values, right = _graded_svd(root.factor * scales)
        left, right = left * (flip := signs(right)), right * flip
        inverse = np.linalg.solve(root.factor, left).T if root.inverse is None else root.inverse
        loadings = left.T @ root.factor
    vectors, whitener = widen(right.T[:known]).T, widen(inverse / deviation[varies])
    axes = whitener[:known] if root.inverse is None else vectors.T * multipliers / values[:known, None]
    eigenvalues = np.zeros(min(width, int(moments.count) - problem.center))
    eigenvalues[:known] = values[:known] ** 2
    # With as many variables as the units allow, every unit is equally far from the centroid.
    wide = varies.sum() >= moments.count - 1
    return Spectrum(
        solver="exact",
        rank=kept,
        origin=moments.origin * problem.center,
        shift=moments.shift * problem.center,
        variances=variances,
        units=problem.units(variances),
        multipliers=multipliers,
        eigenvalues=eigenvalues,
        vectors=vectors,
        axes=axes,
        loadings=widen(loadings * deviation[varies]).T,
        single=root.condition <= MOST_CONDITION_FOR_FLOAT32 and fits_float32(np.append(deviation, multipliers)),
        weight=float(moments.weight),
        epsilon=epsilon,
        covariance=covariance,
        whitener=None if wide else whitener,
        passes=iterations,
    )
