"""Which rows have labels, which labels are one class, and whether they can be classes at all."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from duelsvm.columns.labels import value_or_text
from duelsvm.columns.names import listed, name_key
from duelsvm.columns.usefulness import MIN_ROWS_TO_JUDGE, Notify
from duelsvm.columns.values import MISSING, parse_number
from duelsvm.core.arrays import Array
from duelsvm.estimators.inputs import encode_labels

LOOKALIKES = "differ only in letter case, spacing or a full stop"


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


def check_target(labels: Array, target: str | None, notify: Notify) -> None:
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
    if has_lookalikes(distinct):
        notify(f"Warning: some labels {LOOKALIKES}; each is its own class.")
    values = Counter(map(value_or_text, distinct))
    if equal := [label for label in distinct if values[value_or_text(label)] > 1]:
        notify(
            f"Warning: the labels {listed(equal)} spell equal numbers in different ways; "
            "each is its own class."
        )
    if gaps := [label for label in distinct if label.lower() in MISSING - {"none", "-", "--"}]:
        notify(
            f"Warning: the label {gaps[0]!r} is a class of its own. If it means that the label "
            f"is unknown, pass --missing {gaps[0]!r} to skip those rows."
        )
