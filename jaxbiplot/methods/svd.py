"""The truncated SVD of a matrix as it is."""

from typing import Any

import numpy as np

from jaxbiplot.engine.feed import Feed
from jaxbiplot.methods.fit import make_fit
from jaxbiplot.methods.solving import check_count, solve
from jaxbiplot.methods.spectrum import Problem
from jaxbiplot.tables.reading import read


def svd(
    matrix: Any, rank: int, solver: str = "auto", tol: float = 1e-6, *, device: Any = None, seed: int = 0
) -> tuple[Any, np.ndarray, np.ndarray]:
    """X ~ u diag(s) vt, the best approximation of this rank. Nothing is centered, and no value is taken for a code.

    Args:
        matrix: Anything that `read` takes, without gaps.
        rank: At most the number of singular values that stand above the matrix's rounding error.
        solver, tol, device, seed: As in `pca`.

    Returns:
        `u`, n x rank, in the kind of container and float type that went in; `s`, largest first; `vt`, rank x m.
    """
    check_count("rank", rank, 1)
    problem = Problem(rank, center=False, tol=tol, seed=seed)
    fit = make_fit(*solve(Feed(read(matrix, na_values=()), device), problem, solver, "error"))
    u = fit.map_rows(None, ("coordinates",), [f"u{number}" for number in fit.dims], np.full(rank, fit.n_units**-0.5))
    return u, np.sqrt(fit.n_units * fit.eigenvalues[:rank]), fit.components.T
