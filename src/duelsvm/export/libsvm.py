"""Writing LIBSVM's model files, and the range files of its ``svm-scale``."""

import re
from typing import IO

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, starts_of
from duelsvm.estimators.attributes import libsvm_layout
from duelsvm.estimators.combining import LIBSVM, check_combines
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.parts import take_apart
from duelsvm.estimators.queries import planes_per_duel
from duelsvm.io.encoders import Encoder, TableEncoder
from duelsvm.io.libsvm_model import KERNEL_TYPES
from duelsvm.strategies.catalogue import STRATEGIES


def check_exportable(encoder: Encoder | None, model: KernelClassifier) -> None:
    """Refuse what LIBSVM would answer differently."""
    check_combines(model, LIBSVM)
    if planes_per_duel(model) != 1:
        raise ValueError(f"LIBSVM's format has one plane a duel; {type(model).__name__} has two.")
    if not STRATEGIES[model.strategy].votes_as_libsvm:
        raise ValueError(
            f"LIBSVM only votes (max_wins); it cannot express strategy {model.strategy!r}."
        )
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


def write_libsvm_model(
    file: IO[str], model: KernelClassifier, labels: list[int], first_index: int
) -> None:
    """Write a model that ``svm-predict`` reads, with the classes in the order that settles ties."""
    parts, n = take_apart(model), len(labels)
    machine, n_support, entrants = parts.machine, parts.n_support, parts.referee.entrants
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
