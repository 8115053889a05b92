"""Looking into pipelines and searches, for the steps and the classifier."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from duelsvm.steps.intake import named_for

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
