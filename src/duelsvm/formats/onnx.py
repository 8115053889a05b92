"""A model as a graph of ONNX's standard operators.

The graph scores every duel for a whole batch of rows, and then plays the strategy on those
scores.
"""

import json
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator

from duelsvm.core.arrays import Array, Matrix, starts_of
from duelsvm.core.kernels.functions import ABSOLUTE_DISTANCE, DOT, SQUARED_DISTANCE, function_of
from duelsvm.core.kernels.layout import squared_norms
from duelsvm.formats.onnx_graph import ML_DOMAIN, Graph, read_columns
from duelsvm.formats.portable import FloatType, Portable, check_size, input_type, padded_entries
from duelsvm.models.limits import Use
from duelsvm.strategies.one_vs_rest import OVR
from duelsvm.strategies.pairwise import ADAG, DDAG, MAX_LOG_ODDS, MAX_WINS, as_square
from duelsvm.strategies.referee import Referee
from duelsvm.strategies.tree import APBDT, BDT, TREE

if TYPE_CHECKING:
    from onnx import ModelProto

OPSET = 13  # Every operator used here means the same from then on.
ML_OPSET = 2
MAX_FLOAT32_LOG_ODDS = 70.0  # The sum of thousands of such odds is still finite.
LEAD = 1e-6  # by which a winner stays the most probable; float32 can still show it


# From rows to the scores of all duels. `dtype` is the type of the sums, and of the scores.


def _features(graph: Graph, model: Portable, rows: str, dtype: FloatType) -> str:
    """Apply the steps. Then add the columns, 1 and ‖x‖², that make a relation one product."""
    rows = graph.cast(rows, graph.real)
    if len(model.sources) > len(model.inputs):
        rows = graph.columns(rows, model.sources)
    for operation in model.operations:
        rows = operation.onnx(graph, rows)
    rows = graph.cast(graph.minus(rows, model.shift), dtype)
    relation = function_of(model.kernel).relation
    if relation == ABSOLUTE_DISTANCE or sp.issparse(model.vectors):  # It is no product.
        return rows
    columns = [rows, graph.filled(rows, np.ones(1, dtype))]
    if relation == SQUARED_DISTANCE:
        columns.append(graph.total(graph("Mul", rows, rows), keep=True))
    return graph.beside(*columns)


def _absolute_distances(graph: Graph, features: str, vectors: Array, dtype: FloatType) -> str:
    """Add them up a feature at a time, as all at once would take rows x vectors x features."""
    body = Graph(graph.real, graph.new_name("body") + "_")
    so_far, of_rows, of_vectors = map(body.new_name, ["so_far", "of_rows", "of_vectors"])
    total = body("Add", so_far, body("Abs", body("Sub", of_rows, of_vectors)))
    # Without ranks here, a runtime's shape inference can take the features for the wrong shape.
    inputs = [
        body.declare(so_far, dtype, [None, len(vectors)]),
        body.declare(of_rows, dtype, [None, 1]),
        body.declare(of_vectors, dtype, [len(vectors)]),
    ]
    outputs = [body.declare(total, dtype, [None, len(vectors)])]
    step = body.helper.make_graph(body.nodes, body.prefix, inputs, outputs)

    by_feature = graph("Unsqueeze", graph("Transpose", features), np.array([2], np.int64))
    start = graph.filled(features, np.zeros(len(vectors), dtype))
    return graph("Scan", start, by_feature, vectors.T.astype(dtype), body=step, num_scan_inputs=2)


