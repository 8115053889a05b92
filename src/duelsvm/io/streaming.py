"""Reading a file for a trained model, a bounded chunk at a time."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.pipeline import Pipeline

from duelsvm.core.arrays import Array, Matrix
from duelsvm.estimators.imported import ImportedSVC
from duelsvm.estimators.inputs import resized
from duelsvm.io.data.cells import as_numbers, as_text, listed, match_names, parse_number
from duelsvm.io.data.decimals import ambiguous
from duelsvm.io.data.labels import Notify
from duelsvm.io.data.layout import ReadOptions
from duelsvm.io.data.libsvm_data import LibsvmFile
from duelsvm.io.data.missing import blanked
from duelsvm.io.data.sources import open_source
from duelsvm.io.data.tables import CHUNK_CELLS, Table
from duelsvm.io.encoders import Encoder, SparseEncoder, TableEncoder
from duelsvm.io.ranges import RangeWatch
from duelsvm.io.scaler_steps import ScalerSteps
from duelsvm.io.training_data import find_columns

_NOTICES = {
    "blank": "{:,} record(s) had only empty cells. Each still has a prediction.",
    "empty": "Filled {:,} empty cell(s) with the values learned in training.",
    "unknown": "{:,} cell(s) held a category that training never saw; it counts as none of them.",
    "outside": "Ignored {:,} value(s) at indices that the training file did not have.",
}


class Chunk(NamedTuple):
    """Encoded rows, their labels if those were asked for, and columns kept as written."""

    X: Matrix
    labels: Array
    kept: dict[str, Array]


def _as_stored(column: pd.Series) -> Array:
    """Give typed values as text that loses nothing."""
    values = column.to_numpy(None if column.dtype.kind == "f" else object)
    cells = [str(value.tolist() if isinstance(value, np.ndarray) else value) for value in values]
    return np.where(column.isna(), "", np.array(cells, object))


def _check_points(table: Table, encoder: TableEncoder, own: dict[str, str]) -> None:
    """Refuse 2.500 where nothing shows its mark, and training's values were nearer to 2500."""
    for name, median in zip(encoder.numbers_, encoder.medians_, strict=False):
        cells = table.doubtful.get(own[name], [])
        if cells and all(abs(parse_number(c, ".") or 0) * 1000**0.5 < abs(median) for c in cells):
            raise ambiguous(cells[0])


def split_model(model: Any) -> tuple[Any, Any]:
    """Give a model's encoder or scalers, if it has any, and its classifier."""
    if not isinstance(model, Pipeline):
        return None, model
    return model[0] if isinstance(model[0], Encoder) else ScalerSteps(model), model[-1]


