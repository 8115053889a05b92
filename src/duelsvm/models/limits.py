"""What a model cannot be used for.

A model lists its limits, and has every use that none of them rules out. Those of an `SVC` or
`NPSVC` follow from its origin, its kernel, its learner and its strategy. A wrapper adds its own.
"""

from collections.abc import Collection, Iterator
from enum import Enum
from typing import NamedTuple

from duelsvm.core.kernels.functions import PRECOMPUTED, function_of
from duelsvm.strategies.row_loop import STRATEGIES
from duelsvm.training.parts import Parts
from duelsvm.training.settings import Settings


class Use(Enum):
    """A use of a model. Its value completes "It cannot be ..."."""

    SAVE = "saved"
    ONNX = "exported to ONNX"
    C = "exported to C"
    LIBSVM = "exported to LIBSVM"
    UPDATE = "given other classes"
    COMPRESS = "compressed"
    OPEN_SET = "used inside OpenSetClassifier"
    CELLS = "used inside CellClassifier"


def all_but(*allowed: Use) -> frozenset[Use]:
    """Give the other uses."""
    return frozenset(Use) - set(allowed)


class Limit(NamedTuple):
    """Something about a model that rules some uses out, with the words of the refusal."""

    subject: str
    refuses: Collection[Use]
    advice: str
    error: type[Exception] = ValueError

    def check(self, use: Use) -> None:
        """Refuse a use that it rules out."""
        if use in self.refuses:
            raise self.error(f"{self.subject} cannot be {use.value}. {self.advice}")


def svm_limits(
    settings: Settings, parts: Parts | None, name: str, is_callable: bool
) -> Iterator[Limit]:
    """List the limits of an SVM of class `name`. If it is fitted, its parts decide them."""
    if parts and parts.is_compressed:
        advice = "Its vectors are not training rows, and all duels share them. Use the full model."
        yield Limit("A compressed model", all_but(Use.SAVE, Use.ONNX, Use.C), advice)
    if parts and parts.costs is not None:
        yield Limit("A model with costs", [Use.LIBSVM], "LIBSVM only votes.")
    if parts and parts.has_spare_column:
        advice = "Its file does not say how it was trained. Train it again here."
        yield Limit("A model from LIBSVM", [Use.UPDATE, Use.COMPRESS], advice)

    function = function_of(parts.machine.kernel) if parts else settings.function
    if is_callable:
        advice = "A model file holds no code. Use pickle."
        yield Limit("A callable kernel", [Use.SAVE], advice, TypeError)
    if function is PRECOMPUTED:
        kind = "callable" if is_callable else "precomputed"
        yield Limit(f"A model with a {kind} kernel", all_but(Use.SAVE), "That needs its features.")
    forms = {Use.ONNX: function.onnx, Use.C: function.c, Use.LIBSVM: function.libsvm}
    lacking = [use for use, form in forms.items() if form is None]
    subject = f"A model with the {function.name} kernel"
    yield Limit(subject, lacking, "That format does not have this kernel.")

    if settings.learner.n_planes != 1:
        yield Limit(f"An {name}", [Use.LIBSVM], "That format has one plane a duel, and not two.")
    if parts:
        yield from _of_strategy(parts.referee.strategy, len(parts.referee.entrants))


def _of_strategy(name: str, n_entrants: int) -> Iterator[Limit]:
    strategy = STRATEGIES[name]
    subject = f"A model with strategy {name!r}"
    if not strategy.family.is_pairwise:
        advice = (
            f"{name!r} is not pairwise: its duels mix many classes, so none can come or go. "
            "Train again, with a strategy such as 'max_wins'."
        )
        yield Limit(subject, [Use.UPDATE], advice)
    if not strategy.votes_as_libsvm:
        yield Limit(subject, [Use.LIBSVM], "LIBSVM only votes (max_wins).")
    is_one_duel = strategy.family.is_pairwise and n_entrants == 2
    if not (strategy.has_graph or is_one_duel):
        advice = (
            "A graph cannot reasonably express duels that follow from each row's earlier ones. "
            "Export with_strategy('max_wins'), or export to C."
        )
        yield Limit(subject, [Use.ONNX], advice)
