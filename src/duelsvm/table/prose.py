"""Prose as TF-IDF features: its words, and its pairs of neighbouring words.

A word keeps its marks, such as the vowel signs of Hindi, and an emoji is a word. In a script that
has no spaces each character is a word, so its terms are characters and pairs of them.
"""

import re
import unicodedata
from functools import cache
from itertools import chain, pairwise

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from duelsvm.core.arrays import Array

MAX_TERMS = 100_000  # of one column: the commonest are kept

# Thai and Lao, Tibetan, Burmese, Khmer, kana, and Chinese characters.
_UNSPACED = (
    "\u0e00-\u0eff\u0f00-\u0fff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff"
    "\u3400-\u9fff\U00020000-\U0003ffff"
)
_EMOJI = "\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff"
# What writers leave out at will: accents, Hebrew and Arabic vowels, joiners, and emoji's styles.
_OPTIONAL = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f\u200c\u200d\ufe0e\ufe0f"
    "\U0001f3fb-\U0001f3ff]"
)
_ASCII_WORD = re.compile(r"\w\w+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match


@cache
def _word_pattern() -> re.Pattern[str]:
    characters = map(chr, range(0x300, 0x10000))
    marks = "".join(it for it in characters if unicodedata.category(it).startswith("M"))
    letter = rf"[^\W{_UNSPACED}]"
    return re.compile(rf"{letter}(?:{letter}|[{marks}])+|(?=\w)[{_UNSPACED}][{marks}]*|[{_EMOJI}]")


def _words(text: str) -> list[str]:
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    plain = _OPTIONAL.sub("", unicodedata.normalize("NFKD", text).lower())
    return _word_pattern().findall(unicodedata.normalize("NFC", plain))


def count_words(text: str) -> int:
    """Count a field's words. Two characters of a script without spaces count as one."""
    if text.isascii():
        return len(text.split())
    n_unspaced = sum(bool(_IS_UNSPACED(word)) for word in _words(text))
    return len(text.split()) + n_unspaced // 2


def _terms(text: str) -> list[str]:
    words = _words(text)
    if text.isascii():
        return [*words, *map(" ".join, pairwise(words))]
    pairs = (("" if all(map(_IS_UNSPACED, it)) else " ").join(it) for it in pairwise(words))
    return list(chain(words, pairs))


def _vectoriser(any_script: bool, **settings: object) -> BaseEstimator:
    from sklearn.feature_extraction.text import TfidfVectorizer  # Few tables need it.

    if any_script:
        return TfidfVectorizer(analyzer=_terms, sublinear_tf=True, **settings)
    return TfidfVectorizer(
        ngram_range=(1, 2), sublinear_tf=True, strip_accents="unicode", **settings
    )


def learn_terms(texts: Array) -> tuple[list[str], Array]:
    """Find the terms that occur in two rows at least, and their weights."""
    vectoriser = _vectoriser(any_script=True, min_df=2, max_features=MAX_TERMS)
    try:
        vectoriser.fit(texts)
    except ValueError:  # No word occurs twice.
        return [], np.empty(0)
    return vectoriser.get_feature_names_out().tolist(), vectoriser.idf_


def weigh_terms(texts: Array, terms: list[str], idf: Array, any_script: bool) -> sp.csr_array:
    """Give (rows, terms) weights, of length 1 in each row.

    Without `any_script` the text is split by scikit-learn's rule, which cuts words at marks.
    """
    if not len(texts):
        return sp.csr_array((0, len(terms)))
    vectoriser = _vectoriser(any_script, vocabulary=terms)
    vectoriser.idf_ = idf
    return sp.csr_array(vectoriser.transform(texts))
