"""Cross-validating the automatic search's candidates, and ranking them.

A `Design` is a loss and a kernel with a warp, and a `Setting` is a gamma and a C. A `Contest` fits
them on its folds, and gives a `Candidate`. Each fold learns its own warp, or the score would not be
true. Candidates are ranked by the held-out probabilities of `margins.py`, and by any scorer.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.stats import gmean

from duelsvm.core.arrays import Array, Matrix, batches
from duelsvm.core.kernels.functions import ABSOLUTE_DISTANCE, KERNELS
from duelsvm.core.machine.gradients import squared_gradients
from duelsvm.core.machine.model import Machine
from duelsvm.core.machine.scorer import Scorer
from duelsvm.lazy import computed_once
from duelsvm.models.classifier import assemble
from duelsvm.models.kernel_classifier import KernelClassifier
from duelsvm.models.logistic import KernelLogistic
from duelsvm.models.svc import NPSVC, SVC
from duelsvm.native.threads import count_threads, map_in_threads
from duelsvm.search.evidence import learn_warp
from duelsvm.search.margins import Link, Margins, OwnDuels, fit_link
from duelsvm.search.metrics import COST, Metric, count_labels
from duelsvm.search.rows import Rows
from duelsvm.table.warp import Curves, Layout, mean_distances, normalised, reshaped
from duelsvm.training.fitting import train
from duelsvm.training.parts import Parts
from duelsvm.training.probabilities import MAX_SCORES, Calibration, HeldOut, OutOfFold, calibrate_by
from duelsvm.training.sample import Sample, weigh_classes
from duelsvm.training.settings import Budget, SharedDistances
from duelsvm.training.splits import Split, stratified_sample

Item = TypeVar("Item")
Result = TypeVar("Result")

# The weight of (1 - the true class's probability)² beside a scorer, which is to decide.
SMOOTH_WEIGHT = 0.25
SMOOTH_WEIGHT_BESIDE_MISTAKES = 1.0  # Accuracy and mean cost are the coarsest of scores.
NEGLIGIBLE = 0.002  # of the loss. Nearly equal models differ surely, but by too little to matter.
TOLERANCE = 0.02  # which ranks settings as the exact solutions would, in less time
MAX_ITERATIONS = 100  # for each row. A setting that needs more would be too slow to choose.
MAX_LOGISTIC_STEPS = 100
INNER_FOLDS = 3  # for a strategy that cross-validates its duels


class OutOfTimeError(Exception):
    """The search's deadline has passed."""


class Setting(NamedTuple):
    """A gamma and a C, for rows whose mean distance is 1."""

    gamma: float
    C: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """All of a model but its C and gamma."""

    kernel: str
    start: str  # what the warp started from: the evidence, or a scaling
    curves: list[Curves]  # each fold's own warp
    rounds: int = 0  # how often gradients have reshaped the warps
    word_share: float = 0.5  # of the distance between rows, if there are other columns too
    is_balanced: bool = False  # whether the classes are weighted to be equal
    is_logistic: bool = False  # Otherwise it is an SVM, and fitted exactly.

    def normalise(self, curves: Curves, X: Matrix, layout: Layout) -> Curves:
        """Stretch a warp so that, to this kernel, the mean distance between some rows is 1."""
        return normalised(curves, X, KERNELS[self.kernel].relation, layout, self.word_share)

    def parameters(self, setting: Setting) -> dict[str, Any]:
        """Give the parameters that it and a setting decide, whatever the learner."""
        parameters = {"kernel": self.kernel, "C": setting.C, "gamma": setting.gamma}
        if self.is_balanced:
            parameters["class_weight"] = "balanced"
        return parameters


def configured(
    given: KernelClassifier, design: Design, setting: Setting, **more: Any
) -> KernelClassifier:
    """Give an unfitted classifier of a design, with all else as the user asked."""
    kind: type[KernelClassifier] = KernelLogistic if design.is_logistic else SVC
    if isinstance(given, NPSVC):
        kind = NPSVC
    wanted = vars(given) | design.parameters(setting) | {"loss": "squared_hinge"} | more
    return kind(**{name: wanted.get(name, usual) for name, usual in vars(kind()).items()})


