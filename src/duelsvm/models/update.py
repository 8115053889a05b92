"""Adding classes to a fitted pairwise SVM, and removing them.

Each duel knows only its two classes, so the duels among the classes that stay are kept as they
are. Removing a class trains nothing. Adding one trains only its own duels, against the old rows
if they are given, and otherwise against the support vectors, if those are enough to stand in.
Duels that share a basis are all fitted again.
"""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.machine.model import Machine
from duelsvm.models.validation import MAX_CLASSES
from duelsvm.strategies.referee import Referee
from duelsvm.training.fitting import train
from duelsvm.training.parts import Parts
from duelsvm.training.plan import SolverPlan
from duelsvm.training.probabilities import Calibration
from duelsvm.training.sample import Sample
from duelsvm.training.settings import Settings
from duelsvm.training.solutions import Planes, check_finite
from duelsvm.training.splits import DEFAULT_FOLDS
from duelsvm.training.task import planes_of
from duelsvm.training.trainer import Trainer

# Of the old rows. With fewer, the support vectors trace only the old borders, not the classes.
TRUSTED_SHARE = 0.33


def parameters_for_classes(settings: Settings, classes: Array) -> dict[str, Any]:
    """Give new values for the parameters that speak of a model's old classes or rows."""
    labels = dict.fromkeys(classes.tolist())
    changes: dict[str, Any] = {}
    if settings.class_order is not None:
        old_then_new = dict.fromkeys(settings.class_order) | labels
        changes["class_order"] = [label for label in old_then_new if label in labels]
    if isinstance(settings.class_weight, dict):
        changes["class_weight"] = {k: v for k, v in settings.class_weight.items() if k in labels}
    if not isinstance(settings.cv, int) and not hasattr(settings.cv, "split"):
        changes["cv"] = DEFAULT_FOLDS  # in place of fixed splits
    return changes


def _pairs_among(is_chosen: Array) -> Array:
    """Mark the pairs both of whose classes are chosen."""
    first, second = np.triu_indices(len(is_chosen), 1)
    return np.asarray(is_chosen[first] & is_chosen[second])


def _with_referee(parts: Parts, settings: Settings, entrants: Array) -> Parts:
    """Give parts that have other classes a referee for those, with the same strategy."""
    strategy = parts.referee.strategy
    changes = parameters_for_classes(settings, parts.classes)
    settings = replace(settings, strategy=strategy, **changes)
    draft = Referee(strategy, len(parts.classes), entrants)
    return replace(parts, referee=settings.referee(parts.classes, draft, parts.pair_errors))


# Adding classes.


class JoinedRows(NamedTuple):
    """The model's support vectors, then any other old rows, and then the new ones."""

    sample: Sample
    is_old: Array  # for each class, whether the model has it already
    sizes: Array  # each class's rows; an estimate, if only its support vectors are here
    numbers: Array  # each row's number in `support_`
    n_rows: int  # that the model will have seen


def _join_classes(old: Array, new: Array) -> Array:
    """Give all the classes, sorted, if the new ones can join the old."""
    if isinstance(old[0], str) != isinstance(new[0], str):
        raise ValueError(
            f"The new labels, such as {new.tolist()[0]!r}, are not of the same type as the "
            f"model's, such as {old.tolist()[0]!r}."
        )
    in_both = set(old.tolist()) & set(new.tolist())
    if in_both:
        raise ValueError(
            f"The model already has the class {min(in_both)!r}. To replace it, remove it first."
        )
    n_classes = len(old) + len(new)
    if n_classes > MAX_CLASSES:
        raise ValueError(f"That makes {n_classes:,} classes; the limit is {MAX_CLASSES:,}.")
    return np.union1d(old, new)


def _row_keys(X: Matrix, labels: Array) -> list[tuple[int, bytes]]:
    """Give keys that are equal for rows with the same label and the same values."""
    rows = np.split(np.column_stack([X.indices, X.data]), X.indptr[1:-1]) if sp.issparse(X) else X
    return list(zip(labels.tolist(), (row.tobytes() for row in rows), strict=True))


def _other_rows(X: Matrix, labels: Array, vectors: Matrix, vector_labels: Array) -> Array:
    """List the rows of X that are not support vectors. Copies count one by one."""
    unmatched = Counter(_row_keys(vectors, vector_labels))
    rows = []
    for row, key in enumerate(_row_keys(X, labels)):
        if unmatched[key]:
            unmatched[key] -= 1
        else:
            rows.append(row)
    return np.array(rows, np.int64)


