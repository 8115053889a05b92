"""Teaching skl2onnx our estimators, so that it converts pipelines that end in them.

skl2onnx is an extra, so each function imports what it needs of it.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline

from duelsvm.formats.onnx import OPSET, add_model, label_values
from duelsvm.formats.onnx_graph import Graph
from duelsvm.formats.portable import Portable, input_type
from duelsvm.models.cells import CellClassifier
from duelsvm.models.limits import Use
from duelsvm.models.open_set import OpenSetClassifier
from duelsvm.models.svc import KERNEL_CLASSIFIERS
from duelsvm.models.table_model import TablePipeline
from duelsvm.search.auto import AutoClassifier
from duelsvm.search.search_cv import SVMSearchCV
from duelsvm.table.encoder import TableEncoder
from duelsvm.table.pipeline import schema_of, unwrap
from duelsvm.training.parts import Parts

if TYPE_CHECKING:
    from skl2onnx.common._container import ModelComponentContainer
    from skl2onnx.common._topology import Operator, Scope, Variable

SCORES, PROBABILITIES = "decision_function", "predict_proba"
RAW_COLUMNS = (
    "skl2onnx cannot encode a table's columns as this model does. "
    'Use duelsvm.export.to_onnx(model, inputs="columns").'
)


def _portable(scope: "Scope", model: BaseEstimator) -> Portable:
    """Take apart a model whose inputs are the very columns that skl2onnx will give it."""
    if isinstance(model, TableEncoder):
        raise ValueError(RAW_COLUMNS)
    flat = Portable(model, Use.ONNX)
    schema = schema_of(unwrap(model))
    if isinstance(schema, TableEncoder):
        plain_numbers = [{"column": name} for name in schema.file_columns_]
        if flat.inputs != plain_numbers:
            raise ValueError(RAW_COLUMNS)
    if _method_read(scope, model):  # A wrapper reads no labels, but casts them to whole numbers.
        flat.classes = np.arange(len(flat.classes))
    return flat


def _parse(
    scope: "Scope", model: BaseEstimator, inputs: list["Variable"], custom_parsers: object = None
) -> list["Variable"]:
    """Declare the outputs. There are no made-up probabilities for a model that has none."""
    from skl2onnx import get_model_alias
    from skl2onnx.common import data_types as types

    flat = _portable(scope, model)
    operator = scope.declare_local_operator(get_model_alias(type(model)), model)
    operator.inputs = inputs
    is_text = label_values(flat.classes).dtype == object
    label_type = types.StringTensorType if is_text else types.Int64TensorType
    operator.outputs.append(scope.declare_local_variable("label", label_type([None])))
    if flat.views or _method_read(scope, model):
        is_double = isinstance(inputs[0].type, types.DoubleTensorType)
        real = types.DoubleTensorType if is_double else types.FloatTensorType
        shape = [None, len(flat.classes)]
        operator.outputs.append(scope.declare_local_variable("probabilities", real(shape)))
    return list(operator.outputs)


def _check_inputs(operator: "Operator") -> None:
    if len(operator.inputs) != 1:
        raise ValueError("The classifier takes one input. Join columns with a ColumnTransformer.")


def _ends_in(outer: BaseEstimator, model: BaseEstimator) -> bool:
    """Tell whether an estimator is a model, or only passes on that model's answers."""
    if outer is model:
        return True
    if isinstance(outer, FrozenEstimator):
        return _ends_in(outer.estimator, model)
    if isinstance(outer, Pipeline):
        return _ends_in(outer.steps[-1][1], model)
    return hasattr(outer, "best_estimator_") and _ends_in(outer.best_estimator_, model)


