"""What float32 would do to an export's inputs and scores."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Matrix
from duelsvm.core.kernels.catalogue import function_of
from duelsvm.core.kernels.kernel import Extent
from duelsvm.core.kernels.layout import distances_from, norms_of, squared_norms
from duelsvm.core.kernels.precision import ROUNDING
from duelsvm.core.machine.model import Machine
from duelsvm.steps.intake import Input
from duelsvm.steps.operations import Operation, Scaling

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
