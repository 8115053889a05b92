"""A whole labelled data set, read for training."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array
from duelsvm.estimators.inputs import encode_labels
from duelsvm.io.data.cells import as_text, listed, match_names, name_key, parse_number, with_types
from duelsvm.io.data.layout import TARGET_NAMES, ReadOptions
from duelsvm.io.data.libsvm_data import LibsvmFile
from duelsvm.io.data.side_columns import group_codes, row_times, row_weights
from duelsvm.io.data.sources import open_source
from duelsvm.io.data.tables import Table
from duelsvm.io.encoders import Encoder, SparseEncoder, TableEncoder

Notify = Callable[[str], None]
MIN_ROWS_TO_JUDGE = 20  # below it, any column may be all distinct by chance
LOOKALIKES = "differ only in letter case, spacing or a full stop"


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
    column_fates: dict[str, str] = field(default_factory=dict)
    """What became of each of the file's columns, in their order."""

    def take(self, rows: Array) -> "Dataset":
        """Select some rows."""
        features = getattr(self.features, "iloc", self.features)[rows]
        groups, weights = (None if it is None else it[rows] for it in (self.groups, self.weights))
        return replace(
            self, features=features, labels=self.labels[rows], groups=groups, weights=weights
        )

    def fit_encoder(self, scale: str) -> Encoder:
        """Learn the encoding, and what it takes to read files like this one."""
        if not isinstance(self.features, pd.DataFrame):
            return SparseEncoder(scale, self.first_index).fit(self.features)
        encoder = TableEncoder(scale).fit(self.features)
        encoder.file_columns_, encoder.target_ = self.file_columns, self.target
        encoder.has_names_ = self.has_header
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


def _looks_like_identifier(name: str, column: pd.Series) -> bool:
    if len(column) < MIN_ROWS_TO_JUDGE or column.nunique() < 0.95 * len(column):
        return False
    if column.dtype.kind != "f":
        return True
    is_named_so = re.search(
        r"(^|[\W_])(id|index|key|no)$|[a-z]I[dD]$", name, re.I if name.isupper() else 0
    )
    is_counter = np.ptp(column.dropna()) < 2 * len(column) or column.is_monotonic_increasing
    return bool(
        (column.dropna() % 1 == 0).all() and (is_named_so or name_key(name) == "id" or is_counter)
    )


def _about(target: str | None) -> str:
    return "" if target is None else f" The target is {target!r}; choose another with --target."


def _has_lookalikes(values: Collection[str]) -> bool:
    return len({name_key(value).rstrip(".") for value in values}) < len(values)


def _labelled_rows(labels: Array, target: str | None, notify: Notify) -> Array:
    has_label: Array = labels != ""
    if not has_label.any():
        raise ValueError(f"it has no labelled rows.{_about(target)}")
    if not has_label.all():
        notify(f"Skipped {np.count_nonzero(~has_label):,} row(s) with no label.")
    return has_label


def _check_target(labels: Array, target: str | None, notify: Notify) -> None:
    """Refuse labels that cannot be classes, before anything is spent on them."""
    where, distinct = _about(target), pd.unique(labels)
    numbers = [parse_number(label, ".") or parse_number(label, ",") for label in distinct[:1000]]
    mostly_lone = len(labels) >= MIN_ROWS_TO_JUDGE and len(distinct) > len(labels) / 2
    if mostly_lone and any(number and number % 1 > 0 for number in numbers):
        raise ValueError(
            f"its {len(labels):,} rows have {len(distinct):,} different labels, with fractions: "
            f"that is a regression target, not classes.{where}"
        )
    if len(distinct) < 2:
        raise ValueError(
            f"every row has the label {distinct[0]!r}; training needs two classes.{where}"
        )
    try:
        encode_labels(labels)
    except ValueError as error:
        raise ValueError(f"{error}{where}") from error
    if mostly_lone:
        notify(f"Warning: {len(distinct):,} classes in only {len(labels):,} rows.{where}")
    if _has_lookalikes(distinct):
        notify(f"Warning: some labels {LOOKALIKES}; each is its own class.")


