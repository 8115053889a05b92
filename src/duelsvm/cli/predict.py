"""``duelsvm predict``: a file of any length in, and CSV out, a chunk of rows at a time."""

import csv
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from typing import IO

import numpy as np

from duelsvm.cli.console import check_output, printable
from duelsvm.core.arrays import batches
from duelsvm.evaluation.reasons import Reason, Reasoner
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.model_file import load
from duelsvm.formats.output import inert, replacing
from duelsvm.formats.streaming import Chunk, ModelReader
from duelsvm.models.classifier import Classifier
from duelsvm.models.prediction import class_scores_of
from duelsvm.training.progress import progress_bar

SCORES_AT_ONCE = 2**20
REASON_HEADINGS = ("reason", "value", "typical", "share")
Record = tuple[object, ...]


class _Terminal:
    """Shows the control characters in labels and kept fields, which would act on a terminal."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file

    def write(self, text: str) -> int:
        return self._file.write(printable(text))


def run(
    model: str,
    data: str,
    output: str | None,
    proba: bool,
    top: int | None,
    reasons: int | None,
    keep: tuple[str, ...],
    n_jobs: int | None,
    reading: ReadOptions,
) -> None:
    """Run the command."""
    output = None if output == "-" else output
    check_output(output, model, data)
    whole = load(model)
    if proba and not hasattr(whole, "predict_proba"):
        raise ValueError(f"{model} has no probabilities. Train it with --probability.")

    reader = ModelReader(whole, keep)
    classifier = reader.classifier
    classifier._set_n_jobs(n_jobs)
    n_top = min(top or 0, len(classifier.classes_))
    n_reasons = min(reasons, len(reader.schema.output_columns())) if reasons else 0
    chunks = reader.chunks(data, reading)

    headings = []
    for rank in range(1, n_top + 1):
        headings += [f"class_{rank}", f"score_{rank}"]
    if proba:
        headings += [f"p_{label}" for label in classifier.classes_]
    for rank in range(1, n_reasons + 1):
        headings += [f"{heading}_{rank}" for heading in REASON_HEADINGS]

    shows_bar = bool(output) and sys.stderr.isatty()  # It would get in among printed records.
    with (
        replacing(output, text=True) if output else nullcontext(sys.stdout) as file,
        progress_bar(shows_bar, None, "Predicting", " rows", delay=1) as bar,
    ):
        writer = csv.writer(_Terminal(file) if file.isatty() else file, lineterminator="\n")
        for number, chunk in enumerate(chunks):
            if number == 0:  # Only now are the kept columns' own names known.
                writer.writerow(["prediction", *map(inert, chunk.kept), *headings])
                reasoner = Reasoner(whole, chunk.encoded) if n_reasons else None
            records = _records(classifier, chunk, n_top, proba)
            if reasoner:
                found = reasoner.leading(chunk.encoded, n_reasons)
                records = (
                    record + _reason_fields(leading, n_reasons)
                    for record, leading in zip(records, found, strict=True)
                )
            writer.writerows(records)
            file.flush()  # for a program that waits for the answer
            bar.update(chunk.X.shape[0])


def _records(classifier: Classifier, chunk: Chunk, n_top: int, proba: bool) -> Iterator[Record]:
    """Give each row's prediction, its kept fields, its leading classes and its probabilities."""
    predictor = classifier._predictor
    names = np.array([inert(str(label)) for label in predictor.answers], object)
    needs_scores = proba or n_top > 0
    n_rows = chunk.X.shape[0]
    step = max(1, SCORES_AT_ONCE // len(names)) if needs_scores else n_rows
    for rows in batches(n_rows, step):
        X = classifier._check_rows(chunk.X[rows])
        winners = predictor.winners(X)
        columns = [names[winners], *(map(inert, column[rows]) for column in chunk.kept.values())]
        if needs_scores and hasattr(classifier, "predict_proba"):
            scores = predictor.probabilities(X)
        elif needs_scores:
            scores = class_scores_of(predictor, len(classifier.classes_), X)
        if n_top:
            # The winner comes first, though LIBSVM's tie rule may choose one with a lower score.
            is_other = np.arange(scores.shape[1]) != winners[:, None]
            for ranked in np.lexsort((-scores, is_other))[:, :n_top].T:
                columns += [names[ranked], scores[np.arange(len(ranked)), ranked].tolist()]
        if proba:
            columns += scores.T.tolist()
        yield from zip(*columns, strict=True)


def _reason_fields(reasons: list[Reason], n_reasons: int) -> Record:
    """Give the fields of so many reasons. They are empty where a row has fewer."""
    fields = [inert(it) if isinstance(it, str) else it for reason in reasons for it in reason]
    padding = [""] * (len(REASON_HEADINGS) * (n_reasons - len(reasons)))
    return (*fields, *padding)
