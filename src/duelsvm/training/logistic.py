"""Duels of the logistic loss, on a basis that they all share.

With row weights u, sides y = ±1 and the basis's features φ, each duel is

    min ‖w‖²/2 + C Σ u·log(1 + exp(-y·(w·φ(x) + b)))

The features are never formed. A *pass* turns the planes into coefficients on the basis, and goes
through the rows' kernel values in blocks, which are cached as far as the budget allows. So time
is linear in the rows, and memory is bounded. L-BFGS moves all the duels at once, and starts each
step from the inverse of their mean Hessian on a sample of the rows.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from duelsvm.core.arrays import Array, Matrix, batches
from duelsvm.core.inversion import inverse_of
from duelsvm.core.lbfgs import Minimum, Objective, minimise
from duelsvm.core.machine.basis import Basis
from duelsvm.native.threads import count_threads, map_in_threads, one_blas_thread
from duelsvm.strategies.strategy import Duels
from duelsvm.training.duel_loop import PLANE_REPORT
from duelsvm.training.plan import Job
from duelsvm.training.progress import progress_bar
from duelsvm.training.sample import Sample
from duelsvm.training.settings import Budget
from duelsvm.training.solutions import Planes, Solution
from duelsvm.training.splits import balanced_batches, importance_sample

Result = TypeVar("Result")

BLOCK_VALUES = 2**20  # kernel values, which stay in the processor's cache between their two uses
DUELS_AT_ONCE = 512  # as L-BFGS keeps some twenty vectors for each
ROUNDING_SHARE = 0.5  # of the tolerance, which is raised if even float64 cannot keep to that
STEEP = 1.0  # what a feature must add to the Hessian's diagonal to be a leading one
LEADING_FEATURES = 4  # at most, times the root of the rows. More would cost more than they save.
ROWS_A_FEATURE = 4  # in the sample on which their Hessian is estimated


class Block(NamedTuple):
    """Some rows of one class."""

    label: int
    rows: Array


class BasisRows:
    """A training set as kernel values against a basis, block by block."""

    def __init__(self, sample: Sample, X: Matrix, job: Job, budget: Budget) -> None:
        self.X = X
        self.labels = sample.labels
        active, starts = sample.active_rows(job.weights)
        self.members = next(balanced_batches(sample.labels, job.n_vectors, among=active))
        self.basis = Basis(job.kernel, X[self.members])
        # Rounded features add about C times their squared error to what a step seems to gain.
        root_penalty = math.sqrt(job.learner.largest_penalty * job.weights.max())
        wanted = job.stop_rule.tolerance
        dtype, error = self.basis.choose_float_type(ROUNDING_SHARE * wanted / root_penalty)
        self.tolerance = max(wanted, error * root_penalty / ROUNDING_SHARE)
        self.whitening: Array = self.basis.whitening.astype(dtype, copy=False)
        self.n_threads = count_threads(budget.n_jobs)

        size = max(16, BLOCK_VALUES // len(self.members))
        self.blocks = [
            Block(label, own[batch])
            for label, own in enumerate(np.split(active, starts[1:-1]))
            for batch in batches(len(own), size)
        ]
        row_bytes = len(self.members) * self.whitening.itemsize
        ends = np.cumsum([len(block.rows) for block in self.blocks])
        self._n_cached = int(np.count_nonzero(ends * row_bytes <= budget.cache_bytes))
        self._cache: dict[int, Array] = {}

    def map_blocks(self, work: Callable[[Block, Array], Result], labels: Array) -> list[Result]:
        """Do ``work(block, kernel values)`` for the blocks of some classes, side by side."""

        def with_values(number: int) -> Result:
            block = self.blocks[number]
            values = self._cache.get(number)
            if values is None:
                values = self.basis.values(self.X[block.rows])
                if number < self._n_cached:
                    self._cache[number] = values
            return work(block, values)

        wanted = set(labels.tolist())
        numbers = [number for number, block in enumerate(self.blocks) if block.label in wanted]
        return map_in_threads(with_values, numbers, self.n_threads)

    def map_margins(
        self, duels: Duels, planes: Array, work: Callable[[Array, Array, Array, Array], Result]
    ) -> list[tuple[Array, Result]]:
        """Do ``work(rows, values, sides, margins)`` for each block, and give its duels with that.

        `planes` is (duels, features + 1), with the biases last. The `margins` are (own duels, rows)
        scores, which are positive where the row's side wins, and `sides` is a column of ±1.
        """
        coefficients = planes[:, :-1].astype(self.whitening.dtype) @ self.whitening.T
        duel_of = np.repeat(np.arange(duels.size), np.diff(duels.starts))

        def on_block(block: Block, values: Array) -> tuple[Array, Result]:
            is_own = duels.classes == block.label
            own = duel_of[is_own]
            sides = np.where(duels.on_first[is_own], 1.0, -1.0)[:, None]
            margins = sides * (coefficients[own] @ values.T + planes[own, -1:])
            return own, work(block.rows, values, sides, margins)

        return self.map_blocks(on_block, duels.classes)

    def add_up(self, duels: Duels, planes: Array, amount: Callable[[Array, Array], Array]) -> Array:
        """Add up ``amount(rows, margins)`` over each duel's rows."""
        totals = np.zeros(duels.size)
        for own, amounts in self.map_margins(duels, planes, lambda r, _, __, m: amount(r, m)):
            totals[own] += amounts
        return totals


