"""The automatic model as a scikit-learn classifier."""

import copy
import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import TimeSeriesSplit
from sklearn.utils import check_array
from sklearn.utils.metaestimators import available_if

from duelsvm.core.arrays import Array
from duelsvm.models.kernel_classifier import KernelClassifier
from duelsvm.models.svc import SVC
from duelsvm.models.validation import check_parameters
from duelsvm.pickling import public
from duelsvm.search.rows import Rows
from duelsvm.search.stages import AutoSearch, Choice
from duelsvm.table.encoder import AutoEncoder
from duelsvm.table.intake import expecting_unfamiliar_rows
from duelsvm.table.pipeline import TablePipeline, with_encoder
from duelsvm.table.sparse import SparseEncoder
from duelsvm.training.sample import entrants_among

ON_CELLS = "An exact fit of {:,} rows would take too long, so the model is fitted on cells."


def _has_probabilities(model: "AutoClassifier") -> bool:
    return model.estimator is None or hasattr(model.estimator, "predict_proba")


def _by_column(choice: Choice, encoder: Any) -> Array:
    if isinstance(encoder, SparseEncoder):
        shares = np.zeros(encoder.width_)
        shares[encoder.features_] = list(choice.importances.values())
        return shares
    return np.array([choice.importances.get(name, 0.0) for name in encoder.file_columns_])


@public
class AutoClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learns from a raw table which columns matter, and where along each one, and tunes an SVM.

    The result is one ordinary SVM behind an encoder and a warp, so it saves, exports, compresses
    and gains classes as an `SVC` does.

    Parameters
    ----------
    estimator : SVC, NPSVC, CellClassifier or OpenSetClassifier, default=None
        By default ``SVC(probability=True)``. Its kernel, C and gamma are chosen; all else is kept.
    scoring : str or callable, default=None
        A scorer of scikit-learn; it is given encoded rows. By default it is accuracy, in which
        the estimator's class weights count.
    cv : int, splitter or list of splits, default=None
        By default four folds. A count shuffles, stratifies and keeps groups whole. For rows in
        order of time, give a `TimeSeriesSplit`.
    max_time : float, default=None
        About how many seconds it may take. The last fit always runs to its end.

    Attributes
    ----------
    pipeline_ : Pipeline
        The encoder, the warp and the SVM.
    best_params_ : dict
        The `kernel`, `C`, `gamma` and any `class_weight`; the warp's `start`, and its `rounds` of
        learning.
    best_score_ : float
        The cross-validated score, for which each fold learned its own warp. It is NaN if there
        were too few rows, or no time, to try anything.
    feature_importances_ : ndarray of shape (n_features_in_,)
        How much each of the table's own columns matters. They add up to 1.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> frame, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = AutoClassifier().fit(frame, y)
    >>> frame.columns[model.feature_importances_.argmax()][:5]
    'petal'
    """

    # Under metadata routing, groups that are meant for an outer splitter must not be an error.
    __metadata_request__fit: ClassVar = {"groups": False}

    def __init__(
        self,
        estimator: Any = None,
        scoring: Any = None,
        cv: Any = None,
        max_time: float | None = None,
    ) -> None:
        self.estimator = estimator
        self.scoring = scoring
        self.cv = cv
        self.max_time = max_time

    def _checked_estimator(self) -> Any:
        check_parameters("AutoClassifier", {"max_time": self.max_time})
        if self.cv is not None:
            check_parameters("AutoClassifier", {"cv": self.cv})
        estimator = SVC(probability=True) if self.estimator is None else self.estimator
        if not isinstance(getattr(estimator, "_svm", None), KernelClassifier):
            raise TypeError(f"estimator must be duelsvm's SVC or NPSVC, not {estimator!r}.")
        (estimator := clone(estimator))._settings()
        if isinstance(self.cv, TimeSeriesSplit) and isinstance(estimator._svm.cv, int):
            estimator._svm.cv = self.cv  # so that it calibrates on later rows too
        return estimator

    def _checked(self, X: Any, reset: bool) -> Any:
        """Check a matrix. A table or a record is the encoder's to check, by its names."""
        if hasattr(X, "columns") or not (sp.issparse(X) or hasattr(X, "__array__")):
            return X
        X = check_array(X, "csr", dtype=None, ensure_all_finite=sp.issparse(X), input_name="X")
        if not reset and X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but AutoClassifier is expecting "
                f"{self.n_features_in_} features as input."
            )
        return X

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Encode the table, search, and fit the chosen SVM on all the rows.

        Parameters
        ----------
        X : pandas or Polars frame, array-like or sparse matrix of shape (n_samples, n_columns)
            A table may have text, prose, dates and gaps.
        y, sample_weight, groups : array-like of shape (n_samples,)
            No split parts a group.

        Returns
        -------
        self
        """
        estimator, X = self._checked_estimator(), self._checked(X, reset=True)
        rows = Rows.checked(X, y, sample_weight, groups)
        entrants_among(np.bincount(rows.labels, rows.weights))
        encoder = (SparseEncoder if sp.issparse(X) else AutoEncoder)("none").fit(X)
        with expecting_unfamiliar_rows():
            rows = replace(rows, X=encoder.transform(X))
        search = AutoSearch(estimator, self.scoring, self.max_time, rows, encoder)
        choice = search.run(self.cv, bool(estimator._svm.verbose))
        if choice.went_on_cells:
            warnings.warn(ON_CELLS.format(len(rows.labels)), stacklevel=2)
        fitted = replace(rows, X=choice.warp.transform(rows.X)).fit(choice.estimator)
        self._pipeline = with_encoder(encoder, choice.finished(fitted), choice.warp)
        self.best_params_, self.best_score_ = choice.params, float(choice.scores.mean())
        self.feature_importances_ = _by_column(choice, encoder)
        self.n_features_in_ = len(self.feature_importances_)
        return self

    @property
    def pipeline_(self) -> TablePipeline:
        """The encoder, the warp and the SVM."""
        if not hasattr(self, "_pipeline"):
            raise NotFittedError("This AutoClassifier is not fitted yet. Call fit first.")
        return self._pipeline

    @property
    def classes_(self) -> Array:
        """The classes."""
        return np.asarray(self.pipeline_.classes_)

    @property
    def feature_names_in_(self) -> Array:
        """The columns' names, if they had any."""
        return np.asarray(self.pipeline_[0].feature_names_in_)

    def predict(self, X: Any) -> Any:
        """Classify raw rows."""
        return self.pipeline_.predict(self._checked(X, reset=False))

    def decision_function(self, X: Any) -> Any:
        """Give the classes' scores, as `SVC` does."""
        return self.pipeline_.decision_function(self._checked(X, reset=False))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """Give calibrated probabilities of the classes."""
        return self.pipeline_.predict_proba(self._checked(X, reset=False))

    def _with(self, pipeline: TablePipeline) -> Self:
        other: Self = copy.copy(self)
        other._pipeline = pipeline
        return other

    def with_costs(self, costs: Any) -> Self:
        """Do as `SVC.with_costs` does."""
        return self._with(self.pipeline_.with_costs(costs))

    def with_classes(self, X_new: Any, y_new: Any, old: Any = None) -> Self:
        """Do as `SVC.with_classes` does, on raw rows. The encoding and the warp stay."""
        return self._with(self.pipeline_.with_classes(X_new, y_new, old))

    def without_classes(self, labels: Any) -> Self:
        """Do as `SVC.without_classes` does."""
        return self._with(self.pipeline_.without_classes(labels))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags
