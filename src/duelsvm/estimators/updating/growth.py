"""Adding classes: only their duels are trained, and the old ones stay as they are."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from duelsvm.core.arrays import Array
from duelsvm.core.machine.model import Machine
from duelsvm.estimators.protocol import Classifier, settings_of
from duelsvm.estimators.updating.pairs import (
    for_classes,
    pairs_among,
    planes_of,
    refereed,
    updatable_parts,
)
from duelsvm.estimators.updating.pool import gather
from duelsvm.training.calibration.probabilities import Calibration
from duelsvm.training.fitting import SolverPlan
from duelsvm.training.jobs import Planes, check_finite
from duelsvm.training.parts import Parts
from duelsvm.training.trainer import Trainer


def _norm(machine: Machine, planes: Array) -> float:
    """Give the length of some planes' w, all together."""
    coefficients = machine.coefficients[planes]
    used = np.unique(coefficients.indices)
    vectors, coefficients = machine.vectors[used], coefficients[:, used]
    sums = Machine(machine.kernel, vectors, used, coefficients, np.zeros(len(planes)), np.empty(0))
    return float(np.sqrt(abs(coefficients.multiply(sums.exact.scores(vectors).T).sum())))


class Growth:
    """Trains the new classes' duels, and can then give the model, or that of any fold."""

    def __init__(
        self, model: Classifier, X: Any, y: Any, old: Any, keep_folds: bool = False
    ) -> None:
        self._old, self._parts = model, (parts := updatable_parts(model))
        self.pool = pool = gather(model, parts, X, y, old)
        self._is_kept, self._class_weights = pairs_among(pool.is_old), self._weigh_classes()
        classes = pool.sample.classes
        settings = settings_of(for_classes(model, classes))
        settings = replace(
            settings,
            gamma=parts.machine.kernel.gamma,
            class_weight=dict(zip(classes.tolist(), self._class_weights.tolist(), strict=True)),
            cv=settings.cv if isinstance(settings.cv, int) else 5,
            probability=keep_folds or "cv" in parts.pair_errors,
        )
        plan = SolverPlan(settings, pool.sample)
        self._entrants, self.folds = plan.draft.entrants, plan.folds
        self._duels = plan.duels.take(chosen := np.flatnonzero(~self._is_kept))
        job = replace(plan.job, keep_folds=keep_folds)
        self._solution = solution = Trainer(pool.sample, settings.budget()).train(job, chosen)
        self._pair_errors = {name: self._errors(name) for name in parts.pair_errors}
        if n_stopped := np.count_nonzero(~solution.converged):
            message = f"The solver stopped short of tol in {n_stopped:,} of the new duels."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _weigh_classes(self) -> Array:
        model, pool = self._old, self.pool
        weights = np.ones(len(pool.is_old))
        if model.class_weight == "balanced":
            weights = pool.sizes[pool.is_old].mean() / np.maximum(pool.sizes, 1)
        weights[pool.is_old] = self._parts.class_weight
        return weights

    def _joined(self, old: Array, new: Array, per_duel: int = 1) -> Array:
        """Put values of the old duels and of the new in the order of all pairs."""
        is_kept = np.repeat(self._is_kept, per_duel)
        joined = np.empty((len(is_kept), *old.shape[1:]), old.dtype)
        joined[is_kept], joined[~is_kept] = old, new
        return joined

    def _errors(self, name: str) -> Array:
        old, solution = self._parts.pair_errors[name], self._solution
        if name == "margin":
            # They are relative to the longest w, so measure one of the old duels again.
            planes = planes_of(old.argmax(0, keepdims=True), self._parts.planes_per_duel)
            unit = _norm(self._parts.machine, planes) / old.max() if old.max() else 0.0
            norms = np.sqrt((solution.planes.reports["norm"] ** 2).sum(axis=1))
            joined = self._joined(old * unit, norms)
            return np.asarray(joined / (joined.max() or 1.0))
        # Old rows that are not support vectors count as right, and as far from any border.
        amounts = solution.support if name == "support" else solution.mistakes
        return self._joined(old, amounts / np.maximum(self._duels.add_up(self.pool.sizes), 1))

    def _calibration(self) -> Calibration | None:
        """Give new duels the old ones' typical slope: stand-ins are too biased to fit one on."""
        if (old := self._parts.calibration) is None:
            return None
        slope, sigmoids, blend = old.shared_slope, old.sigmoids, old.blend
        if len(blend) == 1:  # as with two classes
            sigmoids = sigmoids if len(sigmoids) else np.array([[slope, 0.0]])
            slope, blend = float(sigmoids[0, 0]), np.full(2, 0.5)
        # A weight of w on a duel's first side has added log w to its log-odds.
        first, second = (
            np.log(np.maximum(self._class_weights, 1e-300))[self._duels.classes].reshape(-1, 2).T
        )
        typical = np.column_stack([np.full(len(first), np.median(sigmoids[:, 0])), first - second])
        return replace(
            old, sigmoids=self._joined(sigmoids, typical), shared_slope=slope, blend=blend
        )

    def _costs(self) -> Array | None:
        if self._parts.costs is None:
            return None
        costs = np.ones(len(self.pool.is_old))
        costs[self.pool.is_old] = self._parts.costs
        return costs

    def _machine(self, planes: Planes) -> tuple[Machine, Array]:
        """Join the old planes with some new ones. Also give the pool's row of each vector."""
        old, members, per_duel = (
            self._parts.machine,
            self._solution.members,
            planes.reports.shape[1],
        )
        check_finite(planes)
        is_used = members < len(old.support)
        is_used[planes.coefficients.indices] = True
        rows = members[is_used]
        # Both lie class by class, so the old vectors keep their order.
        old_planes = Planes(old.coefficients, np.empty(0))
        blocks = [
            old_planes.renumbered(np.flatnonzero(rows < len(old.support)), len(rows)),
            planes.renumbered(np.cumsum(is_used) - 1, len(rows)),
        ]
        stacked = sp.vstack([block.coefficients for block in blocks], format="csr")
        places = np.split(np.arange(stacked.shape[0]), [len(old.biases)])
        reports = planes.reports.ravel()
        machine = Machine(
            old.kernel,
            self.pool.sample.X[rows],
            self.pool.numbers[rows],
            stacked[self._joined(places[0], places[1], per_duel)],
            self._joined(old.biases, reports["bias"], per_duel),
            self._joined(old.scales, reports["scale"], 2) if per_duel == 2 else old.scales,
        )
        return machine, rows

    def parts(self, fold: int | None = None) -> Parts:
        """Give the grown model; or one whose new duels have not seen a fold's held-out rows."""
        solution, parts, sample = self._solution, self._parts, self.pool.sample
        planes = solution.planes if fold is None else solution.fold_planes[fold]
        (machine, rows), iterations = self._machine(planes), planes.reports["iterations"]
        sizes = np.bincount(sample.labels, minlength=sample.n_classes)
        sizes[self.pool.is_old] = parts.sizes
        grown = replace(
            parts,
            classes=sample.classes,
            machine=machine,
            n_support=np.bincount(sample.labels[rows], minlength=sample.n_classes),
            shape_fit=(self.pool.n_rows, parts.shape_fit[1]),
            pair_errors=self._pair_errors,
            calibration=self._calibration(),
            class_weight=self._class_weights,
            class_sizes=sizes,
            costs=self._costs(),
            n_iter=self._joined(0 * parts.n_iter, iterations.ravel(), iterations.shape[1]),
            fit_status=int(parts.fit_status or not solution.converged.all()),
        )
        return refereed(self._old, grown, self._entrants)
