"""What a search asks of whatever cross-validates its settings, and what it gets back."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product, starmap
from numbers import Number
from typing import Any, Protocol

import numpy as np
from scipy.stats import rankdata

from duelsvm.core.arrays import Array
from duelsvm.native.side_by_side import Job, Script, run_side_by_side
from duelsvm.native.threads import count_threads
from duelsvm.search.metrics import Scoring
from duelsvm.search.rows import Rows
from duelsvm.training.settings import Budget
from duelsvm.training.splits import Splits
from duelsvm.training.workers import cluster_is_active

Params = dict[str, Any]
KERNEL_PARAMETERS = ("kernel", "gamma", "degree", "coef0")


@dataclass(eq=False)
class Trial:
    """One setting's results: a score, or a dict of them, and two times for each split."""

    setting: Params
    scores: dict[int, Any] = field(default_factory=dict)
    train_scores: dict[int, Any] = field(default_factory=dict)
    fit_times: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    score_times: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    splits: list[int] = field(default_factory=list)
    """Those that it was run on. A search with no grid may skip some."""
    error: Exception | None = None
    """Why a fit failed. That split then has no score."""
    stopped_short: bool = False
    is_costly: bool = False
    """Whether a larger C would be too slow to be worth trying."""
    steps: int = 0
    """The solver's iterations in all its splits, if the runner counts them."""
    n_sampled: int = 0
    """The rows that it was scored on, if the runner took only a sample of them."""

    def include(self, split: int, single: "Trial") -> None:
        """Take over the results of a trial that ran on this split alone."""
        for name in ("scores", "train_scores", "fit_times", "score_times"):
            if 0 in getattr(single, name):
                getattr(self, name)[split] = getattr(single, name)[0]
        self.error = self.error or single.error
        self.stopped_short |= single.stopped_short
        self.is_costly |= single.is_costly
        self.steps += single.steps
        self.n_sampled += single.n_sampled


@dataclass(frozen=True, eq=False)
class Study:
    """All that stays the same through a search."""

    rows: Rows
    splits: Splits
    scoring: Scoring
    budget: Budget
    score_model: Callable[[Any, Array], Any]
    """Scores a fitted model on some of the rows."""
    scores_training: bool = False
    is_of_cells: bool = False
    """Whether each split may score only a sample of its rows, which takes them all to make up."""

    @contextmanager
    def attempting(self, *trials: Trial) -> Iterator[None]:
        """Note an error as the failure of some trials' fits, or let it end the search."""
        try:
            yield
        except Exception as error:
            if self.scoring.error_score == "raise":
                raise
            for trial in trials:
                trial.error = trial.error or error

    def score(
        self, trial: Trial, split: int, model: Any, sides: tuple[Array, Array] | None = None
    ) -> None:
        """Score a split's model on its held-out rows, and on its training rows if asked to."""
        train, test = sides or self.splits[split]
        trial.scores[split] = self.score_model(model, test)
        if self.scores_training:
            trial.train_scores[split] = self.score_model(model, train)


class Runner(Protocol):
    """Cross-validates settings of one estimator. `runners.py` chooses which kind does."""

    splits_share_work: bool
    """Whether they are best run together. Otherwise the driver may run them side by side."""

    def groups(self, trials: list[Trial]) -> list[list[Trial]]:
        """Group the trials that share work."""

    def run(self, group: list[Trial], splits: Sequence[int]) -> Iterator[Job | None]:
        """Score one group on some splits. It yields wherever the driver may stop it.

        A job that it yields is done before it goes on, perhaps on another thread.
        """

    def restricted(self, is_kept: Array) -> "Runner":
        """Give the same runner on some of the rows."""

    def origin(self) -> Params:
        """Give the C and gamma that the data suggests, under the estimator's names for them."""


def own_name(name: str) -> str:
    """Strip a parameter's name of the steps that lead to it."""
    return name.rpartition("__")[2]


def by_kernel(trials: Iterable[Trial]) -> list[list[Trial]]:
    """Group the trials that can share kernel values."""
    groups: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        setting = sorted(trial.setting.items())
        groups[repr([it for it in setting if own_name(it[0]) in KERNEL_PARAMETERS])].append(trial)
    return list(groups.values())


# How far a search has come, and its best setting so far.


BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
COST_EXPONENT = 1.5  # a fit's time grows about so with its rows


def in_words(setting: Params) -> str:
    """Write a setting on one line."""
    return ", ".join(
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value!r}"
        for name, value in setting.items()
    )


class Progress:
    """Follows the trials as they finish. Work is counted in trials on all the rows."""

    def __init__(
        self, bar: Any, metric: str, fold_scores: Callable[[Trial], Array], budget: Budget
    ) -> None:
        self._bar, self._metric, self._fold_scores, self._budget = bar, metric, fold_scores, budget
        self._start, self._done, self._to_do = time.perf_counter(), 0.0, 0.0
        self._best: tuple[float, int, float, Trial] | None = None

    def expect(self, n_trials: int, share: float = 1.0, part: float = 1.0) -> None:
        """Add trials, on a share of the rows and a part of the splits, to the work that is left."""
        self._to_do += n_trials * part * share**COST_EXPONENT

    def report(self, trials: list[Trial], share: float = 1.0, part: float = 1.0) -> None:
        """Take note of finished trials. A score on more rows outranks any on fewer."""
        for trial in trials:
            score = float(self._fold_scores(trial).mean())
            merit = share, len(trial.splits), score
            if np.isfinite(score) and (not self._best or merit > self._best[:3]):
                self._best = *merit, trial
        work = len(trials) * part * share**COST_EXPONENT
        self._done += work
        # A climb may go on for longer than was expected, and then likely for another step.
        self._to_do = self._to_do - work if self._to_do - work > -1e-9 else work
        self._show()

    def finish(self) -> None:
        """Fill the bar."""
        self._to_do = 0.0
        self._show()

    def _show(self) -> None:
        if not self._done:
            return
        left = (time.perf_counter() - self._start) * self._to_do / self._done
        left = max(0.0, min(left, self._budget.time_left))
        best = f", best {self._best[2]:.4f}" if self._best else ""
        bar = self._bar
        bar.bar_format, bar.n, bar.total = BAR_FORMAT, self._done, self._done + max(self._to_do, 0)
        bar.set_postfix_str(f"about {left // 60:02.0f}:{int(left % 60):02} left{best}")

    def describe_best(self) -> str | None:
        """Name the best setting so far, if any was finished."""
        if not self._best:
            return None
        share, _, score, trial = self._best
        rows = "" if share == 1 else f" on {share:.0%} of the rows"
        measured = f"{score:.4f} {self._metric}, cross-validated{rows}"
        return f"Best so far: {in_words(trial.setting)} ({measured})"


