"""DICOM: files are parsed into frames, frames sorted into stacks, and one stack decoded into an image."""
