"""Methods on voxel grids: supervoxels, denoising, anomalies, Markov fields, surfaces and resampling."""
