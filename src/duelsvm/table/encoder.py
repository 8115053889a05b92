"""The table encoder: a raw table in, features out.

`TableEncoder.fit` is the one place where columns get their kinds, for Python and for the commands.
The features come in this order: numbers and dates, the items of lists, one-hot categories, flags
for gaps (only in an `AutoEncoder`), and the terms of prose, which are sparse and never scaled.
"""

import logging
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import leading_columns, resized
from duelsvm.pickling import PickledPlainly, public
from duelsvm.table import columns, schema, values
from duelsvm.table.scalers import SCALES, implied_ranges, learn_scaling, unscaled
from duelsvm.table.schema import Input, InputSchema, RangeWatch

logger = logging.getLogger(__name__)

DECIMAL_MARK = "decimal mark"  # the key, in a frame's `attrs`, of its file's mark if that is ","
SECONDS_A_DAY = 86_400
MAX_TERMS = 100_000  # of one column of prose: the commonest are kept
MAX_ONE_HOT = 5000
MAX_ONE_HOT_VALUES = 500_000_000
# What an `AutoEncoder` keeps: categories of one column, of all columns, and one-hot values in all.
KEPT_CATEGORIES = 250
KEPT_ONE_HOT = 1500
KEPT_VALUES = 50_000_000
MIN_GAPS = 3  # from which their flag could be told from chance

_TO_KEEP = {"empty": "", "prose": " Read it with `words`."}
# By the day that they fall on. A date format with no date gives that of 1 January 1900.
_TIMES_OF_DAY = {0.0: "days since midnight", -25567.0: "days since midnight, less 25567"}


class LeftOutWarning(UserWarning):
    """A column can say nothing of a new row, so the encoder does not use it."""


@contextmanager
def quiet_encoding() -> Iterator[None]:
    """Keep the encoders of folds from saying again what that of the whole table has said."""
    remarks = logging.getLogger("duelsvm.table")
    level = remarks.level
    remarks.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=LeftOutWarning):
            yield
    finally:
        remarks.setLevel(level)


def _vectoriser(**settings: object) -> BaseEstimator:
    """Give what weighs the words of prose, and its pairs of words."""
    from sklearn.feature_extraction.text import TfidfVectorizer  # Few tables need it.

    return TfidfVectorizer(
        ngram_range=(1, 2), sublinear_tf=True, strip_accents="unicode", **settings
    )


