"""What training gives for a job: its planes, those of its folds, and how they did."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix
from duelsvm.training.task import planes_of


@dataclass(frozen=True, eq=False)
class Planes:
    """Solved planes."""

    coefficients: Matrix  # CSR, of shape (planes, active rows)
    reports: Array  # records of `PLANE_REPORT`, of shape (duels, planes of a duel)

    def take(self, duels: Array) -> "Planes":
        """Select some duels."""
        planes = planes_of(duels, self.reports.shape[1])
        return Planes(self.coefficients[planes], self.reports[duels])

    def renumbered(self, new_columns: Array, n_columns: int) -> "Planes":
        """Move column j to ``new_columns[j]``, which must keep each plane's columns in order."""
        old = self.coefficients
        indices = new_columns.astype(old.indices.dtype)[old.indices]
        moved = sp.csr_array((old.data, indices, old.indptr), shape=(old.shape[0], n_columns))
        return Planes(moved, self.reports)

    @staticmethod
    def join(parts: list["Planes"]) -> "Planes":
        """Put some duels after others."""
        coefficients = sp.vstack([part.coefficients for part in parts], format="csr")
        return Planes(coefficients, np.concatenate([part.reports for part in parts]))


def check_finite(planes: Planes) -> None:
    """Refuse a solution that overflowed."""
    if not (np.isfinite(planes.reports["bias"]) & np.isfinite(planes.reports["size"])).all():
        raise ValueError(
            "The kernel's values overflowed, so the solution is not finite. "
            "Scale the features, or lower gamma or degree."
        )


@dataclass(frozen=True, eq=False)
class Solution:
    """A solved job."""

    members: Array
    """The planes' columns, class by class: all the rows with any weight, or else a basis."""
    planes: Planes
    fold_planes: tuple[Planes, ...]
    support: Array  # each duel's count of support vectors
    mistakes: Array  # each duel's count of held-out rows misclassified, over all folds
    converged: Array  # whether each duel reached the tolerance in all its planes and folds
    beaten: Array | None = None  # the watched rows whose own class lost a duel, or nearly did
    centre: Array | None = None  # as `Machine` has it

    def take(self, duels: Array) -> "Solution":
        """Select some duels."""
        return Solution(
            self.members,
            self.planes.take(duels),
            tuple(planes.take(duels) for planes in self.fold_planes),
            self.support[duels],
            self.mistakes[duels],
            self.converged[duels],
            centre=self.centre,
        )

    @staticmethod
    def merge(parts: list["Solution"], duels: list[Array]) -> "Solution":
        """Put parts together in order, given the numbers of each part's duels."""
        by_fold = zip(*(part.fold_planes for part in parts), strict=True)
        joined = Solution(
            parts[0].members,
            Planes.join([part.planes for part in parts]),
            tuple(Planes.join(list(planes)) for planes in by_fold),
            np.concatenate([part.support for part in parts]),
            np.concatenate([part.mistakes for part in parts]),
            np.concatenate([part.converged for part in parts]),
            centre=parts[-1].centre,
        )
        return joined.take(np.argsort(np.concatenate(duels)))
