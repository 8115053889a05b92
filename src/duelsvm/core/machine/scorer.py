"""The arrays of a trained model, and their layout for fast evaluation in one float type.

A `Scorer` packs the support vectors as a panel and the coefficients as blocks, which the compiled
loops of `scoring.py` read. It brings rows into the same layout, centre and float type.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix, aligned_empty, plain
from duelsvm.core.kernels import functions
from duelsvm.core.kernels.functions import PRECOMPUTED, Kernel, function_of
from duelsvm.core.kernels.layout import as_points, densified, panel_of, shifted, vocabulary_of
from duelsvm.core.kernels.points import DENSE, Points, padded
from duelsvm.core.kernels.precision import Prepared, prepare
from duelsvm.core.machine import scoring
from duelsvm.core.machine.scoring import Expansion, PackedPlanes, Scoreboard
from duelsvm.native.calling import Bound
from duelsvm.native.memory import Spares
from duelsvm.native.vectors import VECTOR_BYTES

SAFETY = 4  # times the typical error of a kernel value, for a bound that is never reached
MAX_QUICK_ERROR = 0.05  # beyond this, too many scores are close calls for float32 to pay
SCORES_AT_ONCE = 2**21
MANY_PLANES = 100  # With fewer, computing them all for a tile of rows is quicker.
NORMALS_GROWTH = 4  # times the machine's own size, which its planes' w may take
NORMALS_COST = 32  # A row plays about 3·√planes duels, each as slow as memory.
NORMALS_NOISE = 1e-10  # of the largest feature: far more than another order of adding can change
# The rows on a scoreboard. The panel is read once for each such group, so wide rows come in more.
BOARD_ROWS, WIDE_BOARD_ROWS, WIDE = 8, 64, 48


@dataclass(frozen=True, eq=False)
class MachineArrays:
    """Planes ``f(x) = Σ coefficient · K(vector, x) + bias``, one or two for each duel.

    A duel with one plane scores ``f``; with two, ``|f₂|·scale₂ - |f₁|·scale₁``. A positive score
    is a win for its first side.
    """

    kernel: Kernel
    vectors: Matrix  # the distinct support vectors; no rows when the kernel is precomputed
    support: Array  # each one's training row, which is also its column in a precomputed kernel
    coefficients: Matrix  # CSR, (planes, support vectors)
    biases: Array
    scales: Array  # one for each plane when duels have two; otherwise empty
    centre: Array | None = None  # of a linear machine's rows, if they lie far from the origin

    @property
    def centred_vectors(self) -> Matrix:
        """Give the vectors to compute with: less the centre, if there is one.

        A plane's coefficients add up to 0, so its w and its scores are the same with these. But
        the sum over far vectors would cancel, and a far row would multiply the error that is left.
        """
        return shifted(self.vectors, self.centre)

    @property
    def n_duels(self) -> int:
        """Count the duels."""
        return len(self.biases) // (2 if len(self.scales) else 1)


def _pack_planes(
    machine: MachineArrays, coefficients: Matrix, dtype: type, noise: float
) -> PackedPlanes:
    """Pack CSR coefficients, and bound each duel's error from a kernel value's `noise`."""
    step = VECTOR_BYTES // np.dtype(dtype).itemsize
    indptr = plain(coefficients.indptr, np.int64)
    indices = plain(coefficients.indices, np.int32)
    starts = np.empty(len(indptr), np.int64)
    columns = np.empty(len(indices), np.uint32)
    scoring.find_blocks(indptr, indices, step, starts, columns)

    # Only if the kernel decays is its largest value that of the nearest vector.
    has_sides = function_of(machine.kernel).decays and not len(machine.scales)
    n_sides = coefficients.shape[1] if has_sides else 0
    planes = PackedPlanes(
        starts,
        columns=columns[: starts[-1]].copy(),
        coefficients=aligned_empty(starts[-1] * step, dtype),
        biases=plain(machine.biases, np.float64),
        scales=plain(machine.scales, np.float64),
        errors=np.zeros(machine.n_duels),
        sides=np.zeros(n_sides, np.int64),
    )
    planes.coefficients.fill(0)
    values = plain(coefficients.data, np.float64)
    scoring.fill_blocks(indptr, indices, values, step, planes, np.zeros(n_sides))
    planes.errors[:] *= SAFETY * noise
    return planes


class Scorer:
    """Evaluates a machine's duels on rows. Threads may share one.

    `prepared` is what `prepare` gave for the vectors, if that is at hand. In float32 it also says a
    kernel value's typical error, which is otherwise `noise`.
    """

    def __init__(
        self,
        machine: MachineArrays,
        dtype: type,
        prepared: Prepared | None = None,
        noise: float = 0,
    ) -> None:
        kernel = machine.kernel
        coefficients = machine.coefficients
        vectors = machine.centred_vectors
        self.dtype = dtype
        self.is_precomputed = functions.is_precomputed(kernel)
        self.relation = functions.relation_of(kernel)
        if function_of(kernel).is_linear and len(machine.biases) < vectors.shape[0]:
            # A linear plane is a single vector, w.
            vectors = coefficients @ vectors
            coefficients = sp.eye_array(len(machine.biases), format="csr")

        self.centre = self.vocabulary = None
        self.is_sparse = self.by_dots = False
        if self.is_precomputed:
            points = as_points(np.empty((0, 0)), dtype, lookup=True)
            rows = machine.support
        else:
            prepared = prepared or prepare(densified(vectors), kernel)
            self.centre = prepared.centre
            self.vocabulary = vocabulary_of(prepared.X)
            self.is_sparse = sp.issparse(prepared.X)
            self.by_dots = prepared.by_dots
            points = self.points(prepared.X)
            rows = np.arange(vectors.shape[0])

        self.expansion = Expansion(kernel, panel_of(points, rows), padded(len(rows)))
        noise = prepared.noise if prepared and dtype == np.float32 else noise
        self.planes = _pack_planes(machine, coefficients, dtype, noise)
        is_wide = points.layout == DENSE and points.width >= WIDE
        self._board_rows = WIDE_BOARD_ROWS if is_wide else BOARD_ROWS
        self._spares: Spares[Bound] = Spares()
        self.cost = len(points.values) + 16 * len(rows) + 64  # multiplications for a row, roughly

    @classmethod
    def in_float32(cls, machine: MachineArrays) -> Scorer | None:
        """Lay a machine out in float32, if its error has a small bound that holds for any row."""
        if not function_of(machine.kernel).decays:
            return None
        vectors = densified(machine.vectors)
        if sp.issparse(vectors):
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
        vectors = densified(machine.vectors)
        coefficients = machine.coefficients
        size = len(machine.biases) * vectors.shape[1]
        if sp.issparse(vectors) or size > NORMALS_GROWTH * (vectors.size + coefficients.nnz):
            return None
        normals = MachineArrays(
            Kernel(PRECOMPUTED.number),
            np.empty((0, 0)),
            np.arange(vectors.shape[1]),
            sp.csr_array(coefficients @ densified(machine.centred_vectors)),
            machine.biases,
            machine.scales,
        )
        scorer = cls(normals, np.float64, noise=NORMALS_NOISE * np.abs(vectors).max(initial=0))
        scorer.cost += int(NORMALS_COST * vectors.shape[1] * np.sqrt(len(machine.biases)))
        return scorer

    def points(self, X: Matrix) -> Points:
        """Bring rows into the support vectors' layout, centre and float type."""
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
        """Allocate what one thread needs to evaluate rows, by default a few at a time."""
        n_rows = n_rows or self._board_rows
        n_duels = len(self.planes.errors)
        return Scoreboard(
            self.planes,
            values=aligned_empty(n_rows * self.expansion.stride, self.dtype),
            rows=np.empty(n_rows, np.uint32),
            offsets=np.empty(n_rows, np.int64),
            scores=np.empty(n_duels),
            is_played=np.zeros(n_duels, np.bool_),
            played=np.empty(n_duels, np.int64),
            state=np.zeros(1, scoring.BOARD_STATE)[0],
        )

    @property
    def rows_at_once(self) -> int:
        """Give the most rows whose scores to hold at once."""
        return max(4, SCORES_AT_ONCE // len(self.planes.errors))

    def in_chunks(self, rows: Array) -> list[Array]:
        """Split some row numbers so that their scores never take much memory."""
        return [rows[at : at + self.rows_at_once] for at in range(0, len(rows), self.rows_at_once)]

    def scores(self, X: Matrix) -> Array:
        """Give the (rows, duels) scores."""
        scores = np.empty((X.shape[0], len(self.planes.errors)))
        if len(scores):
            loop = self._spares.take() or scoring.score_all.bind(self.scoreboard(), self.expansion)
            loop(self.points(X), scores)
            self._spares.give_back(loop)
        return scores
