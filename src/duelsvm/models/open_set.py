"""The classifier that may answer "unknown"."""

import copy
import warnings
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cache, partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array, Matrix, starts_of
from duelsvm.core.machine.model import Machine
from duelsvm.lazy import computed_once
from duelsvm.models.classifier import assemble
from duelsvm.models.kernel_classifier import KernelClassifier, Wrapper
from duelsvm.models.limits import Limit, Use, all_but
from duelsvm.models.prediction import DuelPredictor
from duelsvm.models.update import Growth, for_classes, with_parts
from duelsvm.models.validation import read_sample
from duelsvm.native.threads import count_threads, map_in_threads
from duelsvm.pickling import public
from duelsvm.training.fitting import train
from duelsvm.training.parts import Parts
from duelsvm.training.sample import Sample
from duelsvm.training.splits import Fold

# How familiar a row is, and where to draw the line, from out-of-fold rows of known classes.
#
# An RBF duel accepts unbounded regions, so a stranger may well win all the duels of some class. Two
# signs are blended, each in units of its own spread: how sure the model is, and how near the row
# lies to a support vector of the class that it chose. Either alone fails on some kinds of data, so
# the blend is chosen on the known classes: without its own class's duels, a held-out row is a
# stranger.


MAX_ROWS = 4000  # of evidence from one fit: its 5% quantile is then good to a third of a point
VALUES_AT_ONCE = 2**22
CHUNK_ROWS = 512
EVEN = 0.5
BLENDS = (EVEN, 0.35, 0.65, 0.2, 0.8, 0.05, 0.95)  # Of equals, the first is taken.
LOST = 1e3  # a score that no sigmoid doubts


class SignReader:
    """Reads the signs of familiarity from a calibrated model."""

    def __init__(self, parts: Parts) -> None:
        self._parts, spans = parts, pairwise(starts_of(parts.n_support))
        self._of_class = [Machine.of_distances(parts.machine.vectors[a:b]) for a, b in spans]

    def _distances(self, X: Matrix, winners: Array, n_jobs: int | None) -> Array:
        squares, order = np.zeros(len(winners)), np.argsort(winners, kind="stable")
        cuts = np.union1d(
            np.flatnonzero(np.diff(winners[order])) + 1,
            np.arange(CHUNK_ROWS, len(order), CHUNK_ROWS),
        )

        def measure(rows: Array) -> None:
            if (machine := self._of_class[winners[rows[0]]]).n_duels:
                squares[rows] = machine.exact.scores(X[rows]).min(axis=1)

        map_in_threads(measure, np.split(order, cuts), count_threads(n_jobs))
        return np.asarray(np.sqrt(np.maximum(squares, 0)))

    def _without(self, scores: Array, left_out: Array) -> Array:
        """Let one class of each row lose all its duels, which is as if they were not there."""
        first, second = np.triu_indices(len(self._of_class), 1)
        sides = (second == left_out[:, None]).astype(int) - (first == left_out[:, None])
        return np.where(sides, LOST * sides, scores)

    def read(
        self, X: Matrix, n_jobs: int | None, left_out: Array | None = None
    ) -> tuple[Array, Array]:
        """Give each checked row's class as a number, and its two signs."""
        parts, n_rows = self._parts, X.shape[0]
        predictor, calibration = DuelPredictor(parts, parts.classes, n_jobs), parts.calibration
        step = VALUES_AT_ONCE // (
            len(self._of_class) if left_out is None else parts.machine.n_duels
        )
        winners, signs = np.empty(n_rows, np.intp), np.empty((n_rows, 2))
        for span in (slice(at, at + step) for at in range(0, n_rows, step)):
            if left_out is None or calibration is None:
                probabilities = predictor.probabilities(X[span])
            else:
                scores = self._without(predictor.map_scores(X[span]), left_out[span])
                probabilities = calibration.probabilities(parts.referee, scores)
            signs[span, 0], winners[span] = probabilities.max(axis=1), probabilities.argmax(axis=1)
            if parts.costs is not None:
                winners[span] = (probabilities * parts.costs).argmax(axis=1)
            elif left_out is None and calibration and not calibration.follows_winner:
                winners[span] = predictor.winners(X[span])
        signs[:, 1] = -self._distances(X, winners, n_jobs)
        return winners, signs


