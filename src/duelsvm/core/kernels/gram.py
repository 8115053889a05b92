"""The compiled loops that compute kernel values: of some points with a panel, or with each other.

They first sum the kernel's relation over the features, and then apply its map. Every value is one
chain of operations in feature order, whichever loop computes it. So it is the same to the last bit
in a batch or alone, cached or not, on one thread or many.
"""

from typing import NamedTuple

from duelsvm.core.arrays import Array
from duelsvm.core.kernels import functions
from duelsvm.core.kernels.functions import ABSOLUTE_DISTANCE, DOT, SQUARED_DISTANCE, Kernel
from duelsvm.core.kernels.points import (
    DENSE,
    FULL,
    PADDING,
    SPARSE,
    TILE_BYTES,
    WIDE_TILE_BYTES,
    Panel,
    Points,
    padded,
)
from duelsvm.native.calling import Indices, Ints, Reals, entry, helper, inlined
from duelsvm.native.operations import has_wide_registers
from duelsvm.native.team import Team, next_task, told_to_stop
from duelsvm.native.vectors import (
    Vector,
    absolute,
    fma,
    keep_order,
    lanes,
    load,
    load_like,
    maximum,
    minimum,
    splat,
    store,
    transpose_four,
    zeros,
)

ROWS_PER_TILE = 4  # of two registers each: eight sums, enough to keep two FMA units busy
# The panel is walked in strips that stay in L2 while all the rows pass over them, and whose
# results stay in L1 until the kernel is applied.
STRIP_VALUES = 32_768
STRIP_COLUMNS = 1024


class Request(NamedTuple):
    """Which points to compare with a panel, and where in `out` each one's values begin."""

    rows: Indices
    offsets: Ints
    out: Reals


class Tiles(NamedTuple):
    """A span of a dense panel's columns, and a vector as wide as one tile."""

    values: Array
    zero: Vector
    first: int
    last: int


@inlined
def _relate(running: Vector, a: Vector, b: Vector, relation: int) -> Vector:
    """Add one feature's term to the running sums of a relation."""
    if relation == SQUARED_DISTANCE:
        difference = a - b
        return fma(difference, difference, running)
    if relation == ABSOLUTE_DISTANCE:
        return running + absolute(a - b)
    return fma(a, b, running)


@inlined
def _four_rows(points: Points, tiles: Tiles, request: Request, k: int, relation: int) -> None:
    """Relate the requested rows k to k + 3 to a span of columns, a tile at a time."""
    panel, zero, first, last = tiles
    values, width = points.values, points.width
    rows, offsets, out = request
    a, b = values[rows[k] * width :], values[rows[k + 1] * width :]
    c, d = values[rows[k + 2] * width :], values[rows[k + 3] * width :]
    to_a, to_b, to_c, to_d = offsets[k], offsets[k + 1], offsets[k + 2], offsets[k + 3]
    for column in range(first, last, lanes(zero)):
        sum_a = sum_b = sum_c = sum_d = zero
        for feature in range(width):
            tile = load_like(zero, panel, column * width + lanes(zero) * feature)
            sum_a = _relate(sum_a, splat(zero, a[feature]), tile, relation)
            sum_b = _relate(sum_b, splat(zero, b[feature]), tile, relation)
            sum_c = _relate(sum_c, splat(zero, c[feature]), tile, relation)
            sum_d = _relate(sum_d, splat(zero, d[feature]), tile, relation)
            keep_order()  # or the unrolled loop runs out of AVX2's sixteen registers
        store(out, to_a + column, sum_a)
        store(out, to_b + column, sum_b)
        store(out, to_c + column, sum_c)
        store(out, to_d + column, sum_d)


