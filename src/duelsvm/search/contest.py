"""Cross-validating designs. Each fold learns its own warp, or the score would not be true."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.optimize import minimize

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.functions import KERNELS
from duelsvm.core.machine.gradients import squared_gradients
from duelsvm.models.classifier import assemble
from duelsvm.native.threads import count_threads, map_in_threads
from duelsvm.search.metrics import Scoring, count_labels
from duelsvm.search.rows import Rows
from duelsvm.strategies.strategy import Duels
from duelsvm.table.warp import Curves, normalised, reshaped
from duelsvm.training.fitting import train
from duelsvm.training.parts import Parts
from duelsvm.training.probabilities import Calibration
from duelsvm.training.sample import Sample, weigh_classes
from duelsvm.training.settings import Budget, SharedDistances

# A smooth score, which tells settings apart where their accuracies are equal but for chance.
#
# A held-out row is judged by the few duels in which its own class did worst. One slope turns their
# margins into the probability of that class, so settings of any C can be compared.


N_WORST = 3
NO_DUEL = 1e6  # the margin where a class has fewer duels than that
MAX_SLOPE = 100  # for margins of a mean square of 1, in case none is wrong


class Margins(NamedTuple):
    """For each row, its class's scores in its worst duels, and the log of its side's odds."""

    scores: Array
    priors: Array


class OwnDuels:
    """The duels that each class takes part in, against classes that had training rows."""

    def __init__(self, duels: Duels, sizes: Array) -> None:
        duel_of = np.repeat(np.arange(duels.size), np.diff(duels.starts))
        first = np.bincount(duel_of, sizes[duels.classes] * duels.on_first)
        second = duels.add_up(sizes) - first
        is_fought = (first > 0) & (second > 0)
        self.priors = np.log(np.where(is_fought, first, 1) / np.where(is_fought, second, 1))
        """Each duel's log-odds for its first side, by the sides' sizes alone."""
        order = np.argsort(duels.classes, kind="stable")
        classes = duels.classes[order]
        place = classes, np.arange(len(classes)) - classes.searchsorted(classes)
        self._duels, self._sides = np.zeros((2, len(sizes), place[1].max() + 1), np.int32)
        self._duels[place] = duel_of[order]
        self._sides[place] = (np.where(duels.on_first, 1, -1) * is_fought[duel_of])[order]

    def margins(self, scores: Array, labels: Array) -> Margins:
        """Pick from some rows' scores in all duels."""
        duels, sides = self._duels[labels], self._sides[labels]
        own = np.where(sides, np.take_along_axis(scores, duels, 1) * sides, NO_DUEL)
        priors = self.priors[duels] * sides
        if (n_short := N_WORST - own.shape[1]) >= 0:
            padding = [(0, 0), (0, n_short)]
            return Margins(np.pad(own, padding, constant_values=NO_DUEL), np.pad(priors, padding))
        worst = np.argpartition(own, N_WORST - 1, axis=1)[:, :N_WORST]
        return Margins(np.take_along_axis(own, worst, 1), np.take_along_axis(priors, worst, 1))


class Link(NamedTuple):
    """A duel's log-odds are ``slope · score + pull · prior``."""

    slope: float
    pull: float


def fit_link(margins: Margins, weights: Array, uses_priors: bool) -> tuple[Link, Array]:
    """Minimise the log-loss. Also give each row's squared shortfall from certainty."""
    is_duel, shares = margins.scores.T != NO_DUEL, weights / weights.sum()
    unit = np.sqrt(np.sum((margins.scores.T * is_duel) ** 2) / max(1, is_duel.sum())) or 1.0
    terms = np.array([margins.scores.T * is_duel / unit, margins.priors.T * uses_priors])

    def odds_against(link: Array) -> Array:
        return np.asarray(
            np.exp(np.minimum(-link[0] * terms[0] - link[1] * terms[1], 500)) * is_duel
        )

    def loss(link: Array) -> tuple[float, Array]:
        odds = odds_against(link)
        total = 1 + odds.sum(axis=0)
        gradient = -np.einsum("vdr,dr->v", terms, odds * (shares / total))
        return float((shares * np.log(total)).sum()), gradient

    bounds = [(1e-3, MAX_SLOPE), (0, 2)]
    link = minimize(loss, [3, 1], jac=True, bounds=bounds, tol=1e-5).x
    shortfall = 1 - 1 / (1 + odds_against(link).sum(axis=0))
    return Link(link[0] / unit, link[1] * uses_priors), shortfall**2


# The models that the automatic search weighs, and how it ranks them.


SMOOTH_WEIGHT = 1.0  # beside accuracy, whose errors are of about the same size
SMOOTH_WEIGHT_BESIDE_OTHERS = 0.25  # beside a scorer that the user chose, which is to decide


class Balance(Enum):
    """What is done about rare classes."""

    NONE = "none"
    DUELS = "duels"
    """Balanced weights shape the duels, and the probabilities choose the answer."""
    ANSWERS = "answers"
    """Balanced weights shape the duels, and the duels choose it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """All of a model but its C and gamma."""

    kernel: str
    start: str
    curves: list[Curves]
    """Each fold's own."""
    rounds: int = 0
    """How often gradients have reshaped them."""
    sparse_share: float = 0.5
    """The words' part in the distance between rows, if there are other columns too."""
    balance: Balance = Balance.NONE


class Setting(NamedTuple):
    """Where the mean distance between rows is 1."""

    gamma: float
    C: float


def configured(svm: Any, design: Design, setting: Setting, **more: Any) -> Any:
    """Give an unfitted SVM of a design, with all else as the user asked."""
    own: dict[str, Any] = {"kernel": design.kernel, **setting._asdict(), **more}
    if design.balance is not Balance.NONE:
        own["class_weight"] = "balanced"
    return type(svm)(**svm.get_params(deep=False) | own)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A cross-validated model."""

    design: Design
    setting: Setting
    scores: Array
    """The scorer's, for each fold."""
    losses: Array
    """Each held-out row's smooth loss, times its relative weight and that loss's own."""
    models: list[Parts]
    """Each fold's."""

    @property
    def merit(self) -> float:
        """Give what candidates are ranked by."""
        return float(np.nan_to_num(self.scores.mean(), nan=-1e300) - self.losses.mean())

    def leads(self, other: "Candidate", n_errors: float) -> bool:
        """Tell whether it is ahead by some standard errors. The score's is like the loss's."""
        error = 2 * np.std(self.losses - other.losses) / np.sqrt(len(self.losses))
        return bool(self.merit - other.merit > n_errors * error)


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
        all_settings = [configured(self.svm, design, it, **quick)._settings() for it in line]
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
            winners = model._predictor.winners(rows.X)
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
