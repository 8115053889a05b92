"""Finding C and gamma with no grid given: coarse to fine, on a lattice of powers of two.

A `Climb` chooses which points to try, and a `Race` scores them on no more splits than it takes to
tell them apart. On a large set, the coarse part of the climb runs on a sample: the pilot.
"""

import math
from collections.abc import Iterable
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.search.rows import Rows
from duelsvm.search.trials import Params, Progress, Runner, Study, Trial, own_name, run_trials
from duelsvm.training.splits import stratified_sample

FIRST_ROWS = 1000  # held out for a first look, which drops the settings that are clearly behind
ENOUGH_ROWS = 3000  # held out in all
MAX_SKEW = 0.1  # of those rows, which may be of another class than the whole table's shares give
CLEARLY_BEHIND = 2.0  # standard errors
LOSS_SPREAD = 2.0  # A row's loss typically varies by this many times the mean loss.

# Powers of two, relative to the origin.
COARSE_C = (0, 2, 4, 6)
COARSE_GAMMA = (0, -2, 2, -4)  # the likeliest first, in case time runs out
C_RANGE = range(-6, 15)
GAMMA_RANGE = range(-12, 9)

PILOT_ROWS = 3000  # the coarse search of a larger set uses about this many
PILOT_CLASS_ROWS = 40  # but no fewer of any class
TINY_PILOT = 0.03  # of the rows; so many more bear a much narrower kernel

# The gain for which a climb goes on, in standard errors of the score: so much where many rows are
# held out, and one more for so many of the solver's steps, which are about a microsecond each.
WORTHWHILE_GAIN = 0.25
MANY_ROWS = 2000
STEPS_AN_ERROR = 1e7
MOST_STEPS = 2e7  # A setting that took more is not tried with a larger C.


def find(
    origin: Params, runner: Runner, study: Study, progress: Progress
) -> tuple[list[Trial], int]:
    """Climb from the origin. Give the trials, the safest first, and how many rows they ran on."""
    climb = Climb(origin, Race(runner, study, progress))
    is_in_pilot = _pilot_rows(study)
    if is_in_pilot is None:
        climb.coarse()
        climb.ascend(1)
        return climb.safest_first(), len(study.rows)

    share = float(is_in_pilot.mean())
    sampled = runner.restricted(is_in_pilot), study.restricted(is_in_pilot)
    pilot = Climb(origin, Race(*sampled, progress, share))
    pilot.coarse()
    climb.from_pilot(pilot.best, share)
    if not climb.trials:  # The time ran out.
        return pilot.safest_first(), int(is_in_pilot.sum())
    return climb.safest_first(), len(study.rows)


def _pilot_rows(study: Study) -> Array | None:
    """Mark a sample for the coarse search, unless it would save little or leave a split empty."""
    rows = study.rows
    weighted = np.flatnonzero(rows.weights_or_ones)
    sample = stratified_sample(rows.labels, PILOT_ROWS, least=PILOT_CLASS_ROWS, among=weighted)
    if len(sample) > len(weighted) / 2:
        return None
    is_in_pilot = np.zeros(len(rows), np.bool_)
    is_in_pilot[sample] = True
    splits = study.splits.restricted(is_in_pilot)
    return is_in_pilot if all(len(train) and len(test) for train, test in splits) else None


def standard_error(score: float, n_rows: float) -> float:
    """Estimate a score's error: as that of a share of the rows, or else of a mean loss."""
    n_rows = max(n_rows, 1)
    if 0 <= score <= 1:
        return math.sqrt((score * (1 - score) + 1 / n_rows) / n_rows)
    return LOSS_SPREAD * abs(score) / math.sqrt(n_rows)


def _effective_rows(rows: Rows, held_out: Array, is_accuracy: bool) -> float:
    """Count as many independent, equal rows as would give a score as surely as these do."""
    weights = rows.weights_or_ones[held_out]
    # Other scores than accuracy may rest on the rarest class as much as on the commonest.
    strata = np.zeros(len(held_out), int) if is_accuracy else rows.labels[held_out]
    sums = np.bincount(strata, weights)
    squares = np.bincount(strata, weights**2)
    present = sums > 0
    if not present.any():
        return 0.0
    count = float(np.count_nonzero(present) ** 2 / (squares[present] / sums[present] ** 2).sum())
    if rows.groups is None:
        return count
    return min(count, len(set(rows.groups[held_out])))


