"""The one check of training labels, for the commands and for `AutoClassifier`.

It finds the rows that have no label, makes one class of the spellings of a label, and refuses what
cannot be classes. `SVC` does none of this, as it takes whatever scikit-learn's takes.
"""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping
from decimal import Decimal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from duelsvm.core.arrays import Array
from duelsvm.models.validation import plain_labels
from duelsvm.table.columns import MIN_ROWS_TO_JUDGE
from duelsvm.table.labels import gaps_among, is_padded, label_texts, loose_key
from duelsvm.table.values import (
    as_frame,
    blanked,
    composed,
    has_fractions,
    listed,
    name_key,
    parse_number,
)

LABEL_NAMES = ("label", "labels", "class", "target")
MANY_VALUES = 30  # more than a scale of grades has
MANY_FRACTIONS = 12  # more than a scale of half stars has
FEW_LETTERS = 7  # as grades or answers have, and no alphabet

_DOUBTFUL_GAPS = ("na", "n/a", "null", "none")  # Each is also the name of a class somewhere.
_CLASS_NAME = re.compile(r"class|label|categor|type|code|species|subject|person|(\b|_)id\b")
_CASED = re.compile(r".|(?:([^\W\d])\1)+|\\\w+")  # a character, a genotype as Aa, or TeX's \Pi
_ANSWERS = ({"y", "n"}, {"t", "f"}, {"m", "f"})


def training_labels(
    y: ArrayLike | None,
    X: object = None,
    missing: Collection[str] = (),
    *,
    tell: Callable[[str], None] = warnings.warn,
    advice: str = "",
) -> tuple[Array, Array]:
    """Give each row's class, of the type that was given, and mark the rows that have one.

    Both are of shape (n_rows,), and the class of an unmarked row means nothing. `tell` hears of
    what is skipped or merged. A refusal ends with `advice`, and the likely target among `X`.
    """
    given = plain_labels(y)
    texts = label_texts(blanked(pd.DataFrame({"y": label_texts(given)}), missing)["y"])
    codes, distinct = pd.factorize(texts)
    counts = dict(zip(distinct, np.bincount(codes).tolist(), strict=True))

    gaps = gaps_among(counts, counts)
    for gap in gaps:
        if gap.lower() in _DOUBTFUL_GAPS:
            raise ValueError(
                f"the label {gap!r} may be a class, or mean that the label is unknown. To skip its "
                f"{counts[gap]:,} row(s), name it with `missing`. If it is a class, rename it."
            )
    counts = {label: count for label, count in counts.items() if label not in gaps}
    class_of = _merged(counts)
    sizes: Counter[str] = Counter()
    for label, count in counts.items():
        sizes[class_of[label]] += count

    fault = _why_not_classes(sizes, getattr(y, "name", None))
    if fault:
        raise ValueError(f"{fault}{advice}{_likely_target(X)}")
    if gaps:
        tell(f"Skipped {len(texts) - sizes.total():,} row(s) with no label.")
    respelled = [label for label in counts if composed(label) != composed(class_of[label])]
    if respelled:
        tell(
            f"Took the label(s) {listed(respelled)} for {listed([*map(class_of.get, respelled)])}."
        )

    # Each row takes the value of the first row that spells its class in the commonest way.
    first_row = dict(zip(distinct, np.unique(codes, return_index=True)[1], strict=True))
    any_class = next(iter(sizes))
    sources = np.array([first_row[class_of.get(label, any_class)] for label in distinct])
    has_label = np.array([label in counts for label in distinct])
    return plain_labels(given[sources[codes]]), has_label[codes]


# The spellings of one class.


def _case_tells_letters_apart(counts: Mapping[str, int]) -> bool:
    """Tell whether a and A are two classes, and not a few slips among grades or answers."""
    commonest: Counter[str] = Counter()
    for label, count in counts.items():
        commonest[label.lower()] = max(commonest[label.lower()], count)
    if set(commonest) in _ANSWERS:
        return False
    shares = [count / commonest[label.lower()] for label, count in counts.items()]
    are_slips = all(share < 0.25 for share in sorted(shares)[: -len(commonest)])
    return not (are_slips and 2 <= len(commonest) <= FEW_LETTERS)


