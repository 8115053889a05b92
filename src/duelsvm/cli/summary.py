"""What ``duelsvm train`` says of its model: for people, and for scripts."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from duelsvm.cli.shrinking import Size
from duelsvm.cli.tuning import Score
from duelsvm.evaluation.advice import advise
from duelsvm.evaluation.scorers import Metric

COLUMNS_SHOWN = 30  # Beyond it, plain numbers are only counted.


def column_lines(fates: dict[str, str]) -> dict[str, str]:
    """Say what became of each column."""
    if len(fates) <= COLUMNS_SHOWN:
        return fates
    commonest, count = Counter(fates.values()).most_common(1)[0]
    others = {name: fate for name, fate in fates.items() if fate != commonest}
    return others | {f"the other {count:,}": commonest}


@dataclass
class Summary:
    """How a model was tuned and tested."""

    metric: Metric
    tuned: set[str]
    n_test_rows: int
    split_by: str
    """Such as " by group"."""
    n_rows: int = 0
    search: Any = None
    cv: Score | None = None
    test: Score | None = None
    refused: float | None = None
    """The share of the test rows that an open-set model refuses."""
    sizes: list[Size] | None = None
    """Before and after compressing."""
    advice: str | None = None

    def advise(self, never_predicted: list[str], is_balanced: bool) -> None:
        """Work out the advice."""
        beats_baseline = all(score.beats_baseline for score in (self.cv, self.test) if score)
        self.advice = advise(beats_baseline, never_predicted, is_balanced)

    def facts(self) -> dict[str, str]:
        """Give the lines for people."""
        facts, show, words, search = {}, self.metric.show, self.metric.words, self.search
        if self.cv and self.cv.value == self.cv.value:  # It is NaN if time ran out at once.
            text = (
                f"{show(self.cv.value)} cross-validated {words} "
                f"({search.n_splits_} folds{self.split_by})"
            )
            if search.n_rows_scored_ < self.n_rows:
                text += f", measured on a sample of {search.n_rows_scored_:,} rows"
            if self.tuned:
                settings = f"{len(search.cv_results_['params'])} settings"
                facts["Tuned"] = f"{' and '.join(sorted(self.tuned))} over {settings}: {text}"
            else:
                facts["Score"] = text
        if self.test:
            facts["Test"] = (
                f"{show(self.test.value)} {words} on {self.n_test_rows:,} rows, "
                f"held out{self.split_by} before any tuning"
            )
        if self.sizes:
            before, after = (size.describe(self.metric) for size in self.sizes)
            rows = "test rows" if self.test else "training rows, so use --test-size to judge it"
            facts["Compressed"] = f"from {before} to {after} {words} on the {rows}"
        if self.refused is not None:
            facts["Refused"] = f"{self.refused:.2%} of the test rows; the score leaves that aside"
        scores = {"in the folds": self.cv, "on the test rows": self.test}
        if baselines := [f"{show(it.baseline)} {where}" for where, it in scores.items() if it]:
            facts["Baseline"] = (
                f"always answering the commonest class gets {' and '.join(baselines)}"
            )
        return facts | ({"Advice": self.advice} if self.advice else {})

    def fitted_on(self) -> str:
        """Say which rows the saved model has seen."""
        if self.n_test_rows:
            return f"fitted on the {self.n_rows:,} rows that were not held out"
        return f"fitted on all {self.n_rows:,} rows"

    def results(self) -> dict[str, Any]:
        """Give the fields for scripts."""
        results = {
            "scoring": self.metric.name,
            "cv_score": self.cv and self.cv.value,
            "cv_baseline": self.cv and self.cv.baseline,
            "cv_rows": self.cv and self.search.n_rows_scored_,
            "fitted_rows": self.n_rows,
            "advice": self.advice,
        }
        if self.test:
            results |= {"test_score": self.test.value, "test_baseline": self.test.baseline}
            results |= {"test_rows": self.n_test_rows}
        if self.refused is not None:
            results |= {"test_refused": self.refused}
        if self.sizes:
            before, after = (size._asdict() for size in self.sizes)
            results |= {"compression": {"before": before, "after": after}}
        return results
