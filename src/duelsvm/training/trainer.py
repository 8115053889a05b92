"""Turning jobs into variants of shared tasks, and the tasks' results into solutions."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix, starts_of
from duelsvm.core.kernels.functions import Kernel, function_of
from duelsvm.core.kernels.layout import densified, shifted
from duelsvm.core.kernels.precision import Prepared, prepare
from duelsvm.core.machine.model import measure_rounding
from duelsvm.training.duel_loop import COLD, GIVEN, NEIGHBOUR, NONE, VARIANT, TaskArrays
from duelsvm.training.jobs import Job, Planes, Solution
from duelsvm.training.progress import progress_bar
from duelsvm.training.sample import Sample
from duelsvm.training.settings import Budget
from duelsvm.training.task import BatchResult, Task, choose_method
from duelsvm.training.workers import cluster_is_active, run_here, run_on_cluster

# float32 is tried when the largest coefficient's rounding is within this share of the tolerance,
FLOAT32_SHARE = 0.25
# and accepted when that of all the coefficients together is within this share.
ACCEPTED_SHARE = 0.5
FLOAT32_TOLERANCE = 1e-5
MEASURED_FROM = 4000  # vectors of a plane, from which measuring costs far less than a polish


class _Stack:
    """Arrays to be stacked, one for each key, in the order in which they came."""

    def __init__(self) -> None:
        self.arrays: dict[Hashable, tuple[int, Array]] = {}

    def add(self, key: Hashable, array: Array) -> int:
        return self.arrays.setdefault(key, (len(self.arrays), array))[0]

    def stacked(self) -> Array:
        return np.array([array for _, array in self.arrays.values()], np.float64)


def _list_variants(jobs: Sequence[Job], from_given: bool) -> tuple[Array, Array, Array]:
    """Give the variants, and the weights and factors on C that they point to."""
    weights, c_factors, unscaled = _Stack(), _Stack(), np.ones(jobs[0].duels.size)
    variants, n_outputs = [], 0
    for previous, job in zip([None, *jobs], jobs, strict=False):
        keys, learner = job.keys, tuple(job.learner)
        start = NEIGHBOUR if previous and previous.keys.weights == keys.weights else COLD
        start = GIVEN if from_given else start
        scale = c_factors.add(keys.c_factors, unscaled if job.c_factors is None else job.c_factors)
        own = weights.add((keys.weights, "weights"), job.weights)
        counts = weights.add((keys.weights, "counts"), job.counts)
        watched = (
            NONE if job.watched is None else weights.add((keys.weights, "watched"), job.watched)
        )
        variants.append((learner, own, counts, watched, scale, start, n_outputs, 1.0))
        n_outputs += 1
        for number, fold in enumerate(job.folds):
            own = weights.add((keys.folds, number, "weights"), fold.weights)
            held_out = weights.add((keys.folds, number, "held out"), fold.held_out)
            output = n_outputs if job.keep_folds else NONE
            variants.append(
                (learner, own, NONE, held_out, scale, NEIGHBOUR, output, job.fold_slack)
            )
            n_outputs += job.keep_folds
    return np.array(variants, VARIANT), weights.stacked(), c_factors.stacked()


def _collect(parts: list[BatchResult], output: int, order: Array, n_members: int) -> Matrix:
    """Join one output's planes from all the parts, letting go of each piece as it is used."""
    starts = starts_of(np.concatenate([part.lengths[output] for part in parts]))
    members = np.concatenate([part.members[output] for part in parts])
    coefficients = np.concatenate([part.coefficients[output] for part in parts])
    for part in parts:
        part.members[output] = part.coefficients[output] = np.empty(0)
    starts = starts.astype(np.int32) if starts[-1] < 2**31 else starts
    planes = sp.csr_array((coefficients, members, starts), shape=(len(starts) - 1, n_members))
    if (order[1:] > order[:-1]).all():
        return planes
    per_duel = planes.shape[0] // len(order)
    return planes[(order[:, None] * per_duel + np.arange(per_duel)).ravel()]


