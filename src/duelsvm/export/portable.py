"""A model as the dense arrays that ONNX and C are written from."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from duelsvm.columns.names import listed
from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.catalogue import function_of, relation_of
from duelsvm.core.kernels.kernel import DOT, Kernel
from duelsvm.estimators.capabilities import Use
from duelsvm.estimators.protocol import fitted_of, require
from duelsvm.export.precision import (
    MAX_SCORE_ERROR,
    UNSEEN_ERROR,
    Rounding,
    rounding_of,
    too_fine_for_float32,
)
from duelsvm.steps.catalogue import form_of, intake_of
from duelsvm.steps.intake import Input
from duelsvm.steps.operations import Operation
from duelsvm.steps.unwrapping import unwrap
from duelsvm.strategies.referee import Referee
from duelsvm.training.calibration.probabilities import Calibration
from duelsvm.training.parts import Parts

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
    parts, width = fitted_of(classifier), classifier.n_features_in_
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
