"""The step that a model trained on a LIBSVM file starts with."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import canonical, compacted, resized, scaled_columns
from duelsvm.pickling import public
from duelsvm.storage import Archive, ensure
from duelsvm.table.intake import Intake, RangeWatch, rounded, warn_of_unfamiliar
from duelsvm.table.scalers import SCALES, implied_ranges, learn_scaling, unscaled
from duelsvm.table.steps import Scaling, StepKind, Stored, scaled_by

SPARSE_UP_TO = 0.5  # the share of nonzeros up to which a LIBSVM file is scaled without a shift


@public
class SparseEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Keeps the width of a LIBSVM file and scales it, leaving sparse data sparse.

    Parameters
    ----------
    scale : {"minmax", "standard", "none"}, default="minmax"
        As for `TableEncoder`, except that sparse columns are only divided: by their largest
        size, or by their standard deviation.
    first_index : {0, 1}, default=1
        The index, in files, of the first column.
    """

    width_: int
    features_: Array
    """The columns that are scaled. The others were always 0 in training, and stay 0."""
    centre_: Array
    """Empty if the data stays sparse."""
    factor_: Array

    def __init__(self, scale: str = "minmax", first_index: int = 1) -> None:
        self.scale = scale
        self.first_index = first_index

    def fit(self, X: Matrix, y: Any = None) -> Self:
        """Learn the width and the scaling."""
        X = canonical(sp.csr_array(X, dtype=np.float64))
        n_rows, self.width_ = X.shape
        if X.nnz > SPARSE_UP_TO * n_rows * self.width_:
            self.features_ = np.arange(self.width_)
            self.centre_, self.factor_ = learn_scaling(X.toarray(), self.scale)
            return self
        self.features_, place = np.unique(X.indices, return_inverse=True)
        spread = np.ones(len(self.features_))
        if self.scale == "minmax":
            spread[:] = 0
            np.maximum.at(spread, place, np.abs(X.data))
        elif self.scale == "standard":
            mean, square = (np.bincount(place, X.data**power) / n_rows for power in (1, 2))
            spread = np.sqrt(np.where(square - mean**2 > 1e-12 * square, square - mean**2, 0))
        self.centre_ = np.empty(0)
        self.factor_ = np.divide(1, spread, out=np.zeros(len(spread)), where=spread > 1e-300)
        return self

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name each feature by its index in files."""
        return np.array([f"feature {k + self.first_index}" for k in range(self.width_)], object)

    def transform(self, X: Any) -> Matrix:
        """Cut or pad rows to the training width, and scale them."""
        intake = _SparseIntake(self)
        warn_of_unfamiliar(scaled := intake.transform(X), intake.watch())
        return scaled

    def _scaled(self, X: Any) -> Matrix:
        X = resized(
            canonical(sp.csr_array(X if sp.issparse(X) else np.asarray(X), dtype=np.float64)),
            self.width_,
        )
        if len(self.centre_):
            return (X.toarray() - self.centre_) * self.factor_
        if self.scale == "none":
            return X
        return scaled_columns(X, self.features_, self.factor_)


class _SparseIntake(Intake):
    def __init__(self, encoder: SparseEncoder) -> None:
        stays_sparse = not len(encoder.centre_)
        super().__init__([], encoder.width_, encoder._scaled, encoder.first_index, stays_sparse)
        self._encoder = encoder

    def output_columns(self) -> dict[str, Array]:
        used = self._encoder.features_.tolist()
        return {f"feature {k + self.first_index}": np.array([k]) for k in used}

    def decode(self, X: Matrix, name: str, features: Array) -> list[Any]:
        encoder, place = self._encoder, self._encoder.features_.searchsorted(features[0])
        values = compacted(X, features).toarray()[:, 0] if sp.issparse(X) else X[:, features[0]]
        centre = encoder.centre_[place] if len(encoder.centre_) else 0
        return rounded(unscaled(values, centre, encoder.factor_[place]))

    def watch(self) -> RangeWatch | None:
        if self.stays_sparse:
            return None
        ends = implied_ranges(self._encoder.scale, self._encoder.factor_)
        return RangeWatch(list(self.output_columns()), ends)


def _store(encoder: SparseEncoder) -> Stored:
    arrays = {"centre": encoder.centre_, "factor": encoder.factor_, "features": encoder.features_}
    return {"scale": encoder.scale, "first_index": encoder.first_index}, arrays


def _restore(document: dict[str, Any], archive: Archive, width: int) -> SparseEncoder:
    ensure(document["scale"] in SCALES, "its scaling is unknown")
    encoder = SparseEncoder(document["scale"], int(bool(document["first_index"])))
    encoder.width_, encoder.features_ = width, archive.integers("features", 0, width, None)
    encoder.factor_ = archive.floats("factor", len(encoder.features_))
    encoder.centre_ = archive.floats("centre", None)
    is_whole = not len(encoder.centre_) or len(encoder.centre_) == len(encoder.factor_) == width
    ensure(is_whole and (np.diff(encoder.features_) > 0).all(), "its scaling does not fit")
    return encoder


def _scaling(encoder: SparseEncoder) -> Scaling | None:
    centre = encoder.centre_ if len(encoder.centre_) else np.zeros(len(encoder.features_))
    return None if encoder.scale == "none" else Scaling(centre, encoder.factor_, encoder.features_)


SPARSE = StepKind(
    types=(SparseEncoder,),
    describe=lambda encoder: SCALES[encoder.scale],
    intake=_SparseIntake,
    store=_store,
    restore=_restore,
    operations=lambda it: [scaled_by(own.spread(it.width_))] if (own := _scaling(it)) else [],
    scaling=_scaling,
)
