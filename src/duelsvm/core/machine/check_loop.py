"""The compiled loop that plays one class's duels for a block of rows.

Here the rows are the panel, and the support vectors pass over it. So any few vectors can be picked
without being packed, and a coefficient is used for many rows at once.
"""

from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.gram import Request, fill
from duelsvm.core.kernels.kernel import Kernel
from duelsvm.core.kernels.points import PADDING, Points, pack, padded, take_panel
from duelsvm.core.machine.class_duels import ClassDuels
from duelsvm.native.calling import entry
from duelsvm.native.marks import helper
from duelsvm.native.operations import open_arena, take
from duelsvm.native.signatures import ByteMatrix, FloatMatrix, Indices, IntMatrix, Ints
from duelsvm.native.team import Team, next_task, told_to_stop
from duelsvm.native.vectors import fma, lanes, load, splat, store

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
