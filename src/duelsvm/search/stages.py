"""The automatic search: from encoded rows to a warp, and the SVM to fit behind it.

`choose` says which designs are tried and in what order, and is the place to start reading. Within
each design, `climb` finds gamma and C. `AutoSearch` runs that on folds of the rows, or of a sample
followed by `refine`, and turns the winner into a `Choice`.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import leading_columns
from duelsvm.models import CELL_SIZE
from duelsvm.models.cells import CellClassifier
from duelsvm.models.classifier import Classifier
from duelsvm.search.contest import (
    Balance,
    Candidate,
    Contest,
    Design,
    FoldRows,
    OutOfTimeError,
    Setting,
    configured,
    svm_parameters,
)
from duelsvm.search.importance import importances
from duelsvm.search.metrics import Metric
from duelsvm.search.rows import Rows
from duelsvm.search.trials import Params, in_words
from duelsvm.table.encoder import TableEncoder
from duelsvm.table.sparse import SparseEncoder
from duelsvm.table.warp import Curves, Warp, averaged, by_range, by_rank, by_value, first_curves
from duelsvm.training.plan import check_can_calibrate
from duelsvm.training.progress import Bar, progress_bar
from duelsvm.training.settings import Budget
from duelsvm.training.splits import Split, Splits, stratified_sample

# The order in which designs are tried, and the climb over gamma and C within each.

STARTS = {"ranks": by_rank, "minmax": by_range, "none": by_value}
FIRST = {"laplacian": Setting(gamma=1.5, C=4.0), "rbf": Setting(gamma=1.0, C=4.0)}
GAMMA_STEP = 2.7
C_STEP = 5.0
LOWEST = Setting(gamma=0.004, C=0.02)
HIGHEST = Setting(gamma=300, C=3000)

Steps = Sequence[tuple[float, ...]]  # a setting's neighbours, in steps along gamma and along C
SQUARE: Steps = list(product((-1, 0, 1), repeat=2))
CROSS: Steps = [(0, 0), (0, -1), (0, 1), (-1, 0), (1, 0)]
HALF_SQUARE: Steps = list(product((-0.5, 0, 0.5), repeat=2))

MAX_MOVES = 5  # of one climb
MAX_ROUNDS = 5  # of reshaping a warp
REFINING_ROUNDS = 2
OTHER_WORD_SHARES = (0.1, 0.9)  # after a half
SHARED_UNIT = 20  # Columns may share a unit if the widest is at most so many times the median one.
RARE = 1 / 3  # of the largest class
DOMINANT = 2 / 3  # of all rows
WORTHWHILE = 0.5  # standard errors: the lead that a more elaborate model needs
DECISIVE = 4.0  # standard errors: the lead that ends a rival


def choose(contest: Contest, n_curved: int) -> Candidate:
    """Find the best design and setting. A simpler one wins where the folds cannot tell.

    `n_curved` counts the leading features that get a curve. The others are sparse, and only scaled.
    """
    first = _first_candidate(contest, n_curved)

    # The plain rivals: RBF on columns that are scaled to their ranges, or left as they came.
    rbf = replace(first.design, kernel="rbf")
    starts = ["minmax", "none"] if _share_a_unit(contest, n_curved) else ["minmax"]
    plain = [climb(contest, _started(contest, rbf, it, n_curved), FIRST["rbf"]) for it in starts]

    if n_curved:
        # Learn a warp for each kernel, and keep it only if it beats the plain ones.
        simple = _best_of(*plain)
        on_ranks = climb(contest, contest.normalise(rbf), simple.setting)
        learned = improve(contest, [first, _best_of(simple, on_ranks)], MAX_ROUNDS)
        best = _unless_bettered(simple, learned)
    else:
        best = _unless_bettered(first, *plain)

    if best.design.balance is Balance.DUELS:  # A warp may have made the weights needless.
        unweighted = replace(best.design, balance=Balance.NONE)
        best = _unless_bettered(climb(contest, unweighted, best.setting), best)
    return climb(contest, best.design, best.setting, HALF_SQUARE, n_moves=1)


def refine(contest: Contest, design: Design, start: Setting) -> Candidate:
    """Suit a chosen design to more rows, where every fit is costly."""
    best = climb(contest, contest.normalise(design), start, CROSS)
    return improve(contest, [best], REFINING_ROUNDS) if design.rounds else best


def climb(
    contest: Contest,
    design: Design,
    start: Setting,
    steps: Steps = SQUARE,
    n_moves: int = MAX_MOVES,
) -> Candidate:
    """Try the settings around the best one, until none of them is clearly better."""
    cross_validate = contest.cross_validator(design)
    tried: set[tuple[float, float]] = set()
    centre = (0.0, 0.0)
    best: Candidate | None = None
    for _ in range(n_moves):
        places = {}
        for gamma_step, c_step in steps:
            place = centre[0] + gamma_step, centre[1] + c_step
            setting = Setting(start.gamma * GAMMA_STEP ** place[0], start.C * C_STEP ** place[1])
            is_allowed = LOWEST.gamma < setting.gamma < HIGHEST.gamma
            if is_allowed and LOWEST.C < setting.C < HIGHEST.C and place not in tried:
                places[setting] = place
        if not places:
            break
        tried.update(places.values())
        leader = _best_of(*cross_validate(list(places)))
        if best and not leader.leads(best, WORTHWHILE):
            return _best_of(best, leader)
        best = leader
        centre = places[leader.setting]
    assert best
    return best


def improve(contest: Contest, candidates: list[Candidate], n_rounds: int) -> Candidate:
    """Reshape each candidate's warps again and again, while that helps and it is not far behind."""
    best = _best_of(*candidates)
    for _ in range(n_rounds):
        reshaped = [climb(contest, contest.reshape(it), it.setting, CROSS) for it in candidates]
        best = _best_of(best, *reshaped)
        candidates = [
            new
            for old, new in zip(candidates, reshaped, strict=True)
            if new.leads(old, WORTHWHILE) and not best.leads(new, DECISIVE)
        ]
    return best


