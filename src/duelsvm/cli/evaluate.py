"""``duelsvm evaluate``."""

from collections import Counter
from typing import Any

import click

from duelsvm.cli import options as shared
from duelsvm.cli.console import check_output, notify, show, show_facts, write_figure

CLASSES_SHOWN = 30


def _as_classes(labels: set[str], classes: list[str]) -> dict[str, str]:
    """Match labels to a model's classes: as written or else, if it is unambiguous, as retyped."""
    from duelsvm.io.data.cells import name_key, parse_number

    def key(label: str) -> Any:
        number = parse_number(label, ".")
        return name_key(label) if number is None or number != number else number

    n_alike, by_key = Counter(map(key, classes)), {key(label): label for label in classes}
    retyped = {label: by_key[key(label)] for label in labels if n_alike[key(label)] == 1}
    return retyped | {label: label for label in classes}


def _confusion(pairs: Counter[tuple[str, str]], classes: list[str], data: str) -> Any:
    """Give the counts as a square frame, whose rows are the true classes."""
    import numpy as np
    import pandas as pd

    from duelsvm.estimators.inputs import MAX_CLASSES
    from duelsvm.io.data.cells import listed, reading_order

    if n_unlabelled := sum(count for (true, _), count in pairs.items() if not true):
        notify(f"Skipped {n_unlabelled:,} row(s) with no label.")
    labels = {true for true, _ in pairs} - {""}
    known = _as_classes(labels, classes)
    unknown = sorted(labels - known.keys())
    if len(unknown) == len(labels) or len(unknown) > MAX_CLASSES:
        raise ValueError(
            f"{data}: its labels ({listed(unknown) or 'none'}) are not the model's classes "
            f"({listed(classes)}). Is the right column the --target?"
        )
    if unknown:
        notify(
            f"Warning: the model never saw the label(s) {listed(unknown)}; they count as errors."
        )
    place = {label: number for number, label in enumerate(classes + unknown)}
    counts = np.zeros((len(place), len(place)), np.int64)
    for (true, predicted), count in pairs.items():
        if true:
            counts[place[known.get(true, true)], place[predicted]] += count
    order = reading_order(place)
    return pd.DataFrame(counts, list(place), list(place)).iloc[order, order]


def _show_scores(counts: Any) -> None:
    import numpy as np
    import pandas as pd

    right = pd.Series(np.diag(counts), counts.index)
    by_class = pd.DataFrame(
        {
            "rows": counts.sum(axis=1),
            "recall": right / counts.sum(axis=1),
            "precision": right / counts.sum(axis=0),
        }
    )
    by_class = by_class[by_class["rows"] > 0]
    n_right, n_rows = right.sum(), by_class["rows"].sum()
    show_facts(
        {
            "Accuracy": f"{n_right / n_rows:.2%} ({n_right:,} of {n_rows:,} rows)",
            "Balanced accuracy": f"{by_class['recall'].mean():.2%}",
        }
    )
    show()
    if len(by_class) > CLASSES_SHOWN:
        show(f"The {CLASSES_SHOWN} of {len(by_class)} classes with the lowest recall:")
        by_class = by_class.nsmallest(CLASSES_SHOWN, "recall")
    by_class = by_class.rename_axis("class").reset_index()
    show(by_class.to_string(index=False, float_format="{:.1%}".format, na_rep="-"))


@click.command()
@click.argument("model")
@click.argument("data")
@shared.target
@click.option("--plot", metavar="FILE", help="Plot the confusion matrix.")
@shared.jobs
@shared.reading
def evaluate(
    model: str, data: str, target: str | None, plot: str | None, n_jobs: int | None, **options: Any
) -> None:
    """Score a model on labelled rows."""
    check_output(plot, [model, data], figure=True)

    from duelsvm.io.model.model_file import load
    from duelsvm.io.streaming import Feed

    feed = Feed(load(model), target=target, labelled=True)
    classifier = feed.classifier.set_params(n_jobs=n_jobs or -1)
    pairs: Counter[tuple[str, str]] = Counter()
    for X, labels, _ in feed.chunks(data, shared.take_read_options(options), notify):
        pairs.update(zip(labels, map(str, classifier.predict(X)), strict=True))
    counts = _confusion(pairs, list(map(str, classifier.classes_)), data)
    _show_scores(counts)
    if plot:
        from duelsvm.evaluation.model_plots import draw_confusion

        write_figure(draw_confusion(counts), plot)
