"""A whole ONNX model."""

import json
from typing import Any

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.estimators.capabilities import Use
from duelsvm.export.onnx.decisions import decider, probabilities
from duelsvm.export.onnx.graph import OPSET, Graph
from duelsvm.export.onnx.scores import duel_scores
from duelsvm.export.portable import Portable, input_type, portable


def label_values(classes: Array) -> Array:
    """Give the classes as whole numbers if they are numbers, and otherwise as text."""
    labels = classes.tolist()
    if all(isinstance(label, int | float) and abs(label) < 2**63 for label in labels):
        return np.array(labels, np.int64)
    return np.array(list(map(str, classes)), object)


def add_model(graph: Graph, model: Portable, rows: str, outputs: list[str], dtype: Any) -> None:
    """Lead from a tensor of rows to the labels and, if there is a second output, probabilities."""
    referee, decide = model.referee, decider(model.referee)
    scores = duel_scores(graph, model, rows)
    winner = decide(graph, referee, scores, model.dtype)
    labels, shares = label_values(model.classes), ""
    if outputs[1:] or model.costs is not None:
        shares = probabilities(graph, model, scores, winner)
    if model.costs is None:
        labels = labels[referee.entrants]
    else:
        winner = graph("ArgMax", graph("Mul", shares, model.costs), axis=1)
    graph("Gather", labels, graph.columns(winner, 0), output=outputs[0])
    for output in outputs[1:]:
        graph.cast(shares, dtype, output)


def to_onnx(model: Any, *, dtype: Any = np.float32) -> Any:
    """Write a model as a graph of standard operators, for any batch size.

    Parameters
    ----------
    model : SVC, NPSVC, SVMSearchCV or Pipeline
        Fitted, with a built-in kernel. A pipeline is one that `save` can write.
        The strategies "radag", "se", "we" and "vcf" are refused; `to_c` takes them.
    dtype : {numpy.float32, numpy.float64}, default=numpy.float32
        The type of the input ``X``, and of the probabilities.

    Returns
    -------
    onnx.ModelProto
        Its outputs are ``label`` and, if the model has them, ``probabilities``. Its metadata has
        ``classes`` and ``inputs``, as JSON.
    """
    graph, flat = Graph(), portable(model, Use.ONNX)
    dtype = input_type(dtype, flat)
    helper, labels = graph.onnx.helper, label_values(flat.classes)
    outputs: dict[str, Any] = {"label": (labels.dtype, ["rows"])}
    if flat.views:
        outputs["probabilities"] = dtype, ["rows", len(labels)]
    add_model(graph, flat, "X", list(outputs), dtype)
    given, *results = (
        helper.make_tensor_value_info(name, graph.type_of(kind), shape)
        for name, (kind, shape) in ({"X": (dtype, ["rows", len(flat.inputs)])} | outputs).items()
    )
    whole = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "duelsvm", [given], results, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="duelsvm",
    )
    facts = {"classes": labels.tolist(), "inputs": flat.inputs}
    helper.set_model_props(whole, {name: json.dumps(value) for name, value in facts.items()})
    return whole
