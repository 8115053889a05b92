"""The trained model as plain arrays. It is what is pickled, saved and exported."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels import functions
from duelsvm.core.kernels.functions import PRECOMPUTED, SQUARED_DISTANCE, UNMAPPED, Kernel
from duelsvm.core.kernels.layout import shifted, squared_norms
from duelsvm.core.kernels.precision import Prepared
from duelsvm.core.machine.guessing import Guesser
from duelsvm.core.machine.scorer import MachineArrays, Scorer
from duelsvm.lazy import computed_once

N_SPREAD, N_FARTHEST = 96, 32  # the vectors at which a plane's rounding is measured
MARGIN = 2  # for the rest: the worst of a million normal errors is twice that of a hundred


@dataclass(frozen=True, eq=False)
class Machine(MachineArrays):
    """The arrays, and their layouts for evaluation, each made when it is first needed."""

    @classmethod
    def of_scores(cls, n_duels: int) -> "Machine":
        """Make the machine whose input already is the duels' scores."""
        return cls(
            Kernel(PRECOMPUTED.number),
            np.empty((0, 0)),
            np.arange(n_duels),
            sp.eye_array(n_duels, format="csr"),
            np.zeros(n_duels),
            np.empty(0),
        )

    @classmethod
    def of_kernel(cls, kernel: Kernel, points: Matrix) -> "Machine":
        """Make the machine whose scores are a row's kernel values with some points."""
        return replace(cls.of_scores(points.shape[0]), kernel=kernel, vectors=points)

    @classmethod
    def of_distances(cls, points: Matrix) -> "Machine":
        """Make the machine whose scores are a row's squared distances from some points."""
        return cls.of_kernel(UNMAPPED[SQUARED_DISTANCE], points)

    @staticmethod
    def stacked(machines: Sequence["Machine"], X: Matrix, labels: Array) -> "Machine":
        """Join the duels of machines that share a kernel, and were trained on the same rows."""
        used = np.unique(np.concatenate([machine.support for machine in machines]))
        support = used[np.argsort(labels[used], kind="stable")]  # as each of them has its own
        column_of = np.zeros(len(labels), np.int32)
        column_of[support] = np.arange(len(support))
        blocks = []
        for machine in machines:
            planes = machine.coefficients
            columns = column_of[machine.support][planes.indices]
            shape = planes.shape[0], len(support)
            blocks.append(sp.csr_array((planes.data, columns, planes.indptr), shape))
        return replace(
            machines[0],
            vectors=X[support],
            support=support,
            coefficients=sp.vstack(blocks, format="csr").sorted_indices(),
            biases=np.concatenate([machine.biases for machine in machines]),
            scales=np.concatenate([machine.scales for machine in machines]),
        )

    @computed_once
    def exact(self) -> Scorer:
        """Lay the machine out for evaluation in float64."""
        return Scorer(self, np.float64)

    @computed_once
    def quick(self) -> Scorer:
        """Lay the machine out for deciding rows, of which a few may then need redoing."""
        return Scorer.in_float32(self) or Scorer.by_normals(self) or self.exact

    @computed_once
    def guesser(self) -> Guesser | None:
        """Lay a machine of pairs out for guessing, if its scores' rounding has a bound."""
        if len(self.scales) or not self.coefficients.nnz or self.quick.is_sparse:
            return None
        quick = self.quick
        if functions.function_of(self.kernel).decays:
            return Guesser(self, quick, quick)
        return None if quick is self.exact else Guesser(self, quick, self.exact)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is derived: it holds addresses, and is quickly made again."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


def measure_rounding(kernel: Kernel, data: Prepared, rows: Array, coefficients: Array) -> float:
    """Estimate the largest float32 error of a plane at its own vectors, which are the given rows.

    This is for where a bound would be far too wide, as one outlier makes it.
    """
    vectors = data.X[rows]
    # Those far from the centre lose most digits.
    farthest = np.argsort(squared_norms(shifted(vectors, data.centre)))[-N_FARTHEST:]
    probes = np.union1d(farthest, np.linspace(0, len(rows) - 1, N_SPREAD).astype(int))
    machine = Machine.of_kernel(kernel, vectors)
    rough = Scorer(machine, np.float32, data._replace(X=vectors))
    exact = Scorer(machine, np.float64, data._replace(X=vectors))
    errors = []
    for chunk in exact.in_chunks(probes):
        differences = rough.scores(vectors[chunk]) - exact.scores(vectors[chunk])
        errors.append(np.einsum("ij,j->i", differences, coefficients))
    return MARGIN * float(np.abs(np.concatenate(errors)).max())
