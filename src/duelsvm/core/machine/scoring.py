"""The one question that strategies ask of a model: who wins this duel, for this row.

A `Scoreboard` holds the kernel values of a few rows. A duel's score is computed from those when a
strategy first asks for it, so a strategy pays only for the duels that it plays. Each score has a
bound on its rounding error, and a row that a closer call decides is marked as in doubt.
"""

from typing import Annotated, NamedTuple

import numpy as np

from duelsvm.core.arrays import Array, Record, counters
from duelsvm.core.kernels.functions import Kernel
from duelsvm.core.kernels.gram import Request, fill
from duelsvm.core.kernels.points import Panel, Points
from duelsvm.native.calling import (
    Flags,
    FloatMatrix,
    Floats,
    Indices,
    Int32s,
    Ints,
    Reals,
    RecordOf,
    entry,
    helper,
    inlined,
)
from duelsvm.native.vectors import (
    MAX_TAGS,
    fma,
    lanes,
    largest,
    load,
    load_like,
    maximum,
    splat,
    tag_of,
    tagged,
    total,
    zeros,
)

DUELS_AT_ONCE = 256  # whose planes stay in L2 while all the loaded rows are scored
DEVIATIONS = 8  # standard deviations of a sum of independent errors, which bound it
BOARD_STATE = counters("offset", "n_played", "in_doubt")


class PackedPlanes(NamedTuple):
    """Each plane's coefficients as blocks one vector long, leaving out the blocks of zeros."""

    starts: Ints
    columns: Indices  # of each block's first coefficient
    coefficients: Reals
    biases: Floats
    scales: Floats
    errors: Floats  # for each duel, a bound on its score's rounding error
    # For each vector, the side that it weighs most for: twice the duel, plus 1 for its second side.
    # It is empty unless the largest kernel value marks the nearest vector.
    sides: Ints


class Expansion(NamedTuple):
    """The support vectors, ready to be compared with rows."""

    kernel: Kernel
    panel: Panel
    stride: int  # their number, padded


class Scoreboard(NamedTuple):
    """The kernel values of a few rows, and the duels that the current one has played."""

    planes: PackedPlanes
    values: Reals
    rows: Indices  # the loaded points, and where each one's values begin
    offsets: Ints
    scores: Floats  # by duel, like the next
    is_played: Flags
    played: Ints  # the duels, in the order of playing
    state: Annotated[Record, RecordOf(BOARD_STATE)]


@helper
def load_rows(
    board: Scoreboard, expansion: Expansion, points: Points, first: int, n_points: int
) -> int:
    """Compute the kernel values of as many points from `first` on as fit, and count them."""
    count = min(len(board.rows), n_points - first)
    for k in range(count):
        board.rows[k] = first + k
        board.offsets[k] = k * expansion.stride
    request = Request(board.rows[:count], board.offsets[:count], board.values)
    fill(expansion.kernel, points, expansion.panel, request, 0, expansion.stride)
    return count


@inlined
def forget_duels(board: Scoreboard) -> None:
    """Wipe the record of the duels played."""
    for duel in board.played[: board.state.n_played]:
        board.is_played[duel] = False
    board.state.n_played = 0
    board.state.in_doubt = False


@inlined
def begin_row(board: Scoreboard, k: int) -> None:
    """Turn to the k-th loaded row."""
    forget_duels(board)
    board.state.offset = board.offsets[k]


@inlined
def _plane_value(planes: PackedPlanes, plane: int, values: Array, offset: int) -> float:
    """Evaluate a plane on the kernel values that begin at `offset`."""
    coefficients, columns = planes.coefficients, planes.columns
    step = lanes(values)
    even = odd = splat(values, 0.0)  # Two sums hide each other's latency.
    # Unsigned indices need no test for a negative one.
    block = np.uint64(planes.starts[plane])
    end = np.uint64(planes.starts[plane + 1])
    one, two = np.uint64(1), np.uint64(2)
    while block + one < end:
        at = int(np.int64(block)) * step
        even = fma(load(coefficients, at), load(values, offset + columns[block]), even)
        odd = fma(load(coefficients, at + step), load(values, offset + columns[block + one]), odd)
        block += two
    if block < end:
        at = int(np.int64(block)) * step
        even = fma(load(coefficients, at), load(values, offset + columns[block]), even)
    value: float = total(even + odd) + planes.biases[plane]
    return value


@inlined
def _evaluate(planes: PackedPlanes, duel: int, values: Array, offset: int) -> float:
    """Compute a duel's score, from its one plane or its two."""
    if len(planes.scales) == 0:
        return _plane_value(planes, duel, values, offset)
    first: float = abs(_plane_value(planes, 2 * duel, values, offset)) * planes.scales[2 * duel]
    second: float = abs(_plane_value(planes, 2 * duel + 1, values, offset))
    second *= planes.scales[2 * duel + 1]
    return float(second - first)


@inlined
def score(board: Scoreboard, duel: int) -> float:
    """Give a duel's score for the current row, computing it only the first time."""
    if not board.is_played[duel]:
        board.scores[duel] = _evaluate(board.planes, duel, board.values, board.state.offset)
        board.is_played[duel] = True
        board.played[board.state.n_played] = duel
        board.state.n_played += 1
    value: float = board.scores[duel]
    return value


@inlined
def doubt_if_close(board: Scoreboard, difference: float, error: float) -> None:
    """Have the row redone in float64 if rounding may have decided a comparison."""
    if not abs(difference) > error:
        board.state.in_doubt = True


