"""A whole labelled data set, read for training."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from duelsvm.columns.dates import check_date_format
from duelsvm.columns.kinds import holds_percentages, with_types
from duelsvm.columns.labels import unified, value_or_text
from duelsvm.columns.missing import blanked
from duelsvm.columns.names import composed, listed, match_names, name_key
from duelsvm.columns.prose import prose_columns
from duelsvm.columns.usefulness import Notify, useless_columns
from duelsvm.columns.values import as_text
from duelsvm.core.arrays import Array
from duelsvm.io.data.features import describe
from duelsvm.io.data.header import TARGET_NAMES
from duelsvm.io.data.labels import check_target, labelled_rows
from duelsvm.io.data.layout import ReadOptions
from duelsvm.io.data.libsvm_data import LibsvmFile, check_not_precomputed
from duelsvm.io.data.outliers import outlier_warnings
from duelsvm.io.data.side_columns import group_codes, row_times, row_weights
from duelsvm.io.data.sources import open_source
from duelsvm.io.data.tables import Progress, Table
from duelsvm.steps.sparse import SPARSE_UP_TO, SparseEncoder
from duelsvm.steps.table.encoder import AutoEncoder, TableEncoder
from duelsvm.steps.table.learning import learn

CHUNKS_A_NOTICE = 4  # about a second's reading


@dataclass(frozen=True)
class Roles:
    """What the user said about the columns."""

    target: str | None = None
    drop: Collection[str] = ()
    text: Collection[str] = ()
    groups: str | None = None
    time: str | None = None
    weight: str | None = None
    missing: Collection[str] = ()
    date_format: str | None = None
    words: Collection[str] = ()


@dataclass(frozen=True)
class Dataset:
    """Raw features, as a typed frame or a sparse matrix, and their labels as text."""

    features: Any
    labels: Array
    target: str | None = None
    file_columns: list[str] = field(default_factory=list)
    has_header: bool = False
    first_index: int = 1
    groups: Array | None = None
    """Each row's group as a whole number; or its time as a number, if `is_timed`."""
    is_timed: bool = False
    weights: Array | None = None
    column_uses: dict[str, str] = field(default_factory=dict)
    """What became of each of the file's columns, in their order."""
    missing: tuple[str, ...] = ()
    date_format: str | None = None
    percentages: tuple[str, ...] = ()
    subheaders: tuple[tuple[str, ...], ...] = ()
    words: tuple[str, ...] = ()
    """The columns to be read as prose."""
    is_for_auto: bool = False

    def take(self, rows: Array) -> "Dataset":
        """Select some rows."""
        features = getattr(self.features, "iloc", self.features)[rows]
        groups, weights = (None if it is None else it[rows] for it in (self.groups, self.weights))
        return replace(
            self, features=features, labels=self.labels[rows], groups=groups, weights=weights
        )

    def fit_encoder(self, scale: str) -> Any:
        """Learn the encoding, and what it takes to read files like this one."""
        if not isinstance(self.features, pd.DataFrame):
            return SparseEncoder(scale, self.first_index).fit(self.features)
        encoder = (AutoEncoder if self.is_for_auto else TableEncoder)(
            scale, self.missing, self.date_format
        )
        learn(encoder, self.features, self.words)
        encoder.file_columns_, encoder.target_ = self.file_columns, self.target
        encoder.has_names_, encoder.percentages_ = self.has_header, self.percentages
        encoder.subheaders_ = self.subheaders
        column_of = {use: name for name, use in self.column_uses.items()}
        encoder.weight_, encoder.groups_ = column_of.get("weight"), column_of.get("groups")
        return encoder


