"""Teaching skl2onnx our estimators, so that it converts pipelines that end in them."""

from typing import Any

import numpy as np
from sklearn.multiclass import OneVsRestClassifier

from duelsvm.formats.onnx import OPSET, Graph, add_model, label_values
from duelsvm.formats.portable import Portable, portable
from duelsvm.models import KERNEL_ESTIMATORS
from duelsvm.models.cells import CellClassifier
from duelsvm.models.limits import Use
from duelsvm.models.open_set import OpenSetClassifier
from duelsvm.search.search_cv import SVMSearchCV
from duelsvm.table.pipeline import unwrap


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


def _must_give_scores(scope: Any, model: Any, flat: Portable) -> bool:
    """Tell whether the estimator around a model reads its scores, or else its probabilities."""
    name = type(model).__name__
    for outer in (it.raw_operator for it in scope.operators.values()):
        if isinstance(outer, OneVsRestClassifier) and model in outer.estimators_:
            raise ValueError(
                f"skl2onnx would not give OneVsRestClassifier's answers around {name}. Use "
                f"{name}(strategy='ovr') by itself."
            )
        calibrated = getattr(outer, "calibrated_classifiers_", [])
        if any(it.estimator is model for it in calibrated):
            svm, referee = unwrap(model).classifier, flat.referee
            is_vote = referee.definition.votes_as_libsvm and svm.decision_function_shape == "ovr"
            is_one_duel = referee.n_classes == 2 and referee.family.is_pairwise
            if (is_vote or is_one_duel) and len(referee.entrants) == referee.n_classes:
                return True
            raise ValueError(
                f"CalibratedClassifierCV converts only around strategy='max_wins', with 'ovr' "
                f"scores and every class in every fold. Use {name}(probability=True) by itself."
            )
    if not flat.views:
        raise ValueError(f"The estimator around {name} needs it to have probability=True.")
    return False


def _convert(scope: Any, operator: Any, container: Any) -> None:
    from skl2onnx.common.data_types import DoubleTensorType

    if container.target_opset < OPSET:
        raise ValueError(f"duelsvm's graphs need target_opset={OPSET} or later.")
    is_double = any(isinstance(it.type, DoubleTensorType) for it in operator.inputs)
    graph = Graph(
        np.float64 if is_double else np.float32, scope.get_unique_variable_name("duelsvm") + "_"
    )
    rows, outputs = operator.inputs[0].full_name, operator.output_full_names
    model, flat = operator.raw_operator, portable(operator.raw_operator, Use.ONNX)
    add_model(
        graph, flat, rows, outputs, len(outputs) > 1 and _must_give_scores(scope, model, flat)
    )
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
