"""The model file's container: an ``.npz`` of plain arrays and one JSON document, read warily."""

import copy
import inspect
import json
import math
import zipfile
from typing import IO, Any

import numpy as np
import scipy.sparse as sp
from numpy.lib import format as npy
from sklearn import model_selection

from duelsvm.core.arrays import Array, Matrix

MAX_BYTES = 16 * 2**30
# `save` does not compress. A file that someone else did may grow this much, and no more.
MAX_EXPANSION = 100
FREE_EXPANSION_BYTES = 2**26

Document = dict[str, Any]  # a JSON object
Stored = tuple[Document, dict[str, Array]]
"""A part of a model as the file holds it: its document, and its arrays by name."""


def ensure(condition: object, complaint: str) -> None:
    """Refuse the file unless something holds."""
    if not condition:
        raise ValueError(complaint)


def write_archive(file: IO[bytes], document: Document, arrays: dict[str, Array]) -> None:
    """Write the document and the arrays."""
    size = sum(array.nbytes for array in arrays.values())
    ensure(size <= MAX_BYTES, f"The model takes {size >> 30} GiB; the limit is {MAX_BYTES >> 30}.")
    text = json.dumps(document, allow_nan=False).encode()
    entries: dict[str, Any] = {"model": np.frombuffer(text, np.uint8), **arrays}
    np.savez(file, **entries)


def matrix_entries(name: str, X: Matrix) -> dict[str, Array]:
    """Give the arrays that hold a dense or a CSR matrix."""
    if not sp.issparse(X):
        return {name: X}
    return {f"{name}_data": X.data, f"{name}_indices": X.indices, f"{name}_indptr": X.indptr}


