"""Other kinds of classifier, from scikit-learn, to compare with on one's own data."""

from typing import Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import compacted

MAX_DENSE_COLUMNS = 2000


class Boosting(HistGradientBoostingClassifier):  # type: ignore[misc]
    """Boosted trees, which take the commonest columns of a sparse matrix, made dense."""

    def _dense(self, X: Matrix) -> Array:
        return np.asarray(compacted(X, self.kept_).toarray() if sp.issparse(X) else X)

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the trees."""
        used, counts = np.unique(X.indices if sp.issparse(X) else [], return_counts=True)
        self.kept_ = np.sort(used[np.argsort(-counts, kind="stable")[:MAX_DENSE_COLUMNS]])
        super().fit(self._dense(X), y, sample_weight)
        return self

    def predict(self, X: Matrix) -> Array:
        """Classify rows."""
        return np.asarray(super().predict(self._dense(X)))

    def predict_proba(self, X: Matrix) -> Array:
        """Give the classes' probabilities."""
        return np.asarray(super().predict_proba(self._dense(X)))

    def decision_function(self, X: Matrix) -> Array:
        """Give the classes' scores."""
        return np.asarray(super().decision_function(self._dense(X)))


def peer_named(name: str, class_weight: str | None, n_jobs: int | None) -> BaseEstimator:
    """Give a peer with its defaults, but for what keeps it from failing or wavering."""
    shared = {"class_weight": class_weight, "random_state": 0}
    return {
        # Early stopping refuses a class of one row, and without L2 a rare class diverges.
        "boosting": Boosting(early_stopping=False, l2_regularization=1.0, **shared),
        "forest": RandomForestClassifier(300, n_jobs=n_jobs or -1, **shared),
        "logistic": LogisticRegression(max_iter=2000, **shared),
    }[name]
