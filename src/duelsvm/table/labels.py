"""The one rule that matches labels and categories, however spelled, to those that training saw."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from decimal import Decimal, InvalidOperation
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length

from duelsvm.core.arrays import Array
from duelsvm.table.values import as_text, composed, is_quoted, listed, marks_gap, name_key

_TRUTH_VALUES = {"false": 0, "true": 1}
_REGIONS = frozenset(["EU", "EMEA", "APAC", "LATAM"])  # beside which NA is North America


def unified(labels: Array, key: Callable[[str], Hashable]) -> Array:
    """Replace each label by the commonest spelling among those that have the same key."""
    spellings: dict[Hashable, str] = {}
    for label, _ in Counter(labels).most_common():
        spellings.setdefault(key(label), label)
    codes, distinct = pd.factorize(labels)
    return np.asarray(np.array([spellings[key(label)] for label in distinct], object)[codes])


def value_or_text(label: str) -> Hashable:
    """Give a label's value if it is a number, so that +1, 1 and 1.0 are alike."""
    try:
        number = Decimal(label)  # Floats would merge long identifiers.
    except InvalidOperation:
        return composed(label)
    return number if number.is_finite() and "_" not in label else label


def is_padded(text: str) -> bool:
    """Tell whether a number has zeros in front, as a code may."""
    return bool(re.match(r"0\d", text))


def loose_key(text: str, decimal: str = ".") -> Hashable:
    """Reduce text to its number or truth value, or to what stays when people retype it."""
    bare = text[1:-1] if is_quoted(text) else text
    value = value_or_text(re.sub(r",00?$", "", bare).replace(decimal, "."))
    if isinstance(value, Decimal):
        return value
    words = name_key(bare).rstrip(".") or text
    return _TRUTH_VALUES.get(words, words)


def _key_keeping_zeros(text: str, decimal: str) -> Hashable:
    return text if is_padded(text) else loose_key(text, decimal)


class Matcher:
    """Finds the class or the category that a value names, whatever other values come with it.

    A value names the one that is written as it is. Failing that, it names the only one of the same
    words in another case or spacing, or the only one of the same number: 2.0 is 2, and True is 1.
    """

    def __init__(self, known: Iterable[str], decimal: str = ".") -> None:
        self._places = {text: place for place, text in enumerate(known)}
        by_value = [partial(key, decimal=decimal) for key in (_key_keeping_zeros, loose_key)]
        self._keys: list[Callable[[str], Hashable]] = [composed, name_key, *by_value]

    @cached_property
    def _places_by_key(self) -> list[dict[Hashable, int]]:
        """For each of the keys, the place of the known text that has it, or -1 if several do."""
        tables: list[dict[Hashable, int]] = [{} for _ in self._keys]
        for key, table in zip(self._keys, tables, strict=True):
            for text, place in self._places.items():
                reduced = key(text)
                table[reduced] = -1 if reduced in table else place
        return tables

    def place(self, text: str) -> int:
        """Give the place among the known texts of the one that is named, or -1."""
        if text in self._places:
            return self._places[text]
        for key, table in zip(self._keys, self._places_by_key, strict=True):
            reduced = key(text)
            if reduced in table:
                return table[reduced]
        return -1

    def places(self, texts: Array) -> Array:
        """Give the `place` of each of a column's texts."""
        codes, distinct = pd.factorize(texts)
        places = np.fromiter(map(self.place, distinct), np.int64, len(distinct))
        return np.asarray(places[codes])


def label_texts(labels: ArrayLike) -> Array:
    """Give labels of any type and container as text, with "" for a gap."""
    return as_text(pd.Series(np.ravel(np.asarray(labels, object)), dtype=object))


def as_classes(labels: ArrayLike, classes: Array) -> Array:
    """Replace each label by the class that it names, or by its text if it names none."""
    texts = label_texts(labels)
    places = Matcher(label_texts(classes)).places(texts)
    return np.where(places < 0, texts, classes.astype(object)[places])


