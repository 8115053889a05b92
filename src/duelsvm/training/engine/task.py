"""A task: duels to solve, with the data that they need."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix, spans, starts_of
from duelsvm.core.kernels.kernel import Kernel
from duelsvm.core.kernels.precision import Prepared
from duelsvm.core.solver.linear.solving import LinearMethod
from duelsvm.lazy import computed_once
from duelsvm.learners.planes import N_PLANES
from duelsvm.strategies.duels import Duels
from duelsvm.training.engine.records import NONE, TaskArrays


class BatchResult(NamedTuple):
    """Results for some duels: the reports, and for each output its CSR matrix's three arrays."""

    duels: Array
    plane_reports: Array
    duel_reports: Array
    lengths: Array
    members: list[Array]
    coefficients: list[Array]
    beaten: tuple[Array, ...]
    """The (outputs, members) of watched rows that lost a duel."""


class Origin(NamedTuple):
    """A narrowed task's duels and members, as those of the whole task."""

    duels: Array
    members: Array

    def restore(self, part: BatchResult) -> BatchResult:
        """Put a narrowed task's result in the whole task's numbering."""
        return part._replace(
            duels=self.duels[part.duels],
            members=[self.members.astype(np.int32)[local] for local in part.members],
            beaten=(part.beaten[0], self.members[part.beaten[1]]),
        )


@dataclass(frozen=True, eq=False)
class Task:
    """Duels, and all that it takes to solve them."""

    kernel: Kernel
    data: Prepared
    dtype: Any
    linear_method: LinearMethod
    work: TaskArrays
    duels: Duels
    c_factors: Array
    given: Matrix | None
    """Coefficients to start from, as CSR (planes, members)."""

    @computed_once
    def n_planes(self) -> int:
        """Count the planes of each duel."""
        return int(N_PLANES[self.work.variants["learner"]["kind"][0] - 1])

    @computed_once
    def n_outputs(self) -> int:
        """Count the variants whose planes are kept."""
        return int(self.work.variants["output"].max()) + 1

    @computed_once
    def watches_rows(self) -> bool:
        """Tell whether any variant, other than a fold, has held-out rows."""
        variants = self.work.variants
        return bool(((variants["counts"] != NONE) & (variants["held_out"] != NONE)).any())

    def duel_sizes(self) -> Array:
        """Count each duel's rows."""
        return self.duels.add_up(np.diff(self.work.class_starts))

    def given_for(self, duels: Array) -> Matrix | None:
        """Select the starting coefficients of some duels."""
        planes = (duels[:, None] * self.n_planes + np.arange(self.n_planes)).ravel()
        return None if self.given is None else self.given[planes]

    def narrowed(self, chosen: Array) -> tuple["Task", Origin]:
        """Cut down to some duels and the members of their classes. The caller provides their X."""
        duels, work = self.duels.take(chosen), self.work
        classes = np.unique(duels.classes)
        kept = spans(work.class_starts, classes)
        rows, sizes = work.members[kept], np.zeros(len(work.class_starts) - 1, np.int64)
        sizes[classes] = np.diff(work.class_starts)[classes]
        given = self.given_for(chosen)
        task = Task(
            self.kernel,
            self.data._replace(X=None, diagonal=self.data.diagonal[rows]),
            self.dtype,
            self.linear_method,
            work._replace(
                members=np.arange(len(rows)),
                class_starts=starts_of(sizes),
                weights=work.weights.take(kept, axis=1),
            ),
            duels,
            self.c_factors[:, chosen],
            None if given is None else sp.csr_array(given[:, kept]),
        )
        return task, Origin(chosen, kept)
