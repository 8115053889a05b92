"""Teaching skl2onnx our estimators, so that it converts pipelines that end in them."""

from typing import Any

import numpy as np

from duelsvm.estimators import KERNEL_ESTIMATORS
from duelsvm.estimators.capabilities import Use
from duelsvm.estimators.cells.classifier import CellClassifier
from duelsvm.estimators.open_set import OpenSetClassifier
from duelsvm.export.onnx.graph import OPSET, Graph
from duelsvm.export.onnx.model import add_model, label_values
from duelsvm.export.portable import portable
from duelsvm.tuning.search_cv import SVMSearchCV


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    """Declare the outputs. There are no made-up probabilities for a model that has none."""
    from skl2onnx import get_model_alias
    from skl2onnx.common import data_types as types

    flat, operator = (
        portable(model, Use.ONNX),
        scope.declare_local_operator(get_model_alias(type(model)), model),
    )
    is_text = label_values(flat.classes).dtype == object
    outputs = {"label": (types.StringTensorType if is_text else types.Int64TensorType)([None])}
    if flat.views:
        is_double = isinstance(inputs[0].type, types.DoubleTensorType)
        kind = types.DoubleTensorType if is_double else types.FloatTensorType
        outputs["probabilities"] = kind([None, len(flat.classes)])
    operator.inputs = inputs
    operator.outputs.extend(scope.declare_local_variable(*it) for it in outputs.items())
    return list(operator.outputs)


def _check_inputs(operator: Any) -> None:
    if len(operator.inputs) != 1:
        raise ValueError("The classifier takes one input. Join columns with a ColumnTransformer.")


def _convert(scope: Any, operator: Any, container: Any) -> None:
    from skl2onnx.common.data_types import DoubleTensorType

    if container.target_opset < OPSET:
        raise ValueError(f"duelsvm's graphs need target_opset={OPSET} or later.")
    graph = Graph(scope.get_unique_variable_name("duelsvm") + "_")
    dtype = np.float64 if isinstance(operator.outputs[-1].type, DoubleTensorType) else np.float32
    rows, outputs = operator.inputs[0].full_name, operator.output_full_names
    add_model(graph, portable(operator.raw_operator, Use.ONNX), rows, outputs, dtype)
    for constant in graph.constants:
        # Of a whole tensor it copies only the raw bytes, and text has none.
        content = list(constant.string_data) or constant
        container.add_initializer(constant.name, constant.data_type, list(constant.dims), content)
    for node in graph.nodes:
        attributes = {it.name: graph.onnx.helper.get_attribute_value(it) for it in node.attribute}
        ends = list(node.input), list(node.output)
        container.add_node(node.op_type, *ends, op_version=OPSET, name=node.name, **attributes)


def register_skl2onnx() -> None:
    """Let skl2onnx convert `SVC`, `NPSVC` and `SVMSearchCV`, also at the end of a pipeline.

    The outputs are those of `to_onnx`: probabilities are a tensor, whatever the ``zipmap`` option.
    """
    from skl2onnx import update_registered_converter

    # The last two, so that they are refused with their reasons.
    kinds = [
        *(it.load() for it in KERNEL_ESTIMATORS),
        SVMSearchCV,
        CellClassifier,
        OpenSetClassifier,
    ]
    for kind in kinds:
        update_registered_converter(
            kind,
            f"Duelsvm{kind.__name__}",
            _check_inputs,
            _convert,
            parser=_parse,
            options={"zipmap": [True, False], "nocl": [True, False]},
        )
