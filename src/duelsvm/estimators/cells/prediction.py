"""Answering for each row by the cell that it lies in."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from duelsvm.core.arrays import Array, Matrix
from duelsvm.estimators.cells.training import Cell, Cells
from duelsvm.estimators.explanation import Explanation
from duelsvm.estimators.prediction import DuelPredictor
from duelsvm.native.cores import count_threads
from duelsvm.native.threads import map_in_threads

CHUNK_ROWS = 2048
ABSENT = 1000  # how far below a cell's classes the others are graded, as classes of no weight are


def _predictor(cell: Cell) -> DuelPredictor | None:
    return DuelPredictor(cell.parts, cell.classes, n_jobs=1) if cell.parts else None


@dataclass(frozen=True)
class CellPredictor:
    """The `Predictor` of a model on cells."""

    fitted: Cells
    answers: Array
    strategy: str
    n_jobs: int | None

    def _by_cell(self, X: Matrix, compute: Callable[[Cell, Matrix], Array], out: Array) -> Array:
        """Fill in what each row's own cell says of it."""
        n_threads = count_threads(self.n_jobs)
        routes = self.fitted.partition.route(X, n_threads)
        chunks = [
            (cell, rows[at : at + CHUNK_ROWS])
            for cell, rows in zip(self.fitted.cells, routes, strict=True)
            for at in range(0, len(rows), CHUNK_ROWS)
        ]

        def fill(chunk: tuple[Cell, Array]) -> None:
            cell, rows = chunk
            out[rows] = compute(cell, X[rows])

        map_in_threads(fill, chunks, n_threads)
        return out

    def winners(self, X: Matrix) -> Array:
        """Give each row's class as a number."""

        def choose(cell: Cell, rows: Matrix) -> Array:
            return cell.classes[own.winners(rows)] if (own := _predictor(cell)) else cell.classes

        return self._by_cell(X, choose, np.empty(X.shape[0], np.intp))

    def grades(self, X: Matrix) -> Array:
        """Give every class a score. One that a row's cell lacks is far below the others."""

        def grade(cell: Cell, rows: Matrix) -> Array:
            present = own.grades(rows) if (own := _predictor(cell)) else np.ones((rows.shape[0], 1))
            graded = np.repeat(present.min(axis=1, keepdims=True) - ABSENT, len(self.answers), 1)
            graded[:, cell.classes] = present
            return graded

        return self._by_cell(X, grade, np.empty((X.shape[0], len(self.answers))))

    def decisions(self, X: Matrix) -> Array:
        """Give the grades, or for two classes one score: 1 or -1 in a cell of one class."""

        def score(cell: Cell, rows: Matrix) -> Array:
            return own.decisions(rows) if (own := _predictor(cell)) else 2.0 * cell.classes - 1

        if len(self.answers) > 2:
            return self.grades(X)
        return self._by_cell(X, score, np.empty(X.shape[0]))

    def probabilities(self, X: Matrix) -> Array:
        """Give each cell's probabilities, with 0 for the classes that it lacks."""

        def spread(cell: Cell, rows: Matrix) -> Array:
            shares = np.zeros((rows.shape[0], len(self.answers)))
            shares[:, cell.classes] = own.probabilities(rows) if (own := _predictor(cell)) else 1
            return shares

        return self._by_cell(X, spread, np.empty((X.shape[0], len(self.answers))))

    def explain(self, row: Matrix) -> Explanation:
        """List the duels that one row's cell plays for it."""
        routes = self.fitted.partition.route(row)
        cell = next(it for it, rows in zip(self.fitted.cells, routes, strict=True) if len(rows))
        names = self.answers[cell.classes]
        if not cell.parts:
            return Explanation(self.strategy, names.tolist()[0], ())
        return DuelPredictor(cell.parts, names, n_jobs=1).explain(row)
