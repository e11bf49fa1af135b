"""Handwritten digits mapped by PCA, Isomap and MDS, then clustered by k-means and DBSCAN.

    python examples/digits.py

The digits 0 to 4 come with scikit-learn. Accuracy is under the best matching of clusters to digits, and
DBSCAN's noise counts as wrong.
"""

from sklearn.datasets import load_digits

from voxlearn.cluster import DBSCAN, KMeans
from voxlearn.embed import MDS, PCA, Isomap
from voxlearn.metrics import clustering_accuracy

pixels, digits = load_digits(n_class=5, return_X_y=True)
embeddings = {"PCA": PCA(2), "Isomap": Isomap(n_neighbors=10), "MDS": MDS(2, method="smacof")}

for name, embedding in embeddings.items():
    points = embedding.fit_transform(pixels)
    kmeans = clustering_accuracy(digits, KMeans(5).fit_predict(points))
    dbscan = clustering_accuracy(digits, DBSCAN(min_samples=20).fit_predict(points))
    print(f"{name}: k-means {kmeans:.3f}, DBSCAN {dbscan:.3f}")
