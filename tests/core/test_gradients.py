"""The compiled gradients, against finite differences of scikit-learn's kernels."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import blobs
from sklearn.metrics.pairwise import pairwise_kernels

from duelsvm import NPSVC, SVC
from duelsvm.core.machine import gradients

STEP = 1e-6


def by_differences(machine, kernel, gamma):
    vectors, planes = machine.vectors, machine.coefficients.toarray()
    vectors = vectors.toarray() if sp.issparse(vectors) else vectors
    planes = planes * machine.scales[:, None] if len(machine.scales) else planes
    columns = []
    for shift in STEP * np.eye(vectors.shape[1]):
        up, down = (
            pairwise_kernels(vectors + it, vectors, metric=kernel, gamma=gamma)
            for it in (shift, -shift)
        )
        columns.append((((up - down) @ planes.T / (2 * STEP)) ** 2 * (planes.T != 0)).sum(axis=1))
    return np.column_stack(columns)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize(
    ("kind", "strategy", "width", "container"),
    [(SVC, "max_wins", 3, np.array), (SVC, "ovr", 39, sp.csr_array), (NPSVC, "bdt", 8, np.array)],
)
def test_gradients_match_finite_differences(kernel, kind, strategy, width, container, monkeypatch):
    monkeypatch.setattr(gradients, "SLOPES_AT_ONCE", 999)
    X, y, _ = blobs(120, 4, width)
    model = kind(kernel=kernel, gamma=0.2, strategy=strategy).fit(container(X.round(1)), y)
    machine = model._record.machine
    found, expected = (
        gradients.squared_gradients(machine, width, 1),
        by_differences(machine, kernel, 0.2),
    )
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-8)
    np.testing.assert_array_equal(gradients.squared_gradients(machine, 2, 3), found[:, :2])


def test_a_kernel_without_a_gradient_says_so():
    machine = SVC(kernel="poly").fit(*blobs()[:2])._record.machine
    with pytest.raises(ValueError, match="poly kernel has no gradient"):
        gradients.squared_gradients(machine, 5, 1)
