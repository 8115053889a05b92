"""Probabilities from duel scores: sigmoids, coupling, and a fitted temperature.

Each duel's score becomes log-odds twice: by its own sigmoid, which is best given many rows, and
by one slope shared with all duels, which is best given few. Each set of log-odds is coupled into
class logits, and a softmax blends the two. The sum of its weights is the inverse temperature.
All of it is fitted on out-of-fold scores.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax

from duelsvm.core.arrays import Array, plain, spans, starts_of
from duelsvm.core.sigmoid_loop import STEP, Entries, add_up_losses
from duelsvm.native.threads import map_in_threads
from duelsvm.strategies.referee import Referee
from duelsvm.strategies.strategy import Duels, log_odds_of
from duelsvm.training.sample import Sample
from duelsvm.training.splits import Fold, importance_sample, order_by_class

LEAD = 1e-9  # by which a winner stays ahead of the classes that it was pooled with


@dataclass(frozen=True, eq=False)
class Calibration:
    """What maps duels' scores to probabilities. A family may keep its sigmoids in the referee."""

    sigmoids: Array = field(default_factory=lambda: np.empty((0, 2)))
    """Platt's A and B for each duel, where P(first side) = 1 / (1 + exp(A·score + B))."""
    shared_slope: float = 0.0
    blend: Array = field(default_factory=lambda: np.ones(1))  # the weight of each set of logits
    follows_winner: bool = True
    """Whether the strategy's winner is made the most probable. Class weights would bias that."""

    def logits(self, referee: Referee, scores: Array) -> Array:
        """Turn (rows, duels) scores into the (1 or 2, rows, entrants) logits that are blended."""
        has_sigmoids = len(self.sigmoids) > 0
        if referee.n_classes == 2 and not referee.definition.needs_sigmoids:
            sigmoid = self.sigmoids if has_sigmoids else np.array([[self.shared_slope, 0]])
            logits = [np.column_stack([log_odds_of(sigmoid, scores), np.zeros(len(scores))])]
        else:
            if referee.family.keeps_sigmoids:
                sigmoids = self.sigmoids if has_sigmoids else referee.sigmoids
                log_odds = [log_odds_of(sigmoids, scores)]
            else:
                log_odds = [log_odds_of(self.sigmoids, scores), -self.shared_slope * scores]
            logits = [referee.family.logits(referee.rules, each) for each in log_odds]
        return np.stack(logits).take(referee.entrants, axis=2)

    def probabilities(self, referee: Referee, scores: Array) -> Array:
        """Turn (rows, duels) scores into (rows, classes) probabilities."""
        blend = np.ones(1) if referee.definition.needs_sigmoids else self.blend
        blended = (self.logits(referee, scores) * blend[:, None, None]).sum(axis=0)
        probabilities = np.zeros((len(scores), referee.n_classes))
        probabilities[:, referee.entrants] = softmax(blended, axis=1)
        if not self.follows_winner:
            return probabilities
        return keep_winners_ahead(probabilities, referee.decide_scores(scores))


def calibrate_by(referee: Referee, slope: float, offsets: Array) -> tuple[Referee, Calibration]:
    """Calibrate without fitting, where each duel's log-odds are ``slope · score + offset``."""
    sigmoids = -np.column_stack([np.full(referee.n_duels, slope), offsets])
    if referee.family.keeps_sigmoids and not len(referee.sigmoids):
        referee = replace(referee, sigmoids=sigmoids)
    has_two_views = referee.n_classes > 2 and not referee.family.keeps_sigmoids
    blend = np.array([1.0, 0.0] if has_two_views else [1.0])
    return referee, Calibration(sigmoids, 0.0, blend, follows_winner=not offsets.any())