def _refuse_foreign_rows(parts: Parts, old: Sample) -> None:
    foreign = set(old.classes.tolist()) - set(parts.classes.tolist())
    if foreign:
        raise ValueError(f"`old` has rows of {min(foreign)!r}, which is not a class of the model.")


def _stacked(matrices: Sequence[Matrix]) -> Matrix:
    return sp.vstack(matrices, format="csr") if sp.issparse(matrices[0]) else np.vstack(matrices)


def _with_new_costs(parts: Parts, is_old: Array) -> Array | None:
    """Give a model's costs, if it has any, with a cost of 1 for each new class."""
    if parts.costs is None:
        return None
    costs = np.ones(len(is_old))
    costs[is_old] = parts.costs
    return costs


def refit_with_classes(parts: Parts, settings: Settings, new: Sample, old: Sample) -> Parts:
    """Fit all the duels again, with the old gamma, for a model whose duels share their vectors."""
    classes = _join_classes(parts.classes, new.classes)
    _refuse_foreign_rows(parts, old)
    lacking = set(parts.classes[parts.referee.entrants].tolist()) - set(old.classes.tolist())
    if lacking:
        raise ValueError(f"The model needs its old rows. Add those of {min(lacking)!r} to `old`.")
    labels = np.concatenate([classes.searchsorted(it.classes)[it.labels] for it in (old, new)])
    X = _stacked([old.X, new.X])
    sample = Sample(X, labels, classes, np.ones(len(labels)), feature_names=parts.feature_names)

    changes = parameters_for_classes(settings, classes)
    if isinstance(settings.class_weight, dict):  # A new class has a weight of 1.
        changes["class_weight"] = dict.fromkeys(classes.tolist(), 1) | changes["class_weight"]
    changes["cv"] = settings.cv if isinstance(settings.cv, int) else DEFAULT_FOLDS
    settings = replace(settings, gamma=parts.machine.kernel.gamma, **changes)
    budget = settings.budget()
    (trained,) = train([settings], sample, budget)
    trained.warn_if_stopped(budget, stacklevel=3)
    return replace(trained.parts, costs=_with_new_costs(parts, np.isin(classes, parts.classes)))


def _join_rows(parts: Parts, new: Sample, old: Sample | None) -> JoinedRows:
    """Join the new rows, and any old ones, to the support vectors."""
    classes = _join_classes(parts.classes, new.classes)
    old_places = classes.searchsorted(parts.classes)
    is_old = np.isin(np.arange(len(classes)), old_places)
    has_only_vectors = is_old.copy()
    n_old_rows = parts.shape_fit[0]

    # Each block is some rows, their labels as places among all the classes, and their numbers.
    vectors = parts.machine.vectors
    vector_labels = np.repeat(old_places, parts.n_support)
    blocks = [(vectors, vector_labels, parts.machine.support)]
    if old is not None:
        _refuse_foreign_rows(parts, old)
        labels = classes.searchsorted(old.classes)[old.labels]
        rows = _other_rows(old.X, labels, vectors, vector_labels)
        blocks.append((old.X[rows], labels[rows], rows))
        has_only_vectors[labels] = False
        n_old_rows = max(n_old_rows, len(labels))
    new_labels = classes.searchsorted(new.classes)[new.labels]
    blocks.append((new.X, new_labels, n_old_rows + np.arange(len(new_labels))))
    matrices, all_labels, numbers = zip(*blocks, strict=True)
    X = _stacked(matrices)
    sample = Sample(X, np.concatenate(all_labels), classes, np.ones(X.shape[0]))

    # Estimate how many rows the support vectors stand in for.
    sizes = sample.by_class(sample.weights)
    has_only_vectors &= sizes > 0
    if has_only_vectors.any():
        kept_share = len(parts.machine.support) / parts.n_rows
        sizes[has_only_vectors] /= kept_share
        if kept_share < TRUSTED_SHARE:
            advice = "Give the old rows too, with `old`."
            if old is not None:
                advice = f"Add the rows of {classes[has_only_vectors].tolist()[0]!r} to `old`."
            raise ValueError(
                f"The model keeps only {kept_share:.0%} of its training rows as support vectors, "
                f"too few to stand in for them: old classes would be taken for new ones. {advice}"
            )
    return JoinedRows(sample, is_old, sizes, np.concatenate(numbers), n_old_rows + len(new_labels))


def _norm(machine: Machine, planes: Array) -> float:
    """Give the length of some planes' w, all together. For one plane, ‖w‖² = αᵀKα."""
    used = np.unique(machine.coefficients[planes].indices)
    vectors = machine.vectors[used]
    alpha = machine.coefficients[planes][:, used]
    biases = np.zeros(len(planes))
    unbiased = Machine(machine.kernel, vectors, used, alpha, biases, np.empty(0), machine.centre)
    return float(np.sqrt(abs(alpha.multiply(unbiased.exact.scores(vectors).T).sum())))


