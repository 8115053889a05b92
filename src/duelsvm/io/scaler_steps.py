"""A pipeline's scalers in the place of an encoder, for the commands that read a model."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.pipeline import Pipeline

from duelsvm.core.arrays import Array, Matrix
from duelsvm.estimators.search.rows import transform_by


class ScalerSteps:
    """All the steps of a loaded pipeline but its last."""

    scale = "scalers"

    def __init__(self, pipeline: Pipeline) -> None:
        self._steps = pipeline.steps[:-1]
        self.width_ = int(pipeline[0].n_features_in_)
        self.feature_names_in_ = list(getattr(pipeline[0], "feature_names_in_", []))

    def transform(self, X: Matrix) -> Any:
        """Scale plain numbers."""
        X = X.toarray() if sp.issparse(X) else X
        if self.feature_names_in_:
            X = pd.DataFrame(X, columns=self.feature_names_in_)
        return transform_by(self._steps, X)

    def _as_one_scaling(self) -> tuple[Array, Array]:
        """Give the centre and the factor of (x - centre) · factor."""
        centre, factor = np.zeros(self.width_), np.ones(self.width_)
        for name, scaler in self._steps:
            if getattr(scaler, "clip", False):
                raise ValueError(f"An export cannot clip values, as the step {name!r} does.")
            if hasattr(scaler, "min_"):
                factor = factor * scaler.scale_
                centre = centre - scaler.min_ / factor
                continue
            if getattr(scaler, "with_mean", False):
                centre = centre + scaler.mean_ / factor
            elif getattr(scaler, "with_centering", False):
                centre = centre + scaler.center_ / factor
            if scaler.scale_ is not None:
                factor = factor / scaler.scale_
        return centre, factor

    @property
    def centre_(self) -> Array:
        """What is scaled to 0, in each column."""
        return self._as_one_scaling()[0]

    @property
    def factor_(self) -> Array:
        """What each column is multiplied by."""
        return self._as_one_scaling()[1]
