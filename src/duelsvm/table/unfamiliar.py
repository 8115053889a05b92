"""Noticing new rows that are unlike those of training: unseen categories, gaps and far numbers."""

import traceback
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import scipy.sparse as sp
from scipy.special import bdtrc
from sklearn.exceptions import DataConversionWarning

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import leading_columns
from duelsvm.table.values import listed

# Distances outside the training range, in widths of that range.
FAR = 1
VERY_FAR = 10
MIN_ROWS = 5  # Fewer may all be outside the range by chance.
HANDFUL = 10  # of rows, which may all have one new category
CHANCE = 1e-6  # below which a count is more than training's share explains
MORE_GAPS = 0.2  # of the rows, beyond training's share, before gaps are worth a word
MAX_TALLIED = 1000  # new values of one column, so that a stream's memory stays bounded

_is_held_out = ContextVar("is_held_out", default=False)


class UnfamiliarDataWarning(DataConversionWarning):  # type: ignore[misc]
    """Some rows have values that training never saw the like of."""


@contextmanager
def expecting_unfamiliar_rows() -> Iterator[None]:
    """Accept held-out rows quietly, as they may well have a category that their fold lacks."""
    token = _is_held_out.set(True)
    try:
        with warnings.catch_warnings(action="ignore", category=UnfamiliarDataWarning):
            yield
    finally:
        _is_held_out.reset(token)


def _is_in_a_fold() -> bool:
    """Tell whether the rows are held out. Only the stack shows scikit-learn's cross-validation."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    folding = ("sklearn.model_selection", "sklearn.calibration", "duelsvm.search.runners")
    return _is_held_out.get() or any(module.startswith(folding) for module in modules)


def _is_beyond_chance(count: int, n_rows: int, share: float) -> bool:
    return bool(bdtrc(count - 1, n_rows, share) < CHANCE)


def _share(count: int, n_rows: int) -> str:
    return f"{count:,} of {n_rows:,} row(s) ({100 * count / n_rows:.3g}%)"


class Watch:
    """Counts, column by column, what is unfamiliar in the chunks of one table.

    `names` are the leading features, and `ranges` their (2, names) encoded ends in training.
    `rare_shares` and `gap_shares` are the shares of unseen values and of gaps that training leads
    one to expect. A `capped` column's rarer categories were not kept, so it cannot tell new ones.
    """

    def __init__(
        self,
        names: Sequence[str] = (),
        ranges: Array | None = None,
        dates: Collection[str] = (),
        rare_shares: Mapping[str, float] | None = None,
        gap_shares: Mapping[str, float] | None = None,
        capped: Collection[str] = (),
    ) -> None:
        self._names = list(names)
        self._ranges = np.empty((2, 0)) if ranges is None else ranges
        self._dates = list(dates)
        self._rare_shares = rare_shares or {}
        self._gap_shares = gap_shares or {}
        self._capped = capped
        self._n_rows = 0
        self._n_encoded = 0
        self._n_outside = np.zeros((3, len(names)), np.int64)  # at all, far and very far
        self._n_gaps: Counter[str] = Counter()
        self._n_unseen: Counter[str] = Counter()
        self._unseen: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add_fields(
        self, n_rows: int, n_gaps: Mapping[str, int], unseen: Mapping[str, Counter[str]]
    ) -> None:
        """Count a chunk's gaps and unseen values, and refuse a column that is mostly unseen."""
        self._n_rows += n_rows
        self._n_gaps.update({name: count for name, count in n_gaps.items() if count})
        for name, counts in unseen.items():
            self._n_unseen[name] += counts.total()
            tally = self._unseen[name] + counts
            self._unseen[name] = Counter(dict(tally.most_common(MAX_TALLIED)))
            # Records that come one by one are answered, however many of them there have been.
            if n_rows > HANDFUL and self._is_mostly_unseen(name) and not _is_in_a_fold():
                raise ValueError(
                    f"{self._describe_unseen(name)}. Write its values as they were in training, "
                    "or train again with such rows, or without the column."
                )

    def _is_mostly_unseen(self, name: str) -> bool:
        expected = self._rare_shares.get(name, 1.0)
        count = self._n_unseen[name]
        n_filled = self._n_rows - self._n_gaps[name]
        is_most = count > max(HANDFUL, n_filled / 2)
        return is_most and expected < 0.5 and _is_beyond_chance(count, n_filled, expected)

    def _describe_unseen(self, name: str) -> str:
        [(commonest, _)] = self._unseen[name].most_common(1)
        return (
            f"column {name!r} has a value that training never saw in "
            f"{_share(self._n_unseen[name], self._n_rows)}, most often {commonest[:40]!r}"
        )

    def add(self, X: Matrix) -> None:
        """Count the numbers of a chunk of encoded rows that lie outside training's range."""
        if not self._names:
            return
        values = leading_columns(X if sp.issparse(X) else np.asarray(X), len(self._names))
        # Scaled down, so that neither a difference nor ten widths can overflow.
        low, high = self._ranges / 32
        values = values / 32
        width = high - low
        excess = np.maximum(low - values, values - high)
        for counts, distance in zip(self._n_outside, (1e-9, FAR, VERY_FAR), strict=True):
            counts += ((excess > distance * width) & (width > 0)).sum(axis=0)
        self._n_encoded += len(values)

    def warnings(self) -> Iterator[str]:
        """Name the columns that have unseen values, new gaps, or numbers far outside."""
        for name in self._unseen:
            if name not in self._capped:
                yield f"{self._describe_unseen(name)}. It counts as none of the known ones."
        for name, count in self._n_gaps.items():
            if self._are_new_gaps(count, self._gap_shares.get(name, 1.0)):
                yield (
                    f"column {name!r} is empty in {_share(count, self._n_rows)}, against "
                    f"{100 * self._gap_shares[name]:.3g}% in training. A typical value is used."
                )
        yield from self._range_warnings()

    def _are_new_gaps(self, count: int, expected: float) -> bool:
        is_more = not expected or count / self._n_rows > expected + MORE_GAPS
        return is_more and _is_beyond_chance(count, self._n_rows, expected)

    def _range_warnings(self) -> Iterator[str]:
        """Name the columns that are mostly outside, often far outside, or ever very far."""
        outside, far, very_far = self._n_outside
        is_shifted = outside >= max(MIN_ROWS, 0.9 * self._n_encoded)
        if self._dates:  # Later dates are to be expected.
            is_shifted &= ~np.isin(self._names, self._dates)
        suspects = np.flatnonzero(is_shifted | (far > 0.2 * self._n_encoded) | (very_far > 0))
        if len(suspects):
            n_fields = np.where(is_shifted, outside, far)[suspects].sum()
            names = listed([self._names[place] for place in suspects])
            yield (
                f"{n_fields:,} value(s) of column(s) {names} "
                "lie well outside the range seen in training, so those rows' predictions are "
                "unreliable. Are they in the same units?"
            )

    def warn(self, X: Matrix) -> None:
        """Count a whole table's encoded rows, and tell a Python user of all that was noticed."""
        self.add(X)
        for message in self.warnings():
            warnings.warn(message, UnfamiliarDataWarning, stacklevel=4)
