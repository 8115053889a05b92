"""Adding classes to a fitted pairwise model, and removing them."""

import warnings
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.machine.model import Machine
from duelsvm.models.classifier import Classifier, Model, assemble, require
from duelsvm.models.limits import Use
from duelsvm.models.validation import MAX_CLASSES, as_sample
from duelsvm.strategies.referee import Referee
from duelsvm.training.fitting import SolverPlan
from duelsvm.training.jobs import Planes, check_finite
from duelsvm.training.parts import Parts
from duelsvm.training.probabilities import Calibration
from duelsvm.training.sample import Sample
from duelsvm.training.trainer import Trainer

# What adding and removing classes share: which pairs stay, and what follows for the model.


def pairs_among(is_chosen: Array) -> Array:
    """Mark the pairs both of whose classes are chosen."""
    first, second = np.triu_indices(len(is_chosen), 1)
    return np.asarray(is_chosen[first] & is_chosen[second])


def planes_of(duels: Array, per_duel: int) -> Array:
    """List the planes of some duels."""
    return np.ravel(duels[:, None] * per_duel + np.arange(per_duel))


def for_classes(model: Any, classes: Array) -> Any:
    """Give an unfitted model whose parameters name no other classes. New ones come last."""
    labels, parameters = dict.fromkeys(classes.tolist()), model.get_params(deep=False)
    if model.class_order is not None:
        parameters["class_order"] = [
            it for it in dict.fromkeys(model.class_order) | labels if it in labels
        ]
    if isinstance(model.class_weight, dict):
        parameters["class_weight"] = {k: v for k, v in model.class_weight.items() if k in labels}
    if not isinstance(model.cv, int) and not hasattr(model.cv, "split"):
        parameters["cv"] = 5  # Fixed splits speak of the old rows.
    return type(model)(**parameters)


def updatable_parts(model: Classifier) -> Parts:
    """Give a model's parts, if its classes can be changed."""
    parts: Parts = model._record
    require(model, Use.UPDATE)
    return parts


def refereed(model: Classifier, parts: Parts, entrants: Array) -> Parts:
    """Give changed parts a referee for their classes."""
    settings = for_classes(model, parts.classes)._settings()
    settings = replace(settings, strategy=parts.referee.strategy)
    draft = Referee(settings.strategy, len(parts.classes), entrants)
    return replace(parts, referee=settings.referee(parts.classes, draft, parts.pair_errors))


def with_parts(model: Model, parts: Parts) -> Model:
    """Give a model like this one, for parts that have other classes."""
    template: Model = for_classes(model, parts.classes)
    return assemble(template, parts)


# The rows that new duels train on: the support vectors, any other old rows, and the new ones.


# Of the old rows. With fewer, the support vectors trace only the old borders, not the classes.
TRUSTED_SHARE = 0.33


class StandInWarning(UserWarning):
    """The support vectors are too few to stand in for the old rows."""


class Pool(NamedTuple):
    """The rows, with the model's support vectors first."""

    sample: Sample
    is_old: Array
    """For each class."""
    sizes: Array
    """Each class's rows. For one that has only stand-ins, it is an estimate."""
    numbers: Array
    """Each row's number in `support_`."""
    n_rows: int
    """How many rows the model will have seen."""


def _read(model: Classifier, X: Any, y: Any, like: Matrix) -> Sample:
    X = model._check_rows(X)
    if sp.issparse(like):
        return as_sample(sp.csr_array(X, dtype=np.float64), y, None)
    return as_sample(np.asarray(X.toarray() if sp.issparse(X) else X, np.float64), y, None)


def _merged(old: Array, new: Array) -> Array:
    if isinstance(old[0], str) != isinstance(new[0], str):
        raise ValueError(
            f"The new labels, such as {new.tolist()[0]!r}, are not of the same type as the "
            f"model's, such as {old.tolist()[0]!r}."
        )
    if known := sorted(set(old.tolist()) & set(new.tolist())):
        raise ValueError(
            f"The model already has the class {known[0]!r}. To replace it, remove it first."
        )
    if len(old) + len(new) > MAX_CLASSES:
        raise ValueError(
            f"That makes {len(old) + len(new):,} classes; the limit is {MAX_CLASSES:,}."
        )
    return np.union1d(old, new)


def _keys(X: Matrix, labels: Array) -> list[tuple[int, bytes]]:
    if not sp.issparse(X):
        return list(zip(labels.tolist(), (row.tobytes() for row in X), strict=True))
    entries = np.column_stack([X.indices, X.data])
    rows = np.split(entries, X.indptr[1:-1])
    return list(zip(labels.tolist(), (row.tobytes() for row in rows), strict=True))


