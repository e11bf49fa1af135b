"""Healthy and dilated hearts told apart by EM after PCA, full against diagonal covariance.

    python examples/hearts.py acdc_features.csv

The file has cardiac measurements and the diagnosis `GROUP` for the patients of the ACDC challenge (Bernard et
al., 2018; features by Khened et al., 2019).
"""

import sys

import voxlearn as vl

patients = vl.read_table(sys.argv[1])
hearts = patients[patients["GROUP"].isin(["NOR", "DCM"])]
settings = {"label": "GROUP", "method": "gmm", "clusters": 2, "embed": "pca", "components": 2}

for covariance in ("full", "diag"):
    scores = vl.find_clusters(hearts, covariance=covariance, **settings).scores()
    print(f"{covariance}: accuracy {scores['accuracy']:.3f}, BIC {scores['bic']:.1f}")

vl.write_report(vl.find_clusters(hearts, covariance=("full", "diag"), **settings), "hearts.html")
print("The comparison is in hearts.html")
