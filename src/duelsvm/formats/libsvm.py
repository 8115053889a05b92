"""LIBSVM's formats: its data files, its model files, and the range files of ``svm-scale``."""

import csv
import io
import logging
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from duelsvm.core.arrays import Array, Matrix, spans, starts_of
from duelsvm.core.kernels.functions import KERNELS, Kernel, function_of
from duelsvm.core.machine.model import Machine
from duelsvm.core.sparse import resized
from duelsvm.formats.output import PathLike, inert, write_together
from duelsvm.formats.portable import gap_markers
from duelsvm.models.classifier import assemble, require
from duelsvm.models.limits import Use
from duelsvm.models.svc import ImportedSVC
from duelsvm.models.validation import MAX_CLASSES
from duelsvm.strategies.referee import Referee
from duelsvm.table.encoder import TableEncoder
from duelsvm.table.pipeline import Unwrapped, form_of, schema_of, unwrap
from duelsvm.table.steps import Scaling
from duelsvm.table.values import listed
from duelsvm.table.warp import Warp
from duelsvm.training.parts import Parts, libsvm_layout

logger = logging.getLogger(__name__)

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
    are_pairs = []
    for line in lines:
        words = _content(line).split(maxsplit=4)[:4]
        # A lone word says nothing, unless it is a pair itself.
        if len(words) > 1 or _PAIR.fullmatch("".join(words)):
            are_pairs.append(all(re.fullmatch(r"(\d+|qid):[^,;:]+", word) for word in words[1:]))
    return 2 * sum(are_pairs) > len(are_pairs)


def _parse_pairs(texts: list[str], line_numbers: list[int]) -> Matrix:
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

    too_large = f"is past the limit of {MAX_INDEX:,}, as a hash or an identifier is"
    refuse(indices > MAX_INDEX, too_large)
    refuse(np.isinf(values), "has an infinite value")
    width = int(indices.max(initial=0)) + 1
    X = sp.csr_array((values.copy(), indices.astype(np.int32), starts), (len(texts), width))
    X.sort_indices()
    indices = X.indices  # which `refuse` now names
    rows = np.repeat(np.arange(len(texts)), np.diff(starts))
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
        labels, texts, line_numbers = [], [], []
        n_characters = 0
        line_number = 0
        for line in self.lines:
            if line is not None:
                line_number += 1
                content = _content(line)
                start = _LINE.match(content)
                if content and start:
                    labels.append(start[1] or "")
                    texts.append(content[start.end() :])
                    line_numbers.append(line_number)
                    n_characters += len(content)
            is_full = n_characters > CHUNK_CHARACTERS or len(texts) >= CHUNK_LINES
            if texts and (is_full or line is None):
                yield SparseRows(_parse_pairs(texts, line_numbers), np.array(labels, object))
                labels, texts, line_numbers = [], [], []
                n_characters = 0
        if texts:
            yield SparseRows(_parse_pairs(texts, line_numbers), np.array(labels, object))

    def whole(self, progress: Callable[[int], None] = lambda _: None) -> SparseRows:
        """Read all the rows, telling `progress` how many so far."""
        parts = []
        n_read = 0
        for part in self.chunks():
            parts.append(part)
            n_read += len(part.labels)
            progress(n_read)
        if not parts:
            raise ValueError("it has no rows.")
        width = max(part.X.shape[1] for part in parts)
        X = sp.vstack([resized(part.X, width) for part in parts], format="csr")
        return SparseRows(X, np.concatenate([part.labels for part in parts]))


# LIBSVM's model files. The vectors lie class by class, in the file's order of the classes. Each has
# a coefficient against every other class, and a pair's score is positive for its earlier class.

KERNEL_TYPES = {function.libsvm: function for function in KERNELS.values() if function.libsvm}
# The files that may go with a model, by their endings, and their text as it is written here.
# LIBSVM's own programs write a whole number with no point.
_FLOAT = r"-?\d(?:\d*\.\d+|(?:\.\d+)?e[+-]\d+)"
COMPANIONS = {
    ".range": re.compile(rf"x\n-1 1\n(?:\d+ {_FLOAT} {_FLOAT}\n)*+"),
    ".labels": re.compile(r"""(?=1,)(?:\d+,(?:[^",\n]*+\n|(?:"[^"]*+")++\n))++"""),
}
_OWN_HEADER = re.compile(rf"svm_type c_svc\n.+\ndegree .+\ngamma .+\ncoef0 {_FLOAT}\n")


