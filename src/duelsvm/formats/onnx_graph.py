"""Building an ONNX graph, and its start where it takes a table's raw columns.

A tensor is passed around as its name.
"""

import unicodedata
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from duelsvm.core.arrays import Array
from duelsvm.formats.portable import FloatType, Portable, check_size, overflows_float32
from duelsvm.table.encoder import TableEncoder
from duelsvm.table.labels import Matcher
from duelsvm.table.values import parse_number

if TYPE_CHECKING:
    from onnx import NodeProto, TensorProto, ValueInfoProto

ML_DOMAIN = "ai.onnx.ml"  # only to look text up
UNSEEN, GAP = -1, -2  # the codes of texts that are no category
TRUTHS = {"true": "1", "false": "0"}


class Graph:
    """Collects nodes and constants, whose names all start with a prefix.

    `real` is its widest float type. A float64 constant is rounded to that.
    """

    def __init__(self, real: FloatType, prefix: str = "") -> None:
        try:
            import onnx
        except ImportError as error:
            raise ValueError("Exporting to ONNX needs the extra: pip install '.[onnx]'.") from error
        self.helper = onnx.helper
        self._as_tensor = onnx.numpy_helper.from_array
        self.real = real
        self.prefix = prefix
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.n_values = 0  # in all the constants

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Add a node, and give its output. Inputs that are not names become constants."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        name = self.new_name(operator.lower())
        output = output or name
        self.nodes.append(self.helper.make_node(operator, names, [output], name, **attributes))
        return output

    def _constant(self, value: ArrayLike) -> str:
        array = np.asarray(value)
        self.n_values += array.size
        check_size(self.n_values)
        if array.dtype == np.float64:
            if self.real is np.float32 and overflows_float32(array):
                raise ValueError("The model has numbers too large for float32. Export as float64.")
            array = array.astype(self.real)
        name = self.new_name("constant")
        self.constants.append(self._as_tensor(array, name))
        return name

    def new_name(self, kind: str) -> str:
        """Make a name that no other tensor has."""
        return f"{self.prefix}{kind}_{len(self.nodes) + len(self.constants)}"

    def declare(self, name: str, dtype: DTypeLike, shape: list[Any] | None) -> "ValueInfoProto":
        """Describe an input or an output."""
        number = self.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.helper.make_tensor_value_info(name, number, shape)

    def cast(self, tensor: str, dtype: DTypeLike) -> str:
        """Convert a tensor."""
        return self("Cast", tensor, to=self.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def minus(self, tensor: str, values: Array) -> str:
        """Subtract constants that may be far larger than the result, and then their rounding."""
        difference = self("Sub", tensor, values)
        rest = values - values.astype(self.real)
        return self("Sub", difference, rest) if rest.any() else difference

    def columns(self, tensor: str, places: ArrayLike) -> str:
        """Give ``tensor[:, places]``."""
        return self("Gather", tensor, np.asarray(places, np.int64), axis=1)

    def beside(self, *tensors: str) -> str:
        """Join tensors' columns."""
        return self("Concat", *tensors, axis=1)

    def total(self, tensor: str, keep: bool = False) -> str:
        """Add up along the last axis."""
        return self("ReduceSum", tensor, np.array([-1], np.int64), keepdims=int(keep))

    def filled(self, like: str, values: Array) -> str:
        """Repeat a row of values for each row of a tensor."""
        n_rows = self("Gather", self("Shape", like), np.array([0], np.int64))
        shape = self("Concat", n_rows, np.array([len(values)], np.int64), axis=0)
        return self("Expand", values[None], shape)


# From one input for each of the user's columns to the rows of numbers that the steps take.


def _spellings(category: str) -> set[str]:
    """List the usual ways to write a category, as a graph can neither fold case nor parse."""
    texts = {category, category.replace("_", " "), category.replace(" ", "_")}
    number = parse_number(TRUTHS.get(category.lower(), category), ".")
    if number is not None and np.isfinite(number):
        texts |= {str(number), str(number).removesuffix(".0")}
    texts |= {word for word, digit in TRUTHS.items() if digit in texts}
    cases = (str, str.lower, str.upper, str.title, str.capitalize)
    texts = {case(text) for text in texts for case in cases}
    return texts | {unicodedata.normalize(form, it) for it in texts for form in ("NFC", "NFD")}


def _one_hot(graph: Graph, column: str, categories: list[str], schema: TableEncoder) -> str:
    """Give a (rows, categories) tensor, whose row is all NaN for a gap."""
    matcher = Matcher(categories)
    spellings = sorted({text for category in categories for text in _spellings(category)})
    codes = {text: int(matcher.place(text)) for text in spellings}
    for word in sorted(schema.gap_words(column)):
        place = int(matcher.place(word))
        codes[word] = GAP if place == UNSEEN else place
    codes |= dict.fromkeys(["", *map(str.strip, schema.missing)], GAP)

    table: dict[str, Any] = {"keys_strings": list(codes), "values_int64s": list(codes.values())}
    code = graph("LabelEncoder", column, domain=ML_DOMAIN, default_int64=UNSEEN, **table)
    is_hot = graph("Equal", code, np.arange(len(categories), dtype=np.int64))
    one_hot = graph.cast(is_hot, graph.real)
    return graph("Where", graph("Equal", code, np.int64(GAP)), np.nan, one_hot)


def read_columns(graph: Graph, model: Portable) -> tuple[list["ValueInfoProto"], str]:
    """Declare the graph's inputs, and give the tensor that joins them."""
    declared = []
    tensors = []
    for column, group in groupby(model.inputs, itemgetter("column")):
        inputs = list(group)
        if "equals" in inputs[0]:
            declared.append(graph.declare(column, object, ["rows", 1]))
            assert isinstance(model.schema, TableEncoder)  # No other has categories.
            categories = [each["equals"] for each in inputs]
            tensors.append(_one_hot(graph, column, categories, model.schema))
        else:
            declared.append(graph.declare(column, graph.real, ["rows", len(inputs)]))
            tensors.append(column)
    return declared, graph.beside(*tensors)