def _sparse_distances(
    graph: Graph, relation: int, features: str, vectors: Matrix, dtype: FloatType
) -> str:
    """Start from each row's distance from 0, and mend it for one entry of each vector at a time."""

    def size(graph: Graph, tensor: str) -> str:
        return (
            graph("Abs", tensor) if relation == ABSOLUTE_DISTANCE else graph("Mul", tensor, tensor)
        )

    n_vectors = vectors.shape[0]
    body = Graph(graph.real, graph.new_name("body") + "_")
    so_far, places, values = map(body.new_name, ["so_far", "places", "values"])
    own = body("Gather", features, places, axis=1)
    total = body("Add", so_far, body("Sub", size(body, body("Sub", own, values)), size(body, own)))
    inputs = [
        body.declare(so_far, dtype, [None, n_vectors]),
        body.declare(places, np.int64, [n_vectors]),
        body.declare(values, dtype, [n_vectors]),
    ]
    outputs = [body.declare(total, dtype, [None, n_vectors])]
    step = body.helper.make_graph(body.nodes, body.prefix, inputs, outputs)

    start = graph("Add", graph.total(size(graph, features), keep=True), np.zeros(n_vectors, dtype))
    all_places, all_values = padded_entries(vectors)
    entries = all_places.T, all_values.T.astype(dtype)
    return graph("Scan", start, *entries, body=step, num_scan_inputs=2)


def _related(
    graph: Graph, relation: int, rows: str, vectors: Matrix, dtype: FloatType, a: float, b: float
) -> str:
    """Give a · relation + b, of shape (rows, vectors), for rows that `_features` gave."""
    if sp.issparse(vectors):  # Only an automatic model's are, and its kernel is of a distance.
        scaled = graph("Mul", _sparse_distances(graph, relation, rows, vectors, dtype), dtype(a))
        return graph("Add", scaled, dtype(b)) if b else scaled
    if relation == ABSOLUTE_DISTANCE:
        scaled = graph("Mul", _absolute_distances(graph, rows, vectors, dtype), dtype(a))
        return graph("Add", scaled, dtype(b)) if b else scaled
    ones = np.ones(len(vectors))
    if relation == DOT:
        matrix = [a * vectors.T, b * ones]
    else:
        matrix = [-2 * a * vectors.T, a * squared_norms(vectors) + b, a * ones]
    return graph("MatMul", rows, np.vstack(matrix).astype(dtype))


def _plane_values(graph: Graph, model: Portable, features: str, dtype: FloatType) -> str:
    """Give the (rows, planes) values of Σ coefficient · K(vector, row) + bias."""
    function = function_of(model.kernel)
    by_vector = model.coefficients.T.tocsr()
    if model.rounding.is_flat and dtype is np.float32:  # The biases make up for the ones.
        kernel_form = function.onnx_less_one
        biases = (model.biases + np.ravel(by_vector.sum(axis=0))).astype(dtype)
    else:
        kernel_form = function.onnx
        biases = model.biases.astype(dtype)
    if not by_vector.nnz:
        return graph.filled(features, biases)

    def sums(vectors: Array | slice, planes: Array | slice) -> str:
        assert kernel_form is not None  # `require` has refused a kernel without one.
        related = partial(
            _related, graph, function.relation, features, model.vectors[vectors], dtype
        )
        values = kernel_form(graph, model.kernel, related)
        block = by_vector[vectors][:, planes]
        check_size(graph.n_values + block.shape[0] * block.shape[1])
        return graph("MatMul", values, block.astype(dtype).toarray())

    groups = [slice(start, end) for start, end in pairwise(starts_of(model.group_sizes))]
    planes_of_groups = [np.unique(by_vector[group].indices) for group in groups]
    plane_of_sum = np.concatenate(planes_of_groups)
    if len(groups) <= 2 or np.bincount(plane_of_sum).max() > 2:
        # In a mixed order the two sides' terms cancel as they come, and the sums lose fewer digits.
        mixed = np.random.default_rng(0).permutation(model.n_vectors)
        return graph("Add", sums(mixed, slice(None)), biases)

    # A pair uses only two classes' vectors, so each class is multiplied by its own planes alone.
    partial_sums = [
        sums(group, planes)
        for group, planes in zip(groups, planes_of_groups, strict=True)
        if len(planes)
    ]
    joined = graph.beside(*partial_sums, graph.filled(features, np.zeros(1, dtype)))
    # Each plane adds two of those columns. The last, of zeros, stands for a side with no vectors.
    n_sums = len(plane_of_sum)
    side = np.ones(n_sums, int)
    side[np.unique(plane_of_sum, return_index=True)[1]] = 0
    places = np.full((2, len(biases)), n_sums)
    places[side, plane_of_sum] = np.arange(n_sums)
    both = graph("Add", graph.columns(joined, places[0]), graph.columns(joined, places[1]))
    return graph("Add", both, biases)


