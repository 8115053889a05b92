"""A model on far fewer vectors."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from duelsvm.core.arrays import Array, Matrix, starts_of
from duelsvm.core.kernels.functions import LINEAR, RBF, Kernel, function_of
from duelsvm.core.kernels.layout import densified, squared_norms
from duelsvm.core.machine.model import Machine
from duelsvm.models import MAX_VECTORS
from duelsvm.models.classifier import assemble, require
from duelsvm.models.limits import Use
from duelsvm.models.validation import as_sample
from duelsvm.strategies.strategy import Duels
from duelsvm.table.pipeline import unwrap
from duelsvm.training.fitting import train
from duelsvm.training.partition import k_means
from duelsvm.training.parts import Parts
from duelsvm.training.sample import Sample
from duelsvm.training.settings import Settings

# Choosing the few vectors in whose span a model's planes nearly lie.


STEPS = 10  # of moving the vectors; the first few bring most of the gain
RIDGE = 1e-5
MAX_PLANES = 512  # More are mixed at random into so many.
CHUNK_VECTORS = 2048


def _share_out(n_support: Array, n_vectors: int) -> Array:
    """Give each class one vector, and the others in proportion to those that it has."""
    firsts = np.minimum(n_support, 1)
    ends = starts_of(n_support - firsts) * (n_vectors - firsts.sum()) // (n_support - firsts).sum()
    return np.asarray(firsts + np.diff(ends))


def _rbf(A: Array, B: Array) -> Array:
    values = 2 * (A @ B.T)
    values -= squared_norms(A).astype(A.dtype)[:, None]
    values -= squared_norms(B).astype(A.dtype)
    return np.asarray(np.exp(np.minimum(values, 0, out=values), out=values))


def _moved(basis: Array, machine: Machine) -> Array:
    """Move the vectors Z so that more of each plane's w = Σ α φ(s) lies in their span.

    The part that does has the squared length bᵀ K(Z, Z)⁻¹ b, where b = K(Z, S) α.
    """
    vectors, planes = densified(machine.vectors), machine.coefficients
    centre, unit = vectors.mean(axis=0), np.sqrt(machine.kernel.gamma)
    support = ((vectors - centre) * unit).astype(np.float32)
    if (n_planes := planes.shape[0]) > MAX_PLANES:
        alpha = planes.T @ np.random.default_rng(0).normal(size=(n_planes, MAX_PLANES))
    else:
        alpha = planes.T.toarray()
    alpha = (alpha / np.abs(alpha).max()).astype(np.float32)
    chunks = [slice(at, at + CHUNK_VECTORS) for at in range(0, len(support), CHUNK_VECTORS)]

    def loss(flat: Array) -> tuple[float, Array]:
        Z = flat.reshape(basis.shape)
        single, own = Z.astype(np.float32), _rbf(Z, Z)
        across = [_rbf(single, support[chunk]) for chunk in chunks]
        b = np.sum(
            [values @ alpha[it] for values, it in zip(across, chunks, strict=True)], 0, float
        )
        beta = solve(own + RIDGE * np.eye(len(Z)), b, assume_a="pos")
        own *= beta @ beta.T
        slope = own @ Z - own.sum(axis=1)[:, None] * Z
        for values, chunk in zip(across, chunks, strict=True):
            values *= beta.astype(np.float32) @ alpha[chunk].T
            slope += values.sum(axis=1)[:, None] * Z - values @ support[chunk]
        return -float((beta * b).sum()), 4 * slope.ravel()

    start, options = ((basis - centre) * unit).ravel(), {"maxiter": STEPS, "maxfun": 2 * STEPS}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options | {"maxcor": 5})
    return np.asarray(found.x.reshape(basis.shape) / unit + centre)


def choose_basis(machine: Machine, n_support: Array, n_vectors: int) -> tuple[Matrix, Array]:
    """Give the basis, class by class, and how many of its vectors come from each class."""
    vectors, pulls = densified(machine.vectors), abs(machine.coefficients).sum(axis=0)
    pulls = np.maximum(pulls, 1e-6 * pulls.max())
    spans, quotas = pairwise(starts_of(n_support)), _share_out(n_support, n_vectors)
    centres = [
        k_means(vectors[a:b], quota, pulls[a:b]) if quota else vectors[:0]
        for (a, b), quota in zip(spans, quotas.tolist(), strict=True)
    ]
    sizes = np.array([own.shape[0] for own in centres])
    if sp.issparse(vectors):  # Moving them would fill them in.
        return sp.vstack(centres, format="csr"), sizes
    basis, is_rbf = (
        np.vstack(centres),
        function_of(machine.kernel) is RBF and machine.kernel.gamma > 0,
    )
    return _moved(basis, machine) if is_rbf else basis, sizes


# Dropping, from each plane, the vectors that matter least to its own rows.
#
# With many classes and few features, planes that each used the whole basis would outweigh the full
# model. What is left of a plane is fitted to the values that the whole one gave.


TIMES_OWN = 2.5  # the vectors that a plane keeps, for each of those of its own classes
RUN = 8  # Vectors go in runs, as scoring reads them.
RIDGE_PRUNING = 1e-3


def vectors_to_keep(machine: Machine, duels: Duels, n_support: Array) -> Array:
    """Count them for each duel. Coefficients that take less room than the vectors all stay."""
    vectors = machine.vectors
    free = (vectors.nnz if sp.issparse(vectors) else vectors.size) / len(machine.biases)
    return np.asarray(np.maximum(TIMES_OWN * duels.add_up(n_support), max(free, 4 * RUN)), int)


def pruned(
    machine: Machine, duels: Duels, n_support: Array, values: Array, labels: Array
) -> Machine:
    """Give the machine with sparser planes. `values` are the training rows' kernel values."""
    quotas, n_vectors = vectors_to_keep(machine, duels, n_support), values.shape[1]
    owners, runs = np.repeat(np.arange(len(n_support)), n_support), np.arange(0, n_vectors, RUN)
    rows_of = np.split(
        np.argsort(labels), starts_of(np.bincount(labels, minlength=len(n_support)))[1:-1]
    )
    columns, weights, biases = [], [], machine.biases.copy()
    for plane, whole in enumerate(machine.coefficients.toarray()):
        duel = plane * duels.size // len(biases)
        classes = np.concatenate(duels.sides(duel))
        own, kept = values[np.concatenate([rows_of[it] for it in classes])], np.arange(n_vectors)
        if quotas[duel] < n_vectors and whole.any():
            effects = np.add.reduceat(own * whole, runs, axis=1)
            worth = np.repeat(effects.var(axis=0), RUN)[:n_vectors]
            worth[np.isin(owners, classes)] = np.inf
            kept = np.sort(np.argsort(-worth, kind="stable")[: quotas[duel]])
            whole, lost = _refitted(own[:, kept], whole[kept], effects.sum(axis=1))
            biases[plane] += lost
        columns.append(kept[whole != 0])
        weights.append(whole[whole != 0])
    entries = np.concatenate(weights), np.concatenate(columns), starts_of(list(map(len, columns)))
    planes = sp.csr_array(entries, machine.coefficients.shape)
    planes.indices, planes.indptr = sp.safely_cast_index_arrays(planes, np.int32)
    return replace(machine, coefficients=planes, biases=biases)


def _refitted(values: Array, weights: Array, wanted: Array) -> tuple[Array, float]:
    """Correct some weights, and find a constant, so that they give nearly the wanted sums."""
    lacking, centred = wanted - values @ weights, values - values.mean(axis=0)
    scatter = centred.T @ centred
    scatter += np.eye(len(weights)) * (RIDGE_PRUNING * scatter.diagonal().mean() or 1)
    weights = weights + solve(scatter, centred.T @ lacking, assume_a="pos")
    return weights, float((wanted - values @ weights).mean())


# Training a model's duels again, on a small basis.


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
    parts = svm._record
    check_vector_count(n_vectors, len(parts.classes))
    sample = as_sample(svm._check_rows(whole.transform(X)), y, sample_weight, groups)
    if sample.classes.tolist() != parts.classes.tolist():
        raise ValueError("y must have the model's classes: give the rows that it was fitted on.")
    if len(parts.machine.support) <= n_vectors:
        return whole.around(assemble(svm, parts))
    if n_vectors > MAX_VECTORS:
        raise ValueError(f"A model can be compressed to at most {MAX_VECTORS:,} vectors.")
    return whole.around(assemble(svm, _retrained(svm._settings(), parts, sample, n_vectors)))
