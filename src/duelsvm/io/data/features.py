"""Telling the user what became of each feature column."""

from collections.abc import Collection

import pandas as pd

from duelsvm.columns.lists import list_length
from duelsvm.columns.names import composed, listed
from duelsvm.columns.usefulness import Notify, is_filled, is_text
from duelsvm.columns.values import parse_number
from duelsvm.io.data.labels import LOOKALIKES, has_lookalikes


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
    features: pd.DataFrame, text: Collection[str], decimal: str, notify: Notify, flags_gaps: bool
) -> dict[str, str]:
    """Say what each feature column becomes, and tell of what is filled or suspect."""
    if len(categorical := features.select_dtypes("category").columns):
        notify(f"One-hot encoding the text column(s) {listed(categorical)}.")
    uses, n_empty, ticked = {}, 0, []
    for name, column in features.items():
        if is_text(column):
            values = set(map(composed, column.cat.categories)) - {""}
            _tell_of_categories(name, values, name in text, decimal, notify)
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
        notify(f"Filling {n_empty:,} empty cell(s) with their column's median or commonest value.")
    if ticked and not flags_gaps:
        notify(
            f"Warning: the column(s) {listed(ticked)} hold one word, which fills their gaps too, "
            "so they tell the model nothing. If a gap means no, write a word in it, or use --auto."
        )
    return uses
