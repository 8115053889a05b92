"""A labelled file, read whole for training.

Some columns have a role: the labels, and any groups, times or weights. The others are the features,
which stay as they were written. It is the encoder that gives them their kinds.
"""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array, Matrix
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.libsvm import LibsvmFile, check_not_precomputed
from duelsvm.formats.sources import open_source
from duelsvm.formats.tables import Expected, Table, reading_progress
from duelsvm.models.targets import LABEL_NAMES, training_labels
from duelsvm.search.rows import Rows
from duelsvm.table import columns, dates, values
from duelsvm.table.encoder import DECIMAL_MARK, TableEncoder
from duelsvm.table.labels import loose_key
from duelsvm.table.sparse import SparseEncoder
from duelsvm.table.spelling import holds_dates
from duelsvm.table.values import as_text, listed, name_key

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Roles:
    """What the user said about the columns, each by its name or by its number from 1."""

    target: str | None = None
    groups: str | None = None
    time: str | None = None
    weight: str | None = None
    drop: Collection[str] = ()
    text: Collection[str] = ()
    words: Collection[str] = ()
    use: Collection[str] = ()
    missing: Collection[str] = ()
    date_format: str | None = None

    def expected(self) -> Expected:
        """Give the columns that they name, by which a reader may know the header."""
        singles = filter(None, (self.target, self.groups, self.time, self.weight))
        return Expected(named=(*singles, *self.drop, *self.text, *self.words, *self.use))


@dataclass(frozen=True)
class Dataset:
    """A file's rows, with their labels as text, and the unfitted encoder for their features."""

    rows: Rows
    encoder: TableEncoder | SparseEncoder
    uses: dict[str, str | None] = field(default_factory=dict)  # by column; None for the features
    file_columns: list[str] = field(default_factory=list)
    has_header: bool = False
    subheaders: tuple[tuple[str, ...], ...] = ()

    def teach_layout(self, encoder: TableEncoder | SparseEncoder) -> None:
        """Tell a fitted encoder how the file was laid out, so that it can read others like it."""
        if isinstance(encoder, TableEncoder):
            column_of = {use: name for name, use in self.uses.items()}
            encoder.target_ = column_of["labels"]
            encoder.weight_ = column_of.get("weight")
            encoder.groups_ = column_of.get("groups")
            encoder.file_columns_ = self.file_columns
            encoder.has_names_ = self.has_header
            encoder.subheaders_ = self.subheaders

    def column_uses(self, encoder: TableEncoder | SparseEncoder) -> dict[str, str]:
        """Say what became of each column, once an encoder has been fitted."""
        if not isinstance(encoder, TableEncoder):
            return {}
        return {name: use or encoder._column_uses[name] for name, use in self.uses.items()}


def read_dataset(spec: str, options: ReadOptions, roles: Roles) -> Dataset:
    """Read a labelled data set, telling of whatever is skipped or merged."""
    with open_source(spec, options, roles.expected()) as source:
        if isinstance(source, Table):
            return from_table(source, roles)
        X, labels = read_libsvm(source, roles)
        return from_libsvm(X, labels, pd.RangeIndex(1, 1 + len(labels), name="row"))


def read_libsvm(file: LibsvmFile, roles: Roles) -> tuple[Matrix, Array]:
    """Give the rows and labels of a file in LIBSVM's format, as they are written."""
    for option, value in vars(roles).items():
        if value:
            raise ValueError(f"it is in LIBSVM's format, so `{option}` does not apply.")
    X, labels = file.whole(reading_progress())
    check_not_precomputed(X)
    return X, labels


def from_libsvm(X: Matrix, labels: Array, places: pd.Index) -> Dataset:
    """Make a data set of the rows that have a label."""
    labels, has_label = training_labels(labels, tell=logger.info)
    first_index = int(X.indices.min(initial=1))
    rows = Rows.checked(X[has_label][:, first_index:], labels[has_label])
    return Dataset(replace(rows, places=places[has_label]), SparseEncoder(first_index=first_index))


def columns_as_written(table: Table, roles: Roles) -> list[str]:
    """Name the columns to read as text, even if they hold numbers."""
    text = find_columns(roles.text, table.names, "text")
    words = find_columns(roles.words, table.names, "words")
    sides = [name for role, name in _assign_roles(table, roles).items() if role != "weight"]
    return [*text, *words, *sides]


