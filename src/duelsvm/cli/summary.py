"""What the commands say of a model, and what ``train`` adds about how it was tuned and tested."""

import io
import logging
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from duelsvm.cli.console import as_flags, show, show_facts
from duelsvm.cli.options import command_line
from duelsvm.evaluation.scores import Evaluation, Score, Verdict
from duelsvm.formats.dataset import Roles
from duelsvm.formats.model_file import write_model
from duelsvm.models.cells import CellClassifier
from duelsvm.models.classifier import Classifier
from duelsvm.models.kernel_classifier import KernelClassifier
from duelsvm.models.logistic import KernelLogistic
from duelsvm.models.open_set import OpenSetClassifier
from duelsvm.search.auto import AutoClassifier
from duelsvm.search.metrics import Metric
from duelsvm.search.recipe import Recipe
from duelsvm.search.rows import Rows
from duelsvm.table.pipeline import TablePipeline, kind_of, schema_of, unwrap
from duelsvm.table.scalers import SCALES
from duelsvm.table.values import listed
from duelsvm.training.parts import UNKNOWN

logger = logging.getLogger(__name__)

SMALL_TABLE = 300  # rows
LEADING_COLUMNS = 6
COLUMNS_SHOWN = 30  # Beyond it, the commonest kind of column is only counted.


def _settings(classifier: Classifier, is_imported: bool) -> str:
    svm = classifier._svm
    assert isinstance(svm, KernelClassifier)
    function = svm._settings().function
    settings = ["SVC" if is_imported else type(svm).__name__, f"{function.name} kernel"]
    if getattr(svm, "loss", None) == "squared_hinge":
        settings.insert(1, "squared hinge")
    if not is_imported:  # LIBSVM's file does not say.
        settings.append(f"C={svm.C}" if isinstance(svm.C, str) else f"C={svm.C:g}")
    if function.scale_gamma:
        settings.append(f"gamma={classifier.gamma_:g}")
    if function.has_degree:
        settings.append(f"degree={svm.degree}")
    if svm.membership:
        settings.append("density memberships")
    if hasattr(classifier, "predict_proba"):
        settings.append("probabilities")
    return ", ".join(settings)


def describe(model: BaseEstimator) -> dict[str, str]:
    """Sum up a fitted model, with its steps, as titles and their lines."""
    whole = unwrap(model)
    classifier = whole.classifier
    svms = classifier._record.svms
    is_imported = any(svm.has_spare_column for svm in svms)

    n_rows = f"{classifier._record.shape_fit[0]:,} rows"
    if not isinstance(classifier, CellClassifier):
        (svm,) = svms
        n_rows = f"{svm.n_rows:,} rows"
        if svm.class_sizes is not None and UNKNOWN in svm.class_sizes:  # an old model, updated
            n_rows = f"up to {n_rows}"
    features = f"{classifier.n_features_in_:,} features"
    data = [features, "from LIBSVM"] if is_imported else [n_rows, features]
    steps = dict.fromkeys(kind_of(step).describe(step) for _, step in whole.steps)
    if len(steps) > 1:
        steps.pop(SCALES["none"], None)  # A later step does the scaling.
    target = schema_of(whole).target_
    where = f" in {target!r}" if target else ""

    n_duels = sum(svm.referee.n_duels for svm in svms)
    n_vectors = sum(len(svm.machine.support) for svm in svms)
    has_basis = isinstance(classifier, KernelLogistic) or any(svm.is_compressed for svm in svms)
    kind = "shared" if has_basis else "support"
    size = f"{n_duels:,} {'duel' if n_duels == 1 else 'duels'}, {n_vectors:,} {kind} vectors"
    if any(svm.fit_status for svm in svms):
        size += ", some stopped short"

    facts = {
        "Data": ", ".join([*data, *steps]),
        "Classes": f"{len(classifier.classes_):,}{where}: {listed(classifier.classes_)}",
        "Model": _settings(classifier, is_imported),
        "Strategy": f"{classifier._svm.strategy}, {size}",
    }
    if classifier._named_costs:
        costs = ", ".join(f"{label} {cost:g}" for label, cost in classifier._named_costs.items())
        facts["Answers"] = f"by cost times probability; a miss costs {costs}, and any other 1"
    elif classifier._costs is not None:
        facts["Answers"] = "the most probable class"
    if isinstance(classifier, CellClassifier):
        sizes = classifier.cell_sizes_
        facts["Cells"] = f"{len(sizes):,}, of {sizes.min():,} to {sizes.max():,} rows"
    if isinstance(classifier, OpenSetClassifier):
        facts["Refuses"] = (
            f"unfamiliar rows as {classifier.unknown_label_!r}, and about "
            f"{100 * classifier.reject_rate:g}% of known ones"
        )
    return facts


