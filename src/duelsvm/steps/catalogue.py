"""The registered kinds of step."""

from importlib import import_module
from typing import Any

from duelsvm.steps import STEP_MODULES
from duelsvm.steps.intake import Intake
from duelsvm.steps.step import StepKind
from duelsvm.steps.unwrapping import Unwrapped

STEPS: dict[str, StepKind] = {
    name: getattr(import_module(module), name.upper()) for name, module in STEP_MODULES.items()
}
_NAMES = {each: name for name, kind in STEPS.items() for each in kind.types}


def type_of(step: Any) -> str:
    """Give the name under which a step is registered."""
    return _NAMES[type(step)]


def form_of(step: Any, form: str, use: str, advice: str) -> Any:
    """Give what one of its kind's forms makes of a step, or refuse the step by name."""
    if not (make := getattr(STEPS.get(_NAMES.get(type(step), "")), form, None)):
        raise TypeError(
            f"The pipeline cannot be {use}: that format has no {type(step).__name__}. {advice}"
        )
    return make(step)


def kind_of(step: Any) -> StepKind:
    """Give what a registered step says about itself."""
    return STEPS[type_of(step)]


def intake_of(whole: Unwrapped) -> Intake:
    """Give how a fitted model takes the columns of a file."""
    if whole.steps:
        return kind_of(first := whole.steps[0][1]).intake(first)
    model = whole.classifier
    return Intake(
        list(getattr(model, "feature_names_in_", [])),
        model.n_features_in_,
        lambda X: X,
        getattr(model, "first_index", 1),
        takes_any_width=hasattr(model, "first_index"),
    )


def is_registered(step: Any) -> bool:
    """Tell whether a step is of a kind that the package knows."""
    return type(step) in _NAMES