def _growing_counts(study: Study) -> Array:
    """Count the rows that are scored as each split joins, from the last, until there are enough."""
    rows = study.rows
    sizes = np.bincount(rows.labels)
    is_held_out = np.zeros(len(rows), np.bool_)
    counts = []
    for split in reversed(range(len(study.splits))):
        _, test = study.splits[split]
        is_held_out[test] = True
        held_out = np.flatnonzero(is_held_out)
        # The last splits of a sorted table may lack some classes, and then count for nothing.
        shares = np.bincount(rows.labels[held_out], minlength=len(sizes)) / max(1, len(held_out))
        is_typical = split == 0 or np.abs(shares - sizes / sizes.sum()).sum() / 2 < MAX_SKEW
        counts.append(_effective_rows(rows, held_out, study.is_accuracy) if is_typical else 0.0)
        if counts[-1] >= ENOUGH_ROWS and not study.is_of_cells:
            break
    return np.maximum.accumulate(counts)


class Race:
    """Scores settings on a few splits first, and on the rest only those that are not far behind.

    It starts from the last split, which by time is the latest. `share` is the share of all the
    rows that its study has.
    """

    def __init__(self, runner: Runner, study: Study, progress: Progress, share: float = 1) -> None:
        self.mean_score = progress.mean_score
        self._run = partial(run_trials, runner, study, report=partial(progress.report, share=share))
        counts = _growing_counts(study)
        n_first = 1 + int(np.searchsorted(counts, FIRST_ROWS))
        # A late look saves less than the splits lose by not sharing their kernel values.
        if 2 * n_first > len(counts) or study.is_of_cells:
            n_first = len(counts)
        n_splits = len(study.splits)
        self._first_splits = range(n_splits - n_first, n_splits)
        self._other_splits = range(n_splits - len(counts), n_splits - n_first)
        self._n_first_rows = counts[n_first - 1]
        self._leading = -np.inf  # the best score at any first look
        self.n_rows = counts[-1]  # on which a setting that is not dropped is scored, in effect

    def run(self, settings: list[Params]) -> list[Trial]:
        """Give the trials that finished their first look in time."""
        trials = self._run([Trial(setting) for setting in settings], self._first_splits)
        if self._other_splits:
            scores = {trial: self.mean_score(trial) for trial in trials}
            self._leading = max([self._leading, *filter(math.isfinite, scores.values())])
            error = standard_error(self._leading, self._n_first_rows)
            least = self._leading - CLEARLY_BEHIND * error
            self._run([trial for trial in trials if not scores[trial] < least], self._other_splits)
        return trials


class Point(NamedTuple):
    """log2 of C and of gamma, each relative to what the data's scale suggests."""

    C: int
    gamma: int

    def moved(self, c_step: int, gamma_step: int) -> "Point":
        """Give the point that is some steps away."""
        return Point(self.C + c_step, self.gamma + gamma_step)

    def setting(self, origin: Params) -> Params:
        """Give the parameters at this point."""
        return {key: value * 2.0 ** getattr(self, own_name(key)) for key, value in origin.items()}


ORIGIN = Point(0, 0)


def _riskiness(point: Point) -> tuple[int, Point]:
    """Order points of equal score. Ties come from small or easy sets, where extremes are risky."""
    return abs(point.C - 2) + abs(point.gamma), point


