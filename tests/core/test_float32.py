"""The float32 path alone: its error stays within the bounds that decide when it is used."""

import numpy as np
import pytest
from helpers import blobs, rbf

from duelsvm import SVC
from duelsvm.training import trainer


@pytest.mark.parametrize("offset", [0, 1e4])
@pytest.mark.parametrize("n_features", [2, 20, 300])
def test_scores_lie_within_their_stated_error(n_features, offset):
    X, y, fresh = blobs(500, 3, n_features, 3.0)
    machine = SVC(C=10).fit(X + offset, y)._record.machine
    assert machine.quick.dtype is np.float32
    exact = (
        rbf(fresh + offset, machine.vectors, machine.kernel.gamma) @ machine.coefficients.T
        + machine.biases
    )
    error = np.abs(machine.quick.scores(fresh + offset) - exact).max(axis=0)
    assert (error > 0).all()
    assert (error < machine.quick.planes.errors).all()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"C": 1}, [np.float32]),
        ({"C": 1, "tol": 1e-7}, [np.float64]),
        ({"C": 1e4}, [np.float64]),
        ({"C": 1000}, [np.float32, np.float64]),
    ],
)
def test_training_uses_it_only_where_it_is_exact_enough(settings, expected, monkeypatch):
    used, run_here = [], trainer.run_here
    monkeypatch.setattr(
        trainer, "run_here", lambda task, *more: used.append(task.dtype) or run_here(task, *more)
    )
    SVC(**settings).fit(*blobs(600, 2, 3, 3.0)[:2])
    assert used == expected
