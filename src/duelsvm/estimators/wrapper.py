"""What the classifiers that are built around an `SVC` or `NPSVC` share."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils.metaestimators import available_if

from duelsvm.core.arrays import Array, Matrix
from duelsvm.estimators.combining import check_combines
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.parameters import check_parameters


def has_probabilities(model: Any) -> bool:
    """Tell `available_if` whether a wrapper has them."""
    return bool(model._has_probabilities())


class Wrapper(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Answers the same questions of `queries.py` as the SVMs inside it do."""

    __metadata_request__fit: ClassVar = {"groups": False}

    _use: ClassVar[str]
    """What it asks of its estimator, in the words of `combining.py`."""
    estimator: KernelClassifier
    classes_: Array

    @property
    def _svms(self) -> list[KernelClassifier]:
        """List the fitted models inside."""
        raise NotImplementedError

    def _winners(self, X: Matrix) -> Array:
        """Give each checked row's answer as a number."""
        raise NotImplementedError

    def _grades(self, X: Matrix) -> Array:
        """Give each checked row a score for every class."""
        raise NotImplementedError

    def _has_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    def _check_combination(self) -> None:
        check_parameters(type(self).__name__, self.__dict__)
        check_combines(self.estimator, self._use)
        self.estimator._check_combination()

    def _checked(self, X: Any) -> Matrix:
        """Validate rows to predict."""
        raise NotImplementedError

    @available_if(has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Any:
        """Give the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
