"""scikit-learn's plain scalers in a model file."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array
from duelsvm.io.model.archive import Archive, require
from duelsvm.io.model.values import from_json, to_json

Steps = list[tuple[str, Any]]


class _Kind(NamedTuple):
    scaler: Any
    arrays: dict[str, tuple[str, ...]]
    """Each fitted array, with the parameters of which one must be true for it to exist."""


_KINDS = {
    kind.scaler.__name__: kind
    for kind in (
        _Kind(
            StandardScaler,
            {"mean_": ("with_mean", "with_std"), "var_": ("with_std",), "scale_": ("with_std",)},
        ),
        _Kind(
            MinMaxScaler,
            dict.fromkeys(("min_", "scale_", "data_min_", "data_max_", "data_range_"), ()),
        ),
        _Kind(MaxAbsScaler, {"scale_": (), "max_abs_": ()}),
        _Kind(RobustScaler, {"center_": ("with_centering",), "scale_": ("with_scaling",)}),
    )
}
SCALERS = tuple(kind.scaler for kind in _KINDS.values())


def _has(scaler: Any, switches: tuple[str, ...]) -> bool:
    return not switches or any(getattr(scaler, switch) for switch in switches)


def store_scalers(steps: Steps, last_name: str) -> tuple[dict[str, Any], dict[str, Array]]:
    """Give the document and the arrays of fitted scalers, and of the name of the step after."""
    entries, arrays = [], {}
    for number, (name, scaler) in enumerate(steps):
        check_is_fitted(scaler)
        entries.append(
            {
                "name": name,
                "kind": type(scaler).__name__,
                "parameters": {key: to_json(it) for key, it in scaler.get_params().items()},
                "feature_names": list(getattr(scaler, "feature_names_in_", [])),
            }
        )
        for field, switches in _KINDS[type(scaler).__name__].arrays.items():
            if _has(scaler, switches):
                values = getattr(scaler, field)
                require(np.isfinite(values).all(), f"The {field} of step {name!r} is not finite.")
                arrays[f"scaler{number}_{field}"] = values
        if hasattr(scaler, "n_samples_seen_"):
            arrays[f"scaler{number}_n_samples_seen_"] = np.atleast_1d(scaler.n_samples_seen_)
    return {"version": 2, "steps": entries, "last_name": last_name}, arrays


def _is_valid(name: str, value: Any) -> bool:
    if not name.endswith("_range"):
        return isinstance(value, bool)
    return np.shape(value) == (2,) and bool(np.isfinite(value).all() and value[0] <= value[1])


def _restore(entry: dict[str, Any], archive: Archive, prefix: str, width: int) -> Any:
    require(entry["kind"] in _KINDS, "it has an unknown kind of scaler")
    kind = _KINDS[entry["kind"]]
    parameters = {key: from_json(value) for key, value in entry["parameters"].items()}
    require(all(_is_valid(*it) for it in parameters.items()), "a scaler's parameter is impossible")
    scaler = kind.scaler(**parameters)
    for field, switches in kind.arrays.items():
        values = None
        if _has(scaler, switches):
            # Not `floats`, as a scaler that was fitted on float32 rounds by its own type.
            values = archive.array(prefix + field, "f", (width,))
            is_sound = np.isfinite(values).all() and (field != "scale_" or (values > 0).all())
            require(is_sound, f"{prefix + field!r} has an impossible value")
        setattr(scaler, field, values)
    if kind.scaler is not RobustScaler:
        seen = archive.array(f"{prefix}n_samples_seen_", "if", (None,))
        is_count = len(seen) in (1, width) and (np.isfinite(seen) & (seen >= 0)).all()
        require(is_count, "a scaler's count of rows is impossible")
        scaler.n_samples_seen_ = seen[0] if len(seen) == 1 else seen
    scaler.n_features_in_ = width
    if names := entry["feature_names"]:
        are_sound = len(names) == width and all(isinstance(name, str) for name in names)
        require(are_sound, "a scaler's column names do not fit its columns")
        scaler.feature_names_in_ = np.array(names, object)
    return scaler


def restore_scalers(document: dict[str, Any], archive: Archive, classifier: Any) -> Pipeline:
    """Give the pipeline of the stored scalers and their classifier."""
    steps = [
        (entry["name"], _restore(entry, archive, f"scaler{number}_", classifier.n_features_in_))
        for number, entry in enumerate(document["steps"])
    ]
    steps.append((document["last_name"], classifier))
    names = {name for name, _ in steps if isinstance(name, str)}
    require(len(names) == len(steps) > 1, "its steps lack distinct names")
    for (_, scaler), (_, following) in pairwise(steps):
        if hasattr(following, "feature_names_in_"):
            scaler.set_output(transform="pandas")
    return Pipeline(steps)
