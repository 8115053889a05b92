"""``duelsvm evaluate``: a model's scores on a labelled file, for people or for scripts."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from duelsvm.cli.console import as_flags, check_output, show, show_facts, show_json, write_figure
from duelsvm.cli.summary import save_report
from duelsvm.core.arrays import Array
from duelsvm.evaluation.labelled_file import FileEvaluation, evaluate_file
from duelsvm.evaluation.predictions import Predictions
from duelsvm.evaluation.scores import Evaluation, Verdict, judge
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.model_file import load
from duelsvm.models.conformal import USUAL_COVERAGE, least_conformity, plausible_classes
from duelsvm.search.metrics import COST, Metric
from duelsvm.table.pipeline import Unwrapped, unwrap

LINES_SHOWN = 30
TRAINING_ROWS = (
    "The model was trained on these rows, or on many of them, so the scores flatter it. "
    "For intervals and a verdict, give it new rows.\n"
)


def _refusals(evaluation: Evaluation, unknown: str) -> dict[str, float]:
    """Give the shares of each kind of mistake, for a model that answers `unknown` to strangers."""
    pairs = evaluation.totals
    is_stranger = pairs.labels == unknown
    is_refused = pairs.predicted == unknown
    is_mistaken = ~is_refused & (pairs.predicted != pairs.labels)

    def share(is_counted: Array, among: Array) -> float:
        total = pairs.weights[among].sum()
        return float(pairs.weights[is_counted & among].sum() / total) if total else np.nan

    rows = evaluation.confusions.rows
    return {
        "strangers": sum(count for (true, _), count in rows.items() if true == unknown),
        "strangers_accepted": share(~is_refused, is_stranger),
        "known_refused": share(is_refused, ~is_stranger),
        "known_mistaken": share(is_mistaken, ~is_stranger),
    }


def _sets(predictions: Predictions, quantiles: list[float]) -> dict[str, float]:
    """Give the share of rows whose conformal set holds the true class, and the sets' mean size."""
    sets = plausible_classes(predictions.probabilities, least_conformity(quantiles, USUAL_COVERAGE))
    is_covered = (sets & (predictions.labels[:, None] == predictions.classes)).any(axis=1)
    return {
        "set_coverage": np.average(is_covered, weights=predictions.weights),
        "set_size": np.average(sets.sum(axis=1), weights=predictions.weights),
    }


def _results(found: FileEvaluation, verdict: Verdict, whole: Unwrapped) -> dict[str, Any]:
    """Give the fields of ``--json``, from which the lines for people are written too."""
    evaluation = found.evaluation
    classifier = whole.classifier
    counted = ("accuracy", "balanced_accuracy", "f1_macro")
    usual = {name: evaluation.score_by(Metric(name)) for name in counted}
    if classifier._named_costs:
        cost = Metric(COST, costs=classifier._named_costs)
        usual["cost"] = evaluation.score_by(cost).as_loss()
    if evaluation.predictions.has_probabilities and not hasattr(classifier, "unknown_label_"):
        usual["log_loss"] = evaluation.score_by(Metric("neg_log_loss")).as_loss()
        with suppress(ValueError):  # The rows are all of one class.
            usual["auc"] = evaluation.score_by(Metric("roc_auc_ovr"))
    asked = {metric.name: evaluation.score_by(metric) for metric in found.metrics}

    results: dict[str, Any] = {"training_rows": evaluation.is_of_training}
    results |= {name: score.value for name, score in usual.items()}
    results["baseline"] = usual["accuracy"].baseline
    if "cost" in usual:
        results["cost_baseline"] = usual["cost"].baseline
        results["cost_baseline_answer"] = evaluation.constant_answer(cost)
    results |= {
        "scores": {name: score.value for name, score in asked.items()},
        "intervals": {name: score.interval for name, score in (usual | asked).items()},
        "scored_rows": len(evaluation.predictions),
        "rows": evaluation.n_rows,
        "weight": found.weight,
        "classes": evaluation.by_class().to_dict("index"),
        "useful": verdict.is_useful,
        "verdict": verdict.words,
        "advice": as_flags(verdict.advice) if verdict.advice else None,
    }
    if hasattr(classifier, "unknown_label_"):
        results |= _refusals(evaluation, str(classifier.unknown_label_))
    elif whole.origin.quantiles and evaluation.predictions.has_probabilities:
        results |= _sets(evaluation.predictions, whole.origin.quantiles)
    if found.importance is not None:
        results |= found.importance.to_dict()
    return results


