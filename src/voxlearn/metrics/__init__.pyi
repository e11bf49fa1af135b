from .clustering import adjusted_rand as adjusted_rand
from .clustering import clustering_accuracy as clustering_accuracy
from .clustering import silhouette as silhouette
from .overlap import dice as dice
from .overlap import jaccard as jaccard