def find_columns(asked: Collection[str], columns: list[str], flag: str) -> list[str]:
    """Find the columns that a flag names: by name, as a list with commas, or by number from 1."""
    found = []
    for text in asked:
        for name in [text] if match_names([text], columns) else text.split(","):
            if match := match_names([name], columns):
                found.append(match[name])
            elif name.isdecimal() and 1 <= int(name) <= len(columns):
                found.append(columns[int(name) - 1])
            else:
                raise ValueError(
                    f"{flag} {name!r} is not among its columns: {listed(columns, 12)}."
                )
    return found


def _progress(notify: Notify) -> Progress:
    chunks = count(1)

    def tell(n_rows: int) -> None:
        if next(chunks) % CHUNKS_A_NOTICE == 0:
            notify(f"Read {n_rows:,} rows so far...")

    return tell


def _last_column(columns: list[str], notify: Notify) -> str:
    """Give the default target, with a warning if another column's name is likelier."""
    if len(columns) < 2:
        raise ValueError("it needs two columns at least. If it has them, name the --sep.")
    likely = [name for name in columns if name_key(name) in ("label", "labels", "class", "target")]
    if likely and name_key(columns[-1]) not in TARGET_NAMES:
        notify(
            f"Warning: the labels are taken from the last column, {columns[-1]!r}. "
            f"If they are in {likely[0]!r}, name it with --target."
        )
    return columns[-1]


def _assign_roles(table: Table, roles: Roles, notify: Notify) -> dict[str, str]:
    """Find the column of each role: "labels", and any of "groups", "time" and "weight"."""
    asked = {"groups": roles.groups, "time": roles.time, "weight": roles.weight or table.weight}
    columns, found = table.columns + table.index_columns, dict[str, str]()
    for flag, name in (asked | {"target": roles.target}).items():
        if name is None:
            continue
        column, *more = find_columns([name], columns, f"--{flag}")
        if more:
            raise ValueError(f"--{flag} takes one column, and {name!r} names several.")
        if same := [other for other in found if found[other] == column]:
            raise ValueError(f"--{same[0]} and --{flag} both name the column {column!r}.")
        found[flag] = column
    if roles.target is None:
        taken = {*found.values(), *find_columns(roles.drop, columns, "--drop")}
        found["target"] = _last_column([n for n in table.columns if n not in taken], notify)
    return {"labels" if flag == "target" else flag: name for flag, name in found.items()}


def _are_row_names(column: pd.Series, notify: Notify) -> bool:
    """Decide about a first column with no heading."""
    if column.dtype.kind == "f" and (column[np.isfinite(column)] % 1 > 0).any():
        notify(
            "Warning: the first column has no heading, but its fractions cannot be row names, "
            "so it is a feature. Leave it out with --drop 1."
        )
        return False
    notify("Leaving out the first column: with no heading, it is taken for row names.")
    return True


