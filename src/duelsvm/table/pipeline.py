"""A whole model: its steps and its classifier, inside any pipelines and searches."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Matrix
from duelsvm.table.encoder_step import TABLE
from duelsvm.table.scalers import SCALER
from duelsvm.table.schema import InputSchema, named_for
from duelsvm.table.sparse import SPARSE
from duelsvm.table.steps import StepKind
from duelsvm.table.warp import WARP

# The kinds of step that the package knows, each under its type in a model file.
STEP_KINDS = {"table": TABLE, "sparse": SPARSE, "warp": WARP, "scaler": SCALER}

Steps = list[tuple[str, BaseEstimator]]
Change = Literal["classes", "costs", "vectors"]


def type_of(step: BaseEstimator) -> str:
    """Give the key of a step's kind, or "" if it has none. A subclass is not of its base's kind."""
    return next((name for name, kind in STEP_KINDS.items() if type(step) in kind.types), "")


def is_registered(step: BaseEstimator) -> bool:
    """Tell whether a step is of a kind that the package knows."""
    return type_of(step) in STEP_KINDS


def kind_of(step: BaseEstimator) -> StepKind:
    """Give what a registered step says about itself."""
    return STEP_KINDS[type_of(step)]


def form_of(step: BaseEstimator, form: str, use: str, advice: str) -> Any:
    """Give a step in the form that a field of `StepKind` names, or refuse it with some advice."""
    convert = getattr(kind_of(step), form) if is_registered(step) else None
    if convert is None:
        raise TypeError(
            f"The pipeline cannot be {use}: that format has no {type(step).__name__}. {advice}"
        )
    return convert(step)


def transform_by(steps: Steps, X: ArrayLike) -> Matrix:
    """Pass rows through a pipeline's fitted steps, even those that keep no sign of being fitted."""
    for _, step in steps:
        is_resampler = hasattr(step, "fit_resample")  # which acts only in training
        if step not in (None, "passthrough") and not is_resampler:
            X = step.transform(X)
    return X


class Origin(NamedTuple):
    """How a model was made, and how it did on rows that it had not seen. None is not known.

    The fields are plain values, so that a model file's document and a pickle hold them as they are.
    """

    scoring: str | None = None  # the name of the scorer that it was tuned for
    source: str | None = None  # the name of the file that it was trained on, without its folder
    flags: list[str] | None = None  # the words of the `train` that made it, for ``--like``
    findings: dict[str, str] | None = None  # its scores and options, as lines of its summary
    importances: dict[str, float] | None = None  # the leading columns' shares, the largest first
    columns: dict[str, str] | None = None  # what became of each column, in words
    quantiles: list[float] | None = None  # for conformal sets; see `models/conformal.py`
    seen: str | None = None  # tells new rows from training's; see `evaluation/training_rows.py`

    def give_to(self, classifier: BaseEstimator) -> None:
        """Have a classifier hold it, until that is fitted again."""
        if any(self):
            classifier._origin = self._asdict()

    def after(self, change: Change) -> "Origin":
        """Give what still holds once the model has been changed."""
        origin = self
        if self.findings:
            note = f"the scores above are from before its {change} were changed"
            origin = origin._replace(findings=self.findings | {"Changed": note})
        if change != "costs":  # Costs alone leave the probabilities as they were.
            origin = origin._replace(quantiles=None)
        return origin._replace(seen=None) if change == "classes" else origin


class Unwrapped(NamedTuple):
    """All that a row passes through, in order."""

    steps: Steps
    name: str  # the name of the classifier's step
    classifier: Any
    prefix: str  # what the names of the classifier's parameters start with, in the whole model
    pipelines: list[Pipeline]  # those that were opened, the outermost first
    origin: Origin = Origin()

    def transform(self, X: ArrayLike) -> Matrix:
        """Give raw rows as the classifier takes them."""
        return transform_by(self.steps, X)

    def finish(self, X: Matrix) -> Matrix:
        """Pass the first step's output through the others."""
        for _, step in self.steps[1:]:
            X = step.transform(named_for(step, X))
        return named_for(self.classifier, X)

    def around(self, classifier: BaseEstimator, change: Change | None = None) -> BaseEstimator:
        """Give a model with the same steps, and a classifier that differs by some change."""
        (self.origin.after(change) if change else self.origin).give_to(classifier)
        if not self.pipelines:
            return classifier
        return type(self.pipelines[0])([*self.steps, (self.name, classifier)])

    def check_plain(self, use: str) -> None:
        """Refuse another package's kind of pipeline, which may do more than call its steps."""
        for kind in map(type, self.pipelines):
            if kind.__module__ not in (Pipeline.__module__, "duelsvm"):
                raise TypeError(f"A {kind.__name__} of {kind.__module__} cannot be {use}.")


def unwrap(model: BaseEstimator, fitted: bool = True) -> Unwrapped:
    """Open nested pipelines and, if the model is fitted, take what each search found."""
    pipelines = []
    scorers = []  # of the searches, the outermost first

    def leaves(part: Any, name: str, prefix: str) -> Iterator[tuple[str, Any, str]]:
        """Give each innermost step's name, the step, and the prefix of its parameters."""
        if fitted and hasattr(part, "refit") and hasattr(part, "estimator"):  # a search
            if not part.refit:
                raise ValueError("A search keeps a model only with refit=True.")
            check_is_fitted(part, "best_estimator_")
            scoring = getattr(part, "scoring", None)
            scorers.append(part.refit if isinstance(part.refit, str) else scoring)
            yield from leaves(part.best_estimator_, name, prefix)
        elif fitted and hasattr(type(part), "pipeline_"):  # an automatic model
            scorers.append(part.scoring)
            yield from leaves(part.pipeline_, name, prefix)
        elif isinstance(part, Pipeline):
            pipelines.append(part)
            for step_name, step in part.steps:
                yield from leaves(step, step_name, f"{prefix}{step_name}__")
        else:
            yield name, part, prefix

    *earlier, (name, classifier, prefix) = leaves(model, "classifier", "")
    steps: dict[str, BaseEstimator] = {}
    for step_name, step, _ in earlier:
        if step not in (None, "passthrough"):
            steps[_unused_name(step_name, steps)] = step
    origin = Origin(**getattr(classifier, "_origin", {}))
    if scorers and isinstance(scorers[-1], str):
        origin = origin._replace(scoring=scorers[-1])
    name = _unused_name(name, steps)
    return Unwrapped(list(steps.items()), name, classifier, prefix, pipelines, origin)


def remember(model: BaseEstimator, **fields: Any) -> None:
    """Set some fields of a fitted model's `Origin`."""
    whole = unwrap(model)
    whole.origin._replace(**fields).give_to(whole.classifier)


def _unused_name(name: str, steps: dict[str, BaseEstimator]) -> str:
    while name in steps:  # Nested pipelines may use one name twice.
        name += "-2"
    return name


def last_step(model: BaseEstimator) -> tuple[str, Any]:
    """Give the prefix of an unfitted model's classifier, and that classifier."""
    whole = unwrap(model, fitted=False)
    return whole.prefix, whole.classifier


def schema_of(whole: Unwrapped) -> InputSchema:
    """Give how a fitted model takes the columns of a file."""
    return InputSchema.of(whole.steps[0][1] if whole.steps else whole.classifier)
