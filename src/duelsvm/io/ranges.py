"""Warnings about numbers that lie far from the others: in training, and from those of training."""

from collections.abc import Iterable, Iterator

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.io.data.cells import listed
from duelsvm.io.encoders import Encoder, TableEncoder

SQUEEZE = 30  # A range this many times that of the usual values leaves them all but equal.
FAR, VERY_FAR = 1, 10  # distances outside the training range, in widths of that range
MIN_ROWS = 5  # Fewer may all be outside the range by chance.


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


class RangeWatch:
    """Counts the encoded values that lie outside those of training."""

    def __init__(self, encoder: Encoder) -> None:
        self.dates: list[str] = []
        if isinstance(encoder, TableEncoder):
            self.names, self.dates, ends = encoder.numbers_, list(encoder.dates_), encoder.ranges_
        else:
            self.names, ends = list(encoder.output_columns()) if len(encoder.centre_) else [], None
        if ends is None:  # The scaling implies them.
            reach = {"minmax": 1.0, "standard": 3.0, "none": 0.0}[encoder.scale]
            ends = np.outer([-reach, reach], encoder.factor_[: len(self.names)] != 0)
        self.low, self.high = ends
        self.n_rows, self.counts = 0, np.zeros((3, len(self.names)), np.int64)

    def add(self, X: Array) -> None:
        """Count a chunk."""
        if self.names:
            values, width = X[:, : len(self.names)], self.high - self.low
            excess = np.maximum(self.low - values, values - self.high)
            for counts, distance in zip(self.counts, (1e-9, FAR, VERY_FAR), strict=True):
                counts += (excess > distance * width).sum(axis=0) * (width > 0)
            self.n_rows += len(values)

    def warnings(self) -> Iterator[str]:
        """Name the columns that are mostly outside, often far outside, or ever very far."""
        outside, far, very_far = self.counts
        # Later dates are to be expected.
        is_shifted = (outside >= max(MIN_ROWS, 0.9 * self.n_rows)) & ~np.isin(
            self.names, self.dates
        )
        is_suspect = is_shifted | (far > 0.2 * self.n_rows) | (very_far > 0)
        if is_suspect.any():
            places = np.flatnonzero(is_suspect)
            n_cells = np.where(is_shifted, outside, far)[places].sum()
            names = listed([self.names[place] for place in places])
            yield (
                f"Warning: {n_cells:,} value(s) of column(s) {names} "
                "lie well outside the range seen in training, so those rows' predictions are "
                "unreliable. Are they in the same units?"
            )
