"""From rows to the scores of all duels."""

from itertools import pairwise
from typing import Any

import numpy as np

from duelsvm.core.arrays import Array, starts_of
from duelsvm.core.kernels.catalogue import function_of, relation_of
from duelsvm.core.kernels.kernel import ABSOLUTE_DISTANCE, DOT, SQUARED_DISTANCE
from duelsvm.core.kernels.layout import squared_norms
from duelsvm.export.onnx.graph import Graph
from duelsvm.export.portable import Portable


def _features(graph: Graph, model: Portable, rows: str, dtype: Any) -> str:
    """Apply the steps. Then add the columns that make a relation one product."""
    rows, relation = graph.cast(rows, graph.real), relation_of(model.kernel)
    if len(model.sources) > len(model.inputs):
        rows = graph.columns(rows, model.sources)
    for operation in model.operations:
        rows = operation.onnx(graph, rows)
    rows = graph.cast(graph.minus(rows, model.shift), dtype)
    if relation == ABSOLUTE_DISTANCE:  # It is no product.
        return rows
    columns = [rows, graph.filled(rows, np.ones(1, dtype))]
    if relation == SQUARED_DISTANCE:
        columns.append(graph.total(graph("Mul", rows, rows), keep=True))
    return graph.beside(*columns)


def _absolute_distances(graph: Graph, features: str, vectors: Array, dtype: Any) -> str:
    """Add them up a feature at a time, as all at once would take rows x vectors x features."""
    body = graph.inner()
    so_far, of_rows, of_vectors = (body.name(it) for it in ("so_far", "of_rows", "of_vectors"))
    total = body("Add", so_far, body("Abs", body("Sub", of_rows, of_vectors)))
    by_feature = graph("Unsqueeze", graph("Transpose", features), np.array([2], np.int64))
    start = graph.filled(features, np.zeros(len(vectors), dtype))
    step = body.as_body([so_far, of_rows, of_vectors], total, dtype)
    return graph("Scan", start, by_feature, vectors.T.astype(dtype), body=step, num_scan_inputs=2)


def _is_less_one(model: Portable, dtype: Any) -> bool:
    return model.rounding.is_flat and dtype is np.float32


def _kernel_values(graph: Graph, model: Portable, features: str, vectors: Array, dtype: Any) -> str:
    function: Any = function_of(model.kernel)

    def related(scale: float, offset: float) -> str:
        if function.relation == ABSOLUTE_DISTANCE:
            scaled = graph(
                "Mul", _absolute_distances(graph, features, vectors, dtype), dtype(scale)
            )
            return graph("Add", scaled, dtype(offset)) if offset else scaled
        ones = np.ones(len(vectors))
        if function.relation == DOT:
            matrix = [scale * vectors.T, offset * ones]
        else:
            matrix = [-2 * scale * vectors.T, scale * squared_norms(vectors) + offset, scale * ones]
        return graph("MatMul", features, np.vstack(matrix).astype(dtype))

    form = function.onnx_less_one if _is_less_one(model, dtype) else function.onnx
    return str(form(graph, model.kernel, related))


def _plane_values(graph: Graph, model: Portable, features: str, dtype: Any) -> str:
    by_vector = model.coefficients.T.tocsr()
    of_ones = np.ravel(by_vector.sum(axis=0)) if _is_less_one(model, dtype) else 0.0
    biases = (model.biases + of_ones).astype(dtype)
    if not by_vector.nnz:
        return graph.filled(features, biases)
    groups = [slice(*ends) for ends in pairwise(starts_of(model.group_sizes))]
    planes = [np.unique(by_vector[group].indices) for group in groups]

    def sums(group: Any, own: Any) -> str:
        values = _kernel_values(graph, model, features, model.vectors[group], dtype)
        return graph("MatMul", values, by_vector[group][:, own].toarray().astype(dtype))

    owners = np.concatenate(planes)
    if len(groups) <= 2 or np.bincount(owners).max() > 2:
        # In a mixed order the two sides' terms cancel as they come, and the sums lose fewer digits.
        mixed = np.random.default_rng(0).permutation(len(model.vectors))
        return graph("Add", sums(mixed, slice(None)), biases)
    # A pair uses only two classes' vectors, so each class is multiplied by its own planes alone.
    parts = [sums(group, own) for group, own in zip(groups, planes, strict=True) if len(own)]
    joined = graph.beside(*parts, graph.filled(features, np.zeros(1, dtype)))
    places, firsts = np.full((2, len(biases)), len(owners)), np.unique(owners, return_index=True)[1]
    is_second = ~np.isin(np.arange(len(owners)), firsts)
    places[is_second.astype(int), owners] = np.arange(len(owners))
    return graph("Add", graph("Add", *(graph.columns(joined, it) for it in places)), biases)


def duel_scores(graph: Graph, model: Portable, rows: str, dtype: Any) -> str:
    """Give the (rows, duels) scores."""
    values = _plane_values(graph, model, _features(graph, model, rows, dtype), dtype)
    if not len(model.scales):
        return values
    distances = graph("Mul", graph("Abs", values), model.scales.astype(dtype))
    first = np.arange(0, len(model.scales), 2)
    return graph("Sub", graph.columns(distances, first + 1), graph.columns(distances, first))
