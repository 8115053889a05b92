"""The three estimates of how often each pair's duel errs."""

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.strategies.duels import Duels
from duelsvm.training.data.sample import Sample
from duelsvm.training.jobs import Job, Solution


def share_of_rows(sample: Sample, duels: Duels, amounts: Array, weights: Array) -> Array:
    """Divide each duel's amount by the weight of its rows."""
    totals = duels.add_up(sample.by_class(weights))
    return np.divide(amounts, totals, out=np.zeros(duels.size), where=totals > 0)


def estimate_pair_errors(sample: Sample, job: Job, solution: Solution) -> dict[str, Array]:
    """Give the support ratio, the relative ‖w‖ and, if there were folds, the held-out error."""
    norms = np.sqrt((solution.planes.reports["norm"] ** 2).sum(axis=1))
    errors = {
        "support": share_of_rows(sample, job.duels, solution.support, job.counts),
        "margin": norms / (norms.max() or 1.0),
    }
    if job.folds:
        held_out = np.sum([fold.held_out for fold in job.folds], axis=0)
        errors["cv"] = share_of_rows(sample, job.duels, solution.mistakes, held_out)
    return errors
