"""A machine of pairs, listed class by class: the vectors of each class's duels, and their terms."""

from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array, Matrix, plain
from duelsvm.core.machine.scoring import pair_index
from duelsvm.native.calling import entry
from duelsvm.native.signatures import Floats, Indices, Int32s, Ints, Reals


class ClassDuels(NamedTuple):
    """The terms of each class's scores, which are positive where that class wins.

    One more class follows the last. It has a vector against each class: that class's centre,
    numbered after the machine's own vectors. So its lowest score is against the nearest centre.
    """

    class_starts: Ints  # into `used`
    used: Indices  # the vectors of each class's duels
    term_starts: Ints  # for each of those, into the next two
    opponents: Indices
    coefficients: Reals


@entry
def _list_terms(indptr: Ints, indices: Int32s, data: Floats, out: ClassDuels, cursor: Ints) -> None:
    """Sort each class's terms by vector. `cursor` has a place for each vector."""
    n_classes, n_used, n_terms = len(out.class_starts) - 2, 0, 0
    for own in range(n_classes):
        out.class_starts[own], cursor[:] = n_used, 0
        for other in range(n_classes):
            pair = pair_index(n_classes, own, other)
            for at in range(indptr[pair], indptr[pair + 1]) if other != own else range(0):
                cursor[indices[at]] += 1
        for vector in range(len(cursor)):
            if cursor[vector]:
                out.used[n_used], out.term_starts[n_used] = vector, n_terms
                cursor[vector], n_terms, n_used = n_terms, n_terms + cursor[vector], n_used + 1
        for other in range(n_classes):
            pair, sign = pair_index(n_classes, own, other), 1.0 if own < other else -1.0
            for at in range(indptr[pair], indptr[pair + 1]) if other != own else range(0):
                term = cursor[indices[at]]
                out.opponents[term], out.coefficients[term] = other, sign * data[at]
                cursor[indices[at]] += 1
    for own in range(n_classes):
        out.used[n_used + own], out.term_starts[n_used + own] = len(cursor) + own, n_terms + own
        out.opponents[n_terms + own], out.coefficients[n_terms + own] = own, -1.0
    out.class_starts[n_classes], out.class_starts[n_classes + 1] = n_used, n_used + n_classes
    out.term_starts[n_used + n_classes] = n_terms + n_classes


def by_class(coefficients: Matrix, n_classes: int, dtype: type) -> ClassDuels:
    """List the CSR coefficients of every pair by class."""
    n_terms = 2 * coefficients.nnz + n_classes
    out = ClassDuels(
        np.empty(n_classes + 2, np.int64),
        np.empty(n_terms, np.uint32),
        np.empty(n_terms + 1, np.int64),
        np.empty(n_terms, np.uint32),
        np.empty(n_terms, dtype),
    )
    indptr, indices = plain(coefficients.indptr, np.int64), plain(coefficients.indices, np.int32)
    cursor = np.empty(coefficients.shape[1], np.int64)
    _list_terms(indptr, indices, plain(coefficients.data, np.float64), out, cursor)
    n_used = out.class_starts[-1]
    return out._replace(
        used=out.used[:n_used].copy(), term_starts=out.term_starts[: n_used + 1].copy()
    )


def classes_of_vectors(duels: ClassDuels, n_vectors: int) -> Array:
    """Give each vector a class that it speaks for: its own, if it is a training row."""
    owners = np.repeat(np.arange(len(duels.class_starts) - 1), np.diff(duels.class_starts))
    speaks_for, labels = duels.coefficients[duels.term_starts[:-1]] > 0, np.zeros(n_vectors, int)
    labels[duels.used[speaks_for]] = owners[speaks_for]
    return labels