def _duel_scores(graph: Graph, model: Portable, rows: str, dtype: FloatType) -> str:
    """Give the (rows, duels) scores."""
    values = _plane_values(graph, model, _features(graph, model, rows, dtype), dtype)
    if not len(model.scales):
        return values
    # A duel has two planes, and the side with the nearer one wins.
    distances = graph("Mul", graph("Abs", values), model.scales.astype(dtype))
    first = np.arange(0, len(model.scales), 2)
    return graph("Sub", graph.columns(distances, first + 1), graph.columns(distances, first))


# From scores to a winner, of shape (rows, 1). Here a class is its place among the entrants.


def _by_opponent(graph: Graph, referee: Referee, first: str, second: str, dtype: FloatType) -> str:
    """Lay each pair's values for its two sides out as (rows, entrants, opponents).

    An entrant's value against itself is 0.
    """
    n_duels = referee.n_duels
    places = as_square(np.arange(n_duels), referee.n_classes).astype(np.int64)
    places += n_duels * np.tri(referee.n_classes, dtype=np.int64)
    np.fill_diagonal(places, 2 * n_duels)
    values = graph.beside(first, second, graph.filled(first, np.zeros(1, dtype)))
    return graph.columns(values, places[np.ix_(referee.entrants, referee.entrants)])


def _sides_won(graph: Graph, scores: str, dtype: FloatType) -> tuple[str, str]:
    """Give (rows, duels) ones where the first side wins, and where the second does."""
    first = graph("Greater", scores, dtype(0))
    return graph.cast(first, np.float32), graph.cast(graph("Not", first), np.float32)


def _wins(graph: Graph, referee: Referee, scores: str, dtype: FloatType) -> str:
    first, second = _sides_won(graph, scores, dtype)
    return _by_opponent(graph, referee, first, second, np.float32)


def _score_sums(graph: Graph, referee: Referee, scores: str, dtype: FloatType) -> str:
    return graph.total(_by_opponent(graph, referee, scores, graph("Neg", scores), dtype))


def _max_wins(graph: Graph, referee: Referee, scores: str, dtype: FloatType) -> str:
    votes = graph.total(_wins(graph, referee, scores, dtype))
    first = graph("ArgMax", votes, axis=1)
    if not referee.break_ties:
        return first
    sums = _score_sums(graph, referee, scores, dtype)
    is_behind = graph("Less", votes, graph("GatherElements", votes, first, axis=1))
    return graph("ArgMax", graph("Where", is_behind, dtype(-np.inf), sums), axis=1)


def _beats(graph: Graph, referee: Referee, flat_wins: str, one: str, other: str) -> str:
    """Look up whether some entrants beat some others, in (rows, entrants²) wins."""
    place = graph("Add", graph("Mul", one, np.int64(len(referee.entrants))), other)
    return graph.cast(graph("GatherElements", flat_wins, place, axis=1), np.bool_)


def _ddag(graph: Graph, referee: Referee, scores: str, dtype: FloatType) -> str:
    wins = graph("Flatten", _wins(graph, referee, scores, dtype))
    first = graph.filled(scores, np.zeros(1, np.int64))
    for gap in range(len(referee.entrants) - 1, 0, -1):
        stays = _beats(graph, referee, wins, first, graph("Add", first, np.int64(gap)))
        first = graph("Where", stays, first, graph("Add", first, np.int64(1)))
    return first


