"""Methods that need only the distances between samples: medoids, linkage, DBSCAN and embeddings."""