def _merged(counts: Mapping[str, int]) -> dict[str, str]:
    """Map each label to the commonest spelling of its class."""
    keys = {label: loose_key(label) for label in counts}
    keeps_case = bool(counts) and _case_tells_letters_apart(counts)
    are_truths = set(keys.values()) <= {0, 1}
    # Zeros in front are padding if they give numbers one width. Otherwise they are part of a code.
    are_numbers = all(isinstance(key, Decimal) for key in keys.values())
    keeps_zeros = not are_numbers or len({len(it) for it in counts if is_padded(it)}) > 1

    def key_of(label: str) -> Hashable:
        key = keys[label]
        if isinstance(key, Decimal):
            # Section 1.10 follows 1.9.
            is_section = label.endswith(".10") and f"{label[:-2]}9" in counts
            return label if is_section or (keeps_zeros and is_padded(label)) else key
        if keeps_case and _CASED.fullmatch(composed(label).lower()):
            return composed(label)
        return key if isinstance(key, str) or are_truths else name_key(label)

    spellings: dict[Hashable, str] = {}
    ranked = Counter(counts).most_common()
    return {label: spellings.setdefault(key_of(label), label) for label, _ in ranked}


# Labels that are not classes.


def _why_not_classes(sizes: Counter[str], name: object) -> str | None:
    """Say why labels with these numbers of rows cannot be learned, or give None if they can."""
    if not sizes:
        return "there are no labelled rows."
    if len(sizes) == 1:
        return (
            f"every row has the label {listed(sizes)}: one class, and training needs two classes."
        )
    counted = f"the labels would make {len(sizes):,} classes in {sizes.total():,} rows"
    if _are_measurements(sizes, name):
        return (
            f"{counted}, and look like a continuous measurement: a regression target. "
            "If they do name classes, put a letter before each."
        )
    n_alone = sum(size == 1 for size in sizes.values())
    if sizes.total() >= MIN_ROWS_TO_JUDGE and n_alone > 2 / 3 * sizes.total():
        return f"{counted}, most of one row: an identifier or a regression target."
    return None


def _number(label: str) -> float | None:
    number = parse_number(label, ".")
    return parse_number(label, ",") if number is None else number


def _are_measurements(sizes: Counter[str], name: object) -> bool:
    """Tell measurements from numbered classes, which are whole and are seldom rare."""
    numbers = np.array([_number(label) for label in sizes], np.float64)
    numbers = numbers[np.isfinite(numbers)]
    if len(numbers) < 0.9 * len(sizes) or len(sizes) <= MANY_FRACTIONS:
        return False
    n_rows = np.array(list(sizes.values()))
    has_rare = np.mean(n_rows < 3) >= 0.1
    if has_fractions(numbers):
        return bool(has_rare or len(sizes) > MANY_VALUES)

    are_numbered = numbers.min() in (0, 1) and numbers.max() <= 1.1 * len(sizes)
    if are_numbered or len(sizes) <= MANY_VALUES:
        return False
    if len(sizes) > sizes.total() / 5 and np.mean(n_rows == 1) >= 0.4:
        return True
    # Ages and long-tailed codes are spread alike, so only a column's name can tell them apart.
    if not isinstance(name, str) or _CLASS_NAME.search(name.lower()):
        return False
    is_run = np.ptp(numbers) <= 1.1 * len(sizes)
    return bool(has_rare or (is_run and n_rows.max() >= 10 * n_rows.min()))


def _likely_target(X: object) -> str:
    """Name the column that is likeliest to hold the classes, in a sentence, if any is likely."""
    if not hasattr(X, "columns"):
        return ""
    frame = as_frame(X)
    merits = {}
    for place, (name, column) in enumerate(frame.items()):
        n_values = column.iloc[:: 1 + len(column) // 2000].astype(str).nunique()
        is_named = name_key(name) in LABEL_NAMES
        is_discrete = column.dtype.kind != "f" or not (column.dropna() % 1).any()
        if is_named or (is_discrete and 2 <= n_values <= min(MANY_VALUES, len(column) / 3)):
            is_at_an_end = place in (0, frame.shape[1] - 1)
            merits[name] = (is_named, is_at_an_end, column.dtype.kind in "Ob", -n_values)
    if not merits:
        return ""
    return f" The classes may be in column {max(merits, key=merits.__getitem__)!r}."
