"""Reading a file for a trained model, a bounded chunk at a time.

The model's `InputSchema` says which columns it needs, and encodes them. What had to be skipped,
filled or ignored is counted on the way, and is told at the file's end.
"""

import logging
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from duelsvm.core.arrays import Array, Matrix, batches
from duelsvm.core.sparse import resized, stacked
from duelsvm.formats.csv_layout import ReadOptions, ambiguous
from duelsvm.formats.dataset import find_columns, row_weights
from duelsvm.formats.libsvm import LibsvmFile
from duelsvm.formats.sources import open_source
from duelsvm.formats.tables import CHUNK_FIELDS, Expected, Table, rows_in_chunk
from duelsvm.table.labels import without_gaps
from duelsvm.table.pipeline import schema_of, unwrap
from duelsvm.table.unfamiliar import Watch
from duelsvm.table.values import as_text, blanked, is_quoted, match_names, parse_number

logger = logging.getLogger(__name__)

RANKED_AT_ONCE = 1000  # rows, so that the top of a list comes before the rest has its reasons
_NOTICES = {
    "blank": "{:,} record(s) had only empty cells. Each still has a prediction.",
    "outside": "Ignored {:,} value(s) at indices that the training file did not have.",
}


class Chunk(NamedTuple):
    """Some rows of a file. Each array has an entry for every row."""

    X: Matrix  # as the classifier takes them, after all of the model's steps
    encoded: Matrix  # as its first step gave them
    labels: Array  # text, with "" for no label; empty for a table that is not read as labelled
    kept: dict[str, Array]  # the columns that the user asked to keep, as text
    places: pd.Index  # where the user will find each row. Its name is "line" or "row".
    weights: Array | None = None
    groups: Array | None = None