def _read_vectors(lines: Iterator[tuple[int, str]], n_opponents: int) -> tuple[Array, Matrix]:
    """Give the (vectors, opponents) coefficients, and the vectors."""
    coefficients, texts, line_numbers = [], [], []
    for line_number, line in lines:
        words = line.split(maxsplit=n_opponents)
        if not words:
            continue
        if len(words) < n_opponents or not line.endswith("\n"):
            raise ValueError(f"line {line_number} is cut short")
        coefficients.append(np.array(words[:n_opponents], float))
        texts.append("".join(words[n_opponents:]).strip())
        line_numbers.append(line_number)
    return np.reshape(coefficients, (-1, n_opponents)), _parse_pairs(texts, line_numbers)


def _sorted_planes(layout: Array, rho: Array, sizes: Array, rank: Array) -> tuple[Matrix, Array]:
    """Give the (pairs, vectors) coefficients and the biases, for the pairs of the sorted classes.

    `rank` is the place of each of the file's classes among those. The vectors keep their order.
    """
    n_classes = len(rank)
    first, second = np.triu_indices(n_classes, 1)
    # For any two of the file's classes: their plane, and -1 if sorting has swapped its sides.
    planes = np.zeros((n_classes, n_classes), np.int64)
    planes[first, second] = planes[second, first] = np.arange(len(rho))
    planes = planes[np.ix_(rank, rank)]
    signs = np.ones((n_classes, n_classes))
    signs[first, second] = signs[second, first] = np.where(rank[first] < rank[second], 1, -1)

    vector, column = layout.nonzero()
    own = np.repeat(np.arange(n_classes), sizes)[vector]
    opponent = np.where(column < own, column, column + 1)
    values = layout[vector, column] * signs[own, opponent]
    coefficients = sp.csr_array((values, (planes[own, opponent], vector)), (len(rho), len(layout)))
    biases = np.empty(len(rho))
    biases[planes[first, second]] = -rho * signs[first, second]
    return coefficients, biases


def read_libsvm_model(file: IO[str]) -> ImportedSVC:
    """Read a C-SVC model. Its classes are sorted, but tied votes still go by the file's order."""
    lines = enumerate(file, 1)
    header: dict[str, list[str]] = {}
    for _, line in lines:
        words = line.split()
        if words == ["SV"]:
            break
        if words:
            header[words[0]] = words[1:]
    else:
        raise ValueError("it ends before its support vectors")
    if header["svm_type"] != ["c_svc"] or header["kernel_type"][0] not in KERNEL_TYPES:
        kinds = f"{header['svm_type'][0]} with a {header['kernel_type'][0]} kernel"
        raise ValueError(f"it is {kinds}; only c_svc with {', '.join(KERNEL_TYPES)} can be read")
    function = KERNEL_TYPES[header["kernel_type"][0]]
    gamma = float(header.get("gamma", ["0"])[0])
    coef0 = float(header.get("coef0", ["0"])[0])
    degree = int(header.get("degree", ["3"])[0])

    labels = np.array(header["label"], np.int64)
    sizes = np.array(header["nr_sv"], np.int64)
    rho = np.array(header["rho"], float)
    n = len(labels)
    is_sound = 2 <= n <= MAX_CLASSES and n == len(sizes) == len(set(labels)) and sizes.min() >= 0
    if not is_sound or len(rho) != n * (n - 1) // 2 or header["nr_class"] != [str(n)]:
        raise ValueError("its nr_class, label, nr_sv and rho lines do not agree")
    layout, vectors = _read_vectors(lines, n - 1)
    n_vectors = len(layout)
    if not sum(sizes.tolist()) == n_vectors == int(header["total_sv"][0]):
        raise ValueError(f"it has {n_vectors} support vectors, which is not what it declares")
    if not (np.isfinite(layout).all() and np.isfinite(rho).all()):
        raise ValueError("it has coefficients that are not finite")

    # Sort the classes, and their vectors with them.
    by_label = np.argsort(labels)
    rank = np.argsort(by_label)
    order = spans(starts_of(sizes), by_label)
    coefficients, biases = _sorted_planes(layout, rho, sizes, rank)
    coefficients = coefficients[:, order].sorted_indices()

    # A spare column of zeros stands for all the features that a row has beyond the vectors' own.
    first_index = int(vectors.indices.min(initial=1))
    width = max(vectors.shape[1] - first_index, 1)
    vectors = resized(vectors[order], first_index + width + 1)[:, first_index:]

    kernel = Kernel(function.number, gamma, coef0, degree)
    template = ImportedSVC(
        kernel=function.name, gamma=gamma, coef0=coef0, degree=degree, break_ties=False
    )
    parts = Parts(
        classes=labels[by_label],
        machine=Machine(kernel, vectors, np.arange(n_vectors), coefficients, biases, np.empty(0)),
        referee=Referee(template.strategy, n, rank),
        n_support=sizes[by_label],
        shape_fit=(n_vectors, width),
        class_weight=np.ones(n),
        n_iter=np.zeros(len(rho), np.int64),
        first_index=first_index,
    )
    return assemble(template, parts)


