"""What `train_table` is asked for, and what it gives."""

from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any

from duelsvm.evaluation.reports import HeldOutRows
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.dataset import Roles
from duelsvm.models.kernel_classifier import KernelClassifier
from duelsvm.search.metrics import Metric
from duelsvm.workflow.shrinking import Size
from duelsvm.workflow.tuning import Score, Tuning


@dataclass(frozen=True, kw_only=True)
class Request:
    """What to train, and on what. The command line's flags have the same meanings."""

    data: str
    svm: KernelClassifier
    """Its `cv` is a count, which also serves the tuning."""
    read_options: ReadOptions = field(default_factory=ReadOptions)
    roles: Roles = field(default_factory=Roles)
    scale: str = "minmax"
    scoring: str | None = "accuracy"
    """None stands for the mean cost."""
    costs: dict[str, float] = field(default_factory=dict)
    is_nested: bool = False
    to_tune: Set[str] = frozenset({"C", "gamma"})
    is_auto: bool = False
    auto_folds: int | None = None
    """By default, the automatic search decides."""
    always_scores: bool = False
    """Whether to cross-validate even if there is nothing to tune."""
    test_size: float | None = None
    cell_size: int | None = None
    max_vectors: int | None = None
    reject_rate: float | None = None
    unknown_label: str = "unknown"
    is_on_cluster: bool = False


@dataclass(kw_only=True)
class Result:
    """A trained model, and how it was tuned and tested."""

    request: Request
    metric: Metric
    column_uses: dict[str, str]
    n_test_rows: int
    model: Any = None
    """The encoder and the classifier, as a pipeline."""
    rows: Any = None
    """Its `TrainingRows`."""
    seconds: float = 0.0
    search: Any = None
    tuning: Tuning | None = None
    importances: dict[str, float] | None = None
    """Of an automatic model's columns, the largest first."""
    test: Score | None = None
    nested: Score | None = None
    held_out: list[HeldOutRows] = field(default_factory=list)
    """The test rows, or else each outer fold's, with the model that has not seen them."""
    refused: float | None = None
    """The share of the test rows that an open-set model refuses."""
    sizes: list[Size] | None = None
    """Before and after compressing."""
    advice: str | None = None
