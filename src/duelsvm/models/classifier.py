"""The base classes of the package's classifiers.

A classifier is its parameters and one immutable record of all that the fit learned. `Classifier`
builds scikit-learn's methods on a few hooks, which are also how other modules reach a model:

- `_settings()` checks the parameters, and `_limits()` says what the model cannot be used for.
- `_record` is the fitted record, and `assemble` builds a model from one without training.
- `_check_rows(X)` validates rows once, and `_predictor` answers any questions about them.

`DuelClassifier` adds a strategy, for the classifiers that have one set of duels.
"""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any, ClassVar, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array, Matrix, count_rows
from duelsvm.models import prediction
from duelsvm.models.limits import Limit, Use
from duelsvm.models.prediction import DuelPredictor, Explanation, Predictor
from duelsvm.models.validation import (
    PerRow,
    as_one_row,
    asks_for_probabilities,
    check_rows,
    plain_labels,
)
from duelsvm.pickling import PickledPlainly
from duelsvm.strategies.pairwise import as_square
from duelsvm.strategies.row_loop import STRATEGIES
from duelsvm.strategies.strategy import Strategy
from duelsvm.training.parts import FittedDuels, Parts
from duelsvm.training.settings import DuelSettings, check_score_shape

# Parameters that take no part in training a duel.
DECISION_PARAMETERS = frozenset(
    {"pair_error", "vcf_threshold", "class_order", "break_ties", "decision_function_shape"}
    | {"probability", "n_jobs", "verbose"}
)
_SHARED_PARAMETERS = [it.name for it in fields(DuelSettings) if it.name != "class_weight"]


class FittedRecord(Protocol):
    """All that a fit learned, as a frozen dataclass: `Parts`, `Cells` or `KnownClasses`."""

    @property
    def classes(self) -> Array:
        """The sorted labels."""

    @property
    def costs(self) -> Array | None:
        """What missing each class costs, if the model answers by costs."""

    @property
    def svms(self) -> list[Parts]:
        """The SVMs that make up the model."""


def has_probabilities(model: "Classifier") -> bool:
    """Tell `available_if` whether a classifier's parameters give it probabilities."""
    return model._has_probabilities()


