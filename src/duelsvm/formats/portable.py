"""A model as the dense arrays that ONNX and C are written from.

Both exports read float32 by default, and store it where they can. So this also estimates what
float32 would do to the inputs and to the scores.
"""

import warnings
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.functions import DOT, Extent, function_of, relation_of
from duelsvm.core.kernels.layout import distances_from, norms_of, squared_norms
from duelsvm.core.kernels.precision import ROUNDING
from duelsvm.core.machine.model import Machine
from duelsvm.models.classifier import require
from duelsvm.models.limits import Use
from duelsvm.table.pipeline import form_of, schema_of, unwrap
from duelsvm.table.steps import Operation, Scaling
from duelsvm.table.values import listed
from duelsvm.training.parts import Parts

MAX_VALUES = 10**8  # of vectors and coefficients: an ONNX file holds 2 GB
NEGLIGIBLE_ERROR = 1e-4  # of a score: it is lost in the solver's tolerance
MAX_SCORE_ERROR = 1e-2  # A larger one is warned of.
MAX_INPUT_ERROR = 1e-3  # of a feature's spread, from reading it as float32
FLAT_DECAY = 0.5  # gamma times the mean distance, below which kernel values are near 1
WORST_ROW = 3  # times a typical row's error
MIXED_REACH = 3  # of a sum in a mixed order, as a multiple of its terms' Euclidean length

FloatType = type[np.float32] | type[np.float64]


class Rounding(NamedTuple):
    """The errors that float32 causes in the worst plane's score."""

    stored: float  # a typical one, from float32 vectors and coefficients
    computed: float  # the largest to expect, if the sums are in float32 too
    is_flat: bool = False  # Add up the kernel values less 1, or large coefficients would cancel.


class View(NamedTuple):
    """One way to turn duels' scores into log-odds, -(A·score + B), and its weight in the blend."""

    sigmoids: Array  # (duels, 2): A and B
    weight: float


class Portable:
    """A classifier, a search's best, or a pipeline that `save` could write, taken apart.

    Each feature starts from the input that `sources` names, and goes through the `operations`.
    The kernel compares ``features - shift`` with the `vectors`, which are shifted already.
    """

    def __init__(self, model: BaseEstimator, use: Use) -> None:
        whole = unwrap(model)
        whole.check_plain(use.value)
        classifier = whole.classifier
        require(classifier, use)
        parts: Parts = classifier._record
        machine = parts.machine
        self.kernel = machine.kernel
        self.biases = machine.biases
        self.scales = machine.scales
        self.referee = parts.referee
        self.classes = parts.classes
        self.costs = parts.costs
        needs_probabilities = hasattr(classifier, "predict_proba") or parts.costs is not None
        self.views = _views(parts) if needs_probabilities else []
        self.follows_winner = parts.calibration is None or parts.calibration.follows_winner

        # A linear plane is a single vector, w. Take those, if they are fewer.
        width = classifier.n_features_in_
        vectors = support_vectors = machine.vectors[:, :width]
        self.coefficients = machine.coefficients  # (planes, vectors), sparse
        self.group_sizes = parts.n_support  # of the runs of vectors that are in the same planes
        n_planes = len(machine.biases)
        if function_of(self.kernel).is_linear and n_planes < vectors.shape[0]:
            vectors = machine.coefficients @ support_vectors
            self.coefficients = sp.eye_array(n_planes, format="csr")
            self.group_sizes = np.array([n_planes])

        planes_per_vector = len(parts.classes) * parts.planes_per_duel
        size = max(vectors.shape[0] * (width + planes_per_vector), self.coefficients.nnz)
        if size > MAX_VALUES:
            raise ValueError(
                f"An export would hold {size:,} numbers; the limit is {MAX_VALUES:,}. "
                "Compress the model first."
            )
        if sp.issparse(vectors):
            vectors = vectors.toarray()
        # Distances by dot products cancel, unless the rows are centred.
        is_shifted = relation_of(self.kernel) != DOT and len(vectors) > 0
        self.shift = vectors.mean(axis=0) if is_shifted else np.zeros(width)
        self.vectors = vectors - self.shift

        advice = "For ONNX, call register_skl2onnx() and convert the pipeline with skl2onnx."
        self.operations: list[Operation] = []
        for _, step in whole.steps:
            self.operations += form_of(step, "operations", use.value, advice)
        schema = schema_of(whole)
        self.inputs = schema.inputs()
        self.sources = schema.sources()
        self.missing = schema.missing
        too_fine = self.sources[_is_too_fine(self.operations, support_vectors)]
        self.too_fine = list(dict.fromkeys(self.inputs[k]["column"] for k in too_fine))
        self.rounding = _rounding_of(machine)

    @property
    def suits_float32(self) -> bool:
        """Tell whether its scores are as good in float32, whatever the rows."""
        if self.views:  # Probabilities jump where the winner changes, so they are worth float64.
            return False
        return function_of(self.kernel).decays and self.rounding.stored < NEGLIGIBLE_ERROR


