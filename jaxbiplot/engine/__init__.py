"""Runs kernels over a Table: devices, precision, block shapes, read-ahead and progress."""
