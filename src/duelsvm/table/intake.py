"""How a model takes the columns of a file. Unless its first step says more, as plain numbers."""

import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.exceptions import DataConversionWarning

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import compacted, leading_columns
from duelsvm.table.values import as_numbers, listed, match_names

# Noticing rows that are unlike those of training.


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


Input = dict[str, Any]
"""An input of an export: the user's `column`, and how it is coded if it is not a plain number."""


def rounded(values: Array) -> list[Any]:
    """Take off what scaling and unscaling added to some numbers."""
    return [
        int(it) if it.is_integer() and abs(it) < 1e15 else it
        for it in map(float, map("{:.10g}".format, values))
    ]


def named_for(taker: Any, X: Any) -> Any:
    """Give rows the names that a step or a classifier was fitted with, if it was."""
    names = getattr(taker, "feature_names_in_", None)
    if names is None or hasattr(X, "columns"):
        return X
    return pd.DataFrame(X.toarray() if sp.issparse(X) else X, columns=names)


@dataclass
class Intake:
    """Takes columns to the first step's output, or to the input of a bare classifier."""

    names: list[str]
    """The columns that it looks for, if it knows them by name."""
    width: int
    transform: Callable[[Matrix], Any]
    first_index: int = 1
    """The number of its first column in a LIBSVM file."""
    stays_sparse: bool = False
    takes_any_width: bool = False
    target: str | None = None
    weight: str | None = None
    subheaders: tuple[tuple[str, ...], ...] = ()
    groups: str | None = None
    untransform: Callable[[Array], Array] = np.asarray
    missing: Collection[str] = ()
    n_outputs: int = 1
    """The most values that a row becomes, where that is more than its columns."""

    @classmethod
    def of(cls, step: Any) -> "Intake":
        """Give that of a step which takes dense numbers, or of a bare classifier."""
        if not hasattr(step, "transform"):
            return cls(
                list(getattr(step, "feature_names_in_", [])),
                step.n_features_in_,
                lambda X: X,
                getattr(step, "first_index", 1),
                takes_any_width=hasattr(step, "first_index"),
            )

        def transform(X: Matrix) -> Any:
            return step.transform(named_for(step, X.toarray() if sp.issparse(X) else X))

        names, back = (
            list(getattr(step, "feature_names_in_", [])),
            getattr(step, "inverse_transform", np.asarray),
        )
        return cls(names, step.n_features_in_, transform, untransform=back)

    def encode_matrix(self, X: Matrix) -> Any:
        """Encode the rows of a LIBSVM file."""
        return self.transform(X)

    def locate(
        self, present: list[str], by_name: bool, target: str | None, row_names: str | None
    ) -> list[str]:
        """Find its columns, in order, among a table's."""
        if self.names and by_name:
            found = match_names(self.names, present)
            if missing := [name for name in self.names if name not in found]:
                raise ValueError(f"the model needs the missing column(s) {listed(missing)}.")
            return list(found.values())
        features = [name for name in present if name not in (target, row_names)]
        if len(features) - self.width not in (0, target is None):
            raise ValueError(
                f"it has {len(present)} columns, but the model takes {self.width} features."
            )
        return features[: self.width]

    def find_target(self, present: list[str], by_name: bool) -> str | None:
        """Find the column that held the labels in training, if that is known and it is here."""
        return None

    def text_places(self) -> list[int]:
        """List the columns that must be read as they are written."""
        return []

    def typical_numbers(self) -> dict[int, float]:
        """Give the training median of each column that has one."""
        return {}

    def encode(self, columns: pd.DataFrame, decimal: str, tally: Counter[str]) -> Any:
        """Turn the located columns into rows, counting what had to be filled or ignored."""
        X = as_numbers(columns, decimal)
        if np.isnan(X).any():
            line = columns.index[np.isnan(X).any(axis=1)][0]
            raise ValueError(
                f"{columns.index.name} {line} has an empty cell; this model fills none."
            )
        return self.transform(X) if len(X) else X

    def watch(self) -> RangeWatch | None:
        """Give what notices values unlike those of training, if their range is known."""
        return None

    def inputs(self) -> list[Input]:
        """Describe an export's inputs."""
        numbers = range(self.first_index, self.first_index + self.width)
        return [{"column": str(name)} for name in self.names or numbers]

    def typical_row(self) -> Matrix | None:
        """Give the encoded row of training's medians and commonest categories, if it is known."""
        return None

    def terms(self) -> dict[int, str]:
        """Give the word behind each feature of prose."""
        return {}

    def decode(self, X: Matrix, name: str, features: Array) -> list[Any]:
        """Give back one column's values, from encoded rows and that column's features."""
        if sp.issparse(X):
            return rounded(compacted(X, features).toarray()[:, 0])
        return rounded(np.asarray(self.untransform(X))[:, features[0]])

    def sources(self) -> Array:
        """Give the input that each of an export's features starts from."""
        return np.arange(self.width)

    def output_columns(self) -> dict[str, Array]:
        """Give, for each of the user's columns, the places of the features that it becomes."""
        names = self.names or [f"feature {k + self.first_index}" for k in range(self.width)]
        return {name: np.array([place]) for place, name in enumerate(names)}
