"""LIBSVM's model files, both ways, and the range files of its ``svm-scale``."""

import re
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from duelsvm.core.arrays import Array, Matrix, spans, starts_of
from duelsvm.core.kernels.functions import KERNEL_NAMES, PRECOMPUTED, Kernel
from duelsvm.core.kernels.layout import squared_norms
from duelsvm.core.machine.model import Machine
from duelsvm.core.machine.scoring import pair_index
from duelsvm.estimators.attributes import libsvm_layout
from duelsvm.estimators.base import Fitted
from duelsvm.estimators.inputs import MAX_CLASSES, canonical
from duelsvm.estimators.svc import SVC
from duelsvm.io.data.libsvm_data import parse_pairs, resized
from duelsvm.io.encoders import Encoder, TableEncoder
from duelsvm.strategies.referee import Referee

KERNEL_TYPES = ("linear", "polynomial", "rbf", "sigmoid")


class ImportedSVC(SVC):
    """An `SVC` read from LIBSVM, whose files do not say how many features there are.

    It takes rows of any width. Its support vectors have one more column than they use, all 0,
    and whatever a row has beyond theirs is folded into that one, which keeps distances right.
    """

    first_index = 1

    @property
    def _is_open_ended(self) -> bool:
        return bool(self._fitted.machine.vectors.shape[1] > self.n_features_in_)

    def _check_rows(self, X: Any) -> Any:
        if not self._is_open_ended:  # It has been fitted again since.
            return super()._check_rows(X)
        X = canonical(sp.csr_array(check_array(X, accept_sparse="csr", dtype=np.float64)))
        width = self.n_features_in_
        beyond = np.sqrt(squared_norms(X[:, width:]))[:, None]
        return sp.hstack([resized(X, width), sp.csr_array(beyond)], format="csr")

    @property
    def support_vectors_(self) -> Matrix:
        """The support vectors."""
        return super().support_vectors_[:, : self.n_features_in_]

    @property
    def coef_(self) -> Matrix:
        """The normal of each plane, with a linear kernel."""
        return super().coef_[:, : self.n_features_in_]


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
        KERNEL_TYPES.index(header["kernel_type"][0]),
        float(header.get("gamma", ["0"])[0]),
        float(header.get("coef0", ["0"])[0]),
        int(header.get("degree", ["3"])[0]),
    )
    name, gamma, coef0, degree = KERNEL_NAMES[kernel.kind], *kernel[1:]
    model = ImportedSVC(kernel=name, gamma=gamma, coef0=coef0, degree=degree, break_ties=False)
    model._check_parameters()
    model.first_index = int(vectors.indices.min(initial=1))
    vectors = resized(vectors[order], vectors.shape[1] + 2 - (vectors.shape[1] > model.first_index))
    vectors = vectors[:, model.first_index :]
    coefficients = sp.csr_array(entries, (len(rho), len(layout)))
    machine = Machine(kernel, vectors, np.arange(len(layout)), coefficients, biases, np.empty(0))
    model._fitted = Fitted(machine, Referee("max_wins", n, rank, break_ties=False), {})
    model._set_views(sizes[by_label])
    model.classes_, model.n_features_in_ = labels[by_label], vectors.shape[1] - 1
    model.class_weight_, model.shape_fit_ = np.ones(n), (len(layout), model.n_features_in_)
    model.n_iter_, model.fit_status_ = np.zeros(len(rho), np.int64), 0
    return model


def check_exportable(encoder: Encoder | None, model: Any) -> None:
    """Refuse what LIBSVM would answer differently."""
    if not isinstance(model, SVC):
        raise ValueError(f"LIBSVM's format has one plane a duel; {type(model).__name__} has two.")
    if model.strategy != "max_wins":
        raise ValueError(
            f"LIBSVM only votes (max_wins); it cannot express strategy {model.strategy!r}."
        )
    if model._fitted.machine.kernel.kind == PRECOMPUTED:
        raise ValueError("A model with a precomputed kernel cannot be exported.")
    if isinstance(encoder, TableEncoder) and encoder.categories_:
        raise ValueError(
            f"svm-scale cannot one-hot encode the text column {next(iter(encoder.categories_))!r}."
        )


def integer_labels(classes: Array) -> list[int] | None:
    """Give the classes as the distinct C integers that LIBSVM needs, if they are such."""
    if not all(re.fullmatch(r"[+-]?\d{1,9}(\.0*)?", str(label)) for label in classes):
        return None
    labels = [int(float(label)) for label in classes]
    return labels if len(set(labels)) == len(labels) else None


def write_libsvm_model(file: IO[str], model: SVC, labels: list[int], first_index: int) -> None:
    """Write a model that ``svm-predict`` reads, with the classes in the order that settles ties."""
    machine, n_support, n = model._fitted.machine, model.n_support_, len(labels)
    entrants = model._fitted.referee.entrants
    rho = np.zeros((n, n))
    rho[np.triu_indices(n, 1)] = -machine.biases
    rho = (rho - rho.T)[np.ix_(entrants, entrants)][np.triu_indices(len(entrants), 1)]
    kernel = machine.kernel
    header = {
        "svm_type": ["c_svc"],
        "kernel_type": [KERNEL_TYPES[kernel.kind]],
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


def write_ranges(file: IO[str], encoder: Encoder) -> None:
    """Write the scaling as, for each feature, the range that ``svm-scale`` maps to [-1, 1]."""
    features = getattr(encoder, "features_", np.arange(len(encoder.factor_)))
    centres = encoder.centre_ if len(encoder.centre_) else np.zeros(len(features))
    file.write("x\n-1 1\n")
    for feature, centre, factor in zip(
        features, centres.tolist(), encoder.factor_.tolist(), strict=True
    ):
        reach = 1 / factor if factor else 0.0
        file.write(f"{feature + 1} {centre - reach} {centre + reach}\n")
