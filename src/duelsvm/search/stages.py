"""The automatic search: from encoded rows to a warp, and the SVM to fit behind it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import clone

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.functions import KERNELS
from duelsvm.core.sparse import leading_columns
from duelsvm.models import CELL_SIZE
from duelsvm.models.cells import CellClassifier
from duelsvm.search.contest import (
    Balance,
    Candidate,
    Contest,
    Design,
    OutOfTimeError,
    Setting,
    configured,
)
from duelsvm.search.importance import importances
from duelsvm.search.metrics import Scoring
from duelsvm.search.rows import Rows
from duelsvm.search.trials import in_words
from duelsvm.table.pipeline import kind_of
from duelsvm.table.warp import Warp, averaged, by_range, by_rank, by_value, first_curves, normalised
from duelsvm.training.plan import check_can_calibrate
from duelsvm.training.progress import progress_bar
from duelsvm.training.settings import Budget

# The order in which designs are tried, and the climb over C and gamma within each.


STARTS = {"ranks": by_rank, "minmax": by_range, "none": by_value}
FIRST = {"laplacian": Setting(1.5, 4.0), "rbf": Setting(1.0, 4.0)}
GAMMA_STEP, C_STEP = 2.7, 5.0
GAMMA_LIMITS, C_LIMITS = (0.004, 300), (0.02, 3000)
Steps = Sequence[tuple[float, ...]]
"""Along gamma and along C."""
SQUARE: Steps = list(product((-1, 0, 1), repeat=2))
CROSS: Steps = [(0, 0), (0, -1), (0, 1), (-1, 0), (1, 0)]
HALF_SQUARE: Steps = list(product((-0.5, 0, 0.5), repeat=2))
MAX_MOVES = 5
MAX_ROUNDS = 5
WORDS_SHARES = (0.5, 0.1, 0.9)
SHARED_UNIT = 20  # The widest column is at most so many times the median one.
RARE, DOMINANT = 1 / 3, 2 / 3  # of the largest class, and of all rows
# In standard errors: the lead that a more elaborate model needs, and one that ends its rival.
WORTHWHILE, DECISIVE = 0.5, 4.0

merit_of = attrgetter("merit")


def climb(
    contest: Contest, design: Design, start: Setting, around: Steps = SQUARE, moves: int = MAX_MOVES
) -> Candidate:
    """Try the settings around the best one, until none of them is better."""
    run, tried, centre = contest.trying(design), set[tuple[float, float]](), (0.0, 0.0)
    best: Candidate | None = None
    for _ in range(moves):
        wanted = {}
        for up, along in around:
            place = centre[0] + up, centre[1] + along
            gamma = start.gamma * GAMMA_STEP ** place[0]
            penalty = start.C * C_STEP ** place[1]
            is_allowed = (
                GAMMA_LIMITS[0] < gamma < GAMMA_LIMITS[1] and C_LIMITS[0] < penalty < C_LIMITS[1]
            )
            if is_allowed and place not in tried:
                wanted[Setting(gamma, penalty)] = place
        if not wanted:
            break
        tried.update(wanted.values())
        leader = max(run(list(wanted)), key=merit_of)
        if best and not leader.leads(best, WORTHWHILE):
            return max(best, leader, key=merit_of)
        best, centre = leader, wanted[leader.setting]
    assert best
    return best


def _started(contest: Contest, n_curved: int, start: str, like: Design) -> Design:
    scales_rest = start == "minmax" and not n_curved
    curves = contest.each(
        lambda fold, _: first_curves(fold[0].X, n_curved, STARTS[start], scales_rest), contest.folds
    )
    return contest.designed(curves, replace(like, start=start))


def _balances(contest: Contest) -> list[Balance]:
    """List the other ways to treat rare classes, unless the user has weighed them."""
    rows = contest.folds[-1][0]
    sizes = np.bincount(rows.labels)
    if contest.svm.class_weight is not None or sizes[sizes > 0].min() > RARE * sizes.max():
        return []
    by_probabilities = contest.svm.probability and sizes.max() > DOMINANT * sizes.sum()
    return [Balance.DUELS] * bool(by_probabilities) + [Balance.ANSWERS] * (
        not contest.scoring.is_accuracy
    )


def _unless_bettered(incumbent: Candidate, *rivals: Candidate) -> Candidate:
    best = max([incumbent, *rivals], key=merit_of)
    return best if best.leads(incumbent, WORTHWHILE) else incumbent


def _share_a_unit(contest: Contest, n_curved: int) -> bool:
    ranges = np.ptp(leading_columns(contest.folds[-1][0].X, n_curved), axis=0)
    ranges = ranges[ranges > 0]
    return bool(len(ranges) and ranges.min() < ranges.max() < SHARED_UNIT * np.median(ranges))


def improve(contest: Contest, lines: list[Candidate], n_rounds: int) -> Candidate:
    """Reshape each line's warps again and again, while that helps and it is not far behind."""
    best = max(lines, key=merit_of)
    for _ in range(n_rounds):
        later = [climb(contest, contest.learned_from(it), it.setting, CROSS) for it in lines]
        best = max([best, *later], key=merit_of)
        pairs = zip(lines, later, strict=True)
        lines = [
            new
            for old, new in pairs
            if new.leads(old, WORTHWHILE) and not best.leads(new, DECISIVE)
        ]
    return best


