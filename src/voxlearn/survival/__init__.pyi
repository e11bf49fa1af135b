from .survival_estimators import CoxNet as CoxNet
from .survival_estimators import CoxPH as CoxPH
from .survival_estimators import SurvivalForest as SurvivalForest
from .survival_functions import c_index as c_index
from .survival_functions import follow_up as follow_up
from .survival_functions import kaplan_meier as kaplan_meier
from .survival_functions import log_rank_test as log_rank_test
