"""A whole labelled data set, read for training."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array
from duelsvm.formats.csv_header import TARGET_NAMES, value_of
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.libsvm import LibsvmFile, check_not_precomputed
from duelsvm.formats.sources import open_source
from duelsvm.formats.tables import Progress, Table
from duelsvm.models.validation import encode_labels
from duelsvm.table.columns import (
    MIN_ROWS_TO_JUDGE,
    holds_dates,
    holds_percentages,
    holds_text,
    is_filled,
    is_text,
    prose_columns,
    useless_columns,
    with_types,
)
from duelsvm.table.encoder import AutoEncoder, TableEncoder, learn
from duelsvm.table.labels import unified, value_or_text
from duelsvm.table.sparse import SPARSE_UP_TO, SparseEncoder
from duelsvm.table.values import (
    as_numbers,
    as_seconds,
    as_text,
    blanked,
    check_date_format,
    composed,
    is_quoted,
    list_length,
    listed,
    marks_gap,
    match_names,
    name_key,
    parse_number,
    place_of,
)

logger = logging.getLogger(__name__)

# Which rows have labels, which labels are one class, and whether they can be classes at all.


LOOKALIKES = "differ only in letter case, spacing or a full stop"
MANY_VALUES = 30  # more than a scale of grades has
_PLAUSIBLE = ("none", "-", "--")  # These mark gaps among numbers, but may well be classes.


def _about(target: str | None) -> str:
    return "" if target is None else f" The target is {target!r}; choose another with --target."


def has_lookalikes(values: Collection[str]) -> bool:
    """Tell whether some values differ only as a slip of the hand would make them."""
    return len({name_key(value).rstrip(".") for value in values}) < len(values)


def labelled_rows(
    labels: Array,
    target: str | None,
) -> Array:
    """Find the rows that have a label, and tell of the others."""
    has_label: Array = labels != ""
    if not has_label.any():
        raise ValueError(f"it has no labelled rows.{_about(target)}")
    if not has_label.all():
        logger.info(f"Skipped {np.count_nonzero(~has_label):,} row(s) with no label.")
    return has_label


def _has_fractions(numbers: list[float | None]) -> bool:
    return any(number and number % 1 > 0 for number in numbers)


def _is_measurement(labels: Array, numbers: list[float | None]) -> bool:
    """Tell measured labels from numbered classes, which are whole and are seldom rare."""
    if len(numbers) <= MANY_VALUES or numbers.count(None) > len(numbers) / 10:
        return False
    counts = np.bincount(pd.factorize(labels)[0])
    return bool(
        _has_fractions(numbers) or np.mean(counts < 3) >= 0.1 or len(counts) > len(labels) / 10
    )


def check_target(
    labels: Array,
    target: str | None,
) -> None:
    """Refuse labels that cannot be classes, before anything is spent on them."""
    where, distinct = _about(target), pd.unique(labels)
    numbers = list(map(value_of, distinct[:1000]))
    mostly_lone = len(labels) >= MIN_ROWS_TO_JUDGE and len(distinct) > len(labels) / 2
    if mostly_lone and _has_fractions(numbers):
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
        logger.warning(f"{len(distinct):,} classes in only {len(labels):,} rows.{where}")
    elif _is_measurement(labels, numbers):
        logger.warning(
            f"the labels are {len(distinct):,} different numbers in {len(labels):,} rows, "
            "which looks like a measurement. Each will be a class of its own, so training may be "
            f"slow and of little use.{where}"
        )
    if quoted := list(filter(is_quoted, distinct)):
        logger.warning(
            f"labels such as {quoted[0]} keep their quotes. Single quotes are removed "
            "only from a text file that has them around every text field, and nowhere else."
        )
    if has_lookalikes(distinct):
        logger.warning(f"some labels {LOOKALIKES}; each is its own class.")
    values = Counter(map(value_or_text, distinct))
    if equal := [label for label in distinct if values[value_or_text(label)] > 1]:
        logger.warning(
            f"the labels {listed(equal)} spell equal numbers in different ways; "
            "each is its own class."
        )
    if gaps := [
        label for label in distinct if marks_gap(label) and label.lower() not in _PLAUSIBLE
    ]:
        logger.warning(
            f"the label {gaps[0]!r} is a class of its own. If it means that the label "
            f"is unknown, pass --missing {gaps[0]!r} to skip those rows."
        )


# Telling the user what became of each feature column.


def _tell_of_categories(
    name: str,
    values: set[str],
    was_asked: bool,
    decimal: str,
) -> None:
    if has_lookalikes(values):
        logger.warning(f"some values of {name!r} {LOOKALIKES}; each is its own category.")
    numbers = {value: parse_number(value, decimal) for value in values}
    words = sorted(value for value, number in numbers.items() if number is None)
    if not was_asked and words and any(n is not None and n == n for n in numbers.values()):
        logger.info(
            f"Column {name!r} mixes numbers with words such as {listed(words, 2)}, so it is read "
            "as categories. If a word stands for a gap, name it with --missing."
        )


def describe(
    features: pd.DataFrame, text: Collection[str], decimal: str, flags_gaps: bool
) -> dict[str, str]:
    """Say what each feature column becomes, and tell of what is filled or suspect."""
    if len(categorical := features.select_dtypes("category").columns):
        logger.info(f"One-hot encoding the text column(s) {listed(categorical)}.")
    uses, n_empty, ticked = {}, 0, []
    for name, column in features.items():
        if is_text(column):
            values = set(map(composed, column.cat.categories)) - {""}
            _tell_of_categories(
                name,
                values,
                name in text,
                decimal,
            )
            use = f"category of {len(values):,}"
        elif (length := list_length(column)) is not None:
            use = f"list of {length:,} numbers"
        else:
            use = "date" if column.dtype.kind == "M" else "number"
        n_gaps = len(column) - int(is_filled(column).sum())
        if n_gaps and is_text(column) and len(values) == 1:
            ticked.append(name)
        uses[name] = use + f", {n_gaps:,} gap{'s' * (n_gaps > 1)} filled" * (n_gaps > 0)
        n_empty += n_gaps
    if n_empty:
        logger.info(
            f"Filling {n_empty:,} empty cell(s) with their column's median or commonest value."
        )
    if ticked and not flags_gaps:
        logger.warning(
            f"the column(s) {listed(ticked)} hold one word, which fills their gaps too, "
            "so they tell the model nothing. If a gap means no, write a word in it, or use --auto."
        )
    return uses


# Warnings about numbers that lie far from the others in a training table.


SQUEEZE = 30  # A range this many times that of the usual values leaves them all but equal.


def _outlier(values: Array) -> tuple[float, float, float] | None:
    """Give the farthest value and the range of the usual ones, if scaling would squeeze those."""
    # Distinct values, as a column that is mostly 0 is not squeezed by its other values.
    distinct = np.unique(values)
    distinct = distinct[~np.isnan(distinct)] / 2
    if len(distinct) < 3:
        return None
    trim = len(distinct) // 10
    cores = [distinct[trim:-trim]] if trim else [distinct[1:], distinct[:-1]]
    low, high = min(((core[0], core[-1]) for core in cores), key=lambda ends: ends[1] - ends[0])
    if (distinct[-1] - distinct[0]) / SQUEEZE <= high - low:
        return None
    if 2 * np.count_nonzero((values >= 2 * low) & (values <= 2 * high)) < np.isfinite(values).sum():
        return None
    farthest = distinct[0] if low - distinct[0] > distinct[-1] - high else distinct[-1]
    return 2 * farthest, 2 * low, 2 * high


def outlier_warnings(columns: Iterable[tuple[str, Array]]) -> Iterator[str]:
    """Name the training columns that a few values stretch."""
    found = {name: outlier for name, values in columns if (outlier := _outlier(values))}
    if found:
        (name, (farthest, low, high)), *others = found.items()
        also = f" The same holds for {listed([name for name, _ in others])}." if others else ""
        yield (
            f"column {name!r} holds {farthest:.10g}, far from its usual values "
            f"({low:g} to {high:g}), which the model will hardly tell apart. Correct it or, if it "
            f"stands for a gap in a table, name it with --missing.{also}"
        )


# The columns that say how to split and weigh the rows, and never become features.


def _refuse(column: pd.Series, is_bad: Array, fault: str) -> None:
    if is_bad.any():
        raise ValueError(f"{place_of(column, int(is_bad.argmax()), column.name)}: {fault}.")


def _group_key(name: str, decimal: str) -> Hashable:
    """Make 7 and 7.0 one group. No program adds zeros in front by chance, so 07 is a code."""
    value = value_or_text(name.replace(decimal, "."))
    return composed(name) if isinstance(value, str) or re.match(r"0\d", name) else value


def group_codes(
    column: pd.Series,
    decimal: str,
) -> Array:
    """Give each group a number, in the order in which they appear."""
    names = as_text(column)
    _refuse(column, names == "", "the group is missing, and --groups needs one for every row")
    codes, groups = pd.factorize(unified(names, lambda name: _group_key(name, decimal)))
    keys = [_group_key(name_key(group).lstrip("0"), decimal) for group in groups]
    if (is_alike := pd.Index(keys, dtype=object).duplicated(keep=False)).any():
        logger.warning(
            f"the groups {listed(groups[is_alike])} differ only in letter case, spacing "
            "or leading zeros; each is its own group."
        )
    return np.asarray(codes, np.int64)


def row_times(column: pd.Series, decimal: str, date_format: str | None) -> Array:
    """Give each row's time: a number as it is, or a date as seconds."""
    if holds_dates(column, date_format) or holds_text(column, decimal):
        times = as_seconds(column, date_format)
    else:
        times = as_numbers(column.to_frame(), decimal)[:, 0]
    _refuse(column, np.isnan(times), "the time is missing, and --time needs one for every row")
    return times


