"""A fitted encoder as a JSON document and arrays."""

from typing import Any

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.io.encoders import SCALES, Encoder, SparseEncoder, TableEncoder
from duelsvm.io.model.archive import Archive, require


def store_encoder(encoder: Encoder) -> tuple[dict[str, Any], dict[str, Array]]:
    """Take an encoder apart."""
    arrays = {"encoder_centre": encoder.centre_, "encoder_factor": encoder.factor_}
    if isinstance(encoder, SparseEncoder):
        document = {"type": "sparse", "scale": encoder.scale, "first_index": encoder.first_index}
        return document, {**arrays, "encoder_features": encoder.features_}
    document = {
        "type": "table",
        "scale": encoder.scale,
        "columns": encoder.columns_,
        "categories": encoder.categories_,
        "file_columns": encoder.file_columns_,
        "target": encoder.target_,
        "has_names": encoder.has_names_,
    }
    return document, {**arrays, "encoder_medians": encoder.medians_}


def _names(values: Any) -> list[str]:
    is_text = isinstance(values, list) and all(isinstance(value, str) for value in values)
    require(is_text and len(set(values)) == len(values), "its column names are impossible")
    return list(values)


def restore_encoder(document: dict[str, Any], archive: Archive, width: int) -> Encoder:
    """Put together an encoder whose output has the given width."""
    require(document["scale"] in SCALES, "its scaling is unknown")
    if document["type"] == "sparse":
        sparse = SparseEncoder(document["scale"], int(bool(document["first_index"])))
        sparse.width_, sparse.features_ = (
            width,
            archive.integers("encoder_features", 0, width, None),
        )
        sparse.factor_ = archive.floats("encoder_factor", len(sparse.features_))
        sparse.centre_ = archive.floats("encoder_centre", None)
        is_whole = not len(sparse.centre_) or len(sparse.centre_) == len(sparse.factor_) == width
        require(is_whole and (np.diff(sparse.features_) > 0).all(), "its scaling does not fit")
        return sparse

    require(document["type"] == "table", "its encoder is unknown")
    encoder = TableEncoder(document["scale"])
    encoder.columns_, encoder.file_columns_ = (
        _names(document["columns"]),
        _names(document["file_columns"]),
    )
    encoder.categories_ = {name: _names(values) for name, values in document["categories"].items()}
    encoder.numbers_ = [name for name in encoder.columns_ if name not in encoder.categories_]
    encoder.target_, encoder.has_names_ = document["target"], bool(document["has_names"])
    are_nested = encoder.categories_.keys() <= set(encoder.columns_) <= set(encoder.file_columns_)
    n_outputs = len(encoder.numbers_) + sum(map(len, encoder.categories_.values()))
    has_target = encoder.target_ is None or encoder.target_ in encoder.file_columns_
    require(are_nested and has_target and n_outputs == width, "its columns do not fit its features")
    encoder.medians_ = archive.floats("encoder_medians", len(encoder.numbers_))
    encoder.centre_ = archive.floats("encoder_centre", width)
    encoder.factor_ = archive.floats("encoder_factor", width)
    return encoder