class Classifier(PickledPlainly, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """What all of the package's classifiers share."""

    # Under metadata routing, groups that are meant for an outer splitter must not be an error.
    __metadata_request__fit: ClassVar = {"groups": False}

    classes_: Array
    _fitted: FittedRecord

    def _settings(self) -> DuelSettings:
        raise NotImplementedError

    def _limits(self) -> Iterable[Limit]:
        raise NotImplementedError

    def _has_probabilities(self) -> bool:
        """Tell whether a fit gives probabilities. The parameters have not been checked yet."""
        return True

    def _check_rows(self, X: ArrayLike) -> Matrix:
        return check_rows(self, X)

    @property
    def _predictor(self) -> Predictor:
        """What answers for checked rows, under the parameters as they are now."""
        raise NotImplementedError

    @property
    def _svm(self) -> "DuelClassifier":
        """The classifier that holds the duels' parameters: this one, or a wrapper's `estimator`."""
        raise NotImplementedError

    @property
    def _closed_set(self) -> "Classifier":
        """The fitted model that refuses no row: this one, or an open-set model's `estimator_`."""
        return self

    @property
    def _record(self) -> FittedRecord:
        if not hasattr(self, "_fitted"):  # scikit-learn's check alone takes long beside one row.
            check_is_fitted(self)
        return self._fitted

    @property
    def _costs(self) -> Array | None:
        return self._record.costs

    @property
    def _named_costs(self) -> dict[str, float]:
        """The costs that are not 1, by label."""
        if self._costs is None:
            return {}
        pairs = zip(self.classes_, self._costs.tolist(), strict=True)
        return {str(label): cost for label, cost in pairs if cost != 1}

    def _adopt(self, fitted: Any) -> None:
        """Become the model that a record describes. Each subclass takes its own type of record."""
        self._fitted = fitted
        self.classes_ = fitted.classes
        self.__dict__.pop("_origin", None)  # It spoke of the last record.
        self.__dict__.pop("feature_names_in_", None)
        if fitted.feature_names is not None:
            self.feature_names_in_ = fitted.feature_names

    def _record_with_costs(self, costs: Array) -> FittedRecord:
        return replace(self._record, costs=costs)  # type: ignore[type-var]

    def _set_n_jobs(self, n_jobs: int | None) -> None:
        """Have the fitted model work on so many threads; with None, on all."""
        self._svm.n_jobs = self._closed_set._svm.n_jobs = n_jobs or -1

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def predict(self, X: ArrayLike) -> Array:
        """Give each row's class, playing only the duels that the strategy needs.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For a precomputed kernel, of shape (n_samples, n_training_samples).
        """
        predictor = self._predictor
        return predictor.answers[predictor.winners(self._check_rows(X))]

    def decision_function(self, X: ArrayLike) -> Array:
        """Give scores of shape (n_samples, n_classes), whose argmax is the strategy's winner.

        With ``decision_function_shape="ovo"``, there is one column for each pair i < j, positive
        for i. With two classes, they are of shape (n_samples,) and positive for ``classes_[1]``.
        """
        return self._predictor.decisions(self._check_rows(X))

    @available_if(has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Array:
        """Give calibrated probabilities, of shape (n_samples, n_classes)."""
        return self._predictor.probabilities(self._check_rows(X))

    @available_if(has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: ArrayLike) -> Array:
        """Give the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: PerRow = None) -> float:
        """Give the accuracy, for labels of any type that `fit` takes."""
        return float(super().score(X, plain_labels(y), sample_weight))

    def with_costs(self, costs: Mapping[Any, float]) -> Self:
        """Give a model that predicts the class with the largest cost times probability.

        It shares the duels and probabilities of this one, which is left as it is.

        Parameters
        ----------
        costs : dict
            What it costs to miss a row of each class. A class that is left out costs 1.
        """
        check_is_fitted(self)
        if not hasattr(self, "predict_proba"):
            raise ValueError("Costs need probabilities. Fit with `probability=True`.")
        other = copy.copy(self)
        other._adopt(self._record_with_costs(prediction.costs_by_class(costs, self.classes_)))
        if hasattr(self, "_origin"):
            other._origin = self._origin
        return other

    def explain(self, row: ArrayLike) -> Explanation:
        """List the duels that the strategy plays for one row, with their scores and winners.

        The result has `prediction` and `duels`, and prints a line for each duel.

        Parameters
        ----------
        row : array-like of shape (n_features,) or (1, n_features)
            A list, an array, a Series, or one row of a frame or a sparse matrix.
        """
        predictor = self._predictor
        X = self._check_rows(as_one_row(row))
        if count_rows(X) != 1:
            raise ValueError(f"explain takes one row, not {count_rows(X)}.")
        return predictor.explain(X)


class DuelClassifier(Classifier):
    """A classifier that trains binary duels, and lets a strategy choose which to play."""

    strategy: str
    pair_error: str
    break_ties: bool
    probability: bool | str
    decision_function_shape: str
    membership: str | None
    n_jobs: int | None
    _fitted: FittedDuels

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments as they are, as scikit-learn asks."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _shared_settings(self) -> dict[str, Any]:
        """Give the parameters that are fields of `DuelSettings`."""
        shared = {name: getattr(self, name) for name in _SHARED_PARAMETERS}
        return shared | {"probability": asks_for_probabilities(self.probability)}

    @property
    def _strategy(self) -> Strategy | None:
        """The strategy, if there is one of that name. Tags and `hasattr` come before its check."""
        return STRATEGIES.get(self.strategy) if isinstance(self.strategy, str) else None

    def _has_probabilities(self) -> bool:
        if asks_for_probabilities(self.probability):
            return True
        if self._strategy and self._strategy.needs_sigmoids:
            return True
        others = (f"strategy={name!r}" for name, it in STRATEGIES.items() if it.needs_sigmoids)
        raise AttributeError(f"predict_proba needs probability=True or {' or '.join(others)}.")

    @property
    def _svm(self) -> Self:
        return self

    @property
    def _record(self) -> FittedDuels:
        if not hasattr(self, "_fitted"):
            check_is_fitted(self)
        fitted = self._fitted
        # As in scikit-learn, these two may be changed after fitting.
        if fitted.referee.break_ties != self.break_ties or fitted.classes is not self.classes_:
            referee = replace(fitted.referee, break_ties=bool(self.break_ties))
            return replace(fitted, referee=referee, classes=self.classes_)
        return fitted

    @property
    def _predictor(self) -> Predictor:
        fitted = self._record
        predictor = DuelPredictor(fitted, self.classes_, self.n_jobs, self.decision_function_shape)
        self._set_conversion(predictor)
        return prediction.under_costs(predictor, fitted.costs)

    def _set_conversion(self, predictor: DuelPredictor) -> None:
        """Tell a predictor how to convert rows, if the machine does not read their features."""

    @property
    def pair_errors_(self) -> Array:
        """The estimated error of each pair, as a symmetric (n_classes, n_classes) matrix."""
        pair_errors = self._record.pair_errors
        if self.pair_error not in pair_errors:
            *others, last = (name for name, it in STRATEGIES.items() if it.needs_pair_errors)
            raise AttributeError(
                f"This model has no {self.pair_error!r} pair errors. They are computed for the "
                f"strategies that need them: {', '.join(others)} and {last}."
            )
        return as_square(pair_errors[self.pair_error], len(self.classes_))

    def with_strategy(self, name: str, **params: Any) -> Self:
        """Give a copy that shares these duels but decides by another strategy, with no training.

        Parameters
        ----------
        name : str
            A strategy that plays the same kind of duels.
        **params
            New values of `pair_error`, `vcf_threshold`, `class_order`, `break_ties` or
            `decision_function_shape`.
        """
        fitted = self._record
        other: Self = copy.copy(self).set_params(strategy=name, **params)
        settings = other._settings()
        reason = _why_refit(settings, fitted, set(params))
        if reason:
            change = f"Going from strategy {self.strategy!r} to {name!r}"
            raise ValueError(f"{change} needs a refit: {reason}.")
        check_score_shape(settings.decision_function_shape, name, len(self.classes_))
        referee = settings.referee(self.classes_, fitted.referee, fitted.pair_errors)
        other._fitted = replace(fitted, referee=referee)
        return other


def _why_refit(settings: DuelSettings, fitted: FittedDuels, changed: set[str]) -> str | None:
    """Say why fitted duels cannot serve some settings, or give None if they can."""
    training_parameters = changed - DECISION_PARAMETERS
    if training_parameters:
        return f"{', '.join(sorted(training_parameters))} can only be set before training"
    strategy = STRATEGIES[settings.strategy].among(fitted.referee.n_classes)
    if strategy.family != fitted.referee.family:
        return "they play different duels"
    if strategy.needs_pair_errors and settings.pair_error not in fitted.pair_errors:
        known = " or ".join(f"pair_error={name!r}" for name in fitted.pair_errors)
        instead = f" ({known} would need none)" if known else ""
        return f"its {settings.pair_error!r} pair errors were not computed{instead}"
    if strategy.needs_sigmoids and not len(fitted.referee.sigmoids):
        return f"the {strategy.family.name}'s sigmoids were not fitted"
    if settings.probability and not fitted.calibration:
        return "it was fitted with probability=False"
    return None


Model = TypeVar("Model", bound=Classifier)


def assemble(template: Model, fitted: FittedRecord) -> Model:
    """Build a fitted model with the type and parameters of a template, which is left as it is."""
    model = type(template)(**template.get_params(deep=False))
    model._adopt(fitted)
    return model


def require(model: object, use: Use) -> None:
    """Refuse a model that cannot be put to a use. All such refusals are made here."""
    kind = type(model)
    if hasattr(kind, "pipeline_"):
        raise TypeError(
            f"An AutoClassifier cannot itself be {use.value}. Give it the wrapper as its "
            "estimator, as in AutoClassifier(OpenSetClassifier(SVC()))."
        )
    if not isinstance(model, Classifier):
        package = kind.__module__.partition(".")[0]
        advice = " Use pickle or skops." if use is Use.SAVE else ""
        raise TypeError(
            f"Only duelsvm's SVC and its kin can be {use.value}, and this is "
            f"{package}'s {kind.__name__}.{advice}"
        )
    for limit in model._limits():
        limit.check(use)
