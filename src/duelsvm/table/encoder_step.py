"""The table encoder as a step: in the model file, and in the exports."""

from collections import Counter
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array, Matrix
from duelsvm.storage import Archive, ensure
from duelsvm.table.encoder import (
    AutoEncoder,
    TableEncoder,
    decode,
    encode,
    fill_values,
    inputs_of,
    locate,
    range_watch,
    typical_row,
)
from duelsvm.table.intake import Input, Intake, RangeWatch
from duelsvm.table.scalers import SCALES
from duelsvm.table.steps import (
    Operation,
    Scaling,
    StepKind,
    Stored,
    filling,
    flagging_gaps,
    scaled_by,
)
from duelsvm.table.values import check_date_format

# A fitted table encoder as a JSON document and arrays.


def store_table(encoder: TableEncoder) -> Stored:
    """Take an encoder apart."""
    arrays = {"centre": encoder.centre_, "factor": encoder.factor_, "medians": encoder.medians_}
    document: dict[str, Any] = {
        "scale": encoder.scale,
        "columns": encoder.columns_,
        "categories": encoder.categories_,
        "file_columns": encoder.file_columns_,
        "target": encoder.target_,
        "has_names": encoder.has_names_,
        "composes": encoder.composes_,
        "percentages": list(encoder.percentages_),
        "weight": encoder.weight_,
        "groups": encoder.groups_,
        "subheaders": encoder.subheaders_,
    }
    newer = {
        "missing": list(encoder.missing),
        "dates": list(encoder.dates_),
        "lists": dict(encoder.lists_),
        "merged_accents": encoder.merged_accents_,
    }
    if any(newer.values()):  # A reader of version 1 would ignore them, and answer differently.
        document |= {"version": 2, "date_format": encoder.date_format, **newer}
    if encoder.is_thorough or encoder.words_:
        document |= {"version": 3, "date_format": encoder.date_format, **newer}
        document |= {"thorough": encoder.is_thorough, "words": dict(encoder.words_)}
        document |= {"gaps": list(encoder.gaps_), "capped": list(encoder.capped_)}
        arrays |= {f"idf{k}": encoder.idf_[name] for k, name in enumerate(encoder.words_)}
    if encoder.ranges_ is not None:
        arrays["ranges"] = encoder.ranges_
    return document, arrays


def _names(values: Any) -> list[str]:
    is_text = isinstance(values, list) and all(isinstance(value, str) for value in values)
    ensure(is_text and len(set(values)) == len(values), "its column names are impossible")
    return list(values)


def _restore_version_2(encoder: TableEncoder, document: dict[str, Any]) -> None:
    words, date_format, lists = document["missing"], document["date_format"], document["lists"]
    is_text = isinstance(words, list) and all(isinstance(word, str) for word in words)
    ensure(is_text and isinstance(date_format, str | None), "its missing words are impossible")
    if date_format is not None:
        check_date_format(date_format)
    encoder.missing, encoder.date_format = tuple(words), date_format
    encoder.dates_, encoder.lists_ = tuple(_names(document["dates"])), dict(lists)
    encoder.merged_accents_ = bool(document["merged_accents"])
    kinds = [*encoder.dates_, *encoder.lists_, *encoder.categories_]
    are_apart = len(set(kinds)) == len(kinds) and set(kinds) <= set(encoder.columns_)
    are_lengths = all(type(length) is int and length >= 0 for length in lists.values())
    ensure(are_apart and are_lengths, "its date or list columns are impossible")


def _restore_version_3(encoder: TableEncoder, document: dict[str, Any], archive: Archive) -> None:
    encoder.gaps_, encoder.capped_ = (tuple(_names(document[key])) for key in ("gaps", "capped"))
    encoder.words_ = words = {name: _names(terms) for name, terms in document["words"].items()}
    encoder.idf_ = {
        name: archive.floats(f"idf{k}", len(words[name])) for k, name in enumerate(words)
    }
    plain = set(encoder.columns_) - {*encoder.lists_}
    are_known = {*encoder.gaps_} <= plain - {*words} and {*words} <= plain - {
        *encoder.categories_,
        *encoder.dates_,
    }
    ensure(are_known, "its columns of gaps or words are impossible")


def restore_table(document: dict[str, Any], archive: Archive, width: int) -> TableEncoder:
    """Put together an encoder whose output has the given width."""
    ensure(document["scale"] in SCALES, "its scaling is unknown")
    encoder = (AutoEncoder if document.get("thorough") else TableEncoder)(document["scale"])
    encoder.columns_, encoder.file_columns_ = (
        _names(document["columns"]),
        _names(document["file_columns"]),
    )
    encoder.categories_ = {name: _names(values) for name, values in document["categories"].items()}
    encoder.composes_ = bool(document.get("composes"))
    encoder.percentages_ = tuple(_names(document.get("percentages", [])))
    roles = encoder.weight_, encoder.groups_ = document.get("weight"), document.get("groups")
    ensure(all(isinstance(it, str | None) for it in roles), "its weights or groups are impossible")
    encoder.subheaders_ = tuple(tuple(map(str, line)) for line in document.get("subheaders", []))
    if document.get("version") in (2, 3):
        _restore_version_2(encoder, document)
    if document.get("version") == 3:
        _restore_version_3(encoder, document, archive)
        width -= sum(map(len, encoder.words_.values()))
    others = {*encoder.categories_, *encoder.lists_, *encoder.words_}
    encoder.numbers_ = [name for name in encoder.columns_ if name not in others]
    n_numbers = len(encoder.numbers_) + sum(encoder.lists_.values())
    encoder.target_, encoder.has_names_ = document["target"], bool(document["has_names"])
    are_nested = encoder.categories_.keys() <= set(encoder.columns_) <= set(encoder.file_columns_)
    n_outputs = n_numbers + sum(map(len, encoder.categories_.values())) + len(encoder.gaps_)
    has_target = encoder.target_ is None or encoder.target_ in encoder.file_columns_
    ensure(are_nested and has_target and n_outputs == width, "its columns do not fit its features")
    encoder.medians_ = archive.floats("medians", n_numbers)
    if "ranges" in archive:
        encoder.ranges_ = archive.floats("ranges", 2, len(encoder.numbers_))
    encoder.centre_ = archive.floats("centre", width)
    encoder.factor_ = archive.floats("factor", width)
    return encoder


# The table encoder as a step: how it reads files, and what the exports make of it.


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
