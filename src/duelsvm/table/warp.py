"""The warp: a rising, piecewise-linear map for each column.

A kernel sees only distances, so a column counts for as much as its curve is steep. The automatic
search starts each curve from the rows alone. The evidence (`search/evidence.py`) or a fitted
model's gradients then steepen the pieces that matter, and flatten the others. Rows `X` are encoded,
with the columns that get curves first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array, Matrix, plain
from duelsvm.core.kernels.functions import SQUARED_DISTANCE
from duelsvm.core.kernels.layout import norms_of
from duelsvm.core.piecewise import add_by_piece, map_columns
from duelsvm.core.sparse import compacted, joined, leading_columns, scaled_columns
from duelsvm.lazy import computed_once
from duelsvm.pickling import PickledPlainly, public
from duelsvm.storage import Archive, Document, Stored, ensure
from duelsvm.table.steps import Operation, Scaling, StepKind, scaled_by

# The knots' quantiles: sixteen bins of as many rows. The tails are cut again, so that an outlier
# flattens few rows.
LEVELS = np.union1d(np.linspace(0, 1, 17), [0.004, 0.02, 0.98, 0.996])
RANK_HEIGHT = 0.6  # a number's spread, where a category's two values are 1 apart
MAX_Z = 4
LEAST_RANK_SPREAD = 0.15
OWN_SHARE = 0.85  # of a bin's new slope that its own rows decide; its column's decide the rest
LEAST_STEEPNESS = 1e-4  # of the mean, so that no part of a curve is flat for good
N_PAIRS = 2000  # of rows, on which the mean distance is measured


def _ratio(part: Array, whole: Array) -> Array:
    """Divide, giving 0 where the whole is 0."""
    return np.asarray(np.divide(part, whole, out=np.zeros(part.shape), where=whole > 0))


class Layout(NamedTuple):
    """What the features of encoded rows are. Those with no curve are sparse, and only scaled."""

    n_curved: int
    first_word: int  # Those from the curved ones up to here are the categories of long columns.
    categories: Sequence[Array] = ()  # each text column's one-hot features
    width: int | None = None  # if every feature is to be kept, and not only those that occur


@dataclass(frozen=True, eq=False)
class Curves:
    """A curve for each of the first columns, and a plain factor for the sparse ones after them.

    The first and last knots lie outside the training rows, and a curve goes straight on beyond
    them. So a far row still looks far.
    """

    knots: Array  # (curved columns, knots)
    heights: Array  # the value at each knot
    features: Array  # the later columns that are kept; the others were 0 in every training row
    factors: Array

    @computed_once
    def slopes(self) -> Array:
        """Give each piece's slope, which is 0 where two knots are one."""
        return _ratio(np.diff(self.heights), np.diff(self.knots))

    @property
    def rises(self) -> Array:
        """Give how far each curve rises over its column's range, and then each factor."""
        return np.append(np.ptp(self.heights[:, 1:-1], axis=1), self.factors)

    def with_rises(self, rises: Array) -> "Curves":
        """Stretch each curve, and set each factor, to have such `rises`. A flat one stays flat."""
        n_curved = len(self.knots)
        stretch = _ratio(rises[:n_curved], self.rises[:n_curved])
        return replace(self, heights=self.heights * stretch[:, None], factors=rises[n_curved:])

    def with_pieces(self, columns: Array, rises: Array) -> "Curves":
        """Give some columns new (columns, pieces) rises. The outer two follow from the others."""
        inner = np.cumsum(rises[:, :-1], axis=1)
        least_rise = np.ptp(inner, axis=1).mean() if len(inner) else 0
        heights = self.heights.copy()
        _, heights[columns] = _with_outer_knots(self.knots[columns, 1:-1], inner, least_rise)
        return replace(self, heights=heights)

    def positions(self, columns: Array) -> "Curves":
        """Give curves for only some columns, that map a value to its piece's number and share."""
        knots = self.knots[columns]
        numbers = np.tile(np.arange(knots.shape[1], dtype=float), (len(knots), 1))
        return Curves(knots, numbers, np.empty(0, np.int64), np.empty(0))

    def curved(self, X: Matrix) -> Array:
        """Map the columns that have a curve, into a dense array."""
        head = leading_columns(X, len(self.knots))
        knots = plain(self.knots, np.float64)
        heights = plain(self.heights, np.float64)
        mapped = np.empty(head.shape)
        map_columns(knots, heights, self.slopes, head, mapped)
        return mapped

    def apply(self, X: Matrix) -> Matrix:
        """Map rows. They stay sparse if any column has no curve."""
        n_curved = len(self.knots)
        if n_curved == X.shape[1]:
            return self.curved(X)
        rest = scaled_columns(sp.csr_array(X), self.features, self.factors)
        if not n_curved:
            return rest
        return joined(self.curved(X), rest[:, n_curved:])