def _describe(features: pd.DataFrame, notify: Notify) -> None:
    text = features.select_dtypes("category")
    if len(text.columns):
        notify(f"One-hot encoding the text column(s) {listed(text.columns)}.")
    if mixed := [name for name in text if _has_lookalikes(text[name].cat.categories)]:
        notify(f"Warning: some values of {listed(mixed)} {LOOKALIKES}; each is its own category.")
    if n_empty := int(
        features.isna().to_numpy().sum() + sum((text[name] == "").sum() for name in text)
    ):
        notify(f"Filling {n_empty:,} empty cell(s) with their column's median or commonest value.")
    numbers = features.select_dtypes("number")
    whole = numbers.columns[(numbers.iloc[:50].fillna(0).to_numpy() % 1 == 0).all(axis=0)]
    for name in [*text.columns, *whole]:
        if _looks_like_identifier(name, features[name]):
            notify(f"Warning: column {name!r} looks like an identifier. Leave it out with --drop.")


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


def _from_table(table: Table, roles: Roles, notify: Notify) -> Dataset:
    dropped = find_columns(roles.drop, table.columns, "--drop")
    text = find_columns(roles.text, table.columns, "--text")
    asked = {"groups": roles.groups, "time": roles.time, "weight": roles.weight}
    side = {k: find_columns([v], table.columns, f"--{k}")[0] for k, v in asked.items() if v}
    dropped += side.values()
    if roles.target is None:
        target = _last_column([name for name in table.columns if name not in dropped], notify)
    else:
        target = find_columns([roles.target], table.columns, "--target")[0]
    if table.row_names and table.row_names not in (target, *text):
        dropped.append(table.row_names)
        notify("Leaving out the first column: with no heading, it is taken for row names.")
    frame = next(table.read([target, *text, side.get("groups", target)], None))
    labels = as_text(frame[target])
    has_label = _labelled_rows(labels, target, notify)
    _check_target(labels[has_label], target, notify)
    frame = frame[has_label]
    groups = group_codes(frame[side["groups"]]) if "groups" in side else None
    if "time" in side:
        groups = row_times(frame[side["time"]], table.decimal, roles.date_format)
    weights = row_weights(frame[side["weight"]], table.decimal) if "weight" in side else None
    features = with_types(frame.drop(columns=[target, *dropped]), table.decimal, text)
    if len(empty := features.columns[features.isna().all()]):
        notify(f"Leaving out the empty column(s) {listed(empty)}.")
        features = features.drop(columns=empty)
    if features.columns.empty:
        raise ValueError("no feature columns are left.")
    _describe(features, notify)
    fates = dict.fromkeys(table.columns, "left out") | dict.fromkeys(features, "number")
    fates |= {name: role for role, name in side.items()} | {target: "labels"}
    return Dataset(
        features,
        labels[has_label],
        target,
        table.columns,
        table.has_header,
        groups=groups,
        is_timed="time" in side,
        weights=weights,
        column_fates=fates,
    )


def _from_libsvm(file: LibsvmFile, roles: Roles, notify: Notify) -> Dataset:
    for flag in ("target", "drop", "text", "groups", "time", "weight"):
        if getattr(roles, flag):
            raise ValueError(f"it is in LIBSVM's format, so --{flag} does not apply.")
    X, labels = file.whole()
    has_label = _labelled_rows(labels, None, notify)
    _check_target(labels[has_label], None, notify)
    first_index = int(X.indices.min(initial=1))
    return Dataset(X[has_label][:, first_index:], labels[has_label], first_index=first_index)


def read_dataset(spec: str, options: ReadOptions, roles: Roles, notify: Notify) -> Dataset:
    """Read a labelled data set, telling of whatever is skipped, filled or suspect."""
    with open_source(spec, options) as source:
        if isinstance(source, LibsvmFile):
            return _from_libsvm(source, roles, notify)
        return _from_table(source, roles, notify)
