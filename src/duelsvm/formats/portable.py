"""A model as the plain arrays that ONNX and C are written from.

Both exports read and store float32 where that changes no answer. So this also estimates what
float32 would do to the inputs and to the scores.
"""

import warnings
from collections.abc import Collection
from typing import Any, NamedTuple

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
from duelsvm.table.schema import Input
from duelsvm.table.steps import Operation
from duelsvm.table.values import listed, parse_number
from duelsvm.training.parts import Parts

MAX_VALUES = 10**8  # of vectors and coefficients: an ONNX file holds 2 GB
NEGLIGIBLE_ERROR = 1e-4  # of a score: it is lost in the solver's tolerance
MAX_SCORE_ERROR = 1e-2  # of a score or its log-odds, in the worst row
MAX_INPUT_ERROR = 1e-3  # of a score, from reading a row as float32: the solver's tolerance
N_PROBES = 64  # the support vectors on which that is measured
MAX_FLOAT32 = float(np.finfo(np.float32).max)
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
    The kernel compares ``features - shift`` with the `vectors`, which are shifted already. Those of
    a table with long text columns are nearly all 0, and so stay sparse.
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
        support_vectors = machine.vectors[:, :width]
        vectors = machine.centred_vectors[:, :width]
        self.coefficients = machine.coefficients  # (planes, vectors), sparse
        self.group_sizes = parts.n_support  # of the runs of vectors that are in the same planes
        n_planes = len(machine.biases)
        if function_of(self.kernel).is_linear and n_planes < vectors.shape[0]:
            vectors = machine.coefficients @ vectors
            self.coefficients = sp.eye_array(n_planes, format="csr")
            self.group_sizes = np.array([n_planes])

        schema = schema_of(whole)
        self.n_vectors = vectors.shape[0]
        self.shift = np.zeros(width)
        if getattr(schema, "long_", ()):  # Its warp has centred the rows.
            self.vectors = sp.csr_array(vectors)
            check_size(2 * self.vectors.nnz + self.coefficients.nnz)
        else:
            check_size(self.n_vectors * width + self.coefficients.nnz)
            if sp.issparse(vectors):
                vectors = vectors.toarray()
            # Distances by dot products cancel, unless the rows are centred.
            if relation_of(self.kernel) != DOT and self.n_vectors:
                self.shift = vectors.mean(axis=0)
            self.vectors = vectors - self.shift

        advice = "For ONNX, call register_skl2onnx() and convert the pipeline with skl2onnx."
        self.operations: list[Operation] = []
        for _, step in whole.steps:
            self.operations += form_of(step, "operations", use.value, advice)
        self.inputs = schema.inputs()
        self.sources = schema.sources()
        self.schema = schema
        markers = gap_markers(schema.missing)
        if markers:
            self.operations.insert(0, _as_gaps(markers, [self.inputs[k] for k in self.sources]))

        self.rounding = _rounding_of(machine)
        n_probes = min(N_PROBES, support_vectors.shape[0], 1 + 10**7 // max(width, n_planes))
        chosen = np.linspace(0, support_vectors.shape[0] - 1, n_probes).astype(int)
        self._probes = support_vectors[chosen]

    @property
    def suits_float32(self) -> bool:
        """Tell whether its scores are as good in float32, whatever the rows."""
        if self.views:  # Probabilities jump where the winner changes, so they are worth float64.
            return False
        return function_of(self.kernel).decays and self.rounding.stored < NEGLIGIBLE_ERROR

    def too_fine_for_float32(self, use: Use) -> str:
        """Name what float32 would round by enough to change answers, or give ""."""
        slope = self._steepest_slope()
        # A probability moves by at most a quarter of what its log-odds do.
        columns = self._columns_rounded_by(MAX_INPUT_ERROR / max(1, slope / 4))
        if columns:
            return f"column(s) {listed(columns)}"
        if use is Use.C:  # It computes in double.
            return ""
        arrays = [array for operation in self.operations for array in operation.arrays.values()]
        if any(map(overflows_float32, arrays)) or slope * self.rounding.computed > MAX_SCORE_ERROR:
            return "this model's coefficients"
        return ""

    def _steepest_slope(self) -> float:
        """Give the most by which a sigmoid's log-odds magnify a score's error, and at least 1."""
        sigmoids = [view.sigmoids for view in self.views]
        if self.referee.definition.needs_sigmoids:
            sigmoids.append(self.referee.sigmoids)
        return float(max([1, *(np.abs(each[:, 0]).max() for each in sigmoids)]))

    def _columns_rounded_by(self, most: float) -> list[str]:
        """Read some support vectors as float32. If a score moves too far, name the causes."""
        probes = self._probes.toarray() if sp.issparse(self._probes) else self._probes
        if not probes.size:
            return []
        with np.errstate(all="ignore"):  # A value may be too large for float32.
            errors = _input_errors(self.operations, probes)
            sizes = np.nan_to_num(np.abs(errors), nan=np.inf).max(axis=0)
            if sizes.max() < MAX_FLOAT32:
                moves = self._plane_sums(probes + errors) - self._plane_sums(probes)
                if np.abs(moves).max() <= most:
                    return []
        worst = self.sources[sizes >= sizes.max() / 10]
        return list(dict.fromkeys(self.inputs[k]["column"] for k in worst))

    def _plane_sums(self, features: Array) -> Array:
        """Give the (rows, planes) values, without their biases."""
        values = Machine.of_kernel(self.kernel, self.vectors).exact.scores(features - self.shift)
        sums = (self.coefficients @ values.T).T
        return np.asarray(sums * self.scales if len(self.scales) else sums)


def padded_entries(vectors: Matrix) -> tuple[Array, Array]:
    """Give sparse vectors' features and values, as (vectors, most entries), padded with zeros."""
    lengths = np.diff(vectors.indptr)
    is_entry = np.arange(lengths.max(initial=1)) < lengths[:, None]
    features, values = np.zeros(is_entry.shape, np.int64), np.zeros(is_entry.shape)
    features[is_entry] = vectors.indices
    values[is_entry] = vectors.data
    return features, values


def check_size(n_values: int) -> None:
    """Refuse an export that is too large, before its arrays are made."""
    if n_values > MAX_VALUES:
        raise ValueError(
            f"This export would hold at least {n_values:,} numbers; the limit is {MAX_VALUES:,}. "
            "Compress the full model to fewer vectors, or train with fewer classes or features."
        )


def overflows_float32(values: Array) -> bool:
    """Tell whether float32 would make any finite value infinite."""
    return bool((np.isfinite(values) & (np.abs(values) > MAX_FLOAT32)).any())


def gap_markers(missing: Collection[str]) -> list[float]:
    """Give the numbers, such as -999, among the words that stand for a gap."""
    numbers = (parse_number(word, "," if "," in word else ".") for word in missing)
    return [number for number in numbers if number is not None and np.isfinite(number)]


def _as_gaps(markers: list[float], inputs: list[Input]) -> Operation:
    """Turn the markers into NaN, in the features whose `inputs` are numbers."""
    is_number = np.array([not each.keys() & {"equals", "item", "date"} for each in inputs])
    # 99.9 in float32 is not 99.9.
    rounded = [float(np.float32(marker)) for marker in markers if abs(marker) < MAX_FLOAT32]
    is_marker = " || ".join(f"value == {marker}" for marker in sorted({*markers, *rounded}))

    def in_onnx(graph: Any, rows: str) -> str:
        for marker in markers if graph.real is np.float64 else rounded:
            is_gap = graph("And", graph("Equal", rows, marker), is_number)
            rows = graph("Where", is_gap, np.nan, rows)
        return rows

    arrays = {"is_number": is_number.astype(np.float64)}
    return Operation(arrays, f"{{is_number}}[k] && ({is_marker}) ? NAN : value", in_onnx)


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


def _input_errors(operations: list[Operation], features: Array) -> Array:
    """Give how far rows of features move, if the raw values behind them are rounded to float32."""
    if not operations:
        return _rounded(features) - features
    *earlier, last = operations
    if "knots" in last.arrays:  # A warp has no one slope. A graph rounds its knots too.
        knots = last.arrays["knots"]
        heights = last.arrays["heights"]
        curved = features[:, : len(knots)]
        before = features.copy()
        before[:, : len(knots)] = np.column_stack(list(map(np.interp, curved.T, heights, knots)))
        errors = _input_errors(earlier, before)
        after = np.column_stack(list(map(np.interp, (before + errors).T, _rounded(knots), heights)))
        errors[:, : len(knots)] = after - np.clip(curved, heights[:, 0], heights[:, -1])
        return errors
    if last.scaling is None:
        return _input_errors(earlier, features)
    centre, factor, _ = last.scaling
    before = centre + features / np.where(factor == 0, np.inf, factor)
    return np.where(factor == 0, 0, factor * _input_errors(earlier, before))


def _rounded(values: Array) -> Array:
    return values.astype(np.float32).astype(np.float64)


def _typical_slope(machine: Machine) -> float:
    """Give a kernel's slope in gamma · dot, which is near 0 where a sigmoid has levelled off."""
    kernel = machine.kernel
    values = function_of(kernel).values
    vectors = machine.vectors
    dots = vectors[:: 1 + vectors.shape[0] // N_PROBES] @ vectors.T
    if sp.issparse(dots):
        dots = dots.toarray()
    rises = values(kernel, dots + 1 / (kernel.gamma or 1)) - values(kernel, dots)
    return float(np.sqrt(np.mean(rises**2)))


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
        coefficients = coefficients @ machine.centred_vectors
        noise = np.sqrt(largest_norm)
    elif function.noise:
        noise = function.noise(kernel, Extent(1, 0.0, largest_norm))
        if function.relation == DOT and not function.is_unbounded:
            noise = 1 + noise * _typical_slope(machine)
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
    of_bias = WORST_ROW * (roundings * np.abs(machine.biases)).max()
    if function.onnx_less_one and decay < FLAT_DECAY and computed > NEGLIGIBLE_ERROR:
        return Rounding(noise * length, computed * 2 * decay + of_bias, is_flat=True)
    return Rounding(noise * length, computed + of_bias)


def input_type(dtype: DTypeLike | None, model: Portable, use: Use) -> FloatType:
    """Give the type of an export's input: that asked for, or else the narrowest that will do."""
    if dtype is not None and np.dtype(dtype) == np.float64:
        return np.float64
    if dtype is not None and np.dtype(dtype) != np.float32:
        raise ValueError(f"An export reads float32 or float64, not {np.dtype(dtype)}.")
    subject = model.too_fine_for_float32(use)
    if not subject:
        return np.float32
    if dtype is None:
        message = f"The export takes float64, because float32 is too coarse for {subject}."
        warnings.warn(message, stacklevel=3)
        return np.float64
    warnings.warn(
        f"float32 is too coarse for {subject}, so some answers may differ from those of predict. "
        "Export as float64.",
        stacklevel=3,
    )
    return np.float32
