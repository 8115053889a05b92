"""How familiar a row is, and where to draw the line, from out-of-fold rows of known classes.

An RBF duel accepts unbounded regions, so a stranger may well win all the duels of some class. Two
signs are added, each in units of its own spread: how sure the model is, and how near the row lies
to a support vector of the class that it chose. Either alone fails on some kinds of data.
"""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from itertools import pairwise

import numpy as np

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

    def read(self, X: Matrix, n_jobs: int | None) -> tuple[Array, Array]:
        """Give each checked row's class as a number, and its two signs."""
        predictor = DuelPredictor(self._parts, self._parts.classes, n_jobs)
        n_rows, step = X.shape[0], VALUES_AT_ONCE // len(self._of_class)
        winners, signs = np.empty(n_rows, np.intp), np.empty((n_rows, 2))
        for span in (slice(at, at + step) for at in range(0, n_rows, step)):
            probabilities = predictor.probabilities(X[span])
            winners[span] = probabilities.argmax(axis=1)
            signs[span, 0] = probabilities.max(axis=1)
        signs[:, 1] = -self._distances(X, winners, n_jobs)
        return winners, signs


@dataclass(frozen=True, eq=False)
class Evidence:
    """The signs of known classes' rows, as a model that had not seen them read them."""

    signs: Array
    labels: Array
    weights: Array

    @classmethod
    def out_of_fold(
        cls,
        parts_of: Callable[[int], Parts],
        folds: Sequence[Fold],
        sample: Sample,
        is_wanted: Array,
        n_jobs: int | None,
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
            signs[here] = SignReader(parts_of(fold)).read(sample.X[rows[here]], n_jobs)[1]
        return cls(signs, sample.labels[rows], weights)

    def renumbered(self, old: Array, new: Array) -> "Evidence":
        """Go from one list of classes to another, without the rows of those that are gone."""
        stays = np.isin(old, new)[self.labels]
        labels = new.searchsorted(old[self.labels[stays]])
        return Evidence(self.signs[stays], labels, self.weights[stays])

    def joined(self, other: "Evidence") -> "Evidence":
        """Add more rows."""
        pairs = zip(astuple(self), astuple(other), strict=True)
        return Evidence(*map(np.concatenate, pairs))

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
        return np.asarray(((signs - mean) / spread).sum(axis=1))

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
