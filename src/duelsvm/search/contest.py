"""Cross-validating the automatic search's candidates, and ranking them.

A `Design` is a kernel with a warp, and a `Setting` is a gamma and a C. A `Contest` fits them on
its folds, and gives a `Candidate`. Each fold learns its own warp, or the score would not be true.
Candidates are ranked by the user's score together with the smooth loss of `margins.py`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.functions import KERNELS
from duelsvm.core.machine.gradients import squared_gradients
from duelsvm.models.classifier import assemble
from duelsvm.models.kernel_classifier import KernelClassifier
from duelsvm.native.threads import count_threads, map_in_threads
from duelsvm.search.margins import Link, Margins, OwnDuels, fit_link
from duelsvm.search.metrics import Metric, count_labels
from duelsvm.search.rows import Rows
from duelsvm.table.warp import Curves, normalised, reshaped
from duelsvm.training.fitting import train
from duelsvm.training.parts import Parts
from duelsvm.training.probabilities import Calibration
from duelsvm.training.sample import Sample, weigh_classes
from duelsvm.training.settings import Budget, SharedDistances

Item = TypeVar("Item")
Result = TypeVar("Result")

SMOOTH_WEIGHT = 1.0  # beside accuracy, whose errors are of about the same size
SMOOTH_WEIGHT_BESIDE_OTHERS = 0.25  # beside a scorer that the user chose, which is to decide
TOLERANCE = 0.01  # which ranks settings as the exact solutions would, in less time
MAX_ITERATIONS = 100  # for each row. A setting that needs more would be too slow to choose.
INNER_FOLDS = 3  # for a strategy that cross-validates its duels


class OutOfTimeError(Exception):
    """The search's deadline has passed."""


class Balance(Enum):
    """What is done about rare classes."""

    NONE = "none"
    DUELS = "duels"  # balanced weights shape the duels, and the probabilities choose the answer
    ANSWERS = "answers"  # balanced weights shape the duels, and the duels choose it


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """All of a model but its C and gamma."""

    kernel: str
    start: str  # the name of the scaling that the warp started from
    curves: list[Curves]  # each fold's own warp
    rounds: int = 0  # how often gradients have reshaped the warps
    sparse_share: float = 0.5
    """The words' part in the distance between rows, if there are other columns too."""
    balance: Balance = Balance.NONE

    def normalise(self, curves: Curves, X: Matrix) -> Curves:
        """Stretch a warp so that, to this kernel, the mean distance between some rows is 1."""
        return normalised(curves, X, KERNELS[self.kernel].relation, self.sparse_share)


class Setting(NamedTuple):
    """A gamma and a C, for rows whose mean distance is 1."""

    gamma: float
    C: float


def svm_parameters(design: Design, setting: Setting) -> dict[str, Any]:
    """Give the parameters of the SVM that a design and a setting decide."""
    parameters = {"kernel": design.kernel, "C": setting.C, "gamma": setting.gamma}
    if design.balance is not Balance.NONE:
        parameters["class_weight"] = "balanced"
    return parameters


def configured(
    svm: KernelClassifier, design: Design, setting: Setting, **more: Any
) -> KernelClassifier:
    """Give an unfitted SVM of a design, with all else as the user asked."""
    return type(svm)(**svm.get_params(deep=False) | svm_parameters(design, setting) | more)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A cross-validated model."""

    design: Design
    setting: Setting
    scores: Array  # the metric's score on each fold
    losses: Array  # each held-out row's smooth loss, times its relative weight and that loss's own
    models: list[Parts]  # each fold's SVM

    @property
    def merit(self) -> float:
        """What candidates are ranked by. More is better."""
        return float(np.nan_to_num(self.scores.mean(), nan=-1e300) - self.losses.mean())

    def leads(self, other: "Candidate", n_errors: float) -> bool:
        """Tell whether it is ahead by some standard errors. The score's is like the loss's."""
        error = 2 * np.std(self.losses - other.losses) / np.sqrt(len(self.losses))
        return bool(self.merit - other.merit > n_errors * error)


class FoldRows(NamedTuple):
    """The two sides of one split."""

    train: Rows
    test: Rows


class _FoldResult(NamedTuple):
    """One setting's model of one fold, and what it made of the held-out rows."""

    parts: Parts
    winners: Array
    margins: Margins
    priors: Array

    def calibration(self, link: Link, follows_winner: bool) -> Calibration:
        """Give probabilities by a link's two numbers, which cannot overfit the held-out rows."""
        referee = self.parts.referee
        sigmoids = -np.column_stack([np.full(referee.n_duels, link.slope), link.pull * self.priors])
        has_two_views = referee.n_classes > 2 and not referee.family.keeps_sigmoids
        view_weights = np.array([1.0, 0.0] if has_two_views else [1.0])
        return Calibration(sigmoids, 0.0, view_weights, follows_winner)


