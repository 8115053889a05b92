"""Cutting the space into cells of a bounded number of rows.

A tree of k-means leads each row to its cell, at a cost that grows only with the tree's depth. A
cell is filled up with the nearest rows beyond its border, so that its model holds right up to it.
A *fork* is an inner node of that tree: a machine whose scores are squared distances from centres.
"""

import math
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from threadpoolctl import ThreadpoolController

from duelsvm.core.arrays import Array, Matrix, plain
from duelsvm.core.machine.model import Machine
from duelsvm.core.sparse import compacted
from duelsvm.native.threads import map_in_threads
from duelsvm.training.borders import NEAREST, note_excess

MAX_BRANCHES = 16
SAMPLE_A_CENTRE = 200  # rows that k-means is shown
USUAL_OWN = 0.35  # of the cell size: the own rows that a fork aims to give each cell
MOST_OWN = 0.55  # and those beyond which it forks again
BORDER = 3  # rows from beyond the border, at most, for each own row
LOPSIDED = 0.9  # a share of the rows in one branch, at which k-means has failed
CHUNK_VALUES = 2**16
SIEVE_STEP = 61  # One row in so many shows roughly how far the nearest rows reach.


class CellRows(NamedTuple):
    """The rows of a cell or a branch: its own, and some from beyond its border."""

    rows: Array
    beyond: Array
    """0 for its own rows. For others, the squared distance that each fork on the way added."""

    @classmethod
    def of(cls, rows: Array) -> "CellRows":
        """Take all these rows as its own."""
        return cls(rows, np.zeros(len(rows)))

    @property
    def own(self) -> Array:
        """Give the rows that lie within the border."""
        return np.asarray(self.rows[self.beyond == 0])

    @property
    def n_own(self) -> int:
        """Count the rows that lie within the border."""
        return int(np.count_nonzero(self.beyond == 0))

    def within(self, reach: float) -> "CellRows":
        """Keep its own rows, and those that are less than so far beyond it."""
        kept = np.flatnonzero(self.beyond < max(reach, NEAREST))
        return CellRows(self.rows[kept], self.beyond[kept])

    def nearest(self, n_rows: int) -> "CellRows":
        """Keep its own rows, and then the nearest others up to `n_rows` in all."""
        if len(self.rows) <= n_rows:
            return self
        # First drop most of the far rows by a generous guess, which is quicker than selecting.
        sieve = np.sort(self.beyond[::SIEVE_STEP])
        guess = min(len(sieve) - 1, int(1.1 * n_rows / SIEVE_STEP) + 30)
        near = self.within(sieve[guess])
        if len(near.rows) <= n_rows:
            near = self
        return near.within(np.partition(near.beyond, n_rows)[n_rows])


@dataclass(frozen=True, eq=False)
class Partition:
    """The tree's nodes, each before its branches. A cell is None, and a fork is a machine."""

    nodes: tuple[Machine | None, ...]
    reaches: tuple[float, ...] = ()
    """How far beyond its border each node took rows. Only a new partition has them."""

    def route(self, X: Matrix, n_threads: int = 1) -> list[Array]:
        """List, for each cell, the rows that lie in it."""
        return [cell.rows for cell in self._descend(X, n_threads, with_borders=False)]

    def spread(self, X: Matrix) -> list[CellRows]:
        """List, for each cell, its own rows and the others within its reach."""
        return list(self._descend(X, 1, with_borders=True))

    def grafted(self, finer: Iterable["Partition"]) -> "Partition":
        """Put a partition in the place of each cell."""
        finer = iter(finer)
        parts = [next(finer).nodes if node is None else [node] for node in self.nodes]
        return Partition(tuple(node for part in parts for node in part))

    def _descend(self, X: Matrix, n_threads: int, with_borders: bool) -> Iterator[CellRows]:
        share_out = _to_all if with_borders else _to_nearest
        waiting = [CellRows.of(np.arange(X.shape[0]))]
        for number, node in enumerate(self.nodes):
            here = waiting.pop()
            if with_borders:
                here = here.within(self.reaches[number])
            if node is None:
                yield here
            elif len(here.rows):
                waiting += reversed(share_out(node, X, here, n_threads))
            else:
                waiting += [here] * node.n_duels


