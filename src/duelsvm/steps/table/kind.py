"""The table encoder as a step: how it reads files, and what the exports make of it."""

from collections import Counter
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array, Matrix
from duelsvm.steps.intake import Input, Intake
from duelsvm.steps.operations import Operation, Scaling, filling, flagging_gaps, scaled_by
from duelsvm.steps.ranges import RangeWatch
from duelsvm.steps.scales import SCALES
from duelsvm.steps.step import StepKind
from duelsvm.steps.table.decoding import decode, fill_values, typical_row
from duelsvm.steps.table.encoder import AutoEncoder, TableEncoder
from duelsvm.steps.table.encoding import encode, inputs_of, locate, range_watch
from duelsvm.steps.table.stored import restore_table, store_table


class TableIntake(Intake):
    """Takes a table's columns as they are written."""

    def __init__(self, encoder: TableEncoder) -> None:
        super().__init__(
            encoder.columns_ if encoder.has_names_ else [],
            len(encoder.columns_),
            lambda X: self.encode(pd.DataFrame(X.toarray()), ".", Counter()),
            target=encoder.target_,
            weight=encoder.weight_,
            groups=encoder.groups_,
            subheaders=encoder.subheaders_,
            missing=encoder.missing,
            n_outputs=len(encoder.centre_),
        )
        self._encoder = encoder

    def locate(
        self, present: list[str], by_name: bool, target: str | None, row_names: str | None
    ) -> list[str]:
        """Find them by name, or else by the layout of the training table."""
        if not (self.target or (self.names and by_name)):  # The labels had no place in it.
            width = len(self._encoder.file_columns_)
            present = Intake([], width, self.transform).locate(present, False, target, row_names)
        found = locate(self._encoder, present, by_name)
        return [found[name] for name in self._encoder.columns_]

    def find_target(self, present: list[str], by_name: bool) -> str | None:
        """Find the column that held the labels in training."""
        return locate(self._encoder, present, by_name).get(self.target) if self.target else None

    def text_places(self) -> list[int]:
        """List the columns of categories, dates and prose."""
        written = {*self._encoder.categories_, *self._encoder.dates_, *self._encoder.words_}
        return [place for place, name in enumerate(self._encoder.columns_) if name in written]

    def typical_numbers(self) -> dict[int, float]:
        """Give the training median of each number column."""
        places = {name: place for place, name in enumerate(self._encoder.columns_)}
        medians = zip(self._encoder.numbers_, self._encoder.medians_.tolist(), strict=False)
        return {places[name]: median for name, median in medians}

    def encode(self, columns: pd.DataFrame, decimal: str, tally: Counter[str]) -> Matrix:
        """Turn the located columns into features."""
        return encode(self._encoder, columns, decimal, tally)

    def watch(self) -> RangeWatch:
        """Watch the number columns."""
        return range_watch(self._encoder)

    def inputs(self) -> list[Input]:
        """Describe an export's inputs, which are the features before filling and scaling."""
        return inputs_of(self._encoder)

    def typical_row(self) -> Matrix:
        """Give the encoded row of training's medians and commonest categories."""
        return typical_row(self._encoder)

    def terms(self) -> dict[int, str]:
        """Give the word behind each feature of prose."""
        return dict(enumerate(chain(*self._encoder.words_.values()), len(self._encoder.centre_)))

    def decode(self, X: Matrix, name: str, features: Array) -> list[Any]:
        """Give back one column's values."""
        return decode(self._encoder, X, name, features)

    def sources(self) -> Array:
        """Have the flag of a column's gaps start from that column's first input."""
        columns = [it["column"] for it in self.inputs()]
        return np.array([*range(len(columns)), *map(columns.index, self._encoder.gaps_)], np.int64)

    def output_columns(self) -> dict[str, Array]:
        """Give, for each of the user's columns, the places of the features that it becomes."""
        return self._encoder.output_columns()


def _refuse_words(encoder: TableEncoder) -> None:
    for name in encoder.words_:
        raise ValueError(
            f"An export cannot split the prose of column {name!r} into words. Use the model file, "
            "or train without that column."
        )


def _operations(encoder: TableEncoder) -> list[Operation]:
    _refuse_words(encoder)
    fills, n_flags = fill_values(encoder), len(encoder.gaps_)
    flags = [flagging_gaps(np.arange(len(fills)) >= len(fills) - n_flags)] if n_flags else []
    return [*flags, filling(fills), scaled_by(Scaling(encoder.centre_, encoder.factor_))]


def _scaling(encoder: TableEncoder) -> Scaling | None:
    _refuse_words(encoder)
    if encoder.categories_:
        name = next(iter(encoder.categories_))
        raise ValueError(f"svm-scale cannot one-hot encode the text column {name!r}.")
    if special := [*encoder.dates_, *encoder.lists_]:
        raise ValueError(f"svm-scale cannot encode the dates or lists of column {special[0]!r}.")
    return None if encoder.scale == "none" else Scaling(encoder.centre_, encoder.factor_)


TABLE = StepKind(
    types=(TableEncoder, AutoEncoder),
    describe=lambda encoder: SCALES[encoder.scale],
    intake=TableIntake,
    store=store_table,
    restore=restore_table,
    operations=_operations,
    scaling=_scaling,
)
