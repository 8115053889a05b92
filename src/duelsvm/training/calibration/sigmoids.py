"""Platt's sigmoids, P(first side) = 1 / (1 + exp(A·score + B)), fitted for all duels at once."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, spans, starts_of
from duelsvm.strategies.duels import Duels

MAX_STEPS = 100
RIDGE = 1e-9  # keeps Newton's step finite when a duel's scores are all the same


class HeldOut(NamedTuple):
    """Out-of-fold scores of every duel for some rows, with those rows' classes and weights."""

    scores: Array
    labels: Array
    weights: Array


class DuelScores(NamedTuple):
    """One entry for each duel and held-out row of its own classes, duel by duel."""

    duel: Array
    score: Array
    on_first: Array
    weight: Array


def own_scores(held_out: HeldOut, duels: Duels, n_classes: int) -> DuelScores:
    """Pick each duel's scores for the rows of its own classes."""
    sizes = np.bincount(held_out.labels, minlength=n_classes)
    rows = np.argsort(held_out.labels, kind="stable")[spans(starts_of(sizes), duels.classes)]
    repeats = sizes[duels.classes]
    duel = np.repeat(np.repeat(np.arange(duels.size), np.diff(duels.starts)), repeats)
    on_first = np.repeat(duels.on_first, repeats)
    return DuelScores(duel, held_out.scores[rows, duel], on_first, held_out.weights[rows])


def fit_sigmoids(evidence: DuelScores, n_duels: int, with_offset: bool = True) -> Array:
    """Minimise each duel's log-loss against Platt's targets by Newton's method; give (A, B)."""
    duel, score, on_first, weight = evidence
    starts = duel.searchsorted(np.arange(n_duels + 1))
    total = sp.csr_array((weight, np.arange(len(duel)), starts), (n_duels, len(duel))).dot

    n_first, n_second = total(on_first), total(~on_first)
    target = np.where(on_first, ((n_first + 1) / (n_first + 2))[duel], (1 / (n_second + 2))[duel])
    # Scores of unit size, so that one ridge suits all duels.
    size = np.sqrt(total(score**2) / np.maximum(n_first + n_second, RIDGE))
    size[size < 1e-100] = 1
    score = score / size[duel]

    def evaluate(a: Array, b: Array) -> tuple[Array, Array]:
        """Give each duel's loss, and each entry's probability."""
        against = a[duel] * score + b[duel]
        odds = np.exp(-np.abs(against))
        losses = np.log(1 + odds) + (target - (against < 0)) * against
        return total(losses), np.where(against < 0, 1, odds) / (1 + odds)

    a, b = np.zeros(n_duels), with_offset * np.log((n_second + 1) / (n_first + 1))
    current, p = evaluate(a, b)
    for _ in range(MAX_STEPS):
        residual, variance = target - p, p * (1 - p)
        slope_a, slope_b = total(residual * score), with_offset * total(residual)
        aa, bb = total(variance * score**2) + RIDGE, total(variance) + RIDGE
        ab = with_offset * total(variance * score)
        determinant = np.maximum(aa * bb - ab**2, RIDGE**2)
        step_a = (ab * slope_b - bb * slope_a) / determinant
        step_b = (ab * slope_a - aa * slope_b) / determinant
        for _ in range(40):
            tried, p = evaluate(a + step_a, b + step_b)
            worse = tried > current * (1 + 1e-12) + 1e-12
            if not worse.any():
                break
            step_a[worse] /= 2
            step_b[worse] /= 2
        a, b, current = a + step_a, b + step_b, tried
        if np.abs(step_a * slope_a + step_b * slope_b).max() < 1e-10:
            break
    return np.column_stack([a / size, b])
