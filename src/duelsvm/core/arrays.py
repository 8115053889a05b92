"""Names for the kinds of array that the package passes around, and their allocation."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a two-dimensional NumPy array or a SciPy CSR matrix
Record: TypeAlias = Any  # a NumPy record: named scalars that compiled code can change in place

CACHE_LINE = 64


def aligned_empty(size: int, dtype: DTypeLike) -> Array:
    """Allocate on a cache line, so that no vector load straddles two."""
    n_bytes = size * np.dtype(dtype).itemsize
    raw = np.empty(n_bytes + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + n_bytes].view(dtype)


def plain(values: ArrayLike, dtype: DTypeLike) -> Array:
    """Make an array contiguous and aligned, as compiled code needs it."""
    array = np.ascontiguousarray(values, dtype)
    return array if array.flags.aligned else array.copy()


def counters(*names: str) -> np.dtype[np.void]:
    """Give the dtype of a record of whole numbers with these names."""
    return np.dtype([(name, np.int64) for name in names], align=True)


def starts_of(sizes: Array | Sequence[int]) -> Array:
    """Give the offset of each of some runs laid end to end, and then their total length.

    Sizes of 2, 0 and 3 give ``[0, 2, 2, 5]``, like the ``indptr`` of a CSR matrix.
    """
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def spans(starts: Array, chosen: Array) -> Array:
    """List every position in the chosen runs, run after run, given what `starts_of` gave."""
    sizes = starts[chosen + 1] - starts[chosen]
    packed = starts_of(sizes)
    positions: Array = np.arange(packed[-1]) + np.repeat(starts[chosen] - packed[:-1], sizes)
    return positions


def batches(n_rows: int, size: int) -> list[slice]:
    """Cut rows into slices. Unlike scikit-learn's `gen_batches`, it is quick enough for one row."""
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def count_rows(X: Any) -> int:
    """Count the rows of an array, a frame or a list."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)
