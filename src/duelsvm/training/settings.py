"""An estimator's checked parameters, frozen. Training reads these, and never an estimator.

`Settings` say what to train. A `Budget` says with which threads, memory and time.
"""

import math
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.functions import KERNELS, Kernel, KernelFunction, Spread
from duelsvm.core.kernels.points import Points
from duelsvm.learners.planes import Learner
from duelsvm.native.free_memory import reserving
from duelsvm.native.side_by_side import holding
from duelsvm.strategies.referee import Referee
from duelsvm.strategies.row_loop import STRATEGIES
from duelsvm.strategies.strategy import Strategy
from duelsvm.training.splits import Seed

MEGABYTE = 2**20
USUAL_CACHE, LARGEST_CACHE = 200, 1024  # megabytes, if the user gives no `cache_size`
COSTLY_FEATURES = 100  # With fewer, a kernel value is computed sooner than new memory is touched.


@dataclass(frozen=True, eq=False, kw_only=True)
class DuelSettings:
    """Which duels to train and how to play them, with any classifier. `SVC` describes each."""

    strategy: str
    pair_error: str
    vcf_threshold: float
    class_order: Sequence[Hashable] | None
    tree_metric: str
    break_ties: bool
    decision_function_shape: str
    probability: bool
    class_weight: Mapping[Any, float] | str | None
    membership: str | None
    membership_radius: float | None
    cv: Any
    random_state: Seed
    n_jobs: int | None
    verbose: bool | int

    @property
    def needs_held_out_scores(self) -> bool:
        """Tell whether sigmoids are fitted, for probabilities or for the strategy itself."""
        return self.probability or STRATEGIES[self.strategy].needs_sigmoids

    def needs_folds(self, strategy: Strategy) -> bool:
        """Tell whether training cross-validates the duels."""
        needs_held_out_errors = strategy.needs_pair_errors and self.pair_error == "cv"
        return self.needs_held_out_scores or needs_held_out_errors

    def in_class_order(self, classes: Array, entrants: Array) -> Array:
        """Put the entrants, as indices into `classes`, in the order the strategy starts from."""
        if self.class_order is None:
            return np.sort(entrants)
        index_of = {label: index for index, label in enumerate(classes.tolist())}
        order = np.array([index_of.get(label, -1) for label in self.class_order], np.int64)
        if sorted(order) != list(range(len(classes))):
            raise ValueError(
                f"class_order must list each class once. The classes are {classes.tolist()}, "
                f"but it is {list(self.class_order)}."
            )
        order = order[np.isin(order, entrants)]
        return order if STRATEGIES[self.strategy].follows_class_order else np.sort(order)

    def referee(self, classes: Array, old: Referee, pair_errors: dict[str, Array]) -> Referee:
        """Set up the referee that these settings ask for, from what another one knows."""
        needs_errors = STRATEGIES[self.strategy].needs_pair_errors
        # Other classifiers than ours have held-out errors, but no support vectors to count.
        no_support = np.zeros(old.n_duels if pair_errors else 0)
        return replace(
            old,
            strategy=self.strategy,
            entrants=self.in_class_order(classes, old.entrants),
            break_ties=bool(self.break_ties),
            threshold=float(self.vcf_threshold),
            errors=pair_errors[self.pair_error] if needs_errors else np.empty(0),
            support_ratios=pair_errors.get("support", no_support),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Settings(DuelSettings):
    """The settings of duels that the package's own solver trains."""

    learner: Learner
    n_vectors: int  # in the basis of a logistic learner
    uses_svmlight_c: bool  # whether SVM-light's rule gives each duel a factor on the learner's C
    kernel_name: str
    gamma: float | str
    coef0: float
    degree: int
    tol: float
    shrinking: bool
    max_iter: int
    max_time: float | None
    cache_size: float | None
    warm_start: bool

    @property
    def function(self) -> KernelFunction:
        """Give the kernel's function. A callable kernel's values count as precomputed."""
        return KERNELS[self.kernel_name]

    def kernel(self, rows: Spread, n_features: int) -> Kernel:
        """Give the kernel, with gamma as a number."""
        function = self.function
        if function.scale_gamma is None:
            return Kernel(function.number)
        gamma = self.gamma
        if isinstance(gamma, str):
            gamma = function.scale_gamma(rows) if gamma == "scale" else 1 / n_features
        return Kernel(function.number, float(gamma), float(self.coef0), int(self.degree))

    def budget(self) -> "Budget":
        """Give the budget of a fit that starts now."""
        return Budget.starting_now(self.n_jobs, self.cache_size, self.max_time, bool(self.verbose))


def check_score_shape(shape: str, strategy: str, n_classes: int) -> None:
    """Refuse to give the scores of pairs where none are played."""
    if shape == "ovo" and not (STRATEGIES[strategy].family.is_pairwise or n_classes == 2):
        raise ValueError(
            f"decision_function_shape='ovo' needs a pairwise strategy, not {strategy!r}."
        )


class SharedDistances:
    """A cache of one table of distances, which the next kernel of a search may use again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: tuple[Matrix, Hashable, Points] | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SharedDistances, ()  # They need not travel to another machine.

    def among(self, X: Matrix, key: Hashable, compute: Callable[[], Points]) -> Points:
        """Give the distances among some rows of X, and compute them only if they are not here."""
        with holding(self._lock):
            last = self._last
            if last is None or last[0] is not X or last[1] != key:
                self._last = last = None  # so that both tables are never in memory
                self._last = last = (X, key, compute())
            return last[2]

    def clear(self) -> None:
        """Let go of their memory."""
        self._last = None


@dataclass
class Budget:
    """The resources of a training run, and its clock. None of it changes a finished result."""

    n_jobs: int | None = -1
    cache_size: float | None = None  # in megabytes, if the user gave one
    deadline: float = math.inf  # in seconds since the epoch, which other machines can read too
    verbose: bool = False
    expected_passes: int = 1  # how many kernels will be tried on these rows
    distances: SharedDistances = field(default_factory=SharedDistances)

    @classmethod
    def starting_now(
        cls,
        n_jobs: int | None,
        cache_size: float | None,
        max_time: float | None,
        verbose: bool = False,
    ) -> "Budget":
        """Give a budget whose deadline is `max_time` seconds from now."""
        deadline = math.inf if max_time is None else time.time() + max_time
        return cls(n_jobs, cache_size, deadline, verbose)

    @property
    def cache_bytes(self) -> int:
        """Give the budget for kernel values."""
        return int(min((self.cache_size or USUAL_CACHE) * MEGABYTE, 2**60))

    @contextmanager
    def suited_to(self, X: Matrix) -> Iterator["Budget"]:
        """Give the budget with a larger cache, if none was given and these rows would repay one."""
        n_rows = X.shape[0]
        is_costly = X.size >= COSTLY_FEATURES * n_rows
        if self.cache_size or not is_costly or 4 * n_rows**2 <= self.cache_bytes:
            yield self
            return
        with reserving(self.cache_bytes, LARGEST_CACHE * MEGABYTE) as n_bytes:
            yield replace(self, cache_size=n_bytes / MEGABYTE)

    @property
    def time_left(self) -> float:
        """Give the seconds until the deadline."""
        return self.deadline - time.time()
