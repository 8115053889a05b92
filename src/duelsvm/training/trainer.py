"""Solving jobs: from the `Job`s of some fits to their `Solution`s.

Jobs that share a kernel and duels become one `Task`. Each fit and each fold is one *variant* of
that task: a learner with a set of row weights. All the variants of a duel are solved on one kernel
cache. Kernel values are float32 wherever the result cannot show it. Jobs of the logistic loss are
no such programs, and go to `logistic.py`.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix, starts_of
from duelsvm.core.kernels.functions import Kernel, function_of
from duelsvm.core.kernels.layout import densified, shifted
from duelsvm.core.kernels.precision import Prepared, prepare
from duelsvm.core.machine.model import measure_rounding
from duelsvm.training.duel_loop import COLD, GIVEN, NEIGHBOUR, NONE, VARIANT, TaskArrays
from duelsvm.training.logistic import solve_on_basis
from duelsvm.training.plan import Job
from duelsvm.training.progress import progress_bar
from duelsvm.training.sample import Sample
from duelsvm.training.settings import Budget
from duelsvm.training.solutions import Planes, Solution
from duelsvm.training.task import BatchResult, Task, choose_method, planes_of
from duelsvm.training.workers import cluster_is_active, run_here, run_on_cluster

# float32 is tried when the largest coefficient's rounding is within this share of the tolerance,
FLOAT32_SHARE = 0.25
# and accepted when that of all the coefficients together is within this share.
ACCEPTED_SHARE = 0.5
FLOAT32_TOLERANCE = 1e-5  # A finer tolerance always gets float64.
MEASURED_FROM = 4000  # vectors of a plane, from which measuring costs far less than a polish
FAR_RADII = 30  # from the origin, in the rows' median distance from their centre


class Trainer:
    """Solves jobs on one sample."""

    def __init__(self, sample: Sample, budget: Budget) -> None:
        self.sample = sample
        self.budget = budget
        self._X = densified(sample.X)
        self._last: tuple[Kernel, Prepared] | None = None

    def train(self, job: Job, chosen: Array | None = None, given: Matrix | None = None) -> Solution:
        """Solve a job, or only its `chosen` duels, from zero or from the `given` coefficients."""
        if job.learner.is_logistic:
            return self.train_together([job])[0]
        dtype = self._float_type(job)
        (solution,) = self._solve([job], dtype, chosen, given)
        if chosen is None:
            chosen = np.arange(solution.converged.size)
        if job.pooled_iterations:
            solution = self._retry_stopped(job, dtype, chosen, solution)
        if dtype is np.float32 and self.budget.time_left > 0:
            solution = self._polish(job, chosen, solution)
        return solution

    def train_together(self, jobs: Sequence[Job]) -> list[Solution]:
        """Solve many jobs. Equal ones are solved once; the rest start from their neighbours."""
        if jobs[0].learner.is_logistic:
            with self.budget.suited_to(self._X) as budget:
                return solve_on_basis(self.sample, self._X, jobs, budget)
        distinct, keys = _merge_equal(jobs)

        # One task serves each group. Within it, the jobs of the same weights form a run of
        # rising C, in which each starts from the one before.
        groups: dict[tuple[type, Hashable], dict[Hashable, list[Hashable]]] = {}
        for key in sorted(distinct, key=lambda key: distinct[key].learner.largest_penalty):
            job = distinct[key]
            shared = (job.kernel, job.keys.duels, job.stop_rule, job.learner.kind)
            runs = groups.setdefault((self._float_type(job), shared), defaultdict(list))
            runs[job.keys.weights].append(key)

        solved: dict[Hashable, Solution] = {}
        for (dtype, _), runs in groups.items():
            group = [key for run in runs.values() for key in run]
            solutions = self._solve([distinct[key] for key in group], dtype)
            solved.update(zip(group, solutions, strict=True))
        return [solved[key] for key in keys]

    def _solve(
        self,
        jobs: Sequence[Job],
        dtype: type,
        chosen: Array | None = None,
        given: Matrix | None = None,
    ) -> list[Solution]:
        """Solve, as one task, jobs that share their kernel, duels and stop rule."""
        kernel = jobs[0].kernel
        data = self._prepared(kernel)
        variants, weights, c_factors = _list_variants(jobs, given is not None)
        rows, class_starts = self.sample.active_rows(weights.max(axis=0))
        weights = weights.take(rows, axis=1)
        work = TaskArrays(rows, class_starts, weights, variants, jobs[0].stop_rule)
        duels = jobs[0].duels
        if chosen is not None:
            duels = duels.take(chosen)
            c_factors = c_factors[:, chosen]
        method = choose_method(kernel, data.X)
        task = Task(kernel, data, dtype, method, work, duels, c_factors, given)

        run = run_on_cluster if cluster_is_active() else run_here
        with progress_bar(self.budget.verbose, duels.size, "Training", "duel") as bar:
            batches = run(task, self.budget, lambda n_finished: bar.update(n_finished - bar.n))

        solutions = _gather_solutions(jobs, task, batches)
        if function_of(kernel).is_linear and data.centre is not None:
            return _undo_centring(solutions, data, data.centre)
        return solutions

    def _prepared(self, kernel: Kernel) -> Prepared:
        """Prepare the rows for a kernel, unless that was the last one."""
        if not self._last or self._last[0] != kernel:
            self._last = (kernel, prepare(self._X, kernel, centre_linear=True))
        return self._last[1]

    def _float_type(self, job: Job) -> type:
        """Choose the type of a job's kernel values."""
        c_factor = 1.0 if job.c_factors is None else job.c_factors.max()
        largest_coefficient = job.learner.largest_penalty * job.weights.max() * c_factor
        rounding = self._prepared(job.kernel).noise * largest_coefficient
        tolerance = job.stop_rule.tolerance
        is_safe = tolerance >= FLOAT32_TOLERANCE and rounding <= FLOAT32_SHARE * tolerance
        return np.float32 if is_safe else np.float64

    def _retry_stopped(self, job: Job, dtype: type, chosen: Array, solution: Solution) -> Solution:
        """Solve the stopped duels again, while the pooled iterations can double their limit."""
        while not solution.converged.all() and self.budget.time_left > 0:
            stopped = np.flatnonzero(~solution.converged)
            done = np.flatnonzero(solution.converged)
            spare = job.pooled_iterations - int(solution.planes.reports["iterations"].sum())
            limit = spare // (len(stopped) * job.learner.n_planes)
            if limit < 2 * job.stop_rule.max_iterations:
                break
            job = replace(job, stop_rule=job.stop_rule._replace(max_iterations=limit))
            (again,) = self._solve([job], dtype, chosen[stopped])
            if self.budget.time_left > 0:
                solution = Solution.merge([solution.take(done), again], [done, stopped])
        return solution

    def _polish(self, job: Job, chosen: Array, solution: Solution) -> Solution:
        """Go on in float64 with the duels that float32 may have left outside the tolerance."""
        is_rough = self._is_rough(job, solution)
        if not is_rough.any():
            return solution
        rough = np.flatnonzero(is_rough)
        fine = np.flatnonzero(~is_rough)
        start = solution.planes.take(rough)
        without_folds = replace(job, folds=())
        (polished,) = self._solve([without_folds], np.float64, chosen[rough], start.coefficients)
        # A polish that the deadline cut short is no better than what it started from.
        if self.budget.time_left <= 0:
            return solution
        polished.planes.reports["iterations"] += start.reports["iterations"]
        planes = Planes.join([solution.planes.take(fine), polished.planes])
        planes = planes.take(np.argsort(np.concatenate([fine, rough])))
        converged = solution.converged & planes.reports["converged"].all(axis=1)
        return replace(solution, planes=planes, converged=converged)

    def _is_rough(self, job: Job, solution: Solution) -> Array:
        """Tell for each duel whether it converged, but with too much of float32's rounding."""
        data = self._prepared(job.kernel)
        planes = solution.planes
        limit = ACCEPTED_SHARE * job.stop_rule.tolerance
        is_rough: Array = data.noise * planes.reports["size"] > limit
        is_rough &= solution.converged[:, None]
        # One outlying row widens that bound for all, so measure the error of a large plane.
        starts = planes.coefficients.indptr
        is_large = starts[1:] - starts[:-1] >= MEASURED_FROM
        for plane in (is_rough.ravel() & is_large).nonzero()[0]:
            own = planes.coefficients[[plane]]
            rounding = measure_rounding(job.kernel, data, solution.members[own.indices], own.data)
            is_rough.flat[plane] = rounding > limit
        return np.asarray(is_rough.any(axis=1))


