"""The compiled loop that checks a guess: it plays one class's duels for a block of rows."""

from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array, Matrix, plain
from duelsvm.core.kernels.functions import Kernel
from duelsvm.core.kernels.gram import Request, fill
from duelsvm.core.kernels.points import PADDING, Points, pack, padded, take_panel
from duelsvm.core.machine.scoring import pair_index
from duelsvm.native.calling import (
    ByteMatrix,
    FloatMatrix,
    Floats,
    Indices,
    Int32s,
    IntMatrix,
    Ints,
    Reals,
    entry,
)
from duelsvm.native.marks import helper
from duelsvm.native.operations import open_arena, take
from duelsvm.native.team import Team, next_task, told_to_stop
from duelsvm.native.vectors import fma, lanes, load, splat, store

# A machine of pairs, listed class by class: the vectors of each class's duels, and their terms.


class ClassDuels(NamedTuple):
    """The terms of each class's scores, which are positive where that class wins.

    One more class follows the last. It has a vector against each class: that class's centre,
    numbered after the machine's own vectors. So its lowest score is against the nearest centre.
    """

    class_starts: Ints  # into `used`
    used: Indices  # the vectors of each class's duels
    term_starts: Ints  # for each of those, into the next two
    opponents: Indices
    coefficients: Reals


@entry
def _list_terms(indptr: Ints, indices: Int32s, data: Floats, out: ClassDuels, cursor: Ints) -> None:
    """Sort each class's terms by vector. `cursor` has a place for each vector."""
    n_classes, n_used, n_terms = len(out.class_starts) - 2, 0, 0
    for own in range(n_classes):
        out.class_starts[own], cursor[:] = n_used, 0
        for other in range(n_classes):
            pair = pair_index(n_classes, own, other)
            for at in range(indptr[pair], indptr[pair + 1]) if other != own else range(0):
                cursor[indices[at]] += 1
        for vector in range(len(cursor)):
            if cursor[vector]:
                out.used[n_used], out.term_starts[n_used] = vector, n_terms
                cursor[vector], n_terms, n_used = n_terms, n_terms + cursor[vector], n_used + 1
        for other in range(n_classes):
            pair, sign = pair_index(n_classes, own, other), 1.0 if own < other else -1.0
            for at in range(indptr[pair], indptr[pair + 1]) if other != own else range(0):
                term = cursor[indices[at]]
                out.opponents[term], out.coefficients[term] = other, sign * data[at]
                cursor[indices[at]] += 1
    for own in range(n_classes):
        out.used[n_used + own], out.term_starts[n_used + own] = len(cursor) + own, n_terms + own
        out.opponents[n_terms + own], out.coefficients[n_terms + own] = own, -1.0
    out.class_starts[n_classes], out.class_starts[n_classes + 1] = n_used, n_used + n_classes
    out.term_starts[n_used + n_classes] = n_terms + n_classes


def by_class(coefficients: Matrix, n_classes: int, dtype: type) -> ClassDuels:
    """List the CSR coefficients of every pair by class."""
    n_terms = 2 * coefficients.nnz + n_classes
    out = ClassDuels(
        np.empty(n_classes + 2, np.int64),
        np.empty(n_terms, np.uint32),
        np.empty(n_terms + 1, np.int64),
        np.empty(n_terms, np.uint32),
        np.empty(n_terms, dtype),
    )
    indptr, indices = plain(coefficients.indptr, np.int64), plain(coefficients.indices, np.int32)
    cursor = np.empty(coefficients.shape[1], np.int64)
    _list_terms(indptr, indices, plain(coefficients.data, np.float64), out, cursor)
    n_used = out.class_starts[-1]
    return out._replace(
        used=out.used[:n_used].copy(), term_starts=out.term_starts[: n_used + 1].copy()
    )


def classes_of_vectors(duels: ClassDuels, n_vectors: int) -> Array:
    """Give each vector a class that it speaks for: its own, if it is a training row."""
    owners = np.repeat(np.arange(len(duels.class_starts) - 1), np.diff(duels.class_starts))
    speaks_for, labels = duels.coefficients[duels.term_starts[:-1]] > 0, np.zeros(n_vectors, int)
    labels[duels.used[speaks_for]] = owners[speaks_for]
    return labels


