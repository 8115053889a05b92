"""The pages, under the names that `workflow` uses."""

from typing import Any, NamedTuple

from duelsvm.evaluation import report as page
from duelsvm.evaluation.answers import Answers
from duelsvm.evaluation.pages import embedded, write_page
from duelsvm.evaluation.plots import accuracy_vs_cost, critical_difference
from duelsvm.evaluation.predictions import EncodedModel
from duelsvm.evaluation.report import report as report
from duelsvm.evaluation.scores import Evaluation, HeldOut, judge
from duelsvm.evaluation.significance import (
    SHARES,
    Measurements,
    beaten_on_folds,
    leaders,
    pair_level,
    win_draw_loss,
)


class HeldOutRows(NamedTuple):
    """Held-out rows."""

    fold: HeldOut
    answers: Answers

    @classmethod
    def asked(cls, model: Any, *rows: Any) -> "HeldOutRows":
        """Ask a model."""
        fold = HeldOut.predicted(EncodedModel(model), *rows)
        return cls(fold, Answers(fold.predictions.classes, *fold.predictions.arrays))


def write_report(folds: Any, metric: Any, *rest: Any) -> None:
    """Write the page."""
    evaluation = Evaluation.of(metric, [it.fold for it in folds])
    page.write_report(evaluation, judge(folds[0].fold.model.model, [evaluation]), *rest)


def render_report(comparison: Measurements, path: Any) -> None:
    """Give the page. Names are escaped, and the figures are embedded."""
    scores, metric = comparison.scores, comparison.metric
    best = {name: leaders(row) for name, row in scores.iterrows()}
    beaten = {name: beaten_on_folds(by_fold) for name, by_fold in comparison.by_fold.items()}
    tables: dict[Any, list[dict[str, Any]]] = {}
    for row in comparison.summary.to_dict("records"):
        dataset, method = row["dataset"], row["method"]
        row["score"], row["spread"] = map(comparison.written, (row[metric], row[f"{metric}_std"]))
        row["is_best"], row["is_beaten"] = method in best[dataset], method in beaten[dataset]
        tables.setdefault(dataset, []).append(row)
    records = None
    if scores.shape[1] > 1:
        records = win_draw_loss(comparison.folds, pair_level(scores.shape[1]), metric=metric)
    figures = {"Score against prediction time": accuracy_vs_cost(comparison)}
    if min(scores.shape) > 1:
        figures = {
            "Mean ranks and the critical difference": critical_difference(comparison)
        } | figures
    write_page(
        "comparison.html",
        path,
        verdict=comparison.verdict,
        metric=comparison.metric_name,
        others=[name for name in SHARES if name != metric],
        tables=tables,
        scores=scores,
        records=records,
        figures={caption: embedded(figure) for caption, figure in figures.items()},
        record=comparison.record,
    )
