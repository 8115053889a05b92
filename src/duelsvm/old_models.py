"""Opening the model files and pickles of earlier releases. All other code sees today's form.

``import duelsvm`` runs this module, so it imports nothing heavy until a pickle asks for a class.
"""

import re
import sys
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

from duelsvm.records import RECORDS, record_class


def _encoder_defaults() -> dict[str, Any]:
    """Give the fitted state, by its keys in a file, of an encoder that does only what 0.1's did."""
    nones = dict.fromkeys(["weight", "groups", "ranges", "limits", "spellings"])
    empties = dict.fromkeys(["percentages", "subheaders", "dates", "gaps", "long", "capped"], ())
    dicts = ["lists", "words", "idf", "gap_shares", "rare_shares"]
    return {"any_script": False, **nones, **empties} | {key: {} for key in dicts}


# Model files of versions 1 to 3. They left out any key that the model did not need.


def _classifier_defaults(classifier: dict[str, Any]) -> dict[str, Any]:
    """Give a stored classifier, and those within it, all of today's keys."""
    if classifier["type"] == "CellClassifier":
        cells = [
            _classifier_defaults(cell) if isinstance(cell, dict) else cell
            for cell in classifier["cells"]
        ]
        return {"has_costs": False} | classifier | {"cells": cells}
    if classifier["type"] == "OpenSetClassifier":
        return {"blend": 0.5} | classifier | {"fitted": _classifier_defaults(classifier["fitted"])}
    return {"compressed": False, "has_costs": False, "follows_winner": True} | classifier


def _step_defaults(step: dict[str, Any]) -> dict[str, Any]:
    """Give a stored step all of today's keys."""
    if step["type"] != "table":
        return step
    named = {"text": (), "words": tuple(step.get("words", ())), "use": ()}
    parameters = {"thorough": False, "missing": (), "date_format": None, "parameters": named}
    return _encoder_defaults() | parameters | step


def upgrade_document(document: dict[str, Any], members: dict[str, Any]) -> None:
    """Bring a model file's document, and the names of its arrays, to version 4, in place."""
    # The steps were in one of three places: a lone encoder, a list of scalers, or any list.
    encoder = document["encoder"]
    listing = document.get("scalers") or document.get("steps")
    if listing is not None:
        steps = [{"type": "scaler"} | step for step in listing["steps"]]
        classifier_name = listing["last_name"]
    elif encoder is not None:
        steps = [{"name": "encoder"} | encoder]
        classifier_name = encoder.get("last_name", "classifier")
    else:
        steps = []
        classifier_name = "classifier"
    document["steps"] = [_step_defaults(step) for step in steps]
    document["classifier"] = _classifier_defaults(document["classifier"])
    document["classifier_name"] = classifier_name

    # Each of those places had its own prefix for arrays.
    for old_name in list(members):
        name = re.sub(r"^encoder_", "step0_", old_name)
        name = re.sub(r"^scaler(\d+)_", r"step\1_", name)
        members[name] = members.pop(old_name)


# The attributes of pickled estimators. One that a release lacked gets the value under which that
# release's models behave as they did.


def upgrade_state(estimator_class: type, state: dict[str, Any]) -> dict[str, Any]:
    """Bring the attributes of an unpickled estimator up to date."""
    for stand_in in [value for value in state.values() if isinstance(value, _StandIn)]:
        state["_fitted"] = stand_in.to_record(state)
    class_names = {base.__name__ for base in estimator_class.__mro__}
    if "SVC" in class_names:
        return {"loss": "hinge"} | state
    if "SVMSearchCV" in class_names:
        return {"return_train_score": False} | state
    if "AutoClassifier" in class_names:
        return {"encoder": None, "verbose": False} | state
    if "TableEncoder" in class_names:
        state.pop("merged_accents_", None)
        state.pop("composes_", None)
        words = tuple(state.get("words_", ()))
        defaults = {"missing": (), "date_format": None, "text": (), "words": words, "use": ()}
        if "columns_" in state:  # It is fitted.
            defaults |= {f"{key}_": value for key, value in _encoder_defaults().items()}
        return defaults | state
    return state


# Stand-ins for the classes of releases 0.1 and 0.2 that are gone. There, an estimator held part
# of what its record holds today.


class _StandIn:
    def to_record(self, state: dict[str, Any]) -> Any:
        """Build today's record, taking what it lacks from the attributes of its estimator."""
        raise NotImplementedError


class _Attributes(NamedTuple):
    """What a kernel classifier held beside its `_Fitted`."""

    machine: Any
    n_support: Any
    is_pairwise: bool
    is_compressed: bool = False