def _integer_labels(classes: Array) -> list[int] | None:
    """Give the classes as the distinct C integers that LIBSVM needs, if they are such."""
    if not all(re.fullmatch(r"[+-]?\d{1,9}(\.0*)?", str(label)) for label in classes):
        return None
    labels = [int(float(label)) for label in classes]
    return labels if len(set(labels)) == len(labels) else None


def _model_text(parts: Parts, labels: list[int], first_index: int) -> str:
    """Write a model that ``svm-predict`` reads, with the classes in the order that settles ties."""
    machine = parts.machine
    entrants = parts.referee.entrants
    rho = np.zeros((len(labels), len(labels)))
    rho[np.triu_indices(len(labels), 1)] = -machine.biases
    rho = (rho - rho.T)[np.ix_(entrants, entrants)]
    header = {
        "svm_type": ["c_svc"],
        "kernel_type": [function_of(machine.kernel).libsvm],
        "degree": [machine.kernel.degree],
        "gamma": [machine.kernel.gamma],
        "coef0": [machine.kernel.coef0],
        "nr_class": [len(entrants)],
        "total_sv": [int(parts.n_support.sum())],
        "rho": rho[np.triu_indices(len(entrants), 1)].tolist(),
        "label": [labels[label] for label in entrants],
        "nr_sv": parts.n_support[entrants].tolist(),
        "SV": [],
    }
    lines = [" ".join([key, *map(str, values)]) + "\n" for key, values in header.items()]

    layout = libsvm_layout(machine, parts.n_support)
    vectors = sp.csr_array(machine.centred_vectors)
    starts = starts_of(parts.n_support)
    for place, own in enumerate(entrants):
        opponents = np.delete(entrants, place)
        layout_rows = np.where(opponents < own, opponents, opponents - 1)
        # A pair's sign changes if the file has its classes in the other order.
        comes_later = np.arange(len(opponents)) >= place
        signs = np.where((opponents > own) == comes_later, 1, -1)
        for vector in range(starts[own], starts[own + 1]):
            span = slice(vectors.indptr[vector], vectors.indptr[vector + 1])
            pairs = zip(vectors.indices[span].tolist(), vectors.data[span].tolist(), strict=True)
            coefficients = (signs * layout[layout_rows, vector]).tolist()
            words = [*map(str, coefficients), *(f"{k + first_index}:{x}" for k, x in pairs)]
            lines.append(" ".join(words) + " \n")
    return "".join(lines)


def _range_text(scaling: Scaling) -> str:
    """Write the scaling as, for each feature, the range that ``svm-scale`` maps to [-1, 1]."""
    features = range(len(scaling.factor)) if scaling.features is None else scaling.features
    lines = ["x\n-1 1\n"]
    terms = zip(features, scaling.centre.tolist(), scaling.factor.tolist(), strict=True)
    for feature, centre, factor in terms:
        reach = 1 / factor if factor else 0.0
        lines.append(f"{feature + 1} {centre - reach} {centre + reach}\n")
    return "".join(lines)


def _scaling_of(whole: Unwrapped) -> Scaling | None:
    """Join all the steps into the one scaling that ``svm-scale`` can do."""
    whole.check_plain(Use.LIBSVM.value)
    joined = None
    for _, step in whole.steps:
        scaling = form_of(step, "scaling", Use.LIBSVM.value, "svm-scale only shifts and stretches.")
        if joined is None:
            joined = scaling
        elif scaling is not None:
            is_constant = joined.spread(len(scaling.factor)).factor == 0
            if scaling.centre[is_constant].any():
                raise ValueError(
                    f"svm-scale cannot shift a constant column, as {type(step).__name__} does."
                )
            joined = joined.then(scaling)
    return joined


