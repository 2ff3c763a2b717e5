"""The largest values of a block."""

from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from jaxbiplot_kernels.compiling import kernel

_RUN = 64


@partial(kernel, static_argnames=("k", "sign"))
def top_k(values: Array, groups: Array, group: Array, count: Array, *, k: int, sign: int = 1) -> tuple[Array, Array]:
    """The k largest of the first `count` values in one group, times `sign`, and their positions. -inf fills the rest.

    Only float32 has a fast selection on a CPU; float64 is sorted whole. So values alike to 7 digits count as tied.
    """
    values, groups = sign * values.ravel(), groups.ravel()
    places = jnp.arange(len(values), dtype="int32")
    values = jnp.where((places < jnp.int32(count)) & (groups == group) & ~jnp.isnan(values), values, -jnp.inf)
    if len(values) >= 4 * _RUN * k:  # They lie in the k runs with the largest values.
        runs = jnp.sort(lax.top_k(values.reshape(-1, _RUN).max(1).astype("float32"), k)[1])
        values, places = (each.reshape(-1, _RUN)[runs].ravel() for each in (values, places))
    best = lax.top_k(values.astype("float32"), k)[1]
    return values[best], places[best]
