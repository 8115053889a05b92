"""Finding C and gamma with no grid given: coarse to fine, on a lattice of powers of two."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.search.rows import Rows
from duelsvm.search.trials import Params, Progress, Runner, Study, Trial, own_name, run_trials

# Scoring settings on no more splits than it takes to tell them apart.


# Held-out rows: for a first look, which drops the settings that are clearly behind, and in all.
FIRST_ROWS, ENOUGH_ROWS = 1000, 3000
MAX_SKEW = 0.1  # of those rows, which may be of another class than the whole table's shares give
CLEARLY_BEHIND = 2.0  # standard errors
LOSS_SPREAD = 2.0  # A row's loss typically varies by this many times the mean loss.


def standard_error(score: float, n_rows: float) -> float:
    """Estimate a score's error: as that of a share of the rows, or else of a mean loss."""
    n_rows = max(n_rows, 1)
    if 0 <= score <= 1:
        return math.sqrt((score * (1 - score) + 1 / n_rows) / n_rows)
    return LOSS_SPREAD * abs(score) / math.sqrt(n_rows)


def _effective_rows(rows: Rows, held_out: Array, is_accuracy: bool) -> float:
    """Count as many independent, equal rows as would give a score as surely as these do."""
    weights = np.ones(len(held_out)) if rows.weights is None else rows.weights[held_out]
    # Other scores than accuracy may rest on the rarest class as much as on the commonest.
    kinds = np.zeros(len(held_out), int) if is_accuracy else rows.labels[held_out]
    sums, squares = np.bincount(kinds, weights), np.bincount(kinds, weights**2)
    if not sums.any():
        return 0.0
    count = np.count_nonzero(sums) ** 2 / (squares[sums > 0] / sums[sums > 0] ** 2).sum()
    return float(count if rows.groups is None else min(count, len(set(rows.groups[held_out]))))


def _growing_counts(study: Study) -> Array:
    """Count the rows that are scored as each split joins, from the last, until there are enough."""
    rows, counts = study.rows, list[float]()
    is_held_out, sizes = np.zeros(len(rows.labels), np.bool_), np.bincount(rows.labels)
    for split in reversed(range(len(study.splits))):
        is_held_out[study.splits[split][1]] = True
        held_out = np.flatnonzero(is_held_out)
        # The last splits of a sorted table may hold only some of the classes.
        shares = np.bincount(rows.labels[held_out], minlength=len(sizes)) / max(1, len(held_out))
        is_typical = split == 0 or np.abs(shares - sizes / sizes.sum()).sum() / 2 < MAX_SKEW
        counts.append(is_typical * _effective_rows(rows, held_out, study.scoring.is_accuracy))
        if counts[-1] >= ENOUGH_ROWS and not study.is_of_cells:
            break
    return np.maximum.accumulate(counts)


class Race:
    """Runs settings in up to two legs. It starts from the last split: by time, the latest."""

    def __init__(
        self,
        runner: Runner,
        study: Study,
        fold_scores: Callable[[Trial], Array],
        progress: Progress,
        share: float = 1.0,
    ) -> None:
        self._runner, self._study, self._fold_scores = runner, study, fold_scores
        self._progress, self.share = progress, share
        order, counts = range(len(study.splits))[::-1], _growing_counts(study)
        n_first = 1 + int(np.searchsorted(counts, FIRST_ROWS))
        # A late look saves less than the splits lose by not sharing their kernel values.
        n_first = n_first if 2 * n_first <= len(counts) and not study.is_of_cells else len(counts)
        self._first, self._rest = sorted(order[:n_first]), sorted(order[n_first : len(counts)])
        self._n_first_rows, self.n_rows = counts[n_first - 1], counts[-1]
        self._leading = -np.inf  # the best score at the first look

    @property
    def n_splits(self) -> int:
        """Count the splits of a setting that is not dropped."""
        return len(self._first) + len(self._rest)

    def _run_leg(self, trials: list[Trial], splits: list[int]) -> list[Trial]:
        report = partial(self._progress.report, share=self.share, part=len(splits) / self.n_splits)
        return run_trials(self._runner, self._study, trials, splits, report)

    def run(self, settings: list[Params]) -> list[Trial]:
        """Give the trials that finished their first leg in time."""
        trials = self._run_leg([Trial(setting) for setting in settings], self._first)
        if self._rest:
            scores = [float(self._fold_scores(trial).mean()) for trial in trials]
            self._leading = max([self._leading, *filter(math.isfinite, scores)])
            least = self._leading - CLEARLY_BEHIND * standard_error(
                self._leading, self._n_first_rows
            )
            ahead = [
                trial for trial, score in zip(trials, scores, strict=True) if not score < least
            ]
            self._progress.expect(
                len(ahead) - len(trials), self.share, len(self._rest) / self.n_splits
            )
            self._run_leg(ahead, self._rest)
        return trials


