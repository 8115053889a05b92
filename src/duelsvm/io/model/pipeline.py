"""The pipeline that a model from the command line is."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from duelsvm.core.arrays import Array
from duelsvm.io.data.cells import as_text, composed, parse_number


def _as_classes(y: Any, classes: list[str]) -> Array:
    """Spell labels as the classes are: pandas reads "+1" and "007" as numbers, and 1 as 1.0."""
    numbers = [parse_number(label, ".") for label in classes]
    n_alike, written = Counter(numbers), {composed(label): label for label in classes}
    by_value = {n: c for n, c in zip(numbers, classes, strict=True) if n_alike[n] == 1}
    by_case = {label.lower(): label for label in classes}
    codes, given = pd.factorize(pd.Series(np.ravel(np.asarray(y, object))), use_na_sentinel=False)
    spelled = []
    for value, text in zip(given, as_text(pd.Series(given)), strict=True):
        if composed(text) in written or isinstance(value, str):
            spelled.append(written.get(composed(text), text))
        elif isinstance(value, (bool, np.bool_)):
            spelled.append(by_case.get(text.lower(), text))
        else:
            spelled.append(by_value.get(value, text))
    return np.asarray(np.array(spelled, object)[codes])


class TablePipeline(Pipeline):  # type: ignore[misc]
    """An encoder and a classifier. Its classes are text, but it scores labels of any type."""

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> float:
        """Give the accuracy, matching labels such as 1 to the class "1"."""
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        return float(super().score(X, self._spelled(y), **params))

    def _spelled(self, y: Any) -> Any:
        is_text = all(isinstance(label, str) for label in self.classes_)
        return _as_classes(y, list(self.classes_)) if is_text else y

    def _ending_in(self, classifier: Any) -> "TablePipeline":
        return TablePipeline([*self.steps[:-1], (self.steps[-1][0], classifier)])

    def with_classes(self, X_new: Any, y_new: Any, old: Any = None) -> "TablePipeline":
        """Do as `SVC.with_classes` does, on raw rows. The encoding stays as it is."""
        old = old and (self[0].transform(old[0]), self._spelled(old[1]))
        return self._ending_in(
            self[-1].with_classes(self[0].transform(X_new), self._spelled(y_new), old)
        )

    def without_classes(self, labels: Any) -> "TablePipeline":
        """Do as `SVC.without_classes` does."""
        labels = list(labels) if isinstance(labels, set) else labels
        return self._ending_in(self[-1].without_classes(self._spelled(labels)))
