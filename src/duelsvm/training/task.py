"""A task: duels to solve, with the data that they need and the distances that they share."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix, aligned_empty, spans, starts_of
from duelsvm.core.kernels.functions import Kernel, function_of, is_precomputed, relation_of
from duelsvm.core.kernels.gram import WantedPairs
from duelsvm.core.kernels.layout import as_points, shared_distances, vocabulary_of
from duelsvm.core.kernels.points import Points, padded
from duelsvm.core.kernels.precision import Prepared
from duelsvm.core.solver.linear import LinearMethod
from duelsvm.lazy import computed_once
from duelsvm.learners.planes import N_PLANES
from duelsvm.strategies.strategy import Duels
from duelsvm.training.duel_loop import NONE, TaskArrays
from duelsvm.training.settings import Budget

# Which method solves a duel. Only its shape matters, so no budget or thread count can.


NEWTON_WIDTH, SPARSE_NEWTON_WIDTH = 1024, 256  # features; a Newton step costs their cube
# With fewer rows than these, SMO on cached kernel values is usually quicker.
NEWTON_ROWS, SPARSE_ROWS, WIDE_ROWS = 4000, 1000, 4000
SQUARED_WIDTH_A_ROW = 16


def choose_method(kernel: Kernel, X: Matrix) -> LinearMethod:
    """Say how the large duels among some rows are solved, and which are large."""
    if not function_of(kernel).is_linear:
        return LinearMethod(sys.maxsize, by_newton=False)
    width, is_sparse = X.shape[1], sp.issparse(X)
    if width <= (SPARSE_NEWTON_WIDTH if is_sparse else NEWTON_WIDTH):
        return LinearMethod(max(NEWTON_ROWS, width**2 // SQUARED_WIDTH_A_ROW), by_newton=True)
    return LinearMethod(SPARSE_ROWS if is_sparse else WIDE_ROWS, by_newton=False)


# A task: duels to solve, with the data that they need.


class BatchResult(NamedTuple):
    """Results for some duels: the reports, and for each output its CSR matrix's three arrays."""

    duels: Array
    plane_reports: Array
    duel_reports: Array
    lengths: Array
    members: list[Array]
    coefficients: list[Array]
    beaten: tuple[Array, ...]
    """The (outputs, members) of watched rows that lost a duel."""


class Origin(NamedTuple):
    """A narrowed task's duels and members, as those of the whole task."""

    duels: Array
    members: Array

    def restore(self, part: BatchResult) -> BatchResult:
        """Put a narrowed task's result in the whole task's numbering."""
        return part._replace(
            duels=self.duels[part.duels],
            members=[self.members.astype(np.int32)[local] for local in part.members],
            beaten=(part.beaten[0], self.members[part.beaten[1]]),
        )


@dataclass(frozen=True, eq=False)
class Task:
    """Duels, and all that it takes to solve them."""

    kernel: Kernel
    data: Prepared
    dtype: Any
    linear_method: LinearMethod
    work: TaskArrays
    duels: Duels
    c_factors: Array
    given: Matrix | None
    """Coefficients to start from, as CSR (planes, members)."""

    @computed_once
    def n_planes(self) -> int:
        """Count the planes of each duel."""
        return int(N_PLANES[self.work.variants["learner"]["kind"][0] - 1])

    @computed_once
    def n_outputs(self) -> int:
        """Count the variants whose planes are kept."""
        return int(self.work.variants["output"].max()) + 1

    @computed_once
    def watches_rows(self) -> bool:
        """Tell whether any variant, other than a fold, has held-out rows."""
        variants = self.work.variants
        return bool(((variants["counts"] != NONE) & (variants["held_out"] != NONE)).any())

    def duel_sizes(self) -> Array:
        """Count each duel's rows."""
        return self.duels.add_up(np.diff(self.work.class_starts))

    def given_for(self, duels: Array) -> Matrix | None:
        """Select the starting coefficients of some duels."""
        planes = (duels[:, None] * self.n_planes + np.arange(self.n_planes)).ravel()
        return None if self.given is None else self.given[planes]

    def narrowed(self, chosen: Array) -> tuple["Task", Origin]:
        """Cut down to some duels and the members of their classes. The caller provides their X."""
        duels, work = self.duels.take(chosen), self.work
        classes = np.unique(duels.classes)
        kept = spans(work.class_starts, classes)
        rows, sizes = work.members[kept], np.zeros(len(work.class_starts) - 1, np.int64)
        sizes[classes] = np.diff(work.class_starts)[classes]
        given = self.given_for(chosen)
        task = Task(
            self.kernel,
            self.data._replace(X=None, diagonal=self.data.diagonal[rows]),
            self.dtype,
            self.linear_method,
            work._replace(
                members=np.arange(len(rows)),
                class_starts=starts_of(sizes),
                weights=work.weights.take(kept, axis=1),
            ),
            duels,
            self.c_factors[:, chosen],
            None if given is None else sp.csr_array(given[:, kept]),
        )
        return task, Origin(chosen, kept)


