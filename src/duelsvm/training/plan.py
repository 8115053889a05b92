"""What some settings ask to have trained on a sample, and what follows once that is solved."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.native.threads import count_threads
from duelsvm.strategies.referee import Referee
from duelsvm.strategies.row_loop import STRATEGIES
from duelsvm.strategies.strategy import Duels
from duelsvm.training.calibration import (
    MANY_ROWS,
    check_calibration_size,
    enough_folds,
    score_held_out,
)
from duelsvm.training.jobs import Job, Solution, WorkKeys
from duelsvm.training.probabilities import Calibration, calibrate, fit_sigmoids, own_scores
from duelsvm.training.sample import Sample, Weighting, weigh_classes
from duelsvm.training.settings import DuelSettings, check_score_shape
from duelsvm.training.splits import Fold

# The three estimates of how often each pair's duel errs.


def _share_of_rows(sample: Sample, duels: Duels, amounts: Array, weights: Array) -> Array:
    """Divide each duel's amount by the weight of its rows."""
    totals = duels.add_up(sample.by_class(weights))
    return np.divide(amounts, totals, out=np.zeros(duels.size), where=totals > 0)


def held_out_errors(sample: Sample, duels: Duels, folds: Sequence[Fold], mistakes: Array) -> Array:
    """Give the share of its held-out rows that each duel got wrong."""
    return _share_of_rows(
        sample, duels, mistakes, np.sum([fold.held_out for fold in folds], axis=0)
    )


def estimate_pair_errors(sample: Sample, job: Job, solution: Solution) -> dict[str, Array]:
    """Give the support ratio, the relative ‖w‖ and, if there were folds, the held-out error."""
    norms = np.sqrt((solution.planes.reports["norm"] ** 2).sum(axis=1))
    errors = {
        "support": _share_of_rows(sample, job.duels, solution.support, job.counts),
        "margin": norms / (norms.max() or 1.0),
    }
    if job.folds:
        errors["cv"] = held_out_errors(sample, job.duels, job.folds, solution.mistakes)
    return errors


def check_can_calibrate(settings: DuelSettings, n_classes: int) -> None:
    """Refuse probabilities for more pairs than memory would hold."""
    if settings.needs_held_out_scores and STRATEGIES[settings.strategy].family.is_pairwise:
        check_calibration_size(math.comb(n_classes, 2), n_classes)


class Plan:
    """The duels, weights and folds of one fit, whoever solves them."""

    def __init__(self, settings: DuelSettings, sample: Sample) -> None:
        self.settings, self.sample = settings, sample
        strategy = STRATEGIES[settings.strategy].among(sample.n_classes)
        check_score_shape(settings.decision_function_shape, settings.strategy, sample.n_classes)
        self.keep_folds = settings.needs_held_out_scores
        check_can_calibrate(settings, sample.n_classes)

        sizes = sample.remember("sizes", lambda: sample.by_class(sample.weights > 0))
        self.class_weights = weigh_classes(settings.class_weight, sample.classes, sizes)
        by_class = tuple(self.class_weights.tolist())
        weighting = Weighting(by_class, settings.membership, settings.membership_radius)
        self.weights, self.counts = sample.penalty_weights(weighting, settings.n_jobs)
        entrants = sample.entrants(self.weights)
        settings.in_class_order(sample.classes, entrants)  # fails now, and not after training

        self.duels, children, duels_key = sample.duels(
            strategy.family, entrants, settings.tree_metric
        )
        self.draft = Referee(settings.strategy, sample.n_classes, entrants, children=children)
        self.folds: tuple[Fold, ...] = ()
        folds_key = None
        if settings.needs_folds(strategy):
            self.folds, folds_key = sample.folds(
                weighting, settings.cv, settings.random_state, settings.n_jobs
            )
        # What decides a winner is never spared, so that asking for probabilities changes no label.
        self.is_thrifty = bool(
            settings.probability
            and not replace(settings, probability=False).needs_folds(strategy)
            and np.count_nonzero(self.counts) >= MANY_ROWS
        )
        if self.is_thrifty:
            n_folds = enough_folds(self.folds, sample) if isinstance(settings.cv, int) else None
            self.folds, folds_key = self.folds[:n_folds], (folds_key, "thrifty")
        self.keys = WorkKeys(duels_key, (sample.key, weighting), folds_key)

    def finish(
        self,
        pair_errors: dict[str, Array],
        score: Callable[[int | None, Array], Array],
        scoring_jobs: int | None,
        pulls: Array | None = None,
    ) -> tuple[Referee, Calibration | None]:
        """Fit the referee and the calibration to the solved duels.

        ``score(fold, rows)`` gives the duels' scores by a fold's model, or by the full one for
        None. It is called only if `keep_folds`, and on up to `scoring_jobs` threads. `pulls` is
        as for `score_held_out`.
        """
        settings = self.settings
        referee = settings.referee(self.sample.classes, self.draft, pair_errors)
        if not self.keep_folds:
            return referee, None
        held_out = score_held_out(
            score, self.folds, self.sample, self.duels.size, count_threads(scoring_jobs), pulls
        )
        plays_by_sigmoids = referee.definition.needs_sigmoids
        if referee.family.keeps_sigmoids:
            # If they decide the winner, they would otherwise undo the class weights.
            tilt = self.class_weights[held_out.labels] if plays_by_sigmoids else 1
            scores = own_scores(
                held_out._replace(weights=held_out.weights * tilt), self.duels, referee.n_classes
            )
            referee = replace(referee, sigmoids=fit_sigmoids(scores, self.duels.size))
        is_tilted = bool(np.ptp(self.class_weights[referee.entrants]))
        if not (settings.probability or (plays_by_sigmoids and is_tilted)):
            return referee, None
        return referee, calibrate(referee, held_out, is_tilted, count_threads(settings.n_jobs))
