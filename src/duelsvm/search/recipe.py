"""LIBSVM's recipe, which ``duelsvm train --no-auto`` fits: scale, then tune C and gamma.

It follows "A Practical Guide to Support Vector Classification". As there, the scaling is learned
once, from all the training rows.
"""

import logging
import time
import warnings
from collections.abc import Set
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone

from duelsvm.core.arrays import Array
from duelsvm.models.classifier import Classifier
from duelsvm.models.kernel_classifier import KernelClassifier
from duelsvm.models.open_set import OpenSetClassifier
from duelsvm.models.table_model import with_encoder
from duelsvm.search.auto import Tuning, fit_chosen
from duelsvm.search.metrics import Metric
from duelsvm.search.rows import Rows
from duelsvm.search.search_cv import SVMSearchCV
from duelsvm.table.encoder import TableEncoder
from duelsvm.table.sparse import SparseEncoder
from duelsvm.training.fitting import EarlyStopWarning
from duelsvm.training.plan import check_can_calibrate
from duelsvm.training.splits import ForwardFolds, stratified_sample

logger = logging.getLogger(__name__)

LONG_SECONDS = 180
FIRST_PROBE_ROWS = 4000
LAST_PROBE_SECONDS = 1.0  # A trial fit that takes this long is the last.
SETTINGS_TRIED = 8  # on all the rows, in a usual search


@dataclass(eq=False, repr=False)
class Recipe(BaseEstimator):  # type: ignore[misc]
    """Fits an encoder and a tuned classifier. Like `AutoClassifier`, it gives a `pipeline_`."""

    estimator: Classifier
    encoder: TableEncoder | SparseEncoder
    scoring: Metric
    cv: int | ForwardFolds
    tuned: Set[str]  # the parameters to find
    always_scores: bool  # whether to cross-validate even if there are none
    warns_if_long: bool
    verbose: bool

    def fit(
        self, X: Any, y: Array, sample_weight: Array | None = None, groups: Array | None = None
    ) -> Self:
        """Encode the rows, tune on them, and fit the best setting on them all."""
        encoder = clone(self.encoder)
        rows = Rows.checked(encoder.fit_transform(X), y, sample_weight, groups)
        classifier = clone(self.estimator)
        svm = classifier._svm
        is_scored = bool(self.tuned or self.always_scores)

        # An open set needs probabilities, but it is the SVM inside it that is tuned.
        is_open_set = isinstance(classifier, OpenSetClassifier)
        searched = svm if is_open_set else classifier
        if searched is svm:
            settings = replace(svm._settings(), probability=svm.probability or is_open_set)
            check_can_calibrate(settings, len(rows.classes))
            if self.warns_if_long:
                _tell_if_long(svm, rows, SETTINGS_TRIED if self.tuned else int(is_scored))

        svm.cv = self.cv
        self._tuning = self._tune(searched, rows) if is_scored else None
        params = self._tuning.params if self._tuning else {}
        if "C" in self.tuned:
            svm.C = 1 / rows.mean_weight  # in case nothing could be tried
        searched.set_params(**params)
        if self.tuned:
            svm.max_time = None  # The limit is the search's: a fit that was cut short is of no use.
        svm.verbose = self.verbose

        with warnings.catch_warnings(record=True, action="always") as caught:
            fit_chosen(classifier, self.estimator, rows, params)
        for warning in (it.message for it in caught):
            # A warning about an outsized feature is to speak of the user's column instead.
            if isinstance(warning, EarlyStopWarning) and warning.column is not None:
                columns = encoder.output_columns()
                name = next(name for name in columns if warning.column in columns[name])
                warning = warning.describe(f"Column {name!r}", '`scale="minmax"`')
            warnings.warn(warning, stacklevel=2)
        self.pipeline_ = with_encoder(encoder, classifier)
        return self

    def _tune(self, classifier: Classifier, rows: Rows) -> Tuning | None:
        svm = classifier._svm
        splits = list(rows.split(self.cv, svm.random_state).usable(rows.labels))
        least_splits = 2 if rows.groups is None else 1
        if len(splits) < least_splits:
            outcome = "; using the defaults" if self.tuned else ""
            logger.info(f"There are too few rows to cross-validate{outcome}.")
            return None
        if self.tuned and not self.verbose:
            logger.info(f"Tuning {' and '.join(sorted(self.tuned))}...")

        candidate = clone(classifier)
        candidate._svm.probability = self.scoring.needs_probabilities
        self.search_ = SVMSearchCV(
            candidate,
            set(self.tuned) or {},
            scoring=self.scoring,
            cv=splits,
            refit=False,
            n_jobs=svm.n_jobs,
            max_time=svm.max_time,
            verbose=self.verbose,
        )
        search = rows.fit(self.search_)
        if not search.n_rows_scored_:  # The time ran out, of which it has warned.
            return None

        results = search.cv_results_
        scores = [results[f"split{k}_test_score"][search.best_index_] for k in range(len(splits))]
        was_run = ~np.isnan(scores) | np.isnan(search.best_score_)
        return Tuning(
            search.best_params_,
            np.compress(was_run, scores),
            [splits[k] for k in np.flatnonzero(was_run)],
            n_settings=len(results["params"]),
            n_rows=search.n_rows_scored_,
            n_scored=search.n_rows_scored_ * was_run.mean(),
            n_skipped=int((~was_run).sum()),
        )


def _time_a_fit(svm: KernelClassifier, rows: Rows, n_rows: int) -> float:
    sample = rows.take(stratified_sample(rows.labels, n_rows))
    probe = clone(svm).set_params(max_time=10 * LAST_PROBE_SECONDS)
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        probe.fit(sample.X, sample.y)
    return time.perf_counter() - start


def _roughly(seconds: float) -> str:
    for unit, length in [("days", 86_400), ("hours", 3600), ("minutes", 60)]:
        if seconds >= 2 * length:
            return f"{float(f'{seconds / length:.2g}'):,.0f} {unit}"
    return f"{seconds:.0f} seconds"


def _tell_if_long(svm: KernelClassifier, rows: Rows, n_settings: int) -> None:
    """Time fits of ever larger samples, and extend their curve to all the rows and settings."""
    n_rows = len(rows)
    size = FIRST_PROBE_ROWS
    if n_rows < 8 * size or 2 * (svm.max_time or np.inf) < LONG_SECONDS:
        return
    n_fits = 1 + n_settings * (svm.cv - 1) ** 2 / svm.cv  # A fold's fit takes (1 - 1 / cv)².
    times = [_time_a_fit(svm, rows, size)]
    while len(times) < 2 or (times[-1] < LAST_PROBE_SECONDS and 8 * size <= n_rows):
        if n_fits * times[-1] * (n_rows / size) ** 2 < LONG_SECONDS / 2:
            return
        size *= 2
        times.append(_time_a_fit(svm, rows, size))

    power = np.clip(np.log2(times[-1] / times[-2]), 1.7, 2.1)
    one_fit = times[-1] * (n_rows / size) ** power
    if n_fits * one_fit > LONG_SECONDS:
        duration = _roughly(one_fit)
        if n_settings:
            duration += f", and {_roughly(n_fits * one_fit)} with the cross-validation"
        logger.info(
            f"An exact fit of {n_rows:,} rows will take roughly {duration}. "
            'With `cell_size="auto"` it is far quicker, for a little accuracy.'
        )
