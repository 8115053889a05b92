"""What each parameter may be."""

import math
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from duelsvm.core.kernels.catalogue import KERNELS
from duelsvm.strategies.catalogue import STRATEGIES
from duelsvm.training.data.centres import TREE_METRICS

Rule = tuple[Callable[[Any], bool], str]


class ParameterError(ValueError, TypeError):
    """A parameter of the wrong type or value. Like scikit-learn's, it is both kinds of error."""


def _one_of(*options: str) -> Rule:
    return (lambda value: isinstance(value, str) and value in options), (
        f"one of {', '.join(map(repr, options))}" if len(options) > 1 else repr(options[0])
    )


def _number(holds: Callable[[Any], bool], description: str, kind: Any = Real) -> Rule:
    return (lambda value: isinstance(value, kind) and bool(holds(value))), description


def _instance(kinds: Any, description: str) -> Rule:
    return (lambda value: isinstance(value, kinds)), description


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


NONE = _instance(type(None), "None")
BOOLEAN = _instance((bool, np.bool_), "True or False")
POSITIVE = _number(lambda x: x > 0, "a number above 0")
POSITIVE_PAIR: Rule = (
    lambda value: np.shape(value) == (2,) and all(map(POSITIVE[0], value)),
    "a pair of such numbers",
)

RULES: dict[str, list[Rule]] = {
    "C": [POSITIVE, _one_of("svmlight")],
    "C_band": [POSITIVE, POSITIVE_PAIR, NONE],
    "epsilon": [_number(lambda x: 0 <= x < 1, "a number from 0 up to, but not including, 1")],
    "plane_distance": [_one_of("functional", "geometric")],
    "kernel": [_one_of(*KERNELS), (callable, "a callable")],
    "degree": [_number(lambda x: 0 <= x < 2**31, "a whole number from 0", Integral)],
    "gamma": [_number(lambda x: 0 <= x < math.inf, "a number from 0"), _one_of("scale", "auto")],
    "coef0": [_number(math.isfinite, "a finite number")],
    "shrinking": [BOOLEAN],
    "probability": [BOOLEAN, _one_of("deprecated")],
    "tol": [_number(lambda x: 0 < x < math.inf, "a number above 0")],
    "cache_size": [POSITIVE],
    "class_weight": [_instance(dict, "a dict"), _one_of("balanced"), NONE],
    "verbose": [BOOLEAN, _number(lambda x: x >= 0, "a whole number", Integral)],
    "max_iter": [_number(lambda x: x >= -1, "a whole number from 0, or -1", Integral)],
    "decision_function_shape": [_one_of("ovr", "ovo")],
    "break_ties": [BOOLEAN],
    "random_state": [
        _number(lambda x: 0 <= x < 2**32, "a seed", Integral),
        _instance(np.random.RandomState, "a RandomState"),
        NONE,
    ],
    "strategy": [_one_of(*STRATEGIES)],
    "pair_error": [_one_of("cv", "support", "margin")],
    "cv": [
        _number(lambda x: x >= 2, "a number of folds from 2", Integral),
        (lambda value: hasattr(value, "get_n_splits"), "a splitter"),
        (_is_list, "a list of splits"),
        NONE,
    ],
    "vcf_threshold": [_number(lambda x: 0 <= x <= 100, "a percentage from 0 to 100")],
    "class_order": [(_is_list, "a list of the classes"), NONE],
    "tree_metric": [_one_of(*TREE_METRICS)],
    "membership": [_one_of("density"), NONE],
    "membership_radius": [_number(lambda x: 0 < x < math.inf, "a distance above 0"), NONE],
    "n_jobs": [_number(lambda x: x != 0, "a whole number other than 0", Integral), NONE],
    "max_time": [_number(lambda x: x >= 0, "a number of seconds"), NONE],
    "warm_start": [BOOLEAN],
    "reject_rate": [_number(lambda x: 0 <= x < 1, "a share from 0 up to, but not including, 1")],
    "unknown_label": [_instance(str, "a text"), _number(math.isfinite, "a number"), NONE],
    "cell_size": [_number(lambda x: x >= 2, "a number of rows from 2", Integral)],
}


# Checking takes a tenth of a small fit, and most values are the very ones checked last time.
_LAST_SOUND: dict[str, Any] = {}
_IMMUTABLE = (bool, int, float, str, type(None))


def check_parameters(owner: str, values: dict[str, Any], **own_rules: list[Rule]) -> None:
    """Raise an error that names the first bad parameter and says what it may be."""
    for name, value in values.items():
        rules = own_rules.get(name) or RULES.get(name)
        if not rules or (name not in own_rules and _LAST_SOUND.get(name, rules) is value):
            continue
        if any(holds(value) for holds, _ in rules):
            if name not in own_rules and type(value) in _IMMUTABLE:
                _LAST_SOUND[name] = value
        else:
            allowed = ", or ".join(description for _, description in rules)
            raise ParameterError(
                f"The {name!r} parameter of {owner} must be {allowed}. Got {value!r} instead."
            )


def asks_for_probabilities(probability: Any) -> bool:
    """Read the parameter, whose default in scikit-learn 1.9 is the word "deprecated"."""
    return probability != "deprecated" and bool(probability)
