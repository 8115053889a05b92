"""Compressing a model to far fewer vectors, in three steps.

1. Choose a basis in whose span the planes nearly lie: k-means centres of each class's support
   vectors, which an RBF model then moves by gradient steps.
2. Train the duels again, as linear models of the rows' coordinates in that span.
3. Prune each plane. With many classes and few features, planes that each used the whole basis
   would outweigh the full model. What is left of a plane is fitted to the whole one's values.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.linalg import solve
from scipy.optimize import minimize
from sklearn.base import BaseEstimator

from duelsvm.core.arrays import Array, Matrix, batches, starts_of
from duelsvm.core.kernels.functions import LINEAR, RBF, function_of
from duelsvm.core.kernels.layout import densified, shifted, squared_norms
from duelsvm.core.machine.basis import Basis
from duelsvm.core.machine.model import Machine
from duelsvm.models import MAX_VECTORS
from duelsvm.models.classifier import assemble, require
from duelsvm.models.limits import Use
from duelsvm.models.validation import PerRow, as_sample
from duelsvm.native.threads import one_blas_thread
from duelsvm.strategies.strategy import Duels
from duelsvm.table.pipeline import unwrap
from duelsvm.training.fitting import train
from duelsvm.training.partition import k_means
from duelsvm.training.parts import Parts
from duelsvm.training.sample import Sample
from duelsvm.training.settings import Settings
from duelsvm.training.splits import stratified_sample

CHUNK_ROWS = 2048  # of training rows or support vectors, compared with the basis at once
MOVING_STEPS = 10  # The first few bring most of the gain.
MOVING_RIDGE = 1e-5
MAX_PLANES = 512  # More are mixed at random into so many.
MAX_FEATURE_VALUES = 2**27  # rows times vectors; beyond it, the rows are sampled
TIMES_OWN = 2.5  # the vectors that a pruned plane keeps, for each of those of its own classes
RUN = 8  # Vectors are pruned in runs, as scoring reads them.
PRUNING_RIDGE = 1e-3

# Choosing the basis.


def _rbf(A: Array, B: Array) -> Array:
    """Give exp(-‖a - b‖²) for all pairs of rows, in their own precision."""
    values = 2 * (A @ B.T)
    values -= squared_norms(A).astype(A.dtype)[:, None]
    values -= squared_norms(B).astype(A.dtype)
    return np.asarray(np.exp(np.minimum(values, 0, out=values), out=values))


def _moved(basis: Array, machine: Machine) -> Array:
    """Move the vectors Z so that more of each plane's w = Σ α φ(s) lies in their span.

    The part that does has the squared length bᵀ K(Z, Z)⁻¹ b, where b = K(Z, S) α.
    """
    # Work in centred units in which gamma is 1, and in float32 for the large products.
    vectors = densified(machine.vectors)
    centre = vectors.mean(axis=0)
    unit = np.sqrt(machine.kernel.gamma)
    S = ((vectors - centre) * unit).astype(np.float32)
    planes = machine.coefficients
    if planes.shape[0] > MAX_PLANES:
        alpha = planes.T @ np.random.default_rng(0).normal(size=(planes.shape[0], MAX_PLANES))
    else:
        alpha = planes.T.toarray()
    alpha = (alpha / np.abs(alpha).max()).astype(np.float32)

    def loss_and_gradient(flat: Array) -> tuple[float, Array]:
        Z = flat.reshape(basis.shape)
        K_ZZ = _rbf(Z, Z)
        Z32 = Z.astype(np.float32)
        chunks = [(chunk, _rbf(Z32, S[chunk])) for chunk in batches(len(S), CHUNK_ROWS)]
        b = np.sum([K_ZS @ alpha[chunk] for chunk, K_ZS in chunks], 0, float)
        beta = solve(K_ZZ + MOVING_RIDGE * np.eye(len(Z)), b, assume_a="pos")
        # The gradient of K(z, s) by z is 2 K(z, s) (s - z).
        K_ZZ *= beta @ beta.T
        gradient = K_ZZ @ Z - K_ZZ.sum(axis=1)[:, None] * Z
        for chunk, K_ZS in chunks:
            K_ZS *= beta.astype(np.float32) @ alpha[chunk].T
            gradient += K_ZS.sum(axis=1)[:, None] * Z - K_ZS @ S[chunk]
        return -float((beta * b).sum()), 4 * gradient.ravel()

    start = ((basis - centre) * unit).ravel()
    options = {"maxiter": MOVING_STEPS, "maxfun": 2 * MOVING_STEPS, "maxcor": 5}
    found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    return np.asarray(found.x.reshape(basis.shape) / unit + centre)


def _choose_basis(machine: Machine, n_support: Array, n_vectors: int) -> tuple[Matrix, Array]:
    """Give the basis, class by class, and how many of its vectors come from each class."""
    vectors = densified(machine.vectors)
    weights = abs(machine.coefficients).sum(axis=0)
    weights = np.maximum(weights, 1e-6 * weights.max())
    # Each class gets one vector, and the others in proportion to those that it has.
    first = np.minimum(n_support, 1)
    others = n_support - first
    ends = starts_of(others) * (n_vectors - first.sum()) // others.sum()
    quotas = (first + np.diff(ends)).tolist()
    centres = [
        k_means(vectors[start:stop], quota, weights[start:stop]) if quota else vectors[:0]
        for (start, stop), quota in zip(pairwise(starts_of(n_support)), quotas, strict=True)
    ]
    sizes = np.array([own.shape[0] for own in centres])
    if sp.issparse(vectors):  # Moving them would fill them in.
        return sp.vstack(centres, format="csr"), sizes
    basis = np.vstack(centres)
    if function_of(machine.kernel) is RBF and machine.kernel.gamma > 0:
        basis = _moved(basis, machine)
    return basis, sizes


# Pruning the planes.


def _vectors_to_keep(machine: Machine, duels: Duels, n_support: Array) -> Array:
    """Count them for each duel. Coefficients that take less room than the vectors all stay."""
    values_a_plane = machine.vectors.size / len(machine.biases)  # Sparse zeros do not count.
    fewest = max(values_a_plane, 4 * RUN)
    return np.asarray(np.maximum(TIMES_OWN * duels.add_up(n_support), fewest), int)


def _pruned(
    machine: Machine, duels: Duels, n_support: Array, values: Array, labels: Array
) -> Machine:
    """Drop from each plane the vectors that matter least to its own classes' rows.

    `values` is the kernel between the training rows and the basis, of shape (n_rows, n_vectors).
    """
    n_classes, n_vectors = len(n_support), values.shape[1]
    quotas = _vectors_to_keep(machine, duels, n_support)
    class_of_vector = np.repeat(np.arange(n_classes), n_support)
    class_starts = starts_of(np.bincount(labels, minlength=n_classes))
    rows_of_class = np.split(np.argsort(labels), class_starts[1:-1])
    biases = machine.biases.copy()
    columns, coefficients = [], []
    for plane, weights in enumerate(machine.coefficients.toarray()):
        duel = plane * duels.size // len(biases)
        kept = np.arange(n_vectors)
        if quotas[duel] < n_vectors and weights.any():
            # A run matters as much as its sum varies. The duel's own classes' vectors all stay.
            classes = np.concatenate(duels.sides(duel))
            own_values = values[np.concatenate([rows_of_class[it] for it in classes])]
            run_sums = np.add.reduceat(own_values * weights, np.arange(0, n_vectors, RUN), axis=1)
            importance = np.repeat(run_sums.var(axis=0), RUN)[:n_vectors]
            importance[np.isin(class_of_vector, classes)] = np.inf
            kept = np.sort(np.argsort(-importance, kind="stable")[: quotas[duel]])

            # Correct the weights that stay, and the bias, to give nearly the whole plane's values.
            wanted = run_sums.sum(axis=1)
            own_values = own_values[:, kept]
            residuals = wanted - own_values @ weights[kept]
            centred = own_values - own_values.mean(axis=0)
            scatter = centred.T @ centred
            scatter += np.eye(len(kept)) * (PRUNING_RIDGE * scatter.diagonal().mean() or 1)
            weights = weights[kept] + solve(scatter, centred.T @ residuals, assume_a="pos")
            biases[plane] += (wanted - own_values @ weights).mean()
        columns.append(kept[weights != 0])
        coefficients.append(weights[weights != 0])
    starts = starts_of([len(own) for own in columns])
    entries = np.concatenate(coefficients), np.concatenate(columns), starts
    planes = sp.csr_array(entries, machine.coefficients.shape)
    planes.indices, planes.indptr = sp.safely_cast_index_arrays(planes, np.int32)
    return replace(machine, coefficients=planes, biases=biases)


# Training the duels again.


def check_vector_count(n_vectors: int, n_classes: int) -> None:
    """Refuse a size that no model of so many classes can be compressed to."""
    if not isinstance(n_vectors, int | np.integer) or n_vectors < n_classes:
        raise ValueError(
            f"A compressed model needs at least {n_classes:,} vectors, one for each class; "
            f"got {n_vectors!r}."
        )


def _features(basis: Basis, X: Matrix, rows: Array) -> Array:
    """Give the basis's features of some rows."""
    if not basis.whitening.size:
        raise ValueError("The kernel is not positive on these vectors, so they span nothing.")
    features = np.empty((len(rows), basis.whitening.shape[1]))
    for batch in batches(len(rows), CHUNK_ROWS):
        features[batch] = basis.values(X[rows[batch]]) @ basis.whitening
    return features


