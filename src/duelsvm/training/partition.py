"""Cutting the space into cells of a bounded number of rows.

A tree of k-means leads each row to its cell, at a cost that grows only with the tree's depth. A
cell is filled up with the nearest rows beyond its border, so that its model holds right up to it.
"""

import math
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from threadpoolctl import ThreadpoolController

from duelsvm.core.arrays import Array, Matrix, plain
from duelsvm.core.machine.model import Machine
from duelsvm.core.sparse import compacted
from duelsvm.native.threads import map_in_threads
from duelsvm.training.borders import NEAREST, note_excess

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
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def means_of(X: Matrix, cluster_of: Array, weights: Array) -> Matrix:
    """Give the weighted mean of each cluster that has rows. Sparse rows have sparse means."""
    _, cluster_of = np.unique(cluster_of, return_inverse=True)
    shares = weights / np.bincount(cluster_of, weights)[cluster_of]
    means = sp.csr_array((shares, (cluster_of, np.arange(len(shares))))) @ X
    return means.sorted_indices() if sp.issparse(means) else means


def k_means(X: Matrix, n_clusters: int, weights: Array | None = None) -> Matrix:
    """Give up to `n_clusters` centres: fewer, if the rows are not so many different points."""
    from sklearn.cluster import KMeans  # It takes longer to import than a small fit takes.

    weights, points = np.ones(X.shape[0]) if weights is None else weights, X
    if sp.issparse(X):  # Its centres are dense, so leave out the unused columns.
        points = compacted(X)
        points.indices, points.indptr = np.int32(points.indices), np.int32(points.indptr)
    model = KMeans(min(n_clusters, X.shape[0]), n_init=1, max_iter=ROUNDS, random_state=0)
    with _ONE_AT_A_TIME, _libraries().limit(limits=1), warnings.catch_warnings(action="ignore"):
        return means_of(X, model.fit(points, sample_weight=weights).labels_, weights)


MAX_BRANCHES = 16
SAMPLE_A_CENTRE = 200
# Shares of the cell size: the own rows that a fork aims at, and those beyond which it forks again.
USUAL_OWN, MOST_OWN = 0.35, 0.55
BORDER = 3  # rows from beyond the border, at most, for each own row
LOPSIDED = 0.9  # a share of the rows in one branch, at which k-means has failed
CHUNK_VALUES = 2**16
SIEVE_STEP = 61  # One row in so many shows roughly how far the nearest rows reach.


class Catchment(NamedTuple):
    """The rows of a cell or a branch."""

    rows: Array
    beyond: Array
    """0 for its own rows. For others, the squared distance that each fork on the way added."""

    @classmethod
    def of(cls, rows: Array) -> "Catchment":
        """Take all these rows as its own."""
        return cls(rows, np.zeros(len(rows)))

    @property
    def own(self) -> Array:
        """Give the rows that lie within the border."""
        return np.asarray(self.rows[self.beyond == 0])

    @property
    def n_own(self) -> int:
        """Count them."""
        return int(np.count_nonzero(self.beyond == 0))

    def within(self, reach: float) -> "Catchment":
        """Keep its own rows, and those that are less than so far beyond it."""
        places = np.flatnonzero(self.beyond < max(reach, NEAREST))
        return Catchment(self.rows[places], self.beyond[places])

    def nearest(self, n_rows: int) -> "Catchment":
        """Keep its own rows, and then the nearest others up to `n_rows` in all."""
        if len(self.rows) <= n_rows:
            return self
        sieve = np.sort(self.beyond[::SIEVE_STEP])
        near = self.within(sieve[min(len(sieve) - 1, int(1.1 * n_rows / SIEVE_STEP) + 30)])
        near = near if len(near.rows) > n_rows else self
        return near.within(np.partition(near.beyond, n_rows)[n_rows])


