"""Inverses of many positive definite matrices, by the sweep operator.

LAPACK is no alternative. For a small matrix the call costs more than the arithmetic; and for a batch of large ones,
JAX's call blocks one of XLA's threads to wait for the others, which every lane may do at once.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbiplot_kernels.products import contract

_MOST_SMALL = 32
_PANEL = 16  # Pivots.


def invert(matrices: Array, most: Array) -> Array:
    """Of the first `most` rows and columns of matrices that are stacked along the last axis."""
    if (size := len(matrices)) <= _MOST_SMALL:
        return -_by_pivots(matrices, most)
    spare = -size % _PANEL
    padded = jnp.pad(matrices, ((0, spare), (0, spare), (0, 0))) + jnp.diag(jnp.arange(size + spare) >= size)[..., None]
    return -jax.vmap(_by_panels, (2, None), 2)(padded, most)[:size, :size]


def _by_pivots(matrices: Array, most: Array) -> Array:
    """The matrices fill the vector lanes."""
    size = len(matrices)

    def sweep(pivot: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        a, row = state  # The pivot's row is carried apart from the matrices, so that XLA updates those in place.
        here = (jnp.arange(size) == pivot)[:, None]
        inverse, row = 1 / row[pivot], jnp.where(here, -1.0, row)
        a = jnp.where(here[:, None] | here[None], 0.0, a) - (row[:, None] * row[None]) * inverse
        return a, a[jnp.minimum(pivot + 1, size - 1)]

    return lax.fori_loop(0, most, sweep, (matrices, matrices[0]))[0]


def _by_panels(matrix: Array, most: Array) -> Array:
    """The same steps, but a matrix product takes a panel's together.

    Its rows are eliminated one by one. Multiplying them by the inverse of its corner fails on collinear variables.
    """
    places, steps = jnp.arange(len(matrix)), jnp.arange(_PANEL)

    def eliminate(pivot: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        rows, row = state
        rows -= jnp.where(steps > pivot, row[:_PANEL] / row[pivot], 0)[:, None] * row
        return rows, rows[pivot + 1]

    def sweep(panel: Array, a: Array) -> Array:
        first = panel * _PANEL
        rows, here = lax.dynamic_slice_in_dim(a, first, _PANEL), places // _PANEL == panel
        corner = lax.dynamic_slice_in_dim(rows, first, _PANEL, 1)
        rows = jnp.hstack([corner, jnp.where(here, -1.0 * (places == first + steps[:, None]), rows)])
        rows = lax.fori_loop(0, _PANEL - 1, eliminate, (rows, rows[0]))[0]
        roots = rows[:, _PANEL:] * lax.rsqrt(jnp.diagonal(rows))[:, None]
        return jnp.where(here[:, None] | here, 0.0, a) - contract(roots, roots, 0, 0)

    return lax.fori_loop(0, -(-most // _PANEL), sweep, matrix)
