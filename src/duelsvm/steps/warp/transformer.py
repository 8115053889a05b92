"""The warp as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array, Matrix
from duelsvm.pickling import PickledPlainly, public
from duelsvm.steps.warp.curves import Curves


@public
class Warp(PickledPlainly, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A rising, piecewise-linear map for each column. `AutoClassifier` learns it."""

    curves_: Curves
    n_features_in_: int

    @classmethod
    def of(cls, curves: Curves, width: int) -> Self:
        """Give the fitted step that some curves make."""
        warp = cls()
        warp.curves_, warp.n_features_in_ = curves, width
        return warp

    def fit(self, X: Any, y: Any = None) -> Self:
        """Refuse, since the curves, C and gamma are only good together."""
        raise TypeError("A warp is learned together with its SVM. Fit an AutoClassifier.")

    def transform(self, X: Any) -> Matrix:
        """Map encoded rows."""
        check_is_fitted(self)
        X = X if sp.issparse(X) else np.asarray(X, np.float64)
        if X.shape[1:] != (self.n_features_in_,):
            raise ValueError(
                f"X has shape {X.shape}, but the warp takes {self.n_features_in_} features."
            )
        return self.curves_.apply(X)

    def inverse_transform(self, X: Array) -> Array:
        """Give dense rows that map to these, as far as they lie between the outer knots."""
        curves = zip(X.T, self.curves_.heights, self.curves_.knots, strict=True)
        return np.column_stack([np.interp(*it) for it in curves])
