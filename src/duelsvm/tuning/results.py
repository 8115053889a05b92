"""Trials as the `cv_results_` of `GridSearchCV`."""

from collections.abc import Iterable
from numbers import Number
from typing import Any

import numpy as np
from scipy.stats import rankdata

from duelsvm.core.arrays import Array
from duelsvm.tuning.trials import Trial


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
