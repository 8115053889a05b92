"""Which rows have labels, which labels are one class, and whether they can be classes at all."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from duelsvm.columns.labels import value_or_text
from duelsvm.columns.names import is_quoted, listed, name_key
from duelsvm.columns.usefulness import MIN_ROWS_TO_JUDGE, Notify
from duelsvm.columns.values import marks_gap
from duelsvm.core.arrays import Array
from duelsvm.estimators.inputs import encode_labels
from duelsvm.io.data.splitting import value_of

LOOKALIKES = "differ only in letter case, spacing or a full stop"
MANY_VALUES = 30  # more than a scale of grades has
_PLAUSIBLE = ("none", "-", "--")  # These mark gaps among numbers, but may well be classes.


def _about(target: str | None) -> str:
    return "" if target is None else f" The target is {target!r}; choose another with --target."


def has_lookalikes(values: Collection[str]) -> bool:
    """Tell whether some values differ only as a slip of the hand would make them."""
    return len({name_key(value).rstrip(".") for value in values}) < len(values)


def labelled_rows(labels: Array, target: str | None, notify: Notify) -> Array:
    """Find the rows that have a label, and tell of the others."""
    has_label: Array = labels != ""
    if not has_label.any():
        raise ValueError(f"it has no labelled rows.{_about(target)}")
    if not has_label.all():
        notify(f"Skipped {np.count_nonzero(~has_label):,} row(s) with no label.")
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


def check_target(labels: Array, target: str | None, notify: Notify) -> None:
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
        notify(f"Warning: {len(distinct):,} classes in only {len(labels):,} rows.{where}")
    elif _is_measurement(labels, numbers):
        notify(
            f"Warning: the labels are {len(distinct):,} different numbers in {len(labels):,} rows, "
            "which looks like a measurement. Each will be a class of its own, so training may be "
            f"slow and of little use.{where}"
        )
    if quoted := list(filter(is_quoted, distinct)):
        notify(
            f"Warning: labels such as {quoted[0]} keep their quotes. Single quotes are removed "
            "only from a text file that has them around every text field, and nowhere else."
        )
    if has_lookalikes(distinct):
        notify(f"Warning: some labels {LOOKALIKES}; each is its own class.")
    values = Counter(map(value_or_text, distinct))
    if equal := [label for label in distinct if values[value_or_text(label)] > 1]:
        notify(
            f"Warning: the labels {listed(equal)} spell equal numbers in different ways; "
            "each is its own class."
        )
    if gaps := [
        label for label in distinct if marks_gap(label) and label.lower() not in _PLAUSIBLE
    ]:
        notify(
            f"Warning: the label {gaps[0]!r} is a class of its own. If it means that the label "
            f"is unknown, pass --missing {gaps[0]!r} to skip those rows."
        )
