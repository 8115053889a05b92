"""Cross-validated search over the parameters of `SVC` and `NPSVC`."""

import inspect
import time
import warnings
from collections.abc import Callable, Set
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.parameters import check_parameters
from duelsvm.estimators.search.climb import Climb, pilot_rows, preference
from duelsvm.estimators.search.results import tabulate
from duelsvm.estimators.search.trials import Params, Trial, Trials
from duelsvm.training.data.sample import Sample
from duelsvm.training.engine.budget import Budget, progress_bar


def _best_has(method: str) -> Callable[[Any], bool]:
    def check(search: "SVMSearchCV") -> bool:
        if not search.refit:
            raise AttributeError(f"{method} needs refit=True.")
        return hasattr(getattr(search, "best_estimator_", search.estimator), method)

    return check


def _take_rows(X: Any, rows: Array) -> Any:
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]


class SVMSearchCV(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A `GridSearchCV` for `SVC` and `NPSVC` that shares work between folds and settings.

    Parameters
    ----------
    estimator : SVC or NPSVC
        Its `cache_size` bounds the memory of the search.
    param_grid : dict, list of dicts or set, default=None
        As for `GridSearchCV`. With None, C and gamma are found coarse to fine, starting from the
        data's scale; with the set ``{"C"}`` or ``{"gamma"}``, only that one is.
    scoring : str, callable, list or dict, default=None
        As for `GridSearchCV`. Accuracy, the default, is the quickest.
    cv : int, splitter or list of splits, default=5
        As for `GridSearchCV`: a count is stratified, and not shuffled.
    refit : bool, str or callable, default=True
        Fit the best setting on all rows. With several scores, the name of the one that decides.
    n_jobs : int, default=-1
        Threads for the search.
    max_time : float, default=None
        Seconds after which the search stops with the best so far. The refit comes on top.
    verbose : int, default=0
        Show a progress bar.
    error_score : float or "raise", default=nan
        The score of a setting that cannot be fitted.

    Attributes
    ----------
    cv_results_, best_params_, best_score_, best_index_, best_estimator_ :
    scorer_, n_splits_, refit_time_, multimetric_, classes_ :
        As for `GridSearchCV`. Settings trained together share their fit time equally.

    Examples
    --------
    >>> from duelsvm import SVC
    >>> from sklearn.datasets import load_iris
    >>> SVMSearchCV(SVC(), {"C": [0.01, 10]}).fit(*load_iris(return_X_y=True)).best_params_
    {'C': 10}
    """

    def __init__(
        self,
        estimator: KernelClassifier,
        param_grid: Any = None,
        *,
        scoring: Any = None,
        cv: Any = 5,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        n_jobs: int | None = -1,
        max_time: float | None = None,
        verbose: int = 0,
        error_score: float | str = np.nan,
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

    def _check_parameters(self) -> None:
        check_parameters("SVMSearchCV", self.__dict__)
        if not isinstance(self.estimator, KernelClassifier):
            raise TypeError(
                f"SVMSearchCV searches duelsvm's SVC or NPSVC, not {type(self.estimator)}. "
                "Put the search at the end of a Pipeline, or use GridSearchCV."
            )
        if isinstance(self.param_grid, Set) and not {"C", "gamma"} >= self.param_grid:
            raise ValueError(
                f"Only C and gamma can be found without a grid, not {self.param_grid}."
            )
        names = self.scoring if isinstance(self.scoring, (list, tuple, set, dict)) else None
        needs_name = self.refit is not False or self._is_automatic
        if names and needs_name and not callable(self.refit) and self.refit not in names:
            raise ValueError(f"With several scores, refit must name one of {list(names)}.")

    @property
    def _is_automatic(self) -> bool:
        return self.param_grid is None or isinstance(self.param_grid, Set)

    def _rater(self, X: Any, y: Any, sample: Sample, is_weighted: bool) -> Any:
        """Give the function that scores a model on held-out rows, or None for plain accuracy."""
        if self.scoring is None or self.scoring == "accuracy":
            return None
        keeps_own_rows = hasattr(X, "iloc") or callable(self.estimator.kernel)
        X = X if keeps_own_rows else sample.X
        y = y if hasattr(y, "iloc") else sample.classes[sample.labels]
        accepted = inspect.signature(self.scorer_).parameters.values()
        is_weighted &= any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in accepted)

        def rate(model: Any, rows: Array) -> Any:
            extra = {"sample_weight": sample.weights[rows]} if is_weighted else {}
            return self.scorer_(model, _take_rows(X, rows), _take_rows(y, rows), **extra)

        return rate

    def _deciding_scores(self, trial: Trial) -> Array:
        scores = list(trial.scores.values())
        if trial.error:
            return np.array([np.nan])
        if isinstance(scores[0], dict):
            name = self.refit if isinstance(self.refit, str) else next(iter(scores[0]))
            scores = [score[name] for score in scores]
        return np.array(scores, float)

    def _origin(self, base: KernelClassifier, sample: Sample) -> Params:
        """Give the values that the data's scale suggests, for the parameters to be found."""
        origin = {"C": 1.0}
        if base.kernel in ("rbf", "poly", "sigmoid"):
            origin["gamma"] = (
                sample.spread_gamma() if base.kernel == "rbf" else sample.scale_gamma()
            )
        elif base.kernel == "linear":
            origin["C"] = sample.spread_gamma()
        wanted = {"C", "gamma"} if self.param_grid is None else self.param_grid
        # Two digits are as good as all, and can be typed again.
        return {name: float(f"{value:.2g}") for name, value in origin.items() if name in wanted}

    def _find(self, trials: Trials, report: Callable[[int], None]) -> list[Trial]:
        origin = self._origin(trials.estimator, trials.sample)

        def climb(on: Trials) -> Climb:
            return Climb(origin, lambda settings: on.run(settings, report), self._deciding_scores)

        full, part = climb(trials), pilot_rows(trials.sample.labels, trials.sample.weights)
        if part is None or not (pilot_trials := trials.restricted(part)):
            full.coarse()
            full.fine()
        else:
            pilot = climb(pilot_trials)
            pilot.coarse()
            full.from_pilot(pilot.best)
            full = full if full.trials else pilot
        self._fallback = origin
        return [full.trials[point] for point in sorted(full.trials, key=preference)]

    def fit(self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None) -> Self:
        """Cross-validate the settings, and refit the best.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            As for the estimator.
        y : array-like of shape (n_samples,)
            The labels.
        groups : array-like of shape (n_samples,), default=None
            For a splitter that keeps groups together.
        sample_weight : array-like of shape (n_samples,), default=None
            Weighs the rows in training and in scoring.

        Returns
        -------
        self
        """
        self._check_parameters()
        base = clone(self.estimator).set_params(warm_start=False, verbose=False)
        base._check_combination()
        budget = Budget.starting_now(self.n_jobs, base.cache_size, self.max_time)
        sample = base._read_sample(X, y, sample_weight)
        sample.entrants(sample.weights)
        every, labels = np.arange(len(sample.labels)), sample.classes[sample.labels]
        target = sample.labels if labels.dtype == object else labels
        splitter = check_cv(self.cv, target, classifier=True)
        splits = [(every[a], every[b]) for a, b in splitter.split(sample.X, target, groups)]
        if not splits:
            raise ValueError("cv gave no splits. If it is a generator, pass it as a list.")
        self.scorer_, self.n_splits_ = check_scoring(base, self.scoring), len(splits)
        rate = self._rater(X, y, sample, sample_weight is not None)
        trials = Trials(base, sample, splits, budget, rate, self.error_score == "raise")

        settings = [] if self._is_automatic else list(ParameterGrid(self.param_grid))
        for setting in settings:
            if unknown := setting.keys() - base.get_params().keys():
                raise ValueError(f"Invalid parameter {unknown.pop()!r} for estimator {base}.")
        with progress_bar(bool(self.verbose), len(settings) or None, "Tuning", " settings") as bar:
            done = (
                self._find(trials, bar.update)
                if self._is_automatic
                else trials.run(settings, bar.update)
            )
        self._choose(self._checked(done, settings, budget))

        if self.refit:
            start = time.perf_counter()
            self.best_estimator_ = clone(self.estimator).set_params(**self.best_params_)
            self.best_estimator_.fit(X, y, sample_weight)
            self.refit_time_ = time.perf_counter() - start
        self.classes_ = sample.classes
        self.__dict__.pop("feature_names_in_", None)
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(base, name):
                setattr(self, name, getattr(base, name))
        return self

    def _checked(self, done: list[Trial], settings: list[Params], budget: Budget) -> list[Trial]:
        """Warn of what was cut short, and make sure that there is a setting to choose."""
        if done and all(trial.error for trial in done):
            raise ValueError(f"All the fits failed. The first error was: {done[0].error}")
        if budget.time_left <= 0 and (self._is_automatic or len(done) < len(settings)):
            message = f"The search stopped at max_time={self.max_time}, after {len(done)} settings."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        if short := [trial.setting for trial in done if trial.stopped_short]:
            message = (
                f"The solver stopped short of tol for {len(short)} settings, such as {short[0]}."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return done or [Trial(settings[0] if settings else self._fallback)]

    def _choose(self, done: list[Trial]) -> None:
        names = self.scoring if isinstance(self.scoring, (list, tuple, set, dict)) else None
        failed = np.nan if isinstance(self.error_score, str) else self.error_score
        self.cv_results_ = results = tabulate(done, self.n_splits_, failed, names)
        self.multimetric_ = "mean_test_score" not in results
        if callable(self.refit):
            self.best_index_ = self.refit(results)
        elif not self.multimetric_ or self.refit:
            metric = self.refit if self.multimetric_ else "score"
            self.best_index_ = int(results[f"rank_test_{metric}"].argmin())
            self.best_score_ = float(results[f"mean_test_{metric}"][self.best_index_])
        else:
            return
        self.best_params_ = results["params"][self.best_index_]

    @property
    def _best(self) -> Any:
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

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Rate the best estimator by the score that chose it."""
        best, extra = self._best, {} if sample_weight is None else {"sample_weight": sample_weight}
        score = self.scorer_(best, X, y, **extra)
        return score[self.refit] if self.multimetric_ and isinstance(self.refit, str) else score

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags
