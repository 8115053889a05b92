"""Reading a file for a trained model, a bounded chunk at a time."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import resized
from duelsvm.formats.csv_header import Expected
from duelsvm.formats.csv_layout import ReadOptions, ambiguous
from duelsvm.formats.dataset import find_columns, row_weights
from duelsvm.formats.libsvm import LibsvmFile
from duelsvm.formats.sources import open_source
from duelsvm.formats.tables import CHUNK_FIELDS, EMPTY, Table
from duelsvm.table.intake import UNKNOWN_CATEGORIES, Intake
from duelsvm.table.pipeline import intake_of, unwrap
from duelsvm.table.values import as_text, blanked, is_quoted, match_names, parse_number

logger = logging.getLogger(__name__)

_NOTICES = {
    "blank": "{:,} record(s) had only empty cells. Each still has a prediction.",
    "empty": "Filled {:,} empty cell(s) with the values learned in training.",
    "unknown": UNKNOWN_CATEGORIES,
    "outside": "Ignored {:,} value(s) at indices that the training file did not have.",
}


class Chunk(NamedTuple):
    """Encoded rows, their labels if those were asked for, and columns kept as written."""

    X: Matrix
    labels: Array
    kept: dict[str, Array]
    weights: Array | None = None
    groups: Array | None = None
    encoded: Matrix | None = None
    """The rows as the first step gave them."""


def _as_stored(column: pd.Series) -> Array:
    """Give typed values as text that loses nothing."""
    values = column.to_numpy(None if column.dtype.kind == "f" else object)
    fields = [str(value.tolist() if isinstance(value, np.ndarray) else value) for value in values]
    return np.where(column.isna(), "", np.array(fields, object))


def _check_points(table: Table, intake: Intake, features: list[str]) -> None:
    """Refuse 2.500 where nothing shows its mark, and training's values were nearer to 2500."""
    for place, median in intake.typical_numbers().items():
        texts = table.doubtful.get(features[place], [])
        if texts and all(abs(parse_number(it, ".") or 0) * 1000**0.5 < abs(median) for it in texts):
            raise ambiguous(texts[0])


