"""A comparison as one self-contained HTML page."""

import base64
import io
from importlib.resources import files
from typing import Any

import jinja2
from matplotlib.figure import Figure

from duelsvm.evaluation.comparison_plots import accuracy_vs_cost, critical_difference
from duelsvm.evaluation.measurements import SHARES, Measurements
from duelsvm.evaluation.significance import win_draw_loss
from duelsvm.evaluation.verdict import beaten_on_folds, leaders, pair_level


def _embedded(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=160, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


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
    source = files("duelsvm.evaluation").joinpath("report.html").read_text("utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
    return template.render(
        verdict=comparison.verdict,
        metric=comparison.metric_name,
        others=[name for name in SHARES if name != metric],
        tables=tables,
        scores=scores,
        records=records,
        figures={caption: _embedded(figure) for caption, figure in figures.items()},
        record=comparison.record,
    )
