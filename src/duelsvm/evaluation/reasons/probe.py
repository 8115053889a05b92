"""A model, opened where each of the user's columns is a few features."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import canonical
from duelsvm.estimators.protocol import Classifier, fitted_of
from duelsvm.evaluation.answers import scores_by_class
from duelsvm.steps.catalogue import intake_of, is_registered
from duelsvm.steps.unwrapping import Unwrapped, unwrap


def as_matrix(X: Any) -> Matrix:
    """Give numbers as a dense array, or in CSR form."""
    return (
        canonical(sp.csr_array(X, dtype=np.float64))
        if sp.issparse(X)
        else np.asarray(X, np.float64)
    )


class Probe:
    """Asks a model about encoded rows, which are what its first step gives."""

    def __init__(self, model: Any) -> None:
        whole = unwrap(model)
        if not all(is_registered(step) for _, step in whole.steps):  # They may mix the columns.
            whole = Unwrapped([], "model", model, "", [])
        self.whole, self.intake = whole, intake_of(whole)
        self.columns = self.intake.output_columns()
        self.closed = getattr(whole.classifier, "estimator_", whole.classifier)
        """The classifier, without any refusal of strangers."""

    def encode(self, X: Any) -> Matrix:
        """Encode raw rows."""
        if self.whole.steps:
            return as_matrix(self.whole.steps[0][1].transform(X))
        if hasattr(X, "columns") and self.intake.names:
            X = X[self.intake.locate(list(X.columns), True, None, None)]
        return as_matrix(X)

    def scores(self, X: Matrix) -> Array:
        """Give each class's score."""
        return scores_by_class(self.closed, self.whole.finish(X))

    def winners(self, X: Matrix) -> Array:
        """Give each row's class as a number."""
        return np.asarray(
            self.closed.classes_.searchsorted(self.closed.predict(self.whole.finish(X)))
        )

    def typical_row(self, X: Matrix) -> Matrix:
        """Give the encoder's typical row, or else the support vectors' median, or that of `X`."""
        if (row := self.intake.typical_row()) is not None:
            return row
        if sp.issparse(X):
            return sp.csr_array((1, X.shape[1]))
        svms = (
            getattr(fitted_of(self.closed), "svms", [])
            if isinstance(self.closed, Classifier)
            else []
        )
        vectors = [it.machine.vectors[:, : X.shape[1]] for it in svms if it.machine.vectors.size]
        if not vectors:
            return np.median(X, axis=0, keepdims=True)
        dense = np.vstack([it.toarray() if sp.issparse(it) else it for it in vectors])
        row = np.median(dense, axis=0, keepdims=True)
        for _, step in reversed(self.whole.steps[1:]):
            row = np.asarray(step.inverse_transform(row))
        return row
