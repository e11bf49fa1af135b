"""The methods of `segment`. Each is a function `(voxels, classes, seed, *, ...)` that returns a `Fit`."""
