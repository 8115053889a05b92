"""Use density memberships to point at rows that may be mislabelled."""

import numpy as np
from sklearn.datasets import load_digits

from duelsvm import density_membership

X, y = load_digits(return_X_y=True)
spoiled = np.random.default_rng(0).choice(len(y), 40, replace=False)
y[spoiled] = (y[spoiled] + 1) % 10

suspects = np.argsort(density_membership(X, y))[:40]
print(f"{np.isin(suspects, spoiled).sum()} of the 40 lowest memberships are the 40 spoiled labels")
