"""The encoders' own ways to scale a column."""

from typing import Any

import numpy as np

from duelsvm.columns.values import slabs
from duelsvm.core.arrays import Array

SCALES = {"minmax": "scaled to [-1, 1]", "standard": "standardised", "none": "not scaled"}


def learn_scaling(X: Array, scale: str) -> tuple[Array, Array]:
    """Give the centre and factor of ``(x - centre) * factor``. A constant column becomes 0."""
    if scale == "none":
        return np.zeros(X.shape[1]), np.ones(X.shape[1])
    low, high = X.min(axis=0) / 2, X.max(axis=0) / 2
    centre, spread = low + high, high - low
    if scale == "standard":
        centre = X.mean(axis=0)
        for slab in slabs(*X.shape):
            spread[slab] = X[:, slab].std(axis=0)
    return centre, np.divide(1, spread, out=np.zeros(len(spread)), where=high - low > 1e-300)


def implied_ranges(scale: str, factor: Array) -> Array:
    """Give the lowest and highest scaled values to expect, where training did not note them."""
    reach = {"minmax": 1.0, "standard": 3.0, "none": 0.0}[scale]
    return np.outer([-reach, reach], factor != 0)


def unscaled(values: Array, centre: Any, factor: Any) -> Array:
    """Undo a scaling. A value within rounding of 0 is 0, and a constant column is its centre."""
    restored = values / np.where(factor, factor, np.inf) + centre
    return np.where(np.abs(restored) < 1e-12 * np.abs(centre), 0, restored)