def save_report(
    model: BaseEstimator, evaluation: Evaluation, verdict: Verdict, source: str, path: str
) -> None:
    """Write the page of ``--report``. `source` says where its rows are from."""
    from duelsvm.evaluation.report import write_report  # It imports matplotlib.

    write_report(evaluation, verdict, source, {"Command": command_line()} | describe(model), path)
    logger.info(f"Wrote {path}.")


def count_rows(model: TablePipeline) -> int:
    """Count the rows that a model was fitted on."""
    return int(model[-1]._record.shape_fit[0])


def measure(
    model: TablePipeline, scored: TablePipeline, rows: Rows, metric: Metric
) -> dict[str, float]:
    """Count a model's vectors and its file's bytes. `scored` stands in for it on any test rows."""
    file = io.BytesIO()
    write_model(model, file)
    try:
        score = metric.rate(scored[-1], scored[:-1].transform(rows.X), rows.y, rows.weights)
    except ValueError:  # The summary's own score warns of it.
        score = np.nan
    return {"vectors": len(model[-1].support_), "bytes": file.getbuffer().nbytes, "score": score}


def _rows_in_file(model: TablePipeline) -> str:
    """Say what a model's file gives away of its training rows."""
    svms = model[-1]._record.svms
    n_vectors = sum(len(svm.machine.support) for svm in svms)
    if any(svm.is_compressed for svm in svms):
        return f"the file holds {n_vectors:,} vectors, which may be close to training rows"
    if isinstance(model[-1], CellClassifier):  # Neighbouring cells share rows.
        return f"the file holds up to {min(n_vectors, count_rows(model)):,} of these training rows"
    return f"the file holds {n_vectors:,} of these training rows"


def _size_in_words(size: dict[str, float], metric: Metric) -> str:
    n_bytes = size["bytes"]
    room = f"{n_bytes / 1e6:,.1f} MB" if n_bytes >= 1e6 else f"{n_bytes / 1e3:.0f} kB"
    return f"{size['vectors']:,} vectors, {room}, {metric.show(size['score'])}"


