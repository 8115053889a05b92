"""What ``train`` says of how a model was tuned and tested. The model then remembers it."""

import io
import logging
import shlex
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from duelsvm.cli.console import as_flags, show
from duelsvm.cli.like import Rematch
from duelsvm.cli.options import command_line
from duelsvm.evaluation.scores import Evaluation, Score, Verdict
from duelsvm.formats.model_file import write_model
from duelsvm.models.cells import CellClassifier
from duelsvm.models.summary import as_text, briefly, describe, what_matters
from duelsvm.models.table_model import TablePipeline
from duelsvm.search.auto import AUTO_TUNES, AutoClassifier, how_scored
from duelsvm.search.metrics import Metric
from duelsvm.search.recipe import Recipe
from duelsvm.search.rows import Rows
from duelsvm.table.pipeline import remember, unwrap

logger = logging.getLogger(__name__)

SMALL_TABLE = 300  # rows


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
    rows: Rows  # all of them
    n_tuning_rows: int  # all but the test rows
    column_uses: dict[str, str]
    output: str
    tuned: Score | None = None
    tested: Evaluation | None = None
    nested: Evaluation | None = None
    compression: dict[str, dict[str, float]] | None = None  # `measure`, "before" and "after"
    old_model: Rematch | None = None
    verdict: Verdict = field(init=False)

    def __post_init__(self) -> None:
        self._n_rows = count_rows(self.model)
        self._score_name, self._split_by = how_scored(self.metric, self.rows)

    @property
    def advice(self) -> str | None:
        """What to do about a poor model."""
        return as_flags(self.verdict.advice) if self.verdict.advice else None

    def give_to_model(self) -> None:
        """Have the model remember all that is said of it."""
        findings = self._tuning_lines() | self._test_lines()
        if flags := unwrap(self.model).origin.flags:
            findings["Options"] = shlex.join(flags)
        remember(self.model, findings=findings, columns=briefly(self.column_uses))

    def show(self) -> None:
        """Print the model's summary, and where it is."""
        fitted = f"{'fitted again' if self.tested else 'fitted'} on all {self._n_rows:,} rows"
        show(as_text(self.model, Saved=f"{self.output}, {fitted}; {_rows_in_file(self.model)}"))

    def _tuning_lines(self) -> dict[str, str]:
        lines = {}
        tuning = self.fitted._tuning
        if tuning and self.tuned and not np.isnan(self.tuned.value):
            is_auto = isinstance(self.fitted, AutoClassifier)
            names = AUTO_TUNES if is_auto else " and ".join(sorted(self.fitted.tuned))
            words = tuning.in_words(self.metric, self.rows, self.n_tuning_rows, names)
            lines["Tuned" if names else "Score"] = words
        if importances := unwrap(self.model).origin.importances:
            lines["Matters"] = what_matters(importances)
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
        if self.old_model:
            lines["Old model"] = self.old_model.in_words(metric)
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
        return lines

    def fields(self) -> dict[str, Any]:
        """Give the fields of ``--json``."""
        tuning = self.fitted._tuning
        fields: dict[str, Any] = {
            "scoring": self.metric.name,
            "weighted": self._score_name != self.metric.words,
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
        if self.old_model:
            fields["old_model"] = self.old_model.fields()
        if self.metric.costs:
            fields["costs"] = self.metric.costs
        if self.compression:
            fields["compression"] = self.compression

        classifier = self.model[-1]
        params = {"C": classifier._svm.C}
        if classifier.gamma_:
            params["gamma"] = classifier.gamma_
        if isinstance(self.fitted, AutoClassifier):
            params["kernel"] = classifier._svm.kernel
            params |= tuning.params if tuning else {}
            shares = self.fitted._importances
            fields["importance"] = dict(sorted(shares.items(), key=lambda item: -item[1]))
        return fields | {"params": params, "columns": self.column_uses, "model": self.output}
