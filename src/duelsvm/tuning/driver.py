"""Running settings through any runner: the threads, deadline and progress are kept here alone."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import product, starmap

from duelsvm.native.cores import count_threads
from duelsvm.native.side_by_side import Script, run_side_by_side
from duelsvm.training.engine.cluster import cluster_is_active
from duelsvm.tuning.trials import Runner, Study, Trial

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
