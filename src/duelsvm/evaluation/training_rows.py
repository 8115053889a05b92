"""Recognising the rows that a model was trained on, or those that it surely was not.

Any model's support vectors can show the first. That a row equals a vector proves nothing, since a
table may have few possible rows, so the matches must be of a kind that chance does not give.

The second needs all the training rows. So ``train`` leaves a Bloom filter of them in its model.
"""

import base64
import zlib
from decimal import Decimal
from pathlib import PurePath

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.pipeline import Pipeline

from duelsvm.core.arrays import Array, Matrix
from duelsvm.evaluation.predictions import as_matrix
from duelsvm.models.classifier import Classifier
from duelsvm.search.rows import Rows
from duelsvm.table.pipeline import Unwrapped
from duelsvm.table.unfamiliar import expecting_unfamiliar_rows

LEAST_SHARE = 0.2  # of the rows that must be training's; a few strays hardly move a score
LEAST_VECTORS = 5
SAMPLED = 2000  # rows, that show whether values repeat
VALUES_AT_ONCE = 2**20


def _multipliers(columns: Array) -> Array:
    """Give each column number an odd number that looks random."""
    mixed = (columns.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray((mixed ^ (mixed >> np.uint64(29))) | np.uint64(1))


def _bits(values: Array) -> Array:
    """Give the values' leading bits, which rounding leaves alone. Both zeros give 0."""
    return np.asarray(((values + 0.0).view(np.uint64) + np.uint64(2**23)) >> np.uint64(24))


def _digests(X: Matrix) -> Array:
    """Give each row a number, which is the same whether it is dense or sparse."""
    X = as_matrix(X)
    if sp.issparse(X):
        sums = np.zeros(X.nnz + 1, np.uint64)
        np.cumsum(_bits(X.data) * _multipliers(X.indices), out=sums[1:])
        return np.asarray(np.diff(sums[X.indptr]))
    multipliers = _multipliers(np.arange(X.shape[1]))
    blocks = np.array_split(X, 1 + X.size // VALUES_AT_ONCE)
    return np.concatenate([_bits(block) @ multipliers for block in blocks])


def _filter_places(model: Pipeline, rows: Rows, n_bits: int) -> Array:
    """Give the bit that stands for each raw row and, in a second line, that for any group.

    Labels are left out, as they may be corrected later.
    """
    with expecting_unfamiliar_rows():
        keys = [_digests(model[0].transform(rows.X))]
    if rows.group_names is not None:
        codes, names = pd.factorize(rows.group_names)
        texts = (str(it.normalize() if isinstance(it, Decimal) else it) for it in names)
        keys.append(np.array([zlib.crc32(text.encode()) for text in texts], np.uint64)[codes])
    return np.asarray((_multipliers(np.array(keys)) >> np.uint64(1)) % np.uint64(n_bits))


def filter_of(model: Pipeline, rows: Rows) -> str:
    """Give a Bloom filter of a model's training rows and their groups, in Base64.

    With a byte for each row, it also takes about one new row in eight for a training row. That
    only makes a test smaller, and it keeps the filter from proving that someone was in the table.
    """
    bits = np.zeros(8 * len(rows), np.bool_)
    bits[_filter_places(model, rows, len(bits))] = True
    return base64.b64encode(np.packbits(bits).tobytes()).decode()


def may_have_seen(seen: str, model: Pipeline, rows: Rows) -> Array:
    """Mark every raw row that is in a model's filter, or whose group is."""
    bits = np.unpackbits(np.frombuffer(base64.b64decode(seen), np.uint8))
    return np.asarray(bits[_filter_places(model, rows, len(bits))].any(axis=0))


def _has_unique_values(vectors: Matrix) -> bool:
    """Tell whether two columns have a value of their own in nearly every vector."""
    if sp.issparse(vectors) or len(vectors) < 2 * LEAST_VECTORS:
        return False
    ordered = np.sort(vectors[:SAMPLED], axis=0)
    return bool(np.count_nonzero((ordered[1:] != ordered[:-1]).mean(axis=0) > 0.8) >= 2)


class TrainingRowFinder:
    """Takes a stream of rows, as a model's classifier takes them, in bounded memory."""

    def __init__(self, whole: Unwrapped) -> None:
        self._source = whole.origin.source
        is_ours = isinstance(whole.classifier, Classifier)
        svms = whole.classifier._record.svms if is_ours else []
        self._svms = [svm for svm in svms if svm.machine.vectors.shape[0]]
        none = np.empty(0, np.uint64)
        self._vectors = np.concatenate([none, *(_digests(it.machine.vectors) for it in self._svms)])
        self._distinct = np.unique(self._vectors)
        self._counts = np.zeros(len(self._distinct), np.int64)  # the rows that equal each
        self._first_rows = none
        self._n_rows = 0
        self._n_in_place = 0  # the vectors that stand where they stood in training

    def add(self, X: Matrix) -> None:
        """Look for the vectors in more rows."""
        if not self._svms:
            return
        digests = _digests(X)
        places = self._distinct.searchsorted(digests) % len(self._distinct)
        np.add.at(self._counts, places[self._distinct[places] == digests], 1)
        rows = self._svms[0].machine.support - self._n_rows
        here = np.flatnonzero((rows >= 0) & (rows < len(digests)))
        self._n_in_place += int(np.count_nonzero(digests[rows[here]] == self._vectors[here]))
        self._first_rows = np.concatenate([self._first_rows, digests])[:SAMPLED]
        self._n_rows += len(digests)

    def are_training_rows(self, data: str = "") -> bool:
        """Tell whether many of the rows were trained on. `data` is their file, if they have one."""
        if not self._svms:
            return False
        n_trained = sum(svm.n_rows for svm in self._svms)
        is_as_long = self._n_rows == n_trained
        if self._svms[0].is_compressed:  # Its vectors are not rows, so only the name can tell.
            return is_as_long and PurePath(data).name == self._source
        if is_as_long and self._n_in_place == len(self._vectors):
            return True

        # As large a share of the other training rows is here as of the vectors.
        n_found = np.count_nonzero(self._counts)
        n_here = n_trained * n_found / len(self._counts)
        if n_found < LEAST_VECTORS or n_here < LEAST_SHARE * self._n_rows:
            return False
        never_repeat = len(np.unique(self._first_rows)) == len(self._first_rows)
        if never_repeat and _has_unique_values(self._svms[0].machine.vectors):
            return True
        return self._is_too_even()

    def _is_too_even(self) -> bool:
        """Tell whether too many vectors occur exactly once, or exactly twice, for chance.

        In new rows, each vector's count is Poisson. Whatever their means, the number f(k) of
        vectors that occur k times then obeys k f(k)² <= (k + 1) f(k - 1) f(k + 1).
        """
        found = np.bincount(np.minimum(self._counts, 4), minlength=4)
        least = np.maximum(np.sqrt(found) - 1, 0) ** 2  # two standard errors either way
        most = (np.sqrt(found) + 1) ** 2
        return any(k * least[k] ** 2 > (k + 1) * most[k - 1] * most[k + 1] for k in (1, 2))
