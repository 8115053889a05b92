"""A comparison's measurements, and what they allow one to conclude, in plain words.

On one data set the best method has the highest mean, and paired t-tests say which it beats. On
several it has the best mean rank, and Friedman's test comes first. The words, the report's marks
and the plots' colours all come from the functions here.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from duelsvm.evaluation.significance import DECIMALS, bonferroni_dunn, friedman, paired_t_test
from duelsvm.lazy import computed_once

ALPHA = 0.05
SHARES = ("accuracy", "balanced_accuracy")  # are always measured, and written as percentages
COSTS = ("fit_time", "predict_time", "duels", "support_vectors")
NO_DIFFERENCE = "No method differs significantly from the best"


@dataclass(frozen=True, eq=False, repr=False)
class Measurements:
    """All of a `Comparison` that its plots and its report read."""

    folds: pd.DataFrame
    metric: str = "accuracy"
    record: tuple[tuple[str, str], ...] = ()
    COLUMNS: ClassVar = ["dataset", "method", "fold", *SHARES, *COSTS]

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
    def by_fold(self) -> dict[str, pd.DataFrame]:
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
        score = round(score, DECIMALS)  # so that the order of a sum cannot tip the last digit
        return f"{score:.{digits - 2}%}" if self.metric in SHARES else f"{score:.{digits}f}"

    @computed_once
    def _digits(self) -> int:
        """Count the decimals that it takes for no method to look level with one that leads it."""
        gaps = []
        for _, means in self.scores.iterrows():
            gaps += [(means.max(), score) for score in means.drop(leaders(means))]
        for digits in range(4, 12):
            if all(self._written(a, digits) != self._written(b, digits) for a, b in gaps):
                break
        return digits

    def written(self, score: float) -> str:
        """Write a value of the metric, as the conclusion and all tables do."""
        return self._written(score, self._digits)

    @property
    def verdict(self) -> str:
        """What the results allow one to say, in plain words."""
        scores = self.scores
        if scores.shape[1] == 1:
            mean = self.written(scores.iloc[:, 0].mean())
            return f"{scores.columns[0]} reaches {mean} {self.metric_name}, with no rival."
        return _conclude_on_one_set(self) if len(scores) == 1 else _conclude_on_many_sets(self)

    def __repr__(self) -> str:
        formats: dict[str, object] = dict.fromkeys((*SHARES, "accuracy_std"), "{:.2%}".format)
        formats |= dict.fromkeys((self.metric, f"{self.metric}_std"), self.written)
        formats |= {"duels": "{:.1f}".format, "support_vectors": "{:.0f}".format}
        summary = self.summary.to_string(
            index=False, formatters=formats, float_format="{:.3f}".format, na_rep=""
        )
        return f"{summary}\n\n{self.verdict}"


def leaders(values: pd.Series) -> list[str]:
    """List the methods that share the highest value."""
    return list(values.index[values >= values.max() - 10.0**-DECIMALS])


def pair_level(n_methods: int) -> float:
    """Give one t-test's level: two-tailed and corrected, as the best is picked from the scores."""
    return ALPHA / (2 * max(1, n_methods - 1))


def beaten_on_folds(by_fold: pd.DataFrame) -> list[str]:
    """List the methods that are significantly below every leader, in a (folds, methods) table."""
    best = leaders(by_fold.mean())
    level = pair_level(by_fold.shape[1])
    return [
        method
        for method in by_fold
        if all(paired_t_test(by_fold[leader], by_fold[method]).p_value < level for leader in best)
    ]


def beaten_in_rank(scores: pd.DataFrame, alpha: float = ALPHA) -> list[str]:
    """List the methods that rank significantly below the best, if Friedman's test allows any."""
    if friedman(scores).p_value >= alpha:
        return []
    return list(scores.columns[bonferroni_dunn(scores, alpha).differs])


def _joined(names: Iterable[str]) -> str:
    *others, last = map(str, names)
    return f"{', '.join(others)} and {last}" if others else last


def _p_value(p: float) -> str:
    """Write a p-value with enough digits to show its side of the level."""
    texts = (f"{p:.{digits}g}" for digits in range(2, 18))
    return next(text for text in texts if (float(text) < ALPHA) == (p < ALPHA))


def _whom_it_beats(best: list[str], beaten: list[str], methods: Iterable[str], test: str) -> str:
    subject = "It" if len(best) == 1 else "Each"
    others = [name for name in methods if name not in best and name not in beaten]
    but = f", but not {_joined(others)}" if others else ""
    return f"{subject} significantly beats {_joined(beaten)}{but} ({test})."


def _conclude_on_one_set(measured: Measurements) -> str:
    [by_fold] = measured.by_fold.values()
    means = by_fold.mean()
    best = leaders(means)
    beaten = beaten_on_folds(by_fold)
    verb = "has" if len(best) == 1 else "share"
    highest = f"the highest {measured.metric_name}, {measured.written(means.max())}"
    lead = f"{_joined(best)} {verb} {highest}"
    test = f"paired t-tests over {len(by_fold)} folds, at {ALPHA:.0%} in all"
    if not beaten:
        doubt = ", but that may be chance" if len(best) < len(means) else ""
        return f"{NO_DIFFERENCE}. {lead}{doubt} ({test})."

    text = f"{lead}. {_whom_it_beats(best, beaten, means.index, test)}"
    spared = means.drop(beaten)
    if erratic := list(spared.index[spared <= means[beaten].max()]):
        text += f" The lead over {_joined(erratic)} is no smaller, but varies more between folds."
    return text


def _conclude_on_many_sets(measured: Measurements) -> str:
    scores = measured.scores
    means = scores.mean()
    overall = friedman(scores)
    best = leaders(-overall.mean_ranks)
    beaten = beaten_in_rank(scores)
    verb = "ranks best" if len(best) == 1 else "share the best rank"
    averages = _joined(measured.written(means[name]) for name in best)
    lead = f"{_joined(best)} {verb} over {len(scores)} data sets, at {averages} on average"
    test = f"Friedman's test, p = {_p_value(overall.p_value)}"
    if beaten:
        test += f", then Bonferroni-Dunn at {ALPHA:.0%}"
        text = f"{lead}. {_whom_it_beats(best, beaten, means.index, test)}"
    elif overall.p_value < ALPHA:
        text = (
            f"{lead}. The methods' ranks differ significantly ({test}), but the data sets are too "
            f"few to say which fall behind the best (Bonferroni-Dunn at {ALPHA:.0%})."
        )
    else:
        doubt = ", but that may be chance" if len(best) < len(means) else ""
        text = f"{NO_DIFFERENCE} in rank. {lead}{doubt} ({test})."

    # Say what a reader of the tables might otherwise take for a contradiction.
    highest = leaders(means)
    if not set(highest) & set(best):
        text += (
            f" Ranks ignore the size of a lead: the mean {measured.metric_name} is highest for "
            f"{_joined(highest)}, at {measured.written(means.max())}."
        )
    n_differing = sum(1 for by_fold in measured.by_fold.values() if beaten_on_folds(by_fold))
    if n_differing and not beaten:
        verb = "shows" if n_differing == 1 else "show"
        text += f" Taken alone, {n_differing} of the data sets {verb} a difference."
    return text