def _measure(
    fork: Machine, X: Matrix, rows: Array, note: Callable[[slice, Array], None], n_threads: int
) -> None:
    """Pass on the rows' squared distances from a fork's centres, a chunk at a time."""
    step, scorer = (
        max(256, CHUNK_VALUES // max(fork.n_duels, 0 if sp.issparse(X) else X.shape[1])),
        fork.exact,
    )
    spans = [slice(at, at + step) for at in range(0, len(rows), step)]
    # NumPy's `take` is quicker, but first copies all of an array that is in another order.
    is_by_rows = not sp.issparse(X) and X.flags.c_contiguous and X.flags.aligned
    take = partial(X.take, axis=0) if is_by_rows else X.__getitem__
    map_in_threads(lambda span: note(span, scorer.scores(take(rows[span]))), spans, n_threads)


def _to_nearest(fork: Machine, X: Matrix, given: Catchment, n_threads: int) -> list[Catchment]:
    """Give each row to its nearest centre."""
    branch = np.empty(len(given.rows), np.uint8)

    def note(span: slice, distances: Array) -> None:
        branch[span] = distances.argmin(axis=1)

    _measure(fork, X, given.rows, note, n_threads)
    return [Catchment.of(given.rows[branch == number]) for number in range(fork.n_duels)]


def _to_all(fork: Machine, X: Matrix, given: Catchment, n_threads: int) -> list[Catchment]:
    """Do the same, but offer each row to all the other centres too."""
    before, beyond = plain(given.beyond, np.float64), np.empty((fork.n_duels, len(given.rows)))

    def note(span: slice, distances: Array) -> None:
        note_excess(distances, before, span.start, beyond)

    _measure(fork, X, given.rows, note, n_threads)
    return [Catchment(given.rows, each) for each in beyond]


@dataclass(frozen=True, eq=False)
class Partition:
    """The tree's nodes, each before its branches. A cell is None; a fork measures its centres."""

    nodes: tuple[Machine | None, ...]
    reaches: tuple[float, ...] = ()
    """How far each node's catchment went. Only a partition that was just made has them."""

    def _descend(self, X: Matrix, with_borders: bool, n_threads: int) -> Iterator[Catchment]:
        waiting, share_out = (
            [Catchment.of(np.arange(X.shape[0]))],
            _to_all if with_borders else _to_nearest,
        )
        for number, node in enumerate(self.nodes):
            here = waiting.pop().within(self.reaches[number]) if with_borders else waiting.pop()
            if node is None:
                yield here
            elif len(here.rows):
                waiting += reversed(share_out(node, X, here, n_threads))
            else:
                waiting += [here] * node.n_duels

    def route(self, X: Matrix, n_threads: int = 1) -> list[Array]:
        """List, for each cell, the rows that lie in it."""
        return [cell.rows for cell in self._descend(X, False, n_threads)]

    def spread(self, X: Matrix) -> list[Catchment]:
        """List, for each cell, its own rows and the others within its reach."""
        return list(self._descend(X, True, 1))

    def grafted(self, finer: Iterable["Partition"]) -> "Partition":
        """Put a partition in the place of each cell."""
        finer = iter(finer)
        parts = (next(finer).nodes if node is None else [node] for node in self.nodes)
        return Partition(tuple(node for part in parts for node in part))


def _by_clusters(X: Matrix, own: Array, n_cells: float, random: np.random.Generator) -> Matrix:
    n_levels = max(1, math.ceil(math.log(n_cells, MAX_BRANCHES)))
    n_branches = min(MAX_BRANCHES, max(2, math.ceil(n_cells ** (1 / n_levels))))
    drawn = random.choice(own, min(len(own), n_branches * SAMPLE_A_CENTRE), replace=False)
    return k_means(X[drawn], n_branches)


def _by_halves(X: Matrix, own: Array, random: np.random.Generator) -> Matrix | None:
    """Give two centres that part the rows at their median, along a random direction."""
    origin = X[own[:1]]
    columns = np.unique(X[own].indices) if sp.issparse(X) else np.arange(X.shape[1])
    direction = random.normal(size=len(columns))
    direction /= np.linalg.norm(direction) or 1
    if sp.issparse(X):
        line = sp.csr_array((direction, columns, [0, len(columns)]), origin.shape)
        places = (X[own] @ line.T).toarray().ravel()
        places -= places[0]
    else:
        line, chunks = direction[None], np.array_split(own, 1 + len(own) * len(columns) // 2**22)
        places = np.concatenate([np.einsum("ij,j->i", X[it] - origin, direction) for it in chunks])
    distinct, counts = np.unique(places, return_counts=True)
    if len(distinct) < 2:
        return None
    last = np.abs(np.cumsum(counts[:-1]) - len(own) / 2).argmin()
    cut, step = distinct[last : last + 2].mean(), np.ptp(distinct) / 4
    centres = [origin + (cut + side * step) * line for side in (-1, 1)]
    return sp.vstack(centres, format="csr") if sp.issparse(X) else np.vstack(centres)


def _fork(
    X: Matrix, here: Catchment, cell_size: int, n_threads: int
) -> tuple[Machine, list[Catchment]] | None:
    """Split a catchment, unless its rows cannot be told apart."""
    own = here.own
    random, n_cells = np.random.default_rng(len(own)), len(own) / cell_size / USUAL_OWN

    def split(centres: Matrix) -> tuple[Machine, list[Catchment], float]:
        fork = Machine.of_distances(centres)
        branches = _to_all(fork, X, here, n_threads)
        sizes = np.array([branch.n_own for branch in branches])
        if not sizes.all():  # No row would train the cell of such a centre.
            return split(centres[np.flatnonzero(sizes)])
        return fork, branches, sizes.max() / len(own)

    fork, branches, largest = split(_by_clusters(X, own, n_cells, random))
    if largest > LOPSIDED and (halves := _by_halves(X, own, random)) is not None:
        fork, branches, largest = split(halves)
    return None if largest == 1 else (fork, branches)


def partition(
    X: Matrix, whole: Catchment, cell_size: int, n_threads: int, border: int = BORDER
) -> tuple[Partition, list[Catchment]]:
    """Cut some rows into cells. A cell has more than `cell_size` only if they are all one point."""
    nodes: list[Machine | None] = []
    cells, reaches, waiting = [], [], [whole]

    while waiting:
        here = waiting.pop()
        is_large = len(here.rows) > cell_size and here.n_own > MOST_OWN * cell_size
        if forked := is_large and _fork(X, here, cell_size, n_threads):
            waiting += map_in_threads(
                lambda it: it.nearest((1 + border) * it.n_own), reversed(forked[1]), n_threads
            )
        else:
            cells.append(here := here.nearest(cell_size))
        nodes.append(forked[0] if forked else None)
        reaches.append(float(here.beyond.max()))
        del forked  # with the rows that its branches did not take
    return Partition(tuple(nodes), tuple(reaches)), cells
