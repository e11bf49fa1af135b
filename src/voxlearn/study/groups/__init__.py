"""The parts of `find_clusters` and `embed_table`."""
