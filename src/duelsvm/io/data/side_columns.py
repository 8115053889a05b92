"""The columns that say how to split and weigh the rows, and never become features."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from duelsvm.columns.kinds import holds_dates, holds_text
from duelsvm.columns.labels import unified, value_or_text
from duelsvm.columns.names import composed, listed, name_key
from duelsvm.columns.usefulness import Notify
from duelsvm.columns.values import as_numbers, as_seconds, as_text, place_of
from duelsvm.core.arrays import Array


def _refuse(column: pd.Series, is_bad: Array, fault: str) -> None:
    if is_bad.any():
        raise ValueError(f"{place_of(column, int(is_bad.argmax()), column.name)}: {fault}.")


def _group_key(name: str, decimal: str) -> Hashable:
    """Make 7 and 7.0 one group. No program adds zeros in front by chance, so 07 is a code."""
    value = value_or_text(name.replace(decimal, "."))
    return composed(name) if isinstance(value, str) or re.match(r"0\d", name) else value


def group_codes(column: pd.Series, decimal: str, notify: Notify) -> Array:
    """Give each group a number, in the order in which they appear."""
    names = as_text(column)
    _refuse(column, names == "", "the group is missing, and --groups needs one for every row")
    codes, groups = pd.factorize(unified(names, lambda name: _group_key(name, decimal)))
    keys = [_group_key(name_key(group).lstrip("0"), decimal) for group in groups]
    if (is_alike := pd.Index(keys, dtype=object).duplicated(keep=False)).any():
        notify(
            f"Warning: the groups {listed(groups[is_alike])} differ only in letter case, spacing "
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
