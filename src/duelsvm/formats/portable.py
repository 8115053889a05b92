"""A model as the dense arrays that ONNX and C are written from."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.functions import DOT, Extent, Kernel, function_of, relation_of
from duelsvm.core.kernels.layout import distances_from, norms_of, squared_norms
from duelsvm.core.kernels.precision import ROUNDING
from duelsvm.core.machine.model import Machine
from duelsvm.models.classifier import require
from duelsvm.models.limits import Use
from duelsvm.strategies.referee import Referee
from duelsvm.table.intake import Input
from duelsvm.table.pipeline import form_of, intake_of, unwrap
from duelsvm.table.steps import Operation, Scaling
from duelsvm.table.values import listed
from duelsvm.training.parts import Parts
from duelsvm.training.probabilities import Calibration

# What float32 would do to an export's inputs and scores.


# Of a score: an error that is lost in the solver's tolerance, and one that is warned of.
UNSEEN_ERROR, MAX_SCORE_ERROR = 1e-4, 1e-2
MAX_INPUT_ERROR = 1e-3  # of a feature's spread, from reading it as float32
FLAT_DECAY = 0.5  # gamma times the mean distance, below which kernel values are near 1
WORST_ROW = 3  # times a typical row's error
MIXED_REACH = 3  # of a sum in a mixed order, as a multiple of its terms' Euclidean length


class Rounding(NamedTuple):
    """The errors of the worst plane's score."""

    stored: float
    """A typical one, from float32 vectors and coefficients."""
    computed: float
    """The largest to expect, if the sums are in float32 too."""
    is_flat: bool = False
    """Whether to add up the kernel values less 1, as large coefficients would else cancel."""


def too_fine_for_float32(
    inputs: list[Input], operations: list[Operation], vectors: Matrix
) -> list[str]:
    """Name the columns whose values differ by too little, for their size."""
    if vectors.shape[0] < 2:
        return []
    mean = np.ravel(vectors.mean(axis=0))
    if sp.issparse(vectors):  # A column that has zeros spreads about as far as it reaches.
        spread, full = np.abs(mean), np.ravel((vectors != 0).sum(axis=0)) == vectors.shape[0]
        spread[full] = vectors[:, full].toarray().std(axis=0)
    else:
        spread = vectors.std(axis=0)
    scaling = Scaling(np.zeros(len(mean)), np.ones(len(mean)))
    scaling = reduce(Scaling.then, [it.scaling for it in operations if it.scaling], scaling)
    error = ROUNDING * np.abs(scaling.centre * scaling.factor + mean)
    is_fine = (error > MAX_INPUT_ERROR * spread) & (spread > 1e-14 * np.abs(mean))
    return list(dict.fromkeys(inputs[k]["column"] for k in np.flatnonzero(is_fine)))


def rounding_of(machine: Machine) -> Rounding:
    """Estimate what float32 would do to a machine's scores."""
    kernel, function, vectors = machine.kernel, function_of(machine.kernel), machine.vectors
    if not vectors.shape[0]:
        return Rounding(0.0, 0.0)
    if kernel.gamma and not 1e-12 < kernel.gamma < 1e12:
        return Rounding(np.inf, np.inf)
    coefficients, norms = machine.coefficients, norms_of(vectors, function.relation)
    decay, level = np.inf, 0.0  # The noise of the other kernels is already that of their worst row.
    if function.decays:
        centre = np.ravel(vectors.mean(axis=0))
        decay = 2 * kernel.gamma * distances_from(vectors, centre, function.relation).mean()
        noise, level = 1 + decay, np.exp(-decay)
    elif function.is_linear:
        coefficients, noise = coefficients @ vectors, np.sqrt(norms.max())
    else:
        extent = Extent(1, 0.0, norms.max())
        noise = function.noise(kernel, extent) if function.noise else np.inf
    roundings = ROUNDING * (machine.scales if len(machine.scales) else 1)
    length = (roundings * np.sqrt(squared_norms(coefficients))).max()
    if machine.n_duels > 1:  # One side's terms may all be added before the other's take them away.
        reach = (roundings * np.ravel(abs(coefficients).sum(axis=1))).max()
    else:
        reach = MIXED_REACH * length
    computed = WORST_ROW * (noise * length + level * reach)
    is_flat = bool(function.onnx_less_one and decay < FLAT_DECAY and computed > UNSEEN_ERROR)
    return Rounding(noise * length, computed * (2 * decay if is_flat else 1), is_flat)


MAX_VALUES = 10**8  # of vectors and coefficients: an ONNX file holds 2 GB


class View(NamedTuple):
    """One way to turn duels' scores into log-odds, -(A·score + B), and its weight in the blend."""

    sigmoids: Array
    weight: float


