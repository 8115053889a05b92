"""What a comparison's scores allow one to say, in plain words."""

from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from duelsvm.evaluation.significance import DECIMALS, bonferroni_dunn, friedman, paired_t_test

ALPHA = 0.05
NO_DIFFERENCE = "No method differs significantly from the best"


def _joined(names: Iterable[Any]) -> str:
    *others, last = map(str, names)
    return f"{', '.join(others)} and {last}" if others else last


def leaders(values: pd.Series) -> list[Any]:
    """List the methods that share the highest value."""
    return list(values.index[values >= values.max() - 10.0**-DECIMALS])


def pair_level(n_methods: int) -> float:
    """Give one t-test's level: two-tailed and corrected, as the best is picked from the scores."""
    return ALPHA / (2 * max(1, n_methods - 1))


def beaten_on_folds(by_fold: pd.DataFrame) -> list[Any]:
    """List the methods that are significantly below every leader, on one data set's folds."""
    best, level = leaders(by_fold.mean()), pair_level(by_fold.shape[1])
    return [
        method
        for method in by_fold
        if all(paired_t_test(by_fold[b], by_fold[method]).p_value < level for b in best)
    ]


def beaten_in_rank(scores: pd.DataFrame, alpha: float = ALPHA) -> list[Any]:
    """List the methods that rank significantly below the best, if Friedman's test allows any."""
    differs = bonferroni_dunn(scores, alpha).differs & (friedman(scores).p_value < alpha)
    return list(differs.index[differs])


def _p_value(p: float) -> str:
    """Write a p-value with enough digits to show its side of the level."""
    texts = (f"{p:.{digits}g}" for digits in range(2, 18))
    return next(text for text in texts if (float(text) < ALPHA) == (p < ALPHA))


def _beats(best: list[Any], beaten: list[Any], methods: Iterable[Any], test: str) -> str:
    others = [name for name in methods if name not in best and name not in beaten]
    subject = "It significantly beats" if len(best) == 1 else "Each significantly beats"
    return (
        f"{subject} {_joined(beaten)}{f', but not {_joined(others)}' if others else ''} ({test})."
    )


def _on_one_set(by_fold: pd.DataFrame, metric: str, written: Callable[[float], str]) -> str:
    means = by_fold.mean()
    best, beaten = leaders(means), beaten_on_folds(by_fold)
    verb = "has" if len(best) == 1 else "share"
    lead = f"{_joined(best)} {verb} the highest {metric}, {written(means.max())}"
    test = f"paired t-tests over {len(by_fold)} folds, at {ALPHA:.0%} in all"
    if not beaten:
        doubt = ", but that may be chance" if len(best) < len(means) else ""
        return f"{NO_DIFFERENCE}. {lead}{doubt} ({test})."
    text = f"{lead}. {_beats(best, beaten, means.index, test)}"
    if erratic := [m for m in means.index if m not in beaten and means[m] <= means[beaten].max()]:
        text += f" The lead over {_joined(erratic)} is no smaller, but varies more between folds."
    return text


def _on_many_sets(
    by_fold: dict[Any, pd.DataFrame],
    scores: pd.DataFrame,
    metric: str,
    written: Callable[[float], str],
) -> str:
    overall, means = friedman(scores), scores.mean()
    best, beaten = leaders(-overall.mean_ranks), beaten_in_rank(scores)
    verb = "ranks best" if len(best) == 1 else "share the best rank"
    averages = _joined(written(means[name]) for name in best)
    lead = f"{_joined(best)} {verb} over {len(scores)} data sets, at {averages} on average"
    test = f"Friedman's test, p = {_p_value(overall.p_value)}"
    if beaten:
        test += f", then Bonferroni-Dunn at {ALPHA:.0%}"
        text = f"{lead}. {_beats(best, beaten, means.index, test)}"
    elif overall.p_value < ALPHA:
        text = (
            f"{lead}. The methods' ranks differ significantly ({test}), but the data sets are too "
            f"few to say which fall behind the best (Bonferroni-Dunn at {ALPHA:.0%})."
        )
    else:
        doubt = ", but that may be chance" if len(best) < len(means) else ""
        text = f"{NO_DIFFERENCE} in rank. {lead}{doubt} ({test})."
    if not set(highest := leaders(means)) & set(best):
        text += (
            f" Ranks ignore the size of a lead: the mean {metric} is highest for "
            f"{_joined(highest)}, at {written(means.max())}."
        )
    if not beaten and (n_sets := sum(bool(beaten_on_folds(it)) for it in by_fold.values())):
        text += f" Taken alone, {n_sets} of the data sets show{'s' * (n_sets == 1)} a difference."
    return text


def verdict(
    by_fold: dict[Any, pd.DataFrame],
    scores: pd.DataFrame,
    metric: str,
    written: Callable[[float], str],
) -> str:
    """Judge each data set's (folds, methods) scores, whose means are `scores`."""
    if scores.shape[1] == 1:
        mean = written(scores.iloc[:, 0].mean())
        return f"{scores.columns[0]} reaches {mean} {metric}, with no rival."
    if len(scores) == 1:
        return _on_one_set(next(iter(by_fold.values())), metric, written)
    return _on_many_sets(by_fold, scores, metric, written)
