"""How many clusters are there in a 2-D file whose columns are the observations?

    python examples/elbow.py [points.txt]

The file has two rows, x and y. Without one, five blobs are drawn.
"""

import sys

from sklearn.datasets import make_blobs

import voxlearn as vl
from voxlearn.cluster import KMeans, elbow

if len(sys.argv) > 1:
    points = vl.read_table(sys.argv[1], transpose=True)
else:
    points = make_blobs(500, centers=[(0, 0), (9, 1), (2, 8), (11, 10), (-7, 5)], random_state=0)[0]

curve = elbow(points, max_clusters=30)
if curve.n_clusters is None:
    print("No elbow")
else:
    print(f"The elbow is at {curve.n_clusters} clusters, with centres")
    print(KMeans(curve.n_clusters).fit(points).cluster_centers_.round(1))

vl.write_report(curve, "elbow.html")
print("The curve is in elbow.html")
