"""The steps of every fit: plan the duels, solve them, and become fitted.

A `PendingFit` does the first and the last. The solving between them is the caller's, so that it
can be shared among fits, resumed, or left to another library's classifier.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Generic, TypeVar

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.machine.model import Machine
from duelsvm.estimators.base import DuelClassifier, Fitted
from duelsvm.estimators.inputs import class_weights
from duelsvm.native.cores import count_threads
from duelsvm.strategies.catalogue import STRATEGIES
from duelsvm.strategies.referee import Referee
from duelsvm.training.calibration.held_out import check_calibration_size, score_held_out
from duelsvm.training.calibration.probabilities import calibrate
from duelsvm.training.calibration.sigmoids import fit_sigmoids, own_scores
from duelsvm.training.data.folds import Fold
from duelsvm.training.data.sample import Sample, Weighting
from duelsvm.training.jobs import Job, WorkKeys

Model = TypeVar("Model", bound=DuelClassifier)


@contextmanager
def unchanged_on_failure(models: Sequence[Any]) -> Iterator[None]:
    """Keep the last models whole through a failed fit: half of each would not be safe to run."""
    states = [model.__dict__.copy() for model in models]
    try:
        yield
    except BaseException:
        for model, state in zip(models, states, strict=True):
            model.__dict__.clear()
            model.__dict__.update(state)
        raise


class PendingFit(Generic[Model]):
    """What a model's parameters ask to have trained on a sample. Planning changes no model."""

    job: Job
    """The same for the package's own solver. Only a kernel classifier adds it."""

    def __init__(self, model: Model, sample: Sample, class_weight: Any) -> None:
        self.model, self.sample = model, sample
        strategy = STRATEGIES[model.strategy].among(sample.n_classes)
        model._check_score_shape(model.strategy, sample.n_classes)
        self.keep_folds = model._needs_held_out_scores
        if self.keep_folds and strategy.family.is_pairwise:
            check_calibration_size(math.comb(sample.n_classes, 2), sample.n_classes)
        self.class_weights = class_weights(class_weight, sample)
        by_class = tuple(self.class_weights.tolist())
        weighting = Weighting(by_class, model.membership, model.membership_radius)
        self.weights, self.counts = sample.penalty_weights(weighting, model.n_jobs)
        entrants = sample.entrants(self.weights)
        model._in_class_order(sample.classes, entrants)  # fails now, and not after training
        self.duels, children, duels_key = sample.duels(strategy.family, entrants, model.tree_metric)
        self.draft = Referee(model.strategy, sample.n_classes, entrants, children=children)
        self.folds: tuple[Fold, ...] = ()
        folds_key = None
        if model._needs_folds(strategy):
            self.folds, folds_key = sample.folds(
                weighting, model.cv, model.random_state, model.n_jobs
            )
        self.keys = WorkKeys(duels_key, (sample.key, weighting), folds_key)

    def finish(
        self,
        machine: Machine,
        pair_errors: dict[str, Array],
        score: Callable[[int | None, Array], Array],
        n_jobs: int | None,
    ) -> None:
        """Make the model fitted, given its solved duels.

        ``score(fold, rows)`` gives the duels' scores by a fold's model, or by the full one for
        None. It is called only if `keep_folds`, and on up to `n_jobs` threads.
        """
        model, referee, calibration = self.model, self.draft, None
        model.classes_ = self.sample.classes
        if pair_errors:
            ratios = pair_errors.get("support", np.zeros(self.duels.size))
            referee = replace(referee, support_ratios=ratios)
        referee = model._configure_referee(referee, pair_errors)
        if self.keep_folds:
            held_out = score_held_out(
                score, self.folds, self.sample, self.duels.size, count_threads(n_jobs)
            )
            if referee.definition.needs_sigmoids:
                # They decide the winner, so they would otherwise undo the class weights.
                tilted = held_out.weights * self.class_weights[held_out.labels]
                held_out = held_out._replace(weights=tilted)
            if referee.family.keeps_sigmoids:
                evidence = own_scores(held_out, self.duels, referee.n_classes)
                referee = replace(referee, sigmoids=fit_sigmoids(evidence, self.duels.size))
            if model._wants_probability:
                is_tilted = bool(np.ptp(self.class_weights))
                calibration = calibrate(referee, held_out, is_tilted, count_threads(model.n_jobs))
        model._fitted = Fitted(machine, referee, pair_errors, calibration)
