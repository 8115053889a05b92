"""What some settings ask to have trained on a sample.

A `Plan` lists the duels, row weights and folds of one fit, for any classifier. A `SolverPlan`
adds the kernel and the rule for stopping, and writes it all down as a `Job` for our own solver.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.functions import Kernel, function_of
from duelsvm.core.solver.outer_loop import StopRule
from duelsvm.core.solver.working_set import MAX_SIZE
from duelsvm.learners.planes import Learner
from duelsvm.native.threads import count_threads
from duelsvm.strategies.referee import Referee
from duelsvm.strategies.row_loop import STRATEGIES
from duelsvm.strategies.strategy import Duels
from duelsvm.training.probabilities import (
    Calibration,
    calibrate,
    fit_sigmoids,
    own_scores,
    score_held_out,
)
from duelsvm.training.sample import Sample, Weighting, entrants_among, weigh_classes
from duelsvm.training.settings import DuelSettings, Settings, check_score_shape
from duelsvm.training.splits import Fold

# Probabilities rest on the few rows near a border, so those of a large set are approximated: the
# folds are solved roughly, and the easy rows are sampled. Fewer folds will do only where both of
# two classes have many rows.
MANY_ROWS = 5000  # from which a set is large
FOLD_TOLERANCE = 0.15  # of the margin,
MAX_SLACK = 150.0  # but at most this many times the fit's tolerance
CLASS_ROWS = 1500  # to hold out from each of two classes

BYTES_PER_DUEL = 3500  # of held-out scores and five folds' planes, at the least
MAX_CALIBRATION_BYTES = 16 * 2**30

# How long a duel may run, if the user sets no `max_iter`.
ITERATIONS = 10_000_000  # for each plane, or 100 for each row if that is more: LIBSVM's limit
LOGISTIC_STEPS = 2000
OUTSIZED = 1000  # times the typical column's size; SMO's progress falls with its square
OUTSIZED_WORK = 1.2e10  # variables visited in a whole fit, which is a few seconds
ITERATION_OVERHEAD = 200  # an iteration's fixed cost, in variables
ROWS_EXAMINED = 1000


class WorkKeys(NamedTuple):
    """Names for a job's arrays. Among jobs trained together, equal keys stand for equal arrays."""

    duels: Hashable
    weights: Hashable  # also stands for the counts and the watched rows
    folds: Hashable = None  # also stands for their tolerance
    c_factors: Hashable = None


@dataclass(frozen=True, eq=False)
class Job:
    """All that the solver must know of one fit, apart from the rows themselves."""

    keys: WorkKeys
    kernel: Kernel
    duels: Duels
    stop_rule: StopRule
    learner: Learner
    n_vectors: int  # in the basis of a logistic learner
    weights: Array  # each row's factor on C: its sample weight, class weight and membership
    counts: Array  # how many rows each row stands for
    c_factors: Array | None  # each duel's factor on C
    folds: tuple[Fold, ...]
    keep_folds: bool  # whether the folds' planes are wanted, and not only their mistakes
    fold_slack: float  # the folds' tolerance, as a multiple of the fit's
    watched: Array | None
    """Weights of rows that a search holds out. The solution lists those that lose a duel."""
    pooled_iterations: int
    """For all planes together, or 0. Those that reach their limit go on with what is left of it."""

    @property
    def main_work(self) -> Hashable:
        """Give a key that two jobs share if all but their folds is the same work."""
        keys = self.keys
        learner = self.learner, self.n_vectors
        return self.kernel, self.stop_rule, learner, keys.duels, keys.weights, keys.c_factors


