"""The command line's encoding, as a scikit-learn transformer."""

import warnings
from collections import Counter
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from duelsvm.columns.dates import check_date_format
from duelsvm.columns.frames import as_frame
from duelsvm.columns.kinds import holds_percentages, with_types
from duelsvm.columns.missing import blanked
from duelsvm.columns.names import distinct, listed
from duelsvm.columns.prose import marked_words, prose_columns
from duelsvm.columns.usefulness import useless_columns
from duelsvm.core.arrays import Array, Matrix
from duelsvm.pickling import public
from duelsvm.steps.ranges import warn_of_unfamiliar
from duelsvm.steps.scales import SCALES
from duelsvm.steps.table.encoding import Encoding, encode, features_of, locate, range_watch
from duelsvm.steps.table.learning import learn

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
        useless = useless_columns(
            frame, list(written.select_dtypes("category")), lambda _: None, words
        )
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
