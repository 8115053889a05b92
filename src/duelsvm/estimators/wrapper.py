"""What the classifiers that are built around an `SVC` or `NPSVC` share."""

from collections.abc import Iterable
from typing import Any, ClassVar

from sklearn.base import MetaEstimatorMixin

from duelsvm.core.arrays import Array
from duelsvm.estimators.capabilities import Limit, Use
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.parameters import check_parameters
from duelsvm.estimators.protocol import Classifier, fitted_of, limits_of, require, settings_of
from duelsvm.training.settings import Settings


class Wrapper(MetaEstimatorMixin, Classifier):  # type: ignore[misc]
    """It has the uses that both it and its estimator have."""

    estimator: KernelClassifier

    _use: ClassVar[Use]
    """What it asks of its estimator."""
    _own_limit: ClassVar[Limit]

    def _settings(self) -> Settings:
        check_parameters(type(self).__name__, self.__dict__)
        require(self.estimator, self._use)
        settings: Settings = settings_of(self.estimator)
        return settings

    def _limits(self) -> Iterable[Limit]:
        inner: Any = getattr(self, "estimator_", self.estimator)
        return [self._own_limit, *limits_of(inner)]

    def _adopt(self, fitted: Any) -> None:
        super()._adopt(fitted)
        self.n_features_in_ = fitted.shape_fit[1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def svm_of(model: Any) -> Any:
    """Give the SVM whose parameters describe a classifier: itself, or the one inside it."""
    return model.estimator if isinstance(model, Wrapper) else model


def use_threads(model: Any, n_jobs: int | None) -> Any:
    """Have a fitted classifier predict on so many threads, by default on all, and give it back."""
    check_parameters("the model", {"n_jobs": n_jobs or -1})
    for svm in (svm_of(model), getattr(model, "estimator_", svm_of(model))):
        svm.n_jobs = n_jobs or -1
    return model


def costs_of(model: Any) -> Array | None:
    """Give what missing each class costs, if a fitted classifier answers by costs."""
    costs: Array | None = fitted_of(getattr(model, "estimator_", model)).costs
    return costs


def named_costs(classifier: Any) -> dict[str, float]:
    """Give the costs that are not 1, by label."""
    costs = costs_of(classifier)
    pairs = () if costs is None else zip(classifier.classes_, costs.tolist(), strict=True)
    return {str(label): cost for label, cost in pairs if cost != 1}
