"""Exploring a table or a dissimilarity matrix: `find_clusters`, `embed_table` and their parts."""
