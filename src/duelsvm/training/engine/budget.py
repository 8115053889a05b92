"""The resources of a training run, and its clock."""

import math
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from duelsvm.core.arrays import Matrix
from duelsvm.core.kernels.points import Points
from duelsvm.native.side_by_side import holding


class SharedDistances:
    """The last distances that duels shared, which the next kernel may use again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: tuple[Matrix, Hashable, Points] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedDistances, ()  # They need not travel to another machine.

    def among(self, X: Matrix, key: Hashable, compute: Callable[[], Points]) -> Points:
        """Give the distances among some rows of X, and compute them only if they are not here."""
        with holding(self._lock):
            if (last := self._last) is None or last[0] is not X or last[1] != key:
                self._last = last = None  # so that both are never in memory
                self._last = last = X, key, compute()
            return last[2]

    def clear(self) -> None:
        """Let go of their memory."""
        self._last = None


@dataclass
class Budget:
    """How to train. None of it changes a finished result."""

    n_jobs: int | None = -1
    cache_size: float = 200
    deadline: float = math.inf
    """In seconds since the epoch, which other machines can read too."""
    verbose: bool = False
    expected_passes: int = 1
    """How many kernels will be tried on these rows."""
    distances: SharedDistances = field(default_factory=SharedDistances)

    @classmethod
    def starting_now(
        cls, n_jobs: int | None, cache_size: float, max_time: float | None, verbose: bool = False
    ) -> "Budget":
        """Start the clock."""
        deadline = math.inf if max_time is None else time.time() + max_time
        return cls(n_jobs, cache_size, deadline, verbose)

    @property
    def cache_bytes(self) -> int:
        """Give the budget for kernel values."""
        return int(min(self.cache_size * 2**20, 2**60))

    @property
    def time_left(self) -> float:
        """Give the seconds until the deadline."""
        return self.deadline - time.time()
