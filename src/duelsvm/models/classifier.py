"""What the classifiers that have one set of duels share: a strategy, which can be changed."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array, count_rows
from duelsvm.models.limits import Limit, Use
from duelsvm.models.prediction import (
    DuelPredictor,
    Explanation,
    Predictor,
    as_one_row,
    costs_by_class,
    under_costs,
)
from duelsvm.models.validation import asks_for_probabilities
from duelsvm.pickling import PickledPlainly
from duelsvm.strategies.pairwise import as_square
from duelsvm.strategies.row_loop import STRATEGIES
from duelsvm.strategies.strategy import Strategy
from duelsvm.training.parts import FittedDuels
from duelsvm.training.settings import DuelSettings, check_score_shape

# The one protocol by which wrappers, and the layers above, reach a classifier.
#
# A classifier is a shell around its parameters and one fitted record. It defines the hooks of
# `Classifier`. Other code calls the functions at the end of this file, and no private name.


def has_probabilities(model: "Classifier") -> bool:
    """Tell `available_if` whether a classifier's parameters give it probabilities."""
    return model._has_probabilities()


class Classifier(PickledPlainly, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """What all of the package's classifiers share."""

    # Under metadata routing, groups that are meant for an outer splitter must not be an error.
    __metadata_request__fit: ClassVar = {"groups": False}

    classes_: Array
    _fitted: Any

    def _settings(self) -> Any:
        """Check the parameters, and freeze those of the duels."""
        raise NotImplementedError

    def _limits(self) -> Iterable[Limit]:
        """Declare what cannot be done with it."""
        raise NotImplementedError

    def _adopt(self, fitted: Any) -> None:
        """Become the model that a record describes."""
        self.__dict__.pop("feature_names_in_", None)
        self._fitted, self.classes_ = fitted, fitted.classes
        if fitted.feature_names is not None:
            self.feature_names_in_ = fitted.feature_names

    @property
    def _record(self) -> Any:
        """All that the fit learned: `Parts` for an SVM. Each record lists its `svms`."""
        if not hasattr(self, "_fitted"):  # scikit-learn's check alone takes long beside one row.
            check_is_fitted(self)
        return self._fitted

    @property
    def _svm(self) -> Any:
        """The SVM whose parameters describe this classifier: itself, or the one inside it."""
        return self

    @property
    def _costs(self) -> Array | None:
        """What missing each class costs, if the classifier answers by costs."""
        closed: Any = getattr(self, "estimator_", self)
        costs: Array | None = closed._record.costs
        return costs

    @property
    def _predictor(self) -> Predictor:
        """What answers for the fitted model, under its costs."""
        record = self._record
        return under_costs(self._make_predictor(), record)

    def _check_rows(self, X: Any) -> Any:
        """Validate rows to predict."""
        raise NotImplementedError

    def _make_predictor(self) -> Predictor:
        """Give what answers for the fitted record, under the parameters as they are now."""
        raise NotImplementedError

    def _has_probabilities(self) -> bool:
        """Tell whether there will be any. The parameters have not been checked yet."""
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def predict(self, X: Any) -> Any:
        """Classify rows, playing only the duels that the strategy needs.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For a precomputed kernel, of shape (n_samples, n_training_samples).

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        predictor = self._predictor
        return predictor.answers[predictor.winners(self._check_rows(X))]

    def decision_function(self, X: Any) -> Any:
        """Give graded scores of the classes, whose argmax is the strategy's winner.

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
        return self._predictor.decisions(self._check_rows(X))

    @available_if(has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """Give calibrated probabilities of the classes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._predictor.probabilities(self._check_rows(X))

    @available_if(has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Any:
        """Give the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def with_costs(self, costs: Any) -> Self:
        """Give a model that predicts the class with the largest cost times probability.

        Parameters
        ----------
        costs : dict
            What it costs to miss a row of each class. A class that is left out costs 1.

        Returns
        -------
        estimator
            A fitted model with the same duels and probabilities. This one is left as it is.
        """
        fitted = self._record
        if not hasattr(self, "predict_proba"):
            raise ValueError(
                "Costs need probabilities. Fit with probability=True or --probability."
            )
        other: Self = copy.copy(self)
        other._adopt(self._costed(fitted, costs_by_class(costs, self.classes_)))
        return other

    def _costed(self, fitted: Any, costs: Array) -> Any:
        """Give the record with other costs."""
        return replace(fitted, costs=costs)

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
        predictor, row = self._predictor, self._check_rows(as_one_row(row))
        if count_rows(row) != 1:
            raise ValueError(f"explain takes one row, not {count_rows(row)}.")
        return predictor.explain(row)


Model = TypeVar("Model", bound=Classifier)


def require(model: Any, use: Use) -> None:
    """Refuse a model that cannot be put to a use. All such refusals are made here."""
    if hasattr(type(model), "pipeline_"):
        raise TypeError(
            f"An AutoClassifier cannot itself be {use.value}. Give it the wrapper as its "
            "estimator, as in AutoClassifier(OpenSetClassifier(SVC()))."
        )
    if not isinstance(model, Classifier):
        kind = type(model)
        raise TypeError(
            f"Only duelsvm's SVC and its kin can be {use.value}, and this is "
            f"{kind.__module__.partition('.')[0]}'s {kind.__name__}."
            + " Use pickle or skops."
            * (use is Use.SAVE)
        )
    for limit in model._limits():
        limit.check(use)


def assemble(template: Model, fitted: Any) -> Model:
    """Build a fitted model with the type and parameters of a template, which is left as it is."""
    model = type(template)(**template.get_params(deep=False))
    model._adopt(fitted)
    return model


# Parameters that take no part in training a duel.
DECISION_PARAMETERS = frozenset(
    {"pair_error", "vcf_threshold", "class_order", "break_ties", "decision_function_shape"}
    | {"probability", "n_jobs", "verbose"}
)


_SHARED_PARAMETERS = [it.name for it in fields(DuelSettings) if it.name != "class_weight"]


class DuelClassifier(Classifier):
    """A classifier that trains binary duels, and lets a strategy choose which to play."""

    strategy: str
    pair_error: str
    break_ties: bool
    probability: bool | str
    decision_function_shape: str
    membership: str | None
    n_jobs: int | None

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments as they are, as scikit-learn asks."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _shared_settings(self) -> dict[str, Any]:
        """Give the parameters that are fields of `DuelSettings`."""
        given = vars(self)
        shared = {name: given[name] for name in _SHARED_PARAMETERS}
        return shared | {"probability": asks_for_probabilities(self.probability)}

    def _is_strategy_that(self, holds: Callable[[Strategy], bool]) -> bool:
        """Ask about a parameter that may be wrong: tags and `hasattr` come before its check."""
        strategy = STRATEGIES.get(self.strategy) if isinstance(self.strategy, str) else None
        return strategy is not None and holds(strategy)

    def _has_probabilities(self) -> bool:
        if asks_for_probabilities(self.probability) or self._is_strategy_that(
            lambda it: it.needs_sigmoids
        ):
            return True
        others = (f"strategy={name!r}" for name, it in STRATEGIES.items() if it.needs_sigmoids)
        raise AttributeError(f"predict_proba needs probability=True or {' or '.join(others)}.")

    @property
    def _record(self) -> Any:
        # As in scikit-learn, these two may be changed after fitting.
        fitted = super()._record
        if fitted.referee.break_ties != self.break_ties or fitted.classes is not self.classes_:
            referee = replace(fitted.referee, break_ties=bool(self.break_ties))
            return replace(fitted, referee=referee, classes=self.classes_)
        return fitted

    def _make_predictor(self) -> DuelPredictor:
        fitted = self._record
        return DuelPredictor(fitted, self.classes_, self.n_jobs, self.decision_function_shape)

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
        settings, fitted = other._settings(), self._fitted
        if lacking := _lacks(settings, fitted, params.keys() - DECISION_PARAMETERS):
            raise ValueError(
                f"Going from strategy {self.strategy!r} to {name!r} needs a refit: {lacking}."
            )
        check_score_shape(settings.decision_function_shape, name, len(self.classes_))
        referee = settings.referee(self.classes_, fitted.referee, fitted.pair_errors)
        other._fitted = replace(fitted, referee=referee)
        return other  # type: ignore[no-any-return]


def _lacks(
    settings: DuelSettings, fitted: FittedDuels, training_parameters: set[str]
) -> str | None:
    """Say why some settings cannot be served by something already fitted."""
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
