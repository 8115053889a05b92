"""Probabilities from duel scores: sigmoids, coupling, and a fitted temperature.

Each duel's score becomes log-odds twice: by its own sigmoid, which is best given many rows, and
by one slope shared with all duels, which is best given few. Each set of log-odds is coupled into
class logits, and a softmax blends the two. The sum of its weights is the inverse temperature.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from operator import call
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax

from duelsvm.core.arrays import Array, spans, starts_of
from duelsvm.native.threads import map_in_threads
from duelsvm.strategies.referee import Referee
from duelsvm.strategies.strategy import Duels, log_odds_of

# Platt's sigmoids, P(first side) = 1 / (1 + exp(A·score + B)), fitted for all duels at once.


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


CHUNK_SCORES = 2**18  # coupled at once, so that they stay in the cache
MIN_CHUNK_ROWS = 16
LEAD = 1e-9  # by which a winner stays ahead of the classes that it was pooled with
PRIOR_ROWS = 1.0  # the pull of the blend towards temperature 1, for when no held-out row is wrong


def keep_winners_ahead(probabilities: Array, winners: Array) -> Array:
    """Pool a winner with the classes that are as probable or more, and leave it just ahead."""
    own = probabilities[np.arange(len(winners)), winners]
    in_pool = probabilities >= own[:, None] * (1 - LEAD)
    rows = np.flatnonzero(in_pool.sum(axis=1) > 1)
    in_pool, behind = in_pool[rows], probabilities[rows]
    mean = (behind * in_pool).sum(axis=1) / in_pool.sum(axis=1)
    behind = np.where(in_pool, mean[:, None] * (1 - LEAD), behind)
    behind[np.arange(len(rows)), winners[rows]] += 1 - behind.sum(axis=1)
    probabilities[rows] = behind
    return probabilities


@dataclass(frozen=True, eq=False)
class Calibration:
    """What maps duels' scores to probabilities. A family may keep its sigmoids in the referee."""

    sigmoids: Array = field(default_factory=lambda: np.empty((0, 2)))
    shared_slope: float = 0.0
    blend: Array = field(default_factory=lambda: np.ones(1))
    follows_winner: bool = True
    """Whether the strategy's winner is made the most probable. Class weights would bias that."""

    def logits(self, referee: Referee, scores: Array) -> Array:
        """Give the (1 or 2, rows, entrants) logits that are blended."""
        if referee.n_classes == 2 and not referee.definition.needs_sigmoids:
            sigmoid = self.sigmoids if len(self.sigmoids) else np.array([[self.shared_slope, 0]])
            views = [np.column_stack([log_odds_of(sigmoid, scores), np.zeros(len(scores))])]
        else:
            if referee.family.keeps_sigmoids:
                views = [
                    log_odds_of(self.sigmoids if len(self.sigmoids) else referee.sigmoids, scores)
                ]
            else:
                views = [log_odds_of(self.sigmoids, scores), -self.shared_slope * scores]
            views = [referee.family.logits(referee.rules, log_odds) for log_odds in views]
        return np.stack(views).take(referee.entrants, axis=2)

    def probabilities(self, referee: Referee, scores: Array) -> Array:
        """Give each row's probabilities."""
        blend = np.ones(1) if referee.definition.needs_sigmoids else self.blend
        blended = (self.logits(referee, scores) * blend[:, None, None]).sum(axis=0)
        probabilities = np.zeros((len(scores), referee.n_classes))
        probabilities[:, referee.entrants] = softmax(blended, axis=1)
        if not self.follows_winner:
            return probabilities
        return keep_winners_ahead(probabilities, referee.decide_scores(scores))


def _fit_blend(logits: Array, labels: Array, weights: Array) -> Array:
    """Minimise the softmax's log-loss by Newton's method."""
    rows, size = np.arange(len(labels)), len(logits)
    logits = logits - logits[:, rows, labels, None]  # The true class's is now 0.
    blend = prior = np.full(size, 1 / size)

    def evaluate(blend: Array) -> tuple[float, Array]:
        """Give the loss and the probabilities."""
        blended = np.einsum("v,vrc->rc", blend, logits)
        top = blended.max(axis=1)
        odds = np.exp(blended - top[:, None])
        sums = odds.sum(axis=1)
        loss = (weights * (top + np.log(sums))).sum() + PRIOR_ROWS * (
            (blend - prior) ** 2
        ).sum() / 2
        return float(loss), odds / sums[:, None]

    current, probabilities = evaluate(blend)
    for _ in range(50):
        means = np.einsum("rc,vrc->vr", probabilities, logits)
        slope = (means * weights).sum(axis=1) + PRIOR_ROWS * (blend - prior)
        spread = logits - means[..., None]
        curvature = np.einsum("urc,vrc->uv", spread * (probabilities * weights[:, None]), spread)
        step = np.linalg.solve(curvature + PRIOR_ROWS * np.eye(size), slope)
        while (tried := evaluate(blend - step))[0] > current * (1 + 1e-12) + 1e-12:
            step /= 2
        blend, (current, probabilities) = blend - step, tried
        if step @ slope < 1e-10:
            break
    return blend


def _fit(referee: Referee, held_out: HeldOut, is_tilted: bool, n_threads: int) -> Calibration:
    calibration = Calibration()
    if is_tilted and referee.definition.needs_sigmoids:  # The referee's own are tilted too.
        calibration = Calibration(
            fit_sigmoids(own_scores(held_out, referee.duels, referee.n_classes), referee.n_duels)
        )
    if not referee.family.keeps_sigmoids or referee.n_classes == 2:
        evidence = own_scores(held_out, referee.duels, referee.n_classes)
        pooled = evidence._replace(duel=np.zeros_like(evidence.duel))
        fit_shared = partial(fit_sigmoids, pooled, 1, with_offset=False)
        if referee.n_classes == 2 and is_tilted:
            return Calibration(fit_sigmoids(evidence, 1))
        if referee.n_classes == 2:
            return Calibration(shared_slope=float(fit_shared()[0, 0]))
        fit_own = partial(fit_sigmoids, evidence, referee.duels.size)
        own, shared = map_in_threads(call, [fit_own, fit_shared], n_threads)
        calibration = Calibration(own, float(shared[0, 0]))
    place = np.zeros(referee.n_classes, np.int64)
    place[referee.entrants] = np.arange(len(referee.entrants))
    step = max(MIN_CHUNK_ROWS, CHUNK_SCORES // referee.duels.size)
    chunks = np.split(held_out.scores, range(step, len(held_out.scores), step))
    pieces = map_in_threads(partial(calibration.logits, referee), chunks, n_threads)
    logits = np.concatenate(pieces, axis=1)
    return replace(calibration, blend=_fit_blend(logits, place[held_out.labels], held_out.weights))


def calibrate(referee: Referee, held_out: HeldOut, is_tilted: bool, n_threads: int) -> Calibration:
    """Fit on out-of-fold scores, to the data's own class shares.

    Two classes get an offset only if class weights have tilted their boundary away from even odds.
    """
    return replace(_fit(referee, held_out, is_tilted, n_threads), follows_winner=not is_tilted)