@inlined
def _one_row(points: Points, tiles: Tiles, request: Request, k: int, relation: int) -> None:
    """Relate the requested row k to a span of columns, two tiles at a time."""
    panel, zero, first, last = tiles
    width = points.width
    row = points.values[request.rows[k] * width :]
    step = lanes(zero)
    out, offset = request.out, request.offsets[k]
    for left in range(first, last, 2 * step):
        right = min(left + step, last - step)  # A last odd tile is done twice.
        on_left = on_right = zero
        for feature in range(width):
            x = splat(zero, row[feature])
            at = step * feature
            on_left = _relate(on_left, x, load_like(zero, panel, left * width + at), relation)
            on_right = _relate(on_right, x, load_like(zero, panel, right * width + at), relation)
        store(out, offset + left, on_left)
        store(out, offset + right, on_right)


@inlined
def _next_rows(points: Points, tiles: Tiles, request: Request, k: int, relation: int) -> int:
    """Relate a tile of rows from k on, or one if fewer are left, and give the next row to do."""
    if k + ROWS_PER_TILE <= len(request.rows):
        _four_rows(points, tiles, request, k, relation)
        return k + ROWS_PER_TILE
    _one_row(points, tiles, request, k, relation)
    return k + 1


@inlined
def _finish(
    kernel: Kernel, points: Points, panel: Panel, row: int, out: Array, first: int, last: int
) -> None:
    """Turn a row's sums into kernel values; with norms, a distance is |a| + |b| - 2·sum."""
    if len(points.norms) and functions.relation_of(kernel) != DOT:
        own, minus_two = splat(out, points.norms[row]), splat(out, -2.0)
        for at in range(first, last, lanes(out)):
            distance = fma(minus_two, load(out, at), own + load(panel.norms, at))
            store(out, at, maximum(splat(out, 0.0), distance))
    functions.apply_kernel(kernel, out, first, last)


@inlined
def _relate_rows(points: Points, tiles: Tiles, request: Request, k: int, relation: int) -> int:
    """Call `_next_rows` with a constant relation, or LLVM would branch before each multiply-add."""
    if relation == SQUARED_DISTANCE:
        return _next_rows(points, tiles, request, k, SQUARED_DISTANCE)
    if relation == ABSOLUTE_DISTANCE:
        return _next_rows(points, tiles, request, k, ABSOLUTE_DISTANCE)
    return _next_rows(points, tiles, request, k, DOT)


