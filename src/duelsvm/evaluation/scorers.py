"""Scorers by name, for labels that are text, and the baseline that gives a score its meaning."""

import inspect
import re
import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics
from sklearn.dummy import DummyClassifier

from duelsvm.core.arrays import Array
from duelsvm.evaluation.cost_scorer import CostScorer
from duelsvm.tuning.scoring import Scoring, needs_probabilities

COST = "neg_mean_cost"
PERCENTAGES = "accuracy|^(f1|precision|recall|jaccard)"
OF_ONE_CLASS = ("f1", "precision", "recall", "jaccard", "average_precision")
POSITIVE_LABELS = ("1", "+1", "1.0", "true", "yes")


class Metric(NamedTuple):
    """A scorer, and how to speak of it."""

    name: str
    scorer: Any
    """As the `scoring` of a search."""
    words: str

    @classmethod
    def named(cls, name: str, y: Array) -> "Metric":
        """Find a scorer. One that rates a single class takes 1, true or yes, or else the rarer."""
        if name not in OF_ONE_CLASS:
            return cls(name, name, name.replace("_accuracy", " accuracy"))
        classes, sizes = np.unique(y, return_counts=True)
        if len(classes) > 2:
            instead = "f1" if name == "average_precision" else name
            raise ValueError(f"--scoring {name} is for two classes. Try {instead}_macro.")
        known = [label for label in classes if str(label).lower() in POSITIVE_LABELS]
        positive = known[0] if known else classes[sizes.argmin()]
        response = (
            ("decision_function", "predict_proba") if name == "average_precision" else "predict"
        )
        function = getattr(metrics, f"{name}_score")
        scorer = metrics.make_scorer(function, response_method=response, pos_label=positive)
        return cls(name, scorer, f"{name} of {str(positive)!r}")

    @classmethod
    def of_costs(cls, costs: dict[str, float]) -> "Metric":
        """Give the mean cost of a row. It is negated, since scores rise as models get better."""
        return cls(COST, CostScorer(costs), "mean cost")

    def under(self, costs: dict[str, float]) -> "Metric":
        """Give the same score of the answers that some costs lead to."""
        return self._replace(scorer=CostScorer(costs, self.scorer))

    @property
    def is_share(self) -> bool:
        """Tell whether the score lies between 0 and 1."""
        return bool(re.search(f"{PERCENTAGES}|^(roc_auc|average_precision)", self.name))

    @property
    def constant_answer(self) -> str:
        """Say what the baseline is."""
        if self.name == COST:
            return "the best constant answer"
        return "always answering the commonest class"

    @property
    def needs_probabilities(self) -> bool:
        """Tell whether the scorer reads `predict_proba`."""
        return needs_probabilities(self.scorer)

    def rate(self, model: Any, X: Any, y: Array, weights: Array | None) -> float:
        """Score a model on some rows."""
        with warnings.catch_warnings(action="ignore"):  # of classes that the rows lack
            return float(Scoring(model, self.scorer, "raise").rate(model, X, y, weights))

    def takes_weights(self) -> bool:
        """Tell whether the rows' weights count in the score."""
        function = getattr(metrics, self.name, None)  # Only those of clusterings take none.
        return function is None or "sample_weight" in inspect.signature(function).parameters

    def baseline(self, y: Array, weights: Array | None, train: Array, test: Array) -> float:
        """Score always answering the training rows' commonest class."""
        own, held_out = (None if weights is None else weights[rows] for rows in (train, test))
        commonest = DummyClassifier().fit(train[:, None], y[train], own)
        return self.rate(commonest, test[:, None], y[test], held_out)

    def show(self, score: float) -> str:
        """Write a score: as a percentage, if it is a share."""
        if re.search(PERCENTAGES, self.name):
            return f"{score:.2%}"
        return f"{abs(score) if self.name == COST else score:.4f}"

    def show_interval(self, interval: tuple[float, float]) -> str:
        """Write a 95% interval."""
        if not np.isfinite(interval).all():
            return "too few rows for an interval"
        ends = (min(0, interval[1]), interval[0]) if self.name == COST else interval
        return f"95% interval {self.show(ends[0])} to {self.show(ends[1])}"