Point = tuple[int, int]
"""log2 of C, and of gamma, each relative to what the data's scale suggests."""

COARSE_C = (0, 2, 4, 6)
COARSE_GAMMA = (0, -2, 2, -4)  # the likeliest first, in case time runs out
C_RANGE, GAMMA_RANGE = range(-6, 15), range(-12, 9)
PILOT_ROWS = 3000  # the coarse search of a larger set uses about this many
PILOT_CLASS_ROWS = 40  # but no fewer of any class
TINY_PILOT = 0.03  # of the rows; so many more bear a much narrower kernel
# The gain for which a climb goes on, in standard errors of the score: so much on a large set, and
# one more for so many of the solver's steps, which are about a microsecond each.
WORTHWHILE_GAIN, STEPS_AN_ERROR = 0.25, 1e7
MANY_ROWS = 2000  # held out
MOST_STEPS = 2e7  # A setting that took more is not tried with a larger C.
# The usual number of trials in each stage, for one and for two parameters; for the time left.
COARSE_TRIALS, FINE_TRIALS, TRIALS_AFTER_PILOT = (1, 5, 20), (0, 3, 11), (1, 4, 8)


def pilot_rows(labels: Array, weights: Array) -> Array | None:
    """Mark a stratified part of a large set for the coarse search; None if it is small."""
    sizes = np.bincount(labels, weights > 0)
    quota = np.maximum(sizes * PILOT_ROWS / sizes.sum(), PILOT_CLASS_ROWS)
    if np.minimum(quota, sizes).sum() > sizes.sum() / 2:
        return None
    draws = np.random.default_rng(0).random(len(labels))
    return np.asarray(draws * sizes[labels] < quota[labels])


