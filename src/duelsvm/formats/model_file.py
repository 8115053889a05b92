"""Saving and loading models: a list of steps, and then a classifier.

`docs/model-format.md` describes the file. Each kind of step says how it is stored, and
`stored_classifiers.py` does so for the classifiers.
"""

import io
from pathlib import Path
from typing import IO, Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from duelsvm.core.arrays import Array
from duelsvm.formats.libsvm import read_libsvm_model
from duelsvm.formats.output import PathLike, replacing
from duelsvm.formats.stored_classifiers import restore_classifier, store_classifier
from duelsvm.models.classifier import Classifier
from duelsvm.models.conformal import COVERAGES
from duelsvm.models.limits import Use
from duelsvm.models.table_model import TablePipeline
from duelsvm.old_models import upgrade_document
from duelsvm.storage import Archive, Document, ensure, prefixed, write_archive
from duelsvm.table.pipeline import STEP_KINDS, Origin, form_of, type_of, unwrap
from duelsvm.table.schema import InputSchema

FORMAT = "duelsvm"
VERSION = 4


def write_model(model: BaseEstimator, file: IO[bytes]) -> None:
    """Do as `save` does, into an open file."""
    whole = unwrap(model)
    whole.check_plain(Use.SAVE.value)
    steps = []
    step_arrays: dict[str, Array] = {}
    for number, (name, step) in enumerate(whole.steps):
        entry, arrays = form_of(step, "store", Use.SAVE.value, "Use pickle or skops.")
        steps.append({"name": name, "type": type_of(step)} | entry)
        step_arrays |= prefixed(f"step{number}_", arrays)
    classifier, classifier_arrays = store_classifier(whole.classifier)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "steps": steps,
        "classifier_name": whole.name,
        "classifier": classifier,
        "origin": whole.origin._asdict(),
    }
    write_archive(file, document, classifier_arrays | step_arrays)


def save(model: BaseEstimator, path: PathLike) -> None:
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
    with replacing(path) as file:
        write_model(model, file)


def _restore_pipeline(archive: Archive, classifier: Classifier) -> Pipeline:
    """Put the stored steps before a classifier."""
    entries = archive.document["steps"]
    steps = [(archive.document["classifier_name"], classifier)]
    # Go backwards, since each step is checked against the width that the next one takes.
    width = classifier.n_features_in_
    for number, entry in reversed(list(enumerate(entries))):
        kind = STEP_KINDS.get(entry["type"])
        if kind is None or kind.restore is None:
            raise ValueError(f"it has a step of the unknown type {entry['type']!r}")
        step = kind.restore(entry, archive.within(f"step{number}_"), width)
        _, next_step = steps[0]
        if hasattr(next_step, "feature_names_in_"):
            step.set_output(transform="pandas")
        steps.insert(0, (entry["name"], step))
        width = InputSchema.of(step).width
    names = {name for name, _ in steps if isinstance(name, str)}
    ensure(len(names) == len(steps), "its steps lack distinct names")
    starts_with_encoder = entries[0]["type"] in ("table", "sparse")
    return TablePipeline(steps) if starts_with_encoder else Pipeline(steps)


def _restore_origin(stored: Document) -> Origin:
    origin = Origin(**stored)
    texts = [origin.scoring or "", origin.source or "", origin.seen or "", *(origin.flags or [])]
    texts += [*(origin.findings or {}).values(), *(origin.columns or {}).values()]
    shares = [*(origin.importances or {}).values(), *(origin.quantiles or [])]
    is_sound = (
        all(isinstance(text, str) for text in texts)
        and all(0 <= share <= 1 for share in shares)
        and (origin.quantiles is None or len(origin.quantiles) == len(COVERAGES))
    )
    ensure(is_sound, "its origin is impossible")
    return origin


def _read(file: IO[bytes]) -> BaseEstimator:
    start = file.read(8)
    file.seek(0)
    if start == b"svm_type":
        return read_libsvm_model(io.TextIOWrapper(file, "ascii"))
    ensure(start.startswith(b"PK"), "it is neither a duelsvm model nor a LIBSVM one")

    archive = Archive(file)
    document = archive.document
    ensure(document["format"] == FORMAT, "it is not a duelsvm model")
    version = document["version"]
    if version not in range(1, VERSION + 1):
        advice = "; a newer duelsvm wrote it, so upgrade" if version > VERSION else ""
        raise ValueError(
            f"it has format version {version}, and this one reads 1 to {VERSION}{advice}"
        )
    if version < VERSION:
        upgrade_document(document, archive.members)

    model = restore_classifier(document["classifier"], archive)
    _restore_origin(document.get("origin", {})).give_to(model)
    if document["steps"]:
        model = _restore_pipeline(archive, model)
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
