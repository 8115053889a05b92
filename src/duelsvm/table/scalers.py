"""Scaling columns: the encoders' own rules, and scikit-learn's plain scalers as steps."""

from typing import NamedTuple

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


# A value is stray if it lies this many widths of the others' range beyond them, with nothing in
# between. A skewed column has no such hole.
STRAY = 10
STRAY_SHARE = (
    0.01  # of the rows. More are part of the column, unless they are one code, as -999 is.
)
MIN_VARIED = 10  # rows, and
VARIED_SHARE = 0.05  # of the rows, that differ from the commonest value, and so would be squeezed
HUGE = 1e100  # Sums of squares of larger numbers may overflow.


class LearnedScaling(NamedTuple):
    """A value is clipped to its column's `limits`, and then becomes (x - centre) · factor."""

    centre: Array
    factor: Array
    limits: Array  # (2, columns): infinite, unless the column has stray values
    usual: Array  # (2, columns): the lowest and highest of the other values


def _usual_range(column: Array) -> tuple[float, float]:
    """Give the lowest and highest value that is not stray."""
    distinct, counts = np.unique(column, return_counts=True)
    points = distinct / (4 * STRAY)  # so that no reach overflows
    first, last = np.cumsum(counts).searchsorted([len(column) / 4, 3 * len(column) / 4])

    # Grow the middle half until nothing is within its reach. One value reaches to its nearest.
    steps = np.diff(points[max(first - 1, 0) : last + 2])
    reach = STRAY * (points[last] - points[first] or steps.min())
    while True:
        low = points.searchsorted(points[first] - reach)
        high = points.searchsorted(points[last] + reach, "right") - 1
        if (low, high) == (first, last):
            break
        first, last = low, high
        reach = STRAY * (points[last] - points[first])

    usual = counts[first : last + 1]
    is_squeezed = usual.sum() - usual.max() >= max(MIN_VARIED, VARIED_SHARE * len(column))
    most_stray = max(2, STRAY_SHARE * len(column))
    are_few = all(
        len(it) < 2 or it.sum() <= most_stray for it in (counts[:first], counts[last + 1 :])
    )
    if is_squeezed and are_few:
        return distinct[first], distinct[last]
    return distinct[0], distinct[-1]


def learn_scaling(
    X: Array, scale: str, n_numbers: int | None = None, is_warped: bool = False
) -> LearnedScaling:
    """Scale each column by its usual values. A constant becomes 0.

    Only the first `n_numbers` columns can have stray values. If a warp is to follow, even unscaled
    columns are clipped, and those that it could not square go to [-1, 1].
    """
    ends = np.array([X.min(axis=0), X.max(axis=0)])
    is_huge = np.abs(ends).max(axis=0) > HUGE
    is_scaled = (is_huge & is_warped) | (scale != "none")

    # Halved first, so that neither a sum nor a difference can overflow. Stray values leave the
    # middle of a sample narrow, which spares most columns a sort.
    sample = np.sort(X[:: 1 + len(X) // 200, :n_numbers], axis=0) / 2
    middle = sample[len(sample) * 13 // 20] - sample[len(sample) * 7 // 20]
    is_narrow = middle < np.ptp(ends[:, :n_numbers] / 2, axis=0) / STRAY
    usual = ends.copy()
    for place in np.flatnonzero(is_narrow & (is_scaled[:n_numbers] | is_warped)):
        usual[:, place] = _usual_range(X[:, place])
    has_strays = (usual != ends).any(axis=0)

    half_low, half_high = usual / 2
    centre = half_low + half_high
    spread = half_high - half_low
    varies = spread > 1e-300
    # Stray values stop one width outside, where they stand apart but do not sway gamma.
    with np.errstate(over="ignore"):
        limits = np.where(has_strays, usual + np.outer([-2, 2], spread), [[-np.inf], [np.inf]])

    if scale == "standard":
        with np.errstate(over="ignore", invalid="ignore"):  # Huge columns keep to their range.
            mean = X.mean(axis=0)
            deviation = np.empty(len(mean))
            for slab in slabs(*X.shape):  # `std` copies what it is given.
                deviation[slab] = X[:, slab].std(axis=0)
        for place in np.flatnonzero(has_strays & ~is_huge):
            column = X[:, place]
            column = column[(column >= usual[0, place]) & (column <= usual[1, place])]
            mean[place] = column.mean()
            deviation[place] = column.std()
        centre = np.where(is_huge, centre, mean)
        spread = np.where(is_huge, spread, deviation)
    factor = np.divide(1, spread, out=np.zeros(len(spread)), where=varies)
    return LearnedScaling(
        np.where(is_scaled, centre, 0), np.where(is_scaled, factor, 1), limits, usual
    )


def clip_columns(X: Array, limits: Array | None) -> None:
    """Stop the first columns of dense rows at their (2, columns) limits, in place."""
    if limits is not None:
        places = np.flatnonzero(np.isfinite(limits).any(axis=0))
        X[:, places] = X[:, places].clip(*limits[:, places])


def restore_limits(archive: Archive, width: int) -> Array | None:
    """Take a step's limits from a model file, if it has any."""
    if "limits" not in archive:
        return None
    limits = np.asarray(archive.array("limits", "f", (2, width)), np.float64)
    low, high = limits
    is_sound = (low <= high) & (low < np.inf) & (high > -np.inf)
    ensure(is_sound.all(), "its limits are impossible")
    return limits


def refuse_limits(limits: Array | None, names: list[str]) -> None:
    """Refuse to write for svm-scale a scaling that clips."""
    if limits is not None:
        name = names[np.isfinite(limits).any(axis=0).argmax()]
        raise ValueError(
            f"svm-scale cannot stop {name!r} near its usual range, as this model does because of "
            "a few far values in training. Correct those, or export to ONNX or C."
        )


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
