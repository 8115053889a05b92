"""Removing classes: their duels and vectors go, and nothing is trained."""

from dataclasses import replace
from typing import Any

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.estimators.protocol import Classifier
from duelsvm.estimators.updating.pairs import pairs_among, planes_of, refereed, updatable_parts
from duelsvm.training.calibration.probabilities import Calibration
from duelsvm.training.parts import Parts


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