def _first(contest: Contest, n_curved: int) -> Candidate:
    """Settle what all later designs share: the balance, and the words' share."""
    kernel, start = ("laplacian", "ranks") if n_curved else ("rbf", "none")
    design = _started(contest, n_curved, start, Design(kernel=kernel, start=start, curves=[]))
    best = climb(contest, design, FIRST[kernel])
    if n_curved and len(design.curves[0].features):
        others = (replace(design, sparse_share=share) for share in WORDS_SHARES[1:])
        rivals = [climb(contest, contest.designed(it.curves, it), best.setting) for it in others]
        best = max(best, *rivals, key=merit_of)
    others = (replace(best.design, balance=balance) for balance in _balances(contest))
    start_at = FIRST[kernel]._replace(C=FIRST[kernel].C / C_STEP)
    return _unless_bettered(best, *(climb(contest, it, start_at) for it in others))


def choose(contest: Contest, n_curved: int) -> Candidate:
    """Find the best design and setting. A simpler one wins where the folds cannot tell."""
    first = _first(contest, n_curved)
    like = replace(first.design, kernel="rbf")
    starts = ["minmax"] + ["none"] * _share_a_unit(contest, n_curved)
    plain = [climb(contest, _started(contest, n_curved, it, like), FIRST["rbf"]) for it in starts]
    if not n_curved:
        best = _unless_bettered(first, *plain)
    else:
        simple = max(plain, key=merit_of)
        ranked = contest.designed(like.curves, like)
        smooth = max(simple, climb(contest, ranked, simple.setting), key=merit_of)
        best = _unless_bettered(simple, improve(contest, [first, smooth], MAX_ROUNDS))
    if best.design.balance is Balance.DUELS:  # A warp may have made the weights needless.
        unweighted = replace(best.design, balance=Balance.NONE)
        best = _unless_bettered(climb(contest, unweighted, best.setting), best)
    return climb(contest, best.design, best.setting, HALF_SQUARE, moves=1)


def refine(contest: Contest, design: Design, start: Setting) -> Candidate:
    """Suit a chosen design to more rows, where every fit is dear."""
    best = climb(contest, contest.designed(design.curves, design), start, CROSS)
    return improve(contest, [best], 2) if design.rounds else best


# From encoded rows to a warp, and the SVM to fit behind it.


Split = tuple[Array, Array]

N_FOLDS = 4
WHOLE_ROWS, SAMPLE_ROWS = 6000, 4000  # Of more rows than the first, a sample is searched first.
LEAST_OF_A_CLASS = 20  # in a sample
REFINING_ROWS, REFINING_TEST_ROWS = (8000, 30_000), 6000
MAX_CURVED, MAX_CURVED_VALUES = 1000, 10**8  # up to which a sparse matrix is taken for a table
# A fit's work is rows · support vectors · the cost of a kernel value, in these units.
WORK_A_SECOND = 4e9
REFINING_WORK, LONG_SECONDS = 1e10, 120.0
SEARCH_SHARE = 0.6  # of `max_time`; the rest is for the last fit


@dataclass(frozen=True, eq=False, kw_only=True)
class Choice:
    """What the search found. The SVM has not been fitted."""

    warp: Warp
    estimator: Any
    params: dict[str, Any]
    chooses_by_probability: bool = False
    went_on_cells: bool = False
    scores: Array = field(default_factory=lambda: np.full(1, np.nan))
    """One for each split that it was last scored on."""
    splits: list[Split] = field(default_factory=list)
    n_tried: int = 0
    importances: dict[str, float]
    """Each column's share."""

    def finished(self, fitted: Any) -> Any:
        """Have the fitted estimator answer as the chosen candidate did."""
        return fitted.with_costs({}) if self.chooses_by_probability else fitted


