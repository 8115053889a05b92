"""Setting rows aside for a final test."""

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.training.data.folds import number_groups


def _last_units(unit_of: Array, share: float) -> Array:
    """Mark the rows of the last units, as near the share as whole units come, but never all."""
    in_last = np.cumsum(np.bincount(unit_of)[::-1])[:-1]
    n_units = 1 + np.abs(in_last - share * len(unit_of)).argmin()
    return np.asarray(unit_of > unit_of.max() - n_units)


def held_out_rows(
    share: float, seed: int | None, y: Array, groups: Array | None = None, is_timed: bool = False
) -> Array:
    """Mark a share of the rows: the latest, or whole groups, or else that share of each class."""
    random = np.random.default_rng(seed or 0)
    if groups is not None:
        unit_of, n_units = number_groups(groups)
        return _last_units(unit_of if is_timed else random.permutation(n_units)[unit_of], share)
    labels = np.unique(y, return_inverse=True)[1]
    order = np.lexsort((random.random(len(y)), labels))
    is_held_out = np.empty(len(y), np.bool_)
    is_held_out[order] = np.diff(np.floor(np.arange(len(y) + 1) * share + 0.5)) > 0
    # A class keeps at least one row to train on.
    firsts = np.unique(labels, return_index=True)[1]
    is_held_out[firsts[np.bincount(labels, ~is_held_out) == 0]] = False
    if not is_held_out.any():
        raise ValueError(f"A test size of {share} holds out none of the {len(y)} rows.")
    return is_held_out
