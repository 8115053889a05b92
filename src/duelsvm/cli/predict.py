"""``duelsvm predict``."""

import csv
import sys
from contextlib import nullcontext
from typing import Any

import click
import cloup

from duelsvm.cli import options as shared
from duelsvm.cli.console import check_output, listener


@cloup.command()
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
@click.option(
    "--reasons",
    metavar="K",
    type=click.IntRange(1),
    help="Add the K columns that most pushed each row to its class.",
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
    reasons: int | None,
    keep: tuple[str, ...],
    n_jobs: int | None,
    **options: Any,
) -> None:
    """Write a prediction for each row, as CSV.

    The data is streamed, so any size works. Lines from a pipe are answered as they arrive, so
    another program can keep the command running.
    """
    output = None if output == "-" else output
    check_output(output, [model, data])

    from duelsvm.io.atomic import replacing
    from duelsvm.io.model.model_file import load
    from duelsvm.workflow.prediction import Columns, predict_table

    whole, columns = load(model), Columns(keep, top or 0, proba, reasons or 0)
    if proba and not hasattr(whole, "predict_proba"):
        raise ValueError(f"{model} has no probabilities. Train it with --probability.")
    watcher = listener() if output else listener()._replace(shows_progress=False)
    batches = predict_table(
        whole, data, shared.take_read_options(options), columns, watcher, n_jobs
    )
    with replacing(output, text=True) if output else nullcontext(sys.stdout) as file:
        writer = csv.writer(file, lineterminator="\n")
        for records in batches:
            writer.writerows(records)
            file.flush()  # for a program that waits for the answer
