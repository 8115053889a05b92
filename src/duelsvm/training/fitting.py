"""The one way from settings and a sample to a trained SVM."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.machine.model import Machine
from duelsvm.core.machine.scorer import Scorer
from duelsvm.core.solver.outer_loop import StopRule
from duelsvm.lazy import computed_once
from duelsvm.training.calibration.economy import fold_slack
from duelsvm.training.data.sample import Sample
from duelsvm.training.diagnosis import EarlyStopWarning, iteration_limits, outsized_column
from duelsvm.training.engine.budget import Budget
from duelsvm.training.jobs import Job, Solution, build_machine
from duelsvm.training.pair_errors import estimate_pair_errors
from duelsvm.training.parts import Parts
from duelsvm.training.plan import Plan
from duelsvm.training.settings import Settings
from duelsvm.training.trainer import Trainer
from duelsvm.training.warm_start import Memory, refit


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
