"""Running a search's trials, and laying out their results.

A `Trial` is one setting, with a `Fit` for each split. A `Runner` fills those in, a `Batch` at a
time. `run_trials` drives any runner, and is alone in knowing of threads, the deadline and progress.
"""

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from numbers import Number
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator

from duelsvm.core.arrays import Array
from duelsvm.native.side_by_side import solve_side_by_side
from duelsvm.native.threads import count_threads
from duelsvm.search.metrics import Counts, Metric
from duelsvm.search.rows import Rows
from duelsvm.training.progress import Bar
from duelsvm.training.settings import Budget
from duelsvm.training.splits import Split, Splits
from duelsvm.training.workers import cluster_is_active

Params = dict[str, Any]
Score = float | dict[str, float]  # one score, or several by name

# Threads that share a few duels compute the same kernel values, and those that share small ones
# wait for Python. So two batches are then solved at once. More would each need a cache.
BATCHES_AT_ONCE = 2
FEW_CLASSES = 3
SMALL_SOLUTION = 100_000  # rows times classes
MIN_ROWS = 500  # With fewer, a search is nearly all Python.


@dataclass(eq=False)
class Fit:
    """What came of one setting on one split."""

    score: Score | None = None
    train_score: Score | None = None
    fit_time: float = 0.0
    score_time: float = 0.0
    error: Exception | None = None  # Why it failed. It then has no score.
    stopped_short: bool = False
    is_costly: bool = False  # whether a larger C would be too slow to be worth trying
    n_iterations: int = 0  # the solver's, if the runner counts them
    n_sampled: int = 0  # the rows that it was scored on, if the runner took only a sample of them


@dataclass(eq=False)
class Trial:
    """One setting, and its fit on each split."""

    setting: Params
    fits: dict[int, Fit] = field(default_factory=lambda: defaultdict(Fit))
    splits: list[int] = field(default_factory=list)
    """Those that it finished. A search with no grid may skip some."""

    @property
    def error(self) -> Exception | None:
        """Why the first of its fits that failed did so."""
        return next((fit.error for fit in self.fits.values() if fit.error), None)

    @property
    def n_iterations(self) -> int:
        """The solver's iterations in all its fits."""
        return sum(fit.n_iterations for fit in self.fits.values())


@dataclass(frozen=True, eq=False, kw_only=True)
class Study:
    """All that stays the same through a search."""

    rows: Rows
    splits: Splits
    budget: Budget
    metrics: dict[str, Metric]
    is_multimetric: bool
    """Whether the metrics were given by name. Otherwise the only one is called "score"."""
    error_score: float | str
    scores_training: bool
    is_of_cells: bool
    """Whether each split may score only a sample of its rows, which takes them all to make up."""
    present: Callable[[BaseEstimator, Array], tuple[BaseEstimator, Rows]]
    """Takes a fitted model and row numbers, and gives the model and rows to show the scorers."""
    _failures: set[str] = field(default_factory=set)

    @property
    def is_accuracy(self) -> bool:
        """Whether accuracy is the only score."""
        return all(metric.is_accuracy for metric in self.metrics.values())

    def restricted(self, is_kept: Array) -> "Study":
        """Give the same study of the rows that a mask marks."""
        return replace(self, splits=self.splits.restricted(is_kept))

    @contextmanager
    def attempting(self, *fits: Fit) -> Iterator[None]:
        """Note an error as the failure of some fits, or let it end the search."""
        try:
            yield
        except Exception as error:
            if self.error_score == "raise":
                raise
            for fit in fits:
                fit.error = fit.error or error

    def score(self, fit: Fit, model: BaseEstimator, split: Split) -> None:
        """Score a split's model on its held-out rows, and on its training rows if asked to."""
        train, test = split
        fit.score = self._score_on(model, test)
        if self.scores_training:
            fit.train_score = self._score_on(model, train)

    def score_counts(self, counts: Counts) -> Score:
        """Score predictions, if all the metrics are counted."""
        scores = {name: metric.of_counts(counts) for name, metric in self.metrics.items()}
        return scores if self.is_multimetric else scores["score"]

    def _score_on(self, model: BaseEstimator, chosen: Array) -> Score:
        model, rows = self.present(model, chosen)
        scores = {name: self._call(metric, model, rows) for name, metric in self.metrics.items()}
        return scores if self.is_multimetric else scores["score"]

    def _call(self, metric: Metric, model: BaseEstimator, rows: Rows) -> Any:
        """Call one metric. If it fails, warn once of each cause and give `error_score`."""
        try:
            score = metric(model, rows.X, rows.y, rows.weights)
        except Exception as error:
            if self.error_score == "raise":
                raise
            message = (
                f"Scoring failed, and gives {self.error_score}. {type(error).__name__}: {error}"
            )
            if message not in self._failures:
                self._failures.add(message)
                warnings.warn(message, stacklevel=2)
            return self.error_score
        if isinstance(score, dict):
            return {name: _as_number(value) for name, value in score.items()}
        return _as_number(score)