def _adag(graph: Graph, referee: Referee, scores: str, dtype: FloatType) -> str:
    wins = graph("Flatten", _wins(graph, referee, scores, dtype))
    n_live = len(referee.entrants)
    live = graph.filled(scores, np.arange(n_live, dtype=np.int64))
    while n_live > 1:
        places = np.arange(n_live - n_live // 2)  # The middle class meets itself, and so stays.
        one = graph.columns(live, places)
        other = graph.columns(live, n_live - 1 - places)
        live = graph("Where", _beats(graph, referee, wins, one, other), one, other)
        n_live = len(places)
    return live


def _ovr(graph: Graph, referee: Referee, scores: str, dtype: FloatType) -> str:
    return graph("ArgMax", graph.columns(scores, referee.entrants), axis=1)


def _paths(referee: Referee) -> Array:
    """Mark, as (2 · nodes, entrants), those below each node's first side and then its second."""
    below = np.zeros((2, referee.n_duels, referee.n_classes))
    for node in range(referee.n_duels):
        for side, classes in enumerate(referee.duels.sides(node)):
            below[side, node, classes] = 1
    return below.reshape(-1, referee.n_classes)[:, referee.entrants]


def _bdt(graph: Graph, referee: Referee, scores: str, dtype: FloatType) -> str:
    """Find the one class that loses nowhere on its path."""
    first_won, second_won = _sides_won(graph, scores, dtype)
    lost = graph.beside(second_won, first_won)
    return graph("ArgMin", graph("MatMul", lost, _paths(referee).astype(np.float32)), axis=1)


def _apbdt(graph: Graph, referee: Referee, scores: str, dtype: FloatType) -> str:
    logits = _logits(graph, referee, referee.sigmoids, graph.cast(scores, graph.real))
    return graph("ArgMax", logits, axis=1)


_STRATEGIES = {MAX_WINS: _max_wins, DDAG: _ddag, ADAG: _adag, OVR: _ovr, BDT: _bdt, APBDT: _apbdt}


def _decision_values(graph: Graph, referee: Referee, scores: str) -> str:
    """Give `decision_function`'s values over pairs, with a column for each of two classes too."""
    if referee.n_classes == 2:
        return graph.beside(scores, graph("Neg", scores))
    votes = graph.total(_wins(graph, referee, scores, graph.real))
    sums = _score_sums(graph, referee, scores, graph.real)
    squeezed = graph("Div", sums, graph("Mul", graph("Add", graph("Abs", sums), 1.0), 3.0))
    return graph("Add", graph.cast(votes, graph.real), squeezed)


# From scores to probabilities.


def _logits(graph: Graph, referee: Referee, sigmoids: Array, scores: str) -> str:
    """Couple the duels' sigmoids into (rows, entrants) log-probabilities, up to a constant."""
    log_odds = graph("Sub", graph("Mul", scores, -sigmoids[:, 0]), sigmoids[:, 1].copy())
    if referee.family.is_pairwise:  # -log(1 + the sum of the opponents' odds)
        most = MAX_LOG_ODDS if graph.real is np.float64 else MAX_FLOAT32_LOG_ODDS
        odds = graph("Exp", graph("Clip", log_odds, -most, most))
        against = _by_opponent(graph, referee, graph("Div", 1.0, odds), odds, graph.real)
        return graph("Neg", graph("Log", graph("Add", graph.total(against), 1.0)))
    if referee.family is TREE:  # the sum, along each path, of -softplus(the log-odds against it)
        against = graph.beside(graph("Neg", log_odds), log_odds)
        small = graph("Exp", graph("Neg", graph("Abs", against)))
        softplus = graph("Add", graph("Max", against, 0.0), graph("Log", graph("Add", small, 1.0)))
        return graph("MatMul", softplus, -_paths(referee))
    return graph.columns(log_odds, referee.entrants)


def _with_winner_ahead(graph: Graph, shares: str, winner: str, n_entrants: int) -> str:
    """Pool the winner with the classes that are as probable or more, and leave it just ahead."""
    own = graph("GatherElements", shares, winner, axis=1)
    in_pool = graph("GreaterOrEqual", shares, graph("Mul", own, 1 - LEAD))
    counts = graph.cast(in_pool, graph.real)
    pooled = graph.total(graph("Mul", shares, counts), keep=True)
    mean = graph("Mul", graph("Div", pooled, graph.total(counts, keep=True)), 1 - LEAD)
    shares = graph("Where", in_pool, mean, shares)
    is_winner = graph("Equal", winner, np.arange(n_entrants, dtype=np.int64))
    return graph("Where", is_winner, graph("Add", shares, graph("Mul", pooled, LEAD)), shares)


def _probabilities(graph: Graph, model: Portable, scores: str, winner: str) -> str:
    """Give the (rows, classes) probabilities, as `Calibration.probabilities` does."""
    referee = model.referee
    n_entrants = len(referee.entrants)
    blended = ""
    for sigmoids, weight in model.views:
        logits = graph("Mul", _logits(graph, referee, sigmoids, scores), weight)
        blended = graph("Add", blended, logits) if blended else logits
    shares = graph("Softmax", blended, axis=1)
    if model.follows_winner:
        shares = _with_winner_ahead(graph, shares, winner, n_entrants)
    # A class that is no entrant takes an extra column of zeros.
    places = np.full(referee.n_classes, n_entrants)
    places[referee.entrants] = np.arange(n_entrants)
    return graph.columns(graph.beside(shares, graph.filled(shares, np.zeros(1))), places)


# A whole model.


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
    referee = model.referee
    dtype = np.float32 if model.suits_float32 and not gives_scores else graph.real
    scores = _duel_scores(graph, model, rows, dtype)
    is_one_duel = referee.family.is_pairwise and len(referee.entrants) == 2
    decide = _max_wins if is_one_duel else _STRATEGIES[referee.definition]
    winner = decide(graph, referee, scores, dtype)
    gives_probabilities = len(outputs) > 1 and not gives_scores
    if gives_probabilities or model.costs is not None:
        shares = _probabilities(graph, model, scores, winner)

    labels = label_values(model.classes)
    if model.costs is None:
        labels = labels[referee.entrants]
    else:
        winner = graph("ArgMax", graph("Mul", shares, model.costs), axis=1)
    graph("Gather", labels, graph.columns(winner, 0), output=outputs[0])
    if gives_probabilities:
        graph("Identity", shares, output=outputs[1])
    elif gives_scores:
        graph("Identity", _decision_values(graph, referee, scores), output=outputs[1])


def _unused_name(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name


def to_onnx(
    model: BaseEstimator, *, dtype: DTypeLike | None = None, inputs: str = "matrix"
) -> "ModelProto":
    """Write a model as a graph of standard operators, for any batch size.

    Parameters
    ----------
    model : SVC, NPSVC, SVMSearchCV or Pipeline
        Fitted, with a built-in kernel. A pipeline is one that `save` can write.
        The strategies "radag", "se", "we" and "vcf" are refused; `to_c` takes them.
    dtype : {numpy.float32, numpy.float64}, default=None
        The type of the numbers that go in, and of the probabilities. A float32 graph has no
        float64 operator. None is float32, unless that could change answers, as with a timestamp.
        Then it is float64, and a warning says so.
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
    flat = Portable(model, Use.ONNX)
    return onnx_model(flat, input_type(dtype, flat, Use.ONNX), inputs == "columns")


def onnx_model(flat: Portable, real: FloatType, takes_columns: bool) -> "ModelProto":
    """Do the work of `to_onnx`, once the type is chosen."""
    if takes_columns:
        # A column may have any name, so the tensors within start with more underscores than any.
        taken = {each["column"] for each in flat.inputs}
        most_underscores = max(len(name) - len(name.lstrip("_")) for name in taken)
        graph = Graph(real, prefix="_" * (most_underscores + 1))
        declared, rows = read_columns(graph, flat)
    else:
        taken = set()
        graph = Graph(real)
        rows = "X"
        declared = [graph.declare(rows, real, ["rows", len(flat.inputs)])]

    labels = label_values(flat.classes)
    outputs = [graph.declare(_unused_name("label", taken), labels.dtype, ["rows"])]
    if flat.views:
        name = _unused_name("probabilities", taken)
        outputs.append(graph.declare(name, real, ["rows", len(labels)]))
    add_model(graph, flat, rows, [output.name for output in outputs])

    helper = graph.helper
    opsets = [helper.make_opsetid("", OPSET)]
    if any(node.domain == ML_DOMAIN for node in graph.nodes):
        opsets.append(helper.make_opsetid(ML_DOMAIN, ML_OPSET))
    body = helper.make_graph(graph.nodes, "duelsvm", declared, outputs, graph.constants)
    exported = helper.make_model_gen_version(body, opset_imports=opsets, producer_name="duelsvm")
    metadata = {"classes": json.dumps(labels.tolist()), "inputs": json.dumps(flat.inputs)}
    helper.set_model_props(exported, metadata)
    return exported
