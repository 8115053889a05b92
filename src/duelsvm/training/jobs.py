"""What there is to train, and what comes of it."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.functions import Kernel, is_precomputed
from duelsvm.core.machine.model import Machine
from duelsvm.core.solver.outer_loop import StopRule
from duelsvm.learners.planes import Learner
from duelsvm.strategies.strategy import Duels
from duelsvm.training.splits import Fold


class WorkKeys(NamedTuple):
    """Names for a job's arrays. Among jobs trained together, equal keys stand for equal arrays."""

    duels: Hashable
    weights: Hashable
    """Also stands for the counts and the watched rows."""
    folds: Hashable = None
    c_factors: Hashable = None


@dataclass(frozen=True, eq=False)
class Job:
    """The duels of one fit. Jobs with equal keys share the work on those arrays."""

    keys: WorkKeys
    kernel: Kernel
    duels: Duels
    stop_rule: StopRule
    learner: Learner
    weights: Array
    """Each row's factor on C: its sample weight, class weight and membership."""
    counts: Array
    """How many rows each row stands for."""
    c_factors: Array | None = None
    """Each duel's factor on C."""
    folds: tuple[Fold, ...] = ()
    keep_folds: bool = False
    watched: Array | None = None
    """Weights of rows that are not trained on, but whose lost duels are to be noted."""
    pooled_iterations: int = 0
    """For all planes together. Those that reach their limit go on with what is left of it."""
    fold_slack: float = 1.0
    """The folds' tolerance, as a multiple of the fit's. Their key stands for it too."""

    @property
    def main_work(self) -> tuple[Any, ...]:
        """Give a key that two jobs share if all but their folds is the same work."""
        keys = self.keys
        return self.kernel, self.stop_rule, self.learner, keys.duels, keys.weights, keys.c_factors


@dataclass(frozen=True, eq=False)
class Planes:
    """Solved planes: CSR coefficients over the members, and reports by (duel, plane)."""

    coefficients: Matrix
    reports: Array

    def take(self, duels: Array) -> "Planes":
        """Select some duels."""
        per_duel = self.reports.shape[1]
        planes = (duels[:, None] * per_duel + np.arange(per_duel)).ravel()
        return Planes(self.coefficients[planes], self.reports[duels])

    def renumbered(self, new_columns: Array, n_columns: int) -> "Planes":
        """Move the columns, in a way that keeps each plane's in order."""
        old = self.coefficients
        indices = new_columns.astype(old.indices.dtype)[old.indices]
        moved = sp.csr_array((old.data, indices, old.indptr), shape=(old.shape[0], n_columns))
        return Planes(moved, self.reports)

    @staticmethod
    def join(parts: list["Planes"]) -> "Planes":
        """Put some duels after others."""
        coefficients = sp.vstack([part.coefficients for part in parts], format="csr")
        return Planes(coefficients, np.concatenate([part.reports for part in parts]))


@dataclass(frozen=True, eq=False)
class Solution:
    """A solved job."""

    members: Array
    """The row behind each column of the planes: the rows in use, class by class."""
    planes: Planes
    fold_planes: tuple[Planes, ...]
    support: Array
    """Each duel's count of support vectors."""
    mistakes: Array
    """Each duel's count of held-out rows misclassified, over all folds."""
    converged: Array
    """Whether each duel reached the tolerance in all its planes and folds."""
    beaten: Array | None = None
    """The watched rows whose own class lost a duel, or nearly did."""

    def take(self, duels: Array) -> "Solution":
        """Select some duels."""
        return Solution(
            self.members,
            self.planes.take(duels),
            tuple(planes.take(duels) for planes in self.fold_planes),
            self.support[duels],
            self.mistakes[duels],
            self.converged[duels],
        )

    def renumbered(self, new_columns: Array, members: Array) -> "Solution":
        """Express the planes over other members."""
        main, *folds = (
            planes.renumbered(new_columns, len(members))
            for planes in (self.planes, *self.fold_planes)
        )
        return replace(self, members=members, planes=main, fold_planes=tuple(folds))

    @staticmethod
    def merge(parts: list["Solution"], duels: list[Array]) -> "Solution":
        """Put parts together in the order of their duels' numbers."""
        by_fold = zip(*(part.fold_planes for part in parts), strict=True)
        joined = Solution(
            parts[0].members,
            Planes.join([part.planes for part in parts]),
            tuple(Planes.join(list(planes)) for planes in by_fold),
            np.concatenate([part.support for part in parts]),
            np.concatenate([part.mistakes for part in parts]),
            np.concatenate([part.converged for part in parts]),
        )
        return joined.take(np.argsort(np.concatenate(duels)))


def check_finite(planes: Planes) -> None:
    """Refuse a solution that overflowed."""
    if not all(np.isfinite(planes.reports[name]).all() for name in ("bias", "size")):
        raise ValueError(
            "The kernel's values overflowed, so the solution is not finite. "
            "Scale the features, or lower gamma or degree."
        )


def build_machine(X: Matrix, kernel: Kernel, members: Array, planes: Planes) -> Machine:
    """Keep only the rows that some plane uses."""
    check_finite(planes)
    is_used = np.zeros(len(members), np.bool_)
    is_used[planes.coefficients.indices] = True
    support = members[is_used]
    reports = planes.reports
    return Machine(
        kernel,
        np.empty((0, 0)) if is_precomputed(kernel) else X[support],
        support,
        planes.renumbered(np.cumsum(is_used) - 1, len(support)).coefficients,
        reports["bias"].flatten(),
        reports["scale"].flatten() if reports.shape[1] == 2 else np.empty(0),
    )