def from_table(table: Table, roles: Roles) -> Dataset:
    """Read all of an open table."""
    if roles.date_format is not None:
        dates.check_date_format(roles.date_format)
    text = find_columns(roles.text, table.names, "text")
    words = find_columns(roles.words, table.names, "words")
    use = find_columns(roles.use, table.columns, "use")
    column_of = _assign_roles(table, roles)

    uses = dict.fromkeys(table.index_columns, "left out: the stored index")
    if table.weight:
        uses[table.weight] = "left out: another column has the weights"
    uses |= dict.fromkeys(find_columns(roles.drop, table.names, "drop"), "left out: --drop")
    uses |= {name: role for role, name in column_of.items()}

    frame = table.whole(columns_as_written(table, roles))
    table.skipped.log()
    first = table.row_names
    is_free = first and first not in (*uses, *text, *words, *use)
    if first and is_free and columns.can_be_row_names(frame[first]):
        logger.info("Leaving out the first column: with no heading, it is taken for row names.")
        uses[first] = "left out: row names"
    features = [name for name in table.columns if name not in uses]
    if not features:
        raise ValueError("no feature columns are left.")

    encoder = TableEncoder(
        missing=tuple(roles.missing),
        date_format=roles.date_format,
        text=tuple(name for name in text if name in features),
        words=tuple(name for name in words if name in features),
        use=tuple(name for name in use if name in features),
    )
    X = _as_features(table, frame[features], [*text, *words])
    rows = _labelled(X, frame[list(column_of.values())], column_of, table, roles)

    # An index that pandas numbered by itself is nothing that the user put in the file.
    shown = {name: uses.get(name) for name in table.names}
    if "index" not in (*table.columns, *column_of.values()):
        shown.pop("index", None)
    in_file = [it for it in table.names if it in table.columns or it == column_of["labels"]]
    return Dataset(rows, encoder, shown, in_file, table.has_header, table.subheaders)


def _as_features(table: Table, frame: pd.DataFrame, text: Collection[str]) -> pd.DataFrame:
    """Give the feature columns with what only the file knows: its dates, and its decimal mark."""
    frame = table.with_dates(frame, text)
    # ARFF and Parquet store even names as categories, which the encoder would take for a wish.
    for name, column in frame.select_dtypes("category").items():
        if column.nunique() >= columns.MIN_ROWS_TO_JUDGE and column.nunique() >= column.count() / 2:
            plain = column.astype(object)
            if columns.holds_text(plain, table.decimal) and not holds_dates(plain):
                frame[name] = plain
    if table.decimal != ".":
        frame.attrs[DECIMAL_MARK] = table.decimal
    return frame


def _labelled(
    X: pd.DataFrame, side: pd.DataFrame, column_of: dict[str, str], table: Table, roles: Roles
) -> Rows:
    """Join the features to the labels, groups and weights of the side columns."""
    side = values.blanked(side, roles.missing, table.decimal)
    target = column_of["labels"]
    written = pd.Series(as_text(side[target]), name=target if table.has_header else None)
    advice = f" The target is {target!r}; choose another with `target`."
    labels, has_label = training_labels(written, X, tell=logger.info, advice=advice)
    if not has_label.all():
        X, side, labels = X[has_label], side[has_label], labels[has_label]

    groups = group_names = weights = None
    if "groups" in column_of:
        group_names = _group_names(side[column_of["groups"]], table.decimal)
        groups, _ = pd.factorize(group_names)
    if "time" in column_of:
        times = table.with_dates(side, ())[column_of["time"]]
        groups = _row_times(times, table.decimal, roles.date_format)
    if "weight" in column_of:
        weights = row_weights(side[column_of["weight"]], table.decimal)
        if not weights.any():
            raise ValueError(f"every weight in column {column_of['weight']!r} is 0.")
    rows = Rows.checked(X, labels, weights, groups, is_timed="time" in column_of)
    return replace(rows, places=X.index, group_names=group_names)


# Which column has which role


