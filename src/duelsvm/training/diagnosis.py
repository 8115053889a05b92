"""How long a duel may run, and what to say when one stops short."""

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.functions import LINEAR, POLY, Kernel
from duelsvm.training.data.sample import Sample

ITERATIONS = 10_000_000  # for each plane, or 100 for each row if that is more: LIBSVM's limit
LOPSIDED = 1000  # times the typical column's size; SMO's progress falls with its square
LOPSIDED_ITERATIONS = 5_000_000  # for a whole fit, which is a few seconds
ROWS_EXAMINED = 1000


def outsized_column(X: Matrix, kernel: Kernel) -> tuple[int, float] | None:
    """Find a column that dwarfs the rest under a dot-product kernel, and by what factor."""
    if kernel.kind not in (LINEAR, POLY):
        return None
    X = X[:: max(1, X.shape[0] // ROWS_EXAMINED)]
    if sp.issparse(X):
        columns, place = np.unique(X.indices, return_inverse=True)
        sizes = np.zeros(len(columns))
        np.maximum.at(sizes, place, np.abs(X.data))
    else:
        columns = np.arange(X.shape[1])
        sizes = np.ptp(X, axis=0) if kernel.kind == LINEAR else np.abs(X).max(axis=0)
    others = np.sort(sizes[sizes > 0])[:-1]
    factor = float(sizes.max() / np.median(others)) if len(others) else 0.0
    return (int(columns[sizes.argmax()]), factor) if factor >= LOPSIDED else None


def iteration_limit(sample: Sample, kernel: Kernel, n_solves: int) -> int:
    """Give each plane's limit where the user set none."""
    n_rows = len(sample.labels)
    if sample.remember(("outsized", kernel.kind), lambda: outsized_column(sample.X, kernel)):
        return max(LOPSIDED_ITERATIONS // n_solves, 20 * n_rows // sample.n_classes)
    return max(ITERATIONS, 100 * n_rows)


def scaling_advice(X: Matrix, kernel: Kernel, names: Array | None) -> str:
    """Say what is likely to make a stalled fit converge."""
    if not (found := outsized_column(X, kernel)):
        return "Scale the features, or lower C."
    column, factor = found
    name = f"{column}" if names is None else f"{str(names[column])!r}"
    return (
        f"Column {name} is about {float(f'{factor:.1g}'):,.0f} times larger than the others: "
        "scale the features, for example with MinMaxScaler."
    )