def _first_candidate(contest: Contest, n_curved: int) -> Candidate:
    """Settle what all later designs share: the words' share, and the balance."""
    kernel, start = ("laplacian", "ranks") if n_curved else ("rbf", "none")
    design = _started(contest, Design(kernel=kernel, start=start, curves=[]), start, n_curved)
    best = climb(contest, design, FIRST[kernel])

    has_words = len(design.curves[0].features) > 0
    if n_curved and has_words:
        designs = (contest.normalise(replace(design, sparse_share=it)) for it in OTHER_WORD_SHARES)
        rivals = [climb(contest, other, best.setting) for other in designs]
        best = _best_of(best, *rivals)

    lower_c = FIRST[kernel]._replace(C=FIRST[kernel].C / C_STEP)
    balanced = [replace(best.design, balance=balance) for balance in _other_balances(contest)]
    return _unless_bettered(best, *(climb(contest, other, lower_c) for other in balanced))


def _started(contest: Contest, like: Design, start: str, n_curved: int) -> Design:
    """Give a design fresh warps, of one of the `STARTS`."""
    scales_rest = start == "minmax" and not n_curved

    def start_warp(fold: int, _: int) -> Curves:
        return first_curves(contest.folds[fold].train.X, n_curved, STARTS[start], scales_rest)

    return contest.normalise(replace(like, start=start, curves=contest.map_folds(start_warp)))


def _other_balances(contest: Contest) -> list[Balance]:
    """List the other ways to treat rare classes, unless the user has weighed them."""
    sizes = np.bincount(contest.folds[-1].train.labels)
    if contest.svm.class_weight is not None or sizes[sizes > 0].min() > RARE * sizes.max():
        return []
    balances = []
    if contest.svm.probability and sizes.max() > DOMINANT * sizes.sum():
        balances.append(Balance.DUELS)
    if not contest.metric.is_accuracy:
        balances.append(Balance.ANSWERS)
    return balances


