"""``duelsvm predict``."""

import csv
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import click

from duelsvm.cli import options as shared
from duelsvm.cli.console import check_output, counted, notify

PROBABILITIES_AT_ONCE = 2**20


def _records(classifier: Any, chunk: Any, proba: bool) -> Iterator[Any]:
    import numpy as np

    from duelsvm.estimators.queries import predict_class_numbers
    from duelsvm.io.data.cells import inert

    names = np.array([inert(str(label)) for label in classifier.classes_], object)
    n_rows = chunk.X.shape[0]
    step = max(1, PROBABILITIES_AT_ONCE // len(names)) if proba else n_rows
    for start in range(0, n_rows, step):
        rows = slice(start, start + step)
        if proba:
            probabilities = classifier.predict_proba(chunk.X[rows])
            winners, extra = probabilities.argmax(axis=1), probabilities.T.tolist()
        else:
            winners, extra = predict_class_numbers(classifier, chunk.X[rows]), []
        kept = [map(inert, column[rows]) for column in chunk.kept.values()]
        yield from zip(names[winners], *kept, *extra, strict=True)


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("-o", "--output", metavar="OUT.csv", help="[default: standard output]")
@click.option("--proba", is_flag=True, help="Add each class's probability.")
@click.option("--keep", metavar="COL", multiple=True, help="Copy columns beside the prediction.")
@shared.jobs
@shared.reading
def predict(
    model: str,
    data: str,
    output: str | None,
    proba: bool,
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
    chunks = feed.chunks(data, shared.take_read_options(options), notify)
    destination = replacing(output, text=True) if output else nullcontext(sys.stdout)
    with destination as file:
        writer = csv.writer(file, lineterminator="\n")
        for number, chunk in enumerate(counted(chunks) if output else chunks):
            if number == 0:
                classes = [f"p_{label}" for label in classifier.classes_ if proba]
                writer.writerow(["prediction", *map(inert, chunk.kept), *classes])
            writer.writerows(_records(classifier, chunk, proba))
