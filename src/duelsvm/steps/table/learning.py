"""Learning an encoding from a frame whose columns have their types."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from duelsvm.columns.lists import list_length
from duelsvm.columns.names import composed
from duelsvm.columns.usefulness import is_filled
from duelsvm.columns.values import as_text, slabs
from duelsvm.steps.scales import learn_scaling
from duelsvm.steps.table.encoding import Encoding, fill, unfilled
from duelsvm.steps.table.words import learn_words

MAX_ONE_HOT = 5000
MAX_ONE_HOT_VALUES = 500_000_000
# What a thorough encoder keeps: of one column, of all columns, and in values.
KEPT_CATEGORIES, KEPT_ONE_HOT, KEPT_VALUES = 250, 1500, 50_000_000
MIN_GAPS = 3  # from which their flag could be told from chance


def _cap_categories(encoding: Encoding, n_rows: int) -> None:
    categories, room = encoding.categories_, min(KEPT_ONE_HOT, KEPT_VALUES // n_rows)
    widths, limits = (
        np.array([len(it) for it in categories.values()]),
        range(KEPT_CATEGORIES, 2, -1),
    )
    limit = next((it for it in limits if np.minimum(widths, it).sum() <= room), 2)
    encoding.capped_ = tuple(name for name, it in categories.items() if len(it) > limit)
    encoding.categories_ = {name: it[:limit] for name, it in categories.items()}


def _learn_categories(encoding: Encoding, frame: pd.DataFrame, names: list[str]) -> None:
    encoding.composes_, encoding.merged_accents_, encoding.categories_ = True, False, {}
    for name in names:
        written, counts = Counter(as_text(frame[name])), Counter[str]()
        for spelling, count in written.items():
            counts[composed(spelling)] += count
        encoding.merged_accents_ |= len(counts) < len(written)
        encoding.categories_[name] = sorted(counts.keys() - {""}, key=lambda c: (-counts[c], c))
    if encoding.is_thorough:
        _cap_categories(encoding, len(frame))
        return
    widths = {name: len(categories) for name, categories in encoding.categories_.items()}
    if (width := sum(widths.values())) > MAX_ONE_HOT or width * len(frame) > MAX_ONE_HOT_VALUES:
        widest = max(widths, key=widths.__getitem__)
        raise ValueError(
            f"text columns would become {width:,} one-hot features; the limit is "
            f"{min(MAX_ONE_HOT, MAX_ONE_HOT_VALUES // len(frame)):,}. Column {widest!r} has "
            f"{widths[widest]:,} values: if it is an identifier or free text, --drop it."
        )


def learn(encoding: Encoding, frame: pd.DataFrame, words: Collection[str] = ()) -> None:
    """Learn the fill values, the categories and the scaling of all of a frame's columns."""
    encoding.columns_ = encoding.file_columns_ = frame.columns.tolist()
    encoding.target_, encoding.has_names_ = None, True
    encoding.gaps_, encoding.words_, encoding.idf_ = (), {}, {}
    kinds = {name: dtype.kind for name, dtype in frame.dtypes.items() if name not in words}
    encoding.numbers_ = [name for name, kind in kinds.items() if kind in "fM"]
    encoding.dates_ = tuple(name for name, kind in kinds.items() if kind == "M")
    lengths = {name: list_length(frame[name]) for name, kind in kinds.items() if kind == "O"}
    encoding.lists_ = {name: length for name, length in lengths.items() if length is not None}
    _learn_categories(encoding, frame, [name for name in lengths if name not in encoding.lists_])
    if vocabularies := {name: learn_words(frame[name]) for name in frame.columns if name in words}:
        encoding.words_ = {name: terms for name, (terms, _) in vocabularies.items()}
        encoding.idf_ = {name: idf for name, (_, idf) in vocabularies.items()}
    if not (kinds or any(encoding.words_.values())):
        raise ValueError(f"no word of column {next(iter(words))!r} occurs in two rows.")
    if encoding.is_thorough:
        n_gaps = frame[encoding.numbers_].isna().sum().to_dict()
        n_gaps |= {name: (~is_filled(frame[name])).sum() for name in encoding.categories_}
        encoding.gaps_ = tuple(name for name, count in n_gaps.items() if count >= MIN_GAPS)

    values = unfilled(encoding, frame, ".", Counter())
    encoding.medians_ = np.zeros(len(encoding.numbers_) + sum(encoding.lists_.values()))
    for slab in slabs(len(values), len(encoding.medians_)):
        encoding.medians_[slab] = pd.DataFrame(values[:, slab]).median().fillna(0)
    fill(encoding, values, Counter())
    encoding.centre_, encoding.factor_ = learn_scaling(values, encoding.scale)
    ends = np.array([values.min(axis=0), values.max(axis=0)])
    encoding.ranges_ = ((ends - encoding.centre_) * encoding.factor_)[:, : len(encoding.numbers_)]
