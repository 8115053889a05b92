"""The parts of a model's report that need only its answers."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from duelsvm.evaluation import class_scores
from duelsvm.evaluation.answers import Answers
from duelsvm.evaluation.intervals import wilson
from duelsvm.evaluation.reports.figures import COLOURS, draw_reliability, draw_trades
from duelsvm.evaluation.reports.pages import embedded

N_BINS, ROWS_A_BIN = 10, 30
BELIEVABLE = 0.03  # the mean gap between what was said and what happened, beyond chance
CATCH_RATES = (0.5, 0.8, 0.9, 0.95)


def confusions(answers: Answers, is_weighted: bool) -> pd.DataFrame:
    """Count the rows, or add up their weights, by true and predicted class."""
    weights = pd.Series(answers.weights if is_weighted else np.ones(len(answers.labels), np.int64))
    pairs = weights.groupby([answers.labels, answers.predicted]).sum().to_dict()
    return class_scores.confusion(Counter(pairs), list(answers.classes))


def watched_classes(classes: pd.DataFrame, answers: Answers, costs: dict[str, float]) -> list[str]:
    """Choose what the figures show: the dearer or rarer of two classes, or the hardest of more."""
    own = classes[classes.index.isin(answers.classes) & (classes["rows"] > 0)]
    if len(answers.classes) == 2:
        return sorted(own.index, key=lambda it: (-costs.get(it, 1), own["rows"][it]))[:1]
    return list(own["f1"].nsmallest(len(COLOURS)).index)


def reliability(answers: Answers, watched: list[str]) -> dict[str, Any] | None:
    """Hold the probabilities against what happened, in bins of as many rows."""
    if not (answers.probabilities.shape[1] and watched):
        return None
    event = (
        np.full(len(answers.labels), watched[0]) if len(answers.classes) == 2 else answers.predicted
    )
    chances = answers.probabilities[np.arange(len(event)), answers.classes.searchsorted(event)]
    order = np.argsort(chances, kind="stable")
    order = order[answers.weights[order] > 0]
    bins = np.array_split(order, np.clip(len(order) // ROWS_A_BIN, 1, N_BINS))
    said, happened = (
        np.array([np.average(values[it], weights=answers.weights[it]) for it in bins])
        for values in (chances, answers.labels == event)
    )
    intervals = np.array([wilson(share, len(it)) for share, it in zip(happened, bins, strict=True)])
    return {
        "label": watched[0] if len(answers.classes) == 2 else None,
        "gap": np.abs(said - happened).mean(),
        "is_too_few": len(bins) < 3,
        "is_believable": np.abs(said - said.clip(*intervals.T)).mean() < BELIEVABLE,
        "figure": embedded(draw_reliability(said, happened, intervals)),
    }


def trade(answers: Answers, watched: list[str]) -> dict[str, Any] | None:
    """Show what catching more of a class would cost in false alarms."""
    scores, curves = answers.probabilities if answers.probabilities.shape[1] else answers.scores, {}
    for label in watched:
        is_own, weights = answers.labels == label, answers.weights
        if weights[is_own].any() and weights[~is_own].any():
            alarms, caught, _ = roc_curve(
                is_own, scores[:, answers.classes.searchsorted(label)], sample_weight=weights
            )
            alarmed, hit = (
                np.average(answers.predicted[it] == label, weights=weights[it])
                for it in (~is_own, is_own)
            )
            curves[label] = alarms, 1 - caught, (alarmed, 1 - hit)
    if not curves:
        return None
    label, (alarms, misses, now) = next(iter(curves.items()))
    return {
        "label": label,
        "now": now,
        "options": [(rate, alarms[np.argmax(1 - misses >= rate)]) for rate in CATCH_RATES],
        "figure": embedded(draw_trades(curves)),
    }
