"""What the classifiers that have one set of duels share: a strategy, which can be changed."""

import copy
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array
from duelsvm.estimators.parameters import asks_for_probabilities
from duelsvm.estimators.prediction import DuelPredictor
from duelsvm.estimators.protocol import Classifier, settings_of
from duelsvm.strategies.catalogue import STRATEGIES
from duelsvm.strategies.pairs import as_square
from duelsvm.strategies.strategy import Strategy
from duelsvm.training.parts import FittedDuels
from duelsvm.training.settings import DuelSettings, check_score_shape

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

    def _record(self) -> Any:
        # As in scikit-learn, these two may be changed after fitting.
        fitted = self._fitted
        if fitted.referee.break_ties != self.break_ties or fitted.classes is not self.classes_:
            referee = replace(fitted.referee, break_ties=bool(self.break_ties))
            return replace(fitted, referee=referee, classes=self.classes_)
        return fitted

    def _predictor(self) -> DuelPredictor:
        fitted = self._record()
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
        settings, fitted = settings_of(other), self._fitted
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
