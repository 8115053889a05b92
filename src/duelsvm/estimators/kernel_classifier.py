"""How `SVC` and `NPSVC` are trained: from parameters to a job, and from its solution to a model."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted, validate_data

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.functions import KERNEL_NAMES, LINEAR, PRECOMPUTED, Kernel
from duelsvm.core.solver.outer_loop import StopRule
from duelsvm.estimators.attributes import Attributes
from duelsvm.estimators.base import DuelClassifier
from duelsvm.estimators.callable_kernel import kernel_matrix, kernel_rows
from duelsvm.estimators.inputs import as_sample, canonical, encode_labels
from duelsvm.estimators.parameters import check_parameters
from duelsvm.estimators.pending import PendingFit, unchanged_on_failure
from duelsvm.learners.planes import Learner
from duelsvm.strategies.catalogue import STRATEGIES
from duelsvm.training.data.sample import Sample
from duelsvm.training.diagnosis import EarlyStopWarning, iteration_limits, outsized_column
from duelsvm.training.engine.budget import Budget
from duelsvm.training.jobs import Job, Solution, build_machine
from duelsvm.training.pair_errors import estimate_pair_errors
from duelsvm.training.trainer import Trainer
from duelsvm.training.warm_start import Memory, refit, row_digests

QUICK_CHECK_VALUES = 2**19  # up to here, checking an array here beats `validate_data`
NOTED_OF_INPUT = ("n_features_in_", "feature_names_in_", "_training_rows")  # by `_read_sample`


def _is_small_and_sound(X: Any) -> bool:
    """Tell whether rows are a finite float array, which needs no more checking."""
    is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.char in "fd"
    return bool(is_plain and 0 < X.size <= QUICK_CHECK_VALUES and np.isfinite(X).all())


class KernelClassifier(DuelClassifier):
    """A classifier whose duels are solved by the package's own solver."""

    C: Any
    kernel: Any
    degree: int
    gamma: Any
    coef0: float
    shrinking: bool
    tol: float
    cache_size: float
    class_weight: Any
    verbose: bool | int
    max_iter: int
    max_time: float | None
    warm_start: bool
    _attributes: Attributes
    _memory: Memory | None = None
    _gamma_was_scaled: bool

    def _learner(self) -> Learner:
        """Describe what each duel solves. With SVM-light's rule, C is 1 here."""
        raise NotImplementedError

    def _check_parameters(self) -> None:
        check_parameters(type(self).__name__, self.__dict__)

    @property
    def _uses_svmlight_c(self) -> bool:
        return isinstance(self.C, str)

    @property
    def _variant(self) -> str | None:
        """Name what kind of fitted model it is for `combining.py`, unless it is a plain one."""
        return (
            "compressed"
            if hasattr(self, "_attributes") and self._attributes.is_compressed
            else None
        )

    @property
    def _has_features(self) -> bool:
        return not callable(self.kernel) and self.kernel != "precomputed"

    def _check_combination(self) -> None:
        self._check_parameters()
        needs_features = {
            f"strategy={self.strategy!r}": STRATEGIES[self.strategy].needs_features,
            "membership='density'": self.membership is not None,
            "C='svmlight'": self._uses_svmlight_c,
        }
        for part, is_used in needs_features.items():
            if is_used and not self._has_features:
                kernel = "a callable kernel" if callable(self.kernel) else "kernel='precomputed'"
                raise ValueError(f"{part} measures the features, which {kernel} does not give.")

    def _read_sample(self, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Sample:
        """Check the training data, and note its shape and column names."""
        if callable(self.kernel):
            encode_labels(y)  # before the kernel is computed in vain
            self._training_rows = X
            X = kernel_matrix(self.kernel, X)
        elif self.kernel == "precomputed" and sp.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        elif _is_small_and_sound(X):
            X, self.n_features_in_ = np.ascontiguousarray(X, np.float64), X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
        else:
            X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, order="C")
        if not self._has_features and X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed kernel must be a square matrix, not {X.shape}.")
        return as_sample(X, y, sample_weight, groups)

    def _resolve_kernel(self, sample: Sample) -> Kernel:
        if not self._has_features:
            return Kernel(PRECOMPUTED)
        if self.kernel == "linear":
            return Kernel(LINEAR)
        gamma = self.gamma
        if gamma == "auto":
            gamma = 1 / sample.X.shape[1]
        elif gamma == "scale":
            gamma = self._kept_gamma(sample) or sample.remember("gamma", sample.scale_gamma)
        kind = KERNEL_NAMES.index(self.kernel)
        return Kernel(kind, float(gamma), float(self.coef0), int(self.degree))

    def _kept_gamma(self, sample: Sample) -> float | None:
        """Keep a "scale" gamma through a warm start, if any duel can be kept with it."""
        if not (self.warm_start and self._memory and self._gamma_was_scaled):
            return None
        unchanged = set(self._memory.rows) & set(row_digests(sample))
        return self.gamma_ if len(unchanged) >= 2 else None

    def _plan(self, sample: Sample, watched: Array | None = None) -> PendingFit[Self]:
        """Turn the parameters into a job."""
        pending = PendingFit(self, sample, self.class_weight)
        duels, keys = pending.duels, pending.keys
        kernel, learner, c_factors = self._resolve_kernel(sample), self._learner(), None
        if self._uses_svmlight_c:
            keys = keys._replace(c_factors=("svmlight", sample.key, kernel, keys.duels))
            c_factors = sample.remember(keys.c_factors, lambda: sample.svmlight_c(kernel, duels))
        limit, in_all = self.max_iter, 0
        if limit < 0:
            limit, in_all = iteration_limits(sample, kernel, duels.size * learner.n_planes)
        pending.job = Job(
            keys,
            kernel,
            duels,
            StopRule(float(self.tol), int(limit), bool(self.shrinking)),
            learner,
            pending.weights,
            pending.counts,
            c_factors,
            pending.folds,
            pending.keep_folds,
            watched,
            in_all,
        )
        return pending

    def _adopt(self, pending: PendingFit[Self], solution: Solution) -> None:
        """Become the model that a solved plan describes."""
        job, sample, X = pending.job, pending.sample, pending.sample.X

        def score(fold: int | None, rows: Array) -> Array:
            planes = solution.planes if fold is None else solution.fold_planes[fold]
            return build_machine(X, job.kernel, solution.members, planes).exact.scores(X[rows])

        machine = build_machine(X, job.kernel, solution.members, solution.planes)
        is_pairwise = pending.draft.family.is_pairwise
        pair_errors = estimate_pair_errors(sample, job, solution) if is_pairwise else {}
        pending.finish(machine, pair_errors, score, self.n_jobs)
        given = self._training_rows if callable(self.kernel) else X
        self._set_attributes(
            n_support=np.bincount(sample.labels[machine.support], minlength=sample.n_classes),
            shape_fit=getattr(given, "shape", X.shape[:1]),
            class_weight=pending.class_weights,
            n_iter=solution.planes.reports["iterations"].flatten(),
            fit_status=int(not solution.converged.all()),
        )

    def _set_attributes(
        self,
        n_support: Array,
        shape_fit: tuple[int, ...],
        class_weight: Array,
        n_iter: Array,
        fit_status: int,
        is_compressed: bool = False,
    ) -> None:
        """Add what scikit-learn's SVC has, to a model that was just trained or assembled."""
        machine, is_pairwise = self._fitted.machine, self._fitted.referee.family.is_pairwise
        self._attributes = Attributes(
            machine, n_support.astype(np.int32), is_pairwise, is_compressed
        )
        self.shape_fit_, self.class_weight_ = shape_fit, class_weight
        self.n_iter_, self.fit_status_ = n_iter, fit_status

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
        fit_together([self], X, y, sample_weight, groups, verbose=bool(self.verbose))
        return self

    def _early_stop(
        self, sample: Sample, job: Job, solution: Solution, budget: Budget
    ) -> EarlyStopWarning:
        n_stopped = int(np.count_nonzero(~solution.converged))
        limit = max(job.stop_rule.max_iterations, int(self.n_iter_.max()))
        warning = partial(EarlyStopWarning, n_stopped, job.duels.size, self.tol, limit)
        if budget.time_left <= 0:
            return warning(max_time=self.max_time)
        if not (outsized := outsized_column(sample.X, job.kernel)):
            return warning()
        (column, factor), names = outsized, getattr(self, "feature_names_in_", None)
        name = None if names is None else str(names[column])
        return warning(column=column, factor=factor, column_name=name)

    def _check_rows(self, X: Any) -> Any:
        if callable(self.kernel):
            return X
        if (
            _is_small_and_sound(X)
            and X.shape[1] == self.n_features_in_
            and not hasattr(self, "feature_names_in_")
        ):
            return X
        # Other types are converted a chunk at a time, not in one copy of all the rows.
        return canonical(validate_data(self, X, accept_sparse="csr", dtype="numeric", reset=False))

    def _machine_input(self, rows: Any) -> Matrix:
        if not callable(self.kernel):
            return rows
        return kernel_rows(self.kernel, rows, self._training_rows, self._fitted.machine.support)

    def _input_width(self) -> int:
        return int(self.shape_fit_[0 if callable(self.kernel) else 1])

    @property
    def _views(self) -> Attributes:
        check_is_fitted(self)
        return self._attributes

    @property
    def support_(self) -> Array:
        """The training rows that are support vectors, class by class."""
        return self._views.machine.support.astype(np.int32)

    @property
    def support_vectors_(self) -> Matrix:
        """The support vectors; empty with a precomputed or callable kernel."""
        return self._views.machine.vectors

    @property
    def n_support_(self) -> Array:
        """The number of support vectors of each class."""
        return self._views.n_support

    @property
    def dual_coef_(self) -> Matrix:
        """The support vectors' coefficients."""
        return self._views.dual_coef

    @property
    def intercept_(self) -> Array:
        """The constant of each plane."""
        return self._views.sign * self._views.machine.biases

    @property
    def coef_(self) -> Matrix:
        """The normal of each plane, with a linear kernel."""
        if self._views.machine.kernel.kind != LINEAR:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._views.coef

    @property
    def gamma_(self) -> float:
        """The gamma in use, as a number; 0 for a kernel that has none."""
        return self._views.machine.kernel.gamma

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags


def fit_together(
    models: Sequence[KernelClassifier],
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    verbose: bool = False,
) -> None:
    """Fit models on one set of duels, trained as the first one asks.

    They may differ only in `DECISION_PARAMETERS`, and in strategies of one family.
    """
    first = models[0]
    for model in models:
        model._check_combination()
    budget = Budget.starting_now(first.n_jobs, first.cache_size, first.max_time, verbose)
    with unchanged_on_failure(models):
        sample = first._read_sample(X, y, sample_weight, groups)
        for model in models[1:]:
            for name in NOTED_OF_INPUT:
                model.__dict__.pop(name, None)
                if name in vars(first):
                    setattr(model, name, getattr(first, name))
        plans = [model._plan(sample) for model in models]
        # The job that asks most of its folds serves all the others.
        job = max((plan.job for plan in plans), key=lambda job: (job.keep_folds, len(job.folds)))
        trainer = Trainer(sample, budget)
        memory = refit(trainer, sample, job, first._memory) if first.warm_start else None
        solution = memory.solution if memory else trainer.train(job)
        for model, pending in zip(models, plans, strict=True):
            model._adopt(pending, solution)
            model._memory, model._gamma_was_scaled = memory, model.gamma == "scale"
    if first.fit_status_:
        warnings.warn(first._early_stop(sample, job, solution, budget), stacklevel=3)