@inlined
def first_side_wins(board: Scoreboard, duel: int) -> bool:
    """Play a duel."""
    value = score(board, duel)
    doubt_if_close(board, value, board.planes.errors[duel])
    return value > 0


@inlined
def nearest_side(board: Scoreboard) -> int:
    """Give the side of the vector nearest to the current row, or -1 if that is not known."""
    values = board.values
    offset = board.state.offset
    n_vectors = len(board.planes.sides)
    zero = zeros(values, 64)
    nearest = -1
    nearness = 0.0
    for first in range(0, n_vectors, MAX_TAGS):
        best = zero
        for at in range(0, min(MAX_TAGS, n_vectors - first), lanes(zero)):
            best = maximum(tagged(load_like(zero, values, offset + first + at), at), best)
        if largest(best) > nearness:
            nearest = min(first + tag_of(largest(best)), n_vectors - 1)
            nearness = largest(best)
    return int(board.planes.sides[nearest]) if nearest >= 0 else -1


@inlined
def pair_index(n_classes: int, i: int, j: int) -> int:
    """Give the place of a pair in the order (0, 1), (0, 2), ..., (1, 2), ..."""
    low, high = min(i, j), max(i, j)
    return low * (2 * n_classes - low - 1) // 2 + high - low - 1


@inlined
def winner(board: Scoreboard, n_classes: int, i: int, j: int) -> int:
    """Play class i against class j, and give the one that wins."""
    return min(i, j) if first_side_wins(board, pair_index(n_classes, i, j)) else max(i, j)


@inlined
def _four_values(
    planes: PackedPlanes, plane: int, values: Array, offset: int, stride: int
) -> tuple[float, float, float, float]:
    """Do as `_plane_value` does, to the last bit, for four rows that lie `stride` apart."""
    a = b = c = d = other_a = other_b = other_c = other_d = splat(values, 0.0)
    for block in range(planes.starts[plane], planes.starts[plane + 1]):
        weights = load(planes.coefficients, block * lanes(values))
        at = offset + planes.columns[np.uint64(block)]
        # Each row's two sums take turns, as the even and the odd one do there.
        a, other_a = other_a, fma(weights, load(values, at), a)
        b, other_b = other_b, fma(weights, load(values, at + stride), b)
        c, other_c = other_c, fma(weights, load(values, at + 2 * stride), c)
        d, other_d = other_d, fma(weights, load(values, at + 3 * stride), d)
    bias = planes.biases[plane]
    first, second = total(a + other_a) + bias, total(b + other_b) + bias
    return first, second, total(c + other_c) + bias, total(d + other_d) + bias


@entry
def score_all(board: Scoreboard, expansion: Expansion, points: Points, scores: FloatMatrix) -> None:
    """Fill the (rows, duels) `scores`."""
    planes = board.planes
    values = board.values
    stride = expansion.stride
    n_duels = scores.shape[1]
    for first in range(0, len(scores), len(board.rows)):
        count = load_rows(board, expansion, points, first, len(scores))
        n_in_fours = 0 if len(planes.scales) else count // 4 * 4
        for start in range(0, n_duels, DUELS_AT_ONCE):
            stop = min(start + DUELS_AT_ONCE, n_duels)
            for k in range(0, n_in_fours, 4):
                for duel in range(start, stop):
                    four = _four_values(planes, duel, values, k * stride, stride)
                    for place in range(4):
                        scores[first + k + place, duel] = four[place]
            for k in range(n_in_fours, count):
                for duel in range(start, stop):
                    scores[first + k, duel] = _evaluate(planes, duel, values, k * stride)


# Packing CSR coefficients into the blocks that scoring reads.


@entry
def find_blocks(indptr: Ints, indices: Int32s, step: int, starts: Ints, columns: Indices) -> None:
    """List, for each plane, the blocks of `step` columns that hold any coefficient."""
    count = 0
    for plane in range(len(indptr) - 1):
        starts[plane] = count
        end = 0
        for column in indices[indptr[plane] : indptr[plane + 1]]:
            if column >= end:
                first = column & -step  # rounded down to a multiple of it
                columns[count] = first
                end = first + step
                count += 1
    starts[len(indptr) - 1] = count


@entry
def fill_blocks(
    indptr: Ints, indices: Int32s, data: Floats, step: int, planes: PackedPlanes, heaviest: Floats
) -> None:
    """Spread coefficients into their blocks, and bound each duel's error for unit noise.

    `heaviest` is scratch for each vector's largest coefficient, and starts as zeros.
    """
    for plane in range(len(indptr) - 1):
        block = planes.starts[plane]
        absolute = squares = 0.0
        for nonzero in range(indptr[plane], indptr[plane + 1]):
            column, value = indices[nonzero], data[nonzero]
            if column >= planes.columns[block] + step:
                block += 1
            planes.coefficients[block * step + column - planes.columns[block]] = value
            absolute += abs(value)
            squares += value**2
            if len(planes.sides) and abs(value) >= heaviest[column]:
                planes.sides[column] = 2 * plane + 1 if value < 0 else 2 * plane
                heaviest[column] = abs(value)
        # Errors are independent, so many of them add up in squares.
        bound = min(absolute, DEVIATIONS * np.sqrt(squares))
        if len(planes.scales):
            planes.errors[plane // 2] += bound * planes.scales[plane]
        else:
            planes.errors[plane] = bound
