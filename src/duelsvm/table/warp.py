"""The warp: a rising, piecewise-linear map for each column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array, Matrix, plain
from duelsvm.core.kernels.functions import SQUARED_DISTANCE
from duelsvm.core.kernels.layout import norms_of
from duelsvm.core.piecewise import add_by_piece, map_columns
from duelsvm.core.sparse import compacted, leading_columns, scaled_columns
from duelsvm.lazy import computed_once
from duelsvm.pickling import PickledPlainly, public
from duelsvm.storage import Archive, ensure
from duelsvm.table.steps import Operation, Scaling, StepKind, Stored, scaled_by

# A warp's numbers, and what they do to rows.


@dataclass(frozen=True, eq=False)
class Curves:
    """A curve for each of the first columns, and a plain factor for the sparse ones after them.

    The first and last knots lie outside the training rows, and a curve goes straight on beyond
    them. So a far row still looks far.
    """

    knots: Array
    """(curved columns, knots)"""
    heights: Array
    features: Array
    """The later columns that are kept. The others were 0 in every training row."""
    factors: Array

    @computed_once
    def slopes(self) -> Array:
        """Give each piece's slope, which is 0 where two knots are one."""
        rises, runs = np.diff(self.heights), np.diff(self.knots)
        return np.asarray(np.divide(rises, runs, out=np.zeros(runs.shape), where=runs > 0))

    def curved(self, X: Matrix) -> Array:
        """Map the columns that have a curve."""
        head = leading_columns(X, len(self.knots))
        knots, heights = plain(self.knots, np.float64), plain(self.heights, np.float64)
        map_columns(knots, heights, self.slopes, head, out := np.empty(head.shape))
        return out

    def apply(self, X: Matrix) -> Matrix:
        """Map rows. They stay sparse if any column has no curve."""
        if (n_curved := len(self.knots)) == X.shape[1]:
            return self.curved(X)
        rest = scaled_columns(sp.csr_array(X), self.features, self.factors)
        if not n_curved:
            return rest
        return sp.hstack([sp.csr_array(self.curved(X)), rest[:, n_curved:]], format="csr")

    def stretched(self, curves_by: float, factors_by: float) -> "Curves":
        """Multiply the outputs."""
        return replace(self, heights=self.heights * curves_by, factors=self.factors * factors_by)


# Where a warp starts, and how a model's gradients reshape it.


# Sixteen bins of as many rows. The tails are cut again, so that an outlier flattens few rows.
LEVELS = np.union1d(np.linspace(0, 1, 17), [0.004, 0.02, 0.98, 0.996])
RANK_HEIGHT = 0.6  # a number's spread, where a category's two values are 1 apart
MAX_Z, LEAST_RANK_SPREAD = 4, 0.15
OWN_SHARE = 0.85  # of a bin's new slope that its own rows decide; its column's decide the rest
LEAST_STEEPNESS = 1e-4  # of the mean, so that no part of a curve is flat for good
N_PAIRS = 2000

Heights = Callable[[Array, Array], Array]
"""Gives the heights at the knots, from the rows and those knots."""


def _ratio(part: Array, whole: Array) -> Array:
    shape = np.broadcast_shapes(part.shape, whole.shape)
    return np.asarray(np.divide(part, whole, out=np.zeros(shape), where=whole > 0))


def by_value(X: Array, knots: Array) -> Array:
    """Leave the columns as they came."""
    return knots


def by_range(X: Array, knots: Array) -> Array:
    """Give every column the same range."""
    return _ratio(knots - knots[:, :1], np.ptp(knots, axis=1, keepdims=True))


def by_rank(X: Array, knots: Array) -> Array:
    """Average the standardised mid-rank and the clipped z-score. Two values stay 1 apart."""
    ranks = np.column_stack([np.sign(knot - X).mean(axis=0) / 2 for knot in knots.T])
    outer, outer_ranks = _with_outer_knots(knots, ranks)
    rank_spread = Curves(outer, outer_ranks, np.empty(0), np.empty(0)).curved(X).std(axis=0)
    z_scores = _ratio(knots - X.mean(axis=0)[:, None], X.std(axis=0)[:, None])
    ranks /= np.maximum(rank_spread, LEAST_RANK_SPREAD)[:, None]
    is_binary = ((knots[:, 0] == X) | (knots[:, -1] == X)).all(axis=0)
    blend = RANK_HEIGHT * (ranks + np.clip(z_scores, -MAX_Z, MAX_Z)) / 2
    return np.where(is_binary[:, None], by_range(X, knots), blend)