class Plan:
    """The duels, weights and folds of one fit, whoever solves them."""

    def __init__(self, settings: DuelSettings, sample: Sample) -> None:
        self.settings = settings
        self.sample = sample
        strategy = STRATEGIES[settings.strategy].among(sample.n_classes)
        check_score_shape(settings.decision_function_shape, settings.strategy, sample.n_classes)
        check_can_calibrate(settings, sample.n_classes)

        # Weigh the rows. A class that is left with no weight takes no part.
        sizes = sample.remember("sizes", lambda: sample.by_class(sample.weights > 0))
        self.class_weights = weigh_classes(settings.class_weight, sample.classes, sizes)
        by_class = tuple(self.class_weights.tolist())
        weighting = Weighting(by_class, settings.membership, settings.membership_radius)
        self.weights, self.counts = sample.penalty_weights(weighting, settings.n_jobs)
        entrants = entrants_among(sample.by_class(self.weights))
        settings.in_class_order(sample.classes, entrants)  # fails now, and not after training

        # List the duels. The draft is the referee as far as it is known before training.
        self.duels, tree, duels_key = sample.duels(strategy.family, entrants, settings.tree_metric)
        self.draft = Referee(settings.strategy, sample.n_classes, entrants, children=tree)

        # Split the rows, if the strategy or the probabilities need held-out scores.
        self.keep_folds = settings.needs_held_out_scores
        self.folds: tuple[Fold, ...] = ()
        folds_key = None
        if settings.needs_folds(strategy):
            self.folds, folds_key = sample.folds(
                weighting, settings.cv, settings.random_state, settings.n_jobs
            )
        # Folds that decide a winner stay exact, so that asking for probabilities changes no label.
        self.approximates_calibration = bool(
            settings.probability
            and not replace(settings, probability=False).needs_folds(strategy)
            and np.count_nonzero(self.counts) >= MANY_ROWS
        )
        if self.approximates_calibration:
            folds_key = (folds_key, "approximate")
            if isinstance(settings.cv, int) and sample.n_classes == 2:
                # Keep only the folds that it takes to hold out `CLASS_ROWS` of each class.
                so_far = np.cumsum([sample.by_class(it.held_out > 0) for it in self.folds], axis=0)
                self.folds = self.folds[: so_far.min(axis=1).searchsorted(CLASS_ROWS) + 1]
        self.keys = WorkKeys(duels_key, (sample.key, weighting), folds_key)

    def tilts(self) -> Array:
        """Give by how much the class weights raise each duel's log-odds for its first side."""
        sizes = self.sample.by_class(self.counts)
        return self.duels.log_odds(sizes * self.class_weights) - self.duels.log_odds(sizes)

    def finish(
        self,
        pair_errors: dict[str, Array],
        score: Callable[[int | None, Array], Array],
        scoring_jobs: int | None,
        coefficient_norms: Array | None = None,
    ) -> tuple[Referee, Calibration | None]:
        """Fit the referee and the calibration to the solved duels.

        `score` and `coefficient_norms` are as for `score_held_out`. The first is called only if
        `keep_folds`, and on up to `scoring_jobs` threads.
        """
        settings = self.settings
        referee = settings.referee(self.sample.classes, self.draft, pair_errors)
        if not self.keep_folds:
            return referee, None
        n_duels = self.duels.size
        held_out = score_held_out(
            score, self.folds, self.sample, n_duels, count_threads(scoring_jobs), coefficient_norms
        )

        plays_by_sigmoids = referee.definition.needs_sigmoids
        if referee.family.keeps_sigmoids:
            weights = held_out.weights
            if plays_by_sigmoids:  # Sigmoids that decide the winner must not undo class weights.
                weights = weights * self.class_weights[held_out.labels]
            scores = own_scores(held_out._replace(weights=weights), self.duels, referee.n_classes)
            referee = replace(referee, sigmoids=fit_sigmoids(scores, n_duels))

        is_weighted = bool(np.ptp(self.class_weights[referee.entrants]))
        if settings.probability or (plays_by_sigmoids and is_weighted):
            n_threads = count_threads(settings.n_jobs)
            return referee, calibrate(referee, held_out, is_weighted, n_threads)
        return referee, None


