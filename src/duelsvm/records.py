"""The records that fitted estimators hold, by the names under which they are pickled.

A pickle holds a record as a dict of its fields. So a record keeps its name on the left, and the
names of its fields, for good. A field that is added needs a default.
"""

from functools import cache
from importlib import import_module
from typing import Any

RECORDS = {
    "Calibration": "training.probabilities.Calibration",
    "Cell": "models.cell_models.Cell",
    "Cells": "models.cell_models.Cells",
    "Curves": "table.warp.Curves",
    "Duels": "strategies.strategy.Duels",
    "Evidence": "models.open_set.Evidence",
    "FittedDuels": "training.parts.FittedDuels",
    "ForwardFolds": "training.splits.ForwardFolds",
    "Kernel": "core.kernels.functions.Kernel",
    "KnownClasses": "models.open_set.KnownClasses",
    "Learner": "learners.planes.Learner",
    "Machine": "core.machine.model.Machine",
    "Memory": "training.warm_start.Memory",
    "Partition": "training.partition.Partition",
    "Parts": "training.parts.Parts",
    "Planes": "training.solutions.Planes",
    "Referee": "strategies.referee.Referee",
    "Solution": "training.solutions.Solution",
    "Walkover": "learners.foreign.Walkover",
}


@cache
def record_class(name: str) -> Any:
    """Import the dataclass or named tuple that is pickled under a name."""
    module, _, class_name = RECORDS[name].rpartition(".")
    return getattr(import_module(f"duelsvm.{module}"), class_name)