def _share_a_unit(contest: Contest, n_curved: int) -> bool:
    """Tell whether the columns' ranges differ, but so little that the differences may matter."""
    ranges = np.ptp(leading_columns(contest.folds[-1].train.X, n_curved), axis=0)
    ranges = ranges[ranges > 0]
    return bool(len(ranges) and ranges.min() < ranges.max() < SHARED_UNIT * np.median(ranges))


def _best_of(*candidates: Candidate) -> Candidate:
    """Give the candidate of most merit; among equals, the first."""
    return max(candidates, key=lambda candidate: candidate.merit)


def _unless_bettered(incumbent: Candidate, *rivals: Candidate) -> Candidate:
    """Keep a candidate, unless the best rival leads it by enough."""
    best = _best_of(incumbent, *rivals)
    return best if best.leads(incumbent, WORTHWHILE) else incumbent


# The rows that those stages run on, and what is made of the winner.

N_FOLDS = 4
WHOLE_ROWS = 6000  # Of more rows than these, a sample is searched first.
SAMPLE_ROWS = 4000
LEAST_OF_A_CLASS = 20  # in a sample
REFINING_ROWS = (8000, 30_000)  # the fewest and the most to train on
REFINING_TEST_ROWS = 6000
MAX_CURVED = 1000  # columns, up to which a sparse matrix is taken for a table
MAX_CURVED_VALUES = 10**8
# A fit's work is rows · support vectors · the cost of a kernel value, in these units.
WORK_A_SECOND = 4e9
REFINING_WORK = 1e10
LONG_SECONDS = 120.0  # A last fit that would take longer goes on cells.
SEARCH_SHARE = 0.6  # of `max_time`; the rest is for the last fit


@dataclass(frozen=True, eq=False, kw_only=True)
class Choice:
    """What the search found. The estimator has not been fitted."""

    warp: Warp
    estimator: Classifier
    params: Params
    importances: dict[str, float]  # each column's share
    chooses_by_probability: bool
    went_on_cells: bool
    scores: Array = field(default_factory=lambda: np.full(1, np.nan))  # one for each of `splits`
    splits: list[Split] = field(default_factory=list)
    """Those that it was last scored on. There are none if nothing could be tried."""
    n_tried: int = 0

    def finished(self, fitted: Any) -> Any:
        """Have the fitted estimator answer as the chosen candidate did."""
        return fitted.with_costs({}) if self.chooses_by_probability else fitted


