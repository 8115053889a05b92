"""The three estimates of how often each pair's duel errs."""

from collections.abc import Sequence

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.strategies.duels import Duels
from duelsvm.training.data.folds import Fold
from duelsvm.training.data.sample import Sample
from duelsvm.training.jobs import Job, Solution


def _share_of_rows(sample: Sample, duels: Duels, amounts: Array, weights: Array) -> Array:
    """Divide each duel's amount by the weight of its rows."""
    totals = duels.add_up(sample.by_class(weights))
    return np.divide(amounts, totals, out=np.zeros(duels.size), where=totals > 0)


def held_out_errors(sample: Sample, duels: Duels, folds: Sequence[Fold], mistakes: Array) -> Array:
    """Give the share of its held-out rows that each duel got wrong."""
    return _share_of_rows(
        sample, duels, mistakes, np.sum([fold.held_out for fold in folds], axis=0)
    )


def estimate_pair_errors(sample: Sample, job: Job, solution: Solution) -> dict[str, Array]:
    """Give the support ratio, the relative ‖w‖ and, if there were folds, the held-out error."""
    norms = np.sqrt((solution.planes.reports["norm"] ** 2).sum(axis=1))
    errors = {
        "support": _share_of_rows(sample, job.duels, solution.support, job.counts),
        "margin": norms / (norms.max() or 1.0),
    }
    if job.folds:
        errors["cv"] = held_out_errors(sample, job.duels, job.folds, solution.mistakes)
    return errors
