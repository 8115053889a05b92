"""The base class of the kernel classifiers: parameters in, and scikit-learn's attributes out.

`fit` freezes the parameters as `Settings`, checks the data as a `Sample`, and calls `train`, which
gives the fitted `Parts`. A subclass adds only a constructor and its learner.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.functions import KERNELS, PRECOMPUTED, function_of
from duelsvm.learners.planes import Learner
from duelsvm.models import validation
from duelsvm.models.classifier import DuelClassifier, assemble, require
from duelsvm.models.limits import Limit, Use, svm_limits
from duelsvm.models.prediction import DuelPredictor
from duelsvm.models.update import NewDuels, parameters_for_classes, remove_classes
from duelsvm.models.validation import CallableKernel, PerRow, Rule, kernel_rows
from duelsvm.strategies.row_loop import STRATEGIES
from duelsvm.training.fitting import train
from duelsvm.training.parts import Parts
from duelsvm.training.sample import Sample
from duelsvm.training.settings import Settings
from duelsvm.training.warm_start import Memory, row_digests

Penalty = float | tuple[float, float]  # one value of C, or one for each of a duel's two planes
LabelledRows = tuple[ArrayLike, ArrayLike]

_SOLVER_PARAMETERS = (
    *("class_weight", "gamma", "coef0", "degree", "tol", "shrinking"),
    *("max_iter", "max_time", "cache_size", "warm_start", "n_vectors"),
)


class KernelClassifier(DuelClassifier):
    """A classifier whose duels are solved by the package's own solver."""

    C: Penalty | str
    kernel: str | CallableKernel
    gamma: float | str
    # Each of these is a parameter of only some learners.
    n_vectors = 0
    shrinking = True
    warm_start = False
    _fitted: Parts
    _record: Parts

    _own_rules: ClassVar[dict[str, list[Rule]]] = {}
    _reads_any_width: ClassVar = False
    # What a warm start goes on from.
    _memory: Memory | None = None
    _gamma_was_scaled = False

    def _learner(self, C: Penalty) -> Learner:
        """Describe what each duel solves."""
        raise NotImplementedError

    def _settings(self) -> Settings:
        validation.check_parameters(type(self).__name__, vars(self), **self._own_rules)
        function = PRECOMPUTED if callable(self.kernel) else KERNELS[self.kernel]
        if function is PRECOMPUTED:
            needs_features = {
                f"strategy={self.strategy!r}": STRATEGIES[self.strategy].needs_features,
                "membership='density'": self.membership is not None,
                "C='svmlight'": isinstance(self.C, str),
            }
            kernel = "a callable kernel" if callable(self.kernel) else "kernel='precomputed'"
            for name, is_used in needs_features.items():
                if is_used:
                    raise ValueError(f"{name} measures the features, which {kernel} does not give.")
        return Settings(
            learner=self._learner(1.0 if isinstance(self.C, str) else self.C),
            uses_svmlight_c=isinstance(self.C, str),
            kernel_name=function.name,
            **self._shared_settings(),
            **{name: getattr(self, name) for name in _SOLVER_PARAMETERS},
        )

    def _limits(self) -> Iterable[Limit]:
        parts = getattr(self, "_fitted", None)
        return svm_limits(self._settings(), parts, type(self).__name__, callable(self.kernel))

    def _adopt(self, fitted: Parts) -> None:
        fitted.check(self._learner(1.0).n_planes, self._reads_any_width)
        super()._adopt(fitted)
        self.shape_fit_ = fitted.shape_fit
        self.class_weight_ = fitted.class_weight
        self.n_iter_ = fitted.n_iter
        self.fit_status_ = fitted.fit_status
        self.__dict__.pop("n_features_in_", None)
        if fitted.training_rows is None:  # A callable kernel's rows need not have features.
            self.n_features_in_ = fitted.shape_fit[1]

    def _check_rows(self, X: ArrayLike) -> Matrix:
        return X if callable(self.kernel) else validation.check_rows(self, X)

    def _set_conversion(self, predictor: DuelPredictor) -> None:
        if callable(self.kernel):
            predictor.convert = partial(kernel_rows, self.kernel, self._fitted.training_rows)
            predictor.width = self._fitted.shape_fit[0]

    def _keeps_gamma(self, sample: Sample) -> bool:
        """Tell whether a warm start keeps a "scale" gamma, as some duel can be kept with it."""
        is_scaled_again = self._gamma_was_scaled and self.gamma == "scale"
        if not (self.warm_start and self._memory and is_scaled_again):
            return False
        unchanged_classes = set(self._memory.rows) & set(row_digests(sample))
        return len(unchanged_classes) >= 2 and self.gamma_ > 0

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: PerRow = None, *, groups: PerRow = None
    ) -> Self:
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
        """
        settings = self._settings()
        budget = settings.budget()
        sample = validation.read_sample(self, X, y, sample_weight, groups)
        if self._keeps_gamma(sample):
            settings = replace(settings, gamma=self.gamma_)
        (trained,) = train([settings], sample, budget, self._memory)
        self._adopt(trained.parts)
        self._memory = trained.memory
        self._gamma_was_scaled = self.gamma == "scale"
        trained.warn_if_stopped(budget, stacklevel=2)
        return self

    def with_classes(
        self, X_new: ArrayLike, y_new: ArrayLike, old: LabelledRows | None = None
    ) -> Self:
        """Give a copy with more classes. Only their duels are trained, with the same gamma.

        Parameters
        ----------
        X_new : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows of the new classes.
        y_new : array-like of shape (n_samples,)
            Their labels, none of which the model has.
        old : (X, y), default=None
            The rows that the model was fitted on. Without them, the support vectors stand in.
            If those are under a third of the rows, they cannot, and this raises an error.
        """
        return self._with_parts(self._train_new_duels(X_new, y_new, old).parts())

    def without_classes(self, labels: ArrayLike) -> Self:
        """Give a copy without some classes' duels, and with no row of theirs. Nothing is trained.

        Parameters
        ----------
        labels : list
            The classes to remove. At least two must remain.
        """
        parts = self._record
        require(self, Use.UPDATE)
        return self._with_parts(remove_classes(parts, self._settings(), labels))

    def _train_new_duels(
        self, X: ArrayLike, y: ArrayLike, old: LabelledRows | None, keep_folds: bool = False
    ) -> NewDuels:
        """Check the arguments of `with_classes`, and train the duels of the new classes."""
        parts = self._record
        require(self, Use.UPDATE)
        return NewDuels(parts, self._settings(), *self._new_and_old_rows(X, y, old), keep_folds)

    def _new_and_old_rows(
        self, X: ArrayLike, y: ArrayLike, old: LabelledRows | None
    ) -> tuple[Sample, Sample | None]:
        if old is not None and not (isinstance(old, tuple | list) and len(old) == 2):
            raise ValueError("old must be a pair (X, y) of the rows that the model was fitted on.")
        new_rows = self._sample_like_vectors(X, y)
        return new_rows, None if old is None else self._sample_like_vectors(*old)

    def _sample_like_vectors(self, X: ArrayLike, y: ArrayLike) -> Sample:
        """Check labelled rows, and make them sparse or dense as the support vectors are."""
        rows = self._check_rows(X)
        if sp.issparse(self.support_vectors_):
            rows = sp.csr_array(rows)
        elif sp.issparse(rows):
            rows = rows.toarray()
        return validation.as_sample(rows.astype(np.float64, copy=False), y, None)

    def _for_classes(self, classes: Array) -> Self:
        """Give an unfitted model whose parameters speak of these classes, and of no others."""
        changes = parameters_for_classes(self._settings(), classes)
        return type(self)(**self.get_params(deep=False) | changes)

    def _with_parts(self, parts: Parts) -> Self:
        """Give a model like this one, for parts that have other classes."""
        return assemble(self._for_classes(parts.classes), parts)

    @property
    def _parts(self) -> Parts:
        """The record as it was fitted, which keeps the arrays that it has computed once."""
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags
