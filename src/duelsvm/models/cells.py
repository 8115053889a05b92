"""The classifier that fits one exact model to each cell of the space.

`cell_models.py` fits the cells and predicts by them, and `cells_on_dask.py` does so for a Dask
collection. Dask is slow to import, so that waits until such a collection is given.
"""

import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import PredefinedSplit
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array
from duelsvm.models import CELL_SIZE
from duelsvm.models.cell_models import CellPredictor, Cells, fit_sample
from duelsvm.models.classifier import Classifier, has_probabilities, require
from duelsvm.models.kernel_classifier import KernelClassifier
from duelsvm.models.limits import Limit, Use, all_but
from duelsvm.models.prediction import Predictor, under_costs
from duelsvm.models.validation import PerRow, check_parameters, read_sample
from duelsvm.pickling import public
from duelsvm.training.settings import Settings

_LIMIT = Limit(
    "A CellClassifier", all_but(Use.SAVE), "It is many models. Train one, without cells."
)


@public
class CellClassifier(MetaEstimatorMixin, Classifier):  # type: ignore[misc]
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

    _record: Cells

    def __init__(self, estimator: KernelClassifier, cell_size: int = CELL_SIZE) -> None:
        self.estimator = estimator
        self.cell_size = cell_size

    def _settings(self) -> Settings:
        check_parameters(type(self).__name__, vars(self))
        require(self.estimator, Use.CELLS)
        settings = self.estimator._settings()
        if settings.decision_function_shape == "ovo":
            raise ValueError(
                "Cells play different pairs, so they have no decision_function_shape='ovo'."
            )
        cv = settings.cv
        is_splitter = hasattr(cv, "split") and not isinstance(cv, PredefinedSplit)
        if not (is_splitter or cv is None or isinstance(cv, Integral)):
            raise ValueError("Each cell splits its own rows, so cv must be a count or a splitter.")
        return settings

    def _limits(self) -> Iterable[Limit]:
        return [_LIMIT, *self.estimator._limits()]

    def _has_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    @property
    def _predictor(self) -> Predictor:
        predictor = CellPredictor(self._record, self.classes_, self._svm.strategy, self._svm.n_jobs)
        return under_costs(predictor, self._costs)

    @property
    def _svm(self) -> KernelClassifier:
        return self.estimator

    def _adopt(self, fitted: Cells) -> None:
        super()._adopt(fitted)
        self.gamma_ = fitted.gamma
        self.n_samples_fit_, self.n_features_in_ = fitted.shape_fit

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: PerRow = None, *, groups: PerRow = None
    ) -> Self:
        """Cut the rows into cells and train them: on all cores, or on Dask's workers.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_samples, n_features)
            No process holds all the rows of a Dask collection.
        y, sample_weight, groups : array-like of shape (n_samples,)
            As for `SVC`. With a Dask `X` they may be Dask collections too, but there are no groups.
        """
        settings = self._settings()
        if hasattr(X, "__dask_graph__"):
            from duelsvm.models.cells_on_dask import fit_collection

            fitted = fit_collection(self, X, y, sample_weight, groups)
        else:
            sample = read_sample(self.estimator, X, y, sample_weight, groups)
            fitted = fit_sample(settings, self.cell_size, sample)
        self._adopt(fitted)
        n_stopped = sum(parts.fit_status for parts in fitted.svms)
        if n_stopped:
            message = (
                f"The solver stopped short of tol in {n_stopped:,} of {len(fitted.cells):,} "
                "cells. Scale the features, lower C, or raise max_iter or max_time."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    @property
    def cell_sizes_(self) -> Array:
        """The rows that each cell trained on."""
        return np.array([cell.n_rows for cell in self._record.cells])

    def _answer(self, method: str, X: ArrayLike) -> Any:
        """Call the base class's method: at once, or lazily on each block of a Dask collection."""
        if not hasattr(X, "__dask_graph__"):
            return getattr(super(), method)(X)
        from duelsvm.models.cells_on_dask import map_blocks

        check_is_fitted(self)
        return map_blocks(self, method, X)

    def predict(self, X: ArrayLike) -> Any:
        """Classify each row by its cell. A Dask collection gives one, and nothing is computed."""
        return self._answer("predict", X)

    def decision_function(self, X: ArrayLike) -> Any:
        """Give scores as `SVC` does. A class that a row's cell lacks is far below the others.

        With two classes, a cell that has only one of them gives 1 or -1.
        """
        return self._answer("decision_function", X)

    @available_if(has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Any:
        """Give each cell's calibrated probabilities, with 0 for the classes that it lacks."""
        return self._answer("predict_proba", X)

    def with_classes(self, *_: object, **__: object) -> None:
        """Refuse, and say why."""
        _LIMIT.check(Use.UPDATE)

    without_classes = with_classes