def row_weights(column: pd.Series, decimal: str) -> Array:
    """Give each row's weight."""
    weights = as_numbers(column.to_frame(), decimal)[:, 0]
    _refuse(column, np.isnan(weights), "the weight is missing")
    _refuse(column, weights < 0, "the weight is negative")
    return weights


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


def _progress() -> Progress:
    chunks = count(1)

    def tell(n_rows: int) -> None:
        if next(chunks) % CHUNKS_A_NOTICE == 0:
            logger.info(f"Read {n_rows:,} rows so far...")

    return tell


def _last_column(
    columns: list[str],
) -> str:
    """Give the default target, with a warning if another column's name is likelier."""
    if len(columns) < 2:
        raise ValueError("it needs two columns at least. If it has them, name the --sep.")
    likely = [name for name in columns if name_key(name) in ("label", "labels", "class", "target")]
    if likely and name_key(columns[-1]) not in TARGET_NAMES:
        logger.warning(
            f"the labels are taken from the last column, {columns[-1]!r}. "
            f"If they are in {likely[0]!r}, name it with --target."
        )
    return columns[-1]


def _assign_roles(
    table: Table,
    roles: Roles,
) -> dict[str, str]:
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
        found["target"] = _last_column(
            [n for n in table.columns if n not in taken],
        )
    return {"labels" if flag == "target" else flag: name for flag, name in found.items()}


