"""Jitted JAX kernels of jaxbiplot: arrays in, arrays out, one code path for CPU and GPU.

Every kernel takes a `blocks.Block` and must be called inside `jax.enable_x64`, since sums are kept in float64.
"""
