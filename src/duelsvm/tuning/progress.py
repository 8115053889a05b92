"""How far a search has come, and its best setting so far."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.training.engine.budget import Budget
from duelsvm.tuning.trials import Params, Trial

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
