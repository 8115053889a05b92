"""From raw rows to the numbers that an SVM sees. What is learned here is kept in the model."""

from collections import Counter
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin

from duelsvm.core.arrays import Array, Matrix
from duelsvm.estimators.inputs import canonical, resized
from duelsvm.io.data.cells import (
    as_numbers,
    as_seconds,
    as_text,
    composed,
    listed,
    match_names,
    slabs,
    with_types,
)
from duelsvm.io.data.lists import list_length, list_values
from duelsvm.io.data.missing import blanked

SCALES = ("minmax", "standard", "none")
MAX_ONE_HOT = 5000
MAX_ONE_HOT_CELLS = 500_000_000
SECONDS_A_DAY = 86_400
SPARSE_UP_TO = 0.5  # the share of nonzeros up to which a LIBSVM file is scaled without a shift


def _learn_scaling(X: Array, scale: str) -> tuple[Array, Array]:
    """Give the centre and factor of ``(x - centre) * factor``. A constant column becomes 0."""
    if scale == "none":
        return np.zeros(X.shape[1]), np.ones(X.shape[1])
    low, high = X.min(axis=0) / 2, X.max(axis=0) / 2
    centre, spread = low + high, high - low
    if scale == "standard":
        centre = X.mean(axis=0)
        for slab in slabs(*X.shape):
            spread[slab] = X[:, slab].std(axis=0)
    return centre, np.divide(1, spread, out=np.zeros(len(spread)), where=high - low > 1e-300)


class TableEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Finds columns by name, fills empty cells, one-hot encodes text, and scales.

    Its output has the number and date columns first, then the values of each list column, and then
    each text column's categories. A date is the days since 1970.

    Parameters
    ----------
    scale : {"minmax", "standard", "none"}, default="minmax"
        To [-1, 1]; to mean 0 and variance 1; or not at all.
    missing : tuple of str, default=()
        Words that stand for an empty cell.
    date_format : str, optional
        How dates are written, if not year first.
    """

    numbers_: list[str]
    """The columns that are one number each, dates included."""
    medians_: Array
    categories_: dict[str, list[str]]
    """Each text column's categories, the commonest first: it fills the empty cells."""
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
    composes_: bool = False
    """Whether an accented letter is the same, written as one character or as two."""
    merged_accents_: bool = False
    """Whether training saw a category written in both of those ways."""

    def __init__(
        self, scale: str = "minmax", missing: tuple[str, ...] = (), date_format: str | None = None
    ) -> None:
        self.scale = scale
        self.missing = missing
        self.date_format = date_format

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the columns' kinds, fill values, categories and scaling."""
        frame = blanked(pd.DataFrame(X).rename(columns=str), self.missing)
        frame = with_types(frame, date_format=self.date_format)
        self.columns_ = self.file_columns_ = frame.columns.tolist()
        self.target_, self.has_names_ = None, isinstance(X, pd.DataFrame)
        kinds = {name: dtype.kind for name, dtype in frame.dtypes.items()}
        self.numbers_ = [name for name, kind in kinds.items() if kind in "fM"]
        self.dates_ = tuple(name for name, kind in kinds.items() if kind == "M")
        lengths = {name: list_length(frame[name]) for name, kind in kinds.items() if kind == "O"}
        self.lists_ = {name: length for name, length in lengths.items() if length is not None}
        self._learn_categories(frame, [name for name in lengths if name not in self.lists_])

        values = self._unfilled(frame, ".", Counter())
        self.medians_ = np.zeros(len(self.numbers_) + sum(self.lists_.values()))
        for slab in slabs(len(values), len(self.medians_)):
            self.medians_[slab] = pd.DataFrame(values[:, slab]).median().fillna(0)
        self._fill(values, Counter())
        self.centre_, self.factor_ = _learn_scaling(values, self.scale)
        ends = np.array([values.min(axis=0), values.max(axis=0)])
        self.ranges_ = ((ends - self.centre_) * self.factor_)[:, : len(self.numbers_)]
        return self

    def _learn_categories(self, frame: pd.DataFrame, names: list[str]) -> None:
        self.composes_, self.merged_accents_ = True, False
        self.categories_ = {}
        for name in names:
            written, counts = Counter(as_text(frame[name])), Counter[str]()
            for spelling, count in written.items():
                counts[composed(spelling)] += count
            self.merged_accents_ |= len(counts) < len(written)
            self.categories_[name] = sorted(counts.keys() - {""}, key=lambda c: (-counts[c], c))
        widths = {name: len(categories) for name, categories in self.categories_.items()}
        if (width := sum(widths.values())) > MAX_ONE_HOT or width * len(frame) > MAX_ONE_HOT_CELLS:
            widest = max(widths, key=widths.__getitem__)
            raise ValueError(
                f"text columns would become {width:,} one-hot features; the limit is "
                f"{min(MAX_ONE_HOT, MAX_ONE_HOT_CELLS // len(frame)):,}. Column {widest!r} has "
                f"{widths[widest]:,} values: if it is an identifier or free text, --drop it."
            )

    def _unfilled(self, frame: pd.DataFrame, decimal: str, tally: Counter[str]) -> Array:
        """Give the unscaled features, with NaN for the numbers that are missing."""
        widths = [*self.lists_.values(), *map(len, self.categories_.values())]
        at = len(self.numbers_)
        values = np.empty((len(frame), at + sum(widths)))
        places = np.flatnonzero([name not in self.dates_ for name in self.numbers_])
        for slab in slabs(len(frame), len(places)):
            part = frame[[self.numbers_[place] for place in places[slab]]]
            values[:, places[slab] if self.dates_ else slab] = as_numbers(part, decimal)
        for name in self.dates_:
            seconds = as_seconds(frame[name], self.date_format)
            values[:, self.numbers_.index(name)] = seconds / SECONDS_A_DAY
        for name, width in zip([*self.lists_, *self.categories_], widths, strict=True):
            if name in self.lists_:
                values[:, at : at + width] = list_values(frame[name], width)
            else:
                values[:, at : at + width] = self._one_hot(frame[name], tally)
            at += width
        return values

    def _one_hot(self, column: pd.Series, tally: Counter[str]) -> Array:
        categories = self.categories_[column.name]
        codes, seen = pd.factorize(as_text(column))
        if self.composes_:
            seen = np.array(list(map(composed, seen)), object)
        place = {"": 0} | {category: number for number, category in enumerate(categories)}
        known = match_names(seen, categories)
        hot = np.array([place.get(known.get(cell, cell), -1) for cell in seen], int)[codes]
        tally["empty"] += int((seen == "")[codes].sum())
        tally["unknown"] += int((hot < 0).sum())
        return np.asarray(hot[:, None] == np.arange(len(categories)))

    def _fill(self, values: Array, tally: Counter[str]) -> None:
        numbers = values[:, : len(self.medians_)]
        is_missing = np.isnan(numbers)
        tally["empty"] += int(np.count_nonzero(is_missing))
        np.copyto(numbers, self.medians_, where=is_missing)

    def output_columns(self) -> dict[str, Array]:
        """Give, for each of the user's columns, the places of the features that it became."""
        owners = [
            *self.numbers_,
            *(name for name, length in self.lists_.items() for _ in range(length)),
            *(name for name, values in self.categories_.items() for _ in values),
        ]
        places: dict[str, list[int]] = {name: [] for name in self.columns_}
        for place, name in enumerate(owners):
            places[name].append(place)
        return {name: np.array(own, np.intp) for name, own in places.items()}

    def locate(self, present: list[Any], by_name: bool) -> dict[str, Any]:
        """Find the features, and the target if it is there, among a table's columns."""
        found = match_names([*self.columns_, *filter(None, [self.target_])], present)
        missing = [name for name in self.columns_ if name not in found]
        if by_name and (self.has_names_ or not missing):
            if missing:
                raise ValueError(f"the model needs the missing column(s) {listed(missing)}.")
            return found
        without_target = [name for name in self.file_columns_ if name != self.target_]
        for layout in (self.file_columns_, without_target, self.columns_):
            if len(layout) == len(present):
                return dict(zip(layout, present, strict=True))
        raise ValueError(
            f"it has {len(present)} columns and no names to match, but the model takes "
            f"{len(self.columns_)} features."
        )

    def encode(self, features: pd.DataFrame, decimal: str, tally: Counter[str]) -> Array:
        """Encode columns that have been located, counting empty cells and unknown categories."""
        values = self._unfilled(blanked(features, self.missing, decimal), decimal, tally)
        self._fill(values, tally)
        values -= self.centre_
        values *= self.factor_
        return values

    def transform(self, X: Any) -> Array:
        """Encode a frame by its column names, or an array by position."""
        frame = pd.DataFrame(X.toarray() if sp.issparse(X) else X)
        is_named = not isinstance(frame.columns, pd.RangeIndex)
        found = self.locate(frame.columns.tolist(), is_named)
        features = frame[[found[name] for name in self.columns_]].set_axis(self.columns_, axis=1)
        return self.encode(features, ".", Counter())


class SparseEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Keeps the width of a LIBSVM file and scales it, leaving sparse data sparse.

    Parameters
    ----------
    scale : {"minmax", "standard", "none"}, default="minmax"
        As for `TableEncoder`, except that sparse columns are only divided: by their largest
        size, or by their standard deviation.
    first_index : {0, 1}, default=1
        The index, in files, of the first column.
    """

    width_: int
    features_: Array
    """The columns that are scaled. The others were always 0 in training, and stay 0."""
    centre_: Array
    """Empty if the data stays sparse."""
    factor_: Array

    def __init__(self, scale: str = "minmax", first_index: int = 1) -> None:
        self.scale = scale
        self.first_index = first_index

    def fit(self, X: Matrix, y: Any = None) -> Self:
        """Learn the width and the scaling."""
        X = canonical(sp.csr_array(X, dtype=np.float64))
        n_rows, self.width_ = X.shape
        if X.nnz > SPARSE_UP_TO * n_rows * self.width_:
            self.features_ = np.arange(self.width_)
            self.centre_, self.factor_ = _learn_scaling(X.toarray(), self.scale)
            return self
        self.features_, place = np.unique(X.indices, return_inverse=True)
        spread = np.ones(len(self.features_))
        if self.scale == "minmax":
            spread[:] = 0
            np.maximum.at(spread, place, np.abs(X.data))
        elif self.scale == "standard":
            mean, square = (np.bincount(place, X.data**power) / n_rows for power in (1, 2))
            spread = np.sqrt(np.where(square - mean**2 > 1e-12 * square, square - mean**2, 0))
        self.centre_ = np.empty(0)
        self.factor_ = np.divide(1, spread, out=np.zeros(len(spread)), where=spread > 1e-300)
        return self

    def output_columns(self) -> dict[str, Array]:
        """Give the place of each feature that training saw, named by its index in files."""
        return {f"feature {k + self.first_index}": np.array([k]) for k in self.features_.tolist()}

    def transform(self, X: Any) -> Matrix:
        """Cut or pad rows to the training width, and scale them."""
        X = resized(
            canonical(sp.csr_array(X if sp.issparse(X) else np.asarray(X), dtype=np.float64)),
            self.width_,
        )
        if len(self.centre_):
            return (X.toarray() - self.centre_) * self.factor_
        if self.scale == "none":
            return X
        place = self.features_.searchsorted(X.indices)
        is_known = np.append(self.features_, -1)[place] == X.indices
        values = X.data * np.append(self.factor_, 0)[place] * is_known
        return sp.csr_array((values, X.indices, X.indptr), X.shape)


Encoder = TableEncoder | SparseEncoder
