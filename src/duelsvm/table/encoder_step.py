"""A fitted table encoder in the model file, and in the exports."""

from typing import get_origin, get_type_hints

import numpy as np

from duelsvm.storage import Archive, Document, Stored, ensure
from duelsvm.table.dates import check_date_format
from duelsvm.table.encoder import AutoEncoder, TableEncoder
from duelsvm.table.scalers import SCALES, refuse_limits, restore_limits
from duelsvm.table.spelling import Spelling
from duelsvm.table.steps import Operation, Scaling, StepKind, clipped_to, scaled_by

# The document's keys. Each of the fitted ones holds the attribute of its name and an underscore.
_COLUMN_PARAMETERS = ("text", "words", "use")
_NAME_TUPLES = ("dates", "percentages", "long", "capped", "gaps")
_ROLES = ("target", "weight", "groups")
_LAYOUT = ("columns", "file_columns", "has_names", "subheaders")
_CODINGS = ("lists", "categories", "spellings", "words", "any_script")
_SHARES = ("gap_shares", "rare_shares")


def _store(encoder: TableEncoder) -> Stored:
    document = {
        "thorough": isinstance(encoder, AutoEncoder),
        "scale": encoder.scale,
        "missing": list(encoder.missing),
        "date_format": encoder.date_format,
        "parameters": {key: list(map(str, getattr(encoder, key))) for key in _COLUMN_PARAMETERS},
    }
    for key in _NAME_TUPLES + _ROLES + _LAYOUT + _CODINGS + _SHARES:
        document[key] = getattr(encoder, f"{key}_")
    arrays = {"centre": encoder.centre_, "factor": encoder.factor_, "medians": encoder.medians_}
    for number, name in enumerate(encoder.words_):
        arrays[f"idf{number}"] = encoder.idf_[name]
    if encoder.ranges_ is not None:
        arrays["ranges"] = encoder.ranges_
    if encoder.limits_ is not None:
        arrays["limits"] = encoder.limits_
    return document, arrays


def _texts(values: object) -> tuple[str, ...]:
    is_sound = isinstance(values, list | tuple) and all(isinstance(it, str) for it in values)
    ensure(is_sound, "its column names or missing words are impossible")
    return tuple(values)  # type: ignore[arg-type]


def _names(values: object) -> list[str]:
    names = list(_texts(values))
    ensure(len(set(names)) == len(names), "its column names are impossible")
    return names


def _spellings(stored: Document | None) -> dict[str, Spelling] | None:
    if stored is None:
        return None
    types = {key: get_origin(it) or it for key, it in get_type_hints(Spelling).items()}
    for spelling in stored.values():
        is_sound = all(key in types and isinstance(it, types[key]) for key, it in spelling.items())
        ensure(is_sound, "its columns' spellings are impossible")
    return dict(stored)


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

    in_order = tuple(name for name in encoder.categories_ if name in encoder.long_)
    ensure(encoder.long_ == in_order, "its long columns are impossible")

    ensure(encoder.target_ in (None, *encoder.file_columns_), "its target is impossible")

    ensure(encoder.n_features_out == width, "its columns do not fit its features")


