"""From features back to the values that a user would recognise."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import leading_columns, resized
from duelsvm.steps.intake import rounded
from duelsvm.steps.scales import unscaled
from duelsvm.steps.table.encoding import SECONDS_A_DAY, Encoding

MISSING, OTHER = "(missing)", "(another)"


def fill_values(encoding: Encoding) -> Array:
    """Give the medians, then the commonest categories, and then no gaps."""
    commonest = [np.arange(len(categories)) == 0 for categories in encoding.categories_.values()]
    return np.concatenate([encoding.medians_, *commonest, np.zeros(len(encoding.gaps_))])


def typical_row(encoding: Encoding) -> Matrix:
    """Encode those values. The row has no words."""
    row = ((fill_values(encoding) - encoding.centre_) * encoding.factor_)[None]
    n_words = sum(map(len, encoding.words_.values()))
    return resized(sp.csr_array(row), row.size + n_words) if n_words else row


def decode(encoding: Encoding, X: Matrix, name: str, features: Array) -> list[Any]:
    """Give a column's values. A filled gap shows its filling, unless it has a flag."""
    if name in encoding.words_ or name in encoding.lists_:
        return [""] * X.shape[0]
    head = leading_columns(X, len(encoding.centre_))[:, features]
    values = unscaled(head, encoding.centre_[features], encoding.factor_[features])
    if categories := encoding.categories_.get(name):
        is_hot = np.column_stack([values[:, : len(categories)] > 0.5, np.ones(len(values))])
        shown = [[*categories, OTHER][k] for k in is_hot.argmax(axis=1)]
    elif name in encoding.dates_:
        moments = pd.to_datetime(np.rint(values[:, 0] * SECONDS_A_DAY), unit="s")
        shown = [str(it).removesuffix(" 00:00:00") for it in moments]
    else:
        shown = rounded(values[:, 0])
    is_gap = (values[:, -1] > 0.5) & (name in encoding.gaps_)
    return [MISSING if gap else value for value, gap in zip(shown, is_gap, strict=True)]