@dataclass(frozen=True, eq=False)
class Candidate:
    """A cross-validated model."""

    design: Design
    setting: Setting
    merit: float  # what candidates are ranked by. More is better
    losses: Array  # one for each held-out row. Their mean has the same standard error as that
    log_loss: float  # without class weights
    scores: Array  # the metric's score on each fold
    link: Link
    models: list[Parts]  # each fold's, calibrated by the link

    def leads(self, other: "Candidate", n_errors: float) -> bool:
        """Tell whether it is ahead by some standard errors."""
        error = np.std(self.losses - other.losses) / np.sqrt(len(self.losses))
        error = max(error, NEGLIGIBLE * self.losses.mean())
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


@dataclass(frozen=True, eq=False, kw_only=True)
class Contest:
    """Splits of encoded rows, and the classifier and the metric that all designs are tried with."""

    rows: Rows
    layout: Layout
    splits: list[Split]
    whole_splits: list[Split]  # which those may be samples of. The evidence can afford them.
    svm: KernelClassifier
    metric: Metric
    has_scorer: bool  # Otherwise the metric only reports, and the log-loss decides.
    budget: Budget
    report: Callable[[Candidate], None] | None  # is told of every candidate

    @computed_once
    def folds(self) -> list[FoldRows]:
        """Give the rows of each split."""
        rows = self.rows
        return [
            FoldRows(rows.take_for_training(train), rows.take(test)) for train, test in self.splits
        ]

    def _check_time(self) -> None:
        if self.budget.time_left <= 0:
            raise OutOfTimeError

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
            return design.normalise(design.curves[fold], self.folds[fold].train.X, self.layout)

        return replace(design, curves=self.map_folds(stretch))

    def from_evidence(self) -> tuple[Design, Setting]:
        """Learn each fold's warp from the evidence, and give the setting that they agree on."""

        def learn(fold: int, _: int) -> tuple[Curves, Setting]:
            own, _held_out = self.whole_splits[fold]
            curves, C = learn_warp(self.rows, own, self.layout, self._check_time)
            X = self.folds[fold].train.X
            distance = mean_distances(curves, X, ABSOLUTE_DISTANCE, self.layout)[0]
            return curves, Setting(gamma=distance or 1.0, C=C)

        curves, settings = zip(*self.map_folds(learn), strict=True)
        design = Design(kernel="laplacian", start="evidence", curves=list(curves))
        return self.normalise(design), Setting(*gmean(settings).tolist())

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
            if self.report:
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
        if design.is_logistic:
            quickly["max_iter"] = MAX_LOGISTIC_STEPS
        svms = [configured(self.svm, design, setting, **quickly) for setting in settings]
        budget = replace(self.budget, n_jobs=n_threads, verbose=False, distances=SharedDistances())
        models = [it.parts for it in train([svm._settings() for svm in svms], sample, budget)]
        self._check_time()
        return _predict(models, sample, fold.test)

    def _rate(
        self, design: Design, setting: Setting, results: list[_FoldResult], held_out: list[Rows]
    ) -> Candidate:
        """Work out a setting's losses over all the folds, and its score on each."""
        classes = held_out[0].classes
        labels = np.concatenate([rows.labels for rows in held_out])
        weights = np.concatenate([rows.weights_or_ones for rows in held_out])
        margins = Margins.join([result.margins for result in results])

        # Class weights tilt the duels, and the link's priors tilt the probabilities back.
        class_weight = self.svm.class_weight
        is_tilted = design.is_balanced or class_weight is not None
        link = fit_link(margins, weights, uses_priors=is_tilted)
        chances = link.chances(margins)
        log_loss = float(np.average(-np.log(chances), weights=weights))
        if class_weight is not None:  # The user's own weights say what a mistake costs.
            sizes = np.bincount(labels, minlength=len(classes))
            weights = weights * weigh_classes(class_weight, classes, sizes)[labels]
            chances = fit_link(margins, weights, uses_priors=False).chances(margins)
        weights = weights / weights.mean()

        template = configured(self.svm, design, setting, probability=True, n_jobs=1)
        models = [_calibrated(result, link) for result in results]
        by_fold = zip(models, results, held_out, strict=True)
        scores = np.array(
            [self._score(template, own, it.winners, rows) for own, it, rows in by_fold]
        )

        losses = -np.log(chances) * weights
        merit = -losses.mean()
        if self.has_scorer:
            counts_mistakes = self.metric.is_accuracy or self.metric.name == COST
            share = SMOOTH_WEIGHT_BESIDE_MISTAKES if counts_mistakes else SMOOTH_WEIGHT
            smooth = (1 - chances) ** 2 * weights
            merit = np.nan_to_num(scores.mean(), nan=-1e300) - share * smooth.mean()
            losses = (1 + share) * smooth  # The score's error is like that of the smooth loss.
        return Candidate(design, setting, float(merit), losses, log_loss, scores, link, models)

    def _score(self, template: KernelClassifier, parts: Parts, winners: Array, rows: Rows) -> float:
        """Score one fold's model. The winners of its duels serve, unless more is needed."""
        if self.metric.is_counted:
            return self.metric.of_counts(count_labels(rows.labels, winners, rows.weights_or_ones))
        return float(self.metric(_as_classifier(template, parts), rows.X, rows.y, rows.weights))

    def predict(
        self, best: Candidate, fold: int, rows: Array, calibration: Calibration | None
    ) -> Array:
        """Give the probabilities of some rows by one fold's model, under any other calibration."""
        parts = best.models[fold]
        parts = replace(parts, calibration=calibration or parts.calibration)
        template = configured(self.svm, best.design, best.setting, probability=True)
        X = best.design.curves[fold].apply(self.rows.X[rows])
        return np.asarray(_as_classifier(template, parts).predict_proba(X))

    def out_of_fold(self, best: Candidate) -> OutOfFold | None:
        """Calibrate a candidate on its held-out rows, if its duels are pairs that all had some.

        Folds within the last fit would cost more, and flatter it: its warp has seen their labels.
        """
        referee = best.models[-1].referee
        tested = np.unique(np.concatenate([fold.test.labels for fold in self.folds]))
        has_all_classes = len(referee.entrants) == len(tested) == referee.n_classes
        if not (referee.family.is_pairwise and has_all_classes):
            return None
        n_rows = max(100, MAX_SCORES // (referee.n_duels * len(self.folds)))

        def score(fold: int, _: int) -> HeldOut:
            parts = best.models[fold]
            rows = self.folds[fold].test
            # A fold knows nothing of a class that it holds out whole.
            known = np.flatnonzero(np.isin(rows.labels, parts.referee.entrants))
            rows = rows.take(stratified_sample(rows.labels, n_rows, among=known))
            scores = _scorer(parts.machine).scores(best.design.curves[fold].apply(rows.X))
            return HeldOut(scores, rows.labels, rows.weights_or_ones)

        held_out = HeldOut(*map(np.concatenate, zip(*self.map_folds(score), strict=True)))
        is_weighted = bool(np.ptp(best.models[-1].class_weight))
        return OutOfFold.of(referee, held_out, is_weighted, count_threads(self.budget.n_jobs))


def _calibrated(result: _FoldResult, link: Link) -> Parts:
    """Give a fold's model probabilities. A link's two numbers cannot overfit the held-out rows."""
    parts = result.parts
    if parts.referee.definition.needs_sigmoids:
        return parts
    referee, calibration = calibrate_by(parts.referee, link.slope, link.pull * result.priors)
    return replace(parts, referee=referee, calibration=calibration)


def _as_classifier(template: KernelClassifier, parts: Parts) -> KernelClassifier:
    """Assemble a fold's model around a copy of its machine, which takes any cache away with it."""
    return assemble(template, replace(parts, machine=replace(parts.machine)))


def _scorer(machine: Machine) -> Scorer:
    """Lay a machine out for rough scores, which it does not keep itself."""
    return Scorer.in_float32(machine) or Scorer(machine, np.float64)


def _predict(models: list[Parts], sample: Sample, rows: Rows) -> list[_FoldResult]:
    """Find the winners and the margins of some held-out rows, by models of one kernel."""
    scorer = _scorer(Machine.stacked([parts.machine for parts in models], sample.X, sample.labels))
    own_duels = OwnDuels(models[0].referee.duels, sample.by_class(sample.weights))
    winners: list[list[Array]] = [[] for _ in models]
    margins: list[list[Margins]] = [[] for _ in models]
    for chunk in batches(len(rows), scorer.rows_at_once):
        of_all = scorer.scores(rows.X[chunk])
        for place, scores in enumerate(np.hsplit(of_all, len(models))):
            winners[place].append(models[place].referee.decide_scores(scores))
            margins[place].append(own_duels.margins(scores, rows.labels[chunk]))
    return [
        _FoldResult(parts, np.concatenate(own_winners), Margins.join(own_margins), own_duels.priors)
        for parts, own_winners, own_margins in zip(models, winners, margins, strict=True)
    ]
