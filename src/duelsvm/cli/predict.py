"""``duelsvm predict``."""

import csv
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from duelsvm.cli import options as shared
from duelsvm.cli.console import check_output, listener
from duelsvm.evaluation.reasons import Probe, Reason, Reasoner, as_matrix
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.model_file import load
from duelsvm.formats.output import inert, replacing
from duelsvm.formats.streaming import Chunk, ModelReader
from duelsvm.models.kernel_classifier import use_threads
from duelsvm.models.prediction import class_scores_of
from duelsvm.workflow.listener import Listener

# Predicting a file of any length, as records that a spreadsheet can open.


SCORES_AT_ONCE = 2**20
REASON_HEADINGS = ("reason", "value", "typical", "share")


class Columns(NamedTuple):
    """What to write beside each prediction."""

    keep: Collection[str] = ()
    top: int = 0
    probabilities: bool = False
    reasons: int = 0


def _records(classifier: Any, chunk: Chunk, top: int, with_probabilities: bool) -> Iterator[Any]:
    predictor, n_rows = classifier._predictor, chunk.X.shape[0]
    names = np.array([inert(str(label)) for label in predictor.answers], object)
    grade = (
        predictor.probabilities
        if hasattr(classifier, "predict_proba")
        else partial(class_scores_of, predictor, len(classifier.classes_))
    )
    step = max(1, SCORES_AT_ONCE // len(names)) if with_probabilities or top else n_rows
    for start in range(0, n_rows, step):
        rows, extra = slice(start, start + step), []
        X = classifier._check_rows(chunk.X[rows])
        winners = predictor.winners(X)
        if with_probabilities or top:
            scores = grade(X)
        if top:
            # LIBSVM's tie rule may choose a class that is not the best graded.
            is_other = np.arange(scores.shape[1]) != winners[:, None]
            for ranked in np.lexsort((-scores, is_other))[:, :top].T:
                extra += [names[ranked], scores[np.arange(len(ranked)), ranked].tolist()]
        kept = [map(inert, column[rows]) for column in chunk.kept.values()]
        shares = scores.T.tolist() if with_probabilities else []
        yield from zip(names[winners], *kept, *extra, *shares, strict=True)


def _with_reasons(
    records: Iterable[Any], found: Iterable[list[Reason]], count: int
) -> Iterator[Any]:
    for record, reasons in zip(records, found, strict=True):
        fields = [inert(it) if isinstance(it, str) else it for reason in reasons for it in reason]
        yield [*record, *fields, *[""] * (count * len(Reason._fields) - len(fields))]


def predict_table(
    model: Any,
    data: str,
    options: ReadOptions,
    columns: Columns,
    listener: Listener,
    n_jobs: int | None = None,
) -> Iterator[Iterable[Any]]:
    """Give batches of records, of which the first is the header."""
    reader = ModelReader(model, columns.keep)
    classifier = use_threads(reader.classifier, n_jobs)
    top = min(columns.top, len(classifier.classes_))
    ranks = [f"{what}_{rank}" for rank in range(1, top + 1) for what in ("class", "score")]
    shares = [f"p_{label}" for label in classifier.classes_ if columns.probabilities]
    n_reasons = columns.reasons and min(columns.reasons, len(reader.intake.output_columns()))
    whys = [f"{what}_{rank + 1}" for rank in range(n_reasons) for what in REASON_HEADINGS]
    for number, chunk in enumerate(
        listener.counted(
            reader.chunks(
                data,
                options,
            )
        )
    ):
        if number == 0:
            yield [["prediction", *map(inert, chunk.kept), *ranks, *shares, *whys]]
            reasoner = Reasoner(Probe(model), as_matrix(chunk.encoded)) if n_reasons else None
        records = _records(classifier, chunk, top, columns.probabilities)
        if reasoner:
            records = _with_reasons(
                records, reasoner.leading(as_matrix(chunk.encoded), n_reasons), n_reasons
            )
        yield records


def run(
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
    """Run the command."""
    output = None if output == "-" else output
    check_output(output, [model, data])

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
