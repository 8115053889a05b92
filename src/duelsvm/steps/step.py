"""What a kind of step says about itself. The rest of the package reads this, never its type.

A step is a scikit-learn transformer, so it transforms and names its outputs by itself. One that
is not the first keeps the number and the order of the features.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from duelsvm.core.arrays import Array
from duelsvm.steps.intake import Intake
from duelsvm.steps.operations import Operation, Scaling
from duelsvm.storage.archive import Archive

Stored = tuple[dict[str, Any], dict[str, Array]]
"""A JSON document and arrays."""


@dataclass(frozen=True, kw_only=True)
class StepKind:
    """The forms of some transformers. One that is left out is refused by the step's name."""

    types: tuple[type, ...]
    describe: Callable[[Any], str]
    """Says what it does to the features, as in "standardised"."""
    intake: Callable[[Any], Intake] = Intake.of
    """Gives how it takes a file's columns, if it comes first."""
    store: Callable[[Any], Stored] | None = None
    restore: Callable[[dict[str, Any], Archive, int], Any] | None = None
    """Checks what was stored, given the width of its output."""
    operations: Callable[[Any], list[Operation]] | None = None
    """For ONNX and C."""
    scaling: Callable[[Any], Scaling | None] | None = None
    """For LIBSVM's ``svm-scale``. None stands for no change."""