def _as_number(score: Any) -> Any:
    if getattr(score, "size", None) == 1:
        score = score.item()
    if not isinstance(score, Number):
        raise ValueError(f"scoring must return a number, got {score!r} instead.")
    return score


class Batch(NamedTuple):
    """Some fits that are prepared, and the two steps that are left."""

    solve: Callable[[], None] | None
    """The solver's part, if it can be set apart. It has no user's code: any thread may run it."""
    score: Callable[[], None]  # all the rest, which runs on the caller's thread


class Runner(Protocol):
    """Cross-validates settings of one estimator. `runners.make_runner` chooses which kind does."""

    def origin(self) -> Params:
        """Give the C and gamma that the data suggests, under the estimator's names for them."""

    def groups(self, trials: list[Trial]) -> list[list[Trial]]:
        """Group the trials that share work."""

    def prepare(self, group: list[Trial], splits: Sequence[int]) -> Iterator[Batch]:
        """Prepare one group's fits on some splits, a batch at a time so that memory is bounded."""

    def restricted(self, is_kept: Array) -> "Runner":
        """Give the same runner on the rows that a mask marks."""


def own_name(name: str) -> str:
    """Strip a parameter's name of the steps that lead to it."""
    return name.rpartition("__")[2]


def in_words(setting: Params) -> str:
    """Write a setting on one line."""
    return ", ".join(
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value!r}"
        for name, value in setting.items()
    )


def run_trials(
    runner: Runner,
    study: Study,
    trials: list[Trial],
    splits: Sequence[int],
    report: Callable[[list[Trial]], None],
) -> list[Trial]:
    """Score trials on some splits, and give those finished in time. Report each group as it is."""
    budget = study.budget
    groups = runner.groups(trials)
    n_open = Counter[int]()  # of each group: its unscored batches, and 1 while more may come
    finished: set[Trial] = set()

    def close_one(number: int) -> None:
        n_open[number] -= 1
        if not n_open[number]:
            for trial in groups[number]:
                trial.splits += splits
            finished.update(groups[number])
            report(groups[number])

    def finish(job: tuple[int, Batch]) -> None:
        number, batch = job
        if budget.time_left > 0:  # What the deadline may have cut short is not scored.
            batch.score()
            close_one(number)

    def prepare() -> Iterator[tuple[int, Batch]]:
        for number, group in enumerate(groups):
            if budget.time_left <= 0:
                return
            n_open[number] += 1
            for batch in runner.prepare(group, splits):
                if budget.time_left <= 0:
                    return
                n_open[number] += 1
                if batch.solve:
                    yield number, batch
                else:
                    finish((number, batch))
            close_one(number)

    def solve(job: tuple[int, Batch]) -> None:
        _, batch = job
        if batch.solve and budget.time_left > 0:
            batch.solve()

    n_rows, n_classes = len(study.rows), len(study.rows.classes)
    is_small = n_classes <= FEW_CLASSES or n_rows * n_classes <= SMALL_SOLUTION
    at_once = BATCHES_AT_ONCE if is_small and n_rows >= MIN_ROWS and not cluster_is_active() else 1
    solve_side_by_side(prepare(), solve, finish, count_threads(budget.n_jobs), at_once)
    return [trial for trial in trials if trial in finished]


