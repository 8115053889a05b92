"""Labels as people and programs spell them, and the one rule that matches them to classes."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from duelsvm.core.arrays import Array
from duelsvm.table.values import as_text, composed, name_key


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


def _key(label: str) -> Hashable:
    """Reduce a label to its number, or to what stays the same when people retype it."""
    value = value_or_text(label)
    return name_key(value) if isinstance(value, str) else value


def as_classes(labels: ArrayLike, classes: Array) -> Array:
    """Replace each label by the class that it names, or by its text if it names none.

    A label names the class that is written as it is or else, if there is only one such, that of
    the same number or the same words in another case. pandas reads "+1" and "007" as numbers.
    """
    exact = dict(zip(as_text(pd.Series(classes, dtype=object)), classes.tolist(), strict=True))
    by_spelling = {composed(text): label for text, label in exact.items()} | exact
    n_alike = Counter(map(_key, exact))
    by_key = {_key(text): label for text, label in exact.items() if n_alike[_key(text)] == 1}

    def match(text: str) -> object:
        spelling = text if text in exact else composed(text)
        return by_spelling[spelling] if spelling in by_spelling else by_key.get(_key(text), text)

    codes, texts = pd.factorize(as_text(pd.Series(np.ravel(np.asarray(labels, object)))))
    return np.asarray(np.fromiter(map(match, texts), object, len(texts))[codes])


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
