"""The shell that `SVC` and `NPSVC` share: parameters in, and scikit-learn's attributes out."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.functions import KERNELS, PRECOMPUTED, function_of
from duelsvm.core.sparse import canonical
from duelsvm.learners.planes import Learner
from duelsvm.models.classifier import Classifier, DuelClassifier, require
from duelsvm.models.limits import Limit, Use, svm_limits
from duelsvm.models.prediction import DuelPredictor
from duelsvm.models.update import Growth, remove_classes, with_parts
from duelsvm.models.validation import (
    Rule,
    check_parameters,
    is_small_and_sound,
    kernel_rows,
    read_sample,
    validated,
)
from duelsvm.strategies.row_loop import STRATEGIES
from duelsvm.training.fitting import train
from duelsvm.training.parts import Parts
from duelsvm.training.sample import Sample
from duelsvm.training.settings import Settings
from duelsvm.training.warm_start import Memory, row_digests

_SOLVER_PARAMETERS = (
    *("class_weight", "gamma", "coef0", "degree", "tol", "shrinking"),
    *("max_iter", "max_time", "cache_size", "warm_start"),
)


class KernelClassifier(DuelClassifier):
    """A classifier whose duels are solved by the package's own solver."""

    C: Any
    kernel: Any
    gamma: Any
    class_weight: Any
    class_order: Any
    cv: Any
    verbose: bool | int
    warm_start: bool

    _own_rules: ClassVar[dict[str, list[Rule]]] = {}
    _reads_any_width: ClassVar = False
    _fitted: Parts
    _memory: Memory | None = None
    _gamma_was_scaled = False

    def _learner(self, C: Any) -> Learner:
        """Describe what each duel solves."""
        raise NotImplementedError

    def _settings(self) -> Settings:
        check_parameters(type(self).__name__, given := self.__dict__, **self._own_rules)
        uses_svmlight_c = isinstance(self.C, str)
        function = PRECOMPUTED if callable(self.kernel) else KERNELS[self.kernel]
        needs_features = {
            f"strategy={self.strategy!r}": STRATEGIES[self.strategy].needs_features,
            "membership='density'": self.membership is not None,
            "C='svmlight'": uses_svmlight_c,
        }
        for part, is_used in needs_features.items():
            if is_used and function is PRECOMPUTED:
                kernel = "a callable kernel" if callable(self.kernel) else "kernel='precomputed'"
                raise ValueError(f"{part} measures the features, which {kernel} does not give.")
        return Settings(
            learner=self._learner(1.0 if uses_svmlight_c else self.C),
            uses_svmlight_c=uses_svmlight_c,
            kernel_name=function.name,
            **self._shared_settings(),
            **{name: given[name] for name in _SOLVER_PARAMETERS},
        )

    def _limits(self) -> Iterable[Limit]:
        parts = getattr(self, "_fitted", None)
        return svm_limits(self._settings(), parts, type(self).__name__, callable(self.kernel))

    def _adopt(self, fitted: Parts) -> None:
        fitted.check(self._learner(1.0).n_planes, self._reads_any_width)
        super()._adopt(fitted)
        self.shape_fit_, self.class_weight_ = fitted.shape_fit, fitted.class_weight
        self.n_iter_, self.fit_status_ = fitted.n_iter, fitted.fit_status
        self.__dict__.pop("n_features_in_", None)
        if fitted.training_rows is None:
            self.n_features_in_ = fitted.shape_fit[1]

    def _check_rows(self, X: Any) -> Any:
        if callable(self.kernel):
            return X
        if (
            is_small_and_sound(X)
            and X.shape[1] == self.n_features_in_
            and not hasattr(self, "feature_names_in_")
        ):
            return X
        # Other types are converted a chunk at a time, not in one copy of all the rows.
        return canonical(validated(self, X, accept_sparse="csr", dtype="numeric", reset=False))

    def _make_predictor(self) -> DuelPredictor:
        predictor, parts = super()._make_predictor(), self._fitted
        if callable(self.kernel):
            predictor.convert = partial(kernel_rows, self.kernel, parts.training_rows)
            predictor.width = parts.shape_fit[0]
        return predictor

    def _keeps_gamma(self, sample: Sample) -> bool:
        """Tell whether a warm start keeps a "scale" gamma, as some duel can be kept with it."""
        if not (
            self.warm_start and self._memory and self._gamma_was_scaled and self.gamma == "scale"
        ):
            return False
        return len(set(self._memory.rows) & set(row_digests(sample))) >= 2 and self.gamma_ > 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Train the duels, on all cores.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For a precomputed kernel, of shape (n_samples, n_samples).
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many rows each one stands for.
        groups : array-like of shape (n_samples,), default=None
            The folds of `cv` keep each group on one side. A splitter is given them.

        Returns
        -------
        self
        """
        settings = self._settings()
        budget, sample = settings.budget(), read_sample(self, X, y, sample_weight, groups)
        if self._keeps_gamma(sample):
            settings = replace(settings, gamma=self.gamma_)
        (trained,) = train([settings], sample, budget, self._memory)
        self._adopt(trained.parts)
        self._memory, self._gamma_was_scaled = trained.memory, self.gamma == "scale"
        trained.warn_if_stopped(budget, stacklevel=2)
        return self

    def with_classes(self, X_new: Any, y_new: Any, old: tuple[Any, Any] | None = None) -> Self:
        """Give a model with more classes. Only their duels are trained, with the same gamma.

        Parameters
        ----------
        X_new : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows of the new classes.
        y_new : array-like of shape (n_samples,)
            Their labels, none of which the model has.
        old : (X, y), default=None
            The rows that the model was fitted on. Without them, the support vectors stand in,
            with a warning if they are too few to trust.

        Returns
        -------
        estimator
            A fitted model of the same type. This one is left as it is.
        """
        return with_parts(self, Growth(self, X_new, y_new, old).parts())

    def without_classes(self, labels: Any) -> Self:
        """Give a model without some classes' duels and vectors. Nothing is trained.

        Parameters
        ----------
        labels : list
            The classes to remove. At least two must remain.

        Returns
        -------
        estimator
            A fitted model of the same type, which holds no row of those classes.
        """
        return with_parts(self, remove_classes(self, labels))

    @property
    def _parts(self) -> Parts:
        check_is_fitted(self)
        return self._fitted

    @property
    def support_(self) -> Array:
        """The training rows that are support vectors, class by class."""
        return self._parts.machine.support.astype(np.int32)

    @property
    def support_vectors_(self) -> Matrix:
        """The support vectors; empty with a precomputed or callable kernel."""
        return self._parts.machine.vectors

    @property
    def n_support_(self) -> Array:
        """The number of support vectors of each class."""
        return self._parts.n_support.astype(np.int32)

    @property
    def dual_coef_(self) -> Matrix:
        """The support vectors' coefficients."""
        return self._parts.dual_coef

    @property
    def intercept_(self) -> Array:
        """The constant of each plane."""
        return self._parts.sign * self._parts.machine.biases

    @property
    def coef_(self) -> Matrix:
        """The normal of each plane, with a linear kernel."""
        if not function_of(self._parts.machine.kernel).is_linear:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._parts.normals

    @property
    def gamma_(self) -> float:
        """The gamma in use, as a number; 0 for a kernel that has none."""
        return self._parts.machine.kernel.gamma

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags


