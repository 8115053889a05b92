"""A comparison as one self-contained HTML page."""

from typing import Any

from duelsvm.evaluation.comparison_plots import accuracy_vs_cost, critical_difference
from duelsvm.evaluation.measurements import SHARES, Measurements
from duelsvm.evaluation.reports.pages import embedded, render_page
from duelsvm.evaluation.significance import win_draw_loss
from duelsvm.evaluation.verdict import beaten_on_folds, leaders, pair_level


def render_report(comparison: Measurements) -> str:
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
    return render_page(
        "comparison.html",
        verdict=comparison.verdict,
        metric=comparison.metric_name,
        others=[name for name in SHARES if name != metric],
        tables=tables,
        scores=scores,
        records=records,
        figures={caption: embedded(figure) for caption, figure in figures.items()},
        record=comparison.record,
    )