# Where a warp starts, and how a model's gradients reshape it. Each `by_` function gives the
# heights at the (columns, knots) inner knots, from dense rows and those knots.


def by_value(X: Array, knots: Array) -> Array:
    """Leave the columns as they came."""
    return knots


def by_range(X: Array, knots: Array) -> Array:
    """Give every column the same range."""
    return _ratio(knots - knots[:, :1], np.ptp(knots, axis=1, keepdims=True))


def by_rank(X: Array, knots: Array) -> Array:
    """Average the standardised mid-rank and the clipped z-score. Two values stay 1 apart."""
    ranks = np.column_stack([np.sign(knot - X).mean(axis=0) / 2 for knot in knots.T])
    rank_curves = Curves(*_with_outer_knots(knots, ranks), np.empty(0), np.empty(0))
    rank_spread = rank_curves.curved(X).std(axis=0)
    ranks /= np.maximum(rank_spread, LEAST_RANK_SPREAD)[:, None]
    z_scores = _ratio(knots - X.mean(axis=0)[:, None], X.std(axis=0)[:, None])
    blend = RANK_HEIGHT * (ranks + np.clip(z_scores, -MAX_Z, MAX_Z)) / 2
    is_binary = ((knots[:, 0] == X) | (knots[:, -1] == X)).all(axis=0)
    return np.where(is_binary[:, None], by_range(X, knots), blend)


def _inner_knots(X: Array) -> Array:
    """Give each column's quantiles, as (columns, levels)."""
    places = np.rint(LEVELS * (len(X) - 1)).astype(int)
    return np.asarray(np.sort(X, axis=0)[places].T)


