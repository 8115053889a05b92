"""``duelsvm evaluate``."""

from collections import Counter
from typing import Any

import click

from duelsvm.cli import options as shared
from duelsvm.cli.console import (
    check_output,
    counted,
    notify,
    show,
    show_facts,
    shows_progress,
    write_figure,
)
from duelsvm.cli.results import show_json

LINES_SHOWN = 30


def _with_known_labels(pairs: Any, classes: list[str], data: str, refusal: str | None) -> Any:
    """Drop the rows with no label, and spell the others' as the model answers them."""
    from duelsvm.estimators.inputs import MAX_CLASSES
    from duelsvm.evaluation.class_scores import as_classes, near_match
    from duelsvm.io.data.cells import listed

    if n_unlabelled := sum(count for (true, _), count in pairs.items() if not true):
        notify(f"Skipped {n_unlabelled:,} row(s) with no label.")
    labels = {true for true, _ in pairs} - {""}
    known = as_classes(labels, classes)
    unknown = sorted(labels - known.keys())
    hint = near_match(unknown, classes)
    if refusal is not None:
        known |= dict.fromkeys(unknown, refusal)
        if unknown:
            notify(f"The model never saw the label(s) {listed(unknown)}: they are strangers.{hint}")
    elif len(unknown) == len(labels) or len(unknown) > MAX_CLASSES:
        raise ValueError(
            f"{data}: its labels ({listed(unknown) or 'none'}) are not the model's classes "
            f"({listed(classes)}).{hint or ' Is the right column the --target?'}"
        )
    elif unknown:
        notify(
            f"Warning: the model never saw the label(s) {listed(unknown)}; "
            f"they count as errors.{hint}"
        )
    respelled: Counter[tuple[str, str]] = Counter()
    for (true, predicted), count in pairs.items():
        if true:
            respelled[known.get(true, true), predicted] += count
    return respelled


def _own_columns(feed: Any) -> dict[str, Any]:
    """Give the features that each of the user's columns became."""
    from duelsvm.evaluation.importance import MAX_COLUMNS

    if hasattr(feed.encoder, "output_columns"):
        columns: dict[str, Any] = feed.encoder.output_columns()
    else:
        names = feed.names or [f"feature {k + 1}" for k in range(feed.classifier.n_features_in_)]
        columns = {name: [place] for place, name in enumerate(names)}
    if len(columns) > MAX_COLUMNS:
        raise ValueError(f"--importance takes up to {MAX_COLUMNS:,} columns, not {len(columns):,}.")
    return columns


def _importance(classifier: Any, sample: Any, columns: dict[str, Any]) -> dict[str, float]:
    import numpy as np
    import pandas as pd

    from duelsvm.evaluation.class_scores import as_classes
    from duelsvm.evaluation.importance import permutation_importance

    (X, labels), names = sample.rows(), getattr(classifier, "feature_names_in_", None)
    known = as_classes(set(labels), list(map(str, classifier.classes_)))
    labels = np.array([known.get(label, label) for label in labels])
    _, class_of, sizes = np.unique(labels, return_inverse=True, return_counts=True)

    def balanced_accuracy(rows: Any) -> float:
        predicted = classifier.predict(rows if names is None else pd.DataFrame(rows, columns=names))
        return float(np.mean(np.bincount(class_of, predicted.astype(str) == labels) / sizes))

    return permutation_importance(balanced_accuracy, X, columns, shows_progress())


def _refusal_lines(results: dict[str, Any]) -> dict[str, str]:
    n_strangers, lines = results["strangers"], {}
    if n_known := results["rows"] - n_strangers:
        lines["Known refused"] = f"{results['known_refused']:.2%} of {n_known:,} rows"
        lines["Known mistaken"] = f"{results['known_mistaken']:.2%}, for another class"
    accepted = f"{results['strangers_accepted']:.2%} of {n_strangers:,} rows"
    return lines | {"Strangers accepted": accepted if n_strangers else "there are no strangers"}


def _show(results: dict[str, Any], classes: Any) -> None:
    n_rows = results["rows"]
    n_right = round(results["accuracy"] * n_rows)
    show_facts(
        {
            "Accuracy": f"{results['accuracy']:.2%} ({n_right:,} of {n_rows:,} rows)",
            "Balanced accuracy": f"{results['balanced_accuracy']:.2%}",
            "Macro F1": f"{results['f1_macro']:.2%}",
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
    if losses := list(results.get("importance", {}).items()):
        show("\nImportance: points of balanced accuracy lost by shuffling a column")
        show_facts({name: f"{100 * loss:6.2f}" for name, loss in losses[:LINES_SHOWN]})


@click.command()
@click.argument("model")
@click.argument("data")
@shared.target
@click.option("--importance", is_flag=True, help="Rank the columns, by shuffling each in turn.")
@click.option("--plot", metavar="FILE", help="Plot the confusion matrix.")
@shared.as_json
@shared.jobs
@shared.reading
def evaluate(
    model: str,
    data: str,
    target: str | None,
    importance: bool,
    plot: str | None,
    as_json: bool,
    n_jobs: int | None,
    **options: Any,
) -> None:
    """Score a model on labelled rows."""
    check_output(plot, [model, data], figure=True)

    import numpy as np

    from duelsvm.estimators.queries import settings_of, use_threads
    from duelsvm.evaluation import class_scores
    from duelsvm.evaluation.advice import advise
    from duelsvm.evaluation.importance import RowSample
    from duelsvm.io.model.model_file import load
    from duelsvm.io.streaming import Feed

    feed = Feed(load(model), target=target, labelled=True)
    classifier = use_threads(feed.classifier, n_jobs)
    columns, sample = _own_columns(feed) if importance else {}, RowSample()
    pairs: Counter[tuple[str, str]] = Counter()
    for X, labels, _ in counted(feed.chunks(data, shared.take_read_options(options), notify)):
        pairs.update(zip(labels, map(str, classifier.predict(X)), strict=True))
        if importance:
            dense = X.toarray() if hasattr(X, "toarray") else np.asarray(X)
            sample.add(dense[labels != ""], labels[labels != ""])

    names = list(map(str, classifier.classes_))
    refusal = str(classifier.unknown_label_) if hasattr(classifier, "unknown_label_") else None
    pairs = _with_known_labels(pairs, names, data, refusal)
    counts = class_scores.confusion(pairs, names)
    scores, classes = class_scores.overall(counts), class_scores.by_class(counts)
    n_present = int(np.count_nonzero(classes["rows"]))
    is_balanced = settings_of(classifier).class_weight is not None
    beats_baseline = n_present == 1 or (
        scores["balanced_accuracy"] > 1 / n_present
        if is_balanced
        else scores["accuracy"] > scores["baseline"]
    )
    never_predicted = classes.index[classes["precision"].isna() & classes.index.isin(names)]
    results = scores | {
        "rows": classes["rows"].sum(),
        "classes": classes.to_dict("index"),
        "advice": advise(beats_baseline, list(never_predicted), is_balanced),
    }
    if refusal is not None:
        results |= class_scores.refusals(pairs, refusal)
    if importance:
        results["importance"] = _importance(classifier, sample, columns)
    if as_json:
        show_json(results)
    else:
        _show(results, classes)
    if plot:
        from duelsvm.evaluation.model_plots import draw_confusion

        write_figure(draw_confusion(counts), plot)
