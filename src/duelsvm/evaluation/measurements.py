"""The folds of a comparison, with their summaries and the verdict."""

from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd

from duelsvm.evaluation.verdict import leaders, verdict
from duelsvm.lazy import computed_once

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
