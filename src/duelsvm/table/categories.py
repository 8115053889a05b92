"""Columns of categories: which ones are sparse, and which one each new field names."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array
from duelsvm.table import values
from duelsvm.table.labels import Matcher

MAX_ONE_HOT = 5000
MAX_ONE_HOT_VALUES = 500_000_000
# What an `AutoEncoder` keeps dense: categories of one column, of all, and one-hot values in all.
DENSE_CATEGORIES = 40
DENSE_ONE_HOT = 1500
DENSE_VALUES = 20_000_000

# What pandas reads as NaN. So the same field may come as such a word or as a gap.
NAN_WORDS = frozenset(
    ["NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "NaN", "nan", "None"]
)
NO_WORDS = frozenset(["0", "0.0", "False", "false", "FALSE", "No", "no", "NO"])


def count_categories(column: pd.Series) -> dict[str, int]:
    """Count the rows of each category, the commonest first. Gaps are none, except beside a tick."""
    counts: Counter[str] = Counter()
    for spelling, count in values.count_texts(column).items():
        counts[values.composed(spelling)] += count
    n_gaps = counts.pop("", 0)
    if len(counts) == 1 and n_gaps:  # a tick, whose blanks mean no
        return {**counts, "": n_gaps}
    return dict(sorted(counts.items(), key=lambda it: (-it[1], it[0])))


def long_columns(widths: dict[str, int], n_rows: int) -> tuple[str, ...]:
    """Name the columns whose one-hot features are to be sparse, given their counts of values."""
    room = min(DENSE_ONE_HOT, DENSE_VALUES // n_rows)
    most = DENSE_CATEGORIES
    while most > 2 and sum(width for width in widths.values() if width <= most) > room:
        most -= 1
    return tuple(name for name, width in widths.items() if width > most)


def check_dense_size(widths: dict[str, int], n_rows: int) -> None:
    """Refuse more one-hot features than would fit in a dense matrix."""
    limit = min(MAX_ONE_HOT, MAX_ONE_HOT_VALUES // n_rows)
    if sum(widths.values()) > limit:
        widest = max(widths, key=widths.__getitem__)
        raise ValueError(
            f"text columns would become {sum(widths.values()):,} one-hot features; the limit is "
            f"{limit:,}. Column {widest!r} has {widths[widest]:,} values: if it "
            "is an identifier or free text, leave it out."
        )


def rare_share(counts: dict[str, int]) -> float:
    """Estimate the share of new fields that will name no category, as Good and Turing do."""
    sizes = np.array(list(counts.values()))
    return float(1 - sizes[sizes > 1].sum() / sizes.sum())


def gap_place(categories: list[str], gap_share: float) -> int:
    """Give the category of a gap: the commonest, unless it is a blank or pandas' reading of one."""
    if "" in categories:
        return categories.index("")
    places = [place for place, category in enumerate(categories) if category in NAN_WORDS]
    return places[0] if len(places) == 1 and not gap_share else 0


def gap_words(categories: list[str], gap_share: float) -> frozenset[str]:
    """Give the words that are gaps, where they name no category."""
    if "" in categories:
        return NAN_WORDS | NO_WORDS
    return NAN_WORDS if gap_share else frozenset()


class Matched(NamedTuple):
    """What the fields of a column name."""

    places: Array  # (rows,): among the categories, or -1
    is_gap: Array
    unseen: Counter[str]


def match_categories(
    column: pd.Series, categories: list[str], decimal: str, gaps: frozenset[str]
) -> Matched:
    """Match each field on its own."""
    codes, texts = values.coded_text(column)
    places = Matcher(categories, decimal).places(texts)
    is_gap = (texts == "") | ((places < 0) & np.array([text in gaps for text in texts], bool))
    is_unseen = (places < 0) & ~is_gap
    counts = np.bincount(codes, minlength=len(texts))[is_unseen].tolist()
    unseen = Counter(dict(zip(texts[is_unseen], counts, strict=True)))
    return Matched(places[codes], is_gap[codes], unseen)
