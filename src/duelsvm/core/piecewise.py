"""Piecewise-linear maps, one for each column. A row of knots rises, and may repeat a value."""

from duelsvm.native.calling import FloatMatrix, entry
from duelsvm.native.marks import inlined


@inlined
def _piece_of(knots: FloatMatrix, column: int, value: float) -> int:
    """Find the last piece that starts at or below a value. The two outer ones never end."""
    piece = 0
    for knot in range(1, knots.shape[1] - 1):
        piece += knots[column, knot] <= value
    return piece


@entry
def map_columns(
    knots: FloatMatrix, heights: FloatMatrix, slopes: FloatMatrix, X: FloatMatrix, out: FloatMatrix
) -> None:
    """Map every value."""
    for row in range(X.shape[0]):
        for column in range(X.shape[1]):
            piece = _piece_of(knots, column, X[row, column])
            run = X[row, column] - knots[column, piece]
            out[row, column] = heights[column, piece] + slopes[column, piece] * run


@entry
def add_by_piece(
    knots: FloatMatrix, X: FloatMatrix, amounts: FloatMatrix, out: FloatMatrix
) -> None:
    """Add each value's amount to its piece. A value on a knot counts on both sides."""
    for row in range(X.shape[0]):
        for column in range(X.shape[1]):
            piece = _piece_of(knots, column, X[row, column])
            out[column, piece] += amounts[row, column]
            while piece > 0 and knots[column, piece] == X[row, column]:
                piece -= 1
                out[column, piece] += amounts[row, column]
