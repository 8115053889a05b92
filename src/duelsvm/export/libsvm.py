"""Writing LIBSVM's model files, and the range files of its ``svm-scale``."""

import csv
import io
import re
from collections import defaultdict
from typing import IO, Any

import numpy as np
import scipy.sparse as sp

from duelsvm.columns.names import listed
from duelsvm.core.arrays import Array, starts_of
from duelsvm.core.kernels.catalogue import function_of
from duelsvm.estimators.capabilities import Use
from duelsvm.estimators.protocol import fitted_of, require
from duelsvm.io.atomic import PathLike, write_together
from duelsvm.io.spreadsheets import inert
from duelsvm.steps.catalogue import form_of, intake_of
from duelsvm.steps.operations import Scaling
from duelsvm.steps.unwrapping import Unwrapped, unwrap
from duelsvm.training.parts import Parts, libsvm_layout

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
    parts, scaling = fitted_of(whole.classifier), _scaling_of(whole)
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
