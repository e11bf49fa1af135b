"""Jobs from files to files: on one scan, on a case list, or by chunk; here or on a Dask cluster."""