class NewDuels:
    """Trains the new classes' duels, and can then give the grown model, or that of any fold."""

    def __init__(
        self, parts: Parts, settings: Settings, new: Sample, old: Sample | None, keep_folds: bool
    ) -> None:
        self._old = parts
        self._settings = settings
        self.rows = _join_rows(parts, new, old)
        self._is_old_duel = _pairs_among(self.rows.is_old)

        # The old classes keep their weights. A new one has 1, or what balances it with the old.
        is_old, sizes = self.rows.is_old, self.rows.sizes
        self._class_weights = np.ones(len(is_old))
        if settings.class_weight == "balanced":
            self._class_weights = sizes[is_old].mean() / np.maximum(sizes, 1)
        self._class_weights[is_old] = parts.class_weight

        # Plan a fit of all the classes with the old gamma, and solve only its new duels.
        sample = self.rows.sample
        changes = parameters_for_classes(settings, sample.classes)
        changes.update(
            gamma=parts.machine.kernel.gamma,
            class_weight=dict(zip(sample.classes.tolist(), self._class_weights, strict=True)),
            cv=settings.cv if isinstance(settings.cv, int) else DEFAULT_FOLDS,
            probability=keep_folds or "cv" in parts.pair_errors,
        )
        plan = SolverPlan(replace(settings, **changes), sample)
        new_duels = np.flatnonzero(~self._is_old_duel)
        job = replace(plan.job, keep_folds=keep_folds)
        self._solution = Trainer(sample, settings.budget()).train(job, new_duels)
        self._duels = plan.duels.take(new_duels)
        self._entrants = plan.draft.entrants
        self.folds = plan.folds
        self._pair_errors = {name: self._join_errors(name) for name in parts.pair_errors}

        n_stopped = np.count_nonzero(~self._solution.converged)
        if n_stopped:
            message = f"The solver stopped short of tol in {n_stopped:,} of the new duels."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _join(self, old: Array, new: Array, per_duel: int = 1) -> Array:
        """Put values of the old duels and of the new in the order of all pairs."""
        is_old = np.repeat(self._is_old_duel, per_duel)
        joined = np.empty((len(is_old), *old.shape[1:]), old.dtype)
        joined[is_old] = old
        joined[~is_old] = new
        return joined

    def _join_errors(self, name: str) -> Array:
        """Give one of the three kinds of pair error, for all the pairs."""
        old = self._old.pair_errors[name]
        solution = self._solution
        if name == "margin":
            # They are relative to the longest w, so measure one of the old duels again.
            planes = planes_of(old.argmax(0, keepdims=True), self._old.planes_per_duel)
            unit = _norm(self._old.machine, planes) / old.max() if old.max() else 0.0
            norms = np.sqrt((solution.planes.reports["norm"] ** 2).sum(axis=1))
            joined = self._join(old * unit, norms)
            return np.asarray(joined / (joined.max() or 1.0))
        # Old rows that are not support vectors count as right, and as far from any border.
        amounts = solution.support if name == "support" else solution.mistakes
        return self._join(old, amounts / np.maximum(self._duels.add_up(self.rows.sizes), 1))

    def _join_calibration(self) -> Calibration | None:
        """Give new duels the old ones' median slope: support vectors are too biased to fit one."""
        old = self._old.calibration
        if old is None:
            return None
        slope, sigmoids, blend = old.shared_slope, old.sigmoids, old.blend
        if len(blend) == 1:  # Two classes had one sigmoid, which now serves as the shared one too.
            if not len(sigmoids):
                sigmoids = np.array([[slope, 0.0]])
            slope = float(sigmoids[0, 0])
            blend = np.full(2, 0.5)
        # A weight of w on a duel's first side has added log w to its log-odds.
        log_weights = np.log(np.maximum(self._class_weights, 1e-300))
        first, second = log_weights[self._duels.classes].reshape(-1, 2).T
        new = np.column_stack([np.full(len(first), np.median(sigmoids[:, 0])), first - second])
        return replace(old, sigmoids=self._join(sigmoids, new), shared_slope=slope, blend=blend)

    def _join_machine(self, planes: Planes) -> tuple[Machine, Array]:
        """Join the old planes with some new ones. Also give each vector's place in `rows`."""
        check_finite(planes)
        old = self._old.machine
        per_duel = self._old.planes_per_duel

        # The vectors are all the old ones, and the rows that a new plane uses.
        members = self._solution.members
        is_vector = members < len(old.support)
        is_vector[planes.coefficients.indices] = True
        rows = members[is_vector]

        # Both lie class by class, so the old vectors keep their order.
        old_columns = np.flatnonzero(rows < len(old.support))
        old_planes = Planes(old.coefficients, np.empty(0)).renumbered(old_columns, len(rows))
        new_planes = planes.renumbered(np.cumsum(is_vector) - 1, len(rows))
        stacked = sp.vstack([old_planes.coefficients, new_planes.coefficients], format="csr")
        old_places, new_places = np.split(np.arange(stacked.shape[0]), [len(old.biases)])
        reports = planes.reports.ravel()
        machine = Machine(
            old.kernel,
            self.rows.sample.X[rows],
            self.rows.numbers[rows],
            stacked[self._join(old_places, new_places, per_duel)],
            self._join(old.biases, reports["bias"], per_duel),
            self._join(old.scales, reports["scale"], 2) if per_duel == 2 else old.scales,
            self._solution.centre if old.centre is None else old.centre,
        )
        return machine, rows

    def parts(self, fold: int | None = None) -> Parts:
        """Give the grown model; or one whose new duels have not seen a fold's held-out rows."""
        old, sample, solution = self._old, self.rows.sample, self._solution
        planes = solution.planes if fold is None else solution.fold_planes[fold]
        machine, vector_rows = self._join_machine(planes)
        iterations = planes.reports["iterations"].ravel()
        sizes = np.bincount(sample.labels, minlength=sample.n_classes)
        sizes[self.rows.is_old] = old.sizes
        grown = replace(
            old,
            classes=sample.classes,
            machine=machine,
            n_support=np.bincount(sample.labels[vector_rows], minlength=sample.n_classes),
            shape_fit=(self.rows.n_rows, old.shape_fit[1]),
            pair_errors=self._pair_errors,
            calibration=self._join_calibration(),
            class_weight=self._class_weights,
            class_sizes=sizes,
            costs=_with_new_costs(old, self.rows.is_old),
            n_iter=self._join(np.zeros_like(old.n_iter), iterations, old.planes_per_duel),
            fit_status=int(old.fit_status or not solution.converged.all()),
        )
        return _with_referee(grown, self._settings, self._entrants)