def from_table(table: Table, roles: Roles, notify: Notify, is_for_auto: bool = False) -> Dataset:
    """Read all of an open table."""
    columns, decimal = table.columns + table.index_columns, table.decimal
    if roles.date_format is not None:
        check_date_format(roles.date_format)
    words = find_columns(roles.words, columns, "--words")
    text = find_columns(roles.text, columns, "--text")
    if both := [name for name in words if name in text]:
        raise ValueError(f"--text and --words both name the column {both[0]!r}.")
    text += words
    named = _assign_roles(table, roles, notify)
    target = named["labels"]
    uses = dict.fromkeys(table.index_columns, "left out: the stored index")
    if table.weight:
        uses[table.weight] = "left out: --weight names another column"
    uses |= dict.fromkeys(find_columns(roles.drop, columns, "--drop"), "left out: --drop")
    uses |= {name: role for role, name in named.items()}
    as_written = [*text, *(name for role, name in named.items() if role != "weight")]
    frame = table.whole(as_written, _progress(notify))
    for notice in table.skipped.notices():
        notify(notice)
    first = table.row_names
    if first and first not in (*uses, *text) and _are_row_names(frame[first], notify):
        uses[first] = "left out: row names"
    used = [name for name in table.columns if name not in uses]
    side = blanked(frame[list(named.values())], roles.missing, decimal)
    frame = blanked(frame[used], roles.missing, decimal)

    labels = unified(as_text(side[target]), composed)
    if not (has_label := labelled_rows(labels, target, notify)).all():
        labels, side, frame = labels[has_label], side[has_label], frame[has_label]
    check_target(labels, target, notify)
    groups = group_codes(side[named["groups"]], decimal, notify) if "groups" in named else None
    if "time" in named:
        times = table.with_dates(side[[named["time"]]], ())[named["time"]]
        groups = row_times(times, decimal, roles.date_format)
    weights = row_weights(side[named["weight"]], decimal) if "weight" in named else None
    if weights is not None and not weights.any():
        raise ValueError(f"every weight in column {named['weight']!r} is 0.")

    written, frame = (
        frame,
        with_types(table.with_dates(frame, text), decimal, text, roles.date_format),
    )
    numeric = [name for name, dtype in frame.dtypes.items() if dtype.kind == "f"]
    percentages = tuple(name for name in numeric if holds_percentages(written[name]))
    del written
    if is_for_auto:
        words += [name for name in prose_columns(frame) if name not in text]
    for name, reason in useless_columns(frame, text, notify, words).items():
        uses[name] = f"left out: {reason}"
        del frame[name]
    if frame.columns.empty:
        advice = " Read its prose with --auto or --words." * ("left out: prose" in uses.values())
        raise ValueError(f"no feature columns are left.{advice}")
    words = [name for name in words if name in frame]
    uses |= dict.fromkeys(words, "words") | describe(
        frame.drop(columns=words), text, decimal, notify, is_for_auto
    )
    if roles.date_format and "time" not in named and frame.select_dtypes("datetime").empty:
        notify(f"Warning: no column holds dates written as {roles.date_format!r}.")
    numbers = ((name, it.to_numpy()) for name, it in frame.items() if it.dtype.kind == "f")
    for warning in outlier_warnings(numbers):
        notify(warning)
    # An index that pandas numbered by itself is nothing that the user put in the file.
    shown = [n for n in columns if n != "index" or n in table.columns or n in named.values()]
    return Dataset(
        frame,
        labels,
        target,
        [name for name in columns if name in table.columns or name == target],
        table.has_header,
        groups=groups,
        is_timed="time" in named,
        weights=weights,
        column_uses={name: uses[name] for name in shown},
        missing=tuple(roles.missing),
        date_format=roles.date_format,
        percentages=tuple(name for name in percentages if name in frame),
        subheaders=table.subheaders,
        words=tuple(words),
        is_for_auto=is_for_auto,
    )


def _from_libsvm(file: LibsvmFile, roles: Roles, notify: Notify) -> Dataset:
    if given := [name.replace("_", "-") for name, value in vars(roles).items() if value]:
        raise ValueError(f"it is in LIBSVM's format, so --{given[0]} does not apply.")
    X, labels = file.whole(_progress(notify))
    check_not_precomputed(X)
    has_label = labelled_rows(labels, None, notify)
    labels = unified(labels[has_label], value_or_text)
    check_target(labels, None, notify)
    first_index = int(X.indices.min(initial=1))
    X = X[has_label][:, first_index:]
    if X.nnz > SPARSE_UP_TO * X.shape[0] * X.shape[1]:
        columns = ((f"feature {k}", it) for k, it in enumerate(X.toarray().T, first_index))
        for warning in outlier_warnings(columns):
            notify(warning)
    return Dataset(X, labels, first_index=first_index)


def read_dataset(
    spec: str, options: ReadOptions, roles: Roles, notify: Notify, is_for_auto: bool = False
) -> Dataset:
    """Read a labelled data set, telling of whatever is skipped, filled or suspect."""
    with open_source(spec, options) as source:
        if isinstance(source, LibsvmFile):
            return _from_libsvm(source, roles, notify)
        return from_table(source, roles, notify, is_for_auto)
