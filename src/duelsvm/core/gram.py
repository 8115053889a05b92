"""Kernel values between some points and a panel.

Every value is one chain of operations in feature order, whichever loop computes it. So it is the
same to the last bit in a batch or alone, cached or not, on one thread or many.
"""

from typing import NamedTuple

from duelsvm.core.arrays import Array
from duelsvm.core.jit import helper, inlined
from duelsvm.core.kernels import Kernel, apply_kernel, is_of_distance
from duelsvm.core.points import DENSE, PADDING, SPARSE, Panel, Points
from duelsvm.core.simd import Vector, fma, keep_order, lanes, load, maximum, splat, store

ROWS_PER_TILE = 4  # times two vectors: eight sums, enough to keep two FMA units busy
# The panel is walked in strips that stay in L2 while all the rows pass over them, and whose
# results stay in L1 until the kernel is applied.
STRIP_VALUES = 32_768
STRIP_COLUMNS = 1024


class Request(NamedTuple):
    """Which points to compare with a panel, and where in `out` each one's values begin."""

    rows: Array
    offsets: Array
    out: Array


@inlined
def _relate(running: Vector, a: Vector, b: Vector, by_distance: bool) -> Vector:
    if by_distance:
        difference = a - b
        return fma(difference, difference, running)
    return fma(a, b, running)


@inlined
def _four_rows(
    points: Points, tiles: Array, request: Request, k: int, span: tuple[int, int], by_distance: bool
) -> None:
    """Relate the requested rows k to k + 3 to a span of columns, a tile at a time."""
    values, width, step = points.values, points.width, lanes(tiles)
    rows, offsets, out = request
    a, b = values[rows[k] * width :], values[rows[k + 1] * width :]
    c, d = values[rows[k + 2] * width :], values[rows[k + 3] * width :]
    to_a, to_b, to_c, to_d = offsets[k], offsets[k + 1], offsets[k + 2], offsets[k + 3]
    for column in range(span[0], span[1], 2 * step):
        a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = splat(tiles, 0.0)
        for feature in range(width):
            at = column * width + 2 * step * feature
            left, right = load(tiles, at), load(tiles, at + step)
            x = splat(tiles, a[feature])
            a0, a1 = _relate(a0, x, left, by_distance), _relate(a1, x, right, by_distance)
            x = splat(tiles, b[feature])
            b0, b1 = _relate(b0, x, left, by_distance), _relate(b1, x, right, by_distance)
            x = splat(tiles, c[feature])
            c0, c1 = _relate(c0, x, left, by_distance), _relate(c1, x, right, by_distance)
            x = splat(tiles, d[feature])
            d0, d1 = _relate(d0, x, left, by_distance), _relate(d1, x, right, by_distance)
            keep_order()  # or the unrolled loop runs out of AVX2's sixteen registers
        _store_tile(out, to_a + column, a0, a1)
        _store_tile(out, to_b + column, b0, b1)
        _store_tile(out, to_c + column, c0, c1)
        _store_tile(out, to_d + column, d0, d1)


@inlined
def _one_row(
    points: Points, tiles: Array, request: Request, k: int, span: tuple[int, int], by_distance: bool
) -> None:
    """Relate the requested row k to a span of columns, two tiles at a time."""
    width, step = points.width, lanes(tiles)
    row = points.values[request.rows[k] * width :]
    out, offset = request.out, request.offsets[k]
    for column in range(span[0], span[1], 4 * step):
        a0 = a1 = b0 = b1 = splat(tiles, 0.0)
        for feature in range(width):
            x = splat(tiles, row[feature])
            at = column * width + 2 * step * feature
            a0 = _relate(a0, x, load(tiles, at), by_distance)
            a1 = _relate(a1, x, load(tiles, at + step), by_distance)
            at += 2 * step * width
            b0 = _relate(b0, x, load(tiles, at), by_distance)
            b1 = _relate(b1, x, load(tiles, at + step), by_distance)
        _store_tile(out, offset + column, a0, a1)
        _store_tile(out, offset + column + 2 * step, b0, b1)


