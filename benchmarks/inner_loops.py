"""How close the inner loops come to the machine's limit, and what its second core is worth."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from common import by_row, race, show, timed
from threadpoolctl import threadpool_limits

from duelsvm import SVC


def blas_rate():
    square = np.ones((1500, 1500), np.float32)
    with threadpool_limits(1):
        return len(square) ** 3 / timed(np.matmul, square, square)[0]


def second_core_gains(n_trials=30):
    """Compare two products that share nothing, side by side and one after the other."""
    squares = np.ones((2, 1000, 1000), np.float32)
    with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
        calls = [
            lambda each=each: list(each(np.matmul, squares, squares)) for each in (map, pool.map)
        ]
        return [np.divide(*race(*calls, most=5)) for _ in range(n_trials)]


def kernel_rate(n_features):
    """Give multiply-adds a second in two-class prediction, where kernel values are all the work."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (4000, n_features))
    model = SVC(C=0.1, n_jobs=1).fit(X, rng.integers(2, size=len(X)))
    model.predict(X)
    return len(X) * len(model.support_) * n_features / timed(model.predict, X)[0]


def smo_seconds_per_element():
    """Time extra iterations on one working set whose kernel rows are all cached already."""
    rng = np.random.default_rng(0)
    X, y = rng.uniform(-1, 1, (1000, 5)), rng.integers(2, size=1000)
    runs = [SVC(C=1000, gamma=3, tol=1, shrinking=False, n_jobs=1) for _ in range(2)]
    runs[1].tol = 0.01
    times = [timed(model.fit, X, y)[0] for model in runs]
    return (times[1] - times[0]) / (runs[1].n_iter_[0] - runs[0].n_iter_[0]) / len(X)


def main():
    peak = blas_rate()
    rates = {n_features: kernel_rate(n_features) for n_features in (16, 64, 256, 784)}
    rows = {
        n_features: {"1e9 multiply-adds a second": rate / 1e9, "% of BLAS": 100 * rate / peak}
        for n_features, rate in rates.items()
    }
    show(f"RBF kernel values; BLAS reaches {peak / 1e9:.0f}e9", by_row(rows, "features"), 0)
    print(f"\nSMO: {1e9 * smo_seconds_per_element():.2f} ns for each variable in an iteration")
    least, median, most = np.percentile(second_core_gains(), [0, 50, 100])
    print(f"Two threads of BLAS over one: {median:.2f}, from {least:.2f} to {most:.2f}")


if __name__ == "__main__":
    main()
