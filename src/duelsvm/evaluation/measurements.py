"""The folds of a comparison, with their summaries and the verdict."""

from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from duelsvm.evaluation.significance import bonferroni_dunn, friedman, paired_t_test

ALPHA = 0.05


def _joined(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


@dataclass(frozen=True, eq=False, repr=False)
class Measurements:
    """All of a `Comparison` that its plots and its report read."""

    folds: pd.DataFrame
    COLUMNS: ClassVar = [
        *("dataset", "method", "fold", "accuracy", "balanced_accuracy"),
        *("fit_time", "predict_time", "duels", "support_vectors"),
    ]

    @property
    def summary(self) -> pd.DataFrame:
        """The means over folds: a row for each data set and method."""
        groups = self.folds.drop(columns="fold").groupby(["dataset", "method"], sort=False)
        summary = groups.mean()
        summary.insert(1, "accuracy_std", groups["accuracy"].std())
        return summary.reset_index()

    @property
    def scores(self) -> pd.DataFrame:
        """Mean accuracies as the (data sets, methods) table that `duelsvm.stats` takes."""
        return self.folds.pivot_table("accuracy", "dataset", "method", sort=False)

    @property
    def verdict(self) -> str:
        """What the results allow one to say, in plain words."""
        scores = self.scores
        means = scores.mean().round(12)
        if len(means) == 1:
            return f"{means.index[0]} reaches {means.iloc[0]:.2%} accuracy, with no rival."
        if len(scores) == 1:
            best = means.idxmax()
            by_fold = self.folds.pivot_table("accuracy", "fold", "method", sort=False)
            # Two-tailed and corrected, as the best was picked after seeing the scores.
            level = ALPHA / (2 * (len(means) - 1))
            worse = [
                m for m in means.index if paired_t_test(by_fold[best], by_fold[m]).p_value < level
            ]
            lead = f"{best} has the highest accuracy, {means[best]:.2%}"
            test = f"paired t-tests over {len(by_fold)} folds, at {ALPHA:.0%} in all"
        else:
            overall, ranking = friedman(scores), bonferroni_dunn(scores, ALPHA)
            best = ranking.control
            worse = ranking.differs.index[ranking.differs & (overall.p_value < ALPHA)].tolist()
            lead = (
                f"{best} ranks best over {len(scores)} data sets, at {means[best]:.2%} on average"
            )
            test = (
                f"Friedman's test, p = {overall.p_value:.2g}, then Bonferroni-Dunn at {ALPHA:.0%}"
            )
        if not worse:
            doubt = f"{lead}, but that may be chance ({test})."
            return f"No method differs significantly from the best. {doubt}"
        level_with = [str(name) for name in means.index if name != best and name not in worse]
        rest = f", but not {_joined(level_with)}" if level_with else ""
        return f"{lead}. It significantly beats {_joined(list(map(str, worse)))}{rest} ({test})."

    def __repr__(self) -> str:
        formats = dict.fromkeys(("accuracy", "accuracy_std", "balanced_accuracy"), "{:.2%}".format)
        formats |= {"duels": "{:.1f}".format, "support_vectors": "{:.0f}".format}
        summary = self.summary.to_string(
            index=False, formatters=formats, float_format="{:.3f}".format, na_rep=""
        )
        return f"{summary}\n\n{self.verdict}"