def find_columns(asked: Collection[str], present: list[str], option: str) -> list[str]:
    """Find the columns that an option names: by name, in a list with commas, or by number."""
    found = []
    for text in asked:
        names = [text] if values.match_names([text], present) else text.split(",")
        for name in names:
            match = values.match_names([name], present)
            unnamed = re.fullmatch(r"Unnamed: (\d+)", name)  # which the reader calls by its place
            if unnamed and not match:
                place_name = f"column {int(unnamed[1]) + 1}"
                match = {name: place_name} if place_name in present else {}
            if match:
                found.append(match[name])
            elif name.isdecimal() and 1 <= int(name) <= len(present):
                found.append(present[int(name) - 1])
            else:
                known = listed(present, 12)
                advice = " It has only one, so check `separator`." if len(present) == 1 else ""
                raise ValueError(f"`{option}` {name!r} is not among its columns: {known}.{advice}")
    return found


def _assign_roles(table: Table, roles: Roles) -> dict[str, str]:
    """Find the column of each role: "labels", and any of "groups", "time" and "weight"."""
    weight = roles.weight or table.weight
    asked = {"groups": roles.groups, "time": roles.time, "weight": weight, "target": roles.target}
    column_of: dict[str, str] = {}
    for option, name in asked.items():
        if name is None:
            continue
        column, *more = find_columns([name], table.names, option)
        if more:
            raise ValueError(f"`{option}` takes one column, and {name!r} names several.")
        for other, taken in column_of.items():
            if taken == column:
                raise ValueError(f"`{other}` and `{option}` both name the column {column!r}.")
        column_of[option] = column
    if roles.target is None:
        not_free = {*column_of.values(), *find_columns(roles.drop, table.names, "drop")}
        column_of["target"] = _last_column([it for it in table.columns if it not in not_free])
    column_of["labels"] = column_of.pop("target")
    return column_of


def _last_column(names: list[str]) -> str:
    """Give the default target, unless another column's name is likelier."""
    if len(names) < 2:
        raise ValueError("it needs two columns at least. If it has them, name the `separator`.")
    likely = [name for name in names if name_key(name) in LABEL_NAMES]
    if likely and name_key(names[-1]) not in (*LABEL_NAMES, "y"):
        raise ValueError(
            f"the labels may be in {likely[0]!r}, or in the last column, {names[-1]!r}. "
            "Say which with `target`."
        )
    return names[-1]


# The labels


def labelled_rows(labels: Array) -> Array:
    """Mark the rows that have a label, and tell of the others."""
    has_label: Array = labels != ""
    if not has_label.any():
        raise ValueError("it has no labelled rows.")
    if not has_label.all():
        logger.info(f"Skipped {np.count_nonzero(~has_label):,} row(s) with no label.")
    return has_label


# The columns that say how to split and weigh the rows


def _refuse(column: pd.Series, is_bad: Array, fault: str) -> None:
    if is_bad.any():
        raise ValueError(f"{values.place_of(column, int(is_bad.argmax()))}: {fault}.")


def _group_names(column: pd.Series, decimal: str) -> Array:
    """Give each row's group, as a number or as text in one spelling.

    Names that are alike are one group: to join two groups costs little, and to part one leaks.
    """
    names = as_text(column)
    _refuse(column, names == "", "the group is missing, and `groups` needs one for every row")
    codes, spellings = pd.factorize(names)
    return np.asarray(np.array([loose_key(name, decimal) for name in spellings], object)[codes])


def _row_times(column: pd.Series, decimal: str, date_format: str | None) -> Array:
    """Give each row's time: a number as it is, or a date as seconds."""
    _, is_word = values.numbers_and_words(column, decimal)
    if is_word.mean() > 0.5 or holds_dates(column, date_format):
        times = dates.as_seconds(column, date_format)
    else:
        times = values.as_numbers(column.to_frame(), decimal)[:, 0]
    _refuse(column, np.isnan(times), "the time is missing, and `time` needs one for every row")
    return times


def row_weights(column: pd.Series, decimal: str) -> Array:
    """Give each row's weight."""
    weights = values.as_numbers(column.to_frame(), decimal)[:, 0]
    _refuse(column, np.isnan(weights), "the weight is missing")
    _refuse(column, weights < 0, "the weight is negative")
    return weights
