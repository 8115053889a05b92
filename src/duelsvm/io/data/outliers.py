"""Warnings about numbers that lie far from the others in a training table."""

from collections.abc import Iterable, Iterator

import numpy as np

from duelsvm.columns.names import listed
from duelsvm.core.arrays import Array

SQUEEZE = 30  # A range this many times that of the usual values leaves them all but equal.


def _outlier(values: Array) -> tuple[float, float, float] | None:
    """Give the farthest value and the range of the usual ones, if scaling would squeeze those."""
    # Distinct values, as a column that is mostly 0 is not squeezed by its other values.
    distinct = np.unique(values)
    distinct = distinct[~np.isnan(distinct)] / 2
    if len(distinct) < 3:
        return None
    trim = len(distinct) // 10
    cores = [distinct[trim:-trim]] if trim else [distinct[1:], distinct[:-1]]
    low, high = min(((core[0], core[-1]) for core in cores), key=lambda ends: ends[1] - ends[0])
    if (distinct[-1] - distinct[0]) / SQUEEZE <= high - low:
        return None
    if 2 * np.count_nonzero((values >= 2 * low) & (values <= 2 * high)) < np.isfinite(values).sum():
        return None
    farthest = distinct[0] if low - distinct[0] > distinct[-1] - high else distinct[-1]
    return 2 * farthest, 2 * low, 2 * high


def outlier_warnings(columns: Iterable[tuple[str, Array]]) -> Iterator[str]:
    """Name the training columns that a few values stretch."""
    found = {name: outlier for name, values in columns if (outlier := _outlier(values))}
    if found:
        (name, (farthest, low, high)), *others = found.items()
        also = f" The same holds for {listed([name for name, _ in others])}." if others else ""
        yield (
            f"Warning: column {name!r} holds {farthest:.10g}, far from its usual values "
            f"({low:g} to {high:g}), which the model will hardly tell apart. Correct it or, if it "
            f"stands for a gap in a table, name it with --missing.{also}"
        )
