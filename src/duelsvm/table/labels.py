"""The one rule that matches labels and categories, however spelled, to those that training saw."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from decimal import Decimal, InvalidOperation
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from duelsvm.core.arrays import Array
from duelsvm.table.values import as_text, composed, name_key

_TRUTH_VALUES = {"false": 0, "true": 1}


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


def _value_key(text: str, decimal: str) -> Hashable:
    """Reduce text to its number or truth value, or to what stays when people retype it."""
    words = name_key(text)
    value = value_or_text(text.replace(decimal, "."))
    return value if isinstance(value, Decimal) else _TRUTH_VALUES.get(words, words)


class Matcher:
    """Finds the class or the category that a value names, whatever other values come with it.

    A value names the one that is written as it is. Failing that, it names the only one of the same
    words in another case or spacing, or the only one of the same number: 2.0 is 2, and True is 1.
    """

    def __init__(self, known: Iterable[str], decimal: str = ".") -> None:
        self._places = {text: place for place, text in enumerate(known)}
        self._keys = (composed, name_key, partial(_value_key, decimal=decimal))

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
        return np.fromiter(map(self.place, distinct), np.int64, len(distinct)).take(codes)


def label_texts(labels: ArrayLike) -> Array:
    """Give labels of any type and container as text, with "" for a gap."""
    return as_text(pd.Series(np.ravel(np.asarray(labels, object)), dtype=object))


def as_classes(labels: ArrayLike, classes: Array) -> Array:
    """Replace each label by the class that it names, or by its text if it names none."""
    texts = label_texts(labels)
    places = Matcher(label_texts(classes)).places(texts)
    return np.where(places < 0, texts, classes.astype(object)[places])


def as_new_classes(labels: ArrayLike, classes: Array) -> Array:
    """Match labels as `as_classes` does, and give those that name no class the classes' type."""
    known = classes.tolist()
    matched = as_classes(labels, classes)
    if isinstance(known[0], str):
        return unified(matched, composed)
    numbers = {}
    for label in set(matched) - set(known):
        value = value_or_text(label)
        if not isinstance(value, Decimal) or value % 1:
            raise ValueError(f"The model's classes are whole numbers, and {label!r} is not one.")
        numbers[label] = int(value)
    return np.array([numbers.get(label, label) for label in matched])


def matched_costs(costs: Mapping[Any, float], classes: Array) -> dict[Any, float]:
    """Spell the labels of some costs as the classes that they mean."""
    labels = as_classes(list(costs), classes).tolist() if costs else []
    return dict(zip(labels, costs.values(), strict=True))
