"""The classifier that may answer "unknown"."""

import copy
import warnings
from dataclasses import replace
from functools import cache, partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array, Matrix
from duelsvm.estimators.capabilities import Limit, Use, all_but
from duelsvm.estimators.inputs import read_sample
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.known_classes import Evidence, KnownClasses
from duelsvm.estimators.protocol import assemble, checked_rows, fitted_of, predictor_of, settings_of
from duelsvm.estimators.updating.growth import Growth
from duelsvm.estimators.updating.pairs import for_classes, with_parts
from duelsvm.estimators.wrapper import Wrapper
from duelsvm.pickling import public
from duelsvm.training.data.sample import Sample
from duelsvm.training.fitting import train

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


class _OpenSetPredictor:
    """Refuses the unfamiliar rows. Its scores and probabilities are of the known classes."""

    def __init__(self, known: KnownClasses, threshold: float, unknown_label: Any) -> None:
        self._known, self._threshold, self._unknown_label = known, threshold, unknown_label
        closed = predictor_of(known.svm)
        self.grades, self.decisions = closed.grades, closed.decisions
        self.probabilities, self.explain = closed.probabilities, closed.explain

    @property
    def answers(self) -> Array:
        classes, unknown = self._known.classes, np.array([self._unknown_label])
        kinds = {classes.dtype.kind, unknown.dtype.kind}
        if kinds == {"u", "i"} and classes.max() < 2**63:  # NumPy would make them floats.
            return np.concatenate([classes.astype(np.int64), unknown])
        dtype = None if kinds == {"U"} or kinds <= {"i", "f"} else object
        return np.concatenate([classes, unknown], dtype=dtype)

    def winners(self, X: Matrix) -> Array:
        winners, familiarity = self._known.judge(X)
        return np.where(familiarity < self._threshold, len(self._known.classes), winners)


@public
class OpenSetClassifier(Wrapper):
    """Gives `unknown_label` to rows that are unlike every class. It needs no such rows to learn.

    Only `predict` and `score` refuse rows. The scores, the probabilities and `explain` suppose
    that a row is of one of the known classes.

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

    _use = Use.OPEN_SET
    _own_limit = Limit(
        "An OpenSetClassifier",
        all_but(Use.SAVE, Use.UPDATE),
        "That would drop its threshold. Use its estimator_, or train without a reject rate.",
    )
    _fitted: KnownClasses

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
        self._settings()
        template = clone(self.estimator).set_params(probability=True, warm_start=False)
        template.cv = template.cv if self.cv is None else self.cv
        settings = settings_of(template)
        budget, sample = settings.budget(), read_sample(template, X, y, sample_weight, groups)
        _checked_unknown(self.unknown_label, sample.classes)
        (trained,) = train([settings], sample, budget)
        trained.warn_if_stopped(budget, stacklevel=2)
        every = np.ones(sample.n_classes, np.bool_)
        _warn_of_scarce(sample, every)
        read = partial(
            Evidence.out_of_fold,
            trained.of_fold,
            trained.plan.folds,
            sample,
            every,
            settings.n_jobs,
        )
        evidence, referee = read(), trained.parts.referee
        if referee.family.is_pairwise and len(referee.entrants) > 2 and len(evidence.weights):
            evidence = evidence.blended_against(read(as_strangers=True))
        self._adopt(KnownClasses(assemble(template, trained.parts), evidence))
        return self

    def _adopt(self, fitted: KnownClasses) -> None:
        self.unknown_label_ = _checked_unknown(self.unknown_label, fitted.classes)
        self.estimator_, self.threshold_ = fitted.svm, fitted.evidence.threshold(self.reject_rate)
        super()._adopt(fitted)

    def _costed(self, fitted: KnownClasses, costs: Array) -> KnownClasses:
        svm = assemble(fitted.svm, replace(fitted_of(fitted.svm), costs=costs))
        return replace(fitted, svm=svm)

    def _has_probabilities(self) -> bool:
        return True

    def _check_rows(self, X: Any) -> Matrix:
        return checked_rows(self.estimator_, X)

    def _predictor(self) -> Any:
        return _OpenSetPredictor(self._fitted, self.threshold_, self.unknown_label_)

    @property
    def gamma_(self) -> float:
        """The gamma in use."""
        return self.estimator_.gamma_

    @property
    def n_samples_fit_(self) -> int:
        """The rows that it was fitted on."""
        return self._fitted.svms[0].n_rows

    def score_samples(self, X: Any) -> Array:
        """Say how familiar each row is. A typical known row has 0, and strangers are lower."""
        X = checked_rows(self, X)
        return self._fitted.judge(X)[1]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy. A row whose label is no known class is right if it is refused."""
        winners = predictor_of(self).winners(self._check_rows(X))
        y = column_or_1d(np.asarray(y, object))
        check_consistent_length(winners, y, sample_weight)
        place = {label: number for number, label in enumerate(self.classes_.tolist())}
        truth = [place.get(label, len(place)) for label in y]
        return float(np.average(winners == truth, weights=sample_weight))

    def _changed(self, svm: KernelClassifier, evidence: Evidence) -> Self:
        other: Self = copy.copy(self).set_params(
            estimator=for_classes(self.estimator, svm.classes_)
        )
        other.cv = self.cv if isinstance(self.cv, int) else None
        usual, known = _checked_unknown(self.unknown_label, svm.classes_), svm.classes_.tolist()
        if usual != self.unknown_label_ and self.unknown_label_ not in known:
            other.unknown_label = self.unknown_label_  # The usual one may be a removed class's.
        return assemble(other, KnownClasses(svm, evidence))

    def with_classes(self, X_new: Any, y_new: Any, old: tuple[Any, Any] | None = None) -> Self:
        """Give a model with more classes, as `SVC.with_classes` does, and set its threshold."""
        check_is_fitted(self)
        growth = Growth(self.estimator_, X_new, y_new, old, keep_folds=True)
        sample, is_new = growth.pool.sample, ~growth.pool.is_old
        _checked_unknown(self.unknown_label, sample.classes)
        _warn_of_scarce(sample, is_new)
        read = partial(
            Evidence.out_of_fold, folds=growth.folds, sample=sample, n_jobs=self.estimator_.n_jobs
        )
        grown = cache(growth.parts)
        before = read(lambda _: self._fitted.svms[0], is_wanted=~is_new)
        evidence = self._fitted.evidence.renumbered(self.classes_, sample.classes)
        evidence = evidence.aged(before, read(grown, is_wanted=~is_new))
        svm = with_parts(self.estimator_, growth.parts())
        return self._changed(svm, evidence.joined(read(grown, is_wanted=is_new)))

    def without_classes(self, labels: Any) -> Self:
        """Give a model without some classes, as `SVC.without_classes` does."""
        check_is_fitted(self)
        svm = self.estimator_.without_classes(labels)
        return self._changed(svm, self._fitted.evidence.renumbered(self.classes_, svm.classes_))
