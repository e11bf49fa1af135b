"""OME-Zarr: chunked arrays in a folder (ngff.openmicroscopy.org)."""