def _not_yet_vectors(vectors: Matrix, of_vectors: Array, X: Matrix, labels: Array) -> Array:
    """List the old rows that are not support vectors. Copies count one by one."""
    unmatched, rows = Counter(_keys(vectors, of_vectors)), []
    for row, key in enumerate(_keys(X, labels)):
        if unmatched[key]:
            unmatched[key] -= 1
        else:
            rows.append(row)
    return np.array(rows, np.int64)


def gather(model: Classifier, parts: Parts, X: Any, y: Any, old: Any) -> Pool:
    """Check the new rows and any old ones, and join them to the support vectors."""
    vectors, n_old = parts.machine.vectors, parts.shape_fit[0]
    new = _read(model, X, y, vectors)
    classes = _merged(parts.classes, new.classes)
    place, new_labels = classes.searchsorted(parts.classes), classes.searchsorted(new.classes)
    blocks = [(vectors, np.repeat(place, parts.n_support), parts.machine.support)]
    stands_in = np.isin(np.arange(len(classes)), place)
    is_old, kept_share = stands_in.copy(), len(parts.machine.support) / parts.n_rows
    if old is not None:
        if not isinstance(old, tuple | list) or len(old) != 2:
            raise ValueError("old must be a pair (X, y) of the rows that the model was fitted on.")
        given = _read(model, old[0], old[1], vectors)
        if others := set(given.classes.tolist()) - set(parts.classes.tolist()):
            raise ValueError(f"old has rows of {min(others)!r}, which is not a class of the model.")
        labels = classes.searchsorted(given.classes)[given.labels]
        rows = _not_yet_vectors(vectors, blocks[0][1], given.X, labels)
        blocks.append((given.X[rows], labels[rows], rows))
        stands_in[labels], n_old = False, max(n_old, len(labels))
    blocks.append((new.X, new_labels[new.labels], n_old + np.arange(len(new.labels))))
    matrices, labels_of, numbers = zip(*blocks, strict=True)
    X = sp.vstack(matrices, format="csr") if sp.issparse(vectors) else np.vstack(matrices)
    sample = Sample(X, np.concatenate(labels_of), classes, np.ones(X.shape[0]))
    sizes = sample.by_class(sample.weights)
    if sizes[stands_in].any():
        sizes[stands_in] /= kept_share
        if kept_share < TRUSTED_SHARE:
            message = (
                f"The model keeps only {kept_share:.0%} of its training rows as support vectors, "
                "too few to stand in for them: old classes may be taken for new ones. "
                "Give the old rows too."
            )
            warnings.warn(message, StandInWarning, stacklevel=4)
    return Pool(sample, is_old, sizes, np.concatenate(numbers), n_old + len(new.labels))


# Adding classes: only their duels are trained, and the old ones stay as they are.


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
        settings = for_classes(model, classes)._settings()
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


# Removing classes: their duels and vectors go, and nothing is trained.


def _staying(classes: Array, labels: Any) -> Array:
    place = {label: number for number, label in enumerate(classes.tolist())}
    labels = [labels] if np.ndim(labels) == 0 and not isinstance(labels, set) else list(labels)
    if unknown := [label for label in labels if label not in place]:
        raise ValueError(f"The model has no class {unknown[0]!r} to remove.")
    return ~np.isin(np.arange(len(classes)), [place[label] for label in labels])


def _reduced(calibration: Calibration | None, duels: Array) -> Calibration | None:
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


def remove_classes(model: Classifier, labels: Any) -> Parts:
    """Give a model's parts without some classes."""
    parts = updatable_parts(model)
    stays, machine = _staying(parts.classes, labels), parts.machine
    entrants = np.flatnonzero(np.isin(np.flatnonzero(stays), parts.referee.entrants))
    if len(entrants) < 2:
        raise ValueError(f"That would leave {len(entrants)} class(es); a model needs two.")
    duels = np.flatnonzero(pairs_among(stays))
    planes = planes_of(duels, parts.planes_per_duel)
    vectors = np.flatnonzero(np.repeat(stays, parts.n_support))
    smaller = replace(
        machine,
        vectors=machine.vectors[vectors],
        support=machine.support[vectors],
        coefficients=machine.coefficients[planes][:, vectors],
        biases=machine.biases[planes],
        scales=machine.scales[planes] if len(machine.scales) else machine.scales,
    )
    parts = replace(
        parts,
        classes=parts.classes[stays],
        machine=smaller,
        n_support=parts.n_support[stays],
        pair_errors={name: errors[duels] for name, errors in parts.pair_errors.items()},
        calibration=_reduced(parts.calibration, duels),
        class_weight=parts.class_weight[stays],
        class_sizes=parts.sizes[stays],
        costs=None if parts.costs is None else parts.costs[stays],
        n_iter=parts.n_iter[planes],
    )
    return refereed(model, parts, entrants)
