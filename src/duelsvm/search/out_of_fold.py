"""What the automatic search's winner makes of the training rows when it has not seen them.

The winner has a model for each fold that the search used. On a long table those are only two, so
the other folds are fitted when every row's probabilities are first asked for.
"""

from dataclasses import dataclass, replace

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.models.classifier import Classifier
from duelsvm.models.conformal import conformity_quantiles
from duelsvm.search import stages
from duelsvm.search.contest import Candidate, Contest
from duelsvm.training.parts import Parts
from duelsvm.training.probabilities import MAX_SCORES, Calibration
from duelsvm.training.settings import Budget
from duelsvm.training.splits import Splits, stratified_sample

LEAST_ROWS = 1000  # that the quantiles go by, however many duels each row must play


@dataclass(frozen=True, eq=False)
class FoldModels:
    """The winning candidate, the contest that it won, and the splits that were not needed."""

    contest: Contest
    best: Candidate
    skipped: Splits
    calibration: Calibration | None = None  # None leaves each fold's model its own.

    def calibrated_like(self, classifier: Classifier) -> "FoldModels":
        """Take the last fit's calibration, if its duels are those of the folds."""
        parts = classifier._closed_set._record
        if not (isinstance(parts, Parts) and parts.referee.family.is_pairwise):
            return self
        return replace(self, calibration=parts.calibration)

    @property
    def are_complete(self) -> bool:
        """Whether the search held out all the rows that any split holds out."""
        sides = zip(self.contest.splits, self.contest.whole_splits, strict=True)
        return not self.skipped and all(len(part[1]) == len(whole[1]) for part, whole in sides)

    def probabilities(self) -> Array:
        """Give every row's, of shape (n_rows, n_classes). They are NaN if it is never held out."""
        rows = self.contest.rows
        probabilities = np.full((len(rows), len(rows.classes)), np.nan)
        winners = [(self.contest, self.best)]
        if self.skipped:
            winners.append(self._on_skipped_splits())
        for contest, best in winners:
            for fold, (_, held_out) in enumerate(contest.whole_splits):
                probabilities[held_out] = contest.predict(best, fold, held_out, self.calibration)
        return probabilities

    def quantiles(self, of_all_rows: Array | None) -> list[float]:
        """Give the quantiles for conformal sets: from `probabilities`, or else from a sample."""
        rows = self.contest.rows
        sides = [held_out for _, held_out in self.contest.splits]
        if of_all_rows is not None:
            probabilities = [of_all_rows[held_out] for held_out in sides]
        else:
            n_rows = max(LEAST_ROWS, MAX_SCORES // self.best.models[-1].referee.n_duels)
            sides = [it[:: 1 + len(it) * len(sides) // n_rows] for it in sides]
            probabilities = self.contest.map_folds(
                lambda fold, _: self.contest.predict(self.best, fold, sides[fold], self.calibration)
            )
        scored = np.concatenate(sides)
        weights = rows.weights_or_ones[scored]
        return conformity_quantiles(np.vstack(probabilities), rows.labels[scored], weights)

    def _on_skipped_splits(self) -> tuple[Contest, Candidate]:
        """Repeat the winner on the other splits, with as many rows, and no limit on the time."""
        labels = self.contest.rows.labels
        svm = self.contest.svm
        sizes = [len(side) for side in self.contest.splits[-1]]
        narrowed = [
            (
                stratified_sample(labels, sizes[0], among=train),
                stratified_sample(labels, sizes[1], among=held_out),
            )
            for train, held_out in self.skipped
        ]
        budget = Budget.starting_now(svm.n_jobs, svm.cache_size, None)
        whole = list(self.skipped)
        contest = replace(self.contest, splits=narrowed, whole_splits=whole, budget=budget)
        return contest, stages.repeat(contest, self.best)
