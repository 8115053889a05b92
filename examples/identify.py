"""Enrol some digits, refuse the others, and then add one class and remove another."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from duelsvm import SVC, OpenSetClassifier, load, save

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)


def report(title, model):
    """Print the share of each digit that is refused."""
    is_refused = model.predict(X_test) == model.unknown_label_
    shares = (f"{digit}: {np.mean(is_refused[y_test == digit]):4.0%}" for digit in range(10))
    print(f"{title:<12}", *shares, sep="  ")


save(OpenSetClassifier(SVC(gamma=0.001), reject_rate=0.05).fit(X[y < 7], y[y < 7]), "digits.npz")
model = load("digits.npz")
report("0 to 6", model)
model = model.with_classes(X[y == 7], y[y == 7])
report("with 7", model)
report("without 0", model.without_classes([0]))