class AutoSearch:
    """One run of the search, on rows that `encoder` has encoded.

    `estimator`, `scoring` and `max_time` are as for `AutoClassifier`.
    """

    def __init__(
        self,
        estimator: Classifier,
        scoring: Any,
        max_time: float | None,
        rows: Rows,
        encoder: TableEncoder | SparseEncoder,
    ) -> None:
        self._estimator = estimator
        self._svm = clone(estimator._svm)
        self._svm.probability = hasattr(estimator, "predict_proba")
        self._metric = _metric_for(scoring, self._svm.class_weight)
        self._max_time = max_time
        limit = None if max_time is None else SEARCH_SHARE * max_time
        self._budget = Budget.starting_now(self._svm.n_jobs, self._svm.cache_size, limit)
        # The search's range of C is for weights of about 1.
        self._mean_weight = rows.mean_weight
        if rows.weights is not None:
            rows = replace(rows, weights=rows.weights / rows.mean_weight)
        self._rows = rows
        self._n_curved = _count_curved(rows.X, encoder)
        self._columns = encoder.output_columns()
        self._n_tried = 0
        # The best candidate so far, with the contest and the splits that it was scored in.
        self._best: Candidate | None = None
        self._contest: Contest
        self._splits: list[Split] = []

    def run(self, cv: Any, verbose: bool = False, may_use_cells: bool = True) -> Choice:
        """Search. With many rows, that is on a sample first, and then on one larger split."""
        rows = self._rows
        if not isinstance(self._estimator, CellClassifier):
            check_can_calibrate(self._svm._settings(), len(rows.classes))
        is_large = len(rows) > WHOLE_ROWS
        if cv is None:
            cv = N_FOLDS + 1 if is_large else N_FOLDS  # One is then saved for refining.
        splits = rows.split(cv, self._svm.random_state)
        splits = splits.restricted(rows.weights_or_ones > 0).usable(rows.labels)
        first_splits = self._on_a_sample(splits) if is_large and splits else splits

        try:
            with progress_bar(verbose, None, "Searching", " settings") as bar:
                if first_splits:
                    self._compete(list(first_splits), partial(choose, n_curved=self._n_curved), bar)
                if self._best and is_large and len(splits) > 1:
                    self._refine(self._best, splits[-1], bar)
        except KeyboardInterrupt as interruption:
            if self._best:
                best = self._best
                setting = in_words(_params(best.design, self._for_given_weights(best.setting)))
                interruption.add_note(f"Best so far: {setting} ({best.scores.mean():.4f})")
            raise
        if self._best is None:
            return self._untuned(may_use_cells)
        return self._chosen(self._best, may_use_cells)

    def _for_given_weights(self, setting: Setting) -> Setting:
        return setting._replace(C=setting.C / self._mean_weight)

    def _sample(self, count: int, among: Array | None = None) -> Array:
        """Pick some rows. Each class keeps a few, unless so many classes would swell the sample."""
        labels = self._rows.labels
        n_classes = len(np.unique(labels if among is None else labels[among]))
        least = min(LEAST_OF_A_CLASS, count / n_classes)
        return stratified_sample(labels, count, least=least, among=among)

    def _on_a_sample(self, splits: Splits) -> Splits:
        """Narrow splits to a sample. The last one's held-out rows are saved for refining."""
        train, test = splits[-1]
        is_sampled = np.zeros(len(self._rows), np.bool_)
        pool = train if len(splits) > 1 else np.union1d(train, test)
        is_sampled[self._sample(SAMPLE_ROWS, pool)] = True
        return splits.restricted(is_sampled).usable(self._rows.labels)

    def _compete(self, splits: list[Split], play: Callable[[Contest], Candidate], bar: Bar) -> None:
        """Run some stages on some splits. If time runs out, their best so far stands."""

        def note(candidate: Candidate) -> None:
            # A score on these splits outranks any on earlier ones.
            if self._best is None or self._splits is not splits:
                self._best = candidate
                self._contest = contest
                self._splits = splits
            else:
                self._best = _best_of(self._best, candidate)
            self._n_tried += 1
            bar.update(1)

        rows = self._rows
        folds = [FoldRows(rows.take_for_training(train), rows.take(test)) for train, test in splits]
        contest = Contest(folds, self._svm, self._metric, self._budget, note)
        with suppress(OutOfTimeError):
            self._best = play(contest)

    def _refine(self, best: Candidate, split: Split, bar: Bar) -> None:
        """Go on with more rows, on one split whose held-out rows no warp has seen."""
        train, test = split
        n_affordable = np.sqrt(REFINING_WORK / max(1, _work(best, 1)))
        train = self._sample(int(np.clip(n_affordable, *REFINING_ROWS)), train)
        test = self._sample(REFINING_TEST_ROWS, test)
        design = replace(best.design, curves=[averaged(best.design.curves, self._rows.X[train])])
        self._compete([(train, test)], partial(refine, design=design, start=best.setting), bar)

    def _chosen(self, best: Candidate, may_use_cells: bool) -> Choice:
        """Give the best candidate, with the mean of its folds' warps."""
        X = self._rows.X[np.union1d(*self._splits[-1])]
        design = replace(best.design, curves=[averaged(best.design.curves, X)])
        seconds = LONG_SECONDS
        if self._max_time is not None:
            seconds = min(seconds, (1 - SEARCH_SHARE) * self._max_time)
        n_fits = 3 if self._svm.probability else 1
        is_long = n_fits * _work(best, len(self._rows)) > seconds * WORK_A_SECOND
        shares = importances(self._contest, best, self._columns)
        choice = self._choice(design, best.setting, X, may_use_cells and is_long, shares)
        return replace(choice, scores=best.scores, splits=self._splits, n_tried=self._n_tried)

    def _untuned(self, may_use_cells: bool) -> Choice:
        """Give a fair guess, for when there are too few rows, or no time, to try anything."""
        X = self._rows.X[self._sample(SAMPLE_ROWS)]
        kernel = "laplacian" if self._n_curved else "rbf"
        curves = first_curves(X, self._n_curved, by_rank)
        design = Design(kernel=kernel, start="ranks", curves=[curves])
        shares = {name: 1 / len(self._columns) for name in self._columns}
        return self._choice(design, FIRST[kernel], X, may_use_cells, shares)

    def _choice(
        self,
        design: Design,
        setting: Setting,
        X: Matrix,
        wants_cells: bool,
        shares: dict[str, float],
    ) -> Choice:
        """Turn a design with a single warp into the steps to fit. `X` is to normalise it on."""
        setting = self._for_given_weights(setting)
        estimator: Classifier = configured(self._estimator._svm, design, setting)
        is_wrapped = self._estimator._svm is not self._estimator
        goes_on_cells = wants_cells and not is_wrapped and len(self._rows) > 2 * CELL_SIZE
        if is_wrapped:
            estimator = clone(self._estimator).set_params(estimator=estimator)
        elif goes_on_cells:
            estimator = CellClassifier(estimator)
        return Choice(
            warp=Warp.of(design.normalise(design.curves[0], X), X.shape[1]),
            estimator=estimator,
            params=_params(design, setting),
            importances=shares,
            chooses_by_probability=design.balance is Balance.DUELS,
            went_on_cells=goes_on_cells,
        )


