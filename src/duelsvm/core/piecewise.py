"""The compiled loops of the warp, which is a piecewise-linear map for each column.

`knots` is (columns, knots). Each of its rows rises, and may repeat a value. Piece k of a column
starts at its knot k.
"""

from duelsvm.native.calling import FloatMatrix, entry, inlined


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
    """Map the (rows, columns) `X` into `out`, given each piece's first height and its slope."""
    for row in range(X.shape[0]):
        for column in range(X.shape[1]):
            piece = _piece_of(knots, column, X[row, column])
            run = X[row, column] - knots[column, piece]
            out[row, column] = heights[column, piece] + slopes[column, piece] * run


@entry
def add_by_piece(
    knots: FloatMatrix, X: FloatMatrix, amounts: FloatMatrix, out: FloatMatrix
) -> None:
    """Add each value's amount to its piece, in the (columns, pieces) `out`.

    A value on a knot counts on both sides.
    """
    for row in range(X.shape[0]):
        for column in range(X.shape[1]):
            piece = _piece_of(knots, column, X[row, column])
            out[column, piece] += amounts[row, column]
            while piece > 0 and knots[column, piece] == X[row, column]:
                piece -= 1
                out[column, piece] += amounts[row, column]
