"""All that a fitted model knows, apart from its parameters.

To derive a model, change some parts::

    smaller = assemble(model, replace(fitted_of(model), machine=..., n_support=...))
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.functions import is_precomputed
from duelsvm.core.machine.model import Machine
from duelsvm.lazy import computed_once
from duelsvm.strategies.referee import Referee
from duelsvm.training.probabilities import Calibration

UNKNOWN = -1


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedDuels:
    """Trained duels, whoever fought them, and the strategy that plays them."""

    classes: Array
    machine: Machine
    referee: Referee
    pair_errors: dict[str, Array] = field(default_factory=dict)
    """Those of the three estimates that are known, with a value for each pair."""
    calibration: Calibration | None = None
    feature_names: Array | None = None
    costs: Array | None = None
    """What missing each class costs. With them, the probabilities choose the answer."""

    @property
    def svms(self) -> list["Parts"]:
        """List the package's own SVMs in the model: none, since other classifiers fight."""
        return []


@dataclass(frozen=True, eq=False, kw_only=True)
class Parts(FittedDuels):
    """A fitted SVM. Models share these arrays, so replace them and do not edit them."""

    n_support: Array
    """How many of the machine's vectors each class has. They lie class by class."""
    shape_fit: tuple[int, ...]
    """The shape of the training data, whose width is that of the rows to predict."""
    class_weight: Array
    n_iter: Array
    fit_status: int = 0
    training_rows: Any = None
    """What a callable kernel is evaluated against."""
    first_index: int = 1
    """The number of the first feature, in a model that was read from LIBSVM."""
    is_compressed: bool = False
    """Whether the vectors are a basis that all duels share, and not training rows."""
    class_sizes: Array | None = None
    """Each class's training rows, or `UNKNOWN`. Models of 0.1 and 0.2 have none."""

    @property
    def sizes(self) -> Array:
        """Give each class's training rows, or `UNKNOWN`."""
        return np.full(len(self.classes), UNKNOWN) if self.class_sizes is None else self.class_sizes

    @property
    def n_rows(self) -> int:
        """Count the rows of its classes. `shape_fit` numbers the rows of removed ones too."""
        return int(self.shape_fit[0] if UNKNOWN in self.sizes else self.sizes.sum())

    @property
    def svms(self) -> list["Parts"]:
        """List the SVMs that make up the model."""
        return [self]

    @property
    def has_spare_column(self) -> bool:
        """Tell whether the vectors have the extra column that lets rows be of any width."""
        return bool(self.machine.vectors.shape[1] > self.shape_fit[-1])

    @property
    def planes_per_duel(self) -> int:
        """Count the planes of each duel."""
        return 2 if len(self.machine.scales) else 1

    @property
    def sign(self) -> float:
        """Give -1 for a single plane, which scikit-learn makes positive for the second class."""
        return -1.0 if len(self.classes) == 2 and len(self.machine.biases) == 1 else 1.0

    @computed_once
    def dual_coef(self) -> Matrix:
        """Give the support vectors' coefficients, as scikit-learn lays them out if it can."""
        if not self.referee.family.is_pairwise or self.planes_per_duel > 1 or self.is_compressed:
            return self.sign * self.machine.coefficients
        layout = libsvm_layout(self.machine, self.n_support)
        layout *= self.sign
        return sp.csr_array(layout) if sp.issparse(self.machine.vectors) else layout

    @computed_once
    def normals(self) -> Matrix:
        """Give each linear plane's w, read-only, since prediction would not see a change."""
        normals = self.sign * (self.machine.coefficients @ self.machine.vectors)
        (normals.data if sp.issparse(normals) else normals).flags.writeable = False
        return normals

    def check(self, planes_per_duel: int, may_have_spare_column: bool) -> None:
        """Compare the parts' sizes, since compiled code has no bounds checks."""
        machine, referee = self.machine, self.referee
        n_planes, n_vectors = referee.n_duels * planes_per_duel, len(machine.support)
        shape = (0, 0)
        if not is_precomputed(machine.kernel):
            shape = n_vectors, self.shape_fit[1] + (may_have_spare_column and self.has_spare_column)
        sizes = {
            "classes": [
                referee.n_classes,
                *map(len, (self.classes, self.n_support, self.class_weight)),
            ],
            "duels": [machine.n_duels, referee.n_duels, *map(len, self.pair_errors.values())],
            "planes": [
                n_planes,
                machine.coefficients.shape[0],
                len(machine.biases),
                len(self.n_iter),
            ],
            "support vectors": [n_vectors, machine.coefficients.shape[1], self.n_support.sum()],
            "vectors": [shape[0], machine.vectors.shape[0]],
            "features": [shape[1], machine.vectors.shape[1]],
        }
        for what, counts in sizes.items():
            if len(set(counts)) > 1:
                raise ValueError(f"The model's parts disagree on the number of {what}.")


def libsvm_layout(machine: Machine, n_support: Array) -> Array:
    """Lay pairs' coefficients out as (classes - 1, support vectors): a row for each opponent."""
    n_classes, planes = len(n_support), machine.coefficients
    both = np.add(*np.triu_indices(n_classes, 1)).astype(np.int32)
    own = np.repeat(np.arange(n_classes, dtype=np.int32), n_support)[planes.indices]
    opponent = np.repeat(both, np.diff(planes.indptr)) - own
    layout = np.zeros((n_classes - 1, planes.shape[1]))
    layout[opponent - (opponent > own), planes.indices] = planes.data
    return layout