# What the classifiers that are built around an `SVC` or `NPSVC` share.


class Wrapper(MetaEstimatorMixin, Classifier):  # type: ignore[misc]
    """It has the uses that both it and its estimator have."""

    estimator: KernelClassifier

    _use: ClassVar[Use]
    """What it asks of its estimator."""
    _own_limit: ClassVar[Limit]

    def _settings(self) -> Settings:
        check_parameters(type(self).__name__, self.__dict__)
        require(self.estimator, self._use)
        settings: Settings = self.estimator._settings()
        return settings

    @property
    def _svm(self) -> KernelClassifier:
        return self.estimator

    def _limits(self) -> Iterable[Limit]:
        inner: Any = getattr(self, "estimator_", self.estimator)
        return [self._own_limit, *inner._limits()]

    def _adopt(self, fitted: Any) -> None:
        super()._adopt(fitted)
        self.n_features_in_ = fitted.shape_fit[1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def use_threads(model: Any, n_jobs: int | None) -> Any:
    """Have a fitted classifier predict on so many threads, by default on all, and give it back."""
    check_parameters("the model", {"n_jobs": n_jobs or -1})
    for svm in (model._svm, getattr(model, "estimator_", model._svm)):
        svm.n_jobs = n_jobs or -1
    return model


def named_costs(classifier: Any) -> dict[str, float]:
    """Give the costs that are not 1, by label."""
    costs = classifier._costs
    pairs = () if costs is None else zip(classifier.classes_, costs.tolist(), strict=True)
    return {str(label): cost for label, cost in pairs if cost != 1}
