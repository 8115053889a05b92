"""What a search asks of whatever cross-validates its settings, and what it gets back."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from duelsvm.core.arrays import Array
from duelsvm.native.side_by_side import Job
from duelsvm.training.engine.budget import Budget
from duelsvm.tuning.rows import Rows
from duelsvm.tuning.scoring import Scoring
from duelsvm.tuning.splits import Splits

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
