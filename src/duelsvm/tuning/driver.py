"""Running settings through any runner: the deadline and the progress are kept here alone."""

from collections.abc import Callable

from duelsvm.training.engine.budget import Budget
from duelsvm.tuning.trials import Params, Runner, Trial


def run_trials(
    runner: Runner, budget: Budget, settings: list[Params], report: Callable[[list[Trial]], None]
) -> list[Trial]:
    """Give the trials that were finished in time, in order. Report each group as it is."""
    trials, finished = [Trial(setting) for setting in settings], set[Trial]()
    for group in runner.groups(trials):
        if not all(budget.time_left > 0 for _ in runner.run(group)):
            break
        finished.update(group)
        report(group)
    return [trial for trial in trials if trial in finished]
