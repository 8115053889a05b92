"""Learning a warp from the evidence: the marginal likelihood of a least-squares SVM.

On noisy rows, a fitted model's gradients are noise too. The evidence weighs how well a kernel fits
against how much else it could have fitted, and so needs no held-out rows. With one-hot targets y,

    A = signal · K + noise,    α = A⁻¹y,    ∂ evidence / ∂A = (α·αᵀ - A⁻¹) / 2,

where K is the Laplacian kernel of the warped rows. Adam raises it on small batches, so the time
does not grow with the rows. The unknowns are *terms* with normal priors about 0. Each piece of a
number's curve, and each category's height, is its starting value times the exponential of three
terms: that of the whole table, that of its column, and its own.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix, aligned_empty
from duelsvm.core.evidence_loops import Heights, add_up_slopes, fill_laplacian
from duelsvm.core.inversion import inverse_of
from duelsvm.core.kernels.functions import ABSOLUTE_DISTANCE
from duelsvm.core.kernels.points import padded
from duelsvm.core.sparse import leading_columns
from duelsvm.native.threads import one_blas_thread
from duelsvm.search.rows import Rows
from duelsvm.table.warp import (
    RANK_HEIGHT,
    Curves,
    Layout,
    averaged,
    by_rank,
    first_curves,
    mean_distances,
)
from duelsvm.training.splits import balanced_batches, stratified_sample

# A batch has a share of the rows, and enough for each class. A step's time grows with their cube.
BATCH_SHARE, CLASS_ROWS = 1 / 8, 64
LEAST_BATCH, MOST_BATCH = 480, 992
FEW_STEPS, MANY_STEPS = 30, 60
FEW_ROWS = 2000  # which many steps would overfit
WIDE = 200  # numbers. So many are mostly pixels or spectra, where a warp seldom repays its time.
RATE = 0.15  # which falls to 0 over the second half
MOMENTUM, SQUARES_MOMENTUM = 0.7, 0.9
KNOT_ROWS = 3000
CATEGORY_HEIGHT = 0.7  # at the start, where a number has a spread of 1
MOST_TARGETS = 4  # that count as independent, however many classes there are
LEAST_NOISE = 1e-3  # of the signal, so that float32 can invert A


class Terms(NamedTuple):
    """The unknowns, or something of each one."""

    table: Array  # (1,)
    columns: Array  # the numbers, and then the text columns
    pieces: Array  # (numbers, pieces)
    categories: Array
    variances: Array  # the logarithms of the signal's and the noise's


PRIOR_DEVIATIONS = (2.0, 0.7, 0.4, 0.2, 3.0)  # Looser ones overfit small tables.


class Learned(NamedTuple):
    """A warp for the Laplacian kernel at a gamma of 1, and the C that the squared hinge wants."""

    curves: Curves
    C: float


class Evidence:
    """The evidence of some encoded rows, as a function of the terms. Words take no part."""

    def __init__(self, rows: Rows, start: Curves, layout: Layout, dtype: type = np.float32) -> None:
        self._rows = rows
        self._dtype = dtype
        self._curves = start

        # Numbers that never vary are left as they are.
        self._category_features = np.concatenate([np.empty(0, np.intp), *layout.categories])
        is_number = self._curves.rises > 0
        is_number[self._category_features] = False
        self._numbers = np.flatnonzero(is_number[: layout.n_curved])
        self._positions = self._curves.positions(self._numbers)
        sizes = list(map(len, layout.categories))
        self._column_of_category = len(self._numbers) + np.repeat(np.arange(len(sizes)), sizes)
        self.n_columns = len(self._numbers) + len(sizes)
        self._codes = _category_codes(rows.X, layout)
        self._head = leading_columns(rows.X, layout.n_curved) if sp.issparse(rows.X) else rows.X

        share = 1 / max(1, self.n_columns)
        self._first_rises = np.diff(self._curves.heights[self._numbers]) * share / RANK_HEIGHT
        self._first_height = CATEGORY_HEIGHT * share

    def first_terms(self) -> Terms:
        """Give the terms at the centre of their priors."""
        n_categories = len(self._category_features)
        shapes = [(1,), (self.n_columns,), self._first_rises.shape, (n_categories,), (2,)]
        return Terms(*(np.zeros(shape) for shape in shapes))

    def _warp(self, terms: Terms) -> tuple[Array, Array]:
        """Give the rises of the numbers' pieces, and the heights of the categories."""
        columns = terms.table + terms.columns
        rises = self._first_rises * np.exp(columns[: len(self._numbers), None] + terms.pieces)
        heights = self._first_height * np.exp(columns[self._column_of_category] + terms.categories)
        return rises, heights

    def learned(self, terms: Terms) -> Learned:
        """Give the warp and the C that some terms stand for."""
        rises, heights = self._warp(terms)
        feature_rises = self._curves.rises
        feature_rises[self._category_features] = heights
        curves = self._curves.with_rises(feature_rises).with_pieces(self._numbers, rises)
        signal, noise = np.exp(terms.variances)
        return Learned(curves, signal / (2 * (noise + LEAST_NOISE * signal)))

    def gradient(self, terms: Terms, batch: Array) -> Terms:
        """Give the gradient of the logarithm of a batch's evidence."""
        rises, category_heights = self._warp(terms)
        signal, noise = np.exp(terms.variances)
        n_numbers, n_pieces = rises.shape

        # Warp the batch. A number lies a fraction of the way along one of its column's pieces.
        positions = self._positions.curved(self._head[batch].take(self._numbers, axis=1)).T
        pieces = positions.clip(0, n_pieces - 1).astype(np.intp)
        fractions = positions - pieces
        pieces += n_pieces * np.arange(n_numbers)[:, None]
        starts = np.cumsum(rises, axis=1) - rises
        codes = self._codes[batch].T
        columns = (
            starts.take(pieces) + rises.take(pieces) * fractions,
            category_heights[codes],
            codes,
        )
        heights = Heights(*map(self._padded, columns))

        # Find how the evidence changes with each value of A.
        size = len(batch)
        kernel = aligned_empty(size * padded(size), self._dtype).reshape(size, -1)
        fill_laplacian(heights, signal, kernel)
        weights = self._rows.weights_or_ones[batch]
        noises = noise * np.minimum(weights.mean() / weights, 1e6)
        diagonal = np.diag_indices(size)
        kernel[diagonal] = signal * (1 + LEAST_NOISE) + noises
        by_value = _gradient_by_matrix(kernel[:, :size], self._rows.labels[batch])
        by_noise = by_value.diagonal() @ noises

        # Follow that back to the distances, the heights and the terms.
        kernel[diagonal] = signal * (1 + LEAST_NOISE)
        kernel[:, :size] *= by_value
        kernel[:, size:] = 0
        by_signal = kernel.sum()
        slopes: Array = np.empty((self.n_columns, size), self._dtype)
        add_up_slopes(heights, kernel, slopes)
        by_height = -2.0 * slopes  # Each distance is in A twice.

        by_number = by_height[:n_numbers]
        within = np.bincount(pieces.ravel(), by_number.ravel(), rises.size).reshape(rises.shape)
        partly = np.bincount(pieces.ravel(), (by_number * fractions).ravel(), rises.size)
        beyond = within.sum(axis=1, keepdims=True) - within.cumsum(axis=1)
        by_piece = rises * (beyond + partly.reshape(rises.shape))
        totals = np.bincount(codes.ravel(), by_height[n_numbers:].ravel(), len(category_heights))
        by_category = category_heights * totals
        by_column = np.zeros(self.n_columns)
        by_column[:n_numbers] = by_piece.sum(axis=1)
        np.add.at(by_column, self._column_of_category, by_category)
        by_table = by_column.sum(keepdims=True)
        return Terms(by_table, by_column, by_piece, by_category, np.array([by_signal, by_noise]))

    def _padded(self, columns: Array) -> Array:
        out: Array = np.zeros((len(columns), padded(columns.shape[1])), self._dtype)
        out[:, : columns.shape[1]] = columns
        return out


