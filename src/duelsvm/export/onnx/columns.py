"""From one input for each of the user's columns to the rows of numbers that the steps take."""

import unicodedata
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from duelsvm.columns.names import match_names
from duelsvm.columns.values import parse_number
from duelsvm.export.onnx.graph import ML_DOMAIN, Graph
from duelsvm.export.portable import Portable

UNSEEN, GAP = -1, -2

Declared = dict[str, tuple[Any, list[Any]]]
"""Tensors by name, each with its type and shape."""


def _codes(categories: list[str], model: Portable) -> dict[str, int]:
    """Give each category its place. A graph cannot fold letter case, so list the usual ones."""
    places = {category: place for place, category in enumerate(categories)}
    spellings = {
        spelling
        for it in categories
        for spelling in (
            it.lower(),
            it.upper(),
            it.title(),
            it.capitalize(),
            unicodedata.normalize("NFD", it),
        )
    }
    others = {it: places[known] for it, known in match_names(spellings, categories).items()}
    return (
        dict(sorted(others.items()))
        | places
        | dict.fromkeys(["", *map(str.strip, model.missing)], GAP)
    )


def _one_hot(graph: Graph, name: str, codes: dict[str, int], size: int) -> str:
    table: dict[str, Any] = {"keys_strings": list(codes), "values_int64s": list(codes.values())}
    code = graph("LabelEncoder", name, domain=ML_DOMAIN, default_int64=UNSEEN, **table)
    is_hot = graph.cast(graph("Equal", code, np.arange(size, dtype=np.int64)), graph.real)
    return graph("Where", graph("Equal", code, np.int64(GAP)), np.nan, is_hot)


def _with_gaps(graph: Graph, name: str, model: Portable) -> str:
    """Take a number that the user named as missing, such as -999, for a gap."""
    numbers = (parse_number(word, "," if "," in word else ".") for word in model.missing)
    for number in (it for it in numbers if it is not None and np.isfinite(it)):
        name = graph("Where", graph("Equal", name, number), np.nan, name)
    return name


def read_columns(graph: Graph, model: Portable) -> tuple[Declared, str]:
    """Declare the graph's inputs, and give the tensor that joins them."""
    declared: Declared = {}
    parts = []
    for name, group in groupby(model.inputs, itemgetter("column")):
        first, *rest = inputs = list(group)
        if "equals" in first:
            codes = _codes([it["equals"] for it in inputs], model)
            declared[name], part = (object, ["rows", 1]), _one_hot(graph, name, codes, len(inputs))
        else:
            declared[name] = graph.real, ["rows", 1 + len(rest)]
            part = name if first.keys() & {"item", "date"} else _with_gaps(graph, name, model)
        parts.append(part)
    return declared, graph.beside(*parts)
