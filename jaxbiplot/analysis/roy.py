"""The null distribution of Roy's largest root, theta = e / (1 + e).

The s roots have the density prod x^m (1 - x)^n times their differences. By de Bruijn's formula, the chance that all
lie below theta is a Pfaffian. With orthonormal polynomials in place of powers it stays well conditioned.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, gammaincinv

_MOST_EXACT = 100  # Roots. With more, Tracy and Widom's limit is used, in Johnstone's scaling.
_POINTS = 8001


def roy_critical(variables: int, hypothesis: int, error: int, alpha: float = 0.05) -> float:
    """The upper `alpha` point of theta, for these degrees of freedom."""
    s, larger, size = min(variables, hypothesis), max(variables, hypothesis), hypothesis + error - 1
    gamma, phi = (2 * np.arcsin(np.sqrt(min((count - 0.5) / size, 1))) for count in (s, larger))
    if s > _MOST_EXACT:
        spread = (16 / (size**2 * np.sin(phi + gamma) ** 2 * np.sin(phi) * np.sin(gamma))) ** (1 / 3)
        limit = 0.186054 * gammaincinv(46.446, 1 - alpha) - 9.84801  # A gamma with the limit's first three moments.
        return float(expit(2 * np.log(np.tan((phi + gamma) / 2)) + spread * limit))

    # With x = sin(t)^2 the weight is smooth, and the roots lie within a few 1 / sqrt(size) of (phi +- gamma) / 2.
    reach = gamma / 2 + 8 / np.sqrt(size)
    edges = np.linspace(max(phi / 2 - reach, 0), min(phi / 2 + reach, np.pi / 2), _POINTS)
    t = (edges[1:] + edges[:-1]) / 2
    logs = (larger - s) * np.log(np.sin(t)) + (error - variables) * np.log(np.cos(t))
    basis, x = np.empty((s, len(t))), np.sin(t) ** 2
    for j in range(s):
        row = np.exp(logs - logs.max()) if j == 0 else x * basis[j - 1]
        for _ in range(2):
            row = row - basis[:j] @ row @ basis[:j]
        basis[j] = row / np.linalg.norm(row)
    below = basis.cumsum(1) - basis / 2

    def log_pfaffian(cells: int) -> float:
        matrix, sums = below[:, :cells] @ basis[:, :cells].T, basis[:, :cells].sum(1)
        matrix = matrix - matrix.T
        if s % 2:
            matrix = np.block([[matrix, sums[:, None]], [-sums, 0]])
        return float(np.linalg.slogdet(matrix)[1] / 2)

    def excess(angle: float) -> float:
        cells, share = divmod((angle - edges[0]) / (edges[1] - edges[0]), 1)
        low, high = (np.exp(log_pfaffian(int(cells) + k) - whole) for k in (0, 1))
        return low + share * (high - low) - (1 - alpha)

    whole = log_pfaffian(len(t))
    return float(np.sin(brentq(excess, edges[0], edges[-1], xtol=1e-12)) ** 2)
