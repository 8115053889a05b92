"""How far chance could have moved a score: its 95% interval.

A jackknife serves any score, but it is blind to mistakes that a rare class's few rows happened not
to show. So each class's own rows set a least width too.
"""

from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.special import betaincinv, ndtri, stdtrit

from duelsvm.core.arrays import Array
from duelsvm.evaluation.predictions import Predictions
from duelsvm.search.metrics import COST, Metric

Interval = tuple[float, float]
NO_INTERVAL = (np.nan, np.nan)
LEVEL = 0.95
TAIL = (1 - LEVEL) / 2
NORMAL_QUANTILE = float(ndtri(1 - TAIL))
N_BLOCKS = 20  # of rows or groups, each of which the jackknife leaves out once
CLASS_SCORES = ("recall", "precision", "f1", "jaccard")
# Scores that are a mean of the classes' scores, or that move with one.
MEANS = {"balanced_accuracy": "recall_macro", "matthews_corrcoef": "f1_macro", COST: "recall_cost"}


def wilson(share: float, n_rows: float, quantile: float = NORMAL_QUANTILE) -> Interval:
    """Give Wilson's interval of a share of independent rows. It is sound near 0 and 1 too.

    SciPy's takes only whole counts and the normal quantile. The jackknife needs a fractional
    number of rows, and Student's quantile.
    """
    pull = quantile**2 / n_rows
    centre = share + pull / 2
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = np.clip(np.array([centre - reach, centre + reach]) / (1 + pull), 0, 1)
    return min(float(low), share), max(float(high), share)


def _lower_bounds(shares: Array, n_rows: Array) -> Array:
    """Give Clopper and Pearson's bounds, since Wilson's fail too often on a few rows.

    Where every row is a hit there is no second tail to allow for, and Wilson's is enough.
    """
    hits = shares * n_rows
    exact = np.where(hits > 0, betaincinv(hits, n_rows - hits + 1, TAIL), 0)
    return np.where(shares < 1, exact, n_rows / (n_rows + NORMAL_QUANTILE**2))


def _trials(predictions: Predictions, kind: str) -> pd.DataFrame:
    """List the rows of which each class's recall, precision or Jaccard index is a share."""
    true, predicted = predictions.numbers
    is_hit = true == predicted
    rows = np.arange(len(predictions))
    owners = predictions.predicted if kind == "precision" else predictions.labels
    if kind in ("f1", "jaccard"):  # A mistake counts against both its classes.
        rows = np.concatenate([rows, rows[~is_hit]])
        owners = np.concatenate([owners, predictions.predicted[~is_hit]])
    weights = predictions.weights[rows]
    columns = {"unit": predictions.units[rows], "weight": weights, "hits": weights * is_hit[rows]}
    return pd.DataFrame(columns, pd.CategoricalIndex(owners, name="class"))[weights > 0]


def _by_class(values: pd.Series) -> pd.Series:
    return values.groupby(level="class", observed=True).sum()


def _effective_rows(trials: pd.DataFrame) -> pd.Series:
    """Count, for each class, the equal and independent rows that would be as uncertain."""
    totals = _by_class(trials["weight"])
    most = totals**2 / _by_class(trials["weight"] ** 2)
    units = trials.groupby(["class", "unit"], observed=True).sum()
    least = totals**2 / _by_class(units["weight"] ** 2)
    # Between the two, it goes by how much the groups differ.
    shares = _by_class(trials["hits"]) / totals
    residuals = units["hits"] - units["weight"].mul(shares, level="class")
    variances = _by_class(residuals**2) / totals**2 * least / (least - 1)
    return (shares * (1 - shares) / variances).fillna(least).clip(least, most)


def class_intervals(
    predictions: Predictions, kind: str, n_rows: int, totals: Predictions | None = None
) -> pd.DataFrame:
    """Give each class's `value`, `low` and `high` by one of the `CLASS_SCORES`, where it has one.

    If the predictions are a sample of `n_rows` rows, `totals` has the confusions of them all.
    """
    trials = _trials(predictions, kind)
    whole = trials if totals is None else _trials(totals, kind)
    shares = _by_class(whole["hits"]) / _by_class(whole["weight"])
    shares.index = shares.index.astype(object)
    sizes = _effective_rows(trials)
    if not predictions.has_groups:
        sizes *= n_rows / len(predictions)
    sizes = sizes.set_axis(sizes.index.astype(object)).reindex(shares.index, fill_value=1.0)
    low = _lower_bounds(shares.to_numpy(), sizes.to_numpy())
    high = 1 - _lower_bounds(1 - shares.to_numpy(), sizes.to_numpy())
    table = pd.DataFrame({"value": shares, "low": low, "high": high})
    return 2 * table / (1 + table) if kind == "f1" else table