class Climb:
    """Walks the lattice uphill. So it enters a slow corner only while the score keeps rising."""

    def __init__(self, origin: Params, race: Race, fold_scores: Callable[[Trial], Array]) -> None:
        self.origin, self.race, self.fold_scores = origin, race, fold_scores
        self._axes = set(map(own_name, origin))
        self.trials: dict[Point, Trial] = {}
        self.out_of_time = False

    def _setting(self, point: Point) -> Params:
        powers = dict(zip(("C", "gamma"), point, strict=True))
        return {name: value * 2.0 ** powers[own_name(name)] for name, value in self.origin.items()}

    def _around(self, c_steps: Iterable[int], gamma_steps: Iterable[int], at: Point) -> list[Point]:
        cs = [at[0] + step for step in c_steps] if "C" in self._axes else [0]
        gammas = [at[1] + step for step in gamma_steps] if "gamma" in self._axes else [0]
        return [(c, g) for g, c in product(gammas, cs) if c in C_RANGE and g in GAMMA_RANGE]

    def _visit(self, points: Collection[Point]) -> None:
        new = [point for point in dict.fromkeys(points) if point not in self.trials]
        if self.out_of_time or not new:
            return
        settings = [self._setting(point) for point in new]
        done = self.race.run(settings)
        self.trials.update((new[settings.index(trial.setting)], trial) for trial in done)
        self.out_of_time = len(done) < len(new)

    def _score(self, point: Point) -> float:
        mean = self.fold_scores(self.trials[point]).mean()
        return -np.inf if np.isnan(mean) else float(mean.round(12))

    def _merit(self, point: Point) -> tuple[int, float]:
        score = self._score(point)
        return len(self.trials[point].splits) * (score > -np.inf), score

    def _is_worth_it(self, point: Point, last: Point) -> bool:
        """Tell whether to go on from a point. The costlier it was, the more it must have gained."""
        trial, score = self.trials[point], self._score(point)
        if last not in self.trials:
            return True
        if self._merit(last)[0] != self._merit(point)[0]:  # One of them was dropped, or failed.
            return self._merit(point) > self._merit(last)
        errors = WORTHWHILE_GAIN * (self.race.n_rows > MANY_ROWS) + trial.steps / STEPS_AN_ERROR
        return bool(score - self._score(last) > errors * standard_error(score, self.race.n_rows))

    @property
    def best(self) -> Point:
        """Give the best point so far; among equals, the one nearest to the usual choice."""
        return max(sorted(self.trials, key=preference), key=self._merit, default=(0, 0))

    def _may_raise_c(self, point: Point) -> bool:
        trial = self.trials.get(point)
        return not (trial and (trial.is_costly or trial.steps > MOST_STEPS))

    def _ascend(self, step: int) -> None:
        """Try all the neighbours of the best point, while that leads to a gain worth its cost."""
        while not self.out_of_time:
            at = self.best
            along_c = (0, -step, step) if self._may_raise_c(at) else (0, -step)
            self._visit(self._around(along_c, (0, -step, step), at))
            if self.best == at or not self._is_worth_it(self.best, at):
                return

    def _walk(self, at: Point, c_step: int, gamma_step: int) -> Point:
        """Go on in one direction while the last step there was worth it, and give the end."""
        if not self._is_worth_it(at, (at[0] - c_step, at[1] - gamma_step)):
            return at
        while c_step <= 0 or self._may_raise_c(at):
            self._visit(self._around([c_step], [gamma_step], at))
            ahead = at[0] + c_step, at[1] + gamma_step
            if ahead not in self.trials or not self._is_worth_it(ahead, at):
                break
            at = ahead
        return at

    def coarse(self) -> None:
        """Try a coarse grid, and go on past its edge if the best point lies there."""
        self._visit(self._around(COARSE_C, COARSE_GAMMA, (0, 0)))
        self._ascend(2)

    def fine(self) -> None:
        """Refine around the best point."""
        self._ascend(1)

    def from_pilot(self, start: Point, share: float) -> None:
        """Refine a point that was found on a share of the rows, with few trials, as each is costly.

        More rows usually bear a larger gamma. That comes first, as a larger C costs far more.
        """
        step = 1 if share > TINY_PILOT else 2
        self._visit(self._around((0, -2), [0], start) + self._around([0], [step], start))
        at, last = start if start in self.trials else self.best, None
        while self.trials and at != last:
            last = at
            for direction in ((0, step), (0, -step), (-2, 0), (2, 0)):
                at = self._walk(at, *direction)


def preference(point: Point) -> tuple[int, Point]:
    """Order points of equal score. Ties come from small or easy sets, where extremes are risky."""
    return abs(point[0] - 2) + abs(point[1]), point


def find(
    origin: Params,
    runner: Runner,
    study: Study,
    fold_scores: Callable[[Trial], Array],
    progress: Progress,
) -> tuple[list[Trial], int]:
    """Climb from the origin. Give the trials, the safest first, and how many rows they ran on."""
    labels, weights = study.rows.labels, study.rows.weights
    n_rows, race = len(labels), partial(Race, fold_scores=fold_scores, progress=progress)
    chosen = Climb(origin, race(runner, study), fold_scores)
    part = pilot_rows(labels, np.ones(n_rows) if weights is None else weights)
    if part is None or not all(len(a) and len(b) for a, b in study.splits.restricted(part)):
        progress.expect(COARSE_TRIALS[len(origin)] + FINE_TRIALS[len(origin)])
        chosen.coarse()
        chosen.fine()
    else:
        progress.expect(COARSE_TRIALS[len(origin)], part.mean())
        progress.expect(TRIALS_AFTER_PILOT[len(origin)])
        sampled = replace(study, splits=study.splits.restricted(part))
        pilot = Climb(
            origin, race(runner.restricted(part), sampled, share=part.mean()), fold_scores
        )
        pilot.coarse()
        chosen.from_pilot(pilot.best, part.mean())
        if not chosen.trials:
            chosen, n_rows = pilot, int(part.sum())
    return [chosen.trials[point] for point in sorted(chosen.trials, key=preference)], n_rows