@inlined
def _fill_dense(
    kernel: Kernel, points: Points, panel: Panel, request: Request, first: int, last: int
) -> None:
    """Do as `fill` does for dense points, a strip of the panel at a time."""
    relation = DOT if len(points.norms) else functions.relation_of(kernel)
    strip = min(STRIP_COLUMNS, STRIP_VALUES // points.width) // PADDING * PADDING + PADDING
    for start in range(first, last, strip):
        stop = min(start + strip, last)
        k = 0
        while k < len(request.rows):
            if has_wide_registers():
                wide = Tiles(panel.values, zeros(panel.values, WIDE_TILE_BYTES), start, stop)
                done = _relate_rows(points, wide, request, k, relation)
            else:
                narrow = Tiles(panel.values, zeros(panel.values, TILE_BYTES), start, stop)
                done = _relate_rows(points, narrow, request, k, relation)
            for each in range(k, done):
                out = request.out[request.offsets[each] :]
                _finish(kernel, points, panel, request.rows[each], out, start, stop)
            k = done


@inlined
def _first_at_least(columns: Array, low: int, high: int, column: int) -> int:
    """Bisect the sorted ``columns[low:high]`` for the first place that holds `column` or more."""
    while low < high:
        middle = (low + high) // 2
        if columns[middle] < column:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _overlap(a: float, b: float) -> float:
    """Give (|a| + |b| - |a - b|) / 2, which is to Σ|a - b| what a·b is to Σ(a - b)²."""
    return max(min(a, b), -max(a, b), a - a)


@inlined
def _add_full_run(
    value: float, run: Array, out: Array, first: int, last: int, relation: int
) -> None:
    """Add a common feature's terms for all the columns. A zero adds nothing, so no bit changes."""
    zero = zeros(out, WIDE_TILE_BYTES)
    own = splat(zero, value)
    for at in range(first, last, lanes(zero)):
        other = load_like(zero, run, at)
        if relation != ABSOLUTE_DISTANCE:
            term = own * other
        elif value > 0:
            term = maximum(minimum(own, other), zero)
        else:
            term = zero - minimum(maximum(own, other), zero)
        store(out, at, load_like(zero, out, at) + term)


@helper
def _sparse_sums(
    points: Points, row: int, panel: Panel, out: Array, first: int, last: int, relation: int
) -> None:
    """Sum over the features that a row shares with each column."""
    for at in range(first, last, lanes(out)):
        store(out, at, splat(out, 0.0))
    for nonzero in range(points.starts[row], points.starts[row + 1]):
        feature, value = points.features[nonzero], points.values[nonzero]
        low, high = panel.starts[feature], panel.starts[feature + 1]
        if low < high and panel.columns[low] == FULL:
            _add_full_run(value, panel.values[low:high], out, first, last, relation)
            continue
        if first > 0:
            low = _first_at_least(panel.columns, low, high, first)
        if low < high and panel.columns[high - 1] >= last:
            high = _first_at_least(panel.columns, low, high, last)
        columns, values = panel.columns[low:high], panel.values[low:high]
        if relation == ABSOLUTE_DISTANCE:
            for k in range(len(columns)):
                out[columns[k]] += _overlap(value, values[k])
        else:
            for k in range(len(columns)):
                out[columns[k]] += value * values[k]


@helper
def fill(
    kernel: Kernel, points: Points, panel: Panel, request: Request, first: int, last: int
) -> None:
    """Compute the requested rows for columns `first` to `last`, both multiples of the padding.

    The value of ``request.rows[k]`` with column c goes to ``request.out[request.offsets[k] + c]``.
    """
    if points.layout == DENSE:
        _fill_dense(kernel, points, panel, request, first, last)
        return
    for k in range(len(request.rows)):
        row = request.rows[k]
        out = request.out[request.offsets[k] :]
        if points.layout == SPARSE:
            _sparse_sums(points, row, panel, out, first, last, functions.relation_of(kernel))
        else:
            entries = points.values[row * points.width :]
            for column in range(first, last):
                out[column] = entries[panel.columns[column]]
        _finish(kernel, points, panel, row, out, first, last)


@entry
def fill_rows(kernel: Kernel, points: Points, panel: Panel, request: Request, width: int) -> None:
    """Do as `fill` does, from Python, for all the `width` columns of a panel."""
    fill(kernel, points, panel, request, 0, width)


# Among some points, each pair is computed once.


class WantedPairs(NamedTuple):
    """Which of the earlier rows each row is related to."""

    own_starts: Ints  # those from here on
    n_leading: int  # and, if it is not one of them, this many at the start


@helper
def _fill_and_mirror(
    kernel: Kernel, points: Points, panel: Panel, strip: Request, top: int, first: int, last: int
) -> None:
    """Fill columns of the strip that starts at row `top`, and copy them across the diagonal."""
    fill(kernel, points, panel, strip, first, last)
    matrix, offsets = strip.out, strip.offsets
    width = offsets[1] - offsets[0]
    for column in range(first, min(last, top), 4):
        for k in range(0, PADDING, 4):
            at = offsets[k] + column
            starts = at, at + width, at + 2 * width, at + 3 * width
            transpose_four(matrix, column * width + top + k, width, matrix, starts)


@entry
def fill_symmetric(
    kernel: Kernel, points: Points, panel: Panel, whole: Request, wanted: WantedPairs, team: Team
) -> None:
    """Compute strips of a padded square matrix up to its diagonal, and mirror them above it."""
    while not told_to_stop(team):
        bottom = len(whole.rows) - PADDING * next_task(team)
        top = bottom - PADDING
        if top < 0:
            return
        strip = Request(whole.rows[top:bottom], whole.offsets[top:bottom], whole.out)
        own = wanted.own_starts[top] // PADDING * PADDING
        leading = min(own, padded(wanted.n_leading)) if bottom > wanted.n_leading else 0
        _fill_and_mirror(kernel, points, panel, strip, top, 0, leading)
        _fill_and_mirror(kernel, points, panel, strip, top, own, bottom)
