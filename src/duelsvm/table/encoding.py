"""What a fitted table encoder knows, and how it turns new rows into features by that.

The dense features come first: numbers and dates, the items of lists, one-hot categories, and flags
for gaps. The sparse ones, which are never scaled, are the categories of long columns and then the
terms of prose. Only an `AutoEncoder` has flags and long columns.
Each field is read on its own, so a row's features never depend on the other rows.
"""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix, starts_of
from duelsvm.core.sparse import joined, leading_columns, resized
from duelsvm.table import prose, schema, values
from duelsvm.table.categories import gap_place, gap_words, match_categories
from duelsvm.table.scalers import clip_columns, implied_ranges, unscaled
from duelsvm.table.schema import Input, InputSchema
from duelsvm.table.spelling import Spelling, export_note, read_numbers
from duelsvm.table.unfamiliar import Watch

SECONDS_A_DAY = 86_400
# By the day that they fall on. A date format with no date gives that of 1 January 1900.
_TIMES_OF_DAY = {0.0: "days since midnight", -25567.0: "days since midnight, less 25567"}


def _sparse_one_hot(places: Array, width: int) -> Matrix:
    """Give each row a 1 at its place. That of an unseen value is -1, and gets none."""
    is_known = places >= 0
    entries = np.ones(np.count_nonzero(is_known)), places[is_known], starts_of(is_known)
    return sp.csr_array(entries, (len(places), width))