class ModelReader:
    """Turns files into input for one model's classifier.

    `keep`, `target` and `weight` name columns as the user did. A `labelled` file must have labels,
    and its weights and groups are read too, if the model was trained with such columns.
    """

    def __init__(
        self,
        model: BaseEstimator,
        keep: Collection[str] = (),
        target: str | None = None,
        labelled: bool = False,
        weight: str | None = None,
    ) -> None:
        self._model = unwrap(model)
        self.schema = schema_of(self._model)
        self.classifier = self._model.classifier
        self.weight = weight  # Once a file is open, it is the column in use, if there is one.
        self._keep = keep
        self._target = target
        self._is_labelled = labelled
        self._tally: Counter[str] = Counter()

    def chunks(self, spec: str, options: ReadOptions) -> Iterator[Chunk]:
        """Read a file, and at its end tell of what was filled or ignored."""
        watch = self.schema.watch()
        has_rows = False
        with open_source(spec, options, self._expected()) as source:
            if isinstance(source, Table):
                chunks = self._from_table(source, watch)
            else:
                chunks = self._from_libsvm(source)
            for chunk in chunks:
                has_rows = True
                watch.add(chunk.encoded)
                yield chunk
            if not has_rows:
                raise ValueError("it has no rows.")

        for kind, count in self._tally.items():
            if count:
                logger.info(_NOTICES[kind].format(count))
        for warning in watch.warnings():
            logger.warning(warning)

    def ranked(self, chunks: Iterator[Chunk], class_number: int) -> Iterator[Chunk]:
        """Give the rows of all chunks again, with those likeliest to be of a class first."""
        chances = []
        held = []
        for chunk in chunks:
            chances.append(self.classifier.predict_proba(chunk.X)[:, class_number].copy())
            held.append(chunk._replace(X=None))  # Only the encoded rows need to stay in memory.
        encoded = stacked([chunk.encoded for chunk in held])
        places = held[0].places.append([chunk.places for chunk in held[1:]])
        kept = {name: stacked([chunk.kept[name] for chunk in held]) for name in held[0].kept}
        held.clear()

        order = np.argsort(-np.concatenate(chances), kind="stable")
        for batch in batches(len(order), RANKED_AT_ONCE):
            rows = order[batch]
            own = {name: column[rows] for name, column in kept.items()}
            yield Chunk(
                self._model.finish(encoded[rows]), encoded[rows], np.empty(0), own, places[rows]
            )

    def _expected(self) -> Expected:
        schema = self.schema
        columns = getattr(schema, "file_columns_", [])
        # The header's later lines have a field for every column of the training file.
        subheaders = [dict(zip(columns, line, strict=False)) for line in schema.subheaders_]
        categories = [it.get("equals") for it in schema.inputs()] if schema.text_places() else []
        words = [*schema.names, *categories, *self.classifier.classes_]
        has_quotes = any(is_quoted(str(word)) for word in words)
        text = [schema.names[place] for place in schema.text_places() if schema.names]
        # Bare numbers with words for their gaps still go by the file's decimal mark.
        spellings = getattr(schema, "spellings_", None) or {}
        bare = {name for name, it in spellings.items() if it.keys() <= {"gaps", "bounds"}}
        return Expected(
            schema.names,
            schema.target_,
            subheaders,
            has_quotes,
            is_answered=not self._is_labelled,
            named=[name for name in (*self._keep, self._target, self.weight) if name],
            text=[name for name in text if name not in bare],
            file_columns=columns,
            labels=list(map(str, self.classifier.classes_)),
        )

    def _from_libsvm(self, file: LibsvmFile) -> Iterator[Chunk]:
        if self._keep or self._target or self.weight:
            raise ValueError("it is in LIBSVM's format, which has no named columns.")
        schema = self.schema
        first = schema.first_index
        n_read = 0
        for written, labels in file.chunks():
            # Keep the indices that the training file had.
            X = resized(written, max(written.shape[1], first + 1))[:, first:]
            if not schema.takes_any_width:
                X = resized(X, schema.width)
            self._tally["outside"] += written.nnz - X.nnz

            places = pd.RangeIndex(n_read + 1, n_read + 1 + len(labels), name="row")
            n_read += len(labels)
            step = len(labels) if schema.stays_sparse else max(16, CHUNK_FIELDS // schema.width)
            for start in range(0, len(labels), step):
                rows = slice(start, start + step)
                encoded = schema.encode_matrix(X[rows])
                yield Chunk(self._model.finish(encoded), encoded, labels[rows], {}, places[rows])

    def _from_table(self, table: Table, watch: Watch) -> Iterator[Chunk]:
        schema = self.schema
        columns = table.names
        keep = find_columns(self._keep, columns, "keep")
        groups_column = _same_column(schema.groups_, columns) if self._is_labelled else None
        if self.weight:
            self.weight = find_columns([self.weight], columns, "weight")[0]
        elif self._is_labelled:
            self.weight = _same_column(schema.weight_, columns) or table.weight
        features, target = self._locate(table)
        if self._is_labelled and target is None:
            raise ValueError("it lacks the column of true labels. Name it with `target`.")
        self._check_points(table, features)

        # Work out how to read them.
        text_features = [features[place] for place in schema.text_places()]
        as_written = {name for name in (*keep, *text_features, groups_column, target) if name}
        not_dates = self._not_dates(features) if table.dates else ()
        keep_as_text = _as_stored if table.is_typed else as_text
        n_rows = rows_in_chunk(max(len(table.columns), schema.n_outputs))

        for frame in table.chunks(as_written, n_rows):
            # Only a labelled file's empty rows go, as predictions must stay in step with rows.
            is_empty = frame[table.columns].isna().to_numpy().all(axis=1)
            if not self._is_labelled:
                self._tally["blank"] += int(is_empty.sum())
            elif is_empty.any():
                table.skipped.add("row(s) of empty fields", frame.index[is_empty])
                frame = frame[~is_empty]
            if not len(frame):
                continue
            located = table.with_dates(frame[features], not_dates)
            encoded = schema.encode(located, table.decimal, watch)
            labels = np.empty(0)
            if self._is_labelled:
                labels = as_text(blanked(frame[[target]], schema.missing, table.decimal)[target])
                labels = without_gaps(labels, self.classifier.classes_)
            weights = None
            if self.weight:
                has_label = labels != ""  # A row with no label is skipped, and needs no weight.
                weights = np.zeros(len(frame))
                weights[has_label] = row_weights(frame[self.weight][has_label], table.decimal)
            groups = as_text(frame[groups_column]) if groups_column else None
            kept = {name: keep_as_text(frame[name]) for name in keep}
            X = self._model.finish(encoded)
            yield Chunk(X, encoded, labels, kept, frame.index, weights, groups)
        table.skipped.log()

    def _locate(self, table: Table) -> tuple[list[str], str | None]:
        """Give the table's columns for the model's features, in order, and for its target."""
        schema = self.schema
        target = find_columns([self._target], table.names, "target")[0] if self._target else None
        present = table.names if schema.names else table.columns
        features = schema.locate(present, table.has_header, target, table.row_names)
        if target:
            return features, target
        if schema.target_:
            return features, schema.find_target(present, table.has_header)
        # The model knows no target's name, so the labels are the last column that is left.
        used = {*features, table.row_names, self.weight}
        return features, next((name for name in table.columns[::-1] if name not in used), None)

    def _check_points(self, table: Table, features: list[str]) -> None:
        """Refuse 2.500 where nothing shows its mark, and training's values were nearer to 2500."""
        for place, median in self.schema.typical_numbers().items():
            fields = table.doubtful.get(features[place], [])
            sizes = [abs(parse_number(field, ".") or 0) for field in fields]
            # By ratio, a factor of √1000 is halfway between the two readings.
            if sizes and max(sizes) * 1000**0.5 < abs(median):
                raise ambiguous(fields[0])

    def _not_dates(self, features: list[str]) -> set[str]:
        """Name the table's columns that the model takes as numbers or categories."""
        dates = {it["column"] for it in self.schema.inputs() if "date" in it}
        pairs = zip(features, self.schema.names or features, strict=True)
        return {column for column, name in pairs if name not in dates}


def _same_column(name: str | None, columns: list[str]) -> str | None:
    """Find a column of the training file among a table's, if there was one and it is here."""
    return match_names([name], columns).get(name) if name else None


def _as_stored(column: pd.Series) -> Array:
    """Give typed values as text that loses nothing."""
    values = column.to_numpy(None if column.dtype.kind == "f" else object)
    fields = [str(value.tolist() if isinstance(value, np.ndarray) else value) for value in values]
    return np.where(column.isna(), "", np.array(fields, object))
