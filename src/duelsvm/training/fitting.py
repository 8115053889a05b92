"""The one way from settings and a sample to a trained SVM. Start reading at `train`.

1. `plan.py` works out the duels, weights and folds of a fit, and writes them down as a `Job`.
2. `trainer.py` turns jobs into a `Task` (`task.py`), and the task's results into `Solution`s.
3. `workers.py` runs the task on threads or a cluster, by the compiled loop of `duel_loop.py`.
4. `Trained`, here, builds the model's `Parts` from a plan and its solution.
"""

import warnings
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.functions import is_precomputed
from duelsvm.core.machine.model import Machine
from duelsvm.core.machine.scorer import Scorer
from duelsvm.lazy import computed_once
from duelsvm.training.parts import Parts
from duelsvm.training.plan import SolverPlan, held_out_errors, outsized_column, share_of_rows
from duelsvm.training.probabilities import calibrate_by
from duelsvm.training.sample import Sample
from duelsvm.training.settings import Budget, Settings
from duelsvm.training.solutions import Solution, check_finite
from duelsvm.training.trainer import Trainer
from duelsvm.training.warm_start import Memory, refit


def train(
    all_settings: Sequence[Settings], sample: Sample, budget: Budget, memory: Memory | None = None
) -> list["Trained"]:
    """Train a model for each of some settings, sharing what work they can.

    `memory` is an earlier fit's, for a warm start to go on from.
    """
    plans = [SolverPlan(settings, sample) for settings in all_settings]
    jobs = [plan.job for plan in plans]
    trainer = Trainer(sample, budget)

    distinct_fits = {job.main_work for job in jobs}
    distinct_folds = {job.keys.folds for job in jobs} - {None}
    if len(distinct_fits) > 1 or len(distinct_folds) > 1:
        return list(map(Trained, plans, trainer.train_together(jobs)))

    # They differ only in how they decide, so the job that asks most of its folds serves all.
    job = max(jobs, key=lambda job: (job.keep_folds, len(job.folds)))
    memory = refit(trainer, sample, job, memory) if all_settings[0].warm_start else None
    solution = memory.solution if memory else trainer.train(job)
    return [Trained(plan, solution, memory) for plan in plans]


@dataclass(frozen=True, eq=False)
class Trained:
    """A solved plan. Its parts are built only if they are asked for."""

    plan: SolverPlan
    solution: Solution
    memory: Memory | None = None  # what a warm start goes on from

    @computed_once
    def parts(self) -> Parts:
        """Give the model."""
        plan = self.plan
        sample = plan.sample
        machine = self._machine(None)
        pair_errors = self._pair_errors() if plan.draft.family.is_pairwise else {}
        norms = None  # the length of each training row's coefficients, over all planes
        if plan.approximates_calibration and not plan.job.learner.is_logistic:
            planes = machine.coefficients
            rows = machine.support[planes.indices]
            norms = np.sqrt(np.bincount(rows, planes.data**2, len(sample.labels)))
        referee, calibration = plan.finish(pair_errors, self._scores, plan.settings.n_jobs, norms)
        if plan.job.learner.is_logistic and not (calibration or plan.keep_folds):
            referee, calibration = calibrate_by(referee, 1.0, -plan.tilts())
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
            n_iter=self.solution.planes.reports["iterations"].flatten(),
            fit_status=0 if self.solution.converged.all() else 1,
            class_sizes=np.bincount(sample.labels, minlength=sample.n_classes),
            training_rows=sample.given_rows,
        )

    def of_fold(self, fold: int) -> Parts:
        """Give the model with duels that have not seen a fold's held-out rows."""
        machine = self._machine(fold)
        return replace(self.parts, machine=machine, n_support=self._count_support(machine))

    def warn_if_stopped(self, budget: Budget, stacklevel: int) -> None:
        """Say how many duels stopped short of the tolerance, and why."""
        if self.solution.converged.all():
            return
        n_stopped = int(np.count_nonzero(~self.solution.converged))
        plan = self.plan
        max_iter = max(plan.job.stop_rule.max_iterations, int(self.parts.n_iter.max()))
        warning = EarlyStopWarning(n_stopped, plan.duels.size, plan.settings.tol, max_iter)
        outsized = outsized_column(plan.sample.X, plan.job.kernel)
        if budget.time_left <= 0:
            warning = replace(warning, max_time=plan.settings.max_time)
        elif outsized:
            column, factor = outsized
            names = plan.sample.feature_names
            name = None if names is None else str(names[column])
            warning = replace(warning, column=column, factor=factor, column_name=name)
        warnings.warn(warning, stacklevel=stacklevel + 1)

    def _machine(self, fold: int | None) -> Machine:
        """Build a fold's machine, or the full one for None, on the rows that its planes use."""
        planes = self.solution.planes if fold is None else self.solution.fold_planes[fold]
        check_finite(planes)
        is_used = np.zeros(len(self.solution.members), np.bool_)
        is_used[planes.coefficients.indices] = True
        support = self.solution.members[is_used]
        kernel = self.plan.job.kernel
        is_nonparallel = planes.reports.shape[1] == 2
        return Machine(
            kernel,
            np.empty((0, 0)) if is_precomputed(kernel) else self.plan.sample.X[support],
            support,
            planes.renumbered(is_used.cumsum() - 1, len(support)).coefficients,
            planes.reports["bias"].flatten(),
            planes.reports["scale"].flatten() if is_nonparallel else np.empty(0),
            self.solution.centre,
        )

    def _pair_errors(self) -> dict[str, Array]:
        """Estimate in three ways how often each pair's duel errs.

        They are its share of support vectors, its ‖w‖ over the longest, and its held-out error.
        """
        plan = self.plan
        solution = self.solution
        norms = np.sqrt((solution.planes.reports["norm"] ** 2).sum(axis=1))
        errors = {
            "support": share_of_rows(plan.sample, plan.duels, solution.support, plan.counts),
            "margin": norms / (norms.max() or 1.0),
        }
        if plan.folds:
            errors["cv"] = held_out_errors(plan.sample, plan.duels, plan.folds, solution.mistakes)
        return errors

    def _scores(self, fold: int | None, rows: Array) -> Array:
        """Give the (rows, duels) scores of some training rows, by a fold's machine."""
        machine = self._machine(fold)
        rough = Scorer.in_float32(machine) if self.plan.approximates_calibration else None
        return (rough or machine.exact).scores(self.plan.sample.X[rows])

    def _count_support(self, machine: Machine) -> Array:
        """Count each class's support vectors."""
        sample = self.plan.sample
        return np.bincount(sample.labels[machine.support], minlength=sample.n_classes)


@dataclass(eq=False)
class EarlyStopWarning(ConvergenceWarning):  # type: ignore[misc]
    """Some duels stopped short of the tolerance. The fields say how many, and the likely cause."""

    n_stopped: int
    n_duels: int
    tol: float
    max_iter: int
    max_time: float | None = None  # set only if the time ran out
    column: int | None = None  # a column that dwarfs the others, if there is one
    factor: float = 1.0  # how many times larger that column is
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
                rounded = float(f"{self.factor:.1g}")
                advice = (
                    f"{column} is about {rounded:,.0f} times larger than the others: "
                    f"scale the features, for example with {scaler}."
                )
            cause = f"max_iter={self.max_iter}, or the limit of float64. {advice}"
        count = f"{self.n_stopped} of {self.n_duels} duels"
        return f"Solver terminated early: {count} stopped short of tol={self.tol} at {cause}"

    def __str__(self) -> str:
        name = self.column if self.column_name is None else self.column_name
        return self.describe(f"Column {name!r}", "MinMaxScaler")