def _views(parts: Parts) -> list[View]:
    """List what `Calibration.probabilities` blends."""
    referee = parts.referee
    calibration = parts.calibration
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


def _is_too_fine(operations: list[Operation], vectors: Matrix) -> Array:
    """Mark the features whose raw values differ by too little, for their size, for float32."""
    n_vectors, width = vectors.shape
    if n_vectors < 2:
        return np.zeros(width, bool)
    mean = np.ravel(vectors.mean(axis=0))
    if sp.issparse(vectors):
        spread = np.abs(mean)  # A column that has zeros spreads about as far as it reaches.
        is_full = np.ravel((vectors != 0).sum(axis=0)) == n_vectors
        spread[is_full] = vectors[:, is_full].toarray().std(axis=0)
    else:
        spread = vectors.std(axis=0)

    # Rounding acts on the raw value, whose size in the feature's units the scalings give back.
    scaling = Scaling(np.zeros(width), np.ones(width))
    for operation in operations:
        if operation.scaling is not None:
            scaling = scaling.then(operation.scaling)
    error = ROUNDING * np.abs(scaling.centre * scaling.factor + mean)
    varies = spread > 1e-14 * np.abs(mean)
    return np.asarray(varies & (error > MAX_INPUT_ERROR * spread))


def _rounding_of(machine: Machine) -> Rounding:
    """Estimate what float32 would do to a machine's scores."""
    kernel = machine.kernel
    function = function_of(kernel)
    vectors = machine.vectors
    if not vectors.shape[0]:
        return Rounding(0.0, 0.0)
    if kernel.gamma and not 1e-12 < kernel.gamma < 1e12:
        return Rounding(np.inf, np.inf)

    # A kernel value's error, in roundings. Unless it decays, that is already its worst row's.
    coefficients = machine.coefficients
    largest_norm = norms_of(vectors, function.relation).max()
    decay = np.inf
    if function.decays:
        centre = np.ravel(vectors.mean(axis=0))
        decay = 2 * kernel.gamma * distances_from(vectors, centre, function.relation).mean()
        noise = 1 + decay
    elif function.is_linear:
        coefficients = coefficients @ vectors
        noise = np.sqrt(largest_norm)
    elif function.noise:
        noise = function.noise(kernel, Extent(1, 0.0, largest_norm))
    else:
        noise = np.inf

    # Those errors are independent, so they add up as the coefficients' Euclidean length.
    roundings = ROUNDING * (machine.scales if len(machine.scales) else 1)
    length = (roundings * np.sqrt(squared_norms(coefficients))).max()
    # The sum is rounded too, by as much as it reaches, with kernel values of about exp(-decay).
    if machine.n_duels > 1:  # One side's terms may all be added before the other's take them away.
        reach = (roundings * np.ravel(abs(coefficients).sum(axis=1))).max()
    else:
        reach = MIXED_REACH * length
    computed = WORST_ROW * (noise * length + np.exp(-decay) * reach)
    if function.onnx_less_one and decay < FLAT_DECAY and computed > NEGLIGIBLE_ERROR:
        return Rounding(noise * length, computed * 2 * decay, is_flat=True)
    return Rounding(noise * length, computed)


def input_type(dtype: DTypeLike, model: Portable, use: Use) -> FloatType:
    """Check the type of an export's input, and warn if the model needs more digits than it has."""
    if np.dtype(dtype) == np.float64:
        return np.float64
    if np.dtype(dtype) != np.float32:
        raise ValueError(f"An export reads float32 or float64, not {np.dtype(dtype)}.")
    if model.too_fine:
        subject = f"column(s) {listed(model.too_fine)}"
    elif use is Use.ONNX and model.rounding.computed > MAX_SCORE_ERROR:  # C computes in double.
        subject = "this model's coefficients"
    else:
        return np.float32
    warnings.warn(
        f"float32 is too coarse for {subject}, so some answers may differ from those of predict. "
        "Export as float64, with `dtype`.",
        stacklevel=3,
    )
    return np.float32
