"""The classifier that fits one exact model to each cell of the space."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import PredefinedSplit
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from duelsvm.core.arrays import Array, Matrix
from duelsvm.estimators import combining
from duelsvm.estimators.cells import CELL_SIZE
from duelsvm.estimators.cells.fitting import Cell, Cells, Recipe, check_splitter, fit_cells
from duelsvm.estimators.explanation import Explanation, as_one_row, explain_scores
from duelsvm.estimators.inputs import as_sample, canonical
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.pending import unchanged_on_failure
from duelsvm.estimators.wrapper import Wrapper, has_probabilities
from duelsvm.native.cores import count_threads
from duelsvm.native.threads import map_in_threads
from duelsvm.training.data.partition import Catchment
from duelsvm.training.data.sample import Sample

CHUNK_ROWS = 2048
ABSENT = 1000  # how far below a cell's classes the others are graded, as classes of no weight are


def _is_dask(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


def _cell_winners(cell: Cell, X: Matrix) -> Array:
    return cell.classes[cell.model._winners(X) if cell.model else np.zeros(X.shape[0], int)]


class CellClassifier(Wrapper):
    """Cuts the space into cells, and fits an exact model to each, in time linear in the rows.

    A cell trains on its own rows and on those just beyond its border. A new row is classified by
    its cell alone. Rows that fit one cell give the exact model.

    Parameters
    ----------
    estimator : SVC or NPSVC
        With a built-in kernel. ``gamma="scale"`` and class weights are worked out on all the
        rows. Its `n_jobs`, `cache_size`, `max_time` and `verbose` hold for the whole fit.
    cell_size : int, default=8000
        The most rows that a cell trains on. Larger cells are slower, and nearer the exact model.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    cell_sizes_ : ndarray of shape (n_cells,)
        The rows that each cell trained on.
    gamma_ : float
    n_samples_fit_ : int
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from duelsvm import SVC
    >>> X, y = [[k] for k in range(100)], [k // 25 for k in range(100)]
    >>> CellClassifier(SVC(C=10), cell_size=40).fit(X, y).predict([[10], [90]])
    array([0, 3])
    """

    _variant, _use = "cells", combining.CELLS
    _fitted: Cells

    def __init__(self, estimator: Any, cell_size: int = CELL_SIZE) -> None:
        self.estimator = estimator
        self.cell_size = cell_size

    def _check_combination(self) -> None:
        super()._check_combination()
        if self.estimator.decision_function_shape == "ovo":
            raise ValueError(
                "Cells play different pairs, so they have no decision_function_shape='ovo'."
            )
        cv = self.estimator.cv
        is_rule = hasattr(cv, "split") and not isinstance(cv, PredefinedSplit)
        if not (is_rule or cv is None or isinstance(cv, Integral)):
            raise ValueError("Each cell splits its own rows, so cv must be a count or a splitter.")

    def _read_sample(self, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Sample:
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, order="C")
        return as_sample(X, y, sample_weight, groups)

    def _checked(self, X: Any) -> Matrix:
        check_is_fitted(self)
        return canonical(validate_data(self, X, accept_sparse="csr", dtype="numeric", reset=False))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Cut the rows into cells and train them: on all cores, or on Dask's workers.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_samples, n_features)
            No process holds all the rows of a Dask collection.
        y, sample_weight, groups : array-like of shape (n_samples,)
            As for `SVC`. With a Dask `X` they may be Dask collections too, but there are no groups.

        Returns
        -------
        self
        """
        self._check_combination()
        with unchanged_on_failure([self]):
            if _is_dask(X):
                from duelsvm.estimators.cells.on_dask import fit_collection

                adopt(self, *fit_collection(self, X, y, sample_weight, groups))
            else:
                sample = self._read_sample(X, y, sample_weight, groups)
                check_splitter(self.estimator, sample.labels, sample.groups)
                recipe = Recipe.for_sample(clone(self.estimator), self.cell_size, sample)
                whole = Catchment.of(np.flatnonzero(recipe.weighted_rows(sample)))
                cells = fit_cells(recipe, sample, whole, count_threads(self.estimator.n_jobs))
                adopt(self, cells, sample.classes, recipe.gamma, len(sample.labels))
        if n_stopped := sum(model.fit_status_ for model in self._svms):
            message = (
                f"The solver stopped short of tol in {n_stopped:,} of {len(self.cell_sizes_):,} "
                "cells. Scale the features, lower C, or raise max_iter or max_time."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    @property
    def _svms(self) -> list[KernelClassifier]:
        return [cell.model for cell in self._fitted.cells if cell.model]

    @property
    def cell_sizes_(self) -> Array:
        """The rows that each cell trained on."""
        check_is_fitted(self)
        return np.array([cell.n_rows for cell in self._fitted.cells])

    def _by_cell(self, X: Matrix, compute: Callable[[Cell, Matrix], Array], out: Array) -> Array:
        """Fill in what each row's own cell says of it."""
        (tree, cells), n_threads = self._fitted, count_threads(self.estimator.n_jobs)
        chunks = [
            (cell, rows[at : at + CHUNK_ROWS])
            for cell, rows in zip(cells, tree.route(X, n_threads), strict=True)
            for at in range(0, len(rows), CHUNK_ROWS)
        ]

        def fill(chunk: tuple[Cell, Array]) -> None:
            cell, rows = chunk
            out[rows] = compute(cell, X[rows])

        map_in_threads(fill, chunks, n_threads)
        return out

    def _winners(self, X: Matrix) -> Array:
        return self._by_cell(X, _cell_winners, np.empty(X.shape[0], np.intp))

    def _grades(self, X: Matrix) -> Array:
        def grade(cell: Cell, rows: Matrix) -> Array:
            own = cell.model._grades(rows) if cell.model else np.ones((rows.shape[0], 1))
            graded = np.repeat(own.min(axis=1, keepdims=True) - ABSENT, len(self.classes_), axis=1)
            graded[:, cell.classes] = own
            return graded

        return self._by_cell(X, grade, np.empty((X.shape[0], len(self.classes_))))

    def _lazily(self, method: str, X: Any) -> Any:
        from duelsvm.estimators.cells.on_dask import map_blocks

        check_is_fitted(self)
        return map_blocks(self, method, X)

    def predict(self, X: Any) -> Any:
        """Classify each row by its cell. A Dask collection gives one, and nothing is computed."""
        if _is_dask(X):
            return self._lazily("predict", X)
        winners = self._winners(self._checked(X))
        return self.classes_.take(winners)

    def decision_function(self, X: Any) -> Any:
        """Give scores as `SVC` does. A class that a row's cell lacks is far below the others.

        With two classes, a cell that has only one of them gives 1 or -1.
        """
        if _is_dask(X):
            return self._lazily("decision_function", X)
        X = self._checked(X)
        if len(self.classes_) > 2:
            return self._grades(X)

        def score(cell: Cell, rows: Matrix) -> Array:
            return cell.model.decision_function(rows) if cell.model else 2.0 * cell.classes - 1

        return self._by_cell(X, score, np.empty(X.shape[0]))

    @available_if(has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """Give each cell's calibrated probabilities, with 0 for the classes that it lacks."""
        if _is_dask(X):
            return self._lazily("predict_proba", X)

        def spread(cell: Cell, rows: Matrix) -> Array:
            probabilities = np.zeros((rows.shape[0], len(self.classes_)))
            probabilities[:, cell.classes] = cell.model.predict_proba(rows) if cell.model else 1
            return probabilities

        X = self._checked(X)
        return self._by_cell(X, spread, np.empty((X.shape[0], len(self.classes_))))

    def explain(self, row: Any) -> Explanation:
        """List the duels that one row's cell plays for it, as `SVC.explain` does."""
        row = self._checked(as_one_row(row))
        if row.shape[0] != 1:
            raise ValueError(f"explain takes one row, not {row.shape[0]}.")
        tree, cells = self._fitted
        cell = next(it for it, rows in zip(cells, tree.route(row), strict=True) if len(rows))
        names = self.classes_[cell.classes]
        if not cell.model:
            return Explanation(self.estimator.strategy, names.tolist()[0], ())
        scores = cell.model._map_scores(row, lambda scores: scores)[0]
        return explain_scores(cell.model._referee, scores, names)

    def with_classes(self, *_: Any, **__: Any) -> NoReturn:
        """Refuse, and say why."""
        raise combining.refusal(self._variant, combining.UPDATE)

    without_classes = with_classes


def adopt(model: CellClassifier, cells: Cells, classes: Array, gamma: float, n_rows: int) -> None:
    """Make a model fitted, given its cells."""
    model._fitted, model.classes_ = cells, classes
    model.gamma_, model.n_samples_fit_ = gamma, n_rows


def cells_of(model: CellClassifier) -> Cells:
    """Give a fitted model's cells."""
    check_is_fitted(model)
    return model._fitted
