"""Teaching skl2onnx our estimators, so that it converts pipelines that end in them.

skl2onnx is an extra, so each function imports what it needs of it.
"""

from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.multiclass import OneVsRestClassifier

from duelsvm.formats.onnx import OPSET, Graph, add_model, label_values
from duelsvm.formats.portable import Portable
from duelsvm.models.cells import CellClassifier
from duelsvm.models.limits import Use
from duelsvm.models.open_set import OpenSetClassifier
from duelsvm.models.svc import KERNEL_CLASSIFIERS
from duelsvm.search.search_cv import SVMSearchCV
from duelsvm.table.pipeline import unwrap

if TYPE_CHECKING:
    from skl2onnx.common._container import ModelComponentContainer
    from skl2onnx.common._topology import Operator, Scope, Variable


def _parse(
    scope: "Scope", model: BaseEstimator, inputs: list["Variable"], custom_parsers: object = None
) -> list["Variable"]:
    """Declare the outputs. There are no made-up probabilities for a model that has none."""
    from skl2onnx import get_model_alias
    from skl2onnx.common import data_types as types

    flat = Portable(model, Use.ONNX)
    operator = scope.declare_local_operator(get_model_alias(type(model)), model)
    operator.inputs = inputs
    is_text = label_values(flat.classes).dtype == object
    label_type = types.StringTensorType if is_text else types.Int64TensorType
    operator.outputs.append(scope.declare_local_variable("label", label_type([None])))
    if flat.views:
        is_double = isinstance(inputs[0].type, types.DoubleTensorType)
        real = types.DoubleTensorType if is_double else types.FloatTensorType
        shape = [None, len(flat.classes)]
        operator.outputs.append(scope.declare_local_variable("probabilities", real(shape)))
    return list(operator.outputs)


def _check_inputs(operator: "Operator") -> None:
    if len(operator.inputs) != 1:
        raise ValueError("The classifier takes one input. Join columns with a ColumnTransformer.")


def _must_give_scores(scope: "Scope", model: BaseEstimator, flat: Portable) -> bool:
    """Tell whether the estimator around a model reads its scores, or else its probabilities."""
    name = type(model).__name__
    for operator in scope.operators.values():
        outer = operator.raw_operator
        if isinstance(outer, OneVsRestClassifier) and model in outer.estimators_:
            raise ValueError(
                f"skl2onnx would not give OneVsRestClassifier's answers around {name}. Use "
                f"{name}(strategy='ovr') by itself."
            )
        if any(fold.estimator is model for fold in getattr(outer, "calibrated_classifiers_", [])):
            referee = flat.referee
            shape = unwrap(model).classifier.decision_function_shape
            is_vote = referee.definition.votes_as_libsvm and shape == "ovr"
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


def _convert(scope: "Scope", operator: "Operator", container: "ModelComponentContainer") -> None:
    """Write the model into a graph of our own, and copy that into skl2onnx's."""
    from skl2onnx.common.data_types import DoubleTensorType

    if container.target_opset < OPSET:
        raise ValueError(f"duelsvm's graphs need target_opset={OPSET} or later.")
    model = operator.raw_operator
    flat = Portable(model, Use.ONNX)
    rows = operator.inputs[0]
    outputs = operator.output_full_names
    real = np.float64 if isinstance(rows.type, DoubleTensorType) else np.float32
    graph = Graph(real, prefix=scope.get_unique_variable_name("duelsvm") + "_")
    gives_scores = len(outputs) > 1 and _must_give_scores(scope, model, flat)
    add_model(graph, flat, rows.full_name, outputs, gives_scores)

    for constant in graph.constants:
        # Of a whole tensor it copies only the raw bytes, and text has none.
        content = list(constant.string_data) or constant
        container.add_initializer(constant.name, constant.data_type, list(constant.dims), content)
    for node in graph.nodes:
        options = {it.name: graph.helper.get_attribute_value(it) for it in node.attribute}
        options |= {"op_version": OPSET, "name": node.name}
        container.add_node(node.op_type, list(node.input), list(node.output), **options)


def register_skl2onnx() -> None:
    """Let skl2onnx convert `SVC`, `NPSVC` and `SVMSearchCV`, also at the end of a pipeline.

    The outputs are those of `to_onnx`: probabilities are a tensor, whatever the ``zipmap`` option.
    """
    from skl2onnx import update_registered_converter

    # The last two, so that they are refused with their reasons.
    for kind in (*KERNEL_CLASSIFIERS, SVMSearchCV, CellClassifier, OpenSetClassifier):
        update_registered_converter(
            kind,
            f"Duelsvm{kind.__name__}",
            _check_inputs,
            _convert,
            parser=_parse,
            options={"zipmap": [True, False], "nocl": [True, False]},
        )