def _from_classes(
    predictions: Predictions, metric: Metric, value: float, n_rows: int, totals: Predictions | None
) -> Interval:
    """Give the interval that follows from the classes' own, if the score is made of theirs."""
    kind, _, average = MEANS.get(metric.name, metric.name).partition("_")
    if kind not in CLASS_SCORES or average == "micro":
        return NO_INTERVAL
    table = class_intervals(predictions, kind, n_rows, totals)
    if not average:
        if str(metric.positive) not in table.index:  # No row has it, or none is given it.
            return 0.0, 1.0
        _, low, high = table.loc[str(metric.positive)]
        return low, high

    weights = np.full(len(table), 1 / len(table))
    if average != "macro":
        rows = totals or predictions
        sizes = pd.Series(rows.weights).groupby(rows.labels).sum() / rows.weights.sum()
        weights = sizes.reindex(table.index, fill_value=0).to_numpy()
    if metric.name == COST:
        weights = weights * metric.costs_of(table.index)
    if metric.name == "matthews_corrcoef":  # It runs from 0 to 1 as F1 runs from chance to 1.
        weights = weights * len(table) / max(1, len(table) - 1)
    # Independent errors add by their squares.
    low = value - np.linalg.norm(weights * (table["value"] - table["low"]))
    high = value + np.linalg.norm(weights * (table["high"] - table["value"]))
    return float(low), float(high)


def _ranked_rows(predictions: Predictions, metric: Metric) -> float:
    """Give the most independent rows that a score of ranking is worth. Rare classes limit it."""
    true, _ = predictions.numbers
    sizes = np.bincount(true[predictions.weights > 0])
    sizes = sizes[sizes > 0]
    rarest = float(1 / np.sum(1 / sizes))
    if metric.name.startswith("roc_auc"):  # A chance AUC has the variance (1/m + 1/n) / 12.
        return 0.75 * len(sizes) ** 2 * rarest
    return 2 * rarest if metric.name == "average_precision" else np.inf


def _jackknife(predictions: Predictions, metric: Metric, value: float, n_rows: int) -> Interval:
    """Leave out blocks of rows in turn, keeping groups whole."""
    n_units = predictions.units.max() + 1
    if n_units < 2:
        return (0.0, 1.0) if metric.is_share else NO_INTERVAL
    blocks = np.random.default_rng(0).permutation(n_units)[predictions.units] % N_BLOCKS
    scores = []
    for block in np.unique(blocks):
        with suppress(ValueError, ZeroDivisionError):  # The block held a whole class.
            scores.append(predictions.score(metric, np.flatnonzero(blocks != block)))
    scores = [score for score in scores if np.isfinite(score)]
    if len(scores) < 2:
        return NO_INTERVAL

    variance = (len(scores) - 1) * float(np.var(scores))
    if not predictions.has_groups:  # More rows make a score surer. More of the same groups may not.
        variance *= len(predictions) / n_rows
    quantile = float(stdtrit(len(scores) - 1, 1 - TAIL))
    if not metric.is_share:
        reach = quantile * np.sqrt(variance)
        return value - reach, value + reach
    # So many independent rows would be as uncertain.
    n_effective = value * (1 - value) / variance if variance > 1e-24 else 0
    return wilson(value, min(n_effective or n_units, _ranked_rows(predictions, metric)), quantile)


def interval_of(
    predictions: Predictions,
    metric: Metric,
    value: float,
    n_rows: int,
    totals: Predictions | None = None,
) -> Interval:
    """Give the interval of a score of `n_rows` rows, or NaN if there are too few rows or groups.

    If the predictions are a sample, `totals` has the confusions of all the rows.
    """
    if metric.name == "accuracy" and not (predictions.has_groups or np.ptp(predictions.weights)):
        return wilson(value, n_rows)
    by_classes = _from_classes(predictions, metric, value, n_rows, totals)
    if metric.name in CLASS_SCORES:
        return by_classes
    low, high = _jackknife(predictions, metric, value, n_rows)
    # A NaN that comes first stays, and one that comes second is ignored.
    low = min(low, by_classes[0])
    high = max(high, by_classes[1])
    if metric.name == "matthews_corrcoef":
        return max(low, -1.0), min(high, 1.0)
    return (max(low, 0.0), min(high, 1.0)) if metric.is_share else (low, high)
