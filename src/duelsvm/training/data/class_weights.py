"""What `class_weight` makes of each class."""

from typing import Any

import numpy as np

from duelsvm.core.arrays import Array


def weigh_classes(class_weight: Any, classes: Array, sizes: Array) -> Array:
    """Give each class's factor on C. As in scikit-learn's SVC, "balanced" counts rows."""
    if class_weight is None:
        return np.ones(len(classes))
    if class_weight == "balanced":
        share = sizes.sum() / np.count_nonzero(sizes)
        return np.asarray(share / np.where(sizes > 0, sizes, share))
    # Not scikit-learn's function, which cannot find the class "0" under the key "0".
    given, labels = class_weight, classes.tolist()
    by_label = {str(key): weight for key, weight in given.items()} | given
    unweighted = [label for label in labels if label not in by_label]
    if unweighted and len(labels) - len(unweighted) < len(given):
        raise ValueError(f"The classes, {unweighted}, are not in class_weight")
    weights = np.array([by_label.get(label, 1) for label in labels], np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative; got {class_weight}.")
    return weights