def _are_row_names(
    column: pd.Series,
) -> bool:
    """Decide about a first column with no heading."""
    if column.dtype.kind == "f" and (column[np.isfinite(column)] % 1 > 0).any():
        logger.warning(
            "the first column has no heading, but its fractions cannot be row names, "
            "so it is a feature. Leave it out with --drop 1."
        )
        return False
    logger.info("Leaving out the first column: with no heading, it is taken for row names.")
    return True


def from_table(table: Table, roles: Roles, is_for_auto: bool = False) -> Dataset:
    """Read all of an open table."""
    columns, decimal = table.columns + table.index_columns, table.decimal
    if roles.date_format is not None:
        check_date_format(roles.date_format)
    words = find_columns(roles.words, columns, "--words")
    text = find_columns(roles.text, columns, "--text")
    if both := [name for name in words if name in text]:
        raise ValueError(f"--text and --words both name the column {both[0]!r}.")
    text += words
    named = _assign_roles(
        table,
        roles,
    )
    target = named["labels"]
    uses = dict.fromkeys(table.index_columns, "left out: the stored index")
    if table.weight:
        uses[table.weight] = "left out: --weight names another column"
    uses |= dict.fromkeys(find_columns(roles.drop, columns, "--drop"), "left out: --drop")
    uses |= {name: role for role, name in named.items()}
    as_written = [*text, *(name for role, name in named.items() if role != "weight")]
    frame = table.whole(as_written, _progress())
    for notice in table.skipped.notices():
        logger.info(notice)
    first = table.row_names
    if (
        first
        and first not in (*uses, *text)
        and _are_row_names(
            frame[first],
        )
    ):
        uses[first] = "left out: row names"
    used = [name for name in table.columns if name not in uses]
    side = blanked(frame[list(named.values())], roles.missing, decimal)
    frame = blanked(frame[used], roles.missing, decimal)

    labels = unified(as_text(side[target]), composed)
    if not (
        has_label := labelled_rows(
            labels,
            target,
        )
    ).all():
        labels, side, frame = labels[has_label], side[has_label], frame[has_label]
    check_target(
        labels,
        target,
    )
    groups = (
        group_codes(
            side[named["groups"]],
            decimal,
        )
        if "groups" in named
        else None
    )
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
    for name, reason in useless_columns(frame, text, words).items():
        uses[name] = f"left out: {reason}"
        del frame[name]
    if frame.columns.empty:
        advice = " Read its prose with --auto or --words." * ("left out: prose" in uses.values())
        raise ValueError(f"no feature columns are left.{advice}")
    words = [name for name in words if name in frame]
    uses |= dict.fromkeys(words, "words") | describe(
        frame.drop(columns=words), text, decimal, is_for_auto
    )
    if roles.date_format and "time" not in named and frame.select_dtypes("datetime").empty:
        logger.warning(f"no column holds dates written as {roles.date_format!r}.")
    numbers = ((name, it.to_numpy()) for name, it in frame.items() if it.dtype.kind == "f")
    for warning in outlier_warnings(numbers):
        logger.warning(warning)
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


