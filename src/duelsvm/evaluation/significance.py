"""Tests of whether methods really differ: on one data set's folds, or in rank over many sets."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from duelsvm.core.arrays import Array

DECIMALS = 12  # scores that agree to here are equal: they differ only by the order of a sum


class TTest(NamedTuple):
    """A one-tailed paired t-test."""

    t: float
    p_value: float  # for the hypothesis that the scores are higher than the baseline's
    mark: str  # one, two or three "+" for higher at 90, 95 or 99%; as many "-" for lower; or ""


class Friedman(NamedTuple):
    """Friedman's test, with Iman and Davenport's F."""

    mean_ranks: Array | pd.Series  # 1 is the best; a Series if the scores came as a frame
    chi2: float
    f: float
    p_value: float


class BonferroniDunn(NamedTuple):
    """Every method against one control."""

    critical_difference: float
    mean_ranks: Array | pd.Series
    control: Hashable
    differs: Array | pd.Series  # whether each method's mean rank is that far from the control's


def _finite(scores: ArrayLike, n_dimensions: int, expected: str) -> Array:
    values = np.asarray(scores, np.float64)
    if values.ndim != n_dimensions:
        raise ValueError(f"Expected {expected}, but the scores have shape {values.shape}.")
    if not np.isfinite(values).all():
        raise ValueError("Some scores are missing or not finite.")
    return values


def paired_t_test(scores: ArrayLike, baseline: ArrayLike) -> TTest:
    """Test whether a method scores higher than a baseline on the same folds.

    Both have shape (n_folds,). Identical scores give t = 0 and p = 0.5; a constant difference
    gives an infinite t.

    Examples
    --------
    >>> paired_t_test([0.92, 0.95, 0.94], [0.90, 0.92, 0.90]).mark
    '++'
    """
    own = _finite(scores, 1, "one score for each fold")
    other = _finite(baseline, 1, "one score for each fold")
    if len(own) != len(other) or len(own) < 2:
        raise ValueError(
            f"A paired t-test needs the same two or more folds; got {len(own)} and {len(other)}."
        )
    differences = own - other
    mean = differences.mean()
    error = differences.std(ddof=1) / math.sqrt(len(own))
    if error > 10.0**-DECIMALS * np.abs(own).max():
        t = float(mean / error)
    elif round(mean, DECIMALS):
        t = math.copysign(math.inf, mean)
    else:
        t = 0.0
    tail = stats.t.sf(abs(t), len(own) - 1)
    sign = "+" if t > 0 else "-"
    mark = "".join(sign for level in (0.10, 0.05, 0.01) if tail < level)
    return TTest(t, float(stats.t.sf(t, len(own) - 1)), mark)


def win_draw_loss(
    scores: Mapping[str, Any] | pd.DataFrame, alpha: float = 0.05, *, metric: str = "accuracy"
) -> pd.DataFrame:
    """Count the data sets on which each method significantly beats, ties with and loses to each.

    Parameters
    ----------
    scores : mapping or DataFrame
        For each method, its (n_data_sets, n_folds) scores; or the `folds` of a comparison.
    alpha : float, default=0.05
        The level of the one-tailed paired t-test.
    metric : str, default="accuracy"
        The column to read, if `scores` is the `folds` of a comparison.

    Returns
    -------
    DataFrame
        "wins-draws-losses" of the column's method against the row's.
    """
    if isinstance(scores, pd.DataFrame):
        scores = {
            method: [folds.to_numpy() for _, folds in rows.groupby("dataset", sort=False)[metric]]
            for method, rows in scores.groupby("method", sort=False)
        }
    # Flat scores are those of a single data set.
    by_method = {name: [each] if np.ndim(each[0]) == 0 else each for name, each in scores.items()}

    def record(own: Iterable[ArrayLike], other: Iterable[ArrayLike]) -> str:
        p = np.array([paired_t_test(a, b).p_value for a, b in zip(own, other, strict=True)])
        wins = np.count_nonzero(p < alpha)
        losses = np.count_nonzero(p > 1 - alpha)
        return f"{wins}-{len(p) - wins - losses}-{losses}"

    cells = [
        ["" if row == column else record(own, other) for column, own in by_method.items()]
        for row, other in by_method.items()
    ]
    return pd.DataFrame(cells, list(by_method), list(by_method))


def _mean_ranks(scores: ArrayLike) -> tuple[Any, int, int]:
    """Give the methods' mean ranks, by name if they have names, and the table's shape."""
    values = _finite(scores, 2, "a (data sets, methods) table")
    n_sets, n_methods = values.shape
    if n_sets < 2 or n_methods < 2:
        raise ValueError(
            f"Ranking needs at least two data sets and two methods; got {n_sets} and {n_methods}. "
            "On a single data set, use paired_t_test."
        )
    ranks = stats.rankdata(-values.round(DECIMALS), axis=1).mean(axis=0)
    if isinstance(scores, pd.DataFrame):
        ranks = pd.Series(ranks, scores.columns)
    return ranks, n_sets, n_methods


def friedman(scores: ArrayLike) -> Friedman:
    """Test whether any methods rank differently over many data sets. Ties are not corrected for.

    `scores` has shape (n_data_sets, n_methods), and higher is better.
    """
    ranks, n, k = _mean_ranks(scores)
    chi2 = float(12 * n / (k * (k + 1)) * ((ranks - (k + 1) / 2) ** 2).sum())
    room = n * (k - 1) - chi2
    if room < 1e-9:  # All data sets agree, so F is infinite; but by chance they would this often.
        return Friedman(ranks, chi2, math.inf, math.exp((1 - n) * math.lgamma(k + 1)))
    f = (n - 1) * chi2 / room
    return Friedman(ranks, chi2, f, float(stats.f.sf(f, k - 1, (k - 1) * (n - 1))))


def bonferroni_dunn(
    scores: ArrayLike, alpha: float = 0.05, control: Hashable = None
) -> BonferroniDunn:
    """Find which methods' mean ranks differ from a control's.

    Parameters
    ----------
    scores : array-like of shape (n_data_sets, n_methods)
        Higher is better.
    alpha : float, default=0.05
        The level of all the two-tailed comparisons together.
    control : column name or number, default=None
        By default, the method with the best mean rank.
    """
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, not {alpha}.")
    ranks, n, k = _mean_ranks(scores)
    critical = stats.norm.isf(alpha / (2 * (k - 1))) * math.sqrt(k * (k + 1) / (6 * n))
    if control is None:
        control = pd.Series(ranks).idxmin()
    return BonferroniDunn(float(critical), ranks, control, abs(ranks - ranks[control]) >= critical)
