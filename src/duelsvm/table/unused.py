"""Taking out of an automatic model the columns whose values it would hold for nothing."""

import logging
from dataclasses import replace

import numpy as np

from duelsvm.core.arrays import Matrix
from duelsvm.table.encoder import TableEncoder
from duelsvm.table.sparse import SparseEncoder
from duelsvm.table.values import match_names
from duelsvm.table.warp import Warp

logger = logging.getLogger(__name__)

MANY_CATEGORIES = 20  # More may well be people's names or addresses.
INDIVIDUAL_ROWS = 30  # A value of more rows is a category, and hardly one person.
NEGLIGIBLE = 0.02  # of the mean importance
REASON = "left out: the model has no use for it"


def without_unused(
    encoder: TableEncoder | SparseEncoder, warp: Warp, X: Matrix, importances: dict[str, float]
) -> tuple[Matrix, Warp]:
    """Give encoded rows and their warp without the unimportant columns that name individuals.

    The encoder and the importances lose those columns in place.
    """
    if not isinstance(encoder, TableEncoder):
        return X, warp
    least = NEGLIGIBLE / len(importances)
    many_valued = [name for name, it in encoder.categories_.items() if len(it) > MANY_CATEGORIES]
    asked = match_names(list(map(str, encoder.use)), encoder.columns_).values()
    features = encoder.output_columns()
    one_hot = dict(zip(encoder.categories_, encoder.category_features(), strict=True))
    unused = []
    for name in many_valued:
        # Columns that repeat one another all seem unimportant, so real categories must stay.
        third_commonest = one_hot[name][2]  # The first two may be stand-ins, such as "none".
        is_of_individuals = X[:, [third_commonest]].sum() < INDIVIDUAL_ROWS
        if is_of_individuals and importances[name] < least and name not in asked:
            unused.append(name)
    if not unused:
        return X, warp

    is_kept = np.ones(X.shape[1], bool)
    for name in unused:
        logger.info(f"Column {name!r} is {REASON}.")
        is_kept[features[name]] = False
        del importances[name]
        del encoder.categories_[name]
        del encoder.gap_shares_[name]
        del encoder.rare_shares_[name]
        encoder.columns_.remove(name)
        encoder._column_uses[name] = REASON
    total = sum(importances.values())
    importances.update({name: share / total for name, share in importances.items()})

    # Each dense feature has a scaling and a curve, and each of the others a factor.
    is_kept_dense = is_kept[: len(encoder.centre_)]
    encoder.centre_ = encoder.centre_[is_kept_dense]
    encoder.factor_ = encoder.factor_[is_kept_dense]
    encoder.long_ = tuple(name for name in encoder.long_ if name not in unused)
    encoder.gaps_ = tuple(name for name in encoder.gaps_ if name not in unused)
    later = warp.curves_.features
    curves = replace(
        warp.curves_,
        knots=warp.curves_.knots[is_kept_dense],
        heights=warp.curves_.heights[is_kept_dense],
        features=(np.cumsum(is_kept) - 1)[later[is_kept[later]]],
        factors=warp.curves_.factors[is_kept[later]],
    )
    return X[:, np.flatnonzero(is_kept)], Warp.of(curves, int(is_kept.sum()))
