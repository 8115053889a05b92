"""A whole model: its steps and its classifier, inside any pipelines and searches."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from duelsvm.pickling import public
from duelsvm.table import STEP_MODULES
from duelsvm.table.intake import Intake, named_for
from duelsvm.table.labels import as_classes, as_new_classes, matched_costs
from duelsvm.table.steps import StepKind

# Looking into pipelines and searches, for the steps and the classifier.


Steps = list[tuple[str, Any]]


def transform_by(steps: Steps, X: Any) -> Any:
    """Pass rows through a pipeline's fitted steps, even those that keep no sign of being fitted."""
    for _, step in steps:
        is_idle = step is None or step == "passthrough" or hasattr(step, "fit_resample")
        X = X if is_idle else step.transform(X)
    return X


class Unwrapped(NamedTuple):
    """All that a row passes through, in order."""

    steps: Steps
    name: str
    classifier: Any
    prefix: str
    """What the names of the classifier's parameters start with, in the whole model."""
    pipelines: list[Any]
    """Those that were opened, the outermost first."""

    def transform(self, X: Any) -> Any:
        """Give the rows as the classifier takes them."""
        return transform_by(self.steps, X)

    def finish(self, X: Any) -> Any:
        """Pass the first step's output through the others."""
        for _, step in self.steps[1:]:
            X = step.transform(named_for(step, X))
        return named_for(self.classifier, X)

    def around(self, classifier: Any) -> Any:
        """Give a model with the same steps, and another classifier."""
        if not self.pipelines:
            return classifier
        return type(self.pipelines[0])([*self.steps, (self.name, classifier)])

    def check_plain(self, use: str) -> None:
        """Refuse another package's kind of pipeline, which may do more than call its steps."""
        for kind in map(type, self.pipelines):
            if kind.__module__ not in (Pipeline.__module__, "duelsvm"):
                raise TypeError(f"A {kind.__name__} of {kind.__module__} cannot be {use}.")


def _opened(
    model: Any, name: str, prefix: str, fitted: bool, pipelines: list[Any]
) -> Iterator[Any]:
    if fitted and hasattr(model, "refit") and hasattr(model, "estimator"):
        if not model.refit:
            raise ValueError("A search keeps a model only with refit=True.")
        check_is_fitted(model, "best_estimator_")
        yield from _opened(model.best_estimator_, name, prefix, fitted, pipelines)
    elif fitted and hasattr(type(model), "pipeline_"):
        yield from _opened(model.pipeline_, name, prefix, fitted, pipelines)
    elif isinstance(model, Pipeline):
        pipelines.append(model)
        for own_name, step in model.steps:
            yield from _opened(step, own_name, f"{prefix}{own_name}__", fitted, pipelines)
    else:
        yield name, model, prefix


def unwrap(model: Any, fitted: bool = True) -> Unwrapped:
    """Open nested pipelines and, if the model is fitted, take what each search found."""
    pipelines: list[Any] = []
    *early, last = _opened(model, "classifier", "", fitted, pipelines)
    steps: dict[str, Any] = {}
    for name, step, _ in [it for it in early if it[1] not in (None, "passthrough")] + [last]:
        while name in steps:  # Nested pipelines may use one name twice.
            name += "-2"
        steps[name] = step
    *before, (name, classifier) = steps.items()
    return Unwrapped(before, name, classifier, last[2], pipelines)


def last_step(model: Any) -> tuple[str, Any]:
    """Give the prefix of an unfitted model's classifier, and that classifier."""
    whole = unwrap(model, fitted=False)
    return whole.prefix, whole.classifier


# The pipeline that a model of a table is.


@public
class TablePipeline(Pipeline):  # type: ignore[misc]
    """Steps and a classifier. It matches labels to its classes as the commands do."""

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> float:
        """Give the accuracy, matching labels such as 1 to the class "1"."""
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        return float(super().score(X, as_new_classes(y, self.classes_), **params))

    def with_classes(self, X_new: Any, y_new: Any, old: Any = None) -> Any:
        """Do as `SVC.with_classes` does, on raw rows. The encoding stays as it is."""
        whole = unwrap(self)

        def encoded(X: Any, y: Any) -> tuple[Any, Any]:
            return whole.transform(X), as_new_classes(y, self.classes_)

        return whole.around(
            whole.classifier.with_classes(*encoded(X_new, y_new), old and encoded(*old))
        )

    def with_costs(self, costs: Any) -> Any:
        """Do as `SVC.with_costs` does."""
        if isinstance(costs, Mapping):
            costs = matched_costs(costs, self.classes_)
        whole = unwrap(self)
        return whole.around(whole.classifier.with_costs(costs))

    def without_classes(self, labels: Any) -> Any:
        """Do as `SVC.without_classes` does."""
        whole, labels = unwrap(self), list(labels) if isinstance(labels, set) else labels
        return whole.around(whole.classifier.without_classes(as_classes(labels, self.classes_)))


def with_encoder(encoder: Any, classifier: Any, warp: Any = None) -> TablePipeline:
    """Join the parts of a model of a table."""
    between = [] if warp is None else [("warp", warp)]
    return TablePipeline([("encoder", encoder), *between, ("classifier", classifier)])


# The registered kinds of step.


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
