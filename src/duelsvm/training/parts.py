"""All that a fitted model knows, apart from its parameters.

To derive a model, change some parts::

    smaller = assemble(model, replace(model._record, machine=..., n_support=...))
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
    """Trained duels, of any classifier, and the strategy that plays them."""

    classes: Array
    machine: Machine
    referee: Referee
    pair_errors: dict[str, Array] = field(default_factory=dict)
    """Each pair's estimated error, by those of "cv", "support" and "margin" that are known."""
    calibration: Calibration | None = None
    feature_names: Array | None = None
    costs: Array | None = None
    """What missing each class costs. With them, the probabilities choose the answer."""

    @property
    def svms(self) -> list["Parts"]:
        """List the package's own SVMs in the model: none, since its duels are foreign."""
        return []


@dataclass(frozen=True, eq=False, kw_only=True)
class Parts(FittedDuels):
    """A fitted SVM. Models share these arrays, so replace them and do not edit them."""

    n_support: Array  # How many of the machine's vectors each class has. They lie class by class.
    shape_fit: tuple[int, ...]
    """The shape of the training data, whose width is that of the rows to predict."""
    class_weight: Array
    n_iter: Array
    fit_status: int = 0
    training_rows: Any = None  # what a callable kernel is evaluated against
    first_index: int = 1  # the number of the first feature, in a model that was read from LIBSVM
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
        normals = self.sign * (self.machine.coefficients @ self.machine.centred_vectors)
        values = normals.data if sp.issparse(normals) else normals
        values.flags.writeable = False
        return normals

    def check(self, planes_per_duel: int, may_have_spare_column: bool) -> None:
        """Compare the parts' sizes, since compiled code has no bounds checks."""
        machine = self.machine
        n_duels = self.referee.n_duels
        n_planes, n_vectors = machine.coefficients.shape
        n_stored = n_features = 0
        if not is_precomputed(machine.kernel):
            n_stored = n_vectors
            n_features = self.shape_fit[1]
            if may_have_spare_column and self.has_spare_column:
                n_features += 1
        by_class = (self.classes, self.n_support, self.class_weight)
        sizes = {
            "classes": [self.referee.n_classes, *map(len, by_class)],
            "duels": [n_duels, machine.n_duels, *map(len, self.pair_errors.values())],
            "planes": [n_planes, n_duels * planes_per_duel, len(machine.biases), len(self.n_iter)],
            "support vectors": [n_vectors, len(machine.support), self.n_support.sum()],
            "vectors": [n_stored, machine.vectors.shape[0]],
            "features": [n_features, machine.vectors.shape[1]],
        }
        if machine.centre is not None:
            sizes["features"].append(len(machine.centre))
        for what, counts in sizes.items():
            if len(set(counts)) > 1:
                raise ValueError(f"The model's parts disagree on the number of {what}.")


def libsvm_layout(machine: Machine, n_support: Array) -> Array:
    """Lay pairs' coefficients out as (classes - 1, support vectors): a row for each opponent."""
    n_classes = len(n_support)
    planes = machine.coefficients
    # Each coefficient has its vector's class, and the other class of its pair.
    own = np.repeat(np.arange(n_classes, dtype=np.int32), n_support)[planes.indices]
    pair_sums = np.add(*np.triu_indices(n_classes, 1)).astype(np.int32)
    opponent = np.repeat(pair_sums, np.diff(planes.indptr)) - own
    # A vector's own class has no row, so the later opponents move up by one.
    layout = np.zeros((n_classes - 1, planes.shape[1]))
    layout[opponent - (opponent > own), planes.indices] = planes.data
    return layout
