"""What a table encoder has learned, and how that turns columns into features."""

from collections import Counter
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import scipy.sparse as sp

from duelsvm.columns.lists import list_values
from duelsvm.columns.missing import blanked
from duelsvm.columns.names import composed, listed, match_names
from duelsvm.columns.values import as_numbers, as_seconds, as_text, slabs
from duelsvm.core.arrays import Array, Matrix
from duelsvm.steps.intake import Input
from duelsvm.steps.ranges import RangeWatch
from duelsvm.steps.scales import implied_ranges
from duelsvm.steps.table.words import weigh_words

SECONDS_A_DAY = 86_400


class Encoding:
    """The parameters and the fitted attributes of a `TableEncoder`."""

    is_thorough: ClassVar[bool] = False
    """Whether it flags gaps, reads prose, and keeps only the commoner of many categories."""
    scale: str
    numbers_: list[str]
    """The columns that are one number each, dates included."""
    medians_: Array
    categories_: dict[str, list[str]]
    """Each text column's categories, the commonest first: it fills the empty fields."""
    columns_: list[str]
    """The features, in the order of the training table."""
    centre_: Array
    factor_: Array
    file_columns_: list[str]
    """All columns of the training file, by which one without a header is read."""
    target_: str | None
    has_names_: bool
    # What follows has defaults, for the encoders of version 0.1.
    missing: tuple[str, ...] = ()
    date_format: str | None = None
    dates_: tuple[str, ...] = ()
    percentages_: tuple[str, ...] = ()
    """The number columns that were written with a percent sign, and so divided by 100."""
    lists_: Mapping[str, int] = MappingProxyType({})
    """Each list column's length."""
    ranges_: Array | None = None
    """The lowest and the highest encoded value of each of `numbers_`, in training."""
    weight_: str | None = None
    """The training file's column of weights."""
    groups_: str | None = None
    """And its column of groups."""
    subheaders_: tuple[tuple[str, ...], ...] = ()
    """The fields of the training file's header, below its first line."""
    gaps_: tuple[str, ...] = ()
    """The columns for which a feature says whether the value was missing."""
    capped_: tuple[str, ...] = ()
    """The text columns whose rarer categories were left out."""
    words_: Mapping[str, list[str]] = MappingProxyType({})
    """Each prose column's terms. Their features come last, and are sparse and never scaled."""
    idf_: Mapping[str, Array] = MappingProxyType({})
    composes_: bool = False
    """Whether an accented letter is the same, written as one character or as two."""
    merged_accents_: bool = False
    """Whether training saw a category written in both of those ways."""


def locate(encoding: Encoding, present: list[Any], by_name: bool) -> dict[str, Any]:
    """Find the features, and the target if it is there, among a table's columns."""
    found = match_names([*encoding.columns_, *filter(None, [encoding.target_])], present)
    missing = [name for name in encoding.columns_ if name not in found]
    if by_name and (encoding.has_names_ or not missing):
        if missing:
            raise ValueError(f"the model needs the missing column(s) {listed(missing)}.")
        return found
    without_target = [name for name in encoding.file_columns_ if name != encoding.target_]
    for layout in (encoding.file_columns_, without_target, encoding.columns_):
        if len(layout) == len(present):
            return dict(zip(layout, present, strict=True))
    raise ValueError(
        f"it has {len(present)} columns and no names to match, but the model takes "
        f"{len(encoding.columns_)} features."
    )


def _one_hot(encoding: Encoding, column: pd.Series, tally: Counter[str]) -> Array:
    categories = encoding.categories_[column.name]
    codes, seen = pd.factorize(as_text(column))
    if encoding.composes_:
        seen = np.array(list(map(composed, seen)), object)
    place = {"": 0} | {category: number for number, category in enumerate(categories)}
    known = match_names(seen, categories)
    hot = np.array([place.get(known.get(text, text), -1) for text in seen], int)[codes]
    tally["empty"] += int((seen == "")[codes].sum())
    tally["unknown"] += int((hot < 0).sum()) * (column.name not in encoding.capped_)
    return np.asarray(hot[:, None] == np.arange(len(categories)))


