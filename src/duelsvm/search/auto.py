"""The automatic model as a scikit-learn classifier. It is what ``duelsvm train`` fits.

Its `fit` has three steps: encode the table, search for a warp and a classifier
(`auto_search.py`), and fit it on all the warped rows.
"""

import copy
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral
from statistics import fmean
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array
from duelsvm.models.classifier import Classifier
from duelsvm.models.kernel_classifier import KernelClassifier
from duelsvm.models.summary import briefly, leading, what_matters
from duelsvm.models.svc import SVC
from duelsvm.models.table_model import Remembering, TablePipeline, with_encoder
from duelsvm.models.targets import training_labels
from duelsvm.models.validation import check_parameters
from duelsvm.pickling import PickledPlainly, public
from duelsvm.search.auto_search import AutoSearch, Choice
from duelsvm.search.baseline import fold_baselines
from duelsvm.search.grouping import grouped
from duelsvm.search.metrics import Metric
from duelsvm.search.out_of_fold import FoldModels
from duelsvm.search.rows import Rows, collected, take_rows
from duelsvm.search.trials import in_words
from duelsvm.table.encoder import AutoEncoder, TableEncoder
from duelsvm.table.labels import matched_accuracy
from duelsvm.table.pipeline import remember
from duelsvm.table.sparse import SparseEncoder
from duelsvm.table.unused import without_unused
from duelsvm.training.probabilities import OutOfFold
from duelsvm.training.sample import entrants_among
from duelsvm.training.splits import ForwardFolds, Split

AUTO_TUNES = "warp, kernel, C and gamma"


@dataclass(frozen=True)
class Tuning:
    """What a search chose, and by how much evidence."""

    params: dict[str, Any]
    scores: Array  # the chosen setting's, on each of the splits
    splits: list[Split]
    n_settings: int
    n_rows: int  # the rows that it went by: fewer than all, if it kept to a sample
    n_scored: float  # the held-out rows behind the scores
    n_skipped: int = 0  # the splits that were not needed, as the others held out enough rows

    def in_words(self, metric: Metric, rows: Rows, n_given: int, tuned: str) -> str:
        """Give its score, after the names of whatever was `tuned`. It was given so many rows."""
        name, split_by = how_scored(metric, rows)
        n_splits = len(self.splits)
        of_all = f" of {n_splits + self.n_skipped}" if self.n_skipped else ""
        how = f"cross-validated {name} ({n_splits}{of_all} folds{split_by})"
        if n_splits == 1:
            how = f"validated {name} (one split{split_by})"
        words = f"{metric.show(self.scores.mean())} {how}"
        if self.n_rows < n_given:
            words += f", measured on a sample of {self.n_rows:,} rows"
        return f"{tuned} over {self.n_settings} settings: {words}" if tuned else words


def how_scored(metric: Metric, rows: Rows) -> tuple[str, str]:
    """Give what a score of some rows is called, and " by group" or " by time" if they split so."""
    is_weighted = rows.weights is not None and metric.takes_weights()
    name = f"weighted {metric.words}" if is_weighted else metric.words
    if rows.groups is None or rows.is_by_copies:
        return name, ""
    return name, " by time" if rows.is_timed else " by group"


def fit_chosen(
    chosen: Classifier,
    given: Classifier,
    rows: Rows,
    params: dict[str, Any],
    out_of_fold: OutOfFold | None = None,
) -> None:
    """Make the last fit, on all the encoded rows. Ctrl-C still leaves the user its setting.

    Given what a search's folds taught, it needs no folds of its own for its probabilities.
    """
    if out_of_fold:
        chosen.set_params(probability=False)
    try:
        rows.fit(chosen)
    except KeyboardInterrupt as interruption:
        if params:
            interruption.add_note(f"The best setting was {in_words(params)}.")
        raise
    if out_of_fold:
        parts = chosen._svm._record
        errors = {"cv": out_of_fold.pair_errors} | parts.pair_errors
        chosen.set_params(probability=True)
        chosen._adopt(replace(parts, calibration=out_of_fold.calibration, pair_errors=errors))
    # Progress and forward folds were for these rows. The model keeps the parameters it was given.
    for svm in (chosen._svm, chosen._closed_set._svm):
        svm.set_params(verbose=given._svm.verbose, cv=given._svm.cv)


def _estimator_has(method: str) -> Any:
    return available_if(lambda model: hasattr(model._given_estimator, method))


