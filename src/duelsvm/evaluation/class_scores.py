"""Scores from the counts of true and predicted labels, which a stream of any length can give."""

from collections import Counter
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from duelsvm.columns.names import name_key
from duelsvm.columns.values import reading_order

Pairs = Counter[tuple[str, str]]
"""How many rows have each true and predicted label."""


def near_match(unknown: list[str], classes: list[str]) -> str:
    """Point out, in a sentence, a label that is nearly a class; or say nothing."""
    bare = {name_key(label).strip(".'\""): label for label in classes}
    for label in unknown[:20]:
        if near := get_close_matches(name_key(label).strip(".'\""), bare, 1, 0.8):
            return f" Is {label!r} meant to be {bare[near[0]]!r}? Then spell them alike."
    return ""


def confusion(pairs: Pairs, classes: list[str]) -> pd.DataFrame:
    """Give the counts as a square frame, whose rows are the true classes."""
    names = list(dict.fromkeys([*classes, *(label for pair in sorted(pairs) for label in pair)]))
    place = {label: number for number, label in enumerate(names)}
    counts = np.zeros((len(names), len(names)), np.result_type(0, *set(map(type, pairs.values()))))
    for (true, predicted), count in pairs.items():
        counts[place[true], place[predicted]] += count
    order = reading_order(place)
    return pd.DataFrame(counts, names, names).iloc[order, order]


def by_class(counts: pd.DataFrame) -> pd.DataFrame:
    """Give the rows, recall, precision and F1 of each class that occurs or is predicted."""
    right, n_true, n_predicted = np.diag(counts), counts.sum(axis=1), counts.sum(axis=0)
    scores = {
        "rows": n_true,
        "recall": right / n_true,
        "precision": right / n_predicted,
        "f1": 2 * right / (n_true + n_predicted),
    }
    return pd.DataFrame(scores)[n_true + n_predicted > 0].rename_axis("class")


def overall(counts: pd.DataFrame) -> dict[str, float]:
    """Give the scores of all the rows, and the accuracy of always answering their commonest."""
    classes = by_class(counts)
    return {
        "accuracy": float(np.trace(counts) / classes["rows"].sum()),
        "balanced_accuracy": float(classes["recall"].mean()),
        "f1_macro": float(classes["f1"].mean()),
        "baseline": float(classes["rows"].max() / classes["rows"].sum()),
    }


def refusals(pairs: Pairs, unknown: str) -> dict[str, float]:
    """Give the shares of each kind of mistake, for a model that answers `unknown` to strangers."""
    counts: Counter[str] = Counter()
    for (true, predicted), count in pairs.items():
        if true == unknown:
            counts.update(strangers=count, accepted=count * (predicted != unknown))
        else:
            counts.update(known=count, refused=count * (predicted == unknown))
            counts.update(mistaken=count * (predicted not in (true, unknown)))
    return {
        "strangers": counts["strangers"],
        "strangers_accepted": counts["accepted"] / (counts["strangers"] or np.nan),
        "known_refused": counts["refused"] / (counts["known"] or np.nan),
        "known_mistaken": counts["mistaken"] / (counts["known"] or np.nan),
    }


def mean_costs(counts: pd.DataFrame, costs: dict[str, float]) -> dict[str, Any]:
    """Give a row's mean cost, beside that of the best constant answer, and that answer."""
    prices, sizes = pd.Series(costs).reindex(counts.index, fill_value=1), counts.sum(axis=1)
    at_stake = prices * sizes
    return {
        "cost": float((at_stake - prices * np.diag(counts)).sum() / sizes.sum()),
        "cost_baseline": float((at_stake.sum() - at_stake.max()) / sizes.sum()),
        "cost_baseline_answer": at_stake.idxmax(),
    }
