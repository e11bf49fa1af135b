"""Three groups of countries from their dissimilarities alone, on an MDS map.

    python examples/countries.py countries.csv

The file is a dissimilarity matrix with names, such as the twelve countries of Kaufman and Rousseeuw's
"Finding Groups in Data".
"""

import sys

import voxlearn as vl

groups = vl.find_clusters(sys.argv[1], distances=True, method="kmedoids", clusters=3)
countries = groups.table.iloc[:, 0]
for row in groups.rows():
    print(f"Around {row['medoid']}: {', '.join(countries[groups.labels == row['cluster']])}")

vl.write_report(groups, "countries.html")
print("The map is in countries.html")
