from .count import elbow as elbow
from .dbscan import DBSCAN as DBSCAN
from .hierarchical import Hierarchical as Hierarchical
from .kmeans import KMeans as KMeans
from .kmedoids import KMedoids as KMedoids
from .meanshift import MeanShift as MeanShift
from .mixture import GaussianMixture as GaussianMixture
from .som import SOM as SOM