@inlined
def _next_rows(
    points: Points, tiles: Array, request: Request, k: int, span: tuple[int, int], by_distance: bool
) -> int:
    """Relate a tile of rows from k on, or one if fewer are left, and give the next row to do."""
    if k + ROWS_PER_TILE <= len(request.rows):
        _four_rows(points, tiles, request, k, span, by_distance)
        return k + ROWS_PER_TILE
    _one_row(points, tiles, request, k, span, by_distance)
    return k + 1


@inlined
def _store_tile(out: Array, at: int, left: Vector, right: Vector) -> None:
    store(out, at, left)
    store(out, at + lanes(out), right)


@helper
def _finish(
    kernel: Kernel, points: Points, panel: Panel, row: int, out: Array, first: int, last: int
) -> None:
    """Turn a row's sums into kernel values; dot products by way of |a|² + |b|² - 2ab for RBF."""
    if is_of_distance(kernel) and len(points.squared_norms):
        own, minus_two = splat(out, points.squared_norms[row]), splat(out, -2.0)
        for at in range(first, last, lanes(out)):
            distance = fma(minus_two, load(out, at), own + load(panel.squared_norms, at))
            store(out, at, maximum(splat(out, 0.0), distance))
    apply_kernel(kernel, out, first, last)


@helper
def _fill_dense(
    kernel: Kernel, points: Points, panel: Panel, request: Request, first: int, last: int
) -> None:
    tiles = panel.values
    by_distance = is_of_distance(kernel) and len(points.squared_norms) == 0
    strip = min(STRIP_COLUMNS, STRIP_VALUES // points.width) // PADDING * PADDING + PADDING
    for start in range(first, last, strip):
        stop, k = min(start + strip, last), 0
        while k < len(request.rows):
            # As constants: LLVM would leave a branch before each multiply-add.
            if by_distance:
                done = _next_rows(points, tiles, request, k, (start, stop), True)
            else:
                done = _next_rows(points, tiles, request, k, (start, stop), False)
            for each in range(k, done):
                out = request.out[request.offsets[each] :]
                _finish(kernel, points, panel, request.rows[each], out, start, stop)
            k = done


@inlined
def _first_at_least(columns: Array, low: int, high: int, column: int) -> int:
    while low < high:
        middle = (low + high) // 2
        if columns[middle] < column:
            low = middle + 1
        else:
            high = middle
    return low


@helper
def _sparse_dots(points: Points, row: int, panel: Panel, out: Array, first: int, last: int) -> None:
    for at in range(first, last, lanes(out)):
        store(out, at, splat(out, 0.0))
    for entry in range(points.starts[row], points.starts[row + 1]):
        feature, value = points.features[entry], points.values[entry]
        low, high = panel.starts[feature], panel.starts[feature + 1]
        if first:
            low = _first_at_least(panel.columns, low, high, first)
        if low < high and panel.columns[high - 1] >= last:
            high = _first_at_least(panel.columns, low, high, last)
        columns, values = panel.columns[low:high], panel.values[low:high]
        for k in range(len(columns)):
            out[columns[k]] += value * values[k]


@helper
def fill(
    kernel: Kernel, points: Points, panel: Panel, request: Request, first: int, last: int
) -> None:
    """Compute the requested rows for columns `first` to `last`, both multiples of the padding."""
    if points.layout == DENSE:
        _fill_dense(kernel, points, panel, request, first, last)
        return
    for k in range(len(request.rows)):
        row, out = request.rows[k], request.out[request.offsets[k] :]
        if points.layout == SPARSE:
            _sparse_dots(points, row, panel, out, first, last)
        else:
            entries = points.values[row * points.width :]
            for column in range(first, last):
                out[column] = entries[panel.columns[column]]
        _finish(kernel, points, panel, row, out, first, last)
