"""The classifier that may answer "unknown"."""

import copy
import warnings
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array, Matrix
from duelsvm.estimators import combining
from duelsvm.estimators.explanation import Explanation
from duelsvm.estimators.familiarity import Evidence, Witness
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.parts import assemble, take_apart
from duelsvm.estimators.updating.growth import Growth
from duelsvm.estimators.updating.pairs import for_classes
from duelsvm.estimators.updating.removal import remove_classes
from duelsvm.estimators.wrapper import Wrapper
from duelsvm.training.data.sample import Sample
from duelsvm.training.engine.budget import Budget
from duelsvm.training.jobs import build_machine
from duelsvm.training.trainer import Trainer

Model = TypeVar("Model", bound="OpenSetClassifier")
MIN_CLASS_ROWS = 3  # so that a fold which holds one out still has two


def _checked_unknown(label: Any, classes: Array) -> Any:
    known = classes.tolist()
    if label is None:
        is_number = isinstance(known[0], int | float)
        label = min(-1, known[0] - 1) if is_number else "unknown"
    if label in known:
        raise ValueError(
            f"The label for refused rows, {label!r}, is also a class. Choose another unknown label."
        )
    return label


def _warn_of_scarce(sample: Sample, is_wanted: Array) -> None:
    sizes = sample.by_class(sample.weights > 0)
    if scarce := sample.classes[is_wanted & (sizes > 0) & (sizes < MIN_CLASS_ROWS)].tolist():
        message = (
            f"{len(scarce):,} class(es), such as {scarce[0]!r}, have under {MIN_CLASS_ROWS} rows: "
            "too few to tell them from strangers. Their own rows may be refused. Give more."
        )
        warnings.warn(message, stacklevel=3)


