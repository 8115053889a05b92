"""LIBSVM's formats: its data files, its model files, and the range files of ``svm-scale``."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix, spans, starts_of
from duelsvm.core.kernels.functions import KERNELS, Kernel, function_of
from duelsvm.core.machine.model import Machine
from duelsvm.core.machine.scoring import pair_index
from duelsvm.core.sparse import resized
from duelsvm.formats.output import PathLike, inert, write_together
from duelsvm.models.classifier import assemble, require
from duelsvm.models.limits import Use
from duelsvm.models.svc import ImportedSVC
from duelsvm.models.validation import MAX_CLASSES
from duelsvm.strategies.referee import Referee
from duelsvm.table.pipeline import Unwrapped, form_of, intake_of, unwrap
from duelsvm.table.steps import Scaling
from duelsvm.table.values import listed
from duelsvm.training.parts import Parts, libsvm_layout

# LIBSVM's data format: on each line a label, then ``index:value`` pairs.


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


# Reading LIBSVM's model files.


KERNEL_TYPES = {it.libsvm: it for it in KERNELS.values() if it.libsvm}


def _read_header(lines: Iterator[tuple[int, str]]) -> dict[str, list[str]]:
    header: dict[str, list[str]] = {}
    for _, line in lines:
        if line.strip() == "SV":
            return header
        if words := line.split():
            header[words[0]] = words[1:]
    raise ValueError("it ends before its support vectors")


def _read_vectors(lines: Iterator[tuple[int, str]], n_coefficients: int) -> tuple[Array, Matrix]:
    coefficients, texts, numbers = [], [], []
    for number, line in lines:
        if not (words := line.split(maxsplit=n_coefficients)):
            continue
        if len(words) < n_coefficients or not line.endswith("\n"):
            raise ValueError(f"line {number} is cut short")
        coefficients.append(np.array(words[:n_coefficients], float))
        texts.append("".join(words[n_coefficients:]).strip())
        numbers.append(number)
    return np.reshape(coefficients, (-1, n_coefficients)), parse_pairs(texts, numbers)


def read_libsvm_model(file: IO[str]) -> ImportedSVC:
    """Read a C-SVC model. Its classes are sorted, but tied votes still go by the file's order."""
    lines = enumerate(file, 1)
    header = _read_header(lines)
    if header["svm_type"] != ["c_svc"] or header["kernel_type"][0] not in KERNEL_TYPES:
        kinds = f"{header['svm_type'][0]} with a {header['kernel_type'][0]} kernel"
        raise ValueError(f"it is {kinds}; only c_svc with {', '.join(KERNEL_TYPES)} can be read")
    labels, sizes = np.array(header["label"], np.int64), np.array(header["nr_sv"], np.int64)
    rho, n = np.array(header["rho"], float), len(labels)
    is_sound = 2 <= n <= MAX_CLASSES and n == len(sizes) == len(set(labels)) and sizes.min() >= 0
    if not is_sound or len(rho) != n * (n - 1) // 2 or header["nr_class"] != [str(n)]:
        raise ValueError("its nr_class, label, nr_sv and rho lines do not agree")
    layout, vectors = _read_vectors(lines, n - 1)
    if not sum(sizes.tolist()) == len(layout) == int(header["total_sv"][0]):
        raise ValueError(f"it has {len(layout)} support vectors, which is not what it declares")
    if not (np.isfinite(layout).all() and np.isfinite(rho).all()):
        raise ValueError("it has coefficients that are not finite")

    by_label = np.argsort(labels)
    rank = np.argsort(by_label)  # each of the file's classes, as one of the sorted ones
    first, second = np.triu_indices(n, 1)
    planes = np.array(
        [
            pair_index(n, i, j)
            for i, j in zip(rank[first].tolist(), rank[second].tolist(), strict=True)
        ]
    )
    signs = np.where(rank[first] < rank[second], 1.0, -1.0)
    vector, column = layout.nonzero()
    own = np.repeat(np.arange(n), sizes)[vector]
    other = column + (column >= own)
    place = np.zeros((n, n), np.int64)
    place[first, second] = place[second, first] = np.arange(len(rho))
    pair, order = place[own, other], spans(starts_of(sizes), by_label)
    entries = layout[vector, column] * signs[pair], (planes[pair], np.argsort(order)[vector])
    biases = np.empty(len(rho))
    biases[planes] = -rho * signs

    kernel = Kernel(
        KERNEL_TYPES[header["kernel_type"][0]].number,
        float(header.get("gamma", ["0"])[0]),
        float(header.get("coef0", ["0"])[0]),
        int(header.get("degree", ["3"])[0]),
    )
    name, gamma, coef0, degree = function_of(kernel).name, *kernel[1:]
    template = ImportedSVC(kernel=name, gamma=gamma, coef0=coef0, degree=degree, break_ties=False)
    first_index = int(vectors.indices.min(initial=1))
    vectors = resized(vectors[order], vectors.shape[1] + 2 - (vectors.shape[1] > first_index))
    vectors = vectors[:, first_index:]
    coefficients = sp.csr_array(entries, (len(rho), len(layout)))
    parts = Parts(
        classes=labels[by_label],
        machine=Machine(kernel, vectors, np.arange(len(layout)), coefficients, biases, np.empty(0)),
        referee=Referee(template.strategy, n, rank),
        n_support=sizes[by_label],
        shape_fit=(len(layout), vectors.shape[1] - 1),
        class_weight=np.ones(n),
        n_iter=np.zeros(len(rho), np.int64),
        first_index=first_index,
    )
    return assemble(template, parts)


# Writing LIBSVM's model files, and the range files of its ``svm-scale``.


