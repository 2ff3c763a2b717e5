"""xarray objects, NetCDF and Zarr as tables: some dimensions run over the units, and the rest over the variables."""
