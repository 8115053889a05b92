"""The one way from settings and a sample to a trained SVM."""

import warnings
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.functions import Kernel, function_of
from duelsvm.core.machine.model import Machine
from duelsvm.core.machine.scorer import Scorer
from duelsvm.core.solver.outer_loop import StopRule
from duelsvm.core.solver.working_set import MAX_SIZE
from duelsvm.lazy import computed_once
from duelsvm.training.calibration import fold_slack
from duelsvm.training.jobs import Job, Solution, build_machine
from duelsvm.training.parts import Parts
from duelsvm.training.plan import Plan, estimate_pair_errors
from duelsvm.training.sample import Sample
from duelsvm.training.settings import Budget, Settings
from duelsvm.training.trainer import Trainer
from duelsvm.training.warm_start import Memory, refit

# How long a duel may run, and what to say when one stops short.


ITERATIONS = 10_000_000  # for each plane, or 100 for each row if that is more: LIBSVM's limit
LOPSIDED = 1000  # times the typical column's size; SMO's progress falls with its square
LOPSIDED_WORK = 1.2e10  # variables visited in a whole fit, which is a few seconds
ITERATION_OVERHEAD = 200  # an iteration's fixed cost, in variables
ROWS_EXAMINED = 1000


def outsized_column(X: Matrix, kernel: Kernel) -> tuple[int, float] | None:
    """Find a column that dwarfs the rest under a dot-product kernel, and by what factor."""
    if not function_of(kernel).is_unbounded:
        return None
    X = X[:: max(1, X.shape[0] // ROWS_EXAMINED)]
    if sp.issparse(X):
        columns, place = np.unique(X.indices, return_inverse=True)
        sizes = np.zeros(len(columns))
        np.maximum.at(sizes, place, np.abs(X.data))
    else:
        columns = np.arange(X.shape[1])
        sizes = np.ptp(X, axis=0) if function_of(kernel).is_linear else np.abs(X).max(axis=0)
    others = np.sort(sizes[sizes > 0])[:-1]
    factor = float(sizes.max() / np.median(others)) if len(others) else 0.0
    return (int(columns[sizes.argmax()]), factor) if factor >= LOPSIDED else None


def iteration_limits(sample: Sample, kernel: Kernel, n_planes: int) -> tuple[int, int]:
    """Give each plane's limit where the user set none, and that of a whole fit if it may stall.

    The planes that reach their own limit then share what the others have left of the fit's.
    """
    n_rows = len(sample.labels)
    if not sample.remember(("outsized", kernel.kind), lambda: outsized_column(sample.X, kernel)):
        return max(ITERATIONS, 100 * n_rows), 0
    duel_rows = 2 * n_rows // sample.n_classes
    in_all = int(LOPSIDED_WORK / (ITERATION_OVERHEAD + min(duel_rows, MAX_SIZE)))
    return max(in_all // n_planes, 10 * duel_rows), in_all


@dataclass(eq=False)
class EarlyStopWarning(ConvergenceWarning):  # type: ignore[misc]
    """Some duels stopped short of the tolerance. The fields say how many, and the likely cause."""

    n_stopped: int
    n_duels: int
    tol: float
    max_iter: int
    max_time: float | None = None
    """Set only if the time ran out."""
    column: int | None = None
    """A column that dwarfs the others, if there is one."""
    factor: float = 1.0
    """How many times larger that column is."""
    column_name: str | None = None

    def __post_init__(self) -> None:
        self.args = astuple(self)  # from which pickle builds an exception again

    def describe(self, column: str, scaler: str) -> str:
        """Put the facts in words, with the reader's own for the outsized column and its remedy."""
        if self.max_time is not None:
            cause = f"max_time={self.max_time}. With warm_start=True, another fit goes on."
        else:
            advice = "Scale the features, or lower C."
            if self.column is not None:
                advice = (
                    f"{column} is about {float(f'{self.factor:.1g}'):,.0f} times larger than the "
                    f"others: scale the features, for example with {scaler}."
                )
            cause = f"max_iter={self.max_iter}, or the limit of float64. {advice}"
        count = f"{self.n_stopped} of {self.n_duels} duels"
        return f"Solver terminated early: {count} stopped short of tol={self.tol} at {cause}"

    def __str__(self) -> str:
        name = self.column if self.column_name is None else self.column_name
        return self.describe(f"Column {name!r}", "MinMaxScaler")


class SolverPlan(Plan):
    """A plan, with its job for the package's own solver."""

    settings: Settings

    def __init__(self, settings: Settings, sample: Sample, watched: Array | None = None) -> None:
        super().__init__(settings, sample)
        duels, keys, learner = self.duels, self.keys, settings.learner
        kernel, c_factors = settings.kernel(sample, sample.X.shape[1]), None
        if settings.uses_svmlight_c:
            keys = keys._replace(c_factors=("svmlight", sample.key, kernel, keys.duels))
            c_factors = sample.remember(keys.c_factors, lambda: sample.svmlight_c(kernel, duels))
        limit, in_all = settings.max_iter, 0
        if limit < 0:
            limit, in_all = iteration_limits(sample, kernel, duels.size * learner.n_planes)
        stop_rule = StopRule(float(settings.tol), int(limit), bool(settings.shrinking))
        self.job = Job(
            keys,
            kernel,
            duels,
            stop_rule,
            learner,
            self.weights,
            self.counts,
            c_factors,
            self.folds,
            self.keep_folds,
            watched,
            in_all,
            fold_slack(settings.tol) if self.is_thrifty else 1.0,
        )


@dataclass(frozen=True, eq=False)
class Trained:
    """A solved plan. Its parts are built only if they are asked for."""

    plan: SolverPlan
    solution: Solution
    memory: Memory | None = None
    """What a warm start goes on from."""

    def _machine(self, fold: int | None) -> Machine:
        solution = self.solution
        planes = solution.planes if fold is None else solution.fold_planes[fold]
        return build_machine(self.plan.sample.X, self.plan.job.kernel, solution.members, planes)

    def _scores(self, fold: int | None, rows: Array) -> Array:
        machine = self._machine(fold)
        rough = Scorer.in_float32(machine) if self.plan.is_thrifty else None
        return (rough or machine.exact).scores(self.plan.sample.X[rows])

    def _pulls(self, machine: Machine) -> Array:
        """Give the length of each row's coefficients, over all planes."""
        planes, n_rows = machine.coefficients, len(self.plan.sample.labels)
        return np.sqrt(np.bincount(machine.support[planes.indices], planes.data**2, n_rows))

    def _count_support(self, machine: Machine) -> Array:
        sample = self.plan.sample
        return np.bincount(sample.labels[machine.support], minlength=sample.n_classes)

    @computed_once
    def parts(self) -> Parts:
        """Give the model."""
        plan, solution, sample = self.plan, self.solution, self.plan.sample
        machine, is_pairwise = self._machine(None), plan.draft.family.is_pairwise
        pair_errors = estimate_pair_errors(sample, plan.job, solution) if is_pairwise else {}
        referee, calibration = plan.finish(
            pair_errors,
            self._scores,
            plan.settings.n_jobs,
            self._pulls(machine) if plan.is_thrifty else None,
        )
        given = sample.X if sample.given_rows is None else sample.given_rows
        return Parts(
            classes=sample.classes,
            machine=machine,
            referee=referee,
            pair_errors=pair_errors,
            calibration=calibration,
            feature_names=sample.feature_names,
            n_support=self._count_support(machine),
            shape_fit=getattr(given, "shape", sample.X.shape[:1]),
            class_weight=plan.class_weights,
            n_iter=solution.planes.reports["iterations"].flatten(),
            fit_status=int(not solution.converged.all()),
            class_sizes=np.bincount(sample.labels, minlength=sample.n_classes),
            training_rows=sample.given_rows,
        )

    def of_fold(self, fold: int) -> Parts:
        """Give the model with duels that have not seen a fold's held-out rows."""
        machine = self._machine(fold)
        return replace(self.parts, machine=machine, n_support=self._count_support(machine))

    def warn_if_stopped(self, budget: Budget, stacklevel: int) -> None:
        """Say how many duels stopped short of the tolerance, and why."""
        if not (n_stopped := int(np.count_nonzero(~self.solution.converged))):
            return
        settings, sample, job = self.plan.settings, self.plan.sample, self.plan.job
        limit = max(job.stop_rule.max_iterations, int(self.parts.n_iter.max()))
        warning = partial(EarlyStopWarning, n_stopped, job.duels.size, settings.tol, limit)
        if budget.time_left <= 0:
            warning = partial(warning, max_time=settings.max_time)
        elif outsized := outsized_column(sample.X, job.kernel):
            (column, factor), names = outsized, sample.feature_names
            name = None if names is None else str(names[column])
            warning = partial(warning, column=column, factor=factor, column_name=name)
        warnings.warn(warning(), stacklevel=stacklevel + 1)


def train(
    all_settings: Sequence[Settings], sample: Sample, budget: Budget, memory: Memory | None = None
) -> list[Trained]:
    """Train a model for each of some settings, sharing what work they can."""
    plans, trainer = [SolverPlan(it, sample) for it in all_settings], Trainer(sample, budget)
    jobs = [plan.job for plan in plans]
    if len({job.main_work for job in jobs}) > 1 or len({it.keys.folds for it in jobs} - {None}) > 1:
        return list(map(Trained, plans, trainer.train_together(jobs)))
    # They differ only in how they decide, so the job that asks most of its folds serves all.
    job = max(jobs, key=lambda job: (job.keep_folds, len(job.folds)))
    memory = refit(trainer, sample, job, memory) if all_settings[0].warm_start else None
    solution = memory.solution if memory else trainer.train(job)
    return [Trained(plan, solution, memory) for plan in plans]
