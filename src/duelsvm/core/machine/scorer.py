"""A machine laid out for fast evaluation in one float type."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix, aligned_empty, plain
from duelsvm.core.kernels.functions import (
    PRECOMPUTED,
    Kernel,
    function_of,
    is_precomputed,
    relation_of,
)
from duelsvm.core.kernels.layout import as_points, densified, panel_of, vocabulary_of
from duelsvm.core.kernels.points import DENSE, Points, padded
from duelsvm.core.kernels.precision import Prepared, prepare
from duelsvm.core.machine.scoring import (
    Expansion,
    PackedPlanes,
    Scoreboard,
    fill_blocks,
    find_blocks,
    new_scoreboard,
    score_all,
)
from duelsvm.native.calling import Bound
from duelsvm.native.memory import Spares
from duelsvm.native.vectors import VECTOR_BYTES

# The numbers that make up a trained model.


@dataclass(frozen=True, eq=False)
class MachineArrays:
    """Planes ``f(x) = Σ coefficient · K(vector, x) + bias``, one or two for each duel.

    A duel with one plane scores ``f``; with two, ``|f₂|·scale₂ - |f₁|·scale₁``. A positive score
    is a win for its first side.
    """

    kernel: Kernel
    vectors: Matrix
    """The distinct support vectors; no rows when the kernel is precomputed."""
    support: Array
    """Each one's training row, which is also its column in a precomputed kernel."""
    coefficients: Matrix
    """CSR, (planes, support vectors)."""
    biases: Array
    scales: Array
    """One for each plane when duels have two; otherwise empty."""

    @property
    def n_duels(self) -> int:
        """Count the duels."""
        return len(self.biases) // (2 if len(self.scales) else 1)


SAFETY = 4  # times the typical error of a kernel value, for a bound that is never reached
MAX_QUICK_ERROR = 0.05  # beyond this, too many scores are close calls for float32 to pay
SCORES_AT_ONCE = 2**21
MANY_PLANES = 100  # With fewer, computing them all for a tile of rows is quicker.
NORMALS_GROWTH = 4  # times the machine's own size, which its planes' w may take
NORMALS_COST = 32  # A row plays about 3·√planes duels, each as slow as memory.
NORMALS_NOISE = 1e-10  # of the largest feature: far more than another order of adding can change
# A panel is read again for each boardful, which the fewer features it has, the less matters.
BOARD_ROWS, WIDE_BOARD_ROWS, WIDE = 8, 64, 48


def _planes(machine: MachineArrays, coefficients: Matrix, dtype: Any, noise: float) -> PackedPlanes:
    step = VECTOR_BYTES // np.dtype(dtype).itemsize
    indptr, indices = plain(coefficients.indptr, np.int64), plain(coefficients.indices, np.int32)
    starts, columns = np.empty(len(indptr), np.int64), np.empty(len(indices), np.uint32)
    find_blocks(indptr, indices, step, starts, columns)
    blocks = aligned_empty(starts[-1] * step, dtype)
    blocks.fill(0)
    biases, scales = plain(machine.biases, np.float64), plain(machine.scales, np.float64)
    errors = np.zeros(machine.n_duels)
    # Only if the kernel decays is its largest value that of the nearest vector.
    has_pulls = function_of(machine.kernel).decays and not len(scales)
    pulls = np.zeros(coefficients.shape[1] * has_pulls, int)
    columns = columns[: starts[-1]].copy()
    planes = PackedPlanes(starts, columns, blocks, biases, scales, errors, pulls)
    fill_blocks(
        indptr, indices, plain(coefficients.data, np.float64), step, planes, np.zeros(len(pulls))
    )
    errors *= SAFETY * noise
    return planes


