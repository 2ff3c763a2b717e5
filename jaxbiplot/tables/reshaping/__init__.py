"""Filtering, pivoting and transposing, out of core."""
