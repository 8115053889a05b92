"""The words that the user says stand for an empty field."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from duelsvm.columns.lists import list_length
from duelsvm.columns.names import composed
from duelsvm.columns.values import as_text, parse_number


def blanked(frame: pd.DataFrame, words: Collection[str], decimal: str = ".") -> pd.DataFrame:
    """Empty the fields that hold one of the words. A number matches however it is written."""
    if not words:
        return frame
    spellings = {composed(word.strip()) for word in words}
    values = (parse_number(word, "," if "," in word else ".") for word in words)
    numbers = [value for value in values if value is not None and not np.isnan(value)]

    def is_word(field: str) -> bool:
        return composed(field) in spellings or bool(
            numbers and parse_number(field, decimal) in numbers
        )

    frame = frame.copy(deep=False)
    for name, column in list(frame.items()):
        if column.dtype.kind == "f":
            # In the column's own precision, as 99.9 in float32 is not 99.9.
            is_missing = column.isin(pd.Series(numbers, dtype=column.dtype)).to_numpy(bool)
        elif column.dtype.kind in "iu":
            is_missing = column.isin(numbers).to_numpy(bool)
        elif list_length(column) is None:
            codes, distinct = pd.factorize(as_text(column))
            is_missing = np.array(list(map(is_word, distinct)), bool)[codes]
        else:
            continue
        if is_missing.any():
            frame[name] = column.mask(is_missing)
    return frame