class Feed:
    """Turns files into input for one model."""

    def __init__(
        self,
        model: Any,
        keep: Collection[str] = (),
        target: str | None = None,
        labelled: bool = False,
    ) -> None:
        self.encoder, self.classifier = split_model(model)
        self.keep, self.target, self.labelled = keep, target, labelled
        self.tally: Counter[str] = Counter()

    @property
    def _width(self) -> int:
        if isinstance(self.encoder, TableEncoder):
            return len(self.encoder.columns_)
        return int(self.encoder.width_ if self.encoder else self.classifier.n_features_in_)

    @property
    def names(self) -> list[str]:
        """List the columns that the model looks for, if it knows them by name."""
        if isinstance(self.encoder, TableEncoder):
            return self.encoder.columns_ if self.encoder.has_names_ else []
        return list(getattr(self.encoder or self.classifier, "feature_names_in_", []))

    def _finished(self, X: Matrix) -> Matrix:
        """Pass plain numbers through the encoder, or give them the names that the model expects."""
        if self.encoder:
            return self.encoder.transform(X)
        if self.names:
            return pd.DataFrame(X.toarray() if sp.issparse(X) else X, columns=self.names)
        return X

    def _from_libsvm(self, file: LibsvmFile) -> Iterator[Chunk]:
        if self.keep or self.target:
            raise ValueError("it is in LIBSVM's format, which has no named columns.")
        first = getattr(self.encoder or self.classifier, "first_index", 1)
        for X, labels in file.chunks():
            inside = resized(X, max(X.shape[1], first + 1))[:, first:]
            if not isinstance(self.classifier, ImportedSVC):
                inside = resized(inside, self._width)
            self.tally["outside"] += X.nnz - inside.nnz
            stays_sparse = isinstance(self.encoder, SparseEncoder) and not len(self.encoder.centre_)
            step = len(labels) if stays_sparse else max(16, CHUNK_CELLS // self._width)
            for at in range(0, len(labels), step):
                yield Chunk(self._finished(inside[at : at + step]), labels[at : at + step], {})

    def _locate(self, table: Table, target: str | None) -> tuple[list[str], str | None]:
        """Give the table's columns for the model's features, in order, and for its target."""
        present = table.columns
        if isinstance(self.encoder, TableEncoder):
            index = table.index_columns if self.encoder.has_names_ else []
            found = self.encoder.locate(present + index, table.has_header)
            features = [found[name] for name in self.encoder.columns_]
            target = target or found.get(self.encoder.target_ or "")
        elif self.names and table.has_header:
            found = match_names(self.names, present)
            if missing := [name for name in self.names if name not in found]:
                raise ValueError(f"the model needs the missing column(s) {listed(missing)}.")
            features = list(found.values())
        else:
            features = [name for name in present if name not in (target, table.row_names)]
            if len(features) - self._width not in (0, target is None):
                raise ValueError(
                    f"it has {len(present)} columns, but the model takes {self._width} features."
                )
            features = features[: self._width]
        used = {*features, table.row_names}
        others = [name for name in present if name not in used]
        knows_target = isinstance(self.encoder, TableEncoder) and self.encoder.target_
        return features, target or (others[-1] if others and not knows_target else None)

    def _from_table(self, table: Table) -> Iterator[Chunk]:
        columns = table.columns + table.index_columns
        keep = find_columns(self.keep, columns, "--keep")
        asked = find_columns([self.target], columns, "--target")[0] if self.target else None
        features, target = self._locate(table, asked)
        if self.labelled and target is None:
            raise ValueError("it lacks the column of true labels. Name it with --target.")
        encoder = self.encoder if isinstance(self.encoder, TableEncoder) else None
        text, n_rows = {*keep, target}, table.chunk_rows
        if encoder:
            own = dict(zip(encoder.columns_, features, strict=True))
            text |= {own[name] for name in (*encoder.categories_, *encoder.dates_)}
            _check_points(table, encoder, own)
            n_rows = max(16, min(n_rows, CHUNK_CELLS // max(1, len(encoder.centre_))))
        written = _as_stored if table.is_typed else as_text
        for frame in table.chunks(set(filter(None, text)), n_rows):
            is_blank = frame[table.columns].isna().to_numpy().all(axis=1)
            if not self.labelled:
                self.tally["blank"] += int(is_blank.sum())
            elif is_blank.any():
                frame = frame[~is_blank]
            if encoder:
                renamed = frame[features].set_axis(encoder.columns_, axis=1)
                X = encoder.encode(renamed, table.decimal, self.tally)
            else:
                X = as_numbers(frame[features], table.decimal)
                if np.isnan(X).any():
                    line = frame.index[np.isnan(X).any(axis=1)][0]
                    raise ValueError(
                        f"{frame.index.name} {line} has an empty cell; this model fills none."
                    )
                X = self._finished(X) if len(X) else X
            labels = np.empty(0)
            if self.labelled:
                words = encoder.missing if encoder else ()
                labels = as_text(blanked(frame[[target]], words, table.decimal)[target])
            yield Chunk(X, labels, {name: written(frame[name]) for name in keep})

    def chunks(self, spec: str, options: ReadOptions, notify: Notify) -> Iterator[Chunk]:
        """Read a file, and at its end tell of what was filled or ignored."""
        n_rows, watch = 0, RangeWatch(self.encoder) if isinstance(self.encoder, Encoder) else None
        with open_source(spec, options, self.names) as source:
            for chunk in (
                self._from_libsvm(source)
                if isinstance(source, LibsvmFile)
                else self._from_table(source)
            ):
                n_rows += chunk.X.shape[0]
                if chunk.X.shape[0]:
                    if watch:
                        watch.add(chunk.X)
                    yield chunk
            if not n_rows:
                raise ValueError("it has no rows.")
        for kind, count in (+self.tally).items():
            notify(_NOTICES[kind].format(count))
        for warning in watch.warnings() if watch else ():
            notify(warning)
