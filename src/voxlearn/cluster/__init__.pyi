from .dbscan_estimator import DBSCAN as DBSCAN
from .elbow_curve import elbow as elbow
from .hierarchical_estimator import Hierarchical as Hierarchical
from .kmeans_estimator import KMeans as KMeans
from .kmedoids_estimator import KMedoids as KMedoids
from .mean_shift_estimator import MeanShift as MeanShift
from .mixture_estimator import GaussianMixture as GaussianMixture
from .som_estimator import SOM as SOM