class Progress:
    """Counts the settings on a bar as they finish, and remembers the best so far."""

    def __init__(self, bar: Bar, metric: str, mean_score: Callable[[Trial], float]) -> None:
        self._bar = bar
        self._metric = metric
        self.mean_score = mean_score
        self._seen: set[Trial] = set()
        self._best_merit = (0.0, 0, -np.inf)
        self.note: str | None = None  # the best setting so far, in words

    def report(self, trials: list[Trial], share: float = 1.0) -> None:
        """Take note of trials that finished some splits, on a share of the rows."""
        for trial in trials:
            score = self.mean_score(trial)
            merit = share, len(trial.splits), score  # A score on more rows outranks any on fewer.
            if np.isfinite(score) and merit > self._best_merit:
                self._best_merit = merit
                sampled = "" if share == 1 else f" on {share:.0%} of the rows"
                measured = f"{score:.4f} {self._metric}, cross-validated{sampled}"
                self.note = f"Best so far: {in_words(trial.setting)} ({measured})"
                self._bar.set_postfix_str(f"best {score:.4f}")
        self._bar.update(len(set(trials) - self._seen))
        self._seen.update(trials)


def tabulate(trials: list[Trial], study: Study) -> dict[str, Any]:
    """Give the `cv_results_` of `GridSearchCV`: times, settings, scores and ranks."""
    splits = range(max(1, len(study.splits)))  # With no split at all, one that failed stands in.
    fits = [[trial.fits[split] for split in splits] for trial in trials]
    is_run = np.array([np.isin(splits, trial.splits or splits) for trial in trials])
    results: dict[str, Any] = {}

    def add_summary(name: str, values: Array) -> None:
        results[f"mean_{name}"] = values.mean(axis=1, where=is_run)
        results[f"std_{name}"] = values.std(axis=1, where=is_run)

    for name in ("fit_time", "score_time"):
        add_summary(name, np.array([[getattr(fit, name) for fit in row] for row in fits]))
    for name in sorted({name for trial in trials for name in trial.setting}):
        results[f"param_{name}"] = _parameter_column(name, trials)
    results["params"] = [trial.setting for trial in trials]

    sides = {"test": [[fit.score for fit in row] for row in fits]}
    if study.scores_training:
        sides["train"] = [[fit.train_score for fit in row] for row in fits]
    # A single scorer may name several scores too, by giving a dict.
    named = (fit.score for row in fits for fit in row if isinstance(fit.score, dict))
    for metric in next(named, study.metrics):
        for side, rows in sides.items():
            scores = np.array([[_pick(score, metric, study) for score in row] for row in rows])
            if not is_run.all():
                scores = np.where(is_run, scores, np.nan)
            for split in range(len(study.splits)):
                results[f"split{split}_{side}_{metric}"] = scores[:, split]
            add_summary(f"{side}_{metric}", scores)
            if side == "test":
                means = results[f"mean_test_{metric}"]
                results[f"rank_test_{metric}"] = _ranks(means, is_run.sum(axis=1))
    return results


def _pick(score: Score | None, metric: str, study: Study) -> float:
    """Give one metric's number. A fit that has no score gets `error_score`."""
    if score is None:
        return np.nan if isinstance(study.error_score, str) else study.error_score
    return score[metric] if isinstance(score, dict) else score


def _parameter_column(name: str, trials: list[Trial]) -> Array:
    """Give a parameter's value in each trial, masked where the trial does not set it."""
    values = [trial.setting[name] for trial in trials if name in trial.setting]
    are_numbers = all(isinstance(value, Number) for value in values)
    dtype = np.array(values).dtype if are_numbers else object
    column: Array = np.ma.MaskedArray(np.empty(len(trials), dtype), mask=True)
    for place, trial in enumerate(trials):
        if name in trial.setting:
            column[place] = trial.setting[name]
    return column


def _ranks(means: Array, n_splits: Array) -> Array:
    """Rank by score. Settings that were dropped early come behind the rest, and failures last."""
    places = rankdata(-np.nan_to_num(means.round(12), nan=-np.inf, neginf=-np.inf), method="min")
    n_skipped = n_splits.max() - np.where(np.isnan(means), 0, n_splits)
    return np.asarray(rankdata(n_skipped * len(means) + places, method="min"), np.int32)