# The compiled loop that plays one class's duels for a block of rows.
#
# Here the rows are the panel, and the support vectors pass over it. So any few vectors can be
# picked without being packed, and a coefficient is used for many rows at once.


VECTORS_AT_ONCE = 16  # whose kernel values stay in L1


class Checker(NamedTuple):
    """All that a check needs of a machine."""

    kernel: Kernel
    vectors: Points
    duels: ClassDuels
    offsets: FloatMatrix  # (class, opponent): the bias, less what rounding could add to a score


class Round(NamedTuple):
    """Rows in blocks that share a guess, and room for what each row's check finds."""

    points: Points
    order: Indices
    blocks: IntMatrix  # the guess, and the first and last place in `order`
    verdicts: Ints  # the guess if it won every duel, or else the class that did best against it


def block_bytes(checker: Checker, n_rows: int) -> int:
    """Bound the memory that one thread needs for blocks of so many rows."""
    per_row = checker.vectors.width + checker.offsets.shape[1] + VECTORS_AT_ONCE + 2
    return int(8 * (padded(n_rows) * per_row + 8 * PADDING))


@helper
def _add_vectors(duels: ClassDuels, first: int, request: Request, scores: Array) -> None:
    """Add the requested vectors' terms to their duels' scores."""
    values, stride, step = request.out, scores.shape[1], lanes(scores)
    for k in range(len(request.rows)):
        for term in range(duels.term_starts[first + k], duels.term_starts[first + k + 1]):
            weight = splat(values, duels.coefficients[term])
            source, target = k * stride, np.int64(duels.opponents[term]) * stride
            for block in range(0, stride, PADDING):
                for at in range(block, block + PADDING, step):
                    score = fma(weight, load(values, source + at), load(scores, target + at))
                    store(scores, target + at, score)


@helper
def _check_block(checker: Checker, turn: Round, guess: int, rows: Array, memory: Array) -> None:
    duels = checker.duels
    arena, stride, real = open_arena(memory), padded(len(rows)), duels.coefficients.dtype
    panel = take_panel(arena, turn.points, stride, 0)
    scores = take(arena, real, (checker.offsets.shape[1], stride))
    values, lowest = take(arena, real, VECTORS_AT_ONCE * stride), take(arena, np.float64, stride)
    offsets = take(arena, np.int64, VECTORS_AT_ONCE)
    pack(turn.points, rows, panel)
    scores[:] = 0.0
    for k in range(VECTORS_AT_ONCE):
        offsets[k] = k * stride
    end = duels.class_starts[guess + 1]
    for first in range(duels.class_starts[guess], end, VECTORS_AT_ONCE):
        count = min(VECTORS_AT_ONCE, end - first)
        request = Request(duels.used[first : first + count], offsets[:count], values)
        fill(checker.kernel, checker.vectors, panel, request, 0, stride)
        _add_vectors(duels, first, request, scores)
    for k in range(len(rows)):
        lowest[k], turn.verdicts[rows[k]] = np.inf, guess
    for opponent in range(len(scores)):
        for k in range(len(rows) if opponent != guess else 0):
            score = scores[opponent, k] + checker.offsets[guess, opponent]
            if not (score > 0 and guess < len(scores)) and not score > lowest[k]:
                lowest[k], turn.verdicts[rows[k]] = score, opponent


@entry
def check_blocks(checker: Checker, turn: Round, memory: ByteMatrix, team: Team) -> None:
    """Check blocks while any are left. The class after the last stands for having no guess."""
    while not told_to_stop(team):
        block = next_task(team)
        if block >= len(turn.blocks):
            return
        guess, first, last = turn.blocks[block, 0], turn.blocks[block, 1], turn.blocks[block, 2]
        _check_block(checker, turn, guess, turn.order[first:last], memory[team.member])
