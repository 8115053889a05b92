"""From rows to the scores of all duels."""

from itertools import pairwise
from typing import Any

import numpy as np

from duelsvm.core.arrays import Array, starts_of
from duelsvm.core.kernels.functions import LINEAR, POLY, RBF
from duelsvm.core.kernels.layout import squared_norms
from duelsvm.export.onnx.graph import Graph
from duelsvm.export.portable import Portable


def _features(graph: Graph, model: Portable, rows: str, dtype: Any) -> str:
    """Fill, scale and centre in float64. Then add the columns that make a kernel one product."""
    (_, centre, factor, fill), rows = model.inputs, graph.cast(rows, np.float64)
    if fill is not None:
        rows = graph("Where", graph("IsNaN", rows), fill, rows)
    rows = graph("Mul", graph("Sub", rows, centre), factor)
    rows = graph.cast(graph("Sub", rows, model.shift), dtype)
    columns = [rows, graph.filled(rows, np.ones(1, dtype))]
    if model.kernel.kind == RBF:
        columns.append(graph.total(graph("Mul", rows, rows), keep=True))
    return graph.beside(*columns)


def _kernel_values(graph: Graph, model: Portable, features: str, vectors: Array, dtype: Any) -> str:
    (kind, gamma, coef0, degree), ones = model.kernel, np.ones(len(vectors))
    if kind == RBF:
        matrix = gamma * np.vstack([2 * vectors.T, -squared_norms(vectors), -ones])
    else:
        matrix = np.vstack([vectors.T * (1 if kind == LINEAR else gamma), coef0 * ones])
    products = graph("MatMul", features, matrix.astype(dtype))
    if kind == POLY:
        return graph("Pow", products, dtype(degree))
    return products if kind == LINEAR else graph("Exp" if kind == RBF else "Tanh", products)


def _plane_values(graph: Graph, model: Portable, features: str, dtype: Any) -> str:
    by_vector, biases = model.coefficients.T.tocsr(), model.biases.astype(dtype)
    if not by_vector.nnz:
        return graph.filled(features, biases)
    groups = [slice(*ends) for ends in pairwise(starts_of(model.group_sizes))]
    planes = [np.unique(by_vector[group].indices) for group in groups]

    def sums(group: slice, own: Any) -> str:
        values = _kernel_values(graph, model, features, model.vectors[group], dtype)
        return graph("MatMul", values, by_vector[group][:, own].toarray().astype(dtype))

    owners = np.concatenate(planes)
    if np.bincount(owners).max() > 2:
        return graph("Add", sums(slice(None), slice(None)), biases)
    # A pair uses only two classes' vectors, so each class is multiplied by its own planes alone.
    parts = [sums(group, own) for group, own in zip(groups, planes, strict=True) if len(own)]
    joined = graph.beside(*parts, graph.filled(features, np.zeros(1, dtype)))
    places, firsts = np.full((2, len(biases)), len(owners)), np.unique(owners, return_index=True)[1]
    is_second = ~np.isin(np.arange(len(owners)), firsts)
    places[is_second.astype(int), owners] = np.arange(len(owners))
    return graph("Add", graph("Add", *(graph.columns(joined, it) for it in places)), biases)


def duel_scores(graph: Graph, model: Portable, rows: str) -> str:
    """Give the (rows, duels) scores, of the model's `dtype`."""
    dtype = model.dtype
    values = _plane_values(graph, model, _features(graph, model, rows, dtype), dtype)
    if not len(model.scales):
        return values
    distances = graph("Mul", graph("Abs", values), model.scales.astype(dtype))
    first = np.arange(0, len(model.scales), 2)
    return graph("Sub", graph.columns(distances, first + 1), graph.columns(distances, first))
