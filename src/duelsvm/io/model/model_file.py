"""Saving and loading models."""

import io
from pathlib import Path
from typing import IO, Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from duelsvm.estimators.cells.classifier import CellClassifier
from duelsvm.estimators.multiclass import MulticlassClassifier
from duelsvm.estimators.open_set import OpenSetClassifier
from duelsvm.estimators.search.search_cv import SVMSearchCV
from duelsvm.io.atomic import PathLike, replacing
from duelsvm.io.encoders import Encoder
from duelsvm.io.libsvm_model import read_libsvm_model
from duelsvm.io.model.archive import Archive, require, write_archive
from duelsvm.io.model.pipeline import TablePipeline
from duelsvm.io.model.stored_cells import restore_cells, store_cells
from duelsvm.io.model.stored_classifier import CLASSIFIERS, restore_classifier, store_classifier
from duelsvm.io.model.stored_encoder import restore_encoder, store_encoder
from duelsvm.io.model.stored_open_set import restore_open_set, store_open_set
from duelsvm.io.model.stored_scalers import SCALERS, Steps, restore_scalers, store_scalers

FORMAT, NEWEST_VERSION = "duelsvm", 2
# How each type of classifier is stored, and restored.
CODECS: dict[type, tuple[Any, Any]] = {
    **dict.fromkeys(CLASSIFIERS.values(), (store_classifier, restore_classifier)),
    CellClassifier: (store_cells, restore_cells),
    OpenSetClassifier: (store_open_set, restore_open_set),
}


def with_encoder(encoder: Encoder, classifier: Any) -> Pipeline:
    """Join the two halves of a model from the command line."""
    return TablePipeline([("encoder", encoder), ("classifier", classifier)])


def steps_of(model: Any, name: str = "classifier") -> Steps:
    """List what a row passes through, looking into searches and pipelines."""
    if isinstance(model, SVMSearchCV):
        if not model.refit:
            raise ValueError("A search has a model to save only with refit=True.")
        check_is_fitted(model, "best_estimator_")
        return steps_of(model.best_estimator_, name)
    if type(model) not in (Pipeline, TablePipeline):
        return [] if model is None or model == "passthrough" else [(name, model)]
    steps: dict[str, Any] = {}
    for own_name, step in (it for outer, part in model.steps for it in steps_of(part, outer)):
        while own_name in steps:  # Nested pipelines may use one name twice.
            own_name += "-2"
        steps[own_name] = step
    return list(steps.items()) or [(name, model)]


def save(model: Any, path: PathLike) -> None:
    """Write a fitted model as plain arrays and JSON. If that fails, the old file stays whole.

    Parameters
    ----------
    model : SVC, NPSVC, CellClassifier, OpenSetClassifier, SVMSearchCV or Pipeline
        Of a search, the best estimator is saved. A pipeline is one that `load` returned, or has
        only `StandardScaler`, `MinMaxScaler`, `MaxAbsScaler` or `RobustScaler` before the SVM.
    path : str or path
        Used as it is; ``.npz`` is the customary ending.
    """
    if isinstance(model, str | Path):
        raise TypeError("save takes the model first, and then the path.")
    document, arrays = _stored(model)
    with replacing(path) as file:
        write_archive(file, document, arrays)


def write_model(model: Any, file: IO[bytes]) -> None:
    """Do as `save` does, into an open file."""
    write_archive(file, *_stored(model))


def _stored(model: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    *early, (last_name, model) = steps_of(model) or [("classifier", model)]
    encoder = early.pop()[1] if len(early) == 1 and isinstance(early[0][1], Encoder) else None
    if others := [type(step).__name__ for _, step in early if type(step) not in SCALERS]:
        raise TypeError(
            f"save writes a pipeline's plain scalers, but no {others[0]}. Use pickle or skops."
        )
    if type(model) not in CODECS:
        what = type(model).__name__
        if isinstance(model, MulticlassClassifier):
            what += f" over {type(model.estimator).__name__}"
        raise TypeError(
            f"save writes SVC and NPSVC as plain arrays. Use pickle or skops for a {what}."
        )
    check_is_fitted(model)
    if callable(getattr(model, "kernel", None)):
        raise TypeError("save writes no code, so not a callable kernel. Use pickle.")

    document: dict[str, Any] = {"format": FORMAT, "version": 1, "encoder": None}
    document["classifier"], arrays = CODECS[type(model)][0](model)
    if encoder is not None:
        document["encoder"], encoder_arrays = store_encoder(encoder)
        arrays |= encoder_arrays
    if early:
        document["scalers"], scaler_arrays = store_scalers(early, last_name)
        arrays |= scaler_arrays
    # The oldest version that holds all the parts, so that older programs read what they can.
    parts = [part for part in document.values() if isinstance(part, dict)]
    document["version"] = max(part.get("version", 1) for part in parts)
    return document, arrays


def _read(file: IO[bytes]) -> Any:
    start = file.read(8)
    file.seek(0)
    if start == b"svm_type":
        return read_libsvm_model(io.TextIOWrapper(file, "ascii"))
    require(start.startswith(b"PK"), "it is neither a duelsvm model nor a LIBSVM one")
    archive = Archive(file)
    document = archive.document
    require(document["format"] == FORMAT, "it is not a duelsvm model")
    if (version := document["version"]) not in range(1, NEWEST_VERSION + 1):
        advice = "; a newer duelsvm wrote it, so upgrade" if version > NEWEST_VERSION else ""
        raise ValueError(
            f"it has format version {version}, and this one reads 1 to {NEWEST_VERSION}{advice}"
        )
    restorers = {kind.__name__: restore for kind, (_, restore) in CODECS.items()}
    classifier = restorers[document["classifier"]["type"]](document["classifier"], archive)
    if "scalers" in document:
        require(document["encoder"] is None, "it has both an encoder and scalers")
        return restore_scalers(document["scalers"], archive, classifier)
    require("scaler0_scale_" not in archive, "it has lost the list of its scalers")
    if document["encoder"] is None:
        return classifier
    encoder = restore_encoder(document["encoder"], archive, classifier.n_features_in_)
    return with_encoder(encoder, classifier)


def load(path: PathLike) -> Any:
    """Read a model that `save` or ``duelsvm train`` wrote, or a C-SVC model of ``svm-train``.

    Nothing in the file is run, and every shape and index is checked.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    classifier or Pipeline
        A model from the command line is a pipeline, which takes raw frames.

    Raises
    ------
    ValueError
        If the file is damaged, altered, too large or from a newer version.
    """
    with Path(path).open("rb") as file:
        try:
            return _read(file)
        except ValueError as error:
            raise ValueError(f"Cannot load the model {path}: {str(error).rstrip('.')}.") from error
        except Exception as error:  # Damage can trip the zip, array and JSON readers in any way.
            cause = f"{type(error).__name__}: {error}"
            raise ValueError(f"Cannot load the model {path}: it is damaged ({cause}).") from error
