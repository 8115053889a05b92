"""LIBSVM's data format: on each line a label, then ``index:value`` pairs."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix, starts_of
from duelsvm.core.sparse import resized

MAX_INDEX = 100_000_000
CHUNK_CHARACTERS = 2**22
CHUNK_LINES = 65_536
_VALUE = r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"
_PAIR = re.compile(rf"\d+:{_VALUE}", re.ASCII)
_PAIRS = re.compile(rf"(?:{_PAIR.pattern}(?:\s+|$))*+", re.ASCII)
_LINE = re.compile(r"\s*(?:(?!\d+:|qid:)(\S+)\s*)?(?:qid:\S+\s*)?")


class SparseRows(NamedTuple):
    """Rows whose column k holds index k, and their labels as written; "" for none."""

    X: Matrix
    labels: Array


def _content(line: str) -> str:
    return line.partition("#")[0].strip()


def looks_like_libsvm(lines: list[str]) -> bool:
    """Tell whether most lines have nothing after their first word but pairs."""
    words = [_content(line).split(maxsplit=4)[:4] for line in lines]
    with_more = [each[1:] for each in words if len(each) > 1 or _PAIR.fullmatch("".join(each))]
    are_pairs = [
        all(re.fullmatch(r"(\d+|qid):[^,;:]+", word) for word in more) for more in with_more
    ]
    return 2 * sum(are_pairs) > len(are_pairs)


def parse_pairs(texts: list[str], line_numbers: list[int]) -> Matrix:
    """Read each row's pairs into a CSR matrix."""
    for text, line in zip(texts, line_numbers, strict=True):
        if not _PAIRS.fullmatch(text):
            word = next((word for word in text.split() if not _PAIR.fullmatch(word)), text)
            raise ValueError(f"line {line}: {word[:40]!r} is not index:value with a finite number.")
    starts = starts_of([text.count(":") for text in texts])
    indices, values = np.array(" ".join(texts).replace(":", " ").split(), float).reshape(-1, 2).T

    def refuse(is_bad: Array, fault: str) -> None:
        if is_bad.any():
            entry = int(is_bad.argmax())
            line = line_numbers[starts.searchsorted(entry, "right") - 1]
            raise ValueError(f"line {line}: index {indices[entry]:.0f} {fault}.")

    refuse(
        indices > MAX_INDEX,
        f"is past the limit of {MAX_INDEX:,}, as a hash or an identifier is",
    )
    refuse(np.isinf(values), "has an infinite value")
    width = int(indices.max(initial=0)) + 1
    X = sp.csr_array((values.copy(), indices.astype(np.int32), starts), (len(texts), width))
    X.sort_indices()
    indices, rows = X.indices, np.repeat(np.arange(len(texts)), np.diff(starts))
    refuse((np.diff(indices) == 0) & (np.diff(rows) == 0), "is repeated")
    return X


def check_not_precomputed(X: Matrix) -> None:
    """Refuse rows that hold a serial number at index 0, and then their kernel values."""
    serials = X[:50, :1].toarray().ravel()
    are_serials = (serials % 1 == 0) & (serials >= 1) & (serials < X.shape[1])
    if len(set(serials)) < max(3, len(serials)) or not are_serials.all():
        return
    kernel = X[:50][:, serials.astype(int)].toarray()
    is_square = X.shape[1] == X.shape[0] + 1 and (np.diff(serials) == 1).all()
    if is_square or (kernel.any() and np.allclose(kernel, kernel.T, rtol=1e-3)):
        raise ValueError(
            "it holds a precomputed kernel (0:serial, as for svm-train -t 4), and not features. "
            'In Python, pass the matrix to SVC(kernel="precomputed").'
        )


@dataclass(frozen=True)
class LibsvmFile:
    """An open file in LIBSVM's format."""

    lines: Iterable[str | None]
    """None is a pause, at which the rows so far are given."""

    def chunks(self) -> Iterator[SparseRows]:
        """Read a bounded number of rows at a time."""
        labels, texts, numbers, size, number = [], [], [], 0, 0
        for line in self.lines:
            number += line is not None
            if (content := _content(line or "")) and (start := _LINE.match(content)):
                labels.append(start[1] or "")
                texts.append(content[start.end() :])
                numbers.append(number)
                size += len(content)
            if size > CHUNK_CHARACTERS or len(texts) >= CHUNK_LINES or (texts and line is None):
                yield SparseRows(parse_pairs(texts, numbers), np.array(labels, object))
                labels, texts, numbers, size = [], [], [], 0
        if texts:
            yield SparseRows(parse_pairs(texts, numbers), np.array(labels, object))

    def whole(self, progress: Callable[[int], None] = lambda _: None) -> SparseRows:
        """Read all the rows, telling `progress` how many so far."""
        parts, n_read = [], 0
        for part in self.chunks():
            parts.append(part)
            progress(n_read := n_read + len(part.labels))
        if not parts:
            raise ValueError("it has no rows.")
        width = max(part.X.shape[1] for part in parts)
        X = sp.vstack([resized(part.X, width) for part in parts], format="csr")
        return SparseRows(X, np.concatenate([part.labels for part in parts]))