class Losses:
    """The objectives of some duels, for L-BFGS. `penalties` is C times each row's weight."""

    def __init__(self, rows: BasisRows, duels: Duels, penalties: Array) -> None:
        self._rows = rows
        self._duels = duels
        self._penalties = penalties
        self._curvatures = np.zeros(len(penalties))  # each row's, in the duels of the last pass

    def evaluate(self, chosen: Array, planes: Array) -> Objective:
        """Take one pass, for the planes of the chosen duels."""

        def on_block(rows: Array, values: Array, sides: Array, margins: Array) -> tuple[Array, ...]:
            penalties = self._penalties[rows]
            doubts = expit(-margins)
            pulls = penalties * doubts
            curvatures = pulls * (1 - doubts)
            self._curvatures[rows] = curvatures.sum(axis=0) / len(chosen)
            pulls *= sides
            losses = np.logaddexp(0, -margins) @ penalties
            along_basis = pulls.astype(values.dtype) @ values
            return losses, curvatures.sum(axis=1), pulls.sum(axis=1), along_basis

        whitening = self._rows.whitening
        self._curvatures[:] = 0
        losses, curvatures, along_bias = np.zeros((3, len(chosen)))
        along_basis = np.zeros((len(chosen), len(whitening)))
        totals = losses, curvatures, along_bias, along_basis
        for own, parts in self._rows.map_margins(self._duels.take(chosen), planes, on_block):
            for total, part in zip(totals, parts, strict=True):
                total[own] += part

        w = planes[:, :-1]
        along_features = along_basis.astype(whitening.dtype) @ whitening
        gradients = np.column_stack([w - along_features, -along_bias])
        # A step that gains `tol²` times the curvature moves the doubtful rows' scores by `tol`.
        return Objective(losses + (w**2).sum(axis=1) / 2, gradients, scales=1 + curvatures)

    def preconditioner(self) -> Callable[[Array], Array]:
        """Give what divides gradients by the mean Hessian of the last pass.

        Only its rows for the bias and the leading features are estimated. Once those features are
        eliminated, the others vary so little that what is left of it is nearly the identity.
        """
        rows = self._rows
        n_features = rows.whitening.shape[1]
        n_steep = np.count_nonzero(self._curvatures.sum() * rows.basis.mean_squares > STEEP)
        n_affordable = int(LEADING_FEATURES * math.sqrt(np.count_nonzero(self._curvatures)))
        n_leading = min(int(n_steep), n_affordable)
        sampled, weights = importance_sample(self._curvatures, ROWS_A_FEATURE * (n_leading + 100))
        roots = np.sqrt(weights * self._curvatures[sampled])[:, None].astype(rows.whitening.dtype)
        vectors = rows.basis.order[:n_leading]
        leading_whitening = rows.whitening[vectors, :n_leading]
        later_whitening = rows.whitening[:, n_leading:]

        def products(batch: slice) -> tuple[Array, Array]:
            values = roots[batch] * rows.basis.values(rows.X[sampled[batch]])
            leading = np.hstack([values.take(vectors, axis=1) @ leading_whitening, roots[batch]])
            return leading.T @ leading, leading.T @ values

        hessian = np.eye(n_leading + 1, dtype=roots.dtype)
        with_vectors = np.zeros((n_leading + 1, len(rows.whitening)), roots.dtype)
        for own, others in map_in_threads(products, batches(len(sampled), 512), rows.n_threads):
            hessian += own
            with_vectors += others
        # Rounding must not make it indefinite.
        hessian[np.diag_indices_from(hessian)] *= 1 + 1000 * np.finfo(hessian.dtype).eps
        inverse = inverse_of(hessian)
        regression = inverse @ (with_vectors @ later_whitening)
        places = np.append(np.arange(n_leading), n_features)

        def divide(gradients: Array) -> Array:
            leading = gradients[:, places].astype(inverse.dtype)
            later = (gradients[:, n_leading:-1] - leading @ regression).astype(inverse.dtype)
            steps = np.empty(gradients.shape)
            steps[:, n_leading:-1] = later
            steps[:, places] = leading @ inverse - later @ regression.T
            return steps

        return divide


