"""The numbers that make up a trained model."""

from dataclasses import dataclass

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.kernel import Kernel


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
