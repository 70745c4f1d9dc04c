"""Sends large jobs to the Dask cluster, if there is one."""