@dataclass(frozen=True, eq=False)
class Portable:
    """The kernel compares ``features - shift`` with the vectors, which are shifted already."""

    inputs: list[Input]
    sources: Array
    """The input that each feature starts from."""
    operations: list[Operation]
    """What turns the inputs into the features."""
    shift: Array
    kernel: Kernel
    vectors: Array
    group_sizes: Array
    """Of the runs of vectors that take part in the same planes."""
    coefficients: Matrix
    biases: Array
    scales: Array
    referee: Referee
    views: list[View]
    """Empty if there are no probabilities."""
    follows_winner: bool
    costs: Array | None
    classes: Array
    too_fine: list[str]
    """The columns that float32 cannot hold well enough."""
    rounding: Rounding
    missing: Collection[str]
    """The words that stand for a gap."""

    @property
    def suits_float32(self) -> bool:
        """Tell whether its scores are as good in float32, whatever the rows."""
        # Probabilities jump where the winner changes, so they are always worth float64.
        is_bounded = function_of(self.kernel).decays and not self.views
        return is_bounded and self.rounding.stored < UNSEEN_ERROR


class CoarseInputWarning(UserWarning):
    """An export reads float32, and needs more digits."""


def _views(parts: Parts) -> list[View]:
    referee, calibration = parts.referee, parts.calibration
    own = calibration.sigmoids if calibration and len(calibration.sigmoids) else referee.sigmoids
    if referee.definition.needs_sigmoids:
        return [View(own, 1.0)]
    if calibration is None:
        return []
    shared = np.tile([calibration.shared_slope, 0.0], (referee.n_duels, 1))
    if referee.n_classes == 2:
        sigmoids = [calibration.sigmoids if len(calibration.sigmoids) else shared]
    else:
        sigmoids = [own] if referee.family.keeps_sigmoids else [own, shared]
    return list(map(View, sigmoids, calibration.blend.tolist()))


def too_coarse(model: Portable, use: Use) -> str | None:
    """Say what needs more digits than float32 has, if anything does. C computes in double."""
    is_rough = use is Use.ONNX and model.rounding.computed > MAX_SCORE_ERROR
    if not (model.too_fine or is_rough):
        return None
    what = f"column(s) {listed(model.too_fine)}" if model.too_fine else "this model's coefficients"
    return f"float32 is too coarse for {what}, so some answers may differ from those of predict."


def input_type(dtype: Any, model: Portable, use: Use) -> np.dtype[Any]:
    """Check the type of an export's input."""
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"An export reads float32 or float64, not {np.dtype(dtype)}.")
    if np.dtype(dtype) == np.float32 and (cause := too_coarse(model, use)):
        message = f"{cause} Export with dtype=numpy.float64."
        warnings.warn(message, CoarseInputWarning, stacklevel=3)
    return np.dtype(dtype)  # type: ignore[no-any-return]


def portable(model: Any, use: Use) -> Portable:
    """Take a classifier, a search's best, or a pipeline that `save` could write."""
    whole = unwrap(model)
    whole.check_plain(use.value)
    require(classifier := whole.classifier, use)
    parts, width = classifier._record, classifier.n_features_in_
    machine, group_sizes = parts.machine, parts.n_support
    support_vectors = vectors = machine.vectors[:, :width]
    coefficients = machine.coefficients
    if function_of(machine.kernel).is_linear and len(machine.biases) < vectors.shape[0]:
        vectors, group_sizes = coefficients @ vectors, np.array([len(machine.biases)])
        coefficients = sp.eye_array(len(machine.biases), format="csr")
    in_duels = len(parts.classes) * parts.planes_per_duel
    if (size := max(vectors.shape[0] * (width + in_duels), coefficients.nnz)) > MAX_VALUES:
        raise ValueError(
            f"An export would hold {size:,} numbers; the limit is {MAX_VALUES:,}. "
            "Compress the model first."
        )
    vectors = vectors.toarray() if sp.issparse(vectors) else vectors
    # Distances by dot products cancel, unless the rows are centred.
    is_shifted = relation_of(machine.kernel) != DOT and len(vectors)
    shift = vectors.mean(axis=0) if is_shifted else np.zeros(width)
    advice = "For ONNX, call register_skl2onnx() and convert the pipeline with skl2onnx."
    operations = [
        it for _, step in whole.steps for it in form_of(step, "operations", use.value, advice)
    ]
    inputs, sources = (intake := intake_of(whole)).inputs(), intake.sources()
    return Portable(
        inputs,
        sources,
        operations,
        shift,
        machine.kernel,
        vectors - shift,
        group_sizes,
        coefficients,
        machine.biases,
        machine.scales,
        parts.referee,
        _views(parts) if hasattr(classifier, "predict_proba") or parts.costs is not None else [],
        (parts.calibration or Calibration()).follows_winner,
        parts.costs,
        parts.classes,
        too_fine_for_float32([inputs[k] for k in sources], operations, support_vectors),
        rounding_of(machine),
        intake.missing,
    )