@dataclass
class Summary:
    """A model that was just trained. The fields with defaults are filled in as it is scored."""

    model: TablePipeline
    fitted: AutoClassifier | Recipe
    metric: Metric
    roles: Roles
    column_uses: dict[str, str]
    output: str
    n_tuning_rows: int  # all but the test rows
    tuned: Score | None = None
    tested: Evaluation | None = None
    nested: Evaluation | None = None
    compression: dict[str, dict[str, float]] | None = None  # `measure`, "before" and "after"
    verdict: Verdict = field(init=False)

    def __post_init__(self) -> None:
        self._n_rows = count_rows(self.model)
        self._is_weighted = bool(self.roles.weight) and self.metric.takes_weights()
        self._score_name = (
            f"weighted {self.metric.words}" if self._is_weighted else self.metric.words
        )
        self._split_by = " by group" if self.roles.groups else ""
        if self.roles.time:
            self._split_by = " by time"
        shares = self.fitted._importances if isinstance(self.fitted, AutoClassifier) else {}
        self.importances = dict(sorted(shares.items(), key=lambda item: -item[1]))

    @property
    def advice(self) -> str | None:
        """What to do about a poor model."""
        return as_flags(self.verdict.advice) if self.verdict.advice else None

    def show(self) -> None:
        """Print it for people."""
        show_facts(describe(self.model) | self._tuning_lines() | self._test_lines())
        uses = self.column_uses
        if len(uses) > COLUMNS_SHOWN:
            ((commonest, count),) = Counter(uses.values()).most_common(1)
            uses = {name: use for name, use in uses.items() if use != commonest}
            uses[f"the other {count:,}"] = commonest
        if uses:
            show("\nColumns")
            show_facts({f"  {name}": use for name, use in uses.items()})

    def _tuning_lines(self) -> dict[str, str]:
        lines = {}
        tuning = self.fitted._tuning
        if tuning and self.tuned and not np.isnan(self.tuned.value):
            is_auto = isinstance(self.fitted, AutoClassifier)
            n_splits = len(tuning.splits)
            of_all = f" of {n_splits + tuning.n_skipped}" if tuning.n_skipped else ""
            how = f"cross-validated {self._score_name} ({n_splits}{of_all} folds{self._split_by})"
            if n_splits == 1 and is_auto:
                how = f"validated {self._score_name} (one split{self._split_by})"
            score = f"{self.metric.show(self.tuned.value)} {how}"
            if tuning.n_rows < self.n_tuning_rows:
                score += f", measured on a sample of {tuning.n_rows:,} rows"

            names = "warp, kernel, C and gamma"
            if not is_auto:
                names = " and ".join(sorted(self.fitted.tuned))
            if names:
                lines["Tuned"] = f"{names} over {tuning.n_settings} settings: {score}"
            else:
                lines["Score"] = score
        if self.importances:
            leading = list(self.importances.items())[:LEADING_COLUMNS]
            lines["Matters"] = ", ".join(
                f"{name} {share:.1%}" if share < 0.01 else f"{name} {share:.0%}"
                for name, share in leading
            )
        return lines

    def _test_lines(self) -> dict[str, str]:
        metric = self.metric
        lines = {}
        if self.tested:
            score = self.tested.score
            lines["Test"] = (
                f"{metric.show(score.value)} {self._score_name} on {self.tested.n_rows:,} rows, "
                f"held out{self._split_by} before any tuning "
                f"({metric.show_interval(score.interval)})"
            )
        if self.nested:
            score = self.nested.score
            lines["Nested"] = (
                f"{metric.show(score.value)} {self._score_name}, with all tuning repeated inside "
                f"outer folds{self._split_by} ({metric.show_interval(score.interval)})"
            )
        elif "Tuned" in self._tuning_lines() and self.n_tuning_rows < SMALL_TABLE:
            lines["Note"] = "on so few rows, the best of many settings flatters; --nested does not"
        if self.compression:
            before, after = (_size_in_words(size, metric) for size in self.compression.values())
            rows = "test rows" if self.tested else "training rows, so use --test-size to judge it"
            lines["Compressed"] = f"from {before} to {after} {self._score_name} on the {rows}"
        if self.tested and self.tested.refused is not None:
            share = self.tested.refused
            lines["Refused"] = f"{share:.2%} of the test rows; the score leaves that aside"

        baselines = []
        in_folds = self.tuned or (self.nested.score if self.nested else None)
        if in_folds:
            baselines.append(f"{metric.show(in_folds.baseline)} in the folds")
        if self.tested:
            baselines.append(f"{metric.show(self.tested.score.baseline)} on the test rows")
        if baselines:
            lines["Baseline"] = f"{metric.constant_answer} gets {' and '.join(baselines)}"
        if self.verdict.words:
            lines["Verdict"] = as_flags(self.verdict.words)
        if self.advice:
            lines["Advice"] = self.advice

        fitted = f"{'fitted again' if self.tested else 'fitted'} on all {self._n_rows:,} rows"
        return lines | {"Saved": f"{self.output}, {fitted}; {_rows_in_file(self.model)}"}

    def fields(self) -> dict[str, Any]:
        """Give the fields of ``--json``."""
        tuning = self.fitted._tuning
        fields: dict[str, Any] = {
            "scoring": self.metric.name,
            "weighted": self._is_weighted,
            "cv_score": self.tuned.value if self.tuned else None,
            "cv_baseline": self.tuned.baseline if self.tuned else None,
            "cv_rows": tuning.n_rows if tuning else None,
            "fitted_rows": self._n_rows,
            "useful": self.verdict.is_useful,
            "advice": self.advice,
        }
        for name, evaluation in {"test": self.tested, "nested": self.nested}.items():
            if evaluation:
                fields[f"{name}_score"] = evaluation.score.value
                fields[f"{name}_baseline"] = evaluation.score.baseline
                fields[f"{name}_interval"] = evaluation.score.interval
        if self.tested:
            fields["test_rows"] = self.tested.n_rows
            if self.tested.refused is not None:
                fields["test_refused"] = self.tested.refused
        if self.metric.costs:
            fields["costs"] = self.metric.costs
        if self.compression:
            fields["compression"] = self.compression

        classifier = self.model[-1]
        params = {"C": classifier._svm.C}
        if classifier.gamma_:
            params["gamma"] = classifier.gamma_
        if self.importances:
            params["kernel"] = classifier._svm.kernel
            params |= tuning.params if tuning else {}
            fields["importance"] = self.importances
        return fields | {"params": params, "columns": self.column_uses, "model": self.output}