def prefixed(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    """Name a part's arrays as `Archive.within` finds them."""
    return {prefix + name: array for name, array in arrays.items()}


class Archive:
    """An open model file, whose every array is checked as it is taken."""

    def __init__(self, file: IO[bytes]) -> None:
        file_size = file.seek(0, 2)
        self._zip = zipfile.ZipFile(file)
        size = sum(member.file_size for member in self._zip.infolist())
        limit = min(MAX_BYTES, max(FREE_EXPANSION_BYTES, MAX_EXPANSION * file_size))
        ensure(size <= limit, f"it would unpack to {size:,} bytes, past the limit of {limit:,}")
        self.members = {member.filename: member for member in self._zip.infolist()}
        self._unread = set(self.members)
        self._prefix = ""
        self.document = json.loads(self.array("model", "u", (None,)).tobytes())

    def __contains__(self, name: str) -> bool:
        return f"{self._prefix}{name}.npy" in self.members

    def within(self, prefix: str) -> "Archive":
        """Give the entries whose names start so, by the rest of their names."""
        part = copy.copy(self)
        part._prefix += prefix
        return part

    def check_all_read(self) -> None:
        """Refuse arrays that the document does not account for: it has lost a part."""
        if self._unread:
            name = min(self._unread).removesuffix(".npy")
            raise ValueError(f"its document says nothing of the array {name!r}")

    def array(self, name: str, kinds: str, shape: tuple[int | None, ...]) -> Array:
        """Take an array of a kind of type and a shape, where None is any length."""
        ensure(name in self, f"it has no {self._prefix + name!r} entry")
        member = self.members[f"{self._prefix}{name}.npy"]
        self._unread.discard(member.filename)
        with self._zip.open(member) as stream:
            ensure(npy.read_magic(stream) == (1, 0), f"{name!r} is not a plain array")
            # NumPy would allocate whatever the header claims.
            found, _, dtype = npy.read_array_header_1_0(stream)
            n_bytes = member.file_size - stream.tell()
            is_plain = dtype.itemsize and not dtype.hasobject
            is_whole = math.prod(found) * dtype.itemsize == n_bytes
            ensure(is_plain and is_whole, f"{name!r} is not a plain array of its stated size")
            fits = len(found) == len(shape) and all(
                wanted in (None, actual) for wanted, actual in zip(shape, found, strict=True)
            )
            ensure(dtype.kind in kinds and fits, f"{name!r} has the wrong type or shape")
            stream.seek(0)
            return npy.read_array(stream, allow_pickle=False)

    def floats(self, name: str, *shape: int | None) -> Array:
        """Take finite numbers."""
        array = np.ascontiguousarray(self.array(name, "f", shape), np.float64)
        ensure(np.isfinite(array).all(), f"{name!r} is not finite")
        return array

    def integers(self, name: str, low: int, high: int, *shape: int | None) -> Array:
        """Take whole numbers from `low` up to, but not including, `high`."""
        array = self.array(name, "i", shape)
        in_range = not array.size or (low <= int(array.min()) and int(array.max()) < high)
        ensure(in_range, f"{name!r} has an index out of range")
        return np.ascontiguousarray(array, np.int32 if array.itemsize <= 4 else np.int64)

    def matrix(self, name: str, n_rows: int, n_columns: int) -> Matrix:
        """Take a dense or a CSR matrix."""
        if name in self:
            return self.floats(name, n_rows, n_columns)
        return self.csr(name, n_rows, n_columns)

    def csr(self, name: str, n_rows: int, n_columns: int) -> Matrix:
        """Take a CSR matrix, whose indices must ascend within each row."""
        data = self.floats(f"{name}_data", None)
        indices = self.integers(f"{name}_indices", 0, n_columns, len(data))
        starts = self.integers(f"{name}_indptr", 0, len(data) + 1, n_rows + 1)
        spans_all = starts[0] == 0 and starts[-1] == len(data) and (np.diff(starts) >= 0).all()
        ensure(spans_all, f"{name!r} has rows that overlap")
        matrix = sp.csr_array((data, indices, starts), (n_rows, n_columns))
        ensure(matrix.has_canonical_format, f"{name!r} has indices out of order")
        return matrix


def read_feature_names(document: Document, width: int) -> Array | None:
    """Take the names of a part's `width` features, or None if it has none."""
    names = document["feature_names"]
    if not names:
        return None
    are_sound = len(names) == width and all(isinstance(name, str) for name in names)
    ensure(are_sound, "its feature names do not fit")
    return np.array(names, object)


# Parameters and labels as JSON, and back with the same types. Nothing here can run code.


def _splitter_named(name: str) -> Any:
    """Give one of scikit-learn's public splitter classes, or None for any other name."""
    kind = getattr(model_selection, name, None) if name in model_selection.__all__ else None
    return kind if hasattr(kind, "get_n_splits") else None


def to_json(value: Any) -> Any:
    """Write a value. What JSON lacks becomes an object with one key, which names the type."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, list):
        return [to_json(item) for item in value]
    if isinstance(value, (tuple, range)):
        return {"tuple": to_json(list(value))}
    if isinstance(value, dict):
        return {"dict": [[to_json(key), to_json(item)] for key, item in value.items()]}
    if isinstance(value, np.random.RandomState):
        return {"random_state": to_json(list(value.get_state()))}
    if hasattr(value, "__array__"):
        return {"array": to_json(np.asarray(value).tolist())}
    if _splitter_named(type(value).__name__) is type(value):
        known = vars(value) | getattr(value, "cvargs", {})  # where repeated splitters keep theirs
        arguments = {name: known[name] for name in inspect.signature(type(value)).parameters}
        return {"splitter": [type(value).__name__, to_json(arguments)]}
    raise TypeError(f"a {type(value).__name__} cannot be written to a model file")


def from_json(value: Any) -> Any:
    """Read a value that `to_json` wrote."""
    if isinstance(value, list):
        return [from_json(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    content = from_json(content)
    if kind == "random_state":
        _, key, position, *_ = content
        # The Mersenne Twister has 624 words, and NumPy does not check the position among them.
        ensure(len(key) == 624 and 0 <= position <= 624, "its random state is impossible")
        state = np.random.RandomState()
        state.set_state(tuple(content))
        return state
    if kind == "splitter":
        name, arguments = content
        return _splitter_named(name)(**arguments)
    readers: dict[str, Any] = {"float": float, "tuple": tuple, "dict": dict, "array": np.array}
    return readers[kind](content)