def unfilled(encoding: Encoding, frame: pd.DataFrame, decimal: str, tally: Counter[str]) -> Array:
    """Give the unscaled features, with NaN for the numbers that are missing."""
    numbers, dates, lists = encoding.numbers_, encoding.dates_, encoding.lists_
    widths, at = [*lists.values(), *map(len, encoding.categories_.values())], len(numbers)
    values = np.empty((len(frame), at + sum(widths) + len(encoding.gaps_)))
    places = np.flatnonzero([name not in dates for name in numbers])
    for slab in slabs(len(frame), len(places)):
        part = frame[[numbers[place] for place in places[slab]]]
        values[:, places[slab] if dates else slab] = as_numbers(part, decimal)
    for name in dates:
        values[:, numbers.index(name)] = (
            as_seconds(frame[name], encoding.date_format) / SECONDS_A_DAY
        )
    for name, width in zip([*lists, *encoding.categories_], widths, strict=True):
        if name in lists:
            values[:, at : at + width] = list_values(frame[name], width)
        else:
            values[:, at : at + width] = _one_hot(encoding, frame[name], tally)
        at += width
    for place, name in enumerate(encoding.gaps_, at):
        is_text = name in encoding.categories_
        values[:, place] = (
            as_text(frame[name]) == "" if is_text else np.isnan(values[:, numbers.index(name)])
        )
    return values


def fill(encoding: Encoding, values: Array, tally: Counter[str]) -> None:
    """Put the medians in the gaps."""
    numbers = values[:, : len(encoding.medians_)]
    is_missing = np.isnan(numbers)
    tally["empty"] += int(np.count_nonzero(is_missing))
    np.copyto(numbers, encoding.medians_, where=is_missing)


def encode(encoding: Encoding, columns: pd.DataFrame, decimal: str, tally: Counter[str]) -> Matrix:
    """Encode columns that have been located, counting gaps and unknown categories."""
    columns = blanked(columns.set_axis(encoding.columns_, axis=1), encoding.missing, decimal)
    values = unfilled(encoding, columns, decimal, tally)
    fill(encoding, values, tally)
    values -= encoding.centre_
    values *= encoding.factor_
    words = [
        weigh_words(columns[n], it, encoding.idf_[n])
        for n, it in encoding.words_.items()
        if it and len(values)
    ]
    return (
        sp.csr_array(sp.hstack([sp.csr_array(values), *words], format="csr")) if words else values
    )


# By the day that they fall on. A date format with no date gives that of 1 January 1900.
_TIMES_OF_DAY = {0.0: "days since midnight", -25567.0: "days since midnight, less 25567"}


def _of_number(encoding: Encoding, name: str, median: float) -> Input:
    if name in encoding.dates_:
        return {"column": name, "date": _TIMES_OF_DAY.get(median // 1, "days since 1970-01-01")}
    if name in encoding.percentages_:
        return {"column": name, "percent": "35% is 0.35"}
    return {"column": name}


def inputs_of(encoding: Encoding) -> list[Input]:
    """Say what each feature is made of, up to the flags of gaps."""
    medians = zip(encoding.numbers_, encoding.medians_.tolist(), strict=False)
    features = [_of_number(encoding, name, median) for name, median in medians]
    for name, length in encoding.lists_.items():
        features += [{"column": name, "item": item} for item in range(length)]
    for name, categories in encoding.categories_.items():
        features += [{"column": name, "equals": category} for category in categories]
    return features


def features_of(encoding: Encoding) -> list[Input]:
    """Say what each feature is made of."""
    flags = [{"column": name, "gap": "missing"} for name in encoding.gaps_]
    words = [{"column": name, "term": term} for name, it in encoding.words_.items() for term in it]
    return inputs_of(encoding) + flags + words


def range_watch(encoding: Encoding) -> RangeWatch:
    """Give what notices numbers that lie far from those of training."""
    if (ends := encoding.ranges_) is None:
        ends = implied_ranges(encoding.scale, encoding.factor_[: len(encoding.numbers_)])
    return RangeWatch(encoding.numbers_, ends, encoding.dates_)
