"""Refits that keep the duels whose rows and parameters have not changed."""

import hashlib
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix, spans, starts_of
from duelsvm.strategies.strategy import Duels
from duelsvm.training.jobs import Job, Planes, Solution
from duelsvm.training.sample import Sample
from duelsvm.training.trainer import Trainer

NEW = -1


@dataclass(frozen=True, eq=False)
class Memory:
    """A solution, with digests of what went into each class."""

    parameters: tuple[Any, ...]
    duels: Duels
    solution: Solution
    class_starts: Array
    rows: list[bytes]
    weights: list[bytes]
    folds: list[bytes]


def _digest(*arrays: Array) -> bytes:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()


def row_digests(sample: Sample) -> list[bytes]:
    """Digest each class's label and rows."""

    def digest(label: Any, X: Matrix) -> bytes:
        parts = (X.data, X.indices.astype(np.int64), np.diff(X.indptr)) if sp.issparse(X) else (X,)
        return f"{label!r}/{X.shape[1]}/".encode() + _digest(*parts)

    def digest_all() -> list[bytes]:
        members, starts = sample.members(sample.weights)
        bounds = zip(sample.classes.tolist(), pairwise(starts), strict=True)
        return [digest(label, sample.X[members[a:b]]) for label, (a, b) in bounds]

    return sample.remember("digests", digest_all)


def _matching_duels(old: Duels, new: Duels, old_class: Array) -> Array:
    """Give each new duel's number among the old ones, or NEW."""
    if old.are_pairs and new.are_pairs:
        # One spare row and column, for NEW to point at.
        number = np.full((max(old.classes.max(), old_class.max()) + 2,) * 2, NEW)
        number[old.classes[old.on_first], old.classes[~old.on_first]] = np.arange(old.size)
        was = old_class[new.classes]
        return np.asarray(number[was[new.on_first], was[~new.on_first]])
    known = {tuple(side.tobytes() for side in old.sides(duel)): duel for duel in range(old.size)}
    keys = (
        tuple(old_class[side].tobytes() for side in new.sides(duel)) for duel in range(new.size)
    )
    return np.array([known.get(key, NEW) for key in keys])


def _carry_over(old: Memory, new: Memory, job: Job) -> tuple[Solution, Array, Array]:
    """Give the old duels that still apply, their new numbers, and whether each is complete."""
    old_place = {key: place for place, key in enumerate(zip(old.rows, old.weights, strict=True))}
    old_class = np.array(
        [old_place.get(key, NEW) for key in zip(new.rows, new.weights, strict=True)]
    )
    old_duel = _matching_duels(old.duels, new.duels, old_class)
    matched, same = np.flatnonzero(old_duel != NEW), np.flatnonzero(old_class != NEW)
    columns = np.zeros(len(old.solution.members), np.int64)
    columns[spans(old.class_starts, old_class[same])] = spans(new.class_starts, same)
    kept = old.solution.take(old_duel[matched]).renumbered(columns, new.solution.members)
    is_complete: Any = kept.converged if job.folds else kept.planes.reports["converged"].all(axis=1)
    if job.folds:
        other_folds = np.array(
            [old.folds[was] != key for was, key in zip(old_class, new.folds, strict=True)]
        )
        has_planes = not job.keep_folds or len(kept.fold_planes) == len(job.folds)
        is_complete = (
            is_complete & (new.duels.add_up(other_folds.astype(int))[matched] == 0) & has_planes
        )
    kept.planes.reports["iterations"] = 0
    fold_planes = kept.fold_planes if job.keep_folds else ()
    return replace(kept, fold_planes=fold_planes, converged=is_complete), matched, is_complete


def _spread(planes: Planes, places: Array, n_duels: int) -> Matrix:
    """Put some duels' coefficients at their places, with empty planes for the other duels."""
    per_duel, given = planes.reports.shape[1], planes.coefficients
    lengths = np.zeros((n_duels, per_duel), np.int64)
    lengths[places] = np.diff(given.indptr).reshape(-1, per_duel)
    shape = (n_duels * per_duel, given.shape[1])
    return sp.csr_array((given.data, given.indices, starts_of(lengths.ravel())), shape)


def refit(trainer: Trainer, sample: Sample, job: Job, old: Memory | None) -> Memory:
    """Solve what an earlier fit has not. Its unfinished duels go on from where they were."""
    members, starts = sample.members(job.weights)
    in_folds = [weights for fold in job.folds for weights in fold]
    weights, folds = (
        [_digest(*(array[members[a:b]] for array in arrays)) for a, b in pairwise(starts)]
        for arrays in ([job.weights, job.counts], in_folds)
    )
    stop_rule = job.stop_rule
    parameters = (
        job.kernel,
        job.learner,
        stop_rule.tolerance,
        stop_rule.shrinking,
        job.c_factors is None,
    )
    rows = row_digests(sample)

    def remembered(solution: Solution) -> Memory:
        return Memory(parameters, job.duels, solution, starts, rows, weights, folds)

    if old is None or old.parameters != parameters:
        return remembered(trainer.train(job))
    kept, matched, is_complete = _carry_over(
        old, remembered(replace(old.solution, members=members)), job
    )
    if len(done := matched[is_complete]) == job.duels.size:
        return remembered(kept)
    to_solve = np.setdiff1d(np.arange(job.duels.size), done, assume_unique=True)
    begun = kept.planes.take(np.flatnonzero(~is_complete))
    places = to_solve.searchsorted(matched[~is_complete])
    given = _spread(begun, places, len(to_solve)) if len(places) else None
    solved = trainer.train(job, to_solve, given)

    # A duel that this fit had no time to take up keeps what it had.
    reports = solved.planes.reports[places]
    if (untouched := ~(reports["converged"] | (reports["iterations"] > 0)).any(axis=1)).any():
        source = np.arange(len(to_solve))
        source[places[untouched]] = len(to_solve) + np.flatnonzero(untouched)
        solved = replace(solved, planes=Planes.join([solved.planes, begun]).take(source))
    if not len(done):
        return remembered(solved)
    complete = kept if is_complete.all() else kept.take(np.flatnonzero(is_complete))
    return remembered(Solution.merge([complete, solved], [done, to_solve]))
