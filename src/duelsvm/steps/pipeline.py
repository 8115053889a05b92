"""The pipeline that a model of a table is."""

from collections.abc import Mapping
from typing import Any

from sklearn.pipeline import Pipeline

from duelsvm.columns.labels import as_classes, as_new_classes, matched_costs
from duelsvm.pickling import public
from duelsvm.steps.unwrapping import unwrap


@public
class TablePipeline(Pipeline):  # type: ignore[misc]
    """Steps and a classifier. It matches labels to its classes as the commands do."""

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> float:
        """Give the accuracy, matching labels such as 1 to the class "1"."""
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        return float(super().score(X, as_new_classes(y, self.classes_), **params))

    def with_classes(self, X_new: Any, y_new: Any, old: Any = None) -> Any:
        """Do as `SVC.with_classes` does, on raw rows. The encoding stays as it is."""
        whole = unwrap(self)

        def encoded(X: Any, y: Any) -> tuple[Any, Any]:
            return whole.transform(X), as_new_classes(y, self.classes_)

        return whole.around(
            whole.classifier.with_classes(*encoded(X_new, y_new), old and encoded(*old))
        )

    def with_costs(self, costs: Any) -> Any:
        """Do as `SVC.with_costs` does."""
        if isinstance(costs, Mapping):
            costs = matched_costs(costs, self.classes_)
        whole = unwrap(self)
        return whole.around(whole.classifier.with_costs(costs))

    def without_classes(self, labels: Any) -> Any:
        """Do as `SVC.without_classes` does."""
        whole, labels = unwrap(self), list(labels) if isinstance(labels, set) else labels
        return whole.around(whole.classifier.without_classes(as_classes(labels, self.classes_)))


def with_encoder(encoder: Any, classifier: Any, warp: Any = None) -> TablePipeline:
    """Join the parts of a model of a table."""
    between = [] if warp is None else [("warp", warp)]
    return TablePipeline([("encoder", encoder), *between, ("classifier", classifier)])
