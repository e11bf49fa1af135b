"""The simulated studies that the tutorials work on. Each module's `write` fills a folder with one."""
