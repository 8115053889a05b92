"""scikit-learn's plain scalers as steps."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array
from duelsvm.storage import Archive, ensure, from_json, to_json
from duelsvm.table.steps import Scaling, StepKind, Stored, scaled_by
from duelsvm.table.values import slabs

# The encoders' own ways to scale a column.


SCALES = {"minmax": "scaled to [-1, 1]", "standard": "standardised", "none": "not scaled"}


def learn_scaling(X: Array, scale: str) -> tuple[Array, Array]:
    """Give the centre and factor of ``(x - centre) * factor``. A constant column becomes 0."""
    if scale == "none":
        return np.zeros(X.shape[1]), np.ones(X.shape[1])
    low, high = X.min(axis=0) / 2, X.max(axis=0) / 2
    centre, spread = low + high, high - low
    if scale == "standard":
        centre = X.mean(axis=0)
        for slab in slabs(*X.shape):
            spread[slab] = X[:, slab].std(axis=0)
    return centre, np.divide(1, spread, out=np.zeros(len(spread)), where=high - low > 1e-300)


def implied_ranges(scale: str, factor: Array) -> Array:
    """Give the lowest and highest scaled values to expect, where training did not note them."""
    reach = {"minmax": 1.0, "standard": 3.0, "none": 0.0}[scale]
    return np.outer([-reach, reach], factor != 0)


def unscaled(values: Array, centre: Any, factor: Any) -> Array:
    """Undo a scaling. A value within rounding of 0 is 0, and a constant column is its centre."""
    restored = values / np.where(factor, factor, np.inf) + centre
    return np.where(np.abs(restored) < 1e-12 * np.abs(centre), 0, restored)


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


def _has(scaler: Any, switches: tuple[str, ...]) -> bool:
    return not switches or any(getattr(scaler, switch) for switch in switches)


def _store(scaler: Any) -> Stored:
    check_is_fitted(scaler)
    name = type(scaler).__name__
    document = {
        "version": 2,
        "kind": name,
        "parameters": {key: to_json(it) for key, it in scaler.get_params().items()},
        "feature_names": list(getattr(scaler, "feature_names_in_", [])),
    }
    present = [field for field, switches in _KINDS[name].arrays.items() if _has(scaler, switches)]
    arrays = {field: getattr(scaler, field) for field in present}
    for field, values in arrays.items():
        ensure(np.isfinite(values).all(), f"The {field} of the {name} is not finite.")
    if hasattr(scaler, "n_samples_seen_"):
        arrays["n_samples_seen_"] = np.atleast_1d(scaler.n_samples_seen_)
    return document, arrays


def _is_valid(name: str, value: Any) -> bool:
    if not name.endswith("_range"):
        return isinstance(value, bool)
    return np.shape(value) == (2,) and bool(np.isfinite(value).all() and value[0] <= value[1])


def _restore(entry: dict[str, Any], archive: Archive, width: int) -> Any:
    ensure(entry["kind"] in _KINDS, "it has an unknown kind of scaler")
    kind = _KINDS[entry["kind"]]
    parameters = {key: from_json(value) for key, value in entry["parameters"].items()}
    ensure(all(_is_valid(*it) for it in parameters.items()), "a scaler's parameter is impossible")
    scaler = kind.scaler(**parameters)
    for field, switches in kind.arrays.items():
        values = None
        if _has(scaler, switches):
            # Not `floats`, as a scaler that was fitted on float32 rounds by its own type.
            values = archive.array(field, "f", (width,))
            is_sound = np.isfinite(values).all() and (field != "scale_" or (values > 0).all())
            ensure(is_sound, f"{field!r} of a scaler has an impossible value")
        setattr(scaler, field, values)
    if kind.scaler is not RobustScaler:
        seen = archive.array("n_samples_seen_", "if", (None,))
        is_count = len(seen) in (1, width) and (np.isfinite(seen) & (seen >= 0)).all()
        ensure(is_count, "a scaler's count of rows is impossible")
        scaler.n_samples_seen_ = seen[0] if len(seen) == 1 else seen
    scaler.n_features_in_ = width
    if names := entry["feature_names"]:
        are_sound = len(names) == width and all(isinstance(name, str) for name in names)
        ensure(are_sound, "a scaler's column names do not fit its columns")
        scaler.feature_names_in_ = np.array(names, object)
    return scaler


def _scaling(scaler: Any) -> Scaling:
    if getattr(scaler, "clip", False):
        raise ValueError(f"An export cannot clip values, as this {type(scaler).__name__} does.")
    ones = np.ones(scaler.n_features_in_)
    scale = ones if scaler.scale_ is None else ones * scaler.scale_
    if hasattr(scaler, "min_"):
        return Scaling(-scaler.min_ / scale, scale)
    centre = 0 * ones
    if getattr(scaler, "with_mean", False):
        centre += scaler.mean_
    elif getattr(scaler, "with_centering", False):
        centre += scaler.center_
    return Scaling(centre, 1 / scale)


SCALER = StepKind(
    types=tuple(kind.scaler for kind in _KINDS.values()),
    describe=lambda _: "scaled by scikit-learn's scalers",
    store=_store,
    restore=_restore,
    operations=lambda scaler: [scaled_by(_scaling(scaler))],
    scaling=_scaling,
)
