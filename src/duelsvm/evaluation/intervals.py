"""How far a held-out score may lie from the truth."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri, stdtrit

from duelsvm.core.arrays import Array

Interval = tuple[float, float]
LEVEL = 0.95
N_BLOCKS = 20  # of rows or groups, each of which is left out once


def wilson(
    share: float, n_rows: float, critical: float = float(ndtri((1 + LEVEL) / 2))
) -> Interval:
    """Give the interval of a share of independent rows. It is sound near 0 and 1 too."""
    pull = critical**2 / n_rows
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = np.clip((share + pull / 2 + np.array([-reach, reach])) / (1 + pull), 0, 1)
    return min(float(low), share), max(float(high), share)


def jackknife(
    value: float, rate: Callable[[Array], float], units: Array, is_share: bool, sampled: float = 1
) -> Interval:
    """Give a score's interval, from how it moves as whole units of rows are left out.

    `units` numbers each row's group from 0. The rows are a share `sampled` of those behind `value`.
    """
    if (n_units := int(units.max()) + 1) < 2:
        return (0.0, 1.0) if is_share else (np.nan, np.nan)
    blocks = np.random.default_rng(0).permutation(n_units)[units] % N_BLOCKS
    scores = np.array([rate(np.flatnonzero(blocks != it)) for it in np.unique(blocks)])
    if len(scores := scores[np.isfinite(scores)]) < 2:
        return np.nan, np.nan
    variance = (len(scores) - 1) * scores.var() * sampled
    critical = float(stdtrit(len(scores) - 1, (1 + LEVEL) / 2))
    if not is_share:
        return value - critical * np.sqrt(variance), value + critical * np.sqrt(variance)
    # As many independent rows would be as uncertain.
    n_like = value * (1 - value) / variance if variance > 1e-24 else 0
    return wilson(value, n_like or n_units, critical)


def lead_of_chance(error: float, n_settings: int) -> float:
    """Give the lead that the best of some settings may have by chance. They are much alike."""
    return float(ndtri(1 - (1 - LEVEL) / np.sqrt(n_settings)) * error)