def _some_of(rows: Array, labels: Array, count: int) -> Array:
    """Sample rows, so that each class keeps its share, and a few rows if it has them."""
    shuffled = np.random.default_rng(0).permutation(rows)
    own = pd.Series(labels[shuffled])
    quotas = np.maximum(
        np.bincount(own) * count / len(rows), min(LEAST_OF_A_CLASS, count / own.nunique())
    )
    return np.sort(shuffled[own.groupby(own).cumcount().to_numpy() < quotas[own]])


def _splits_of(cv: Any, rows: Rows, random_state: Any) -> list[Split]:
    """Split the rows that have weight. A count shuffles, since files are often sorted."""
    given = list(rows.split(cv, random_state))
    counts = np.ones(len(rows.labels), np.bool_) if rows.weights is None else rows.weights > 0
    return _within(given, counts, rows.labels)


def _within(splits: list[Split], is_kept: Array, labels: Array) -> list[Split]:
    kept = [(train[is_kept[train]], test[is_kept[test]]) for train, test in splits]
    return [(own, test) for own, test in kept if len(test) and len(np.unique(labels[own])) > 1]


def _first_splits(splits: list[Split], labels: Array) -> list[Split]:
    """Narrow many rows to a sample. The last split's held-out rows are saved for refining."""
    if len(labels) <= WHOLE_ROWS or not splits:
        return splits
    pool = splits[-1][0] if len(splits) > 1 else np.union1d(*splits[0])
    sampled = np.isin(np.arange(len(labels)), _some_of(pool, labels, SAMPLE_ROWS))
    return _within(splits, sampled, labels)


def _count_curved(X: Matrix, encoder: Any) -> int:
    """Count the leading features that get a curve: all but words, and a wide matrix's."""
    if hasattr(encoder, "columns_"):
        return len(encoder.centre_)
    is_narrow = X.shape[1] <= MAX_CURVED and X.shape[0] * X.shape[1] <= MAX_CURVED_VALUES
    return int(X.shape[1]) if is_narrow or not sp.issparse(X) else 0


def _work(candidate: Candidate, n_rows: int) -> float:
    """Estimate a fit's work from a smaller one's support vectors. No clock decides a model."""
    vectors, n_fitted = candidate.models[-1].machine.vectors, candidate.models[-1].shape_fit[0]
    return float(n_rows**2 * (30 * vectors.shape[0] + vectors.size / 4) / n_fitted)


def _weighted_accuracy(
    class_weight: Any, model: Any, X: Any, y: Any, sample_weight: Any = 1
) -> float:
    """Count each class as the user has weighed it, or the choice would undo those weights."""
    weights = np.array([class_weight.get(label, 1) for label in np.asarray(y).tolist()])
    return float(np.average(model.predict(X) == y, weights=weights * sample_weight))


def _params(design: Design, setting: Any) -> dict[str, Any]:
    weights = {} if design.balance is Balance.NONE else {"class_weight": "balanced"}
    own = {"start": design.start, "rounds": design.rounds}
    return {"kernel": design.kernel, "C": setting.C, "gamma": setting.gamma, **weights, **own}