def _restore(document: Document, archive: Archive, width: int) -> TableEncoder:
    """Put together an encoder whose output has the given width."""
    ensure(document["scale"] in SCALES, "its scaling is unknown")
    date_format = document["date_format"]
    if date_format is not None:
        ensure(isinstance(date_format, str), "its date format is impossible")
        check_date_format(date_format)
    kind = AutoEncoder if document["thorough"] else TableEncoder
    named = {key: _texts(document["parameters"][key]) for key in _COLUMN_PARAMETERS}
    encoder = kind(document["scale"], _texts(document["missing"]), date_format, **named)

    for key in _NAME_TUPLES:
        setattr(encoder, f"{key}_", tuple(_names(document[key])))
    for key in _ROLES:
        ensure(isinstance(document[key], str | None), "its side columns are impossible")
        setattr(encoder, f"{key}_", document[key])
    encoder.columns_ = _names(document["columns"])
    encoder.file_columns_ = _names(document["file_columns"])
    encoder.has_names_ = bool(document["has_names"])
    encoder.subheaders_ = tuple(tuple(map(str, line)) for line in document["subheaders"])
    encoder.lists_ = dict(document["lists"])
    encoder.categories_ = {name: _names(it) for name, it in document["categories"].items()}
    encoder.any_script_ = bool(document["any_script"])
    encoder.spellings_ = _spellings(document["spellings"])
    for key in _SHARES:
        shares = {name: float(share) for name, share in document[key].items()}
        ensure(all(0 <= it <= 1 for it in shares.values()), "its shares of rows are impossible")
        setattr(encoder, f"{key}_", shares)
    encoder.words_ = {name: _names(terms) for name, terms in document["words"].items()}
    others = {*encoder.categories_, *encoder.lists_, *encoder.words_}
    encoder.numbers_ = [name for name in encoder.columns_ if name not in others]
    _check_columns(encoder, width)

    encoder.centre_ = archive.floats("centre", encoder.n_outputs)
    encoder.factor_ = archive.floats("factor", encoder.n_outputs)
    encoder.medians_ = archive.floats("medians", encoder._n_numeric)
    encoder.idf_ = {
        name: archive.floats(f"idf{number}", len(terms))
        for number, (name, terms) in enumerate(encoder.words_.items())
    }
    n_numbers = len(encoder.numbers_)
    encoder.ranges_ = archive.floats("ranges", 2, n_numbers) if "ranges" in archive else None
    encoder.limits_ = restore_limits(archive, encoder._n_numeric)
    return encoder


def _refuse_words(encoder: TableEncoder) -> None:
    for name in encoder.words_:
        raise ValueError(
            f"An export cannot split the prose of column {name!r} into words. Use the model file, "
            "or train without that column."
        )


def _operations(encoder: TableEncoder) -> list[Operation]:
    _refuse_words(encoder)
    fills = encoder.fill_values()
    n_dense = encoder.n_outputs
    is_flag = np.isin(np.arange(len(fills)), range(n_dense - len(encoder.gaps_), n_dense))
    flagging = Operation(
        arrays={"is_flag": is_flag.astype(np.float64)},
        c="{is_flag}[k] ? isnan(value) != 0 : value",
        onnx=lambda graph, rows: graph(
            "Where", is_flag, graph.cast(graph("IsNaN", rows), graph.real), rows
        ),
    )
    filling = Operation(
        arrays={"fill": fills},
        c="isnan(value) ? {fill}[k] : value",
        onnx=lambda graph, rows: graph("Where", graph("IsNaN", rows), fills, rows),
    )
    operations = [flagging, filling] if encoder.gaps_ else [filling]
    if encoder.limits_ is not None:
        limits = np.outer([-np.inf, np.inf], np.ones(len(fills)))
        limits[:, : encoder._n_numeric] = encoder.limits_
        operations.append(clipped_to(limits))
    long = (0, len(fills) - n_dense)
    scaling = Scaling(
        np.pad(encoder.centre_, long), np.pad(encoder.factor_, long, constant_values=1)
    )
    return [*operations, scaled_by(scaling)]


def _scaling(encoder: TableEncoder) -> Scaling | None:
    _refuse_words(encoder)
    for name in encoder.categories_:
        raise ValueError(f"svm-scale cannot one-hot encode the text column {name!r}.")
    for name in [*encoder.dates_, *encoder.lists_]:
        raise ValueError(f"svm-scale cannot encode the dates or lists of column {name!r}.")
    refuse_limits(encoder.limits_, encoder.numbers_)
    is_unscaled = encoder.scale == "none" and (encoder.factor_ == 1).all()
    return None if is_unscaled else Scaling(encoder.centre_, encoder.factor_)


TABLE = StepKind(
    types=(TableEncoder, AutoEncoder),
    describe=lambda encoder: SCALES[encoder.scale],
    store=_store,
    restore=_restore,
    operations=_operations,
    scaling=_scaling,
)
