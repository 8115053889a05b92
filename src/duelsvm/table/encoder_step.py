"""A fitted table encoder in the model file, and in the exports."""

from typing import Any

import numpy as np

from duelsvm.storage import Archive, Stored, ensure
from duelsvm.table.encoder import AutoEncoder, TableEncoder
from duelsvm.table.scalers import SCALES
from duelsvm.table.steps import (
    Operation,
    Scaling,
    StepKind,
    filling,
    flagging_gaps,
    scaled_by,
)
from duelsvm.table.values import check_date_format


def _store(encoder: TableEncoder) -> Stored:
    document = {
        "thorough": isinstance(encoder, AutoEncoder),
        "scale": encoder.scale,
        "missing": list(encoder.missing),
        "date_format": encoder.date_format,
        "parameters": {
            "text": list(map(str, encoder.text)),
            "words": list(map(str, encoder.words)),
            "use": list(map(str, encoder.use)),
        },
        "columns": encoder.columns_,
        "dates": encoder.dates_,
        "percentages": encoder.percentages_,
        "lists": dict(encoder.lists_),
        "categories": encoder.categories_,
        "capped": encoder.capped_,
        "composes": encoder.composes_,
        "gaps": encoder.gaps_,
        "words": dict(encoder.words_),
        "file_columns": encoder.file_columns_,
        "has_names": encoder.has_names_,
        "target": encoder.target_,
        "weight": encoder.weight_,
        "groups": encoder.groups_,
        "subheaders": encoder.subheaders_,
    }
    arrays = {"centre": encoder.centre_, "factor": encoder.factor_, "medians": encoder.medians_}
    for number, name in enumerate(encoder.words_):
        arrays[f"idf{number}"] = encoder.idf_[name]
    if encoder.ranges_ is not None:
        arrays["ranges"] = encoder.ranges_
    return document, arrays


def _texts(values: object) -> tuple[str, ...]:
    is_sound = isinstance(values, list) and all(isinstance(value, str) for value in values)
    ensure(is_sound, "its column names or missing words are impossible")
    return tuple(values)  # type: ignore[arg-type]


def _names(values: object) -> list[str]:
    names = list(_texts(values))
    ensure(len(set(names)) == len(names), "its column names are impossible")
    return names


def _check_columns(encoder: TableEncoder, width: int) -> None:
    """Refuse columns that contradict one another, or the number of features."""
    special = [*encoder.dates_, *encoder.lists_, *encoder.categories_, *encoder.words_]
    are_apart = len(set(special)) == len(special)
    are_nested = set(special) <= set(encoder.columns_) <= set(encoder.file_columns_)
    ensure(are_apart and are_nested, "its kinds of column are impossible")

    are_lengths = all(type(length) is int and length >= 0 for length in encoder.lists_.values())
    ensure(are_lengths, "its list columns are impossible")
    can_have_gaps = {*encoder.numbers_, *encoder.categories_}
    ensure(can_have_gaps.issuperset(encoder.gaps_), "its columns of gaps are impossible")

    roles = encoder.target_, encoder.weight_, encoder.groups_
    ensure(all(isinstance(it, str | None) for it in roles), "its side columns are impossible")
    ensure(encoder.target_ in (None, *encoder.file_columns_), "its target is impossible")

    n_features = len(encoder.numbers_) + sum(encoder.lists_.values()) + len(encoder.gaps_)
    n_features += sum(map(len, [*encoder.categories_.values(), *encoder.words_.values()]))
    ensure(n_features == width, "its columns do not fit its features")


def _restore(document: dict[str, Any], archive: Archive, width: int) -> TableEncoder:
    """Put together an encoder whose output has the given width."""
    ensure(document["scale"] in SCALES, "its scaling is unknown")
    date_format = document["date_format"]
    if date_format is not None:
        ensure(isinstance(date_format, str), "its date format is impossible")
        check_date_format(date_format)
    kind = AutoEncoder if document["thorough"] else TableEncoder
    named = {key: _texts(document["parameters"][key]) for key in ("text", "words", "use")}
    encoder = kind(document["scale"], _texts(document["missing"]), date_format, **named)

    encoder.columns_ = _names(document["columns"])
    encoder.dates_ = tuple(_names(document["dates"]))
    encoder.percentages_ = tuple(_names(document["percentages"]))
    encoder.lists_ = dict(document["lists"])
    encoder.categories_ = {name: _names(it) for name, it in document["categories"].items()}
    encoder.capped_ = tuple(_names(document["capped"]))
    encoder.composes_ = bool(document["composes"])
    encoder.gaps_ = tuple(_names(document["gaps"]))
    encoder.words_ = {name: _names(terms) for name, terms in document["words"].items()}
    others = {*encoder.categories_, *encoder.lists_, *encoder.words_}
    encoder.numbers_ = [name for name in encoder.columns_ if name not in others]

    encoder.file_columns_ = _names(document["file_columns"])
    encoder.has_names_ = bool(document["has_names"])
    encoder.target_ = document["target"]
    encoder.weight_ = document["weight"]
    encoder.groups_ = document["groups"]
    encoder.subheaders_ = tuple(tuple(map(str, line)) for line in document["subheaders"])
    _check_columns(encoder, width)

    n_dense = width - sum(map(len, encoder.words_.values()))
    encoder.centre_ = archive.floats("centre", n_dense)
    encoder.factor_ = archive.floats("factor", n_dense)
    encoder.medians_ = archive.floats(
        "medians", len(encoder.numbers_) + sum(encoder.lists_.values())
    )
    encoder.idf_ = {
        name: archive.floats(f"idf{number}", len(terms))
        for number, (name, terms) in enumerate(encoder.words_.items())
    }
    encoder.ranges_ = None
    if "ranges" in archive:
        encoder.ranges_ = archive.floats("ranges", 2, len(encoder.numbers_))
    return encoder


def _refuse_words(encoder: TableEncoder) -> None:
    for name in encoder.words_:
        raise ValueError(
            f"An export cannot split the prose of column {name!r} into words. Use the model file, "
            "or train without that column."
        )


def _operations(encoder: TableEncoder) -> list[Operation]:
    _refuse_words(encoder)
    fill_values = encoder.fill_values()
    operations = []
    if encoder.gaps_:
        first_flag = len(fill_values) - len(encoder.gaps_)
        operations.append(flagging_gaps(np.arange(len(fill_values)) >= first_flag))
    operations.append(filling(fill_values))
    operations.append(scaled_by(Scaling(encoder.centre_, encoder.factor_)))
    return operations


def _scaling(encoder: TableEncoder) -> Scaling | None:
    _refuse_words(encoder)
    for name in encoder.categories_:
        raise ValueError(f"svm-scale cannot one-hot encode the text column {name!r}.")
    for name in [*encoder.dates_, *encoder.lists_]:
        raise ValueError(f"svm-scale cannot encode the dates or lists of column {name!r}.")
    return None if encoder.scale == "none" else Scaling(encoder.centre_, encoder.factor_)


TABLE = StepKind(
    types=(TableEncoder, AutoEncoder),
    describe=lambda encoder: SCALES[encoder.scale],
    store=_store,
    restore=_restore,
    operations=_operations,
    scaling=_scaling,
)
