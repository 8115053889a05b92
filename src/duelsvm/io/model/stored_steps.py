"""A pipeline's steps in the model file, in the oldest place that can hold them."""

from typing import Any

from sklearn.pipeline import Pipeline

from duelsvm.core.arrays import Array
from duelsvm.estimators.capabilities import Use
from duelsvm.steps.catalogue import STEPS, form_of, kind_of, type_of
from duelsvm.steps.pipeline import TablePipeline
from duelsvm.steps.step import Stored
from duelsvm.steps.unwrapping import Unwrapped
from duelsvm.storage.archive import Archive, ensure, prefixed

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
