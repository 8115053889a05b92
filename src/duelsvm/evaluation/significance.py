"""Tests of whether methods really differ, and what they allow one to say."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from duelsvm.core.arrays import Array
from duelsvm.lazy import computed_once

# Tests of whether methods really differ.


MARK_LEVELS = (0.10, 0.05, 0.01)
DECIMALS = 12  # scores that agree to here are equal: they differ only by the order of a sum


class TTest(NamedTuple):
    """A one-tailed paired t-test."""

    t: float
    p_value: float
    """For the hypothesis that the scores are higher than the baseline's."""
    mark: str
    """One, two or three "+" for higher at 90, 95 or 99%; as many "-" for lower; or nothing."""


class Friedman(NamedTuple):
    """Friedman's test, with Iman and Davenport's F."""

    mean_ranks: Any
    """1 is the best. A Series if the scores came as a frame."""
    chi2: float
    f: float
    p_value: float


class BonferroniDunn(NamedTuple):
    """Every method against one control."""

    critical_difference: float
    mean_ranks: Any
    control: Any
    differs: Any
    """For each method, whether its mean rank is that far from the control's."""


def _finite(scores: Any, n_dimensions: int, expected: str) -> Array:
    values = np.asarray(scores, np.float64)
    if values.ndim != n_dimensions:
        raise ValueError(f"Expected {expected}, but the scores have shape {values.shape}.")
    if not np.isfinite(values).all():
        raise ValueError("Some scores are missing or not finite.")
    return values


def paired_t_test(scores: Any, baseline: Any) -> TTest:
    """Test whether a method scores higher than a baseline on the same folds.

    Identical scores give t = 0 and p = 0.5; a constant difference gives an infinite t.

    Parameters
    ----------
    scores, baseline : array-like of shape (n_folds,)

    Examples
    --------
    >>> paired_t_test([0.92, 0.95, 0.94], [0.90, 0.92, 0.90]).mark
    '++'
    """
    own, other = (_finite(each, 1, "one score for each fold") for each in (scores, baseline))
    if len(own) != len(other) or len(own) < 2:
        raise ValueError(
            f"A paired t-test needs the same two or more folds; got {len(own)} and {len(other)}."
        )
    differences = own - other
    mean, error = differences.mean(), differences.std(ddof=1) / math.sqrt(len(own))
    if error > 10.0**-DECIMALS * np.abs(own).max():
        t = float(mean / error)
    else:
        t = math.copysign(math.inf, mean) if round(mean, DECIMALS) else 0.0
    tail = stats.t.sf(abs(t), len(own) - 1)
    mark = ("+" if t > 0 else "-") * sum(tail < level for level in MARK_LEVELS)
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
    by_method = {name: [each] if np.ndim(each[0]) == 0 else each for name, each in scores.items()}

    def record(own: Any, other: Any) -> str:
        p = np.array([paired_t_test(a, b).p_value for a, b in zip(own, other, strict=True)])
        wins, losses = (p < alpha).sum(), (p > 1 - alpha).sum()
        return f"{wins}-{len(p) - wins - losses}-{losses}"

    cells = [
        ["" if row == column else record(own, other) for column, own in by_method.items()]
        for row, other in by_method.items()
    ]
    return pd.DataFrame(cells, list(by_method), list(by_method))


def _mean_ranks(scores: Any) -> tuple[Any, int, int]:
    values = _finite(scores, 2, "a (data sets, methods) table")
    n_sets, n_methods = values.shape
    if n_sets < 2 or n_methods < 2:
        raise ValueError(
            f"Ranking needs at least two data sets and two methods; got {n_sets} and {n_methods}. "
            "On a single data set, use paired_t_test."
        )
    ranks = stats.rankdata(-values.round(DECIMALS), axis=1).mean(axis=0)
    is_frame = isinstance(scores, pd.DataFrame)
    return pd.Series(ranks, scores.columns) if is_frame else ranks, n_sets, n_methods


