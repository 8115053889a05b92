"""The classifier that may answer "unknown".

An RBF duel accepts unbounded regions, so a stranger may well win all the duels of some class. A
row's familiarity therefore blends two signs, each in units of its own spread: how sure the model
is, and how near the row lies to a support vector of the class that it chose. Either alone fails on
some kinds of data.

The threshold and the blend both come from out-of-fold rows of the known classes. For the blend,
those rows play strangers too: without its own class's duels, a held-out row is one.
"""

import copy
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.metrics import roc_auc_score
from sklearn.utils import check_consistent_length, column_or_1d

from duelsvm.core.arrays import Array, Matrix, batches, starts_of
from duelsvm.core.machine.model import Machine
from duelsvm.lazy import computed_once
from duelsvm.models.classifier import Classifier, assemble, require
from duelsvm.models.kernel_classifier import KernelClassifier, LabelledRows
from duelsvm.models.limits import Limit, Use, all_but
from duelsvm.models.prediction import DuelPredictor
from duelsvm.models.validation import CV, PerRow, check_parameters, read_sample
from duelsvm.native.threads import count_threads, map_in_threads
from duelsvm.pickling import public
from duelsvm.training.fitting import train
from duelsvm.training.parts import Parts
from duelsvm.training.sample import Sample
from duelsvm.training.settings import Settings
from duelsvm.training.splits import Fold, stratified_sample

MAX_ROWS = 4000  # of evidence from one fit: its 5% quantile is then good to a third of a point
MIN_CLASS_ROWS = 3  # so that a fold which holds one out still has two
VALUES_AT_ONCE = 2**22
CHUNK_ROWS = 512
EVEN = 0.5
BLENDS = (EVEN, 0.35, 0.65, 0.2, 0.8, 0.05, 0.95)  # Of equals, the first is taken.
LOST = 1e3  # a score that no sigmoid doubts

Label = str | float


