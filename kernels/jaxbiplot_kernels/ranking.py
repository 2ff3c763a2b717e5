"""The largest values of a block."""

from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from jaxbiplot_kernels.blocks import kernel


@partial(kernel, static_argnames="k")
def top_k(values: Array, groups: Array, group: Array, count: Array, *, k: int) -> tuple[Array, Array]:
    """The k largest of the first `count` values in one group, and their positions. -inf fills what is left over."""
    values, groups = values.ravel(), groups.ravel()
    eligible = (jnp.arange(len(values)) < count) & (groups == group) & ~jnp.isnan(values)
    largest, positions = lax.top_k(jnp.where(eligible, values, -jnp.inf), k)
    return largest, positions
