"""What is kept of a stream of labelled rows: exact counts, and a sample of the answers."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from duelsvm.estimators.wrapper import named_costs
from duelsvm.evaluation import class_scores
from duelsvm.evaluation.answers import Answers, label_texts
from duelsvm.evaluation.class_scores import Pairs
from duelsvm.evaluation.importance import RowSample
from duelsvm.evaluation.scorers import Metric
from duelsvm.io.streaming import Chunk

MAX_ROWS, MAX_SCORES = 200_000, 2**23  # that are kept, for the scores that counts cannot give
COUNTED_SCORES = ("accuracy", "balanced_accuracy", "f1_macro")


class Tally:
    """Takes one classifier's chunks."""

    def __init__(self, classifier: Any, scoring: Sequence[str]) -> None:
        self._classifier, self._classes = classifier, np.sort(label_texts(classifier.classes_))
        self._scoring = list(dict.fromkeys(scoring))
        self.metrics = [Metric.named(name, self._classes) for name in self._scoring]
        for metric in self.metrics:
            if metric.needs_probabilities and not hasattr(classifier, "predict_proba"):
                raise ValueError(
                    f"--scoring {metric.name} needs probabilities. Train with --probability."
                )
        self.pairs: Pairs = Counter()
        self.weighted: Pairs = Counter()
        self._sample = RowSample(min(MAX_ROWS, MAX_SCORES // len(self._classes)))

    def add(self, chunk: Chunk) -> Answers:
        """Predict more rows."""
        answers = Answers.of(
            self._classifier, chunk.X, chunk.labels, chunk.weights, chunk.groups, bool(self.metrics)
        )
        own = list(zip(answers.labels, answers.predicted, strict=True))
        self.pairs.update(own)
        for pair, amount in zip(
            own, () if chunk.weights is None else chunk.weights.tolist(), strict=False
        ):
            self.weighted[pair] += amount
        self._sample.add(*(it[answers.labels != ""] for it in answers.by_row))
        return answers

    def scores(self, totals: pd.DataFrame, known: dict[str, str], n_rows: int) -> dict[str, Any]:
        """Give the scores and their intervals, from the confusions and each label's class."""
        answers = Answers(self._classes, *self._sample.rows())
        answers = replace(answers, labels=pd.Series(answers.labels).map(known).to_numpy(object))
        results: dict[str, Any] = dict(class_scores.overall(totals))
        intervals: dict[str, Any] = {
            name: answers.interval(Metric(name, name, name), results[name], n_rows)
            for name in COUNTED_SCORES
        }

        def measure(
            metric: Metric, key: str, sign: int = 1, into: dict[str, Any] = results
        ) -> None:
            value = answers.rate(metric)
            into[key] = sign * value
            intervals[key] = tuple(sign * end for end in answers.interval(metric, value)[::sign])

        if costs := named_costs(self._classifier):
            results |= class_scores.mean_costs(totals, costs)
            low, high = answers.interval(Metric.of_costs(costs), -results["cost"], n_rows)
            intervals["cost"] = max(0, -high), -low
        if answers.probabilities.shape[1] and not hasattr(self._classifier, "unknown_label_"):
            measure(Metric.named("neg_log_loss", self._classes), "log_loss", -1)
            with suppress(ValueError):  # The rows are all of one class.
                measure(Metric.named("roc_auc_ovr", self._classes), "auc")
        # A scorer of one class takes the rarer, which only the rows can show.
        labels = (
            np.concatenate([self._classes, answers.labels[np.isin(answers.labels, self._classes)]])
            if self._scoring
            else self._classes
        )
        self.metrics, results["scores"] = [Metric.named(name, labels) for name in self._scoring], {}
        for metric in self.metrics:
            if metric.name in COUNTED_SCORES:
                results["scores"][metric.name] = results[metric.name]
            else:
                measure(metric, metric.name, into=results["scores"])
        return results | {"intervals": intervals, "scored_rows": len(answers.labels)}
