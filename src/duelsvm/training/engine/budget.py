"""The resources of a training run, its clock and its progress bar."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from duelsvm.core.kernels.points import Points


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
    distances: dict[Any, Points] = field(default_factory=dict)
    """The last shared distances, which the next kernel may use again."""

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


class _NoBar:
    n = 0

    def update(self, count: int) -> None:
        """Show nothing."""


@contextmanager
def progress_bar(shown: bool, total: int | None, description: str, unit: str) -> Iterator[Any]:
    """Show progress on standard error, if asked to."""
    if not shown:
        yield _NoBar()
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, desc=description, unit=unit) as bar:
        yield bar
