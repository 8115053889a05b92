"""Saving and loading models."""

import io
from pathlib import Path
from typing import IO, Any

from sklearn.pipeline import Pipeline

from duelsvm.core.arrays import Array
from duelsvm.formats.libsvm import read_libsvm_model
from duelsvm.formats.output import PathLike, replacing
from duelsvm.formats.stored_classifiers import (
    CLASSIFIERS,
    restore_cells,
    restore_classifier,
    restore_open_set,
    store_cells,
    store_classifier,
    store_open_set,
)
from duelsvm.models.cells import CellClassifier
from duelsvm.models.classifier import require
from duelsvm.models.limits import Use
from duelsvm.models.open_set import OpenSetClassifier
from duelsvm.storage import Archive, ensure, prefixed, write_archive
from duelsvm.table.pipeline import (
    STEPS,
    TablePipeline,
    Unwrapped,
    form_of,
    kind_of,
    type_of,
    unwrap,
)
from duelsvm.table.steps import Stored

# A pipeline's steps in the model file, in the oldest place that can hold them.


ENCODERS = ("table", "sparse")  # one of which is all that version 1 has a place for
# The key and the arrays' prefix, for the scalers of version 2 and for any steps in version 3.
LISTS = {"scalers": "scaler", "steps": "step"}


def store_steps(whole: Unwrapped) -> Stored:
    """Give the document's keys for the steps, and their arrays."""
    whole.check_plain(Use.SAVE.value)
    entries, all_arrays = [], []
    for name, step in whole.steps:
        entry, arrays = form_of(step, "store", Use.SAVE.value, "Use pickle or skops.")
        entries.append({"name": name, "type": type_of(step)} | entry)
        all_arrays.append(arrays)
    types = [entry["type"] for entry in entries]
    if not entries:
        return {"encoder": None}, {}
    if len(types) == 1 and types[0] in ENCODERS:
        return {"encoder": entries[0] | {"last_name": whole.name}}, prefixed(
            "encoder_", all_arrays[0]
        )
    key, version = ("scalers", 2) if set(types) == {"scaler"} else ("steps", 3)
    joined: dict[str, Array] = {}
    for number, arrays in enumerate(all_arrays):
        joined |= prefixed(f"{LISTS[key]}{number}_", arrays)
    return {
        "encoder": None,
        key: {"version": version, "steps": entries, "last_name": whole.name},
    }, joined


def _entries(document: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """Give each step's entry by its arrays' prefix, and the name of the classifier's step."""
    keys = [key for key in ("encoder", *LISTS) if document.get(key) is not None]
    ensure(len(keys) <= 1, "it has two lists of steps")
    if keys in ([], ["encoder"]):
        entry = document["encoder"]
        entries = {} if entry is None else {"encoder_": {"name": "encoder"} | entry}
        return entries, (entry or {}).get("last_name", "classifier")
    listing, prefix = document[keys[0]], LISTS[keys[0]]
    entries = {f"{prefix}{k}_": {"type": "scaler"} | it for k, it in enumerate(listing["steps"])}
    return entries, listing["last_name"]


def restore_steps(document: dict[str, Any], archive: Archive, classifier: Any) -> Any:
    """Give the classifier behind its stored steps, if it has any."""
    entries, last_name = _entries(document)
    steps, width = [(last_name, classifier)], classifier.n_features_in_
    for prefix, entry in reversed(entries.items()):
        restore = getattr(STEPS.get(entry["type"]), "restore", None)
        if restore is None:
            raise ValueError(f"it has a step of the unknown type {entry['type']!r}")
        step = restore(entry, archive.within(prefix), width)
        if hasattr(steps[0][1], "feature_names_in_"):
            step.set_output(transform="pandas")
        steps.insert(0, (entry["name"], step))
        width = kind_of(step).intake(step).width
    if not entries:
        return classifier
    names = {name for name, _ in steps if isinstance(name, str)}
    ensure(len(names) == len(steps), "its steps lack distinct names")
    return (TablePipeline if type_of(steps[0][1]) in ENCODERS else Pipeline)(steps)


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