def _work(candidate: Candidate, n_rows: int) -> float:
    """Estimate a fit's work from a smaller one's support vectors. No clock decides a model."""
    model = candidate.models[-1]
    vectors = model.machine.vectors
    return float(n_rows**2 * (30 * vectors.shape[0] + vectors.size / 4) / model.shape_fit[0])


def _params(design: Design, setting: Setting) -> Params:
    """Give a candidate as `best_params_`."""
    return svm_parameters(design, setting) | {"start": design.start, "rounds": design.rounds}


def _count_curved(X: Matrix, encoder: TableEncoder | SparseEncoder) -> int:
    """Count the leading features that get a curve: all but words, and a wide matrix's."""
    if isinstance(encoder, TableEncoder):
        return len(encoder.centre_)
    n_rows, n_columns = X.shape
    is_narrow = n_columns <= MAX_CURVED and n_rows * n_columns <= MAX_CURVED_VALUES
    return int(n_columns) if is_narrow or not sp.issparse(X) else 0


def _metric_for(scoring: Any, class_weight: Mapping[Any, float] | str | None) -> Metric:
    """Give the metric. By default class weights count in it, or the choice would undo them."""
    if scoring is not None or class_weight is None:
        return Metric.of(scoring)
    if isinstance(class_weight, str):
        return Metric("balanced_accuracy")

    def weighted_accuracy(
        model: BaseEstimator, X: Matrix, y: ArrayLike, sample_weight: Array | float = 1
    ) -> float:
        weights = np.array([class_weight.get(label, 1) for label in np.asarray(y).tolist()])
        return float(np.average(model.predict(X) == y, weights=weights * sample_weight))

    return Metric(weighted_accuracy)
