"""Jobs share work by their keys, whichever objects hold their arrays."""

import copy

import numpy as np
import pytest
from helpers import blobs
from sklearn.model_selection import KFold

from duelsvm import SVC
from duelsvm.models.validation import as_sample
from duelsvm.training.plan import SolverPlan
from duelsvm.training.sample import ParameterKeys
from duelsvm.training.settings import Budget
from duelsvm.training.trainer import Trainer


@pytest.fixture
def sample():
    return as_sample(*blobs()[:2], None)


def solve(sample, jobs):
    return Trainer(sample, Budget()).train_together(jobs)


@pytest.mark.parametrize("settings", [{}, {"C": "svmlight"}, {"strategy": "apbdt"}], ids=str)
def test_a_copied_job_is_solved_once(sample, settings):
    job = SolverPlan(SVC(**settings)._settings(), sample).job
    first, second = solve(sample, [job, copy.deepcopy(job)])
    assert first is second


def test_copied_jobs_still_start_from_their_neighbours(sample):
    grid = [(C, weight) for C in (1, 1.1) for weight in (None, {0: 2})]
    jobs = [SolverPlan(SVC(C=C, class_weight=weight)._settings(), sample).job for C, weight in grid]
    together, copied, alone = (
        [solution.planes.reports["iterations"].sum() for solution in solutions]
        for solutions in (
            solve(sample, jobs),
            solve(sample, [copy.deepcopy(job) for job in jobs]),
            [solve(sample, [job])[0] for job in jobs],
        )
    )
    assert copied == together
    assert together[:2] == alone[:2]
    assert sum(together[2:]) < sum(alone[2:])


def test_other_weights_are_other_work(sample):
    halves = [sample.reweighted(np.arange(150) % 2 == half, half) for half in (0, 1)]
    first, second = solve(
        sample, [SolverPlan(SVC(gamma=1)._settings(), half).job for half in halves]
    )
    assert (first.planes.coefficients != second.planes.coefficients).nnz


@pytest.mark.parametrize("cv", [3, KFold(3), list(KFold(3).split(range(150)))])
def test_equal_splitters_share_their_folds(sample, cv):
    first, second, other = (
        SolverPlan(
            SVC(strategy="we", cv=each, random_state=np.random.RandomState(0))._settings(), sample
        )
        for each in (cv, copy.deepcopy(cv), KFold(4))
    )
    assert first.folds is second.folds
    assert first.keys == second.keys != other.keys


def test_a_parameter_keeps_its_key_as_it_is_used():
    keys, random, splits = ParameterKeys(), np.random.RandomState(0), KFold(3).split(range(9))
    before = keys.of(random), keys.of(splits)
    random.rand()
    next(splits)
    assert (keys.of(random), keys.of(splits)) == before
    assert keys.of(KFold(3).split(range(9))) != keys.of(splits)