LIBSVM_ENDINGS = (".range", ".labels")


def _integer_labels(classes: Array) -> list[int] | None:
    """Give the classes as the distinct C integers that LIBSVM needs, if they are such."""
    if not all(re.fullmatch(r"[+-]?\d{1,9}(\.0*)?", str(label)) for label in classes):
        return None
    labels = [int(float(label)) for label in classes]
    return labels if len(set(labels)) == len(labels) else None


def _write_model(file: IO[str], parts: Parts, labels: list[int], first_index: int) -> None:
    """Write a model that ``svm-predict`` reads, with the classes in the order that settles ties."""
    n = len(labels)
    machine, n_support, entrants = parts.machine, parts.n_support, parts.referee.entrants
    rho = np.zeros((n, n))
    rho[np.triu_indices(n, 1)] = -machine.biases
    rho = (rho - rho.T)[np.ix_(entrants, entrants)][np.triu_indices(len(entrants), 1)]
    kernel = machine.kernel
    header = {
        "svm_type": ["c_svc"],
        "kernel_type": [function_of(kernel).libsvm],
        "degree": [kernel.degree],
        "gamma": [kernel.gamma],
        "coef0": [kernel.coef0],
        "nr_class": [len(entrants)],
        "total_sv": [int(n_support.sum())],
        "rho": rho.tolist(),
        "label": [labels[label] for label in entrants],
        "nr_sv": n_support[entrants].tolist(),
        "SV": [],
    }
    for key, values in header.items():
        file.write(" ".join([key, *map(str, values)]) + "\n")
    layout, vectors = libsvm_layout(machine, n_support), sp.csr_array(machine.vectors)
    starts = starts_of(n_support)
    for place, own in enumerate(entrants):
        others = np.delete(entrants, place)
        signs = np.where((own < others) == (np.arange(len(others)) >= place), 1, -1)
        for vector in range(starts[own], starts[own + 1]):
            span = slice(vectors.indptr[vector], vectors.indptr[vector + 1])
            pairs = zip(vectors.indices[span].tolist(), vectors.data[span].tolist(), strict=True)
            coefficients = (signs * layout[others - (others > own), vector]).tolist()
            words = [*map(str, coefficients), *(f"{k + first_index}:{x}" for k, x in pairs)]
            file.write(" ".join(words) + " \n")


def _write_ranges(file: IO[str], scaling: Scaling) -> None:
    """Write the scaling as, for each feature, the range that ``svm-scale`` maps to [-1, 1]."""
    features = range(len(scaling.factor)) if scaling.features is None else scaling.features
    file.write("x\n-1 1\n")
    for feature, centre, factor in zip(
        features, scaling.centre.tolist(), scaling.factor.tolist(), strict=True
    ):
        reach = 1 / factor if factor else 0.0
        file.write(f"{feature + 1} {centre - reach} {centre + reach}\n")


def _scaling_of(whole: Unwrapped) -> Scaling | None:
    """Join all the steps into the one scaling that ``svm-scale`` can do."""
    whole.check_plain(Use.LIBSVM.value)
    joined = None
    for _, step in whole.steps:
        own = form_of(step, "scaling", Use.LIBSVM.value, "svm-scale only shifts and stretches.")
        if joined and own and own.centre[joined.spread(len(own.factor)).factor == 0].any():
            raise ValueError(
                f"svm-scale cannot shift a constant column, as {type(step).__name__} does."
            )
        joined = joined.then(own) if joined and own else joined or own
    return joined


def libsvm_files(model: Any, number_labels: bool) -> dict[str, str]:
    """Give the text of each file, by what is added to the model's name."""
    whole = unwrap(model)
    require(whole.classifier, Use.LIBSVM)
    parts, scaling = whole.classifier._record, _scaling_of(whole)
    classes, first_index = parts.classes, intake_of(whole).first_index
    labels = list(range(1, len(classes) + 1)) if number_labels else _integer_labels(classes)
    if labels is None:
        raise ValueError(
            f"LIBSVM's labels are distinct whole numbers, and these are {listed(classes)}. "
            "Pass --number-labels, or number_labels=True, to number them."
        )
    if scaling and first_index == 0:
        raise ValueError("svm-scale drops index 0, which this model uses. Train with --scale none.")
    files: dict[str, io.StringIO] = defaultdict(io.StringIO)
    _write_model(files[""], parts, labels, first_index)
    if scaling:
        _write_ranges(files[".range"], scaling)
    if number_labels:
        writer = csv.writer(files[".labels"], lineterminator="\n")
        writer.writerows(zip(labels, (inert(str(label)) for label in classes), strict=True))
    return {ending: file.getvalue() for ending, file in files.items()}


def to_libsvm(model: Any, path: PathLike | None = None, *, number_labels: bool = False) -> str:
    """Write a model for LIBSVM's ``svm-predict``, and its scaling for ``svm-scale``.

    Parameters
    ----------
    model : SVC, SVMSearchCV or Pipeline
        Fitted, with the strategy "max_wins" and a kernel that LIBSVM has. A pipeline's steps may
        only scale. Probabilities are left out, and LIBSVM gives a tied vote to the first class.
    path : str or path, default=None
        Where to write it. A pipeline needs one, as its scaling goes to ``PATH.range``.
    number_labels : bool, default=False
        Write the classes as 1, 2, ..., and list them in ``PATH.labels``.

    Returns
    -------
    str
        The text of the model file.
    """
    files = libsvm_files(model, number_labels)
    if path is not None:
        write_together(path, files, LIBSVM_ENDINGS)
    elif ".range" in files:
        raise ValueError("This model scales its rows, which takes a second file. Give a path.")
    return files[""]
