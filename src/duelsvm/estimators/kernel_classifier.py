"""How `SVC` and `NPSVC` are trained: from parameters to a job, and from its solution to a model."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.functions import KERNEL_NAMES, LINEAR, PRECOMPUTED, Kernel
from duelsvm.core.solver.outer_loop import StopRule
from duelsvm.estimators.attributes import Attributes
from duelsvm.estimators.base import DuelClassifier
from duelsvm.estimators.inputs import as_sample, canonical, class_weights, count_rows, encode_labels
from duelsvm.estimators.parameters import check_parameters
from duelsvm.learners.planes import Learner
from duelsvm.native.cores import count_threads
from duelsvm.strategies.catalogue import STRATEGIES
from duelsvm.strategies.referee import Referee
from duelsvm.training.calibration.held_out import score_held_out
from duelsvm.training.data.sample import Sample, Weighting
from duelsvm.training.diagnosis import iteration_limit, scaling_advice
from duelsvm.training.engine.budget import Budget
from duelsvm.training.jobs import Job, Solution, build_machine
from duelsvm.training.pair_errors import estimate_pair_errors
from duelsvm.training.trainer import Trainer
from duelsvm.training.warm_start import Memory, refit, row_digests

QUICK_CHECK_VALUES = 2**19  # up to here, checking an array here beats `validate_data`


def _is_small_and_sound(X: Any) -> bool:
    """Tell whether rows are a finite float array, which needs no more checking."""
    is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.char in "fd"
    return bool(is_plain and 0 < X.size <= QUICK_CHECK_VALUES and np.isfinite(X).all())


class Plan(NamedTuple):
    """A job, with what is needed besides its solution to make a model."""

    job: Job
    draft: Referee
    class_weights: Array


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

    def _learner(self) -> Learner:
        """Describe what each duel solves. With SVM-light's rule, C is 1 here."""
        raise NotImplementedError

    def _check_parameters(self) -> None:
        check_parameters(type(self).__name__, self.__dict__)

    @property
    def _uses_svmlight_c(self) -> bool:
        return isinstance(self.C, str)

    @property
    def _has_features(self) -> bool:
        return not callable(self.kernel) and self.kernel != "precomputed"

    def _check_combination(self) -> None:
        self._check_parameters()
        needs_features = {
            f"strategy={self.strategy!r}": STRATEGIES[self.strategy].family == "tree",
            "membership='density'": self.membership is not None,
            "C='svmlight'": self._uses_svmlight_c,
        }
        for part, is_used in needs_features.items():
            if is_used and not self._has_features:
                kernel = "a callable kernel" if callable(self.kernel) else "kernel='precomputed'"
                raise ValueError(f"{part} measures the features, which {kernel} does not give.")

    def _read_sample(self, X: Any, y: Any, sample_weight: Any) -> Sample:
        """Check the training data, and note its shape and column names."""
        if callable(self.kernel):
            encode_labels(y)  # before the kernel is computed in vain
            self._training_rows = X
            X = self._machine_input(X)
        elif self.kernel == "precomputed" and sp.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        elif _is_small_and_sound(X):
            X = np.ascontiguousarray(validate_data(self, X, skip_check_array=True), np.float64)
        else:
            X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, order="C")
        if not self._has_features and X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed kernel must be a square matrix, not {X.shape}.")
        return as_sample(X, y, sample_weight)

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

    def _plan(self, sample: Sample, watched: Array | None = None) -> Plan:
        """Turn the parameters into a job."""
        self._check_score_shape(self.strategy, sample.n_classes)
        by_class = class_weights(self.class_weight, sample)
        weighting = Weighting(tuple(by_class), self.membership, self.membership_radius)
        weights, counts = sample.penalty_weights(weighting, self.n_jobs)
        entrants = sample.entrants(weights)
        duels, children = self._layout(sample, entrants)
        kernel, learner, c_factors = self._resolve_kernel(sample), self._learner(), None
        if self._uses_svmlight_c:
            key = "svmlight", kernel, id(duels)
            c_factors = sample.remember(key, lambda: sample.svmlight_c(kernel, duels))
        folds: tuple[Any, ...] = ()
        if self._needs_folds:
            folds = sample.folds(weighting, self.cv, self.random_state, self.n_jobs)
        limit = self.max_iter
        if limit < 0:
            limit = iteration_limit(sample, kernel, duels.size * learner.n_planes)
        stop_rule = StopRule(float(self.tol), int(limit), bool(self.shrinking))
        keep_folds = self._needs_held_out_scores
        job = Job(
            kernel,
            duels,
            stop_rule,
            learner,
            weights,
            counts,
            c_factors,
            folds,
            keep_folds,
            watched,
        )
        draft = Referee(self.strategy, sample.n_classes, entrants, children=children)
        return Plan(job, draft, by_class)

    def _adopt(self, sample: Sample, plan: Plan, solution: Solution) -> None:
        """Become the model that a solved plan describes."""
        job, draft, X = plan.job, plan.draft, sample.X
        machine = build_machine(X, job.kernel, solution.members, solution.planes)
        held_out, pair_errors = None, {}
        if self._needs_held_out_scores:

            def score(fold: int | None, rows: Array) -> Array:
                planes = solution.planes if fold is None else solution.fold_planes[fold]
                return build_machine(X, job.kernel, solution.members, planes).exact.scores(X[rows])

            held_out = score_held_out(
                score, job.folds, sample, job.duels.size, count_threads(self.n_jobs)
            )
            held_out = held_out.weighed_by_class(plan.class_weights)
        if draft.family == "pairs":
            pair_errors = estimate_pair_errors(sample, job, solution)
            draft = draft.with_support_ratios(pair_errors["support"])
        self.classes_ = sample.classes
        self._finish_fit(machine, draft, pair_errors, held_out)
        self._set_views(np.bincount(sample.labels[machine.support], minlength=sample.n_classes))
        given = self._training_rows if callable(self.kernel) else X
        self.shape_fit_ = getattr(given, "shape", X.shape[:1])
        self.class_weight_ = plan.class_weights
        self.n_iter_ = solution.planes.reports["iterations"].flatten()
        self.fit_status_ = int(not solution.converged.all())

    def _set_views(self, n_support: Array) -> None:
        machine, is_pairwise = self._fitted.machine, self._fitted.referee.family == "pairs"
        self._attributes = Attributes(machine, n_support.astype(np.int32), is_pairwise)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the duels, on all cores.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For a precomputed kernel, of shape (n_samples, n_samples).
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many rows each one stands for.

        Returns
        -------
        self
        """
        self._check_combination()
        budget = Budget.starting_now(
            self.n_jobs, self.cache_size, self.max_time, bool(self.verbose)
        )
        with self._unchanged_on_failure():
            sample = self._read_sample(X, y, sample_weight)
            plan = self._plan(sample)
            trainer = Trainer(sample, budget)
            memory = refit(trainer, sample, plan.job, self._memory) if self.warm_start else None
            solution = memory.solution if memory else trainer.train(plan.job)
            self._adopt(sample, plan, solution)
            self._memory, self._gamma_was_scaled = memory, self.gamma == "scale"
        if self.fit_status_:
            self._warn_of_early_stop(sample, plan.job, solution, budget)
        return self

    def _warn_of_early_stop(
        self, sample: Sample, job: Job, solution: Solution, budget: Budget
    ) -> None:
        if budget.time_left <= 0:
            cause = f"max_time={self.max_time}. With warm_start=True, another fit goes on."
        else:
            names = getattr(self, "feature_names_in_", None)
            cause = f"max_iter={job.stop_rule.max_iterations}, or the limit of float64. "
            cause += scaling_advice(sample.X, job.kernel, names)
        count = f"{np.count_nonzero(~solution.converged)} of {job.duels.size} duels"
        message = f"Solver terminated early: {count} stopped short of tol={self.tol} at {cause}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)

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
        values = self.kernel(rows, self._training_rows)
        values = check_array(values.toarray() if sp.issparse(values) else values, dtype=np.float64)
        expected = count_rows(rows), count_rows(self._training_rows)
        if values.shape != expected:
            raise ValueError(f"The kernel returned shape {values.shape}, not {expected}.")
        return values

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
