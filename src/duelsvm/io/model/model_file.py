"""Saving and loading models."""

import io
from pathlib import Path
from typing import IO, Any

from duelsvm.estimators.capabilities import Use
from duelsvm.estimators.cells.classifier import CellClassifier
from duelsvm.estimators.open_set import OpenSetClassifier
from duelsvm.estimators.protocol import require
from duelsvm.io.atomic import PathLike, replacing
from duelsvm.io.libsvm_model import read_libsvm_model
from duelsvm.io.model.stored_cells import restore_cells, store_cells
from duelsvm.io.model.stored_classifier import CLASSIFIERS, restore_classifier, store_classifier
from duelsvm.io.model.stored_open_set import restore_open_set, store_open_set
from duelsvm.io.model.stored_steps import restore_steps, store_steps
from duelsvm.steps.unwrapping import unwrap
from duelsvm.storage.archive import Archive, ensure, write_archive

FORMAT, NEWEST_VERSION = "duelsvm", 3
# How each type of classifier is stored, and restored.
CODECS: dict[type, tuple[Any, Any]] = {
    **dict.fromkeys(CLASSIFIERS.values(), (store_classifier, restore_classifier)),
    CellClassifier: (store_cells, restore_cells),
    OpenSetClassifier: (store_open_set, restore_open_set),
}


def save(model: Any, path: PathLike) -> None:
    """Write a fitted model as plain arrays and JSON. If that fails, the old file stays whole.

    Parameters
    ----------
    model : SVC, NPSVC, CellClassifier, OpenSetClassifier, AutoClassifier, SVMSearchCV or Pipeline
        Of a search, the best estimator is saved. A pipeline may have `TableEncoder`,
        `StandardScaler`, `MinMaxScaler`, `MaxAbsScaler` and `RobustScaler` before the SVM.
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
    whole = unwrap(model)
    (steps, step_arrays), classifier = store_steps(whole), whole.classifier
    require(classifier, Use.SAVE)
    if type(classifier) not in CODECS:
        raise TypeError(
            f"A model file has no place for a {type(classifier).__name__}. Use pickle or skops."
        )
    stored, arrays = CODECS[type(classifier)][0](classifier)
    document: dict[str, Any] = {"format": FORMAT, "version": 1, "classifier": stored, **steps}
    arrays |= step_arrays
    # The oldest version that holds all the parts, so that older programs read what they can.
    parts = [part for part in document.values() if isinstance(part, dict)]
    document["version"] = max(part.get("version", 1) for part in parts)
    return document, arrays


def _read(file: IO[bytes]) -> Any:
    start = file.read(8)
    file.seek(0)
    if start == b"svm_type":
        return read_libsvm_model(io.TextIOWrapper(file, "ascii"))
    ensure(start.startswith(b"PK"), "it is neither a duelsvm model nor a LIBSVM one")
    archive = Archive(file)
    document = archive.document
    ensure(document["format"] == FORMAT, "it is not a duelsvm model")
    if (version := document["version"]) not in range(1, NEWEST_VERSION + 1):
        advice = "; a newer duelsvm wrote it, so upgrade" if version > NEWEST_VERSION else ""
        raise ValueError(
            f"it has format version {version}, and this one reads 1 to {NEWEST_VERSION}{advice}"
        )
    restorers = {kind.__name__: restore for kind, (_, restore) in CODECS.items()}
    classifier = restorers[document["classifier"]["type"]](document["classifier"], archive)
    model = restore_steps(document, archive, classifier)
    archive.check_all_read()
    return model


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
