"""Trials as the `cv_results_` of `GridSearchCV`."""

from collections.abc import Iterable
from numbers import Number
from typing import Any

import numpy as np
from scipy.stats import rankdata

from duelsvm.estimators.search.trials import Trial


def _parameter_column(name: str, trials: list[Trial]) -> Any:
    values = [trial.setting[name] for trial in trials if name in trial.setting]
    are_numbers = all(isinstance(value, Number) for value in values)
    dtype = np.array(values).dtype if are_numbers else object
    column: Any = np.ma.MaskedArray(np.empty(len(trials), dtype), mask=True)
    for place, trial in enumerate(trials):
        if name in trial.setting:
            column[place] = trial.setting[name]
    return column


def tabulate(
    trials: list[Trial], n_splits: int, error_score: float, metrics: Iterable[str] | None
) -> dict[str, Any]:
    """Lay out times, settings, scores and ranks, with a row for each trial."""
    splits, results = range(n_splits), dict[str, Any]()
    for kind in ("fit", "score"):
        times = np.array([[getattr(t, f"{kind}_times")[split] for split in splits] for t in trials])
        results[f"mean_{kind}_time"], results[f"std_{kind}_time"] = times.mean(1), times.std(1)
    for name in sorted({name for trial in trials for name in trial.setting}):
        results[f"param_{name}"] = _parameter_column(name, trials)
    results["params"] = [trial.setting for trial in trials]

    raw = [[trial.scores.get(split, error_score) for split in splits] for trial in trials]
    named = next((score for row in raw for score in row if isinstance(score, dict)), None)
    for metric in metrics or named or ["score"]:
        scores = np.array([[s[metric] if isinstance(s, dict) else s for s in row] for row in raw])
        for split in splits:
            results[f"split{split}_test_{metric}"] = scores[:, split]
        means = scores.mean(axis=1)
        results[f"mean_test_{metric}"], results[f"std_test_{metric}"] = means, scores.std(axis=1)
        merit = np.where(np.isnan(means), -np.inf, means.round(12))
        results[f"rank_test_{metric}"] = rankdata(-merit, method="min").astype(np.int32)
    return results
