"""Noticing numbers that lie far from those of training."""

from collections.abc import Collection, Iterator

import numpy as np

from duelsvm.columns.names import listed
from duelsvm.core.arrays import Array

FAR, VERY_FAR = 1, 10  # distances outside the training range, in widths of that range
MIN_ROWS = 5  # Fewer may all be outside the range by chance.


class RangeWatch:
    """Counts the encoded values that lie outside those of training."""

    def __init__(self, names: list[str], ends: Array, dates: Collection[str] = ()) -> None:
        self.names, self.dates, (self.low, self.high) = names, list(dates), ends
        self.n_rows, self.counts = 0, np.zeros((3, len(self.names)), np.int64)

    def add(self, X: Array) -> None:
        """Count a chunk."""
        if self.names:
            values, width = np.asarray(X)[:, : len(self.names)], self.high - self.low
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
            n_fields = np.where(is_shifted, outside, far)[places].sum()
            names = listed([self.names[place] for place in places])
            yield (
                f"Warning: {n_fields:,} value(s) of column(s) {names} "
                "lie well outside the range seen in training, so those rows' predictions are "
                "unreliable. Are they in the same units?"
            )