class ModelReader:
    """Turns files into input for one model's classifier."""

    def __init__(
        self,
        model: Any,
        keep: Collection[str] = (),
        target: str | None = None,
        labelled: bool = False,
        weight: str | None = None,
    ) -> None:
        self.whole = unwrap(model)
        self.intake, self.classifier = intake_of(self.whole), self.whole.classifier
        self.keep, self.target, self.labelled = keep, target, labelled
        self.weight = weight
        """The column of weights. Once a file is open, it is the one in use, if there is one."""
        self._tally: Counter[str] = Counter()

    def _expected(self) -> Expected:
        intake = self.intake
        # The header's later lines have a field for every column of the training file.
        columns = self.whole.steps[0][1].file_columns_ if intake.subheaders else []
        subheaders = [dict(zip(columns, line, strict=False)) for line in intake.subheaders]
        inputs = intake.inputs() if intake.text_places() else []
        words = [*intake.names, *(it.get("equals") for it in inputs), *self.classifier.classes_]
        has_quotes = any(is_quoted(str(word)) for word in words)
        return Expected(intake.names, intake.target, subheaders, has_quotes, not self.labelled)

    def _not_dates(self, features: list[str]) -> set[str]:
        """Name the table's columns that the model takes as numbers or categories."""
        dates = {it["column"] for it in self.intake.inputs() if "date" in it}
        pairs = zip(features, self.intake.names or features, strict=True)
        return {column for column, name in pairs if name not in dates}

    def _from_libsvm(self, file: LibsvmFile) -> Iterator[Chunk]:
        if self.keep or self.target or self.weight:
            raise ValueError("it is in LIBSVM's format, which has no named columns.")
        intake, first = self.intake, self.intake.first_index
        for X, labels in file.chunks():
            inside = resized(X, max(X.shape[1], first + 1))[:, first:]
            inside = inside if intake.takes_any_width else resized(inside, intake.width)
            self._tally["outside"] += X.nnz - inside.nnz
            step = len(labels) if intake.stays_sparse else max(16, CHUNK_FIELDS // intake.width)
            for at in range(0, len(labels), step):
                yield Chunk(intake.transform(inside[at : at + step]), labels[at : at + step], {})

    def _locate(self, table: Table, target: str | None) -> tuple[list[str], str | None]:
        """Give the table's columns for the model's features, in order, and for its target."""
        intake, by_name = self.intake, table.has_header
        present = table.columns + (table.index_columns if intake.names else [])
        features = intake.locate(present, by_name, target, table.row_names)
        if intake.target:
            return features, target or intake.find_target(present, by_name)
        used = {*features, table.row_names, self.weight}
        others = [name for name in table.columns if name not in used]
        return features, target or (others[-1] if others else None)

    def _from_table(self, table: Table) -> Iterator[Chunk]:
        columns, intake = table.columns + table.index_columns, self.intake
        keep = find_columns(self.keep, columns, "--keep")
        asked = find_columns([self.target], columns, "--target")[0] if self.target else None
        if self.weight:
            self.weight = find_columns([self.weight], columns, "--weight")[0]
        elif self.labelled:
            trained_with = match_names([intake.weight] if intake.weight else [], columns)
            self.weight = next(iter(trained_with.values()), table.weight)
        features, target = self._locate(table, asked)
        if self.labelled and target is None:
            raise ValueError("it lacks the column of true labels. Name it with --target.")
        _check_points(table, intake, features)
        grouping = list(
            match_names(
                [intake.groups] if intake.groups and self.labelled else [], columns
            ).values()
        )
        text = {*keep, *grouping, target, *(features[place] for place in intake.text_places())}
        n_rows = max(16, min(table.chunk_rows, CHUNK_FIELDS // max(1, intake.n_outputs)))
        written = _as_stored if table.is_typed else as_text
        not_dates = self._not_dates(features) if table.dates else ()
        for frame in table.chunks(set(filter(None, text)), n_rows):
            is_blank = frame[table.columns].isna().to_numpy().all(axis=1)
            if not self.labelled:
                self._tally["blank"] += int(is_blank.sum())
            elif is_blank.any():
                table.skipped.add(EMPTY, frame.index[is_blank])
                frame = frame[~is_blank]
            located = table.with_dates(frame[features], not_dates)
            X, labels = intake.encode(located, table.decimal, self._tally), np.empty(0)
            if self.labelled:
                labels = as_text(blanked(frame[[target]], intake.missing, table.decimal)[target])
            weights, groups = None, as_text(frame[grouping[0]]) if grouping else None
            if self.weight:  # A row with no label is skipped, and needs none.
                weights, has_label = np.zeros(len(frame)), labels != ""
                weights[has_label] = row_weights(frame[self.weight][has_label], table.decimal)
            yield Chunk(X, labels, {name: written(frame[name]) for name in keep}, weights, groups)

    def chunks(
        self,
        spec: str,
        options: ReadOptions,
    ) -> Iterator[Chunk]:
        """Read a file, and at its end tell of what was filled or ignored."""
        n_rows, watch = 0, self.intake.watch()
        with open_source(spec, options, self._expected()) as source:
            is_sparse = isinstance(source, LibsvmFile)
            read: Any = self._from_libsvm if is_sparse else self._from_table
            for chunk in read(source):
                n_rows += chunk.X.shape[0]
                if chunk.X.shape[0]:
                    if watch:
                        watch.add(chunk.X)
                    yield chunk._replace(X=self.whole.finish(chunk.X), encoded=chunk.X)
            if not n_rows:
                raise ValueError("it has no rows.")
        for notice in source.skipped.notices() if isinstance(source, Table) else ():
            logger.info(notice)
        for kind, count in (+self._tally).items():
            logger.info(_NOTICES[kind].format(count))
        for warning in watch.warnings() if watch else ():
            logger.warning(f"{warning}")
