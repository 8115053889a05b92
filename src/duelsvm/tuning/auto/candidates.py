"""The models that the automatic search weighs, and how it ranks them."""

from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.steps.warp.curves import Curves
from duelsvm.training.parts import Parts

SMOOTH_WEIGHT = 1.0  # beside accuracy, whose errors are of about the same size
SMOOTH_WEIGHT_BESIDE_OTHERS = 0.25  # beside a scorer that the user chose, which is to decide


class Balance(Enum):
    """What is done about rare classes."""

    NONE = "none"
    DUELS = "duels"
    """Balanced weights shape the duels, and the probabilities choose the answer."""
    ANSWERS = "answers"
    """Balanced weights shape the duels, and the duels choose it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """All of a model but its C and gamma."""

    kernel: str
    start: str
    curves: list[Curves]
    """Each fold's own."""
    rounds: int = 0
    """How often gradients have reshaped them."""
    sparse_share: float = 0.5
    """The words' part in the distance between rows, if there are other columns too."""
    balance: Balance = Balance.NONE


class Setting(NamedTuple):
    """Where the mean distance between rows is 1."""

    gamma: float
    C: float


def configured(svm: Any, design: Design, setting: Setting, **more: Any) -> Any:
    """Give an unfitted SVM of a design, with all else as the user asked."""
    own: dict[str, Any] = {"kernel": design.kernel, **setting._asdict(), **more}
    if design.balance is not Balance.NONE:
        own["class_weight"] = "balanced"
    return type(svm)(**svm.get_params(deep=False) | own)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A cross-validated model."""

    design: Design
    setting: Setting
    scores: Array
    """The scorer's, for each fold."""
    losses: Array
    """Each held-out row's smooth loss, times its relative weight and that loss's own."""
    models: list[Parts]
    """Each fold's."""

    @property
    def merit(self) -> float:
        """Give what candidates are ranked by."""
        return float(np.nan_to_num(self.scores.mean(), nan=-1e300) - self.losses.mean())

    def leads(self, other: "Candidate", n_errors: float) -> bool:
        """Tell whether it is ahead by some standard errors. The score's is like the loss's."""
        error = 2 * np.std(self.losses - other.losses) / np.sqrt(len(self.losses))
        return bool(self.merit - other.merit > n_errors * error)