class Climb:
    """Walks the lattice uphill. So it enters a slow corner only while the score keeps rising."""

    def __init__(self, origin: Params, race: Race) -> None:
        self._origin = origin
        self._race = race
        self._axes = set(map(own_name, origin))
        self._is_out_of_time = False
        self.trials: dict[Point, Trial] = {}

    @property
    def best(self) -> Point:
        """The best point so far; among equals, the one nearest to the usual choice."""
        return max(sorted(self.trials, key=_riskiness), key=self._merit, default=ORIGIN)

    def safest_first(self) -> list[Trial]:
        """List the trials in the order in which ties are settled."""
        return [self.trials[point] for point in sorted(self.trials, key=_riskiness)]

    def coarse(self) -> None:
        """Try a coarse grid, and go on past its edge if the best point lies there."""
        self._visit(self._around(ORIGIN, COARSE_C, COARSE_GAMMA))
        self.ascend(2)

    def from_pilot(self, start: Point, share: float) -> None:
        """Refine a point that was found on a share of the rows, with few trials, as each is costly.

        More rows usually bear a larger gamma. That comes first, as a larger C costs far more.
        """
        step = 1 if share > TINY_PILOT else 2
        self._visit(self._around(start, (0, -2), [0]) + self._around(start, [0], [step]))
        at = start if start in self.trials else self.best
        last = None
        while self.trials and at != last:
            last = at
            for direction in ((0, step), (0, -step), (-2, 0), (2, 0)):
                at = self._walk(at, *direction)

    def ascend(self, step: int) -> None:
        """Try all the neighbours of the best point, while that leads to a gain worth its cost."""
        while not self._is_out_of_time:
            at = self.best
            c_steps = (0, -step, step) if self._may_raise_c(at) else (0, -step)
            self._visit(self._around(at, c_steps, (0, -step, step)))
            if self.best == at or not self._is_worth_it(self.best, at):
                return

    def _walk(self, at: Point, c_step: int, gamma_step: int) -> Point:
        """Go on in one direction while the last step there was worth it, and give the end."""
        if not self._is_worth_it(at, at.moved(-c_step, -gamma_step)):
            return at
        while c_step <= 0 or self._may_raise_c(at):
            self._visit(self._around(at, [c_step], [gamma_step]))
            ahead = at.moved(c_step, gamma_step)
            if ahead not in self.trials or not self._is_worth_it(ahead, at):
                break
            at = ahead
        return at

    def _around(self, at: Point, c_steps: Iterable[int], gamma_steps: Iterable[int]) -> list[Point]:
        """List the points that are some steps away, along the axes that are searched."""
        c_steps = c_steps if "C" in self._axes else [0]
        gamma_steps = gamma_steps if "gamma" in self._axes else [0]
        points = [at.moved(c, gamma) for gamma, c in product(gamma_steps, c_steps)]
        return [point for point in points if point.C in C_RANGE and point.gamma in GAMMA_RANGE]

    def _visit(self, points: list[Point]) -> None:
        """Score the points that have not been tried."""
        new = [point for point in dict.fromkeys(points) if point not in self.trials]
        if self._is_out_of_time or not new:
            return
        settings = [point.setting(self._origin) for point in new]
        done = self._race.run(settings)
        for trial in done:
            self.trials[new[settings.index(trial.setting)]] = trial
        self._is_out_of_time = len(done) < len(new)

    def _merit(self, point: Point) -> tuple[int, float]:
        """Give the splits that a point was scored on, which count first, and its mean score."""
        trial = self.trials[point]
        mean = float(np.round(self._race.mean_score(trial), 12))
        return (len(trial.splits), mean) if mean > -np.inf else (0, -np.inf)

    def _is_worth_it(self, point: Point, last: Point) -> bool:
        """Tell whether to go on from a point. The costlier it was, the more it must have gained."""
        if last not in self.trials:
            return True
        n_splits, score = self._merit(point)
        last_n_splits, last_score = self._merit(last)
        if n_splits != last_n_splits:  # One of them was dropped, or failed.
            return n_splits > last_n_splits
        n_errors = self.trials[point].n_iterations / STEPS_AN_ERROR
        if self._race.n_rows > MANY_ROWS:
            n_errors += WORTHWHILE_GAIN
        return score - last_score > n_errors * standard_error(score, self._race.n_rows)

    def _may_raise_c(self, point: Point) -> bool:
        trial = self.trials.get(point)
        if trial is None:
            return True
        is_costly = any(fit.is_costly for fit in trial.fits.values())
        return not is_costly and trial.n_iterations <= MOST_STEPS