class _Fitted(_StandIn):
    """A machine, a referee, pair errors and a calibration."""

    def to_record(self, state: dict[str, Any]) -> Any:
        names = state.get("feature_names_in_")
        duels = vars(self) | {"classes": state["classes_"], "feature_names": names}
        attributes = state.pop("_attributes", None)
        if attributes is None:  # a `MulticlassClassifier`
            return record_class("FittedDuels")(**duels)
        training_rows = state.pop("_training_rows", None)
        return record_class("Parts")(
            **duels,
            n_support=attributes.n_support,
            shape_fit=state["shape_fit_"],
            class_weight=state["class_weight_"],
            n_iter=state["n_iter_"],
            fit_status=state["fit_status_"],
            training_rows=training_rows if callable(state["kernel"]) else None,
            first_index=state.get("first_index", 1),
            is_compressed=attributes.is_compressed,
        )


class _Cell(NamedTuple):
    """A cell with a whole estimator, or with None if it has one class."""

    classes: Any
    n_rows: int
    model: Any


class _Cells(_StandIn, tuple[Any, list[_Cell]]):
    """A partition and its cells. It was a named tuple, whose items pickle gives to `__new__`."""

    def __new__(cls, partition: Any, cells: list[_Cell]) -> "_Cells":
        return super().__new__(cls, (partition, cells))

    def to_record(self, state: dict[str, Any]) -> Any:
        partition, old_cells = self
        cells = [
            record_class("Cell")(classes, n_rows, None if model is None else model._record)
            for classes, n_rows, model in old_cells
        ]
        shape = (state["n_samples_fit_"], state["n_features_in_"])
        names = state.get("feature_names_in_")
        return record_class("Cells")(
            partition, cells, state["classes_"], state["gamma_"], shape, names
        )


class _Witness(_StandIn):
    """What held the SVM of an open-set model."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def to_record(self, state: dict[str, Any]) -> Any:
        del state["_witness"]
        return record_class("KnownClasses")(self._model, state.pop("_evidence"))


_STAND_INS = {
    "Attributes": _Attributes,
    "Cell": _Cell,
    "Cells": _Cells,
    "Fitted": _Fitted,
    "Witness": _Witness,
}


# The module paths in the pickles of releases 0.1 and 0.2. Later pickles name only ``duelsvm``
# itself, so these lists are complete.

# The estimators were in two packages that are gone.
_ESTIMATOR_MODULES = {
    "estimators.attributes": ["Attributes"],
    "estimators.base": ["Fitted"],
    "estimators.cells.classifier": ["CellClassifier"],
    "estimators.cells.fitting": ["Cell", "Cells"],
    "estimators.familiarity": ["Evidence", "Witness"],
    "estimators.imported": ["ImportedSVC"],
    "estimators.multiclass": ["MulticlassClassifier"],
    "estimators.npsvc": ["NPSVC"],
    "estimators.open_set": ["OpenSetClassifier"],
    "estimators.search": ["SVMSearchCV"],
    "estimators.search.search_cv": ["SVMSearchCV"],
    "estimators.svc": ["SVC"],
    "io.encoders": ["SparseEncoder", "TableEncoder"],
    "io.libsvm_model": ["ImportedSVC"],
    "io.model.pipeline": ["TablePipeline"],
}
# The records within them were in modules that may or may not exist today.
_RECORD_MODULES = {
    "core.kernels": ["Kernel"],
    "core.kernels.functions": ["Kernel"],
    "core.machine": ["Machine"],
    "core.machine.model": ["Machine"],
    "learners.foreign": ["Walkover"],
    "learners.planes": ["Learner"],
    "strategies.duels": ["Duels"],
    "strategies.referee": ["Referee"],
    "training.calibration": ["Calibration"],
    "training.calibration.probabilities": ["Calibration"],
    "training.data.partition": ["Partition"],
    "training.jobs": ["Planes", "Solution"],
    "training.warm_start": ["Memory"],
}


def _empty_module(path: str) -> ModuleType:
    module = ModuleType(f"duelsvm.{path}")
    sys.modules[module.__name__] = module
    return module


@cache
def _put_records_in_old_modules() -> None:
    for path, names in _RECORD_MODULES.items():
        try:
            module = import_module(f"duelsvm.{path}")
        except ModuleNotFoundError:
            module = _empty_module(path)
        for name in names:
            vars(module).setdefault(name, record_class(name))


def _find_class(path: str, name: str) -> Any:
    """Give what takes the place of a class of one of the estimators' old modules."""
    if name not in _ESTIMATOR_MODULES[path]:
        raise AttributeError(f"module 'duelsvm.{path}' has no attribute {name!r}")
    # A pickle names an estimator before the records within it, so this is early enough.
    _put_records_in_old_modules()
    if name in _STAND_INS:
        return _STAND_INS[name]
    if name in RECORDS:
        return record_class(name)
    return getattr(sys.modules["duelsvm"], name)


def stand_in_for_old_modules() -> None:
    """Let pickle import the estimators' old modules."""
    for path in ("estimators", "estimators.cells", "io", "io.model"):  # which Python imports first
        _empty_module(path)
    for path in _ESTIMATOR_MODULES:
        vars(_empty_module(path))["__getattr__"] = partial(_find_class, path)
