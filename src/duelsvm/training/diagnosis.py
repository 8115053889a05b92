"""How long a duel may run, and what to say when one stops short."""

from dataclasses import astuple, dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from duelsvm.core.arrays import Matrix
from duelsvm.core.kernels.catalogue import function_of
from duelsvm.core.kernels.kernel import Kernel
from duelsvm.core.solver.working_set import MAX_SIZE
from duelsvm.training.data.sample import Sample

ITERATIONS = 10_000_000  # for each plane, or 100 for each row if that is more: LIBSVM's limit
LOPSIDED = 1000  # times the typical column's size; SMO's progress falls with its square
LOPSIDED_WORK = 1.2e10  # variables visited in a whole fit, which is a few seconds
ITERATION_OVERHEAD = 200  # an iteration's fixed cost, in variables
ROWS_EXAMINED = 1000


def outsized_column(X: Matrix, kernel: Kernel) -> tuple[int, float] | None:
    """Find a column that dwarfs the rest under a dot-product kernel, and by what factor."""
    if not function_of(kernel).is_unbounded:
        return None
    X = X[:: max(1, X.shape[0] // ROWS_EXAMINED)]
    if sp.issparse(X):
        columns, place = np.unique(X.indices, return_inverse=True)
        sizes = np.zeros(len(columns))
        np.maximum.at(sizes, place, np.abs(X.data))
    else:
        columns = np.arange(X.shape[1])
        sizes = np.ptp(X, axis=0) if function_of(kernel).is_linear else np.abs(X).max(axis=0)
    others = np.sort(sizes[sizes > 0])[:-1]
    factor = float(sizes.max() / np.median(others)) if len(others) else 0.0
    return (int(columns[sizes.argmax()]), factor) if factor >= LOPSIDED else None


def iteration_limits(sample: Sample, kernel: Kernel, n_planes: int) -> tuple[int, int]:
    """Give each plane's limit where the user set none, and that of a whole fit if it may stall.

    The planes that reach their own limit then share what the others have left of the fit's.
    """
    n_rows = len(sample.labels)
    if not sample.remember(("outsized", kernel.kind), lambda: outsized_column(sample.X, kernel)):
        return max(ITERATIONS, 100 * n_rows), 0
    duel_rows = 2 * n_rows // sample.n_classes
    in_all = int(LOPSIDED_WORK / (ITERATION_OVERHEAD + min(duel_rows, MAX_SIZE)))
    return max(in_all // n_planes, 10 * duel_rows), in_all


@dataclass(eq=False)
class EarlyStopWarning(ConvergenceWarning):  # type: ignore[misc]
    """Some duels stopped short of the tolerance. The fields say how many, and the likely cause."""

    n_stopped: int
    n_duels: int
    tol: float
    max_iter: int
    max_time: float | None = None
    """Set only if the time ran out."""
    column: int | None = None
    """A column that dwarfs the others, if there is one."""
    factor: float = 1.0
    """How many times larger that column is."""
    column_name: str | None = None

    def __post_init__(self) -> None:
        self.args = astuple(self)  # from which pickle builds an exception again

    def describe(self, column: str, scaler: str) -> str:
        """Put the facts in words, with the reader's own for the outsized column and its remedy."""
        if self.max_time is not None:
            cause = f"max_time={self.max_time}. With warm_start=True, another fit goes on."
        else:
            advice = "Scale the features, or lower C."
            if self.column is not None:
                advice = (
                    f"{column} is about {float(f'{self.factor:.1g}'):,.0f} times larger than the "
                    f"others: scale the features, for example with {scaler}."
                )
            cause = f"max_iter={self.max_iter}, or the limit of float64. {advice}"
        count = f"{self.n_stopped} of {self.n_duels} duels"
        return f"Solver terminated early: {count} stopped short of tol={self.tol} at {cause}"

    def __str__(self) -> str:
        name = self.column if self.column_name is None else self.column_name
        return self.describe(f"Column {name!r}", "MinMaxScaler")
