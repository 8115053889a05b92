"""The command line's encoding, as a scikit-learn transformer."""

import warnings
from collections import Counter
from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import leading_columns, resized
from duelsvm.pickling import public
from duelsvm.table.columns import (
    holds_percentages,
    is_filled,
    marked_words,
    prose_columns,
    useless_columns,
    with_types,
)
from duelsvm.table.intake import Input, RangeWatch, rounded, warn_of_unfamiliar
from duelsvm.table.scalers import SCALES, implied_ranges, learn_scaling, unscaled
from duelsvm.table.values import (
    as_frame,
    as_numbers,
    as_seconds,
    as_text,
    blanked,
    check_date_format,
    composed,
    distinct,
    list_length,
    list_values,
    listed,
    match_names,
    slabs,
)

# Prose as TF-IDF features, of words and of pairs of words.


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


# What a table encoder has learned, and how that turns columns into features.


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


# Learning an encoding from a frame whose columns have their types.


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


PARTS = ("equals", "item", "gap", "term")  # what tells one column's features apart


@public
class TableEncoder(TransformerMixin, BaseEstimator, Encoding):  # type: ignore[misc]
    """Turns a raw table into features, as ``duelsvm train`` does.

    It finds columns by name, fills gaps, one-hot encodes text, and scales. Empty columns, prose and
    identifiers are left out, with a warning; a column of the ``category`` type always stays.

    The output has the numbers and dates first, then the values of each column of lists, and then
    each text column's categories. A date is the days since 1970.

    Parameters
    ----------
    scale : {"minmax", "standard", "none"}, default="minmax"
        To [-1, 1]; to mean 0 and variance 1; or not at all.
    missing : tuple of str, default=()
        Words that stand for a gap.
    date_format : str, default=None
        How dates are written, if not year first.

    Attributes
    ----------
    columns_ : list of str
        The columns that it uses.
    categories_ : dict
        Each text column's categories. The first is the commonest, and fills the gaps.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"age": [20, None, 40], "town": ["Bern", "Genf", "Bern"]})
    >>> TableEncoder().fit(frame).get_feature_names_out().tolist()
    ['age', 'town_Bern', 'town_Genf']
    """

    def __init__(
        self, scale: str = "minmax", missing: tuple[str, ...] = (), date_format: str | None = None
    ) -> None:
        self.scale = scale
        self.missing = missing
        self.date_format = date_format

    def _check_parameters(self) -> None:
        if not isinstance(self.scale, str) or self.scale not in SCALES:
            raise ValueError(f"scale must be one of {listed(SCALES)}, not {self.scale!r}.")
        words = self.missing
        if not isinstance(words, list | tuple | set) or not all(
            isinstance(it, str) for it in words
        ):
            raise TypeError(f"missing must be a list of words, not {words!r}.")
        if self.date_format is not None:
            check_date_format(self.date_format)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's kind, its fill value, its categories and its scaling.

        Parameters
        ----------
        X : pandas or Polars frame, or array-like of shape (n_samples, n_columns)
        y : ignored

        Returns
        -------
        self
        """
        self._check_parameters()
        given = as_frame(X)
        if 0 in given.shape:
            raise ValueError(
                f"X has {len(given)} sample(s) and {given.shape[1]} feature(s) "
                f"(shape={given.shape}) while a minimum of 1 is required."
            )
        names = distinct(list(map(str, given.columns)))
        written = blanked(given.set_axis(names, axis=1), self.missing)
        frame = with_types(written, date_format=self.date_format)
        words = [*marked_words(X), *prose_columns(frame)] if self.is_thorough else []
        useless = useless_columns(frame, list(written.select_dtypes("category")), words)
        if len(useless) == len(names):
            is_prose = " or prose, which AutoClassifier reads" * ("prose" in useless.values())
            raise ValueError(f"Every column of X is empty{is_prose}.")
        for name, reason in useless.items():
            warnings.warn(f"TableEncoder leaves out column {name!r}: {reason}.", stacklevel=2)
        learn(self, frame.drop(columns=list(useless)) if useless else frame, words)
        self.file_columns_, self.has_names_ = names, _has_names(given)
        self.percentages_ = tuple(it for it in self.numbers_ if holds_percentages(written[it]))
        return self

    def transform(self, X: Any) -> Matrix:
        """Encode a frame by its column names, or an array by position.

        A category that training never saw, or a number far outside training's range, gives a
        `sklearn.exceptions.DataConversionWarning`.

        Parameters
        ----------
        X : pandas or Polars frame, or array-like of shape (n_samples, n_columns)

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
        """
        check_is_fitted(self)
        frame = as_frame(X)
        found = locate(self, frame.columns.tolist(), _has_names(frame))
        tally: Counter[str] = Counter()
        features = encode(self, frame[[found[name] for name in self.columns_]], ".", tally)
        warn_of_unfamiliar(features, range_watch(self), tally["unknown"])
        return features

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the features: ``age`` for a number, ``town_Bern`` or ``vector_0`` for the rest."""
        check_is_fitted(self)
        own = self._taken if self.has_names_ else [f"x{k}" for k in range(self.n_features_in_)]
        given = own if input_features is None else list(input_features)
        if len(given) != len(own):
            raise ValueError(f"input_features should have length equal to {len(own)}.")
        if self.has_names_ and given != own:
            raise ValueError("input_features is not equal to feature_names_in_.")
        renamed, names = dict(zip(self._taken, given, strict=True)), dict[str, None]()
        for feature in features_of(self):
            part = next((feature[key] for key in PARTS if key in feature), None)
            name = str(renamed[feature["column"]]) + ("" if part is None else f"_{part}")
            while name in names:  # Column "a_b" meets category "b" of column "a".
                name += "_"
            names[name] = None
        return np.array(list(names), object)

    def output_columns(self) -> dict[str, Array]:
        """Give, for each column that it uses, the places of the features that it becomes."""
        places: dict[str, list[int]] = {name: [] for name in self.columns_}
        for place, feature in enumerate(features_of(self)):
            places[feature["column"]].append(place)
        return {name: np.array(own, np.intp) for name, own in places.items()}

    @property
    def _taken(self) -> list[str]:
        """List the columns that `fit` was given. The command line gave it only the features."""
        return self.columns_ if self.target_ else self.file_columns_

    @property
    def n_features_in_(self) -> int:
        """The number of columns that it was fitted on."""
        return len(self._taken)

    @property
    def feature_names_in_(self) -> Array:
        """Their names, if they had any."""
        if not self.has_names_:
            raise AttributeError("It was fitted on columns with no names.")
        return np.array(self._taken, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


@public
class AutoEncoder(TableEncoder):
    """The encoder of an automatic model.

    It adds a flag for each column that has gaps, and turns prose into TF-IDF features. Of a column
    with hundreds of categories, it keeps the commoner ones.
    """

    is_thorough = True


def _has_names(frame: pd.DataFrame) -> bool:
    return not isinstance(frame.columns, pd.RangeIndex)


# From features back to the values that a user would recognise.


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