def _to_nearest(fork: Machine, X: Matrix, given: CellRows, n_threads: int) -> list[CellRows]:
    """Give each row to the branch of its nearest centre."""
    branch_of = np.empty(len(given.rows), np.uint8)

    def note(chunk: slice, distances: Array) -> None:
        branch_of[chunk] = distances.argmin(axis=1)

    _measure(fork, X, given.rows, note, n_threads)
    return [CellRows.of(given.rows[branch_of == branch]) for branch in range(fork.n_duels)]


def _to_all(fork: Machine, X: Matrix, given: CellRows, n_threads: int) -> list[CellRows]:
    """Give each row to every branch, with how far beyond that branch's border it lies."""
    before = plain(given.beyond, np.float64)
    beyond = np.empty((fork.n_duels, len(given.rows)))

    def note(chunk: slice, distances: Array) -> None:
        note_excess(distances, before, chunk.start, beyond)

    _measure(fork, X, given.rows, note, n_threads)
    return [CellRows(given.rows, each) for each in beyond]


def _measure(
    fork: Machine, X: Matrix, rows: Array, note: Callable[[slice, Array], None], n_threads: int
) -> None:
    """Pass `note` each chunk of the rows, and its (rows, centres) squared distances."""
    scorer = fork.exact
    width = fork.n_duels if sp.issparse(X) else max(fork.n_duels, X.shape[1])
    step = max(256, CHUNK_VALUES // width)
    # NumPy's `take` is quicker, but first copies all of an array that is in another order.
    can_take = not sp.issparse(X) and X.flags.c_contiguous and X.flags.aligned

    def measure(start: int) -> None:
        chunk = slice(start, start + step)
        note(chunk, scorer.scores(X.take(rows[chunk], axis=0) if can_take else X[rows[chunk]]))

    map_in_threads(measure, range(0, len(rows), step), n_threads)


# Growing the tree.


def partition(
    X: Matrix, whole: CellRows, cell_size: int, n_threads: int, border: int = BORDER
) -> tuple[Partition, list[CellRows]]:
    """Cut some rows into cells. A cell has more than `cell_size` only if they are all one point."""

    def trimmed(branch: CellRows) -> CellRows:
        return branch.nearest((1 + border) * branch.n_own)

    nodes = []
    reaches = []
    cells = []
    waiting = [whole]
    while waiting:
        here = waiting.pop()
        is_large = len(here.rows) > cell_size and here.n_own > MOST_OWN * cell_size
        fork, branches = _fork(X, here, cell_size, n_threads) if is_large else (None, [])
        if fork is None:
            here = here.nearest(cell_size)
            cells.append(here)
        else:
            waiting += map_in_threads(trimmed, reversed(branches), n_threads)
        nodes.append(fork)
        reaches.append(float(here.beyond.max()))
        del branches  # Each holds all of this node's rows, so free them before the next fork.
    return Partition(tuple(nodes), tuple(reaches)), cells


def _fork(
    X: Matrix, here: CellRows, cell_size: int, n_threads: int
) -> tuple[Machine | None, list[CellRows]]:
    """Give a node's fork and its branches, or None if its own rows cannot be told apart."""
    own = here.own
    random = np.random.default_rng(len(own))

    def split(centres: Matrix) -> tuple[Machine, list[CellRows], float]:
        fork = Machine.of_distances(centres)
        branches = _to_all(fork, X, here, n_threads)
        sizes = np.array([branch.n_own for branch in branches])
        if not sizes.all():  # No row would train the cell of such a centre.
            return split(centres[np.flatnonzero(sizes)])
        return fork, branches, sizes.max() / len(own)

    # Take the fewest levels that reach the cells, with as many branches at each.
    n_cells = len(own) / cell_size / USUAL_OWN
    n_levels = max(1, math.ceil(math.log(n_cells, MAX_BRANCHES)))
    n_branches = min(MAX_BRANCHES, max(2, math.ceil(n_cells ** (1 / n_levels))))
    drawn = random.choice(own, min(len(own), n_branches * SAMPLE_A_CENTRE), replace=False)
    fork, branches, largest_share = split(k_means(X[drawn], n_branches))

    if largest_share > LOPSIDED:
        centres = _median_split(X, own, random)
        if centres is not None:
            fork, branches, largest_share = split(centres)
    return (None, []) if largest_share == 1 else (fork, branches)


def _median_split(X: Matrix, rows: Array, random: np.random.Generator) -> Matrix | None:
    """Give two centres that part the rows at their median along a random line, if any can."""
    origin = X[rows[:1]]
    columns = np.unique(X[rows].indices) if sp.issparse(X) else np.arange(X.shape[1])
    direction = random.normal(size=len(columns))
    direction /= np.linalg.norm(direction) or 1
    if sp.issparse(X):
        line = sp.csr_array((direction, columns, [0, len(columns)]), origin.shape)
        places = (X[rows] @ line.T).toarray().ravel()
        places -= places[0]
    else:
        line = direction[None]
        chunks = np.array_split(rows, 1 + len(rows) * len(columns) // 2**22)
        places = np.concatenate([np.einsum("ij,j->i", X[it] - origin, direction) for it in chunks])

    distinct, counts = np.unique(places, return_counts=True)
    if len(distinct) < 2:
        return None
    last_below = np.abs(np.cumsum(counts[:-1]) - len(rows) / 2).argmin()
    cut = distinct[last_below : last_below + 2].mean()
    step = np.ptp(distinct) / 4
    centres = [origin + (cut - step) * line, origin + (cut + step) * line]
    return sp.vstack(centres, format="csr") if sp.issparse(X) else np.vstack(centres)


# k-means, with a result that depends on neither chance nor the number of threads.

ROUNDS = 15
_ONE_AT_A_TIME = threading.Lock()  # The limit on threads, and the warnings, are the process's.
if hasattr(os, "register_at_fork"):  # A child must inherit neither the lock nor that limit.
    os.register_at_fork(
        before=_ONE_AT_A_TIME.acquire,
        after_in_parent=_ONE_AT_A_TIME.release,
        after_in_child=_ONE_AT_A_TIME.release,
    )


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def k_means(X: Matrix, n_clusters: int, weights: Array | None = None) -> Matrix:
    """Give up to `n_clusters` centres: fewer, if the rows are not so many different points."""
    from sklearn.cluster import KMeans  # It takes longer to import than a small fit takes.

    if weights is None:
        weights = np.ones(X.shape[0])
    points = X
    if sp.issparse(X):  # Its centres are dense, so leave out the unused columns.
        points = compacted(X)
        points.indices = np.int32(points.indices)
        points.indptr = np.int32(points.indptr)
    model = KMeans(min(n_clusters, X.shape[0]), n_init=1, max_iter=ROUNDS, random_state=0)
    with _ONE_AT_A_TIME, _thread_pools().limit(limits=1), warnings.catch_warnings(action="ignore"):
        model.fit(points, sample_weight=weights)

    # Take the mean of each cluster that has rows, so that sparse rows have sparse centres.
    _, cluster_of = np.unique(model.labels_, return_inverse=True)
    shares = weights / np.bincount(cluster_of, weights)[cluster_of]
    means = sp.csr_array((shares, (cluster_of, np.arange(len(shares))))) @ X
    return means.sorted_indices() if sp.issparse(means) else means
