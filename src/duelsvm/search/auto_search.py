"""The automatic search: from encoded rows to a warp, and the classifier to fit behind it.

`AutoSearch` splits the rows once. It runs the stages of `stages.py` on those folds, first narrowed
to a sample and then to as many rows as each stage can afford, and makes a `Choice` of the winner.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from duelsvm.core.arrays import Array, Matrix
from duelsvm.models import BASIS_SIZE, CELL_SIZE
from duelsvm.models.cells import CellClassifier
from duelsvm.models.classifier import Classifier
from duelsvm.models.kernel_classifier import KernelClassifier
from duelsvm.models.logistic import KernelLogistic
from duelsvm.models.svc import SVC
from duelsvm.native.threads import one_blas_thread
from duelsvm.search import stages
from duelsvm.search.contest import (
    Candidate,
    Contest,
    Design,
    OutOfTimeError,
    Setting,
    configured,
)
from duelsvm.search.evidence import for_new_classes
from duelsvm.search.importance import importances
from duelsvm.search.metrics import Metric
from duelsvm.search.out_of_fold import FoldModels
from duelsvm.search.rows import Rows
from duelsvm.search.trials import Params, in_words
from duelsvm.table.encoder import TableEncoder
from duelsvm.table.sparse import SparseEncoder
from duelsvm.table.warp import Layout, Warp, averaged, by_rank, first_curves
from duelsvm.training.plan import check_can_calibrate
from duelsvm.training.probabilities import OutOfFold
from duelsvm.training.progress import Bar, progress_bar
from duelsvm.training.settings import Budget
from duelsvm.training.splits import Split, stratified_sample

N_FOLDS = 4
MANY_ROWS = 4000  # Of more rows than these, two folds hold out enough,
LARGE_FOLD = 400  # if each has this many.
LEAST_OF_A_CLASS = 20  # in a sample
# The most rows of a fold to train on, and to hold out. It may have `SPARE` times as many, as a
# sample would then save too little.
FIRST_ROWS = (2000, 1500)
LOGISTIC_ROWS = (25_000, 8000)
REFINING_ROWS = (30_000, 4000)
SPARE = 1.25
LEAST_REFINING_ROWS = 6000
LOGISTIC_CLASSES = 10  # With more, each duel is small enough for an exact fit.
FEW_FOR_A_BASIS = 3 * BASIS_SIZE  # rows, of which even a basis that falls short holds much
WARP_ROWS = 20_000  # whose quantiles are the last warp's knots
MAX_CURVED = 1000  # columns, up to which a sparse matrix is taken for a table
MAX_CURVED_VALUES = 10**8
# A fit's work is rows · support vectors · the cost of a kernel value, in these units.
WORK_A_SECOND = 4e9
REFINING_WORK = 5e9
LONG_SECONDS = 120.0  # A last fit that would take longer goes on cells.
SEARCH_SHARE = 0.6  # of `max_time`; the rest is for the last fit


@dataclass(frozen=True, eq=False, kw_only=True)
class Choice:
    """What the search found. The estimator has not been fitted."""

    warp: Warp
    estimator: Classifier
    params: Params
    importances: dict[str, float]  # each column's share
    went_on_cells: bool
    scores: Array = field(default_factory=lambda: np.full(1, np.nan))  # one for each of `splits`
    splits: list[Split] = field(default_factory=list)
    """Those that it was last scored on. There are none if nothing could be tried."""
    fold_models: FoldModels | None = None
    n_tried: int = 0
    out_of_fold: OutOfFold | None = None  # what those splits taught, if it can serve the last fit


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
        self._is_wrapped = estimator._svm is not estimator
        self._svm = clone(estimator._svm)
        self._svm.probability = hasattr(estimator, "predict_proba")
        self.metric = _metric_for(scoring, self._svm.class_weight)
        self._has_scorer = scoring is not None
        self._max_time = max_time
        limit = None if max_time is None else SEARCH_SHARE * max_time
        self._budget = Budget.starting_now(self._svm.n_jobs, self._svm.cache_size, limit)
        # The search's range of C is for weights of about 1.
        self._mean_weight = rows.mean_weight
        if rows.weights is not None:
            rows = replace(rows, weights=rows.weights / rows.mean_weight)
        self._rows = rows
        self._layout = layout_of(rows.X, encoder)
        self._columns = encoder.output_columns()
        self._n_tried = 0
        # The best candidate so far, and the contest that it was scored in.
        self._best: Candidate | None = None
        self._contest: Contest

    def run(self, cv: Any, verbose: bool = False, may_use_cells: bool = True) -> Choice:
        """Search. If time runs out, the best candidate so far stands."""
        rows = self._rows
        if not isinstance(self._estimator, CellClassifier):
            check_can_calibrate(self._svm._settings(), len(rows.classes))
        splits = rows.split(N_FOLDS if cv is None else cv, self._svm.random_state)
        splits = splits.restricted(rows.weights_or_ones > 0).usable(rows.labels)
        skipped = replace(splits, pairs=[])
        if len(rows) > MANY_ROWS and len(splits) and len(splits[-1][1]) >= LARGE_FOLD:
            skipped = replace(splits, pairs=splits.pairs[:-2])
            splits = replace(splits, pairs=splits.pairs[-2:])  # By time, those are the latest.

        try:
            with one_blas_thread, progress_bar(verbose, None, "Searching", " settings") as bar:
                if splits:
                    with suppress(OutOfTimeError):
                        self._play_stages(list(splits), bar)
        except KeyboardInterrupt as interruption:
            if self._best:
                best = self._best
                setting = in_words(self._params(best.design, best.setting))
                interruption.add_note(f"Best so far: {setting} ({best.scores.mean():.4f})")
            raise
        if self._best is None:
            return self._untuned(may_use_cells)
        fold_models = FoldModels(replace(self._contest, report=None), self._best, skipped)
        return replace(self._chosen(self._best, may_use_cells), fold_models=fold_models)

    def _play_stages(self, splits: list[Split], bar: Bar) -> None:
        """Choose a design on a sample, and then its loss and setting on more rows."""
        contest = first = self._contest_on(splits, *FIRST_ROWS, bar)
        best = self._best = stages.choose(first)
        was_sampled = any(len(train) > SPARE * FIRST_ROWS[0] for train, _ in splits)

        is_given = isinstance(self._svm, KernelLogistic)
        may_be_logistic = self._may_be_logistic(best, LOGISTIC_CLASSES if was_sampled else 2)
        if is_given or (may_be_logistic and was_sampled and stages.basis_suffices(first, best)):
            self._best = stages.fit_logistic(self._contest_on(splits, *LOGISTIC_ROWS, bar), best)
            return

        # Otherwise the exact SVM goes on, and on few rows the logistic loss is its rival.
        if was_sampled:
            most, n_held_out = REFINING_ROWS
            n_affordable = np.sqrt(REFINING_WORK / max(1, _work(best, 1)))
            n_rows = int(np.clip(n_affordable, LEAST_REFINING_ROWS, most))
            contest = self._contest_on(splits, n_rows, n_held_out, bar)
            best = self._best = stages.refine(contest, best, stages.trusts_evidence(first, best))
        if may_be_logistic and len(splits[-1][0]) <= FEW_FOR_A_BASIS:
            logistic = stages.fit_logistic(contest, best)
            self._best = best if best.leads(logistic, stages.CONVINCING) else logistic

    def _may_be_logistic(self, best: Candidate, most_classes: int) -> bool:
        """Tell whether the logistic loss may take the place of a bare SVC's, and is worth a try."""
        if not isinstance(self._estimator, SVC) or len(self._rows.classes) > most_classes:
            return False
        return stages.is_noisy(self._contest, best)

    def _sample(self, count: int, among: Array | None = None) -> Array:
        """Pick some rows. Each class keeps a few, unless so many classes would swell the sample."""
        labels = self._rows.labels
        if among is not None and len(among) <= SPARE * count:
            return among
        n_classes = len(np.unique(labels if among is None else labels[among]))
        least = min(LEAST_OF_A_CLASS, count / n_classes)
        return stratified_sample(labels, count, least=least, among=among)

    def _contest_on(self, splits: list[Split], n_train: int, n_test: int, bar: Bar) -> Contest:
        """Narrow each split's sides to about so many rows, for a contest whose best is noted."""

        def note(candidate: Candidate) -> None:
            # A score on these rows outranks any on fewer.
            if not self._best or self._contest is not contest or candidate.merit > self._best.merit:
                self._best = candidate
                self._contest = contest
            self._n_tried += 1
            score = self.metric.show(self._best.scores.mean())
            bar.set_postfix_str(f"leading {self.metric.words} {score}")
            bar.update(1)

        contest = Contest(
            rows=self._rows,
            layout=self._layout,
            whole_splits=splits,
            splits=[(self._sample(n_train, a), self._sample(n_test, b)) for a, b in splits],
            svm=self._svm,
            metric=self.metric,
            has_scorer=self._has_scorer,
            budget=self._budget,
            report=note,
        )
        return contest

    def _chosen(self, best: Candidate, may_use_cells: bool) -> Choice:
        """Give the best candidate, with the mean of its folds' warps."""
        contest = self._contest
        X = self._rows.X[self._sample(WARP_ROWS, np.union1d(*contest.whole_splits[-1]))]
        curves = averaged(best.design.curves, X)
        seen = np.concatenate([fold.train.labels for fold in contest.folds])
        if not np.isin(self._rows.labels[self._rows.weights_or_ones > 0], seen).all():  # as by time
            curves = for_new_classes(curves, self._rows, self._layout)
        design = replace(best.design, curves=[curves])
        seconds = LONG_SECONDS
        if self._max_time is not None:
            seconds = min(seconds, (1 - SEARCH_SHARE) * self._max_time)
        is_long = not design.is_logistic and _work(best, len(self._rows)) > seconds * WORK_A_SECOND
        shares = importances(contest, best, self._columns)
        choice = self._choice(design, best.setting, X, may_use_cells and is_long, shares)
        is_bare = isinstance(choice.estimator, KernelClassifier)
        return replace(
            choice,
            scores=best.scores,
            splits=contest.splits,
            n_tried=self._n_tried,
            out_of_fold=contest.out_of_fold(best) if is_bare and self._svm.probability else None,
        )

    def _untuned(self, may_use_cells: bool) -> Choice:
        """Give a fair guess, for when there are too few rows, or no time, to try anything."""
        X = self._rows.X[self._sample(MANY_ROWS)]
        kernel = "laplacian" if self._layout.n_curved else "rbf"
        design = Design(
            kernel=kernel, start="ranks", curves=[first_curves(X, self._layout, by_rank)]
        )
        shares = {name: 1 / len(self._columns) for name in self._columns}
        return self._choice(design, stages.FIRST, X, may_use_cells, shares)

    def _choice(
        self,
        design: Design,
        setting: Setting,
        X: Matrix,
        wants_cells: bool,
        shares: dict[str, float],
    ) -> Choice:
        """Turn a design with a single warp into the steps to fit. `X` is to normalise it on."""
        given = self._estimator._svm
        if isinstance(given, KernelLogistic):  # even if the time ran out before it was tried
            design = replace(design, is_logistic=True)
        own_setting = setting._replace(C=setting.C / self._mean_weight)
        estimator: Classifier = configured(given, design, own_setting)
        may_be_wrapped = not (self._is_wrapped or design.is_logistic)
        goes_on_cells = wants_cells and may_be_wrapped and len(self._rows) > 2 * CELL_SIZE
        if self._is_wrapped:
            estimator = clone(self._estimator).set_params(estimator=estimator)
        elif goes_on_cells:
            estimator = CellClassifier(estimator)
        return Choice(
            warp=Warp.of(design.normalise(design.curves[0], X, self._layout), X.shape[1]),
            estimator=estimator,
            params=self._params(design, setting),
            importances=shares,
            went_on_cells=goes_on_cells,
        )

    def _params(self, design: Design, setting: Setting) -> Params:
        """Give a candidate as `best_params_`."""
        params = design.parameters(setting._replace(C=setting.C / self._mean_weight))
        if design.is_logistic or isinstance(self._svm, SVC):
            params["loss"] = "logistic" if design.is_logistic else "squared_hinge"
        return params | {"start": design.start, "rounds": design.rounds}


def _work(candidate: Candidate, n_rows: int) -> float:
    """Estimate a fit's work from a smaller one's support vectors. No clock decides a model."""
    model = candidate.models[-1]
    vectors = model.machine.vectors
    return float(n_rows**2 * (30 * vectors.shape[0] + vectors.size / 4) / model.shape_fit[0])


def layout_of(X: Matrix, encoder: TableEncoder | SparseEncoder) -> Layout:
    """Say what the features are. All get a curve but the sparse ones, and a wide matrix's."""
    n_rows, width = X.shape
    if isinstance(encoder, TableEncoder):
        return Layout(encoder.n_outputs, encoder.first_word, encoder.category_features(), width)
    is_narrow = width <= MAX_CURVED and n_rows * width <= MAX_CURVED_VALUES
    return Layout(width, width, width=width) if is_narrow or not sp.issparse(X) else Layout(0, 0)


def _metric_for(scoring: Any, class_weight: Mapping[Any, float] | str | None) -> Metric:
    """Give the metric. By default class weights count in it, as they do in the choice."""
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
