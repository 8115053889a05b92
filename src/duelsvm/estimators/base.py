"""What all the classifiers share: everything that follows from trained duels and a strategy."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.machine.model import Machine
from duelsvm.estimators.explanation import Explanation, as_one_row, explain_scores
from duelsvm.estimators.inputs import count_rows
from duelsvm.estimators.parameters import check_parameters
from duelsvm.native.cores import count_threads
from duelsvm.native.threads import map_in_threads
from duelsvm.strategies.catalogue import STRATEGIES
from duelsvm.strategies.pairs import as_square
from duelsvm.strategies.referee import Referee
from duelsvm.strategies.strategy import Strategy
from duelsvm.training.calibration.probabilities import Calibration

# Parameters that take no part in training a duel.
DECISION_PARAMETERS = frozenset(
    {"pair_error", "vcf_threshold", "class_order", "break_ties", "decision_function_shape"}
    | {"probability", "n_jobs", "verbose"}
)
# Work is counted in multiplications, of which a core does some 2e10 a second.
THREAD_WORK = 1e7  # from which a second thread pays
BALANCE_WORK = 3e8  # from which smaller chunks pay, to keep threads busy to the end
CHUNK_WORK = 2e9  # at most, so that Ctrl-C is soon heard
CHUNK_VALUES = 2**20  # input values converted at once
FEW_ROWS = 256  # which are converted at once, however wide


@dataclass(frozen=True, eq=False)
class Fitted:
    """Everything that training produced."""

    machine: Machine
    referee: Referee
    pair_errors: dict[str, Array]
    """Those of the three estimates that are known, with a value for each pair."""
    calibration: Calibration | None = None


class DuelClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier that trains binary duels, and lets a strategy choose which to play."""

    # Under metadata routing, groups that are meant for an outer splitter must not be an error.
    __metadata_request__fit: ClassVar = {"groups": False}

    strategy: str
    pair_error: str
    vcf_threshold: float
    class_order: Any
    tree_metric: str
    break_ties: bool
    probability: bool | str
    decision_function_shape: str
    membership: str | None
    membership_radius: float | None
    cv: Any
    random_state: Any
    n_jobs: int | None
    classes_: Array
    _fitted: Fitted

    def _check_rows(self, X: Any) -> Any:
        """Validate rows to predict."""
        raise NotImplementedError

    def _machine_input(self, rows: Any) -> Matrix:
        """Turn some validated rows into what the machine reads."""
        return rows

    def _input_width(self) -> int:
        """Count the values in a row of the machine's input."""
        return int(self.n_features_in_)

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments as they are, as scikit-learn asks."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    # Training

    @property
    def _wants_probability(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

    @property
    def _needs_held_out_scores(self) -> bool:
        return self._wants_probability or self._is_strategy_that(lambda it: it.needs_sigmoids)

    def _needs_folds(self, strategy: Strategy) -> bool:
        needs_errors = strategy.needs_pair_errors and self.pair_error == "cv"
        return self._needs_held_out_scores or needs_errors

    def _is_strategy_that(self, holds: Callable[[Strategy], bool]) -> bool:
        """Ask about a parameter that may be wrong: tags and `hasattr` come before its check."""
        strategy = STRATEGIES.get(self.strategy) if isinstance(self.strategy, str) else None
        return strategy is not None and holds(strategy)

    def _in_class_order(self, classes: Array, entrants: Array) -> Array:
        if self.class_order is None:
            return np.sort(entrants)
        place = {label: number for number, label in enumerate(classes.tolist())}
        order = np.array([place.get(label, -1) for label in self.class_order], np.int64)
        if sorted(order) != list(range(len(classes))):
            raise ValueError(
                f"class_order must list each class once. The classes are {classes.tolist()}, "
                f"but it is {list(self.class_order)}."
            )
        order = order[np.isin(order, entrants)]
        return order if STRATEGIES[self.strategy].follows_class_order else np.sort(order)

    def _configure_referee(self, old: Referee, pair_errors: dict[str, Array]) -> Referee:
        """Set up the referee that the parameters ask for, from what another one knows."""
        ordered = STRATEGIES[self.strategy].needs_pair_errors
        return replace(
            old,
            strategy=self.strategy,
            entrants=self._in_class_order(self.classes_, old.entrants),
            break_ties=bool(self.break_ties),
            threshold=float(self.vcf_threshold),
            errors=pair_errors[self.pair_error] if ordered else np.empty(0),
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    # Predicting

    @property
    def _referee(self) -> Referee:
        referee = self._fitted.referee
        # As in scikit-learn, `break_ties` may be changed after fitting.
        if referee.break_ties != self.break_ties:
            return replace(referee, break_ties=bool(self.break_ties))
        return referee

    def _checked(self, X: Any) -> Any:
        if not hasattr(self, "_fitted"):
            check_is_fitted(self)
        return self._check_rows(X)

    def _map_rows(
        self, X: Any, compute: Callable[[Matrix], Array], cost: float, max_rows: float = np.inf
    ) -> Array:
        """Compute something for each row, a bounded chunk at a time, on threads."""
        n_rows = count_rows(X)
        if n_rows * cost < THREAD_WORK and n_rows <= min(max_rows, FEW_ROWS):
            return compute(self._machine_input(X))
        n_threads = count_threads(self.n_jobs) if n_rows * cost >= THREAD_WORK else 1
        n_chunks = n_threads * (1 if n_rows * cost < BALANCE_WORK or n_threads == 1 else 4)
        stays_sparse = sp.issparse(X) and self._fitted.machine.quick.is_sparse
        width = 1 + X.nnz // n_rows if stays_sparse else self._input_width()
        limit = min(max_rows, max(16, CHUNK_WORK / cost), max(16, CHUNK_VALUES / width))
        step = int(min(limit, -(-n_rows // n_chunks)))
        out: dict[str, Array] = {}

        def do_chunk(start: int) -> None:
            values = compute(self._machine_input(X[start : start + step]))
            shape = (n_rows, *values.shape[1:])
            out.setdefault("all", np.empty(shape, values.dtype))[start : start + step] = values

        map_in_threads(do_chunk, range(0, n_rows, step), n_threads)
        return out["all"]

    def _map_scores(self, X: Any, compute: Callable[[Array], Array]) -> Array:
        """Compute something from each checked row's scores in all duels."""
        scorer = self._fitted.machine.exact
        cost = 2 * scorer.cost + 8 * len(scorer.planes.coefficients)
        return self._map_rows(
            X, lambda rows: compute(scorer.scores(rows)), cost, scorer.rows_at_once
        )

    def _winners(self, X: Any) -> Array:
        """Give each checked row's class as a number."""
        machine, referee = self._fitted.machine, self._referee
        if count_rows(X) == 1:
            return np.array([referee.decide_row(machine, self._machine_input(X))])
        return self._map_rows(X, lambda rows: referee.decide(machine, rows), machine.quick.cost)

    def _grades(self, X: Any) -> Array:
        """Give each checked row a score for every class, even if there are only two."""
        return self._map_scores(X, self._referee.grade)

    def predict(self, X: Any) -> Array:
        """Classify rows, playing only the duels that the strategy needs.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For a precomputed kernel, of shape (n_samples, n_training_samples).

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        winners = self._winners(self._checked(X))
        return self.classes_.take(winners)

    def decision_function(self, X: Any) -> Array:
        """Give graded scores whose argmax is `predict`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            With ``decision_function_shape="ovo"``, one column for each pair i < j, positive
            for i. With two classes, of shape (n_samples,) and positive for ``classes_[1]``.
        """
        X, referee = self._checked(X), self._referee
        self._check_score_shape(referee.strategy, referee.n_classes)
        if referee.n_classes == 2:
            return self._map_scores(X, referee.grade_second_class)
        if self.decision_function_shape == "ovo":
            return self._map_scores(X, lambda scores: scores)
        return self._grades(X)

    def _check_score_shape(self, strategy: str, n_classes: int) -> None:
        has_pairs = STRATEGIES[strategy].family.is_pairwise or n_classes == 2
        if self.decision_function_shape == "ovo" and not has_pairs:
            raise ValueError(
                f"decision_function_shape='ovo' needs a pairwise strategy, not {strategy!r}."
            )

    def _has_probabilities(self) -> bool:
        if not self._needs_held_out_scores:
            others = (f"strategy={name!r}" for name, it in STRATEGIES.items() if it.needs_sigmoids)
            raise AttributeError(f"predict_proba needs probability=True or {' or '.join(others)}.")
        return True

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Give calibrated probabilities whose argmax is `predict`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._probabilities(self._checked(X))

    def _probabilities(self, X: Any) -> Array:
        referee = self._referee
        calibration = (
            Calibration() if referee.definition.needs_sigmoids else self._fitted.calibration
        )
        if calibration is None:
            raise NotFittedError("This model was fitted with probability=False; fit it again.")
        return self._map_scores(X, lambda scores: calibration.probabilities(referee, scores))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Array:
        """Give the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))

    def explain(self, row: Any) -> Explanation:
        """List the duels that the strategy plays for one row, with their scores and winners.

        Parameters
        ----------
        row : array-like of shape (n_features,) or (1, n_features)
            A list, an array, a Series, or one row of a frame or a sparse matrix.

        Returns
        -------
        Explanation
            It has `prediction` and `duels`, and prints a line for each duel.
        """
        row = self._checked(as_one_row(row))
        if count_rows(row) != 1:
            raise ValueError(f"explain takes one row, not {count_rows(row)}.")
        scores = self._map_scores(row, lambda scores: scores)[0]
        return explain_scores(self._referee, scores, self.classes_)

    @property
    def pair_errors_(self) -> Array:
        """The estimated error of each pair, as a symmetric (n_classes, n_classes) matrix."""
        check_is_fitted(self)
        if self.pair_error not in self._fitted.pair_errors:
            *others, last = (name for name, it in STRATEGIES.items() if it.needs_pair_errors)
            raise AttributeError(
                f"This model has no {self.pair_error!r} pair errors. They are computed for the "
                f"strategies that need them: {', '.join(others)} and {last}."
            )
        return as_square(self._fitted.pair_errors[self.pair_error], len(self.classes_))

    def with_strategy(self, name: str, **params: Any) -> Self:
        """Give a model that shares these duels but decides by another strategy, with no training.

        Parameters
        ----------
        name : str
            A strategy that plays the same kind of duels.
        **params
            New values of `pair_error`, `vcf_threshold`, `class_order`, `break_ties` or
            `decision_function_shape`.

        Returns
        -------
        estimator
            A fitted model of the same type. This one is left as it is.
        """
        check_is_fitted(self)
        other = copy.copy(self).set_params(strategy=name, **params)
        check_parameters(type(self).__name__, {"strategy": name, **params})
        fitted = self._fitted
        if lacking := other._lacks(fitted, params.keys() - DECISION_PARAMETERS):
            raise ValueError(
                f"Going from strategy {self.strategy!r} to {name!r} needs a refit: {lacking}."
            )
        other._check_score_shape(name, len(self.classes_))
        other._fitted = replace(
            fitted, referee=other._configure_referee(fitted.referee, fitted.pair_errors)
        )
        return other  # type: ignore[no-any-return]

    def _lacks(self, fitted: Fitted, training_parameters: set[str]) -> str | None:
        """Say why these parameters cannot be served by something already fitted."""
        if training_parameters:
            return f"{', '.join(sorted(training_parameters))} can only be set before training"
        strategy = STRATEGIES[self.strategy].among(fitted.referee.n_classes)
        if strategy.family != fitted.referee.family:
            return "they play different duels"
        if strategy.needs_pair_errors and self.pair_error not in fitted.pair_errors:
            known = " or ".join(f"pair_error={name!r}" for name in fitted.pair_errors)
            instead = f" ({known} would need none)" if known else ""
            return f"its {self.pair_error!r} pair errors were not computed{instead}"
        if strategy.needs_sigmoids and not len(fitted.referee.sigmoids):
            return f"the {strategy.family.name}'s sigmoids were not fitted"
        if self._wants_probability and not fitted.calibration:
            return "it was fitted with probability=False"
        return None