def friedman(scores: Any) -> Friedman:
    """Test whether any methods rank differently over many data sets. Ties are not corrected for.

    Parameters
    ----------
    scores : array-like of shape (n_data_sets, n_methods)
        Higher is better.
    """
    ranks, n, k = _mean_ranks(scores)
    chi2 = float(12 * n / (k * (k + 1)) * ((ranks - (k + 1) / 2) ** 2).sum())
    room = n * (k - 1) - chi2
    if room < 1e-9:  # All data sets agree, so F is infinite; but by chance they would this often.
        return Friedman(ranks, chi2, math.inf, math.exp((1 - n) * math.lgamma(k + 1)))
    f = (n - 1) * chi2 / room
    return Friedman(ranks, chi2, f, float(stats.f.sf(f, k - 1, (k - 1) * (n - 1))))


def bonferroni_dunn(scores: Any, alpha: float = 0.05, control: Any = None) -> BonferroniDunn:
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
    control = pd.Series(ranks).idxmin() if control is None else control
    return BonferroniDunn(float(critical), ranks, control, abs(ranks - ranks[control]) >= critical)


# What a comparison's scores allow one to say, in plain words.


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


# The folds of a comparison, with their summaries and the verdict.


SHARES = ("accuracy", "balanced_accuracy")  # are written as percentages


@dataclass(frozen=True, eq=False, repr=False)
class Measurements:
    """All of a `Comparison` that its plots and its report read."""

    folds: pd.DataFrame
    metric: str = "accuracy"
    record: tuple[tuple[str, str], ...] = ()
    COLUMNS: ClassVar = [
        *("dataset", "method", "fold", "accuracy", "balanced_accuracy"),
        *("fit_time", "predict_time", "duels", "support_vectors"),
    ]

    @property
    def summary(self) -> pd.DataFrame:
        """The means over folds: a row for each data set and method."""
        groups = self.folds.drop(columns="fold").groupby(["dataset", "method"], sort=False)
        summary = groups.mean()
        for name in dict.fromkeys(["accuracy", self.metric]):
            summary.insert(list(summary).index(name) + 1, f"{name}_std", groups[name].std())
        return summary.reset_index()

    @property
    def scores(self) -> pd.DataFrame:
        """The metric's means, as the (data sets, methods) table that `duelsvm.stats` takes."""
        return self.folds.pivot_table(self.metric, "dataset", "method", sort=False)

    @property
    def by_fold(self) -> dict[Any, pd.DataFrame]:
        """For each data set, the metric as a (folds, methods) table."""
        return {
            name: rows.pivot_table(self.metric, "fold", "method", sort=False)
            for name, rows in self.folds.groupby("dataset", sort=False)
        }

    @property
    def metric_name(self) -> str:
        """The metric, as a sentence has it."""
        return self.metric.replace("_", " ") if self.metric in SHARES else self.metric

    def _written(self, score: float, digits: int) -> str:
        score = round(score, 12)  # so that the order of a sum cannot tip the last digit
        return f"{score:.{digits - 2}%}" if self.metric in SHARES else f"{score:.{digits}f}"

    @computed_once
    def _digits(self) -> int:
        """Count the decimals that it takes for no method to look level with one that leads it."""
        rows = [row for _, row in self.scores.iterrows()]
        gaps = [(row.max(), score) for row in rows for score in row.drop(leaders(row))]
        for digits in range(4, 12):
            if all(self._written(a, digits) != self._written(b, digits) for a, b in gaps):
                break
        return digits

    def written(self, score: float) -> str:
        """Write a value of the metric, as the verdict and all tables do."""
        return self._written(score, self._digits)

    @property
    def verdict(self) -> str:
        """What the results allow one to say, in plain words."""
        return verdict(self.by_fold, self.scores, self.metric_name, self.written)

    def __repr__(self) -> str:
        formats: dict[str, Any] = dict.fromkeys((*SHARES, "accuracy_std"), "{:.2%}".format)
        formats |= dict.fromkeys((self.metric, f"{self.metric}_std"), self.written)
        formats |= {"duels": "{:.1f}".format, "support_vectors": "{:.0f}".format}
        summary = self.summary.to_string(
            index=False, formatters=formats, float_format="{:.3f}".format, na_rep=""
        )
        return f"{summary}\n\n{self.verdict}"
