"""`SVMSearchCV`: a cross-validated search over the parameters of `SVC` and `NPSVC`.

This file is the estimator that users see. It checks its input, sets up a `Study` and a runner for
it, and has either `run_trials` try a grid or `climb.find` look for C and gamma.
"""

import time
import warnings
from collections.abc import Callable, Collection, Set
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.metrics import brier_score_loss, check_scoring, make_scorer
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from duelsvm.core.arrays import Array
from duelsvm.models.cells import CellClassifier
from duelsvm.models.kernel_classifier import KernelClassifier
from duelsvm.models.validation import check_parameters, plain_labels
from duelsvm.native.memory import keeping_memory
from duelsvm.pickling import PickledPlainly, public
from duelsvm.search.climb import find
from duelsvm.search.metrics import Metric, Scorer, metrics_of
from duelsvm.search.rows import Rows
from duelsvm.search.runners import make_runner, svm_in, with_setting
from duelsvm.search.trials import (
    Params,
    Progress,
    Runner,
    Score,
    Study,
    Trial,
    own_name,
    run_trials,
    tabulate,
)
from duelsvm.table.pipeline import last_step
from duelsvm.table.unfamiliar import expecting_unfamiliar_rows
from duelsvm.training.plan import check_can_calibrate
from duelsvm.training.progress import progress_bar
from duelsvm.training.settings import Budget
from duelsvm.training.splits import Dealing

FOUND = frozenset({"C", "gamma"})  # what needs no grid


def _best_has(method: str) -> Callable[["SVMSearchCV"], bool]:
    """Give the check, for `available_if`, that the refitted model has a method."""

    def check(search: "SVMSearchCV") -> bool:
        if not search.refit:
            raise AttributeError(f"{method} needs refit=True.")
        return hasattr(getattr(search, "best_estimator_", search.estimator), method)

    return check


def _for_classes(metric: Metric, classes: Array) -> Scorer | None:
    """Give scikit-learn's scorer with its positive label, if it could not find that by itself."""
    if metric.positive is not None:
        return cast(Scorer, metric._scorer)
    if metric.name == "neg_brier_score" and len(classes) == 2:
        options = {"greater_is_better": False, "response_method": "predict_proba"}
        return cast(Scorer, make_scorer(brier_score_loss, pos_label=classes[1], **options))
    return None


