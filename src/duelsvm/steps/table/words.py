"""Prose as TF-IDF features, of words and of pairs of words."""

from typing import Any

import numpy as np
import pandas as pd

from duelsvm.columns.values import as_text
from duelsvm.core.arrays import Array, Matrix

MAX_TERMS = 100_000  # of one column: the commonest are kept


def _vectoriser(**more: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer  # Few tables need it.

    return TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, strip_accents="unicode", **more)


def learn_words(column: pd.Series) -> tuple[list[str], Array]:
    """Give the terms that occur in two rows at least, and their weights."""
    try:
        fitted = _vectoriser(min_df=2, max_features=MAX_TERMS).fit(as_text(column))
    except ValueError:  # No word occurs twice.
        return [], np.empty(0)
    return fitted.get_feature_names_out().tolist(), fitted.idf_


def weigh_words(column: pd.Series, terms: list[str], idf: Array) -> Matrix:
    """Give each row's terms their weights, so that the row has length 1."""
    vectoriser = _vectoriser(vocabulary=terms)
    vectoriser.idf_ = idf
    return vectoriser.transform(as_text(column))