def _category_codes(X: Matrix, layout: Layout) -> Array:
    """Give each row's category in each text column, numbered through all of those columns."""
    sizes = list(map(len, layout.categories))
    if not sizes:
        return np.empty((X.shape[0], 0), np.intp)
    places = np.concatenate(layout.categories), np.repeat(np.arange(len(sizes)), sizes)
    numbering = sp.csr_array((np.arange(sum(sizes), dtype=float), places), (X.shape[1], len(sizes)))
    codes = X @ numbering
    return np.asarray(codes.toarray() if sp.issparse(codes) else codes, np.intp)


def _gradient_by_matrix(A: Array, labels: Array) -> Array:
    """Give the gradient of the evidence by A, for standardised one-hot targets and a free bias."""
    targets = (labels[:, None] == np.unique(labels)).astype(A.dtype)
    n_classes = targets.shape[1]
    targets -= targets.mean(axis=0)
    targets /= np.sqrt(np.mean(targets**2) * n_classes)  # so that α·αᵀ is their mean

    # A free bias takes v·vᵀ from the inverse.
    inverse = inverse_of(A)
    sums = inverse.sum(axis=1, keepdims=True)
    v = sums / np.sqrt(sums.sum())
    alpha = inverse @ targets - v * (v.T @ targets)
    both = np.hstack([alpha, v])
    gradient = both @ both.T.copy()
    gradient -= inverse
    gradient *= min(n_classes - 1, MOST_TARGETS) / 2
    return np.asarray(gradient)