def keep_winners_ahead(probabilities: Array, winners: Array) -> Array:
    """Pool each row's winner with the classes that are as probable, and leave it just ahead."""
    own = probabilities[np.arange(len(winners)), winners]
    in_pool = probabilities >= own[:, None] * (1 - LEAD)
    rows = np.flatnonzero(in_pool.sum(axis=1) > 1)
    in_pool = in_pool[rows]
    contested = probabilities[rows]
    mean = (contested * in_pool).sum(axis=1) / in_pool.sum(axis=1)
    pooled = np.where(in_pool, mean[:, None] * (1 - LEAD), contested)
    pooled[np.arange(len(rows)), winners[rows]] += 1 - pooled.sum(axis=1)
    probabilities[rows] = pooled
    return probabilities


# Out-of-fold scores, from the models that the folds trained.

MAX_SCORES = 2**23  # of all rows and duels; beyond it, rows are sampled
MIN_ROWS = 200
# Where the hard rows are preferred, so many will do: in all, or for each class if that is more.
SCORED_ROWS = 2000
SCORED_CLASS_ROWS = 120
EASY = 0.1  # a row's chance of being scored if it is no support vector, beside a typical one's


class HeldOut(NamedTuple):
    """Out-of-fold (rows, duels) scores, with those rows' classes and weights."""

    scores: Array
    labels: Array
    weights: Array