class Scorer:
    """Evaluates a machine's duels on rows. Threads may share one."""

    def __init__(
        self, machine: MachineArrays, dtype: Any, prepared: Prepared | None = None, noise: float = 0
    ) -> None:
        kernel, coefficients, vectors = machine.kernel, machine.coefficients, machine.vectors
        self.dtype, self.is_precomputed = dtype, is_precomputed(kernel)
        self.relation = relation_of(kernel)
        if function_of(kernel).is_linear and len(machine.biases) < vectors.shape[0]:
            # A linear plane is a single vector, w.
            vectors = coefficients @ vectors
            coefficients = sp.eye_array(len(machine.biases), format="csr")
        self.centre, self.vocabulary, self.is_sparse = None, None, False
        self.by_dots = False
        if self.is_precomputed:
            points, rows = as_points(np.empty((0, 0)), dtype, lookup=True), machine.support
        else:
            prepared = prepared or prepare(densified(vectors), kernel)
            self.centre, self.vocabulary = prepared.centre, vocabulary_of(prepared.X)
            self.is_sparse = sp.issparse(prepared.X)
            self.by_dots = prepared.by_dots
            points = as_points(
                prepared.X,
                dtype,
                self.centre,
                relation=self.relation,
                by_dots=self.by_dots,
                vocabulary=self.vocabulary,
            )
            rows = np.arange(vectors.shape[0])
        self.expansion = Expansion(kernel, panel_of(points, rows), padded(len(rows)))
        noise = prepared.noise if prepared and dtype == np.float32 else noise
        self.planes = _planes(machine, coefficients, dtype, noise)
        is_wide = points.layout == DENSE and points.width >= WIDE
        self._board_rows = WIDE_BOARD_ROWS if is_wide else BOARD_ROWS
        self._spare_loops: Spares[Bound] = Spares()
        self.cost = len(points.values) + 16 * len(rows) + 64
        """Roughly the multiplications that one row's kernel values take."""

    @classmethod
    def in_float32(cls, machine: MachineArrays) -> Scorer | None:
        """Lay a machine out in float32, if its error has a small bound that holds for any row."""
        if not function_of(machine.kernel).decays:
            return None
        if sp.issparse(vectors := densified(machine.vectors)):
            return None
        prepared = prepare(vectors, machine.kernel)
        if not prepared.noise < MAX_QUICK_ERROR:
            return None
        scorer = cls(machine, np.float32, prepared)
        return scorer if scorer.planes.errors.mean() < MAX_QUICK_ERROR else None

    @classmethod
    def by_normals(cls, machine: MachineArrays) -> Scorer | None:
        """Lay many linear planes out so that only the duels played are computed.

        A row is taken for its own kernel values, and each plane's w for its coefficients.
        """
        if not function_of(machine.kernel).is_linear or len(machine.biases) < MANY_PLANES:
            return None
        vectors, coefficients = densified(machine.vectors), machine.coefficients
        size = len(machine.biases) * vectors.shape[1]
        if sp.issparse(vectors) or size > NORMALS_GROWTH * (vectors.size + coefficients.nnz):
            return None
        normals = MachineArrays(
            Kernel(PRECOMPUTED.number),
            np.empty((0, 0)),
            np.arange(vectors.shape[1]),
            sp.csr_array(coefficients @ vectors),
            machine.biases,
            machine.scales,
        )
        scorer = cls(normals, np.float64, noise=NORMALS_NOISE * np.abs(vectors).max(initial=0))
        scorer.cost += int(NORMALS_COST * vectors.shape[1] * np.sqrt(len(machine.biases)))
        return scorer

    def points(self, X: Matrix) -> Points:
        """Bring rows into the support vectors' layout and frame."""
        if self.is_sparse:
            X = sp.csr_array(X, dtype=np.float64)
        elif not isinstance(X, np.ndarray):
            X = X.toarray()
        return as_points(
            X,
            self.dtype,
            self.centre,
            relation=self.relation,
            lookup=self.is_precomputed,
            by_dots=self.by_dots,
            vocabulary=self.vocabulary,
        )

    def scoreboard(self, n_rows: int | None = None) -> Scoreboard:
        """Allocate what one thread needs to evaluate rows, `n_rows` or a boardful at a time."""
        return new_scoreboard(self.planes, self.expansion.stride, n_rows or self._board_rows)

    @property
    def rows_at_once(self) -> int:
        """Give the most rows whose scores to hold at once."""
        return max(4, SCORES_AT_ONCE // len(self.planes.errors))

    def in_chunks(self, rows: Array) -> list[Array]:
        """Split some row numbers so that their scores never take much memory."""
        return [rows[at : at + self.rows_at_once] for at in range(0, len(rows), self.rows_at_once)]

    def scores(self, X: Matrix) -> Array:
        """Score every duel for every row."""
        scores = np.empty((X.shape[0], len(self.planes.errors)))
        if len(scores):
            loop = self._spare_loops.take() or score_all.bind(self.scoreboard(), self.expansion)
            loop(self.points(X), scores)
            self._spare_loops.give_back(loop)
        return scores