@public
class SVMSearchCV(PickledPlainly, MetaEstimatorMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A `GridSearchCV` for `SVC` and `NPSVC` that shares work between folds and settings.

    Parameters
    ----------
    estimator : SVC, NPSVC, CellClassifier, or a Pipeline that ends in one
        Its `cache_size` bounds the memory of the search. A pipeline's earlier steps are fitted
        inside each fold, once for each of their own settings. Of many cells, a sample is tried.
    param_grid : dict, list of dicts or set, default=None
        As for `GridSearchCV`. With None, C and gamma are found coarse to fine, starting from the
        data's scale; with the set ``{"C"}`` or ``{"gamma"}``, only that one is.
    scoring : str, callable, list or dict, default=None
        As for `GridSearchCV`. The default is accuracy.
    cv : int, splitter or list of splits, default=5
        As for `GridSearchCV`: a count is stratified, and not shuffled. With `groups`, a count
        keeps each group whole. It also serves classes that all have fewer rows than that.
    refit : bool, str or callable, default=True
        Fit the best setting on all rows. With several scores, the name of the one that decides.
    n_jobs : int, default=-1
        Threads for the search.
    max_time : float, default=None
        Seconds after which the search stops with the best so far. The refit comes on top.
    verbose : int, default=0
        Show a progress bar, with the best score so far.
    error_score : float or "raise", default=nan
        The score of a setting that cannot be fitted or scored.
    return_train_score : bool, default=False
        Also score each split's training rows.

    Attributes
    ----------
    cv_results_, best_params_, best_score_, best_index_, best_estimator_ :
    scorer_, n_splits_, refit_time_, multimetric_, classes_ :
        As for `GridSearchCV`. Settings trained together share their fit time equally. With no
        grid, a split that a setting was not run on has the score NaN, and is left out of its mean.
    n_rows_scored_ : int
        The rows that `best_score_` was cross-validated on. They are fewer than all if `max_time`
        ended the search while it was still on a sample, or if a sample of cells was tried.

    Examples
    --------
    >>> from duelsvm import SVC
    >>> from sklearn.datasets import load_iris
    >>> SVMSearchCV(SVC(), {"C": [0.01, 10]}).fit(*load_iris(return_X_y=True)).best_params_
    {'C': 10}
    """

    def __init__(
        self,
        estimator: BaseEstimator,
        param_grid: Any = None,
        *,
        scoring: Any = None,
        cv: Any = 5,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        n_jobs: int | None = -1,
        max_time: float | None = None,
        verbose: int = 0,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.scoring = scoring
        self.cv = cv
        self.refit = refit
        self.n_jobs = n_jobs
        self.max_time = max_time
        self.verbose = verbose
        self.error_score = error_score
        self.return_train_score = return_train_score

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Cross-validate the settings, and refit the best.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            As for the estimator. A pipeline's first step gets its rows as they are given.
        y : array-like of shape (n_samples,)
            The labels.
        groups : array-like of shape (n_samples,), default=None
            For the splits of `cv`, and for the estimator's own: its calibration and pair errors.
        sample_weight : array-like of shape (n_samples,), default=None
            Weighs the rows in scoring, and in training the SVM, but not a pipeline's other steps.

        Returns
        -------
        self
        """
        check_parameters("SVMSearchCV", self.__dict__)
        settings = list(ParameterGrid(self.param_grid)) if self._has_grid else []
        if self._has_grid and not settings:
            raise ValueError("param_grid has no settings.")
        svm = self._checked_svm(settings)
        rows = Rows.checked(X, y, sample_weight, groups)

        # Refuse a calibration that would be too large, unless the grid may do without it.
        varied = {own_name(name) for setting in settings for name in setting}
        is_exact = isinstance(last_step(self.estimator)[1], KernelClassifier)
        if self.refit and is_exact and not varied & {"strategy", "probability"}:
            check_can_calibrate(svm._settings(), len(rows.classes))

        study = self._study(rows, svm)
        runner = make_runner(clone(self.estimator), study)
        progress = None
        opening = progress_bar(bool(self.verbose), len(settings) or None, "Tuning", " settings")
        try:
            with opening as bar, expecting_unfamiliar_rows(), keeping_memory():
                progress = Progress(bar, self._metric_name(study), self._mean_score)
                trials = self._search(runner, study, settings, progress)
            del runner  # with its folds and distances, before the refit needs the memory
            study.budget.distances.clear()
            self._record(trials, study, svm)
            if self.refit:
                start = time.perf_counter()
                self.best_estimator_ = rows.fit(with_setting(self.estimator, self.best_params_))
                self.refit_time_ = time.perf_counter() - start
        except KeyboardInterrupt as interruption:
            if progress and progress.note:
                interruption.add_note(progress.note)
            raise
        self.classes_ = rows.classes
        self.__dict__.pop("n_features_in_", None)
        validate_data(self, X, skip_check_array=True)  # notes the width and the names
        return self

    # Before the search: what can be refused at once.

    @property
    def _has_grid(self) -> bool:
        return not (self.param_grid is None or isinstance(self.param_grid, Set))

    def _checked_svm(self, settings: list[Params]) -> KernelClassifier:
        """Check the names in the grid, and find the SVM, which may be a step among its values."""
        # One setting stands for all that have the same names, with values of the same types.
        kinds = {
            tuple((name, type(value)) for name, value in setting.items()): setting
            for setting in settings
        }
        models = [with_setting(self.estimator, setting) for setting in kinds.values()]
        svm = next((svm for svm in map(svm_in, [self.estimator, *models]) if svm is not None), None)
        if svm is None:
            raise TypeError(
                "SVMSearchCV searches duelsvm's SVC or NPSVC, or a Pipeline that ends in one, "
                f"not {type(last_step(self.estimator)[1])}. Use GridSearchCV."
            )
        svm._settings()  # which checks its parameters
        known = FOUND | {name for name in self.estimator.get_params() if own_name(name) in FOUND}
        if isinstance(self.param_grid, Set) and not known >= self.param_grid:
            raise ValueError(
                f"Only C and gamma can be found without a grid, not {self.param_grid}."
            )
        return svm

    def _check_refit_names(self, names: Collection[str]) -> None:
        """Of several scores, one must decide, unless nothing is to be chosen."""
        needs_name = self.refit is not False or not self._has_grid
        if needs_name and not callable(self.refit) and self.refit not in names:
            raise ValueError(f"With several scores, refit must name one of {list(names)}.")

    def _study(self, rows: Rows, svm: KernelClassifier) -> Study:
        """Start the clock, and split the rows."""
        budget = Budget.starting_now(self.n_jobs, svm.cache_size, self.max_time)
        metrics = metrics_of(self.scoring)
        is_multimetric = isinstance(self.scoring, list | tuple | set | dict)
        if is_multimetric:
            self._check_refit_names(metrics)
        if np.count_nonzero(np.bincount(rows.labels, rows.weights)) < 2:
            raise ValueError("Training needs rows of at least two classes; got 1 class.")
        splits = rows.split(self.cv, dealing=Dealing.IN_ORDER)
        if isinstance(self.cv, Integral | None):  # The user's own splits are all tried.
            splits = splits.usable(rows.labels)
        return Study(
            rows=rows,
            splits=splits,
            budget=budget,
            metrics=metrics,
            is_multimetric=is_multimetric,
            error_score=self.error_score,
            scores_training=bool(self.return_train_score),
            is_of_cells=isinstance(last_step(self.estimator)[1], CellClassifier),
            present=lambda model, chosen: (model, rows.take(chosen)),
        )

    # The search.

    def _search(
        self, runner: Runner, study: Study, settings: list[Params], progress: Progress
    ) -> list[Trial]:
        """Run the trials. If none can be finished, one without scores stands in."""
        self.n_rows_scored_ = 0
        if not study.splits:
            warnings.warn("There are too few rows to tune on.", stacklevel=3)
            return [Trial(settings[0] if settings else {})]
        if self._has_grid:
            first = settings[0]
            trials = [Trial(setting) for setting in settings]
            done = run_trials(runner, study, trials, range(len(study.splits)), progress.report)
            n_rows = len(study.rows)
        else:
            first = self._starting_point(runner, study.rows)
            done, n_rows = find(first, runner, study, progress)
        self._warn_of_failures(done, settings, study.budget)
        if not done:
            return [Trial(first)]
        self.n_rows_scored_ = sum(fit.n_sampled for fit in done[0].fits.values()) or n_rows
        return done

    def _starting_point(self, runner: Runner, rows: Rows) -> Params:
        """Give the values that the data's scale suggests, for the parameters to be found."""
        wanted = FOUND if self.param_grid is None else set(map(own_name, self.param_grid))
        factors = {"C": 1 / rows.mean_weight, "gamma": 1.0}
        return {
            # Two digits are as good as all, and can be typed again.
            name: float(f"{value * factors[own_name(name)]:.2g}")
            for name, value in runner.origin().items()
            if own_name(name) in wanted
        }

    def _mean_score(self, trial: Trial) -> float:
        """Average the deciding score over a trial's splits. It is NaN if any of them failed."""
        if trial.error:
            return np.nan
        scores = [self._deciding(trial.fits[split].score) for split in trial.splits]
        return float(np.array(scores, float).mean())

    def _deciding(self, score: Score | None) -> float | None:
        if not isinstance(score, dict):
            return score
        if isinstance(self.refit, str):
            self._check_refit_names(score)
            return score[self.refit]
        return next(iter(score.values()))

    def _metric_name(self, study: Study) -> str:
        """Name the score that decides."""
        if not study.is_multimetric:
            return study.metrics["score"].name
        return self.refit if isinstance(self.refit, str) else next(iter(study.metrics))

    # After the search.

    def _warn_of_failures(self, done: list[Trial], settings: list[Params], budget: Budget) -> None:
        fits = [fit for trial in done for fit in trial.fits.values()]
        if done and all(fit.score is None for fit in fits):
            raise ValueError(f"All the fits failed. The first error was: {done[0].error}")
        failed = [trial for trial in done if trial.error]
        if failed:
            message = (
                f"Fitting failed for {len(failed)} settings, which score error_score. "
                f"The first was {failed[0].setting}: {failed[0].error}"
            )
            warnings.warn(message, FitFailedWarning, stacklevel=4)
        if budget.time_left <= 0 and (not self._has_grid or len(done) < len(settings)):
            message = f"The search stopped at max_time={self.max_time}, after {len(done)} settings."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        short = [it.setting for it in done if any(fit.stopped_short for fit in it.fits.values())]
        if short:
            message = (
                f"The solver stopped short of tol for {len(short)} settings, such as {short[0]}."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _record(self, trials: list[Trial], study: Study, svm: KernelClassifier) -> None:
        """Set `cv_results_` and the attributes beside it, and choose the best setting."""
        given = self.scoring if isinstance(self.scoring, dict) else {}
        if not study.is_multimetric:
            given = {"score": self.scoring}
        scorers = {
            name: _for_classes(metric, study.rows.classes)
            or check_scoring(svm, given.get(name, name))
            for name, metric in study.metrics.items()
        }
        self.scorer_ = scorers if study.is_multimetric else scorers["score"]
        results = tabulate(trials, study)
        ranked = [key.removeprefix("rank_test_") for key in results if key.startswith("rank_")]
        self.cv_results_ = results
        self.n_splits_ = len(study.splits)
        self.multimetric_ = study.is_multimetric or ranked != ["score"]
        if self.multimetric_:
            self._check_refit_names(ranked)
            if not self.refit:
                return

        if callable(self.refit):
            self.best_index_ = self.refit(results)
            if not isinstance(self.best_index_, Integral):
                raise TypeError("best_index_ returned is not an integer")
            if not 0 <= self.best_index_ < len(trials):
                raise IndexError("best_index_ index out of range")
        else:
            metric = self.refit if self.multimetric_ else "score"
            self.best_index_ = int(results[f"rank_test_{metric}"].argmin())
            self.best_score_ = float(results[f"mean_test_{metric}"][self.best_index_])
        self.best_params_ = results["params"][self.best_index_]

    # The refitted model.

    @property
    def _best(self) -> BaseEstimator:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    @available_if(_best_has("predict"))  # type: ignore[untyped-decorator]
    def predict(self, X: Any) -> Any:
        """Call the best estimator's `predict`."""
        return self._best.predict(X)

    @available_if(_best_has("decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        """Call the best estimator's `decision_function`."""
        return self._best.decision_function(X)

    @available_if(_best_has("predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """Call the best estimator's `predict_proba`."""
        return self._best.predict_proba(X)

    @available_if(_best_has("predict_log_proba"))  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Any:
        """Call the best estimator's `predict_log_proba`."""
        return self._best.predict_log_proba(X)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Any:
        """Rate the best estimator by the score that chose it."""
        best = self._best
        labels = plain_labels(y)
        y = pd.Series(labels, y.index, name=y.name) if isinstance(y, pd.Series) else labels
        extra = {} if sample_weight is None else {"sample_weight": sample_weight}
        if not isinstance(self.scorer_, dict):
            score = self.scorer_(best, X, y, **extra)
        elif isinstance(self.refit, str):
            return self.scorer_[self.refit](best, X, y, **extra)
        else:
            score = {name: scorer(best, X, y, **extra) for name, scorer in self.scorer_.items()}
        return score[self.refit] if self.multimetric_ and isinstance(self.refit, str) else score

    def get_metadata_routing(self) -> Any:
        """Ask for the groups and weights that `GridSearchCV` would pass on, unless told to."""
        request = get_routing_for_object(super().get_metadata_routing())
        takers = {"groups": (self.cv, "split"), "sample_weight": (self.estimator, "fit")}
        for name, (taker, method) in takers.items():
            is_wanted = bool(get_routing_for_object(taker).consumes(method, [name]))
            if request.fit.requests.get(name) is None and (is_wanted or name == "groups"):
                request.fit.add_request(param=name, alias=is_wanted)
        return request

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags
