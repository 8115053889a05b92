"""The Laplacian kernel: exp(-gamma · Σ|x - z|)."""

from typing import Any

import numpy as np

from duelsvm.core.kernels.functions.decay import decaying
from duelsvm.core.kernels.kernel import ABSOLUTE_DISTANCE, Extent, Kernel


def _noise(kernel: Kernel, rows: Extent) -> Any:
    if rows.largest_norm:  # Distances from norms and overlaps cancel.
        return 1 + 4 * kernel.gamma * rows.largest_norm
    # Each feature's rounding moves the distance by itself, and so does each step of their sum.
    return 1 + np.sqrt(rows.n_features) * (kernel.gamma * rows.reach / 2 + 1 / 16)


LAPLACIAN = decaying(
    name="laplacian",
    number=6,
    relation=ABSOLUTE_DISTANCE,
    noise=_noise,
    scale_gamma=lambda rows: rows.spread_gamma(ABSOLUTE_DISTANCE),
)