class SignReader:
    """Reads the two signs of familiarity from a calibrated model."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._distances_to_class = [
            Machine.of_distances(parts.machine.vectors[start:stop])
            for start, stop in pairwise(starts_of(parts.n_support))
        ]

    def _distances(self, X: Matrix, winners: Array, n_jobs: int | None) -> Array:
        """Give each row's distance from the nearest support vector of its winning class."""
        # Each chunk has rows of one class, and not too many.
        order = np.argsort(winners, kind="stable")
        class_starts = np.flatnonzero(np.diff(winners[order])) + 1
        cuts = np.union1d(class_starts, np.arange(CHUNK_ROWS, len(order), CHUNK_ROWS))
        squares = np.zeros(len(winners))

        def measure(rows: Array) -> None:
            machine = self._distances_to_class[winners[rows[0]]]
            if machine.n_duels:
                squares[rows] = machine.exact.scores(X[rows]).min(axis=1)

        map_in_threads(measure, np.split(order, cuts), count_threads(n_jobs))
        return np.asarray(np.sqrt(np.maximum(squares, 0)))

    def read(
        self, X: Matrix, n_jobs: int | None, left_out: Array | None = None
    ) -> tuple[Array, Array]:
        """Give each checked row's class as a number, and signs of shape (n_rows, 2).

        The signs are the largest probability, and the distance with a minus. `left_out` gives each
        row a class that the model is to ignore.
        """
        parts, calibration = self._parts, self._parts.calibration
        predictor = DuelPredictor(parts, parts.classes, n_jobs)
        values_a_row = len(parts.classes) if left_out is None else parts.machine.n_duels
        winners = np.empty(X.shape[0], np.intp)
        confidence = np.empty(X.shape[0])
        for rows in batches(X.shape[0], VALUES_AT_ONCE // values_a_row):
            if left_out is None or calibration is None:
                probabilities = predictor.probabilities(X[rows])
            else:
                # A class that loses all its duels is as if it were not there.
                first, second = np.triu_indices(len(parts.classes), 1)
                scores = predictor.map_scores(X[rows])
                scores[first == left_out[rows, None]] = -LOST
                scores[second == left_out[rows, None]] = LOST
                probabilities = calibration.probabilities(parts.referee, scores)
            confidence[rows] = probabilities.max(axis=1)
            if parts.costs is not None:
                winners[rows] = (probabilities * parts.costs).argmax(axis=1)
            elif left_out is None and calibration and not calibration.follows_winner:
                winners[rows] = predictor.winners(X[rows])
            else:
                winners[rows] = probabilities.argmax(axis=1)
        return winners, np.column_stack([confidence, -self._distances(X, winners, n_jobs)])


@dataclass(frozen=True, eq=False)
class Evidence:
    """The signs of known classes' rows, as read by models that had not seen those rows."""

    signs: Array
    labels: Array
    weights: Array
    blend: float = EVEN  # the first sign's share in the familiarity

    @classmethod
    def out_of_fold(
        cls,
        sample: Sample,
        folds: Sequence[Fold],
        n_jobs: int | None,
        model_of_fold: Callable[[int], Parts],
        is_wanted: Array,
        as_strangers: bool = False,
    ) -> "Evidence":
        """Read the held-out rows of the classes that `is_wanted` marks, by their folds' models."""
        held_out = np.array([fold.held_out for fold in folds]) * is_wanted[sample.labels]
        # To a fold that holds out a whole class, its rows are strangers.
        is_known = np.array([sample.by_class(fold.weights) > 0 for fold in folds])[:, sample.labels]
        if (held_out * is_known).any():
            held_out = held_out * is_known
        fold_of, rows = held_out.nonzero()

        # Keep a sample of them, class by class, with the weight of them all.
        labels = sample.labels[rows]
        kept = stratified_sample(labels, MAX_ROWS) if len(rows) > MAX_ROWS else np.arange(len(rows))
        kept = kept[np.argsort(labels[kept], kind="stable")]
        stands_for = np.bincount(labels)[labels[kept]] / np.bincount(labels[kept])[labels[kept]]
        fold_of, rows, labels = fold_of[kept], rows[kept], labels[kept]

        signs = np.empty((len(rows), 2))
        for fold in np.unique(fold_of).tolist():
            in_fold = fold_of == fold
            left_out = labels[in_fold] if as_strangers else None
            reader = SignReader(model_of_fold(fold))
            _, signs[in_fold] = reader.read(sample.X[rows[in_fold]], n_jobs, left_out)
        return cls(signs, labels, held_out[fold_of, rows] * stands_for)

    def blended_against(self, strangers: "Evidence") -> "Evidence":
        """Take the blend that best tells these rows from strangers."""
        both = self.joined(strangers)
        is_known = np.arange(len(both.signs)) < len(self.signs)

        def auc(candidate: Evidence) -> float:
            scores = candidate.familiarity(both.signs)
            return float(roc_auc_score(is_known, scores, sample_weight=both.weights))

        return max((replace(self, blend=blend) for blend in BLENDS), key=auc)

    def discounted(self, before: "Evidence", after: "Evidence") -> "Evidence":
        """Lower the probabilities, as new classes have lowered those of other rows.

        The rows behind these signs are gone. So each takes the factor of a random row of its class,
        which was read both `before` and `after` the classes were added.
        """
        factors = np.minimum(1, after.signs[:, 0] / before.signs[:, 0])
        signs = self.signs.copy()
        for label in np.intersect1d(self.labels, before.labels):
            is_own = self.labels == label
            order = np.random.default_rng(len(signs)).permutation(is_own.sum())
            signs[is_own, 0] *= np.resize(factors[before.labels == label], len(order))[order]
        return replace(self, signs=signs)

    def renumbered(self, old: Array, new: Array) -> "Evidence":
        """Go from one list of classes to another, without the rows of those that are gone."""
        stays = np.isin(old, new)[self.labels]
        labels = new.searchsorted(old[self.labels[stays]])
        return Evidence(self.signs[stays], labels, self.weights[stays], self.blend)

    def joined(self, other: "Evidence") -> "Evidence":
        """Add more rows."""
        signs = np.concatenate([self.signs, other.signs])
        labels = np.concatenate([self.labels, other.labels])
        return Evidence(signs, labels, np.concatenate([self.weights, other.weights]), self.blend)

    @computed_once
    def _mean_and_spread(self) -> tuple[Array, Array]:
        if not len(self.weights):
            return np.zeros(2), np.ones(2)
        mean = np.average(self.signs, axis=0, weights=self.weights)
        spread = np.sqrt(np.average((self.signs - mean) ** 2, axis=0, weights=self.weights))
        return mean, np.where(spread > 1e-9 * np.abs(mean), spread, 1)

    def familiarity(self, signs: Array) -> Array:
        """Blend each row's two signs into one score, which is 0 for a typical known row."""
        mean, spread = self._mean_and_spread
        return np.asarray(((signs - mean) / spread * [self.blend, 1 - self.blend]).sum(axis=1) * 2)

    def threshold(self, reject_rate: float) -> float:
        """Give the score below which that share of these rows lies."""
        if not (reject_rate and len(self.weights)):
            return -np.inf
        scores = self.familiarity(self.signs)
        return float(np.quantile(scores, reject_rate, weights=self.weights, method="inverted_cdf"))


@dataclass(frozen=True, eq=False)
class KnownClasses:
    """The record of an open-set model: a calibrated SVM, and the evidence for its threshold."""

    svm: KernelClassifier
    evidence: Evidence

    @property
    def svms(self) -> list[Parts]:
        """The SVMs that make up the model."""
        return [self.svm._record]

    @property
    def classes(self) -> Array:
        """The known classes."""
        return self.svm.classes_

    @property
    def costs(self) -> Array | None:
        """What missing each class costs, if the model answers by costs."""
        return self.svm._costs

    @property
    def feature_names(self) -> Array | None:
        """The columns' names, if they had any."""
        return self.svm._record.feature_names

    @property
    def shape_fit(self) -> tuple[int, ...]:
        """The shape of the training data."""
        return self.svm._record.shape_fit

    @computed_once
    def _reader(self) -> SignReader:
        return SignReader(self.svm._record)

    def classify(self, X: Matrix) -> tuple[Array, Array]:
        """Give each checked row's known class as a number, and its familiarity."""
        winners, signs = self._reader.read(X, self.svm.n_jobs)
        return winners, self.evidence.familiarity(signs)


def _unknown_label(label: Label | None, classes: Array) -> Label:
    """Give the label for refused rows, by default if need be. It must not be a class."""
    known = classes.tolist()
    if label is None:
        label = min(-1, known[0] - 1) if isinstance(known[0], int | float) else "unknown"
    if label in known:
        raise ValueError(
            f"The label for refused rows, {label!r}, is also a class. Choose another unknown label."
        )
    return label


def _warn_of_small_classes(sample: Sample, is_wanted: Array) -> None:
    sizes = sample.by_class(sample.weights > 0)
    small = sample.classes[is_wanted & (sizes > 0) & (sizes < MIN_CLASS_ROWS)].tolist()
    if small:
        message = (
            f"{len(small):,} class(es), such as {small[0]!r}, have under {MIN_CLASS_ROWS} rows: "
            "too few to tell them from strangers. Their own rows may be refused. Give more."
        )
        warnings.warn(message, stacklevel=3)


class OpenSetPredictor:
    """A `Predictor` that refuses unfamiliar rows. Only its winners differ from the SVM's own."""

    def __init__(self, known: KnownClasses, threshold: float, unknown_label: Label) -> None:
        self._known = known
        self._threshold = threshold
        self._unknown_label = unknown_label
        closed_set = known.svm._predictor
        self.grades = closed_set.grades
        self.decisions = closed_set.decisions
        self.probabilities = closed_set.probabilities
        self.explain = closed_set.explain

    @property
    def answers(self) -> Array:
        """The classes and then the unknown label, in a type that changes none of them."""
        classes = self._known.classes
        unknown = np.array([self._unknown_label])
        kinds = {classes.dtype.kind, unknown.dtype.kind}
        if kinds == {"u", "i"} and classes.max() < 2**63:  # NumPy would make them floats.
            return np.concatenate([classes.astype(np.int64), unknown])
        dtype = None if kinds == {"U"} or kinds <= {"i", "f"} else object
        return np.concatenate([classes, unknown], dtype=dtype)

    def winners(self, X: Matrix) -> Array:
        """Give each row's place among the answers."""
        winners, familiarity = self._known.classify(X)
        return np.where(familiarity < self._threshold, len(self._known.classes), winners)


@public
class OpenSetClassifier(MetaEstimatorMixin, Classifier):  # type: ignore[misc]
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

    _record: KnownClasses

    def __init__(
        self,
        estimator: KernelClassifier,
        reject_rate: float = 0.05,
        unknown_label: Label | None = None,
        cv: CV = None,
    ) -> None:
        self.estimator = estimator
        self.reject_rate = reject_rate
        self.unknown_label = unknown_label
        self.cv = cv

    def _settings(self) -> Settings:
        check_parameters(type(self).__name__, vars(self))
        require(self.estimator, Use.OPEN_SET)
        return self.estimator._settings()

    def _limits(self) -> Iterable[Limit]:
        advice = (
            "That would drop its threshold. Use its estimator_, or train without a reject rate."
        )
        yield Limit("An OpenSetClassifier", all_but(Use.SAVE, Use.UPDATE), advice)
        svm = self._closed_set if self.__sklearn_is_fitted__() else self.estimator
        yield from svm._limits()

    def _check_rows(self, X: ArrayLike) -> Matrix:
        return self._closed_set._check_rows(X)

    @property
    def _predictor(self) -> OpenSetPredictor:
        return OpenSetPredictor(self._record, self.threshold_, self.unknown_label_)

    @property
    def _svm(self) -> KernelClassifier:
        return self.estimator

    @property
    def _closed_set(self) -> KernelClassifier:
        return self._record.svm

    def _adopt(self, fitted: KnownClasses) -> None:
        self.unknown_label_ = _unknown_label(self.unknown_label, fitted.classes)
        super()._adopt(fitted)
        self.estimator_ = fitted.svm
        self.threshold_ = fitted.evidence.threshold(self.reject_rate)
        self.n_features_in_ = fitted.shape_fit[1]

    def _record_with_costs(self, costs: Array) -> KnownClasses:
        svm = self._closed_set
        return replace(self._record, svm=assemble(svm, svm._record_with_costs(costs)))

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: PerRow = None, *, groups: PerRow = None
    ) -> Self:
        """Fit as `SVC.fit` does, and set the threshold from the folds that calibrate the model."""
        self._settings()
        template = clone(self.estimator).set_params(probability=True, warm_start=False)
        if self.cv is not None:
            template.cv = self.cv
        settings = template._settings()
        budget = settings.budget()
        sample = read_sample(template, X, y, sample_weight, groups)
        _unknown_label(self.unknown_label, sample.classes)  # fails now, and not after training
        (trained,) = train([settings], sample, budget)
        trained.warn_if_stopped(budget, stacklevel=2)

        all_classes = np.ones(sample.n_classes, np.bool_)
        _warn_of_small_classes(sample, all_classes)
        read = partial(Evidence.out_of_fold, sample, trained.plan.folds, settings.n_jobs)
        evidence = read(trained.of_fold, all_classes)
        # A class can be left out only if no other duel has seen it, and two classes remain.
        referee = trained.parts.referee
        if referee.family.is_pairwise and len(referee.entrants) > 2 and len(evidence.weights):
            strangers = read(trained.of_fold, all_classes, as_strangers=True)
            evidence = evidence.blended_against(strangers)
        self._adopt(KnownClasses(assemble(template, trained.parts), evidence))
        return self

    @property
    def gamma_(self) -> float:
        """The gamma in use."""
        return self.estimator_.gamma_

    @property
    def n_samples_fit_(self) -> int:
        """The rows that it was fitted on."""
        return self._closed_set._record.n_rows

    def score_samples(self, X: ArrayLike) -> Array:
        """Say how familiar each row is. A typical known row has 0, and strangers are lower."""
        _, familiarity = self._record.classify(self._check_rows(X))
        return familiarity

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: PerRow = None) -> float:
        """Give the accuracy. A row whose label is no known class is right if it is refused."""
        winners = self._predictor.winners(self._check_rows(X))
        place = {label: number for number, label in enumerate(self.classes_.tolist())}
        truth = [place.get(label, len(place)) for label in column_or_1d(np.asarray(y, object))]
        check_consistent_length(winners, truth, sample_weight)
        weights = None if sample_weight is None else np.asarray(sample_weight)
        return float(np.average(winners == truth, weights=weights))

    def with_classes(
        self, X_new: ArrayLike, y_new: ArrayLike, old: LabelledRows | None = None
    ) -> Self:
        """Give a model with more classes, as `SVC.with_classes` does, and set its threshold."""
        svm = self._closed_set
        new_duels = svm._train_new_duels(X_new, y_new, old, keep_folds=True)
        sample, is_old = new_duels.rows.sample, new_duels.rows.is_old
        _unknown_label(self.unknown_label, sample.classes)
        _warn_of_small_classes(sample, ~is_old)

        # The old evidence stays, less what the new classes take from it, and theirs is added.
        read = partial(Evidence.out_of_fold, sample, new_duels.folds, svm.n_jobs)
        grown_of_fold = cache(new_duels.parts)
        before = read(lambda _: svm._record, is_old)
        after = read(grown_of_fold, is_old)
        evidence = self._record.evidence.renumbered(self.classes_, sample.classes)
        evidence = evidence.discounted(before, after).joined(read(grown_of_fold, ~is_old))
        return self._around(svm._with_parts(new_duels.parts()), evidence)

    def without_classes(self, labels: ArrayLike) -> Self:
        """Give a model without some classes, as `SVC.without_classes` does."""
        svm = self._closed_set.without_classes(labels)
        return self._around(svm, self._record.evidence.renumbered(self.classes_, svm.classes_))

    def _around(self, svm: KernelClassifier, evidence: Evidence) -> Self:
        """Give a model like this one, around an SVM that has other classes."""
        template = copy.copy(self)
        template.estimator = self.estimator._for_classes(svm.classes_)
        if not isinstance(self.cv, int):
            template.cv = None
        # The default label follows the classes, and might become that of a removed one.
        would_change = _unknown_label(self.unknown_label, svm.classes_) != self.unknown_label_
        if would_change and self.unknown_label_ not in svm.classes_.tolist():
            template.unknown_label = self.unknown_label_
        return assemble(template, KnownClasses(svm, evidence))
