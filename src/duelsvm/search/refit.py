"""Fitting a chosen model again on more rows, with no second search.

The encoder and the classifier simply learn anew. A warp cannot, as the search shaped it together
with C and gamma. So its curves are carried over to the new encoder's features.
"""

from dataclasses import replace

import numpy as np
from sklearn.base import clone

from duelsvm.core.arrays import Array, Matrix
from duelsvm.models.classifier import Classifier
from duelsvm.models.table_model import TablePipeline, with_encoder
from duelsvm.search.auto import fit_chosen
from duelsvm.search.auto_search import layout_of
from duelsvm.search.evidence import for_new_classes
from duelsvm.search.rows import Rows
from duelsvm.table.encoder import TableEncoder, quiet_encoding
from duelsvm.table.pipeline import unwrap
from duelsvm.table.sparse import SparseEncoder
from duelsvm.table.unused import without_unused
from duelsvm.table.warp import Curves, Layout, Warp, averaged, by_range, first_curves
from duelsvm.training.parts import Parts
from duelsvm.training.probabilities import OutOfFold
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
        layout = layout_of(X, encoder)
        if isinstance(encoder, SparseEncoder):  # More rows must not change what kind it is.
            n_curved = len(model[1].curves_.knots)
            layout = Layout(n_curved, n_curved, width=n_curved or None)
        curves = _carried_over(model[1].curves_, model[0], encoder, X, layout)
        if len(model.classes_) < len(rows.classes):
            curves = for_new_classes(curves, rows.with_features(X), layout)
        warp = Warp.of(curves, X.shape[1])
        used = model[0].output_columns()
        importances = {name: float(name in used) for name in encoder.output_columns()}
        X, warp = without_unused(encoder, warp, X, importances)
        X = warp.transform(X)

    classifier = clone(model[-1])
    if rows.is_timed:
        classifier._svm.cv = ForwardFolds(classifier._svm.cv)
    out_of_fold = _out_of_fold(model[-1], rows) if warp else None
    fit_chosen(classifier, model[-1], rows.with_features(X), {}, out_of_fold)
    unwrap(model).origin.give_to(classifier)
    return with_encoder(encoder, classifier, warp)


def _out_of_fold(classifier: Classifier, rows: Rows) -> OutOfFold | None:
    """Give what the search's folds taught a model. The warp has seen the rows of any new folds."""
    parts = classifier._record
    if not (isinstance(parts, Parts) and parts.calibration and "cv" in parts.pair_errors):
        return None
    has_all_classes = len(parts.referee.entrants) == len(rows.classes)
    return OutOfFold(parts.calibration, parts.pair_errors["cv"]) if has_all_classes else None


def _old_places(old: Encoder, new: Encoder, features: Array) -> Array:
    """Give the place that each of some new features had among the old ones, or -1."""
    if not (isinstance(old, TableEncoder) and isinstance(new, TableEncoder)):
        return features
    place_of = {name: place for place, name in enumerate(old.get_feature_names_out())}
    return np.array([place_of.get(it, -1) for it in new.get_feature_names_out()[features]], int)


def _carried_over(curves: Curves, old: Encoder, new: Encoder, X: Matrix, layout: Layout) -> Curves:
    """Give each feature of `X` its old curve or rise. A new one counts as its fellows do."""
    n_old_curves = len(curves.knots)
    fresh = first_curves(X, layout, by_range)
    features = np.append(np.arange(layout.n_curved), fresh.features)
    places = _old_places(old, new, features)

    # A feature that was constant has a flat curve, and so is as good as new.
    old_features = np.append(np.arange(n_old_curves), curves.features)
    rise_of = dict(zip(old_features.tolist(), curves.rises.tolist(), strict=True))
    rises = np.array([rise_of.get(place, 0.0) for place in places.tolist()])
    is_known = rises > 0
    rises[~is_known] = np.median(rises[is_known]) if is_known.any() else 1.0
    if isinstance(new, TableEncoder):
        for own in new.output_columns().values():
            if is_known[own].any():
                rises[own[~is_known[own]]] = rises[own[is_known[own]]].mean()

    carried = fresh.with_rises(rises)
    has_curve = np.flatnonzero((is_known & (places < n_old_curves))[: layout.n_curved])
    knots = carried.knots.copy()
    heights = carried.heights.copy()
    knots[has_curve] = curves.knots[places[has_curve]]
    heights[has_curve] = curves.heights[places[has_curve]]
    carried = replace(carried, knots=knots, heights=heights)
    return averaged([carried], X)  # which moves the knots to the quantiles of these rows
