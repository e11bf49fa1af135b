"""NIfTI-1 and NIfTI-2 files, plain or gzipped, and nibabel's image objects."""