@dataclass(frozen=True, eq=False)
class Contest:
    """Folds of encoded rows, and the SVM and the metric that all designs are tried with."""

    folds: list[FoldRows]
    svm: KernelClassifier
    metric: Metric
    budget: Budget
    report: Callable[[Candidate], None]  # is told of every candidate

    def _map(self, work: Callable[[Item, int], Result], items: Sequence[Item]) -> list[Result]:
        """Do ``work(item, n_threads)`` side by side. Spare threads are shared among the items."""
        n_threads = count_threads(self.budget.n_jobs)
        share = max(1, n_threads // len(items))
        return map_in_threads(lambda item: work(item, share), items, n_threads)

    def map_folds(self, work: Callable[[int, int], Result]) -> list[Result]:
        """Do ``work(fold, n_threads)`` for each fold's number, side by side."""
        return self._map(work, range(len(self.folds)))

    def normalise(self, design: Design) -> Design:
        """Stretch each fold's warp to suit the design's kernel and share of words."""

        def stretch(fold: int, _: int) -> Curves:
            return design.normalise(design.curves[fold], self.folds[fold].train.X)

        return replace(design, curves=self.map_folds(stretch))

    def reshape(self, candidate: Candidate) -> Design:
        """Reshape each fold's warp by the gradients of that fold's model."""
        design = candidate.design

        def learn(fold: int, n_threads: int) -> Curves:
            curves = design.curves[fold]
            machine = candidate.models[fold].machine
            squares = squared_gradients(machine, len(curves.knots), n_threads)
            return reshaped(curves, self.folds[fold].train.X, machine.support, squares)

        curves = self.map_folds(learn)
        return self.normalise(replace(design, curves=curves, rounds=design.rounds + 1))

    def cross_validator(self, design: Design) -> Callable[[list[Setting]], list[Candidate]]:
        """Warp each fold once, and return a function that cross-validates settings on them."""

        def warp(fold: int, _: int) -> FoldRows:
            apply = design.curves[fold].apply
            return FoldRows(*(side.with_features(apply(side.X)) for side in self.folds[fold]))

        warped = self.map_folds(warp)

        def cross_validate(settings: list[Setting]) -> list[Candidate]:
            # A task is one gamma on one fold. Large gammas take longest, and so go first.
            gammas = sorted({setting.gamma for setting in settings}, reverse=True)
            groups = [[it for it in settings if it.gamma == gamma] for gamma in gammas]
            tasks = list(product(groups, warped))
            results: dict[Setting, list[_FoldResult]] = {setting: [] for setting in settings}
            fitted = self._map(lambda task, n_threads: self._fit(design, *task, n_threads), tasks)
            for (group, _), of_task in zip(tasks, fitted, strict=True):
                for setting, result in zip(group, of_task, strict=True):
                    results[setting].append(result)

            held_out = [fold.test for fold in warped]
            candidates = [self._rate(design, it, results[it], held_out) for it in settings]
            for candidate in candidates:
                self.report(candidate)
            return candidates

        return cross_validate

    def _fit(
        self, design: Design, settings: list[Setting], fold: FoldRows, n_threads: int
    ) -> list[_FoldResult]:
        """Train settings of one gamma, which share their kernel values, on a warped fold."""
        rows = fold.train
        sample = Sample(rows.X, rows.labels, rows.classes, rows.weights_or_ones, groups=rows.groups)
        quickly = {
            "probability": False,
            "warm_start": False,
            "verbose": False,
            "n_jobs": n_threads,
            "tol": max(TOLERANCE, self.svm.tol),
            "cv": INNER_FOLDS,
            "max_iter": MAX_ITERATIONS * max(100, len(rows)),
        }
        svms = [configured(self.svm, design, setting, **quickly) for setting in settings]
        budget = replace(self.budget, n_jobs=n_threads, verbose=False, distances=SharedDistances())
        models = [it.parts for it in train([svm._settings() for svm in svms], sample, budget)]
        if budget.time_left <= 0:
            raise OutOfTimeError
        own_duels = OwnDuels(models[0].referee.duels, sample.by_class(sample.weights))
        return [_predict(parts, own_duels, fold.test) for parts in models]

    def _rate(
        self, design: Design, setting: Setting, results: list[_FoldResult], held_out: list[Rows]
    ) -> Candidate:
        """Work out a setting's smooth loss over all the folds, and its score on each."""
        classes = held_out[0].classes
        labels = np.concatenate([rows.labels for rows in held_out])
        weights = np.concatenate([rows.weights_or_ones for rows in held_out])
        margins = Margins.join([result.margins for result in results])

        # Class weights tilt the duels, and the link's priors tilt the probabilities back.
        class_weight = self.svm.class_weight
        is_tilted = design.balance is not Balance.NONE or class_weight is not None
        link, losses = fit_link(margins, weights, uses_priors=is_tilted)
        if class_weight is not None:  # The user's own weights say what a mistake costs.
            sizes = np.bincount(labels, minlength=len(classes))
            weights = weights * weigh_classes(class_weight, classes, sizes)[labels]
            _, losses = fit_link(margins, weights, uses_priors=False)
        smooth_weight = SMOOTH_WEIGHT if self.metric.is_accuracy else SMOOTH_WEIGHT_BESIDE_OTHERS
        losses = losses * weights * (smooth_weight / weights.mean())

        template = configured(self.svm, design, setting, probability=True, n_jobs=1)
        costs = np.ones(len(classes)) if design.balance is Balance.DUELS else None
        scores = []
        for result, rows in zip(results, held_out, strict=True):
            calibration = result.parts.calibration or result.calibration(link, not is_tilted)
            parts = replace(result.parts, calibration=calibration, costs=costs)
            scores.append(self._score(template, parts, result.winners, rows))
        return Candidate(design, setting, np.array(scores), losses, [it.parts for it in results])

    def _score(self, template: KernelClassifier, parts: Parts, winners: Array, rows: Rows) -> float:
        """Score one fold's model. The winners of its duels serve, unless more is needed."""
        if parts.costs is not None or not self.metric.is_counted:
            model = assemble(template, replace(parts, machine=replace(parts.machine)))
            if not self.metric.is_counted:
                return float(self.metric(model, rows.X, rows.y, rows.weights))
            winners = model._predictor.winners(rows.X)
        return self.metric.of_counts(count_labels(rows.labels, winners, rows.weights_or_ones))


def _predict(parts: Parts, own_duels: OwnDuels, rows: Rows) -> _FoldResult:
    """Find the winners and the margins of some held-out rows."""
    # A copy of the machine does the scoring, so that the candidate does not keep its layout.
    scorer = replace(parts.machine).exact
    winners = []
    margins = []
    for first in range(0, len(rows), scorer.rows_at_once):
        chunk = slice(first, first + scorer.rows_at_once)
        scores = scorer.scores(rows.X[chunk])
        winners.append(parts.referee.decide_scores(scores))
        margins.append(own_duels.margins(scores, rows.labels[chunk]))
    return _FoldResult(parts, np.concatenate(winners), Margins.join(margins), own_duels.priors)
