"""The grid and folds for the two papers that state none."""

import numpy as np
from sklearn.model_selection import StratifiedKFold

GRID = {"gamma": 2.0 ** np.arange(-5, 4, 2), "C": 2.0 ** np.arange(-3, 8, 2)}
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