def libsvm_files(model: BaseEstimator, number_labels: bool) -> dict[str, str]:
    """Give the text of each file, by what is added to the model's name."""
    whole = unwrap(model)
    if any(isinstance(step, Warp) for _, step in whole.steps):
        raise ValueError(
            "An automatic model cannot be exported to LIBSVM, whose svm-scale cannot warp columns. "
            "Train on the command line with `auto=False`; in Python, use a pipeline of "
            "TableEncoder and SVC. Or export this model to ONNX or C."
        )
    require(whole.classifier, Use.LIBSVM)
    parts = whole.classifier._record
    scaling = _scaling_of(whole)
    schema = schema_of(whole)
    first_index = schema.first_index
    classes = parts.classes
    labels = list(range(1, len(classes) + 1)) if number_labels else _integer_labels(classes)
    if labels is None:
        raise ValueError(
            f"LIBSVM's labels are distinct whole numbers, and these are {listed(classes)}. "
            "Pass `number_labels=True` to number them."
        )
    markers = gap_markers(schema.missing)
    if markers:
        raise ValueError(
            f"This model takes {markers[0]:g} for a gap, and LIBSVM would take it for a number. "
            "Export it to ONNX or C."
        )
    if scaling is not None and first_index == 0:
        raise ValueError(
            'svm-scale drops index 0, which this model uses. Train with `scale="none"`.'
        )

    if whole.classifier.break_ties and len(classes) > 2:
        warnings.warn(
            "This model breaks tied votes by their scores. LIBSVM gives a tie to the first class, "
            "as `break_ties=False` does, so such rows may differ.",
            stacklevel=3,
        )

    if isinstance(schema, TableEncoder):
        for column, *codings in (each.values() for each in schema.inputs()):
            if codings:
                logger.info(f"Give LIBSVM the column {column!r} as bare numbers ({codings[0]}).")

    files = {"": _model_text(parts, labels, first_index)}
    if scaling is not None:
        files[".range"] = _range_text(scaling)
    if number_labels:
        listing = io.StringIO()
        names = [inert(str(label)) for label in classes]
        csv.writer(listing, lineterminator="\n").writerows(zip(labels, names, strict=True))
        files[".labels"] = listing.getvalue()
    return files


def _text_of(path: PathLike, size: int = -1) -> str:
    if not Path(path).is_file():
        return ""
    with Path(path).open(encoding="utf-8", errors="replace") as file:
        return file.read(size)


def is_own_model(path: PathLike) -> bool:
    """Tell a model file that was exported here from any other file, even one of ``svm-train``."""
    return bool(_OWN_HEADER.match(_text_of(path, 1000)))


def write_libsvm(path: PathLike, files: dict[str, str]) -> list[str]:
    """Write `libsvm_files`, and give the names of an earlier export's files that were removed.

    Nobody named the companions, so only those of an earlier export are replaced or removed.
    """
    was_exported = is_own_model(path)
    earlier = []
    for ending, form in COMPANIONS.items():
        companion = Path(f"{Path(path)}{ending}")
        text = _text_of(companion)
        if was_exported and form.fullmatch(text):
            earlier.append(ending)
        elif ending in files and companion.exists() and text != files[ending]:
            raise ValueError(
                f"The export would replace {companion}, which is not part of an earlier one. "
                "Move it, or choose another name."
            )
    return write_together(path, files, earlier)


def to_libsvm(
    model: BaseEstimator, path: PathLike | None = None, *, number_labels: bool = False
) -> str:
    """Write a model for LIBSVM's ``svm-predict``, and its scaling for ``svm-scale``.

    Parameters
    ----------
    model : SVC, SVMSearchCV or Pipeline
        Fitted, with the strategy "max_wins" and a kernel that LIBSVM has. A pipeline's steps may
        only scale, so an automatic model is refused. Probabilities are left out, and LIBSVM
        gives a tied vote to the first class.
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
        write_libsvm(path, files)
    elif ".range" in files:
        raise ValueError("This model scales its rows, which takes a second file. Give a path.")
    return files[""]
