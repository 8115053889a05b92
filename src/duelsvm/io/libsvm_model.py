"""Reading LIBSVM's model files."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix, spans, starts_of
from duelsvm.core.kernels.catalogue import KERNELS, function_of
from duelsvm.core.kernels.kernel import Kernel
from duelsvm.core.machine.model import Machine
from duelsvm.core.machine.scoring import pair_index
from duelsvm.core.sparse import resized
from duelsvm.estimators.imported import ImportedSVC  # Pickles of version 0.1 look for it here.
from duelsvm.estimators.inputs import MAX_CLASSES
from duelsvm.estimators.protocol import assemble
from duelsvm.io.data.libsvm_data import parse_pairs
from duelsvm.strategies.referee import Referee
from duelsvm.training.parts import Parts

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
