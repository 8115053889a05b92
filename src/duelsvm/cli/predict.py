"""``duelsvm predict``: a file of any length in, and CSV out, a chunk of rows at a time."""

import csv
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from typing import IO, NamedTuple

import numpy as np

from duelsvm.cli.console import check_output, printable
from duelsvm.core.arrays import Array, batches
from duelsvm.evaluation.reasons import Reason, Reasoner
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.model_file import load
from duelsvm.formats.output import inert, replacing
from duelsvm.formats.streaming import Chunk, ModelReader
from duelsvm.models.classifier import Classifier
from duelsvm.models.conformal import least_conformity, plausible_classes
from duelsvm.models.prediction import class_scores_of
from duelsvm.table.labels import class_number
from duelsvm.table.pipeline import unwrap
from duelsvm.training.progress import progress_bar

SCORES_AT_ONCE = 2**20
REASONS_IN_A_LIST = 3
REASON_HEADINGS = ("reason", "value", "typical", "share")
Record = tuple[object, ...]


class _Terminal:
    """Shows the control characters in labels and kept fields, which would act on a terminal."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file

    def write(self, text: str) -> int:
        return self._file.write(printable(text))


class _Wanted(NamedTuple):
    """What is written of each row, beside its prediction and its reasons."""

    ranked_class: int | None  # That class's probability is written, and the row's line.
    least_conformity: float | None  # of the classes in a set
    n_top: int
    proba: bool

    def headings(self, chunk: Chunk, classes: Array) -> list[str]:
        """Name the fields of `_records`."""
        headings = ["prediction", *map(inert, chunk.kept)]
        if self.ranked_class is not None:
            headings.insert(0, chunk.places.name)
        if self.least_conformity is not None:
            headings += ["set", "set_size"]
        for rank in range(1, self.n_top + 1):
            headings += [f"class_{rank}", f"score_{rank}"]
        return headings + [f"p_{label}" for label in classes[self.shown_classes]]

    @property
    def shown_classes(self) -> slice | list[int]:
        """The classes whose probabilities are written."""
        if self.proba:
            return slice(None)
        return [] if self.ranked_class is None else [self.ranked_class]


def run(
    model: str,
    data: str,
    output: str | None,
    proba: bool,
    top: int | None,
    reasons: int | None,
    rank: str | None,
    sets: float | None,
    keep: tuple[str, ...],
    n_jobs: int | None,
    reading: ReadOptions,
) -> None:
    """Run the command."""
    output = None if output == "-" else output
    check_output(output, model, data)
    whole = load(model)
    if (proba or rank is not None) and not hasattr(whole, "predict_proba"):
        raise ValueError(f"{model} has no probabilities. Train it with --probability.")

    reader = ModelReader(whole, keep)
    classifier = reader.classifier
    classifier._set_n_jobs(n_jobs)
    classes = classifier.classes_
    wanted = _Wanted(
        ranked_class=None if rank is None else class_number(rank, classes),
        least_conformity=sets and least_conformity(unwrap(whole).origin.quantiles, sets),
        n_top=min(top or 0, len(classes)),
        proba=proba,
    )
    chunks = reader.chunks(data, reading)
    if wanted.ranked_class is not None:
        chunks = reader.ranked(chunks, wanted.ranked_class)
        reasons = REASONS_IN_A_LIST if reasons is None else reasons
    n_reasons = min(reasons, len(reader.schema.output_columns())) if reasons else 0
    of_reasons = [f"{it}_{number + 1}" for number in range(n_reasons) for it in REASON_HEADINGS]

    shows_bar = bool(output) and sys.stderr.isatty()  # It would get in among printed records.
    with (
        replacing(output, text=True) if output else nullcontext(sys.stdout) as file,
        progress_bar(shows_bar, None, "Predicting", " rows", delay=1) as bar,
    ):
        writer = csv.writer(_Terminal(file) if file.isatty() else file, lineterminator="\n")
        for number, chunk in enumerate(chunks):
            if number == 0:  # Only now are the kept columns' own names known.
                writer.writerow(wanted.headings(chunk, classes) + of_reasons)
                reasoner = Reasoner(whole, chunk.encoded, rank) if n_reasons else None
            records = _records(classifier, chunk, wanted)
            if reasoner:
                found = reasoner.leading(chunk.encoded, n_reasons)
                records = (
                    record + _reason_fields(leading, n_reasons)
                    for record, leading in zip(records, found, strict=True)
                )
            writer.writerows(records)
            file.flush()  # for a program that waits for the answer
            bar.update(chunk.X.shape[0])


def _records(classifier: Classifier, chunk: Chunk, wanted: _Wanted) -> Iterator[Record]:
    """Give each row's prediction, its kept fields, and whatever else is wanted."""
    predictor = classifier._predictor
    names = np.array([inert(str(label)) for label in predictor.answers], object)
    needs_scores = wanted != _Wanted(None, None, 0, False)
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
        if wanted.ranked_class is not None:
            columns.insert(0, chunk.places[rows])
        if wanted.least_conformity is not None:
            sizes = plausible_classes(scores, wanted.least_conformity).sum(axis=1)
            columns += [_listed_sets(classifier.classes_, scores, sizes), sizes]
        if wanted.n_top:
            # The winner comes first, though LIBSVM's tie rule may choose one with a lower score.
            is_other = np.arange(scores.shape[1]) != winners[:, None]
            for ranked in np.lexsort((-scores, is_other))[:, : wanted.n_top].T:
                columns += [names[ranked], scores[np.arange(len(ranked)), ranked].tolist()]
        if needs_scores:
            columns += scores[:, wanted.shown_classes].T.tolist()
        yield from zip(*columns, strict=True)


def _listed_sets(classes: Array, probabilities: Array, sizes: Array) -> Iterator[str]:
    """Write each row's set of so many classes, the likeliest first."""
    orders = np.argsort(-probabilities, axis=1, kind="stable")
    for order, size in zip(orders, sizes, strict=True):
        yield inert("; ".join(map(str, classes[order[:size]])))


def _reason_fields(reasons: list[Reason], n_reasons: int) -> Record:
    """Give the fields of so many reasons. They are empty where a row has fewer."""
    fields = [inert(it) if isinstance(it, str) else it for reason in reasons for it in reason]
    padding = [""] * (len(REASON_HEADINGS) * (n_reasons - len(reasons)))
    return (*fields, *padding)
