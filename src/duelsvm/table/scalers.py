"""Scaling columns: the encoders' own rules, and scikit-learn's plain scalers as steps."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from duelsvm import storage
from duelsvm.core.arrays import Array
from duelsvm.storage import Archive, Document, Stored, ensure
from duelsvm.table.steps import Scaling, StepKind, scaled_by
from duelsvm.table.values import slabs

SCALES = {"minmax": "scaled to [-1, 1]", "standard": "standardised", "none": "not scaled"}


def learn_scaling(X: Array, scale: str) -> tuple[Array, Array]:
    """Give each column's centre and factor in ``(x - centre) * factor``. A constant becomes 0."""
    width = X.shape[1]
    if scale == "none":
        return np.zeros(width), np.ones(width)
    # Halved first, so that neither their sum nor their difference can overflow.
    half_low = X.min(axis=0) / 2
    half_high = X.max(axis=0) / 2
    spread = half_high - half_low
    varies = spread > 1e-300
    if scale == "standard":
        centre = X.mean(axis=0)
        for slab in slabs(*X.shape):  # `std` copies what it is given.
            spread[slab] = X[:, slab].std(axis=0)
    else:
        centre = half_low + half_high
    return centre, np.divide(1, spread, out=np.zeros(width), where=varies)


def implied_ranges(scale: str, factor: Array) -> Array:
    """Give the (2, columns) lowest and highest scaled values that a rule leads one to expect."""
    reach = {"minmax": 1.0, "standard": 3.0, "none": 0.0}[scale]
    return np.outer([-reach, reach], factor != 0)


def unscaled(values: Array, centre: Array | float, factor: Array | float) -> Array:
    """Undo a scaling. A value within rounding of 0 is 0, and a constant column is its centre."""
    restored = values / np.where(factor, factor, np.inf) + centre
    return np.where(np.abs(restored) < 1e-12 * np.abs(centre), 0, restored)


# scikit-learn's scalers as steps.

_SCALERS = {
    kind.__name__: kind for kind in (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler)
}


def _fitted_arrays(scaler: BaseEstimator) -> dict[str, bool]:
    """Name a scaler's fitted arrays, and tell which exist. Its parameters make the others None."""
    if isinstance(scaler, StandardScaler):
        has_mean = scaler.with_mean or scaler.with_std
        return {"mean_": has_mean, "var_": scaler.with_std, "scale_": scaler.with_std}
    if isinstance(scaler, RobustScaler):
        return {"center_": scaler.with_centering, "scale_": scaler.with_scaling}
    if isinstance(scaler, MaxAbsScaler):
        return {"scale_": True, "max_abs_": True}
    return dict.fromkeys(["min_", "scale_", "data_min_", "data_max_", "data_range_"], True)


def _store(scaler: BaseEstimator) -> Stored:
    check_is_fitted(scaler)
    kind = type(scaler).__name__
    document = {
        "kind": kind,
        "parameters": {name: storage.to_json(it) for name, it in scaler.get_params().items()},
        "feature_names": list(getattr(scaler, "feature_names_in_", [])),
    }
    arrays = {}
    for name, exists in _fitted_arrays(scaler).items():
        if exists:
            arrays[name] = getattr(scaler, name)
            ensure(np.isfinite(arrays[name]).all(), f"The {name} of the {kind} is not finite.")
    if hasattr(scaler, "n_samples_seen_"):
        arrays["n_samples_seen_"] = np.atleast_1d(scaler.n_samples_seen_)
    return document, arrays


def _restore(document: Document, archive: Archive, width: int) -> BaseEstimator:
    ensure(document["kind"] in _SCALERS, "it has an unknown kind of scaler")
    parameters = {name: storage.from_json(value) for name, value in document["parameters"].items()}
    for name, value in parameters.items():
        if name.endswith("_range"):
            is_valid = np.shape(value) == (2,) and np.isfinite(value).all() and value[0] <= value[1]
        else:
            is_valid = isinstance(value, bool)
        ensure(is_valid, "a scaler's parameter is impossible")
    scaler = _SCALERS[document["kind"]](**parameters)

    for name, exists in _fitted_arrays(scaler).items():
        values = None
        if exists:
            # Not `floats`, as a scaler that was fitted on float32 rounds by its own type.
            values = archive.array(name, "f", (width,))
            is_sound = np.isfinite(values).all() and (name != "scale_" or (values > 0).all())
            ensure(is_sound, f"{name!r} of a scaler has an impossible value")
        setattr(scaler, name, values)
    if not isinstance(scaler, RobustScaler):
        seen = archive.array("n_samples_seen_", "if", (None,))
        is_count = len(seen) in (1, width) and (np.isfinite(seen) & (seen >= 0)).all()
        ensure(is_count, "a scaler's count of rows is impossible")
        scaler.n_samples_seen_ = seen[0] if len(seen) == 1 else seen

    scaler.n_features_in_ = width
    names = storage.read_feature_names(document, width)
    if names is not None:
        scaler.feature_names_in_ = names
    return scaler


def _scaling(scaler: BaseEstimator) -> Scaling:
    if getattr(scaler, "clip", False):
        raise ValueError(f"An export cannot clip values, as this {type(scaler).__name__} does.")
    scale = np.ones(scaler.n_features_in_)
    if scaler.scale_ is not None:
        scale *= scaler.scale_
    if isinstance(scaler, MinMaxScaler):  # It multiplies and then adds. The others divide.
        return Scaling(-scaler.min_ / scale, scale)
    centre = np.zeros(scaler.n_features_in_)
    if getattr(scaler, "with_mean", False):
        centre += scaler.mean_
    elif getattr(scaler, "with_centering", False):
        centre += scaler.center_
    return Scaling(centre, 1 / scale)


SCALER = StepKind(
    types=tuple(_SCALERS.values()),
    describe=lambda _: "scaled by scikit-learn's scalers",
    store=_store,
    restore=_restore,
    operations=lambda scaler: [scaled_by(_scaling(scaler))],
    scaling=_scaling,
)