class OpenSetClassifier(Wrapper):
    """Gives `unknown_label` to rows that are unlike every class. It needs no such rows to learn.

    Parameters
    ----------
    estimator : SVC or NPSVC
        With a built-in kernel. It is fitted with probabilities.
    reject_rate : float, default=0.05
        About this share of new rows from the known classes is refused too.
    unknown_label : str or number, default=None
        By default "unknown", or -1 if the classes are numbers (lower, if they go so low).
    cv : int, splitter or list of splits, default=None
        The folds for the threshold and the calibration; by default, the estimator's.

    Attributes
    ----------
    estimator_ : SVC or NPSVC
    classes_ : ndarray of shape (n_classes,)
        The known classes.
    unknown_label_ : str or number
    threshold_ : float
        Rows whose `score_samples` is below it are refused.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from duelsvm import SVC
    >>> from sklearn.datasets import load_iris
    >>> model = OpenSetClassifier(SVC()).fit(*load_iris(return_X_y=True))
    >>> model.predict([[5.0, 3.4, 1.5, 0.2], [1.0, 9.0, 1.0, 9.0]])
    array([ 0, -1])
    """

    _variant, _use = "open set", combining.OPEN_SET
    estimator_: KernelClassifier
    unknown_label_: Any
    threshold_: float
    _witness: Witness
    _evidence: Evidence

    def __init__(
        self, estimator: Any, reject_rate: float = 0.05, unknown_label: Any = None, cv: Any = None
    ) -> None:
        self.estimator = estimator
        self.reject_rate = reject_rate
        self.unknown_label = unknown_label
        self.cv = cv

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the estimator, and set the threshold from the folds that calibrate it.

        Parameters
        ----------
        X, y, sample_weight, groups
            As for `SVC`.

        Returns
        -------
        self
        """
        self._check_combination()
        svm: KernelClassifier = clone(self.estimator).set_params(probability=True, warm_start=False)
        svm.cv = svm.cv if self.cv is None else self.cv
        budget = Budget.starting_now(svm.n_jobs, svm.cache_size, svm.max_time, bool(svm.verbose))
        sample = svm._read_sample(X, y, sample_weight, groups)
        _checked_unknown(self.unknown_label, sample.classes)
        plan = svm._plan(sample)
        svm._adopt(plan, solution := Trainer(sample, budget).train(plan.job))
        if svm.fit_status_:
            warnings.warn(svm._early_stop(sample, plan.job, solution, budget), stacklevel=2)

        def model_of(fold: int) -> KernelClassifier:
            planes = solution.fold_planes[fold]
            machine = build_machine(sample.X, plan.job.kernel, solution.members, planes)
            n_support = np.bincount(sample.labels[machine.support], minlength=sample.n_classes)
            return assemble(svm, replace(take_apart(svm), machine=machine, n_support=n_support))

        every = np.ones(sample.n_classes, np.bool_)
        _warn_of_scarce(sample, every)
        return adopt(self, svm, Evidence.out_of_fold(model_of, plan.folds, sample, every))

    @property
    def _svms(self) -> list[KernelClassifier]:
        return [self.estimator_]

    @property
    def gamma_(self) -> float:
        """The gamma in use."""
        return self.estimator_.gamma_

    @property
    def n_samples_fit_(self) -> int:
        """The rows that it was fitted on."""
        return int(self.estimator_.shape_fit_[0])

    @property
    def _answers(self) -> Array:
        classes, unknown = self.classes_, np.array([self.unknown_label_])
        kinds = {classes.dtype.kind, unknown.dtype.kind}
        if kinds == {"u", "i"} and classes.max() < 2**63:  # NumPy would make them floats.
            return np.concatenate([classes.astype(np.int64), unknown])
        dtype = None if kinds == {"U"} or kinds <= {"i", "f"} else object
        return np.concatenate([classes, unknown], dtype=dtype)

    def _has_probabilities(self) -> bool:
        return True

    def _checked(self, X: Any) -> Matrix:
        check_is_fitted(self)
        return self.estimator_._checked(X)

    def _winners(self, X: Matrix) -> Array:
        winners, signs = self._witness.read(X)
        is_refused = self._evidence.familiarity(signs) < self.threshold_
        return np.where(is_refused, len(self.classes_), winners)

    def _grades(self, X: Matrix) -> Array:
        return self.estimator_._grades(X)

    def score_samples(self, X: Any) -> Array:
        """Say how familiar each row is. A typical known row has 0, and strangers are lower."""
        X = self._checked(X)
        return self._evidence.familiarity(self._witness.read(X)[1])

    def predict(self, X: Any) -> Array:
        """Classify rows, with `unknown_label_` for those whose score is below `threshold_`."""
        winners = self._winners(self._checked(X))
        return self._answers.take(winners)

    def decision_function(self, X: Any) -> Array:
        """Give the estimator's scores of the known classes."""
        check_is_fitted(self)
        return self.estimator_.decision_function(X)

    def predict_proba(self, X: Any) -> Array:
        """Give the probabilities of the known classes, supposing that a row is of one of them."""
        X = self._checked(X)
        return self.estimator_._probabilities(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy. A row whose label is no known class is right if it is refused."""
        winners, y = self._winners(self._checked(X)), column_or_1d(np.asarray(y, object))
        check_consistent_length(winners, y, sample_weight)
        place = {label: number for number, label in enumerate(self.classes_.tolist())}
        truth = [place.get(label, len(place)) for label in y]
        return float(np.average(winners == truth, weights=sample_weight))

    def explain(self, row: Any) -> Explanation:
        """List the duels behind the known class that a row is most like, even if it is refused."""
        check_is_fitted(self)
        return self.estimator_.explain(row)

    def _changed(self, svm: KernelClassifier, more: Evidence | None = None) -> Self:
        evidence = self._evidence.renumbered(self.classes_, svm.classes_)
        other: Self = copy.copy(self).set_params(
            estimator=for_classes(self.estimator, svm.classes_)
        )
        other.cv = self.cv if isinstance(self.cv, int) else None
        usual, known = _checked_unknown(self.unknown_label, svm.classes_), svm.classes_.tolist()
        if usual != self.unknown_label_ and self.unknown_label_ not in known:
            other.unknown_label = self.unknown_label_  # The usual one may be a removed class's.
        return adopt(other, svm, evidence.joined(more) if more else evidence)

    def with_classes(self, X_new: Any, y_new: Any, old: tuple[Any, Any] | None = None) -> Self:
        """Give a model with more classes, as `SVC.with_classes` does, and set its threshold."""
        check_is_fitted(self)
        growth = Growth(self.estimator_, X_new, y_new, old, keep_folds=True)
        sample, is_new = growth.pool.sample, ~growth.pool.is_old
        _checked_unknown(self.unknown_label, sample.classes)
        _warn_of_scarce(sample, is_new)
        more = Evidence.out_of_fold(growth.model, growth.folds, sample, is_new)
        return self._changed(growth.model(), more)

    def without_classes(self, labels: Any) -> Self:
        """Give a model without some classes, as `SVC.without_classes` does."""
        check_is_fitted(self)
        return self._changed(remove_classes(self.estimator_, labels))


def adopt(model: Model, svm: KernelClassifier, evidence: Evidence) -> Model:
    """Make a model fitted, given its calibrated estimator and the evidence for its threshold."""
    model.unknown_label_ = _checked_unknown(model.unknown_label, svm.classes_)
    model.estimator_, model.classes_, model._witness = svm, svm.classes_, Witness(svm)
    model._evidence, model.threshold_ = evidence, evidence.threshold(model.reject_rate)
    for name in ("n_features_in_", "feature_names_in_"):
        model.__dict__.pop(name, None)
        if hasattr(svm, name):
            setattr(model, name, getattr(svm, name))
    return model


def evidence_of(model: OpenSetClassifier) -> Evidence:
    """Give what a fitted model's threshold was set from."""
    check_is_fitted(model)
    return model._evidence