def _with_outer_knots(knots: Array, heights: Array, least_rise: float = 0) -> tuple[Array, Array]:
    """Go on for one more range on either side, and put each median at 0."""
    heights, run = heights - heights[:, [len(LEVELS) // 2]], np.ptp(knots, axis=1)
    rise = np.maximum(np.ptp(heights, axis=1), least_rise * (run > 0))
    run = np.where(run > 0, run, 1 + np.abs(knots[:, 0]))
    return (
        np.column_stack([knots[:, 0] - run, knots, knots[:, -1] + run]),
        np.column_stack([heights[:, 0] - rise, heights, heights[:, -1] + rise]),
    )


def _inner_knots(X: Array) -> Array:
    return np.asarray(np.sort(X, axis=0)[np.rint(LEVELS * (len(X) - 1)).astype(int)].T)


def first_curves(
    X: Matrix, n_curved: int, heights_of: Heights, scales_rest: bool = False
) -> Curves:
    """Start a warp from the rows alone. Sparse columns may be divided by their largest size."""
    head, features, factors = leading_columns(X, n_curved), np.empty(0, np.int64), np.empty(0)
    if sp.issparse(X):
        is_later = (X.indices >= n_curved) & (X.data != 0)
        features, place = np.unique(X.indices[is_later], return_inverse=True)
        np.maximum.at(sizes := np.zeros(len(features)), place, np.abs(X.data[is_later]))
        factors = 1 / sizes if scales_rest else np.ones(len(features))
    knots = _inner_knots(head)
    return Curves(*_with_outer_knots(knots, heights_of(head, knots)), features, factors)


def normalised(curves: Curves, X: Matrix, relation: int, sparse_share: float) -> Curves:
    """Stretch a warp so that the mean distance between rows is 1, and the sparse columns' part."""
    first, second = np.random.default_rng(0).integers(X.shape[0], size=(2, N_PAIRS))
    some, place = np.unique([first, second], return_inverse=True)
    first, second = place.reshape(2, -1)
    parts = [curves.curved(X[some]), np.zeros((len(some), 1))]
    if len(curves.features):
        parts[1] = sp.csr_array(compacted(X[some], curves.features).multiply(curves.factors))
    distances = np.array([norms_of(it[first] - it[second], relation).mean() for it in parts])
    shares = np.array([1 - sparse_share, sparse_share]) if distances.all() else np.ones(2)
    stretch = np.divide(shares, distances, out=np.ones(2), where=distances > 0)
    return curves.stretched(*(np.sqrt(stretch) if relation == SQUARED_DISTANCE else stretch))


def reshaped(curves: Curves, X: Matrix, support: Array, squared_gradients: Array) -> Curves:
    """Steepen each piece of each curve as far as the planes are steep there."""
    head, knots = leading_columns(X, len(curves.knots)), plain(curves.knots, np.float64)
    counts, sums = np.zeros((2, *curves.slopes.shape))
    add_by_piece(knots, head, np.ones(head.shape), counts)
    add_by_piece(knots, head[support], plain(squared_gradients, np.float64), sums)
    of_column = squared_gradients.sum(axis=0)[:, None] / len(head)
    steepness = OWN_SHARE * _ratio(sums, counts) + (1 - OWN_SHARE) * of_column
    if not of_column.any():
        return curves
    rises = np.diff(curves.heights) * np.sqrt(steepness / of_column.mean() + LEAST_STEEPNESS)
    heights = np.cumsum(rises[:, :-1], axis=1)
    outer = _with_outer_knots(knots[:, 1:-1], heights, np.ptp(heights, axis=1).mean())
    return replace(curves, knots=outer[0], heights=outer[1])


def averaged(all_curves: Sequence[Curves], X: Matrix) -> Curves:
    """Give the mean of the folds' warps, with knots at the quantiles of all their rows."""
    inner = _inner_knots(leading_columns(X, len(all_curves[0].knots)))
    knots, _ = _with_outer_knots(inner, inner)
    heights = np.mean([it.curved(knots.T).T for it in all_curves], axis=0)
    heights = np.maximum.accumulate(heights, axis=1)  # against rounding
    features, place = np.unique(
        np.concatenate([it.features for it in all_curves]), return_inverse=True
    )
    factors = np.bincount(place, np.concatenate([it.factors for it in all_curves])) / np.bincount(
        place
    )
    return Curves(knots, heights - heights[:, [knots.shape[1] // 2]], features, factors)


# The warp as a scikit-learn transformer.


@public
class Warp(PickledPlainly, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A rising, piecewise-linear map for each column. `AutoClassifier` learns it."""

    curves_: Curves
    n_features_in_: int

    @classmethod
    def of(cls, curves: Curves, width: int) -> Self:
        """Give the fitted step that some curves make."""
        warp = cls()
        warp.curves_, warp.n_features_in_ = curves, width
        return warp

    def fit(self, X: Any, y: Any = None) -> Self:
        """Refuse, since the curves, C and gamma are only good together."""
        raise TypeError("A warp is learned together with its SVM. Fit an AutoClassifier.")

    def transform(self, X: Any) -> Matrix:
        """Map encoded rows."""
        check_is_fitted(self)
        X = X if sp.issparse(X) else np.asarray(X, np.float64)
        if X.shape[1:] != (self.n_features_in_,):
            raise ValueError(
                f"X has shape {X.shape}, but the warp takes {self.n_features_in_} features."
            )
        return self.curves_.apply(X)

    def inverse_transform(self, X: Array) -> Array:
        """Give dense rows that map to these, as far as they lie between the outer knots."""
        curves = zip(X.T, self.curves_.heights, self.curves_.knots, strict=True)
        return np.column_stack([np.interp(*it) for it in curves])


# The warp as a step: in the model file, and in the exports.


IN_C = """/* Map a value by a rising curve, which goes straight on beyond its ends. */
static double warp(double value, const double *knots, const double *heights, int n_knots)
{
    int at = 0;
    while (at < n_knots - 2 && knots[at + 1] <= value)
        at++;
    return heights[at]
           + (heights[at + 1] - heights[at]) / (knots[at + 1] - knots[at]) * (value - knots[at]);
}
"""


def _store(warp: Warp) -> Stored:
    names = "knots", "heights", "features", "factors"
    return {}, {name: getattr(warp.curves_, name) for name in names}


def _restore(document: dict[str, Any], archive: Archive, width: int) -> Warp:
    knots = archive.floats("knots", None, None)
    heights, runs = archive.floats("heights", *knots.shape), np.diff(knots)
    ensure(len(knots) <= width and knots.shape[1] > 1, "its warp does not fit its features")
    features = archive.integers("features", len(knots), max(width, len(knots) + 1), None)
    rises = (runs >= 0).all() and runs[:, [0, -1]].all() and (np.diff(heights) >= 0).all()
    ensure(rises and (np.diff(features) > 0).all(), "its warp does not rise")
    return Warp.of(
        Curves(knots, heights, features, archive.floats("factors", len(features))), width
    )


def _in_onnx(curves: Curves, graph: Any, rows: str) -> str:
    """Add up how far each value gets along each piece."""
    knots, total = curves.knots.T.copy(), curves.heights[:, 0].copy()
    for piece, slopes in enumerate(curves.slopes.T.copy()):
        reached = graph("Max", rows, knots[piece]) if piece else rows
        reached = graph("Min", reached, knots[piece + 1]) if piece < len(knots) - 2 else reached
        total = graph("Add", total, graph("Mul", graph("Sub", reached, knots[piece]), slopes))
    return str(total)


def _operations(warp: Warp) -> list[Operation]:
    curves, width = warp.curves_, warp.n_features_in_
    if len(curves.knots) < width:  # A model with words has both kinds, but its encoder refuses.
        scaling = Scaling(np.zeros(len(curves.factors)), curves.factors, curves.features)
        return [scaled_by(scaling.spread(width))]
    size = curves.knots.shape[1]
    return [
        Operation(
            {"knots": curves.knots, "heights": curves.heights},
            f"warp(value, {{knots}} + {size} * k, {{heights}} + {size} * k, {size})",
            lambda graph, rows: _in_onnx(curves, graph, rows),
            Scaling(curves.knots[:, size // 2], curves.slopes.max(axis=1)),
            IN_C,
        )
    ]


WARP = StepKind(
    types=(Warp,),
    describe=lambda _: "warped",
    store=_store,
    restore=_restore,
    operations=_operations,
)