# From jobs to the variants of a task.


def _merge_equal(jobs: Sequence[Job]) -> tuple[dict[Hashable, Job], list[Hashable]]:
    """Give the distinct jobs by their keys, and each job's key.

    A job without folds is served by one that has folds and is otherwise equal.
    """
    with_folds = {job.main_work: job for job in jobs if job.folds}
    distinct: dict[Hashable, Job] = {}
    keys: list[Hashable] = []
    for job in jobs:
        serving = job if job.folds else with_folds.get(job.main_work, job)
        key = (job.main_work, serving.keys.folds)
        keep_folds = job.keep_folds or (key in distinct and distinct[key].keep_folds)
        distinct[key] = replace(serving, keep_folds=keep_folds)
        keys.append(key)
    return distinct, keys


class _Stack:
    """Arrays that become the rows of a matrix, one for each distinct key."""

    def __init__(self) -> None:
        self._arrays: dict[Hashable, tuple[int, Array]] = {}

    def add(self, key: Hashable, array: Array) -> int:
        """Add an array unless its key is known, and give the number of its row."""
        return self._arrays.setdefault(key, (len(self._arrays), array))[0]

    def stacked(self) -> Array:
        return np.array([array for _, array in self._arrays.values()], np.float64)


def _list_variants(jobs: Sequence[Job], from_given: bool) -> tuple[Array, Array, Array]:
    """Give a record of `VARIANT` for each job, followed by one for each of its folds.

    The records point into two matrices, which come next: (any, rows) of weights, and (any, duels)
    of factors on C.
    """
    weights = _Stack()
    c_factors = _Stack()
    ones = np.ones(jobs[0].duels.size)
    variants = []
    n_outputs = 0
    for place, job in enumerate(jobs):
        keys = job.keys
        learner = tuple(job.learner)
        scale = c_factors.add(keys.c_factors, ones if job.c_factors is None else job.c_factors)
        own = weights.add((keys.weights, "weights"), job.weights)
        counts = weights.add((keys.weights, "counts"), job.counts)
        watched = NONE
        if job.watched is not None:
            watched = weights.add((keys.weights, "watched"), job.watched)
        start = COLD
        if from_given:
            start = GIVEN
        elif place > 0 and jobs[place - 1].keys.weights == keys.weights:
            start = NEIGHBOUR
        variants.append((learner, own, counts, watched, scale, start, n_outputs, 1.0))
        n_outputs += 1

        for number, fold in enumerate(job.folds):
            own = weights.add((keys.folds, number, "weights"), fold.weights)
            held_out = weights.add((keys.folds, number, "held out"), fold.held_out)
            output = NONE
            if job.keep_folds:
                output = n_outputs
                n_outputs += 1
            slack = job.fold_slack
            variants.append((learner, own, NONE, held_out, scale, NEIGHBOUR, output, slack))
    return np.array(variants, VARIANT), weights.stacked(), c_factors.stacked()