def _effort(n_rows: int, n_classes: int, layout: Layout) -> tuple[int, int]:
    """Choose the size of a batch, and the number of steps."""
    n_numbers = layout.first_word - sum(map(len, layout.categories))
    if n_numbers > WIDE:
        return LEAST_BATCH, FEW_STEPS
    size = np.clip(max(BATCH_SHARE * n_rows, CLASS_ROWS * n_classes), LEAST_BATCH, MOST_BATCH)
    return int(size), MANY_STEPS if n_rows > FEW_ROWS else FEW_STEPS


def _batch_worths(labels: Array, batch_labels: Array) -> tuple[float, ...]:
    """Count, for each kind of term, the batches that all the rows are worth.

    The rows of a rare class come back in batch after batch. Counted each time, they would teach
    the categories' own terms their very labels. So for those, the rare classes limit the count.
    """
    in_batch = np.bincount(batch_labels)
    n_batches = len(labels) / len(batch_labels)
    n_distinct = len(batch_labels) / np.sum(in_batch**2 / np.bincount(labels).clip(1))
    return n_batches, n_batches, n_batches, n_distinct, n_batches


def learn_warp(
    rows: Rows, own: Array, layout: Layout, check_time: Callable[[], None] = lambda: None
) -> Learned:
    """Raise the evidence of the rows `own`, times the priors, by Adam.

    `check_time` may end that with an error.
    """
    size, n_steps = _effort(len(own), len(rows.classes), layout)
    drawn = list(islice(balanced_batches(rows.labels, size, own), n_steps))
    worths = _batch_worths(rows.labels[own], rows.labels[drawn[0]])
    used, batches = np.unique(drawn, return_inverse=True)
    typical = stratified_sample(rows.labels, KNOT_ROWS, among=own)
    evidence = Evidence(rows.take(used), first_curves(rows.X[typical], layout, by_rank), layout)

    terms = evidence.first_terms()
    means = evidence.first_terms()
    squares = evidence.first_terms()
    with one_blas_thread:
        for step, batch in enumerate(batches, 1):
            check_time()
            gradient = evidence.gradient(terms, batch)
            rate = RATE * min(1, 2 * (n_steps + 1 - step) / n_steps)
            for kind, term in enumerate(terms):
                slope = worths[kind] * gradient[kind] - term / PRIOR_DEVIATIONS[kind] ** 2
                mean, square = means[kind], squares[kind]
                mean += (1 - MOMENTUM) * (slope - mean)
                square += (1 - SQUARES_MOMENTUM) * (slope**2 - square)
                spread = np.sqrt(square / (1 - SQUARES_MOMENTUM**step)) + 1e-8
                term += rate * mean / (1 - MOMENTUM**step) / spread
    return evidence.learned(terms)


def for_new_classes(curves: Curves, rows: Rows, layout: Layout) -> Curves:
    """Blend a warp that never saw some of the rows' classes with the evidence of them all.

    It may have flattened the very columns that tell those classes apart.
    """
    if not layout.first_word:
        return curves
    learned = learn_warp(rows, np.flatnonzero(rows.weights_or_ones), layout).curves
    old, new = (
        mean_distances(it, rows.X, ABSOLUTE_DISTANCE, layout)[0] for it in (curves, learned)
    )
    learned = learned.with_rises(learned.rises * (old / new if new else 1))
    factors = np.where(curves.features < layout.first_word, learned.factors, curves.factors)
    return averaged([curves, replace(learned, factors=factors)], rows.X)
