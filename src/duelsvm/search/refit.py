"""Fitting a chosen model again on more rows, with no second search.

The encoder and the classifier simply learn anew. A warp cannot, as the search shaped it together
with C and gamma. So its curves are carried over to the new encoder's features.
"""

from dataclasses import replace

import numpy as np
from sklearn.base import clone

from duelsvm.core.arrays import Array, Matrix
from duelsvm.search.auto import fit_chosen
from duelsvm.search.rows import Rows
from duelsvm.table.encoder import TableEncoder, quiet_encoding
from duelsvm.table.pipeline import TablePipeline, with_encoder
from duelsvm.table.sparse import SparseEncoder
from duelsvm.table.unused import without_unused
from duelsvm.table.warp import Curves, Warp, averaged, by_range, first_curves
from duelsvm.training.splits import ForwardFolds

Encoder = TableEncoder | SparseEncoder


def refit(model: TablePipeline, rows: Rows) -> TablePipeline:
    """Give a model of the same setting that has learned all of some raw rows."""
    encoder = clone(model[0])
    if isinstance(encoder, SparseEncoder):
        encoder._is_warped = model[0]._is_warped  # It is no parameter, so a clone lacks it.
    with quiet_encoding():
        X = encoder.fit_transform(rows.X)
    warp = None
    if isinstance(model[1], Warp):
        warp = Warp.of(_carried_over(model[1].curves_, model[0], encoder, X), X.shape[1])
        used = model[0].output_columns()
        importances = {name: float(name in used) for name in encoder.output_columns()}
        X, warp = without_unused(encoder, warp, X, importances)
        X = warp.transform(X)

    classifier = clone(model[-1])
    if rows.is_timed:
        classifier._svm.cv = ForwardFolds(classifier._svm.cv)
    fit_chosen(classifier, model[-1], rows.with_features(X), {})
    if model[-1]._costs is not None:  # It was chosen to answer by its probabilities.
        classifier = classifier.with_costs({})
    return with_encoder(encoder, classifier, warp)


def _old_places(old: Encoder, new: Encoder, features: Array) -> Array:
    """Give the place that each of some new features had among the old ones, or -1."""
    if not (isinstance(old, TableEncoder) and isinstance(new, TableEncoder)):
        return features
    place_of = {name: place for place, name in enumerate(old.get_feature_names_out())}
    return np.array([place_of.get(it, -1) for it in new.get_feature_names_out()[features]], int)


def _carried_over(curves: Curves, old: Encoder, new: Encoder, X: Matrix) -> Curves:
    """Give each feature of `X` its old curve or factor. A new one counts as its fellows do."""
    n_curved = len(new.centre_) if isinstance(new, TableEncoder) else len(curves.knots)
    fresh = first_curves(X, n_curved, by_range)  # Each rises by 1 over its column's range.

    # A feature that was constant has a flat curve, and so is as good as new.
    rises = np.ptp(curves.heights[:, 1:-1], axis=1)
    places = _old_places(old, new, np.arange(n_curved))
    is_known = np.isin(places, np.flatnonzero(rises))
    new_rises = np.full(n_curved, np.median(rises[rises > 0]) if rises.any() else 1.0)
    for features in new.output_columns().values():
        curved = features[features < n_curved]
        if is_known[curved].any():
            new_rises[curved] = rises[places[curved[is_known[curved]]]].mean()
    knots = fresh.knots.copy()
    heights = fresh.heights * new_rises[:, None]
    knots[is_known] = curves.knots[places[is_known]]
    heights[is_known] = curves.heights[places[is_known]]

    factor_of = dict(zip(curves.features.tolist(), curves.factors.tolist(), strict=True))
    usual = np.median(curves.factors) if factor_of else 1.0
    factors = [factor_of.get(it, usual) for it in _old_places(old, new, fresh.features).tolist()]
    carried = replace(fresh, knots=knots, heights=heights, factors=np.array(factors, float))
    return averaged([carried], X)  # which moves the knots to the quantiles of these rows
