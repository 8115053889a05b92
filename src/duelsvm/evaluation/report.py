"""A comparison as one self-contained HTML page."""

import base64
import io
from importlib.resources import files
from typing import Any

import jinja2
from matplotlib.figure import Figure

from duelsvm.evaluation.comparison_plots import accuracy_vs_cost, critical_difference
from duelsvm.evaluation.measurements import Measurements
from duelsvm.evaluation.significance import paired_t_test, win_draw_loss


def _embedded(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=160, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def render_report(comparison: Measurements) -> str:
    """Give the page. Names are escaped, and the figures are embedded."""
    folds, scores = comparison.folds, comparison.scores
    baseline = scores.columns[0]
    accuracies = dict(iter(folds.groupby(["dataset", "method"])["accuracy"]))
    tables: dict[Any, list[dict[str, Any]]] = {}
    for row in comparison.summary.to_dict("records"):
        dataset = row["dataset"]
        test = paired_t_test(accuracies[dataset, row["method"]], accuracies[dataset, baseline])
        is_best = row["accuracy"] >= scores.loc[dataset].max() - 1e-12
        tables.setdefault(dataset, []).append(row | {"mark": test.mark, "is_best": is_best})
    figures = {"Accuracy against prediction time": accuracy_vs_cost(comparison)}
    if min(scores.shape) > 1:
        figures = {
            "Mean ranks and the critical difference": critical_difference(comparison)
        } | figures
    source = files("duelsvm.evaluation").joinpath("report.html").read_text("utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
    return template.render(
        verdict=comparison.verdict,
        baseline=baseline,
        tables=tables,
        scores=scores,
        records=win_draw_loss(folds) if scores.shape[1] > 1 else None,
        figures={caption: _embedded(figure) for caption, figure in figures.items()},
        n_folds=folds["fold"].nunique(),
    )
