"""The compiled loop of `guessing.py`, which plays one class's duels for a block of rows.

Here the rows are the panel, and the support vectors pass over it. So any few vectors can be picked
without being packed, and a coefficient is used for many rows at once. For that, a machine of pairs
is first listed class by class: the vectors of each class's duels, and their terms.
"""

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
    helper,
)
from duelsvm.native.operations import open_arena, take
from duelsvm.native.team import Team, next_task, told_to_stop
from duelsvm.native.vectors import fma, lanes, load, splat, store

VECTORS_AT_ONCE = 16  # whose kernel values stay in L1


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
    """List each class's terms by a counting sort on their vectors, each with a `cursor`."""
    n_classes = len(out.class_starts) - 2
    n_used = n_terms = 0
    for own in range(n_classes):
        out.class_starts[own] = n_used
        # Count each vector's terms in this class's duels.
        cursor[:] = 0
        for other in range(n_classes):
            if other != own:
                pair = pair_index(n_classes, own, other)
                for at in range(indptr[pair], indptr[pair + 1]):
                    cursor[indices[at]] += 1
        # Turn the counts into the places where each vector's terms start.
        for vector in range(len(cursor)):
            count = cursor[vector]
            if count:
                out.used[n_used] = vector
                out.term_starts[n_used] = cursor[vector] = n_terms
                n_terms += count
                n_used += 1
        for other in range(n_classes):
            if other != own:
                pair = pair_index(n_classes, own, other)
                for at in range(indptr[pair], indptr[pair + 1]):
                    term = cursor[indices[at]]
                    out.opponents[term] = other
                    out.coefficients[term] = data[at] if own < other else -data[at]
                    cursor[indices[at]] += 1

    # The extra class has one vector and one term for each centre.
    for own in range(n_classes):
        out.used[n_used + own] = len(cursor) + own
        out.term_starts[n_used + own] = n_terms + own
        out.opponents[n_terms + own] = own
        out.coefficients[n_terms + own] = -1.0
    out.class_starts[n_classes] = n_used
    out.class_starts[n_classes + 1] = n_used + n_classes
    out.term_starts[n_used + n_classes] = n_terms + n_classes


def by_class(coefficients: Matrix, n_classes: int, dtype: type) -> ClassDuels:
    """List the (pairs, vectors) CSR coefficients by class, in a float type."""
    n_terms = 2 * coefficients.nnz + n_classes
    out = ClassDuels(
        np.empty(n_classes + 2, np.int64),
        np.empty(n_terms, np.uint32),
        np.empty(n_terms + 1, np.int64),
        np.empty(n_terms, np.uint32),
        np.empty(n_terms, dtype),
    )
    indptr = plain(coefficients.indptr, np.int64)
    indices = plain(coefficients.indices, np.int32)
    cursor = np.empty(coefficients.shape[1], np.int64)
    _list_terms(indptr, indices, plain(coefficients.data, np.float64), out, cursor)
    n_used = out.class_starts[-1]
    return out._replace(
        used=out.used[:n_used].copy(), term_starts=out.term_starts[: n_used + 1].copy()
    )


def classes_of_vectors(duels: ClassDuels, n_vectors: int) -> Array:
    """Give each vector a class whose score it raises: its own, if it is a training row."""
    owners = np.repeat(np.arange(len(duels.class_starts) - 1), np.diff(duels.class_starts))
    raises = duels.coefficients[duels.term_starts[:-1]] > 0
    labels = np.zeros(n_vectors, int)
    labels[duels.used[raises]] = owners[raises]
    return labels


class Checker(NamedTuple):
    """All that a check needs of a machine."""

    kernel: Kernel
    vectors: Points
    duels: ClassDuels
    offsets: FloatMatrix  # (class, opponent): the bias, less what rounding could add to a score


class GuessedRows(NamedTuple):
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
    values = request.out
    stride = scores.shape[1]
    step = lanes(scores)
    for k in range(len(request.rows)):
        for term in range(duels.term_starts[first + k], duels.term_starts[first + k + 1]):
            weight = splat(values, duels.coefficients[term])
            source = k * stride
            target = np.int64(duels.opponents[term]) * stride
            for block in range(0, stride, PADDING):
                for at in range(block, block + PADDING, step):
                    score = fma(weight, load(values, source + at), load(scores, target + at))
                    store(scores, target + at, score)


@helper
def _check_block(
    checker: Checker, guesses: GuessedRows, guess: int, rows: Array, memory: Array
) -> None:
    """Score every duel of the guessed class for some rows, and write their verdicts."""
    duels = checker.duels
    arena = open_arena(memory)
    stride = padded(len(rows))
    real = duels.coefficients.dtype
    panel = take_panel(arena, guesses.points, stride, 0)
    scores = take(arena, real, (checker.offsets.shape[1], stride))
    values = take(arena, real, VECTORS_AT_ONCE * stride)
    lowest = take(arena, np.float64, stride)
    offsets = take(arena, np.int64, VECTORS_AT_ONCE)

    pack(guesses.points, rows, panel)
    scores[:] = 0.0
    for k in range(VECTORS_AT_ONCE):
        offsets[k] = k * stride
    end = duels.class_starts[guess + 1]
    for first in range(duels.class_starts[guess], end, VECTORS_AT_ONCE):
        count = min(VECTORS_AT_ONCE, end - first)
        request = Request(duels.used[first : first + count], offsets[:count], values)
        fill(checker.kernel, checker.vectors, panel, request, 0, stride)
        _add_vectors(duels, first, request, scores)

    # Find each row's worst loss. The extra class is no guess, so it loses to the nearest centre.
    is_guess = guess < len(scores)
    for k in range(len(rows)):
        lowest[k] = np.inf
        guesses.verdicts[rows[k]] = guess
    for opponent in range(len(scores)):
        if opponent == guess:
            continue
        for k in range(len(rows)):
            score = scores[opponent, k] + checker.offsets[guess, opponent]
            if not (score > 0 and is_guess) and not score > lowest[k]:
                lowest[k] = score
                guesses.verdicts[rows[k]] = opponent


@entry
def check_blocks(checker: Checker, guesses: GuessedRows, memory: ByteMatrix, team: Team) -> None:
    """Check blocks while any are left. The class after the last stands for having no guess."""
    while not told_to_stop(team):
        block = next_task(team)
        if block >= len(guesses.blocks):
            return
        guess = guesses.blocks[block, 0]
        first, last = guesses.blocks[block, 1], guesses.blocks[block, 2]
        _check_block(checker, guesses, guess, guesses.order[first:last], memory[team.member])
