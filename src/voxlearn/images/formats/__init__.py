"""One module per file format, each with `read(path, request)` and, if it writes, `write(image, path)`."""
