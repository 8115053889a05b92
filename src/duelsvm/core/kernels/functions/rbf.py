"""The RBF kernel: exp(-gamma · Σ(x - z)²)."""

from typing import Any

import numpy as np

from duelsvm.core.kernels.functions.decay import decaying
from duelsvm.core.kernels.kernel import SQUARED_DISTANCE, Extent, Kernel


def _noise(kernel: Kernel, rows: Extent) -> Any:
    # Distances from norms and dot products cancel.
    if rows.mean_norm:
        return 1 + kernel.gamma * rows.mean_norm * np.sqrt(rows.n_features) / 4
    if rows.largest_norm:
        return 1 + 4 * kernel.gamma * rows.largest_norm
    # Rounding the inputs moves each point; the sum over features adds a little more.
    return 1 + np.sqrt(kernel.gamma) * rows.reach / 2 + np.sqrt(rows.n_features) / 16


RBF = decaying(
    name="rbf",
    number=2,
    relation=SQUARED_DISTANCE,
    noise=_noise,
    scale_gamma=lambda rows: rows.scale_gamma(),
    first_gamma=lambda rows: rows.spread_gamma(SQUARED_DISTANCE),
    libsvm="rbf",
)
