"""``duelsvm predict``."""

import csv
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import click

from duelsvm.cli import options as shared
from duelsvm.cli.console import check_output, counted, notify

SCORES_AT_ONCE = 2**20


def _records(classifier: Any, chunk: Any, proba: bool, top: int) -> Iterator[Any]:
    import numpy as np

    from duelsvm.estimators.queries import answers_of, grade_classes, predict_class_numbers
    from duelsvm.io.data.cells import inert

    names = np.array([inert(str(label)) for label in answers_of(classifier)], object)
    n_rows, has_probabilities = chunk.X.shape[0], hasattr(classifier, "predict_proba")
    step = max(1, SCORES_AT_ONCE // len(names)) if proba or top else n_rows
    for start in range(0, n_rows, step):
        rows = slice(start, start + step)
        X, extra = chunk.X[rows], []
        winners = predict_class_numbers(classifier, X)
        if proba or top:
            scores = (
                classifier.predict_proba(X) if has_probabilities else grade_classes(classifier, X)
            )
        if top:
            # LIBSVM's tie rule may choose a class that is not the best graded.
            is_other = np.arange(scores.shape[1]) != winners[:, None]
            for ranked in np.lexsort((-scores, is_other))[:, :top].T:
                extra += [names[ranked], scores[np.arange(len(ranked)), ranked].tolist()]
        kept = [map(inert, column[rows]) for column in chunk.kept.values()]
        yield from zip(
            names[winners], *kept, *extra, *(scores.T.tolist() if proba else []), strict=True
        )


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("-o", "--output", metavar="OUT.csv", help="[default: standard output]")
@click.option("--proba", is_flag=True, help="Add each class's probability.")
@click.option(
    "--top",
    metavar="K",
    type=click.IntRange(1),
    help="Add the K best classes, with their probabilities or else their scores.",
)
@click.option("--keep", metavar="COL", multiple=True, help="Copy columns beside the prediction.")
@shared.jobs
@shared.reading
def predict(
    model: str,
    data: str,
    output: str | None,
    proba: bool,
    top: int | None,
    keep: tuple[str, ...],
    n_jobs: int | None,
    **options: Any,
) -> None:
    """Write a prediction for each row, as CSV. The data is streamed, so any size works."""
    output = None if output == "-" else output
    check_output(output, [model, data])

    from duelsvm.estimators.queries import use_threads
    from duelsvm.io.atomic import replacing
    from duelsvm.io.data.cells import inert
    from duelsvm.io.model.model_file import load
    from duelsvm.io.streaming import Feed

    feed = Feed(load(model), keep)
    classifier = use_threads(feed.classifier, n_jobs)
    if proba and not hasattr(classifier, "predict_proba"):
        raise ValueError(f"{model} has no probabilities. Train it with --probability.")
    top = min(top or 0, len(classifier.classes_))
    ranks = [f"{what}_{rank}" for rank in range(1, top + 1) for what in ("class", "score")]
    chunks = feed.chunks(data, shared.take_read_options(options), notify)
    destination = replacing(output, text=True) if output else nullcontext(sys.stdout)
    with destination as file:
        writer = csv.writer(file, lineterminator="\n")
        for number, chunk in enumerate(counted(chunks) if output else chunks):
            if number == 0:
                classes = [f"p_{label}" for label in classifier.classes_ if proba]
                writer.writerow(["prediction", *map(inert, chunk.kept), *ranks, *classes])
            writer.writerows(_records(classifier, chunk, proba, top))
