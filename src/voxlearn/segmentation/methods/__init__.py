"""One module per method of `segment`. Its `fit(voxels, classes, seed, *, ...)` returns a `Fit`."""
