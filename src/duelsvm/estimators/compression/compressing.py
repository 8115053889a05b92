"""Training a model's duels again, on a small basis."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.functions.linear import LINEAR
from duelsvm.core.kernels.kernel import Kernel
from duelsvm.core.machine.model import Machine
from duelsvm.estimators.capabilities import Use
from duelsvm.estimators.compression import MAX_VECTORS
from duelsvm.estimators.compression.basis import choose_basis
from duelsvm.estimators.compression.pruning import pruned, vectors_to_keep
from duelsvm.estimators.inputs import as_sample
from duelsvm.estimators.protocol import assemble, checked_rows, fitted_of, require, settings_of
from duelsvm.steps.unwrapping import unwrap
from duelsvm.training.data.sample import Sample
from duelsvm.training.fitting import train
from duelsvm.training.parts import Parts
from duelsvm.training.settings import Settings

MAX_FEATURE_VALUES = 2**27  # rows times vectors; beyond it, the rows are sampled
SMALLEST_EIGENVALUE = 1e-8  # relative to the largest
CHUNK_ROWS = 2048


def check_vector_count(n_vectors: Any, n_classes: int) -> None:
    """Refuse a size that no model of so many classes can be compressed to."""
    if not isinstance(n_vectors, Integral) or int(n_vectors) < n_classes:
        raise ValueError(
            f"A compressed model needs at least {n_classes:,} vectors, one for each class; "
            f"got {n_vectors!r}."
        )


def _affordable_rows(sample: Sample, n_vectors: int) -> tuple[Array, Array]:
    """Give all the rows, or else a sample of each class with the weight of the whole."""
    share = MAX_FEATURE_VALUES / n_vectors / len(sample.labels)
    if share >= 1:
        return np.arange(len(sample.labels)), sample.weights
    order = np.lexsort((np.random.default_rng(0).random(len(sample.labels)), sample.labels))
    sizes = np.bincount(sample.labels, minlength=sample.n_classes)
    quotas, firsts = np.ceil(share * sizes), np.cumsum(sizes) - sizes
    rows = np.sort(order[np.arange(len(order)) < (firsts + quotas)[sample.labels[order]]])
    return rows, sample.weights[rows] * (sizes / np.maximum(quotas, 1))[sample.labels[rows]]


def _kernel_values(kernel: Kernel, basis: Matrix) -> Callable[[Matrix], Array]:
    return Machine.of_kernel(kernel, basis).exact.scores


def _whitened(kernel: Kernel, basis: Matrix, X: Matrix, rows: Array) -> tuple[Array, Array]:
    """Give features whose dot products are the kernel within the basis's span, and their map."""
    values = _kernel_values(kernel, basis)
    eigenvalues, directions = np.linalg.eigh(values(basis))
    is_kept = eigenvalues > SMALLEST_EIGENVALUE * np.abs(eigenvalues).max()
    if not is_kept.any():
        raise ValueError("The kernel is not positive on these vectors, so they span nothing.")
    whitening = directions[:, is_kept] / np.sqrt(eigenvalues[is_kept])
    features = np.empty((len(rows), whitening.shape[1]))
    for at in range(0, len(rows), CHUNK_ROWS):
        features[at : at + CHUNK_ROWS] = values(X[rows[at : at + CHUNK_ROWS]]) @ whitening
    return features, whitening


def _retrained(settings: Settings, parts: Parts, sample: Sample, n_vectors: int) -> Parts:
    kernel = parts.machine.kernel
    basis, n_support = choose_basis(parts.machine, parts.n_support, n_vectors)
    rows, weights = _affordable_rows(sample, n_vectors)
    features, whitening = _whitened(kernel, basis, sample.X, rows)
    # As a linear model of those features, it gets its own pair errors and calibration too.
    settings = replace(settings, kernel_name=LINEAR.name, warm_start=False)
    if settings.class_weight == "balanced":
        weighted = dict(zip(parts.classes.tolist(), parts.class_weight, strict=True))
        settings = replace(settings, class_weight=weighted)
    groups, budget = None if sample.groups is None else sample.groups[rows], settings.budget()
    linear = Sample(features, sample.labels[rows], sample.classes, weights, groups=groups)
    (trained,) = train([settings], linear, budget)
    trained.warn_if_stopped(budget, stacklevel=3)
    fitted = trained.parts
    normals = fitted.machine.coefficients @ fitted.machine.vectors
    machine = replace(
        fitted.machine,
        kernel=kernel,
        vectors=basis,
        support=np.arange(basis.shape[0]),
        coefficients=sp.csr_array(normals @ whitening.T),
    )
    duels = fitted.referee.duels
    if vectors_to_keep(machine, duels, n_support).min() < basis.shape[0]:
        del features, linear, trained
        values = _kernel_values(kernel, basis)(sample.X[rows])
        with threadpool_limits(1):  # Its products are too small for threads to pay.
            machine = pruned(machine, duels, n_support, values, sample.labels[rows])
    shape = len(sample.labels), parts.shape_fit[1]
    return replace(
        fitted,
        machine=machine,
        n_support=n_support,
        shape_fit=shape,
        class_sizes=np.bincount(sample.labels),
        feature_names=parts.feature_names,
        is_compressed=True,
        costs=parts.costs,
    )


def compress(
    model: Any,
    X: Any,
    y: Any,
    n_vectors: int,
    *,
    sample_weight: Any = None,
    groups: Any = None,
) -> Any:
    """Give a model on at most `n_vectors` vectors, which is smaller and predicts faster.

    Parameters
    ----------
    model : SVC, NPSVC, or a Pipeline or a search that ends in one
        Fitted, with a built-in kernel. It is left as it is.
    X, y
        The rows that it was fitted on. The duels are trained on them again, and so are the pair
        errors and the probabilities.
    n_vectors : int
        At least one for each class. A model that has no more than this is only copied.
    sample_weight, groups : array-like of shape (n_samples,), default=None
        As they were in `fit`.

    Returns
    -------
    estimator
        Of the same type; for a search, of its best estimator's. Its vectors are not training rows.

    Examples
    --------
    >>> from duelsvm import SVC
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> compress(SVC().fit(X, y), X, y, n_vectors=6).support_vectors_.shape
    (6, 4)
    """
    whole = unwrap(model)
    require(svm := whole.classifier, Use.COMPRESS)
    parts = fitted_of(svm)
    check_vector_count(n_vectors, len(parts.classes))
    sample = as_sample(checked_rows(svm, whole.transform(X)), y, sample_weight, groups)
    if sample.classes.tolist() != parts.classes.tolist():
        raise ValueError("y must have the model's classes: give the rows that it was fitted on.")
    if len(parts.machine.support) <= n_vectors:
        return whole.around(assemble(svm, parts))
    if n_vectors > MAX_VECTORS:
        raise ValueError(f"A model can be compressed to at most {MAX_VECTORS:,} vectors.")
    return whole.around(assemble(svm, _retrained(settings_of(svm), parts, sample, n_vectors)))