class Trainer:
    """Solves jobs on one labelled data set."""

    def __init__(self, sample: Sample, budget: Budget) -> None:
        self.X, self.sample, self.budget = densified(sample.X), sample, budget
        self._last: tuple[Kernel, Prepared] | None = None

    def _prepared(self, kernel: Kernel) -> Prepared:
        if not self._last or self._last[0] != kernel:
            self._last = kernel, prepare(self.X, kernel, centre_linear=True)
        return self._last[1]

    def _float_type(self, job: Job) -> Any:
        scale = 1.0 if job.c_factors is None else job.c_factors.max()
        largest = job.learner.largest_penalty * job.weights.max() * scale
        tolerance = job.stop_rule.tolerance
        rounding = self._prepared(job.kernel).noise * largest
        safe = tolerance >= FLOAT32_TOLERANCE and rounding <= FLOAT32_SHARE * tolerance
        return np.float32 if safe else np.float64

    def _solve(
        self, jobs: Sequence[Job], dtype: Any, chosen: Array | None, given: Matrix | None = None
    ) -> list[Solution]:
        """Solve jobs that share their kernel, duels and stop rule, on one cache for each duel."""
        first, prepared = jobs[0], self._prepared(jobs[0].kernel)
        variants, weights, c_factors = _list_variants(jobs, given is not None)
        members, class_starts = self.sample.members(weights.max(axis=0))
        work = TaskArrays(
            members, class_starts, weights.take(members, axis=1), variants, first.stop_rule
        )
        duels = first.duels
        if chosen is not None:
            duels, c_factors = duels.take(chosen), c_factors[:, chosen]
        linear_method = choose_method(first.kernel, prepared.X)
        task = Task(first.kernel, prepared, dtype, linear_method, work, duels, c_factors, given)
        run = run_on_cluster if cluster_is_active() else run_here
        with progress_bar(self.budget.verbose, duels.size, "Training", "duel") as bar:
            parts = run(task, self.budget, lambda finished: bar.update(finished - bar.n))

        parts.sort(key=lambda part: part.duels[0])
        order = np.argsort(np.concatenate([part.duels for part in parts]))
        reports = np.concatenate([part.plane_reports for part in parts], axis=1).take(order, 1)
        totals = np.concatenate([part.duel_reports for part in parts], axis=1).take(order, 1)
        is_beaten = np.zeros((task.n_outputs, len(members)), np.bool_)
        for part in parts:
            is_beaten[part.beaten] = True
        solutions, index = [], 0
        for job in jobs:
            own = range(index, index + 1 + len(job.folds))
            planes = [
                Planes(_collect(parts, variants[k]["output"], order, len(members)), reports[k])
                for k in own
                if variants[k]["output"] != NONE
            ]
            if function_of(first.kernel).is_linear and prepared.centre is not None:
                _undo_centring(planes, _along(prepared.X, prepared.centre)[members])
            mistakes = totals["mistakes"][own[1:]].sum(axis=0)
            converged: Any = reports["converged"][own].all(axis=(0, 2))
            support = totals["support"][index]
            beaten = None if job.watched is None else members[is_beaten[variants[index]["output"]]]
            solutions.append(
                Solution(
                    members, planes[0], tuple(planes[1:]), support, mistakes, converged, beaten
                )
            )
            index = own.stop
        return solutions

    def _solve_on_pooled_iterations(
        self, job: Job, dtype: Any, chosen: Array | None, given: Matrix | None
    ) -> Solution:
        """Solve, and then try the stopped duels again while the others have left enough over."""
        (solution,) = self._solve([job], dtype, chosen, given)
        spare = job.pooled_iterations
        while spare and not solution.converged.all() and self.budget.time_left > 0:
            stopped, done = np.flatnonzero(~solution.converged), np.flatnonzero(solution.converged)
            spare = job.pooled_iterations - int(solution.planes.reports["iterations"].sum())
            limit = spare // (len(stopped) * job.learner.n_planes)
            if limit < 2 * job.stop_rule.max_iterations:
                break
            job = replace(job, stop_rule=job.stop_rule._replace(max_iterations=limit))
            (again,) = self._solve([job], dtype, stopped if chosen is None else chosen[stopped])
            if self.budget.time_left > 0:
                solution = Solution.merge([solution.take(done), again], [done, stopped])
        return solution

    def _is_rough(self, job: Job, solution: Solution) -> Array:
        """Tell for each duel whether float32 may have left it outside the tolerance."""
        data, planes = self._prepared(job.kernel), solution.planes
        limit, starts = ACCEPTED_SHARE * job.stop_rule.tolerance, planes.coefficients.indptr
        is_rough: Array = data.noise * planes.reports["size"] > limit
        is_rough &= solution.converged[:, None]
        # One outlying row widens the bound for all.
        for plane in np.flatnonzero(is_rough.ravel() & (np.diff(starts) >= MEASURED_FROM)):
            own = planes.coefficients[[plane]]
            rounding = measure_rounding(job.kernel, data, solution.members[own.indices], own.data)
            is_rough.flat[plane] = rounding > limit
        return np.asarray(is_rough.any(axis=1))

    def train(self, job: Job, chosen: Array | None = None, given: Matrix | None = None) -> Solution:
        """Solve a job, or some of its duels. Planes that float32 left inexact are polished."""
        dtype = self._float_type(job)
        solution = self._solve_on_pooled_iterations(job, dtype, chosen, given)
        if dtype is np.float64 or self.budget.time_left <= 0:
            return solution
        is_rough = self._is_rough(job, solution)
        if not is_rough.any():
            return solution
        rough, fine = np.flatnonzero(is_rough), np.flatnonzero(~is_rough)
        start = solution.planes.take(rough)
        numbers = rough if chosen is None else chosen[rough]
        (polished,) = self._solve([replace(job, folds=())], np.float64, numbers, start.coefficients)
        polished.planes.reports["iterations"] += start.reports["iterations"]
        # A polish that the deadline cut short is no better than what it started from.
        if self.budget.time_left <= 0:
            return solution
        planes = Planes.join([solution.planes.take(fine), polished.planes])
        planes = planes.take(np.argsort(np.concatenate([fine, rough])))
        converged = solution.converged & planes.reports["converged"].all(axis=1)
        return replace(solution, planes=planes, converged=converged)

    def train_together(self, jobs: Sequence[Job]) -> list[Solution]:
        """Solve many jobs. Equal ones are solved once; the rest start from their neighbours."""
        merged, keys = _merge_equal(jobs)
        groups: dict[Any, list[Any]] = defaultdict(list)
        for key, job in sorted(merged.items(), key=lambda item: item[1].learner.largest_penalty):
            shared = job.kernel, job.keys.duels, job.stop_rule, job.learner.kind
            groups[self._float_type(job), *shared].append(key)
        solved: dict[Any, Solution] = {}
        for (dtype, *_), group in groups.items():
            # Jobs of the same weights go side by side, so that each starts from the last.
            by_weights: dict[Hashable, list[Any]] = defaultdict(list)
            for key in group:
                by_weights[merged[key].keys.weights].append(key)
            group = [key for run in by_weights.values() for key in run]
            solutions = self._solve([merged[key] for key in group], dtype, None)
            solved.update(zip(group, solutions, strict=True))
        return [solved[key] for key in keys]


def _along(X: Matrix, centre: Array) -> Array:
    """Give (x - centre)·centre. Not by BLAS, whose threads would go on spinning beside ours."""
    X = shifted(X, centre)
    return np.asarray(X @ centre if sp.issparse(X) else np.einsum("ij,j->i", X, centre))


def _undo_centring(all_planes: list[Planes], along_centre: Array) -> None:
    """Turn w·(x - centre) + b into w·x + b."""
    for planes in all_planes:
        planes.reports["bias"] -= (planes.coefficients @ along_centre).reshape(planes.reports.shape)


def _merge_equal(jobs: Sequence[Job]) -> tuple[dict[Any, Job], list[Any]]:
    """Key each job by its work. One without folds rides along with its twin that has some."""
    twins = {job.main_work: job for job in jobs if job.folds}
    merged: dict[Any, Job] = {}
    keys = []
    for job in jobs:
        lender = job if job.folds else twins.get(job.main_work, job)
        keys.append(key := (job.main_work, lender.keys.folds))
        keep = job.keep_folds or (key in merged and merged[key].keep_folds)
        merged[key] = replace(
            job, keys=lender.keys, folds=lender.folds, fold_slack=lender.fold_slack, keep_folds=keep
        )
    return merged, keys
