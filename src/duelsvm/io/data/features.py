"""Which columns are worth keeping as features, and telling the user what became of each."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from duelsvm.io.data.cells import composed, listed, name_key, parse_number
from duelsvm.io.data.labels import LOOKALIKES, MIN_ROWS_TO_JUDGE, Notify, has_lookalikes
from duelsvm.io.data.lists import list_length

_NAMED_ID = re.compile(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$")
_NAMED_COUNTER = re.compile(r"(^|[\W_])(index|key|no)$", re.IGNORECASE)


def _is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def _is_filled(column: pd.Series) -> pd.Series:
    return column != "" if _is_text(column) else column.notna()


def _all_but_distinct(features: pd.DataFrame) -> dict[str, pd.Series]:
    """Give the filled cells of the columns of text or whole numbers that hardly ever repeat."""
    first = features.iloc[:50].select_dtypes("number").fillna(0)
    is_whole = (first.to_numpy() % 1 == 0).all(axis=0)
    found = {}
    for name in [*features.select_dtypes("category"), *first.columns[is_whole]]:
        cells = features[name][_is_filled(features[name])]
        is_distinct = len(cells) >= MIN_ROWS_TO_JUDGE and cells.nunique() >= 0.95 * len(cells)
        if is_distinct and (_is_text(cells) or (cells % 1 == 0).all()):
            found[name] = cells
    return found


def useless_columns(
    features: pd.DataFrame, text: Collection[str], notify: Notify
) -> dict[str, str]:
    """Find the columns that can say nothing of a new row, and give the reason for each."""
    empty = [name for name, column in features.items() if not _is_filled(column).any()]
    candidates = _all_but_distinct(features)
    names = [name for name, cells in candidates.items() if _is_text(cells) and name not in text]
    ids = [n for n, cells in candidates.items() if not _is_text(cells) and _NAMED_ID.search(n)]
    if len(empty) + len(names) + len(ids) == features.shape[1]:
        names, ids = [], []
    if empty:
        notify(f"Leaving out the empty column(s) {listed(empty)}.")
    for name, cells in candidates.items():
        about = f"column {name!r} looks like an identifier"
        if name in names:
            notify(f"Leaving out text that hardly repeats: {about}. Keep it with --text.")
        elif name in ids:
            notify(f"Leaving out numbers that hardly repeat: {about}. To keep it, rename it.")
        elif (
            _is_text(cells)
            or _NAMED_COUNTER.search(name_key(name))
            or _NAMED_ID.search(name)
            or np.ptp(cells) < 2 * len(cells)
            or cells.is_monotonic_increasing
        ):
            notify(f"Warning: {about}. Leave it out with --drop.")
    return (
        dict.fromkeys(empty, "empty")
        | dict.fromkeys(names, "nearly every value is different")
        | dict.fromkeys(ids, "an identifier")
    )


def _tell_of_categories(
    name: str, values: set[str], was_asked: bool, decimal: str, notify: Notify
) -> None:
    if has_lookalikes(values):
        notify(f"Warning: some values of {name!r} {LOOKALIKES}; each is its own category.")
    numbers = {value: parse_number(value, decimal) for value in values}
    words = sorted(value for value, number in numbers.items() if number is None)
    if not was_asked and words and any(n is not None and n == n for n in numbers.values()):
        notify(
            f"Column {name!r} mixes numbers with words such as {listed(words, 2)}, so it is read "
            "as categories. If a word stands for a gap, name it with --missing."
        )


def describe(
    features: pd.DataFrame, text: Collection[str], decimal: str, notify: Notify
) -> dict[str, str]:
    """Say what each feature column becomes, and tell of what is filled or suspect."""
    if len(categorical := features.select_dtypes("category").columns):
        notify(f"One-hot encoding the text column(s) {listed(categorical)}.")
    fates, n_empty = {}, 0
    for name, column in features.items():
        if _is_text(column):
            values = set(map(composed, column.cat.categories)) - {""}
            _tell_of_categories(name, values, name in text, decimal, notify)
            fate = f"category of {len(values):,}"
        elif (length := list_length(column)) is not None:
            fate = f"list of {length:,} numbers"
        else:
            fate = "date" if column.dtype.kind == "M" else "number"
        n_gaps = len(column) - int(_is_filled(column).sum())
        fates[name] = fate + f", {n_gaps:,} gap{'s' * (n_gaps > 1)} filled" * (n_gaps > 0)
        n_empty += n_gaps
    if n_empty:
        notify(f"Filling {n_empty:,} empty cell(s) with their column's median or commonest value.")
    return fates
