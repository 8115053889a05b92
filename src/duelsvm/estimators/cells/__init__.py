"""Local models on cells, for more rows than an exact fit can take."""

CELL_SIZE = 8000