# Running settings through any runner: the threads, deadline and progress are kept here alone.


# Threads that share a few duels compute the same kernel values, and those that share small ones
# wait for Python. So two groups are then solved at once. More would each need a cache.
GROUPS_AT_ONCE, FEW_CLASSES = 2, 3
SMALL_SOLUTION = 100_000  # rows times classes
MIN_ROWS = 500  # With fewer, a search is nearly all Python.


def run_trials(
    runner: Runner,
    study: Study,
    trials: list[Trial],
    splits: Sequence[int],
    report: Callable[[list[Trial]], None],
) -> list[Trial]:
    """Score trials on some splits, and give those finished in time. Report each group as it is."""
    rows, n_done = study.rows, Counter[Trial]()

    def script(group: list[Trial], some: Sequence[int]) -> Script:
        if study.budget.time_left <= 0:
            return
        for job in runner.run(group, some):
            if job:
                yield job
            if study.budget.time_left <= 0:  # What the deadline cut short is not scored.
                return
        n_done.update(dict.fromkeys(group, len(some)))
        if n_done[group[0]] == len(splits):
            for trial in group:
                trial.splits += splits
            report(group)

    n_rows, n_classes = len(rows.labels), len(rows.classes)
    pays = n_rows >= MIN_ROWS and (n_classes <= FEW_CLASSES or n_rows * n_classes <= SMALL_SOLUTION)
    at_once = GROUPS_AT_ONCE if pays and not cluster_is_active() else 1
    n_threads = count_threads(study.budget.n_jobs)
    runs = [splits] if runner.splits_share_work else [[split] for split in splits]
    run_side_by_side(starmap(script, product(runner.groups(trials), runs)), n_threads, at_once)
    return [trial for trial in trials if n_done[trial] == len(splits)]


# Trials as the `cv_results_` of `GridSearchCV`.


def _parameter_column(name: str, trials: list[Trial]) -> Any:
    values = [trial.setting[name] for trial in trials if name in trial.setting]
    are_numbers = all(isinstance(value, Number) for value in values)
    dtype = np.array(values).dtype if are_numbers else object
    column: Any = np.ma.MaskedArray(np.empty(len(trials), dtype), mask=True)
    for place, trial in enumerate(trials):
        if name in trial.setting:
            column[place] = trial.setting[name]
    return column


def _ranks(means: Array, n_splits: Array) -> Array:
    """Rank by score. Settings that were dropped early come behind the rest, and failures last."""
    places = rankdata(-np.nan_to_num(means.round(12), nan=-np.inf, neginf=-np.inf), method="min")
    n_skipped = n_splits.max() - np.where(np.isnan(means), 0, n_splits)
    return np.asarray(rankdata(n_skipped * len(means) + places, method="min"), np.int32)


def tabulate(
    trials: list[Trial],
    n_splits: int,
    error_score: float,
    metrics: Iterable[str] | None,
    with_training: bool,
) -> dict[str, Any]:
    """Lay out times, settings, scores and ranks, with a row for each trial."""
    # With no split at all, one that failed stands in.
    splits, results = range(max(1, n_splits)), dict[str, Any]()
    is_run = np.array([np.isin(splits, trial.splits or splits) for trial in trials])
    for kind in ("fit", "score"):
        times = np.array([[getattr(t, f"{kind}_times")[split] for split in splits] for t in trials])
        results[f"mean_{kind}_time"] = times.mean(axis=1, where=is_run)
        results[f"std_{kind}_time"] = times.std(axis=1, where=is_run)
    for name in sorted({name for trial in trials for name in trial.setting}):
        results[f"param_{name}"] = _parameter_column(name, trials)
    results["params"] = [trial.setting for trial in trials]

    sides = {"test": [trial.scores for trial in trials]}
    if with_training:
        sides["train"] = [trial.train_scores for trial in trials]
    named = next((s for row in sides["test"] for s in row.values() if isinstance(s, dict)), None)
    for metric in metrics or named or ["score"]:
        for side, rows in sides.items():
            raw = [[row.get(split, error_score) for split in splits] for row in rows]
            scores = np.array([[s[metric] if isinstance(s, dict) else s for s in r] for r in raw])
            scores = scores if is_run.all() else np.where(is_run, scores, np.nan)
            for split in range(n_splits):
                results[f"split{split}_{side}_{metric}"] = scores[:, split]
            results[f"mean_{side}_{metric}"] = means = scores.mean(axis=1, where=is_run)
            results[f"std_{side}_{metric}"] = scores.std(axis=1, where=is_run)
            if side == "test":
                results[f"rank_test_{metric}"] = _ranks(means, is_run.sum(axis=1))
    return results