class TableEncoding(InputSchema):
    """The fitted half of `TableEncoder`."""

    scale: str
    date_format: str | None

    columns_: list[str]
    numbers_: list[str]  # the columns that are one number each, dates included
    dates_: tuple[str, ...]
    percentages_: tuple[str, ...]  # written with a percent sign, and so divided by 100
    spellings_: dict[str, Spelling] | None  # how numbers were written; None if it was not learned
    lists_: dict[str, int]  # with the length of each one's lists
    categories_: dict[str, list[str]]
    long_: tuple[str, ...]  # the text columns whose features are sparse
    capped_: tuple[str, ...]  # those whose rarer categories release 0.3 left out
    gaps_: tuple[str, ...]  # the columns that have a flag for their gaps
    words_: dict[str, list[str]]  # with each one's terms
    idf_: dict[str, Array]
    any_script_: bool  # whether prose is split by the rule of `prose.py`, or by scikit-learn's
    gap_shares_: dict[str, float]  # of training's rows
    rare_shares_: dict[str, float]  # of a text column's fields: those that new rows may not repeat
    medians_: Array  # of the numbers and the lists' items
    limits_: Array | None  # (2, the same): where dates and stray values stop, if any do
    centre_: Array
    factor_: Array
    ranges_: Array | None  # (2, numbers): training's lowest and highest usual encoded values
    file_columns_: list[str]  # all of the training table's, by which one with no header is read
    has_names_: bool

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

    def encode(self, columns: pd.DataFrame, decimal: str, watch: Watch | None = None) -> Matrix:
        """Encode the located columns, and tell `watch` of gaps and unseen values."""
        frame = values.blanked(columns.set_axis(self.columns_, axis=1), self.missing, decimal)
        dense, long = self._unfilled(frame, decimal, self.spellings_, watch)
        self._fill(dense)
        return self._with_sparse(self._scaled(dense), long, frame)

    def encode_matrix(self, X: Matrix) -> Matrix:
        """Encode the rows of a LIBSVM file."""
        return self.encode(values.as_frame(X), ".")

    def _unfilled(
        self,
        frame: pd.DataFrame,
        decimal: str,
        spellings: dict[str, Spelling] | None,
        watch: Watch | None = None,
    ) -> tuple[Array, list[Matrix]]:
        """Give the unscaled dense features, with NaN for missing numbers, and the long columns'."""
        dense = np.zeros((len(frame), self.n_outputs))
        for slab in values.slabs(len(frame), len(self.numbers_)):
            written = frame[self.numbers_[slab]]
            dense[:, slab] = read_numbers(
                written, spellings, decimal, self.date_format, self.dates_
            )
        for name in self.dates_:
            dense[:, self.numbers_.index(name)] /= SECONDS_A_DAY

        start = len(self.numbers_)
        is_nan = np.isnan(dense[:, :start])
        is_gap = dict(zip(self.numbers_, is_nan.T, strict=True))
        n_gaps = dict(zip(self.numbers_, is_nan.sum(axis=0).tolist(), strict=True))
        for name, length in self.lists_.items():
            dense[:, start : start + length] = values.list_values(frame[name], length)
            n_gaps[name] = int(frame[name].isna().sum())
            start += length

        unseen = {}
        long = []
        for name, categories in self.categories_.items():
            matched = match_categories(frame[name], categories, decimal, self.gap_words(name))
            places = np.where(matched.is_gap, self._gap_place(name), matched.places)
            width = len(categories)
            if name in self.long_:
                long.append(_sparse_one_hot(places, width))
            else:
                known = np.flatnonzero(places >= 0)
                dense[known, start + places[known]] = 1
                start += width
            is_gap[name] = matched.is_gap
            if not self._gap_place(name):  # Otherwise its gaps are a category's own.
                n_gaps[name] = int(matched.is_gap.sum())
            if matched.unseen:
                unseen[name] = matched.unseen
        for place, name in enumerate(self.gaps_, start):
            dense[:, place] = is_gap[name]

        if watch:
            watch.add_fields(len(frame), n_gaps, unseen)
        return dense, long

    def gap_words(self, name: str) -> frozenset[str]:
        """Give the words that are gaps in a text column, where they name no category."""
        return gap_words(self.categories_[name], self.gap_shares_.get(name, 0.0))

    def _gap_place(self, name: str) -> int:
        return gap_place(self.categories_[name], self.gap_shares_.get(name, 1.0))

    def _fill(self, dense: Array) -> None:
        numbers = dense[:, : len(self.medians_)]
        np.copyto(numbers, self.medians_, where=np.isnan(numbers))

    def _scaled(self, dense: Array) -> Array:
        """Clip and scale filled features, in place."""
        clip_columns(dense, self.limits_)
        dense -= self.centre_
        dense *= self.factor_
        return dense

    def _with_sparse(self, dense: Array, long: list[Matrix], frame: pd.DataFrame) -> Matrix:
        """Add the long columns' features, and the weights of the terms of prose."""
        blocks = long + [
            prose.weigh_terms(values.as_text(frame[name]), terms, self.idf_[name], self.any_script_)
            for name, terms in self.words_.items()
            if terms
        ]
        return joined(dense, *blocks) if blocks else dense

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
        n_one_hot = sum(len(self.categories_[name]) for name in self._short)
        return self._n_numeric + n_one_hot + len(self.gaps_)

    @property
    def first_word(self) -> int:
        """The number of features before the terms of prose."""
        return self.n_outputs + sum(len(self.categories_[name]) for name in self.long_)

    @property
    def n_features_out(self) -> int:
        """The number of all features."""
        return self.first_word + sum(map(len, self.words_.values()))

    @property
    def _short(self) -> list[str]:
        return [name for name in self.categories_ if name not in self.long_]

    @property
    def _n_numeric(self) -> int:
        return len(self.numbers_) + sum(self.lists_.values())

    def text_places(self) -> list[int]:
        """List the columns of categories, dates, prose, and numbers with a spelling."""
        written = {*self.categories_, *self.dates_, *self.words_, *(self.spellings_ or ())}
        return [place for place, name in enumerate(self.columns_) if name in written]

    def typical_numbers(self) -> dict[int, float]:
        """Give the training median of each column of numbers, by its place."""
        place_of = {name: place for place, name in enumerate(self.columns_)}
        medians = zip(self.numbers_, self.medians_.tolist(), strict=False)
        return {place_of[name]: median for name, median in medians}

    def watch(self) -> Watch:
        """Give what notices values unlike those of training."""
        ranges = self.ranges_
        if ranges is None:
            ranges = implied_ranges(self.scale, self.factor_[: len(self.numbers_)])
        return Watch(
            self.numbers_, ranges, self.dates_, self.rare_shares_, self.gap_shares_, self.capped_
        )

    def inputs(self) -> list[Input]:
        """Describe an export's inputs: the numbers, items and categories, before any filling."""
        inputs: list[Input] = []
        for name, median in zip(self.numbers_, self.medians_.tolist(), strict=False):
            inputs.append({"column": name})
            if name in self.dates_:
                inputs[-1]["date"] = _TIMES_OF_DAY.get(median // 1, "days since 1970-01-01")
            elif name in self.percentages_:
                inputs[-1]["percent"] = "35% is 0.35"
            inputs[-1] |= export_note((self.spellings_ or {}).get(name, {}))
        for name, length in self.lists_.items():
            inputs += [{"column": name, "item": item} for item in range(length)]
        for name in [*self._short, *self.long_]:
            inputs += [{"column": name, "equals": it} for it in self.categories_[name]]
        return inputs

    def _features(self) -> list[Input]:
        features = self.inputs()
        first_flag = self.n_outputs - len(self.gaps_)
        features[first_flag:first_flag] = [{"column": it, "gap": "missing"} for it in self.gaps_]
        for name, terms in self.words_.items():
            features += [{"column": name, "term": term} for term in terms]
        return features

    def sources(self) -> Array:
        """Give the input that each feature starts from. A gap's flag takes its column's first."""
        names = [it["column"] for it in self.inputs()]
        of_flags = list(map(names.index, self.gaps_))
        return np.insert(np.arange(len(names)), self.n_outputs - len(of_flags), of_flags)

    def category_features(self) -> list[Array]:
        """List each text column's one-hot features."""
        of_column = self.output_columns()
        flags = range(self.n_outputs - len(self.gaps_), self.n_outputs)
        return [np.setdiff1d(of_column[name], flags) for name in self.categories_]

    def output_columns(self) -> dict[str, Array]:
        """Give, for each column that it uses, the places of the features that it becomes."""
        places: dict[str, list[int]] = {name: [] for name in self.columns_}
        for place, feature in enumerate(self._features()):
            places[feature["column"]].append(place)
        return {name: np.array(own, np.intp) for name, own in places.items()}

    def terms(self) -> dict[int, str]:
        """Give the word behind each feature of prose."""
        return dict(enumerate(chain(*self.words_.values()), self.first_word))

    def fill_values(self) -> Array:
        """Give the unscaled features before the terms that fill gaps: those of a typical row."""
        fills = np.zeros(self.first_word)
        fills[: len(self.medians_)] = self.medians_
        for name, features in zip(self.categories_, self.category_features(), strict=True):
            fills[features[self._gap_place(name)]] = 1
        return fills

    def typical_row(self) -> Matrix:
        """Encode that row, as (1, features). It has no words."""
        row = self.fill_values()[None]
        self._scaled(row[:, : self.n_outputs])
        width = self.n_features_out
        return resized(sp.csr_array(row), width) if width > self.n_outputs else row

    def decode(self, X: Matrix, name: str, features: Array) -> list[Any]:
        """Give back a column's values. A filled gap shows its filling, unless it has a flag."""
        if name in self.words_ or name in self.lists_:
            return [""] * X.shape[0]
        dense = features[features < self.n_outputs]
        scaled = leading_columns(X, self.n_outputs)[:, dense]
        raw = unscaled(scaled, self.centre_[dense], self.factor_[dense])

        shown: list[Any]
        categories = self.categories_.get(name)
        if categories:
            is_long = name in self.long_
            one_hot = X[:, features[len(dense) :]] if is_long else raw[:, : len(categories)]
            numbers = (one_hot > 0.5) @ np.arange(1, len(categories) + 1)
            shown = [categories[number - 1] if number else "(another)" for number in numbers]
        elif name in self.dates_:
            moments = pd.to_datetime(np.rint(raw[:, 0] * SECONDS_A_DAY), unit="s")
            shown = [str(moment).removesuffix(" 00:00:00") for moment in moments]
        else:
            shown = schema.rounded(raw[:, 0])
        if name in self.gaps_:
            for row in np.flatnonzero(raw[:, -1] > 0.5):
                shown[row] = "(missing)"
        return shown
