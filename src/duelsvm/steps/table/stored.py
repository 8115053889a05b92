"""A fitted table encoder as a JSON document and arrays."""

from typing import Any

from duelsvm.columns.dates import check_date_format
from duelsvm.steps.scales import SCALES
from duelsvm.steps.step import Stored
from duelsvm.steps.table.encoder import AutoEncoder, TableEncoder
from duelsvm.storage.archive import Archive, ensure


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
