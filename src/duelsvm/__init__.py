"""Fast multi-class kernel SVMs, with a choice of strategies for combining their binary duels."""

from typing import TYPE_CHECKING

from duelsvm import old_models as _old_models
from duelsvm.lazy import offer
from duelsvm.native import library as _library

if TYPE_CHECKING:
    from duelsvm.evaluation.compare import compare
    from duelsvm.evaluation.reasons import reasons
    from duelsvm.evaluation.report import report
    from duelsvm.formats.model_file import load, save
    from duelsvm.models.cells import CellClassifier
    from duelsvm.models.compress import compress
    from duelsvm.models.logistic import KernelLogistic
    from duelsvm.models.multiclass import MulticlassClassifier
    from duelsvm.models.open_set import OpenSetClassifier
    from duelsvm.models.svc import NPSVC, SVC
    from duelsvm.models.validation import density_membership
    from duelsvm.search.auto import AutoClassifier
    from duelsvm.search.search_cv import SVMSearchCV
    from duelsvm.table.encoder import TableEncoder

__version__ = "0.4.0"
__all__ = [
    "NPSVC",
    "SVC",
    "AutoClassifier",
    "CellClassifier",
    "KernelLogistic",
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
_old_models.stand_in_for_old_modules()

# Imported on first use, so that `duelsvm --help` does not wait for scikit-learn.
__getattr__ = offer(
    __name__,
    NPSVC="models.svc",
    SVC="models.svc",
    AutoClassifier="search.auto",
    CellClassifier="models.cells",
    KernelLogistic="models.logistic",
    MulticlassClassifier="models.multiclass",
    OpenSetClassifier="models.open_set",
    SVMSearchCV="search.search_cv",
    TableEncoder="table.encoder",
    compare="evaluation.compare",
    density_membership="models.validation",
    load="formats.model_file",
    reasons="evaluation.reasons",
    report="evaluation.report",
    save="formats.model_file",
    compress="models.compress",
    accel="accel",
    export="export",
    plots="plots",
    stats="stats",
    # Users never make these, but pickles name them.
    AutoEncoder="table.encoder",
    ImportedSVC="models.svc",
    SparseEncoder="table.sparse",
    TablePipeline="models.table_model",
    Warp="table.warp",
)


def __dir__() -> list[str]:
    return sorted([*__all__, "export", "plots", "stats", "__version__"])
