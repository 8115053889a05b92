"""Where the pickles of versions 0.1 and 0.2 look for each class, and where it is now.

Later pickles name only what the package itself offers, so this list is complete.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

_STAND_INS = "estimators.former_records"

# Modules that are still there. Each sets its ``__getattr__`` from `finder`.
_MOVED_OUT = {
    "core.kernels": {"Kernel": "core.kernels.kernel"},
    "core.kernels.functions": {"Kernel": "core.kernels.kernel"},
    "core.machine": {"Machine": "core.machine.model"},
    "training.calibration": {"Calibration": "training.calibration.probabilities"},
}
_GONE = {
    "estimators.attributes": {"Attributes": _STAND_INS},
    "estimators.base": {"Fitted": _STAND_INS},
    "estimators.cells.fitting": {"Cell": _STAND_INS, "Cells": _STAND_INS},
    "estimators.familiarity": {"Evidence": "estimators.known_classes", "Witness": _STAND_INS},
    "estimators.search": {"SVMSearchCV": "tuning.search_cv"},
    "estimators.search.search_cv": {"SVMSearchCV": "tuning.search_cv"},
    "io.encoders": {"SparseEncoder": "steps.sparse", "TableEncoder": "steps.table.encoder"},
    "io.model.pipeline": {"TablePipeline": "steps.pipeline"},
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
