"""What an export reads: its inputs in order, and the scaling and filling that it does itself."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from duelsvm.core.arrays import Array
from duelsvm.io.encoders import SparseEncoder, TableEncoder
from duelsvm.io.model.stored_scalers import SCALERS, Steps
from duelsvm.io.scaler_steps import ScalerSteps

# By the day that they fall on. A date format with no date gives that of 1 January 1900.
TIMES_OF_DAY = {0.0: "days since midnight", -25567.0: "days since midnight, less 25567"}

Input = dict[str, Any]
"""The user's `column`, and how it is coded if it is not a plain number."""


class Inputs(NamedTuple):
    """A feature is (input - centre) · factor. An input that is NaN first becomes its `fill`."""

    described: list[Input]
    centre: Array
    factor: Array
    fill: Array | None = None


def _named(names: Any, width: int) -> list[Input]:
    return [{"column": str(name)} for name in (names if len(names) else range(1, width + 1))]


def _of_number(encoder: TableEncoder, name: str, median: float) -> Input:
    if name in encoder.dates_:
        return {"column": name, "date": TIMES_OF_DAY.get(median // 1, "days since 1970-01-01")}
    if name in encoder.percentages_:
        return {"column": name, "percent": "35% is 0.35"}
    return {"column": name}


def _of_table(encoder: TableEncoder) -> Inputs:
    medians = zip(encoder.numbers_, encoder.medians_.tolist(), strict=False)
    described = [_of_number(encoder, name, median) for name, median in medians]
    for name, length in encoder.lists_.items():
        described += [{"column": name, "item": item} for item in range(length)]
    fill = encoder.medians_.tolist()
    for name, categories in encoder.categories_.items():
        described += [{"column": name, "equals": category} for category in categories]
        fill += [float(place == 0) for place in range(len(categories))]
    return Inputs(described, encoder.centre_, encoder.factor_, np.array(fill))


def _of_sparse(encoder: SparseEncoder) -> Inputs:
    width, first = encoder.width_, encoder.first_index
    factor = np.full(width, float(encoder.scale == "none"))
    factor[encoder.features_] = encoder.factor_
    centre = encoder.centre_ if len(encoder.centre_) else np.zeros(width)
    return Inputs(_named(range(first, first + width), width), centre, factor)


def inputs_of(steps: Steps, classifier: Any) -> Inputs:
    """Describe the steps that come before a classifier."""
    width = classifier.n_features_in_
    if not steps:
        names = getattr(classifier, "feature_names_in_", [])
        return Inputs(_named(names, width), np.zeros(width), np.ones(width))
    if len(steps) == 1 and isinstance(encoder := steps[0][1], TableEncoder | SparseEncoder):
        return _of_table(encoder) if isinstance(encoder, TableEncoder) else _of_sparse(encoder)
    if others := [type(step).__name__ for _, step in steps if type(step) not in SCALERS]:
        raise TypeError(
            f"An export holds a pipeline's plain scalers, but no {others[0]}. "
            "For ONNX, call register_skl2onnx() and convert the pipeline with skl2onnx."
        )
    scalers = ScalerSteps(Pipeline([*steps, ("export", classifier)]))
    return Inputs(_named(scalers.feature_names_in_, width), scalers.centre_, scalers.factor_)
