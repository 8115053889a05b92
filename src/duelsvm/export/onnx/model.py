"""A whole ONNX model."""

import json
from typing import Any

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.estimators.capabilities import Use
from duelsvm.export.onnx.columns import Declared, read_columns
from duelsvm.export.onnx.decisions import decider, probabilities, vote_grades
from duelsvm.export.onnx.graph import ML_DOMAIN, ML_OPSET, OPSET, Graph
from duelsvm.export.onnx.scores import duel_scores
from duelsvm.export.portable import Portable, input_type, portable


def label_values(classes: Array) -> Array:
    """Give the classes as whole numbers if they are numbers, and otherwise as text."""
    labels = classes.tolist()
    if all(isinstance(label, int | float) and abs(label) < 2**63 for label in labels):
        return np.array(labels, np.int64)
    return np.array(list(map(str, classes)), object)


def add_model(
    graph: Graph, model: Portable, rows: str, outputs: list[str], gives_scores: bool = False
) -> None:
    """Lead from rows to the labels and, if there is a second output, probabilities or scores."""
    referee, decide = model.referee, decider(model.referee)
    dtype = np.float32 if model.suits_float32 and not gives_scores else graph.real
    scores = duel_scores(graph, model, rows, dtype)
    winner = decide(graph, referee, scores, dtype)
    labels, shares = label_values(model.classes), ""
    if (outputs[1:] and not gives_scores) or model.costs is not None:
        shares = probabilities(graph, model, scores, winner)
    if model.costs is None:
        labels = labels[referee.entrants]
    else:
        winner = graph("ArgMax", graph("Mul", shares, model.costs), axis=1)
    graph("Gather", labels, graph.columns(winner, 0), output=outputs[0])
    for output in outputs[1:]:
        graph(
            "Identity",
            vote_grades(graph, referee, scores) if gives_scores else shares,
            output=output,
        )


def _unlike(name: str, taken: set[str]) -> str:
    return _unlike(f"{name}_", taken) if name in taken else name


def to_onnx(model: Any, *, dtype: Any = np.float32, inputs: str = "matrix") -> Any:
    """Write a model as a graph of standard operators, for any batch size.

    Parameters
    ----------
    model : SVC, NPSVC, SVMSearchCV or Pipeline
        Fitted, with a built-in kernel. A pipeline is one that `save` can write.
        The strategies "radag", "se", "we" and "vcf" are refused; `to_c` takes them.
    dtype : {numpy.float32, numpy.float64}, default=numpy.float32
        The type of the numbers that go in, and of the probabilities. A float32 graph has no
        float64 operator, and you are warned if the model needs more digits.
    inputs : {"matrix", "columns"}, default="matrix"
        One input, ``X``, of encoded numbers; or one of shape (rows, 1) for each of the table's
        columns, under its name, with text as strings.

    Returns
    -------
    onnx.ModelProto
        Its outputs are ``label`` and, if the model has them, ``probabilities``. Its metadata has
        ``classes`` and ``inputs``, as JSON.
    """
    if inputs not in ("matrix", "columns"):
        raise ValueError(f"inputs must be 'matrix' or 'columns', not {inputs!r}.")
    flat = portable(model, Use.ONNX)
    dtype, labels = input_type(dtype, flat, Use.ONNX), label_values(flat.classes)
    # A column may have any name, even that of an output, or of a tensor within.
    taken = {it["column"] for it in flat.inputs if inputs == "columns"}
    graph = Graph(
        dtype, "_" * (1 + max(len(it) - len(it.lstrip("_")) for it in taken)) if taken else ""
    )
    given, rows = (
        read_columns(graph, flat) if taken else ({"X": (dtype, ["rows", len(flat.inputs)])}, "X")
    )
    outputs: Declared = {_unlike("label", taken): (labels.dtype, ["rows"])}
    if flat.views:
        outputs[_unlike("probabilities", taken)] = dtype, ["rows", len(labels)]
    add_model(graph, flat, rows, list(outputs))
    helper, opsets = graph.onnx.helper, {"": OPSET}
    opsets |= {ML_DOMAIN: ML_OPSET} if any(node.domain for node in graph.nodes) else {}
    ends = (
        [
            helper.make_tensor_value_info(name, graph.type_of(it[0]), it[1])
            for name, it in end.items()
        ]
        for end in (given, outputs)
    )
    whole = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "duelsvm", *ends, graph.constants),
        opset_imports=[helper.make_opsetid(*it) for it in opsets.items()],
        producer_name="duelsvm",
    )
    facts = {"classes": labels.tolist(), "inputs": flat.inputs}
    helper.set_model_props(whole, {name: json.dumps(value) for name, value in facts.items()})
    return whole
