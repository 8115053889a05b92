"""The one protocol by which wrappers, and the layers above, reach a classifier.

A classifier is a shell around its parameters and one fitted record. It defines the hooks of
`Classifier`. Other code calls the functions at the end of this file, and no private name.
"""

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array, count_rows
from duelsvm.estimators.capabilities import Limit, Use
from duelsvm.estimators.costs import costs_by_class, under_costs
from duelsvm.estimators.explanation import Explanation, as_one_row
from duelsvm.estimators.predictor import Predictor
from duelsvm.pickling import PickledPlainly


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

    def _record(self) -> Any:
        """Give that record back."""
        return self._fitted

    def _check_rows(self, X: Any) -> Any:
        """Validate rows to predict."""
        raise NotImplementedError

    def _predictor(self) -> Predictor:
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
        predictor = predictor_of(self)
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
        return predictor_of(self).decisions(self._check_rows(X))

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
        return predictor_of(self).probabilities(self._check_rows(X))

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
        fitted = fitted_of(self)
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
        predictor, row = predictor_of(self), self._check_rows(as_one_row(row))
        if count_rows(row) != 1:
            raise ValueError(f"explain takes one row, not {count_rows(row)}.")
        return predictor.explain(row)


Model = TypeVar("Model", bound=Classifier)


def _if_fitted(model: Classifier) -> Classifier:
    if not hasattr(model, "_fitted"):  # scikit-learn's check alone takes long beside one row.
        check_is_fitted(model)
    return model


def settings_of(model: Classifier) -> Any:
    """Raise what `fit` would about the parameters, and give those of the duels, frozen."""
    return model._settings()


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
    for limit in limits_of(model):
        limit.check(use)


def limits_of(model: Classifier) -> Iterable[Limit]:
    """List what rules out uses of a model."""
    return model._limits()


def fitted_of(model: Classifier) -> Any:
    """Give a model's record: `Parts` for an SVM. Each lists its `svms`, and has a `shape_fit`."""
    return _if_fitted(model)._record()


def assemble(template: Model, fitted: Any) -> Model:
    """Build a fitted model with the type and parameters of a template, which is left as it is."""
    model = type(template)(**template.get_params(deep=False))
    model._adopt(fitted)
    return model


def checked_rows(model: Classifier, X: Any) -> Any:
    """Validate rows for a model's predictor."""
    return _if_fitted(model)._check_rows(X)


def predictor_of(model: Classifier) -> Predictor:
    """Give what answers for a fitted model."""
    return under_costs(_if_fitted(model)._predictor(), model._fitted)
