"""The trained model as plain arrays. It is what is pickled, saved and exported."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Matrix
from duelsvm.core.kernels.functions import PRECOMPUTED, SQUARED_DISTANCE, Kernel
from duelsvm.core.machine.scorer import Scorer
from duelsvm.core.machine.weights import Weights


@dataclass(frozen=True, eq=False)
class Machine(Weights):
    """The weights, and their layouts for evaluation, each made when it is first needed."""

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

    @classmethod
    def of_kernel(cls, kernel: Kernel, points: Matrix) -> "Machine":
        """Make the machine whose scores are a row's kernel values with some points."""
        return replace(cls.of_scores(points.shape[0]), kernel=kernel, vectors=points)

    @classmethod
    def of_distances(cls, points: Matrix) -> "Machine":
        """Make the machine whose scores are a row's squared distances from some points."""
        return cls.of_kernel(Kernel(SQUARED_DISTANCE), points)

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
