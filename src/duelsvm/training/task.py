"""A task: duels to solve, with all the data that they need, laid out as the solvers read it.

Each duel usually computes its own kernel values. Where that would compute the same wide distances
many times, `pieces` tabulates them once: all together if they fit, or else by tiles of classes.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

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
from duelsvm.training.duel_loop import TaskArrays
from duelsvm.training.settings import Budget

# Linear duels get Newton's method up to so many features, since a step costs their cube.
NEWTON_WIDTH = 1024
SPARSE_NEWTON_WIDTH = 256
# With fewer rows than these, SMO on cached kernel values is usually quicker.
NEWTON_ROWS = 4000
SPARSE_ROWS = 1000
WIDE_ROWS = 4000
SQUARED_WIDTH_A_ROW = 16


def choose_method(kernel: Kernel, X: Matrix) -> LinearMethod:
    """Say how large linear duels are solved, and from how many rows a duel is large.

    Only the shape of X matters, so that no budget or count of threads changes a result.
    """
    if not function_of(kernel).is_linear:
        return LinearMethod(sys.maxsize, by_newton=False)
    width = X.shape[1]
    is_sparse = sp.issparse(X)
    if width <= (SPARSE_NEWTON_WIDTH if is_sparse else NEWTON_WIDTH):
        return LinearMethod(max(NEWTON_ROWS, width**2 // SQUARED_WIDTH_A_ROW), by_newton=True)
    return LinearMethod(SPARSE_ROWS if is_sparse else WIDE_ROWS, by_newton=False)


def planes_of(duels: Array, planes_per_duel: int) -> Array:
    """List the planes of some duels."""
    return np.ravel(duels[:, None] * planes_per_duel + np.arange(planes_per_duel))


class BatchResult(NamedTuple):
    """The results of some duels. An *output* is a variant whose planes are kept."""

    duels: Array
    plane_reports: Array  # of shape (variants, duels, planes of a duel)
    duel_reports: Array  # of shape (variants, duels)
    lengths: Array
    """Of shape (outputs, planes). With the next two, it makes a CSR matrix for each output."""
    columns: list[Array]
    coefficients: list[Array]
    beaten: tuple[Array, ...]  # the outputs and the columns of the watched rows that lost a duel


class Origin(NamedTuple):
    """Where the duels and active rows of a narrowed task lie among those of the whole task."""

    duels: Array
    columns: Array

    def restore(self, result: BatchResult) -> BatchResult:
        """Put a narrowed task's result in the whole task's numbering."""
        outputs, beaten = result.beaten
        return result._replace(
            duels=self.duels[result.duels],
            columns=[self.columns.astype(np.int32)[own] for own in result.columns],
            beaten=(outputs, self.columns[beaten]),
        )


@dataclass(frozen=True, eq=False)
class Task:
    """Duels, and all that it takes to solve them."""

    kernel: Kernel
    data: Prepared
    dtype: type  # of the kernel values
    linear_method: LinearMethod
    work: TaskArrays
    """The active rows, their weights and the variants, as the compiled loop reads them."""
    duels: Duels
    c_factors: Array  # rows of factors on C, each with one for every duel
    given: Matrix | None  # coefficients to start from, as CSR of shape (planes, active rows)

    @computed_once
    def n_planes(self) -> int:
        """Count the planes of each duel."""
        return int(N_PLANES[self.work.variants["learner"]["kind"][0]])

    @computed_once
    def n_outputs(self) -> int:
        """Count the variants whose planes are kept."""
        return int(self.work.variants["output"].max()) + 1

    def duel_sizes(self) -> Array:
        """Count each duel's rows."""
        starts = self.work.class_starts
        return self.duels.add_up(starts[1:] - starts[:-1])

    def given_for(self, duels: Array) -> Matrix | None:
        """Select the starting coefficients of some duels."""
        return None if self.given is None else self.given[planes_of(duels, self.n_planes)]

    def narrowed(self, chosen: Array) -> tuple["Task", Origin]:
        """Cut down to some duels and the rows of their classes. The caller provides their X."""
        work = self.work
        duels = self.duels.take(chosen)
        classes = np.unique(duels.classes)
        kept = spans(work.class_starts, classes)
        sizes = np.zeros(len(work.class_starts) - 1, np.int64)
        sizes[classes] = np.diff(work.class_starts)[classes]
        given = self.given_for(chosen)
        task = replace(
            self,
            data=self.data._replace(X=None, diagonal=self.data.diagonal[work.members[kept]]),
            work=work._replace(
                members=np.arange(len(kept)),
                class_starts=starts_of(sizes),
                weights=work.weights.take(kept, axis=1),
            ),
            duels=duels,
            c_factors=self.c_factors[:, chosen],
            given=None if given is None else sp.csr_array(given[:, kept]),
        )
        return task, Origin(chosen, kept)


# Distances that are computed once for many duels.