def _centred(heights: Array) -> Array:
    """Put each column's median, which is its middle knot, at 0."""
    return np.asarray(heights - heights[:, [heights.shape[1] // 2]])


def _with_outer_knots(knots: Array, heights: Array, least_rise: float = 0) -> tuple[Array, Array]:
    """Centre some curves, and have them go on for one more range on either side."""
    heights = _centred(heights)
    run = np.ptp(knots, axis=1)
    varies = run > 0
    rise = np.maximum(np.ptp(heights, axis=1), np.where(varies, least_rise, 0))
    run = np.where(varies, run, 1 + np.abs(knots[:, 0]))
    return (
        np.column_stack([knots[:, 0] - run, knots, knots[:, -1] + run]),
        np.column_stack([heights[:, 0] - rise, heights, heights[:, -1] + rise]),
    )


def first_curves(
    X: Matrix,
    layout: Layout,
    heights_of: Callable[[Array, Array], Array],
    scales_rest: bool = False,
) -> Curves:
    """Start a warp from the rows alone. Sparse columns may be divided by their largest size."""
    n_curved = layout.n_curved
    head = leading_columns(X, n_curved)
    inner = _inner_knots(head)
    for features in layout.categories:  # A rare category may be missing from a sample.
        inner[features[features < n_curved][:, None], [0, -1]] = 0, 1
    knots, heights = _with_outer_knots(inner, heights_of(head, inner))
    if layout.width is not None:
        features = np.arange(n_curved, layout.width)
        return Curves(knots, heights, features, np.ones(len(features)))
    is_later = (X.indices >= n_curved) & (X.data != 0)
    features, place = np.unique(X.indices[is_later], return_inverse=True)
    sizes = np.zeros(len(features))
    np.maximum.at(sizes, place, np.abs(X.data[is_later]))
    return Curves(knots, heights, features, 1 / sizes if scales_rest else np.ones(len(features)))


def mean_distances(curves: Curves, X: Matrix, relation: int, layout: Layout) -> Array:
    """Measure how far apart warped rows are: in all but their words, and in those."""
    # Map only the rows of some random pairs.
    pairs = np.random.default_rng(0).integers(X.shape[0], size=(2, N_PAIRS))
    rows, place = np.unique(pairs, return_inverse=True)
    first, second = place.reshape(2, -1)
    curved = curves.curved(X[rows])
    distances = np.array([norms_of(curved[first] - curved[second], relation).mean(), 0])
    if len(curves.features):
        rest = sp.csr_array(compacted(X[rows], curves.features).multiply(curves.factors))
        differences = rest[first] - rest[second]
        n_categories = curves.features.searchsorted(layout.first_word)
        parts = differences[:, :n_categories], differences[:, n_categories:]
        distances += [norms_of(part, relation).mean() for part in parts]
    return distances


def normalised(
    curves: Curves, X: Matrix, relation: int, layout: Layout, word_share: float
) -> Curves:
    """Stretch a warp so that the mean distance is 1, of which any words have their share."""
    distances = mean_distances(curves, X, relation, layout)
    shares = np.array([1 - word_share, word_share]) if distances.all() else np.ones(2)
    stretch = np.divide(shares, distances, out=np.ones(2), where=distances > 0)
    if relation == SQUARED_DISTANCE:
        stretch = np.sqrt(stretch)
    factors = curves.factors * np.where(curves.features < layout.first_word, *stretch)
    return replace(curves, heights=curves.heights * stretch[0], factors=factors)


def reshaped(curves: Curves, X: Matrix, support: Array, squared_gradients: Array) -> Curves:
    """Steepen each piece of each curve as far as the planes are steep there.

    `squared_gradients` is (support vectors, curved columns), for the rows `support` of `X`.
    """
    head = leading_columns(X, len(curves.knots))
    of_column = squared_gradients.sum(axis=0)[:, None] / len(head)
    if not of_column.any():
        return curves

    # A piece's mean is over all its rows, where those that are no support vectors count as 0.
    knots = plain(curves.knots, np.float64)
    counts = np.zeros(curves.slopes.shape)
    add_by_piece(knots, head, np.ones(head.shape), counts)
    sums = np.zeros(curves.slopes.shape)
    add_by_piece(knots, head[support], plain(squared_gradients, np.float64), sums)
    steepness = OWN_SHARE * _ratio(sums, counts) + (1 - OWN_SHARE) * of_column

    rises = np.diff(curves.heights) * np.sqrt(steepness / of_column.mean() + LEAST_STEEPNESS)
    return curves.with_pieces(np.arange(len(knots)), rises)


def averaged(all_curves: Sequence[Curves], X: Matrix) -> Curves:
    """Give the mean of the folds' warps, with knots at the quantiles of all their rows."""
    inner = _inner_knots(leading_columns(X, len(all_curves[0].knots)))
    knots, _ = _with_outer_knots(inner, inner)
    heights = np.mean([curves.curved(knots.T).T for curves in all_curves], axis=0)
    heights = np.maximum.accumulate(heights, axis=1)  # against rounding

    # A sparse column's factor is the mean over the folds that have it.
    all_features = np.concatenate([curves.features for curves in all_curves])
    all_factors = np.concatenate([curves.factors for curves in all_curves])
    features, place = np.unique(all_features, return_inverse=True)
    factors = np.bincount(place, all_factors) / np.bincount(place)
    return Curves(knots, _centred(heights), features, factors)


# The warp as a step: a scikit-learn transformer, a part of the model file, and of the exports.


@public
class Warp(  # type: ignore[call-arg]
    PickledPlainly,
    OneToOneFeatureMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
    auto_wrap_output_keys=None,  # Its SVM was fitted on arrays, whatever `set_config` says.
):
    """A rising, piecewise-linear map for each column. `AutoClassifier` learns it."""

    curves_: Curves
    n_features_in_: int

    @classmethod
    def of(cls, curves: Curves, width: int) -> Self:
        """Give the fitted step that some curves make."""
        warp = cls()
        warp.curves_ = curves
        warp.n_features_in_ = width
        return warp

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Refuse, since the curves, C and gamma are only good together."""
        raise TypeError("A warp is learned together with its SVM. Fit an AutoClassifier.")

    def transform(self, X: Matrix) -> Matrix:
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
        columns = zip(X.T, self.curves_.heights, self.curves_.knots, strict=True)
        return np.column_stack([np.interp(x, heights, knots) for x, heights, knots in columns])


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


def _restore(document: Document, archive: Archive, width: int) -> Warp:
    knots = archive.floats("knots", None, None)
    n_curved, n_knots = knots.shape
    ensure(n_curved <= width and n_knots > 1, "its warp does not fit its features")
    heights = archive.floats("heights", n_curved, n_knots)
    features = archive.integers("features", n_curved, max(width, n_curved + 1), None)
    factors = archive.floats("factors", len(features))
    # Inner knots may coincide, but the outer pieces need a slope to go on with.
    runs = np.diff(knots)
    rises = (runs >= 0).all() and runs[:, [0, -1]].all() and (np.diff(heights) >= 0).all()
    ensure(rises and (np.diff(features) > 0).all(), "its warp does not rise")
    return Warp.of(Curves(knots, heights, features, factors), width)


def _in_onnx(curves: Curves, n_later: int, graph: Any, rows: str) -> str:
    """Add up how far each value gets along each piece. The outer two have no outer end."""
    n_curved = len(curves.knots)
    head = graph.columns(rows, np.arange(n_curved)) if n_later else rows
    knots = curves.knots.T.copy()
    total = curves.heights[:, 0].copy()
    for piece, slopes in enumerate(curves.slopes.T.copy()):
        reached = head
        if piece > 0:
            reached = graph("Max", reached, knots[piece])
        if piece < len(knots) - 2:
            reached = graph("Min", reached, knots[piece + 1])
        total = graph("Add", total, graph("Mul", graph("Sub", reached, knots[piece]), slopes))
    if n_later:
        total = graph.beside(total, graph.columns(rows, n_curved + np.arange(n_later)))
    return str(total)


def _operations(warp: Warp) -> list[Operation]:
    """Scale the features that have no curve, and then map the others."""
    curves = warp.curves_
    n_curved, n_knots = curves.knots.shape
    n_later = warp.n_features_in_ - n_curved
    operations = []
    if n_later:
        factors = Scaling(np.zeros(len(curves.factors)), curves.factors, curves.features)
        scaling = factors.spread(warp.n_features_in_)
        scaling.factor[:n_curved] = 1
        operations.append(scaled_by(scaling))
    if n_curved:
        mapped = f"warp(value, {{knots}} + {n_knots} * k, {{heights}} + {n_knots} * k, {n_knots})"
        mapping = Operation(
            arrays={"knots": curves.knots, "heights": curves.heights},
            c=f"k < {n_curved} ? {mapped} : value" if n_later else mapped,
            onnx=partial(_in_onnx, curves, n_later),
            c_helper=IN_C,
        )
        operations.append(mapping)
    return operations


WARP = StepKind(
    types=(Warp,),
    describe=lambda _: "warped by learned curves",
    store=_store,
    restore=_restore,
    operations=_operations,
)
