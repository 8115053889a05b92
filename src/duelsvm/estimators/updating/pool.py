"""The rows that new duels train on: the support vectors, any other old rows, and the new ones."""

import warnings
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix
from duelsvm.estimators.inputs import MAX_CLASSES, as_sample
from duelsvm.estimators.protocol import Classifier, checked_rows
from duelsvm.training.data.sample import Sample
from duelsvm.training.parts import Parts

# Of the old rows. With fewer, the support vectors trace only the old borders, not the classes.
TRUSTED_SHARE = 0.33


class StandInWarning(UserWarning):
    """The support vectors are too few to stand in for the old rows."""


class Pool(NamedTuple):
    """The rows, with the model's support vectors first."""

    sample: Sample
    is_old: Array
    """For each class."""
    sizes: Array
    """Each class's rows. For one that has only stand-ins, it is an estimate."""
    numbers: Array
    """Each row's number in `support_`."""
    n_rows: int
    """How many rows the model will have seen."""


def _read(model: Classifier, X: Any, y: Any, like: Matrix) -> Sample:
    X = checked_rows(model, X)
    if sp.issparse(like):
        return as_sample(sp.csr_array(X, dtype=np.float64), y, None)
    return as_sample(np.asarray(X.toarray() if sp.issparse(X) else X, np.float64), y, None)


def _merged(old: Array, new: Array) -> Array:
    if isinstance(old[0], str) != isinstance(new[0], str):
        raise ValueError(
            f"The new labels, such as {new.tolist()[0]!r}, are not of the same type as the "
            f"model's, such as {old.tolist()[0]!r}."
        )
    if known := sorted(set(old.tolist()) & set(new.tolist())):
        raise ValueError(
            f"The model already has the class {known[0]!r}. To replace it, remove it first."
        )
    if len(old) + len(new) > MAX_CLASSES:
        raise ValueError(
            f"That makes {len(old) + len(new):,} classes; the limit is {MAX_CLASSES:,}."
        )
    return np.union1d(old, new)


def _keys(X: Matrix, labels: Array) -> list[tuple[int, bytes]]:
    if not sp.issparse(X):
        return list(zip(labels.tolist(), (row.tobytes() for row in X), strict=True))
    entries = np.column_stack([X.indices, X.data])
    rows = np.split(entries, X.indptr[1:-1])
    return list(zip(labels.tolist(), (row.tobytes() for row in rows), strict=True))


def _not_yet_vectors(vectors: Matrix, of_vectors: Array, X: Matrix, labels: Array) -> Array:
    """List the old rows that are not support vectors. Copies count one by one."""
    unmatched, rows = Counter(_keys(vectors, of_vectors)), []
    for row, key in enumerate(_keys(X, labels)):
        if unmatched[key]:
            unmatched[key] -= 1
        else:
            rows.append(row)
    return np.array(rows, np.int64)


def gather(model: Classifier, parts: Parts, X: Any, y: Any, old: Any) -> Pool:
    """Check the new rows and any old ones, and join them to the support vectors."""
    vectors, n_old = parts.machine.vectors, parts.shape_fit[0]
    new = _read(model, X, y, vectors)
    classes = _merged(parts.classes, new.classes)
    place, new_labels = classes.searchsorted(parts.classes), classes.searchsorted(new.classes)
    blocks = [(vectors, np.repeat(place, parts.n_support), parts.machine.support)]
    stands_in = np.isin(np.arange(len(classes)), place)
    is_old, kept_share = stands_in.copy(), len(parts.machine.support) / parts.n_rows
    if old is not None:
        if not isinstance(old, tuple | list) or len(old) != 2:
            raise ValueError("old must be a pair (X, y) of the rows that the model was fitted on.")
        given = _read(model, old[0], old[1], vectors)
        if others := set(given.classes.tolist()) - set(parts.classes.tolist()):
            raise ValueError(f"old has rows of {min(others)!r}, which is not a class of the model.")
        labels = classes.searchsorted(given.classes)[given.labels]
        rows = _not_yet_vectors(vectors, blocks[0][1], given.X, labels)
        blocks.append((given.X[rows], labels[rows], rows))
        stands_in[labels], n_old = False, max(n_old, len(labels))
    blocks.append((new.X, new_labels[new.labels], n_old + np.arange(len(new.labels))))
    matrices, labels_of, numbers = zip(*blocks, strict=True)
    X = sp.vstack(matrices, format="csr") if sp.issparse(vectors) else np.vstack(matrices)
    sample = Sample(X, np.concatenate(labels_of), classes, np.ones(X.shape[0]))
    sizes = sample.by_class(sample.weights)
    if sizes[stands_in].any():
        sizes[stands_in] /= kept_share
        if kept_share < TRUSTED_SHARE:
            message = (
                f"The model keeps only {kept_share:.0%} of its training rows as support vectors, "
                "too few to stand in for them: old classes may be taken for new ones. "
                "Give the old rows too."
            )
            warnings.warn(message, StandInWarning, stacklevel=4)
    return Pool(sample, is_old, sizes, np.concatenate(numbers), n_old + len(new.labels))