class AutoSearch:
    """One run of the search."""

    def __init__(
        self, estimator: Any, scoring: Any, max_time: float | None, rows: Rows, encoder: Any
    ) -> None:
        self._estimator, self._svm = estimator, clone(estimator._svm)
        self._svm.probability = hasattr(estimator, "predict_proba")
        self._rows, self._n_curved, self._max_time = rows, _count_curved(rows.X, encoder), max_time
        self._columns = kind_of(encoder).intake(encoder).output_columns()
        if scoring is None and (weights := self._svm.class_weight) is not None:
            scoring = (
                "balanced_accuracy"
                if weights == "balanced"
                else partial(_weighted_accuracy, weights)
            )
        self._scoring = Scoring(self._svm, scoring, "raise")
        if self._scoring.is_several:
            raise ValueError("scoring must be one scorer, or its name.")
        limit = None if max_time is None else SEARCH_SHARE * max_time
        self._budget = Budget.starting_now(self._svm.n_jobs, self._svm.cache_size, limit)
        self._best: Candidate | None = None
        self._splits: list[Split] = []
        self._contest: Contest
        self._n_tried = 0

    def _compete(self, splits: list[Split], play: Callable[[Contest], Candidate], bar: Any) -> None:
        """Run some stages. If time runs out, their best so far stands."""

        def note(candidate: Candidate) -> None:
            is_first = self._splits is not splits or self._best is None
            self._best = candidate if is_first else max(self._best, candidate, key=merit_of)
            self._splits, self._contest, self._n_tried = splits, contest, self._n_tried + 1
            bar.update(1)

        folds = [(self._rows.take_for_training(own), self._rows.take(test)) for own, test in splits]
        contest = Contest(folds, self._svm, self._scoring, self._budget, note)
        with suppress(OutOfTimeError):
            self._best = play(contest)

    def _refine(self, best: Candidate, train: Array, test: Array, bar: Any) -> None:
        """Go on with more rows, on one split whose held-out rows no warp has seen."""
        labels, affordable = self._rows.labels, np.sqrt(REFINING_WORK / max(1, _work(best, 1)))
        train = _some_of(train, labels, int(np.clip(affordable, *REFINING_ROWS)))
        design = replace(best.design, curves=[averaged(best.design.curves, self._rows.X[train])])
        split = train, _some_of(test, labels, REFINING_TEST_ROWS)
        self._compete([split], lambda contest: refine(contest, design, best.setting), bar)

    def _is_long(self, best: Candidate) -> bool:
        n_rows, seconds = len(self._rows.labels), LONG_SECONDS
        if self._max_time is not None:
            seconds = min(seconds, (1 - SEARCH_SHARE) * self._max_time)
        n_fits = 3 if self._svm.probability else 1
        return n_fits * _work(best, n_rows) > seconds * WORK_A_SECOND

    def _around(self, svm: Any, wants_cells: bool) -> tuple[Any, bool]:
        """Put an SVM in the user's wrapper, or else on cells if it needs them. Say if it did."""
        if self._estimator._svm is not self._estimator:
            return clone(self._estimator).set_params(estimator=svm), False
        goes_on_cells = wants_cells and len(self._rows.labels) > 2 * CELL_SIZE
        return CellClassifier(svm) if goes_on_cells else svm, goes_on_cells

    def _untuned(self, may_use_cells: bool) -> Choice:
        """Give a fair guess, for when there are too few rows, or no time, to try anything."""
        X = self._rows.X[
            _some_of(np.arange(len(self._rows.labels)), self._rows.labels, SAMPLE_ROWS)
        ]
        kernel = "laplacian" if self._n_curved else "rbf"
        curves = normalised(
            first_curves(X, self._n_curved, by_rank), X, KERNELS[kernel].relation, 0.5
        )
        design = Design(kernel=kernel, start="ranks", curves=[])
        svm = configured(self._estimator._svm, design, FIRST[kernel])
        estimator, goes_on_cells = self._around(svm, may_use_cells)
        return Choice(
            warp=Warp.of(curves, X.shape[1]),
            estimator=estimator,
            went_on_cells=goes_on_cells,
            params=_params(design, FIRST[kernel]),
            importances=dict.fromkeys(self._columns, 1 / max(1, len(self._columns))),
        )

    def _chosen(self, best: Candidate, may_use_cells: bool) -> Choice:
        design, X = best.design, self._rows.X[np.union1d(*self._splits[-1])]
        curves = normalised(
            averaged(design.curves, X), X, KERNELS[design.kernel].relation, design.sparse_share
        )
        svm = configured(self._estimator._svm, design, best.setting)
        estimator, goes_on_cells = self._around(svm, may_use_cells and self._is_long(best))
        return Choice(
            warp=Warp.of(curves, X.shape[1]),
            estimator=estimator,
            params=_params(design, best.setting),
            chooses_by_probability=design.balance is Balance.DUELS,
            went_on_cells=goes_on_cells,
            scores=best.scores,
            splits=self._splits,
            n_tried=self._n_tried,
            importances=importances(self._contest, best, self._columns),
        )

    def run(self, cv: Any, verbose: bool = False, may_use_cells: bool = True) -> Choice:
        """Search. With many rows, that is on a sample first, and then on one larger split."""
        rows = self._rows
        if not isinstance(self._estimator, CellClassifier):
            check_can_calibrate(self._svm._settings(), len(rows.classes))
        if cv is None:
            cv = N_FOLDS + (len(rows.labels) > WHOLE_ROWS)
        splits = _splits_of(cv, rows, self._svm.random_state)
        try:
            with progress_bar(verbose, None, "Searching", " settings") as bar:
                if first := _first_splits(splits, rows.labels):
                    self._compete(first, lambda contest: choose(contest, self._n_curved), bar)
                if self._best and first is not splits and len(splits) > 1:
                    self._refine(self._best, *splits[-1], bar)
        except KeyboardInterrupt as interruption:
            if best := self._best:
                setting = in_words(_params(best.design, best.setting))
                interruption.add_note(f"Best so far: {setting} ({best.scores.mean():.4f})")
            raise
        return (
            self._chosen(self._best, may_use_cells) if self._best else self._untuned(may_use_cells)
        )
