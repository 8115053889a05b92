"""Noticing rows that are unlike those of training."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import DataConversionWarning

from duelsvm.columns.names import listed
from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import leading_columns

FAR, VERY_FAR = 1, 10  # distances outside the training range, in widths of that range
MIN_ROWS = 5  # Fewer may all be outside the range by chance.


UNKNOWN_CATEGORIES = (
    "{:,} cell(s) held a category that training never saw; it counts as none of them."
)


class UnfamiliarDataWarning(DataConversionWarning):  # type: ignore[misc]
    """Some rows have values that training never saw the like of."""


@contextmanager
def expecting_unfamiliar_rows() -> Iterator[None]:
    """Keep quiet about held-out rows, which may well have a category that their fold lacks."""
    with warnings.catch_warnings(action="ignore", category=UnfamiliarDataWarning):
        yield


def warn_of_unfamiliar(X: Matrix, watch: "RangeWatch | None", n_unknown: int = 0) -> None:
    """Give, in Python, the warnings that the commands give."""
    if watch:
        watch.add(X)
    messages = [UNKNOWN_CATEGORIES.format(n_unknown)] * (n_unknown > 0)
    for message in chain(messages, watch.warnings() if watch else ()):
        warnings.warn(message, UnfamiliarDataWarning, stacklevel=4)


class RangeWatch:
    """Counts the encoded values that lie outside those of training."""

    def __init__(self, names: list[str], ends: Array, dates: Collection[str] = ()) -> None:
        self.names, self.dates, (self.low, self.high) = names, list(dates), ends
        self.n_rows, self.counts = 0, np.zeros((3, len(self.names)), np.int64)

    def add(self, X: Matrix) -> None:
        """Count a chunk."""
        if self.names:
            values, width = (
                leading_columns(X if sp.issparse(X) else np.asarray(X), len(self.names)),
                self.high - self.low,
            )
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
                f"{n_fields:,} value(s) of column(s) {names} "
                "lie well outside the range seen in training, so those rows' predictions are "
                "unreliable. Are they in the same units?"
            )
