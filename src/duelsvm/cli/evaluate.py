"""``duelsvm evaluate``."""

import logging
from typing import Any

from duelsvm.cli import options as shared
from duelsvm.cli.console import (
    check_output,
    listener,
    show,
    show_facts,
    show_json,
    write_figure,
)
from duelsvm.cli.description import describe
from duelsvm.evaluation.evaluate import score_table
from duelsvm.formats.model_file import load

logger = logging.getLogger(__name__)

LINES_SHOWN = 30


def _refusal_lines(results: dict[str, Any]) -> dict[str, str]:
    n_strangers, lines = results["strangers"], {}
    if n_known := results["rows"] - n_strangers:
        lines["Known refused"] = f"{results['known_refused']:.2%} of {n_known:,} rows"
        lines["Known mistaken"] = f"{results['known_mistaken']:.2%}, for another class"
    accepted = f"{results['strangers_accepted']:.2%} of {n_strangers:,} rows"
    return lines | {"Strangers accepted": accepted if n_strangers else "there are no strangers"}


def _show_importance(points: dict[str, float], margins: dict[str, float]) -> None:
    if max(points.values()) > 1e-12:
        show("\nImportance: points of balanced accuracy lost by shuffling a column")
        lines = {name: f"{100 * loss:6.2f}" for name, loss in points.items()}
    else:
        show("\nNo single column matters to the accuracy.")
        show("Importance: the true class's lead in the scores that is lost by shuffling a column")
        lines = {
            name: f"{margins[name]:.2g}" for name in sorted(margins, key=lambda it: -margins[it])
        }
    show_facts(dict(list(lines.items())[:LINES_SHOWN]))


def _score_lines(results: dict[str, Any], metrics: list[Any]) -> dict[str, str]:
    def line(key: str, form: str, value: float | None = None) -> str:
        low, high = results["intervals"][key]
        text = format(results[key] if value is None else value, form)
        return text + f" (95% interval {low:{form}} to {high:{form}})" * bool(low == low)

    lines = {
        "Balanced accuracy": line("balanced_accuracy", ".2%"),
        "Macro F1": line("f1_macro", ".2%"),
    }
    if "cost" in results:
        lines["Mean cost"] = (
            f"{line('cost', '.4f')}; the best constant answer, "
            f"{results['cost_baseline_answer']!r}, costs {results['cost_baseline']:.4f}"
        )
    sampled = f", on {results['scored_rows']:,} of the rows" * (
        results["scored_rows"] < results["rows"]
    )
    for name, key in {"Log-loss": "log_loss", "AUC": "auc"}.items():
        lines |= {name: line(key, ".4f") + sampled} if key in results else {}
    for metric in metrics:
        lines[metric.words] = line(metric.name, ".4f", results["scores"][metric.name]) + sampled
    return lines


def _show(results: dict[str, Any], classes: Any, metrics: list[Any]) -> None:
    n_rows = results["rows"]
    rows = f"{round(results['accuracy'] * n_rows):,} of {n_rows:,} rows"
    if results["weight"]:
        rows = f"{n_rows:,} rows; every score is weighted by {results['weight']!r}"
    low, high = results["intervals"]["accuracy"]
    show_facts(
        {
            "Accuracy": f"{results['accuracy']:.2%} ({rows}); 95% interval {low:.2%} to {high:.2%}",
            **_score_lines(results, metrics),
            "Baseline": f"{results['baseline']:.2%} accuracy, by always answering the commonest "
            f"class, {classes['rows'].idxmax()!r}",
        }
        | (_refusal_lines(results) if "strangers" in results else {})
        | ({"Advice": results["advice"]} if results["advice"] else {})
    )
    show()
    if len(classes) > LINES_SHOWN:
        show(f"The {LINES_SHOWN} of {len(classes)} classes with the lowest recall:")
        classes = classes.nsmallest(LINES_SHOWN, "recall")
    table = classes.rename(columns={"f1": "F1"}).reset_index()
    show(table.to_string(index=False, float_format="{:.1%}".format, na_rep="-"))
    if "importance" in results:
        _show_importance(results["importance"], results["margin_importance"])


def run(
    model: str,
    data: str,
    target: str | None,
    weight: str | None,
    scoring: tuple[str, ...],
    report: str | None,
    importance: bool,
    plot: str | None,
    as_json: bool,
    n_jobs: int | None,
    **options: Any,
) -> None:
    """Run the command."""
    check_output(plot, [model, data], figure=True)
    check_output(report, [model, data, *filter(None, [plot])])

    read_options = shared.take_read_options(options)
    results, classes, counts, metrics, held_out = score_table(
        whole := load(model),
        data,
        read_options,
        listener(),
        target=target,
        weight=weight,
        scoring=list(map(shared.checked_scorer, scoring)),
        keeps_rows=bool(report),
        importance=importance,
        n_jobs=n_jobs,
    )
    if as_json:
        show_json(results)
    else:
        _show(results, classes, metrics)
    if report and held_out:
        from duelsvm.evaluation.reports import write_report

        is_sample = len(held_out.answers.labels) < results["rows"]
        some = "a sample " * is_sample
        source = f"They are {some}from {data}, which the model must not have been trained on."
        record = {"Command": shared.command_line()} | describe(whole)
        write_report([held_out], next(iter(metrics), None), source, record, report)
        logger.info(f"Wrote {report}.")
    if plot:
        from duelsvm.evaluation.plots import draw_confusion

        write_figure(draw_confusion(counts), plot)
