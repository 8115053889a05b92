"""Which columns can say nothing of a new row."""

import re
from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from duelsvm.columns.names import listed, name_key
from duelsvm.columns.prose import prose_columns

Notify = Callable[[str], None]
MIN_ROWS_TO_JUDGE = 20  # below it, any column may be all distinct by chance
_NAMED_ID = re.compile(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$")


_NAMED_COUNTER = re.compile(r"(^|[\W_])(index|key|no)$", re.IGNORECASE)


def is_text(column: pd.Series) -> bool:
    """Tell whether a typed column is of categories."""
    return isinstance(column.dtype, pd.CategoricalDtype)


def is_filled(column: pd.Series) -> pd.Series:
    """Mark a typed column's rows that are not gaps."""
    return column != "" if is_text(column) else column.notna()


def _all_but_distinct(features: pd.DataFrame) -> dict[str, pd.Series]:
    """Give the filled fields of the columns of text or whole numbers that hardly ever repeat."""
    first = features.iloc[:50].select_dtypes("number").fillna(0)
    is_whole = (first.to_numpy() % 1 == 0).all(axis=0)
    found = {}
    for name in [*features.select_dtypes("category"), *first.columns[is_whole]]:
        fields = features[name][is_filled(features[name])]
        is_distinct = len(fields) >= MIN_ROWS_TO_JUDGE and fields.nunique() >= 0.95 * len(fields)
        if is_distinct and (is_text(fields) or (fields % 1 == 0).all()):
            found[name] = fields
    return found


def useless_columns(
    features: pd.DataFrame, text: Collection[str], notify: Notify, words: Collection[str] = ()
) -> dict[str, str]:
    """Find the columns that can say nothing of a new row, and give the reason for each."""
    empty = [name for name, column in features.items() if not is_filled(column).any()]
    prose = [name for name in prose_columns(features) if name not in (*text, *words)]
    candidates = {
        n: it for n, it in _all_but_distinct(features).items() if n not in (*prose, *words)
    }
    names = [name for name, fields in candidates.items() if is_text(fields) and name not in text]
    ids = [n for n, fields in candidates.items() if not is_text(fields) and _NAMED_ID.search(n)]
    if len(empty) + len(prose) + len(names) + len(ids) == features.shape[1]:
        names, ids = [], []
    if empty:
        notify(f"Leaving out the empty column(s) {listed(empty)}.")
    for name in prose:
        notify(f"Leaving out column {name!r}: it is prose. Use its words with --auto or --words.")
    for name, fields in candidates.items():
        about = f"column {name!r} looks like an identifier"
        if name in names:
            notify(f"Leaving out text that hardly repeats: {about}. Keep it with --text.")
        elif name in ids:
            notify(f"Leaving out numbers that hardly repeat: {about}. To keep it, rename it.")
        elif (
            is_text(fields)
            or _NAMED_COUNTER.search(name_key(name))
            or _NAMED_ID.search(name)
            or np.ptp(fields) < 2 * len(fields)
            or fields.is_monotonic_increasing
        ):
            notify(f"Warning: {about}. Leave it out with --drop.")
    return (
        dict.fromkeys(empty, "empty")
        | dict.fromkeys(prose, "prose")
        | dict.fromkeys(names, "nearly every value is different")
        | dict.fromkeys(ids, "an identifier")
    )
