"""Cross-validating designs. Each fold learns its own warp, or the score would not be true."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.catalogue import KERNELS
from duelsvm.core.machine.gradients import squared_gradients
from duelsvm.estimators.protocol import assemble, predictor_of, settings_of
from duelsvm.native.cores import count_threads
from duelsvm.native.threads import map_in_threads
from duelsvm.steps.warp.curves import Curves
from duelsvm.steps.warp.shaping import normalised, reshaped
from duelsvm.training.calibration.probabilities import Calibration
from duelsvm.training.data.class_weights import weigh_classes
from duelsvm.training.data.sample import Sample
from duelsvm.training.engine.budget import Budget, SharedDistances
from duelsvm.training.fitting import train
from duelsvm.training.parts import Parts
from duelsvm.tuning.auto.candidates import (
    SMOOTH_WEIGHT,
    SMOOTH_WEIGHT_BESIDE_OTHERS,
    Balance,
    Candidate,
    Design,
    Setting,
    configured,
)
from duelsvm.tuning.auto.smooth_loss import Link, Margins, OwnDuels, fit_link
from duelsvm.tuning.rows import Rows
from duelsvm.tuning.scoring import Scoring, count_labels

Result = TypeVar("Result")
TOLERANCE = 0.01  # which ranks settings as the exact solutions would, in less time
MAX_ITERATIONS = 100  # for each row. A setting that needs more would be too slow to choose.


class OutOfTimeError(Exception):
    """The search's deadline has passed."""


class FoldResult(NamedTuple):
    """One setting's model of one fold, and what it made of the held-out rows."""

    parts: Parts
    winners: Array
    margins: Margins
    priors: Array


def weights_of(rows: Rows) -> Array:
    """Give each row's weight, which is 1 unless the user gave any."""
    return np.ones(len(rows.labels)) if rows.weights is None else rows.weights


def _calibrated(result: FoldResult, link: Link, follows_winner: bool) -> Calibration:
    """Give probabilities by the two numbers of a link, which cannot overfit the held-out rows."""
    referee = result.parts.referee
    sigmoids = -np.column_stack([np.full(referee.n_duels, link.slope), link.pull * result.priors])
    has_two_views = referee.n_classes > 2 and not referee.family.keeps_sigmoids
    return Calibration(sigmoids, 0.0, np.array([1.0, 0.0][: 1 + has_two_views]), follows_winner)


