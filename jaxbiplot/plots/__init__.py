"""Matplotlib figures over Datashader rasters."""