def _score_lines(results: dict[str, Any], found: FileEvaluation) -> dict[str, str]:
    def line(key: str, form: str) -> str:
        text = format(results["scores"].get(key, results.get(key)), form)
        low, high = results["intervals"][key]
        return text if np.isnan(low) else f"{text} (95% interval {low:{form}} to {high:{form}})"

    n_rows = results["rows"]
    rows = f"{round(results['accuracy'] * n_rows):,} of {n_rows:,} rows"
    if found.weight:
        rows = f"{n_rows:,} rows; every score is weighted by {found.weight!r}"
    low, high = results["intervals"]["accuracy"]
    interval = "" if np.isnan(low) else f"; 95% interval {low:.2%} to {high:.2%}"
    lines = {
        "Accuracy": f"{results['accuracy']:.2%} ({rows}){interval}",
        "Balanced accuracy": line("balanced_accuracy", ".2%"),
        "Macro F1": line("f1_macro", ".2%"),
    }
    if "cost" in results:
        lines["Mean cost"] = (
            f"{line('cost', '.4f')}; the best constant answer, "
            f"{results['cost_baseline_answer']!r}, costs {results['cost_baseline']:.4f}"
        )

    n_sampled = results["scored_rows"]
    sampled = f", on {n_sampled:,} of the rows" if n_sampled < n_rows else ""
    for name, key in {"Log-loss": "log_loss", "AUC": "auc"}.items():
        if key in results:
            lines[name] = line(key, ".4f") + sampled
    for metric in found.metrics:
        lines[metric.words] = line(metric.name, ".4f")
        if found.evaluation.n_scored(metric) < n_rows:
            lines[metric.words] += sampled
    if "set_size" in results:
        lines[f"{USUAL_COVERAGE:.0%} sets"] = (
            f"hold the true class for {results['set_coverage']:.2%} of the rows, "
            f"and {results['set_size']:.2f} classes on average{sampled}"
        )

    commonest = found.evaluation.constant_answer(Metric("accuracy"))
    how = f"by always answering the commonest class, {commonest!r}"
    lines["Baseline"] = f"{results['baseline']:.2%} accuracy, {how}"

    if "strangers" in results:
        n_strangers = results["strangers"]
        if n_strangers < n_rows:
            lines["Known refused"] = (
                f"{results['known_refused']:.2%} of {n_rows - n_strangers:,} rows"
            )
            lines["Known mistaken"] = f"{results['known_mistaken']:.2%}, for another class"
        accepted = f"{results['strangers_accepted']:.2%} of {n_strangers:,} rows"
        lines["Strangers accepted"] = accepted if n_strangers else "there are no strangers"
    if results["verdict"]:
        lines["Verdict"] = results["verdict"]
    if results["advice"]:
        lines["Advice"] = results["advice"]
    return lines


def _with_interval(share: float, low: float, high: float) -> str:
    if np.isnan(share):
        return "-"
    return f"{share:.1%}" if np.isnan(low) else f"{share:.1%} ({low:.1%} to {high:.1%})"


def _show_classes(classes: pd.DataFrame) -> None:
    show()
    if len(classes) > LINES_SHOWN:
        show(f"The {LINES_SHOWN} of {len(classes)} classes with the lowest recall:")
        classes = classes.nsmallest(LINES_SHOWN, "recall")
    table = classes[["rows"]].copy()
    for kind, title in {"recall": "recall", "precision": "precision", "f1": "F1"}.items():
        figures = classes[[kind, f"{kind}_low", f"{kind}_high"]].to_numpy()
        table[title] = [_with_interval(*row) for row in figures]
    show(table.rename_axis("class").reset_index().to_string(index=False))


def _show_importance(losses: pd.DataFrame) -> None:
    if losses["importance"].max() > 1e-12:
        show("\nImportance: points of balanced accuracy lost by shuffling a column")
        leading = losses["importance"].head(LINES_SHOWN)
        show_facts({name: f"{100 * loss:6.2f}" for name, loss in leading.items()})
    else:
        show("\nNo single column matters to the accuracy.")
        show("Importance: the true class's lead in the scores that is lost by shuffling a column")
        leading = losses["margin_importance"].nlargest(LINES_SHOWN)
        show_facts({name: f"{loss:.2g}" for name, loss in leading.items()})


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
    reading: ReadOptions,
) -> None:
    """Run the command."""
    check_output(plot, model, data, figure=True)
    check_output(report, model, data, plot)
    whole = load(model)
    found = evaluate_file(
        whole,
        data,
        reading,
        target=target,
        weight=weight,
        scoring=scoring,
        importance=importance,
        for_report=bool(report),
        n_jobs=n_jobs,
        verbose=sys.stderr.isatty(),
    )
    verdict = judge(whole, [found.evaluation])
    results = _results(found, verdict, unwrap(whole))
    if as_json:
        show_json(results)
    else:
        if results["training_rows"]:
            show(TRAINING_ROWS)
        show_facts(_score_lines(results, found))
        _show_classes(pd.DataFrame.from_dict(results["classes"], "index"))
        if found.importance is not None:
            _show_importance(found.importance)

    if report and found.for_report:
        is_sample = found.for_report.n_rows < found.evaluation.n_rows
        rows = "a sample from" if is_sample else "from"
        source = f"They are {rows} {data}."
        save_report(whole, found.for_report, verdict, source, report)
    if plot:
        from duelsvm.evaluation.plots import draw_confusion

        write_figure(draw_confusion(found.evaluation.confusions.matrix()), plot)