# Distances that are computed once for many duels: all together, or by tiles of classes.


# In multiply-adds: what it costs to mirror and store a shared distance, and to look one up.
STORE_COST, LOOKUP_COST = 64, 24
TILE_OVERHEAD = 1.25  # as each tile repeats the distances within its classes
ROWS_NEEDED = 300  # the kernel rows that a duel of dense data typically asks for
DISTANCES_SHARE = 0.6  # of the cache's budget
TILE_ROWS = 1500  # of each of a tile's two groups, so that it stays in the processor's caches


class Piece(NamedTuple):
    """Some or all of a task's duels, with the points that their solvers read."""

    task: Task
    points: Points
    origin: Origin | None = None


def _gain(task: Task, n_passes: int) -> float:
    """Compare each duel computing the rows that it needs with computing all distances once."""
    X, sizes = task.data.X, task.duel_sizes().astype(float)
    # Most rows of sparse data become support vectors.
    needed = sizes if sp.issparse(X) else np.minimum(sizes, ROWS_NEEDED)
    saved = (needed * sizes).sum() * n_passes * (X.shape[1] - LOOKUP_COST)
    return float(saved / (len(task.work.members) ** 2 * (X.shape[1] / 2 + STORE_COST)))


def _points(task: Task) -> Points:
    X, centre, _, _, by_dots = task.data
    return as_points(
        X,
        task.dtype,
        centre,
        relation=relation_of(task.kernel),
        lookup=is_precomputed(task.kernel),
        by_dots=by_dots,
        vocabulary=vocabulary_of(X),
    )


def _all_together(task: Task, budget: Budget, n_threads: int) -> Piece:
    # In the members' order, so that a duel reads a few runs of each row.
    members, data, relation = task.work.members, task.data, relation_of(task.kernel)
    key = task.dtype, relation, data.by_dots, data.centre is None, members.tobytes()

    def compute() -> Points:
        room = aligned_empty(padded(len(members)) ** 2, task.dtype)
        wanted = WantedPairs(np.zeros(len(members), np.int64), 0)
        return shared_distances(task.kernel, _points(task), members, wanted, room, n_threads)

    distances = budget.distances.among(data.X, key, compute)
    data = data._replace(diagonal=data.diagonal[members])
    work = task.work._replace(members=np.arange(len(members)))
    return Piece(replace(task, data=data, work=work), distances)


def _by_tiles(task: Task, group_rows: int, n_threads: int) -> Iterator[Piece]:
    """Take the pairs between two groups of classes, or within one, at a time."""
    points, starts = _points(task), task.work.class_starts
    group_of = starts[:-1] // group_rows
    first, second = group_of[task.duels.classes].reshape(-1, 2).T
    sizes, tile_of = np.bincount(group_of, np.diff(starts)), first * len(starts) + second
    room = aligned_empty(padded(2 * int(sizes.max())) ** 2, task.dtype)
    order = np.argsort(tile_of, kind="stable")
    for chosen in np.split(order, np.flatnonzero(np.diff(tile_of[order])) + 1):
        tile, origin = task.narrowed(chosen)
        own, group = tile.work.class_starts, first[chosen[0]]
        wanted = WantedPairs(np.zeros(own[-1], np.int64), 0)
        if group != second[chosen[0]]:
            n_leading = int(own[group_of.searchsorted(group, "right")])
            wanted = WantedPairs(np.repeat(own[:-1], np.diff(own)), n_leading)
        rows = task.work.members[origin.members]
        if not len(rows):  # Its classes have no weight.
            yield Piece(tile, points, origin)
            continue
        yield Piece(
            tile, shared_distances(task.kernel, points, rows, wanted, room, n_threads), origin
        )


def pieces(task: Task, budget: Budget, n_threads: int) -> Iterator[Piece]:
    """Lay a task's points out. Each piece must be solved before the next is asked for."""
    most_rows = int(np.sqrt(budget.cache_bytes * DISTANCES_SHARE / np.dtype(task.dtype).itemsize))
    # A fit that may be cut short should spend its time on duels.
    is_hurried = budget.expected_passes == 1 and budget.deadline < np.inf
    is_wide = not is_precomputed(task.kernel) and task.data.X.shape[1] > LOOKUP_COST
    if is_wide and not is_hurried and task.duel_sizes().max() < task.linear_method.min_rows:
        if len(task.work.members) <= most_rows and _gain(task, budget.expected_passes) > 1:
            yield _all_together(task, budget, n_threads)
            return
        largest = int(np.diff(task.work.class_starts).max())
        group_rows = min(max(TILE_ROWS, 4 * largest), most_rows // 2 - largest)
        if task.duels.are_pairs and group_rows >= 3 * largest and _gain(task, 1) > TILE_OVERHEAD:
            budget.distances.clear()
            yield from _by_tiles(task, group_rows, n_threads)
            return
    budget.distances.clear()
    yield Piece(task, _points(task))
