"""Jobs that turn an image into another image."""
