from .isomap import Isomap as Isomap
from .mds import MDS as MDS
from .pca import PCA as PCA
