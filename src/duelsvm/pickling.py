"""Pickles that hold only public classes, arrays and plain values, so that code is free to move."""

from dataclasses import fields, is_dataclass
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from scipy.sparse import csr_array

Class = TypeVar("Class", bound=type)

TAG, SPARSE = "duelsvm record", "sparse rows"
# A record is pickled as a dict of its fields, under one of these names. So a field that is added
# needs a default, and only the place on the right may change.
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
    "Planes": "training.jobs.Planes",
    "Referee": "strategies.referee.Referee",
    "Solution": "training.jobs.Solution",
    "Walkover": "learners.foreign.Walkover",
}
_NAMES = {f"duelsvm.{place}": name for name, place in RECORDS.items()}


def public(kind: Class) -> Class:
    """Have pickles name a class as ``duelsvm.Name``, wherever its file is."""
    kind.__module__ = "duelsvm"
    return kind


def _flattened(value: Any) -> Any:
    kind = type(value)
    if kind in (list, tuple):
        return kind(map(_flattened, value))
    if kind is dict:
        return {key: _flattened(item) for key, item in value.items()}
    if kind is csr_array:  # which skops would ask users to trust
        arrays = value.data, value.indices, value.indptr
        return {TAG: SPARSE, "arrays": arrays, "shape": value.shape}
    if not (name := _NAMES.get(f"{kind.__module__}.{kind.__name__}")):
        return value
    own = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
    return {TAG: name} | {field: _flattened(getattr(value, field)) for field in own}


@cache
def _record_named(name: str) -> Any:
    module, _, own_name = RECORDS[name].rpartition(".")
    return getattr(import_module(f"duelsvm.{module}"), own_name)


def _rebuilt(value: Any) -> Any:
    kind = type(value)
    if kind in (list, tuple):
        return kind(map(_rebuilt, value))
    if kind is not dict:
        return value
    items = {key: _rebuilt(item) for key, item in value.items()}
    if items.get(TAG) == SPARSE:
        return csr_array(items["arrays"], items["shape"])
    return _record_named(items.pop(TAG))(**items) if TAG in items else items


class FormerRecord:
    """Stands in for a class that a pickle of version 0.1 or 0.2 names."""

    def upgrade(self, state: dict[str, Any]) -> None:
        """Bring the attributes of the estimator that holds it up to date."""
        raise NotImplementedError


class PickledPlainly:
    """An estimator whose records are pickled as plain values."""

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = _flattened(vars(self))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = _rebuilt(state)
        for former in [value for value in state.values() if isinstance(value, FormerRecord)]:
            former.upgrade(state)
        vars(self).update(state)

    def __copy__(self) -> Any:
        """Share the records, and with them their layouts."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other
