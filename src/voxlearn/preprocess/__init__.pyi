from .harmonisation import ComBat as ComBat
from .scalers import MinMaxScaler as MinMaxScaler
from .scalers import RobustScaler as RobustScaler
from .scalers import SoftmaxScaler as SoftmaxScaler
from .scalers import StandardScaler as StandardScaler
from .scalers import make_scaler as make_scaler
from .scalers import scale as scale
