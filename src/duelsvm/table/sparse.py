"""The step that a model trained on a LIBSVM file starts with."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import canonical, compacted, resized, scaled_columns
from duelsvm.pickling import public
from duelsvm.storage import Archive, Document, Stored, ensure
from duelsvm.table.scalers import (
    SCALES,
    clip_columns,
    implied_ranges,
    learn_scaling,
    refuse_limits,
    restore_limits,
    unscaled,
)
from duelsvm.table.schema import InputSchema, rounded
from duelsvm.table.steps import Operation, Scaling, StepKind, clipped_to, scaled_by
from duelsvm.table.unfamiliar import Watch

SPARSE_UP_TO = 0.5  # the share of nonzeros up to which a LIBSVM file is scaled without a shift


@public
class SparseEncoder(TransformerMixin, BaseEstimator, InputSchema, auto_wrap_output_keys=None):  # type: ignore[misc, call-arg]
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
    features_: Array  # the columns that are scaled; the others were 0 in training, and stay 0
    centre_: Array  # empty if the data stays sparse
    factor_: Array
    limits_: Array | None = None  # (2, columns), if dense data had stray values
    _is_warped = False  # as in an automatic model, which clips stray values but does not scale

    def __init__(self, scale: str = "minmax", first_index: int = 1) -> None:
        self.scale = scale
        self.first_index = first_index

    def fit(self, X: Matrix, y: object = None) -> Self:
        """Learn the width and the scaling."""
        X = canonical(sp.csr_array(X, dtype=np.float64))
        n_rows, self.width_ = X.shape
        self.limits_ = None
        if X.nnz > SPARSE_UP_TO * n_rows * self.width_:
            self.features_ = np.arange(self.width_)
            learned = learn_scaling(X.toarray(), self.scale, is_warped=self._is_warped)
            self.centre_, self.factor_, limits, _ = learned
            if np.isfinite(limits).any():
                self.limits_ = limits
            return self
        self.features_, place = np.unique(X.indices, return_inverse=True)
        spread = np.ones(len(self.features_))
        if self.scale == "minmax":
            spread[:] = 0
            np.maximum.at(spread, place, np.abs(X.data))
        elif self.scale == "standard":
            mean_square = np.bincount(place, X.data**2) / n_rows
            variance = mean_square - (np.bincount(place, X.data) / n_rows) ** 2
            spread = np.sqrt(np.where(variance > 1e-12 * mean_square, variance, 0))
        self.centre_ = np.empty(0)
        self.factor_ = np.divide(1, spread, out=np.zeros(len(spread)), where=spread > 1e-300)
        return self

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name each feature by its index in files."""
        return np.array([f"feature {k + self.first_index}" for k in range(self.width_)], object)

    def transform(self, X: Any) -> Matrix:
        """Cut or pad rows to the training width, and scale them."""
        scaled = self.encode_matrix(X if sp.issparse(X) else np.asarray(X))
        self.watch().warn(scaled)
        return scaled

    def encode_matrix(self, X: Matrix) -> Matrix:
        """Do the same, with no warning."""
        X = resized(canonical(sp.csr_array(X, dtype=np.float64)), self.width_)
        if not self.stays_sparse:
            dense = X.toarray()
            clip_columns(dense, self.limits_)
            return (dense - self.centre_) * self.factor_
        if self.scale == "none":
            return X
        return scaled_columns(X, self.features_, self.factor_)

    @property
    def width(self) -> int:
        """The number of columns in training."""
        return self.width_

    @property
    def stays_sparse(self) -> bool:
        """Whether the columns are only divided."""
        return not len(self.centre_)

    def watch(self) -> Watch:
        """Give what notices numbers far from those of training. Sparse data is not checked."""
        if self.stays_sparse:
            return Watch()
        return Watch(list(self.output_columns()), implied_ranges(self.scale, self.factor_))

    def output_columns(self) -> dict[str, Array]:
        """Give the place of each column that was ever other than 0."""
        return {f"feature {k + self.first_index}": np.array([k]) for k in self.features_.tolist()}

    def decode(self, X: Matrix, name: str, features: Array) -> list[Any]:
        """Give back one column's values."""
        place = self.features_.searchsorted(features[0])
        values = compacted(X, features).toarray()[:, 0] if sp.issparse(X) else X[:, features[0]]
        centre = 0 if self.stays_sparse else self.centre_[place]
        return rounded(unscaled(values, centre, self.factor_[place]))


def _store(encoder: SparseEncoder) -> Stored:
    arrays = {"centre": encoder.centre_, "factor": encoder.factor_, "features": encoder.features_}
    if encoder.limits_ is not None:
        arrays["limits"] = encoder.limits_
    return {"scale": encoder.scale, "first_index": encoder.first_index}, arrays


def _restore(document: Document, archive: Archive, width: int) -> SparseEncoder:
    ensure(document["scale"] in SCALES, "its scaling is unknown")
    encoder = SparseEncoder(document["scale"], int(bool(document["first_index"])))
    encoder.width_ = width
    encoder.features_ = archive.integers("features", 0, width, None)
    encoder.factor_ = archive.floats("factor", len(encoder.features_))
    encoder.centre_ = archive.floats("centre", None)
    encoder.limits_ = restore_limits(archive, len(encoder.centre_))
    is_whole = not len(encoder.centre_) or len(encoder.centre_) == len(encoder.factor_) == width
    ensure(is_whole and (np.diff(encoder.features_) > 0).all(), "its scaling does not fit")
    return encoder


def _scaling(encoder: SparseEncoder) -> Scaling | None:
    centre = encoder.centre_ if len(encoder.centre_) else np.zeros(len(encoder.features_))
    is_unscaled = encoder.scale == "none" and (encoder.factor_ == 1).all()
    return None if is_unscaled else Scaling(centre, encoder.factor_, encoder.features_)


def _operations(encoder: SparseEncoder) -> list[Operation]:
    scaling = _scaling(encoder)
    operations = [] if encoder.limits_ is None else [clipped_to(encoder.limits_)]
    return [*operations, scaled_by(scaling.spread(encoder.width_))] if scaling else operations


def _for_svm_scale(encoder: SparseEncoder) -> Scaling | None:
    refuse_limits(encoder.limits_, list(encoder.output_columns()))
    return _scaling(encoder)


SPARSE = StepKind(
    types=(SparseEncoder,),
    describe=lambda encoder: SCALES[encoder.scale],
    store=_store,
    restore=_restore,
    operations=_operations,
    scaling=_for_svm_scale,
)