# From a task's results to the jobs' solutions.


def _joined(arrays: list[Array], axis: int = 0) -> Array:
    """Concatenate, but copy no lone array. Most tasks have only one batch."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis)


def _gather_solutions(
    jobs: Sequence[Job], task: Task, batches: list[BatchResult]
) -> list[Solution]:
    """Regroup results that came by batches of duels into a solution for each job."""
    rows = task.work.members
    outputs = task.work.variants["output"]
    batches.sort(key=lambda batch: batch.duels[0])
    order = _joined([batch.duels for batch in batches]).argsort()
    # Both have a row for each variant, and a column for each duel.
    of_planes = _joined([batch.plane_reports for batch in batches], axis=1).take(order, 1)
    of_duels = _joined([batch.duel_reports for batch in batches], axis=1).take(order, 1)
    is_beaten = np.zeros((task.n_outputs, len(rows)), np.bool_)
    for batch in batches:
        is_beaten[batch.beaten] = True

    solutions = []
    first = 0
    for job in jobs:
        own = range(first, first + 1 + len(job.folds))  # the fit's variant, and then its folds'
        planes = [
            Planes(_join_coefficients(batches, outputs[k], order, len(rows)), of_planes[k])
            for k in own
            if outputs[k] != NONE
        ]
        solution = Solution(
            members=rows,
            planes=planes[0],
            fold_planes=tuple(planes[1:]),
            support=of_duels["support"][first],
            mistakes=of_duels["mistakes"][own[1:]].sum(axis=0),
            converged=np.asarray(of_planes["converged"][own].all(axis=(0, 2))),
            beaten=None if job.watched is None else rows[is_beaten[outputs[first]]],
        )
        solutions.append(solution)
        first = own.stop
    return solutions


def _join_coefficients(
    batches: list[BatchResult], output: int, order: Array, n_rows: int
) -> Matrix:
    """Join one output's planes as CSR, with the duels in `order`, and free the batches' copies."""
    starts = starts_of(_joined([batch.lengths[output] for batch in batches]))
    columns = _joined([batch.columns[output] for batch in batches])
    values = _joined([batch.coefficients[output] for batch in batches])
    for batch in batches:
        batch.columns[output] = batch.coefficients[output] = np.empty(0)
    if starts[-1] < 2**31:
        starts = starts.astype(np.int32)
    planes = sp.csr_array((values, columns, starts), shape=(len(starts) - 1, n_rows))
    if (order[1:] > order[:-1]).all():
        return planes
    return planes[planes_of(order, planes.shape[0] // len(order))]


def _undo_centring(solutions: list[Solution], data: Prepared, centre: Array) -> list[Solution]:
    """Turn each linear plane's w·(x - centre) + b into w·x + b."""

    def along_centre(rows: Matrix) -> Array:
        # Not by BLAS, whose threads would go on spinning beside ours.
        return np.asarray(
            rows @ centre if sp.issparse(rows) else np.einsum("ij,j->i", rows, centre)
        )

    X = shifted(data.X, centre)
    members = solutions[0].members
    is_far = np.square(centre).sum() > FAR_RADII**2 * np.median(data.diagonal)
    # Far rows multiply the rounding of w, so there the bias takes the very w that will predict.
    terms = X[members] if is_far else along_centre(X)[members]
    for solution in solutions:
        for planes in (solution.planes, *solution.fold_planes):
            sums = planes.coefficients @ terms
            offsets = along_centre(sums) if is_far else sums
            planes.reports["bias"] -= offsets.reshape(planes.reports.shape)
    return [replace(solution, centre=centre) for solution in solutions] if is_far else solutions
