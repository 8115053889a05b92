"""How familiar a row is, and where to draw the line, from out-of-fold rows of known classes.

An RBF duel accepts unbounded regions, so a stranger may well win all the duels of some class. Two
signs are blended, each in units of its own spread: how sure the model is, and how near the row lies
to a support vector of the class that it chose. Either alone fails on some kinds of data, so the
blend is chosen on the known classes: without its own class's duels, a held-out row is a stranger.
"""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from itertools import pairwise

import numpy as np
from sklearn.metrics import roc_auc_score

from duelsvm.core.arrays import Array, Matrix, starts_of
from duelsvm.core.machine.model import Machine
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.prediction import DuelPredictor
from duelsvm.estimators.protocol import fitted_of
from duelsvm.lazy import computed_once
from duelsvm.native.cores import count_threads
from duelsvm.native.threads import map_in_threads
from duelsvm.training.data.folds import Fold
from duelsvm.training.data.sample import Sample
from duelsvm.training.parts import Parts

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
        return [fitted_of(self.svm)]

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
