"""Refits that keep the duels whose rows and parameters have not changed.

A fit remembers a digest of each class's rows, weights and folds. The next fit matches its classes
with those, and so its duels. It solves only the new duels, and those that were left unfinished.
"""

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, spans, starts_of
from duelsvm.strategies.strategy import Duels
from duelsvm.training.plan import Job
from duelsvm.training.sample import Sample
from duelsvm.training.solutions import Planes, Solution
from duelsvm.training.trainer import Trainer

NEW = -1  # for a class or a duel that the old fit did not have


@dataclass(frozen=True, eq=False)
class Memory:
    """A solution, with digests of each class's rows, weights and folds."""

    parameters: tuple[Hashable, ...]
    duels: Duels
    solution: Solution
    class_starts: Array
    rows: list[bytes]
    weights: list[bytes]
    folds: list[bytes]


def refit(trainer: Trainer, sample: Sample, job: Job, old: Memory | None) -> Memory:
    """Solve what an earlier fit has not. Its unfinished duels go on from where they were."""
    rows, class_starts = sample.active_rows(job.weights)
    class_rows = [rows[start:stop] for start, stop in pairwise(class_starts)]
    of_rows = row_digests(sample)
    of_weights = _digest_by_class([job.weights, job.counts], class_rows)
    of_folds = _digest_by_class([weights for fold in job.folds for weights in fold], class_rows)
    rule = job.stop_rule
    parameters = (job.kernel, job.learner, rule.tolerance, rule.shrinking, job.c_factors is None)

    def remembered(solution: Solution) -> Memory:
        return Memory(parameters, job.duels, solution, class_starts, of_rows, of_weights, of_folds)

    if old is None or old.parameters != parameters:
        return remembered(trainer.train(job))
    kept, matched = _carry_over(old, remembered(replace(old.solution, members=rows)), job)
    return remembered(_solve_the_rest(trainer, job, kept, matched))


def row_digests(sample: Sample) -> list[bytes]:
    """Digest each class's label and rows."""

    def digest_all() -> list[bytes]:
        rows, starts = sample.active_rows(sample.weights)
        digests = []
        for label, (start, stop) in zip(sample.classes.tolist(), pairwise(starts), strict=True):
            X = sample.X[rows[start:stop]]
            arrays = [X]
            if sp.issparse(X):
                arrays = [X.data, X.indices.astype(np.int64), np.diff(X.indptr)]
            digests.append(f"{label!r}/{X.shape[1]}/".encode() + _digest(arrays))
        return digests

    return sample.remember("digests", digest_all)


def _digest_by_class(arrays: Sequence[Array], class_rows: Sequence[Array]) -> list[bytes]:
    """Digest, for each class, what some arrays hold for its rows."""
    return [_digest([array[rows] for array in arrays]) for rows in class_rows]


def _digest(arrays: Sequence[Array]) -> bytes:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()


def _carry_over(old: Memory, new: Memory, job: Job) -> tuple[Solution, Array]:
    """Give the old duels that still apply, over the new rows, and their numbers among the new.

    A duel counts as converged only if the job needs no more work on it, nor on its folds.
    """
    index_of = {key: index for index, key in enumerate(zip(old.rows, old.weights, strict=True))}
    keys = zip(new.rows, new.weights, strict=True)
    old_class = np.array([index_of.get(key, NEW) for key in keys])
    old_duel = _matching_duels(old.duels, new.duels, old_class)
    matched = np.flatnonzero(old_duel != NEW)
    kept = old.solution.take(old_duel[matched])

    is_complete = np.asarray(kept.planes.reports["converged"].all(axis=1))
    if job.folds:
        has_new_folds = [
            old.folds[index] != digest for index, digest in zip(old_class, new.folds, strict=True)
        ]
        has_same_folds = new.duels.add_up(np.array(has_new_folds, int))[matched] == 0
        has_fold_planes = not job.keep_folds or len(kept.fold_planes) == len(job.folds)
        is_complete = kept.converged & has_same_folds & has_fold_planes

    # The rows of an unchanged class keep their order, but may lie elsewhere.
    rows = new.solution.members
    unchanged = np.flatnonzero(old_class != NEW)
    columns = np.zeros(len(kept.members), np.int64)
    columns[spans(old.class_starts, old_class[unchanged])] = spans(new.class_starts, unchanged)
    kept.planes.reports["iterations"] = 0
    fold_planes = kept.fold_planes if job.keep_folds else ()
    kept = replace(
        kept,
        members=rows,
        planes=kept.planes.renumbered(columns, len(rows)),
        fold_planes=tuple(planes.renumbered(columns, len(rows)) for planes in fold_planes),
        converged=is_complete,
    )
    return kept, matched


def _matching_duels(old: Duels, new: Duels, old_class: Array) -> Array:
    """Give each new duel's number among the old ones, or NEW, given the same for each class."""
    if old.are_pairs and new.are_pairs:
        size = max(old.classes.max(), old_class.max()) + 2  # with a spare, for NEW to point at
        duel_between = np.full((size, size), NEW)
        duel_between[old.classes[old.on_first], old.classes[~old.on_first]] = np.arange(old.size)
        classes = old_class[new.classes]
        return np.asarray(duel_between[classes[new.on_first], classes[~new.on_first]])
    known = {tuple(side.tobytes() for side in old.sides(duel)): duel for duel in range(old.size)}
    matches = np.empty(new.size, np.int64)
    for duel in range(new.size):
        sides = tuple(old_class[side].tobytes() for side in new.sides(duel))
        matches[duel] = known.get(sides, NEW)
    return matches


def _solve_the_rest(trainer: Trainer, job: Job, kept: Solution, matched: Array) -> Solution:
    """Solve a job's duels, given the old solution of those numbered `matched`."""
    done = matched[kept.converged]
    if len(done) == job.duels.size:
        return kept
    to_solve = np.setdiff1d(np.arange(job.duels.size), done, assume_unique=True)
    begun = kept.planes.take(np.flatnonzero(~kept.converged))
    places = to_solve.searchsorted(matched[~kept.converged])
    given = None
    if len(places):  # Put the begun duels' coefficients in place, with empty planes for the others.
        old = begun.coefficients
        lengths = np.zeros((len(to_solve), job.learner.n_planes), np.int64)
        lengths[places] = np.diff(old.indptr).reshape(len(places), -1)
        starts = starts_of(lengths.ravel())
        given = sp.csr_array((old.data, old.indices, starts), (lengths.size, old.shape[1]))
    solved = trainer.train(job, to_solve, given)

    # A duel that this fit had no time to take up keeps what it had.
    reports = solved.planes.reports[places]
    is_untouched = ~(reports["converged"] | (reports["iterations"] > 0)).any(axis=1)
    if is_untouched.any():
        source = np.arange(len(to_solve))
        source[places[is_untouched]] = len(to_solve) + np.flatnonzero(is_untouched)
        solved = replace(solved, planes=Planes.join([solved.planes, begun]).take(source))
    if not len(done):
        return solved
    complete = kept if kept.converged.all() else kept.take(np.flatnonzero(kept.converged))
    return Solution.merge([complete, solved], [done, to_solve])