def class_number(label: Any, classes: Array) -> int:
    """Give the place of the class that a label names, or refuse the label."""
    (place,) = Matcher(label_texts(classes)).places(label_texts([label]))
    if place < 0:
        raise ValueError(f"{label!r} is not one of the model's classes, {listed(classes)}.")
    return int(place)


def _is_class_among(mark: str, others: Collection[str]) -> bool:
    """Tell whether a word that marks gaps among numbers is a label like some others."""
    if mark.lower() == "na":
        codes = [it for it in others if len(it) == 2 and it.lower() != "no" and not it.isdecimal()]
        n_alike = sum(it.isupper() == mark.isupper() for it in codes)
        return 2 * n_alike >= max(1, len(others)) or not _REGIONS.isdisjoint(others)
    if mark.lower() in ("none", "-", "--"):
        return len(others) < 2 or any(isinstance(value_or_text(it), str) for it in others)
    return mark in ("?", ".") and any(re.fullmatch(r"[!,;:()]", it) for it in others)


def gaps_among(labels: Iterable[str], classes: Iterable[str]) -> list[str]:
    """Pick the labels that say that a row has none, such as ? and #N/A, beside some classes."""
    others = [label for label in classes if not marks_gap(label)]
    marks = [label for label in labels if marks_gap(label) or label in ('""', "''")]
    return [mark for mark in marks if not _is_class_among(mark, others)]


def without_gaps(labels: ArrayLike, classes: Array) -> Array:
    """Give labels as text, with "" for the marks of a gap that are not among a model's classes."""
    codes, texts = pd.factorize(label_texts(labels))
    known = label_texts(classes)
    matcher = Matcher(known)
    gaps = {gap for gap in gaps_among(texts, known) if matcher.place(gap) < 0}
    kept = np.array(["" if text in gaps else text for text in texts], object)
    return np.asarray(kept[codes])


def matched_accuracy(
    labels: ArrayLike, predicted: Array, classes: Array, sample_weight: ArrayLike | None = None
) -> float:
    """Give the accuracy on the labelled rows. One of no known class is right if it is refused."""
    texts = without_gaps(labels, classes)
    check_consistent_length(texts, predicted, sample_weight)
    weights = (texts != "") * np.asarray(1.0 if sample_weight is None else sample_weight)
    if not weights.any():
        raise ValueError("No row has both a label and a weight above 0.")
    true = Matcher(label_texts(classes)).places(texts)
    answered = pd.Index(classes, dtype=object).get_indexer(predicted.astype(object))
    return float(np.average(true == answered, weights=weights))


def _new_class_key(label: str) -> Hashable:
    return composed(label) if len(composed(label)) == 1 and label.isalpha() else loose_key(label)


def as_new_classes(labels: ArrayLike, classes: Array) -> Array:
    """Match labels as `as_classes` does, and give those that name no class the classes' type."""
    known = classes.tolist()
    matched = as_classes(labels, classes)
    if isinstance(known[0], str):
        is_new = ~pd.Index(matched, dtype=object).isin(known)
        matched[is_new] = unified(matched[is_new], _new_class_key)
        return matched
    numbers = {}
    for label in set(matched) - set(known):
        value = value_or_text(label)
        if not isinstance(value, Decimal) or value % 1:
            raise ValueError(f"The model's classes are whole numbers, and {label!r} is not one.")
        numbers[label] = int(value)
    return np.array([numbers.get(label, label) for label in matched])


def check_costs(costs: object) -> None:
    """Refuse costs that are not given by class, such as a matrix or a cost for each pair."""
    if not isinstance(costs, Mapping) or any(isinstance(label, tuple) for label in costs):
        raise TypeError(
            "costs must map labels to numbers, as in {'bad': 5}: one cost for missing each class, "
            f"whatever is answered instead. Got {costs!r}."
        )


def matched_costs(costs: Mapping[Any, float], classes: Array) -> dict[Any, float]:
    """Spell the labels of some costs as the classes that they mean."""
    check_costs(costs)
    labels = as_classes(list(costs), classes).tolist() if costs else []
    return dict(zip(labels, costs.values(), strict=True))