# Removing classes.


def _calibration_of(duels: Array, calibration: Calibration | None) -> Calibration | None:
    """Give the calibration of only some duels."""
    if calibration is None or len(calibration.blend) == 1:
        return calibration
    sigmoids = calibration.sigmoids[duels]
    if len(duels) > 1:
        return replace(calibration, sigmoids=sigmoids)
    # Two classes have one slope, and an offset only under class weights.
    slope, offset = calibration.blend @ np.array([sigmoids[0], [calibration.shared_slope, 0]])
    if calibration.follows_winner:
        return Calibration(shared_slope=float(slope))
    return Calibration(np.array([[slope, offset]]), follows_winner=False)


def remove_classes(parts: Parts, settings: Settings, labels: Any) -> Parts:
    """Give a model's parts without some classes' duels and vectors. One label may come bare."""
    if np.ndim(labels) == 0 and not isinstance(labels, set):
        labels = [labels]
    place = {label: number for number, label in enumerate(parts.classes.tolist())}
    stays = np.ones(len(place), np.bool_)
    for label in labels:
        if label not in place:
            raise ValueError(f"The model has no class {label!r} to remove.")
        stays[place[label]] = False
    entrants = np.flatnonzero(np.isin(np.flatnonzero(stays), parts.referee.entrants))
    if len(entrants) < 2:
        raise ValueError(f"That would leave {len(entrants)} class(es); a model needs two.")
    duels = np.flatnonzero(_pairs_among(stays))
    planes = planes_of(duels, parts.planes_per_duel)
    vectors = np.flatnonzero(np.repeat(stays, parts.n_support))
    machine = parts.machine
    machine = replace(
        machine,
        vectors=machine.vectors[vectors],
        support=machine.support[vectors],
        coefficients=machine.coefficients[planes][:, vectors],
        biases=machine.biases[planes],
        scales=machine.scales[planes] if len(machine.scales) else machine.scales,
    )
    smaller = replace(
        parts,
        classes=parts.classes[stays],
        machine=machine,
        n_support=parts.n_support[stays],
        pair_errors={name: errors[duels] for name, errors in parts.pair_errors.items()},
        calibration=_calibration_of(duels, parts.calibration),
        class_weight=parts.class_weight[stays],
        class_sizes=parts.sizes[stays],
        costs=None if parts.costs is None else parts.costs[stays],
        n_iter=parts.n_iter[planes],
    )
    return _with_referee(smaller, settings, entrants)
