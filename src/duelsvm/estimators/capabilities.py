"""What may be asked of a model, and the limits by which it declares what may not."""

from collections.abc import Collection
from enum import Enum
from typing import NamedTuple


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
    """Something about a model that rules some uses out. A model has the uses that none does."""

    subject: str
    refuses: Collection[Use]
    advice: str
    error: type[Exception] = ValueError

    def check(self, use: Use) -> None:
        """Refuse a use that it rules out."""
        if use in self.refuses:
            raise self.error(f"{self.subject} cannot be {use.value}. {self.advice}")