class SolverPlan(Plan):
    """A plan, with its job for the package's own solver. `watched` is as in `Job`."""

    settings: Settings

    def __init__(self, settings: Settings, sample: Sample, watched: Array | None = None) -> None:
        super().__init__(settings, sample)
        kernel = settings.kernel(sample, sample.X.shape[1])

        keys = self.keys
        c_factors = None
        if settings.uses_svmlight_c:
            keys = keys._replace(c_factors=("svmlight", sample.key, kernel, keys.duels))
            c_factors = sample.remember(
                keys.c_factors, lambda: sample.svmlight_c(kernel, self.duels)
            )

        max_iter = settings.max_iter
        pooled_iterations = 0
        if max_iter < 0 and settings.learner.is_logistic:
            max_iter = LOGISTIC_STEPS
        elif max_iter < 0:
            n_planes = self.duels.size * settings.learner.n_planes
            max_iter, pooled_iterations = _iteration_limits(sample, kernel, n_planes)

        fold_slack = 1.0
        if self.approximates_calibration:
            fold_slack = min(max(1.0, FOLD_TOLERANCE / settings.tol), MAX_SLACK)

        self.job = Job(
            keys=keys,
            kernel=kernel,
            duels=self.duels,
            stop_rule=StopRule(float(settings.tol), int(max_iter), bool(settings.shrinking)),
            learner=settings.learner,
            n_vectors=settings.n_vectors,
            weights=self.weights,
            counts=self.counts,
            c_factors=c_factors,
            folds=self.folds,
            keep_folds=self.keep_folds,
            fold_slack=fold_slack,
            watched=watched,
            pooled_iterations=pooled_iterations,
        )


def check_can_calibrate(settings: DuelSettings, n_classes: int) -> None:
    """Refuse now a calibration that would run out of memory after the training."""
    if not (settings.needs_held_out_scores and STRATEGIES[settings.strategy].family.is_pairwise):
        return
    n_duels = math.comb(n_classes, 2)
    n_bytes = n_duels * BYTES_PER_DUEL
    if n_bytes > MAX_CALIBRATION_BYTES:
        gibibytes = math.ceil(n_bytes / 2**30 * 100) / 100
        raise ValueError(
            f"Probabilities for the {n_duels:,} duels of {n_classes:,} classes would take "
            f"{gibibytes:,} GiB; the limit is {MAX_CALIBRATION_BYTES // 2**30}. "
            "Use strategy 'ovr' or 'apbdt', or leave the probabilities out."
        )


def share_of_rows(sample: Sample, duels: Duels, amounts: Array, weights: Array) -> Array:
    """Divide each duel's amount by the total weight of its rows."""
    totals = duels.add_up(sample.by_class(weights))
    return np.divide(amounts, totals, out=np.zeros(duels.size), where=totals > 0)


def held_out_errors(sample: Sample, duels: Duels, folds: Sequence[Fold], mistakes: Array) -> Array:
    """Give the share of its held-out rows that each duel got wrong."""
    held_out = np.sum([fold.held_out for fold in folds], axis=0)
    return share_of_rows(sample, duels, mistakes, held_out)


def outsized_column(X: Matrix, kernel: Kernel) -> tuple[int, float] | None:
    """Find a column that dwarfs the rest under a dot-product kernel, and by what factor."""
    function = function_of(kernel)
    if not function.is_unbounded:
        return None
    X = X[:: max(1, X.shape[0] // ROWS_EXAMINED)]
    if sp.issparse(X):
        columns, column_of_value = np.unique(X.indices, return_inverse=True)
        sizes = np.zeros(len(columns))
        np.maximum.at(sizes, column_of_value, np.abs(X.data))
    else:
        columns = np.arange(X.shape[1])
        sizes = np.ptp(X, axis=0) if function.is_linear else np.abs(X).max(axis=0)
    others = np.sort(sizes[sizes > 0])[:-1]
    factor = float(sizes.max() / np.median(others)) if len(others) else 0.0
    return (int(columns[sizes.argmax()]), factor) if factor >= OUTSIZED else None


def _iteration_limits(sample: Sample, kernel: Kernel, n_planes: int) -> tuple[int, int]:
    """Give each plane's limit, and the whole fit's if an outsized column may stall it, or 0."""
    n_rows = len(sample.labels)
    if not sample.remember(("outsized", kernel.kind), lambda: outsized_column(sample.X, kernel)):
        return max(ITERATIONS, 100 * n_rows), 0
    duel_rows = 2 * n_rows // sample.n_classes
    pooled = int(OUTSIZED_WORK / (ITERATION_OVERHEAD + min(duel_rows, MAX_SIZE)))
    return max(pooled // n_planes, 10 * duel_rows), pooled
