"""Finding C and gamma with no grid given: coarse to fine, on a lattice of powers of two."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from itertools import product

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.tuning.driver import run_trials
from duelsvm.tuning.progress import Progress
from duelsvm.tuning.trials import Params, Runner, Study, Trial, own_name

Point = tuple[int, int]
"""log2 of C, and of gamma, each relative to what the data's scale suggests."""

COARSE_C = (0, 2, 4, 6)
COARSE_GAMMA = (0, -2, 2, -4)  # the likeliest first, in case time runs out
C_RANGE, GAMMA_RANGE = range(-6, 15), range(-12, 9)
PILOT_ROWS = 3000  # the coarse search of a larger set uses about this many
PILOT_CLASS_ROWS = 40  # but no fewer of any class
TINY_PILOT = 0.03  # of the rows; so many more bear a much narrower kernel
WORTHWHILE_GAIN = 0.25  # standard errors of the score, for a large set's climb to go on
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

    def __init__(
        self,
        origin: Params,
        run: Callable[[list[Params]], list[Trial]],
        fold_scores: Callable[[Trial], Array],
    ) -> None:
        self.origin, self.run, self.fold_scores = origin, run, fold_scores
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
        done = self.run(settings)
        self.trials.update((new[settings.index(trial.setting)], trial) for trial in done)
        self.out_of_time = len(done) < len(new)

    def _merit(self, point: Point) -> float:
        mean = self.fold_scores(self.trials[point]).mean()
        return -np.inf if np.isnan(mean) else float(mean.round(12))

    def _is_level_with_best(self, point: Point) -> bool:
        """Tell whether the best point's lead over another is lost in the folds' noise."""
        scores = self.fold_scores(self.trials[point])
        if not np.isfinite(scores).all():
            return False
        error = scores.std() / np.sqrt(len(scores))
        return bool(self._merit(self.best) - self._merit(point) < WORTHWHILE_GAIN * error)

    @property
    def best(self) -> Point:
        """Give the best point so far; among equals, the one nearest to the usual choice."""
        return max(sorted(self.trials, key=preference), key=self._merit, default=(0, 0))

    def _ascend(self, c_step: int, gamma_step: int, thorough: bool, at: Point) -> None:
        """Try the neighbours of the best point, until it is surrounded by worse ones."""
        along_gamma = (0, -gamma_step, gamma_step)
        while True:
            is_costly = at in self.trials and self.trials[at].is_costly
            along_c = (0, -c_step) if is_costly else (0, -c_step, c_step)
            if thorough:
                self._visit(self._around(along_c, along_gamma, at))
            else:
                self._visit(self._around(along_c, [0], at) + self._around([0], along_gamma, at))
            if self.best == at or self.out_of_time:
                return
            if not thorough and self._is_level_with_best(at):
                return
            at = self.best

    def coarse(self) -> None:
        """Try a coarse grid, and go on past its edge if the best point lies there."""
        self._visit(self._around(COARSE_C, COARSE_GAMMA, (0, 0)))
        self._ascend(2, 2, True, self.best)

    def fine(self) -> None:
        """Refine around the best point."""
        self._ascend(1, 1, True, self.best)

    def from_pilot(self, start: Point, share: float) -> None:
        """Refine a point found on a share of the rows, with few trials, as each is costly."""
        self._ascend(2, 1 if share > TINY_PILOT else 2, False, start)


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

    def climb(on: Runner, share: float) -> Climb:
        report = partial(progress.report, share=share)
        return Climb(
            origin, lambda settings: run_trials(on, study.budget, settings, report), fold_scores
        )

    labels, weights = study.rows.labels, study.rows.weights
    chosen, n_rows = climb(runner, 1.0), len(labels)
    part = pilot_rows(labels, np.ones(n_rows) if weights is None else weights)
    if part is None or not all(len(a) and len(b) for a, b in study.splits.restricted(part)):
        progress.expect(COARSE_TRIALS[len(origin)] + FINE_TRIALS[len(origin)])
        chosen.coarse()
        chosen.fine()
    else:
        progress.expect(COARSE_TRIALS[len(origin)], part.mean())
        progress.expect(TRIALS_AFTER_PILOT[len(origin)])
        pilot = climb(runner.restricted(part), part.mean())
        pilot.coarse()
        chosen.from_pilot(pilot.best, part.mean())
        if not chosen.trials:
            chosen, n_rows = pilot, int(part.sum())
    return [chosen.trials[point] for point in sorted(chosen.trials, key=preference)], n_rows
