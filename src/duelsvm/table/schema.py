"""The columns that a model takes, and how they relate to its features.

Readers of files, exports and explanations all ask a model's `InputSchema`. The encoders are their
own. Any other first step, or a bare classifier, takes plain numbers.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import compacted
from duelsvm.table.unfamiliar import Watch
from duelsvm.table.values import as_numbers, listed, match_names

Input = dict[str, Any]  # of an export: the user's "column", and its coding if it is no number


def rounded(values: Array) -> list[Any]:
    """Take off what scaling and unscaling added to some numbers."""
    numbers = [float(f"{value:.10g}") for value in values]
    return [int(it) if it.is_integer() and abs(it) < 1e15 else it for it in numbers]


def named_for(taker: BaseEstimator, X: Any) -> Any:
    """Give rows the names that a step or a classifier was fitted with, if it was."""
    names = getattr(taker, "feature_names_in_", None)
    if names is None or hasattr(X, "columns"):
        return X
    return pd.DataFrame(X.toarray() if sp.issparse(X) else X, columns=names)


def locate_by_position(
    present: list[str], width: int, target: str | None, row_names: str | None
) -> list[str]:
    """Take a table's first columns. One more may follow them, for labels that were not named."""
    features = [name for name in present if name not in (target, row_names)]
    allowed_widths = (width, width + 1) if target is None else (width,)
    if len(features) not in allowed_widths:
        raise ValueError(f"it has {len(present)} columns, but the model takes {width} features.")
    return features[:width]


class InputSchema:
    """What a model's first step takes. By default, each column is one number and one feature."""

    first_index: int = 1  # the number of its first column in a LIBSVM file
    takes_any_width = False
    missing: Collection[str] = ()  # the words that stand for a gap

    # What the training file had besides the features.
    target_: str | None = None
    weight_: str | None = None
    groups_: str | None = None
    subheaders_: tuple[tuple[str, ...], ...] = ()  # the fields of the header's later lines

    @staticmethod
    def of(step: BaseEstimator) -> "InputSchema":
        """Give that of a first step, or of a bare classifier."""
        return step if isinstance(step, InputSchema) else _PlainNumbers(step)

    @property
    def names(self) -> list[str]:
        """The columns that it looks for, if it knows them by name."""
        return []

    @property
    def width(self) -> int:
        """The number of columns that it takes."""
        raise NotImplementedError

    @property
    def n_outputs(self) -> int:
        """The most values that a row becomes, where that is more than its columns."""
        return 1

    @property
    def stays_sparse(self) -> bool:
        """Whether sparse rows are still sparse once they are encoded."""
        return False

    def locate(
        self, present: list[str], by_name: bool, target: str | None, row_names: str | None
    ) -> list[str]:
        """Find its columns, in order, among a table's."""
        if not (self.names and by_name):
            return locate_by_position(present, self.width, target, row_names)
        found = match_names(self.names, present)
        missing = [name for name in self.names if name not in found]
        if missing:
            raise ValueError(f"the model needs the missing column(s) {listed(missing)}.")
        return list(found.values())

    def find_target(self, present: list[str], by_name: bool) -> str | None:
        """Find the column that held the labels in training, if that is known and it is here."""
        return None

    def text_places(self) -> list[int]:
        """List the columns that must be read as they are written."""
        return []

    def typical_numbers(self) -> dict[int, float]:
        """Give the training median of each column that has one, by its place."""
        return {}

    def encode(self, columns: pd.DataFrame, decimal: str, watch: Watch | None = None) -> Matrix:
        """Turn the located columns into rows, and tell `watch` of gaps and unseen values."""
        X = as_numbers(columns, decimal)
        has_gap = np.isnan(X).any(axis=1)
        if has_gap.any():
            place = f"{columns.index.name} {columns.index[has_gap][0]}"
            raise ValueError(f"{place} has an empty cell; this model fills none.")
        return self.encode_matrix(X) if len(X) else X

    def encode_matrix(self, X: Matrix) -> Matrix:
        """Pass numbers through the step, with no warning of unfamiliar ones."""
        raise NotImplementedError

    def watch(self) -> Watch:
        """Give what notices values unlike those of training, as far as those are known."""
        return Watch()

    def inputs(self) -> list[Input]:
        """Describe an export's inputs."""
        numbers = range(self.first_index, self.first_index + self.width)
        return [{"column": str(name)} for name in self.names or numbers]

    def sources(self) -> Array:
        """Give the input that each of an export's features starts from."""
        return np.arange(self.width)

    def output_columns(self) -> dict[str, Array]:
        """Give, for each of the user's columns, the places of the features that it becomes."""
        names = self.names or [f"feature {k + self.first_index}" for k in range(self.width)]
        return {name: np.array([place]) for place, name in enumerate(names)}

    def terms(self) -> dict[int, str]:
        """Give the word behind each feature of prose."""
        return {}

    def typical_row(self) -> Matrix | None:
        """Give the encoded row of training's medians and commonest categories, if it is known."""
        return None

    def decode(self, X: Matrix, name: str, features: Array) -> list[Any]:
        """Give back one column's values, from encoded rows and that column's features."""
        raise NotImplementedError


class _PlainNumbers(InputSchema):
    """The columns of a scaler, of a warp, or of a classifier that has no step before it."""

    def __init__(self, step: BaseEstimator) -> None:
        self._step = step
        self.first_index = getattr(step, "first_index", 1)
        self.takes_any_width = hasattr(step, "first_index")  # as a model read from LIBSVM does

    @property
    def names(self) -> list[str]:
        return list(getattr(self._step, "feature_names_in_", []))

    @property
    def width(self) -> int:
        return int(self._step.n_features_in_)

    def encode_matrix(self, X: Matrix) -> Matrix:
        if not hasattr(self._step, "transform"):
            return X
        return self._step.transform(named_for(self._step, X.toarray() if sp.issparse(X) else X))

    def decode(self, X: Matrix, name: str, features: Array) -> list[Any]:
        if sp.issparse(X):
            return rounded(compacted(X, features).toarray()[:, 0])
        if hasattr(self._step, "inverse_transform"):
            X = self._step.inverse_transform(X)
        return rounded(np.asarray(X)[:, features[0]])