STORE_COST = 64  # in multiply-adds, to mirror and store a shared distance
LOOKUP_COST = 24  # and to look one up
TILE_OVERHEAD = 1.25  # as each tile repeats the distances within its classes
ROWS_NEEDED = 300  # the kernel rows that a duel of dense data typically asks for
DISTANCES_SHARE = 0.6  # of the cache's budget
TILE_ROWS = 1500  # of each of a tile's two groups, so that it stays in the processor's caches


class Piece(NamedTuple):
    """Some or all of a task's duels, with the rows or the distances that their solvers read."""

    task: Task
    points: Points
    origin: Origin | None = None


def pieces(task: Task, budget: Budget, n_threads: int) -> Iterator[Piece]:
    """Lay a task's points out. Each piece must be solved before the next is asked for."""
    is_wide = not is_precomputed(task.kernel) and task.data.X.shape[1] > LOOKUP_COST
    # A fit that may be cut short should spend its time on duels.
    is_hurried = budget.expected_passes == 1 and budget.deadline < np.inf
    if is_wide and not is_hurried and task.duel_sizes().max() < task.linear_method.min_rows:
        max_values = budget.cache_bytes * DISTANCES_SHARE / np.dtype(task.dtype).itemsize
        max_rows = int(np.sqrt(max_values))
        if len(task.work.members) <= max_rows and _gain(task, budget.expected_passes) > 1:
            yield _all_together(task, budget, n_threads)
            return
        largest_class = int(np.diff(task.work.class_starts).max())
        group_rows = min(max(TILE_ROWS, 4 * largest_class), max_rows // 2 - largest_class)
        has_tiles = task.duels.are_pairs and group_rows >= 3 * largest_class
        if has_tiles and _gain(task, 1) > TILE_OVERHEAD:
            budget.distances.clear()
            yield from _by_tiles(task, group_rows, n_threads)
            return
    budget.distances.clear()
    yield Piece(task, _points(task))


def _gain(task: Task, n_passes: int) -> float:
    """Give the work that a table of all distances saves the duels, over the work that it takes."""
    width = task.data.X.shape[1]
    sizes = task.duel_sizes().astype(float)
    # Most rows of sparse data become support vectors.
    needed = sizes if sp.issparse(task.data.X) else np.minimum(sizes, ROWS_NEEDED)
    saved = (needed * sizes).sum() * n_passes * (width - LOOKUP_COST)
    spent = len(task.work.members) ** 2 * (width / 2 + STORE_COST)
    return float(saved / spent)


def _points(task: Task) -> Points:
    """Give the rows themselves, as compiled code reads them."""
    data = task.data
    return as_points(
        data.X,
        task.dtype,
        data.centre,
        relation=relation_of(task.kernel),
        lookup=is_precomputed(task.kernel),
        by_dots=data.by_dots,
        vocabulary=vocabulary_of(data.X),
    )


def _all_together(task: Task, budget: Budget, n_threads: int) -> Piece:
    """Tabulate all the distances, class by class, so that a duel reads a few runs of each row."""
    rows = task.work.members
    data = task.data

    def compute() -> Points:
        room = aligned_empty(padded(len(rows)) ** 2, task.dtype)
        wanted = WantedPairs(np.zeros(len(rows), np.int64), 0)
        return shared_distances(task.kernel, _points(task), rows, wanted, room, n_threads)

    key = (task.dtype, relation_of(task.kernel), data.by_dots, data.centre is None, rows.tobytes())
    distances = budget.distances.among(data.X, key, compute)
    data = data._replace(diagonal=data.diagonal[rows])
    work = task.work._replace(members=np.arange(len(rows)))
    return Piece(replace(task, data=data, work=work), distances)


def _by_tiles(task: Task, group_rows: int, n_threads: int) -> Iterator[Piece]:
    """Group the classes, and take the pairs between two groups, or within one, at a time."""
    points = _points(task)
    class_starts = task.work.class_starts
    group_of = class_starts[:-1] // group_rows
    largest_group = int(np.bincount(group_of, np.diff(class_starts)).max())
    room = aligned_empty(padded(2 * largest_group) ** 2, task.dtype)

    first_group, second_group = group_of[task.duels.classes].reshape(-1, 2).T
    tile_of = first_group * len(class_starts) + second_group
    order = np.argsort(tile_of, kind="stable")
    for chosen in np.split(order, np.flatnonzero(np.diff(tile_of[order])) + 1):
        tile, origin = task.narrowed(chosen)
        rows = task.work.members[origin.columns]
        if not len(rows):  # Its classes have no weight.
            yield Piece(tile, points, origin)
            continue
        wanted = WantedPairs(np.zeros(len(rows), np.int64), 0)
        group = first_group[chosen[0]]
        if group != second_group[chosen[0]]:
            # No duel of this tile is between two classes of the same group.
            starts = tile.work.class_starts
            n_in_first_group = int(starts[group_of.searchsorted(group, "right")])
            wanted = WantedPairs(np.repeat(starts[:-1], np.diff(starts)), n_in_first_group)
        distances = shared_distances(task.kernel, points, rows, wanted, room, n_threads)
        yield Piece(tile, distances, origin)
