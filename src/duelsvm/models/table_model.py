"""The model of a table: an encoder, any warp, and a classifier that remembers its training."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import estimator_html_repr
from sklearn.utils.metaestimators import available_if

from duelsvm.core.arrays import Array
from duelsvm.models.conformal import USUAL_COVERAGE, least_conformity, plausible_classes
from duelsvm.models.summary import as_html, as_text, can_describe
from duelsvm.pickling import public
from duelsvm.table.labels import as_classes, as_new_classes, matched_accuracy, matched_costs
from duelsvm.table.pipeline import unwrap


class Remembering:
    """What a whole model can do with its `Origin`, whether it was just fitted or was loaded."""

    predict_proba: Any

    def summary(self) -> str:
        """Say what the model is, how it was made and how it scored, as ``duelsvm train`` does."""
        if not can_describe(self):
            raise NotFittedError("Only a fitted model has a summary. Call fit first.")
        return as_text(self)

    @available_if(lambda self: hasattr(self, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_set(self, X: Any, coverage: float = USUAL_COVERAGE) -> Array:
        """Mark each row's plausible classes, in a boolean array of shape (n_samples, n_classes).

        Of rows like those of training, about the share `coverage` have their true class in their
        set. The likeliest class is always in it.
        """
        least = least_conformity(unwrap(self).origin.quantiles, coverage)
        return plausible_classes(self.predict_proba(X), least)

    def _repr_html_(self) -> str:
        return as_html(self) if can_describe(self) else str(estimator_html_repr(self))

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        """Have a notebook show the summary."""
        shown = {"text/plain": as_text(self) if can_describe(self) else repr(self)}
        if get_config()["display"] == "diagram":
            shown["text/html"] = self._repr_html_()
        return shown


@public
class TablePipeline(Remembering, Pipeline):  # type: ignore[misc]
    """Steps and a classifier. It matches labels to its classes as the commands do."""

    def _answer(self, method: str, X: ArrayLike, params: Mapping[str, object]) -> Array:
        """Call one of the pipeline's methods. A frame with no rows gets no answers."""
        n_rows = X.shape[0] if hasattr(X, "columns") and hasattr(X, "shape") else None
        if not isinstance(n_rows, int) or n_rows:  # Dask's is not known yet.
            return cast(Array, getattr(super(), method)(X, **params))
        whole = unwrap(self)
        stand_in = np.zeros((1, whole.transform(X).shape[1]))  # for the answers' shape and type
        return np.asarray(getattr(whole.classifier, method)(stand_in))[:0]

    def predict(self, X: ArrayLike, **params: object) -> Array:
        """Classify raw rows."""
        return self._answer("predict", X, params)

    @available_if(lambda self: hasattr(self[-1], "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike, **params: object) -> Array:
        """Give the classes' probabilities."""
        return self._answer("predict_proba", X, params)

    @available_if(lambda self: hasattr(self[-1], "decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: ArrayLike, **params: object) -> Array:
        """Give the classes' scores."""
        return self._answer("decision_function", X, params)

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> float:
        """Give the accuracy, matching labels such as 1 to the class "1"."""
        return matched_accuracy(y, self.predict(X, **params), self.classes_, sample_weight)

    def with_classes(
        self, X_new: ArrayLike, y_new: ArrayLike, old: tuple[ArrayLike, ArrayLike] | None = None
    ) -> Pipeline:
        """Do as `SVC.with_classes` does, on raw rows. The encoding stays as it is."""
        whole = unwrap(self)
        X_new = whole.transform(X_new)
        y_new = as_new_classes(y_new, self.classes_)
        if old is not None:
            X_old, y_old = old
            old = (whole.transform(X_old), as_new_classes(y_old, self.classes_))
        return whole.around(whole.classifier.with_classes(X_new, y_new, old), "classes")

    def with_costs(self, costs: Mapping[Any, float]) -> Pipeline:
        """Do as `SVC.with_costs` does."""
        if isinstance(costs, Mapping):  # The classifier refuses anything else.
            costs = matched_costs(costs, self.classes_)
        whole = unwrap(self)
        return whole.around(whole.classifier.with_costs(costs), "costs")

    def without_classes(self, labels: ArrayLike | set[Any]) -> Pipeline:
        """Do as `SVC.without_classes` does."""
        labels = as_classes(list(labels) if isinstance(labels, set) else labels, self.classes_)
        whole = unwrap(self)
        return whole.around(whole.classifier.without_classes(labels), "classes")


def with_encoder(
    encoder: BaseEstimator, classifier: BaseEstimator, warp: BaseEstimator | None = None
) -> TablePipeline:
    """Join the parts of a model of a table."""
    between = [] if warp is None else [("warp", warp)]
    return TablePipeline([("encoder", encoder), *between, ("classifier", classifier)])