def _members(outer: BaseEstimator) -> Iterator[tuple[BaseEstimator, str]]:
    """Give each estimator in a wrapper, and the method whose values the wrapper's graph needs.

    That is "" where skl2onnx's graph of the wrapper would not give the wrapper's own answers.
    """
    if isinstance(outer, CalibratedClassifierCV):
        for fold in outer.calibrated_classifiers_:
            method = SCORES if hasattr(fold.estimator, SCORES) else PROBABILITIES
            is_whole = len(fold.estimator.classes_) == len(outer.classes_)
            yield fold.estimator, method if is_whole and outer.method == "sigmoid" else ""
    elif isinstance(outer, StackingClassifier):
        methods = outer.stack_method_
        # Of two classes' columns, it drops the first only if all are probabilities.
        is_sound = len(outer.classes_) > 2 or set(methods) == {PROBABILITIES}
        for member, method in zip(outer.estimators_, methods, strict=True):
            yield member, method if is_sound and method != "predict" else ""
        # It answers with the most probable class.
        final = outer.final_estimator_
        parts = getattr(unwrap(final).classifier, "_record", None)
        calibration = (
            parts.calibration if isinstance(parts, Parts) and parts.costs is None else None
        )
        is_most_probable = calibration is not None and calibration.follows_winner
        yield final, PROBABILITIES if is_most_probable else ""
    else:
        is_soft = isinstance(outer, VotingClassifier) and outer.voting == "soft"
        is_average = is_soft or isinstance(outer, BaggingClassifier)
        for member in getattr(outer, "estimators_", []):
            is_sound = is_average and len(member.classes_) == len(outer.classes_)
            yield member, PROBABILITIES if is_sound and hasattr(member, PROBABILITIES) else ""
        if hasattr(outer, "best_threshold_"):
            yield outer.estimator_, ""


def _method_read(scope: "Scope", model: BaseEstimator) -> str:
    """Name the method that a wrapper reads of a model, through pipelines and searches, if any."""
    for operator in scope.operators.values():
        outer = operator.raw_operator
        for member, method in _members(outer):
            if not _ends_in(member, model):
                continue
            # A wrapper's own scores are never those of its graph.
            if method and _method_read(scope, outer) != SCORES:
                return method
            advice = (
                "strategy='ovr'" if isinstance(outer, OneVsRestClassifier) else "probability=True"
            )
            raise ValueError(
                f"skl2onnx would not give this {type(outer).__name__}'s answers around "
                f"{type(model).__name__}. Use SVC({advice}) by itself."
            )
    return ""


def _check_scores(model: BaseEstimator, flat: Portable) -> None:
    """Refuse a model whose `decision_function` a graph does not give."""
    referee = flat.referee
    shape = unwrap(model).classifier.decision_function_shape
    is_vote = referee.definition.votes_as_libsvm and shape == "ovr"
    is_one_duel = referee.n_classes == 2 and referee.family.is_pairwise
    if not (is_vote or is_one_duel) or len(referee.entrants) < referee.n_classes:
        raise ValueError(
            "A wrapper that reads scores converts only around strategy='max_wins', with 'ovr' "
            "scores and every class in every fold. Use SVC(probability=True) by itself."
        )


def _convert(scope: "Scope", operator: "Operator", container: "ModelComponentContainer") -> None:
    """Write the model into a graph of our own, and copy that into skl2onnx's."""
    from skl2onnx.common.data_types import DoubleTensorType

    if container.target_opset < OPSET:
        raise ValueError(f"duelsvm's graphs need target_opset={OPSET} or later.")
    model = operator.raw_operator
    flat = _portable(scope, model)
    rows = operator.inputs[0]
    outputs = operator.output_full_names
    real = np.float64 if isinstance(rows.type, DoubleTensorType) else np.float32
    input_type(real, flat, Use.ONNX)
    graph = Graph(real, prefix=scope.get_unique_variable_name("duelsvm") + "_")
    gives_scores = _method_read(scope, model) == SCORES
    if gives_scores:
        _check_scores(model, flat)
    elif len(outputs) > 1 and not flat.views:
        raise ValueError(f"The estimator around {type(model).__name__} needs its probability=True.")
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

    An `AutoClassifier` converts if it uses all its columns as plain numbers. Others need `to_onnx`.
    The outputs are those of `to_onnx`: probabilities are a tensor, whatever the ``zipmap`` option.
    """
    from skl2onnx import update_registered_converter

    converted = (*KERNEL_CLASSIFIERS, SVMSearchCV, AutoClassifier, TablePipeline)
    refused = (CellClassifier, OpenSetClassifier, TableEncoder)  # with their reasons
    for kind in converted + refused:
        update_registered_converter(
            kind,
            f"Duelsvm{kind.__name__}",
            _check_inputs,
            _convert,
            parser=_parse,
            options={"zipmap": [True, False], "nocl": [True, False]},
        )
