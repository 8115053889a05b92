"""Dropping, from each plane, the vectors that matter least to its own rows.

With many classes and few features, planes that each used the whole basis would outweigh the full
model. What is left of a plane is fitted to the values that the whole one gave.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve

from duelsvm.core.arrays import Array, starts_of
from duelsvm.core.machine.model import Machine
from duelsvm.strategies.duels import Duels

TIMES_OWN = 2.5  # the vectors that a plane keeps, for each of those of its own classes
RUN = 8  # Vectors go in runs, as scoring reads them.
RIDGE = 1e-3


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
    scatter += np.eye(len(weights)) * (RIDGE * scatter.diagonal().mean() or 1)
    weights = weights + solve(scatter, centred.T @ lacking, assume_a="pos")
    return weights, float((wanted - values @ weights).mean())