def score_held_out(
    score: Callable[[int | None, Array], Array],
    folds: Sequence[Fold],
    sample: Sample,
    n_duels: int,
    n_threads: int,
    coefficient_norms: Array | None = None,
) -> HeldOut:
    """Score each fold's held-out rows.

    ``score(fold, rows)`` gives (rows, duels) scores by a fold's model, or by the full one for None.
    Given the size of each row's coefficients, this scores an importance sample of the rows.
    """
    sides = [np.flatnonzero(fold.held_out > 0) for fold in folds]
    rows = np.concatenate(sides)
    fold_of = np.repeat(np.arange(len(folds)), list(map(len, sides)))
    weights = np.concatenate([fold.held_out[own] for fold, own in zip(folds, sides, strict=True)])
    # Platt's targets take weights for counts, so tiny ones would drown in the prior.
    weights /= min(1.0, sample.weights[sample.weights > 0].mean())

    # Sample the rows in class order, so that each class keeps its share.
    max_rows = max(MIN_ROWS, MAX_SCORES // n_duels)
    n_wanted = max(SCORED_ROWS, SCORED_CLASS_ROWS * sample.n_classes)
    by_class = order_by_class(sample.labels[rows])
    kept = np.arange(len(rows))
    # With only a few rows of each class, weights that stand for many would promise too much.
    if coefficient_norms is not None and n_wanted <= max_rows:
        norms = coefficient_norms[rows[by_class]]
        easy = EASY * (norms[norms > 0].mean() if norms.any() else 1)
        sampled, stands_for = importance_sample(norms + easy, n_wanted)
        kept = by_class[sampled]
        weights[kept] *= stands_for
    elif len(rows) > max_rows:
        kept = np.sort(by_class[np.linspace(0, len(rows) - 1, max_rows).astype(int)])
    rows = rows[kept]
    fold_of = fold_of[kept]
    labels = sample.labels[rows]

    # A fold knows nothing of a class that it holds out whole. The full model scores those rows,
    # which would otherwise teach the calibration that the duels are always wrong.
    full_model = len(folds)
    knows_class = np.array([sample.by_class(fold.weights) > 0 for fold in folds])
    scored_by = np.where(knows_class[fold_of, labels], fold_of, full_model)
    scores = np.empty((len(rows), n_duels))

    def fill(model: int) -> None:
        is_own = scored_by == model
        scores[is_own] = score(None if model == full_model else model, rows[is_own])

    map_in_threads(fill, np.unique(scored_by).tolist(), n_threads)
    return HeldOut(scores, labels, weights[kept])


# Platt's sigmoids, fitted for all duels at once.

MAX_STEPS = 100
MAX_HALVINGS = 40
LAST_GAIN = 1e-7  # A Newton step that promises less is the last, as it squares the error.
RIDGE = 1e-9  # keeps Newton's step finite when a duel's scores are all the same


class DuelScores(NamedTuple):
    """One entry for each duel and held-out row of its own classes, duel by duel."""

    duel: Array
    score: Array
    on_first: Array
    weight: Array


def own_scores(held_out: HeldOut, duels: Duels, n_classes: int) -> DuelScores:
    """Pick each duel's scores for the rows of its own classes."""
    sizes = np.bincount(held_out.labels, minlength=n_classes)
    by_class = np.argsort(held_out.labels, kind="stable")
    rows = by_class[spans(starts_of(sizes), duels.classes)]
    repeats = sizes[duels.classes]
    duel = np.repeat(np.repeat(np.arange(duels.size), np.diff(duels.starts)), repeats)
    on_first = np.repeat(duels.on_first, repeats)
    return DuelScores(duel, held_out.scores[rows, duel], on_first, held_out.weights[rows])


def fit_sigmoids(scores: DuelScores, n_duels: int, with_offset: bool = True) -> Array:
    """Minimise each duel's log-loss against Platt's targets by Newton's method.

    This gives (duels, 2): A and B, which is 0 unless `with_offset`.
    """
    duel, score, on_first, weight = scores
    starts = duel.searchsorted(np.arange(n_duels + 1))
    # `total` adds up a value of each entry, with its weight, for each duel.
    total = sp.csr_array((weight, np.arange(len(duel)), starts), (n_duels, len(duel))).dot

    n_first = total(on_first)
    n_second = total(~on_first)
    target = np.where(on_first, ((n_first + 1) / (n_first + 2))[duel], (1 / (n_second + 2))[duel])
    # Scores of unit size, so that one ridge suits all duels.
    size = np.sqrt(total(score**2) / np.maximum(n_first + n_second, RIDGE))
    size[size < 1e-100] = 1
    score = score / size[duel]

    columns = np.arange(len(duel)), score, target, weight
    entries = Entries(plain(starts, np.int64), *(np.append(it, np.zeros(STEP)) for it in columns))
    add_up = add_up_losses.bind(entries)

    def evaluate(a: Array, b: Array) -> Array:
        sums = np.empty((6, n_duels))
        add_up(a, b, sums)
        return sums

    zeros = np.zeros(n_duels)
    a = zeros
    b = np.log((n_second + 1) / (n_first + 1)) if with_offset else zeros
    sums = evaluate(a, b)
    for _ in range(MAX_STEPS):
        # Solve each duel's 2 x 2 system. Its Hessian is [[aa, ab], [ab, bb]].
        loss, slope_a, slope_b, aa, ab, bb = sums
        aa += RIDGE
        bb += RIDGE
        if not with_offset:
            slope_b = ab = zeros
        determinant = np.maximum(aa * bb - ab**2, RIDGE**2)
        step_a = (ab * slope_b - bb * slope_a) / determinant
        step_b = (ab * slope_a - aa * slope_b) / determinant
        if np.abs(step_a * slope_a + step_b * slope_b).max() < LAST_GAIN:
            return np.column_stack([(a + step_a) / size, b + step_b])

        # Halve the steps of the duels whose loss would rise.
        for _ in range(MAX_HALVINGS):
            sums = evaluate(a + step_a, b + step_b)
            is_worse = sums[0] > loss * (1 + 1e-12) + 1e-12
            if not is_worse.any():
                break
            step_a[is_worse] /= 2
            step_b[is_worse] /= 2
        a = a + step_a
        b = b + step_b
    return np.column_stack([a / size, b])


# Fitting a whole calibration.

CHUNK_SCORES = 2**18  # coupled at once, so that they stay in the cache
MIN_CHUNK_ROWS = 16
MAX_BLEND_STEPS = 50
PRIOR_ROWS = 1.0  # the pull of the blend towards temperature 1, for when no held-out row is wrong


def calibrate(
    referee: Referee, held_out: HeldOut, is_weighted: bool, n_threads: int
) -> Calibration:
    """Fit to the data's own class shares, even if class weights have moved the boundaries."""
    calibration = Calibration(follows_winner=not is_weighted)
    n_duels = referee.duels.size

    if referee.n_classes == 2 or not referee.family.keeps_sigmoids:
        scores = own_scores(held_out, referee.duels, referee.n_classes)
        as_one_duel = scores._replace(duel=np.zeros_like(scores.duel))
        # Two classes need no blend, and an offset only if their boundary is not at even odds.
        if referee.n_classes == 2 and is_weighted:
            return replace(calibration, sigmoids=fit_sigmoids(scores, n_duels))
        shared = fit_sigmoids(as_one_duel, 1, with_offset=False)
        calibration = replace(calibration, shared_slope=float(shared[0, 0]))
        if referee.n_classes == 2:
            return calibration
        calibration = replace(calibration, sigmoids=fit_sigmoids(scores, n_duels))
    elif is_weighted and referee.definition.needs_sigmoids:
        # The referee's own sigmoids were fitted with the class weights.
        scores = own_scores(held_out, referee.duels, referee.n_classes)
        calibration = replace(calibration, sigmoids=fit_sigmoids(scores, n_duels))

    step = max(MIN_CHUNK_ROWS, CHUNK_SCORES // n_duels)
    chunks = np.split(held_out.scores, range(step, len(held_out.scores), step))
    logits = map_in_threads(partial(calibration.logits, referee), chunks, n_threads)
    column_of = np.zeros(referee.n_classes, np.int64)
    column_of[referee.entrants] = np.arange(len(referee.entrants))
    blend = _fit_blend(np.concatenate(logits, axis=1), column_of[held_out.labels], held_out.weights)
    return replace(calibration, blend=blend)


class OutOfFold(NamedTuple):
    """All that a model of pairs learns from its folds. Other folds than its own can give it too."""

    calibration: Calibration
    pair_errors: Array

    @classmethod
    def of(
        cls, referee: Referee, held_out: HeldOut, is_weighted: bool, n_threads: int
    ) -> "OutOfFold":
        """Calibrate on out-of-fold scores, and find the share of them that each pair got wrong."""
        duel, score, on_first, weight = own_scores(held_out, referee.duels, referee.n_classes)
        mistakes = np.bincount(duel, weight * ((score > 0) != on_first), referee.n_duels)
        totals = np.bincount(duel, weight, referee.n_duels)
        errors = mistakes / np.where(totals > 0, totals, 1)
        return cls(calibrate(referee, held_out, is_weighted, n_threads), errors)


def _fit_blend(logits: Array, labels: Array, weights: Array) -> Array:
    """Weigh (sets, rows, classes) logits for the softmax's least log-loss, by Newton's method."""
    n_sets = len(logits)
    logits = logits - logits[:, np.arange(len(labels)), labels, None]  # The true class's is now 0.
    logits = logits.swapaxes(1, 2).copy()  # NumPy is slow to add along a short last axis.
    prior = np.full(n_sets, 1 / n_sets)

    def evaluate(blend: Array) -> tuple[float, Array]:
        """Give the loss, and the (classes, rows) probabilities."""
        blended = np.einsum("v,vcr->cr", blend, logits)
        top = blended.max(axis=0)
        odds = np.exp(blended - top)
        sums = odds.sum(axis=0)
        log_loss = (weights * (top + np.log(sums))).sum()
        penalty = PRIOR_ROWS * ((blend - prior) ** 2).sum() / 2
        return float(log_loss + penalty), odds / sums

    blend = prior
    loss, probabilities = evaluate(blend)
    for _ in range(MAX_BLEND_STEPS):
        means = np.einsum("cr,vcr->vr", probabilities, logits)
        gradient = (means * weights).sum(axis=1) + PRIOR_ROWS * (blend - prior)
        centred = logits - means[:, None]
        hessian = np.einsum("ucr,vcr->uv", centred * (probabilities * weights), centred)
        step = np.linalg.solve(hessian + PRIOR_ROWS * np.eye(n_sets), gradient)
        if step @ gradient < LAST_GAIN:
            return np.asarray(blend - step)
        new_loss, probabilities = evaluate(blend - step)
        while new_loss > loss * (1 + 1e-12) + 1e-12:
            step /= 2
            new_loss, probabilities = evaluate(blend - step)
        blend = blend - step
        loss = new_loss
    return blend