@dataclass(frozen=True, eq=False)
class Contest:
    """Folds of encoded rows, and the SVM and the scorer that all designs are tried with."""

    folds: list[tuple[Rows, Rows]]
    svm: Any
    scoring: Scoring
    budget: Budget
    report: Callable[[Candidate], None]

    def each(self, work: Callable[[Any, int], Result], items: Sequence[Any]) -> list[Result]:
        """Do ``work(item, threads)`` side by side. Spare threads go to the items."""
        n_threads = count_threads(self.budget.n_jobs)
        share = max(1, n_threads // len(items))
        return map_in_threads(lambda item: work(item, share), items, n_threads)

    def designed(self, curves: list[Curves], like: Design) -> Design:
        """Give a design these curves, stretched to suit its kernel."""
        relation = KERNELS[like.kernel].relation

        def stretch(fold: int, _: int) -> Curves:
            return normalised(curves[fold], self.folds[fold][0].X, relation, like.sparse_share)

        return replace(like, curves=self.each(stretch, range(len(self.folds))))

    def learned_from(self, candidate: Candidate) -> Design:
        """Reshape each fold's warp by the gradients of that fold's model."""
        design = candidate.design

        def learn(fold: int, n_threads: int) -> Curves:
            curves, machine = design.curves[fold], candidate.models[fold].machine
            squares = squared_gradients(machine, len(curves.knots), n_threads)
            return reshaped(curves, self.folds[fold][0].X, machine.support, squares)

        curves = self.each(learn, range(len(self.folds)))
        return self.designed(curves, replace(design, rounds=design.rounds + 1))

    def _fit(
        self, design: Design, line: list[Setting], fold: int, X: tuple[Matrix, Matrix], n_jobs: int
    ) -> list[FoldResult]:
        """Train the settings of one gamma, which share their kernel values."""
        own, held_out = self.folds[fold]
        sample = Sample(X[0], own.labels, own.classes, weights_of(own), groups=own.groups)
        quick: dict[str, Any] = {
            "probability": False,
            "warm_start": False,
            "verbose": False,
            "n_jobs": n_jobs,
        }
        quick |= {"tol": max(TOLERANCE, self.svm.tol), "cv": 3}
        quick |= {"max_iter": MAX_ITERATIONS * max(100, len(own.labels))}
        all_settings = [settings_of(configured(self.svm, design, it, **quick)) for it in line]
        budget = replace(self.budget, n_jobs=n_jobs, verbose=False, distances=SharedDistances())
        all_parts = [it.parts for it in train(all_settings, sample, budget)]
        if budget.time_left <= 0:
            raise OutOfTimeError
        own_duels = OwnDuels(all_parts[0].referee.duels, sample.by_class(sample.weights))
        results = []
        for parts in all_parts:
            scorer, winners, margins = replace(parts.machine).exact, [], []  # The layout is let go.
            for at in range(0, X[1].shape[0], step := scorer.rows_at_once):
                scores = scorer.scores(X[1][at : at + step])
                winners.append(parts.referee.decide_scores(scores))
                margins.append(own_duels.margins(scores, held_out.labels[at : at + step]))
            joined = Margins(*map(np.concatenate, zip(*margins, strict=True)))
            results.append(FoldResult(parts, np.concatenate(winners), joined, own_duels.priors))
        return results

    def _score(self, template: Any, parts: Parts, result: FoldResult, rows: Rows) -> float:
        winners = result.winners
        if parts.costs is not None or not self.scoring.are_counted:
            model = assemble(template, replace(parts, machine=replace(parts.machine)))
            if not self.scoring.are_counted:
                return float(self.scoring.rate(model, rows.X, rows.y, rows.weights))
            winners = predictor_of(model).winners(rows.X)
        return float(self.scoring.of_counts(count_labels(rows.labels, winners, weights_of(rows))))

    def _rated(
        self, design: Design, setting: Setting, results: list[FoldResult], warped: list[Matrix]
    ) -> Candidate:
        held_out = [rows for _, rows in self.folds]
        labels, classes = np.concatenate([it.labels for it in held_out]), held_out[0].classes
        weights = np.concatenate([weights_of(it) for it in held_out])
        margins = Margins(*map(np.concatenate, zip(*(it.margins for it in results), strict=True)))
        is_tilted = design.balance is not Balance.NONE or self.svm.class_weight is not None
        link, losses = fit_link(margins, weights, uses_priors=is_tilted)
        if self.svm.class_weight is not None:
            sizes = np.bincount(labels, minlength=len(classes))
            weights = weights * weigh_classes(self.svm.class_weight, classes, sizes)[labels]
            losses = fit_link(margins, weights, uses_priors=False)[1]
        template, scores = configured(self.svm, design, setting, probability=True, n_jobs=1), []
        for result, rows, X in zip(results, held_out, warped, strict=True):
            parts = replace(
                result.parts,
                calibration=result.parts.calibration or _calibrated(result, link, not is_tilted),
                costs=np.ones(len(classes)) if design.balance is Balance.DUELS else None,
            )
            scores.append(self._score(template, parts, result, replace(rows, X=X)))
        weight = SMOOTH_WEIGHT if self.scoring.is_accuracy else SMOOTH_WEIGHT_BESIDE_OTHERS
        losses = losses * weights * (weight / weights.mean())
        return Candidate(design, setting, np.array(scores), losses, [it.parts for it in results])

    def trying(self, design: Design) -> Callable[[list[Setting]], list[Candidate]]:
        """Give what cross-validates settings of a design."""

        def warp(fold: int, _: int) -> tuple[Matrix, Matrix]:
            own, held_out = self.folds[fold]
            return design.curves[fold].apply(own.X), design.curves[fold].apply(held_out.X)

        warped = self.each(warp, folds := range(len(self.folds)))

        def run(settings: list[Setting]) -> list[Candidate]:
            gammas = sorted({it.gamma for it in settings}, reverse=True)
            lines = [[it for it in settings if it.gamma == gamma] for gamma in gammas]

            def fit(task: tuple[list[Setting], int], n_jobs: int) -> list[FoldResult]:
                return self._fit(design, *task, warped[task[1]], n_jobs)

            tasks, results = (
                list(product(lines, folds)),
                {it: list[FoldResult]() for it in settings},
            )
            for (line, _), own in zip(tasks, self.each(fit, tasks), strict=True):
                for setting, result in zip(line, own, strict=True):
                    results[setting].append(result)
            held_out = [X for _, X in warped]
            candidates = [self._rated(design, it, results[it], held_out) for it in settings]
            for candidate in candidates:
                self.report(candidate)
            return candidates

        return run
