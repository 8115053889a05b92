"""The table encoder: a raw table in, features out.

`TableEncoder.fit` is the one place where columns get their kinds, for Python and for the commands.
What it learns, and how that reads new rows, is in `encoding.py`.
"""

import logging
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array, Matrix
from duelsvm.pickling import PickledPlainly, public
from duelsvm.table import categories, columns, dates, prose, values
from duelsvm.table.encoding import SECONDS_A_DAY as SECONDS_A_DAY
from duelsvm.table.encoding import TableEncoding
from duelsvm.table.scalers import SCALES, learn_scaling

logger = logging.getLogger(__name__)

DECIMAL_MARK = "decimal mark"  # the key, in a frame's `attrs`, of its file's mark if that is ","
MIN_GAPS = 3  # from which their flag could be told from chance

_TO_KEEP = {"empty": "", "prose": " Read it with `words`."}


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


@public
class TableEncoder(PickledPlainly, TransformerMixin, BaseEstimator, TableEncoding):  # type: ignore[misc]
    """Turns a raw table into features, as ``duelsvm train`` does.

    It finds columns by name, fills gaps, one-hot encodes text, and scales. Empty columns, prose,
    row names and identifiers are left out, with a warning; a column of the ``category`` type stays.

    The output has the numbers and dates first, then the values of each column of lists, and then
    each text column's categories. A date is the days since 1970, and stops at the ends of
    training's range. A column with a few stray values, such as -999999, is scaled by the others.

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
        Each text column's categories. The first is the commonest, and fills the gaps. A column of
        one mark and blanks has "" as its second.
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
        return self._with_sparse(*self._learn(frame), frame)

    def transform(self, X: Any) -> Matrix:
        """Encode a frame by its column names, or an array by position.

        A category that training never saw, a new gap, or a number far outside training's range,
        gives a `sklearn.exceptions.DataConversionWarning`. A column that is mostly unseen is an
        error, except in a handful of rows or a held-out fold.

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_features_out)
        """
        check_is_fitted(self)
        frame = values.as_frame(X)
        found = self._find(frame.columns.tolist(), not isinstance(frame.columns, pd.RangeIndex))
        located = frame[[found[name] for name in self.columns_]]
        watch = self.watch()
        features = self.encode(located, _decimal_mark(X), watch)
        watch.warn(features)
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
        # scikit-learn takes whole numbers for no names, and makes up its own.
        if self.has_names_ and given != own and not all(it.lstrip("-").isdecimal() for it in own):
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
            dates.check_date_format(self.date_format)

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
        frame, spellings = columns.typed_columns(
            written, decimal, [*text, *words], self.date_format
        )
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
        self.spellings_ = {name: it for name, it in spellings.items() if name in frame}
        self.percentages_ = tuple(
            name for name, spelling in self.spellings_.items() if spelling.get("unit") == "%"
        )
        self._column_uses = {name: f"left out: {reason}" for name, reason in useless.items()}
        for name, column in frame.items():
            described = columns.describe_column(column, spellings.get(name))
            self._column_uses[name] = "words" if name in words else described

        plain = frame.drop(columns=list(self.words_)) if self.words_ else frame
        if self.date_format and plain.select_dtypes("datetime").empty:
            logger.info(f"No feature column holds dates written as {self.date_format!r}.")
        columns.log_remarks(plain, text, decimal)
        return frame

    def _learn(self, frame: pd.DataFrame) -> tuple[Array, list[Matrix]]:
        """Learn from typed columns. Give their dense features, and those of each long column."""
        kinds = {name: it.kind for name, it in frame.dtypes.items() if name not in self.words_}
        self.numbers_ = [name for name, kind in kinds.items() if kind in "fM"]
        self.dates_ = tuple(name for name, kind in kinds.items() if kind == "M")
        lengths = {it: values.list_length(frame[it]) for it, kind in kinds.items() if kind == "O"}
        self.lists_ = {name: length for name, length in lengths.items() if length is not None}
        self._learn_categories(frame, [name for name in lengths if name not in self.lists_])
        self._learn_terms(frame)
        if not (kinds or any(self.words_.values())):
            raise ValueError(f"no word of column {self.columns_[0]!r} occurs in two rows.")

        n_gaps = frame[[*self.numbers_, *self.lists_]].isna().sum().to_dict()
        n_gaps |= {name: (frame[name] == "").sum() for name in self.categories_}
        self.gap_shares_ = {name: float(count / len(frame)) for name, count in n_gaps.items()}
        unticked = [name for name, it in self.categories_.items() if "" not in it]
        flagged = [*self.numbers_, *unticked] if self._is_automatic else []
        self.gaps_ = tuple(name for name in flagged if n_gaps[name] >= MIN_GAPS)

        dense, long = self._unfilled(frame, ".", None)  # Typed columns have no spellings.
        self._learn_medians(dense)
        self._fill(dense)
        self._learn_scaling(dense)
        return self._scaled(dense), long

    def _learn_medians(self, dense: Array) -> None:
        self.medians_ = np.zeros(self._n_numeric)
        for slab in values.slabs(len(dense), len(self.medians_)):
            halves = pd.DataFrame(dense[:, slab] / 2)  # whose sum cannot overflow
            self.medians_[slab] = 2 * halves.median().fillna(0)

    def _learn_scaling(self, dense: Array) -> None:
        learned = learn_scaling(dense, self.scale, self._n_numeric, self._is_automatic)
        self.centre_ = learned.centre
        self.factor_ = learned.factor
        self.ranges_ = ((learned.usual - self.centre_) * self.factor_)[:, : len(self.numbers_)]

        # New rows are later than all of training's, which must not make them far from those.
        limits = learned.limits[:, : self._n_numeric].copy()
        for place in map(self.numbers_.index, self.dates_):
            ends = np.array([dense[:, place].min(), dense[:, place].max()])
            limits[:, place] = ends.clip(*limits[:, place])
        self.limits_ = limits if np.isfinite(limits).any() else None

    def _learn_categories(self, frame: pd.DataFrame, names: list[str]) -> None:
        counts = {name: categories.count_categories(frame[name]) for name in names}
        widths = {name: len(it) for name, it in counts.items()}
        if not self._is_automatic:
            categories.check_dense_size(widths, len(frame))
        self.categories_ = {name: list(it) for name, it in counts.items()}
        self.long_ = categories.long_columns(widths, len(frame)) if self._is_automatic else ()
        self.capped_ = ()
        # A constant sways no answer, so another value in its place is no error.
        varied = [name for name in names if widths[name] > 1]
        self.rare_shares_ = {name: categories.rare_share(counts[name]) for name in varied}

    def _learn_terms(self, frame: pd.DataFrame) -> None:
        self.any_script_ = True
        self.idf_ = {}
        for name in self.words_:
            self.words_[name], self.idf_[name] = prose.learn_terms(values.as_text(frame[name]))


@public
class AutoEncoder(TableEncoder, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The encoder of an automatic model.

    It adds a flag for each column that has gaps, and turns prose into TF-IDF features. A column of
    many categories gives sparse features, and so costs no more than a short one. It never gives
    frames, as the search and the warp take none.
    """

    _is_automatic = True


def _decimal_mark(X: object) -> str:
    return str(X.attrs.get(DECIMAL_MARK, ".")) if isinstance(X, pd.DataFrame) else "."