def _from_libsvm(
    file: LibsvmFile,
    roles: Roles,
) -> Dataset:
    if given := [name.replace("_", "-") for name, value in vars(roles).items() if value]:
        raise ValueError(f"it is in LIBSVM's format, so --{given[0]} does not apply.")
    X, labels = file.whole(_progress())
    check_not_precomputed(X)
    has_label = labelled_rows(
        labels,
        None,
    )
    labels = unified(labels[has_label], value_or_text)
    check_target(
        labels,
        None,
    )
    first_index = int(X.indices.min(initial=1))
    X = X[has_label][:, first_index:]
    if X.nnz > SPARSE_UP_TO * X.shape[0] * X.shape[1]:
        columns = ((f"feature {k}", it) for k, it in enumerate(X.toarray().T, first_index))
        for warning in outlier_warnings(columns):
            logger.warning(warning)
    return Dataset(X, labels, first_index=first_index)


def read_dataset(
    spec: str, options: ReadOptions, roles: Roles, is_for_auto: bool = False
) -> Dataset:
    """Read a labelled data set, telling of whatever is skipped, filled or suspect."""
    with open_source(spec, options) as source:
        if isinstance(source, LibsvmFile):
            return _from_libsvm(
                source,
                roles,
            )
        return from_table(source, roles, is_for_auto)
