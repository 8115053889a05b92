"""Where the pickles of versions 0.1 and 0.2 look for each class, and where it is now.

Later pickles name only what the package itself offers, so this list is complete.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

# Modules that are still there.
_MOVED_OUT = {
    "core.kernels": {"Kernel": "core.kernels.functions"},
    "core.machine": {"Machine": "core.machine.model"},
}
_GONE = {
    "estimators.attributes": {"Attributes": "models.former_records"},
    "estimators.base": {"Fitted": "models.former_records"},
    "estimators.cells.classifier": {"CellClassifier": "models.cells"},
    "estimators.cells.fitting": {"Cell": "models.former_records", "Cells": "models.former_records"},
    "estimators.familiarity": {"Evidence": "models.open_set", "Witness": "models.former_records"},
    "estimators.imported": {"ImportedSVC": "models.svc"},
    "estimators.multiclass": {"MulticlassClassifier": "models.multiclass"},
    "estimators.npsvc": {"NPSVC": "models.svc"},
    "estimators.open_set": {"OpenSetClassifier": "models.open_set"},
    "estimators.search": {"SVMSearchCV": "search.search_cv"},
    "estimators.search.search_cv": {"SVMSearchCV": "search.search_cv"},
    "estimators.svc": {"SVC": "models.svc"},
    "io.encoders": {"SparseEncoder": "table.sparse", "TableEncoder": "table.encoder"},
    "io.libsvm_model": {"ImportedSVC": "models.svc"},
    "io.model.pipeline": {"TablePipeline": "table.pipeline"},
    "strategies.duels": {"Duels": "strategies.strategy"},
    "training.calibration.probabilities": {"Calibration": "training.probabilities"},
    "training.data.partition": {"Partition": "training.partition"},
}


def finder(module: str) -> Callable[[str], Any]:
    """Make the ``__getattr__`` of a module that once had other classes."""
    homes = (_MOVED_OUT | _GONE)[module.removeprefix("duelsvm.")]

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(import_module(f"duelsvm.{homes[name]}"), name)

    return find


def stand_in_for_gone_modules() -> None:
    """Let them be imported. Nothing else is, until a pickle asks for a class."""
    for name in (f"duelsvm.{name}" for name in _GONE):
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(__getattr__=finder(name), __path__=[])
    for name in (f"duelsvm.{name}" for name in _MOVED_OUT):
        vars(import_module(name)).update(__getattr__=finder(name))
