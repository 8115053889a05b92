"""Fast multi-class kernel SVMs, with a choice of strategies for combining their binary duels."""

from typing import TYPE_CHECKING

from duelsvm import former_names as _former_names
from duelsvm.lazy import offer
from duelsvm.native import library as _library

if TYPE_CHECKING:
    from duelsvm.estimators.cells.classifier import CellClassifier
    from duelsvm.estimators.compression.compressing import compress
    from duelsvm.estimators.density import density_membership
    from duelsvm.estimators.multiclass import MulticlassClassifier
    from duelsvm.estimators.npsvc import NPSVC
    from duelsvm.estimators.open_set import OpenSetClassifier
    from duelsvm.estimators.svc import SVC
    from duelsvm.evaluation.comparison import compare
    from duelsvm.evaluation.reasons.sharing import reasons
    from duelsvm.evaluation.reports.model_report import report
    from duelsvm.io.model.model_file import load, save
    from duelsvm.steps.table.encoder import TableEncoder
    from duelsvm.tuning.auto.classifier import AutoClassifier
    from duelsvm.tuning.search_cv import SVMSearchCV

__version__ = "0.4.0"
__all__ = [
    "NPSVC",
    "SVC",
    "AutoClassifier",
    "CellClassifier",
    "MulticlassClassifier",
    "OpenSetClassifier",
    "SVMSearchCV",
    "TableEncoder",
    "compare",
    "compress",
    "density_membership",
    "load",
    "reasons",
    "report",
    "save",
]

_library.load()
_former_names.stand_in_for_gone_modules()

# Imported on first use, so that `duelsvm --help` does not wait for scikit-learn.
__getattr__ = offer(
    __name__,
    NPSVC="estimators.npsvc",
    SVC="estimators.svc",
    AutoClassifier="tuning.auto.classifier",
    CellClassifier="estimators.cells.classifier",
    MulticlassClassifier="estimators.multiclass",
    OpenSetClassifier="estimators.open_set",
    SVMSearchCV="tuning.search_cv",
    TableEncoder="steps.table.encoder",
    compare="evaluation.comparison",
    density_membership="estimators.density",
    load="io.model.model_file",
    reasons="evaluation.reasons.sharing",
    report="evaluation.reports.model_report",
    save="io.model.model_file",
    compress="estimators.compression.compressing",
    accel="accel",
    export="export",
    plots="plots",
    stats="stats",
    # Users never make these, but pickles name them.
    AutoEncoder="steps.table.encoder",
    ImportedSVC="estimators.imported",
    SparseEncoder="steps.sparse",
    TablePipeline="steps.pipeline",
    Warp="steps.warp.transformer",
)


def __dir__() -> list[str]:
    return sorted([*__all__, "export", "plots", "stats", "__version__"])
