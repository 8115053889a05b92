"""Predicting by guessing each row's class, and checking the guess exactly.

A class that wins all its duels wins under every pairwise strategy, and its duels use only some of
the support vectors. The first guess is the class with the nearest centre. If that loses a duel, the
next is the class that beat it by most. Rows that are still open are left to the strategy.
"""

import math

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix, plain, starts_of
from duelsvm.core.kernels.functions import function_of
from duelsvm.core.kernels.gram import STRIP_VALUES
from duelsvm.core.kernels.layout import densified, squared_norms
from duelsvm.core.kernels.points import PADDING, Points, padded
from duelsvm.core.machine import guess_loop
from duelsvm.core.machine.guess_loop import Checker, GuessedRows, by_class
from duelsvm.core.machine.scorer import MachineArrays, Scorer
from duelsvm.native.threads import run_team

OPEN = -1
MAX_GUESSES = 3
BLOCK_ROWS = 256  # at most, and fewer if their panel would not stay in L2
PROBES = 256  # support vectors, on which the first guess is tried
RETRIES = 1.3  # further checks for each first guess that misses
WORTHWHILE = 0.9  # of the long way's cost
LEAST_MARGIN = 1e-9


class Guesser:
    """A machine of pairs, laid out class by class. Threads may share one.

    `quick` bounds the scores' rounding, and rows are laid out as `frame` lays them out.
    """

    def __init__(self, machine: MachineArrays, quick: Scorer, frame: Scorer) -> None:
        n_classes = (1 + math.isqrt(1 + 8 * machine.n_duels)) // 2
        self._frame = frame
        self._n_classes = n_classes

        # A class's centre is the mean of its support vectors.
        vectors = densified(machine.vectors)
        n_vectors = len(vectors)
        duels = by_class(machine.coefficients, n_classes, frame.dtype)
        labels = guess_loop.classes_of_vectors(duels, n_vectors)
        shares = np.bincount(labels, minlength=n_classes) / n_vectors
        weights = 1 / (n_vectors * shares[labels])
        means = sp.csr_array((weights, (labels, np.arange(n_vectors))), (n_classes, n_vectors))
        centres = means @ vectors
        step = max(1, n_vectors // PROBES)
        probes = frame.points(vectors[::step])

        # A guess must win each duel by more than rounding could explain: that of the kernel
        # values, and that of one long sum.
        lengths = np.diff(machine.coefficients.indptr)
        sizes = abs(machine.coefficients).sum(axis=1)
        in_sum = np.finfo(quick.dtype).eps * np.sqrt(lengths) * sizes
        margins = quick.planes.errors + in_sum + LEAST_MARGIN
        first, second = np.triu_indices(n_classes, 1)
        offsets = np.zeros((n_classes + 1, n_classes))
        offsets[first, second] = machine.biases - margins
        offsets[second, first] = -machine.biases - margins
        if function_of(machine.kernel).is_linear:
            # Each plane is then one vector, and the nearest centre has the most c·x - ½c².
            offsets[n_classes] = squared_norms(centres) / 2
            vectors = machine.coefficients @ densified(machine.centred_vectors)
            duels = by_class(sp.eye_array(len(vectors), format="csr"), n_classes, frame.dtype)
        points = frame.points(np.concatenate([vectors, centres]))
        self._checker = Checker(machine.kernel, points, duels, offsets)

        # The cost of checking each class, and of a typical row, as shares of the long way's.
        self._costs = np.diff(duels.class_starts[:-1]) / len(vectors)
        missed = np.mean(self._first_guesses(probes, 1) != labels[::step])
        self._cost = float(shares @ self._costs * (1 + RETRIES * missed))

    def pays(self, n_rows: int) -> bool:
        """Tell whether guessing is likely to be quicker. Each class's last block is half empty."""
        return self._cost * (1 + PADDING / 2 * self._n_classes / n_rows) < WORTHWHILE

    def _check(self, points: Points, rows: Array, guesses: Array, n_threads: int) -> Array:
        """Check each row's guess: give the guess again, or the class that beat it by most."""
        most = min(BLOCK_ROWS, padded(STRIP_VALUES // points.width + 1))
        order = np.argsort(guesses.astype(np.uint16), kind="stable")
        starts = starts_of(np.bincount(guesses)).tolist()
        blocks = [
            (guess, first, min(first + most, starts[guess + 1]))
            for guess in range(len(starts) - 1)
            for first in range(starts[guess], starts[guess + 1], most)
        ]
        blocks.sort(key=lambda block: block[1] - block[2])  # The threads end on small ones.
        verdicts = np.empty(len(points.values) // points.width, np.int64)
        guessed = GuessedRows(
            points, plain(rows[order], np.uint32), np.array(blocks, np.int64), verdicts
        )
        size = min(n_threads, len(blocks))
        memory = np.empty((size, guess_loop.block_bytes(self._checker, most)), np.uint8)
        run_team(guess_loop.check_blocks.bind(self._checker, guessed, memory), size, lambda _: True)
        return verdicts[rows]

    def _first_guesses(self, points: Points, n_threads: int) -> Array:
        """Give each point's nearest centre, by checking the extra class for no guess."""
        rows = np.arange(len(points.values) // points.width)
        return self._check(points, rows, np.full(len(rows), self._n_classes), n_threads)

    def unbeaten(self, X: Matrix, n_threads: int) -> Array:
        """Give the class that surely wins all of each row's duels, or `OPEN`."""
        points = self._frame.points(X)
        rows = np.arange(X.shape[0])
        guesses = self._first_guesses(points, n_threads)
        winners = np.full(len(rows), OPEN)
        for _ in range(MAX_GUESSES):
            # Blocks are padded, so a class that few rows guess is cheaper the long way.
            sizes = np.bincount(guesses, minlength=self._n_classes)
            padded_sizes = np.ceil(sizes / PADDING) * PADDING
            is_worth_it = (padded_sizes * self._costs < WORTHWHILE * sizes)[guesses]
            rows, guesses = rows[is_worth_it], guesses[is_worth_it]
            if not len(rows):
                break
            verdicts = self._check(points, rows, guesses, n_threads)
            is_right = verdicts == guesses
            winners[rows[is_right]] = guesses[is_right]
            rows, guesses = rows[~is_right], verdicts[~is_right]
        return winners
