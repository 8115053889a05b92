"""The warp as a step: in the model file, and in the exports."""

from typing import Any

import numpy as np

from duelsvm.steps.operations import Operation, Scaling, scaled_by
from duelsvm.steps.step import StepKind, Stored
from duelsvm.steps.warp.curves import Curves
from duelsvm.steps.warp.transformer import Warp
from duelsvm.storage.archive import Archive, ensure

IN_C = """/* Map a value by a rising curve, which goes straight on beyond its ends. */
static double warp(double value, const double *knots, const double *heights, int n_knots)
{
    int at = 0;
    while (at < n_knots - 2 && knots[at + 1] <= value)
        at++;
    return heights[at]
           + (heights[at + 1] - heights[at]) / (knots[at + 1] - knots[at]) * (value - knots[at]);
}
"""


def _store(warp: Warp) -> Stored:
    names = "knots", "heights", "features", "factors"
    return {}, {name: getattr(warp.curves_, name) for name in names}


def _restore(document: dict[str, Any], archive: Archive, width: int) -> Warp:
    knots = archive.floats("knots", None, None)
    heights, runs = archive.floats("heights", *knots.shape), np.diff(knots)
    ensure(len(knots) <= width and knots.shape[1] > 1, "its warp does not fit its features")
    features = archive.integers("features", len(knots), max(width, len(knots) + 1), None)
    rises = (runs >= 0).all() and runs[:, [0, -1]].all() and (np.diff(heights) >= 0).all()
    ensure(rises and (np.diff(features) > 0).all(), "its warp does not rise")
    return Warp.of(
        Curves(knots, heights, features, archive.floats("factors", len(features))), width
    )


def _in_onnx(curves: Curves, graph: Any, rows: str) -> str:
    """Add up how far each value gets along each piece."""
    knots, total = curves.knots.T.copy(), curves.heights[:, 0].copy()
    for piece, slopes in enumerate(curves.slopes.T.copy()):
        reached = graph("Max", rows, knots[piece]) if piece else rows
        reached = graph("Min", reached, knots[piece + 1]) if piece < len(knots) - 2 else reached
        total = graph("Add", total, graph("Mul", graph("Sub", reached, knots[piece]), slopes))
    return str(total)


def _operations(warp: Warp) -> list[Operation]:
    curves, width = warp.curves_, warp.n_features_in_
    if len(curves.knots) < width:  # A model with words has both kinds, but its encoder refuses.
        scaling = Scaling(np.zeros(len(curves.factors)), curves.factors, curves.features)
        return [scaled_by(scaling.spread(width))]
    size = curves.knots.shape[1]
    return [
        Operation(
            {"knots": curves.knots, "heights": curves.heights},
            f"warp(value, {{knots}} + {size} * k, {{heights}} + {size} * k, {size})",
            lambda graph, rows: _in_onnx(curves, graph, rows),
            Scaling(curves.knots[:, size // 2], curves.slopes.max(axis=1)),
            IN_C,
        )
    ]


WARP = StepKind(
    types=(Warp,),
    describe=lambda _: "warped",
    store=_store,
    restore=_restore,
    operations=_operations,
)
