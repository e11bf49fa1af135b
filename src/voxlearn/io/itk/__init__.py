"""NRRD and MetaImage files, and SimpleITK's image objects."""
