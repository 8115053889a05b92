"""The trained model as plain arrays. It is what is pickled, saved and exported."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.functions import PRECOMPUTED, Kernel
from duelsvm.core.machine.scorer import Scorer


@dataclass(frozen=True, eq=False)
class Machine:
    """PackedPlanes ``f(x) = Σ coefficient · K(vector, x) + bias``, one or two for each duel.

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

    @classmethod
    def of_scores(cls, n_duels: int) -> "Machine":
        """Make the machine whose input already is the duels' scores."""
        return cls(
            Kernel(PRECOMPUTED),
            np.empty((0, 0)),
            np.arange(n_duels),
            sp.eye_array(n_duels, format="csr"),
            np.zeros(n_duels),
            np.empty(0),
        )

    @property
    def n_duels(self) -> int:
        """Count the duels."""
        return len(self.biases) // (2 if len(self.scales) else 1)

    @cached_property
    def exact(self) -> Scorer:
        """Lay the machine out for evaluation in float64."""
        return Scorer(self, np.float64)

    @cached_property
    def quick(self) -> Scorer:
        """Lay the machine out for float32 if few rows will then need redoing."""
        return Scorer.in_float32(self) or self.exact

    def __getstate__(self) -> dict[str, Any]:
        """Leave the layouts out: they are quickly made again."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