@dataclass(frozen=True, eq=False)
class Evidence:
    """The signs of known classes' rows, as a model that had not seen them read them."""

    signs: Array
    labels: Array
    weights: Array
    blend: float = EVEN
    """The first sign's share in the familiarity."""

    @classmethod
    def out_of_fold(
        cls,
        parts_of: Callable[[int], Parts],
        folds: Sequence[Fold],
        sample: Sample,
        is_wanted: Array,
        n_jobs: int | None,
        as_strangers: bool = False,
    ) -> "Evidence":
        """Read the held-out rows of the wanted classes, each by its fold's model."""
        held_out = np.array([fold.held_out for fold in folds]) * is_wanted[sample.labels]
        # To a fold that holds out a whole class, its rows are strangers.
        is_known = np.array([sample.by_class(fold.weights) > 0 for fold in folds])[:, sample.labels]
        if (held_out * is_known).any():
            held_out = held_out * is_known
        fold_of, rows = held_out.nonzero()
        spread = np.linspace(0, len(rows) - 1, min(len(rows), MAX_ROWS)).astype(int)
        kept = np.argsort(sample.labels[rows], kind="stable")[spread]
        weights = held_out[fold_of, rows][kept] * (len(rows) / max(1, len(kept)))
        fold_of, rows, signs = fold_of[kept], rows[kept], np.empty((len(kept), 2))
        for fold in np.unique(fold_of).tolist():
            here = fold_of == fold
            left_out = sample.labels[rows[here]] if as_strangers else None
            signs[here] = SignReader(parts_of(fold)).read(sample.X[rows[here]], n_jobs, left_out)[1]
        return cls(signs, sample.labels[rows], weights)

    def blended_against(self, strangers: "Evidence") -> "Evidence":
        """Take the blend that best tells these rows from strangers."""
        signs = np.vstack([self.signs, strangers.signs])
        is_known = np.arange(len(signs)) < len(self.signs)
        weights = np.concatenate([self.weights, strangers.weights])
        return max(
            (replace(self, blend=blend) for blend in BLENDS),
            key=lambda it: roc_auc_score(is_known, it.familiarity(signs), sample_weight=weights),
        )

    def aged(self, before: "Evidence", after: "Evidence") -> "Evidence":
        """Lower the probabilities as new rivals have lowered those of the same classes' rows."""
        kept, signs = np.minimum(1, after.signs[:, 0] / before.signs[:, 0]), self.signs.copy()
        for label in np.intersect1d(self.labels, before.labels):
            own = self.labels == label
            turns = np.random.default_rng(len(signs)).permutation(own.sum())
            signs[own, 0] *= np.resize(kept[before.labels == label], own.sum())[turns]
        return replace(self, signs=signs)

    def renumbered(self, old: Array, new: Array) -> "Evidence":
        """Go from one list of classes to another, without the rows of those that are gone."""
        stays = np.isin(old, new)[self.labels]
        labels = new.searchsorted(old[self.labels[stays]])
        return Evidence(self.signs[stays], labels, self.weights[stays], self.blend)

    def joined(self, other: "Evidence") -> "Evidence":
        """Add more rows."""
        pairs = zip(astuple(self)[:3], astuple(other)[:3], strict=True)
        signs, labels, weights = map(np.concatenate, pairs)
        return Evidence(signs, labels, weights, self.blend)

    @computed_once
    def _standard(self) -> tuple[Array, Array]:
        if not len(self.weights):
            return np.zeros(2), np.ones(2)
        mean = np.average(self.signs, axis=0, weights=self.weights)
        spread = np.sqrt(np.average((self.signs - mean) ** 2, axis=0, weights=self.weights))
        return mean, np.where(spread > 1e-9 * np.abs(mean), spread, 1)

    def familiarity(self, signs: Array) -> Array:
        """Blend signs into one score, which is 0 for a typical known row."""
        mean, spread = self._standard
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
        """List the SVMs that make up the model."""
        return [self.svm._record]

    @property
    def classes(self) -> Array:
        """Give the known classes."""
        return self.svm.classes_

    @property
    def feature_names(self) -> Array | None:
        """Give the columns' names, if they had any."""
        return self.svms[0].feature_names

    @property
    def shape_fit(self) -> tuple[int, ...]:
        """Give the shape of the training data."""
        return self.svms[0].shape_fit

    @computed_once
    def _reader(self) -> SignReader:
        return SignReader(self.svms[0])

    def judge(self, X: Matrix) -> tuple[Array, Array]:
        """Give each checked row's likeliest class as a number, and its familiarity."""
        winners, signs = self._reader.read(X, self.svm.n_jobs)
        return winners, self.evidence.familiarity(signs)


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
        closed = known.svm._predictor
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
        settings = template._settings()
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
        svm = assemble(fitted.svm, replace(fitted.svm._record, costs=costs))
        return replace(fitted, svm=svm)

    def _has_probabilities(self) -> bool:
        return True

    def _check_rows(self, X: Any) -> Matrix:
        return self.estimator_._check_rows(X)

    def _make_predictor(self) -> Any:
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
        check_is_fitted(self)
        X = self._check_rows(X)
        return self._fitted.judge(X)[1]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy. A row whose label is no known class is right if it is refused."""
        winners = self._predictor.winners(self._check_rows(X))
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
