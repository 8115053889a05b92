"""A model as a graph of ONNX's standard operators."""

import json
import unicodedata
from collections.abc import Callable
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from duelsvm.core.arrays import Array, starts_of
from duelsvm.core.kernels.functions import (
    ABSOLUTE_DISTANCE,
    DOT,
    SQUARED_DISTANCE,
    function_of,
    relation_of,
)
from duelsvm.core.kernels.layout import squared_norms
from duelsvm.formats.portable import Portable, input_type, portable
from duelsvm.models.limits import Use
from duelsvm.strategies import one_vs_rest, tree
from duelsvm.strategies import pairwise as dags
from duelsvm.strategies import pairwise as voting
from duelsvm.strategies.pairwise import MAX_LOG_ODDS, PAIRS, as_square
from duelsvm.strategies.referee import Referee
from duelsvm.table.values import match_names, parse_number

# A graph under construction. A tensor is its name.


OPSET = 13  # Every operator used here means the same from then on.
ML_DOMAIN, ML_OPSET = "ai.onnx.ml", 2  # only to look text up


class Graph:
    """Collects nodes and constants, whose names all start with a prefix.

    `real` is its widest float type. A float64 constant is rounded to that.
    """

    def __init__(self, real: Any, prefix: str = "") -> None:
        try:
            import onnx
        except ImportError as error:
            raise ValueError("Exporting to ONNX needs the extra: pip install '.[onnx]'.") from error
        self.onnx, self.real, self._prefix = onnx, np.dtype(real).type, prefix
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def name(self, kind: str) -> str:
        """Make a name that no other tensor has."""
        return f"{self._prefix}{kind}_{len(self.nodes) + len(self.constants)}"

    def _tensor(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        if array.dtype == np.float64:
            if (np.isfinite(array) & (np.abs(array) > np.finfo(self.real).max)).any():
                raise ValueError(
                    "The model has numbers too large for float32. Export it as float64."
                )
            array = array.astype(self.real)
        self.constants.append(self.onnx.numpy_helper.from_array(array, self.name("constant")))
        return str(self.constants[-1].name)

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Add a node, and give its output. Inputs that are not names become constants."""
        names = [self._tensor(value) for value in inputs]
        name = self.name(operator.lower())
        self.nodes.append(
            self.onnx.helper.make_node(operator, names, [output or name], name, **attributes)
        )
        return output or name

    def inner(self) -> "Graph":
        """Start the body of a loop."""
        return Graph(self.real, self.name("body") + "_")

    def as_body(self, inputs: list[str], output: str, dtype: Any) -> Any:
        """Finish the body of a loop, all of whose tensors have one type."""
        helper = self.onnx.helper
        *given, result = (
            helper.make_tensor_value_info(name, self.type_of(dtype), None)
            for name in [*inputs, output]
        )
        return helper.make_graph(self.nodes, self._prefix, given, [result], self.constants)

    def type_of(self, dtype: Any) -> int:
        """Give ONNX's number for a type."""
        return int(self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def cast(self, tensor: str, dtype: Any, output: str = "") -> str:
        """Convert a tensor."""
        return self("Cast", tensor, to=self.type_of(dtype), output=output)

    def minus(self, tensor: str, values: Any) -> str:
        """Subtract constants that may be far larger than the result: also what rounding takes."""
        difference = self("Sub", tensor, values)
        rest = values - values.astype(self.real)
        return self("Sub", difference, rest) if rest.any() else difference

    def columns(self, tensor: str, places: Any) -> str:
        """Give ``tensor[:, places]``."""
        return self("Gather", tensor, np.asarray(places, np.int64), axis=1)

    def beside(self, *tensors: str) -> str:
        """Join tensors' columns."""
        return self("Concat", *tensors, axis=1)

    def total(self, tensor: str, keep: bool = False) -> str:
        """Add up along the last axis."""
        return self("ReduceSum", tensor, np.array([-1], np.int64), keepdims=int(keep))

    def filled(self, like: str, values: Any) -> str:
        """Repeat a row of values for each row of a tensor."""
        n_rows = self("Gather", self("Shape", like), np.array([0], np.int64))
        shape = self("Concat", n_rows, np.array([len(values)], np.int64), axis=0)
        return self("Expand", np.asarray(values)[None], shape)


# From one input for each of the user's columns to the rows of numbers that the steps take.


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


# From rows to the scores of all duels.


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


# From duels' scores to a winner and to probabilities. A class is its place among the entrants.


MAX_FLOAT32_LOG_ODDS = 70.0  # The sum of thousands of such odds is still finite.
LEAD = 1e-6  # by which a winner stays the most probable; float32 can still show it

Decide = Callable[[Graph, Referee, str, Any], str]
"""Gives (rows, 1) places, from the scores and their type."""


def _by_pair(
    graph: Graph, referee: Referee, first: str, second: str, dtype: Any
) -> tuple[str, Array]:
    """Give both sides' values and a 0, and where in them each entrant's against each other is."""
    n_duels, entrants = referee.n_duels, referee.entrants
    places = as_square(np.arange(n_duels), referee.n_classes).astype(np.int64)
    places += n_duels * np.tri(referee.n_classes, dtype=np.int64)
    np.fill_diagonal(places, 2 * n_duels)
    values = graph.beside(first, second, graph.filled(first, np.zeros(1, dtype)))
    return values, places[np.ix_(entrants, entrants)]


def _sides_won(graph: Graph, scores: str, dtype: Any) -> tuple[str, str]:
    first = graph("Greater", scores, dtype(0))
    return graph.cast(first, np.float32), graph.cast(graph("Not", first), np.float32)


def _wins(graph: Graph, referee: Referee, scores: str, dtype: Any) -> tuple[str, Array]:
    return _by_pair(graph, referee, *_sides_won(graph, scores, dtype), np.float32)


def _sums(graph: Graph, referee: Referee, scores: str, dtype: Any) -> str:
    return graph.total(
        graph.columns(*_by_pair(graph, referee, scores, graph("Neg", scores), dtype))
    )


def vote_grades(graph: Graph, referee: Referee, scores: str) -> str:
    """Give `decision_function`'s values over pairs, with a column for each of two classes too."""
    if referee.n_classes == 2:
        return graph.beside(scores, graph("Neg", scores))
    votes = graph.total(graph.columns(*_wins(graph, referee, scores, graph.real)))
    sums = _sums(graph, referee, scores, graph.real)
    squeezed = graph("Div", sums, graph("Mul", graph("Add", graph("Abs", sums), 1.0), 3.0))
    return graph("Add", graph.cast(votes, graph.real), squeezed)


def _max_wins(graph: Graph, referee: Referee, scores: str, dtype: Any) -> str:
    votes = graph.total(graph.columns(*_wins(graph, referee, scores, dtype)))
    first = graph("ArgMax", votes, axis=1)
    if not referee.break_ties:
        return first
    sums = _sums(graph, referee, scores, dtype)
    is_behind = graph("Less", votes, graph("GatherElements", votes, first, axis=1))
    return graph("ArgMax", graph("Where", is_behind, dtype(-np.inf), sums), axis=1)


def _duellist(graph: Graph, referee: Referee, scores: str, dtype: Any) -> Callable[[str, str], str]:
    """Give the function that tells whether some entrants beat some others."""
    wins, places = _wins(graph, referee, scores, dtype)
    square = graph.columns(wins, places.ravel())

    def beats(one: str, other: str) -> str:
        place = graph("Add", graph("Mul", one, np.int64(len(places))), other)
        return graph.cast(graph("GatherElements", square, place, axis=1), np.bool_)

    return beats


def _ddag(graph: Graph, referee: Referee, scores: str, dtype: Any) -> str:
    beats, first = (
        _duellist(graph, referee, scores, dtype),
        graph.filled(scores, np.zeros(1, np.int64)),
    )
    for gap in range(len(referee.entrants) - 1, 0, -1):
        stays = beats(first, graph("Add", first, np.int64(gap)))
        first = graph("Where", stays, first, graph("Add", first, np.int64(1)))
    return first


def _adag(graph: Graph, referee: Referee, scores: str, dtype: Any) -> str:
    beats, size = _duellist(graph, referee, scores, dtype), len(referee.entrants)
    live = graph.filled(scores, np.arange(size, dtype=np.int64))
    while size > 1:
        places = np.arange(size - size // 2)  # The middle class meets itself, and so stays.
        one, other = graph.columns(live, places), graph.columns(live, size - 1 - places)
        live, size = graph("Where", beats(one, other), one, other), len(places)
    return live


def _own_scores(graph: Graph, referee: Referee, scores: str) -> str:
    return graph.columns(scores, referee.entrants)


def _paths(referee: Referee) -> Array:
    """Mark, for each side of each node, the entrants that lie below it."""
    below = np.zeros((2, referee.n_duels, referee.n_classes))
    for node in range(referee.n_duels):
        for side, classes in enumerate(referee.duels.sides(node)):
            below[side, node, classes] = 1
    return below.reshape(-1, referee.n_classes)[:, referee.entrants]


def _bdt(graph: Graph, referee: Referee, scores: str, dtype: Any) -> str:
    lost = graph.beside(*reversed(_sides_won(graph, scores, dtype)))
    return graph("ArgMin", graph("MatMul", lost, _paths(referee).astype(np.float32)), axis=1)


def _log_odds(graph: Graph, sigmoids: Array, scores: str) -> str:
    return graph("Sub", graph("Mul", scores, -sigmoids[:, 0]), sigmoids[:, 1].copy())


def _log_path_products(graph: Graph, referee: Referee, log_odds: str) -> str:
    against = graph.beside(graph("Neg", log_odds), log_odds)
    small = graph("Exp", graph("Neg", graph("Abs", against)))
    softplus = graph("Add", graph("Max", against, 0.0), graph("Log", graph("Add", small, 1.0)))
    return graph("MatMul", softplus, -_paths(referee))


def _apbdt(graph: Graph, referee: Referee, scores: str, _: Any) -> str:
    log_odds = _log_odds(graph, referee.sigmoids, graph.cast(scores, graph.real))
    return graph("ArgMax", _log_path_products(graph, referee, log_odds), axis=1)


def _ovr(graph: Graph, referee: Referee, scores: str, _: Any) -> str:
    return graph("ArgMax", _own_scores(graph, referee, scores), axis=1)


def _coupled_pairs(graph: Graph, referee: Referee, log_odds: str) -> str:
    most = MAX_LOG_ODDS if graph.real is np.float64 else MAX_FLOAT32_LOG_ODDS
    odds = graph("Exp", graph("Clip", log_odds, -most, most))
    against = _by_pair(graph, referee, graph("Div", 1.0, odds), odds, graph.real)
    return graph("Neg", graph("Log", graph("Add", graph.total(graph.columns(*against)), 1.0)))


_DECIDERS: dict[Any, Decide] = {
    voting.MAX_WINS: _max_wins,
    dags.DDAG: _ddag,
    dags.ADAG: _adag,
    one_vs_rest.OVR: _ovr,
    tree.BDT: _bdt,
    tree.APBDT: _apbdt,
}
_LOGITS = {PAIRS: _coupled_pairs, one_vs_rest.REST: _own_scores, tree.TREE: _log_path_products}


def decider(referee: Referee) -> Decide:
    """Find what writes a strategy."""
    if referee.family.is_pairwise and len(referee.entrants) == 2:
        return _max_wins  # There is one duel, whatever the strategy.
    return _DECIDERS[referee.definition]


def _with_winner_ahead(graph: Graph, shares: str, winner: str, size: int) -> str:
    own = graph("GatherElements", shares, winner, axis=1)
    in_pool = graph("GreaterOrEqual", shares, graph("Mul", own, 1 - LEAD))
    counts = graph.cast(in_pool, graph.real)
    pooled = graph.total(graph("Mul", shares, counts), keep=True)
    mean = graph("Mul", graph("Div", pooled, graph.total(counts, keep=True)), 1 - LEAD)
    shares = graph("Where", in_pool, mean, shares)
    is_winner = graph("Equal", winner, np.arange(size, dtype=np.int64))
    return graph("Where", is_winner, graph("Add", shares, graph("Mul", pooled, LEAD)), shares)


def probabilities(graph: Graph, model: Portable, scores: str, winner: str) -> str:
    """Give the (rows, classes) probabilities, as `Calibration.probabilities` does."""
    referee, blended = model.referee, ""
    for sigmoids, weight in model.views:
        logits = _LOGITS[referee.family](graph, referee, _log_odds(graph, sigmoids, scores))
        logits = graph("Mul", logits, weight)
        blended = graph("Add", blended, logits) if blended else logits
    shares, size = graph("Softmax", blended, axis=1), len(referee.entrants)
    if model.follows_winner:
        shares = _with_winner_ahead(graph, shares, winner, size)
    places = np.full(referee.n_classes, size)
    places[referee.entrants] = np.arange(size)
    return graph.columns(graph.beside(shares, graph.filled(shares, np.zeros(1))), places)


# A whole ONNX model.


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