def _compressed(settings: Settings, parts: Parts, sample: Sample, n_vectors: int) -> Parts:
    """Give the parts of a model on `n_vectors` vectors, in place of a full model's."""
    kernel = parts.machine.kernel
    # Far from the origin, the rows' offset would be all that a linear kernel's basis spans.
    centre = parts.machine.centre
    X = shifted(sample.X, centre)
    centred = replace(parts.machine, vectors=parts.machine.centred_vectors, centre=None)
    basis, n_support = _choose_basis(centred, parts.n_support, n_vectors)
    labels = sample.labels
    rows = np.arange(len(labels))
    weights = sample.weights
    if len(rows) * n_vectors > MAX_FEATURE_VALUES:  # Sample each class, and keep its weight.
        rows = stratified_sample(labels, MAX_FEATURE_VALUES / n_vectors)
        stands_for = np.bincount(labels) / np.bincount(labels[rows])
        weights = weights[rows] * stands_for[labels[rows]]
    span = Basis(kernel, basis)
    features = _features(span, X, rows)

    # As a linear model of those features, it gets its own pair errors and calibration too.
    settings = replace(settings, kernel_name=LINEAR.name, warm_start=False)
    if settings.class_weight == "balanced":  # on all the rows, and not on a sample of them
        by_label = dict(zip(parts.classes.tolist(), parts.class_weight, strict=True))
        settings = replace(settings, class_weight=by_label)
    groups = None if sample.groups is None else sample.groups[rows]
    in_span = Sample(features, labels[rows], sample.classes, weights, groups=groups)
    budget = settings.budget()
    (trained,) = train([settings], in_span, budget)
    trained.warn_if_stopped(budget, stacklevel=3)
    linear = trained.parts

    # Each plane's normal among the features becomes coefficients on the basis.
    normals = linear.machine.coefficients @ linear.machine.centred_vectors
    machine = replace(
        linear.machine,
        kernel=kernel,
        vectors=basis,
        support=np.arange(basis.shape[0]),
        coefficients=sp.csr_array(normals @ span.whitening.T),
        centre=None,
    )
    duels = linear.referee.duels
    if _vectors_to_keep(machine, duels, n_support).min() < basis.shape[0]:
        del features, in_span, trained  # The kernel values take as much memory again.
        values = span.values(X[rows])
        with one_blas_thread:  # Its products are too small for threads to pay.
            machine = _pruned(machine, duels, n_support, values, labels[rows])
    if centre is not None:
        offsets = (machine.coefficients @ basis) @ centre
        machine = replace(machine, biases=machine.biases - offsets)
    return replace(
        linear,
        machine=machine,
        n_support=n_support,
        shape_fit=(len(labels), parts.shape_fit[1]),
        class_sizes=np.bincount(labels),
        feature_names=parts.feature_names,
        is_compressed=True,
        costs=parts.costs,
    )


def compress(
    model: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike,
    n_vectors: int,
    *,
    sample_weight: PerRow = None,
    groups: PerRow = None,
) -> BaseEstimator:
    """Give a model on at most `n_vectors` vectors, which is smaller and predicts faster.

    Parameters
    ----------
    model : SVC, NPSVC, KernelLogistic, or a Pipeline or a search that ends in one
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
    svm = whole.classifier
    require(svm, Use.COMPRESS)
    parts = svm._record
    check_vector_count(n_vectors, len(parts.classes))
    sample = as_sample(svm._check_rows(whole.transform(X)), y, sample_weight, groups)
    if sample.classes.tolist() != parts.classes.tolist():
        raise ValueError("y must have the model's classes: give the rows that it was fitted on.")
    if len(parts.machine.support) <= n_vectors:
        return whole.around(assemble(svm, parts))
    if n_vectors > MAX_VECTORS:
        raise ValueError(f"A model can be compressed to at most {MAX_VECTORS:,} vectors.")
    compressed = _compressed(svm._settings(), parts, sample, n_vectors)
    return whole.around(assemble(svm, compressed), "vectors")