def _fit(rows: BasisRows, job: Job, weights: Array, start: Array | None, budget: Budget) -> Minimum:
    """Fit all of a job's duels under some row weights, from given planes or else from the odds."""
    penalties = job.learner.penalty[0] * weights
    sizes = np.bincount(rows.labels, penalties, job.duels.classes.max() + 1)
    first, second = job.duels.add_up_sides(sizes)
    is_fought = (first > 0) & (second > 0)
    planes = np.zeros((job.duels.size, rows.whitening.shape[1] + 1))
    planes[:, -1] = np.where(first > 0, 1, -1)  # The only side that has rows always wins.
    planes[is_fought, -1] = np.log(first[is_fought] / second[is_fought])
    if start is not None:
        planes[is_fought] = start[is_fought]

    fitted = Minimum(planes, np.zeros(len(planes), np.int64), ~is_fought)
    fought = np.flatnonzero(is_fought)
    for batch in batches(len(fought), DUELS_AT_ONCE):
        chosen = fought[batch]
        losses = Losses(rows, job.duels.take(chosen), penalties)
        found = minimise(
            losses,
            planes[chosen],
            rows.tolerance,
            job.stop_rule.max_iterations,
            rounding=math.sqrt(np.finfo(rows.whitening.dtype).eps),
            go_on=lambda: budget.time_left > 0,
        )
        for whole, part in zip(fitted, found, strict=True):
            whole[chosen] = part
    return fitted


def _as_planes(rows: BasisRows, fitted: Minimum) -> Planes:
    """Give fitted duels as coefficients on the basis."""
    w = fitted.points[:, :-1]
    coefficients = w @ rows.basis.whitening.T
    reports = np.zeros((len(w), 1), PLANE_REPORT)
    reports["bias"][:, 0] = fitted.points[:, -1]
    reports["norm"][:, 0] = np.linalg.norm(w, axis=1)
    reports["size"][:, 0] = np.linalg.norm(coefficients, axis=1)
    reports["iterations"][:, 0] = fitted.n_steps
    reports["converged"][:, 0] = fitted.converged
    return Planes(sp.csr_array(coefficients), reports)


def _solve_run(rows: BasisRows, jobs: Sequence[Job], budget: Budget) -> Iterator[Solution]:
    """Solve jobs that differ only in C, each from the one before, and its folds from itself."""
    start = None
    for job in jobs:
        fitted = _fit(rows, job, job.weights, start, budget)
        start = fitted.points
        converged = fitted.converged.copy()
        fold_planes = []
        mistakes = np.zeros(job.duels.size)
        for fold in job.folds:
            of_fold = _fit(rows, job, fold.weights, start, budget)
            converged &= of_fold.converged
            mistakes += _count_mistakes(rows, job.duels, of_fold.points, fold.held_out)
            if job.keep_folds:
                fold_planes.append(_as_planes(rows, of_fold))
        support = _count_support(rows, job.duels, start, job.counts)
        planes = _as_planes(rows, fitted)
        yield Solution(rows.members, planes, tuple(fold_planes), support, mistakes, converged)


def _count_mistakes(rows: BasisRows, duels: Duels, planes: Array, held_out: Array) -> Array:
    return rows.add_up(duels, planes, lambda own, margins: (margins < 0) @ held_out[own])


def _count_support(rows: BasisRows, duels: Duels, planes: Array, counts: Array) -> Array:
    """Count each row by its doubt, which is its share of the bound in the dual problem."""
    return rows.add_up(duels, planes, lambda own, margins: expit(-margins) @ counts[own])


def solve_on_basis(
    sample: Sample, X: Matrix, jobs: Sequence[Job], budget: Budget
) -> list[Solution]:
    """Solve jobs of the logistic loss. `X` is the sample's, dense if that pays."""
    runs: dict[Hashable, list[Job]] = defaultdict(list)
    for job in sorted(jobs, key=lambda job: job.learner.largest_penalty):
        runs[job.kernel, job.n_vectors, job.stop_rule, job.keys.duels, job.keys.weights].append(job)

    solved = {}
    with one_blas_thread, progress_bar(budget.verbose, len(jobs), "Training", "fit") as bar:
        for run in runs.values():
            rows = BasisRows(sample, X, run[-1], budget)  # whose C is the largest
            for job, solution in zip(run, _solve_run(rows, run, budget), strict=True):
                solved[job] = solution
                bar.update(1)
    return [solved[job] for job in jobs]