@public
class TableEncoder(PickledPlainly, TransformerMixin, BaseEstimator, InputSchema):  # type: ignore[misc]
    """Turns a raw table into features, as ``duelsvm train`` does.

    It finds columns by name, fills gaps, one-hot encodes text, and scales. Empty columns, prose,
    row names and identifiers are left out, with a warning; a column of the ``category`` type stays.

    The output has the numbers and dates first, then the values of each column of lists, and then
    each text column's categories. A date is the days since 1970.

    Parameters
    ----------
    scale : {"minmax", "standard", "none"}, default="minmax"
        To [-1, 1]; to mean 0 and variance 1; or not at all.
    missing : list of str, default=()
        Words that stand for a gap.
    date_format : str, default=None
        How dates are written, if not year first.
    text : list of column names, default=()
        Columns to read as categories, even if they hold numbers.
    words : list of column names, default=()
        Columns to read as prose. Their TF-IDF features come last, and make the output sparse.
    use : list of column names, default=()
        Columns to keep, which would otherwise be left out.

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

    _is_automatic: ClassVar[bool] = False

    columns_: list[str]
    numbers_: list[str]  # the columns that are one number each, dates included
    dates_: tuple[str, ...]
    percentages_: tuple[str, ...]  # written with a percent sign, and so divided by 100
    lists_: dict[str, int]  # with the length of each one's lists
    categories_: dict[str, list[str]]
    capped_: tuple[str, ...]  # the text columns whose rarer categories were left out
    gaps_: tuple[str, ...]  # the columns that have a flag for their gaps
    words_: dict[str, list[str]]  # with each one's terms
    idf_: dict[str, Array]
    composes_: bool  # whether an accented letter is the same as one character or as two
    medians_: Array  # of the numbers and the lists' items
    centre_: Array
    factor_: Array
    ranges_: Array | None  # (2, numbers): training's lowest and highest encoded values
    file_columns_: list[str]  # all of the training table's, by which one with no header is read
    has_names_: bool
    _column_uses: dict[str, str]  # what became of each column in this process's fit, in words

    def __init__(
        self,
        scale: str = "minmax",
        missing: Collection[str] = (),
        date_format: str | None = None,
        text: Collection[str] = (),
        words: Collection[str] = (),
        use: Collection[str] = (),
    ) -> None:
        self.scale = scale
        self.missing = missing
        self.date_format = date_format
        self.text = text
        self.words = words
        self.use = use

    def fit(self, X: Any, y: object = None) -> Self:
        """Learn each column's kind, its fill value, its categories and its scaling.

        Parameters
        ----------
        X : pandas or Polars frame, or array-like of shape (n_samples, n_columns)
        y : ignored
        """
        self._learn(self._typed_columns(X))
        return self

    def fit_transform(self, X: Any, y: object = None) -> Matrix:
        """Do as `fit` and `transform` do, but read the fields only once."""
        frame = self._typed_columns(X)
        return self._with_words(self._learn(frame), frame)

    def transform(self, X: Any) -> Matrix:
        """Encode a frame by its column names, or an array by position.

        A category that training never saw, or a number far outside training's range, gives a
        `sklearn.exceptions.DataConversionWarning`.

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_features_out)
        """
        check_is_fitted(self)
        frame = values.as_frame(X)
        found = self._find(frame.columns.tolist(), not isinstance(frame.columns, pd.RangeIndex))
        located = frame[[found[name] for name in self.columns_]]
        counts: Counter[str] = Counter()
        features = self.encode(located, _decimal_mark(X), counts)
        schema.warn_of_unfamiliar(features, self.watch(), counts["unknown"])
        return features

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        """Name the features: ``age`` for a number, ``town_Bern`` or ``vector_0`` for the rest."""
        check_is_fitted(self)
        own = self._fitted_columns
        if not self.has_names_:
            own = [f"x{place}" for place in range(len(own))]
        given = own if input_features is None else list(input_features)
        if len(given) != len(own):
            raise ValueError(f"input_features should have length equal to {len(own)}.")
        if self.has_names_ and given != own:
            raise ValueError("input_features is not equal to feature_names_in_.")

        renamed = dict(zip(self._fitted_columns, given, strict=True))
        names: dict[str, None] = {}
        for feature in self._features():
            parts = [feature[key] for key in ("equals", "item", "gap", "term") if key in feature]
            name = "_".join(map(str, [renamed[feature["column"]], *parts]))
            while name in names:  # Column "a_b" meets category "b" of column "a".
                name += "_"
            names[name] = None
        return np.array(list(names), object)

    @property
    def _fitted_columns(self) -> list[str]:
        """The columns that a refit takes. A training file also had labels and the like."""
        return self.columns_ if self.target_ else self.file_columns_

    @property
    def n_features_in_(self) -> int:
        """The number of columns that it was fitted on."""
        return len(self._fitted_columns)

    @property
    def feature_names_in_(self) -> Array:
        """Their names, if they had any."""
        if not self.has_names_:
            raise AttributeError("It was fitted on columns with no names.")
        return np.array(self._fitted_columns, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    # Fitting

    def _check_parameters(self) -> None:
        if not isinstance(self.scale, str) or self.scale not in SCALES:
            raise ValueError(f"scale must be one of {values.listed(SCALES)}, not {self.scale!r}.")
        is_list = isinstance(self.missing, list | tuple | set)
        if not (is_list and all(isinstance(word, str) for word in self.missing)):
            raise TypeError(f"missing must be a list of words, not {self.missing!r}.")
        if self.date_format is not None:
            values.check_date_format(self.date_format)

    def _named_by(self, parameter: str, present: list[str]) -> list[str]:
        """Find the columns that `text`, `words` or `use` names."""
        asked = getattr(self, parameter)
        if isinstance(asked, str) or not isinstance(asked, Collection):
            raise TypeError(f"{parameter} must be a list of columns, not {asked!r}.")
        found = values.match_names(list(map(str, asked)), present)
        for name in map(str, asked):
            if name not in found:
                shown = values.listed(present, 12)
                raise ValueError(f"`{parameter}` {name!r} is not among the columns: {shown}.")
        return list(found.values())

    def _typed_columns(self, X: Any) -> pd.DataFrame:
        """Decide what becomes of each column, and give those that are used with their types."""
        self._check_parameters()
        given = values.as_frame(X)
        if 0 in given.shape:
            raise ValueError(
                f"X has {len(given)} sample(s) and {given.shape[1]} feature(s) "
                f"(shape={given.shape}) while a minimum of 1 is required."
            )
        names = values.distinct(list(map(str, given.columns)))
        text, words, use = (self._named_by(it, names) for it in ("text", "words", "use"))
        for name in set(text) & set(words):
            raise ValueError(f"`text` and `words` both name the column {name!r}.")

        decimal = _decimal_mark(X)
        written = values.blanked(given.set_axis(names, axis=1), self.missing, decimal)
        frame = columns.with_types(written, decimal, [*text, *words], self.date_format)
        for name in columns.prose_columns(frame):
            if name not in text and (self._is_automatic or name in use):
                words.append(name)

        kept = {*text, *words, *use, *written.select_dtypes("category")}
        useless = columns.useless_columns(frame, kept)
        if len(useless) == len(names):
            advice = " Read its prose with `words`." if "prose" in useless.values() else ""
            raise ValueError(f"no feature columns are left.{advice}")
        for name, reason in useless.items():
            advice = _TO_KEEP.get(reason, " Keep it with `use`.")
            message = f"The encoder leaves out column {name!r}: {reason}.{advice}"
            warnings.warn(message, LeftOutWarning, stacklevel=3)
            del frame[name]

        self.file_columns_ = names
        self.has_names_ = not isinstance(given.columns, pd.RangeIndex)
        self.target_ = self.weight_ = self.groups_ = None
        self.subheaders_ = ()
        self.columns_ = frame.columns.tolist()
        self.words_ = {name: [] for name in self.columns_ if name in words}
        numbers = [name for name, dtype in frame.dtypes.items() if dtype.kind == "f"]
        self.percentages_ = tuple(it for it in numbers if columns.holds_percentages(written[it]))
        self._column_uses = {name: f"left out: {reason}" for name, reason in useless.items()}
        for name, column in frame.items():
            self._column_uses[name] = "words" if name in words else columns.describe_column(column)

        plain = frame.drop(columns=list(self.words_)) if self.words_ else frame
        if self.date_format and plain.select_dtypes("datetime").empty:
            logger.info(f"No feature column holds dates written as {self.date_format!r}.")
        columns.log_remarks(plain, text, decimal, flags_gaps=self._is_automatic)
        return frame

    def _learn(self, frame: pd.DataFrame) -> Array:
        """Learn from typed columns, and give their features, all but the terms."""
        kinds = {name: it.kind for name, it in frame.dtypes.items() if name not in self.words_}
        self.numbers_ = [name for name, kind in kinds.items() if kind in "fM"]
        self.dates_ = tuple(name for name, kind in kinds.items() if kind == "M")
        lengths = {it: values.list_length(frame[it]) for it, kind in kinds.items() if kind == "O"}
        self.lists_ = {name: length for name, length in lengths.items() if length is not None}
        self._learn_categories(frame, [name for name in lengths if name not in self.lists_])
        self._learn_terms(frame)
        if not (kinds or any(self.words_.values())):
            raise ValueError(f"no word of column {self.columns_[0]!r} occurs in two rows.")

        self.gaps_ = ()
        if self._is_automatic:
            n_gaps = frame[self.numbers_].isna().sum().to_dict()
            n_gaps |= {name: (~columns.is_filled(frame[name])).sum() for name in self.categories_}
            self.gaps_ = tuple(name for name, count in n_gaps.items() if count >= MIN_GAPS)

        dense = self._unfilled(frame, ".", Counter())
        self.medians_ = np.zeros(self._n_numeric)
        for slab in values.slabs(len(dense), len(self.medians_)):
            self.medians_[slab] = pd.DataFrame(dense[:, slab]).median().fillna(0)
        self._fill(dense, Counter())

        self.centre_, self.factor_ = learn_scaling(dense, self.scale)
        dense -= self.centre_
        dense *= self.factor_
        numbers = dense[:, : len(self.numbers_)]
        self.ranges_ = np.array([numbers.min(axis=0), numbers.max(axis=0)])
        return dense

    def _learn_categories(self, frame: pd.DataFrame, names: list[str]) -> None:
        self.composes_ = True
        self.categories_ = {}
        for name in names:
            counts: Counter[str] = Counter()
            for spelling, count in Counter(values.as_text(frame[name])).items():
                counts[values.composed(spelling)] += count
            del counts[""]
            self.categories_[name] = sorted(counts, key=lambda it: (-counts[it], it))

        widths = np.array([len(categories) for categories in self.categories_.values()], int)
        if self._is_automatic:
            room = min(KEPT_ONE_HOT, KEPT_VALUES // len(frame))
            cap = KEPT_CATEGORIES
            while cap > 2 and np.minimum(widths, cap).sum() > room:
                cap -= 1
            self.capped_ = tuple(name for name, it in self.categories_.items() if len(it) > cap)
            self.categories_ = {name: it[:cap] for name, it in self.categories_.items()}
            return
        self.capped_ = ()
        limit = min(MAX_ONE_HOT, MAX_ONE_HOT_VALUES // len(frame))
        if widths.sum() > limit:
            raise ValueError(
                f"text columns would become {widths.sum():,} one-hot features; the limit is "
                f"{limit:,}. Column {names[widths.argmax()]!r} has {widths.max():,} values: if it "
                "is an identifier or free text, leave it out."
            )

    def _learn_terms(self, frame: pd.DataFrame) -> None:
        """Find the terms of prose that occur in two rows at least, and their weights."""
        self.idf_ = {name: np.empty(0) for name in self.words_}
        for name in self.words_:
            vectoriser = _vectoriser(min_df=2, max_features=MAX_TERMS)
            with suppress(ValueError):  # No word occurs twice.
                vectoriser.fit(values.as_text(frame[name]))
                self.words_[name] = vectoriser.get_feature_names_out().tolist()
                self.idf_[name] = vectoriser.idf_

    # From columns to features

    def _find(self, present: list[Any], by_name: bool) -> dict[str, Any]:
        """Find its columns, and the target if that is there, among a table's columns."""
        wanted = [*self.columns_, self.target_] if self.target_ else self.columns_
        found = values.match_names(wanted, present)
        missing = [name for name in self.columns_ if name not in found]
        if by_name and not missing:
            return found
        if by_name and self.has_names_:
            raise ValueError(f"the model needs the missing column(s) {values.listed(missing)}.")
        without_target = [name for name in self.file_columns_ if name != self.target_]
        for layout in (self.file_columns_, without_target, self.columns_):
            if len(layout) == len(present):
                return dict(zip(layout, present, strict=True))
        raise ValueError(
            f"it has {len(present)} columns and no names to match, but the model takes "
            f"{len(self.columns_)} features."
        )

    def locate(
        self, present: list[str], by_name: bool, target: str | None, row_names: str | None
    ) -> list[str]:
        """Find its columns among a file's: by name, or else by the training table's layout."""
        if not (self.target_ or (self.has_names_ and by_name)):  # The labels had no place in it.
            present = schema.locate_by_position(present, len(self.file_columns_), target, row_names)
        found = self._find(present, by_name)
        return [found[name] for name in self.columns_]

    def find_target(self, present: list[str], by_name: bool) -> str | None:
        """Find the column that held the labels in training."""
        return self._find(present, by_name).get(self.target_) if self.target_ else None

    def encode(self, columns: pd.DataFrame, decimal: str, counts: Counter[str]) -> Matrix:
        """Encode the located columns, and count the "empty" fields and "unknown" categories."""
        frame = values.blanked(columns.set_axis(self.columns_, axis=1), self.missing, decimal)
        dense = self._unfilled(frame, decimal, counts)
        self._fill(dense, counts)
        dense -= self.centre_
        dense *= self.factor_
        return self._with_words(dense, frame)

    def encode_matrix(self, X: Matrix) -> Matrix:
        """Encode the rows of a LIBSVM file."""
        return self.encode(values.as_frame(X), ".", Counter())

    def _unfilled(self, frame: pd.DataFrame, decimal: str, counts: Counter[str]) -> Array:
        """Give the unscaled features, all but the terms, with NaN for the missing numbers."""
        dense = np.empty((len(frame), self.n_outputs))
        places = np.flatnonzero([name not in self.dates_ for name in self.numbers_])
        for slab in values.slabs(len(frame), len(places)):
            numbers = values.as_numbers(frame[[self.numbers_[it] for it in places[slab]]], decimal)
            dense[:, places[slab] if self.dates_ else slab] = numbers  # A slice is quicker.
        for name in self.dates_:
            days = values.as_seconds(frame[name], self.date_format) / SECONDS_A_DAY
            dense[:, self.numbers_.index(name)] = days

        start = len(self.numbers_)
        for name, length in self.lists_.items():
            dense[:, start : start + length] = values.list_values(frame[name], length)
            start += length
        for name, categories in self.categories_.items():
            dense[:, start : start + len(categories)] = self._one_hot(frame[name], counts)
            start += len(categories)
        for place, name in enumerate(self.gaps_, start):
            if name in self.categories_:
                dense[:, place] = values.as_text(frame[name]) == ""
            else:
                dense[:, place] = np.isnan(dense[:, self.numbers_.index(name)])
        return dense

    def _one_hot(self, column: pd.Series, counts: Counter[str]) -> Array:
        """Give (rows, categories) of bool. A gap is the commonest category; a new value is none."""
        categories = self.categories_[column.name]
        codes, seen = pd.factorize(values.as_text(column))
        if self.composes_:
            seen = np.array(list(map(values.composed, seen)), object)
        place_of = {"": 0} | {category: place for place, category in enumerate(categories)}
        known = values.match_names(seen, categories)
        places = np.array([place_of.get(known.get(it, it), -1) for it in seen], int)[codes]
        counts["empty"] += int((seen == "")[codes].sum())
        if column.name not in self.capped_:
            counts["unknown"] += int((places < 0).sum())
        return np.asarray(places[:, None] == np.arange(len(categories)))

    def _fill(self, dense: Array, counts: Counter[str]) -> None:
        numbers = dense[:, : len(self.medians_)]
        is_missing = np.isnan(numbers)
        counts["empty"] += int(np.count_nonzero(is_missing))
        np.copyto(numbers, self.medians_, where=is_missing)

    def _with_words(self, dense: Array, frame: pd.DataFrame) -> Matrix:
        """Add the terms' weights. Those of one column have length 1 in each row."""
        blocks = []
        for name, terms in self.words_.items():
            if terms and len(dense):
                vectoriser = _vectoriser(vocabulary=terms)
                vectoriser.idf_ = self.idf_[name]
                blocks.append(vectoriser.transform(values.as_text(frame[name])))
        if not blocks:
            return dense
        return sp.csr_array(sp.hstack([sp.csr_array(dense), *blocks], format="csr"))

    # What the columns and the features are, for readers of files, exports and explanations

    @property
    def names(self) -> list[str]:
        """The columns that it looks for, if it knows them by name."""
        return self.columns_ if self.has_names_ else []

    @property
    def width(self) -> int:
        """The number of columns that it uses."""
        return len(self.columns_)

    @property
    def n_outputs(self) -> int:
        """The number of dense features."""
        return self._n_numeric + sum(map(len, self.categories_.values())) + len(self.gaps_)

    @property
    def _n_numeric(self) -> int:
        return len(self.numbers_) + sum(self.lists_.values())

    def text_places(self) -> list[int]:
        """List the columns of categories, dates and prose."""
        written = {*self.categories_, *self.dates_, *self.words_}
        return [place for place, name in enumerate(self.columns_) if name in written]

    def typical_numbers(self) -> dict[int, float]:
        """Give the training median of each column of numbers, by its place."""
        place_of = {name: place for place, name in enumerate(self.columns_)}
        medians = zip(self.numbers_, self.medians_.tolist(), strict=False)
        return {place_of[name]: median for name, median in medians}

    def watch(self) -> RangeWatch:
        """Give what notices numbers that lie far from those of training."""
        ranges = self.ranges_
        if ranges is None:
            ranges = implied_ranges(self.scale, self.factor_[: len(self.numbers_)])
        return RangeWatch(self.numbers_, ranges, self.dates_)

    def inputs(self) -> list[Input]:
        """Describe an export's inputs: the numbers, items and categories, before any filling."""
        inputs: list[Input] = []
        for name, median in zip(self.numbers_, self.medians_.tolist(), strict=False):
            inputs.append({"column": name})
            if name in self.dates_:
                inputs[-1]["date"] = _TIMES_OF_DAY.get(median // 1, "days since 1970-01-01")
            elif name in self.percentages_:
                inputs[-1]["percent"] = "35% is 0.35"
        for name, length in self.lists_.items():
            inputs += [{"column": name, "item": item} for item in range(length)]
        for name, categories in self.categories_.items():
            inputs += [{"column": name, "equals": category} for category in categories]
        return inputs

    def _features(self) -> list[Input]:
        features = self.inputs()
        features += [{"column": name, "gap": "missing"} for name in self.gaps_]
        for name, terms in self.words_.items():
            features += [{"column": name, "term": term} for term in terms]
        return features

    def sources(self) -> Array:
        """Give the input that each feature starts from. A gap's flag takes its column's first."""
        names = [it["column"] for it in self.inputs()]
        return np.array([*range(len(names)), *map(names.index, self.gaps_)], np.int64)

    def output_columns(self) -> dict[str, Array]:
        """Give, for each column that it uses, the places of the features that it becomes."""
        places: dict[str, list[int]] = {name: [] for name in self.columns_}
        for place, feature in enumerate(self._features()):
            places[feature["column"]].append(place)
        return {name: np.array(own, np.intp) for name, own in places.items()}

    def terms(self) -> dict[int, str]:
        """Give the word behind each feature of prose."""
        return dict(enumerate(chain(*self.words_.values()), len(self.centre_)))

    def fill_values(self) -> Array:
        """Give the unscaled features of a typical row: medians, commonest categories, no gaps."""
        commonest = [np.arange(len(categories)) == 0 for categories in self.categories_.values()]
        return np.concatenate([self.medians_, *commonest, np.zeros(len(self.gaps_))])

    def typical_row(self) -> Matrix:
        """Encode that row, as (1, features). It has no words."""
        row = (self.fill_values()[None] - self.centre_) * self.factor_
        n_terms = sum(map(len, self.words_.values()))
        return resized(sp.csr_array(row), row.size + n_terms) if n_terms else row

    def decode(self, X: Matrix, name: str, features: Array) -> list[Any]:
        """Give back a column's values. A filled gap shows its filling, unless it has a flag."""
        if name in self.words_ or name in self.lists_:
            return [""] * X.shape[0]
        scaled = leading_columns(X, len(self.centre_))[:, features]
        raw = unscaled(scaled, self.centre_[features], self.factor_[features])

        shown: list[Any]
        categories = self.categories_.get(name)
        if categories:
            is_hot = raw[:, : len(categories)] > 0.5
            shown = [categories[row.argmax()] if row.any() else "(another)" for row in is_hot]
        elif name in self.dates_:
            moments = pd.to_datetime(np.rint(raw[:, 0] * SECONDS_A_DAY), unit="s")
            shown = [str(moment).removesuffix(" 00:00:00") for moment in moments]
        else:
            shown = schema.rounded(raw[:, 0])
        if name in self.gaps_:
            for row in np.flatnonzero(raw[:, -1] > 0.5):
                shown[row] = "(missing)"
        return shown


@public
class AutoEncoder(TableEncoder):
    """The encoder of an automatic model.

    It adds a flag for each column that has gaps, and turns prose into TF-IDF features. Of a column
    with hundreds of categories, it keeps the commoner ones.
    """

    _is_automatic = True


def _decimal_mark(X: object) -> str:
    return str(X.attrs.get(DECIMAL_MARK, ".")) if isinstance(X, pd.DataFrame) else "."
