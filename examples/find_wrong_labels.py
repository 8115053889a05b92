"""Use out-of-fold probabilities to point at rows that may be mislabelled."""

import numpy as np
from sklearn.datasets import load_digits

from duelsvm import AutoClassifier

X, y = load_digits(return_X_y=True)
spoiled = np.random.default_rng(0).choice(len(y), 40, replace=False)
y[spoiled] = (y[spoiled] + 1) % 10

model = AutoClassifier().fit(X, y)
of_own_label = model.out_of_fold_[y[:, None] == model.classes_]
suspects = np.argsort(of_own_label)[:40]
print(f"{np.isin(suspects, spoiled).sum()} of the 40 least likely labels are the 40 spoiled ones")