@public
class AutoClassifier(Remembering, PickledPlainly, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learns from a raw table which columns matter, and where along each one, and tunes a model.

    The result is one ordinary `SVC` or `KernelLogistic` behind an encoder and a warp, so it saves,
    exports, compresses and gains classes as they do.

    Parameters
    ----------
    estimator : SVC, NPSVC, KernelLogistic, CellClassifier or OpenSetClassifier, default=None
        By default ``SVC(probability=True)``. Its kernel, C and gamma are chosen, and so is the
        loss of an `SVC`, which may become a `KernelLogistic`. All else is kept.
    scoring : str or callable, default=None
        A scorer of scikit-learn; it is given encoded rows. By default the held-out log-loss
        chooses, and accuracy is reported. The estimator's class weights count in both.
    cv : int, splitter or list of splits, default=None
        By default four folds. A count shuffles, stratifies, and keeps groups and the copies of a
        row together. For rows in order of time, give a `TimeSeriesSplit`.
    max_time : float, default=None
        About how many seconds it may take. The last fit always runs to its end.
    encoder : TableEncoder, default=None
        Says how to read the columns: which are categories or prose, which words stand for gaps,
        and how dates are written. Its `scale` is not used, as the scaling is chosen too.
    verbose : bool, default=False
        Whether to show progress.

    Attributes
    ----------
    pipeline_ : Pipeline
        The encoder, the warp and the classifier.
    best_params_ : dict
        The `loss`, `kernel`, `C`, `gamma` and any `class_weight`; the warp's `start`, and its
        `rounds` of reshaping by gradients.
    best_score_ : float
        The cross-validated score, for which each fold learned its own warp. It is NaN if there
        were too few rows, or no time, to try anything.
    feature_importances_ : ndarray of shape (n_features_in_,)
        How much each of the table's own columns matters. They add up to 1.
    out_of_fold_ : ndarray of shape (n_samples, n_classes)
        Each training row's probabilities, by a model that had not seen it. They are NaN for a row
        that no fold holds out. On over 4,000 rows they are worked out when they are first read.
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

    _may_use_cells = True  # A model that is to be compressed has to be a single SVM.
    _pipeline: TablePipeline
    _tuning: Tuning | None = None
    _out_of_fold: Array | None = None  # of the rows that had a label
    _fold_models: FoldModels | None = None  # until those have been worked out

    def __init__(
        self,
        estimator: Classifier | None = None,
        scoring: Any = None,
        cv: Any = None,
        max_time: float | None = None,
        encoder: TableEncoder | SparseEncoder | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.scoring = scoring
        self.cv = cv
        self.max_time = max_time
        self.encoder = encoder
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Encode the table, search, and fit the chosen model on all the rows.

        `X` is a pandas or Polars frame, an array or a sparse matrix. A table may have text, prose,
        dates and gaps. The others have a value for each row, and no split parts a group.
        """
        estimator = self._checked_estimator()
        X = self._checked_rows(X, reset=True)
        y, self._has_label = training_labels(y, X, getattr(self.encoder, "missing", ()))
        rows = self._labelled_rows(X, y, sample_weight, groups)
        entrants_among(np.bincount(rows.labels, rows.weights))  # refuses a single class

        encoder = self._new_encoder(X)
        features = encoder.fit_transform(rows.X)
        if isinstance(self.cv, Integral | None):  # Other splits are the user's own.
            rows = grouped(rows, getattr(encoder, "use", ()))
        rows = rows.with_features(features)

        search = AutoSearch(estimator, self.scoring, self.max_time, rows, encoder)
        verbose = bool(self.verbose or estimator._svm.verbose)
        choice = search.run(self.cv, verbose, self._may_use_cells)
        if choice.went_on_cells:
            warnings.warn(
                f"An exact fit of {len(rows):,} rows would take too long, so the model is fitted "
                "on cells.",
                stacklevel=2,
            )

        features, warp = without_unused(encoder, choice.warp, rows.X, choice.importances)
        rows = rows.with_features(warp.transform(features))
        choice.estimator._svm.verbose = verbose
        fit_chosen(choice.estimator, self._given_estimator, rows, choice.params, choice.out_of_fold)
        self._pipeline = with_encoder(encoder, choice.estimator, warp)

        self.best_params_ = choice.params
        self.best_score_ = float(choice.scores.mean())
        self._importances = choice.importances
        self.feature_importances_ = _by_column(choice.importances, encoder)
        self.n_features_in_ = len(self.feature_importances_)
        self._tuning = _tuning_of(choice)
        self._remember_training(rows, search.metric)
        self._remember_folds(choice)
        return self

    def _remember_training(self, rows: Rows, metric: Metric) -> None:
        """Give the pipeline what its summary is to say, which a saved model keeps too."""
        findings = {}
        importances = leading(self._importances)
        if self._tuning and not np.isnan(self.best_score_):
            findings["Tuned"] = self._tuning.in_words(metric, rows, len(rows), AUTO_TUNES)
        findings["Matters"] = what_matters(importances)
        if self._tuning and metric.is_named:
            with suppress(ValueError):  # A fold may have only one class to rate.
                baseline = metric.show(fmean(fold_baselines(metric, rows, self._tuning.splits)))
                findings["Baseline"] = f"{metric.constant_answer} gets {baseline} in the folds"
        if options := _options_in_words(self):
            findings["Options"] = options
        remember(
            self._pipeline,
            scoring=self.scoring if isinstance(self.scoring, str) else None,
            findings=findings,
            importances=importances,
            columns=briefly(getattr(self._pipeline[0], "_column_uses", {})),
        )

    def _remember_folds(self, choice: Choice) -> None:
        """Keep the out-of-fold probabilities or what can give them, and their quantiles."""
        self._out_of_fold = self._fold_models = None
        if choice.fold_models is None:
            return
        fold_models = choice.fold_models.calibrated_like(choice.estimator)
        if fold_models.are_complete:
            self._out_of_fold = fold_models.probabilities()
        else:
            self._fold_models = fold_models
        if hasattr(self, "predict_proba"):
            remember(self._pipeline, quantiles=fold_models.quantiles(self._out_of_fold))

    @property
    def _given_estimator(self) -> Classifier:
        return SVC(probability=True) if self.estimator is None else self.estimator

    def _checked_estimator(self) -> Classifier:
        """Check the parameters, and give a copy of the estimator that the search may change."""
        check_parameters("AutoClassifier", {"max_time": self.max_time, "verbose": self.verbose})
        if self.cv is not None:
            check_parameters("AutoClassifier", {"cv": self.cv})
        if not isinstance(getattr(self._given_estimator, "_svm", None), KernelClassifier):
            raise TypeError(f"estimator must be duelsvm's SVC or its kin, not {self.estimator!r}.")
        estimator: Classifier = clone(self._given_estimator)
        estimator._settings()
        is_forward = isinstance(self.cv, TimeSeriesSplit | ForwardFolds)
        if is_forward and isinstance(estimator._svm.cv, int):
            estimator._svm.cv = self.cv  # so that it calibrates on later rows too
        return estimator

    def _labelled_rows(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None, groups: ArrayLike | None
    ) -> Rows:
        """Skip the rows that have no label."""
        if self._has_label.all():
            return Rows.checked(X, y, sample_weight, groups)
        if isinstance(self.cv, Iterable | PredefinedSplit):
            raise ValueError("Some rows have no label. Leave them out before listing the splits.")
        check_consistent_length(X, y, sample_weight, groups)
        per_row = (None if it is None else np.asarray(it) for it in (y, sample_weight, groups))
        kept = np.flatnonzero(self._has_label)
        return Rows.checked(*(take_rows(it, kept) for it in (X, *per_row)))

    def _new_encoder(self, X: Any) -> TableEncoder | SparseEncoder:
        """Make an encoder that reads the columns as asked, and leaves the scaling to the warp."""
        given = self.encoder
        if given is None:
            given = SparseEncoder() if sp.issparse(X) else TableEncoder()
        if not isinstance(given, TableEncoder | SparseEncoder):
            raise TypeError(f"encoder must be a TableEncoder, not {given!r}.")
        kind = AutoEncoder if isinstance(given, TableEncoder) else SparseEncoder
        encoder = kind(**given.get_params() | {"scale": "none"})
        if isinstance(encoder, SparseEncoder):
            encoder._is_warped = True
        return encoder

    def _checked_rows(self, X: Any, reset: bool = False) -> Any:
        """Check a matrix. A table or a record is the encoder's to check, by its names."""
        X = collected(X)
        is_matrix = sp.issparse(X) or hasattr(X, "__array__")
        if hasattr(X, "columns") or not is_matrix:
            return X
        X = check_array(X, "csr", dtype=None, ensure_all_finite=sp.issparse(X), input_name="X")
        if not reset and X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but AutoClassifier is expecting "
                f"{self.n_features_in_} features as input."
            )
        return X

    @property
    def pipeline_(self) -> TablePipeline:
        """The encoder, the warp and the classifier."""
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

    @property
    def out_of_fold_(self) -> Array:
        """Each training row's probabilities, by a model that had not seen it."""
        check_is_fitted(self, "_pipeline")
        if self._fold_models:
            self._out_of_fold = self._fold_models.probabilities()
            self._fold_models = None
        if self._out_of_fold is None:
            raise AttributeError(
                "out_of_fold_ needs a fit that had the rows and the time to cross-validate, and "
                "the classes of that fit. On over 4,000 rows, read it before pickling the model."
            )
        probabilities = np.full((len(self._has_label), self._out_of_fold.shape[1]), np.nan)
        probabilities[self._has_label] = self._out_of_fold
        return probabilities

    def predict(self, X: Any) -> Array:
        """Classify raw rows."""
        return np.asarray(self.pipeline_.predict(self._checked_rows(X)))

    def decision_function(self, X: Any) -> Array:
        """Give the classes' scores, as `SVC` does."""
        return np.asarray(self.pipeline_.decision_function(self._checked_rows(X)))

    @_estimator_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Give calibrated probabilities of the classes."""
        return np.asarray(self.pipeline_.predict_proba(self._checked_rows(X)))

    @_estimator_has("score_samples")  # type: ignore[untyped-decorator]
    def score_samples(self, X: Any) -> Array:
        """Say how familiar each row is, as `OpenSetClassifier` does."""
        return np.asarray(self.pipeline_.score_samples(self._checked_rows(X)))

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Give the estimator's accuracy. In an open set, a refused stranger counts as right."""
        return matched_accuracy(y, self.predict(X), self.classes_, sample_weight)

    def with_costs(self, costs: dict[Any, float]) -> Self:
        """Do as `SVC.with_costs` does."""
        return self._with(self.pipeline_.with_costs(costs))

    def with_classes(
        self, X_new: Any, y_new: ArrayLike, old: tuple[Any, Any] | None = None
    ) -> Self:
        """Do as `SVC.with_classes` does, on raw rows. The encoding and the warp stay."""
        return self._with(self.pipeline_.with_classes(X_new, y_new, old))

    def without_classes(self, labels: ArrayLike) -> Self:
        """Do as `SVC.without_classes` does."""
        return self._with(self.pipeline_.without_classes(labels))

    def _with(self, pipeline: TablePipeline) -> Self:
        other: Self = copy.copy(self)
        other._pipeline = pipeline
        if not np.array_equal(pipeline.classes_, self.classes_):
            other._out_of_fold = other._fold_models = None
        return other

    def __getstate__(self) -> dict[str, Any]:
        # These hold the training table or its splits, which are no part of the model.
        return super().__getstate__() | {"_tuning": None, "_fold_models": None}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


def _tuning_of(choice: Choice) -> Tuning | None:
    if choice.fold_models is None:
        return None
    sides = [side for split in choice.splits for side in split]
    return Tuning(
        choice.params,
        choice.scores,
        list(choice.splits),
        n_settings=choice.n_tried,
        n_rows=len(np.unique(np.concatenate(sides))),
        n_scored=sum(len(test) for _, test in choice.splits),
        n_skipped=len(choice.fold_models.skipped),
    )


def _options_in_words(model: AutoClassifier) -> str:
    """List the parameters that were given, without a function's address or a split's rows."""
    words = []
    for name, value in model.get_params(deep=False).items():
        if value is not None and name != "verbose":
            is_listed = name == "cv" and isinstance(value, Iterable | PredefinedSplit)
            text = "your own splits" if is_listed else getattr(value, "__name__", repr(value))
            words.append(f"{name}={' '.join(text.split())}")
    return ", ".join(words)


def _by_column(importances: dict[str, float], encoder: TableEncoder | SparseEncoder) -> Array:
    """Give a share to each of the table's columns, which is 0 for those that were left out."""
    if isinstance(encoder, TableEncoder):
        return np.array([importances.get(name, 0.0) for name in encoder.file_columns_])
    shares = np.zeros(encoder.width_)
    shares[encoder.features_] = list(importances.values())
    return shares
