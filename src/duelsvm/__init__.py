"""Fast multi-class kernel SVMs, with a choice of strategies for combining their binary duels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from duelsvm.estimators.density import density_membership
    from duelsvm.estimators.multiclass import MulticlassClassifier
    from duelsvm.estimators.npsvc import NPSVC
    from duelsvm.estimators.search import SVMSearchCV
    from duelsvm.estimators.svc import SVC
    from duelsvm.evaluation.comparison import compare
    from duelsvm.io.model_file import load, save

__version__ = "0.1.0"
__all__ = [
    "NPSVC",
    "SVC",
    "MulticlassClassifier",
    "SVMSearchCV",
    "compare",
    "density_membership",
    "load",
    "save",
]

# Imported on first use, so that `duelsvm --help` does not wait for scikit-learn.
_HOMES = {
    "NPSVC": "estimators.npsvc",
    "SVC": "estimators.svc",
    "MulticlassClassifier": "estimators.multiclass",
    "SVMSearchCV": "estimators.search",
    "compare": "evaluation.comparison",
    "density_membership": "estimators.density",
    "load": "io.model_file",
    "save": "io.model_file",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"duelsvm.{_HOMES[name]}"), name)
    if name in ("plots", "stats"):
        return import_module(f"duelsvm.{name}")
    raise AttributeError(f"module 'duelsvm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "plots", "stats", "__version__"])
